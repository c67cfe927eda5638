"""Exact k-nearest-neighbour search in a box tree."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices
from workbench.core.jit import inline, kernel
from workbench.core.lanes import WIDTH, first_lane
from workbench.core.work import Work
from workbench.spatial.geometry import span, squared_distance_to_box, squared_distances
from workbench.spatial.tree import LEAF, BoxTree


class Neighbors(NamedTuple):
    """(Q, k) arrays, nearest first. A query that is a point of the tree finds itself."""

    rows: Indices
    squared_distances: Floats


def nearest_neighbors(tree: BoxTree, queries: Floats, k: int, work: Work) -> Neighbors:
    """The `k` nearest points, or all if there are fewer, to each of the (Q, D) `queries`."""
    k = min(k, len(tree.rows))
    found = Neighbors(np.empty((len(queries), k), np.int32), np.empty((len(queries), k)))
    local = np.ascontiguousarray((queries - tree.origin).T)
    work.spread(_search, len(queries), max(1, min(1024, 4_000_000 // k**2)), tree, local, found)
    return found


@kernel
def _search(tree: BoxTree, queries: Floats, found: Neighbors, first: int, last: int) -> None:
    nodes, gaps = np.empty(tree.depth, np.int32), np.empty(tree.depth)
    farthest = found.rows.shape[1] - 1
    for query in span(first, last):
        for place in range(farthest + 1):
            found.squared_distances[query, place] = np.inf
        nodes[0], gaps[0], pending = 0, 0.0, 1
        while pending:
            pending -= 1
            node = nodes[pending]
            if gaps[pending] >= found.squared_distances[query, farthest]:
                continue
            if tree.child[node] != LEAF:
                push_children(tree, node, queries, query, nodes, gaps, pending)
                pending += 2
                continue
            stop = tree.stop[node]
            for point in range(tree.start[node], stop, WIDTH):
                distances = squared_distances(tree.axes, tree.coords, point, stop, queries, query)
                nearer = distances < found.squared_distances[query, farthest]
                while nearer:
                    lane = first_lane(nearer)
                    _insert(found, query, tree.rows[point + lane], distances[lane])
                    nearer &= (nearer - 1) & (distances < found.squared_distances[query, farthest])


@inline
def push_children(
    tree: BoxTree, node: int, queries: Floats, query: int, nodes: Indices, gaps: Floats, top: int
) -> None:
    """Stack both children with their squared distances from the query, the nearer on top."""
    left = tree.child[node]
    left_gap = squared_distance_to_box(tree.axes, queries, query, tree.low, tree.high, left)
    right_gap = squared_distance_to_box(tree.axes, queries, query, tree.low, tree.high, left + 1)
    left_is_nearer = left_gap <= right_gap
    nodes[top], gaps[top] = left + left_is_nearer, max(left_gap, right_gap)
    nodes[top + 1], gaps[top + 1] = left + 1 - left_is_nearer, min(left_gap, right_gap)


@inline
def _insert(found: Neighbors, query: int, row: int, distance: float) -> None:
    place = found.rows.shape[1] - 1
    while place > 0 and found.squared_distances[query, place - 1] > distance:
        found.squared_distances[query, place] = found.squared_distances[query, place - 1]
        found.rows[query, place] = found.rows[query, place - 1]
        place -= 1
    found.squared_distances[query, place], found.rows[query, place] = distance, row
