"""The parameters of a Gaussian mixture, the M step that refits them, and the EM loop."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from workbench.clustering.gmm.e_step import Densities, Memberships, Moments, e_step, memberships
from workbench.clustering.kmeans import KMeans
from workbench.core.arrays import Floats, Labels, Mask
from workbench.core.fitted import ByCluster, Fitted
from workbench.core.work import Share, Work
from workbench.spatial.points import Points

Covariance = Literal["full", "diagonal", "spherical"]

# A covariance is a difference of sums. Adding this fraction of those sums outweighs their rounding
# errors, so it stays positive definite even when an outlier stretches the component.
_ROUNDING = 1e-12
_MIN_COUNT = 1e-100
_SAMPLE_FOR_SPREAD = 2000
_MIN_SPREAD = 1e-100


@dataclass(frozen=True, eq=False)
class Setting:
    """The settings that stay the same throughout a fit."""

    origin: Floats
    varies: Mask
    """Whether each column varies. Constant ones are left out, as their density is infinite."""
    covariance: Covariance
    min_variances: Floats
    """The regularisation: it is added to the diagonal, so that no covariance becomes singular."""

    def local(self, values: Floats) -> Floats:
        """Convert (M, D) values to the mixture's own coordinates."""
        return (values - self.origin).compress(self.varies, axis=1)


@dataclass(frozen=True, eq=False)
class Mixture:
    """Means and covariances are over the varying axes, relative to the origin."""

    setting: Setting
    weights: Floats
    means: Floats
    covariances: Floats

    @classmethod
    def of_nearest(cls, setting: Setting, centers: Floats) -> Self:
        """Make equal components so narrow that each point belongs only to the nearest centre."""
        means = setting.local(centers)
        k, width = means.shape
        narrow = np.eye(width) * setting.min_variances.min() * _ROUNDING
        return cls(setting, np.full(k, 1 / k), means, np.tile(narrow, (k, 1, 1)))

    @cached_property
    def densities(self) -> Densities:
        roots = np.linalg.cholesky(self.covariances)
        log_volumes = np.log(math.sqrt(2 * math.pi) * np.linalg.diagonal(roots)).sum(axis=1)
        whiteners = np.linalg.inv(roots) * math.sqrt(0.5)
        is_diagonal = self.setting.covariance != "full"
        return Densities(self.means, whiteners, np.log(self.weights) - log_volumes, is_diagonal)

    @cached_property
    def centers(self) -> Floats:
        """The means, with every column and in the coordinates of the points."""
        centers = np.tile(self.setting.origin, (len(self.means), 1))
        centers[:, self.setting.varies] += self.means
        return centers

    @property
    def nbytes(self) -> int:
        return 2 * self.covariances.nbytes + self.means.nbytes

    def fitted(self) -> Fitted:
        """A constant column has no variance."""
        varies = self.setting.varies
        covariances = np.zeros((len(self.means), len(varies), len(varies)))
        covariances[:, np.outer(varies, varies)] = self.covariances.reshape(len(self.means), -1)
        return {
            "weights": ByCluster(self.weights),
            "means": ByCluster(self.centers, "position"),
            "covariances": ByCluster(covariances, "covariance"),
        }

    def m_step(self, moments: Moments) -> Self:
        """The M step. A component that is responsible for no point stays where it is."""
        counts = np.maximum(moments.counts, _MIN_COUNT)
        moves, products = (
            moments.offset_sums / counts[:, None],
            moments.products / counts[:, None, None],
        )
        identity = np.eye(moves.shape[1])
        covariances = products - moves[:, :, None] * moves[:, None, :]
        covariances += identity * (self.setting.min_variances + _ROUNDING * products)
        if self.setting.covariance == "diagonal":
            covariances *= identity
        elif self.setting.covariance == "spherical":
            covariances = identity * np.linalg.diagonal(covariances).mean(axis=1)[:, None, None]
        return type(self)(self.setting, counts / counts.sum(), self.means + moves, covariances)

    def bic(self, mean_log_likelihood: float, count: int) -> float:
        """The Bayesian information criterion (BIC) for `count` points. Lower is better."""
        k, width = self.means.shape
        shape = {"full": width * (width + 1) // 2, "diagonal": width, "spherical": 1}
        parameters = k * (1 + width + shape[self.setting.covariance]) - 1
        return float(parameters * math.log(count) - 2 * count * mean_log_likelihood)

    def memberships(self, values: Floats, work: Work) -> Memberships:
        coords = np.ascontiguousarray(self.setting.local(values).T)
        return memberships(coords, np.arange(len(values), dtype=np.int32), self.densities, work)

    def predict(self, values: Floats, work: Work) -> Labels:
        return self.memberships(values, work).ids


class EMIteration(NamedTuple):
    mixture: Mixture
    log_likelihood: float
    """The mean log-likelihood of the points under `mixture`."""


class EMFitter:
    """Fits mixtures of one kind to one set of points."""

    def __init__(
        self, points: Points, covariance: Covariance, regularization: float, work: Work
    ) -> None:
        tree, varies = points.tree(work), points.low < points.high
        varies[0] |= not varies.any()
        self._points, self._rows, self.values = points, tree.rows, points.values
        # 2D data, the usual case with a constant column, needs no copy.
        leading = int(varies.sum())
        self._coords = tree.coords[:leading] if varies[:leading].all() else tree.coords[varies]
        spreads = points.remember("mixture spreads", lambda: _spreads(points))[varies]
        origin = np.where(varies, tree.origin, points.low)
        self.setting = Setting(origin, varies, covariance, regularization * spreads**2)

    def k_means(self, k: int, seed: int, work: Work) -> Floats:
        """Return the k-means centroids: fewer than `k` if there are fewer distinct points."""
        (last,) = deque(KMeans(k=k, seed=seed).steps(self._points, Share(work, 0, 10)), maxlen=1)
        assert last.centers is not None
        return last.centers

    def iterations(self, nearest: Mixture, work: Work) -> Iterator[EMIteration]:
        """Alternate E and M steps, starting from the nearest-centre groups. The caller stops it."""
        first = nearest.m_step(e_step(self._coords, nearest.densities, work))
        return self.iterations_from(first, work)

    def iterations_from(self, mixture: Mixture, work: Work) -> Iterator[EMIteration]:
        while True:
            moments = e_step(self._coords, mixture.densities, work)
            yield EMIteration(mixture, moments.log_likelihood / len(self._rows))
            mixture = mixture.m_step(moments)

    def memberships(self, mixture: Mixture, work: Work) -> Memberships:
        return memberships(self._coords, self._rows, mixture.densities, work)


def _spreads(points: Points) -> Floats:
    """Estimate the standard deviation along each axis in a way that is robust to outliers."""
    sample = points.values[points.sample_rows(_SAMPLE_FOR_SPREAD)]
    low, high = np.quantile(sample, [0.02, 0.98], axis=0, method="nearest")
    widest = (high - low).max() or (points.high - points.low).max() or 1.0
    return np.maximum(np.where(low < high, high - low, widest) / 4, _MIN_SPREAD)
