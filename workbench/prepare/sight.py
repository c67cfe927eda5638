"""What a sensor saw in each direction."""

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.cloud import PointCloud
from workbench.core.work import Work
from workbench.spatial.nearest import nearest_neighbors
from workbench.spatial.points import Points

_MOST_RAYS = 100_000


class Sight:
    """A depth image that needs no grid: the rays of a sample of the scan.

    Places count from the sensor.
    """

    def __init__(self, cloud: PointCloud, sensor: Floats, work: Work) -> None:
        stride, invalid = 1 + len(cloud) // _MOST_RAYS, cloud.invalid.rows
        sample = cloud.positions[::stride]
        sample = sample if invalid is None else sample.compress(~invalid[::stride], axis=0)
        directions, self._ranges = _polar(sample - sensor)
        self._rays = Points(directions, work).tree(work)

    def clearances(self, places: Floats, work: Work) -> Floats:
        """How far beyond each place the sensor saw; negative where something hides the place."""
        directions, ranges = _polar(places)
        nearest = nearest_neighbors(self._rays, directions, 1, work).rows[:, 0]
        return self._ranges[nearest] - ranges


def _polar(positions: Floats) -> tuple[Floats, Floats]:
    ranges = np.sqrt(np.einsum("ij,ij->i", positions, positions))
    return positions / np.maximum(ranges, 1e-300)[:, None], ranges
