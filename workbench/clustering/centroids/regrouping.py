"""The clusters of a split-and-merge run, and the changes that it can make to them."""

from collections.abc import Callable
from functools import partial
from itertools import islice

import numpy as np

from workbench.clustering.centroids.assignment import (
    nearest_centers,
    predict_nearest,
    totals_by_center,
)
from workbench.clustering.centroids.descent import SQUARED_ERROR
from workbench.clustering.centroids.grouping import group_by_cluster
from workbench.clustering.centroids.halving import Halves, draws_for_halving, halve
from workbench.clustering.centroids.lloyd import lloyd, variance_without_strays
from workbench.clustering.centroids.merging import Summary
from workbench.clustering.centroids.trail import Trail
from workbench.core.arrays import AnyArray, Floats, Labels
from workbench.core.step import Lines, Step
from workbench.core.work import Work
from workbench.spatial.tree import BoxTree

_MOST_ITERATIONS = 100
_TOLERANCE = 1e-4


class Regrouping:
    """Each point goes with its nearest site, and each site belongs to a cluster.

    A merge only hands sites over, so it moves no point; settling makes the centres the sites again.
    """

    clusters: Summary
    _site_ids: Labels

    def __init__(self, tree: BoxTree, centers: Floats, work: Work) -> None:
        self._tree, self._work = tree, work
        self._lines: Callable[[], Lines] | None = None
        self._least_shift = _TOLERANCE * variance_without_strays(tree)
        self._place_sites(centers, np.arange(len(centers), dtype=np.int32))

    def settle(self) -> int:
        """Run Lloyd's method from the means, and return how many iterations that took."""
        ids, origin = self.clusters.ids, self._tree.origin
        trail, count = Trail(self.clusters.means + origin), 0
        iterations = lloyd(self._tree, self.clusters.means, self._work)
        for iteration in islice(iterations, _MOST_ITERATIONS):
            trail.extend(iteration.moved + origin)
            count += 1
            if iteration.shift <= self._least_shift and not iteration.reseeded:
                break
        self._place_sites(iteration.moved, ids)
        lines = trail.so_far()
        self._lines = lambda: Lines((drawn := lines()).segments, ids[drawn.ids])
        return count

    def merge(self, absorbed: AnyArray, hosts: AnyArray) -> None:
        """These are rows of `clusters`."""
        ids, means = self.clusters.ids, self.clusters.means
        successors = np.arange(self._site_ids.max() + 1, dtype=np.int32)
        successors[ids[absorbed]] = ids[hosts]
        self._site_ids = successors[self._site_ids]
        self.clusters = self.clusters.merged(absorbed, hosts)
        self._join(np.stack([means[absorbed], means[hosts]], axis=1), ids[hosts])

    def trial_splits(self, rows: AnyArray, random: np.random.Generator) -> dict[int, Halves]:
        """By row of `clusters`, for those that can be split."""
        tree, work, draws = self._tree, self._work, draws_for_halving(random, len(rows))
        ids = _ids(tree, self._sites, self._site_ids, work)[tree.rows]
        coords, _, bounds = group_by_cluster(tree, ids, int(self._site_ids.max()) + 1, work)

        def try_one(number: int, _: int) -> Halves | None:
            cluster = self.clusters.ids[rows[number]]
            return halve(coords, bounds[cluster], bounds[cluster + 1], draws[number], work)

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

    def step(self, caption: str) -> Step:
        """An id that is not in use has NaN for its centre."""
        tree, clusters = self._tree, self.clusters
        centers = np.full((self._site_ids.max() + 1, len(tree.axes)), np.nan)
        centers[clusters.ids] = clusters.means + tree.origin
        return Step(
            caption,
            partial(_ids, tree, self._sites, self._site_ids),
            {"clusters": len(clusters.ids), SQUARED_ERROR: float(clusters.scatters.sum())},
            centers,
            self._lines,
            predict=partial(_predict, tree.origin, self._sites, self._site_ids),
            nbytes=self._sites.nbytes,
        )

    def _place_sites(self, sites: Floats, ids: Labels) -> None:
        self._sites, self._site_ids = sites, ids
        totals = totals_by_center(self._tree, sites, self._work)
        self.clusters = Summary.of_totals(ids, sites, totals)

    def _join(self, pairs: Floats, ids: Labels) -> None:
        lines = Lines(pairs + self._tree.origin, ids)
        self._lines = lambda: lines


def _ids(tree: BoxTree, sites: Floats, site_ids: Labels, work: Work) -> Labels:
    return site_ids[nearest_centers(tree, sites, work)]


def _predict(origin: Floats, sites: Floats, site_ids: Labels, values: Floats, work: Work) -> Labels:
    return site_ids[predict_nearest(origin, sites, values, work)]
