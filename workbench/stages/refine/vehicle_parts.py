"""The rules on which two parts of a sweep can belong to one vehicle."""

import math
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Keys, Mask
from workbench.core.jit import inline
from workbench.core.work import Work
from workbench.spatial.sweep_image import COLUMN_ANGLE, SweepImage, azimuth_of, hidden_angle
from workbench.stages.refine.hulls import (
    ANGLES,
    BOTTOM,
    HULLS_PER_CHUNK,
    SIZE,
    TOP,
    TOP_Z,
    extents,
    fit_together,
    horizontal_gap,
    middle_of,
    reach_of,
    width_of,
)

_Y = ANGLES // 2
# The rings of a LiDAR are farther apart than the points on a ring, so vertical gaps count less.
_VERTICAL_WEIGHT = 1 / 3
_MIN_SOLID_POINTS = 12
_LEAST_SMOOTH = 1 / 3
_WITH_MIRRORS, _ONE_CAR = 1.15, 0.85
"""Factors on the limits for the width and for the length."""
_SHADOW = 3
"""In multiples of `gap`: the widest shadow, such as a pole's, that may cut a vehicle in two."""
# A bus is at most this many times as wide and as high as the limits for a car.
_BUS_WIDTH, _BUS_HEIGHT = 1.25, 1.9
_SKEW = math.sin(math.pi / ANGLES / 2)
"""A hull's nearest direction makes it seem wider by up to this fraction of its length."""


class VehicleLimits(NamedTuple):
    """The parameters of the stage, in a form that kernels can take."""

    length: float
    width: float
    height: float
    person: float
    gap: float
    bus_length: float
    has_ground: bool
    """Whether the hulls' heights are above the ground."""
    sensor_x: float
    sensor_y: float
    sensor_z: float

    @property
    def bus_height(self) -> float:
        return _BUS_HEIGHT * self.height


class Fragments(NamedTuple):
    hulls: Floats
    lengths: Floats
    is_solid: Mask
    """Whether a part is large enough to be an object of its own."""
    surfaces: Keys
    """How many of its tested points are smooth, and how many are rough."""
    image: SweepImage


def fragments_of(
    hulls: Floats, surfaces: Keys, image: SweepImage, limits: VehicleLimits, work: Work
) -> Fragments:
    lengths, is_solid = np.empty(len(hulls)), np.empty(len(hulls), np.bool_)

    def measure(start: int, stop: int) -> None:
        some = hulls[start:stop]
        spans, heights = extents(some)
        lengths[start:stop] = longest = spans.max(axis=1)
        solid = (some[:, SIZE] >= _MIN_SOLID_POINTS) & (heights > limits.person / 2)
        if limits.has_ground:  # A roof is no object of its own, but a head behind a car is.
            solid &= (-some[:, BOTTOM] < limits.height / 2) | (longest < limits.person)
        is_solid[start:stop] = solid

    work.spread(measure, len(hulls), HULLS_PER_CHUNK)
    return Fragments(hulls, lengths, is_solid, surfaces, image)


@inline
def _merge_distance(length: float, limits: VehicleLimits) -> float:
    """A pedestrian is seen whole, but the end of a vehicle may occlude the rest of it."""
    return min(limits.gap / 2 + 2 * max(length - limits.person, 0), limits.length / 2)


@inline
def merge_gap(parts: Fragments, limits: VehicleLimits, target: int, source: int) -> float:
    """The gap between two parts, or infinity if they must not be merged."""
    hull, other = parts.hulls[target], parts.hulls[source]
    vertical = max(-hull[TOP] - other[BOTTOM], -other[TOP] - hull[BOTTOM], 0.0)
    gap = math.sqrt(horizontal_gap(hull, other) ** 2 + (_VERTICAL_WEIGHT * vertical) ** 2)
    max_gap = _merge_distance(parts.lengths[target], limits)
    if not _is_smooth(parts, target):
        max_gap = min(max_gap, limits.gap / 2)
    are_solid = parts.is_solid[target] and parts.is_solid[source]
    is_person = min(parts.lengths[target], parts.lengths[source]) < limits.person
    if limits.has_ground and parts.is_solid[source] and _continues(parts, limits, target, source):
        are_solid = False
    elif are_solid or (is_person and parts.is_solid[source]):
        are_panels = _is_smooth(parts, target) and _is_smooth(parts, source) and not is_person
        max_gap = _SHADOW * limits.gap if are_panels else 0.0
    if gap > max_gap or vertical > limits.height / 2:
        return np.inf
    top, depth = max(hull[TOP], other[TOP]), max(hull[BOTTOM], other[BOTTOM])
    is_low = top + depth <= max(limits.height, hull[TOP] + hull[BOTTOM])
    is_low &= not limits.has_ground or top <= max(1.2 * limits.height, hull[TOP])
    # The mirrors come with the upper part.
    is_upper = limits.has_ground and -min(hull[BOTTOM], other[BOTTOM]) > limits.height / 3
    width = limits.width * (_WITH_MIRRORS if is_upper else 1)
    is_car = is_low and fit_together(hull, other, limits.length, width)
    if not (is_car or (limits.has_ground and _is_part_of_bus(parts, limits, target, source))):
        return np.inf
    if gap <= limits.gap or not limits.has_ground:
        return gap if gap <= limits.gap or not are_solid else np.inf
    # Across a wider gap the sensor must not have seen empty space. A solid part behind another
    # is the next vehicle in a row, unless it is sparse and the two are as short as one.
    aside, is_hidden = _gap_in_view(parts, limits, target, source)
    if are_solid:
        is_short = fit_together(hull, other, _ONE_CAR * limits.length, width)
        is_nearer = _range_of(hull, limits) < _range_of(other, limits)
        near, far = (hull, other) if is_nearer else (other, hull)
        is_behind = is_short and aside < limits.gap / 2 and 2 * far[SIZE] < near[SIZE]
        return gap if is_behind or (is_hidden and gap < 2 * aside) else np.inf
    return gap if is_hidden or aside <= limits.person else np.inf


