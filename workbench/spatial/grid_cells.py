"""Cells from a regular 3D grid: the fast way, wherever the grid's keys fit in 64 bits.

A cell's diagonal is the radius. A block is 2 x 2 x 2 cells and so wider than the radius, which
puts a point's neighbours in the 27 blocks around it: nine runs, found with no hash table.
"""

import math
from functools import partial

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys, Mask
from workbench.core.jit import kernel
from workbench.core.simd import WIDTH, lane_count, load
from workbench.core.work import Work
from workbench.spatial.cells import CellIndex, Cells, Runs, find_points_of_runs
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS, gather, row_bits, sort_packed
from workbench.spatial.points import Points

_OCTANT_BITS = 3
_EXACT_BITS = 52  # Block keys are compared as float64.
# With so few cells on an axis, rounding moves a point by far less than the cells are shrunk.
_MOST_CELLS_PER_AXIS = 1 << 28
_SHRINK = 1 - 1e-6


def grid_cells(points: Points, radius: float, work: Work) -> CellIndex | None:
    """None if the points have more than three axes, or span too many radii for a grid."""
    per_length = math.sqrt(3) / (radius * _SHRINK)
    cell_counts = (points.high - points.low) * per_length
    if len(points.axes) > 3 or cell_counts.max() > _MOST_CELLS_PER_AXIS:
        return None
    # A spare block on each axis keeps a run from wrapping round into the next row.
    block_counts = [int(count) // 2 + 2 for count in cell_counts]
    bits = row_bits(len(points))
    if math.prod(block_counts).bit_length() > min(63 - _OCTANT_BITS - bits, _EXACT_BITS):
        return None

    points.release_large_tree()
    # Runs lie along the surface, not across it, so that they are few and long.
    thinnest, along, longest = np.argsort(cell_counts, kind="stable")
    strides = np.ones(3, np.int64)
    strides[thinnest] = block_counts[along]
    strides[longest] = block_counts[along] * block_counts[thinnest]
    keys = np.empty(len(points), np.int64)
    arguments = points.values, points.low, per_length, strides, bits, keys
    work.spread(_cell_keys, len(points), POINTS_PER_PASS, *arguments)
    rows = sort_packed(keys, work)
    first_point, first_cell, block_keys = _find_boundaries(keys)
    del keys

    coords = gather(points.values, rows, np.zeros(3), work)
    cells = Cells(points.axes, radius * radius, coords, rows, first_point, first_cell)
    steps = np.array([0, -1, 1])
    row_offsets = np.add.outer(steps * strides[longest], steps * strides[thinnest]).ravel()
    return CellIndex(cells, partial(_runs_around, cells, block_keys, row_offsets))


@kernel
def _cell_keys(
    values: Floats,
    low: Floats,
    per_length: float,
    strides: Keys,
    bits: int,
    keys: Keys,
    start: int,
    stop: int,
) -> None:
    for row in span(start, stop):
        block = octant = 0
        for axis in range(3):
            cell = int((values[row, axis] - low[axis]) * per_length)
            block += (cell >> 1) * strides[axis]
            octant |= (cell & 1) << axis
        keys[row] = (block << _OCTANT_BITS | octant) << bits | row


@kernel
def _find_boundaries(keys: Keys) -> tuple[Indices, Indices, Floats]:
    """Each cell's first point, each block's first cell, and each block's key."""
    cell_count = block_count = 1
    for i in range(len(keys) - 1):
        cell_count += keys[i + 1] != keys[i]
        block_count += keys[i + 1] >> _OCTANT_BITS != keys[i] >> _OCTANT_BITS
    first_point = np.empty(cell_count + 1, np.int32)
    first_cell = np.empty(block_count + 1, np.int32)
    block_keys = np.empty(block_count + 1)

    # Always write and only sometimes advance: a branch here would be unpredictable.
    cell, previous = 0, -1
    for i in range(len(keys)):
        first_point[cell] = i
        cell += keys[i] != previous
        previous = keys[i]
    block, previous = 0, -1
    for cell in range(cell_count):
        key = keys[first_point[cell]] >> _OCTANT_BITS
        first_cell[block], block_keys[block] = cell, key
        block += key != previous
        previous = key
    first_point[cell_count], first_cell[block_count] = len(keys), cell_count
    return first_point, first_cell, block_keys[:block_count]


def _runs_around(
    cells: Cells,
    block_keys: Floats,
    row_offsets: Keys,
    first: int,
    wanted: Mask,
    only_earlier: bool,
) -> Runs:
    if only_earlier:
        row_offsets = row_offsets[row_offsets <= 0]
    cursors = block_keys.searchsorted(block_keys[first] + row_offsets - 1)
    blocks, points = np.empty((2, len(row_offsets) * len(wanted), 2), np.int32)
    runs = Runs(first, np.empty(len(wanted) + 1, np.int32), blocks, points)
    _follow_rows(cells, block_keys, row_offsets, cursors, wanted, runs)
    return runs


@kernel
def _follow_rows(
    cells: Cells, block_keys: Floats, row_offsets: Keys, cursors: Keys, wanted: Mask, runs: Runs
) -> None:
    """Keys ascend, so the cursor in each of the nine rows only ever moves forward."""
    count = 0
    for place in range(len(runs.first_run) - 1):
        runs.first_run[place] = count
        for row in range(len(row_offsets) if wanted[place] else 0):
            middle = block_keys[runs.first_block + place] + row_offsets[row]
            start = cursors[row]
            while True:
                keys = load(block_keys, start, len(block_keys), np.inf)
                stop = start + lane_count(keys <= middle + 1)
                is_past_the_run = stop < start + WIDTH
                start += lane_count(keys < middle - 1)
                if is_past_the_run:
                    break
            cursors[row] = start
            runs.blocks[count, 0], runs.blocks[count, 1] = start, stop
            count += stop > start
    runs.first_run[-1] = count
    find_points_of_runs(cells, runs)
