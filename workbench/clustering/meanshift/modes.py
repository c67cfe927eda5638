"""Mode seeking for mean shift: bandwidth estimation, bin seeding, shifting and merging modes."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys, Mask
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, lane_count, lane_sum, load, select, store
from workbench.core.wording import rounded
from workbench.core.work import EFFORT_PER_SLICE, Work, spread_in_slices
from workbench.spatial.geometry import (
    span,
    squared_distance,
    squared_distance_to_box,
    squared_distances,
)
from workbench.spatial.neighbors import NO_LEAF, nearest_neighbors, next_leaf_within
from workbench.spatial.ordering import POINTS_PER_PASS, stable_order
from workbench.spatial.points import Points, median_spacing
from workbench.spatial.tree import LEAF_SIZE, BoxTree

_SAMPLE = 500
_NEIGHBOR_FRACTION, _QUANTILE = 0.05, 0.9
_FREE = -1
_SCRAMBLE = 0x2545_F491_4F6C_DD1D
_TOLERANCE = 1e-3  # This is relative to the bandwidth, as in scikit-learn.
_SCANNED_AT_ONCE = 2 * LEAF_SIZE


class Seeds(NamedTuple):
    """Both arrays are (D, S), relative to the tree's origin."""

    positions: Floats
    members: Floats
    """A point from each seed's bin."""


def estimate_bandwidth(points: Points, work: Work) -> float:
    """Estimate the bandwidth: the radius within which 90% of the points find 5% of the cloud.

    That is wide enough to hold sparse groups together, yet it can separate a dozen groups or more.
    """

    def measure() -> float:
        sample = Points(points.values[points.sample_rows(_SAMPLE)], work)
        k = 2 + int(_NEIGHBOR_FRACTION * len(sample))
        squares = nearest_neighbors(sample.tree(work), sample.values, k, work).squared_distances
        square = np.quantile(squares[:, -1], _QUANTILE, method="lower")
        radius = float(np.sqrt(square)) or median_spacing(points, work)
        return rounded(min(max(radius, 1e-99), 1e99), 2)

    return points.remember("mean shift radius", measure)


