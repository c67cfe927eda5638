"""Bisecting k-means, a divisive (top-down) hierarchical clustering."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.kmeans.algorithm import ClusterCount
from workbench.clustering.kmeans.assignment import INERTIA
from workbench.clustering.kmeans.choosing_k import silhouette_guides, suggest_k
from workbench.clustering.kmeans.iterations import fitted_centroids
from workbench.clustering.kmeans.textbook import BISECTING
from workbench.clustering.kmeans.two_means import Halves, draws_for_splits, separate, two_means
from workbench.core.arrays import Floats, Indices, Labels, read_only
from workbench.core.guide import Guide
from workbench.core.jit import kernel
from workbench.core.parameters import Seed, parameter
from workbench.core.pointwise import mapped, predicted
from workbench.core.step import Lines, Step
from workbench.core.wording import counted, in_digits
from workbench.core.work import Work
from workbench.spatial.geometry import Axes, span
from workbench.spatial.ordering import filled
from workbench.spatial.points import Points

_POINTS_WORTH_A_THREAD = 1 << 15
_NEVER = np.iinfo(np.int32).max
_EFFORT_PER_CHUNK = 1 << 21


class BisectingKMeans(Algorithm):
    """Bisecting k-means: repeats the 2-means split that lowers the inertia most, until there are k.

    The clusters for k are those for k - 1 with one of them split (Steinbach, Karypis and Kumar,
    2000). For (N, D) points the result has (N,) labels and (k, D) `centers`, and can `predict` by
    following the splits. Time is O(N D log k) if the splits are even. With fewer than k distinct
    points, each of them becomes a cluster.

    >>> wb.cluster([[1, 1], [1, 2], [1, 3], [9, 1]], wb.BisectingKMeans(k=2)).labels.tolist()
    [0, 0, 0, 1]
    """

    command = "bisecting"
    title = "Bisecting k-means"
    advice = (
        "Splits one cluster in two at a time. The other clusters stay the same when you raise k."
    )
    textbook = BISECTING
    metric = INERTIA

    k: ClusterCount | None = parameter(
        None, "Number of clusters", title="Clusters (k)", slider=(1, 200)
    )
    seed: Seed = parameter(0, "Seed of the random initialisation", advanced=True)

    def resolved(self, points: Points, work: Work) -> Self:
        return self if self.k is not None else self.replace(k=suggest_k(points, work))

    def guides(self, points: Points, work: Work) -> Iterator[Guide]:
        return silhouette_guides(points, work)

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        assert self.k is not None
        clusters = _Bisection(points, self.k, np.random.default_rng(self.seed), work)
        step = clusters.step(
            "All points start in one cluster. Its centroid is their mean.", "start"
        )
        yield step
        untried = [0]
        while clusters.count < self.k:
            clusters.try_splitting(untried)
            best = int(clusters.gains.argmax())
            if not clusters.gains[best]:
                distinct = counted(clusters.count, "distinct point")
                yield replace(
                    step,
                    caption=f"Nothing is left to split, because the cloud has only {distinct}.",
                    line="try",
                )
                return
            yield replace(
                step,
                caption="2-means tries to split each cluster, and lines join the trial centroids. "
                "Splitting the pale cluster lowers the inertia most, by "
                f"{in_digits(clusters.gains[best], 3)}.",
                lines=partial(_trial_lines, clusters.trials.copy(), points.tree(work).origin),
                highlight=mapped(partial(np.equal, best), step.labelling),
                line="try",
                nbytes=8 * clusters.count,
            )
            untried = clusters.split(best)
            larger, smaller = (clusters.trials[each].size for each in sorted(untried))
            step = clusters.step(
                f"Split the cluster into {larger:,} and {counted(smaller, 'point')}. There are "
                f"now {clusters.count} of {self.k} clusters. Lines show the splits so far.",
                "split",
            )
            yield step
            work.report(np.log(clusters.count) / np.log(self.k))


class _Leaf(NamedTuple):
    """The columns that hold a cluster's points, and its trial split if it has one."""

    start: int
    stop: int
    halves: Halves | None = None

    @property
    def size(self) -> int:
        return self.stop - self.start


