"""An index for fixed-radius neighbour search, built on a regular grid or on the box tree.

A *cell* is a group of points that are all within the radius of each other. A *block* is a few
neighbouring cells. A *run* is a range of consecutive blocks, and so of consecutive points.

The grid is faster. A cell's diagonal is the radius, and a block of 2 x 2 x 2 cells is wider than
that. So a point's neighbours lie in the 27 blocks around it, which are nine runs. The grid does the
job of a spatial hash, but needs no hash table. The tree serves any number of dimensions and any
extent. There a block is a leaf, or the highest node whose box is small enough to be one cell.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys, Mask
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, lane_count, load
from workbench.core.work import Work
from workbench.spatial.geometry import Axes, span, squared_diagonal, squared_distances, squared_gap
from workbench.spatial.neighbors import push_children
from workbench.spatial.ordering import POINTS_PER_PASS, gather, row_bits, sort_packed
from workbench.spatial.points import Points
from workbench.spatial.tree import LEAF, LEAF_SIZE, BoxTree

_OCTANT_BITS = 3
_EXACT_BITS = 52  # Block keys are compared as float64.
# With so few cells on an axis, rounding moves a point by far less than the cells are shrunk.
_MAX_CELLS_PER_AXIS = 1 << 28
_SHRINK = 1 - 1e-6
_ABOVE_BLOCKS = -1
_FAR_LARGER = 32


class Cells(NamedTuple):
    axes: Axes
    squared_radius: float
    coords: Floats
    """(D, N), sorted by cell."""
    rows: Indices
    """The input row of each point in that order."""
    first_point: Indices
    """The first point of each cell, followed by the number of points."""
    first_cell: Indices
    """The first cell of each block, followed by the number of cells."""


class Runs(NamedTuple):
    """For some consecutive blocks, the runs that hold every point within the radius of each."""

    first_block: int
    first_run: Indices
    """The first run of each block, which holds the block, followed by the number of runs."""
    blocks: Indices
    """(R, 2): the first block of each run, and the one after its last."""
    points: Indices
    """(R, 2): the same for its points."""


class CellIndex(NamedTuple):
    cells: Cells
    runs_around: Callable[[int, Mask, bool], Runs]
    """Takes a first block, a mask of the blocks that need runs, and whether earlier ones suffice.

    Runs are found one chunk at a time, to save memory.
    """

    def blocks_holding(self, start: int, stop: int) -> tuple[int, int]:
        """The range of blocks that hold the points from `start` up to `stop`."""
        ends = np.array([start, stop - 1], np.int32)
        cells = self.cells.first_point.searchsorted(ends, "right").astype(np.int32) - 1
        first, last = self.cells.first_cell.searchsorted(cells, "right").tolist()
        return first - 1, last


@inline
def blocks_of(runs: Runs) -> range:
    return span(runs.first_block, runs.first_block + len(runs.first_run) - 1)


@inline
def runs_of(runs: Runs, block: int) -> range:
    place = block - runs.first_block
    return span(runs.first_run[place], runs.first_run[place + 1])


@inline
def cells_of(cells: Cells, block: int) -> range:
    return span(cells.first_cell[block], cells.first_cell[block + 1])


@inline
def points_of(cells: Cells, cell: int) -> range:
    return span(cells.first_point[cell], cells.first_point[cell + 1])


@inline
def first_point_of_block(cells: Cells, block: int) -> int:
    return int(cells.first_point[cells.first_cell[block]])


@inline
def points_of_block(cells: Cells, block: int) -> range:
    return span(first_point_of_block(cells, block), first_point_of_block(cells, block + 1))


@inline
def find_points_of_runs(cells: Cells, runs: Runs) -> None:
    for run in range(runs.first_run[-1]):
        for end in range(2):
            runs.points[run, end] = first_point_of_block(cells, runs.blocks[run, end])


def grid_cells(points: Points, radius: float, work: Work) -> CellIndex | None:
    """Return None if the points have more than three axes, or the grid's keys would not fit."""
    per_length = math.sqrt(3) / (radius * _SHRINK)
    cell_counts = (points.high - points.low) * per_length
    if len(points.axes) > 3 or cell_counts.max() > _MAX_CELLS_PER_AXIS:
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
    return CellIndex(cells, partial(_runs_in_grid, cells, block_keys, row_offsets))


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


