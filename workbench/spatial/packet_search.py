"""Searches the tree for eight of its own points at once, one in each lane, inside kernels.

A *packet* is a (D, 8) array of points from one leaf. They need much the same boxes, so they share
one descent, and no lane ever takes a branch of its own.

For every point of a tree, how far it is to its k-th nearest point.

For every point of a tree, how far its nearest neighbours are on average.
"""

import numpy as np

from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, Lanes, broadcast, load, maximum, minimum, sqrt, store
from workbench.core.work import EFFORT_PER_SLICE, Work, spread_in_slices
from workbench.spatial.geometry import span, squared_distances
from workbench.spatial.neighbors import push_children
from workbench.spatial.tree import LEAF, BoxTree, leaves_in_order

POINTS_PER_CHUNK = 1 << 13
LEAVES_PER_CHUNK = 256
MOST_NEIGHBORS = 1000
"""The time per point grows with the square of k, to about 0.2 ms at this limit."""


def last_in_leaf(tree: BoxTree) -> Mask:
    """Per point. A packet ends there, as the next point may lie far away."""
    is_last = np.zeros(len(tree.rows), np.bool_)
    is_last[tree.stop[tree.child == LEAF] - 1] = True
    return is_last


@inline
def put_in_packet(tree: BoxTree, point: int, packet: Floats, lane: int) -> None:
    for axis in range(len(tree.axes)):
        packet[axis, lane] = tree.coords[axis, point]


@inline
def squares_to_point(tree: BoxTree, packet: Floats, point: int) -> Lanes:
    return squared_distances(tree.axes, packet, 0, WIDTH, tree.coords, point)


@inline
def squares_to_box(tree: BoxTree, packet: Floats, node: int) -> Lanes:
    total = broadcast(0.0)
    for axis in range(len(tree.axes)):
        places = load(packet[axis], 0, WIDTH, 0.0)
        below, above = broadcast(tree.low[node, axis]) - places, places - tree.high[node, axis]
        gaps = maximum(maximum(below, above), 0.0)
        total += gaps * gaps
    return total


def squared_core_distances(tree: BoxTree, k: int, progress: float, work: Work) -> Floats:
    """In tree order. A point counts itself, and `k` is at most the number of points."""
    squares = np.zeros(len(tree.rows))
    if k > 1:
        arguments = tree, last_in_leaf(tree), k, squares
        spread_in_slices(
            work, progress, _core_distances, len(squares), POINTS_PER_CHUNK, *arguments
        )
    return squares


@kernel
def _core_distances(
    tree: BoxTree, is_last: Mask, k: int, squares: Floats, first: int, last: int
) -> int:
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
    kept = minimum(before, squares)
    store(nearest[0], 0, WIDTH, kept)
    for place in range(1, len(nearest)):
        held = load(nearest[place], 0, WIDTH, 0.0)
        kept = minimum(held, maximum(before, squares))
        store(nearest[place], 0, WIDTH, kept)
        before = held
    return kept


def mean_distances(tree: BoxTree, k: int, work: Work) -> Floats:
    """In input order, to the `k` nearest other points, of which there must be so many."""
    means, leaves = np.empty(len(tree.rows)), leaves_in_order(tree)
    arguments = tree, leaves, k, means
    spread_in_slices(
        work, work.progress, _mean_distances, len(leaves), LEAVES_PER_CHUNK, *arguments
    )
    return means


@kernel
def _mean_distances(
    tree: BoxTree, leaves: Indices, k: int, means: Floats, first: int, last: int
) -> int:
    packet, nearest = np.empty((len(tree.axes), WIDTH)), np.empty((k + 1, WIDTH))
    nodes, gaps = np.empty(tree.depth, np.int32), np.empty(tree.depth)
    effort = 0
    while first < last and effort < EFFORT_PER_SLICE:
        stop = tree.stop[leaves[first]]
        for point in range(tree.start[leaves[first]], stop, WIDTH):
            for lane in range(WIDTH):
                put_in_packet(tree, min(point + lane, stop - 1), packet, lane)
            effort += search_packet(tree, packet, nearest, nodes, gaps)
            sums = broadcast(0.0)
            for rank in range(1, k + 1):
                sums += sqrt(load(nearest[rank], 0, WIDTH, 0.0))
            for lane in range(min(WIDTH, stop - point)):
                means[tree.rows[point + lane]] = sums[lane] / k
        first += 1
    return first
