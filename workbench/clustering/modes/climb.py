"""Moves seeds to the mean of the points in their reach, until they are still."""

import numpy as np

from workbench.clustering.modes.seeds import Seeds
from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.jit import inline, kernel
from workbench.core.lanes import WIDTH, lane_count, lane_sum, load, select, store
from workbench.core.work import Work
from workbench.spatial.geometry import squared_distance_to_box, squared_distances
from workbench.spatial.slices import EFFORT_PER_SLICE, spread_in_slices
from workbench.spatial.tree import LEAF_SIZE, BoxTree

_STILL = 1e-3  # Of the radius, as in scikit-learn.
_SCANNED_AT_ONCE = 2 * LEAF_SIZE


class Climb:
    def __init__(self, tree: BoxTree, seeds: Seeds, radius: float) -> None:
        self._tree, self._members, self._radius = tree, seeds.members, radius
        self.places = seeds.places
        """(D, S), relative to the tree's origin."""
        self.populations = np.zeros(self.places.shape[1])
        """The number of points whose mean each place is."""
        self.moving = np.arange(self.places.shape[1], dtype=np.int32)

    def advance(self, progress: float, work: Work) -> None:
        moving, moves_on = self.moving, np.empty(len(self.moving), np.bool_)
        arguments = self._tree, self._radius, self.places, self.populations, moving, moves_on
        chunk = min(max(len(moving) // 8, 16), 1024)
        spread_in_slices(work, progress, _shift, len(moving), chunk, *arguments)
        # With more than three axes, the middle of a bin can be out of reach of all its points.
        stranded = moving[self.populations[moving] == 0]
        self.places[:, stranded] = self._members[:, stranded]
        self.moving = moving[moves_on]


@kernel
def _shift(
    tree: BoxTree,
    radius: float,
    places: Floats,
    populations: Floats,
    moving: Indices,
    moves_on: Mask,
    first: int,
    last: int,
) -> int:
    pulls, nodes = np.empty((len(tree.axes), WIDTH)), np.empty(tree.depth, np.int32)
    effort = 0
    while first < last and effort < EFFORT_PER_SLICE:
        seed = moving[first]
        count, spent = _sum_offsets(tree, radius * radius, places, seed, pulls, nodes)
        squared_move = 0.0
        for axis in range(len(tree.axes)):
            move = lane_sum(load(pulls[axis], 0, WIDTH, 0.0)) / max(count, 1)
            places[axis, seed] += move
            squared_move += move * move
        populations[seed] = count
        moves_on[first] = count == 0 or squared_move > (_STILL * radius) ** 2
        first, effort = first + 1, effort + spent
    return first


@inline
def _sum_offsets(
    tree: BoxTree, squared_radius: float, places: Floats, seed: int, pulls: Floats, nodes: Indices
) -> tuple[int, int]:
    """Sum the offsets of the points in reach into `pulls`; return their number and the effort."""
    for axis in range(len(tree.axes)):
        store(pulls[axis], 0, WIDTH, 0.0)
    nodes[0], pending, count, effort = 0, 1, 0, 0
    while pending:
        pending -= 1
        node = nodes[pending]
        effort += 4 * len(tree.axes)
        gap = squared_distance_to_box(tree.axes, places, seed, tree.low, tree.high, node)
        if gap > squared_radius:
            continue
        start, stop = tree.start[node], tree.stop[node]
        if _squared_distance_to_far_corner(tree, node, places, seed) <= squared_radius:
            count += stop - start
            for axis in range(len(tree.axes)):
                pulls[axis, 0] += (stop - start) * (tree.mean[node, axis] - places[axis, seed])
        elif stop - start > _SCANNED_AT_ONCE:
            nodes[pending], nodes[pending + 1] = tree.child[node] + 1, tree.child[node]
            pending += 2
        else:
            for point in range(start, stop, WIDTH):
                squares = squared_distances(tree.axes, tree.coords, point, stop, places, seed)
                near = squares <= squared_radius
                count += lane_count(near)
                for axis in range(len(tree.axes)):
                    offsets = load(tree.coords[axis], point, stop, 0.0) - places[axis, seed]
                    sums = load(pulls[axis], 0, WIDTH, 0.0) + select(near, offsets, 0.0)
                    store(pulls[axis], 0, WIDTH, sums)
                effort += 2 * len(tree.axes)
    return count, effort


@inline
def _squared_distance_to_far_corner(tree: BoxTree, node: int, places: Floats, seed: int) -> float:
    total = 0.0
    for axis in range(len(tree.axes)):
        place = places[axis, seed]
        total += max(place - tree.low[node, axis], tree.high[node, axis] - place) ** 2
    return total
