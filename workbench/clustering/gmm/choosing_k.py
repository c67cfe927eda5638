"""Chooses the number of components on a sample, by the integrated completed likelihood (ICL).

The ICL is the Bayesian information criterion (BIC) plus a penalty for points that no component
owns clearly (Biernacki, Celeux and Govaert, 2000). The BIC alone would cover one cluster that is
not Gaussian with several overlapping components.
"""

from itertools import islice

import numpy as np

from workbench.clustering.gmm.mixture import Covariance, EMFitter, Mixture
from workbench.clustering.kmeans.choosing_k import (
    LARGEST_K,
    best_trial,
    centroids_for_outliers,
    trials_by_k,
)
from workbench.clustering.sample import source_of_curve
from workbench.core.guide import Guide
from workbench.core.work import Work
from workbench.spatial.points import Points, sample_without_outliers

_FIRST_SIZES = (1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, LARGEST_K)
_MIN_SAMPLE = 4000
_SAMPLE_PER_COLUMN = 400
_ITERATIONS = 20
_TOLERANCE = 1e-3


def suggest_components(
    points: Points, covariance: Covariance, regularization: float, work: Work
) -> int:
    """A k for the clusters and any far outliers."""
    scores = _icl_by_k(points, covariance, regularization, work)
    return _lowest(scores) + centroids_for_outliers(points, _lowest(scores), 2, work)


def icl_guide(points: Points, covariance: Covariance, regularization: float, work: Work) -> Guide:
    scores = _icl_by_k(points, covariance, regularization, work)
    extra = suggest_components(points, covariance, regularization, work) - _lowest(scores)
    sizes, values = np.array(sorted(scores.items()), np.float64).T
    return Guide(
        "Information criterion",
        "Choose the k where the ICL is lowest. It is the BIC plus a penalty for overlap."
        + source_of_curve(points, _sample_size(points), extra),
        "k",
        sizes + extra,
        {"ICL": values},
    )


def _lowest(scores: dict[int, float]) -> int:
    return min(sorted(scores), key=scores.__getitem__)


def _sample_size(points: Points) -> int:
    """More columns mean more parameters, which need more points to estimate."""
    return max(_MIN_SAMPLE, _SAMPLE_PER_COLUMN * len(points.axes))


def _icl_by_k(
    points: Points, covariance: Covariance, regularization: float, work: Work
) -> dict[int, float]:
    """Try k in growing steps until it is well past the best, and then close in on the best."""

    def search() -> dict[int, float]:
        sample = sample_without_outliers(points, _sample_size(points), work)
        fitter, starts = (
            EMFitter(sample, covariance, regularization, work),
            trials_by_k(points, work),
        )

        def icl(k: int) -> float:
            start, previous = Mixture.of_nearest(fitter.setting, starts[k].centers), -np.inf
            for latest in islice(fitter.iterations(start, work), _ITERATIONS):
                if latest.log_likelihood - previous < _TOLERANCE:
                    break
                previous = latest.log_likelihood
            doubt = -np.log(fitter.memberships(latest.mixture, work).probabilities).sum()
            return latest.mixture.bic(latest.log_likelihood, len(sample)) + 2 * float(doubt)

        # With many clusters the curve is flat until it dips near the right k, which steps may miss.
        hint = len(best_trial(points, work).centers)
        scores = {hint: icl(hint)}
        for k in _FIRST_SIZES:
            if k in starts and k != hint and k <= 2 * _lowest(scores) + 8:
                scores[k] = icl(k)
        while True:
            best = _lowest(scores)
            below = max((k for k in scores if k < best), default=best)
            above = min((k for k in scores if k > best), default=best)
            if not (untried := {(below + best) // 2, (best + above) // 2} - set(scores)):
                return scores
            scores |= {k: icl(k) for k in untried}

    return points.remember("ICL", search, (covariance, regularization))
