"""Outlines of groups of points: their extent along many level directions, and upwards.

That is nearly a convex hull seen from above, but two outlines unite by taking maxima.
"""

import numpy as np

from workbench.core.arrays import Floats, Labels, read_only
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, lane_max, load, maximum, store
from workbench.core.work import Work
from workbench.spatial.ordering import POINTS_PER_PASS

TURNS = 32
"""Entry i < TURNS of an outline is its farthest reach along direction i; i + TURNS, against it."""
TOP, DEPTH, SIZE = 2 * TURNS, 2 * TURNS + 1, 2 * TURNS + 2
"""The entries for the greatest z, the greatest -z, and the number of points."""

DIRECTIONS = np.array([part(np.arange(TOP) * np.pi / TURNS) for part in (np.cos, np.sin)])


def outlines_of(values: Floats, groups: Labels, count: int, longest: float, work: Work) -> Floats:
    """A row for each group that is not negative; only partly done once longer than `longest`."""
    outlines = np.full((count, SIZE + 1), -np.inf)
    outlines[:, SIZE] = 0
    for start in range(0, len(values), 4 * POINTS_PER_PASS):
        work.check()
        part = slice(start, start + 4 * POINTS_PER_PASS)
        _enclose(read_only(values[part]), read_only(groups[part]), longest, DIRECTIONS, outlines)
    return outlines


def extents(outlines: Floats) -> tuple[Floats, Floats]:
    """Each outline's extent along every direction, and its height."""
    return outlines[:, :TURNS] + outlines[:, TURNS:TOP], outlines[:, TOP] + outlines[:, DEPTH]


@kernel
def _enclose(
    values: Floats, groups: Labels, longest: float, directions: Floats, outlines: Floats
) -> None:
    for point in range(len(values)):
        group = groups[point]
        if group >= 0:
            _take_in(outlines, group, values, point, longest, directions)


@inline
def _take_in(
    outlines: Floats, group: int, values: Floats, point: int, longest: float, directions: Floats
) -> None:
    outline, across = outlines[group], TURNS // 2
    if max(outline[0] + outline[TURNS], outline[across] + outline[TURNS + across]) > longest:
        return
    x, y, z = values[point, 0], values[point, 1], values[point, 2]
    for turn in range(0, TOP, WIDTH):
        along = load(directions[0], turn, TOP, 0.0) * x + load(directions[1], turn, TOP, 0.0) * y
        store(outline, turn, TOP, maximum(along, load(outline, turn, TOP, 0.0)))
    outline[TOP], outline[DEPTH] = max(outline[TOP], z), max(outline[DEPTH], -z)
    outline[SIZE] += 1


@inline
def length_of(outline: Floats) -> float:
    """The greatest level extent."""
    longest = 0.0
    for turn in range(0, TURNS, WIDTH):
        both_ways = load(outline, turn, TOP, 0.0) + load(outline, turn + TURNS, TOP, 0.0)
        longest = max(longest, lane_max(both_ways))
    return longest


@inline
def level_gap(first: Floats, second: Floats) -> float:
    """Between two outlines seen from above; 0 if they overlap."""
    gap = 0.0
    for turn in range(0, TOP, WIDTH):
        overlap = load(first, turn, TOP, 0.0) + load(second, (turn + TURNS) % TOP, TOP, 0.0)
        gap = max(gap, lane_max(overlap * -1.0))
    return gap


@inline
def fit_together(first: Floats, second: Floats, length: float, width: float) -> bool:
    """Whether some rectangle of this size holds both."""
    short = narrow = 0
    for turn in range(0, TURNS, WIDTH):
        ahead = maximum(load(first, turn, TOP, 0.0), load(second, turn, TOP, 0.0))
        back = maximum(load(first, turn + TURNS, TOP, 0.0), load(second, turn + TURNS, TOP, 0.0))
        short |= (ahead + back <= length) << turn
        narrow |= (ahead + back <= width) << turn
    return short & (narrow >> TURNS // 2 | narrow << TURNS // 2) != 0
