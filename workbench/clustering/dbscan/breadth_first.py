"""The textbook's cluster expansion: a breadth-first search over the core points, with a queue.

A run links whole cells instead, which is faster. This search serves only to show its steps.
"""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Indices, Keys, Mask
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, first_lane
from workbench.core.work import EFFORT_PER_SLICE, Work
from workbench.spatial.geometry import span, squared_distance_to_box, squared_distances
from workbench.spatial.tree import LEAF, BoxTree, leaves_in_order

_ALL_LANES = (1 << WIDTH) - 1


class Expansion(NamedTuple):
    """One cluster's search. The points that are reached but not expanded are its *frontier*."""

    rows: Indices
    """The queue: its core points in the order in which they are reached, from the seed on."""
    reached: Indices
    """How many points are reached once the first 0, 1, 2, ... of them are expanded."""

    def waves(self) -> list[int]:
        """How many points are expanded after each wave, which expands a whole frontier."""
        ends = [1]
        while ends[-1] < len(self.rows):
            ends.append(int(self.reached[ends[-1]]))
        return ends


class BreadthFirstSearch:
    def __init__(self, tree: BoxTree, core: Mask, eps: float) -> None:
        """`core` is in input order."""
        self._tree, self._squared_eps = tree, eps * eps
        leaves = leaves_in_order(tree)
        starts = tree.start[leaves]
        places = np.arange(len(core)) - starts.repeat(tree.stop[leaves] - starts)
        # A leaf has a bit for each core point that is not reached yet. A branch is 0 once both its
        # children are, so that a search skips all that lies behind the frontier.
        self._unreached = np.ones(len(tree.child), np.int64)
        self._unreached[leaves] = np.bitwise_or.reduceat(core.take(tree.rows) << places, starts)
        self._queue, self._reached = np.empty((2, len(core) + 1), np.int32)

    def expand(self, seed: int, work: Work) -> Expansion:
        tree, queue, reached = self._tree, self._queue, self._reached
        queue[0] = point = int((tree.rows == seed).argmax())
        (leaf,) = np.flatnonzero((tree.child == LEAF) & (tree.start <= point) & (point < tree.stop))
        self._unreached[leaf] &= ~(np.int64(1) << point - tree.start[leaf])
        reached[0], done = 1, 0
        while done < reached[done]:
            work.check()
            done = _expand(tree, self._squared_eps, self._unreached, queue, reached, done)
        return Expansion(tree.rows[queue[:done]], reached[: done + 1].copy())


@kernel
def _expand(
    tree: BoxTree, squared_eps: float, unreached: Keys, queue: Indices, reached: Indices, done: int
) -> int:
    """Expand points until the queue is empty or the effort is spent, and count all so far."""
    stack, count, effort = np.empty(tree.depth, np.int32), int(reached[done]), 0
    while done < count and effort < EFFORT_PER_SLICE:
        point, stack[0], pending = queue[done], 0, 1
        while pending:
            pending -= 1
            node = stack[pending]
            effort += 4 * len(tree.axes)
            gap = squared_distance_to_box(tree.axes, tree.coords, point, tree.low, tree.high, node)
            if gap > squared_eps:
                continue
            left = tree.child[node]
            if left == LEAF:
                count = _enqueue_neighbors(tree, node, point, squared_eps, unreached, queue, count)
                continue
            unreached[node] = unreached[left] | unreached[left + 1]
            for child in span(left, left + 2):
                stack[pending] = child
                pending += unreached[child] != 0
        done += 1
        reached[done] = count
    return done


@inline
def _enqueue_neighbors(
    tree: BoxTree,
    leaf: int,
    point: int,
    squared_eps: float,
    unreached: Keys,
    queue: Indices,
    count: int,
) -> int:
    start, stop = tree.start[leaf], tree.stop[leaf]
    for offset in range(0, stop - start, WIDTH):
        wanted = unreached[leaf] >> offset & _ALL_LANES
        if wanted:
            squares = squared_distances(
                tree.axes, tree.coords, start + offset, stop, tree.coords, point
            )
            near = (squares <= squared_eps) & wanted
            unreached[leaf] &= ~(near << offset)
            while near:
                queue[count] = start + offset + first_lane(near)
                near &= near - 1
                count += 1
    return count
