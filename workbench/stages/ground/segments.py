"""Reasoning on smooth segments and their step edges (after Sithole and Vosselman, 2005).

A filter that decides cell by cell cuts smooth surfaces in two. The step edges around a surface
tell what it is: a roof or a bridge drops on opposite sides, and a terrace on only one.
"""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.jit import inline, kernel
from workbench.spatial.union_find import flattened, join
from workbench.stages.ground.dtm import EMPTY
from workbench.stages.ground.smrf import AXES, RasterBlock, horizontal_distance, lines_through

_MAX_LINK_CELLS = 3
_ROOF_SLOPE = 0.2
_TERRACE_SLOPE = 0.07
_MAX_ISLAND_CELLS = 100
_ROOF_DROPS = 0.7
"""The share of a roof's outline that drops, not counting where higher objects adjoin it."""


class EdgeLimits(NamedTuple):
    cell: float
    noise: float
    """A difference in height that two points of one surface may have, however close they are."""
    step: float
    """The least height of a step edge."""
    max_width: float


class ScanLines(NamedTuple):
    """The minima of a block, each linked to the one before it in its row, column and diagonals."""

    xyz: Floats
    previous: Indices
    """(N, 4), with EMPTY at the start of a line."""
    limits: EdgeLimits


class Segments:
    """The minima of a block, joined into surfaces where adjacent ones are nearly level."""

    def __init__(self, block: RasterBlock, limits: EdgeLimits) -> None:
        previous = _link(block.grid, len(block.xyz), int(limits.max_width / limits.cell))
        self._lines = lines = ScanLines(block.xyz, previous, limits)
        self._ids = flattened(_join_smooth(lines, np.ones(len(block.xyz), np.bool_), _ROOF_SLOPE))
        self._sizes = np.bincount(self._ids, minlength=len(self._ids))
        self._raster_order = block.grid[block.grid != EMPTY]

    def raised(self, step: float) -> Indices:
        """Along how many of the four axes each minimum has a drop of over `step` on both sides."""
        return _count_raised(self._lines, self._raster_order, step)

    def roofs(self, ground: Mask) -> Mask:
        """The segments that are mostly not ground, and stand above their surroundings."""
        ids, sizes, limits = self._ids, self._sizes, self._lines.limits
        drops, others = _count_edges(self._lines, ids, ground)
        is_roof = 2 * np.bincount(ids[ground], minlength=len(ids)) < sizes
        is_roof &= drops > _ROOF_DROPS * (drops + others)
        # What the opening left of a roof is an island, which no other ground adjoins.
        is_roof |= (others == 0) & (drops > np.sqrt(sizes)) & (sizes < _MAX_ISLAND_CELLS)
        return np.asarray(is_roof & (sizes < (limits.max_width / limits.cell) ** 2))[ids]

    def terraces(self, ground: Mask, is_allowed: Mask) -> Mask:
        """The level surfaces of allowed minima that adjoin the ground smoothly."""
        candidates = is_allowed & ~ground
        ids = flattened(_join_smooth(self._lines, candidates, _TERRACE_SLOPE))
        return np.asarray(candidates & (_count_contacts(self._lines, ids, ground) > 1)[ids])


@kernel
def _link(grid: Indices, count: int, reach: int) -> Indices:
    """No link crosses a gap of more than `reach` cells, which keeps the filter local."""
    height, width = grid.shape
    previous = np.empty((count, AXES), np.int32)
    shape = AXES, height + width
    last, ends = np.full(shape, EMPTY, np.int32), np.full(shape, -1, np.int32)
    for row in range(height):
        for column in range(width):
            minimum, lines = grid[row, column], lines_through(row, column, height)
            for axis in range(0 if minimum == EMPTY else AXES):
                line, along = (axis, lines[axis]), row if axis else column
                previous[minimum, axis] = last[line] if along <= ends[line] else EMPTY
                last[line], ends[line] = minimum, along + reach
    return previous


@inline
def _is_smooth(lines: ScanLines, first: int, second: int, slope: float) -> bool:
    run = horizontal_distance(lines.xyz, first, second)
    rise = abs(lines.xyz[first, 2] - lines.xyz[second, 2])
    return bool(
        run < _MAX_LINK_CELLS * lines.limits.cell and rise < lines.limits.noise + slope * run
    )


@kernel
def _join_smooth(lines: ScanLines, members: Mask, slope: float) -> Indices:
    parent = np.arange(len(members), dtype=np.int32)
    for minimum in range(len(members)):
        for axis in range(AXES if members[minimum] else 0):
            other = lines.previous[minimum, axis]
            is_new = other != EMPTY and members[other] and parent[other] != parent[minimum]
            if is_new and _is_smooth(lines, minimum, other, slope):
                join(parent, minimum, other)
    return parent


@kernel
def _count_edges(lines: ScanLines, ids: Indices, ground: Mask) -> Indices:
    """For each segment: its links that step down, and its other links that lead to the ground."""
    counts = np.zeros((2, len(ids)), np.int32)
    for minimum in range(len(ids)):
        for axis in range(AXES):
            other = lines.previous[minimum, axis]
            if other != EMPTY and ids[other] != ids[minimum]:
                rise = lines.xyz[minimum, 2] - lines.xyz[other, 2]
                is_up, is_down = rise > lines.limits.step, rise < -lines.limits.step
                counts[1 - is_up, ids[minimum]] += is_up or ground[other]
                counts[1 - is_down, ids[other]] += is_down or ground[minimum]
    return counts


@kernel
def _count_contacts(lines: ScanLines, ids: Indices, ground: Mask) -> Indices:
    """For each segment, its level links to the ground."""
    counts = np.zeros(len(ids), np.int32)
    for minimum in range(len(ids)):
        for axis in range(AXES):
            other = lines.previous[minimum, axis]
            if other != EMPTY and ground[other] != ground[minimum]:
                segment = ids[minimum] if ground[other] else ids[other]
                counts[segment] += _is_smooth(lines, minimum, other, _TERRACE_SLOPE)
    return counts


@kernel
def _count_raised(lines: ScanLines, raster_order: Indices, step: float) -> Indices:
    xyz, previous, limits = lines
    counts = np.zeros(len(xyz), np.int32)
    # If the last step edge on a line went up, this is the minimum at its top.
    tops = np.full((len(xyz), AXES), EMPTY, np.int32)
    for minimum in raster_order:
        for axis in range(AXES):
            other = previous[minimum, axis]
            if other == EMPTY:
                continue
            rise, top = xyz[minimum, 2] - xyz[other, 2], tops[other, axis]
            if rise >= -step:
                tops[minimum, axis] = minimum if rise > step else top
            elif top != EMPTY and horizontal_distance(xyz, top, other) < limits.max_width:
                while other != previous[top, axis]:
                    counts[other] += 1
                    other = previous[other, axis]
    return counts
