"""The lowest point of each occupied cell of the map, called its *floor*."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import Points
from workbench.spatial.voxels import Voxels, group_by_voxel

_ENOUGH_TO_COUNT = 8


class Floors(NamedTuple):
    cells: Voxels
    points: Points
    """One for each of those cells."""


def find_floors(points: Points, cell: float, work: Work) -> Floors:
    def find() -> Floors:
        cells = group_by_voxel(points, (cell, cell, np.inf), work)
        return Floors(cells, Points(_lowest_of_each(points, cells, work), work))

    return points.remember("floors", find, cell)


def _lowest_of_each(points: Points, cells: Voxels, work: Work) -> Floats:
    lowest = np.empty((len(cells.first) - 1, 3))

    def choose(start: int, stop: int) -> None:
        _choose_lowest(points.values, cells, lowest, *cells.holding(start, stop))

    work.spread(choose, len(points), POINTS_PER_PASS)
    return lowest


def spacing_on_map(points: Points, cell: float, work: Work) -> float:
    """How far apart the points lie where there are any, from one cell to a few hundred."""
    floors = find_floors(points, cell, work).points
    for side in cell * 10 * 2.0 ** np.arange(6):
        counts = np.diff(group_by_voxel(floors, (side, side, np.inf), work).first)
        # Of the square that the typical point is in, since squares on the edge hold few.
        count = np.quantile(counts, 0.5, weights=counts, method="inverted_cdf")
        if count >= min(_ENOUGH_TO_COUNT, len(floors)):
            break
    return float(side / np.sqrt(count))


@kernel
def _choose_lowest(values: Floats, cells: Voxels, lowest: Floats, first: int, last: int) -> None:
    """Ties go by position, so that the order of the rows does not matter."""
    for cell in span(first, last):
        least = np.inf, np.inf, np.inf
        for member in span(cells.first[cell], cells.first[cell + 1]):
            row = cells.rows[member]
            if (values[row, 2], values[row, 0], values[row, 1]) < least:
                least = values[row, 2], values[row, 0], values[row, 1]
        lowest[cell, 2], lowest[cell, 0], lowest[cell, 1] = least
