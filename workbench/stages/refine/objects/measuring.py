"""What a sweep shows of each cluster: its heading, its extents and how smooth its sides are."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Indices, Labels, read_only
from workbench.core.cloud import HEIGHT, PointCloud
from workbench.core.jit import inline, kernel
from workbench.core.setup.model import levelled
from workbench.core.units import conversion
from workbench.core.work import Work
from workbench.spatial.sensor import likely_sensor
from workbench.stages.selection import Selection

_CLUSTERS_PER_CHUNK = 4096
_SAMPLE = 96
_ANGLES = 16
_FACE = 0.15
"""In metres: how far the panels of a vehicle curve away from its box."""


class SensorFrame(NamedTuple):
    """Metres from the sensor, along `level_axes`. Measurements and boxes are in this frame."""

    cloud: PointCloud
    origin: Floats
    """The sensor among the cloud's levelled positions."""
    metres: float
    """In one unit of the cloud."""

    @classmethod
    def of(cls, selection: Selection) -> "SensorFrame":
        cloud = selection.cloud
        origin = levelled(likely_sensor(selection.points), cloud.setup.up)
        return cls(cloud, origin, conversion(cloud.setup.unit or "m", "m"))


class Measurements(NamedTuple):
    """A row per cluster, in the `SensorFrame`. A cluster without points has zeros."""

    points: Indices
    outlines: Floats
    """(K, 8, 2): the outermost points in plan, which give the extents at any heading."""
    yaws: Floats
    """In radians, of the longer side. It does not tell the front from the back."""
    lengths: Floats
    widths: Floats
    ranges: Floats
    grounds: Floats
    """The z of the ground under the cluster."""
    bottoms: Floats
    """`bottoms` and `tops` are heights above the ground."""
    tops: Floats
    flatness: Floats
    """The share of the lower points that lie on the two sides that face the sensor."""

    def take(self, rows: AnyArray) -> "Measurements":
        return Measurements._make(each[rows] for each in self)


def measure(selection: Selection, ids: Labels, count: int, work: Work) -> Measurements:
    """Measure the clusters with ids from 0 to `count`. The selection must have heights."""
    frame, heights = SensorFrame.of(selection), np.asarray(selection.derived[HEIGHT], np.float64)
    given = read_only(frame.cloud.levelled), read_only(heights), read_only(ids)
    points, first = _grouped(*given, count, frame.origin, frame.metres)
    outlines, values = np.zeros((count, 8, 2)), np.zeros((count, 8))
    work.spread(_measure, count, _CLUSTERS_PER_CHUNK, points, first, outlines, values)
    return Measurements(np.diff(first), outlines, *values.T)


@kernel
def _grouped(
    positions: Floats, heights: Floats, ids: Labels, count: int, origin: Floats, metres: float
) -> tuple[Floats, Indices]:
    """The x, y, z and height of the clustered points by id, and where each id starts."""
    first = np.zeros(count + 2, np.int32)
    for each in ids:
        if each >= 0:
            first[each + 2] += 1
    for each in range(count):
        first[each + 2] += first[each + 1]
    points = np.empty((first[-1], 4))
    for row, each in enumerate(ids):
        if each >= 0:
            place = first[each + 1]
            first[each + 1] += 1
            for axis in range(3):
                points[place, axis] = (positions[row, axis] - origin[axis]) * metres
            points[place, 3] = heights[row] * metres
    return points, first[:-1]


@kernel
def _measure(
    points: Floats, first: Indices, outlines: Floats, values: Floats, start: int, stop: int
) -> None:
    sample, reach = np.empty((_SAMPLE, 2)), np.empty(8)
    for cluster in range(start, stop):
        own = points[first[cluster] : first[cluster + 1]]
        if len(own) == 0:
            continue
        bottom, top, ground, lower = np.inf, -np.inf, 0.0, 0
        for i in range(len(own)):
            bottom, top = min(bottom, own[i, 3]), max(top, own[i, 3])
            ground += (own[i, 2] - own[i, 3]) / len(own)
        waist, count = bottom + 0.6 * (top - bottom), 0
        for i in range(len(own)):
            lower += own[i, 3] <= waist
        stride, seen = 1 + lower // _SAMPLE, 0
        for i in range(len(own)):
            if own[i, 3] <= waist:
                if seen % stride == 0:
                    sample[count, 0], sample[count, 1] = own[i, 0], own[i, 1]
                    count += 1
                seen += 1
        yaw, step, best = np.pi / 4, np.pi / 2 / _ANGLES, 0.0
        for turns in (_ANGLES, 8):
            middle = yaw
            for turn in range(turns):
                angle = middle + (turn - turns // 2) * step
                closeness = _closeness(sample[:count], angle)
                if closeness > best:
                    yaw, best = angle, closeness
            step /= 4
        _outline(own, yaw, reach, outlines[cluster])
        along, across = reach[0] + reach[4], reach[2] + reach[6]
        row = values[cluster]
        row[0] = yaw if along >= across else yaw - np.pi / 2
        row[1], row[2] = max(along, across), min(along, across)
        row[3] = np.hypot(reach[0] - reach[4], reach[2] - reach[6]) / 2
        row[4], row[5], row[6], row[7] = ground, bottom, top, best


@inline
def _closeness(plan: Floats, yaw: float) -> float:
    cos, sin = np.cos(yaw), np.sin(yaw)
    back = right = np.inf
    front = left = -np.inf
    for i in range(len(plan)):
        along, across = cos * plan[i, 0] + sin * plan[i, 1], cos * plan[i, 1] - sin * plan[i, 0]
        back, front = min(back, along), max(front, along)
        right, left = min(right, across), max(left, across)
    end = back if back + front > 0 else front
    side = right if right + left > 0 else left
    total = 0.0
    for i in range(len(plan)):
        along, across = cos * plan[i, 0] + sin * plan[i, 1], cos * plan[i, 1] - sin * plan[i, 0]
        total += 1 / (1 + (min(abs(along - end), abs(across - side)) / _FACE) ** 2)
    return total / max(len(plan), 1)


@inline
def _outline(points: Floats, yaw: float, reach: Floats, outline: Floats) -> None:
    cos, sin = np.cos(yaw), np.sin(yaw)
    for way in range(8):
        reach[way] = -np.inf
    for i in range(len(points)):
        a, b = cos * points[i, 0] + sin * points[i, 1], cos * points[i, 1] - sin * points[i, 0]
        for way, far in enumerate((a, a + b, b, b - a, -a, -a - b, -b, a - b)):
            if far > reach[way]:
                reach[way], outline[way, 0], outline[way, 1] = far, points[i, 0], points[i, 1]
