"""A mixture of Gaussians, and the M step that refits it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from workbench.clustering.mixture.expectation import Densities, Moments, memberships
from workbench.core.arrays import Floats, Labels, Mask
from workbench.core.work import Work

Covariance = Literal["full", "diagonal", "spherical"]

# A covariance is a difference of sums. This share of those outweighs their rounding errors, and so
# keeps it positive definite even when a far point stretches the component.
_ROUNDING = 1e-12
_NOBODY = 1e-100


@dataclass(frozen=True, eq=False)
class Setting:
    """What stays the same throughout a fit."""

    origin: Floats
    varies: Mask
    """Per column. Constant ones are left out: their density would be infinite."""
    covariance: Covariance
    least_variances: Floats
    """Added along each varying axis, so that no component collapses."""

    def local(self, values: Floats) -> Floats:
        """(M, D) values as the mixture sees them."""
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
        """Equal components, so narrow that each point belongs wholly to the nearest centre."""
        means = setting.local(centers)
        k, width = means.shape
        narrow = np.eye(width) * setting.least_variances.min() * _ROUNDING
        return cls(setting, np.full(k, 1 / k), means, np.tile(narrow, (k, 1, 1)))

    @cached_property
    def densities(self) -> Densities:
        roots = np.linalg.cholesky(self.covariances)
        log_volumes = np.log(math.sqrt(2 * math.pi) * np.linalg.diagonal(roots)).sum(axis=1)
        whiteners = np.linalg.inv(roots) * math.sqrt(0.5)
        is_diagonal = self.setting.covariance != "full"
        return Densities(self.means, whiteners, np.log(self.weights) - log_volumes, is_diagonal)

    @property
    def centers(self) -> Floats:
        """The means, with every column and in the points' own frame."""
        centers = np.tile(self.setting.origin, (len(self.means), 1))
        centers[:, self.setting.varies] += self.means
        return centers

    @property
    def nbytes(self) -> int:
        return 2 * self.covariances.nbytes + self.means.nbytes

    def refitted(self, moments: Moments) -> Self:
        """The M step. A component with no share in any point stays where it is."""
        counts = np.maximum(moments.counts, _NOBODY)
        moves, products = moments.pulls / counts[:, None], moments.products / counts[:, None, None]
        identity = np.eye(moves.shape[1])
        covariances = products - moves[:, :, None] * moves[:, None, :]
        covariances += identity * (self.setting.least_variances + _ROUNDING * products)
        if self.setting.covariance == "diagonal":
            covariances *= identity
        elif self.setting.covariance == "spherical":
            covariances = identity * np.linalg.diagonal(covariances).mean(axis=1)[:, None, None]
        return type(self)(self.setting, counts / counts.sum(), self.means + moves, covariances)

    def bic(self, mean_log_likelihood: float, count: int) -> float:
        """Schwarz's Bayesian information criterion, for so many points; lower is better."""
        k, width = self.means.shape
        shape = {"full": width * (width + 1) // 2, "diagonal": width, "spherical": 1}
        parameters = k * (1 + width + shape[self.setting.covariance]) - 1
        return float(parameters * math.log(count) - 2 * count * mean_log_likelihood)

    def predict(self, values: Floats, work: Work) -> Labels:
        coords = np.ascontiguousarray(self.setting.local(values).T)
        return memberships(coords, np.arange(len(values), dtype=np.int32), self.densities, work).ids
