"""What a sweep shows of each cluster: its heading, its extents, its shape and what hides it."""

import math
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Indices, Labels
from workbench.core.jit import inline, kernel
from workbench.core.work import Work
from workbench.spatial.sweep_image import SweepImage, azimuth_of, count_within, hidden_angle
from workbench.stages.refine.objects.grouping import grouped, sizes_of
from workbench.stages.refine.objects.lshape import bounds, fit_corner, trace_outline
from workbench.stages.refine.objects.sweep import Sweep
from workbench.stages.selection import Selection

_CLUSTERS_PER_CHUNK = 64
_MOST_POINTS = 1500
"""A larger cluster is measured on a sample."""
_SAMPLE = 80
_ROUGH_OUTLINE = 256
_POINTS_PER_STRAY = 25
_WAIST = 0.6

# These are in metres.
_HEAD = 0.3
_NEARBY = 0.4
_VAN, _TALLEST = 2.5, 4.5
"""The heights of a van, and of any road user."""
_LONGEST_END = 2.6
_LONGEST_HIDDEN = 5.0
_BOOT, _BONNET = 0.7, 1.4
"""How far the roof of a car is from its back at most, and from its front at least."""


class _View(NamedTuple):
    """The parts of a `Sweep` that kernels can take."""

    image: SweepImage
    metres: float
    top_slope: float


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
    """`bottoms` and `tops` are heights above the ground. A stray point or two make no top."""
    tops: Floats
    flatness: Floats
    """How closely the lower points follow the two sides that face the sensor, from 0 to 1."""
    base_lengths: Floats
    """The length of the lower part."""
    top_lengths: Floats
    """The length of the top, to the depth of a head."""
    setbacks: Floats
    """How far that top is behind the sides that face the sensor, on average."""
    bonnets_along: Floats
    bonnets_across: Floats
    """From -1 to 1: whether a bonnet points towards the yaw (or to its left), or the other way."""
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
    sizes = sizes_of(ids, count)
    points, first, _ = grouped(selection, sweep.frame, ids, sizes, 1 + sizes // _MOST_POINTS)
    outlines, values = np.zeros((count, 2, 8)), np.zeros((count, _BY_KERNEL))
    view = _View(sweep.image, sweep.frame.metres, sweep.top_slope)
    work.spread(_measure, count, _CLUSTERS_PER_CHUNK, points, first, view, outlines, values)
    smooth, rough = sweep.smooth_counts(ids, count)
    smoothness = (smooth + 2) / (smooth + rough + 4)
    zeros = np.zeros((2, count))
    seen = Measurements(sizes, outlines.swapaxes(1, 2), smoothness, *zeros, *values.T)
    weights = (seen.lengths - _LONGEST_END).clip(0, 4) * (seen.flatness - 0.4).clip(0)
    axes = np.exp(2j * seen.yaws)
    streets = (axes.conj() * (weights @ axes)).real / (weights.sum() + 0.5)
    cover = seen.cover / sizes.clip(1)
    return seen._replace(beam_gaps=sweep.image.spacing * seen.ranges, streets=streets, cover=cover)


@kernel
def _measure(
    points: Floats,
    first: Indices,
    view: _View,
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
        ground, bottom, top = _heights(own)
        # Windows, mirrors and the crowns of trees are above the waist.
        count = _sample_between(own, bottom, bottom + _WAIST * min(top - bottom, _VAN), sample)
        trace_outline(own, 0.0, 1 + len(own) // _ROUGH_OUTLINE, reach, outline)
        is_road_user = bottom < _VAN and top < _TALLEST
        yaw, flatness = fit_corner(sample, count, outline, is_road_user)
        base = _longest(sample, count, yaw)
        trace_outline(own, yaw, 1, reach, outline)
        along, across = reach[0] + reach[4], reach[2] + reach[6]
        distance = math.hypot(reach[0] - reach[4], reach[2] - reach[6]) / 2
        depth = max(_HEAD, 1.2 * view.image.spacing * distance)
        count = _sample_between(own, top - depth, top, sample)
        if count * _POINTS_PER_STRAY < len(own) and count < 3:
            top = _highest_below(own, top - depth)
            count = _sample_between(own, top - depth, top, sample)
        right, left = _edge(outline, -1), _edge(outline, 1)
        cover = 0.0
        if is_road_user and min(along, across) < _TALLEST:
            above = _density_above(view, sample, count, right[0], left[0], ground + top, distance)
            cover = above * max(top - bottom, depth)
        body = ground + bottom + (top - bottom) / 4, ground + min(top, bottom + _WAIST * _VAN)
        longer = yaw if along >= across else yaw - np.pi / 2
        cos, sin = math.cos(longer), math.sin(longer)
        whole, roof = bounds(outline, 8, cos, sin), bounds(sample, count, cos, sin)
        row = (
            view.top_slope * distance - ground - top,
            longer,
            max(along, across),
            min(along, across),
            distance,
            ground,
            bottom,
            top,
            flatness,
            base,
            _longest(sample, count, yaw),
            _setback(sample, count, yaw, reach),
            _bonnet(whole[0], whole[1], roof[0], roof[1]),
            _bonnet(whole[2], whole[3], roof[2], roof[3]),
            cover,
            _limit(view, right, -1, body),
            _limit(view, left, 1, body),
        )
        for place, value in enumerate(row):
            values[cluster, place] = value


@inline
def _heights(points: Floats) -> tuple[float, float, float]:
    """The mean z of the ground, and the least and the greatest height above it."""
    ground, bottom, top = 0.0, np.inf, -np.inf
    for i in range(len(points)):
        bottom, top = min(bottom, points[i, 3]), max(top, points[i, 3])
        ground += points[i, 2] - points[i, 3]
    return ground / len(points), bottom, top


@inline
def _highest_below(points: Floats, limit: float) -> float:
    top = -np.inf
    for i in range(len(points)):
        top = max(top, points[i, 3] if points[i, 3] < limit else top)
    return top


@inline
def _longest(plan: Floats, count: int, yaw: float) -> float:
    back, front, right, left = bounds(plan, count, math.cos(yaw), math.sin(yaw))
    return max(front - back, left - right)


@inline
def _setback(plan: Floats, count: int, yaw: float, reach: Floats) -> float:
    cos, sin, total = math.cos(yaw), math.sin(yaw), 0.0
    for i in range(count):
        along = _behind(cos * plan[0, i] + sin * plan[1, i], -reach[4], reach[0])
        across = _behind(cos * plan[1, i] - sin * plan[0, i], -reach[6], reach[2])
        total += min(along, across, _VAN)
    return total / max(count, 1)


@inline
def _behind(place: float, low: float, high: float) -> float:
    """The distance behind the side that faces the sensor. Between the two sides, none does."""
    return place - low if low > 0 else high - place if high < 0 else np.inf


@inline
def _bonnet(low: float, high: float, roof_low: float, roof_high: float) -> float:
    """1 if the front is at the high end, and -1 if at the low one. A hidden end has no say."""
    middle = (_BOOT + _BONNET) / 2
    below, above = middle if high < 0 else roof_low - low, middle if low > 0 else high - roof_high
    return min(max((above - below) / (_BONNET - middle), -1.0), 1.0)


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
def _density_above(
    view: _View, plan: Floats, count: int, right: float, left: float, z: float, distance: float
) -> float:
    """The returns per metre of height that are just above a top with these points."""
    near, far = np.inf, 0.0
    for i in range(count):
        square = plan[0, i] ** 2 + plan[1, i] ** 2
        near, far = min(near, square), max(far, square)
    depth, low = _NEARBY + view.image.spacing * distance, (z + _NEARBY / 4) / view.metres
    near, far = (math.sqrt(near) - _NEARBY) / view.metres, (math.sqrt(far) + _NEARBY) / view.metres
    return count_within(view.image, right, left, low, low + depth / view.metres, near, far) / depth


@inline
def _edge(outline: Floats, way: int) -> tuple[float, float]:
    """The azimuth and the range of a cluster's right (-1) or left (1) edge."""
    x, y = outline[0, 0], outline[1, 0]
    for i in range(1, 8):
        if way * (x * outline[1, i] - y * outline[0, i]) > 0:
            x, y = outline[0, i], outline[1, i]
    return azimuth_of(x, y), max(math.hypot(x, y), _NEARBY)


@inline
def _limit(view: _View, edge: tuple[float, float], way: int, body: tuple[float, float]) -> float:
    """The azimuth of an edge, moved on over whatever may hide more of a body between two z."""
    (azimuth, distance), (low, high) = edge, body
    depth, most = (distance + _NEARBY) / view.metres, math.atan(_LONGEST_HIDDEN / distance)
    hidden = hidden_angle(view.image, azimuth, way, low / distance, high / distance, depth, most)
    return azimuth + way * hidden
