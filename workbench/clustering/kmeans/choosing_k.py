"""How well a sample of the points is fitted at each k, and the k that this suggests."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from workbench.clustering.kmeans.assignment import nearest_centers
from workbench.clustering.kmeans.initialization import plus_plus
from workbench.clustering.kmeans.iterations import Iteration, lloyd
from workbench.core.arrays import Floats, Labels
from workbench.core.guide import Guide
from workbench.core.jit import kernel
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.points import Points
from workbench.spatial.strays import sample_without_strays, stray_rows
from workbench.spatial.tree import BoxTree

LARGEST_PLOTTED_K = 25

_SAMPLE = 600
_LARGEST_SUGGESTED_K = 12
_ITERATIONS = 15
_NEARLY = 0.85
_MOST_FOR_STRAYS = 50


class Trial(NamedTuple):
    k: int
    mean_error: float
    silhouette: float


def small_sample(points: Points, work: Work) -> Points:
    """Few enough points for the distances between all pairs to cost little."""
    return points.remember("sample for k", lambda: sample_without_strays(points, _SAMPLE, work))


def distance_matrix(values: Floats) -> Floats:
    squares = np.zeros((len(values), len(values)))
    for column in values.T.copy():
        squares += (column[:, None] - column) ** 2
    return np.sqrt(squares)


def try_each_k(points: Points, largest: int, work: Work) -> Iterator[Trial]:
    """From k = 2 up, as far as there are distinct points."""
    sample = small_sample(points, work)
    tree, distances = sample.tree(work), distance_matrix(sample.values)
    seeds = seeds_in(sample, largest, work)
    for k in range(2, len(seeds) + 1):
        fit = quick_fit(tree, seeds[:k], work)
        score = silhouette(distances, nearest_centers(tree, fit.centers, work), k)
        yield Trial(k, fit.error / len(sample), score)


def seeds_in(sample: Points, k: int, work: Work) -> Floats:
    return np.array(list(plus_plus(sample, k, np.random.default_rng(0), work)))


def quick_fit(tree: BoxTree, seeds: Floats, work: Work) -> Iteration:
    for iteration in islice(lloyd(tree, seeds, work), _ITERATIONS):
        if iteration.is_still:
            break
    return iteration


def elbow_guides(points: Points, trials: Iterable[Trial], error_name: str) -> list[Guide]:
    """One plot of both figures, unless the points are all in one place."""
    table = np.array([(trial.k, trial.mean_error, trial.silhouette) for trial in trials])
    if len(table) == 0:
        return []
    advice = "Choose a k where the error stops falling steeply, or where the silhouette peaks"
    if len(points) > _SAMPLE:
        advice += f" (from a sample of {counted(_SAMPLE, 'point')})"
    curves = {error_name: table[:, 1], "silhouette": table[:, 2]}
    return [Guide("Elbow and silhouette", f"{advice}.", "k", table[:, 0], curves)]


def suggest_k(points: Points, work: Work, power: int = 2) -> int:
    """Enough for the clusters and for any far strays. Errors are distances to this power."""
    k = k_without_strays(points, work)
    return k + centers_for_strays(points, k, power, work)


def centers_for_strays(points: Points, k: int, power: int, work: Work) -> int:
    """How many more centres it takes, so that far strays do not draw any of `k` to themselves.

    A stray gets one if that saves more error than another centre would among the clusters.
    """
    if len(rows := stray_rows(points, work)) == 0:
        return 0
    sample = small_sample(points, work)
    tree, seeds = sample.tree(work), seeds_in(sample, k + 1, work)
    strays = points.values[rows[:: 1 + len(rows) // _SAMPLE]]

    def errors(values: Floats, count: int) -> Floats:
        centers = quick_fit(tree, seeds[:count], work).centers + tree.origin
        return np.asarray(np.linalg.norm(values[:, None] - centers, axis=2).min(axis=1) ** power)

    totals = [errors(sample.values, n).mean() * len(points) for n in range(max(k - 1, 1), k + 2)]
    savings = np.maximum(-np.diff(totals), 0)
    # Midway between what the last centre saved and what the next would, both choices are safe.
    least_saving = np.sqrt(savings[0]) * np.sqrt(savings[-1]) * len(strays) / len(rows)
    remaining, between = errors(strays, k), distance_matrix(strays) ** power
    for count in range(_MOST_FOR_STRAYS):
        gains = np.maximum(remaining - between, 0).sum(axis=1)
        if gains.max() <= least_saving:
            return count
        remaining = np.minimum(remaining, between[gains.argmax()])
    return _MOST_FOR_STRAYS


def k_without_strays(points: Points, work: Work) -> int:
    """The first peak of the silhouette that is nearly the highest.

    Along lines and sheets it creeps up with k for ever, so the highest says little there.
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
    """Rousseeuw's mean silhouette; a point that is alone in its cluster scores 0."""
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
