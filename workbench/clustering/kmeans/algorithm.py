"""k-means clustering: its parameters, and one run from each initialisation."""

from collections.abc import Iterator, Sized
from functools import partial
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.kmeans.assignment import INERTIA
from workbench.clustering.kmeans.choosing_k import silhouette_guides, suggest_k
from workbench.clustering.kmeans.initialization import INITIALIZERS, RANDOM_INITS, InitName
from workbench.clustering.kmeans.iterations import KMeansRun, Method, best_of_runs, robust_variance
from workbench.clustering.kmeans.textbook import KMEANS
from workbench.core.guide import Guide
from workbench.core.parameters import Count, ParameterError, Positions, Seed, parameter
from workbench.core.step import Step
from workbench.core.textbook import Textbook
from workbench.core.work import Work
from workbench.spatial.points import Points

MAX_CLUSTERS = 10_000

ClusterCount = Annotated[int, Field(ge=1, le=MAX_CLUSTERS)]
Tolerance = Annotated[float, Field(ge=0, le=1)]
Restarts = Annotated[int, Field(ge=1, le=1000)]


def check_centers(centers: Sized | None, k: int | None, most: int) -> None:
    given = len(centers or ())
    if given and k not in (None, given):
        raise ParameterError("centers", f"{given} are given, but k is {k}")
    if given > most:
        raise ParameterError("centers", f"{given} are given, but the limit is {most}")


class KMeans(Algorithm):
    """k-means: places k centroids so that the inertia is small.

    The inertia is the sum of squared distances to the nearest centroid (SSE). It is in
    `metrics["squared error"]`. For (N, D) points the result has (N,) labels and (k, D) `centers`,
    and can `predict`. With fewer than k distinct points, each of them becomes a cluster.

    An iteration takes O(N k D) time at worst, but a tree skips the points that are not near a
    border between clusters (Kanungo et al., 2002). Memory is O(N D).

    >>> wb.cluster([[1, 1], [1, 2], [1, 3], [9, 1], [9, 2]], wb.KMeans(k=2)).labels.tolist()
    [0, 0, 0, 1, 1]
    """

    command = "kmeans"
    title = "k-means"
    advice = "Divides the cloud into k compact regions. Best for round groups of similar size."
    metric = INERTIA

    k: ClusterCount | None = parameter(
        None, "Number of clusters", title="Clusters (k)", slider=(1, 200)
    )
    init: InitName = parameter(
        "k-means++", "How the initial centroids are chosen", title="Initialisation"
    )
    centers: Positions | None = parameter(
        None,
        "Start from these centroids, instead of choosing them automatically",
        title="Centroids",
    )
    method: Method = parameter(
        "lloyd",
        "Lloyd updates the centroids after assigning all points, and MacQueen after each point. "
        "Hartigan moves any point whose move lowers the inertia",
    )
    restarts: Restarts = parameter(
        1,
        "Run this many times from different random initialisations, and keep the lowest inertia",
        slider=(1, 20),
        advanced=True,
        only_if={"init": RANDOM_INITS},
    )
    max_iter: Count = parameter(
        300, "Stop after this many iterations", title="Max iterations", advanced=True
    )
    tol: Tolerance = parameter(
        1e-4,
        "The run has converged when the centroids' squared moves add up to less than this "
        "fraction of the variance",
        title="Tolerance",
        advanced=True,
    )
    seed: Seed = parameter(
        0, "Seed of the random initialisation", advanced=True, only_if={"init": RANDOM_INITS}
    )

    @model_validator(mode="after")
    def _check_centers(self) -> Self:
        check_centers(self.centers, self.k, MAX_CLUSTERS)
        return self

    @property
    def textbook(self) -> Textbook:  # type: ignore[override]
        return KMEANS[self.method]

    def resolved(self, points: Points, work: Work) -> Self:
        if self.k is not None:
            return self
        return self.replace(k=len(self.centers) if self.centers else suggest_k(points, work))

    def guides(self, points: Points, work: Work) -> Iterator[Guide]:
        return silhouette_guides(points, work)

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        runs = self.restarts if self.init in RANDOM_INITS and not self.centers else 1
        yield from best_of_runs(partial(self._run, points, work, runs), runs, self.metric)

    def _run(self, points: Points, work: Work, runs: int, run: int) -> Iterator[Step]:
        tree = points.tree(work)
        if self.centers:
            start = np.array(self.centers) - tree.origin
        else:
            assert self.k is not None
            random = np.random.default_rng([self.seed, run])
            start = yield from INITIALIZERS[self.init].steps(points, self.k, random, work)

        def report(fraction: float) -> None:
            work.report(max(work.progress, (run + fraction) / runs))

        min_shift = self.tol and self.tol * robust_variance(tree)
        fit = KMeansRun(points, tree, start, self.max_iter, min_shift, report)
        yield from fit.steps(self.method, work)
