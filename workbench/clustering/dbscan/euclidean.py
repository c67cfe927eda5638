"""Euclidean clustering (Rusu, 2009), which is DBSCAN with every point core."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.dbscan.choosing_eps import (
    k_distance_guide,
    landscape_guide,
    suggest_radius,
)
from workbench.clustering.dbscan.expansion import link_core_points
from workbench.core.guide import Guide
from workbench.core.labels import all_noise
from workbench.core.parameters import Length, parameter
from workbench.core.step import Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.core_points import index_cells
from workbench.spatial.points import Points

# A surface holds together only once its points reach about so many others, not just the nearest.
SURFACE_NEIGHBORS = 10


class Euclidean(Algorithm):
    """Points within `distance` of each other share a cluster, and so do chains of such points.

    No point is noise: a lone one is a cluster of its own. Time and memory are as for DBSCAN.
    """

    command = "euclidean"
    title = "Euclidean"
    advice = "Splits the cloud at every gap wider than one distance. Best once the ground is gone."
    metric = "clusters"

    distance: Length | None = parameter(None, "Widest gap that a cluster can cross")

    def resolved(self, points: Points, work: Work) -> Self:
        if self.distance is not None:
            return self
        return self.replace(distance=suggest_radius(points, SURFACE_NEIGHBORS, work))

    @property
    def reach(self) -> float | None:
        return self.distance

    def as_dbscan(self) -> tuple[float | None, int]:
        return self.distance, 1

    def guides(self, points: Points, work: Work) -> Iterator[Guide]:
        yield from k_distance_guide(points, "distance", SURFACE_NEIGHBORS, work)
        yield from landscape_guide(points, "distance", 1, work)

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        assert self.distance is not None
        index = index_cells(points, self.distance, work)
        yield Step(
            f"Sorted the points into {counted(len(index.cells.first_point) - 1, 'cell')}, each so "
            f"small that its points are all within {self.distance:g} of each other.",
            lambda _: all_noise(len(points)),
            {"clusters": 0},
        )
        for stretch in link_core_points(index, np.ones(len(points), np.bool_), work):
            clusters = counted(stretch.cluster_count, "cluster")
            yield stretch.step(
                f"Joining points within {self.distance:g} of each other: {stretch.share:.0%} of "
                f"the cloud is done, with {clusters} so far. Pale points wait their turn."
                if stretch.share < 1
                else f"Found {clusters}: each is more than {self.distance:g} away from any other."
            )
