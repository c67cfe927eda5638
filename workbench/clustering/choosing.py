"""Chooses an algorithm for points of no known kind, by a measure of each one's result.

The candidates run on one sample. DBSCAN and HDBSCAN share its spanning tree. The Gaussian mixture
costs most, so it runs only if they find no clear gaps, and never on a scan, whose surfaces it would
cut into slices.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.dbscan import DBSCAN
from workbench.clustering.gmm import GaussianMixture
from workbench.clustering.hdbscan import HDBSCAN
from workbench.clustering.kmeans import KMeans
from workbench.clustering.sample import copies, dimension, is_scan, shared_sample
from workbench.clustering.separation import Density, Separation
from workbench.core.arrays import Floats, Labels
from workbench.core.wording import rounded
from workbench.core.work import Share, Work
from workbench.spatial.points import Points

# Thin shapes fall apart with more, and noise connects clusters with fewer.
_MIN_SAMPLES = 6
_MOST_FOR_DBSCAN, _MOST_FOR_HDBSCAN = 30, 15
_SMALLEST_CLUSTER, _SMALLEST_SHARE = 10, 0.03
# Any division of a single blob or of uniform noise scores less than this.
_CHANCE = 0.04
_CLEAR = 0.8
# HDBSCAN is several times slower than the others, so it does not win a near tie.
_HANDICAP = 0.97
_CHAIN_LENGTH, _CHAIN_ELONGATION = 6, 2.5

# Fewer points in a volume seem to have fewer dimensions than they do.
_SMALLEST_SCAN = 1000
_LARGEST_SCAN_FOR_HDBSCAN = 2_000_000
_MOST_NOISE_IN_A_SCAN = 0.2
# With more objects, the radius that suits a sample merges those that are near each other.
_MOST_OBJECTS = 16


class Choice(NamedTuple):
    algorithm: Algorithm
    """It is resolved for the whole cloud."""
    reason: str
    """A clause that can follow "as", for a one-line message."""
    alternatives: tuple[Algorithm, ...]
    """The runners-up, best first. Some may still have automatic parameters."""


class _Candidate(NamedTuple):
    algorithm: Algorithm
    """For the whole cloud."""
    reason: str
    separation: Separation
    """Of the result for the sample."""
    merit: float


def choose_algorithm(points: Points, work: Work) -> Choice:
    return points.remember("choice", lambda: _Comparison(points, work).choose())


class _Comparison:
    def __init__(self, points: Points, work: Work) -> None:
        self._points, self._work = points, Share(work, 0, 10)
        self._sample = shared_sample(points, work)
        self._density, self._copies = Density(self._sample, work), copies(points, work)
        distinct = len(points) / self._copies
        self._ratio = max(distinct / len(self._sample), 1)
        self._is_scan = distinct >= _SMALLEST_SCAN and is_scan(points, work)

    def choose(self) -> Choice:
        dbscan, hdbscan = self._dbscan(), self._hdbscan()
        if self._is_scan:
            return self._for_scan(dbscan, hdbscan)
        candidates, gaps, levels = [dbscan, hdbscan], dbscan.separation, hdbscan.separation
        if gaps.cluster_count != levels.cluster_count or max(gaps.clarity, levels.clarity) < _CLEAR:
            candidates.append(self._mixture())
        best, *rest = sorted(candidates, key=lambda each: each.merit, reverse=True)
        others = tuple(each.algorithm for each in rest)
        if best.merit < _CHANCE:
            reason = "no gap or sparse area divides the points"
            return Choice(KMeans(k=1), reason, (best.algorithm, *others))
        return Choice(best.algorithm, best.reason, (*others, KMeans()))

    def _for_scan(self, dbscan: _Candidate, hdbscan: _Candidate) -> Choice:
        """A sample of a scan hides its narrow gaps, which DBSCAN's own radius still finds."""
        eligible = [dbscan] if dbscan.separation.cluster_count <= _MOST_OBJECTS else []
        if (
            hdbscan.separation.noise_share <= _MOST_NOISE_IN_A_SCAN
            and len(self._points) <= _LARGEST_SCAN_FOR_HDBSCAN
        ):
            eligible.append(hdbscan)
        best = max(eligible, key=lambda each: each.merit, default=None)
        if best is None or best.merit < _CHANCE:
            fine = DBSCAN().resolved(self._points, self._work)
            return Choice(fine, "no wide gaps divide the scan", (hdbscan.algorithm,))
        other = hdbscan if best is dbscan else dbscan
        return Choice(best.algorithm, best.reason, (other.algorithm,))

    def _dbscan(self) -> _Candidate:
        tried = DBSCAN(min_samples=_MIN_SAMPLES).resolved(self._sample, self._work)
        assert tried.eps is not None
        # The whole cloud has the same density with more neighbours in the same radius. Very many
        # are slow to count, so then the radius shrinks instead.
        wanted = _MIN_SAMPLES * self._ratio
        min_samples = min(round(wanted), _MOST_FOR_DBSCAN)
        scale = min(min_samples / wanted, 1) ** (1 / dimension(self._sample, self._work))
        whole = DBSCAN(eps=rounded(tried.eps * scale), min_samples=min_samples * self._copies)
        return self._candidate(whole, "gaps separate the clusters", self._ids(tried))

    def _hdbscan(self) -> _Candidate:
        share = 0 if self._is_scan else _SMALLEST_SHARE  # An object can be a tiny part of a scan.
        size = max(_SMALLEST_CLUSTER, round(share * len(self._sample)))
        ids = self._ids(HDBSCAN(min_cluster_size=size, min_samples=_MIN_SAMPLES))
        min_samples = min(round(_MIN_SAMPLES * self._ratio), _MOST_FOR_HDBSCAN)
        whole = HDBSCAN(
            min_cluster_size=round(size * self._ratio) * self._copies,
            min_samples=min_samples * self._copies,
        )
        return self._candidate(whole, "the clusters differ in density", ids, _HANDICAP)

    def _mixture(self) -> _Candidate:
        distinct = self._sample if self._copies > 1 else self._points
        mixture = GaussianMixture().resolved(distinct, self._work)
        ids = self._ids(mixture)
        weight = 0 if _is_chain(self._sample.values, ids) else 1
        return self._candidate(mixture, "the clusters are compact and touch", ids, weight)

    def _ids(self, algorithm: Algorithm) -> Labels:
        (last,) = deque(algorithm.steps(self._sample, self._work), maxlen=1)
        return last.labelling(self._work)

    def _candidate(
        self, algorithm: Algorithm, reason: str, ids: Labels, weight: float = 1
    ) -> _Candidate:
        separation = self._density.separation(ids)
        return _Candidate(algorithm, reason, separation, weight * separation.score)


def _is_chain(values: Floats, ids: Labels) -> bool:
    """Whether these are many long, thin clusters, which is how a mixture traces curves.

    Their borders are so short that they often lie in a sparse spot by chance.
    """
    large = np.flatnonzero(np.bincount(ids) > values.shape[1])
    if len(large) < _CHAIN_LENGTH:
        return False
    variances = np.linalg.eigvalsh([np.cov(values[ids == each].T) for each in large])
    return bool(np.mean(variances[:, -1] > _CHAIN_ELONGATION**2 * variances[:, -2]) > 0.5)