def _runs_in_grid(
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


def tree_cells(tree: BoxTree, radius: float) -> CellIndex:
    squared_radius = radius * radius
    nodes, first_point, first_cell = _choose_cells(tree, squared_radius)
    block_of_node = np.full(len(tree.child), _ABOVE_BLOCKS, np.int32)
    block_of_node[nodes] = np.arange(len(nodes))
    cells = Cells(tree.axes, squared_radius, tree.coords, tree.rows, first_point, first_cell)
    return CellIndex(cells, partial(_runs_in_tree, tree, cells, nodes, block_of_node))


@kernel
def _choose_cells(tree: BoxTree, squared_radius: float) -> tuple[Indices, Indices, Indices]:
    """Each block's node, each cell's first point, and each block's first cell."""
    nodes, first_cell = np.empty(len(tree.child), np.int32), np.empty(len(tree.child) + 1, np.int32)
    first_point = np.empty(len(tree.rows) + 1, np.int32)
    low, high = np.empty((1, len(tree.axes))), np.empty((1, len(tree.axes)))
    stack = np.zeros(tree.depth, np.int32)
    blocks, cells, pending = 0, 0, 1
    while pending:
        pending -= 1
        node = stack[pending]
        is_one_cell = squared_diagonal(tree.axes, tree.low, tree.high, node) <= squared_radius
        if not is_one_cell and tree.child[node] != LEAF:
            stack[pending], stack[pending + 1] = tree.child[node] + 1, tree.child[node]
            pending += 2
            continue
        nodes[blocks], first_cell[blocks] = node, cells
        blocks += 1
        point, stop = tree.start[node], tree.stop[node]
        while point < stop:
            first_point[cells] = point
            cells += 1
            point = stop if is_one_cell else _cell_end(tree, point, stop, squared_radius, low, high)
    first_point[cells], first_cell[blocks] = len(tree.rows), cells
    return nodes[:blocks], first_point[: cells + 1], first_cell[: blocks + 1]


@inline
def _cell_end(
    tree: BoxTree, start: int, stop: int, squared_radius: float, low: Floats, high: Floats
) -> int:
    """The first point that does not fit into one cell with those before it."""
    for axis in range(len(tree.axes)):
        low[0, axis] = high[0, axis] = tree.coords[axis, start]
    for point in span(start + 1, stop):
        for axis in range(len(tree.axes)):
            low[0, axis] = min(low[0, axis], tree.coords[axis, point])
            high[0, axis] = max(high[0, axis], tree.coords[axis, point])
        if squared_diagonal(tree.axes, low, high, 0) > squared_radius:
            return point
    return stop


@kernel
def _runs_in_tree(
    tree: BoxTree,
    cells: Cells,
    nodes: Indices,
    block_of_node: Indices,
    first: int,
    wanted: Mask,
    only_earlier: bool,
) -> Runs:
    last = first + len(wanted)
    first_run, blocks = np.empty(last - first + 1, np.int32), np.empty((0, 2), np.int32)
    stack = np.empty(tree.depth, np.int32)
    count = 0
    for block in span(first, last):
        first_run[block - first] = count
        if not wanted[block - first]:
            continue
        if len(blocks) < count + len(nodes):
            blocks = np.concatenate((blocks, np.empty((count + len(nodes), 2), np.int32)))
        end = tree.start[nodes[block]] if only_earlier else len(tree.rows)
        blocks[count, 0], blocks[count, 1] = block, block + 1
        count += 1
        stack[0], pending = 0, 1
        while pending:
            pending -= 1
            node = stack[pending]
            other = block_of_node[node]
            gap = squared_gap(tree.axes, tree.low, tree.high, node, nodes[block])
            if gap > cells.squared_radius or other == block or tree.start[node] >= end:
                continue
            if other == _ABOVE_BLOCKS:
                stack[pending], stack[pending + 1] = tree.child[node] + 1, tree.child[node]
                pending += 2
                continue
            # Without this test, many small blocks would each scan a dense block that they just
            # miss. A dense block scans others only during linking, which visits earlier blocks.
            small, large = nodes[block], node
            if only_earlier and _size(tree, small) > _size(tree, large):
                small, large = large, small
            is_dense = _size(tree, large) > _FAR_LARGER * max(_size(tree, small), LEAF_SIZE)
            if is_dense and not _touch(tree, small, large, cells.squared_radius):
                continue
            if other == blocks[count - 1, 1]:
                blocks[count - 1, 1] += 1
            else:
                blocks[count, 0], blocks[count, 1] = other, other + 1
                count += 1
    first_run[-1] = count
    runs = Runs(first, first_run, blocks, np.empty((count, 2), np.int32))
    find_points_of_runs(cells, runs)
    return runs


@inline
def _size(tree: BoxTree, node: int) -> int:
    return int(tree.stop[node] - tree.start[node])


@kernel
def _touch(tree: BoxTree, small: int, large: int, squared_radius: float) -> bool:
    """Whether any point of one node is within the radius of any point of the other."""
    nodes, gaps = np.empty(tree.depth, np.int32), np.empty(tree.depth)
    axes, coords = tree.axes, tree.coords
    for point in span(tree.start[small], tree.stop[small]):
        nodes[0], gaps[0], pending = large, 0.0, 1
        while pending:
            pending -= 1
            node = nodes[pending]
            if gaps[pending] > squared_radius:
                continue
            if tree.child[node] != LEAF:
                push_children(tree, node, coords, point, nodes, gaps, pending)
                pending += 2
                continue
            stop = tree.stop[node]
            for start in range(tree.start[node], stop, WIDTH):
                if squared_distances(axes, coords, start, stop, coords, point) <= squared_radius:
                    return True
    return False
