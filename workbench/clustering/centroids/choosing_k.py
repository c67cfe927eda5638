"""How well a sample of the points is fitted at each k, and the k that this suggests."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from workbench.clustering.centroids.assignment import nearest_centers
from workbench.clustering.centroids.lloyd import Iteration, lloyd
from workbench.clustering.centroids.starts import plus_plus
from workbench.core.arrays import Floats, Labels
from workbench.core.guide import Guide
from workbench.core.jit import kernel
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.points import Points
from workbench.spatial.tree import BoxTree

LARGEST_PLOTTED_K = 25

_SAMPLE = 600
_LARGEST_SUGGESTED_K = 12
_ITERATIONS = 15
_NEARLY = 0.85


class Trial(NamedTuple):
    k: int
    mean_error: float
    silhouette: float


def small_sample(points: Points, work: Work) -> Points:
    """Few enough points for the distances between all pairs to cost little."""
    rows = points.sample_rows(_SAMPLE)
    return points.remember("sample for k", lambda: Points(points.values[rows], work))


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


def suggest_k(points: Points, work: Work) -> int:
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
