"""The Gaussian mixture, with scikit-learn's initialisation and regularisation."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import RandomState
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture._gaussian_mixture import _compute_precision_cholesky
from sklearn.utils._array_api import get_namespace

from workbench.clustering.gmm.mixture import Covariance, EMFitter, EMIteration, Mixture
from workbench.core.arrays import AnyArray, Floats
from workbench.core.work import Work
from workbench.sklearn.fallback import padded_like, require, require_parameters, try_fit
from workbench.sklearn.kmeans import min_shift_of, plus_plus, run_lloyd
from workbench.spatial.points import Points

_COVARIANCES: dict[str, Covariance] = {"full": "full", "diag": "diagonal", "spherical": "spherical"}
_KMEANS_ITERATIONS, _KMEANS_TOLERANCE = 300, 1e-4
_EMPTY = 1e-12


class _Run(NamedTuple):
    mixture: Mixture
    lower_bounds: list[float]
    is_converged: bool


class GaussianMixture(mixture.GaussianMixture):
    """`sklearn.mixture.GaussianMixture`, which never stores the responsibilities of all points."""

    def fit(self, X: Any, y: object = None) -> Self:
        if not try_fit(self, self._fit_points, X):
            super().fit_predict(X, y)
        return self

    def fit_predict(self, X: Any, y: object = None) -> AnyArray:
        labels: list[AnyArray] = []

        def fit(table: AnyArray, points: Points, random: RandomState) -> None:
            labels.append(self._fit_points(table, points, random).predict(points.values, Work()))

        if try_fit(self, fit, X):
            return labels[0].astype(np.intp)
        return np.asarray(super().fit_predict(X, y))

    def _fit_points(self, table: AnyArray, points: Points, random: RandomState) -> Mixture:
        require_parameters(self, {"covariance_type": (*_COVARIANCES,), "warm_start": (False,)})
        require(self.reg_covar > 0 and self.max_iter > 0, "reg_covar or max_iter is 0")
        require(len(table) > self.n_components, "there are no more points than components")
        columns = table.shape[1]
        require((points.low < points.high)[:columns].all(), "a column is constant")
        self._check_parameters(table, xp=get_namespace(table)[0])

        fitter = EMFitter(points, _COVARIANCES[self.covariance_type], 1.0, Work())
        runs = [self._run(self._start(table, points, fitter, random)) for _ in range(self.n_init)]
        best = max(runs, key=lambda run: run.lower_bounds[-1])
        self._keep(best.mixture, table)
        self.converged_, self.lower_bounds_ = best.is_converged, best.lower_bounds
        self.n_iter_, self.lower_bound_ = len(best.lower_bounds), best.lower_bounds[-1]
        if not self.converged_:
            warnings.warn(
                "Best performing initialization did not converge. Increase max_iter or tol.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return best.mixture

    def _start(
        self, table: AnyArray, points: Points, fitter: EMFitter, random: RandomState
    ) -> Iterator[EMIteration]:
        columns, work = table.shape[1], Work()
        setting = replace(fitter.setting, min_variances=np.full(columns, float(self.reg_covar)))
        given = self.weights_init, self.means_init, self.precisions_init
        if self.init_params == "kmeans" and all(each is None for each in given):
            start = plus_plus(table, points, self.n_components, random)
            min_shift = min_shift_of(points, columns, _KMEANS_TOLERANCE)
            centers = run_lloyd(points, start, _KMEANS_ITERATIONS, min_shift).centers
            nearest = Mixture.of_nearest(fitter.setting, padded_like(points, centers))
            return fitter.iterations(replace(nearest, setting=setting), work)
        self._initialize_parameters(table, random)
        require(self.weights_.min() > 0, "a component is empty")
        roots = np.asarray(self.precisions_cholesky_, np.float64)
        if roots.ndim < 3:
            roots = roots.reshape(len(roots), -1, 1) * np.eye(columns)
        means = setting.local(padded_like(points, self.means_))
        weights = np.asarray(self.weights_, np.float64)
        covariances = np.asarray(np.linalg.inv(roots @ roots.mT), np.float64)
        return fitter.iterations_from(Mixture(setting, weights, means, covariances), work)

    def _run(self, iterations: Iterator[EMIteration]) -> _Run:
        bounds, latest = [-np.inf], next(iterations)
        is_converged = False
        while not is_converged and len(bounds) <= self.max_iter:
            bounds.append(latest.log_likelihood)
            is_converged, latest = abs(bounds[-1] - bounds[-2]) < self.tol, next(iterations)
            # scikit-learn moves an empty component to the origin.
            require(latest.mixture.weights.min() > _EMPTY, "a component is empty")
        return _Run(latest.mixture, bounds[1:], bool(is_converged))

    def _keep(self, fitted: Mixture, table: AnyArray) -> None:
        covariances: Floats = fitted.covariances
        if self.covariance_type != "full":
            variances = np.linalg.diagonal(covariances)
            covariances = variances if self.covariance_type == "diag" else variances[:, 0]
        roots = _compute_precision_cholesky(covariances, self.covariance_type)
        parameters = fitted.weights, fitted.centers[:, : table.shape[1]], covariances, roots
        self._set_parameters([np.array(each, table.dtype) for each in parameters])
