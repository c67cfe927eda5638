"""What a sweep shows of each cluster: its heading, its extents, its shape and what hides it."""

import math
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Indices, Labels, read_only
from workbench.core.cloud import HEIGHT
from workbench.core.jit import inline, kernel
from workbench.core.simd import (
    WIDTH,
    broadcast,
    lane_count,
    lane_max,
    lane_min,
    lane_sum,
    load,
    maximum,
    minimum,
    select,
    store,
)
from workbench.core.work import Work
from workbench.spatial.sweep_image import SweepImage, azimuth_of, count_within, hidden_angle
from workbench.stages.refine.objects.sweep import SensorFrame, Sweep
from workbench.stages.selection import Selection

__all__ = ["Measurements", "SensorFrame", "measure"]

_CLUSTERS_PER_CHUNK = 256
_SAMPLE = 80
_ANGLES = 18
_COMPASS = np.array([part(np.arange(8) * np.pi / 4) for part in (np.cos, np.sin)])

# These are in metres.
_PANEL = 0.1
"""How far the panels of a vehicle curve away from its box."""
_SIDE = 0.4
_HEAD = 0.3
_HIGHEST_BOTTOM, _TALLEST = 2.0, 4.5
"""Of a road user."""
_LONGEST_END = 2.6
_LONGEST_HIDDEN = 5.0


class Measurements(NamedTuple):
    """A row per cluster, in the `SensorFrame`. A cluster without points has zeros."""

    points: Indices
    outlines: Floats
    """(K, 8, 2): the outermost points in plan, which give the extents at any heading."""
    smoothness: Floats
    """The share of the returns that are in line with their neighbours along the beam."""
    beam_gaps: Floats
    """The vertical distance between two beams at this range."""
    streets: Floats
    """How well the yaw agrees with the long, straight clusters: 1 along them all, -1 across."""
    headroom: Floats
    """From the top to the highest beam. An object with none may be taller than it seems."""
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
    """How closely the lower points follow the two sides that face the sensor, from 0 to 1."""
    base_lengths: Floats
    """The length of the lower part."""
    top_lengths: Floats
    """The length of the top, to the depth of a head."""
    setbacks: Floats
    """How far that top is behind the sides that face the sensor, on average."""
    cover: Floats
    """How densely returns go on above the top, as a fraction of the cluster's own density."""
    right_limits: Floats
    left_limits: Floats
    """The azimuths between which the object must lie, since the sensor saw past it beyond them."""

    def take(self, rows: AnyArray) -> "Measurements":
        return Measurements._make(each[rows] for each in self)


_BY_KERNEL = len(Measurements._fields) - Measurements._fields.index("headroom")


def measure(selection: Selection, ids: Labels, count: int, work: Work) -> Measurements:
    """Measure the clusters with ids from 0 to `count`. The selection must have heights."""
    sweep = Sweep.of(selection, work)
    points, first, _ = grouped(selection, sweep.frame, ids, count)
    outlines, values = np.zeros((count, 2, 8)), np.zeros((count, _BY_KERNEL))
    view = sweep.image, sweep.frame.metres, sweep.top_slope, sweep.spacing
    work.spread(_measure, count, _CLUSTERS_PER_CHUNK, points, first, *view, outlines, values)
    smooth, rough = sweep.smooth_counts(ids, count)
    smoothness = (smooth + 2) / (smooth + rough + 4)
    zeros = np.zeros((2, count))
    seen = Measurements(np.diff(first), outlines.swapaxes(1, 2), smoothness, *zeros, *values.T)
    weights = (seen.lengths - _LONGEST_END).clip(0, 4) * (seen.flatness - 0.4).clip(0)
    axes = np.exp(2j * seen.yaws)
    streets = (axes.conj() * (weights @ axes)).real / (weights.sum() + 0.5)
    return seen._replace(beam_gaps=sweep.spacing * seen.ranges, streets=streets)


def grouped(
    selection: Selection, frame: SensorFrame, ids: Labels, count: int
) -> tuple[Floats, Indices, Indices]:
    """The (N, 4) x, y, z and height of the clustered points by id, each id's start, and rows."""
    heights = np.asarray(selection.derived[HEIGHT], np.float64)
    given = read_only(frame.cloud.levelled), read_only(heights), read_only(ids)
    return _grouped(*given, count, frame.origin, frame.metres)


