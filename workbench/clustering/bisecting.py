"""Bisecting k-means (Steinbach, Karypis and Kumar, 2000)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.centroids.choosing_k import (
    LARGEST_PLOTTED_K,
    Trial,
    distance_matrix,
    elbow_guides,
    silhouette,
    small_sample,
    suggest_k,
)
from workbench.clustering.centroids.descent import SQUARED_ERROR
from workbench.clustering.centroids.halving import Halves, draws_for_halving, halve, separate
from workbench.clustering.centroids.splits import Splits
from workbench.clustering.kmeans import ClusterCount
from workbench.core.arrays import Floats, Mask
from workbench.core.guide import Guide
from workbench.core.parameters import Seed, parameter
from workbench.core.step import Lines, Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.points import Points

_POINTS_WORTH_A_THREAD = 1 << 15


class BisectingKMeans(Algorithm):
    """Starts from one cluster, and keeps making the 2-means split that lowers the error most.

    The clusters for k are those for k - 1 with one of them split, and a new point is labelled by
    following the splits. With fewer than k distinct points, each of them becomes a cluster.
    """

    command = "bisecting"
    title = "Bisecting k-means"
    advice = "Halves one region at a time. Use it for nested regions that stay put as k grows."
    metric = SQUARED_ERROR

    k: ClusterCount | None = parameter(
        None, "Number of clusters", title="Clusters (k)", slider=(1, 200)
    )
    seed: Seed = parameter(0, "Another seed gives other random draws", advanced=True)

    def resolved(self, points: Points, work: Work) -> Self:
        return self if self.k is not None else self.replace(k=suggest_k(points, work))

    def guides(self, points: Points, work: Work) -> Iterator[Guide]:
        plot = partial(elbow_guides, points, self._try_each_k(points, work), f"mean {self.metric}")
        yield from points.remember("bisecting guides", plot, self.seed)

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        assert self.k is not None
        clusters = _Clusters(points, self.k, np.random.default_rng(self.seed), work)
        step = clusters.step("All points start in one cluster, with its centre at their mean.")
        yield step
        untried = [0]
        while clusters.count < self.k:
            clusters.try_splitting(untried)
            best = int(clusters.gains.argmax())
            if not clusters.gains[best]:
                distinct = counted(clusters.count, "distinct point")
                yield replace(step, caption=f"Nothing is left to split: the cloud has {distinct}.")
                return
            yield replace(
                step,
                caption="2-means tries a split of every cluster; lines join the trial centres. "
                f"That of the pale one lowers the error most, by {clusters.gains[best]:.3g}.",
                lines=partial(_trial_lines, clusters.trials.copy(), points.tree(work).origin),
                highlight=partial(_members, step, best),
                nbytes=8 * clusters.count,
            )
            untried = clusters.split(best)
            larger, smaller = (clusters.trials[each].size for each in sorted(untried))
            step = clusters.step(
                f"Split it into {larger:,} and {counted(smaller, 'point')}, which makes "
                f"{clusters.count} clusters of {self.k}. Lines trace the splits so far."
            )
            yield step
            work.report(np.log(clusters.count) / np.log(self.k))

    def _try_each_k(self, points: Points, work: Work) -> Iterator[Trial]:
        sample = small_sample(points, work)
        distances, steps = distance_matrix(sample.values), self.replace(k=LARGEST_PLOTTED_K).steps
        by_k = {len(step.centers): step for step in steps(sample, work) if step.centers is not None}
        for k, step in list(by_k.items())[1:]:
            score = silhouette(distances, step.labelling(work), k)
            yield Trial(k, step.metrics[self.metric] / len(sample), score)


class _Trial(NamedTuple):
    """A cluster's columns, and its trial split if there is one."""

    start: int
    stop: int
    halves: Halves | None = None

    @property
    def size(self) -> int:
        return self.stop - self.start


class _Clusters:
    """Keeps each cluster's points together, so that a split looks at no others."""

    def __init__(self, points: Points, k: int, random: np.random.Generator, work: Work) -> None:
        tree = points.tree(work)
        self.trials, self.gains = [_Trial(0, len(points))], np.zeros(k)
        self._values, self._origin = points.values, tree.origin
        self._random, self._work = random, work
        self._coords, self._splits = np.empty_like(tree.coords), Splits(tree.origin, k - 1)
        for axis in tree.axes:
            work.check()
            self._coords[axis] = tree.coords[axis]
        self._means, self._scatters = np.empty((k, len(tree.axes))), np.zeros(k)
        self._means[0], self._scatters[0] = tree.mean[0], tree.scatter[0]

    @property
    def count(self) -> int:
        return len(self.trials)

    def try_splitting(self, clusters: list[int]) -> None:
        draws = draws_for_halving(self._random, len(clusters))

        def try_some(first: int, last: int) -> None:
            for cluster, own_draws in zip(clusters[first:last], draws[first:last], strict=True):
                start, stop, _ = self.trials[cluster]
                halves = halve(self._coords, start, stop, own_draws, self._work)
                self.trials[cluster] = _Trial(start, stop, halves)
                self.gains[cluster] = halves.gain if halves else 0.0

        is_large = self.trials[clusters[0]].size > _POINTS_WORTH_A_THREAD
        self._work.spread(try_some, len(clusters), 1 if is_large else len(clusters))

    def split(self, cluster: int) -> list[int]:
        """Returns the ids of its halves."""
        start, stop, halves = whole = self.trials[cluster]
        assert halves is not None
        cut = separate(self._coords, start, stop, halves, self._work)
        first, second = ids = self._splits.add(cluster, halves)
        self.trials.append(whole)
        self.trials[first], self.trials[second] = _Trial(start, cut), _Trial(cut, stop)
        self._means[ids], self._scatters[ids] = halves.means, halves.scatters
        return ids

    def step(self, caption: str) -> Step:
        splits = self._splits
        return Step(
            caption,
            partial(splits.ids, splits.count, self._values),
            {SQUARED_ERROR: float(self._scatters[: self.count].sum())},
            self._means[: self.count] + self._origin,
            partial(splits.branches, splits.count),
            predict=partial(splits.ids, splits.count),
        )


def _trial_lines(trials: list[_Trial], origin: Floats) -> Lines:
    means = {cluster: each.halves.means for cluster, each in enumerate(trials) if each.halves}
    return Lines(np.array(list(means.values())) + origin, np.array(list(means), np.int32))


def _members(step: Step, cluster: int, work: Work) -> Mask:
    members: Mask = step.labelling(work) == cluster
    return members