class _Bisection:
    """The clusters so far. Each one's points lie together, so a split reads no other points."""

    def __init__(self, points: Points, k: int, random: np.random.Generator, work: Work) -> None:
        tree = points.tree(work)
        self.trials, self.gains = [_Leaf(0, len(points))], np.zeros(k)
        self._values, self._origin = points.values, tree.origin
        self._random, self._work = random, work
        self._coords = filled(tree.coords.shape, tree.coords, work)
        self._splits = SplitTree(tree.origin, k - 1)
        self._means, self._scatters = np.empty((k, len(tree.axes))), np.zeros(k)
        self._means[0], self._scatters[0] = tree.mean[0], tree.scatter[0]

    @property
    def count(self) -> int:
        return len(self.trials)

    def try_splitting(self, clusters: list[int]) -> None:
        draws = draws_for_splits(self._random, len(clusters))

        def try_some(first: int, last: int) -> None:
            for cluster, own_draws in zip(clusters[first:last], draws[first:last], strict=True):
                start, stop, _ = self.trials[cluster]
                halves = two_means(self._coords, start, stop, own_draws, self._work)
                self.trials[cluster] = _Leaf(start, stop, halves)
                self.gains[cluster] = halves.gain if halves else 0.0

        is_large = self.trials[clusters[0]].size > _POINTS_WORTH_A_THREAD
        self._work.spread(try_some, len(clusters), 1 if is_large else len(clusters))

    def split(self, cluster: int) -> list[int]:
        """Apply the cluster's trial split, and return the ids of its halves."""
        start, stop, halves = whole = self.trials[cluster]
        assert halves is not None
        cut = separate(self._coords, start, stop, halves, self._work)
        first, second = ids = self._splits.add(cluster, halves)
        self.trials.append(whole)
        self.trials[first], self.trials[second] = _Leaf(start, cut), _Leaf(cut, stop)
        self._means[ids], self._scatters[ids] = halves.means, halves.scatters
        return ids

    def step(self, caption: str, line: str) -> Step:
        splits, centers = self._splits, self._means[: self.count] + self._origin
        inertia, predict = (
            float(self._scatters[: self.count].sum()),
            partial(splits.ids, splits.count),
        )
        return Step(
            caption,
            predicted(self._values, predict, partial(predict, self._values)),
            {INERTIA: inertia},
            centers,
            partial(splits.branches, splits.count),
            predict=predict,
            fitted=partial(fitted_centroids, centers, inertia),
            line=line,
        )


def _trial_lines(trials: list[_Leaf], origin: Floats) -> Lines:
    means = {cluster: each.halves.means for cluster, each in enumerate(trials) if each.halves}
    return Lines(np.array(list(means.values())) + origin, np.array(list(means), np.int32))


class SplitTree:
    """The binary tree of splits, which can label any point. Split i makes cluster i + 1.

    Later splits only add to it, so all steps share one tree and need not store labels.
    """

    def __init__(self, origin: Floats, most: int) -> None:
        self.count, self._origin = 0, origin
        self._dividers, self._ends = np.empty((2, most + 1, 2, len(origin)))
        self._middles = np.empty((most + 1, len(origin)))
        self._ids = np.empty((most + 1, 2), np.int32)
        # For each half, this holds the split that divides it next.
        self._next = np.full((most + 1, 2), _NEVER, np.int32)
        self._made_by: dict[int, tuple[int, int]] = {}
        self._depths = np.zeros(most + 1, np.int32)

    def add(self, cluster: int, halves: Halves) -> list[int]:
        """Return the ids of the halves. The larger half keeps the cluster's id."""
        split, sizes = self.count, halves.sizes
        ids = [cluster, split + 1] if sizes[0] >= sizes[1] else [split + 1, cluster]
        self._dividers[split], self._ends[split] = halves.dividers, halves.means
        self._middles[split], self._ids[split] = sizes @ halves.means / sizes.sum(), ids
        if cluster in self._made_by:
            self._next[self._made_by[cluster]] = split
        self._made_by |= {ids[0]: (split, 0), ids[1]: (split, 1)}
        self._depths[ids] = self._depths[cluster] + 1
        self.count += 1
        return ids

    def ids(self, count: int, values: Floats, work: Work) -> Labels:
        """Label (M, D) points as they are after the first `count` splits."""
        found, values = np.empty(len(values), np.int32), read_only(np.ascontiguousarray(values))
        axes = tuple(range(len(self._origin)))
        chunk = _EFFORT_PER_CHUNK // (len(axes) * (int(self._depths.max()) + 4))
        record = self._origin, self._dividers, self._next, self._ids, count
        work.spread(_follow_splits, len(values), max(chunk, 1), axes, *record, values, found)
        return found

    def branches(self, count: int) -> Lines:
        """Lines from the centroid of each cluster that was split to the centroids of its halves."""
        middles = np.repeat(self._middles[:count], 2, axis=0)
        segments = np.stack([middles, self._ends[:count].reshape(middles.shape)], axis=1)
        return Lines(segments + self._origin, self._ids[:count].ravel())


@kernel
def _follow_splits(
    axes: Axes,
    origin: Floats,
    dividers: Floats,
    next_splits: Indices,
    ids: Labels,
    count: int,
    values: Floats,
    found: Labels,
    start: int,
    stop: int,
) -> None:
    for row in span(start, stop):
        split = cluster = 0
        while split < count:
            to_first = to_second = 0.0
            for axis in range(len(axes)):
                value = values[row, axis] - origin[axis]
                to_first += (value - dividers[split, 0, axis]) ** 2
                to_second += (value - dividers[split, 1, axis]) ** 2
            side = int(to_second < to_first)
            split, cluster = next_splits[split, side], ids[split, side]
        found[row] = cluster
