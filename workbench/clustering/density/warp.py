"""Shrinks space with the range from a sensor, so that one radius suits near and far alike."""

import math

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.jit import kernel
from workbench.core.setup.model import levelled
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.nearest import nearest_neighbors
from workbench.spatial.points import Points
from workbench.spatial.strays import stray_count

_SAMPLE = 1000
_NEIGHBORS = 10
_POINTS_PER_CHUNK = 1 << 14
# A sensor sees things all round it, or at least not only in one small, distant spot.
_FARTHEST_SENSOR = 5
_LEAST_CORRELATION = 0.5


def warped(points: Points, sensor: Floats, rate: float, stretch: float, work: Work) -> Points:
    """Each point moves along its ray from range r to asinh(rate r) / rate; then heights shrink."""

    def warp() -> Points:
        moved, level = np.empty_like(points.values), points.levelled(work)
        arguments = level.values, levelled(sensor, points.setup.up), rate, stretch, moved
        work.spread(_warp, len(points), _POINTS_PER_CHUNK, *arguments)
        return Points(moved, work)

    return points.remember("warped", warp, (*sensor, rate, stretch))


def likely_sensor(points: Points) -> Floats:
    """The set-up's. If unknown: the origin, or the middle of a cloud that lies too far from it."""
    if points.setup.sensor:
        return np.array(points.setup.sensor)
    sample = _sample(points)
    middle = np.sort(sample, axis=0)[len(sample) // 2]
    spread = np.sort(np.linalg.norm(sample - middle, axis=1))[len(sample) * 9 // 10]
    return middle if np.linalg.norm(middle) > _FARTHEST_SENSOR * spread else np.zeros(3)


def suggest_rate(points: Points, sensor: Floats, work: Work) -> float:
    """One over the usual range if the points thin out with range; otherwise 0."""
    sample = _sample(points)
    ranges = np.linalg.norm(sample - sensor, axis=1)
    squares = nearest_neighbors(points.tree(work), sample, _NEIGHBORS, work).squared_distances
    farthest = np.sort(ranges)[-1 - stray_count(np.sort(ranges), len(ranges))]
    usable = (ranges > 0) & (ranges <= farthest) & (squares[:, -1] > 0)
    if usable.sum() <= _NEIGHBORS:
        return 0.0
    (of_range, shared), (_, of_spacing) = np.cov(np.log([ranges[usable], squares[usable, -1]]))
    thins_out = shared > _LEAST_CORRELATION * math.sqrt(of_range * of_spacing)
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
        # Quicker than asinh. Near 0 the logarithm would lose digits, so a series stands in.
        shrink = 1 - scaled**2 / 6 + 3 * scaled**4 / 40
        if scaled > 0.005:
            shrink = math.log(scaled + math.sqrt(min(scaled, 1e150) ** 2 + 1)) / scaled
        moved[row, 0], moved[row, 1], moved[row, 2] = x * shrink, y * shrink, z * shrink / stretch
