"""Exact k-nearest-neighbour (k-NN) search and radius search in a box tree.

They are also called nearest neighbor search (kNN) and range query.
"""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, read_only
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, first_lane, lane_count
from workbench.core.work import EFFORT_PER_SLICE, Work, spread_in_slices
from workbench.spatial.geometry import span, squared_distance_to_box, squared_distances
from workbench.spatial.tree import LEAF, BoxTree

NO_LEAF = -1

_QUERIES_PER_CHUNK = 1024
_QUERIES_PER_PASS = 64
_QUERIES_PER_TALLY = 2048


class Neighbors(NamedTuple):
    """(Q, k) arrays, nearest first. A query that is a point of the tree finds itself."""

    rows: Indices
    squared_distances: Floats


def nearest_neighbors(tree: BoxTree, queries: Floats, k: int, work: Work) -> Neighbors:
    """Find the `k` nearest points, or all if there are fewer, to each of the (Q, D) `queries`."""
    k = min(k, len(tree.rows))
    found = Neighbors(np.empty((len(queries), k), np.int32), np.empty((len(queries), k)))
    arguments = tree, read_only(np.ascontiguousarray(queries, np.float64)), found
    spread_in_slices(
        work, work.progress, _search_each, len(queries), _QUERIES_PER_CHUNK, *arguments
    )
    return found


@kernel
def _search_each(tree: BoxTree, queries: Floats, found: Neighbors, first: int, last: int) -> int:
    place = np.empty((len(tree.axes), 1))
    nodes, gaps = np.empty(tree.depth, np.int32), np.empty(tree.depth)
    effort = 0
    while first < last and effort < EFFORT_PER_SLICE:
        for axis in range(len(tree.axes)):
            place[axis, 0] = queries[first, axis] - tree.origin[axis]
        effort += _search(
            tree, place, found.rows[first], found.squared_distances[first], nodes, gaps
        )
        first += 1
    return first


@inline
def _search(
    tree: BoxTree, place: Floats, rows: Indices, squares: Floats, nodes: Indices, gaps: Floats
) -> int:
    """Fill `rows` and `squares` for the one column of `place`; return the effort."""
    farthest = len(rows) - 1
    for rank in range(len(rows)):
        squares[rank] = np.inf
    nodes[0], gaps[0], pending, effort = 0, 0.0, 1, 0
    while pending:
        pending -= 1
        node = nodes[pending]
        if gaps[pending] >= squares[farthest]:
            continue
        effort += 8 * len(tree.axes)
        if tree.child[node] != LEAF:
            push_children(tree, node, place, 0, nodes, gaps, pending)
            pending += 2
            continue
        stop = tree.stop[node]
        for point in range(tree.start[node], stop, WIDTH):
            distances = squared_distances(tree.axes, tree.coords, point, stop, place, 0)
            nearer = distances < squares[farthest]
            while nearer:
                lane = first_lane(nearer)
                _insert(rows, squares, tree.rows[point + lane], distances[lane])
                nearer &= (nearer - 1) & (distances < squares[farthest])
                effort += len(rows)
    return effort


@inline
def push_children(
    tree: BoxTree, node: int, queries: Floats, query: int, nodes: Indices, gaps: Floats, top: int
) -> None:
    """Push both children and their squared distances from the query, with the nearer on top."""
    left = tree.child[node]
    left_gap = squared_distance_to_box(tree.axes, queries, query, tree.low, tree.high, left)
    right_gap = squared_distance_to_box(tree.axes, queries, query, tree.low, tree.high, left + 1)
    left_is_nearer = left_gap <= right_gap
    nodes[top], gaps[top] = left + left_is_nearer, max(left_gap, right_gap)
    nodes[top + 1], gaps[top + 1] = left + 1 - left_is_nearer, min(left_gap, right_gap)


@inline
def _insert(rows: Indices, squares: Floats, row: int, square: float) -> None:
    rank = len(rows) - 1
    while rank > 0 and squares[rank - 1] > square:
        squares[rank], rows[rank] = squares[rank - 1], rows[rank - 1]
        rank -= 1
    squares[rank], rows[rank] = square, row


class Pairs(NamedTuple):
    """Row i's neighbours, without itself, lie from `starts[i]` up to `starts[i + 1]`."""

    starts: Indices
    rows: Indices
    squared_distances: Floats


def pairs_within(tree: BoxTree, radius: float, most: int, work: Work) -> Pairs | None:
    """List each pair within the radius in both directions. None if there are more than `most`."""
    count, squared_radius = len(tree.rows), radius * radius
    counting = Pairs(np.zeros(count + 1, np.int32), np.empty(0, np.int32), np.empty(0))
    total = 0
    for start in range(0, count, _QUERIES_PER_TALLY):
        queries = range(start, min(start + _QUERIES_PER_TALLY, count))
        total += sum(
            work.spread(_radius_search, queries, _QUERIES_PER_PASS, tree, squared_radius, counting)
        )
        if total > most:
            return None
    pairs = Pairs(
        counting.starts.cumsum(dtype=np.int32), np.empty(total, np.int32), np.empty(total)
    )
    if total:
        work.spread(_radius_search, count, _QUERIES_PER_PASS, tree, squared_radius, pairs)
    return pairs


@inline
def next_leaf_within(
    tree: BoxTree, queries: Floats, query: int, squared_radius: float, stack: Indices, pending: int
) -> tuple[int, int]:
    """Continue a radius search. Returns the next leaf in range, or NO_LEAF, and `pending`."""
    while pending:
        pending -= 1
        node = stack[pending]
        gap = squared_distance_to_box(tree.axes, queries, query, tree.low, tree.high, node)
        if gap <= squared_radius:
            if tree.child[node] == LEAF:
                return int(node), pending
            stack[pending], stack[pending + 1] = tree.child[node] + 1, tree.child[node]
            pending += 2
    return NO_LEAF, 0


@kernel
def _radius_search(
    tree: BoxTree, squared_radius: float, pairs: Pairs, first: int, last: int
) -> int:
    """List the neighbours if `pairs` has room; otherwise put row i's count in `starts[i + 1]`."""
    stack, total = np.empty(tree.depth, np.int32), 0
    for query in span(first, last):
        row, found = tree.rows[query], 0
        stack[0], pending = 0, 1
        while pending:
            node, pending = next_leaf_within(
                tree, tree.coords, query, squared_radius, stack, pending
            )
            if node == NO_LEAF:
                break
            stop = tree.stop[node]
            for point in range(tree.start[node], stop, WIDTH):
                squares = squared_distances(tree.axes, tree.coords, point, stop, tree.coords, query)
                near = squares <= squared_radius
                if point <= query < point + WIDTH:
                    near &= ~(1 << query - point)
                while near and len(pairs.rows):
                    lane, place = first_lane(near), pairs.starts[row] + found
                    pairs.rows[place] = tree.rows[point + lane]
                    pairs.squared_distances[place] = squares[lane]
                    near, found = near & near - 1, found + 1
                found += lane_count(near)
        if not len(pairs.rows):
            pairs.starts[row + 1] = found
        total += found
    return total
