"""Split-and-merge k-means, after ISODATA."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from typing import Literal, Self

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.kmeans.algorithm import MAX_CLUSTERS, ClusterCount
from workbench.clustering.kmeans.assignment import (
    INERTIA,
    by_axis,
    cluster_sums,
    nearest_centroids,
    predict_nearest,
)
from workbench.clustering.kmeans.choosing_k import best_trial, small_sample, suggest_k
from workbench.clustering.kmeans.initialization import kmeans_plus_plus
from workbench.clustering.kmeans.iterations import (
    Trajectory,
    fitted_centroids,
    lloyd,
    robust_variance,
)
from workbench.clustering.kmeans.sums import ClusterSums
from workbench.clustering.kmeans.textbook import SPLIT_MERGE
from workbench.clustering.kmeans.two_means import (
    Halves,
    draws_for_splits,
    group_by_cluster,
    two_means,
)
from workbench.core.arrays import AnyArray, Floats, Indices, Labels, Mask
from workbench.core.jit import kernel
from workbench.core.parameters import Count, Length, Seed, parameter
from workbench.core.pointwise import predicted
from workbench.core.step import Lines, Step
from workbench.core.wording import counted, rounded
from workbench.core.work import Work
from workbench.spatial.geometry import Axes, span, squared_distance
from workbench.spatial.points import Points, median_spacing
from workbench.spatial.tree import BoxTree

NO_PARTNER = -1

_VALUES_PER_CHUNK = 1 << 22
_MAX_ITERATIONS = 100
_TOLERANCE = 1e-4
_SURPLUS = 3
_SPREAD_MARGIN = 1.25
_SMALLEST_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class ClusterMoments:
    """The size, mean and inertia of each non-empty cluster, which is all that merging needs."""

    ids: Labels
    sizes: Floats
    means: Floats
    scatters: Floats

    @classmethod
    def of_totals(cls, ids: Labels, centers: Floats, totals: ClusterSums) -> Self:
        return cls(ids, totals.counts, centers + totals.moves, totals.scatters).only(
            totals.counts > 0
        )

    @property
    def spreads(self) -> Floats:
        """The root mean square (RMS) distance of each cluster's points from their mean."""
        return np.sqrt(self.scatters / self.sizes)

    def only(self, kept: Mask) -> Self:
        return type(self)(self.ids[kept], self.sizes[kept], self.means[kept], self.scatters[kept])

    def merged(self, absorbed: AnyArray, hosts: AnyArray) -> Self:
        """Merge each `absorbed` row into its host, which keeps its id. No row may appear twice."""
        sizes, means, scatters = self.sizes.copy(), self.means.copy(), self.scatters.copy()
        offsets = means[absorbed] - means[hosts]
        fractions = sizes[absorbed] / (sizes[absorbed] + sizes[hosts])
        scatters[hosts] += scatters[absorbed] + sizes[hosts] * fractions * np.vecdot(
            offsets, offsets
        )
        means[hosts] += offsets * fractions[:, None]
        sizes[hosts] += sizes[absorbed]
        sizes[absorbed] = 0
        return type(self)(self.ids, sizes, means, scatters).only(sizes > 0)

    def nearest_partners(self, work: Work) -> tuple[Indices, Floats]:
        """For each cluster, find the row with the nearest mean, and the distance to it."""
        partners, squares = self._partners(False, np.inf, work)
        return partners, np.sqrt(squares)

    def cheapest_partners(self, max_spread: float, work: Work) -> Indices:
        """Find the merge within `max_spread` that raises the inertia least (Ward linkage, 1963)."""
        return self._partners(True, max_spread**2, work)[0]

    def _partners(self, is_ward: bool, max_variance: float, work: Work) -> tuple[Indices, Floats]:
        count, dimensions = self.means.shape
        partners, costs = np.full(count, NO_PARTNER, np.int32), np.full(count, np.inf)
        clusters = tuple(range(dimensions)), by_axis(self.means), self.sizes, self.scatters
        chunk = max(1, _VALUES_PER_CHUNK // self.means.size)
        work.spread(_pair_up, count, chunk, *clusters, is_ward, max_variance, partners, costs)
        return partners, costs


@kernel
def _pair_up(
    axes: Axes,
    means: Floats,
    sizes: Floats,
    scatters: Floats,
    is_ward: bool,
    max_variance: float,
    partners: Indices,
    costs: Floats,
    start: int,
    stop: int,
) -> None:
    for one in span(start, stop):
        least = np.inf
        for other in range(len(sizes)):
            cost, size = squared_distance(axes, means, one, means, other), sizes[one] + sizes[other]
            if is_ward:
                cost *= sizes[one] * sizes[other] / size
            if cost < least and other != one:
                fits = scatters[one] + scatters[other] + cost <= max_variance * size
                if fits:
                    partners[one], costs[one], least = other, cost, cost


class SplitMergeState:
    """The clusters of a run. Each point belongs to its nearest site, and each site to a cluster.

    A merge only reassigns sites, so it visits no point. After k-means the sites are the centroids.
    """

    clusters: ClusterMoments
    _site_ids: Labels

    def __init__(self, points: Points, centers: Floats, work: Work) -> None:
        self._values, self._tree, self._work = points.values, points.tree(work), work
        self._lines: Callable[[], Lines] | None = None
        self._min_shift = _TOLERANCE * robust_variance(self._tree)
        self._place_sites(centers, np.arange(len(centers), dtype=np.int32))

    def run_kmeans(self) -> int:
        """Run Lloyd's algorithm from the means, and return the number of iterations."""
        ids, origin = self.clusters.ids, self._tree.origin
        trajectory, count = Trajectory(self.clusters.means + origin), 0
        iterations = lloyd(self._tree, self.clusters.means, self._work)
        for iteration in islice(iterations, _MAX_ITERATIONS):
            trajectory.extend(iteration.moved + origin)
            count += 1
            if iteration.shift <= self._min_shift and not iteration.relocated:
                break
        self._place_sites(iteration.moved, ids)
        lines = trajectory.so_far()
        self._lines = lambda: Lines((drawn := lines()).segments, ids[drawn.ids])
        return count

    def merge(self, absorbed: AnyArray, hosts: AnyArray) -> None:
        """Both arguments hold rows of `clusters`."""
        ids, means = self.clusters.ids, self.clusters.means
        successors = np.arange(self._site_ids.max() + 1, dtype=np.int32)
        successors[ids[absorbed]] = ids[hosts]
        self._site_ids = successors[self._site_ids]
        self.clusters = self.clusters.merged(absorbed, hosts)
        self._join(np.stack([means[absorbed], means[hosts]], axis=1), ids[hosts])

    def trial_splits(self, rows: AnyArray, random: np.random.Generator) -> dict[int, Halves]:
        """Try 2-means on these rows of `clusters`. Those that cannot be split are left out."""
        tree, work, draws = self._tree, self._work, draws_for_splits(random, len(rows))
        ids = _ids(tree, self._sites, self._site_ids, work)[tree.rows]
        coords, _, bounds = group_by_cluster(tree, ids, int(self._site_ids.max()) + 1, work)

        def try_one(number: int, _: int) -> Halves | None:
            cluster = self.clusters.ids[rows[number]]
            return two_means(coords, bounds[cluster], bounds[cluster + 1], draws[number], work)

        trials = zip(rows.tolist(), work.spread(try_one, len(rows), 1), strict=True)
        return {row: halves for row, halves in trials if halves}

    def split(self, splits: dict[int, Halves]) -> None:
        """The larger half keeps the cluster's id, and the other takes the lowest free one."""
        pairs = np.array([each.means[np.argsort(-each.sizes)] for each in splits.values()])
        ids, sites = self.clusters.ids, np.vstack([self.clusters.means, pairs[:, 1]])
        sites[list(splits)] = pairs[:, 0]
        new_ids = np.setdiff1d(np.arange(len(sites), dtype=np.int32), ids)[: len(splits)]
        self._place_sites(sites, np.append(ids, new_ids))
        self._join(pairs, new_ids)

    def step(self, line: str, caption: str) -> Step:
        """An id that is not in use has NaN for its centroid."""
        tree, clusters = self._tree, self.clusters
        centers = np.full((self._site_ids.max() + 1, len(tree.axes)), np.nan)
        centers[clusters.ids] = clusters.means + tree.origin
        inertia = float(clusters.scatters.sum())
        predict = partial(_predict, tree.origin, self._sites, self._site_ids)
        return Step(
            caption,
            predicted(self._values, predict, partial(_ids, tree, self._sites, self._site_ids)),
            {"clusters": len(clusters.ids), INERTIA: inertia},
            centers,
            self._lines,
            predict=predict,
            fitted=partial(fitted_centroids, centers, inertia),
            line=line,
            nbytes=self._sites.nbytes,
        )

    def _place_sites(self, sites: Floats, ids: Labels) -> None:
        self._sites, self._site_ids = sites, ids
        totals = cluster_sums(self._tree, sites, self._work)
        self.clusters = ClusterMoments.of_totals(ids, sites, totals)

    def _join(self, pairs: Floats, ids: Labels) -> None:
        lines = Lines(pairs + self._tree.origin, ids)
        self._lines = lambda: lines


def _ids(tree: BoxTree, sites: Floats, site_ids: Labels, work: Work) -> Labels:
    return site_ids[nearest_centroids(tree, sites, work)]


def _predict(origin: Floats, sites: Floats, site_ids: Labels, values: Floats, work: Work) -> Labels:
    return site_ids[predict_nearest(origin, sites, values, work)]


class SplitMerge(Algorithm):
    """k-means that finds the number of clusters itself, after ISODATA (Ball and Hall, 1965).

    Each round runs k-means, merges close clusters and absorbs small ones. If none of that was
    needed, it splits the clusters that are too wide. It ends when a round changes nothing or
    repeats an earlier one. For (N, D) points the result has (N,) labels and can `predict`. A round
    costs one k-means run, plus O(k² D) to compare the clusters.

    >>> wb.cluster([[1, 1], [1, 2], [9, 1]], wb.SplitMerge(k=3, max_spread=2)).labels.tolist()
    [0, 0, 1]
    """

    command = "split-merge"
    title = "Split and merge"
    advice = "k-means that finds k itself (ISODATA). Use it when you know the size of the groups."
    textbook = SPLIT_MERGE
    metric = "clusters"

    k: ClusterCount | None = parameter(
        None,
        "Number of clusters at the start. Too many is better than too few",
        title="Initial k",
        slider=(1, 200),
    )
    max_spread: Length | None = parameter(
        None,
        "Split a cluster if the RMS distance of its points from its centroid is larger than this",
        title="Max spread",
    )
    merge: Literal["error", "distance"] = parameter(
        "error",
        "Merge the clusters whose union raises the inertia least and stays within the max spread "
        "(error), or those whose centroids are close (distance)",
        title="Merge by",
    )
    distance: Length | None = parameter(
        None,
        "Merge clusters whose centroids are closer than this",
        title="Merge distance",
        only_if={"merge": ("distance",)},
    )
    min_size: Count | None = parameter(
        None,
        "A cluster with fewer points is absorbed by its nearest neighbour",
        title="Min cluster size",
        slider=(1, 10_000),
    )
    max_iter: Count = parameter(
        30, "Stop after this many rounds", title="Max rounds", advanced=True
    )
    seed: Seed = parameter(0, "Seed of the random initialisation", advanced=True)

    def resolved(self, points: Points, work: Work) -> Self:
        k = self.k or _SURPLUS * suggest_k(points, work)
        if self.max_spread:
            # The halves of a split lie further apart than this, so they are not merged again.
            max_spread, distance, min_size = self.max_spread, self.max_spread, 1
        else:
            max_spread, distance = points.remember("spread", lambda: _suggest_lengths(points, work))
            min_size = max(1, int(_SMALLEST_SHARE * len(points) / k))
        return self.replace(
            k=k,
            max_spread=max_spread,
            distance=self.distance or distance,
            min_size=self.min_size or min_size,
        )

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        assert self.k is not None
        random = np.random.default_rng(self.seed)
        start = np.array(list(kmeans_plus_plus(points, self.k, random, work)))
        state, seen = SplitMergeState(points, start, work), set[bytes]()
        yield state.step(
            "start", f"Start with {counted(len(start), 'centroid')}, chosen by k-means++."
        )
        for number in count(1):
            iterations = counted(state.run_kmeans(), "iteration")
            clusters, heading = counted(len(state.clusters.ids), "cluster"), f"Round {number}"
            yield state.step("kmeans", f"{heading}: k-means ran for {iterations} on {clusters}.")
            work.report(number / (number + 3))
            if number > self.max_iter:
                limit = counted(self.max_iter, "round")
                yield state.step("stop", f"Stopped at the limit of {limit}, with {clusters}.")
                return
            if (outline := _size_signature(state.clusters)) in seen:
                yield state.step(
                    "stop", f"Stopped with {clusters}, because the rounds have begun to repeat."
                )
                return
            seen.add(outline)

            is_stable = True
            for line, change in self._changes(state, random, work):
                is_stable = False
                yield state.step(line, f"{heading}: {change}.")
            if is_stable:
                yield state.step(
                    "stop", f"Converged with {clusters}: none is left to merge, absorb or split."
                )
                return

    def _changes(
        self, state: SplitMergeState, random: np.random.Generator, work: Work
    ) -> Iterator[tuple[str, str]]:
        """Make each change, and yield its line of the pseudocode and a description."""
        before = state.clusters
        while pairs := self._merge_pairs(state, work):
            reason = {
                "distance": f"whose centroids were closer than {self.distance:g}",
                "error": "whose union raises the inertia least and is within the max spread",
            }
            yield "merge", f"merged {counted(pairs, 'pair')} of clusters {reason[self.merge]}"
        while absorbed := self._absorb_small(state, work):
            small = f"{counted(absorbed, 'cluster')} of fewer than {self.min_size:,} points"
            yield "absorb", f"absorbed {small} into the nearest cluster"
        if state.clusters is before and (split := self._split_wide(state, random)):
            wide = f"{counted(split, 'cluster')} with a spread above {self.max_spread:g}"
            yield "split", f"2-means split {wide}, and each point joined its nearest centroid"

    def _merge_pairs(self, state: SplitMergeState, work: Work) -> int:
        """Merge the pairs of clusters that are each other's best partner."""
        assert self.max_spread is not None
        if self.merge == "error":
            partners = state.clusters.cheapest_partners(self.max_spread, work)
        else:
            assert self.distance is not None
            partners, distances = state.clusters.nearest_partners(work)
            partners[distances >= self.distance] = NO_PARTNER
        rows, sizes = np.arange(len(partners)), state.clusters.sizes
        firsts = rows[(partners > rows) & (partners[partners] == rows)]
        hosts = np.where(sizes[firsts] >= sizes[partners[firsts]], firsts, partners[firsts])
        if len(hosts):
            state.merge(partners[hosts], hosts)
        return len(hosts)

    def _absorb_small(self, state: SplitMergeState, work: Work) -> int:
        """Absorb small clusters, unless one is so far away that it would displace its host."""
        assert self.min_size is not None
        assert self.max_spread is not None
        sizes = state.clusters.sizes
        partners, distances = state.clusters.nearest_partners(work)
        drags = distances * sizes / (sizes + sizes[partners])
        small = np.flatnonzero((sizes < self.min_size) & (drags <= self.max_spread))
        hosts, taken = dict[int, int](), set[int]()
        for row in small[np.argsort(sizes[small], kind="stable")].tolist():
            if taken.isdisjoint(pair := (row, int(partners[row]))):
                hosts[row] = pair[1]
                taken.update(pair)
        if hosts:
            state.merge(np.array(list(hosts)), np.array(list(hosts.values())))
        return len(hosts)

    def _split_wide(self, state: SplitMergeState, random: np.random.Generator) -> int:
        """Split the widest clusters, unless their halves would be merged or absorbed again."""
        assert self.max_spread is not None
        spreads = state.clusters.spreads
        widest = np.argsort(-spreads, kind="stable")[: MAX_CLUSTERS - len(spreads)]
        widest = widest[spreads[widest] > self.max_spread]
        trials = state.trial_splits(widest, random) if len(widest) else {}
        assert self.distance is not None
        least_separation = self.distance if self.merge == "distance" else 0
        splits = {
            row: halves
            for row, halves in trials.items()
            if halves.separation >= least_separation and halves.sizes.min() >= self.min_size
        }
        if splits:
            state.split(splits)
        return len(splits)


def _suggest_lengths(points: Points, work: Work) -> tuple[float, float]:
    """Find a spread and a distance at which k-means with the suggested k is stable, on a sample."""
    sample = small_sample(points, work)
    tree = sample.tree(work)
    centers = best_trial(points, work).centers - tree.origin
    ids = np.arange(len(centers), dtype=np.int32)
    clusters = ClusterMoments.of_totals(ids, centers, cluster_sums(tree, centers, work))
    # It must be below the spread of the whole cloud, or everything would merge into one cluster.
    spread = min(
        _SPREAD_MARGIN * clusters.spreads.max(), 0.9 * np.sqrt(tree.scatter[0] / len(sample))
    )
    spread = max(spread or median_spacing(points, work) / 4, 1e-99)
    closest = clusters.nearest_partners(work)[1].min() if len(clusters.ids) > 1 else 0.0
    return rounded(spread, 2), rounded(max(spread, closest / 2), 2)


def _size_signature(clusters: ClusterMoments) -> bytes:
    """A value that is equal for two rounds with the same cluster sizes, whatever their ids."""
    return np.sort(clusters.sizes).tobytes()
