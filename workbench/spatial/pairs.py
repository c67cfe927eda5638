"""Every pair of points within a radius of each other."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices
from workbench.core.jit import kernel
from workbench.core.lanes import WIDTH, first_lane, lane_count
from workbench.core.work import Work
from workbench.spatial.geometry import span, squared_distance_to_box, squared_distances
from workbench.spatial.tree import LEAF, BoxTree

_QUERIES_PER_PASS = 64
_QUERIES_PER_TALLY = 2048


class Pairs(NamedTuple):
    """Row i's partners, itself excluded, lie from `starts[i]` up to `starts[i + 1]`."""

    starts: Indices
    rows: Indices
    squared_distances: Floats


def pairs_within(tree: BoxTree, radius: float, most: int, work: Work) -> Pairs | None:
    """Each pair is listed both ways round. None, and soon, if that makes more than `most`."""
    count, reach = len(tree.rows), radius * radius
    counting = Pairs(np.zeros(count + 1, np.int32), np.empty(0, np.int32), np.empty(0))
    total = 0
    for start in range(0, count, _QUERIES_PER_TALLY):
        queries = range(start, min(start + _QUERIES_PER_TALLY, count))
        total += sum(work.spread(_search, queries, _QUERIES_PER_PASS, tree, reach, counting))
        if total > most:
            return None
    pairs = Pairs(
        counting.starts.cumsum(dtype=np.int32), np.empty(total, np.int32), np.empty(total)
    )
    if total:
        work.spread(_search, count, _QUERIES_PER_PASS, tree, reach, pairs)
    return pairs


@kernel
def _search(tree: BoxTree, reach: float, pairs: Pairs, first: int, last: int) -> int:
    """Lists the partners if `pairs` has room, or else puts row i's count in `starts[i + 1]`."""
    stack, total = np.empty(tree.depth, np.int32), 0
    for query in span(first, last):
        row, found = tree.rows[query], 0
        stack[0], pending = 0, 1
        while pending:
            pending -= 1
            node = stack[pending]
            gap = squared_distance_to_box(tree.axes, tree.coords, query, tree.low, tree.high, node)
            if gap > reach:
                continue
            if tree.child[node] != LEAF:
                stack[pending], stack[pending + 1] = tree.child[node] + 1, tree.child[node]
                pending += 2
                continue
            stop = tree.stop[node]
            for point in range(tree.start[node], stop, WIDTH):
                squares = squared_distances(tree.axes, tree.coords, point, stop, tree.coords, query)
                near = squares <= reach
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
