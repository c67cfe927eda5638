"""The Gaussian mixture against mlpack's, which is faster than scikit-learn's."""

import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import mlpack
import numpy as np
from sklearn.exceptions import ConvergenceWarning

import workbench as wb
from benchmarks.race import Outcome, Race, timed
from benchmarks.scans import Scans
from workbench.core.arrays import Floats
from workbench.sklearn import GaussianMixture

_K = 16
_ITERATIONS = 20
_REGULARIZATION = 1e-12
"""The peer adds none."""


class _Fit(NamedTuple):
    seconds: float
    model: Any
    log_likelihood: float


def outcomes(scans: Scans) -> Iterator[Outcome]:
    xyz = scans.sweep
    # The peer cannot be given a start. We take its own, and it is not charged for finding that.
    # Its seed works only once in a process.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        start, theirs = pool.map(partial(_mlpack, xyz), (0, _ITERATIONS))
    model = start.model
    means = np.vstack([each["mean"] for each in model["dists"]])
    algorithm = wb.GaussianMixture(
        centers=means.tolist(), max_iter=_ITERATIONS, tol=0, regularization=_REGULARIZATION
    )
    ours = timed(lambda fresh: wb.cluster(fresh, algorithm).labels, xyz.copy)

    # `wb.cluster` takes only the means. The estimator runs the same EM from the whole start.
    same_start = GaussianMixture(
        _K,
        tol=0,
        reg_covar=_REGULARIZATION,
        max_iter=_ITERATIONS,
        weights_init=model["weights"].ravel(),
        means_init=means,
        precisions_init=[each["invCov"] for each in model["dists"]],
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        same_start.fit(xyz)
    difference = abs(same_start.score(xyz) - theirs.log_likelihood)
    check = f"log-likelihood within {difference:.0e}"
    seconds = theirs.seconds - start.seconds
    yield Race(f"sweep, k {_K}", ours.seconds, "mlpack", seconds, 40, check, difference < 1e-6)


def _mlpack(xyz: Floats, iterations: int) -> _Fit:
    """It counts its start as an iteration."""
    limits = {"max_iterations": iterations + 1, "kmeans_max_iterations": 10, "tolerance": 0.0}
    fresh, started = xyz.copy(), time.perf_counter()
    model = mlpack.gmm_train(input_=fresh, gaussians=_K, seed=1, **limits)["output_model"]
    seconds, parameters = time.perf_counter() - started, model.get_cpp_params()["GMM"]
    densities = mlpack.gmm_probability(input_=xyz.copy(), input_model=model)["output"]
    return _Fit(seconds, parameters, np.log(densities).mean())
