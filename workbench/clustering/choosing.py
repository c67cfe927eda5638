"""Chooses an algorithm for points of no known kind, by a measure of each one's result.

The candidates run on one sample. DBSCAN and HDBSCAN share its spanning tree, and the Gaussian
mixture, which costs most, runs only if they find no clear gaps.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.dbscan import DBSCAN
from workbench.clustering.gmm import GaussianMixture
from workbench.clustering.hdbscan import HDBSCAN
from workbench.clustering.kmeans import KMeans
from workbench.clustering.sample import is_scan, shared_sample
from workbench.clustering.separation import Density, Separation
from workbench.core.work import Share, Work
from workbench.spatial.points import Points

# Thin shapes fall apart with more, and noise connects clusters with fewer.
_MIN_SAMPLES = 6
_MOST_MIN_SAMPLES = 30
_SMALLEST_CLUSTER, _SMALLEST_SHARE = 10, 0.01
# Any division of a single blob or of uniform noise scores less than this.
_CHANCE = 0.035
_CLEAR = 0.8
# A slower algorithm must be better by this factor.
_ADVANTAGE = 1.03


class Choice(NamedTuple):
    algorithm: Algorithm
    """It is resolved for the whole cloud."""
    reason: str
    """A clause that can follow "because", for a one-line message."""
    alternatives: tuple[Algorithm, ...]
    """The resolved runners-up, best first."""


class _Candidate(NamedTuple):
    algorithm: Algorithm
    reason: str
    separation: Separation


def choose_algorithm(points: Points, work: Work) -> Choice:
    return points.remember("choice", lambda: _choose(points, work))


def _choose(points: Points, work: Work) -> Choice:
    sample = shared_sample(points, work)
    density, ratio = Density(sample, work), len(points) / len(sample)

    def measured(algorithm: Algorithm) -> Separation:
        (last,) = deque(algorithm.steps(sample, Share(work, 0, 10)), maxlen=1)
        return density.separation(last.labelling(work))

    # As many more points in the same radius mean the same density in the whole cloud.
    dbscan, min_samples = (
        DBSCAN(min_samples=_MIN_SAMPLES).resolved(sample, work),
        round(_MIN_SAMPLES * ratio),
    )
    by_gaps = _Candidate(
        dbscan.replace(min_samples=min_samples), "gaps separate the clusters", measured(dbscan)
    )
    size = max(_SMALLEST_CLUSTER, round(_SMALLEST_SHARE * len(sample)))
    by_levels = _Candidate(
        HDBSCAN(
            min_cluster_size=round(size * ratio), min_samples=min(min_samples, _MOST_MIN_SAMPLES)
        ),
        "the clusters differ in density",
        measured(HDBSCAN(min_cluster_size=size, min_samples=_MIN_SAMPLES)),
    )
    candidates = [by_gaps, by_levels]
    count = by_levels.separation.cluster_count
    if (
        by_gaps.separation.cluster_count != count
        or max(c.separation.clarity for c in candidates) < _CLEAR
    ):
        mixture = GaussianMixture().resolved(sample, work)
        candidates.append(
            _Candidate(mixture, "the clusters are compact and touch", measured(mixture))
        )
    scores = [each.separation.score / _ADVANTAGE**place for place, each in enumerate(candidates)]
    ranked = [candidates[place] for place in np.argsort(np.negative(scores), kind="stable")]
    algorithms = [each.algorithm for each in ranked]
    if max(scores) < _CHANCE:
        return Choice(KMeans(k=1), "no gap or sparse area divides the points", tuple(algorithms))
    return Choice(
        algorithms[0],
        ranked[0].reason,
        (*algorithms[1:], KMeans(k=ranked[0].separation.cluster_count)),
    )
