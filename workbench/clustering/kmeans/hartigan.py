"""Hartigan's and MacQueen's (online) k-means: the centroids are updated after each point.

A point moves from cluster i to the cheapest cluster j if joining j costs less than staying in i.
For MacQueen both costs are squared distances. For Hartigan they are the changes in inertia, which
are n_j / (n_j + 1) and n_i / (n_i - 1) times those. Points are visited in tree order, so a leaf
needs only the centroids near its box. Most leaves lie deep inside one cluster and are skipped.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.clustering.kmeans.assignment import by_axis, nearest_centroids
from workbench.clustering.kmeans.sums import (
    add_box,
    add_lanes,
    sum_lanes,
    update_centroids,
    zero_sums,
)
from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.jit import inline, kernel
from workbench.core.pointwise import Pointwise, Some, indices
from workbench.core.simd import WIDTH, broadcast, first_lane, load, maximum, minimum, select
from workbench.core.work import Work
from workbench.spatial.geometry import span, squared_distance, squared_distances
from workbench.spatial.ordering import in_input_order
from workbench.spatial.reordering import reordered
from workbench.spatial.tree import BoxTree, leaves_in_order

_MIXED = -1
_EFFORT_PER_CALL = 1 << 23
_LEAVES_PER_CALL = 1 << 11
# This margin lets the centroids move a little before a leaf's candidates must be found again.
_HEADROOM = 1.02
# Rounding errors must not move a point in an exact tie back and forth.
_SAFELY_LESS = 1 - 1e-12


class Pass(NamedTuple):
    """The state after one pass over all points."""

    centers: Floats
    inertia: float
    shift: float
    """The sum of the centroids' squared moves."""
    transfers: int
    runs: Indices
    """The run-length encoded ids in tree order: each row holds a first point and an id."""

    def ids(self, tree: BoxTree) -> Pointwise:
        firsts, ids = self.runs[:, 0], self.runs[:, 1]

        def at(places: Some) -> Labels:
            return ids[firsts.searchsorted(indices(places, len(tree.rows)), "right") - 1]

        def whole(work: Work) -> Labels:
            lengths = np.diff(firsts, append=len(tree.rows))
            return in_input_order(tree.rows, ids.repeat(lengths), work)

        return replace(reordered(tree.rows, at), whole=whole)


class _Partition(NamedTuple):
    is_hartigan: bool
    centers: Floats
    """The centroids, as (D, k)."""
    counts: Floats
    joining: Floats
    """The factor that turns a squared distance into the cost of joining each cluster."""
    staying: Floats
    owners: Floats
    """The cluster of each point in tree order, as floats so that SIMD loads can read them."""
    sole_owners: Indices
    """For each leaf, by node: the cluster of all its points, or _MIXED."""


def transfer_passes(
    tree: BoxTree, dividing: Floats, means: Floats, is_hartigan: bool, work: Work
) -> Iterator[Pass]:
    """Start from the clusters around `dividing`, which have these `means`. The caller stops it."""
    ids, leaves = nearest_centroids(tree, dividing, work)[tree.rows], leaves_in_order(tree)
    work.check()
    counts = np.bincount(ids, minlength=len(means)).astype(np.float64)
    joining, staying = np.empty((2, len(means)))
    sole_owners = np.full(len(tree.child), _MIXED, np.int32)
    owners, runs = ids.astype(np.float64), np.empty((len(ids), 2), np.int32)
    clusters = _Partition(
        is_hartigan, by_axis(means), counts, joining, staying, owners, sole_owners
    )
    while True:
        done = transfers = run_count = 0
        while done < len(leaves):
            work.check()
            done, moved = _visit_leaves(tree, clusters, leaves, done)
            transfers += moved

        # Recomputing the means keeps rounding errors from building up.
        sums = zero_sums(len(means), len(tree.axes))
        for first, last in work.in_turn(len(leaves), _LEAVES_PER_CALL):
            some = leaves[first:last]
            run_count = _summarize_leaves(tree, clusters, some, sums, runs, run_count)
        before, means = means, clusters.centers.T.copy()
        inertia, gain, _, _ = update_centroids(sum_lanes(sums), means)
        clusters.centers[:] = means.T
        shift = float(((means - before) ** 2).sum())
        yield Pass(means, max(inertia - gain, 0.0), shift, transfers, runs[:run_count].copy())


