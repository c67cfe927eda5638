"""Approximate convex hulls of clusters, as discrete oriented polytopes (k-DOPs).

A hull is the extent of a cluster in many horizontal directions, and vertically. The union of two
hulls is their element-wise maximum.
"""

import numpy as np

from workbench.core.arrays import Floats, Labels, read_only
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, lane_max, load, maximum, store
from workbench.core.work import Work
from workbench.spatial.ordering import POINTS_PER_PASS

ANGLES = 32
"""Entry i < ANGLES is the largest projection on direction i, and i + ANGLES on its opposite."""
TOP, BOTTOM, TOP_Z, SIZE = range(2 * ANGLES, 2 * ANGLES + 4)
"""The entries for the greatest height, the negated least height, the greatest z, and the size."""

HULLS_PER_CHUNK = 1 << 14
_EMPTY = np.append(np.full(SIZE, -np.inf), 0)

DIRECTIONS = np.array([part(np.arange(TOP) * np.pi / ANGLES) for part in (np.cos, np.sin)])


def hulls_of(
    values: Floats, heights: Floats, groups: Labels, count: int, tallest: float, work: Work
) -> Floats:
    """One hull for each group from 0 up. A hull stops growing once its top is above `tallest`."""
    hulls = np.empty((count, SIZE + 1))

    def clear(start: int, stop: int) -> None:
        hulls[start:stop] = _EMPTY

    work.spread(clear, count, HULLS_PER_CHUNK)
    for start, stop in work.in_turn(len(values), 4 * POINTS_PER_PASS):
        part = slice(start, stop)
        _enclose(
            read_only(values[part]),
            read_only(heights[part]),
            read_only(groups[part]),
            tallest,
            hulls,
        )
    return hulls


def extents(hulls: Floats) -> tuple[Floats, Floats]:
    """The extent of each hull in every direction, and its height."""
    return hulls[:, :ANGLES] + hulls[:, ANGLES:TOP], hulls[:, TOP] + hulls[:, BOTTOM]


@kernel
def _enclose(
    values: Floats, heights: Floats, groups: Labels, tallest: float, hulls: Floats
) -> None:
    for point in range(len(values)):
        if groups[point] >= 0 and hulls[groups[point], TOP] <= tallest:
            _add_point(hulls, groups[point], values, point, heights[point])


@inline
def _add_point(hulls: Floats, group: int, values: Floats, point: int, height: float) -> None:
    hull, x, y = hulls[group], values[point, 0], values[point, 1]
    for i in range(0, ANGLES, WIDTH):
        stop = i + WIDTH  # The compiler sees that this leaves out no lane, and needs no mask.
        along = load(DIRECTIONS[0], i, stop, 0.0) * x + load(DIRECTIONS[1], i, stop, 0.0) * y
        front, back = load(hull, i, stop, 0.0), load(hull, i + ANGLES, stop + ANGLES, 0.0)
        if (front < along) | (back < along * -1.0):  # Few points widen it, and stores are slow.
            store(hull, i, TOP, maximum(along, front))
            store(hull, i + ANGLES, TOP, maximum(along * -1.0, back))
    hull[TOP], hull[BOTTOM] = max(hull[TOP], height), max(hull[BOTTOM], -height)
    hull[TOP_Z], hull[SIZE] = max(hull[TOP_Z], values[point, 2]), hull[SIZE] + 1


@inline
def length_of(hull: Floats) -> float:
    """The largest horizontal extent."""
    longest = 0.0
    for i in range(0, ANGLES, WIDTH):
        extent = load(hull, i, TOP, 0.0) + load(hull, i + ANGLES, TOP, 0.0)
        longest = max(longest, lane_max(extent))
    return longest


@inline
def width_of(hull: Floats) -> float:
    """The smallest horizontal extent."""
    shortest = np.inf
    for i in range(ANGLES):
        shortest = min(shortest, hull[i] + hull[i + ANGLES])
    return shortest


@inline
def horizontal_gap(first: Floats, second: Floats) -> float:
    """The distance between two hulls in the top view. It is 0 if they overlap."""
    gap = 0.0
    for i in range(0, TOP, WIDTH):
        overlap = load(first, i, TOP, 0.0) + load(second, (i + ANGLES) % TOP, TOP, 0.0)
        gap = max(gap, lane_max(overlap * -1.0))
    return gap


@inline
def fit_together(first: Floats, second: Floats, length: float, width: float) -> bool:
    """Whether an oriented bounding box of this length and width can hold both hulls."""
    short = narrow = 0
    for i in range(0, ANGLES, WIDTH):
        front = maximum(load(first, i, TOP, 0.0), load(second, i, TOP, 0.0))
        back = maximum(load(first, i + ANGLES, TOP, 0.0), load(second, i + ANGLES, TOP, 0.0))
        short |= (front + back <= length) << i
        narrow |= (front + back <= width) << i
    return short & (narrow >> ANGLES // 2 | narrow << ANGLES // 2) != 0


@inline
def middle_of(hull: Floats) -> tuple[float, float]:
    across = ANGLES // 2
    return (hull[0] - hull[ANGLES]) / 2, (hull[across] - hull[ANGLES + across]) / 2


@inline
def reach_of(hull: Floats, angle: float, x: float, y: float) -> float:
    """How far a hull extends beyond the point (x, y) in the direction of this positive angle."""
    place = angle * (ANGLES / np.pi)
    reach, part = 0.0, place - int(place)
    for step, weight in enumerate((1 - part, part)):
        i = (int(place) + step) % TOP
        reach += weight * (hull[i] - x * DIRECTIONS[0, i] - y * DIRECTIONS[1, i])
    return reach
