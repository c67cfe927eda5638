"""What comes before and after mean shift's moves: the bandwidth, bin seeding and merging modes."""

import numpy as np

from workbench.clustering.meanshift.shifting import Seeds
from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.jit import inline, kernel
from workbench.core.wording import rounded
from workbench.core.work import EFFORT_PER_SLICE, Work
from workbench.spatial.geometry import span, squared_distance
from workbench.spatial.neighbors import NO_LEAF, nearest_neighbors, next_leaf_within
from workbench.spatial.ordering import POINTS_PER_PASS, filled, stable_order
from workbench.spatial.points import Points, median_spacing
from workbench.spatial.tree import BoxTree

_SAMPLE = 500
_NEIGHBOR_FRACTION, _QUANTILE = 0.05, 0.9
_FREE = -1
_SCRAMBLE = 0x2545_F491_4F6C_DD1D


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
    count, median = len(tree.rows), np.empty((len(tree.axes), 1))
    for axis, values in enumerate(tree.coords):
        copy = filled(values.shape, values, work)
        copy.partition(count // 2)
        median[axis] = copy[count // 2]
    table = filled((2 << count.bit_length(),), np.int32(_FREE), work)
    is_first = np.zeros(count, np.bool_)
    for start, stop in work.in_turn(count, POINTS_PER_PASS):
        _mark_first_in_bin(tree.coords, median, radius, table, is_first, start, stop)
    members = tree.coords.take(np.flatnonzero(is_first), axis=1)
    if members.shape[1] == count:
        return Seeds(members.copy(), members)
    return Seeds(np.rint((members - median) / radius) * radius + median, members)


@kernel
def _mark_first_in_bin(
    coords: Floats,
    median: Floats,
    radius: float,
    table: Indices,
    is_first: Mask,
    start: int,
    stop: int,
) -> None:
    """Use a hash table, since bins in many dimensions or of a tiny size have no 64-bit key."""
    bins = np.full(len(coords), np.nan)
    for point in span(start, stop):
        if _is_in_bin(coords, point, median, radius, bins):
            continue
        code = 0
        for axis in range(len(coords)):
            bins[axis] = _bin(coords, point, median, radius, axis)
            # Adding 0 turns -0 to 0.
            bits = int(np.float64(bins[axis] + 0.0).view(np.int64))
            code = (code ^ bits ^ bits >> 32) * _SCRAMBLE
            code ^= code >> 32
        slot = code & len(table) - 1
        while table[slot] != _FREE and not _is_in_bin(coords, table[slot], median, radius, bins):
            slot = slot + 1 & len(table) - 1
        if table[slot] == _FREE:
            table[slot], is_first[point] = point, True


@inline
def _bin(coords: Floats, point: int, median: Floats, radius: float, axis: int) -> float:
    return float(np.rint((coords[axis, point] - median[axis, 0]) / radius))


@inline
def _is_in_bin(coords: Floats, point: int, median: Floats, radius: float, bins: Floats) -> bool:
    is_same = True
    for axis in range(len(coords)):
        is_same &= _bin(coords, point, median, radius, axis) == bins[axis]
    return is_same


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
