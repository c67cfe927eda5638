"""k-means and bisecting k-means, which start from the same random draws as scikit-learn's."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import RandomState
from sklearn import cluster
from sklearn.cluster._kmeans import (
    _is_same_clustering,
    _kmeans_single_lloyd,
    _openmp_effective_n_threads,
)

from workbench.clustering.kmeans.assignment import nearest_centroids
from workbench.clustering.kmeans.iterations import lloyd
from workbench.core.arrays import AnyArray, Floats, Labels
from workbench.core.jit import kernel
from workbench.core.simd import WIDTH, broadcast, lane_sum, load, minimum, store
from workbench.core.work import Work
from workbench.sklearn.fallback import UnsupportedError, padded_like, require, try_fit
from workbench.spatial.geometry import Axes, squared_distances
from workbench.spatial.points import Points

_CHUNK = 1 << 16
_BLOCK = 1 << 10


class Partition(NamedTuple):
    """In the order in which scikit-learn's own single run returns them."""

    labels: Labels
    inertia: float
    centers: Floats
    iterations: int


def run_lloyd(points: Points, start: AnyArray, max_iter: int, min_shift: float) -> Partition:
    work = Work()
    tree = points.tree(work)
    iterations = lloyd(tree, padded_like(points, start) - tree.origin, work)
    number, shift = 0, np.inf
    while number < max_iter and shift > min_shift:
        latest = next(iterations)
        # scikit-learn refills an empty cluster in another way.
        require(not latest.relocated, "a cluster became empty")
        number, shift = number + 1, latest.shift
    inertia = latest.inertia if latest.is_converged else next(iterations).inertia
    labels = nearest_centroids(tree, latest.moved, work)
    # With no error left, there is no point to relocate an empty cluster to.
    require(inertia > 0, "there are no more distinct points than clusters")
    return Partition(labels, inertia, (latest.moved + tree.origin)[:, : start.shape[1]], number)


def plus_plus(table: AnyArray, points: Points, k: int, random: RandomState) -> AnyArray:
    """Return the centres that scikit-learn's greedy k-means++ draws from this random state."""
    if table.dtype == np.float32:  # Its draws then depend on its own rounding.
        _, rows = cluster.kmeans_plusplus(table - table.mean(axis=0), k, random_state=random)
        return np.asarray(table[rows])
    work, count, coords = Work(), len(points), np.ascontiguousarray(points.values.T)
    squares, block_sums = np.full(count, np.inf), np.empty(-(-count // _BLOCK))
    chosen = [int(random.random_sample() * count)]
    for _ in range(k - 1):
        arguments = points.axes, coords, squares, block_sums
        work.spread(_add_center, count, _CHUNK, *arguments, chosen[-1])
        running = np.append(0, block_sums.cumsum())
        draws = random.uniform(size=2 + int(np.log(k))) * running[-1]
        trials = np.empty(len(draws), np.int64)
        for trial, block in enumerate((running.searchsorted(draws) - 1).clip(0)):
            within = squares[block * _BLOCK : (block + 1) * _BLOCK].cumsum()
            trials[trial] = block * _BLOCK + within.searchsorted(draws[trial] - running[block])
        trials = trials.clip(max=count - 1)
        inertias = work.spread(_trial_inertias, count, _CHUNK, points.axes, coords, squares, trials)
        chosen.append(trials[np.sum(inertias, axis=0).argmin()])
    return table[chosen]


@kernel
def _add_center(
    axes: Axes, coords: Floats, squares: Floats, sums: Floats, center: int, start: int, stop: int
) -> None:
    for block in range(start, stop, _BLOCK):
        total = broadcast(0.0)
        for point in range(block, min(block + _BLOCK, stop), WIDTH):
            new = squared_distances(axes, coords, point, stop, coords, center)
            least = minimum(new, load(squares, point, stop, 0.0))
            store(squares, point, stop, least)
            total += least
        sums[block // _BLOCK] = lane_sum(total)


@kernel
def _trial_inertias(
    axes: Axes, coords: Floats, squares: Floats, trials: AnyArray, start: int, stop: int
) -> Floats:
    inertias = np.zeros(len(trials))
    for block in range(start, stop, _BLOCK):
        for trial in range(len(trials)):
            total, center = broadcast(0.0), trials[trial]
            for point in range(block, min(block + _BLOCK, stop), WIDTH):
                new = squared_distances(axes, coords, point, stop, coords, center)
                total += minimum(new, load(squares, point, stop, 0.0))
            inertias[trial] += lane_sum(total)
    return inertias


def min_shift_of(points: Points, columns: int, tol: float) -> float:
    """scikit-learn's tolerance is relative to the mean variance of the columns."""
    return tol and tol * float(points.tree(Work()).coords[:columns].var(axis=1).mean())


class KMeans(cluster.KMeans):
    """`sklearn.cluster.KMeans`, with a tree that skips the points far from a cluster's border."""

    def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        if not try_fit(self, self._fit_points, X, sample_weight):
            super().fit(X, y, sample_weight)
        return self

    def _fit_points(self, table: AnyArray, points: Points, random: RandomState) -> None:
        require(not callable(self.init), "init is a function")
        require(len(table) > self.n_clusters, "there are no more points than clusters")
        # It resolves n_init, and needs only these rows, as the tolerance is worked out below.
        self._check_params_vs_input(table[: self.n_clusters])
        min_shift = self._tol = min_shift_of(points, table.shape[1], self.tol)
        best = None
        for _ in range(self._n_init):
            run = run_lloyd(points, self._start(table, points, random), self.max_iter, min_shift)
            if best is None or (
                run.inertia < best.inertia
                and not _is_same_clustering(run.labels, best.labels, self.n_clusters)
            ):
                best = run
        assert best is not None
        self.labels_, self.inertia_, self.n_iter_ = best.labels, best.inertia, best.iterations
        self.cluster_centers_ = np.ascontiguousarray(best.centers, table.dtype)
        self._n_features_out, self._n_threads = self.n_clusters, _openmp_effective_n_threads()

    def _start(self, table: AnyArray, points: Points, random: RandomState) -> AnyArray:
        if not isinstance(self.init, str):
            start = np.asarray(self.init)
            fits = start.shape == (self.n_clusters, table.shape[1]) and start.dtype.kind in "iuf"
            require(fits and np.isfinite(start).all(), "init is not a finite table of centres")
            return start.astype(table.dtype)
        if self.init == "k-means++":
            return plus_plus(table, points, self.n_clusters, random)
        weights = np.ones(len(table), table.dtype)
        return np.asarray(self._init_centroids(table, None, self.init, random, weights))


class BisectingKMeans(cluster.BisectingKMeans):
    """`sklearn.cluster.BisectingKMeans`, with our k-means for each split."""

    def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        # The base class keeps the hierarchy that `predict` needs, so it always leads the fit.
        try_fit(self, lambda *_: None, X, sample_weight)
        super().fit(X, y, sample_weight)
        return self

    def _bisect(self, *arguments: Any) -> None:
        if not self.fallback_reason_:
            self._kmeans_single = _two_means
        super()._bisect(*arguments)


def _two_means(table: AnyArray, weights: AnyArray, start: AnyArray, **options: Any) -> Any:
    try:
        run = run_lloyd(Points(table), start, options["max_iter"], options["tol"])
    except UnsupportedError:
        return _kmeans_single_lloyd(table, weights, start, **options)
    return run._replace(centers=np.ascontiguousarray(run.centers, table.dtype))
