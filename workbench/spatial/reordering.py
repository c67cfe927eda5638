"""Values that are kept in the order of a spatial index, seen in the order of the input."""

from collections.abc import Callable
from weakref import finalize

import numpy as np

from workbench.core.arrays import AnyArray, Indices
from workbench.core.pointwise import POINTS_AT_ONCE, Pointwise, Some, gathering, indices
from workbench.core.work import Work

_INVERSES: dict[int, Callable[[Some], AnyArray]] = {}
"""For each order that has been scrubbed, by its id."""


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
    """Find where these points are in `rows`. The first call inverts it, in four bytes a point."""
    if (inverse := _INVERSES.get(id(rows))) is None:
        places = reordered(rows, lambda part: indices(part, len(rows)).astype(rows.dtype))
        inverse = _INVERSES[id(rows)] = gathering(places.whole(work))
        finalize(rows, _INVERSES.pop, id(rows), None)
    return inverse(some)
