"""How well a mixture of each size fits a sample of the points."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from workbench.clustering.mixture.fitting import Fitter
from workbench.clustering.mixture.model import Covariance, Mixture
from workbench.core.arrays import Floats
from workbench.core.work import Work
from workbench.spatial.points import Points
from workbench.spatial.strays import sample_without_strays

_LEAST_SAMPLE = 2000
_SAMPLE_PER_COLUMN = 400
_ITERATIONS = 20
_TOLERANCE = 1e-3


def sample_size(points: Points) -> int:
    """More columns mean more parameters, which too few points could never justify."""
    return min(len(points), max(_LEAST_SAMPLE, _SAMPLE_PER_COLUMN * len(points.axes)))


def bic_at_each(
    sizes: Sequence[int], points: Points, covariance: Covariance, regularization: float, work: Work
) -> Floats:
    size = sample_size(points)
    sample = points.remember("mixture sample", lambda: sample_without_strays(points, size, work))
    fitter = Fitter(sample, covariance, regularization, work)

    def bic(k: int) -> float:
        start, previous = Mixture.of_nearest(fitter.setting, fitter.k_means(k, 0, work)), -np.inf
        for latest in islice(fitter.rounds(start, work), _ITERATIONS):
            if latest.log_likelihood - previous < _TOLERANCE:
                break
            previous = latest.log_likelihood
        return latest.mixture.bic(latest.log_likelihood, len(sample))

    known: dict[int, float] = points.remember("BIC", dict, (covariance, regularization))
    for k in sizes:
        if k not in known:
            known[k] = bic(k)
    return np.array([known[k] for k in sizes])
