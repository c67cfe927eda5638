"""Clusters the tall structures that are too sparse for the radius that separates people."""

from collections import deque
from typing import Annotated

import numpy as np
from pydantic import Field

from workbench.clustering.dbscan.range_dbscan import RangeDBSCAN
from workbench.core.cloud import HEIGHT
from workbench.core.labels import LEFT_OUT, NOISE
from workbench.core.parameters import Count, Length, parameter
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.segmentation.model import Segmentation
from workbench.segmentation.ranking import sizes_and_first_rows
from workbench.spatial.points import Points
from workbench.spatial.sensor import likely_sensor
from workbench.stages.selection import Selection
from workbench.stages.stage import Refined, Refinement


class ClusterSparse(Refinement):
    """Clusters the noise again with a wider radius, and keeps the groups that are tall.

    Leaves scatter the returns in depth, and a distant façade gets few of them, so a radius that
    separates a pedestrian from a wall leaves both as noise and tiny clusters. This runs Range
    DBSCAN on those points alone. No larger cluster changes, and a new one must be taller than a car
    or a person. The recipe needs a ground stage. Time is linear in the number of points.

    >>> recipe = wb.Recipe(wb.RangeDBSCAN(), [wb.SweepGround(), wb.ClusterSparse(min_height=3)])
    """

    slot = "sparse"
    title = "Cluster sparse structures"
    advice = "For a LiDAR sweep. Finds tree crowns and distant façades among the noise points."
    needs_ground = True

    eps: Length = parameter(0.75, "Radius close to the sensor", title="Radius (eps)")
    growth: Annotated[float, Field(ge=0, le=1)] = parameter(
        0.05, "Radius far from the sensor, as a fraction of the range", slider=(0.002, 0.2)
    )
    min_height: Length = parameter(
        2.5, "A new cluster must reach this height", title="Minimum height"
    )
    min_points: Count = parameter(
        10,
        "A smaller cluster is clustered again with the noise, and a new one needs as many points",
        title="Minimum points",
        slider=(1, 5000),
    )

    def refine(self, selection: Selection, clusters: Segmentation, work: Work) -> Refined:
        # The ids below zero index the end of this table.
        is_loose = np.zeros(clusters.id_count - LEFT_OUT, np.bool_)
        before = sizes_and_first_rows(clusters.ids)[0]
        is_loose[: len(before)], is_loose[NOISE] = before < self.min_points, True
        rows = np.flatnonzero(is_loose[clusters.ids])
        if len(rows) == 0:
            return Refined(clusters, "There are no noise points to cluster.")
        points = Points(selection.cloud.positions.take(rows, axis=0), work, selection.cloud)
        sensor = (tuple(likely_sensor(selection.points)),)
        wider = RangeDBSCAN(eps=self.eps, growth=self.growth, min_samples=1, sensor=sensor)
        (last,) = deque(wider.steps(points, work), maxlen=1)
        groups = last.labelling(work)
        sizes = np.bincount(groups)
        is_high = selection.derived[HEIGHT].take(rows) >= self.min_height
        is_kept = (sizes >= self.min_points) & (np.bincount(groups, is_high) > 0)
        new_ids, ids = clusters.id_count + is_kept.cumsum() - 1, clusters.ids.copy()
        ids[rows] = np.where(is_kept[groups], new_ids[groups], ids[rows])
        return Refined(
            clusters.with_ids(ids),
            f"Found {counted(int(is_kept.sum()), 'tall, sparse structure')}, such as tree crowns "
            f"and façades, in {counted(int(sizes[is_kept].sum()), 'scattered point')}.",
        )
