"""Assigns points to their nearest centres, a box at a time (Kanungo et al., 2002).

Going down the tree, a centre is dropped once it cannot be nearest to any part of the box. A box
with one centre left is added in one go, so only points near a border are ever looked at.
Centres here are (k, D), relative to the tree's origin. Ties go to the lowest centre.
"""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.jit import inline, kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span, squared_distance
from workbench.spatial.tree import LEAF, LEAF_SIZE, BoxTree

_COUNT, _ERROR, _PULL = 0, 1, 2
_NO_LABELS = np.empty(0, np.int32)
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
    chunk = max(1 << 10, int((1 << 18) / len(centers) ** 0.5))
    by_axis = np.array(centers.T, np.float64, order="C")
    first, *others = work.spread(_assign, len(tree.rows), chunk, tree, by_axis, labels)
    return sum(others, first)


@kernel
def _assign(tree: BoxTree, centers: Floats, labels: Labels, start: int, stop: int) -> Floats:
    """Handle the boxes whose first point lies from `start` up to `stop`."""
    k = centers.shape[1]
    sums = np.zeros((k, _PULL + len(tree.axes)))
    # Row d holds the centres that reach the node now being visited on level d.
    candidates, counts = np.empty((tree.depth + 1, k), np.int32), np.empty(tree.depth + 1, np.int32)
    nodes, levels = np.empty(tree.depth, np.int32), np.empty(tree.depth, np.int32)
    to_middle, least, owners = np.empty(k), np.empty(LEAF_SIZE), np.empty(LEAF_SIZE, np.int64)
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
        if count > 1 and tree.child[node] != LEAF:
            nodes[pending], nodes[pending + 1] = tree.child[node] + 1, tree.child[node]
            levels[pending] = levels[pending + 1] = level
            pending += 2
        elif tree.start[node] < start:
            continue
        elif count == 1:
            _add_box(tree, node, centers, candidates[level, 0], sums, labels)
        else:
            _find_owners(tree, node, centers, candidates, level, count, least, owners)
            _add_points(tree, node, centers, least, owners, sums, labels)
    return sums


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
    sums[center, _COUNT] += count
    sums[center, _ERROR] += tree.scatter[node]
    for axis in range(len(tree.axes)):
        offset = tree.mean[node, axis] - centers[axis, center]
        sums[center, _ERROR] += count * offset**2
        sums[center, _PULL + axis] += count * offset
    if len(labels):
        for point in span(tree.start[node], tree.stop[node]):
            labels[tree.rows[point]] = center


@inline
def _find_owners(
    tree: BoxTree,
    leaf: int,
    centers: Floats,
    candidates: Indices,
    level: int,
    count: int,
    least: Floats,
    owners: Indices,
) -> None:
    start, size = max(tree.start[leaf], 0), tree.stop[leaf] - tree.start[leaf]
    for i in range(size):
        least[i] = np.inf
    for place in range(count):
        center = candidates[level, place]
        for i in range(size):
            distance = squared_distance(tree.axes, tree.coords, start + i, centers, center)
            owners[i] = center if distance < least[i] else owners[i]
            least[i] = min(least[i], distance)


@inline
def _add_points(
    tree: BoxTree,
    leaf: int,
    centers: Floats,
    least: Floats,
    owners: Indices,
    sums: Floats,
    labels: Labels,
) -> None:
    start, size = max(tree.start[leaf], 0), tree.stop[leaf] - tree.start[leaf]
    for i in range(size):
        center = max(owners[i], 0)
        sums[center, _COUNT] += 1
        sums[center, _ERROR] += least[i]
        for axis in range(len(tree.axes)):
            sums[center, _PULL + axis] += tree.coords[axis, start + i] - centers[axis, center]
    if len(labels):
        for i in range(size):
            labels[tree.rows[start + i]] = owners[i]
