"""Range-adaptive DBSCAN: the radius grows with the range (distance) from the sensor."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.dbscan import DBSCAN
from workbench.clustering.dbscan.choosing_eps import knee_radius
from workbench.core.arrays import Floats
from workbench.core.jit import kernel
from workbench.core.parameters import Count, Length, Positions, parameter
from workbench.core.setup.model import level_axes, levelled
from workbench.core.step import Step
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.points import Points, outlier_count
from workbench.spatial.sensor import likely_sensor
from workbench.spatial.sweep_image import sweep_image

_SAMPLE = 1000
_NEIGHBORS = 10
_POINTS_PER_CHUNK = 1 << 14
_MIN_CORRELATION = 0.5
# A stretch of this times the beam spacing over `growth` joins two beams on a wall up to the range
# sinh(2.5) `eps` / `growth`, which is 50 m in the driving preset.
_BRIDGED = 2.5
_WIDEST_SPACING, _MOST_STRETCH = math.radians(3), 10


class RangeDBSCAN(Algorithm):
    """DBSCAN with an adaptive radius, for LiDAR scans whose density falls with range.

    Each point moves along its ray from range r to asinh(k r) / k, where k = `growth` / `eps`, and
    its height above the sensor is divided by `stretch`. Exact DBSCAN (Ester et al., 1996) follows,
    at its usual cost. So the radius is hypot(`eps`, `growth` r) along the ray, where surfaces at a
    grazing angle leave wide gaps. Across the ray it grows more slowly, since a gap there was seen
    to be empty. For (N, 3) positions the result has (N,) labels, with -1 for noise.

    >>> ray = [[x, 0, 0] for x in (1, 2, 50, 53, 56)]
    >>> wb.cluster(ray, wb.RangeDBSCAN(eps=0.5, growth=0.1, min_samples=2)).labels.tolist()
    [-1, -1, 0, 0, 0]
    """

    command = "range-dbscan"
    title = "Range DBSCAN"
    advice = (
        "DBSCAN for spinning LiDAR. The radius grows with range, so distant objects stay whole."
    )
    metric = "clusters"
    textbook = DBSCAN.textbook._replace(
        objective="x is core ⇔ |{y : ‖w(x) − w(y)‖ ≤ ε}| ≥ m",
        symbols="ε is eps and m is min samples. The warp w moves a point from range r to "
        "asinh(k r) / k, with k = growth / ε, and divides its height by the stretch.",
    )
    needs_positions = True

    eps: Length | None = parameter(
        None, "Radius of a point's neighbourhood close to the sensor", title="Radius (eps)"
    )
    growth: Annotated[float, Field(ge=0, le=1)] | None = parameter(
        None, "Radius far from the sensor, as a fraction of the range", slider=(0.002, 0.2)
    )
    min_samples: Count = parameter(
        5,
        "A core point has at least this many points within the radius, including itself (MinPts)",
        slider=(1, 100),
    )
    stretch: Annotated[float, Field(ge=0.01, le=100)] = parameter(
        2.0,
        "Ratio of the vertical to the horizontal radius, to bridge the gaps between laser beams",
        slider=(1, 10),
        advanced=True,
    )
    bridge_beams: bool = parameter(
        False,
        "Measure the angle between the laser beams, and raise the stretch to bridge it",
        title="Adapt to beams",
        advanced=True,
    )
    sensor: Annotated[Positions, Field(max_length=1)] | None = parameter(
        None,
        "Position of the sensor, as x,y,z. By default it comes from the scan's set-up",
        advanced=True,
    )

    def resolved(self, points: Points, work: Work) -> Self:
        if self.eps is not None and self.growth is not None:
            return self
        sensor = self._sensor(points)
        rate = 0.0 if self.growth == 0 else suggest_rate(points, sensor, work)
        eps = self.eps or knee_radius(
            warped(points, sensor, rate, self.stretch, work), 2 * self.min_samples, work
        )
        growth = rounded(min(eps * rate, 1), 2) if self.growth is None else self.growth
        return self.replace(eps=eps, growth=growth)

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        assert self.eps is not None
        assert self.growth is not None
        sensor = self._sensor(points)
        stretch, beams = self.stretch, ""
        if self.bridge_beams and self.growth:
            spacing = sweep_image(points, sensor, work).spacing
            needed = _BRIDGED * min(spacing, _WIDEST_SPACING) / self.growth
            stretch = max(stretch, round(min(needed, _MOST_STRETCH), 1))
            beams = f" The beams are {math.degrees(spacing):.1f}° apart; stretch is {stretch:g}."
        warp = points, sensor, self.growth / self.eps, stretch
        dbscan = DBSCAN(eps=self.eps, min_samples=self.min_samples)
        steps = dbscan.warped_steps(warped(*warp, work), partial(unwarped, *warp), work)
        cores = next(steps)
        place = "the centre of the cloud" if sensor.any() else "the origin"
        place = "the sensor" if self.sensor or points.setup.sensor else place
        growing = (
            f"Far from {place}, that radius approaches {100 * self.growth:g}% of the range."
            if self.growth
            else "That radius is the same at every range."
        )
        yield replace(cores, caption=f"{cores.caption} {growing}{beams}")
        yield from steps

    def _sensor(self, points: Points) -> Floats:
        return np.array(self.sensor[0]) if self.sensor else likely_sensor(points)


def warped(points: Points, sensor: Floats, rate: float, stretch: float, work: Work) -> Points:
    """Move each point along its ray from range r to asinh(rate r) / rate, then shrink heights."""

    def warp() -> Points:
        moved, level = np.empty_like(points.values), points.levelled(work)
        arguments = level.values, levelled(sensor, points.setup.up), rate, stretch, moved
        work.spread(_warp, len(points), _POINTS_PER_CHUNK, *arguments)
        return Points(moved, work)

    return points.remember("warped", warp, (*sensor, rate, stretch))


def unwarped(points: Points, sensor: Floats, rate: float, stretch: float, moved: Floats) -> Floats:
    """The inverse of `warped`, for (..., 3) positions."""
    offsets = moved * (1, 1, stretch)
    scaled = (rate * np.linalg.norm(offsets, axis=-1, keepdims=True)).clip(1e-9, 300)
    return np.asarray(offsets * (np.sinh(scaled) / scaled) @ level_axes(points.setup.up) + sensor)


def suggest_rate(points: Points, sensor: Floats, work: Work) -> float:
    """Return 1 over the median range if the point spacing grows with range, and otherwise 0."""
    sample = _sample(points)
    ranges = np.linalg.norm(sample - sensor, axis=1)
    squares = nearest_neighbors(points.tree(work), sample, _NEIGHBORS, work).squared_distances
    farthest = np.sort(ranges)[-1 - outlier_count(np.sort(ranges), len(ranges))]
    usable = (ranges > 0) & (ranges <= farthest) & (squares[:, -1] > 0)
    if usable.sum() <= _NEIGHBORS:
        return 0.0
    (of_range, shared), (_, of_spacing) = np.cov(np.log([ranges[usable], squares[usable, -1]]))
    thins_out = shared > _MIN_CORRELATION * math.sqrt(of_range * of_spacing)
    return 1 / float(np.median(ranges[usable])) if thins_out else 0.0


def _sample(points: Points) -> Floats:
    return points.values[points.sample_rows(_SAMPLE)]


@kernel
def _warp(
    values: Floats,
    sensor: Floats,
    rate: float,
    stretch: float,
    moved: Floats,
    start: int,
    stop: int,
) -> None:
    for row in span(start, stop):
        x, y, z = values[row, 0] - sensor[0], values[row, 1] - sensor[1], values[row, 2] - sensor[2]
        scaled = rate * math.sqrt(x * x + y * y + z * z)
        # This is faster than asinh. Near 0 the logarithm loses digits, so a series replaces it.
        shrink = 1 - scaled**2 / 6 + 3 * scaled**4 / 40
        if scaled > 0.005:
            shrink = math.log(scaled + math.sqrt(min(scaled, 1e150) ** 2 + 1)) / scaled
        moved[row, 0], moved[row, 1], moved[row, 2] = x * shrink, y * shrink, z * shrink / stretch