@kernel
def _grouped(
    positions: Floats, heights: Floats, ids: Labels, count: int, origin: Floats, metres: float
) -> tuple[Floats, Indices, Indices]:
    first = np.zeros(count + 2, np.int32)
    for each in ids:
        if each >= 0:
            first[each + 2] += 1
    for each in range(count):
        first[each + 2] += first[each + 1]
    points, rows = np.empty((first[-1], 4)), np.empty(first[-1], np.int32)
    for row, each in enumerate(ids):
        if each >= 0:
            place = first[each + 1]
            first[each + 1] += 1
            for axis in range(3):
                points[place, axis] = (positions[row, axis] - origin[axis]) * metres
            points[place, 3], rows[place] = heights[row] * metres, row
    return points, first[:-1], rows


@kernel
def _measure(
    points: Floats,
    first: Indices,
    image: SweepImage,
    metres: float,
    top_slope: float,
    spacing: float,
    outlines: Floats,
    values: Floats,
    start: int,
    stop: int,
) -> None:
    sample, reach = np.empty((2, _SAMPLE)), np.empty(8)
    for cluster in range(start, stop):
        own, outline = points[first[cluster] : first[cluster + 1]], outlines[cluster]
        if len(own) == 0:
            continue
        bottom, top, ground = np.inf, -np.inf, 0.0
        for i in range(len(own)):
            bottom, top = min(bottom, own[i, 3]), max(top, own[i, 3])
            ground += own[i, 2] - own[i, 3]
        ground /= len(own)
        # Windows, mirrors and the crowns of trees are above this.
        waist = bottom + 0.6 * min(top - bottom, 2.5)
        count = _sample_between(own, bottom, waist, sample)
        yaw, flatness = _fit_corner(sample, count)
        back, front, right, left = _bounds(sample, count, math.cos(yaw), math.sin(yaw))
        _outline(own, yaw, reach, outline)
        along, across = reach[0] + reach[4], reach[2] + reach[6]
        distance = math.hypot(reach[0] - reach[4], reach[2] - reach[6]) / 2
        count = _sample_between(own, top - max(_HEAD, 1.2 * spacing * distance), top, sample)
        upper = _bounds(sample, count, math.cos(yaw), math.sin(yaw))
        setback = 0.0
        for i in range(count):
            a = math.cos(yaw) * sample[0, i] + math.sin(yaw) * sample[1, i]
            b = math.cos(yaw) * sample[1, i] - math.sin(yaw) * sample[0, i]
            setback += (
                min(_behind(a, -reach[4], reach[0]), _behind(b, -reach[6], reach[2]), 2.0) / count
            )
        low, high = ground + bottom + 0.25 * (top - bottom), ground + min(top, bottom + 1.5)
        edges, cover = (_edge(outline, -1), _edge(outline, 1)), 0.0
        if bottom < _HIGHEST_BOTTOM and top < _TALLEST and min(along, across) < _TALLEST:
            near, far = _ranges_of(sample, count)
            z, depth = (ground + top + _PANEL) / metres, _SIDE + spacing * distance
            span = z, z + depth / metres, (near - _SIDE) / metres, (far + _SIDE) / metres
            above = count_within(image, edges[0][0], edges[1][0], *span)
            cover = above / depth * max(top - bottom, depth) / len(own)
        for place, value in enumerate(
            (
                top_slope * distance - ground - top,
                yaw if along >= across else yaw - np.pi / 2,
                max(along, across),
                min(along, across),
                distance,
                ground,
                bottom,
                top,
                flatness,
                max(front - back, left - right),
                max(upper[1] - upper[0], upper[3] - upper[2]),
                setback,
                cover,
                _limit(edges[0], -1, image, metres, low, high),
                _limit(edges[1], 1, image, metres, low, high),
            )
        ):
            values[cluster, place] = value


@inline
def _behind(place: float, low: float, high: float) -> float:
    """The distance behind the side that faces the sensor. Between the two sides, none does."""
    return place - low if low > 0 else high - place if high < 0 else np.inf


@inline
def _sample_between(points: Floats, low: float, high: float, sample: Floats) -> int:
    """Write the x and y of some points with these heights, and return how many."""
    total = 0
    for i in range(len(points)):
        total += (low <= points[i, 3]) & (points[i, 3] <= high)
    stride, wait, count = 1 + total // _SAMPLE, 1, 0
    for i in range(len(points)):
        wait -= (low <= points[i, 3]) & (points[i, 3] <= high)
        if wait == 0:
            sample[0, count], sample[1, count] = points[i, 0], points[i, 1]
            wait, count = stride, count + 1
    return count


