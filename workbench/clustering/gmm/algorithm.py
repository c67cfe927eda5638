"""The Gaussian mixture: its parameters, its steps and its ellipsoids."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.gmm.choosing_k import icl_guide, suggest_components
from workbench.clustering.gmm.mixture import Covariance, EMFitter, EMIteration, Mixture
from workbench.clustering.kmeans.algorithm import Tolerance, check_centers
from workbench.core.guide import Guide
from workbench.core.parameters import Count, Positions, Seed, parameter
from workbench.core.pointwise import Pointwise, predicted
from workbench.core.step import Lines, Step
from workbench.core.textbook import Textbook
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.points import Points

_MAX_COMPONENTS = 1000
_DEVIATIONS = 2
_SEGMENTS = 48


class GaussianMixture(Algorithm):
    """A Gaussian mixture model (GMM) with k components, fitted by expectation maximisation (EM).

    For (N, D) points the result has (N,) labels and the (k, D) means as `centers`, and can
    `predict`. Each point takes its most probable component, and the field `probability` holds that
    responsibility. Constant columns, such as z in 2D data, are left out of the model. An iteration
    takes O(N k D²) time at worst (Dempster, Laird and Rubin, 1977).

    >>> wb.cluster([[1, 1], [1, 2], [2, 1], [9, 9]], wb.GaussianMixture(k=2)).labels.tolist()
    [0, 0, 0, 1]
    """

    command = "gmm"
    title = "Gaussian mixture"
    advice = "Gives each point a probability (GMM). Best for long, flat or overlapping groups."
    textbook = Textbook(
        "maximise Σ_{i} log Σ_{j} π_{j} N(x_{i} | μ_{j}, S_{j})",
        "Gaussian j has the weight π_{j}, the mean μ_{j} and the covariance S_{j}. Its "
        "responsibility for the point x_{i} is r_{ij}.",
        {
            "start": "fit a Gaussian to each k-means cluster",
            "repeat": "repeat until the likelihood stops rising:",
            "expect": "  E step: r_{ij} ∝ π_{j} N(x_{i} | μ_{j}, S_{j})",
            "maximise": "  M step: refit π_{j}, μ_{j}, S_{j} with weights r_{ij}",
            "label": "give each point the j with the highest r_{ij}",
        },
        "O(N k D^{2}) for each iteration, with N points and D features.",
    )
    metric = "log-likelihood"

    k: Annotated[int, Field(ge=1, le=_MAX_COMPONENTS)] | None = parameter(
        None, "Number of Gaussian components", title="Components (k)", slider=(1, 64)
    )
    covariance: Covariance = parameter(
        "full",
        "Each component is any ellipsoid (full), an axis-aligned ellipsoid (diagonal) or a "
        "sphere (spherical)",
        title="Covariance type",
    )
    centers: Positions | None = parameter(
        None, "Start from these means, instead of running k-means first", title="Means"
    )
    max_iter: Count = parameter(
        100, "Stop after this many EM iterations", title="Max iterations", advanced=True
    )
    tol: Tolerance = parameter(
        1e-3,
        "The run has converged when the log-likelihood per point changes by less than this",
        title="Tolerance",
        advanced=True,
    )
    regularization: Annotated[float, Field(ge=1e-15, le=1)] = parameter(
        1e-6,
        "Fraction of the cloud's variance that is added to each covariance, to keep it from "
        "becoming singular",
        title="Regularisation",
        advanced=True,
    )
    seed: Seed = parameter(0, "Seed of the k-means initialisation", advanced=True)

    @model_validator(mode="after")
    def _check_centers(self) -> Self:
        check_centers(self.centers, self.k, _MAX_COMPONENTS)
        return self

    def resolved(self, points: Points, work: Work) -> Self:
        if self.k is not None:
            return self
        if self.centers:
            return self.replace(k=len(self.centers))
        return self.replace(
            k=suggest_components(points, self.covariance, self.regularization, work)
        )

    def guides(self, points: Points, work: Work) -> Iterator[Guide]:
        yield icl_guide(points, self.covariance, self.regularization, work)

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        assert self.k is not None
        fitter = EMFitter(points, self.covariance, self.regularization, work)
        start = np.array(self.centers) if self.centers else fitter.k_means(self.k, self.seed, work)
        nearest = Mixture.of_nearest(fitter.setting, start)
        source = "the given means" if self.centers else "k-means"
        yield Step(
            f"Initialisation from {source}: each point joins the nearest of "
            f"{counted(len(start), 'centre')}, and a Gaussian is fitted to each group.",
            _most_probable(fitter, nearest),
            centers=nearest.centers,
            line="start",
        )

        previous = -math.inf
        for number, (latest, m_step) in enumerate(pairwise(fitter.iterations(nearest, work)), 1):
            expectation = self._expectation(
                f"Iteration {number}, E step: each point gets responsibilities, the probability "
                "that it belongs to each Gaussian. Pale points are uncertain.",
                fitter,
                latest,
            )
            yield expectation
            yield Step(
                f"Iteration {number}, M step: each Gaussian's weight, mean and covariance are "
                "refitted to the responsibilities. Ellipses show two standard deviations.",
                expectation.labelling,
                {self.metric: m_step.log_likelihood},
                m_step.mixture.centers,
                partial(ellipses, m_step.mixture),
                fitted=m_step.mixture.fitted,
                line="maximise",
            )

            change, previous = abs(latest.log_likelihood - previous), latest.log_likelihood
            work.report(max(work.progress, number / self.max_iter, _progress(change, self.tol)))
            if change < self.tol or number == self.max_iter:
                how = "Converged after" if change < self.tol else "Stopped at the limit of"
                ending = f"{how} {counted(number, 'iteration')}"
                yield self._result(ending, fitter, m_step, work)
                return

    def _expectation(self, caption: str, fitter: EMFitter, latest: EMIteration) -> Step:
        mixture = latest.mixture
        return Step(
            caption,
            _most_probable(fitter, mixture),
            {self.metric: latest.log_likelihood},
            mixture.centers,
            partial(ellipses, mixture),
            highlight=_uncertainty(fitter, mixture),
            fitted=mixture.fitted,
            line="expect",
            nbytes=mixture.nbytes,
        )

    def _result(self, ending: str, fitter: EMFitter, latest: EMIteration, work: Work) -> Step:
        mixture = latest.mixture
        ids, probabilities = fitter.memberships(mixture, work)
        step = self._expectation(
            f"{ending}: each point joins its most probable Gaussian. Ellipses show two standard "
            "deviations.",
            fitter,
            latest,
        )
        return replace(
            step,
            labelling=lambda _: ids,
            metrics={**step.metrics, "BIC": mixture.bic(latest.log_likelihood, len(ids))},
            highlight_meaning="uncertain points",
            fields=lambda _: {"probability": probabilities},
            nbytes=step.nbytes + ids.nbytes + probabilities.nbytes,
            predict=mixture.predict,
            line="label",
        )


def _most_probable(fitter: EMFitter, mixture: Mixture) -> Pointwise:
    return predicted(
        fitter.values, mixture.predict, lambda work: fitter.memberships(mixture, work).ids
    )


def _uncertainty(fitter: EMFitter, mixture: Mixture) -> Pointwise:
    return predicted(
        fitter.values,
        lambda values, work: 1 - mixture.memberships(values, work).probabilities,
        lambda work: 1 - fitter.memberships(mixture, work).probabilities,
    )


def _progress(change: float, tolerance: float) -> float:
    """Changes start at about 1, and shrink roughly geometrically."""
    return math.log(change) / math.log(tolerance) if 0 < tolerance < change < 1 else 0.0


def ellipses(mixture: Mixture) -> Lines:
    """Draw each covariance ellipsoid, over the first three columns, as its principal ellipses."""
    drawn = np.flatnonzero(mixture.setting.varies[:3])
    k, width = len(mixture.means), len(drawn)
    variances, directions = np.linalg.eigh(mixture.covariances[:, :width, :width])
    semi_axes = np.zeros((k, 3, len(mixture.setting.varies)))
    semi_axes[:, :width, drawn] = directions.mT * _DEVIATIONS * np.sqrt(abs(variances))[..., None]
    planes = [(0, 1), (0, 2), (1, 2)] if width == 3 else [(0, 1)]
    angles = np.linspace(0, 2 * np.pi, _SEGMENTS + 1)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    rings = mixture.centers[:, None, None] + circle @ semi_axes[:, planes]
    segments = np.stack([rings[:, :, :-1], rings[:, :, 1:]], axis=3)
    ids = np.repeat(np.arange(k, dtype=np.int32), len(planes) * _SEGMENTS)
    return Lines(segments.reshape(len(ids), 2, -1), ids)
