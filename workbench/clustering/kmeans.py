"""k-means."""

import math
from collections.abc import Generator, Iterator
from functools import partial
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.centroids.assignment import nearest_centers
from workbench.clustering.centroids.choosing_k import suggest_k
from workbench.clustering.centroids.lloyd import Iteration, lloyd
from workbench.clustering.centroids.starts import STARTS
from workbench.clustering.centroids.trail import Trail
from workbench.core.arrays import Floats
from workbench.core.labels import NOISE
from workbench.core.parameters import Count, ParameterError, Positions, Seed, parameter
from workbench.core.step import Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.points import Points
from workbench.spatial.tree import BoxTree

ClusterCount = Annotated[int, Field(ge=1, le=10_000)]
Tolerance = Annotated[float, Field(ge=0, le=1)]


class KMeans(Algorithm):
    """Places k centres so that the sum of squared distances to the nearest one is small.

    Each iteration looks only at the points near a border between clusters. With fewer than k
    distinct points, each of them becomes a cluster.
    """

    command = "kmeans"
    title = "k-means"
    advice = "Divides the cloud into k compact regions. Best for round groups of similar size."
    metric = "squared error"

    k: ClusterCount | None = parameter(
        None, "Number of clusters", title="Clusters (k)", slider=(1, 200)
    )
    init: Literal["k-means++", "random"] = parameter(
        "k-means++", "How the first centres are chosen", title="Start"
    )
    centers: Positions | None = parameter(
        None, "Centres to start from, instead of choosing them", title="Centres"
    )
    max_iter: Count = parameter(
        300, "Stop after this many iterations", title="Iteration limit", advanced=True
    )
    tol: Tolerance = parameter(
        1e-4,
        "Stop when the centres' squared moves add up to less than this share of the variance",
        title="Tolerance",
        advanced=True,
    )
    seed: Seed = parameter(0, "Another seed gives other random draws", advanced=True)

    @model_validator(mode="after")
    def _check_centers(self) -> Self:
        if self.centers and self.k not in (None, len(self.centers)):
            raise ParameterError("centers", f"{len(self.centers)} are given, but k is {self.k}")
        return self

    def resolved(self, points: Points, work: Work) -> Self:
        if self.k is not None:
            return self
        return self.replace(k=len(self.centers) if self.centers else suggest_k(points, work))

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        tree = points.tree(work)
        if self.centers:
            start = np.array(self.centers) - tree.origin
        else:
            start = yield from self._choose_start(points, work)

        trail = Trail(start + tree.origin)
        least_shift = self.tol and self.tol * _variance_without_strays(tree)
        first_shift, ending = 0.0, None
        for number, iteration in enumerate(lloyd(tree, start, work), start=1):
            if iteration.is_still:
                ending = (
                    f"Settled after {counted(number - 1, 'iteration')}: no centre needs to move."
                )
            labelling = partial(nearest_centers, tree, iteration.centers)
            caption = ending or f"Iteration {number}: each point joins its nearest centre."
            yield Step(
                caption, labelling, {self.metric: iteration.error}, trail.head, trail.so_far()
            )
            if ending:
                return

            trail.extend(iteration.moved + tree.origin)
            caption, metrics = (
                _describe_move(number, iteration),
                {self.metric: iteration.moved_error},
            )
            yield Step(caption, labelling, metrics, trail.head, trail.so_far())

            shift = iteration.shift
            first_shift = first_shift or shift
            work.report(max(work.progress, _progress(first_shift, shift, least_shift)))
            if shift <= least_shift and not iteration.reseeded:
                ending = f"Settled after {counted(number, 'iteration')}: the centres barely move."
            elif number == self.max_iter:
                ending = f"Stopped at the limit of {counted(number, 'iteration')}, still moving."

    def _choose_start(self, points: Points, work: Work) -> Generator[Step, None, Floats]:
        assert self.k is not None
        tree, start = points.tree(work), STARTS[self.init]
        chosen, shown = np.empty((2, self.k, len(points.axes)))
        count = 0
        for count, center in enumerate(
            start.centers(points, self.k, np.random.default_rng(self.seed), work), start=1
        ):
            chosen[count - 1], shown[count - 1] = center, center + tree.origin
            is_weighted = start.favours_far_points and count > 1
            yield Step(
                f"Centre {count} of {self.k} is {start.later if count > 1 else start.first}.",
                lambda _: np.full(len(points), NOISE, np.int32),
                centers=shown[:count],
                highlight=partial(_remoteness, points, chosen[: count - 1])
                if is_weighted
                else None,
            )
        return chosen[:count]


def _describe_move(number: int, iteration: Iteration) -> str:
    usual = math.sqrt(iteration.shift / len(iteration.centers))
    caption = f"each centre moves to the mean of its points, by about {usual:.2g}."
    if iteration.reseeded:
        lost = counted(iteration.reseeded, "centre")
        caption += f" {lost} had none, and went to the farthest point."
    return f"Iteration {number}: {caption}"


def _progress(first_shift: float, shift: float, least_shift: float) -> float:
    """Shifts shrink roughly geometrically."""
    if not 0 < least_shift < shift <= first_shift:
        return 0.0
    return math.log(first_shift / shift) / math.log(first_shift / least_shift)


def _variance_without_strays(tree: BoxTree) -> float:
    """Per axis. One far point would inflate the plain variance, and end the run at once."""
    sample = tree.coords[:, :: max(1, len(tree.rows) // 500)]
    offsets = sample - np.median(sample, axis=1, keepdims=True)
    squares = np.sort((offsets**2).sum(axis=0))
    return float(squares[: len(squares) * 49 // 50 or 1].mean()) / len(tree.axes)


def _remoteness(points: Points, centers: Floats, work: Work) -> Floats:
    """Each point's squared distance from the nearest centre, scaled to at most 1."""
    tree = points.tree(work)
    offsets = points.values - (centers + tree.origin)[nearest_centers(tree, centers, work)]
    squares = np.vecdot(offsets, offsets)
    usual_most = np.quantile(squares[:: max(1, len(squares) // 2000)], 0.97)
    return np.minimum(squares / (usual_most or 1.0), 1.0)  # type: ignore[no-any-return]
