"""Expectation maximisation (Dempster, Laird and Rubin, 1977)."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.clustering.kmeans import KMeans
from workbench.clustering.mixture.expectation import Memberships, memberships, weigh_points
from workbench.clustering.mixture.model import Covariance, Mixture, Setting
from workbench.core.arrays import Floats
from workbench.core.work import Share, Work
from workbench.spatial.points import Points

_SAMPLE_FOR_SPREAD = 2000
_LEAST_SPREAD = 1e-100


class Round(NamedTuple):
    mixture: Mixture
    log_likelihood: float
    """Of `mixture`, per point."""


class Fitter:
    """Fits mixtures of one kind to one set of points."""

    def __init__(
        self, points: Points, covariance: Covariance, regularization: float, work: Work
    ) -> None:
        tree, varies = points.tree(work), points.low < points.high
        varies[0] |= not varies.any()
        self._points, self._rows = points, tree.rows
        # Flat data, the usual case with a constant column, needs no copy.
        leading = int(varies.sum())
        self._coords = tree.coords[:leading] if varies[:leading].all() else tree.coords[varies]
        spreads = points.remember("mixture spreads", lambda: _spreads(points))[varies]
        origin = np.where(varies, tree.origin, points.low)
        self.setting = Setting(origin, varies, covariance, regularization * spreads**2)

    def k_means(self, k: int, seed: int, work: Work) -> Floats:
        """Its centres: fewer than `k` if there are fewer distinct points."""
        (last,) = deque(KMeans(k=k, seed=seed).steps(self._points, Share(work, 0, 10)), maxlen=1)
        assert last.centers is not None
        return last.centers

    def rounds(self, nearest: Mixture, work: Work) -> Iterator[Round]:
        """Starts with a component fitted to each centre's points, and goes on for ever."""
        mixture = nearest.refitted(weigh_points(self._coords, nearest.densities, work))
        while True:
            moments = weigh_points(self._coords, mixture.densities, work)
            yield Round(mixture, moments.log_likelihood / len(self._rows))
            mixture = mixture.refitted(moments)

    def memberships(self, mixture: Mixture, work: Work) -> Memberships:
        return memberships(self._coords, self._rows, mixture.densities, work)


def _spreads(points: Points) -> Floats:
    """About the standard deviation along each axis, but unmoved by stray points."""
    sample = points.values[points.sample_rows(_SAMPLE_FOR_SPREAD)]
    low, high = np.quantile(sample, [0.02, 0.98], axis=0, method="nearest")
    widest = (high - low).max() or (points.high - points.low).max() or 1.0
    return np.maximum(np.where(low < high, high - low, widest) / 4, _LEAST_SPREAD)
