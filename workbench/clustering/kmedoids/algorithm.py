"""k-medoids clustering: its parameters and its steps."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.kmeans.algorithm import Restarts
from workbench.clustering.kmeans.choosing_k import silhouette_guides, suggest_k
from workbench.clustering.kmeans.iterations import Trajectory, best_of_runs
from workbench.clustering.kmeans.two_means import group_by_cluster
from workbench.clustering.kmeans.voronoi import has_borders, with_borders
from workbench.clustering.kmedoids.fasterpam import (
    WeightedSample,
    draw_medoids,
    swaps,
    weighted_sample,
)
from workbench.clustering.kmedoids.minkowski import assign, nearest_medoids, predict_medoids
from workbench.clustering.kmedoids.refinement import UNCHANGED, Medoid, best_member
from workbench.clustering.kmedoids.single_swaps import Swap
from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.fitted import ByCluster, Fitted
from workbench.core.guide import Guide
from workbench.core.parameters import Count, Seed, parameter
from workbench.core.pointwise import predicted
from workbench.core.step import Step
from workbench.core.textbook import Textbook
from workbench.core.wording import counted, in_digits
from workbench.core.work import Work
from workbench.spatial.points import Points

MedoidCount = Annotated[int, Field(ge=1, le=1000)]
Order = Annotated[float, Field(ge=1, le=100)]

_MIN_SAMPLE = 2000
_SAMPLE_PER_MEDOID = 4
_SWAPS_IN_DETAIL = 12


class KMedoids(Algorithm):
    """k-medoids (PAM): picks k of the points so that the sum of distances to the nearest is small.

    FasterPAM (Schubert and Rousseeuw, 2021) swaps medoids on at most M = max(2000, 4k) points, with
    O(M²) memory. A larger cloud is sampled, and each medoid is then refined over its whole cluster,
    in time close to linear in N. For (N, D) points the result has (N,) labels and the (k, D)
    medoids as `centers`, and can `predict`.

    >>> wb.cluster([[1, 1], [1, 2], [1, 9]], wb.KMedoids(k=1)).centers[:, :2].tolist()
    [[1.0, 2.0]]
    """

    command = "kmedoids"
    title = "k-medoids"
    advice = "Like k-means, but each centre (medoid) is one of the points, so outliers matter less."
    textbook = Textbook(
        "minimise Σ_{i} min_{j} ‖x_{i} − m_{j}‖_{p}",
        "This is the total distance. Each medoid m_{j} is one of the points x_{i}.",
        {
            "start": "choose k points as medoids",
            "repeat": "for each other point x, over and over:",
            "try": "  try x in place of each medoid",
            "swap": "  make the best swap, if it gains",
            "stop": "until no swap gains",
            "refine": "after a sample: refine on all points",
        },
        "O(M^{2}) for each round of swaps among M points. A large cloud is sampled.",
    )
    metric = "total distance"

    k: MedoidCount | None = parameter(
        None, "Number of clusters", title="Clusters (k)", slider=(1, 200)
    )
    p: Order = parameter(
        2.0,
        "Order of the Minkowski distance: 1 is Manhattan, 2 is Euclidean, and higher values "
        "approach Chebyshev",
        title="Minkowski p",
        slider=(1, 8),
    )
    restarts: Restarts = parameter(
        3,
        "Run this many times from different random initialisations, and keep the best",
        slider=(1, 20),
        advanced=True,
    )
    max_iter: Count = parameter(
        100, "Stop after this many refinement iterations", title="Max iterations", advanced=True
    )
    seed: Seed = parameter(0, "Seed of the random initialisation", advanced=True)

    def resolved(self, points: Points, work: Work) -> Self:
        return self if self.k is not None else self.replace(k=suggest_k(points, work, 1))

    def guides(self, points: Points, work: Work) -> Iterator[Guide]:
        return silhouette_guides(points, work, 1)

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        assert self.k is not None
        size = max(_MIN_SAMPLE, _SAMPLE_PER_MEDOID * self.k)
        sample = weighted_sample(points, size, self.p, work)
        swap_steps = partial(self._swap_steps, points, sample, work)
        for step in best_of_runs(swap_steps, self.restarts, self.metric):
            yield step
        if len(points) > size:
            assert step.fitted is not None
            start = step.fitted()["medoid_rows"]
            assert isinstance(start, ByCluster)
            yield from self._refining_steps(points, start.values, len(sample.rows), work)

    def _swap_steps(
        self, points: Points, sample: WeightedSample, work: Work, run: int
    ) -> Iterator[Step]:
        assert self.k is not None
        start = draw_medoids(sample, self.k, np.random.default_rng([self.seed, run]), work)
        trajectory, among = Trajectory(points.values[sample.rows[start]]), ""
        if len(sample.rows) < len(points):
            among = f" in a sample of {len(sample.rows):,}"
        states = swaps(sample, start, work)
        caption = f"The initialisation chose {counted(len(start), 'medoid')}{among}, far apart."
        loss, number = next(states).loss, 0
        step = self._step(caption, "start", points, sample.rows[start], trajectory, loss)
        yield step
        for number, swapped in enumerate(states, start=1):
            heading, medoids = f"Swap {number}", sample.rows[swapped.medoids]
            trajectory.extend(points.values[medoids])
            caption = (
                f"{heading}: another point{among} replaces a medoid. The total distance falls by "
                f"{in_digits(loss - swapped.loss, 4)}."
            )
            before, loss = step, swapped.loss
            step = self._step(caption, "swap", points, medoids, trajectory, loss)
            if number > _SWAPS_IN_DETAIL:
                yield step
            else:
                swap = Swap(heading, before, step, points, self.p, sample.rows, sample.weights)
                yield replace(step, detail=swap.steps)
        work.report(0.4 * (run + 1) / self.restarts)
        caption = (
            f"After {counted(number, 'swap')}, no other swap{among} lowers the total distance."
        )
        yield replace(step, caption=caption, line="stop")

    def _refining_steps(
        self, points: Points, medoids: Indices, sample_size: int, work: Work
    ) -> Iterator[Step]:
        trajectory, is_proven = Trajectory(points.values[medoids]), True
        caption = f"All {len(points):,} points join their nearest medoid."
        for number in count(1):
            ids, loss = assign(points.tree(work), trajectory.head, self.p, work)
            step = self._step(caption, "refine", points, medoids, trajectory, loss)
            yield step
            if number > self.max_iter:
                caption = f"Stopped at the limit of {counted(self.max_iter, 'refinement')}."
                break
            medoids, is_proven = self._best_members(points, medoids, ids, work)
            if not (moved := int((points.values[medoids] != trajectory.head).any(axis=1).sum())):
                caption = (
                    "Converged: no medoid can be replaced by a better point of its own cluster."
                )
                break
            trajectory.extend(points.values[medoids])
            work.report(0.4 + 0.6 * number / (number + 8))
            caption = (
                f"Refinement {number}: {counted(moved, 'medoid')} moved to the most central point "
                "of the cluster. Then each point joined its nearest medoid."
            )
        searched = "all" if is_proven else "the most promising of"
        approximation = (
            f"Swaps were tried on a weighted sample of {sample_size:,} points. Each medoid was "
            f"then refined over {searched} its cluster's points."
        )
        yield replace(step, caption=caption, approximation=approximation)

    def _best_members(
        self, points: Points, medoids: Indices, ids: Labels, work: Work
    ) -> tuple[Indices, bool]:
        """Return the best medoid of each cluster, and whether all are proven to be the best."""
        tree = points.tree(work)
        coords, rows, bounds = group_by_cluster(tree, ids, len(medoids), work)

        def search(cluster: int, after: int) -> Medoid:
            current = points.values[medoids[cluster]] - tree.origin
            return best_member(coords, bounds[cluster], bounds[after], current, self.p, work)

        members, are_proven = np.array(work.spread(search, len(medoids), 1)).T
        return np.where(members == UNCHANGED, medoids, rows[members]), bool(are_proven.all())

    def _step(
        self,
        caption: str,
        line: str,
        points: Points,
        medoids: Indices,
        trajectory: Trajectory,
        loss: float,
    ) -> Step:
        lines, predict = trajectory.so_far(), partial(predict_medoids, trajectory.head, self.p)
        if self.p == 2 and has_borders(points, len(medoids)):
            lines = partial(with_borders, lines, points, trajectory.head)
        return Step(
            caption,
            predicted(
                points.values, predict, partial(nearest_medoids, points, trajectory.head, self.p)
            ),
            {self.metric: loss},
            trajectory.head,
            lines,
            predict=predict,
            fitted=partial(_fitted, trajectory.head, medoids, loss),
            line=line,
        )


def _fitted(positions: Floats, rows: Indices, loss: float) -> Fitted:
    return {
        "centers": ByCluster(positions, "position"),
        "medoid_rows": ByCluster(rows, "point"),
        "total_distance": loss,
    }
