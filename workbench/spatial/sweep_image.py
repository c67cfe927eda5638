"""A sweep as its sensor saw it: a range image with columns of azimuth, but without rows.

It needs no ring numbers and no order of the points, and holds any pattern of beams.
"""

import math
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices
from workbench.core.jit import inline, kernel
from workbench.core.setup.model import levelled
from workbench.core.simd import WIDTH, broadcast, first_lane, lane_min, load, minimum, select
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS, taken
from workbench.spatial.points import Points

COLUMNS = 1024
COLUMN_ANGLE = 2 * math.pi / COLUMNS
_POINTS_PER_CHUNK = 1 << 18
_COLUMNS_PER_CHUNK = 256
_SAME_RAY = math.radians(0.03)
_SAME_BEAM = math.radians(0.15)
_WIDEST_STEP = 3
"""In columns, between two firings of one beam."""
_BEAM_SAMPLE = 150
_LEAST_TESTED = 0.02
_LONGEST_SEARCH = 256
"""The mean number of comparisons per point, which keeps the time linear in a dense cloud."""


class SweepImage(NamedTuple):
    """The points in the order of their columns. Lengths are in the points' unit."""

    first: Indices
    """Where each column starts, and where the last one ends."""
    rows: Indices
    """The index of each among the given points."""
    azimuths: Floats
    slopes: Floats
    """The tangent of the elevation."""
    ranges: Floats
    """In plan."""
    spacing: float = 0.0
    """The usual angle from a return to the next one above it, which is that between the beams."""


