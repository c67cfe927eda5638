"""Chooses the number of clusters on a sample, by the elbow method and the silhouette score."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from workbench.clustering.kmeans.assignment import nearest_centroids
from workbench.clustering.kmeans.initialization import kmeans_plus_plus
from workbench.clustering.kmeans.iterations import Iteration, lloyd
from workbench.core.arrays import Floats, Labels
from workbench.core.guide import Guide
from workbench.core.jit import kernel
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.points import Points, outlier_rows, sample_without_outliers
from workbench.spatial.tree import BoxTree

LARGEST_PLOTTED_K = 25

_SAMPLE = 600
_LARGEST_SUGGESTED_K = 12
_ITERATIONS = 15
_NEARLY = 0.85
_MAX_FOR_OUTLIERS = 50


class KScore(NamedTuple):
    k: int
    mean_cost: float
    silhouette: float


def small_sample(points: Points, work: Work) -> Points:
    """A sample that is small enough for a full distance matrix."""
    return points.remember("sample for k", lambda: sample_without_outliers(points, _SAMPLE, work))


def distance_matrix(values: Floats) -> Floats:
    squares = np.zeros((len(values), len(values)))
    for column in values.T.copy():
        squares += (column[:, None] - column) ** 2
    return np.sqrt(squares)


def try_each_k(points: Points, largest: int, work: Work) -> Iterator[KScore]:
    """Score each k from 2 up to `largest`, or up to the number of distinct points."""
    sample = small_sample(points, work)
    tree, distances = sample.tree(work), distance_matrix(sample.values)
    seeds = seeds_in(sample, largest, work)
    for k in range(2, len(seeds) + 1):
        fit = quick_fit(tree, seeds[:k], work)
        score = silhouette(distances, nearest_centroids(tree, fit.centers, work), k)
        yield KScore(k, fit.inertia / len(sample), score)


def seeds_in(sample: Points, k: int, work: Work) -> Floats:
    return np.array(list(kmeans_plus_plus(sample, k, np.random.default_rng(0), work)))


def quick_fit(tree: BoxTree, seeds: Floats, work: Work) -> Iteration:
    for iteration in islice(lloyd(tree, seeds, work), _ITERATIONS):
        if iteration.is_converged:
            break
    return iteration


def elbow_guides(points: Points, trials: Iterable[KScore], cost_name: str) -> list[Guide]:
    """Plot the cost and the silhouette against k. There is no plot if all points are equal."""
    table = np.array([(trial.k, trial.mean_cost, trial.silhouette) for trial in trials])
    if len(table) == 0:
        return []
    advice = (
        "Choose k at the elbow, where the curve stops falling steeply, or at the highest silhouette"
    )
    if len(points) > _SAMPLE:
        advice += f" (from a sample of {counted(_SAMPLE, 'point')})"
    curves = {cost_name: table[:, 1], "silhouette": table[:, 2]}
    return [Guide("Elbow and silhouette", f"{advice}.", "k", table[:, 0], curves)]


def suggest_k(points: Points, work: Work, power: int = 2) -> int:
    """A k for the clusters and any far outliers. The cost is the distance to this power."""
    k = k_without_outliers(points, work)
    return k + centroids_for_outliers(points, k, power, work)


def centroids_for_outliers(points: Points, k: int, power: int, work: Work) -> int:
    """Count the extra centroids needed so that far outliers attract none of the first `k`.

    An outlier gets one if that lowers the cost more than another centroid among the clusters would.
    """
    if len(rows := outlier_rows(points, work)) == 0:
        return 0
    sample = small_sample(points, work)
    tree, seeds = sample.tree(work), seeds_in(sample, k + 1, work)
    outliers = points.values[rows[:: 1 + len(rows) // _SAMPLE]]

    def costs(values: Floats, count: int) -> Floats:
        centers = quick_fit(tree, seeds[:count], work).centers + tree.origin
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


def k_without_outliers(points: Points, work: Work) -> int:
    """Find the first peak of the silhouette score that is nearly the highest.

    On lines and surfaces the score keeps rising slowly with k, so its maximum says little there.
    """

    def search() -> int:
        trials = try_each_k(points, _LARGEST_SUGGESTED_K, work)
        scores = np.array([trial.silhouette for trial in trials])
        if len(scores) == 0:
            return 1
        is_peak = np.diff(scores, append=-np.inf) <= 0
        return 2 + int(np.argmax(is_peak & (scores >= _NEARLY * scores.max())))

    return points.remember("suggested k", search)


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
