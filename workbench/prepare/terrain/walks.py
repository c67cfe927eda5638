"""Wins back the ground that the opening cut off: ridges, banks and the edges of terraces.

What tells them from buildings is that one can walk onto them. Straight walks set out from the
ground in eight directions, and end where the way turns sharply upwards. A terrace's edge is reached
from the three directions behind it; a bridge from two at most, and a roof from none.
"""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Bytes, Floats, Mask
from workbench.core.jit import inline, kernel
from workbench.core.work import Work
from workbench.prepare.terrain.tiles import EMPTY, Tile

_DIRECTIONS = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
_WAYS_NEEDED = 3
_ROUNDS = 2
"""A second round gets round corners. With more, the ground creeps out along bridges."""
_LONGEST_STRIDE = 6
_SHORTEST_STRIDE = 0.25
_STEEPEST = 1.5


class Gait(NamedTuple):
    cell: float
    step: float
    """A rise that any stride can take, however short."""
    bends: Floats
    """For each floor, by how much the slope may steepen on the way onto it."""
    pits: Mask
    """The floors to which the way must not turn sharply downwards either."""


def extend_ground(tile: Tile, ground: Mask, gait: Gait, work: Work) -> Mask:
    for _ in range(_ROUNDS):
        tries, arrivals = np.zeros((2, len(ground)), np.uint8)
        for direction in _DIRECTIONS:
            work.check()
            _walk(tile, ground, gait, tries, arrivals, *direction)
        # At the scan's edge, some directions have no ground to set out from.
        is_reached = (arrivals >= 2) & (len(_DIRECTIONS) * arrivals >= _WAYS_NEEDED * tries)
        ground = ground | is_reached | (gait.pits & (arrivals > 0))
    return ground


@kernel
def _walk(
    tile: Tile, ground: Mask, gait: Gait, tries: Bytes, arrivals: Bytes, down: int, right: int
) -> None:
    """Count, for each floor, whether this direction has ground behind it and a way from there."""
    grid = tile.grid[:: down or 1, :: right or 1]
    height, width = grid.shape
    # The state of the walk on each line: its last two floors, and how it stands.
    lines = height + width
    last, before = np.full(lines, EMPTY, np.int32), np.full(lines, EMPTY, np.int32)
    has_set_out, is_walking = np.zeros(lines, np.bool_), np.zeros(lines, np.bool_)
    for row in range(height):
        for column in range(width):
            floor = grid[row, column]
            if floor == EMPTY:
                continue
            line = height + column * abs(down) - row * abs(right) - 1
            if ground[floor]:
                has_set_out[line] = is_walking[line] = True
            else:
                tries[floor] += has_set_out[line]
                if is_walking[line]:
                    is_walking[line] = _can_stride(tile.xyz, gait, before[line], last[line], floor)
                    arrivals[floor] += is_walking[line]
            before[line], last[line] = last[line], floor


@inline
def _can_stride(xyz: Floats, gait: Gait, before: int, start: int, end: int) -> bool:
    run, rise, slope = _run(xyz, start, end), xyz[end, 2] - xyz[start, 2], 0.0
    if before != EMPTY:
        last_run = _run(xyz, before, start) + _SHORTEST_STRIDE * gait.cell
        slope = (xyz[start, 2] - xyz[before, 2]) / last_run
    leeway = gait.step + gait.bends[end] * run
    if gait.pits[end] and rise < max(min(slope, 0.0), -_STEEPEST) * run - leeway:
        return False
    highest = min(max(slope, 0.0), _STEEPEST) * run + leeway
    return bool(run <= _LONGEST_STRIDE * gait.cell and rise < highest)


@inline
def _run(xyz: Floats, start: int, end: int) -> float:
    return float(np.sqrt((xyz[end, 0] - xyz[start, 0]) ** 2 + (xyz[end, 1] - xyz[start, 1]) ** 2))
