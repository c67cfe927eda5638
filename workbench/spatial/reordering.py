"""Values that are kept in the order of a spatial index, seen in the order of the input."""

from collections.abc import Callable
from weakref import finalize

import numpy as np

from workbench.core.arrays import AnyArray, Indices
from workbench.core.pointwise import POINTS_AT_ONCE, Pointwise, Some, indices
from workbench.core.work import Work

_LATEST: dict[int, tuple[AnyArray, AnyArray]] = {}
"""For each order, by id: the points last asked for, and their places. A scrub repeats them."""


def reordered(rows: Indices, at_places: Callable[[Some], AnyArray]) -> Pointwise:
    """`at_places` gives the values at some places of `rows`. Place i belongs to point `rows[i]`."""

    def whole(work: Work) -> AnyArray:
        model = at_places(slice(0, 1))
        values = np.empty((len(rows), *model.shape[1:]), model.dtype)

        def place(start: int, stop: int) -> None:
            values[rows[start:stop]] = at_places(slice(start, stop))

        work.spread(place, len(rows), POINTS_AT_ONCE // 4)
        return values

    return Pointwise(lambda some, work: at_places(places_of(rows, some, work)), whole)


def places_of(rows: Indices, some: Some, work: Work) -> AnyArray:
    """Find where these points are in `rows`, without the memory for the inverse of all of it."""
    points, latest = indices(some, len(rows)), _LATEST.get(id(rows))
    if latest and np.array_equal(latest[0], points):
        return latest[1]
    is_wanted = np.zeros(len(rows), np.bool_)
    is_wanted[points] = True

    def search(start: int, stop: int) -> AnyArray:
        return start + np.flatnonzero(is_wanted.take(rows[start:stop]))

    found = np.concatenate(work.spread(search, len(rows), POINTS_AT_ONCE))
    keys = np.sort(rows.take(found).astype(np.int64) << 32 | found)
    places: AnyArray = keys.take((keys >> 32).searchsorted(points)) & 0xFFFF_FFFF
    if latest is None:
        finalize(rows, _LATEST.pop, id(rows), None)
    _LATEST[id(rows)] = points, places
    return places
