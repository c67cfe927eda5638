"""MacQueen's and Hartigan's methods: points change cluster one at a time, and centres follow.

A point leaves cluster i for the j that costs least, if joining j costs less than staying in i.
For MacQueen both costs are squared distances. For Hartigan they are the changes in the error:
n_j / (n_j + 1) and n_i / (n_i - 1) times those. Points take their turns in tree order, so a leaf
needs only the centres near its box, and most leaves lie deep in one cluster and are skipped.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.clustering.kmeans.assignment import (
    add_box,
    add_lanes,
    by_axis,
    move_to_means,
    nearest_centers,
    sum_lanes,
    zero_sums,
)
from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, broadcast, first_lane, load, maximum, minimum, select
from workbench.core.work import Work
from workbench.spatial.geometry import span, squared_distance, squared_distances
from workbench.spatial.ordering import in_input_order
from workbench.spatial.tree import BoxTree, leaves_in_order

_MIXED = -1
_EFFORT_PER_CALL = 1 << 23
_LEAVES_PER_CALL = 1 << 11
# Leaves room for the centres to move a little before a leaf's candidates have to be found again.
_HEADROOM = 1.02
# Rounding must not pass a point in an exact tie back and forth.
_SAFELY_LESS = 1 - 1e-12


class Pass(NamedTuple):
    """The state after every point has had a turn."""

    centers: Floats
    error: float
    shift: float
    """The sum of the centres' squared moves."""
    transfers: int
    runs: Indices
    """Rows of first point and id, for each run of points in tree order that share an id."""

    def ids(self, tree: BoxTree, work: Work) -> Labels:
        lengths = np.diff(self.runs[:, 0], append=len(tree.rows))
        return in_input_order(tree.rows, np.repeat(self.runs[:, 1], lengths), work)


class _Partition(NamedTuple):
    is_hartigan: bool
    centers: Floats
    """(D, k)."""
    counts: Floats
    joining: Floats
    """What a squared distance is multiplied by, to give the cost of joining each cluster."""
    staying: Floats
    owners: Floats
    """Of each point in tree order; as floats, which lanes can load."""
    sole_owners: Indices
    """Of each leaf, by node, unless it is mixed."""


def transfer_passes(
    tree: BoxTree, dividing: Floats, means: Floats, is_hartigan: bool, work: Work
) -> Iterator[Pass]:
    """Start from the clusters around `dividing`, which have these `means`. Goes on for ever."""
    ids, leaves = nearest_centers(tree, dividing, work)[tree.rows], leaves_in_order(tree)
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

        # Measuring afresh keeps rounding from building up in the running means.
        sums = zero_sums(len(means), len(tree.axes))
        for first in range(0, len(leaves), _LEAVES_PER_CALL):
            work.check()
            some = leaves[first : first + _LEAVES_PER_CALL]
            run_count = _take_stock(tree, clusters, some, sums, runs, run_count)
        before, means = means, clusters.centers.T.copy()
        error, gain, _, _ = move_to_means(sum_lanes(sums), means)
        clusters.centers[:] = means.T
        shift = float(((means - before) ** 2).sum())
        yield Pass(means, max(error - gain, 0.0), shift, transfers, runs[:run_count].copy())


@kernel
def _visit_leaves(
    tree: BoxTree, clusters: _Partition, leaves: Indices, done: int
) -> tuple[int, int]:
    """Carry on for a few milliseconds; return how many leaves are done, and the transfers."""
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
    """A last point never leaves, and a cluster that had none to start with stays empty."""
    count = clusters.counts[center]
    clusters.joining[center] = np.inf if count == 0 else count / (count + clusters.is_hartigan)
    clusters.staying[center] = 0.0 if count <= 1 else count / (count - clusters.is_hartigan)


@inline
def _greatest_cost(tree: BoxTree, clusters: _Partition, leaf: int, first: int) -> float:
    """At least each remaining point's cost of staying, and its squared distance to its centre."""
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
    """The clusters that a point in the box could join at a cost within the limit.

    The points' own clusters are among them, so no other centre moves while the list is in use.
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
    """Go on until a point's cost passes the limit; return that point, and the transfers."""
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
        # Only the first of these counts: the points after it have to see the centres moved.
        eventful = (least < staying * _SAFELY_LESS) | (broadcast(limit) < staying)
        if not eventful:
            point += WIDTH
            continue
        lane = first_lane(eventful)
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
    share = change / clusters.counts[center]
    for axis in range(len(tree.axes)):
        offset = tree.coords[axis, point] - clusters.centers[axis, center]
        clusters.centers[axis, center] += share * offset
    _set_factors(clusters, center)


@kernel
def _take_stock(
    tree: BoxTree, clusters: _Partition, leaves: Indices, sums: Floats, runs: Indices, count: int
) -> int:
    """Add these leaves to the sums and the runs, and note which have one owner."""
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
