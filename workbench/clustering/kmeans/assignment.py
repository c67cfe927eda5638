"""The assignment step (E step) and the update step (M step) of k-means.

Assignment is the filtering algorithm of Kanungo et al. (2002). On the way down the tree, a centroid
is dropped once it cannot be nearest to any part of the node's box. A node with one centroid left is
added whole, so only points near a border are visited. Ties go to the lowest index.

Centroids are relative to the tree's origin. Functions take them as (k, D), and kernels as (D, k).
Kernels accumulate into `sums[centroid, column, SIMD lane]`.
"""

from typing import NamedTuple, Self

import numpy as np

from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.jit import inline, kernel
from workbench.core.simd import (
    WIDTH,
    Lanes,
    aligned_zeros,
    broadcast,
    lane_sum,
    load,
    minimum,
    select,
    store,
)
from workbench.core.work import Work
from workbench.spatial.geometry import Axes, span, squared_distances
from workbench.spatial.points import Points
from workbench.spatial.tree import LEAF_SIZE, BoxTree, prefetch_points

INERTIA = "squared error"
"""The key of the inertia (SSE) in `metrics`."""

COUNT, SSE, OFFSET = 0, 1, 2

# A smaller relative move is rounding error: one reassigned point moves a centroid much further.
_ROUNDING = 1e-14
_NO_LABELS = np.empty(0, np.int32)
_WORK_PER_CHUNK = 1 << 19
_SCANNED_AT_ONCE = 2 * LEAF_SIZE
# Each chunk returns a table with k rows, so their number is limited to save memory.
_CHUNKS_AT_ONCE = 64
# This margin exceeds any rounding error, so a centroid in a tie is never dropped.
_SAFELY_LESS = 1 - 1e-10


class ClusterSums(NamedTuple):
    """Sums over the points of each cluster, which give its inertia and its next centroid."""

    counts: Floats
    inertias: Floats
    """The sum of squared distances to the centroid."""
    offset_sums: Floats
    """(k, D): the sum of offsets from the centroid."""

    @classmethod
    def of_table(cls, table: Floats) -> Self:
        return cls(table[:, COUNT], table[:, SSE], table[:, OFFSET:])

    @property
    def moves(self) -> Floats:
        """The vector from each centroid to the mean of its points."""
        return self.offset_sums / np.maximum(self.counts, 1)[:, None]

    @property
    def scatters(self) -> Floats:
        """The inertia that each cluster would have with its centroid at its mean."""
        scatters: Floats = np.maximum(self.inertias - np.vecdot(self.offset_sums, self.moves), 0.0)
        return scatters


def by_axis(centers: Floats) -> Floats:
    """Copy (k, D) centroids into the (D, k) layout that kernels take."""
    return np.array(centers.T, np.float64, order="C")


@kernel
def zero_sums(k: int, dimensions: int) -> Floats:
    return aligned_zeros(k * (OFFSET + dimensions), WIDTH).reshape(k, OFFSET + dimensions, WIDTH)


@kernel
def update_centroids(table: Floats, centers: Floats) -> tuple[float, float, float, int]:
    """The update step (M step): move each of the (k, D) centroids to the mean of its points.

    Returns the inertia, its decrease, the sum of squared moves, and the number of empty clusters.
    """
    inertia = gain = shift = 0.0
    empty = 0
    for center in range(len(table)):
        count = table[center, COUNT]
        if count == 0:
            empty += 1
            continue
        inertia += table[center, SSE]
        move, scale = 0.0, table[center, SSE] / count
        for axis in range(centers.shape[1]):
            move += (table[center, OFFSET + axis] / count) ** 2
            scale += centers[center, axis] ** 2
        if move > _ROUNDING**2 * scale:
            gain, shift = gain + count * move, shift + move
            for axis in range(centers.shape[1]):
                centers[center, axis] += table[center, OFFSET + axis] / count
    return inertia, gain, shift, empty


