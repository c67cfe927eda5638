"""Finds returns from the air, such as those of birds and clouds. Their heights become -inf."""

import numpy as np

from workbench.clustering.crowns.raster import CELLS_PER_PASS, EMPTY
from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import Points
from workbench.spatial.voxels import Voxels, group_by_voxel

_EMPTY_LAYERS = 4
"""With layers of 10 m, that is more than lies between any crown and what grows beneath it."""
_TOP_LAYER = 62 - _EMPTY_LAYERS


def drop_floating(
    points: Points, heights: Floats, is_built: Mask | bool, side: float, work: Work
) -> None:
    """Drop all that is above four empty cubes, in a column of cubes that stands on the ground.

    A built point fills the cubes beneath it too, since a tall building may show no wall.
    """
    if heights.max() < (1 + _EMPTY_LAYERS) * side:
        return
    columns = group_by_voxel(points, (side, side, np.inf), work)

    def drop(start: int, stop: int) -> None:
        low, high = columns.holding(start, stop)
        first = columns.first[low : high + 1]
        rows = columns.rows[first[0] : first[-1]]
        # Each layer is a bit, and the ground is the lowest.
        layers = 1 << (heights[rows] / side).clip(0, _TOP_LAYER).astype(np.int64)
        filled = np.where(np.broadcast_to(is_built, len(heights))[rows], 2 * layers - 1, layers | 1)
        empty = ~np.bitwise_or.reduceat(filled, first[:-1] - first[0])
        gaps = np.bitwise_and.reduce([empty >> layer for layer in range(_EMPTY_LAYERS)])
        heights[rows[layers > (gaps & -gaps).repeat(np.diff(first))]] = -np.inf

    work.spread(drop, len(heights), POINTS_PER_PASS)


def drop_spikes(
    cells: Voxels, neighbors: Indices, heights: Floats, gap: float, work: Work
) -> Floats:
    """Drop each lone point that is over `gap` above all around it. Returns the cells' maxima."""
    size = len(neighbors)
    highest, maxima = np.empty(size), np.empty(size)
    work.spread(_find_maxima, size, CELLS_PER_PASS, cells, heights, highest, maxima)
    work.spread(_drop_spikes, size, CELLS_PER_PASS, cells, neighbors, highest, gap, maxima, heights)
    return maxima


@kernel
def _find_maxima(
    cells: Voxels, heights: Floats, highest: Floats, second: Floats, start: int, stop: int
) -> None:
    """The second height is below the highest, so that a duplicate is no company for a point."""
    for cell in span(start, stop):
        one = two = -np.inf
        for member in span(cells.first[cell], cells.first[cell + 1]):
            height = heights[cells.rows[member]]
            two = max(two, min(one, height) if height != one else -np.inf)
            one = max(one, height)
        highest[cell], second[cell] = one, two


@kernel
def _drop_spikes(
    cells: Voxels,
    neighbors: Indices,
    highest: Floats,
    gap: float,
    maxima: Floats,
    heights: Floats,
    start: int,
    stop: int,
) -> None:
    """`maxima` comes with each cell's second height, which it keeps if the first is a spike."""
    for cell in span(start, stop):
        around = maxima[cell]
        for other in neighbors[cell]:
            around = max(around, highest[other] if other != EMPTY else -np.inf)
        if -np.inf < around < highest[cell] - gap:
            for member in span(cells.first[cell], cells.first[cell + 1]):
                if heights[cells.rows[member]] == highest[cell]:
                    heights[cells.rows[member]] = -np.inf
        else:
            maxima[cell] = highest[cell]