@inline
def _fit_corner(plan: Floats, count: int) -> tuple[float, float]:
    """L-shape fitting by the closeness criterion (Zhang et al., 2017), from coarse to fine."""
    yaw, step, best = np.pi / 4, np.pi / 2 / _ANGLES, 0.0
    for turns in (_ANGLES, 7):
        middle = yaw
        for turn in range(turns):
            angle = middle + (turn - turns // 2) * step
            closeness = _closeness(plan, count, math.cos(angle), math.sin(angle))
            if closeness > best:
                yaw, best = angle, closeness
        step /= 4
    return yaw, best


@inline
def _bounds(plan: Floats, count: int, cos: float, sin: float) -> tuple[float, float, float, float]:
    back = right = broadcast(np.inf)
    front = left = broadcast(-np.inf)
    for i in range(0, count, WIDTH):
        x, y = load(plan[0], i, count, plan[0, 0]), load(plan[1], i, count, plan[1, 0])
        along, across = x * cos + y * sin, y * cos - x * sin
        back, front = minimum(back, along), maximum(front, along)
        right, left = minimum(right, across), maximum(left, across)
    return lane_min(back), lane_max(front), lane_min(right), lane_max(left)


@inline
def _closeness(plan: Floats, count: int, cos: float, sin: float) -> float:
    back, front, right, left = _bounds(plan, count, cos, sin)
    end = back if back + front > 0 else front
    side = right if right + left > 0 else left
    # A stray point would hold a side away from the others, so each moves to its points' mean.
    ends, sides, at_end, at_side = broadcast(0.0), broadcast(0.0), 0, 0
    for i in range(0, count, WIDTH):
        x, y = load(plan[0], i, count, np.nan), load(plan[1], i, count, np.nan)
        along, across = x * cos + y * sin - end, y * cos - x * sin - side
        is_end = (along * along < _SIDE**2) & (along * along < across * across)
        is_side = (across * across < _SIDE**2) & ~is_end
        ends, at_end = ends + select(is_end, along, 0.0), at_end + lane_count(is_end)
        sides, at_side = sides + select(is_side, across, 0.0), at_side + lane_count(is_side)
    end, side = end + lane_sum(ends) / max(at_end, 1), side + lane_sum(sides) / max(at_side, 1)
    total = broadcast(0.0)
    for i in range(0, count, WIDTH):
        x, y = load(plan[0], i, count, 1e9), load(plan[1], i, count, 2e9)
        along, across = x * cos + y * sin - end, y * cos - x * sin - side
        squares = minimum(along * along, across * across)
        total = total + broadcast(_PANEL**2) / (squares + _PANEL**2)
    return lane_sum(total) / max(count, 1)


@inline
def _outline(points: Floats, yaw: float, reach: Floats, outline: Floats) -> None:
    """The outermost points in eight directions from the yaw on, and how far they reach."""
    east, north = load(_COMPASS[0], 0, 8, 0.0), load(_COMPASS[1], 0, 8, 0.0)
    cos = east * math.cos(yaw) - north * math.sin(yaw)
    sin = north * math.cos(yaw) + east * math.sin(yaw)
    farthest, x, y = broadcast(-np.inf), broadcast(0.0), broadcast(0.0)
    for i in range(len(points)):
        along = cos * points[i, 0] + sin * points[i, 1]
        is_farther = farthest < along
        if is_farther:
            x, y = select(is_farther, points[i, 0], x), select(is_farther, points[i, 1], y)
            farthest = maximum(farthest, along)
    store(reach, 0, 8, farthest)
    store(outline[0], 0, 8, x)
    store(outline[1], 0, 8, y)


@inline
def _ranges_of(plan: Floats, count: int) -> tuple[float, float]:
    near, far = np.inf, 0.0
    for i in range(count):
        square = plan[0, i] ** 2 + plan[1, i] ** 2
        near, far = min(near, square), max(far, square)
    return math.sqrt(near), math.sqrt(far)


@inline
def _edge(outline: Floats, way: int) -> tuple[float, float]:
    """The azimuth and the range of a cluster's right (-1) or left (1) edge."""
    x, y = outline[0, 0], outline[1, 0]
    for i in range(1, 8):
        if way * (x * outline[1, i] - y * outline[0, i]) > 0:
            x, y = outline[0, i], outline[1, i]
    return azimuth_of(x, y), max(math.hypot(x, y), _PANEL)


@inline
def _limit(
    edge: tuple[float, float], way: int, image: SweepImage, metres: float, low: float, high: float
) -> float:
    """The azimuth of an edge, moved on over whatever may hide more of the object."""
    azimuth, distance = edge
    depth, most = (distance + _SIDE) / metres, math.atan(_LONGEST_HIDDEN / distance)
    hidden = hidden_angle(image, azimuth, way, low / distance, high / distance, depth, most)
    return azimuth + way * hidden