@inline
def _continues(parts: Fragments, limits: VehicleLimits, target: int, source: int) -> bool:
    """Whether a solid source is plainly no object of its own, but more of the target."""
    hull, other, length = parts.hulls[target], parts.hulls[source], parts.lengths[source]
    if length >= limits.person and _is_smooth(parts, source):
        roof, bonnet = (hull, other) if hull[TOP] > other[TOP] else (other, hull)
        if bonnet[TOP] < min(limits.height / 2, limits.gap / 2 - roof[BOTTOM]):
            return True
    # A side at a grazing angle is seen in single columns, which are no higher than the roof.
    if hull[TOP] < limits.height:
        is_column = length < limits.person and width_of(other) < limits.gap / 4
        if not (is_column and other[TOP] < hull[TOP] + limits.gap / 4):
            return False
        is_car = parts.lengths[target] > 1.5 * limits.person
        return is_car and _gap_in_view(parts, limits, target, source)[0] < limits.gap / 2
    if abs(hull[TOP] - other[TOP]) > limits.gap:
        return False
    is_end = parts.lengths[target] < _BUS_WIDTH * limits.width
    if length > limits.gap / 4:
        return not is_end and _gap_in_view(parts, limits, target, source)[1]
    width = width_of(hull) + limits.gap / 2 + _SKEW * parts.lengths[target]
    return is_end or fit_together(hull, other, np.inf, width)


@inline
def _range_of(hull: Floats, limits: VehicleLimits) -> float:
    x, y = middle_of(hull)
    return math.hypot(x - limits.sensor_x, y - limits.sensor_y)


@inline
def _gap_in_view(
    parts: Fragments, limits: VehicleLimits, target: int, source: int
) -> tuple[float, bool]:
    """How far the source is beside the target in the sensor's view, and if that gap is hidden."""
    hull, other = parts.hulls[target], parts.hulls[source]
    (x, y), sensor = middle_of(other), (limits.sensor_x, limits.sensor_y)
    distance = _range_of(other, limits) + limits.gap
    for way in (-1, 1):
        edge, sideways = azimuth_of(x - sensor[0], y - sensor[1]), (4 + way / 2) * np.pi
        for _ in range(2):  # The ray turns from the middle of the source to its edge.
            edge += way * math.atan(
                reach_of(other, edge + sideways, sensor[0], sensor[1]) / distance
            )
        aside = -reach_of(hull, edge + sideways + np.pi, sensor[0], sensor[1])
        if aside > 0:
            edge, angle = edge % (2 * np.pi), aside / distance
            high = (other[TOP_Z] - limits.sensor_z + limits.gap / 2) / distance
            low = high - (other[TOP] + other[BOTTOM] + limits.gap) / distance
            depth = distance - parts.lengths[source] / 2 - 2 * limits.gap
            hidden = hidden_angle(parts.image, edge, way, low, high, depth, angle)
            return aside, hidden > max(angle - 2 * COLUMN_ANGLE, 0)
    return 0.0, False


@inline
def _is_smooth(parts: Fragments, part: int) -> bool:
    """One of each is added, so that a part with few tested points gets the benefit of the doubt."""
    smooth, rough = parts.surfaces[part, 0] + 1, parts.surfaces[part, 1] + 1
    return bool(smooth >= _LEAST_SMOOTH * (smooth + rough))


@inline
def _is_part_of_bus(parts: Fragments, limits: VehicleLimits, target: int, source: int) -> bool:
    hull, other, length = parts.hulls[target], parts.hulls[source], parts.lengths[target]
    # The highest beam may end below the roof of a bus that is near.
    is_large = hull[TOP] > limits.height * (0.85 if length > 1.5 * limits.length else 1.1)
    if not (is_large and _is_smooth(parts, target) and -hull[BOTTOM] < limits.height / 2):
        return False
    if other[TOP] < limits.height / 4:
        return False
    if other[SIZE] >= _MIN_SOLID_POINTS and other[TOP] < 0.95 * limits.height:
        # Unless it is within the outline of a bus, it is a car or a pedestrian next to it.
        is_thin = width_of(hull) < 0.8 * limits.width
        if is_thin or -other[BOTTOM] < limits.height / 3 or horizontal_gap(hull, other) > 0:
            return False
    width = _BUS_WIDTH * limits.width + _SKEW * length
    is_below_roof = other[TOP] < hull[TOP] + limits.height / 4
    return bool(is_below_roof and fit_together(hull, other, limits.bus_length, width))


@inline
def min_gap(bounds: Floats, parts: Fragments, limits: VehicleLimits, source: int) -> float:
    """No target within these bounds accepts the source with a smaller gap than this."""
    other, longest = parts.hulls[source], bounds[6]
    horizontal = max(-bounds[0] - other[ANGLES], -bounds[1] - other[ANGLES + _Y], 0.0)
    horizontal = max(-bounds[3] - other[0], -bounds[4] - other[_Y], horizontal)
    vertical = max(-bounds[2] - other[BOTTOM], -bounds[5] - other[TOP], 0.0)
    gap = math.sqrt(horizontal**2 + (_VERTICAL_WEIGHT * vertical) ** 2)
    max_gap = max(_merge_distance(longest, limits), _SHADOW * limits.gap * parts.is_solid[source])
    return np.inf if gap > max_gap or longest < parts.lengths[source] else gap
