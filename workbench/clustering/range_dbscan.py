"""DBSCAN with a neighbourhood that grows with the range from a sensor."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.dbscan import DBSCAN
from workbench.clustering.density.k_distance import suggest_radius
from workbench.clustering.density.warp import likely_sensor, suggest_rate, warped
from workbench.core.arrays import Floats
from workbench.core.parameters import Count, Length, Positions, parameter
from workbench.core.step import Step
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.spatial.points import Points


class RangeDBSCAN(Algorithm):
    """Exact DBSCAN, after a smooth warp that shrinks space with the range from the sensor.

    Each point moves along its ray from range r to asinh(k r) / k, where k = `growth` / `eps`, and
    its height over the sensor is then divided by `stretch`. So a neighbourhood reaches
    hypot(`eps`, `growth` r) along the ray, where surfaces seen at a slant leave wide gaps. Across
    the ray it grows more slowly, since a gap there has been seen to be empty.
    """

    command = "range-dbscan"
    title = "Range DBSCAN"
    advice = "For spinning LiDAR: parts near objects finely, yet holds sparse far ones together."
    metric = "clusters"
    needs_positions = True

    eps: Length | None = parameter(
        None, "Radius of a point's neighbourhood beside the sensor", title="Radius (eps)"
    )
    growth: Annotated[float, Field(ge=0, le=1)] | None = parameter(
        None, "Radius far from the sensor, as a share of the range", slider=(0.002, 0.2)
    )
    min_samples: Count = parameter(
        5, "Points within the radius, itself included, that make a point core", slider=(1, 100)
    )
    stretch: Annotated[float, Field(ge=0.01, le=100)] = parameter(
        2.0,
        "How many times taller than wide a neighbourhood is, to bridge the gaps between beams",
        slider=(1, 10),
        advanced=True,
    )
    sensor: Annotated[Positions, Field(max_length=1)] | None = parameter(
        None,
        "Where the sensor stood, as x,y,z; by default where the scan's set-up has it",
        advanced=True,
    )

    def resolved(self, points: Points, work: Work) -> Self:
        if self.eps is not None and self.growth is not None:
            return self
        sensor = self._sensor(points)
        rate = 0.0 if self.growth == 0 else suggest_rate(points, sensor, work)
        eps = self.eps or suggest_radius(
            warped(points, sensor, rate, self.stretch, work), 2 * self.min_samples, work
        )
        growth = rounded(min(eps * rate, 1), 2) if self.growth is None else self.growth
        return self.replace(eps=eps, growth=growth)

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        assert self.eps is not None
        assert self.growth is not None
        sensor = self._sensor(points)
        space = warped(points, sensor, self.growth / self.eps, self.stretch, work)
        steps = DBSCAN(eps=self.eps, min_samples=self.min_samples).steps(space, work)
        cores = next(steps)
        place = "the cloud's middle" if sensor.any() else "the origin"
        place = "the sensor" if self.sensor or points.setup.sensor else place
        growing = (
            f"With the range from {place}, that reach grows towards {100 * self.growth:g}% of it."
            if self.growth
            else "That reach is the same at every range."
        )
        yield replace(cores, caption=f"{cores.caption} {growing}")
        yield from steps

    def _sensor(self, points: Points) -> Floats:
        return np.array(self.sensor[0]) if self.sensor else likely_sensor(points)
