"""The assignment step (E step) of k-means.

Assignment is the filtering algorithm of Kanungo et al. (2002). On the way down the tree, a centroid
is dropped once it cannot be nearest to any part of the node's box. A node with one centroid left is
added whole, so only points near a border are visited. Ties go to the lowest index.

Centroids are relative to the tree's origin. Functions take them as (k, D), and kernels as (D, k).
"""

from typing import NamedTuple

import numpy as np

from workbench.clustering.kmeans.sums import (
    OFFSET,
    ClusterSums,
    add_box,
    add_lanes,
    add_to_nearer,
    sum_lanes,
    zero_sums,
)
from workbench.core.arrays import AnyArray, Floats, Keys, Labels
from workbench.core.jit import inline, kernel
from workbench.core.simd import (
    WIDTH,
    Lanes,
    aligned_zeros,
    broadcast,
    first_lane,
    lane_count,
    lane_min,
    load,
    maximum,
    minimum,
    multiply_add,
    select,
)
from workbench.core.work import Work
from workbench.spatial.geometry import span, squared_distances
from workbench.spatial.points import Points
from workbench.spatial.tree import LEAF, LEAF_SIZE, BoxTree, prefetch_points

INERTIA = "squared error"
"""The key of the inertia (SSE) in `metrics`."""

_ALL_LANES = (1 << WIDTH) - 1
_NODE_BITS = (1 << 31) - 1
"""Masking with it tells the compiler that an index is not negative."""
_LEAVES_AHEAD = 2
_NO_LABELS = np.empty(0, np.int32)
_WORK_PER_CHUNK = 1 << 20
# Each chunk returns a table with k rows, so their number is limited to save memory.
_CHUNKS_AT_ONCE = 64
# This margin exceeds any rounding error, so a centroid in a tie is never dropped.
_SAFELY_LESS = 1 - 1e-10


class _Scratch(NamedTuple):
    """For a subtree with few candidates. An entry is a node above the mask of its candidates."""

    queue: Keys
    wholes: Keys
    """The entries with one candidate."""
    leaves: Keys
    """The entries of leaves with several."""
    centers: Floats
    """(D, WIDTH): a candidate in each lane."""
    chosen: AnyArray