@inline
def add_box(tree: BoxTree, node: int, centers: Floats, center: int, sums: Floats) -> None:
    count = tree.stop[node] - tree.start[node]
    inertia = tree.scatter[node]
    for axis in range(len(tree.axes)):
        offset = tree.mean[node, axis] - centers[axis, center]
        inertia += count * offset**2
        sums[center, OFFSET + axis, 0] += count * offset
    sums[center, COUNT, 0] += count
    sums[center, SSE, 0] += inertia


@inline
def add_to_nearest(
    axes: Axes,
    coords: Floats,
    point: int,
    stop: int,
    centers: Floats,
    candidates: Indices,
    sums: Floats,
) -> Lanes:
    """Add each of the next eight points to its nearest candidate, and return those candidates."""
    least, owners = broadcast(np.inf), broadcast(-1.0)
    for center in candidates:
        distances = squared_distances(axes, coords, point, stop, centers, center)
        least, owners = minimum(distances, least), select(distances < least, center, owners)
    for center in candidates:
        owned = owners == center
        # With few candidates, a branch costs more than adding zeros does.
        if len(candidates) < WIDTH or owned:
            add_lanes(axes, coords, point, stop, centers, center, owned, least, sums)
    return owners


@inline
def add_lanes(
    axes: Axes,
    coords: Floats,
    point: int,
    stop: int,
    centers: Floats,
    center: int,
    owned: int,
    distances: Lanes,
    sums: Floats,
) -> None:
    """Add to one centroid those of the next eight points that are in the mask `owned`."""
    accumulate(sums[center, COUNT], owned, broadcast(1.0))
    accumulate(sums[center, SSE], owned, distances)
    for axis in range(len(axes)):
        offsets = load(coords[axis], point, stop, 0.0) - centers[axis, center]
        accumulate(sums[center, OFFSET + axis], owned, offsets)


@inline
def accumulate(sums: Floats, mask: int, values: Lanes) -> None:
    store(sums, 0, WIDTH, load(sums, 0, WIDTH, 0.0) + select(mask, values, 0.0))


@kernel
def sum_lanes(sums: Floats) -> Floats:
    """Add up the SIMD lanes, which gives a table with one row for each centroid."""
    table = np.empty((len(sums), sums.shape[1]))
    for center in range(len(table)):
        for column in range(table.shape[1]):
            table[center, column] = lane_sum(load(sums[center, column], 0, WIDTH, 0.0))
    return table


def table_of_sums(tree: BoxTree, centers: Floats, work: Work) -> Floats:
    return _assign_all(tree, centers, _NO_LABELS, work)


def cluster_sums(tree: BoxTree, centers: Floats, work: Work) -> ClusterSums:
    return ClusterSums.of_table(table_of_sums(tree, centers, work))


def nearest_centroids(tree: BoxTree, centers: Floats, work: Work) -> Labels:
    """Return the index of the nearest centroid for each input row."""
    labels = np.empty(len(tree.rows), np.int32)
    _assign_all(tree, centers, labels, work)
    return labels


def predict_nearest(origin: Floats, centers: Floats, values: Floats, work: Work) -> Labels:
    """Label new points, given centroids that are relative to `origin`."""
    tree = Points(values, work).tree(work)
    return nearest_centroids(tree, centers + (origin - tree.origin), work)


