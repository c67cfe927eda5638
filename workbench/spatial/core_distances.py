"""For every point of a tree, how far it is to its k-th nearest point."""

import numpy as np

from workbench.core.arrays import Floats, Indices
from workbench.core.jit import inline, kernel
from workbench.core.lanes import WIDTH, Lanes, greater, lesser, load, store
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.nearest import push_children
from workbench.spatial.packets import (
    LEAVES_PER_CHUNK,
    put_in_packet,
    squares_to_box,
    squares_to_point,
)
from workbench.spatial.slices import EFFORT_PER_SLICE, spread_in_slices
from workbench.spatial.tree import LEAF, BoxTree, leaves_in_order

MOST_NEIGHBORS = 1000
"""The time per point grows with the square of k, and is a few tenths of a millisecond here."""


def squared_core_distances(tree: BoxTree, k: int, progress: float, work: Work) -> Floats:
    """In tree order. A point counts itself, and `k` is at most the number of points."""
    squares = np.zeros(len(tree.rows))
    if k > 1:
        leaves = leaves_in_order(tree)
        arguments = tree, leaves, k, squares
        spread_in_slices(work, progress, _measure, len(leaves), LEAVES_PER_CHUNK, *arguments)
    return squares


@kernel
def _measure(tree: BoxTree, leaves: Indices, k: int, squares: Floats, first: int, last: int) -> int:
    packet, nearest = np.empty((len(tree.axes), WIDTH)), np.empty((k, WIDTH))
    nodes, gaps = np.empty(tree.depth, np.int32), np.empty(tree.depth)
    effort = 0
    while first < last and effort < EFFORT_PER_SLICE:
        stop = tree.stop[leaves[first]]
        for point in range(tree.start[leaves[first]], stop, WIDTH):
            for lane in range(WIDTH):
                put_in_packet(tree, min(point + lane, stop - 1), packet, lane)
            effort += _search(tree, packet, nearest, nodes, gaps)
            store(squares, point, stop, load(nearest[k - 1], 0, WIDTH, 0.0))
        first += 1
    return first


@inline
def _search(tree: BoxTree, packet: Floats, nearest: Floats, nodes: Indices, gaps: Floats) -> int:
    """Fill each column of `nearest` with its lane's least squares, ascending; return the effort."""
    for place in range(len(nearest)):
        store(nearest[place], 0, WIDTH, np.inf)
    limits = load(nearest[0], 0, WIDTH, 0.0)
    nodes[0], pending, effort = 0, 1, 0
    while pending:
        pending -= 1
        node = nodes[pending]
        effort += 4 * len(tree.axes)
        if not squares_to_box(tree, packet, node) < limits:
            continue
        if tree.child[node] != LEAF:
            push_children(tree, node, packet, WIDTH // 2, nodes, gaps, pending)
            pending += 2
            continue
        for point in span(tree.start[node], tree.stop[node]):
            squares = squares_to_point(tree, packet, point)
            effort += len(tree.axes)
            if squares < limits:
                limits = _insert(nearest, squares)
                effort += len(nearest)
    return effort


@inline
def _insert(nearest: Floats, squares: Lanes) -> Lanes:
    """Each place takes the median of itself, the place before and the newcomer; return the last."""
    before = load(nearest[0], 0, WIDTH, 0.0)
    kept = lesser(before, squares)
    store(nearest[0], 0, WIDTH, kept)
    for place in range(1, len(nearest)):
        held = load(nearest[place], 0, WIDTH, 0.0)
        kept = lesser(held, greater(before, squares))
        store(nearest[place], 0, WIDTH, kept)
        before = held
    return kept
