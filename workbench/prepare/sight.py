"""What a sensor at the origin saw in each direction."""

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.work import Work
from workbench.prepare.selection import finite_rows
from workbench.spatial.nearest import nearest_neighbors
from workbench.spatial.points import Points

_MOST_RAYS = 100_000


class Sight:
    """A depth image that needs no grid: the rays of a sample of the scan."""

    def __init__(self, positions: Floats, work: Work) -> None:
        sample = positions[:: 1 + len(positions) // _MOST_RAYS]
        directions, self._ranges = _polar(sample.compress(finite_rows(sample), axis=0))
        self._rays = Points(directions, work).tree(work)

    def clearances(self, places: Floats, work: Work) -> Floats:
        """How far beyond each place the sensor saw; negative where something hides the place."""
        directions, ranges = _polar(places)
        nearest = nearest_neighbors(self._rays, directions, 1, work).rows[:, 0]
        return self._ranges[nearest] - ranges


def _polar(positions: Floats) -> tuple[Floats, Floats]:
    ranges = np.sqrt(np.einsum("ij,ij->i", positions, positions))
    return positions / np.maximum(ranges, 1e-300)[:, None], ranges
