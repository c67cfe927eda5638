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
from workbench.clustering.sample import dimension, is_scan, shared_sample
from workbench.clustering.separation import Density, Separation
from workbench.core.wording import rounded
from workbench.core.work import Share, Work
from workbench.spatial.points import Points

# Thin shapes fall apart with more, and noise connects clusters with fewer.
_MIN_SAMPLES = 6
_MOST_MIN_SAMPLES, _MIN_SAMPLES_OF_HDBSCAN = 30, 15
_SMALLEST_CLUSTER, _SMALLEST_SHARE = 10, 0.01
# Any division of a single blob or of uniform noise scores less than this.
_CHANCE = 0.035
_CLEAR = 0.8
# HDBSCAN is several times slower than the others, so it does not win a near tie.
_HANDICAP = 0.97
_MOST_FOR_HDBSCAN = 2_000_000
_MOST_NOISE = 0.2
# With fewer points for each object, the radius of a sample merges objects that are near each other.
_POINTS_PER_OBJECT = 300


class Choice(NamedTuple):
    algorithm: Algorithm
    """It is resolved for the whole cloud."""
    reason: str
    """A clause that can follow "because", for a one-line message."""
    alternatives: tuple[Algorithm, ...]
    """The resolved runners-up, best first."""


class _Candidate(NamedTuple):
    algorithm: Algorithm
    """For the whole cloud."""
    reason: str
    separation: Separation
    """Of the result for the sample."""

    @property
    def merit(self) -> float:
        return self.separation.score * (_HANDICAP if isinstance(self.algorithm, HDBSCAN) else 1)


def choose_algorithm(points: Points, work: Work) -> Choice:
    return points.remember("choice", lambda: _Contest(points, work).choose())


class _Contest:
    def __init__(self, points: Points, work: Work) -> None:
        self._points, self._work = points, Share(work, 0, 10)
        self._sample = shared_sample(points, work)
        self._density, self._ratio = Density(self._sample, work), len(points) / len(self._sample)
        self._is_scan = self._ratio > 1 and is_scan(points, work)
        # More neighbours in the same radius mean the same density, but very many are slow.
        self._min_samples = min(round(_MIN_SAMPLES * self._ratio), _MOST_MIN_SAMPLES)

    def choose(self) -> Choice:
        dbscan, hdbscan = self._dbscan(), self._hdbscan()
        if self._is_scan:
            return self._for_scan(dbscan, hdbscan)
        gaps, levels = dbscan.separation, hdbscan.separation
        if (
            gaps.cluster_count == levels.cluster_count
            and max(gaps.clarity, levels.clarity) >= _CLEAR
        ):
            return self._best_of(dbscan, hdbscan)
        return self._best_of(dbscan, self._mixture(), hdbscan)

    def _best_of(self, *candidates: _Candidate) -> Choice:
        best, *rest = sorted(candidates, key=lambda each: each.merit, reverse=True)
        others = tuple(each.algorithm for each in rest)
        if best.separation.score < _CHANCE:
            reason = "no gap or sparse area divides the points"
            return Choice(KMeans(k=1), reason, (best.algorithm, *others))
        k_means = KMeans(k=best.separation.cluster_count)
        return Choice(best.algorithm, best.reason, (*others, k_means))

    def _for_scan(self, dbscan: _Candidate, hdbscan: _Candidate) -> Choice:
        """A sample of a scan hides its narrow gaps, which the radius at the knee still finds."""
        fine = DBSCAN().resolved(self._points, self._work)
        eligible = []
        if dbscan.separation.cluster_count * _POINTS_PER_OBJECT <= len(self._sample):
            eligible.append(dbscan)
        if hdbscan.separation.noise_share <= _MOST_NOISE and len(self._points) <= _MOST_FOR_HDBSCAN:
            eligible.append(hdbscan)
        best = max(eligible, key=lambda each: each.merit, default=None)
        if best is None or best.merit < _CHANCE:
            reason = "only narrow gaps separate the surfaces"
            return Choice(fine, reason, (hdbscan.algorithm, dbscan.algorithm))
        other = hdbscan if best is dbscan else dbscan
        return Choice(best.algorithm, best.reason, (fine, other.algorithm))

    def _dbscan(self) -> _Candidate:
        tried = DBSCAN(min_samples=_MIN_SAMPLES).resolved(self._sample, self._work)
        assert tried.eps is not None
        # The radius shrinks to keep the density, except in a scan, where it must span occlusions.
        shortfall = min(self._min_samples / (_MIN_SAMPLES * self._ratio), 1)
        scale = 1 if self._is_scan else shortfall ** (1 / dimension(self._sample, self._work))
        whole = DBSCAN(eps=rounded(tried.eps * scale), min_samples=self._min_samples)
        return _Candidate(whole, "gaps separate the clusters", self._measure(tried))

    def _hdbscan(self) -> _Candidate:
        # An object can be a tiny share of a scan.
        share = 0 if self._is_scan else _SMALLEST_SHARE
        size = max(_SMALLEST_CLUSTER, round(share * len(self._sample)))
        min_samples = min(self._min_samples, _MIN_SAMPLES_OF_HDBSCAN)
        whole = HDBSCAN(min_cluster_size=round(size * self._ratio), min_samples=min_samples)
        tried = HDBSCAN(min_cluster_size=size, min_samples=_MIN_SAMPLES)
        return _Candidate(whole, "the clusters differ in density", self._measure(tried))

    def _mixture(self) -> _Candidate:
        mixture = GaussianMixture().resolved(self._points, self._work)
        return _Candidate(mixture, "the clusters are compact and touch", self._measure(mixture))

    def _measure(self, algorithm: Algorithm) -> Separation:
        (last,) = deque(algorithm.steps(self._sample, self._work), maxlen=1)
        return self._density.separation(last.labelling(self._work))
