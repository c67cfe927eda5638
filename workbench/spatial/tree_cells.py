"""Cells from a box tree: the general way, for any number of axes and any extent.

A block is a leaf, or the highest node whose box is small enough to be one cell.
"""

from functools import partial

import numpy as np

from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH
from workbench.spatial.cells import CellIndex, Cells, Runs, find_points_of_runs
from workbench.spatial.geometry import span, squared_diagonal, squared_distances, squared_gap
from workbench.spatial.neighbors import push_children
from workbench.spatial.tree import LEAF, LEAF_SIZE, BoxTree

_ABOVE_BLOCKS = -1
_FAR_LARGER = 32


def tree_cells(tree: BoxTree, radius: float) -> CellIndex:
    squared_radius = radius * radius
    nodes, first_point, first_cell = _choose_cells(tree, squared_radius)
    block_of_node = np.full(len(tree.child), _ABOVE_BLOCKS, np.int32)
    block_of_node[nodes] = np.arange(len(nodes))
    cells = Cells(tree.axes, squared_radius, tree.coords, tree.rows, first_point, first_cell)
    return CellIndex(cells, partial(_runs_around, tree, cells, nodes, block_of_node))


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
def _runs_around(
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
            # Each of many small blocks would go through all of a dense one that it just misses.
            # A dense block itself goes through others only in linking, which takes earlier ones.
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
