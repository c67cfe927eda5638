"""Split-and-merge k-means, after ISODATA (Ball and Hall, 1965)."""

from collections.abc import Iterator
from itertools import count
from typing import Literal, Self

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.centroids.assignment import totals_by_center
from workbench.clustering.centroids.choosing_k import (
    k_without_strays,
    quick_fit,
    seeds_in,
    small_sample,
    suggest_k,
)
from workbench.clustering.centroids.merging import NO_PARTNER, Summary
from workbench.clustering.centroids.regrouping import Regrouping
from workbench.clustering.centroids.starts import plus_plus
from workbench.clustering.kmeans import MOST_CLUSTERS, ClusterCount
from workbench.core.parameters import Count, Length, Seed, parameter
from workbench.core.step import Step
from workbench.core.wording import counted, rounded
from workbench.core.work import Work
from workbench.spatial.points import Points
from workbench.spatial.spacing import usual_spacing

_SURPLUS = 3
_SPREAD_MARGIN = 1.25
_SMALLEST_SHARE = 0.05


class SplitMerge(Algorithm):
    """k-means that corrects its own number of clusters.

    Each round settles the centres, merges clusters that belong together, folds small ones into a
    neighbour and, if none of that was needed, splits those that are too spread out. It ends when a
    round changes nothing, or only undoes what earlier ones did.
    """

    command = "split-merge"
    title = "Split and merge"
    advice = "Use it when you know how large the groups are, but not how many there are."
    metric = "clusters"

    k: ClusterCount | None = parameter(
        None,
        "Number of clusters to start from; too many is better than too few",
        title="Start with (k)",
        slider=(1, 200),
    )
    max_spread: Length | None = parameter(
        None,
        "Split a cluster whose points lie further than this from its centre (root mean square)",
        title="Largest spread",
    )
    merge: Literal["error", "distance"] = parameter(
        "error",
        "Merge the clusters whose union raises the error least and is within the largest spread, "
        "or those whose centres are close",
        title="Merge by",
    )
    distance: Length | None = parameter(
        None,
        "Merge clusters whose centres are closer than this",
        title="Merge distance",
        only_if={"merge": ("distance",)},
    )
    min_size: Count | None = parameter(
        None,
        "Fold a cluster with fewer points into its nearest neighbour",
        title="Fewest points",
        slider=(1, 10_000),
    )
    max_iter: Count = parameter(
        30, "Stop after this many rounds", title="Round limit", advanced=True
    )
    seed: Seed = parameter(0, "Another seed gives other random draws", advanced=True)

    def resolved(self, points: Points, work: Work) -> Self:
        k = self.k or _SURPLUS * suggest_k(points, work)
        if self.max_spread:
            # Halves lie a little further apart than the whole was spread, so these let it hold.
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
        start = np.array(list(plus_plus(points, self.k, random, work)))
        state, seen = Regrouping(points.tree(work), start, work), set[bytes]()
        yield state.step(f"Start with {counted(len(start), 'centre')}, drawn as in k-means++.")
        for number in count(1):
            iterations = counted(state.settle(), "iteration")
            clusters, heading = counted(len(state.clusters.ids), "cluster"), f"Round {number}"
            yield state.step(f"{heading}: k-means settles the {clusters} in {iterations}.")
            work.report(number / (number + 3))
            if number > self.max_iter:
                limit = counted(self.max_iter, "round")
                yield state.step(f"Stopped at the limit of {limit}, with {clusters}.")
                return
            if (outline := _outline(state.clusters)) in seen:
                yield state.step(f"Stopped with {clusters}: each round now undoes an earlier one.")
                return
            seen.add(outline)

            is_stable = True
            for change in self._changes(state, random, work):
                is_stable = False
                yield state.step(f"{heading}: {change}.")
            if is_stable:
                yield state.step(f"Stable with {clusters}: none is left to merge, fold or split.")
                return

    def _changes(self, state: Regrouping, random: np.random.Generator, work: Work) -> Iterator[str]:
        """Makes each change, and says what it was."""
        before = state.clusters
        while pairs := self._merge_pairs(state, work):
            reason = {
                "distance": f"whose centres were closer than {self.distance:g}",
                "error": "whose union raises the error least, and is not too spread out",
            }
            yield f"merged {counted(pairs, 'pair')} of clusters {reason[self.merge]}"
        while folded := self._fold_small(state, work):
            yield (
                f"folded {counted(folded, 'cluster')} of fewer than {self.min_size:,} points into "
                "the nearest neighbour"
            )
        if state.clusters is before and (split := self._split_wide(state, random)):
            yield (
                f"2-means split {counted(split, 'cluster')} that spread further than "
                f"{self.max_spread:g}, and each point joined its nearest centre"
            )

    def _merge_pairs(self, state: Regrouping, work: Work) -> int:
        """Those that are each other's best partner."""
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

    def _fold_small(self, state: Regrouping, work: Work) -> int:
        """Not one so remote that it would drag its neighbour's centre away from its own points."""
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

    def _split_wide(self, state: Regrouping, random: np.random.Generator) -> int:
        """The most spread out first, but none whose halves would be merged or folded again."""
        assert self.max_spread is not None
        spreads = state.clusters.spreads
        widest = np.argsort(-spreads, kind="stable")[: MOST_CLUSTERS - len(spreads)]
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
    """A spread and a distance that would leave k-means at the suggested k alone, on a sample."""
    sample = small_sample(points, work)
    tree, seeds = sample.tree(work), seeds_in(sample, k_without_strays(points, work), work)
    centers = quick_fit(tree, seeds, work).centers
    ids = np.arange(len(centers), dtype=np.int32)
    clusters = Summary.of_totals(ids, centers, totals_by_center(tree, centers, work))
    # Under the whole cloud's own spread, or everything would merge into one cluster.
    spread = min(
        _SPREAD_MARGIN * clusters.spreads.max(), 0.9 * np.sqrt(tree.scatter[0] / len(sample))
    )
    spread = max(spread or usual_spacing(points, work) / 4, 1e-99)
    closest = clusters.nearest_partners(work)[1].min() if len(clusters.ids) > 1 else 0.0
    return rounded(spread, 2), rounded(max(spread, closest / 2), 2)


def _outline(clusters: Summary) -> bytes:
    """The same for two rounds that ended alike, whatever their ids."""
    return np.sort(clusters.sizes).tobytes()
