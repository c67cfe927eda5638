"""The moves of mean shift: each seed goes to the mean of the points within the bandwidth."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Indices
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, lane_count, lane_sum, load, local_zeros, select, store
from workbench.core.work import EFFORT_PER_SLICE, Work, spread_in_slices
from workbench.spatial.geometry import squared_distances
from workbench.spatial.tree import LEAF, LEAF_SIZE, BoxTree

_TOLERANCE = 1e-3  # This is relative to the bandwidth, as in scikit-learn.
_MOST_AHEAD = 32
_STATES_AHEAD = 1 << 16
_POPULATION, _LEAVES_READ, _MOVES_ON = -3, -2, -1
_VALUES_IN_CACHE = 1 << 16
_MOST_PARTIAL_SUMS = 1 << 18


class Seeds(NamedTuple):
    """Both arrays are (D, S), relative to the tree's origin."""

    positions: Floats
    members: Floats
    """Where a seed goes if its window is empty: a point from its bin.

    In over three dimensions, a bin's centre can be further than the bandwidth from all its points.
    """


class ModeSeeker:
    """Shifts the seeds, until each converges or has made `most_moves`.

    Seeds do not affect each other, so each is moved several times in a row, while its points are in
    the processor's cache. `advance` hands out those states one iteration at a time.
    """

    def __init__(self, tree: BoxTree, seeds: Seeds, radius: float, most_moves: int) -> None:
        self._tree, self._seeds, self._radius, self._moves_left = tree, seeds, radius, most_moves
        self.positions = seeds.positions
        """(D, S), relative to the tree's origin."""
        self.populations = np.zeros(self.positions.shape[1])
        """The number of points within the bandwidth of each seed at its last move."""
        self.moving = self._moved = np.arange(self.positions.shape[1], dtype=np.int32)
        self._ahead: Iterator[Floats] = iter(())
        self._leaves_read = 0.0
        """By the last move, for each seed on average."""

    @property
    def is_done(self) -> bool:
        return self._moves_left == 0 or len(self.moving) == 0

    def advance(self, progress: float, work: Work) -> None:
        if (state := next(self._ahead, None)) is None:
            states = self._next_states(progress, work)
            self._moved, self._ahead = self.moving, iter(states)
            self._leaves_read = states[-1, _LEAVES_READ].mean()
            state = next(self._ahead)
        self.positions[:, self._moved] = state[:_POPULATION]
        self.populations[self._moved] = state[_POPULATION]
        self.moving = self._moved.compress(state[_MOVES_ON])
        self._moves_left -= 1

    def _next_states(self, progress: float, work: Work) -> Floats:
        """(moves, D + 3, moving seeds). A seed that has converged repeats its state."""
        tree, count = self._tree, len(self.moving)
        # One move may visit every point, and a seed's moves cannot be cancelled.
        affordable = min(_STATES_AHEAD // count, EFFORT_PER_SLICE // len(tree.rows))
        moves = max(min(affordable, _MOST_AHEAD, self._moves_left), 1)
        width = len(tree.axes)
        sums, subtrees = np.empty((0, width + 2)), tree.coords.size // _VALUES_IN_CACHE
        is_large = self._leaves_read * LEAF_SIZE * width > 16 * _VALUES_IN_CACHE
        if is_large and count * subtrees < _MOST_PARTIAL_SUMS:
            places, moves = self.positions[:, self.moving], 1
            sums = sums_by_subtree(tree, self._radius, places, progress, work)
        states = np.empty((moves, width + 3, count))
        arguments = tree, self._radius, self._seeds, self.moving, sums, states
        spread_in_slices(work, progress, _shift, count, min(max(count // 12, 4), 1024), *arguments)
        return states


def sums_by_subtree(
    tree: BoxTree, radius: float, places: Floats, progress: float, work: Work
) -> Floats:
    """What `_sum_window` gives for each of the (D, S) places.

    A window that outgrows the cache would be read from memory again for each seed. So here all
    seeds visit one subtree that fits in the cache, and then the next.
    """
    is_large = tree.stop - tree.start > max(_VALUES_IN_CACHE // len(places), LEAF_SIZE)
    roots = np.append(0, tree.child[is_large, None] + np.arange(2)).astype(np.int32)
    roots, count = roots[~is_large[roots]], places.shape[1]
    sums = np.empty((len(roots), count, len(places) + 2))
    arguments = tree, radius, roots, places.T.copy(), sums
    spread_in_slices(work, progress, _sum_subtrees, len(roots) * count, 4 * count, *arguments)
    return np.asarray(sums.sum(axis=0))


@kernel
def _shift(
    tree: BoxTree,
    radius: float,
    seeds: Seeds,
    moving: Indices,
    known_sums: Floats,
    states: Floats,
    first: int,
    last: int,
) -> int:
    width, effort = len(tree.axes), 0
    place, room = np.empty((width, 1)), np.empty(width + 2)
    lists = np.empty((3, len(tree.child) + 2), np.uint32)
    while first < last and effort < EFFORT_PER_SLICE:
        seed, count, moves_on = moving[first], 0.0, True
        sums = known_sums[first] if len(known_sums) else room
        for axis in range(width):
            place[axis, 0] = seeds.positions[axis, seed]
        for number in range(len(states)):
            if moves_on:
                if not len(known_sums):
                    effort += _sum_window(tree, 0, radius * radius, place, lists, sums)
                count, squared_move = sums[width], 0.0
                for axis in range(width):
                    member, before = seeds.members[axis, seed], place[axis, 0]
                    move = sums[axis] / count if count else member - before
                    place[axis, 0] = before + move if count else member
                    squared_move += move**2
                moves_on = squared_move > (_TOLERANCE * radius) ** 2
            for axis in range(width):
                states[number, axis, first] = place[axis, 0]
            states[number, _POPULATION, first], states[number, _MOVES_ON, first] = count, moves_on
            states[number, _LEAVES_READ, first] = sums[width + 1]
        first += 1
    return first


@kernel
def _sum_subtrees(
    tree: BoxTree,
    radius: float,
    roots: Indices,
    places: Floats,
    sums: Floats,
    first: int,
    last: int,
) -> int:
    """Each item is a subtree and a seed."""
    place, effort = np.empty((len(tree.axes), 1)), 0
    lists = np.empty((3, len(tree.child) + 2), np.uint32)
    while first < last and effort < EFFORT_PER_SLICE:
        part, seed = divmod(first, len(places))
        for axis in range(len(tree.axes)):
            place[axis, 0] = places[seed, axis]
        effort += _sum_window(tree, roots[part], radius * radius, place, lists, sums[part, seed])
        first += 1
    return first


@inline
def _sum_window(
    tree: BoxTree, root: int, squared_radius: float, place: Floats, lists: AnyArray, totals: Floats
) -> int:
    """Sum the offsets of a subtree's points in the window, and return the effort.

    The number of those points follows in `totals`, and then the number of leaves that were read.
    """
    inside, crossed = lists[1], lists[2]
    visits, inside_count, crossed_count = _classify(
        tree, root, squared_radius, place, lists[0], inside, crossed
    )
    count, sums = 0, local_zeros(tree.axes)
    for leaf in crossed[:crossed_count]:
        stop = tree.stop[leaf]
        for point in range(tree.start[leaf], stop, WIDTH):
            near = (
                squared_distances(tree.axes, tree.coords, point, stop, place, 0) <= squared_radius
            )
            count += lane_count(near)
            for axis in range(len(tree.axes)):
                offsets = load(tree.coords[axis], point, stop, 0.0) - place[axis, 0]
                total = load(sums[axis], 0, WIDTH, 0.0) + select(near, offsets, 0.0)
                store(sums[axis], 0, WIDTH, total)
    for node in inside[:inside_count]:
        size = tree.stop[node] - tree.start[node]
        count += size
        for axis in range(len(tree.axes)):
            total = select(1, size * (tree.mean[node, axis] - place[axis, 0]), 0.0)
            store(sums[axis], 0, WIDTH, load(sums[axis], 0, WIDTH, 0.0) + total)
    for axis in range(len(tree.axes)):
        totals[axis] = lane_sum(load(sums[axis], 0, WIDTH, 0.0))
    totals[len(tree.axes)], totals[len(tree.axes) + 1] = count, crossed_count
    return len(tree.axes) * (2 * visits + 12 * crossed_count)


@inline
def _classify(
    tree: BoxTree,
    root: int,
    squared_radius: float,
    place: Floats,
    queue: AnyArray,
    inside: AnyArray,
    crossed: AnyArray,
) -> tuple[int, int, int]:
    """List the nodes inside the window and the leaves across its edge; return each list's length.

    Breadth first, the search needs no branch that depends on a box, and so none is mispredicted.
    """
    queue[0] = root
    done, queued, inside_count, crossed_count = 0, 1, 0, 0
    while done < queued:
        node, nearest, farthest = queue[np.uint64(done)], 0.0, 0.0
        for axis in range(len(tree.axes)):
            below, above = (
                tree.low[node, axis] - place[axis, 0],
                place[axis, 0] - tree.high[node, axis],
            )
            nearest += max(below, above, 0.0) ** 2
            farthest += min(below, above) ** 2
        child, is_inside = tree.child[node], farthest <= squared_radius
        is_crossed = (nearest <= squared_radius) ^ is_inside
        inside[np.uint64(inside_count)] = crossed[np.uint64(crossed_count)] = node
        queue[np.uint64(queued)], queue[np.uint64(queued + 1)] = child, child + 1
        inside_count += is_inside
        crossed_count += is_crossed & (child == LEAF)
        done, queued = done + 1, queued + 2 * (is_crossed & (child != LEAF))
    return done, inside_count, crossed_count
