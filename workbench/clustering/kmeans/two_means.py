"""Splits a cluster in two with 2-means (k-means with k = 2).

The points of a cluster are a range of the columns of `coords`; `group_by_cluster` sorts them so.
"""

from typing import NamedTuple

import numpy as np

from workbench.clustering.kmeans.assignment import by_axis
from workbench.clustering.kmeans.sums import (
    ClusterSums,
    add_to_nearer,
    sum_lanes,
    update_centroids,
    zero_sums,
)
from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.jit import inline, kernel
from workbench.core.work import Work
from workbench.spatial.geometry import Axes, span, squared_distance
from workbench.spatial.ordering import POINTS_PER_PASS, filled
from workbench.spatial.tree import BoxTree

_TRIES = 6
_SAMPLE = 512
_MAX_ITERATIONS = 100
_VALUES_PER_CALL = 1 << 23
# This is relative to the squared distance between the two centroids, which no outlier inflates.
_MIN_SHIFT = 1e-5


class Halves(NamedTuple):
    dividers: Floats
    """(2, D): a point is in the half of the nearer one, or in the first half if they tie."""
    means: Floats
    sizes: Floats
    scatters: Floats
    """The inertia of each half."""

    @property
    def separation(self) -> float:
        return float(np.linalg.norm(self.means[0] - self.means[1]))

    @property
    def gain(self) -> float:
        """How much the split lowers the inertia."""
        first, second = self.sizes.tolist()
        return float(first * second / (first + second) * self.separation**2)


def draws_for_splits(random: np.random.Generator, clusters: int) -> Floats:
    """Draw random numbers for each cluster in advance, so that threads may work in any order."""
    return random.random((clusters, _TRIES, 2))


def two_means(coords: Floats, start: int, stop: int, draws: Floats, work: Work) -> Halves | None:
    """Run 2-means from the best of several starts on a sample. None if all points are equal."""
    axes = tuple(range(len(coords)))
    pair = _best_start(axes, coords, start, stop, draws)
    if (pair[0] == pair[1]).all():
        pair[1] = _any_other_point(coords, start, stop, pair[0], work)
    at_once = max(1, min(_VALUES_PER_CALL // ((stop - start) * len(axes)), _MAX_ITERATIONS))
    for _ in range(_MAX_ITERATIONS // at_once):
        work.check()
        dividers, table, _, is_converged = _iterate(axes, coords, start, stop, pair, at_once)
        if is_converged:
            break
    totals = ClusterSums.of_table(table)
    if not totals.counts.all():
        return None
    return Halves(dividers.T, pair, totals.counts, totals.scatters)


def separate(coords: Floats, start: int, stop: int, halves: Halves, work: Work) -> int:
    """Move the points of the first half to the front, and return where the second begins."""
    axes, dividers, cut = tuple(range(len(coords))), by_axis(halves.dividers), start
    for first in range(start, stop, POINTS_PER_PASS):
        work.check()
        cut = _separate(axes, coords, dividers, cut, first, min(first + POINTS_PER_PASS, stop))
    return cut


def _any_other_point(coords: Floats, start: int, stop: int, place: Floats, work: Work) -> Floats:
    for column, value in zip(coords[:, start:stop], place, strict=True):
        work.check()
        if (differs := column != value).any():
            return coords[:, start + differs.argmax()]
    return place


@kernel
def _best_start(axes: Axes, coords: Floats, start: int, stop: int, draws: Floats) -> Floats:
    count = min(stop - start, _SAMPLE)
    sample, squares = np.empty((len(axes), count)), np.empty(count)
    for point in range(count):
        for axis in range(len(axes)):
            sample[axis, point] = coords[axis, start + point * (stop - start) // count]
    best, least = np.empty((2, len(axes))), np.inf
    for attempt in range(len(draws)):
        first, pair = int(draws[attempt, 0] * count), np.empty((2, len(axes)))
        second = _draw_far_from(axes, sample, first, draws[attempt, 1], squares)
        for axis in range(len(axes)):
            pair[0, axis], pair[1, axis] = sample[axis, first], sample[axis, second]
        inertia = _iterate(axes, sample, 0, count, pair, _MAX_ITERATIONS)[2]
        if inertia < least:
            best, least = pair, inertia
    return best


@inline
def _draw_far_from(axes: Axes, sample: Floats, first: int, fraction: float, squares: Floats) -> int:
    """Draw a point in proportion to its squared distance, as k-means++ does."""
    total = 0.0
    for point in range(len(squares)):
        total += squared_distance(axes, sample, point, sample, first)
        squares[point] = total
    for point in range(len(squares)):
        if squares[point] > fraction * total:
            return point
    return first


@kernel
def _iterate(
    axes: Axes, coords: Floats, start: int, stop: int, pair: Floats, iterations: int
) -> tuple[Floats, Floats, float, bool]:
    """Update `pair`. Returns its previous value, the sums, the inertia and whether it converged."""
    dividers = np.empty((len(axes), 2))
    while True:
        for axis in range(len(axes)):
            dividers[axis, 0], dividers[axis, 1] = pair[0, axis], pair[1, axis]
        sums = zero_sums(2, len(axes))
        add_to_nearer(axes, coords, start, stop, dividers, 0, 1, sums)
        table = sum_lanes(sums)
        inertia, gain, shift, _ = update_centroids(table, pair)
        is_converged = shift <= _MIN_SHIFT * squared_distance(axes, dividers, 0, dividers, 1)
        iterations -= 1
        if is_converged or iterations == 0:
            return dividers, table, inertia - gain, is_converged


@kernel
def _separate(axes: Axes, coords: Floats, dividers: Floats, cut: int, start: int, stop: int) -> int:
    for point in span(start, stop):
        to_first = squared_distance(axes, coords, point, dividers, 0)
        if to_first <= squared_distance(axes, coords, point, dividers, 1):
            for axis in range(len(axes)):
                coords[axis, point], coords[axis, cut] = coords[axis, cut], coords[axis, point]
            cut += 1
    return cut


class Grouped(NamedTuple):
    """Cluster i has the columns from `bounds[i]` up to `bounds[i + 1]`."""

    coords: Floats
    rows: Indices
    bounds: list[int]


def group_by_cluster(tree: BoxTree, ids: Labels, k: int, work: Work) -> Grouped:
    """Sort the points by cluster with a counting sort, which keeps each cluster in tree order."""
    chunk = max(POINTS_PER_PASS, -(-len(ids) // 256))
    sizes = np.array(work.spread(lambda a, b: np.bincount(ids[a:b], minlength=k), len(ids), chunk))
    bounds = np.append(0, sizes.sum(axis=0).cumsum())
    places = bounds[:-1] + sizes.cumsum(axis=0) - sizes
    # Touch the memory in parallel first, or the first chunk would wait for every page fault.
    coords, rows = filled(tree.coords.shape, np.float64(0), work), np.empty_like(tree.rows)
    work.spread(_scatter_by_cluster, len(ids), chunk, tree, ids, places, chunk, coords, rows)
    return Grouped(coords, rows, bounds.tolist())


@kernel
def _scatter_by_cluster(
    tree: BoxTree,
    ids: Labels,
    places: Indices,
    chunk: int,
    coords: Floats,
    rows: Indices,
    start: int,
    stop: int,
) -> None:
    next_place = places[start // chunk]
    for point in span(start, stop):
        place = next_place[ids[point]]
        next_place[ids[point]] = place + 1
        rows[place] = tree.rows[point]
        for axis in range(len(tree.axes)):
            coords[axis, place] = tree.coords[axis, point]
