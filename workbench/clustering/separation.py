"""Measures how well a clustering follows the density of the points, for clusters of any shape.

A cluster's *excess of mass* is the part of it that lies above the highest density on its border
(Müller and Sawitzki, 1991). It is all of a cluster that a gap surrounds, and none of one whose
border cuts through a dense area. The score is the entropy of the labels, counting only that part.
So each split along a valley raises the score, and each other split lowers it.
"""

from typing import NamedTuple

import numpy as np

from workbench.clustering.sample import dimension
from workbench.core.arrays import Labels
from workbench.core.work import Work
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.points import Points

_NEIGHBORS = 10
# The estimated density varies by about this factor where the true one is constant.
_MARGIN = 1.25


class Separation(NamedTuple):
    score: float
    clarity: float
    """The score as a fraction of what it would be with a gap around each cluster and no noise."""
    cluster_count: int
    noise_share: float


class Density:
    """The density at each point, estimated from the k-nearest-neighbour graph."""

    def __init__(self, points: Points, work: Work) -> None:
        self._rows, squares = nearest_neighbors(points.tree(work), points.values, _NEIGHBORS, work)
        logs = -dimension(points, work) / 2 * np.log(squares[:, -1].clip(1e-300))
        self._logs = logs[self._rows].mean(axis=1)

    def separation(self, ids: Labels) -> Separation:
        groups = np.maximum(ids + 1, 0)  # Noise is group 0.
        starts, ranks = np.nonzero(groups[self._rows] != groups[:, None])
        ends = self._rows[starts, ranks]
        levels = np.minimum(self._logs[starts], self._logs[ends])
        borders = np.full(groups.max() + 1, -np.inf)
        np.maximum.at(borders, groups[starts], levels)
        np.maximum.at(borders, groups[ends], levels)
        excess = (1 - _MARGIN * np.exp((borders[groups] - self._logs).clip(None, 0))).clip(0)
        sizes, masses = np.bincount(groups)[1:], np.bincount(groups, excess)[1:]
        sizes, masses = sizes[sizes > 0], masses[sizes > 0]
        information = np.log(sizes.sum() / sizes) / len(ids)
        # Without this factor, it would pay to call every border noise.
        score = float(masses @ information * sizes.sum() / len(ids))
        return Separation(
            score, score / (float(sizes @ information) or 1), len(sizes), float(np.mean(ids < 0))
        )
