"""FasterPAM (Schubert and Rousseeuw, 2021) on a weighted sample.

Each point in turn is tried in place of all medoids at once, and the first swap that helps is made.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.clustering.medoids.sample import Sample
from workbench.core.arrays import Floats, Indices
from workbench.core.jit import kernel
from workbench.core.work import Work

_DRAWS_PER_MEDOID = 4
_CANDIDATES_PER_CALL = 512
_ALL = -1
# Rounding must not swap equally good points back and forth.
_LEAST_GAIN = 1e-12


class Swapped(NamedTuple):
    medoids: Indices
    """Places in the sample."""
    loss: float
    nearest: Indices
    """For each point of the sample; valid until the next swap."""


class _Ranks(NamedTuple):
    """Row 0 is about each point's nearest medoid, and row 1 about its second nearest."""

    ids: Indices
    distances: Floats


def draw_medoids(sample: Sample, k: int, random: np.random.Generator, work: Work) -> Indices:
    """Each is the best of a few points drawn by distance. Fewer than `k` if all are taken."""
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


def swaps(sample: Sample, medoids: Indices, work: Work) -> Iterator[Swapped]:
    """The start, and the state after each swap until none lowers the loss."""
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
            tries, least_gain = min(untried, _CANDIDATES_PER_CALL), _LEAST_GAIN * loss
            candidate, replaced = _find_swap(
                sample, len(medoids), ranks, candidate, tries, least_gain
            )
            untried -= tries
        medoids = medoids.copy()
        medoids[replaced] = candidate


@kernel
def _rank(sample: Sample, medoids: Indices, replaced: int, ranks: _Ranks) -> float:
    """Bring `ranks` up to date with one replaced medoid, or with all, and return the loss."""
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
    sample: Sample, k: int, ranks: _Ranks, candidate: int, tries: int, least_gain: float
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
