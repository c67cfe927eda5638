"""How far each point is from the nearest of a growing set of centres."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.jit import inline, kernel
from workbench.core.lanes import WIDTH, filled, greater, lane_max, lane_sum, lesser, load, store
from workbench.core.work import Work
from workbench.spatial.geometry import span, squared_distance_to_box, squared_distances
from workbench.spatial.tree import LEAF, BoxTree

_POINTS_WORTH_A_THREAD = 1 << 15


class _Distances(NamedTuple):
    """All are squared distances to the nearest centre."""

    of_point: Floats
    greatest: Floats
    """Per node. A new centre that is further than this from the box changes nothing in it."""
    total: Floats
    """Per node."""


class Coverage:
    """Centres are relative to the tree's origin. Add one before asking anything."""

    def __init__(self, tree: BoxTree, work: Work) -> None:
        self._tree, self._work, self._center_count = tree, work, 0
        per_node = np.full((2, len(tree.child)), np.inf)
        self._distances = _Distances(np.full(len(tree.rows), np.inf), *per_node)

    @property
    def error(self) -> float:
        """The sum of the squared distances: 0 once every point has a centre on it."""
        return float(self._distances.total[0])

    def add(self, center: Floats) -> None:
        self._work.check()
        _cover(self._tree, self._distances, center.reshape(-1, 1).copy(), True, 0, 1)
        self._center_count += 1

    def farthest(self) -> Floats:
        tree, distances, node = self._tree, self._distances, 0
        while (left := tree.child[node]) != LEAF:
            node = left + (distances.greatest[left] < distances.greatest[node])
        start, stop = tree.start[node], tree.stop[node]
        return tree.coords[:, start + distances.of_point[start:stop].argmax()]

    def best_of_draws(self, draws: int, random: np.random.Generator) -> Floats:
        """Of some points drawn in proportion to their squared distance, the most useful centre."""
        tree, distances = self._tree, self._distances
        drawn = tree.coords.take([_draw(tree, distances, u) for u in random.random(draws)], axis=1)
        chunk = max(1, _POINTS_WORTH_A_THREAD * self._center_count // len(tree.rows))
        gains = self._work.spread(_cover, draws, chunk, tree, distances, drawn, False)
        return drawn[:, np.concatenate(gains).argmax()]


@kernel
def _cover(
    tree: BoxTree, distances: _Distances, centers: Floats, keep: bool, first: int, last: int
) -> Floats:
    """How much each of these columns of `centers` would lower the error, or does if `keep`."""
    gains = np.zeros(last - first)
    stack = np.empty(2 * tree.depth, np.int32)
    for center in span(first, last):
        stack[0], pending = 0, 1
        while pending:
            pending -= 1
            node = stack[pending]
            if node < 0:
                _sum_children(distances, ~node, tree.child[~node])
                continue
            gap = squared_distance_to_box(tree.axes, centers, center, tree.low, tree.high, node)
            if gap >= distances.greatest[node]:
                continue
            if tree.child[node] != LEAF:
                stack[pending] = ~node  # Comes up again once both children are done.
                pending += keep
                stack[pending], stack[pending + 1] = tree.child[node] + 1, tree.child[node]
                pending += 2
            else:
                gains[center - first] += _cover_leaf(tree, distances, node, centers, center, keep)
    return gains


@inline
def _sum_children(distances: _Distances, node: int, left: int) -> None:
    distances.greatest[node] = max(distances.greatest[left], distances.greatest[left + 1])
    distances.total[node] = distances.total[left] + distances.total[left + 1]


@inline
def _cover_leaf(
    tree: BoxTree, distances: _Distances, leaf: int, centers: Floats, center: int, keep: bool
) -> float:
    gain = greatest = total = filled(0.0)
    stop = tree.stop[leaf]
    for point in range(tree.start[leaf], stop, WIDTH):
        before = load(distances.of_point, point, stop, 0.0)
        after = lesser(
            before, squared_distances(tree.axes, tree.coords, point, stop, centers, center)
        )
        gain, greatest, total = gain + (before - after), greater(greatest, after), total + after
        if keep:
            store(distances.of_point, point, stop, after)
    if keep:
        distances.greatest[leaf], distances.total[leaf] = lane_max(greatest), lane_sum(total)
    return lane_sum(gain)


@kernel
def _draw(tree: BoxTree, distances: _Distances, share: float) -> int:
    """The point at which the running total of squared distances passes this share of the whole."""
    node, rest = 0, share * distances.total[0]
    while tree.child[node] != LEAF:
        node = tree.child[node]
        if rest >= distances.total[node] and distances.total[node + 1] > 0:
            rest -= distances.total[node]
            node += 1
    drawn = 0
    for point in span(tree.start[node], tree.stop[node]):
        if distances.of_point[point] > 0 and rest >= 0:
            drawn = point
            rest -= distances.of_point[point]
    return drawn