def binned_seeds(tree: BoxTree, radius: float, work: Work) -> Seeds:
    """Seed the centre of each occupied bin, `radius` wide, or each point if no two share a bin.

    One bin is centred on the cloud's median, so neither an offset nor an outlier moves the bins.
    """
    count = len(tree.rows)
    median, bins = np.empty((len(tree.axes), 1)), np.empty(tree.coords.shape)
    for axis, values in enumerate(tree.coords):
        work.check()
        median[axis] = np.partition(values, count // 2)[count // 2]
        bins[axis] = np.rint((values - median[axis]) / radius) + 0.0  # Adding 0 turns -0 to 0.
    table, is_first = np.full(2 << count.bit_length(), _FREE, np.int32), np.zeros(count, np.bool_)
    for start in range(0, count, POINTS_PER_PASS):
        work.check()
        stop = min(start + POINTS_PER_PASS, count)
        _mark_first_in_bin(bins.view(np.int64), table, is_first, start, stop)
    members = tree.coords.compress(is_first, axis=1)
    if is_first.all():
        return Seeds(members.copy(), members)
    return Seeds(bins.compress(is_first, axis=1) * radius + median, members)


@kernel
def _mark_first_in_bin(bins: Keys, table: Indices, is_first: Mask, start: int, stop: int) -> None:
    """Use a hash table, since bins in many dimensions or of a tiny size have no 64-bit key."""
    for point in span(start, stop):
        if point > 0 and _share_a_bin(bins, point, point - 1):
            continue
        code = 0
        for axis in range(len(bins)):
            code = (code ^ bins[axis, point] ^ bins[axis, point] >> 32) * _SCRAMBLE
            code ^= code >> 32
        slot = code & len(table) - 1
        while table[slot] != _FREE and not _share_a_bin(bins, point, table[slot]):
            slot = slot + 1 & len(table) - 1
        if table[slot] == _FREE:
            table[slot], is_first[point] = point, True


@inline
def _share_a_bin(bins: Keys, point: int, other: int) -> bool:
    differences = 0
    for axis in range(len(bins)):
        differences |= bins[axis, point] ^ bins[axis, other]
    return differences == 0


class ModeSeeker:
    """Shifts each seed to the mean of the points within the bandwidth, until it converges."""

    def __init__(self, tree: BoxTree, seeds: Seeds, radius: float) -> None:
        self._tree, self._members, self._radius = tree, seeds.members, radius
        self.positions = seeds.positions
        """(D, S), relative to the tree's origin."""
        self.populations = np.zeros(self.positions.shape[1])
        """The number of points within the bandwidth of each seed at its last move."""
        self.moving = np.arange(self.positions.shape[1], dtype=np.int32)

    def advance(self, progress: float, work: Work) -> None:
        moving, moves_on = self.moving, np.empty(len(self.moving), np.bool_)
        arguments = self._tree, self._radius, self.positions, self.populations, moving, moves_on
        chunk = min(max(len(moving) // 8, 16), 1024)
        spread_in_slices(work, progress, _shift, len(moving), chunk, *arguments)
        # In over three dimensions, a bin's centre can be further than `radius` from all its points.
        stranded = moving[self.populations[moving] == 0]
        self.positions[:, stranded] = self._members[:, stranded]
        self.moving = moving[moves_on]


@kernel
def _shift(
    tree: BoxTree,
    radius: float,
    positions: Floats,
    populations: Floats,
    moving: Indices,
    moves_on: Mask,
    first: int,
    last: int,
) -> int:
    offset_sums, nodes = np.empty((len(tree.axes), WIDTH)), np.empty(tree.depth, np.int32)
    effort = 0
    while first < last and effort < EFFORT_PER_SLICE:
        seed = moving[first]
        count, spent = _sum_offsets(tree, radius * radius, positions, seed, offset_sums, nodes)
        squared_move = 0.0
        for axis in range(len(tree.axes)):
            move = lane_sum(load(offset_sums[axis], 0, WIDTH, 0.0)) / max(count, 1)
            positions[axis, seed] += move
            squared_move += move * move
        populations[seed] = count
        moves_on[first] = count == 0 or squared_move > (_TOLERANCE * radius) ** 2
        first, effort = first + 1, effort + spent
    return first


@inline
def _sum_offsets(
    tree: BoxTree,
    squared_radius: float,
    positions: Floats,
    seed: int,
    offset_sums: Floats,
    nodes: Indices,
) -> tuple[int, int]:
    """Sum the offsets of the points within the radius. Returns their number and the effort."""
    for axis in range(len(tree.axes)):
        store(offset_sums[axis], 0, WIDTH, 0.0)
    nodes[0], pending, count, effort = 0, 1, 0, 0
    while pending:
        pending -= 1
        node = nodes[pending]
        effort += 4 * len(tree.axes)
        gap = squared_distance_to_box(tree.axes, positions, seed, tree.low, tree.high, node)
        if gap > squared_radius:
            continue
        start, stop = tree.start[node], tree.stop[node]
        if _squared_distance_to_far_corner(tree, node, positions, seed) <= squared_radius:
            count += stop - start
            for axis in range(len(tree.axes)):
                offset_sums[axis, 0] += (stop - start) * (
                    tree.mean[node, axis] - positions[axis, seed]
                )
        elif stop - start > _SCANNED_AT_ONCE:
            nodes[pending], nodes[pending + 1] = tree.child[node] + 1, tree.child[node]
            pending += 2
        else:
            for point in range(start, stop, WIDTH):
                squares = squared_distances(tree.axes, tree.coords, point, stop, positions, seed)
                near = squares <= squared_radius
                count += lane_count(near)
                for axis in range(len(tree.axes)):
                    offsets = load(tree.coords[axis], point, stop, 0.0) - positions[axis, seed]
                    sums = load(offset_sums[axis], 0, WIDTH, 0.0) + select(near, offsets, 0.0)
                    store(offset_sums[axis], 0, WIDTH, sums)
                effort += 2 * len(tree.axes)
    return count, effort


@inline
def _squared_distance_to_far_corner(
    tree: BoxTree, node: int, positions: Floats, seed: int
) -> float:
    total = 0.0
    for axis in range(len(tree.axes)):
        position = positions[axis, seed]
        total += max(position - tree.low[node, axis], tree.high[node, axis] - position) ** 2
    return total


def distinct_modes(positions: Floats, populations: Floats, radius: float, work: Work) -> Floats:
    """Reduce (D, S) seeds to (M, D) modes over `radius` apart, by non-maximum suppression.

    The mode with the most points comes first. Ties go to the greatest x, then y, as in
    scikit-learn.
    """
    tree = Points(positions.T, work).tree(work)
    order = stable_order([*tree.coords[::-1], populations.take(tree.rows)], work)[::-1].copy()
    stays, done = np.ones(len(order), np.bool_), 0
    while done < len(order):
        work.check()
        done = _suppress_non_maxima(tree, radius * radius, order, stays, done)
    return positions.T[tree.rows[order[stays[order]]]]


@kernel
def _suppress_non_maxima(
    tree: BoxTree, squared_radius: float, order: Indices, stays: Mask, done: int
) -> int:
    nodes, effort = np.empty(tree.depth, np.int32), 0
    while done < len(order) and effort < EFFORT_PER_SLICE:
        mode = order[done]
        done += 1
        if not stays[mode]:
            continue
        nodes[0], pending = 0, 1
        while pending:
            node, pending = next_leaf_within(
                tree, tree.coords, mode, squared_radius, nodes, pending
            )
            effort += 4 * len(tree.axes) * tree.depth
            if node == NO_LEAF:
                break
            for other in span(tree.start[node], tree.stop[node]):
                square = squared_distance(tree.axes, tree.coords, mode, tree.coords, other)
                stays[other] &= square > squared_radius
                effort += 1
        stays[mode] = True
    return done
