"""Distances and boxes, for use inside kernels.

Every squared distance is summed in axis order with plain float64 operations. Rounding is monotonic,
so a bound from a box holds for the rounded distance of each point in it, and pruning is exact.

`axes` is a tuple with one entry per dimension. Its length is part of its type, so numba compiles
a kernel for each dimension with the loops over axes unrolled.
"""

import numpy as np

from workbench.core.arrays import Floats, Indices
from workbench.core.jit import inline
from workbench.core.simd import WIDTH, Lanes, broadcast, load, maximum, minimum

Axes = tuple[int, ...]


@inline
def span(start: int, stop: int) -> range:
    """A range that the compiler knows to be non-negative, which it needs in order to vectorise."""
    return range(max(start, 0), stop)


@inline
def squared_distance(axes: Axes, first: Floats, i: int, second: Floats, j: int) -> float:
    """The squared distance from column i of `first` to column j of `second`, both (D, N)."""
    total = (first[0, i] - second[0, j]) ** 2
    for axis in range(1, len(axes)):
        total += (first[axis, i] - second[axis, j]) ** 2
    return total  # type: ignore[no-any-return]


@inline
def squared_distances(
    axes: Axes, coords: Floats, start: int, stop: int, queries: Floats, query: int
) -> Lanes:
    """The same from the next eight columns of `coords` to one query; infinite from `stop` on."""
    offsets: Lanes = load(coords[0], start, stop, np.inf) - queries[0, query]
    total = offsets * offsets
    for axis in range(1, len(axes)):
        offsets = load(coords[axis], start, stop, 0.0) - queries[axis, query]
        total += offsets * offsets
    return total


@inline
def squared_distance_to_box(
    axes: Axes, coords: Floats, i: int, low: Floats, high: Floats, box: int
) -> float:
    """The same from column i of `coords` to the box in row `box` of `low` and `high`."""
    total = 0.0
    for axis in range(len(axes)):
        total += max(low[box, axis] - coords[axis, i], coords[axis, i] - high[box, axis], 0.0) ** 2
    return total


@inline
def squared_distances_to_box(
    axes: Axes, coords: Floats, start: int, stop: int, low: Floats, high: Floats, box: int
) -> Lanes:
    """The same from the next eight columns. Lanes from `stop` on have no meaning."""
    total, box = broadcast(0.0), max(box, 0)
    for axis in range(len(axes)):
        places = load(coords[axis], start, stop, 0.0)
        gaps = places - minimum(maximum(places, low[box, axis]), high[box, axis])
        total = total + gaps * gaps if axis else gaps * gaps
    return total


@inline
def squared_gaps(axes: Axes, boxes: Floats, low: Floats, high: Floats, box: int) -> Lanes:
    """As `squared_gap`, from eight boxes. `boxes` has a row of lows and of highs for each axis."""
    total, box = broadcast(0.0), max(box, 0)
    for axis in range(len(axes)):
        below = load(boxes[2 * axis], 0, WIDTH, 0.0) - high[box, axis]
        above = broadcast(low[box, axis]) - load(boxes[2 * axis + 1], 0, WIDTH, 0.0)
        gaps = maximum(maximum(below, above), 0.0)
        total = total + gaps * gaps if axis else gaps * gaps
    return total


@inline
def squared_gap(axes: Axes, low: Floats, high: Floats, box: int, other: int) -> float:
    """The squared distance between the nearest points of two boxes."""
    total = 0.0
    for axis in range(len(axes)):
        below, above = low[box, axis] - high[other, axis], low[other, axis] - high[box, axis]
        total += max(below, above, 0.0) ** 2
    return total


@inline
def squared_diagonal(axes: Axes, low: Floats, high: Floats, box: int) -> float:
    total = 0.0
    for axis in range(len(axes)):
        total += (high[box, axis] - low[box, axis]) ** 2
    return total


@inline
def fit_box(coords: Floats, members: Indices, low: Floats, high: Floats, box: int) -> None:
    """Set row `box` of `low` and `high` to the bounds of the given columns of `coords`."""
    for axis in range(len(coords)):
        least, most = np.inf, -np.inf
        for member in members:
            least, most = min(least, coords[axis, member]), max(most, coords[axis, member])
        low[box, axis], high[box, axis] = least, most


@inline
def halve(coords: Floats, members: Indices, low: Floats, high: Floats, box: int) -> int:
    """Reorder `members` about the middle of their box's longest side; return where to cut them.

    Given two or more members, neither part is empty.
    """
    longest = 0
    for axis in range(len(coords)):
        if high[box, axis] - low[box, axis] > high[box, longest] - low[box, longest]:
            longest = axis
    middle = (low[box, longest] + high[box, longest]) / 2
    cut = 0
    for i in range(len(members)):
        member = members[i]
        members[i], members[cut] = members[cut], member
        cut += coords[longest, member] < middle
    return cut if cut > 0 else len(members) // 2
