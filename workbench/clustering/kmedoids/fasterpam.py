"""The swap phase of k-medoids: FasterPAM (Schubert and Rousseeuw, 2021) on a weighted sample.

Each point in turn is tried in place of all medoids at once, and the first swap that helps is made.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.clustering.kmedoids.minkowski import distances_between
from workbench.core.arrays import Floats, Indices
from workbench.core.jit import kernel
from workbench.core.pointwise import POINTS_AT_ONCE, in_slices
from workbench.core.work import Work
from workbench.spatial.points import Points

_DRAWS_PER_MEDOID = 4
_CANDIDATES_PER_CALL = 512
_ALL = -1
# Rounding errors must not swap equally good points back and forth.
_MIN_GAIN = 1e-12


class WeightedSample(NamedTuple):
    rows: Indices
    """They are in random order, so that swaps are tried all over the cloud from the start."""
    weights: Floats
    """The number of points that each one represents."""
    distances: Floats
    """The distance matrix."""


def weighted_sample(points: Points, size: int, p: float, work: Work) -> WeightedSample:
    """Sample at most `size` points. A cloud that is no larger is taken whole."""
    if len(points) > size:
        rows, weights = _coreset(points, size, work)
    else:
        rows, weights = np.arange(len(points), dtype=np.int32), np.ones(len(points))
    order = np.random.default_rng(0).permutation(len(rows))
    distances = distances_between(points.values[rows[order]], p, work)
    return WeightedSample(rows[order], weights[order], distances)


def _coreset(points: Points, size: int, work: Work) -> tuple[Indices, Floats]:
    """Draw a lightweight coreset (Bachem et al., 2018), evenly spaced in tree order.

    Half of the probability goes by distance from the mean, which keeps small, far groups in it.
    """
    tree = points.tree(work)
    mean = tree.mean[0, :, None]
    remoteness = in_slices(
        len(points), lambda some: np.sqrt(np.square(tree.coords[:, some] - mean).sum(axis=0)), work
    )
    usual, running, total = remoteness.mean() or 1.0, np.empty_like(remoteness), 0.0
    for start, stop in work.in_turn(len(points), POINTS_AT_ONCE):
        running[start:stop] = total + (1 + remoteness[start:stop] / usual).cumsum()
        total = running[stop - 1]
    spacing = total / size
    drawn, times = np.unique(
        running.searchsorted((np.arange(size) + 0.5) * spacing), return_counts=True
    )
    return tree.rows[drawn], times * spacing / (1 + remoteness[drawn] / usual)


class Swapped(NamedTuple):
    medoids: Indices
    """Indices into the sample."""
    loss: float
    nearest: Indices
    """The nearest medoid of each point of the sample. It is valid until the next swap."""


class _Ranks(NamedTuple):
    """Row 0 is about each point's nearest medoid, and row 1 about its second nearest."""

    ids: Indices
    distances: Floats


def draw_medoids(
    sample: WeightedSample, k: int, random: np.random.Generator, work: Work
) -> Indices:
    """Initialise as greedy k-means++ does. Returns fewer than `k` if no point is left."""
    medoids: list[int] = []
    nearest, chances = np.full(len(sample.rows), np.inf), sample.weights
    while len(medoids) < k and chances.any():
        work.check()
        drawn = random.choice(len(chances), _DRAWS_PER_MEDOID, p=chances / chances.sum())
        outcomes = np.minimum(sample.distances[drawn], nearest)
        best = (outcomes * sample.weights).sum(axis=1).argmin()
        medoids.append(drawn[best])
        nearest, chances = outcomes[best], outcomes[best] * sample.weights
    return np.array(medoids, np.int32)


def swaps(sample: WeightedSample, medoids: Indices, work: Work) -> Iterator[Swapped]:
    """Yield the initial state, and the state after each swap, until no swap lowers the loss."""
    count = len(sample.rows)
    ranks = _Ranks(np.full((2, count), _ALL, np.int32), np.full((2, count), np.inf))
    candidate, replaced = 0, _ALL
    while True:
        loss = _rank(sample, medoids, replaced, ranks)
        yield Swapped(medoids, loss, ranks.ids[0])
        untried, replaced = count, _ALL
        while replaced == _ALL:
            if untried == 0:
                return
            work.check()
            tries, least_gain = min(untried, _CANDIDATES_PER_CALL), _MIN_GAIN * loss
            candidate, replaced = _find_swap(
                sample, len(medoids), ranks, candidate, tries, least_gain
            )
            untried -= tries
        medoids = medoids.copy()
        medoids[replaced] = candidate


@kernel
def _rank(sample: WeightedSample, medoids: Indices, replaced: int, ranks: _Ranks) -> float:
    """Update `ranks` for one replaced medoid, or for all of them, and return the loss."""
    ids, distances, loss = ranks.ids, ranks.distances, 0.0
    for point in range(len(sample.rows)):
        first, last = replaced, replaced + 1
        if replaced == ids[0, point] or replaced == ids[1, point]:
            first, last = 0, len(medoids)
            distances[0, point] = distances[1, point] = np.inf
        for medoid in range(first, last):
            distance = sample.distances[medoids[medoid], point]
            if distance < distances[0, point]:
                ids[1, point], distances[1, point] = ids[0, point], distances[0, point]
                ids[0, point], distances[0, point] = medoid, distance
            elif distance < distances[1, point]:
                ids[1, point], distances[1, point] = medoid, distance
        loss += sample.weights[point] * distances[0, point]
    return loss


@kernel
def _find_swap(
    sample: WeightedSample, k: int, ranks: _Ranks, candidate: int, tries: int, least_gain: float
) -> tuple[int, int]:
    """Try the candidates after this one. Returns the last tried, and the medoid it replaces."""
    count, removal_costs = len(sample.rows), np.empty(k)
    for _ in range(tries):
        candidate, gain = (candidate + 1) % count, 0.0
        for medoid in range(k):
            removal_costs[medoid] = 0.0
        for point in range(count):
            distance, weight = sample.distances[candidate, point], sample.weights[point]
            with_both = min(distance, ranks.distances[0, point])
            gain += weight * (ranks.distances[0, point] - with_both)
            without_own = min(distance, ranks.distances[1, point])
            removal_costs[np.uint32(ranks.ids[0, point])] += weight * (without_own - with_both)
        cheapest = 0
        for medoid in range(k):
            if removal_costs[medoid] < removal_costs[cheapest]:
                cheapest = medoid
        if gain - removal_costs[cheapest] > least_gain:
            return candidate, cheapest
    return candidate, _ALL
