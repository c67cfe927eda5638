"""Assigns points to their nearest centres, a box at a time (Kanungo et al., 2002).

Going down the tree, a centre is dropped once it cannot be nearest to any part of the box. A box
with one centre left is added in one go, so only points near a border are ever looked at.
Centres here are (k, D), relative to the tree's origin. Ties go to the lowest centre.
"""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.jit import inline, kernel
from workbench.core.lanes import WIDTH, Lanes, filled, lane_sum, lesser, load, select, store
from workbench.core.work import Work
from workbench.spatial.geometry import span, squared_distances
from workbench.spatial.tree import LEAF_SIZE, BoxTree, prefetch_points

_COUNT, _ERROR, _PULL = 0, 1, 2
_NO_LABELS = np.empty(0, np.int32)
_WORK_PER_CHUNK = 1 << 19
_SCANNED_AT_ONCE = 2 * LEAF_SIZE
# Far more than rounding can amount to, so that a centre in a tie is never dropped.
_SAFELY_LESS = 1 - 1e-10


class Totals(NamedTuple):
    """Sums over each centre's points."""

    counts: Floats
    errors: Floats
    """Of squared distances to the centre."""
    pulls: Floats
    """(k, D), of offsets from the centre."""


def totals_by_center(tree: BoxTree, centers: Floats, work: Work) -> Totals:
    sums = _assign_all(tree, centers, _NO_LABELS, work)
    return Totals(sums[:, _COUNT], sums[:, _ERROR], sums[:, _PULL:])


def nearest_centers(tree: BoxTree, centers: Floats, work: Work) -> Labels:
    """For each input row."""
    labels = np.empty(len(tree.rows), np.int32)
    _assign_all(tree, centers, labels, work)
    return labels


def _assign_all(tree: BoxTree, centers: Floats, labels: Labels, work: Work) -> Floats:
    # The work grows with the length of the borders, so with the root of k.
    pairs_of_chunks = int(len(tree.rows) * len(centers) ** 0.5 / _WORK_PER_CHUNK / 2 + 0.75)
    chunk = -(-len(tree.rows) // max(1, 2 * pairs_of_chunks))
    by_axis = np.array(centers.T, np.float64, order="C")
    first, *others = work.spread(_assign, len(tree.rows), chunk, tree, by_axis, labels)
    return sum(others, first)


@kernel
def _assign(tree: BoxTree, centers: Floats, labels: Labels, start: int, stop: int) -> Floats:
    """Handle the boxes whose first point lies from `start` up to `stop`."""
    k = centers.shape[1]
    sums = np.zeros((k, _PULL + len(tree.axes), WIDTH))
    # Row d holds the centres that reach the node now being visited on level d.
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
            _add_box(tree, node, centers, candidates[level, 0], sums, labels)
        else:
            # Each leaf waits for the next one, while its points arrive from memory.
            prefetch_points(tree, node)
            if waiting_count:
                _add_leaf(tree, waiting_leaf, centers, waiting[:waiting_count], sums, labels)
            waiting_leaf, waiting_count = node, count
            for i in range(count):
                waiting[i] = candidates[level, i]
    if waiting_count:
        _add_leaf(tree, waiting_leaf, centers, waiting[:waiting_count], sums, labels)
    totals = np.empty(sums.shape[:2])
    for center in range(k):
        for column in range(_PULL + len(tree.axes)):
            totals[center, column] = lane_sum(load(sums[center, column], 0, WIDTH, 0.0))
    return totals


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
    """Copy to this level the centres of the level above that may own part of the box."""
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
        # The most that this centre gains on the best one, from the box's middle to a corner.
        center, gain = candidates[level - 1, i], 0.0
        for axis in range(len(tree.axes)):
            width = tree.high[node, axis] - tree.low[node, axis]
            gain += abs(centers[axis, center] - centers[axis, best]) * width
        candidates[level, kept] = center
        kept += to_middle[i] * _SAFELY_LESS - gain <= least
    return kept


@inline
def _add_box(
    tree: BoxTree, node: int, centers: Floats, center: int, sums: Floats, labels: Labels
) -> None:
    count = tree.stop[node] - tree.start[node]
    error = tree.scatter[node]
    for axis in range(len(tree.axes)):
        offset = tree.mean[node, axis] - centers[axis, center]
        error += count * offset**2
        sums[center, _PULL + axis, 0] += count * offset
    sums[center, _COUNT, 0] += count
    sums[center, _ERROR, 0] += error
    if len(labels):
        for point in span(tree.start[node], tree.stop[node]):
            labels[tree.rows[point]] = center


@inline
def _add_leaf(
    tree: BoxTree, leaf: int, centers: Floats, candidates: Indices, sums: Floats, labels: Labels
) -> None:
    stop = tree.stop[leaf]
    for point in range(tree.start[leaf], stop, WIDTH):
        least, owners = filled(np.inf), filled(-1.0)
        for center in candidates:
            distances = squared_distances(tree.axes, tree.coords, point, stop, centers, center)
            least, owners = lesser(distances, least), select(distances < least, center, owners)
        for center in candidates:
            owned = owners == center
            _accumulate(sums[center, _COUNT], owned, filled(1.0))
            _accumulate(sums[center, _ERROR], owned, least)
            for axis in range(len(tree.axes)):
                offsets = load(tree.coords[axis], point, stop, 0.0) - centers[axis, center]
                _accumulate(sums[center, _PULL + axis], owned, offsets)
        if len(labels):
            for lane in range(min(WIDTH, stop - point)):
                labels[tree.rows[point + lane]] = owners[lane]


@inline
def _accumulate(sums: Floats, mask: int, values: Lanes) -> None:
    store(sums, 0, WIDTH, load(sums, 0, WIDTH, 0.0) + select(mask, values, 0.0))