def sweep_image(points: Points, sensor: Floats, work: Work) -> SweepImage:
    def make() -> SweepImage:
        values, polar = points.levelled(work).values, np.empty((3, len(points)))
        origin = levelled(sensor, points.setup.up)
        work.spread(_to_polar, len(points), _POINTS_PER_CHUNK, values, origin, polar)
        first, rows = _by_column(polar[0], work)
        azimuths, slopes, ranges = (taken(each, rows, work) for each in polar)
        image = SweepImage(first, rows, azimuths, slopes, ranges)
        gaps = np.sort(_gaps_above(image))
        gaps = gaps[: gaps.searchsorted(np.inf)]
        return image._replace(spacing=float(gaps[len(gaps) // 2])) if len(gaps) else image

    return points.remember("sweep image", make, tuple(sensor))


@inline
def azimuth_of(x: float, y: float) -> float:
    """From 0 to 2 pi. A polynomial is several times faster than atan2, and within 0.04 degrees."""
    ratio = min(abs(x), abs(y)) / max(abs(x), abs(y), 1e-300)
    angle = ratio * (0.995354 + ratio**2 * (0.079331 * ratio**2 - 0.288679))
    angle = math.pi / 2 - angle if abs(y) > abs(x) else angle
    angle = math.pi - angle if x < 0 else angle
    return 2 * math.pi - angle if y < 0 else angle


@inline
def column_of(azimuth: float) -> int:
    return min(int(azimuth * (1 / COLUMN_ANGLE)), COLUMNS - 1)


@kernel
def _to_polar(values: Floats, origin: Floats, polar: Floats, start: int, stop: int) -> None:
    east, north, up = origin[0], origin[1], origin[2]
    for row in span(start, stop):
        x, y = values[row, 0] - east, values[row, 1] - north
        distance = max(math.sqrt(x * x + y * y), 1e-100)
        polar[0, row], polar[2, row] = azimuth_of(x, y), distance
        polar[1, row] = (values[row, 2] - up) / distance


def _by_column(azimuths: Floats, work: Work) -> tuple[Indices, Indices]:
    """A counting sort."""
    first, rows = np.zeros(COLUMNS + 2, np.int32), np.empty(len(azimuths), np.int32)
    _count_columns(azimuths, first[2:])
    first.cumsum(out=first)
    for start, stop in work.in_turn(len(rows), 16 * POINTS_PER_PASS):
        _place_in_columns(azimuths, first[1:], rows, start, stop)
    return first[:-1], rows


@kernel
def _count_columns(azimuths: Floats, counts: Indices) -> None:
    for azimuth in azimuths:
        counts[column_of(azimuth)] += 1


@kernel
def _place_in_columns(
    azimuths: Floats, places: Indices, rows: Indices, start: int, stop: int
) -> None:
    for row in span(start, stop):
        column = column_of(azimuths[row])
        rows[places[column]] = row
        places[column] += 1


@kernel
def _gaps_above(image: SweepImage) -> Floats:
    """Of points that are drawn by their range, since the sensor's own vehicle has no say."""
    gaps, total = np.full(_BEAM_SAMPLE, np.inf), 0.0
    for place in range(0, len(image.rows), 7):
        total += image.ranges[place]
    reached, count = 0.0, 0
    for place in range(0, len(image.rows), 7):
        reached += image.ranges[place]
        if count < _BEAM_SAMPLE and reached * _BEAM_SAMPLE > (count + 0.5) * total:
            column = column_of(image.azimuths[place])
            for other in range(image.first[max(column - 1, 0)], image.first[column + 1]):
                rise = image.slopes[other] - image.slopes[place]
                gaps[count] = min(gaps[count], rise if rise > _SAME_BEAM else np.inf)
            count += 1
    return gaps


def roughness(image: SweepImage, full_range: float, work: Work) -> tuple[Indices, Floats]:
    """How far some returns are from the line between the previous and the next one of their beam.

    Leaves scatter the returns in depth, and panels do not. This gives places in the image, and
    their distances. Nearer than `full_range` the points are dense, so only a sample is tested.
    """
    # A chunk of a dense cloud has fewer columns, so that it stays quick to cancel.
    columns = min(COLUMNS * _POINTS_PER_CHUNK // (len(image.rows) + 1) + 1, _COLUMNS_PER_CHUNK)
    parts = work.spread(_roughness, COLUMNS, columns, image, full_range)
    places, errors = zip(*parts, strict=True)
    return np.concatenate(places), np.concatenate(errors)


@kernel
def _roughness(
    image: SweepImage, full_range: float, start: int, stop: int
) -> tuple[Indices, Floats]:
    first, azimuths, ranges = image.first, image.azimuths, image.ranges
    places = np.empty(first[stop] - first[start] + 1, np.int32)
    count, due = 0, 0
    for column in range(start, stop):
        low, high = max(column - _WIDEST_STEP, 0), min(column + _WIDEST_STEP + 1, COLUMNS)
        most = min(_LONGEST_SEARCH / max(first[high] - first[low], 1), 1.0)
        for place in span(first[column], first[column + 1]):
            share = min(max((ranges[place] * (1 / full_range)) ** 2, _LEAST_TESTED), most)
            due += int(share * 2**20)
            places[count] = place
            count, due = count + (due >> 20), due & (2**20 - 1)
    errors, tested = np.empty(count), 0
    for place in places[:count]:
        before = _next_return(image, place, -1)
        after = _next_return(image, place, 1) if before >= 0 else -1
        if after >= 0:
            part = (azimuths[place] - azimuths[before]) / (azimuths[after] - azimuths[before])
            step = ranges[after] - ranges[before]
            # A surface at a grazing angle magnifies every error.
            errors[tested] = abs(ranges[before] + part * step - ranges[place]) - 0.1 * abs(step)
            places[tested], tested = place, tested + 1
    return places[:tested], errors[:tested]


@inline
def _next_return(image: SweepImage, place: int, way: int) -> int:
    """The nearest ray on one side, preferably of the same beam, or -1."""
    azimuth, slope = image.azimuths[place], image.slopes[place]
    column = column_of(azimuth)
    for reach in (1, _WIDEST_STEP):
        start = image.first[max(min(column, column + way * reach), 0)]
        stop = image.first[min(max(column, column + way * reach) + 1, COLUMNS)]
        least, blocks = broadcast(np.inf), broadcast(0.0)
        for other in range(start, stop, WIDTH):
            turn = (load(image.azimuths, other, stop, azimuth) - azimuth) * float(way)
            rise = (load(image.slopes, other, stop, slope) - slope) * 4.0
            squares = select(turn < _SAME_RAY, np.inf, turn * turn + rise * rise)
            blocks = select(squares < least, float(other), blocks)
            least = minimum(squares, least)
        if lane_min(least) < (reach * COLUMN_ANGLE) ** 2:
            lane = first_lane(least == lane_min(least))
            return int(blocks[lane]) + lane
    return -1


@inline
def hidden_angle(
    image: SweepImage, edge: float, way: int, low: float, high: float, depth: float, most: float
) -> float:
    """How far from the azimuth `edge` the view stays blocked, in one direction, up to `most`.

    It is blocked by returns that are nearer than `depth`, with slopes between `low` and `high`.
    """
    start, blocked, step = column_of(edge), 0, 1
    while step <= blocked + 2 and blocked * COLUMN_ANGLE < most:
        column = (start + way * step) % COLUMNS
        places = range(image.first[column], image.first[column + 1])
        for place in range(places.start, places.stop, 1 + len(places) // _LONGEST_SEARCH):
            if image.ranges[place] < depth and low <= image.slopes[place] <= high:
                blocked = step
                break
        step += 1
    return blocked * COLUMN_ANGLE


@inline
def count_within(
    image: SweepImage, right: float, left: float, low: float, high: float, near: float, far: float
) -> int:
    """About how many returns are between these azimuths, these heights and these ranges."""
    count, start = 0, column_of(right)
    for step in range((column_of(left) - start) % COLUMNS + 1):
        column = (start + step) % COLUMNS
        first, stop = image.first[column], image.first[column + 1]
        stride = 1 + (stop - first) // _LONGEST_SEARCH
        for place in range(first, stop, stride):
            distance = image.ranges[place]
            z = image.slopes[place] * distance
            count += stride * ((near <= distance) & (distance <= far) & (low <= z) & (z <= high))
    return count
