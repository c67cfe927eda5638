"""How well k-means fits a sample of the points at each k, and the k that this suggests."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from workbench.clustering.centroids.assignment import nearest_centers
from workbench.clustering.centroids.lloyd import lloyd
from workbench.clustering.centroids.starts import STARTS
from workbench.core.arrays import Floats, Labels
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.geometry import Axes, squared_distance
from workbench.spatial.points import Points

_SAMPLE = 600
_LARGEST_K = 12
_ITERATIONS = 15
_NEARLY = 0.85


class Trial(NamedTuple):
    k: int
    mean_error: float
    silhouette: float


def try_each_k(points: Points, largest: int, work: Work) -> Iterator[Trial]:
    """From k = 2 up, as far as there are distinct points."""
    sample = Points(points.values[points.sample_rows(_SAMPLE)], work)
    tree = sample.tree(work)
    random = np.random.default_rng(0)
    seeds = np.array(list(STARTS["k-means++"].centers(sample, largest, random, work)))
    for k in range(2, len(seeds) + 1):
        for iteration in islice(lloyd(tree, seeds[:k], work), _ITERATIONS):
            if iteration.is_still:
                break
        labels = nearest_centers(tree, iteration.centers, work)[tree.rows]
        score = _silhouette(tree.axes, tree.coords, labels, k)
        yield Trial(k, iteration.error / len(sample), score)


def suggest_k(points: Points, work: Work) -> int:
    """The first peak of the silhouette that is nearly the highest.

    Along lines and sheets it creeps up with k for ever, so the highest says little there.
    """

    def search() -> int:
        scores = np.array([trial.silhouette for trial in try_each_k(points, _LARGEST_K, work)])
        if len(scores) == 0:
            return 1
        is_peak = np.diff(scores, append=-np.inf) <= 0
        return 2 + int(np.argmax(is_peak & (scores >= _NEARLY * scores.max())))

    return points.remember("suggested k", search)


@kernel
def _silhouette(axes: Axes, coords: Floats, labels: Labels, k: int) -> float:
    """Rousseeuw's mean silhouette; a point that is alone in its cluster scores 0."""
    sizes, sums = np.zeros(k), np.empty(k)
    for label in labels:
        sizes[label] += 1
    total = 0.0
    for point, own in enumerate(labels):
        for label in range(k):
            sums[label] = 0.0
        for other, label in enumerate(labels):
            sums[label] += np.sqrt(squared_distance(axes, coords, point, coords, other))
        outside = np.inf
        for label in range(k):
            if label != own and sizes[label]:
                outside = min(outside, sums[label] / sizes[label])
        if sizes[own] > 1 and 0 < outside < np.inf:
            inside = sums[own] / (sizes[own] - 1)
            total += (outside - inside) / max(outside, inside)
    return total / len(labels)