def by_axis(centers: Floats) -> Floats:
    """Copy (k, D) centroids into the (D, k) layout that kernels take."""
    return np.array(centers.T, np.float64, order="C")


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
    chunk = max(-(-count // max(1, 2 * pairs_of_chunks)), 2 * LEAF_SIZE)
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
    sums, to_middle = zero_sums(k, len(tree.axes)), np.empty(k)
    # Row d holds the candidate centroids of the node that is being visited on level d.
    candidates = np.empty((tree.depth + 1, k), np.uint32)
    stack = np.empty((tree.depth, 3), np.uint32)
    lists = np.empty((3, min(len(tree.child), 2 * (stop - start)) + 2), np.int64)
    lanes, chosen = aligned_zeros(len(tree.axes), WIDTH), np.empty(WIDTH, np.uint32)
    scratch = _Scratch(lists[0], lists[1], lists[2], lanes, chosen)
    for center in range(k):
        candidates[0, center] = center
    stack[0, 0], stack[0, 1], stack[0, 2], pending = 0, 0, k, 1
    while pending:
        pending -= 1
        node, level, count = stack[pending, 0], stack[pending, 1], stack[pending, 2]
        if tree.stop[node] <= start or tree.start[node] >= stop:
            continue
        own, child = candidates[level + 1], tree.child[node]
        count = _filter(tree, node, centers, candidates[level, :count], own, to_middle)
        is_in_chunk = start <= tree.start[node] and tree.stop[node] <= stop
        if child != LEAF and count > (WIDTH if is_in_chunk else 1):
            for side in 1, 0:
                entry = stack[pending]
                entry[0], entry[1], entry[2] = child + side, level + 1, count
                pending += 1
        elif tree.start[node] < start:
            continue
        elif count <= WIDTH:
            _assign_subtree(tree, node, centers, own[:count], scratch, sums, labels)
        else:
            _assign_leaf(tree, node, centers, own[:count], sums, labels)
    return sum_lanes(sums)


@inline
def _filter(
    tree: BoxTree,
    node: int,
    centers: Floats,
    candidates: AnyArray,
    kept: AnyArray,
    to_middle: Floats,
) -> int:
    """List the candidates that may be nearest to some part of the box, and return their number."""
    best, least = candidates[0], np.inf
    for i, center in enumerate(candidates):
        distance = 0.0
        for axis in range(len(tree.axes)):
            middle = (tree.low[node, axis] + tree.high[node, axis]) / 2
            distance += (centers[axis, center] - middle) ** 2
        to_middle[i] = distance
        best, least = (center, distance) if distance < least else (best, least)
    count = 0
    for i, center in enumerate(candidates):
        # This is the most that the candidate can gain on the best one, at any corner of the box.
        gain = 0.0
        for axis in range(len(tree.axes)):
            width = tree.high[node, axis] - tree.low[node, axis]
            gain += abs(centers[axis, center] - centers[axis, best]) * width
        kept[np.uint32(count)] = center
        count += to_middle[i] * _SAFELY_LESS - gain <= least
    return count


@inline
def _filter_lanes(tree: BoxTree, node: int, centers: Floats, mask: int) -> int:
    """The same for (D, WIDTH) centroids, of which those in the mask are candidates."""
    to_middle, gains = select(mask, 0.0, np.inf), broadcast(0.0)
    for axis in range(len(tree.axes)):
        middle = (tree.low[node, axis] + tree.high[node, axis]) / 2
        offsets = load(centers[axis], 0, WIDTH, 0.0) - middle
        to_middle = multiply_add(offsets, offsets, to_middle)
    least = lane_min(to_middle)
    best = np.uint32(first_lane(to_middle <= least))
    for axis in range(len(tree.axes)):
        offsets = load(centers[axis], 0, WIDTH, 0.0) - centers[axis, best]
        width = tree.high[node, axis] - tree.low[node, axis]
        gains = multiply_add(maximum(offsets, broadcast(0.0) - offsets), width, gains)
    return to_middle * _SAFELY_LESS - gains <= least


@inline
def _filter_subtree(tree: BoxTree, root: int, count: int, scratch: _Scratch) -> tuple[int, int]:
    """Fill `wholes` and `leaves`, and return their lengths.

    Breadth first, the search needs no branch that depends on a box, and so none is mispredicted.
    """
    queue, wholes, leaves = scratch.queue, scratch.wholes, scratch.leaves
    queue[0] = root << WIDTH | (1 << count) - 1
    done, queued, whole_count, leaf_count = 0, 1, 0, 0
    while done < queued:
        entry = queue[np.uint64(done)]
        node = entry >> WIDTH & _NODE_BITS
        mask, child = _filter_lanes(tree, node, scratch.centers, entry), tree.child[node]
        is_shared = mask & mask - 1 != 0
        wholes[np.uint64(whole_count)] = leaves[np.uint64(leaf_count)] = node << WIDTH | mask
        queue[np.uint64(queued)] = child << WIDTH | mask
        queue[np.uint64(queued + 1)] = child + 1 << WIDTH | mask
        whole_count += not is_shared
        leaf_count += is_shared & (child == LEAF)
        done, queued = done + 1, queued + 2 * (is_shared & (child != LEAF))
    return whole_count, leaf_count


@inline
def _assign_subtree(
    tree: BoxTree,
    root: int,
    centers: Floats,
    candidates: AnyArray,
    scratch: _Scratch,
    sums: Floats,
    labels: Labels,
) -> None:
    """Most nodes have so few candidates that each can have a SIMD lane."""
    for lane, center in enumerate(candidates):
        for axis in range(len(tree.axes)):
            scratch.centers[axis, lane] = centers[axis, center]
    whole_count, leaf_count = _filter_subtree(tree, root, len(candidates), scratch)
    wholes, leaves, chosen = scratch.wholes, scratch.leaves, scratch.chosen
    for entry in leaves[: min(leaf_count, _LEAVES_AHEAD)]:
        prefetch_points(tree, entry >> WIDTH)
    for entry in wholes[:whole_count]:
        node, center = entry >> WIDTH & _NODE_BITS, candidates[first_lane(entry)]
        add_box(tree, node, centers, center, sums)
        if len(labels):
            for point in span(tree.start[node], tree.stop[node]):
                labels[np.uint32(tree.rows[point])] = center
    for i, entry in enumerate(leaves[:leaf_count]):
        if i + _LEAVES_AHEAD < leaf_count:
            prefetch_points(tree, leaves[i + _LEAVES_AHEAD] >> WIDTH)
        mask = entry & _ALL_LANES
        count = lane_count(mask)
        for place in range(count):
            chosen[place], mask = candidates[first_lane(mask)], mask & mask - 1
        _assign_leaf(tree, entry >> WIDTH & _NODE_BITS, centers, chosen[:count], sums, labels)


@inline
def _nearest(
    tree: BoxTree, point: int, stop: int, centers: Floats, candidates: AnyArray
) -> tuple[Lanes, Lanes]:
    """For the next eight points: the nearest candidate, and the squared distance to it."""
    owners, least = broadcast(-1.0), broadcast(np.inf)
    for center in candidates:
        distances = squared_distances(tree.axes, tree.coords, point, stop, centers, center)
        owners, least = select(distances < least, center, owners), minimum(distances, least)
    return owners, least


@inline
def _assign_leaf(
    tree: BoxTree, leaf: int, centers: Floats, candidates: AnyArray, sums: Floats, labels: Labels
) -> None:
    axes, coords, start, stop = tree.axes, tree.coords, tree.start[leaf], tree.stop[leaf]
    if len(candidates) == 2 and not len(labels):
        add_to_nearer(axes, coords, start, stop, centers, candidates[0], candidates[1], sums)
        return
    for point in range(start, stop, WIDTH):
        owners, least = _nearest(tree, point, stop, centers, candidates)
        if len(labels):
            for lane in range(min(WIDTH, stop - point)):
                labels[np.uint32(tree.rows[np.uint32(point + lane)])] = owners[lane]
        else:
            for center in candidates:
                owned = owners == center
                # With few candidates, a branch costs more than adding zeros does.
                if len(candidates) < WIDTH or owned:
                    add_lanes(axes, coords, point, stop, centers, center, owned, least, sums)
