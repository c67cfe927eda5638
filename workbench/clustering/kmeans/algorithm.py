"""k-means."""

from collections.abc import Iterator, Sized
from functools import partial
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.kmeans.choosing_k import (
    LARGEST_PLOTTED_K,
    elbow_guides,
    suggest_k,
    try_each_k,
)
from workbench.clustering.kmeans.initialization import RANDOM_STARTS, STARTS, StartName
from workbench.clustering.kmeans.iterations import (
    SQUARED_ERROR,
    Descent,
    Method,
    best_of_runs,
    variance_without_strays,
)
from workbench.core.guide import Guide
from workbench.core.parameters import Count, ParameterError, Positions, Seed, parameter
from workbench.core.step import Step
from workbench.core.work import Work
from workbench.spatial.points import Points

MOST_CLUSTERS = 10_000

ClusterCount = Annotated[int, Field(ge=1, le=MOST_CLUSTERS)]
Tolerance = Annotated[float, Field(ge=0, le=1)]
Restarts = Annotated[int, Field(ge=1, le=1000)]


def check_centers(centers: Sized | None, k: int | None, most: int) -> None:
    given = len(centers or ())
    if given and k not in (None, given):
        raise ParameterError("centers", f"{given} are given, but k is {k}")
    if given > most:
        raise ParameterError("centers", f"{given} are given; the most is {most}")


class KMeans(Algorithm):
    """Places k centres so that the sum of squared distances to the nearest one is small.

    Each iteration looks only at the points near a border between clusters. With fewer than k
    distinct points, each of them becomes a cluster.
    """

    command = "kmeans"
    title = "k-means"
    advice = "Divides the cloud into k compact regions. Best for round groups of similar size."
    metric = SQUARED_ERROR

    k: ClusterCount | None = parameter(
        None, "Number of clusters", title="Clusters (k)", slider=(1, 200)
    )
    init: StartName = parameter("k-means++", "How the first centres are chosen", title="Start")
    centers: Positions | None = parameter(
        None, "Centres to start from, instead of choosing them", title="Centres"
    )
    method: Method = parameter(
        "lloyd",
        "lloyd moves the centres after all points, macqueen after each; hartigan moves any point "
        "whose move lowers the error",
    )
    restarts: Restarts = parameter(
        1,
        "Run this many times from different random starts, and keep the best",
        slider=(1, 20),
        advanced=True,
        only_if={"init": RANDOM_STARTS},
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
    seed: Seed = parameter(
        0, "Another seed gives other random draws", advanced=True, only_if={"init": RANDOM_STARTS}
    )

    @model_validator(mode="after")
    def _check_centers(self) -> Self:
        check_centers(self.centers, self.k, MOST_CLUSTERS)
        return self

    def resolved(self, points: Points, work: Work) -> Self:
        if self.k is not None:
            return self
        return self.replace(k=len(self.centers) if self.centers else suggest_k(points, work))

    def guides(self, points: Points, work: Work) -> Iterator[Guide]:
        trials = try_each_k(points, LARGEST_PLOTTED_K, work)
        plot = partial(elbow_guides, points, trials, f"mean {self.metric}")
        yield from points.remember("k-means guides", plot)

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        runs = self.restarts if self.init in RANDOM_STARTS and not self.centers else 1
        yield from best_of_runs(partial(self._run, points, work, runs), runs, self.metric)

    def _run(self, points: Points, work: Work, runs: int, run: int) -> Iterator[Step]:
        tree = points.tree(work)
        if self.centers:
            start = np.array(self.centers) - tree.origin
        else:
            assert self.k is not None
            random = np.random.default_rng([self.seed, run])
            start = yield from STARTS[self.init].steps(points, self.k, random, work)

        def report(share: float) -> None:
            work.report(max(work.progress, (run + share) / runs))

        least_shift = self.tol and self.tol * variance_without_strays(tree)
        yield from Descent(tree, start, self.max_iter, least_shift, report).steps(self.method, work)
