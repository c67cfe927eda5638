"""Euclidean cluster extraction, which is DBSCAN in which every point is a core point.

It is connected-component labelling of the graph that joins points within the radius. It gives the
same clusters as agglomerative clustering with single linkage that is cut at that distance.
"""

from collections.abc import Iterator
from typing import Self

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.dbscan.choosing_eps import radius_guides, suggest_radius
from workbench.clustering.dbscan.expansion import link_core_points, no_detail
from workbench.clustering.dbscan.growth import Growth
from workbench.core.guide import Guide
from workbench.core.parameters import Length, parameter
from workbench.core.pointwise import unclustered
from workbench.core.step import Step
from workbench.core.textbook import Textbook
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.blocks import index_blocks
from workbench.spatial.points import Points


class Euclidean(Algorithm):
    """Euclidean cluster extraction, as in PCL (Rusu, 2009).

    Clusters are the connected components of the points within `distance` of each other, which is
    single linkage cut at that distance. For (N, D) points the result has (N,) labels and no noise:
    an isolated point is a cluster of its own. Time and memory are as for DBSCAN.

    >>> wb.cluster([[1, 1], [1, 2], [1, 3], [9, 1]], wb.Euclidean(distance=1.5)).labels.tolist()
    [0, 0, 0, 1]
    """

    command = "euclidean"
    title = "Euclidean"
    advice = "Splits the cloud at every gap wider than the distance. Remove the ground first."
    metric = "clusters"
    textbook = Textbook(
        "‖x − y‖ ≤ d ⇒ x and y share a cluster",
        "d is the distance. The clusters are the smallest groups for which this holds.",
        {
            "seed": "for each point in no cluster:",
            "start": "  start a cluster; frontier ← that point",
            "until": "  until the frontier is empty:",
            "take": "    take a point x off the frontier",
            "expand": "    add new points within d of x to both",
            "label": "return the clusters",
        },
        "Close to O(N) time and memory in 3D, with a tree. Without one, O(N^{2}) time.",
    )

    distance: Length | None = parameter(
        None, "Cluster tolerance: points within this distance of each other are in the same cluster"
    )

    def resolved(self, points: Points, work: Work) -> Self:
        if self.distance is not None:
            return self
        return self.replace(distance=suggest_radius(points, 1, work))

    @property
    def reach(self) -> float | None:
        return self.distance

    def as_dbscan(self) -> tuple[float | None, int]:
        return self.distance, 1

    def guides(self, points: Points, work: Work) -> Iterator[Guide]:
        return radius_guides(points, "distance", 1, work)

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        assert self.distance is not None
        index = index_blocks(points, self.distance, 1, work)
        yield Step(
            f"Sorted the points into {counted(len(index.nodes), 'block')} of near neighbours.",
            unclustered(len(points)),
            {"clusters": 0},
            detail=no_detail,
        )
        growth = Growth(points, self.distance, "point")
        for batch in link_core_points(index, np.ones(len(points), np.bool_), work):
            clusters = counted(batch.cluster_count, "cluster")
            yield batch.step(
                f"Connecting points within {self.distance:g} of each other: {batch.fraction:.0%} "
                f"done, {clusters} so far. Pale points are not processed yet."
                if batch.fraction < 1
                else f"All points are connected. They form {clusters}.",
                growth,
            )
        yield Step(
            f"Found {clusters}. Each is more than {self.distance:g} away from all others.",
            batch.linked.labelling,
            {"clusters": batch.cluster_count},
            line="label",
        )
