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
TOP, BOTTOM, SIZE = 2 * ANGLES, 2 * ANGLES + 1, 2 * ANGLES + 2
"""The entries for the maximum of z, the maximum of -z, and the number of points."""

DIRECTIONS = np.array([part(np.arange(TOP) * np.pi / ANGLES) for part in (np.cos, np.sin)])


def hulls_of(values: Floats, groups: Labels, count: int, max_length: float, work: Work) -> Floats:
    """One hull for each group from 0 up. A hull stops growing once it exceeds `max_length`."""
    hulls = np.full((count, SIZE + 1), -np.inf)
    hulls[:, SIZE] = 0
    for start in range(0, len(values), 4 * POINTS_PER_PASS):
        work.check()
        part = slice(start, start + 4 * POINTS_PER_PASS)
        _enclose(read_only(values[part]), read_only(groups[part]), max_length, DIRECTIONS, hulls)
    return hulls


def extents(hulls: Floats) -> tuple[Floats, Floats]:
    """The extent of each hull in every direction, and its height."""
    return hulls[:, :ANGLES] + hulls[:, ANGLES:TOP], hulls[:, TOP] + hulls[:, BOTTOM]


@kernel
def _enclose(
    values: Floats, groups: Labels, max_length: float, directions: Floats, hulls: Floats
) -> None:
    for point in range(len(values)):
        group = groups[point]
        if group >= 0:
            _add_point(hulls, group, values, point, max_length, directions)


@inline
def _add_point(
    hulls: Floats, group: int, values: Floats, point: int, max_length: float, directions: Floats
) -> None:
    hull, across = hulls[group], ANGLES // 2
    if max(hull[0] + hull[ANGLES], hull[across] + hull[ANGLES + across]) > max_length:
        return
    x, y, z = values[point, 0], values[point, 1], values[point, 2]
    for i in range(0, TOP, WIDTH):
        along = load(directions[0], i, TOP, 0.0) * x + load(directions[1], i, TOP, 0.0) * y
        store(hull, i, TOP, maximum(along, load(hull, i, TOP, 0.0)))
    hull[TOP], hull[BOTTOM] = max(hull[TOP], z), max(hull[BOTTOM], -z)
    hull[SIZE] += 1


@inline
def length_of(hull: Floats) -> float:
    """The largest horizontal extent."""
    longest = 0.0
    for i in range(0, ANGLES, WIDTH):
        extent = load(hull, i, TOP, 0.0) + load(hull, i + ANGLES, TOP, 0.0)
        longest = max(longest, lane_max(extent))
    return longest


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
