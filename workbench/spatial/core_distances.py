"""For every point of a tree, how far it is to its k-th nearest point."""

import numpy as np

from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.jit import inline, kernel
from workbench.core.lanes import WIDTH, Lanes, greater, lesser, load, store
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.nearest import push_children
from workbench.spatial.packets import (
    POINTS_PER_CHUNK,
    last_in_leaf,
    put_in_packet,
    squares_to_box,
    squares_to_point,
)
from workbench.spatial.slices import EFFORT_PER_SLICE, spread_in_slices
from workbench.spatial.tree import LEAF, BoxTree

MOST_NEIGHBORS = 1000
"""The time per point grows with the square of k, to about 0.2 ms at this limit."""


def squared_core_distances(tree: BoxTree, k: int, progress: float, work: Work) -> Floats:
    """In tree order. A point counts itself, and `k` is at most the number of points."""
    squares = np.zeros(len(tree.rows))
    if k > 1:
        arguments = tree, last_in_leaf(tree), k, squares
        spread_in_slices(work, progress, _measure, len(squares), POINTS_PER_CHUNK, *arguments)
    return squares


@kernel
def _measure(tree: BoxTree, is_last: Mask, k: int, squares: Floats, first: int, last: int) -> int:
    packet, nearest = np.empty((len(tree.axes), WIDTH)), np.empty((k, WIDTH))
    nodes, gaps = np.empty(tree.depth, np.int32), np.empty(tree.depth)
    effort = 0
    while first < last and effort < EFFORT_PER_SLICE:
        point = first
        for lane in range(WIDTH):
            point += lane > 0 and not is_last[point] and point + 1 < last
            put_in_packet(tree, point, packet, lane)
        effort += search_packet(tree, packet, nearest, nodes, gaps)
        store(squares, first, point + 1, load(nearest[k - 1], 0, WIDTH, 0.0))
        first = point + 1
    return first


@inline
def search_packet(
    tree: BoxTree, packet: Floats, nearest: Floats, nodes: Indices, gaps: Floats
) -> int:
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
