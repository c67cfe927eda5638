"""Whether two dense sets of points come within a distance of each other."""

import numpy as np

from workbench.core.arrays import Floats, Indices
from workbench.core.jit import inline, kernel
from workbench.spatial.geometry import Axes, fit_box, halve, squared_diagonal, squared_distance

# Far more than rounding can amount to, so that a pair at exactly the radius is never dropped.
_SAFELY_MORE = 1 + 1e-9


@kernel
def sets_touch(
    axes: Axes, coords: Floats, members: Indices, split: int, squared_radius: float
) -> bool:
    """The sets are the columns `members[:split]` and `members[split:]`, which get reordered.

    Trying every pair is quadratic for sets that just miss each other. So find a close pair, drop
    the points that are out of reach even along the line through it, halve the wider set, and
    repeat. Bounding boxes would not do, as those of tilted surfaces overlap.
    """
    low, high = np.empty((2, len(axes))), np.empty((2, len(axes)))
    # These ranges are nested or disjoint, so reordering one leaves the others' contents alone.
    stack = [(0, split, split, len(members))]
    while stack:
        start, stop, other_start, other_stop = stack.pop()
        ours, theirs = members[start:stop], members[other_start:other_stop]
        other = _nearest(axes, coords, theirs, ours[0])
        point = _nearest(axes, coords, ours, other)
        other = _nearest(axes, coords, theirs, point)
        gap = squared_distance(axes, coords, point, coords, other)
        if gap <= squared_radius:
            return True
        if len(ours) == 1 or len(theirs) == 1:
            continue
        reach = np.sqrt(gap) * np.sqrt(squared_radius) * _SAFELY_MORE
        stop = start + _keep_in_reach(axes, coords, ours, theirs, point, other, reach)
        ours = members[start:stop]
        other_stop = other_start + _keep_in_reach(axes, coords, theirs, ours, other, point, reach)
        theirs = members[other_start:other_stop]
        if len(theirs) == 0:
            continue
        fit_box(coords, ours, low, high, 0)
        fit_box(coords, theirs, low, high, 1)
        our_size = squared_diagonal(axes, low, high, 0)
        their_size = squared_diagonal(axes, low, high, 1)
        if our_size == 0 or their_size == 0:  # One of its copies can stand for such a set.
            stop = start + 1 if our_size == 0 else stop
            stack.append((start, stop, other_start, other_stop if their_size else other_start + 1))
        elif our_size >= their_size:
            cut = start + halve(coords, ours, low, high, 0)
            stack.append((start, cut, other_start, other_stop))
            stack.append((cut, stop, other_start, other_stop))
        else:
            cut = other_start + halve(coords, theirs, low, high, 1)
            stack.append((start, stop, other_start, cut))
            stack.append((start, stop, cut, other_stop))
    return False


@inline
def _nearest(axes: Axes, coords: Floats, members: Indices, point: int) -> int:
    nearest, least = members[0], np.inf
    for member in members:
        distance = squared_distance(axes, coords, point, coords, member)
        if distance < least:
            nearest, least = member, distance
    return int(nearest)


@inline
def _keep_in_reach(
    axes: Axes, coords: Floats, ours: Indices, theirs: Indices, tail: int, tip: int, reach: float
) -> int:
    """Move to the front, and count, our points that come near theirs along a line towards them."""
    their_front = np.inf
    for member in theirs:
        their_front = min(their_front, _along(axes, coords, member, tail, tip))
    kept = 0
    for i in range(len(ours)):
        member = ours[i]
        ours[i], ours[kept] = ours[kept], member
        kept += their_front - _along(axes, coords, member, tail, tip) <= reach
    return kept


@inline
def _along(axes: Axes, coords: Floats, point: int, tail: int, tip: int) -> float:
    """How far a point lies along the arrow from `tail` to `tip`, times the arrow's length."""
    total = 0.0
    for axis in range(len(axes)):
        start = coords[axis, tail]
        total += (coords[axis, point] - start) * (coords[axis, tip] - start)
    return total
