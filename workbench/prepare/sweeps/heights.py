"""Measures points against the ground's surface, and tells the feet of objects from the ground."""

import numpy as np

from workbench.core.arrays import Floats, Keys, Mask
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.prepare.sweeps.floors import Raster, place_in
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import Points

_SPOTS = 4
"""Along a cell's side."""


def measure(
    points: Points, raster: Raster, surface: Floats, thickness: float, foot: float, work: Work
) -> tuple[Floats, Mask]:
    """Each point's height, and whether it is above the ground.

    That takes more than `thickness`, or only more than `foot` right under a point that is.
    """
    heights, spots = np.empty(len(points)), np.empty(len(points), np.int64)
    # Threads may write to the same spot, but they all write the same.
    covered = np.zeros(surface.size * _SPOTS**2, np.bool_)
    arguments = points.values, raster, surface, thickness, heights, spots, covered
    work.spread(_measure, len(points), POINTS_PER_PASS, *arguments)
    return heights, (heights > thickness) | (heights > foot) & covered.take(spots)


@kernel
def _measure(
    values: Floats,
    raster: Raster,
    surface: Floats,
    thickness: float,
    heights: Floats,
    spots: Keys,
    covered: Mask,
    start: int,
    stop: int,
) -> None:
    for point in span(start, stop):
        x, y = place_in(raster, values, point)
        x, y = min(max(x - 0.5, 0), raster.rows - 2), min(max(y - 0.5, 0), raster.columns - 2)
        row, column = int(x), int(y)
        near, far = surface[row, column], surface[row + 1, column]
        near += (y - column) * (surface[row, column + 1] - near)
        far += (y - column) * (surface[row + 1, column + 1] - far)
        height = heights[point] = values[point, 2] - (near + (x - row) * (far - near))
        spot = spots[point] = int(x * _SPOTS) * raster.columns * _SPOTS + int(y * _SPOTS)
        if thickness < height <= 4 * thickness:
            covered[spot] = True
