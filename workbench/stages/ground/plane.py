"""RANSAC plane fitting and plane segmentation, to remove a table or a floor."""

from typing import Self

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.parameters import Count, Length, Seed, parameter
from workbench.core.setup.model import ORIGIN, ScanKind
from workbench.core.setup.planes import (
    Plane,
    evened,
    large_planes,
    largest_plane,
    refitted,
    supporting_plane,
)
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.spatial.normals import likely_facing
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import Points, median_spacing
from workbench.stages.selection import HEIGHT, Selection, StageResult
from workbench.stages.stage import Preparation

_SPACINGS_THICK = 4
_SAMPLE = 8192
_CUBES_ACROSS = 100


class PlaneGround(Preparation):
    """Takes the supporting plane as the ground, even if a wall or a ceiling is larger.

    RANSAC (Fischler and Bolles, 1981) finds the large planes, and each is refitted to its inliers
    by least squares. The candidates are the roughly horizontal planes, or all if the up direction
    is unknown. The one with the most points just above its middle is chosen. RANSAC runs on a
    sample, so the cost is one pass over the points.

    >>> recipe = wb.Recipe(wb.Euclidean(), [wb.PlaneGround(distance=0.01)], unit="m")
    """

    slot = "ground"
    method = "plane"
    title = "RANSAC plane"
    advice = "Removes the plane that objects stand on, such as a table or a floor, as ground."
    derives = (HEIGHT,)

    distance: Length | None = parameter(
        None, "Points within this distance of the plane are ground", title="Inlier distance"
    )
    beneath: bool = parameter(
        False, "Also count all the points below the plane as ground", title="Remove points below"
    )
    trials: Count = parameter(
        5000, "Maximum number of RANSAC iterations", title="Iterations", advanced=True
    )
    seed: Seed = parameter(0, "Seed of the random numbers", advanced=True)

    def resolved(self, selection: Selection, work: Work) -> Self:
        if self.distance is not None:
            return self
        spacing = median_spacing(selection.points, work)
        return self.replace(distance=rounded(_SPACINGS_THICK * spacing, 2))

    def apply(self, selection: Selection, work: Work) -> StageResult:
        assert self.distance is not None
        plane = self._plane(selection.points, self.distance, work)
        heights = _heights_above(plane, selection.points.values, work)
        kept = (heights if self.beneath else abs(heights)) > self.distance
        return StageResult(kept, are_ground=True, derived={HEIGHT: heights})

    def _plane(self, points: Points, distance: float, work: Work) -> Plane:
        random, setup = np.random.default_rng(self.seed), points.setup
        sample = points.values.take(random.integers(len(points), size=_SAMPLE), axis=0)
        largest = largest_plane(sample, distance, self.trials, random, work.check)
        size = np.linalg.norm(np.diff(np.quantile(sample, [0.02, 0.98], axis=0), axis=0))
        # A band that is thinner than the unevenness of a floor would cut it into several planes.
        band = max(distance, size / _CUBES_ACROSS / 2)
        even = evened(sample, 2 * band)
        planes = list(large_planes(even, band, random, largest))
        sensor = (setup.sensor or ORIGIN) if likely_facing(points) == "origin" else None
        is_view = setup.kind is ScanKind.DEPTH_VIEW
        plane, _ = supporting_plane(planes, even, band, setup.known_up, sensor, is_view)
        return plane if plane.point is largest.point else refitted(plane, sample, distance)


def _heights_above(plane: Plane, values: Floats, work: Work) -> Floats:
    heights = np.empty(len(values))

    def measure(start: int, stop: int) -> None:
        heights[start:stop] = sum(
            (values[start:stop, axis] - plane.point[axis]) * plane.normal[axis] for axis in range(3)
        )

    work.spread(measure, len(values), POINTS_PER_PASS // 2)
    return heights
