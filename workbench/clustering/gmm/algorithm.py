"""The Gaussian mixture.

How well a mixture of each size fits a sample of the points.

Outlines of a mixture's components.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.gmm.mixture import Covariance, Fitter, Mixture, Round
from workbench.clustering.kmeans.algorithm import Tolerance, check_centers
from workbench.clustering.kmeans.choosing_k import centers_for_strays
from workbench.core.arrays import Floats, Labels
from workbench.core.guide import Guide
from workbench.core.parameters import Count, Positions, Seed, parameter
from workbench.core.step import Lines, Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.points import Points
from workbench.spatial.strays import sample_without_strays

_MOST_COMPONENTS = 1000
_AUTOMATIC_SIZES = range(1, 13)
_PLOTTED_SIZES = (*_AUTOMATIC_SIZES, 14, 16, 20, 24, 32, 40, 50)
_LEAST_SAMPLE = 2000
_SAMPLE_PER_COLUMN = 400
_ITERATIONS = 20
_TOLERANCE = 1e-3
_DEVIATIONS = 2
_SEGMENTS = 48


class GaussianMixture(Algorithm):
    """Models the points as draws from k Gaussians, fitted by expectation maximisation.

    Each point takes its likeliest component, and the result's field `probability` says how likely
    that is. Columns that never change, such as z in flat data, are no part of the model.
    """

    command = "gmm"
    title = "Gaussian mixture"
    advice = (
        "Fits k ellipsoids, and says how sure each point is. "
        "Best for long, flat or overlapping groups."
    )
    metric = "log-likelihood"

    k: Annotated[int, Field(ge=1, le=_MOST_COMPONENTS)] | None = parameter(
        None, "Number of Gaussians", title="Components (k)", slider=(1, 50)
    )
    covariance: Covariance = parameter(
        "full", "Any ellipsoid (full), one along the axes (diagonal), or a ball", title="Shape"
    )
    centers: Positions | None = parameter(
        None, "Centres to start from, instead of those of k-means", title="Centres"
    )
    max_iter: Count = parameter(
        100, "Stop after this many iterations", title="Iteration limit", advanced=True
    )
    tol: Tolerance = parameter(
        1e-3,
        "Stop when the log-likelihood per point changes by less than this",
        title="Tolerance",
        advanced=True,
    )
    regularization: Annotated[float, Field(ge=1e-15, le=1)] = parameter(
        1e-6,
        "Share of the cloud's variance that is added to each component's, so that none collapses",
        title="Regularisation",
        advanced=True,
    )
    seed: Seed = parameter(0, "Another seed gives another k-means start", advanced=True)

    @model_validator(mode="after")
    def _check_centers(self) -> Self:
        check_centers(self.centers, self.k, _MOST_COMPONENTS)
        return self

    def resolved(self, points: Points, work: Work) -> Self:
        if self.k is not None:
            return self
        if self.centers:
            return self.replace(k=len(self.centers))
        scores = bic_at_each(_AUTOMATIC_SIZES, points, self.covariance, self.regularization, work)
        k = _AUTOMATIC_SIZES[int(scores.argmin())]
        return self.replace(k=k + centers_for_strays(points, k, 2, work))

    def guides(self, points: Points, work: Work) -> Iterator[Guide]:
        sizes = [k for k in _PLOTTED_SIZES if k <= len(points)]
        scores = bic_at_each(sizes, points, self.covariance, self.regularization, work)
        used = sample_size(points)
        source = f", on a sample of {used:,} points" if used < len(points) else ""
        yield Guide(
            "Bayesian information criterion",
            f"Choose its lowest point, or where it flattens: it weighs fit against k{source}.",
            "k",
            np.array(sizes, np.float64),
            {"BIC": scores},
        )

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        assert self.k is not None
        fitter = Fitter(points, self.covariance, self.regularization, work)
        start = np.array(self.centers) if self.centers else fitter.k_means(self.k, self.seed, work)
        nearest = Mixture.of_nearest(fitter.setting, start)
        source = "the given centres" if self.centers else "k-means"
        yield Step(
            f"Start from {source}: each point belongs wholly to the nearest of "
            f"{counted(len(start), 'centre')}, and a Gaussian is fitted to each group.",
            partial(_likeliest, fitter, nearest),
            centers=nearest.centers,
        )

        previous = -math.inf
        for number, (latest, refitted) in enumerate(pairwise(fitter.rounds(nearest, work)), 1):
            expectation = self._expectation(
                f"Iteration {number}, E step: each point is shared among the Gaussians by how "
                "likely each makes it. Pale points are in doubt.",
                fitter,
                latest,
            )
            yield expectation
            yield Step(
                f"Iteration {number}, M step: each Gaussian takes the mean and spread of its "
                "shares of the points. Outlines are at two standard deviations.",
                expectation.labelling,
                {self.metric: refitted.log_likelihood},
                refitted.mixture.centers,
                partial(outlines, refitted.mixture),
            )

            change, previous = abs(latest.log_likelihood - previous), latest.log_likelihood
            work.report(max(work.progress, number / self.max_iter, _progress(change, self.tol)))
            if change < self.tol or number == self.max_iter:
                how = "Settled after" if change < self.tol else "Stopped at the limit of"
                ending = f"{how} {counted(number, 'iteration')}"
                yield self._result(ending, fitter, refitted, len(points))
                return

    def _expectation(self, caption: str, fitter: Fitter, latest: Round) -> Step:
        mixture = latest.mixture
        return Step(
            caption,
            partial(_likeliest, fitter, mixture),
            {self.metric: latest.log_likelihood},
            mixture.centers,
            partial(outlines, mixture),
            highlight=partial(_doubt, fitter, mixture),
            nbytes=mixture.nbytes,
        )

    def _result(self, ending: str, fitter: Fitter, latest: Round, count: int) -> Step:
        mixture = latest.mixture
        step = self._expectation(
            f"{ending}: each point takes its likeliest Gaussian. "
            "Outlines are at two standard deviations.",
            fitter,
            latest,
        )
        return replace(
            step,
            metrics={**step.metrics, "BIC": mixture.bic(latest.log_likelihood, count)},
            highlight_meaning="uncertain points",
            fields=partial(_fields, fitter, mixture),
            predict=mixture.predict,
        )


def _likeliest(fitter: Fitter, mixture: Mixture, work: Work) -> Labels:
    return fitter.memberships(mixture, work).ids


def _doubt(fitter: Fitter, mixture: Mixture, work: Work) -> Floats:
    return 1 - fitter.memberships(mixture, work).probabilities


def _fields(fitter: Fitter, mixture: Mixture, work: Work) -> Mapping[str, Floats]:
    return {"probability": fitter.memberships(mixture, work).probabilities}


def _progress(change: float, tolerance: float) -> float:
    """Changes start at about 1, and shrink roughly geometrically."""
    return math.log(change) / math.log(tolerance) if 0 < tolerance < change < 1 else 0.0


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


def outlines(mixture: Mixture) -> Lines:
    """Over the first three columns: an ellipse in each plane of two principal axes."""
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
