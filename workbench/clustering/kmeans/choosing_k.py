"""Chooses the number of clusters on a sample, by the silhouette score."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.clustering.kmeans.sums import COUNT, OFFSET, SSE
from workbench.clustering.sample import source_of_curve
from workbench.core.arrays import Floats, Labels
from workbench.core.guide import Guide
from workbench.core.jit import kernel
from workbench.core.simd import WIDTH, broadcast, maximum, minimum, select
from workbench.core.work import Work
from workbench.spatial.geometry import Axes, squared_distances
from workbench.spatial.points import Points, outlier_rows, sample_without_outliers

LARGEST_K = 64

_SAMPLE = 2000
_ALWAYS_TRIED = 12
_POINTS_PER_CLUSTER = 8
_SURPLUS = 2
_MAX_FOR_OUTLIERS = 50
_OUTLIER_SAMPLE = 600
# A table of clusters has a column for each: its centroid, and then these two rows.
_SIZE, _VARIANCE = -2, -1


class Trial(NamedTuple):
    """A k-means fit to the sample."""

    centers: Floats
    """In the coordinates of the points."""
    mean_inertia: float
    silhouette: float


def small_sample(points: Points, work: Work) -> Points:
    return points.remember("sample for k", lambda: sample_without_outliers(points, _SAMPLE, work))


def distance_matrix(values: Floats) -> Floats:
    squares = np.zeros((len(values), len(values)))
    for column in values.T.copy():
        squares += (column[:, None] - column) ** 2
    return np.sqrt(squares)


def trials_by_k(points: Points, work: Work) -> dict[int, Trial]:
    """Fit each k from 1 up to `LARGEST_K`, or as far as the sample has points for."""
    return points.remember("k-means trials", lambda: _fit_each_k(small_sample(points, work), work))


def _fit_each_k(sample: Points, work: Work) -> dict[int, Trial]:
    """Start with too many centroids, and merge two at a time by Ward's criterion.

    A fresh start for each k would cost more, and with dozens of clusters it would miss some.
    """
    tree = sample.tree(work)
    largest = min(LARGEST_K, max(_ALWAYS_TRIED, len(sample) // _POINTS_PER_CLUSTER))
    clusters, trials = _seeds(sample.values - tree.origin, _SURPLUS * largest), {}
    _lloyd_step(tree.axes, tree.coords, clusters)
    for k in range(clusters.shape[1], 0, -1):
        work.check()
        if k <= largest:
            # A merge among few clusters moves the others furthest.
            for _ in range(1 + 2 * _ALWAYS_TRIED // k):
                score = _lloyd_step(tree.axes, tree.coords, clusters)
            inertia = float(clusters[_SIZE] @ clusters[_VARIANCE]) / len(sample)
            trials[k] = Trial(clusters[:_SIZE].T + tree.origin, inertia, score)
        if k > 1:
            clusters = _merge_cheapest(clusters)
    return dict(reversed(trials.items()))


def _seeds(values: Floats, count: int) -> Floats:
    """Plain k-means++. It needs no greedy draws, since merging discards bad seeds."""
    columns, squares = values.T.copy(), np.full(len(values), np.inf)
    rows = [0]
    for draw in np.random.default_rng(0).random(count - 1):
        np.minimum(squares, ((columns - columns[:, rows[-1], None]) ** 2).sum(axis=0), out=squares)
        running = squares.cumsum()
        if running[-1] == 0:
            break
        rows.append(int(running.searchsorted(draw * running[-1], "right")))
    return np.pad(columns.take(rows, axis=1), ((0, 2), (0, 0)))


@kernel
def _merge_cheapest(clusters: Floats) -> Floats:
    """Merge the two clusters whose union raises the inertia least."""
    sizes = clusters[_SIZE]
    least, kept, absorbed = np.inf, 0, 1
    for one in range(len(sizes)):
        for other in range(one + 1, len(sizes)):
            cost = 0.0
            for axis in range(len(clusters) + _SIZE):
                cost += (clusters[axis, one] - clusters[axis, other]) ** 2
            cost *= sizes[one] * sizes[other] / max(sizes[one] + sizes[other], 1)
            if cost < least:
                least, kept, absorbed = cost, one, other
    merged = np.empty((len(clusters), len(sizes) - 1))
    size = sizes[kept] + sizes[absorbed]
    for row in range(len(clusters)):
        for column in range(len(sizes) - 1):
            merged[row, column] = clusters[row, column + (column >= absorbed)]
        offset = clusters[row, absorbed] - clusters[row, kept]
        merged[row, kept] += offset * sizes[absorbed] / max(size, 1)
    merged[_SIZE, kept] = size
    merged[_VARIANCE, kept] += least / max(size, 1)
    return merged


@kernel
def _lloyd_step(axes: Axes, coords: Floats, clusters: Floats) -> float:
    """Assign the points and update the clusters. Returns the silhouette from before the update.

    This silhouette takes the root mean square distance to a cluster, and not the mean. That follows
    from the centroid and the variance, so it takes O(N k) time and not O(N²).
    """
    count, sizes, variances = coords.shape[1], clusters[_SIZE], clusters[_VARIANCE]
    sums, total = np.zeros((len(sizes), OFFSET + len(axes))), 0.0
    for start in range(0, count, WIDTH):
        least = inside = outside = broadcast(np.inf)
        owners = broadcast(0.0)
        for center in range(len(sizes)):
            squares = squared_distances(axes, coords, start, count, clusters, center)
            least, owners = minimum(squares, least), select(squares < least, center, owners)
            squares = squares + variances[center]
            inside, outside = minimum(inside, squares), minimum(outside, maximum(inside, squares))
        for lane in range(min(WIDTH, count - start)):
            own = int(owners[lane])
            sums[own, COUNT] += 1
            sums[own, SSE] += least[lane]
            for axis in range(len(axes)):
                sums[own, OFFSET + axis] += coords[axis, start + lane] - clusters[axis, own]
            if sizes[own] > 1 and 0 < outside[lane] < np.inf:
                total += 1 - np.sqrt(inside[lane] * sizes[own] / (outside[lane] * (sizes[own] - 1)))
    for center in range(len(sizes)):
        sizes[center] = sums[center, COUNT]
        variance = sums[center, SSE] / max(sizes[center], 1)
        for axis in range(len(axes)):
            move = sums[center, OFFSET + axis] / max(sizes[center], 1)
            clusters[axis, center] += move
            variance -= move**2
        variances[center] = max(variance, 0.0)
    return float(total / count)


def best_trial(points: Points, work: Work) -> Trial:
    """The one with the highest silhouette. It has one cluster only if all points are equal."""
    trials = list(trials_by_k(points, work).values())
    return max(trials[1:] or trials, key=lambda trial: trial.silhouette)


def suggest_k(points: Points, work: Work, power: int = 2) -> int:
    """A k for the clusters and any far outliers. The cost is the distance to this power."""
    k = len(best_trial(points, work).centers)
    return k + centroids_for_outliers(points, k, power, work)


def silhouette_guides(points: Points, work: Work, power: int = 2) -> Iterator[Guide]:
    """Plot the inertia and the silhouette against k. There is no plot if all points are equal."""
    trials = list(trials_by_k(points, work).values())[1:]
    if not trials:
        return
    extra = suggest_k(points, work, power) - len(best_trial(points, work).centers)
    yield Guide(
        "Elbow and silhouette",
        "Choose the k with the highest silhouette. Clear clusters also give the inertia an elbow "
        f"there.{source_of_curve(points, _SAMPLE, extra)}",
        "k",
        np.array([len(trial.centers) + extra for trial in trials], np.float64),
        {
            "inertia per point": np.array([trial.mean_inertia for trial in trials]),
            "silhouette": np.array([trial.silhouette for trial in trials]),
        },
    )


def centroids_for_outliers(points: Points, k: int, power: int, work: Work) -> int:
    """Count the extra centroids needed so that far outliers attract none of the first `k`.

    An outlier gets one if that lowers the cost more than another centroid among the clusters would.
    """
    if len(rows := outlier_rows(points, work)) == 0:
        return 0
    sample, trials = small_sample(points, work), trials_by_k(points, work)
    outliers = points.values[rows[:: 1 + len(rows) // _OUTLIER_SAMPLE]]

    def costs(values: Floats, count: int) -> Floats:
        centers = trials[min(count, len(trials))].centers
        return np.asarray(np.linalg.norm(values[:, None] - centers, axis=2).min(axis=1) ** power)

    totals = [costs(sample.values, n).mean() * len(points) for n in range(max(k - 1, 1), k + 2)]
    savings = np.maximum(-np.diff(totals), 0)
    # The threshold lies midway between what the last centroid saved and what the next would save.
    least_saving = np.sqrt(savings[0]) * np.sqrt(savings[-1]) * len(outliers) / len(rows)
    remaining, between = costs(outliers, k), distance_matrix(outliers) ** power
    for count in range(_MAX_FOR_OUTLIERS):
        gains = np.maximum(remaining - between, 0).sum(axis=1)
        if gains.max() <= least_saving:
            return count
        remaining = np.minimum(remaining, between[gains.argmax()])
    return _MAX_FOR_OUTLIERS


@kernel
def silhouette(distances: Floats, labels: Labels, k: int) -> float:
    """Rousseeuw's mean silhouette coefficient. A point that is alone in its cluster scores 0."""
    sizes, sums = np.zeros(k), np.empty(k)
    for label in labels:
        sizes[label] += 1
    total = 0.0
    for point, own in enumerate(labels):
        for label in range(k):
            sums[label] = 0.0
        for other, label in enumerate(labels):
            sums[label] += distances[point, other]
        outside = np.inf
        for label in range(k):
            if label != own and sizes[label]:
                outside = min(outside, sums[label] / sizes[label])
        if sizes[own] > 1 and 0 < outside < np.inf:
            inside = sums[own] / (sizes[own] - 1)
            total += (outside - inside) / max(outside, inside)
    return total / len(labels)
