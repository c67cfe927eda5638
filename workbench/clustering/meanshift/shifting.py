"""The moves of mean shift: each seed goes to the mean of the points within the bandwidth."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Indices
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, lane_count, lane_sum, load, local_zeros, select, store
from workbench.core.work import EFFORT_PER_SLICE, Work, spread_in_slices
from workbench.spatial.geometry import squared_distances
from workbench.spatial.tree import LEAF, BoxTree

_TOLERANCE = 1e-3  # This is relative to the bandwidth, as in scikit-learn.
_MOST_AHEAD = 32
_STATES_AHEAD = 1 << 16
_POPULATION, _MOVES_ON = -2, -1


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

    @property
    def is_done(self) -> bool:
        return self._moves_left == 0 or len(self.moving) == 0

    def advance(self, progress: float, work: Work) -> None:
        if (state := next(self._ahead, None)) is None:
            self._moved, self._ahead = self.moving, iter(self._next_states(progress, work))
            state = next(self._ahead)
        self.positions[:, self._moved] = state[:_POPULATION]
        self.populations[self._moved] = state[_POPULATION]
        self.moving = self._moved.compress(state[_MOVES_ON])
        self._moves_left -= 1

    def _next_states(self, progress: float, work: Work) -> Floats:
        """(moves, D + 2, moving seeds). A seed that has converged repeats its state."""
        tree, count = self._tree, len(self.moving)
        # One move may visit every point, and a seed's moves cannot be cancelled.
        affordable = min(_STATES_AHEAD // count, EFFORT_PER_SLICE // len(tree.rows))
        moves = max(min(affordable, _MOST_AHEAD, self._moves_left), 1)
        states = np.empty((moves, len(tree.axes) + 2, count))
        arguments = tree, self._radius, self._seeds, self.moving, states
        spread_in_slices(work, progress, _shift, count, min(max(count // 12, 4), 1024), *arguments)
        return states


@kernel
def _shift(
    tree: BoxTree,
    radius: float,
    seeds: Seeds,
    moving: Indices,
    states: Floats,
    first: int,
    last: int,
) -> int:
    width, effort = len(tree.axes), 0
    place, move = np.empty((width, 1)), np.empty(width)
    lists = np.empty((3, len(tree.child) + 2), np.uint32)
    while first < last and effort < EFFORT_PER_SLICE:
        seed, count, moves_on = moving[first], 0, True
        for axis in range(width):
            place[axis, 0] = seeds.positions[axis, seed]
        for number in range(len(states)):
            if moves_on:
                count, spent = _mean_offset(tree, radius * radius, place, lists, move)
                effort, squared_move = effort + spent, 0.0
                for axis in range(width):
                    member, before = seeds.members[axis, seed], place[axis, 0]
                    place[axis, 0] = before + move[axis] if count else member
                    squared_move += (move[axis] if count else member - before) ** 2
                moves_on = squared_move > (_TOLERANCE * radius) ** 2
            for axis in range(width):
                states[number, axis, first] = place[axis, 0]
            states[number, _POPULATION, first], states[number, _MOVES_ON, first] = count, moves_on
        first += 1
    return first


@inline
def _mean_offset(
    tree: BoxTree, squared_radius: float, place: Floats, lists: AnyArray, move: Floats
) -> tuple[int, int]:
    """Put the mean offset of the window's points in `move`. Returns their number and the effort."""
    inside, crossed = lists[1], lists[2]
    visits, inside_count, crossed_count = _classify(
        tree, squared_radius, place, lists[0], inside, crossed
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
        move[axis] = lane_sum(load(sums[axis], 0, WIDTH, 0.0)) / count
    return count, len(tree.axes) * (2 * visits + 12 * crossed_count)


@inline
def _classify(
    tree: BoxTree,
    squared_radius: float,
    place: Floats,
    queue: AnyArray,
    inside: AnyArray,
    crossed: AnyArray,
) -> tuple[int, int, int]:
    """List the nodes inside the window and the leaves across its edge; return each list's length.

    Breadth first, the search needs no branch that depends on a box, and so none is mispredicted.
    """
    queue[0] = 0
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