@kernel
def _visit_leaves(
    tree: BoxTree, clusters: _Partition, leaves: Indices, done: int
) -> tuple[int, int]:
    """Continue for a few milliseconds. Returns the number of leaves done and of points moved."""
    k = len(clusters.counts)
    for center in range(k):
        _set_factors(clusters, center)
    candidates, transfers, effort = np.empty(k, np.int32), 0, 0
    while done < len(leaves) and effort < _EFFORT_PER_CALL:
        leaf = leaves[done]
        point, stop = tree.start[leaf], tree.stop[leaf]
        while point < stop:
            limit = _HEADROOM * _greatest_cost(tree, clusters, leaf, point)
            count = _shortlist(tree, clusters, leaf, limit, candidates)
            effort += (k // WIDTH + WIDTH) * len(tree.axes)
            if count == 1:
                break
            point, moved = _offer_transfers(tree, clusters, candidates[:count], limit, point, stop)
            if moved:
                clusters.sole_owners[leaf] = _MIXED
            transfers += moved
            effort += (moved + WIDTH) * count * len(tree.axes)
        done += 1
    return done, transfers


@inline
def _set_factors(clusters: _Partition, center: int) -> None:
    """The last point of a cluster never leaves it, and an empty cluster stays empty."""
    count = clusters.counts[center]
    clusters.joining[center] = np.inf if count == 0 else count / (count + clusters.is_hartigan)
    clusters.staying[center] = 0.0 if count <= 1 else count / (count - clusters.is_hartigan)


@inline
def _greatest_cost(tree: BoxTree, clusters: _Partition, leaf: int, first: int) -> float:
    """An upper bound on each remaining point's cost of staying, and on its squared distance."""
    owner, greatest = clusters.sole_owners[leaf], 0.0
    if owner != _MIXED:
        for axis in range(len(tree.axes)):
            place = clusters.centers[axis, owner]
            greatest += max(place - tree.low[leaf, axis], tree.high[leaf, axis] - place) ** 2
        return greatest * max(clusters.staying[owner], 1.0)
    for point in span(first, tree.stop[leaf]):
        owner = int(clusters.owners[point])
        distance = squared_distance(tree.axes, tree.coords, point, clusters.centers, owner)
        greatest = max(greatest, distance * max(clusters.staying[owner], 1.0))
    return greatest


@inline
def _shortlist(
    tree: BoxTree, clusters: _Partition, leaf: int, limit: float, candidates: Indices
) -> int:
    """List the clusters that a point in the box could join at a cost within the limit.

    The points' own clusters are among them, so no other centroid moves while the list is in use.
    """
    k, count = len(candidates), 0
    for first in range(0, k, WIDTH):
        gaps = broadcast(0.0)
        for axis in range(len(tree.axes)):
            places = load(clusters.centers[axis], first, k, np.inf)
            gap = places - minimum(maximum(places, tree.low[leaf, axis]), tree.high[leaf, axis])
            gaps += gap * gap
        near = gaps * load(clusters.joining, first, k, 1.0) <= limit
        while near:
            candidates[count] = first + first_lane(near)
            count += 1
            near &= near - 1
    return count


@inline
def _offer_transfers(
    tree: BoxTree, clusters: _Partition, candidates: Indices, limit: float, point: int, stop: int
) -> tuple[int, int]:
    """Move points until one's cost passes the limit. Returns that point and the number moved."""
    transfers = 0
    while point < stop:
        owners = load(clusters.owners, point, stop, -1.0)
        staying, least, targets = broadcast(0.0), broadcast(np.inf), broadcast(-1.0)
        for center in candidates:
            squares = squared_distances(
                tree.axes, tree.coords, point, stop, clusters.centers, center
            )
            is_own = owners == center
            staying = select(is_own, squares * clusters.staying[center], staying)
            joining = select(is_own, np.inf, squares * clusters.joining[center])
            least, targets = minimum(joining, least), select(joining < least, center, targets)
        # Only the first of these counts, since later points must see the updated centroids.
        needs_action = (least < staying * _SAFELY_LESS) | (broadcast(limit) < staying)
        if not needs_action:
            point += WIDTH
            continue
        lane = first_lane(needs_action)
        if staying[lane] > limit:
            return point + lane, transfers
        _change_membership(tree, clusters, point + lane, int(owners[lane]), -1)
        _change_membership(tree, clusters, point + lane, int(targets[lane]), 1)
        clusters.owners[point + lane] = targets[lane]
        point, transfers = point + lane + 1, transfers + 1
    return stop, transfers


@inline
def _change_membership(
    tree: BoxTree, clusters: _Partition, point: int, center: int, change: int
) -> None:
    clusters.counts[center] += change
    fraction = change / clusters.counts[center]
    for axis in range(len(tree.axes)):
        offset = tree.coords[axis, point] - clusters.centers[axis, center]
        clusters.centers[axis, center] += fraction * offset
    _set_factors(clusters, center)


@kernel
def _summarize_leaves(
    tree: BoxTree, clusters: _Partition, leaves: Indices, sums: Floats, runs: Indices, count: int
) -> int:
    """Add these leaves to the sums and the runs, and note which lie in a single cluster."""
    axes, coords, centers = tree.axes, tree.coords, clusters.centers
    for leaf in leaves:
        start, stop, owner = tree.start[leaf], tree.stop[leaf], clusters.sole_owners[leaf]
        if owner != _MIXED:
            add_box(tree, leaf, centers, owner, sums)
            runs[count, 0], runs[count, 1] = start, owner
            count += count == 0 or runs[count - 1, 1] != owner
            continue
        for point in span(start, stop):
            runs[count, 0], runs[count, 1] = point, clusters.owners[point]
            count += count == 0 or runs[count - 1, 1] != runs[count, 1]
        if runs[count - 1, 0] <= start:
            clusters.sole_owners[leaf] = runs[count - 1, 1]
        for point in range(start, stop, WIDTH):
            owners = load(clusters.owners, point, stop, -1.0)
            waiting = broadcast(0.0) <= owners
            while waiting:
                owner = int(owners[first_lane(waiting)])
                owned = owners == owner
                squares = squared_distances(axes, coords, point, stop, centers, owner)
                add_lanes(axes, coords, point, stop, centers, owner, owned, squares, sums)
                waiting &= ~owned
    return count
