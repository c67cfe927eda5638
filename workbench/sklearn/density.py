"""DBSCAN and mean shift, with scikit-learn's numbering and fitted attributes."""

from collections import deque
from typing import Any, Self

import numpy as np
from numpy.random import RandomState
from sklearn import cluster

from workbench.clustering.dbscan.borders import attach_border_points
from workbench.clustering.dbscan.expansion import link_core_points
from workbench.clustering.meanshift.modes import distinct_modes
from workbench.clustering.meanshift.shifting import ModeSeeker, Seeds
from workbench.core.arrays import AnyArray
from workbench.core.labels import NOISE
from workbench.core.work import Work
from workbench.sklearn.fallback import EUCLIDEAN, padded_like, require, require_parameters, try_fit
from workbench.spatial.blocks import index_blocks
from workbench.spatial.core_points import find_core_points
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.ordering import in_input_order
from workbench.spatial.points import Points

_SMALLEST_RADIUS, _LARGEST_RADIUS = 1e-100, 1e100


class DBSCAN(cluster.DBSCAN):
    """`sklearn.cluster.DBSCAN`, in time and memory that do not grow with `eps`."""

    def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        if not try_fit(self, self._fit_points, X, sample_weight):
            super().fit(X, y, sample_weight)
        return self

    def _fit_points(self, table: AnyArray, points: Points, _: RandomState) -> None:
        require_parameters(self, {"metric": EUCLIDEAN, "metric_params": (None, {}), "p": (None, 2)})
        _require_radius(self.eps)
        work = Work()
        index = index_blocks(points, float(self.eps), int(self.min_samples), work)
        core = find_core_points(index, work)
        (last,) = deque(link_core_points(index, core, work), maxlen=1)
        core_rows = np.flatnonzero(in_input_order(index.rows, core, work))

        # scikit-learn grows clusters in the order of their first core points, and the first to
        # reach a border point keeps it.
        ids = last.linked.ids(work)
        first_rows = np.full(ids.max() + 1, len(ids))
        first_rows[ids[core_rows[::-1]]] = core_rows[::-1]
        numbers = np.append(first_rows.argsort().argsort(), NOISE).astype(np.int32)
        labels = numbers.take(ids)
        attach_border_points(index, core, labels, work, to_lowest_id=True)

        self.labels_ = labels.astype(np.intp)
        self.core_sample_indices_ = core_rows
        self.components_ = table.take(core_rows, axis=0)


class MeanShift(cluster.MeanShift):
    """`sklearn.cluster.MeanShift`. Give `bandwidth`, since estimating it takes O(N²) time."""

    def fit(self, X: Any, y: object = None) -> Self:
        if not try_fit(self, self._fit_points, X):
            super().fit(X, y)
        return self

    def _fit_points(self, table: AnyArray, points: Points, _: RandomState) -> None:
        radius = float(self.bandwidth or cluster.estimate_bandwidth(table, n_jobs=self.n_jobs))
        _require_radius(radius)
        work = Work()
        tree = points.tree(work)
        starts = (padded_like(points, self._seeds(table, radius)) - tree.origin).T.copy()
        seeker = ModeSeeker(tree, Seeds(starts, starts), radius, self.max_iter + 1)
        self.n_iter_ = -1
        while not seeker.is_done:
            seeker.advance(0, work)
            self.n_iter_ += 1

        found = seeker.populations > 0
        require(found.any(), "no seed has a point within the bandwidth")
        modes = distinct_modes(seeker.positions[:, found], seeker.populations[found], radius, work)
        modes += tree.origin
        nearest = nearest_neighbors(Points(modes).tree(work), points.values, 1, work)
        self.cluster_centers_ = modes[:, : table.shape[1]].astype(table.dtype)
        self.labels_ = nearest.rows[:, 0].astype(np.intp)
        if not self.cluster_all:
            self.labels_[np.sqrt(nearest.squared_distances[:, 0]) > radius] = NOISE

    def _seeds(self, table: AnyArray, radius: float) -> AnyArray:
        if self.seeds is None:
            return self._bin_seeds(table, radius) if self.bin_seeding else table
        seeds = np.asarray(self.seeds)
        is_table = seeds.shape[1:] == table.shape[1:] and seeds.dtype.kind in "iuf"
        require(is_table and np.isfinite(seeds).all(), "the seeds are not a finite table")
        return seeds

    def _bin_seeds(self, table: AnyArray, radius: float) -> AnyArray:
        """As `sklearn.cluster.get_bin_seeds`, whose Python loop would take most of the time."""
        bins = np.round(table / radius)
        # Neighbouring rows of a scan mostly share a bin, which leaves little to sort.
        firsts = np.flatnonzero(np.append(True, (bins[1:] != bins[:-1]).any(axis=1)))
        bins, lengths = bins[firsts], np.diff(firsts, append=len(table))
        order = np.lexsort(bins.T)
        bins = bins[order]
        firsts = np.flatnonzero(np.append(True, (bins[1:] != bins[:-1]).any(axis=1)))
        full = firsts[np.add.reduceat(lengths[order], firsts) >= self.min_bin_freq]
        return table if len(full) == len(table) else bins[full].astype(np.float32) * radius


def _require_radius(radius: float) -> None:
    require(_SMALLEST_RADIUS <= radius <= _LARGEST_RADIUS, "the radius is too small or too large")
