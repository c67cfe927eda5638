"""k-medoids."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.kmeans.algorithm import Restarts
from workbench.clustering.kmeans.choosing_k import (
    LARGEST_PLOTTED_K,
    Trial,
    elbow_guides,
    silhouette,
    small_sample,
    suggest_k,
)
from workbench.clustering.kmeans.iterations import Trail, best_of_runs
from workbench.clustering.kmeans.two_means import group_by_cluster
from workbench.clustering.kmedoids.fasterpam import (
    WeightedSample,
    draw_medoids,
    swaps,
    weighted_sample,
)
from workbench.clustering.kmedoids.minkowski import assign, nearest_medoids, predict_medoids
from workbench.clustering.kmedoids.refinement import UNCHANGED, Medoid, best_member
from workbench.core.arrays import Floats, Labels
from workbench.core.guide import Guide
from workbench.core.parameters import Count, Seed, parameter
from workbench.core.step import Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.points import Points

MedoidCount = Annotated[int, Field(ge=1, le=1000)]
Order = Annotated[float, Field(ge=1, le=100)]

_LEAST_SAMPLE = 2000
_SAMPLE_PER_MEDOID = 4


class KMedoids(Algorithm):
    """Picks k of the points so that the sum of distances to the nearest one is small.

    Medoids are swapped for other points while that helps, on a weighted sample if the cloud is
    large. Then each moves to the best point of its whole cluster, until none has a better one.
    """

    command = "kmedoids"
    title = "k-medoids"
    advice = "Like k-means, but each centre is one of the points, and stray points pull on it less."
    metric = "total distance"

    k: MedoidCount | None = parameter(
        None, "Number of clusters", title="Clusters (k)", slider=(1, 200)
    )
    p: Order = parameter(
        2.0,
        "1 adds up the gaps along the axes, 2 is the straight line, more favours the widest gap",
        title="Distance order (p)",
        slider=(1, 8),
    )
    restarts: Restarts = parameter(
        3,
        "Swap from this many different random starts, and keep the best",
        slider=(1, 20),
        advanced=True,
    )
    max_iter: Count = parameter(
        100, "Stop after this many refinements", title="Iteration limit", advanced=True
    )
    seed: Seed = parameter(0, "Another seed gives other random draws", advanced=True)

    def resolved(self, points: Points, work: Work) -> Self:
        return self if self.k is not None else self.replace(k=suggest_k(points, work, 1))

    def guides(self, points: Points, work: Work) -> Iterator[Guide]:
        plot = partial(elbow_guides, points, self._try_each_k(points, work), "mean distance")
        yield from points.remember("k-medoids guides", plot, self.p)

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        assert self.k is not None
        size = max(_LEAST_SAMPLE, _SAMPLE_PER_MEDOID * self.k)
        sample = weighted_sample(points, size, self.p, work)
        swap_steps = partial(self._swap_steps, points, sample, work)
        for step in best_of_runs(swap_steps, self.restarts, self.metric):
            yield step
        if len(points) > size:
            assert step.centers is not None
            yield from self._refining_steps(points, step.centers, len(sample.rows), work)

    def _swap_steps(
        self, points: Points, sample: WeightedSample, work: Work, run: int
    ) -> Iterator[Step]:
        assert self.k is not None
        start = draw_medoids(sample, self.k, np.random.default_rng([self.seed, run]), work)
        trail, among = Trail(points.values[sample.rows[start]]), ""
        if len(sample.rows) < len(points):
            among = f" in a sample of {len(sample.rows):,}"
        caption = f"Start from {counted(len(start), 'point')}{among}, drawn to lie far apart."
        for number, swapped in enumerate(swaps(sample, start, work)):
            if number:
                trail.extend(points.values[sample.rows[swapped.medoids]])
                caption = (
                    f"Swap {number}: a medoid gives way to another point{among}, since that "
                    "lowers the total distance."
                )
            step = self._step(caption, points, trail, swapped.loss)
            yield step
        work.report(0.4 * (run + 1) / self.restarts)
        caption = f"After {counted(number, 'swap')}, no other{among} lowers the total distance."
        yield replace(step, caption=caption)

    def _refining_steps(
        self, points: Points, medoids: Floats, sample_size: int, work: Work
    ) -> Iterator[Step]:
        trail, is_proven = Trail(medoids), True
        caption = f"All {len(points):,} points join their nearest medoid."
        for number in count(1):
            ids, loss = assign(points.tree(work), trail.head, self.p, work)
            step = self._step(caption, points, trail, loss)
            yield step
            if number > self.max_iter:
                caption = f"Stopped at the limit of {counted(self.max_iter, 'refinement')}."
                break
            medoids, is_proven = self._best_members(points, trail.head, ids, work)
            if not (moved := int((medoids != trail.head).any(axis=1).sum())):
                caption = "Settled: no medoid finds a better point in its own cluster."
                break
            trail.extend(medoids)
            work.report(0.4 + 0.6 * number / (number + 8))
            caption = (
                f"Refinement {number}: {counted(moved, 'medoid')} moved to the most central point "
                "of the cluster, and each point joined its nearest medoid."
            )
        searched = "all" if is_proven else "the most promising of"
        approximation = (
            f"Swaps were tried on a weighted sample of {sample_size:,} points; each medoid was "
            f"then refined over {searched} its cluster's points."
        )
        yield replace(step, caption=caption, approximation=approximation)

    def _best_members(
        self, points: Points, medoids: Floats, ids: Labels, work: Work
    ) -> tuple[Floats, bool]:
        """Also tells whether each is proven to be the best."""
        tree = points.tree(work)
        coords, rows, bounds = group_by_cluster(tree, ids, len(medoids), work)

        def search(cluster: int, after: int) -> Medoid:
            current = medoids[cluster] - tree.origin
            return best_member(coords, bounds[cluster], bounds[after], current, self.p, work)

        members, are_proven = np.array(work.spread(search, len(medoids), 1)).T
        stays = (members == UNCHANGED)[:, None]
        return np.where(stays, medoids, points.values[rows[members]]), bool(are_proven.all())

    def _step(self, caption: str, points: Points, trail: Trail, loss: float) -> Step:
        return Step(
            caption,
            partial(nearest_medoids, points, trail.head, self.p),
            {self.metric: loss},
            trail.head,
            trail.so_far(),
            predict=partial(predict_medoids, trail.head, self.p),
        )

    def _try_each_k(self, points: Points, work: Work) -> Iterator[Trial]:
        few = small_sample(points, work)
        sample = weighted_sample(few, len(few), self.p, work)
        start = draw_medoids(sample, LARGEST_PLOTTED_K, np.random.default_rng(0), work)
        for k in range(2, len(start) + 1):
            (last,) = deque(swaps(sample, start[:k], work), maxlen=1)
            yield Trial(k, last.loss / len(few), silhouette(sample.distances, last.nearest, k))
