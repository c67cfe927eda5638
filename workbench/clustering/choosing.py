"""Chooses an algorithm for points of no known kind, by a measure of each one's result."""

from collections import deque
from typing import NamedTuple

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.dbscan import DBSCAN
from workbench.clustering.gmm import GaussianMixture
from workbench.clustering.hdbscan import HDBSCAN
from workbench.clustering.kmeans import KMeans
from workbench.core.work import Work
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.points import Points

_SAMPLE = 4000


class Choice(NamedTuple):
    algorithm: Algorithm
    """It is resolved for the whole cloud."""
    reason: str
    """A few words for a one-line message."""
    alternatives: tuple[Algorithm, ...]
    """The resolved runners-up, best first."""


def choose_algorithm(points: Points, work: Work) -> Choice:
    sample = Points(points.values[points.sample_rows(_SAMPLE)], work)
    rows, squares = nearest_neighbors(sample.tree(work), sample.values, 10, work)
    areas = squares[:, -1] + 1e-300

    def score(algorithm: Algorithm) -> float:
        (last,) = deque(algorithm.resolved(sample, work).steps(sample, work), maxlen=1)
        ids = last.labelling(work) + 1
        reach = np.where(ids[rows] != ids[:, None], np.maximum(areas[rows], areas[:, None]), np.inf)
        border = np.full(ids.max() + 1, np.inf)
        np.minimum.at(border, ids, reach.min(axis=1))
        excess = (1 - areas / border[ids]).clip(0) * (ids > 0)
        return float(-(excess * np.log(np.bincount(ids)[ids] / len(ids))).mean())

    reasons = {
        DBSCAN(): "gaps separate the clusters",
        HDBSCAN(): "the clusters differ in density",
        KMeans(): "the clusters are round and touch",
        GaussianMixture(): "the clusters overlap",
    }
    best, *others = sorted(reasons, key=score, reverse=True)
    return Choice(
        best.resolved(points, work),
        reasons[best],
        tuple(each.resolved(points, work) for each in others),
    )
