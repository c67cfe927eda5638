"""k-NN distances for all points of a tree, by packet traversal: eight queries at a time.

A *packet* is a (D, 8) array of points from one leaf, one in each SIMD lane. They need mostly the
same nodes, so they share one traversal, and no lane takes a branch of its own.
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
MAX_NEIGHBORS = 1000
"""The time per point grows with the square of k, to about 0.2 ms at this limit."""


def last_in_leaf(tree: BoxTree) -> Mask:
    """Mark the last point of each leaf. A packet ends there, as the next point may be far away."""
    is_last = np.zeros(len(tree.rows), np.bool_)
    is_last[tree.stop[tree.child == LEAF] - 1] = True
    return is_last


@inline
def put_in_packet(tree: BoxTree, point: int, packet: Floats, lane: int) -> None:
    for axis in range(len(tree.axes)):
        packet[axis, lane] = tree.coords[axis, point]


@inline
def fill_packet(tree: BoxTree, start: int, stop: int, packet: Floats) -> None:
    """Take the next eight points. Lanes from `stop` on repeat the last point."""
    for lane in range(WIDTH):
        put_in_packet(tree, min(start + lane, stop - 1), packet, lane)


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
    """The squared distance to the k-th nearest point, counting the point itself, in tree order."""
    return _search_all(tree, k, False, progress, work) if k > 1 else np.zeros(len(tree.rows))


def mean_distances(tree: BoxTree, k: int, work: Work) -> Floats:
    """The mean distance to the `k` nearest other points, which must exist, in input order."""
    return _search_all(tree, k + 1, True, work.progress, work)


def _search_all(tree: BoxTree, k: int, is_mean: bool, progress: float, work: Work) -> Floats:
    found, leaves = np.empty(len(tree.rows)), leaves_in_order(tree)
    arguments = tree, leaves, k, is_mean, found
    spread_in_slices(work, progress, _search_leaves, len(leaves), LEAVES_PER_CHUNK, *arguments)
    return found


@kernel
def _search_leaves(
    tree: BoxTree, leaves: Indices, k: int, is_mean: bool, found: Floats, first: int, last: int
) -> int:
    packet, nearest = np.empty((len(tree.axes), WIDTH)), np.empty((k, WIDTH))
    nodes, gaps = np.empty(tree.depth, np.int32), np.empty(tree.depth)
    met, effort = np.empty(len(tree.rows), np.int32), 0
    while first < last and effort < EFFORT_PER_SLICE:
        stop = tree.stop[leaves[first]]
        for point in range(tree.start[leaves[first]], stop, WIDTH):
            fill_packet(tree, point, stop, packet)
            effort += search_packet(tree, packet, nearest, met, nodes, gaps)[0]
            if not is_mean:
                store(found, point, stop, load(nearest[k - 1], 0, WIDTH, 0.0))
                continue
            sums = broadcast(0.0)
            for rank in range(1, k):
                sums += sqrt(load(nearest[rank], 0, WIDTH, 0.0))
            for lane in range(min(WIDTH, stop - point)):
                found[tree.rows[point + lane]] = sums[lane] / (k - 1)
        first += 1
    return first


@inline
def search_packet(
    tree: BoxTree, packet: Floats, nearest: Floats, met: Indices, nodes: Indices, gaps: Floats
) -> tuple[int, int]:
    """Fill column i of `nearest` with lane i's smallest squared distances.

    `met` gets each point that was among a lane's nearest for a while. Returns the effort, and the
    number of those points.
    """
    for place in range(len(nearest)):
        store(nearest[place], 0, WIDTH, np.inf)
    limits = load(nearest[0], 0, WIDTH, 0.0)
    nodes[0], pending, effort, count = 0, 1, 0, 0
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
                met[count], count, effort = point, count + 1, effort + len(nearest)
    return effort, count


@inline
def _insert(nearest: Floats, squares: Lanes) -> Lanes:
    """Insert into each lane's sorted list without branches, and return the lists' last values."""
    before = load(nearest[0], 0, WIDTH, 0.0)
    kept = minimum(before, squares)
    store(nearest[0], 0, WIDTH, kept)
    for place in range(1, len(nearest)):
        held = load(nearest[place], 0, WIDTH, 0.0)
        kept = minimum(held, maximum(before, squares))
        store(nearest[place], 0, WIDTH, kept)
        before = held
    return kept
