"""The Gaussian mixture against scikit-learn's, from the same start."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import sklearn.mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin

import workbench as wb
from benchmarks.race import Outcome, Race, timed
from benchmarks.scans import Scans

_K = 16
_ITERATIONS = 20


def outcomes(scans: Scans) -> Iterator[Outcome]:
    xyz = scans.sweep
    start = xyz[np.random.default_rng(0).choice(len(xyz), _K, replace=False)]
    # The two regularise in different ways, so both do next to none.
    algorithm = wb.GaussianMixture(
        centers=start.tolist(), max_iter=_ITERATIONS, tol=0, regularization=1e-12
    )
    ours = timed(partial(wb.cluster, algorithm=algorithm), xyz.copy)

    # scikit-learn is handed the first Gaussians, and is not charged for them.
    nearest = pairwise_distances_argmin(xyz, start)
    groups = [xyz[nearest == center] for center in range(_K)]
    reference = sklearn.mixture.GaussianMixture(
        _K,
        tol=0,
        reg_covar=1e-12,
        max_iter=_ITERATIONS,
        init_params="random_from_data",
        weights_init=np.bincount(nearest) / len(xyz),
        means_init=[group.mean(axis=0) for group in groups],
        precisions_init=[np.linalg.inv(np.cov(group.T, bias=True)) for group in groups],
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        theirs = timed(reference.fit_predict, xyz.copy)

    difference = abs(ours.answer.metrics["log-likelihood"] - reference.score(xyz))
    agreement = adjusted_rand_score(theirs.answer, ours.answer.labels)
    check = f"log-likelihood within {difference:.0e}, adjusted Rand index {agreement:.4f}"
    is_right = difference < 1e-5 and agreement > 0.999
    yield Race(f"sweep, k {_K}", ours.seconds, "scikit-learn", theirs.seconds, 20, check, is_right)
