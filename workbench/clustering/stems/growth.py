"""Grows trees from their stems along shortest paths in a graph of nearest neighbours."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys, Labels, Mask
from workbench.core.jit import inline, kernel
from workbench.core.labels import NOISE, all_noise
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.ordering import stable_order
from workbench.spatial.points import Points
from workbench.spatial.union_find import find_root, flattened, join

UNREACHED = np.iinfo(np.int32).max

_NEIGHBORS = 9
_VERTICAL_SCALE = 0.5
"""Trees grow upwards, so a path that climbs counts as shorter than one that goes sideways."""
_COST_PER_SQUARED_VOXEL = 64
_BRIDGING_ROUNDS = 4
_NODES_PER_PASS = 1 << 16


class Graph(NamedTuple):
    """Node i's edges lie from `starts[i]` up to `starts[i + 1]`. Both ends list an edge."""

    xyz: Floats
    """In voxels, with z scaled."""
    starts: Keys
    targets: Indices
    costs: Indices
    """Squared lengths, so that a path along a branch costs less than a jump across a gap."""


def neighbor_graph(xyz: Floats, max_gap: float, work: Work) -> Graph:
    """Lengths are in voxels."""
    points = Points(xyz * (1, 1, _VERTICAL_SCALE), work)
    rows, squares = nearest_neighbors(points.tree(work), points.values, _NEIGHBORS, work)
    count, k = rows.shape
    starts = np.zeros(count + 2, np.int64)
    graph = Graph(points.values, starts, *np.empty((2, 2 * count * k), np.int32))
    # The first pass counts each node's edges, and the second one writes them.
    for start, stop in work.in_turn(count, _NODES_PER_PASS):
        _both_ways(rows, squares, max_gap**2, graph, 0, start, stop)
    starts.cumsum(out=starts)
    for start, stop in work.in_turn(count, _NODES_PER_PASS):
        _both_ways(rows, squares, max_gap**2, graph, 1, start, stop)
    return graph._replace(starts=starts[:-1])


@kernel
def _both_ways(
    rows: Indices,
    squares: Floats,
    limit: float,
    graph: Graph,
    is_writing: int,
    start: int,
    stop: int,
) -> None:
    """The edges of a k-nearest-neighbour search, and the reverse of those that are not mutual."""
    starts, k = graph.starts, rows.shape[1]
    for node in range(start, stop):
        for rank in range(1, k):
            other, square = rows[node, rank], squares[node, rank]
            edges = (square <= limit) * (1 + (square >= squares[other, k - 1]))
            for _ in range(edges):
                if is_writing:
                    graph.targets[starts[node + 1]] = other
                    graph.costs[starts[node + 1]] = int(_COST_PER_SQUARED_VOXEL * square) + 1
                starts[node + 2 - is_writing] += 1
                node, other = other, node
            node = other if edges == 1 else node


class Paths(NamedTuple):
    """For each node: the cost of its cheapest path or UNREACHED, and the node where it starts."""

    costs: Indices
    sources: Indices


def shortest_paths(graph: Graph, is_source: Mask, max_gap: float, work: Work) -> Paths:
    """Dijkstra's algorithm from all sources at once.

    A piece that occlusion has cut off from the graph is joined to the nearest node with a path.
    """
    count = len(is_source)
    paths = Paths(np.full(count, UNREACHED, np.int32), np.arange(count, dtype=np.int32))
    heap, frontier = np.empty(count + graph.starts[-1], np.int64), np.flatnonzero(is_source)
    paths.costs[frontier] = 0
    rest = np.arange(count)
    for _ in range(_BRIDGING_ROUNDS + 1):
        size = len(frontier)
        heap[:size] = np.sort(paths.costs[frontier].astype(np.int64) << 32 | frontier)
        while size:
            work.check()
            size = _settle(graph, paths, heap, size)
        is_reached = paths.costs[rest] != UNREACHED
        reached, rest = rest[is_reached], rest[~is_reached]
        if len(reached) == 0 or len(rest) == 0:
            break
        tree = Points(graph.xyz[reached], work).tree(work)
        nearest, squares = (
            each[:, 0] for each in nearest_neighbors(tree, graph.xyz[rest], 1, work)
        )
        is_near = squares <= max_gap**2
        frontier, origins = rest[is_near], reached[nearest[is_near]]
        paths.costs[frontier] = paths.costs[origins] + _COST_PER_SQUARED_VOXEL * squares[is_near]
        paths.sources[frontier] = paths.sources[origins]
    return paths


@kernel
def _settle(graph: Graph, paths: Paths, heap: Keys, size: int) -> int:
    """Takes some nodes off the binary heap, whose keys are cost and node, and gives its size."""
    for _ in range(_NODES_PER_PASS):
        if size == 0:
            break
        cost, node, size = heap[0] >> 32, heap[0] & 0xFFFFFFFF, size - 1
        _pop(heap, size)
        if cost == paths.costs[node]:
            for edge in span(graph.starts[node], graph.starts[node + 1]):
                other, total = graph.targets[edge], cost + graph.costs[edge]
                if total < paths.costs[other]:
                    paths.costs[other], paths.sources[other] = total, paths.sources[node]
                    _sift_up(heap, size, total << 32 | other)
                    size += 1
    return size


@inline
def _pop(heap: Keys, size: int) -> None:
    """Moves the hole at the root down to a leaf, and fills it with the key at `size`."""
    hole = 0
    while 2 * hole + 2 < size:
        child = 2 * hole + 1 + (heap[2 * hole + 2] < heap[2 * hole + 1])
        heap[hole], hole = heap[child], child
    if 2 * hole + 2 == size:
        heap[hole], hole = heap[size - 1], size - 1
    _sift_up(heap, hole, heap[size])


@inline
def _sift_up(heap: Keys, hole: int, key: int) -> None:
    while hole and key < heap[(hole - 1) >> 1]:
        heap[hole], hole = heap[(hole - 1) >> 1], (hole - 1) >> 1
    heap[hole] = key


_MIN_TREE_NODES = 30


def watershed(
    graph: Graph, members: Mask, heights: Floats, min_height: float, work: Work
) -> Labels:
    """Numbers the trees among the members, from their tops downwards. The rest are NOISE.

    Two trees stay apart if both tops are `min_height` above the place where they touch.
    """
    order = np.flatnonzero(members)
    order = order[stable_order([-heights[order]], work)]
    ranks = np.full(len(members), UNREACHED, np.int32)
    ranks[order] = np.arange(len(order))
    parent = np.arange(len(order), dtype=np.int32)
    for start, stop in work.in_turn(len(order), _NODES_PER_PASS):
        _flood(graph, order, ranks, heights, min_height, parent, start, stop)
    tops = flattened(parent)
    is_tree = np.bincount(tops, minlength=len(order)) >= _MIN_TREE_NODES
    is_tree &= heights[order] >= min_height
    ids = all_noise(len(members))
    ids[order] = np.where(is_tree, is_tree.cumsum() - 1, NOISE)[tops]
    return ids


@kernel
def _flood(
    graph: Graph,
    order: Keys,
    ranks: Indices,
    heights: Floats,
    prominence: float,
    parent: Indices,
    start: int,
    stop: int,
) -> None:
    """Union-find over the ranks, in which the root of each set is its top."""
    for rank in range(start, stop):
        node = order[rank]
        for edge in span(graph.starts[node], graph.starts[node + 1]):
            other = int(ranks[graph.targets[edge]])
            if other < rank:
                lower = max(find_root(parent, rank), find_root(parent, other))
                if heights[order[lower]] - heights[node] < prominence:
                    join(parent, rank, other)