def _assign_all(tree: BoxTree, centers: Floats, labels: Labels, work: Work) -> Floats:
    # The cost follows the borders between clusters: about sqrt(k) in 3D, and k in many dimensions.
    count, dimensions = len(tree.rows), len(tree.axes)
    effort = count * len(centers) ** (1 - 1.5 / dimensions) * dimensions / 3
    # With less than one chunk of work, waking a second thread costs more than it saves.
    pairs_of_chunks = (int(effort / _WORK_PER_CHUNK) + 1) // 2
    chunk = max(-(-count // max(1, 2 * pairs_of_chunks)), _SCANNED_AT_ONCE)
    columns, table = by_axis(centers), np.zeros((len(centers), OFFSET + dimensions))
    for start in range(0, count, chunk * _CHUNKS_AT_ONCE):
        batch = range(start, min(start + chunk * _CHUNKS_AT_ONCE, count))
        for part in work.spread(_assign, batch, chunk, tree, columns, labels):
            table += part
    return table


@kernel
def _assign(tree: BoxTree, centers: Floats, labels: Labels, start: int, stop: int) -> Floats:
    """Assign the nodes whose first point lies from `start` up to `stop`."""
    k = centers.shape[1]
    sums = zero_sums(k, len(tree.axes))
    # Row d holds the candidate centroids of the node that is being visited on level d.
    candidates, counts = np.empty((tree.depth + 1, k), np.int32), np.empty(tree.depth + 1, np.int32)
    nodes, levels = np.empty(tree.depth, np.int32), np.empty(tree.depth, np.int32)
    to_middle = np.empty(k)
    waiting, waiting_leaf, waiting_count = np.empty(k, np.int32), 0, 0
    for center in range(k):
        candidates[0, center] = center
    nodes[0], levels[0], counts[0], pending = 0, 0, k, 1
    while pending:
        pending -= 1
        node, level = nodes[pending], levels[pending] + 1
        if tree.stop[node] <= start or tree.start[node] >= stop:
            continue
        count = _filter(tree, node, centers, candidates, level, counts[level - 1], to_middle)
        counts[level] = count
        if count > 1 and tree.stop[node] - tree.start[node] > _SCANNED_AT_ONCE:
            nodes[pending], nodes[pending + 1] = tree.child[node] + 1, tree.child[node]
            levels[pending] = levels[pending + 1] = level
            pending += 2
        elif tree.start[node] < start:
            continue
        elif count == 1:
            add_box(tree, node, centers, candidates[level, 0], sums)
            if len(labels):
                for point in span(tree.start[node], tree.stop[node]):
                    labels[tree.rows[point]] = candidates[level, 0]
        else:
            # A leaf is processed one turn later, so that its points can be prefetched meanwhile.
            prefetch_points(tree, node)
            if waiting_count:
                _add_leaf(tree, waiting_leaf, centers, waiting[:waiting_count], sums, labels)
            waiting_leaf, waiting_count = node, count
            for i in range(count):
                waiting[i] = candidates[level, i]
    if waiting_count:
        _add_leaf(tree, waiting_leaf, centers, waiting[:waiting_count], sums, labels)
    return sum_lanes(sums)


@inline
def _filter(
    tree: BoxTree,
    node: int,
    centers: Floats,
    candidates: Indices,
    level: int,
    count: int,
    to_middle: Floats,
) -> int:
    """Keep those candidates of the level above that may be nearest to some part of the box."""
    best, least = 0, np.inf
    for i in range(count):
        center, distance = candidates[level - 1, i], 0.0
        for axis in range(len(tree.axes)):
            middle = (tree.low[node, axis] + tree.high[node, axis]) / 2
            distance += (centers[axis, center] - middle) ** 2
        to_middle[i] = distance
        best, least = (center, distance) if distance < least else (best, least)
    kept = 0
    for i in range(count):
        # This is the most that the candidate can gain on the best one, at any corner of the box.
        center, gain = candidates[level - 1, i], 0.0
        for axis in range(len(tree.axes)):
            width = tree.high[node, axis] - tree.low[node, axis]
            gain += abs(centers[axis, center] - centers[axis, best]) * width
        candidates[level, kept] = center
        kept += to_middle[i] * _SAFELY_LESS - gain <= least
    return kept


@inline
def _add_leaf(
    tree: BoxTree, leaf: int, centers: Floats, candidates: Indices, sums: Floats, labels: Labels
) -> None:
    stop = tree.stop[leaf]
    for point in range(tree.start[leaf], stop, WIDTH):
        owners = add_to_nearest(tree.axes, tree.coords, point, stop, centers, candidates, sums)
        if len(labels):
            for lane in range(min(WIDTH, stop - point)):
                labels[tree.rows[point + lane]] = owners[lane]
