"""The points that an algorithm sees, and the way back from them to the rows of the source."""

from dataclasses import dataclass

import numpy as np

from workbench.core.arrays import AnyArray, Mask
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.spatial.points import LARGEST_VALUE, Points


@dataclass(frozen=True, eq=False)
class Prepared:
    cloud: PointCloud
    points: Points
    kept: Mask | None
    """Which rows of the cloud are among the points; None if all are."""

    def per_row(self, values: AnyArray, otherwise: float) -> AnyArray:
        """Spread one value per point out to one per row of the cloud."""
        if self.kept is None:
            return values
        spread = np.full((len(self.kept), *values.shape[1:]), otherwise, values.dtype)
        spread[self.kept] = values
        return spread


def prepare(cloud: PointCloud, work: Work) -> Prepared:
    """Leave out the rows that are not finite."""
    values = cloud.xyz
    if len(values) == 0:
        raise WorkbenchError("there are no points to cluster")
    if (points := Points(values, work)).are_finite:
        return Prepared(cloud, points, None)
    kept = np.ones(len(values), np.bool_)
    for column in values.T:
        kept &= abs(column) < LARGEST_VALUE
    if not kept.any():
        raise WorkbenchError("there are no points to cluster: no row has finite coordinates")
    return Prepared(cloud, Points(values.compress(kept, axis=0), work), kept)
