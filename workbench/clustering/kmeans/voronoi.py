"""The Voronoi borders between centres, to draw over flat data."""

from collections.abc import Callable

import numpy as np

from workbench.clustering.circles import NEUTRAL
from workbench.core.arrays import Floats
from workbench.core.step import Lines
from workbench.spatial.points import Points

_MOST_CENTERS = 64
"""The time grows with the cube of their number, and more borders would only clutter the view."""
_MARGIN = 0.03


def has_borders(points: Points, k: int) -> bool:
    """Whether exactly two of the columns vary, and there are few enough centres."""
    return 1 < k <= _MOST_CENTERS and np.count_nonzero(points.low < points.high) == 2


def with_borders(lines: Callable[[], Lines], points: Points, centers: Floats) -> Lines:
    (segments, ids), borders = lines(), voronoi_borders(points, centers)
    return Lines(np.concatenate([borders, segments]), np.insert(ids, [0] * len(borders), NEUTRAL))


def voronoi_borders(points: Points, centers: Floats) -> Floats:
    """(S, 2, D): the part of each pair's bisector that is in the points' box and nearest to it."""
    plane = np.flatnonzero(points.low < points.high)
    size, offsets = (points.high - points.low)[plane], np.unique(centers - points.low, axis=0)
    # A centre that the user has given may lie off the plane.
    sites, heights = offsets[:, plane], np.square(np.delete(offsets, plane, axis=1)).sum(axis=1)
    first, second = np.nonzero(np.triu((sites[:, None] != sites).any(axis=2)))
    normals, pairs = sites[second] - sites[first], np.arange(len(first))
    lengths = np.vecdot(normals, normals)
    middles = (
        sites[first] + normals * (0.5 + (heights[second] - heights[first]) / lengths / 2)[:, None]
    )
    along = normals[:, ::-1] * [-1, 1]

    # `middle + t * along` is on the border if `t * slope <= room` for each centre and each side.
    squares = heights + sum(np.square(middles[:, [axis]] - sites[:, axis]) for axis in (0, 1))
    slopes = 2 * np.einsum("pa,pca->pc", along, sites - sites[first, None])
    rooms = squares - squares[pairs, first, None]
    rooms[pairs, first] = rooms[pairs, second] = np.inf
    margin = _MARGIN * size.max()
    slopes = np.hstack([slopes, along, -along])
    rooms = np.hstack([rooms, size + margin - middles, middles + margin])
    with np.errstate(all="ignore"):
        limits = rooms / slopes
    starts = limits.max(axis=1, where=slopes < 0, initial=-np.inf)
    stops = limits.min(axis=1, where=slopes > 0, initial=np.inf)
    exists = (starts < stops) & ~((slopes == 0) & (rooms < 0)).any(axis=1)

    ends = np.column_stack([starts, stops])[exists, :, None]
    borders = np.tile(points.low, (len(ends), 2, 1))
    borders[..., plane] += middles[exists, None] + ends * along[exists, None]
    return borders
