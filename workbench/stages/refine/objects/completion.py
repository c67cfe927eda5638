"""Completes a vehicle's box behind the sides that the sensor sees (amodal boxes)."""

import math

import numpy as np

from workbench.core.arrays import Floats, Mask
from workbench.core.jit import inline, kernel
from workbench.core.setup.model import level_axes
from workbench.segmentation.model import BOX
from workbench.stages.refine.objects.measuring import Measurements
from workbench.stages.refine.objects.sweep import SensorFrame

# Lengths are in metres. So are costs, which are added to a box's overreach.
_TOPS, _LENGTHS, _WIDTHS = (1.6, 2.1, 3.0), (4.3, 4.8, 7.0), (1.8, 1.95, 2.45)
"""The usual sizes of a car, a van and a lorry."""
_SMALLEST, _WIDEST = 0.85, 1.15
"""In multiples of the usual size. What is wider is a mirror."""
_LOWEST_ROOF = 1.45
_ROOFS = 1.1, 1.35, 2.3, 2.8
"""Vehicles between the middle two heights show a bonnet, and those beyond the outer two do not."""
_ROUNDING = 0.15
"""How far the corners of a vehicle are inside those of its box."""
_END_TO_SIDE, _COST_AS_SIDE = (1.9, 2.6), (0.3, -0.3)
"""The cost of taking the longer extent for a side, by its length."""
_COST_ACROSS_STREET = 0.7
_COST_OF_WIDTH = 3


def seen_extents(seen: Measurements, yaws: Floats) -> tuple[Floats, Floats]:
    """The (K, 2) least and greatest coordinates along and across these headings."""
    turned = (seen.outlines @ [1, 1j]) * np.exp(-1j * yaws)[:, None]
    both = np.stack([turned.real, turned.imag], axis=1)
    return both.min(axis=2), both.max(axis=2)


def vehicle_shapes(seen: Measurements) -> tuple[Floats, Floats]:
    """The likely headings and (K, 3) sizes of whole vehicles, from this one view."""
    usual, is_end = _usual_sizes(seen), _orient(seen)[0]
    extents = np.column_stack([seen.lengths, seen.widths])
    extents[is_end] = extents[is_end, ::-1]
    # The more of a side is seen, the more it counts against the usual size.
    trust = ((extents / usual - 0.7) / 0.3).clip(0, 0.7)
    sizes = np.maximum(extents, usual + trust * (extents - usual))
    sizes[:, 1] = np.minimum(sizes[:, 1], _WIDEST * usual[:, 1])
    heights = np.maximum(seen.tops, _LOWEST_ROOF)
    yaws = seen.yaws + is_end * np.pi / 2
    return yaws + np.pi * (forwardness(seen, yaws) < 0), np.column_stack([sizes, heights])


def forwardness(seen: Measurements, yaws: Floats) -> Floats:
    """From -1 to 1: how surely these headings point to the front, which is farther from the roof.

    That tells little if the roof is not seen, or of a lorry or a bus.
    """
    turns = yaws - seen.yaws
    bonnets = seen.bonnets_along * np.cos(turns) + seen.bonnets_across * np.sin(turns)
    return np.asarray(bonnets * np.interp(seen.tops, _ROOFS, (0.1, 1, 1, 0.1)))


def overreach_of(seen: Measurements) -> Floats:
    """How far a small, whole vehicle would reach into space that the sensor saw to be empty."""
    return _orient(seen)[1]


def _usual_sizes(seen: Measurements) -> Floats:
    return np.column_stack([np.interp(seen.tops, _TOPS, each) for each in (_LENGTHS, _WIDTHS)])


def _orient(seen: Measurements) -> tuple[Mask, Floats]:
    """Whether the longer extent is an end of the vehicle and not a side, and the overreach."""
    usual, extents = _usual_sizes(seen), np.column_stack([seen.lengths, seen.widths])
    as_side, as_end = (
        _placed(seen, seen.yaws, np.maximum(extents, _SMALLEST * sizes))[:, 2]
        for sizes in (usual, usual[:, ::-1])
    )
    excess = _COST_OF_WIDTH * (extents - 1.2 * usual[:, 1:]).clip(0)
    prior = np.interp(seen.lengths, _END_TO_SIDE, _COST_AS_SIDE)
    prior -= _COST_ACROSS_STREET * seen.streets
    is_end = as_end + excess[:, 0] < as_side + excess[:, 1] + prior
    return is_end, np.where(is_end, as_end, as_side)


def completed_boxes(seen: Measurements, yaws: Floats, sizes: Floats) -> Floats:
    """(K, 7) boxes as x, y, z, length, width, height and yaw, which stand on the ground.

    Each has its heading and its size. It extends behind what is seen, or behind what hides it.
    """
    centers = _placed(seen, yaws, sizes[:, :2])[:, :2]
    return np.column_stack([centers, seen.grounds + sizes[:, 2] / 2, sizes, yaws])


def _placed(seen: Measurements, yaws: Floats, sizes: Floats) -> Floats:
    """The x, y and overreach of rectangles of these headings and sizes."""
    view = seen.right_limits, seen.left_limits, seen.ranges
    return _place(np.ascontiguousarray(seen.outlines), np.column_stack([yaws, sizes, *view]))


@kernel
def _place(outlines: Floats, given: Floats) -> Floats:
    """On each axis a rectangle is centred on what is seen, or flush with one end of that."""
    placed = np.empty((len(given), 3))
    for row in range(len(given)):
        yaw, length, width, right, left, distance = given[row]
        turn, least = complex(math.cos(yaw), math.sin(yaw)), np.inf
        back, front = _extent(outlines[row], turn)
        near, far = _extent(outlines[row], turn * 1j)
        opening = (left - right) % (2 * np.pi) / 2
        into_view = complex(math.cos(yaw - right - opening), math.sin(yaw - right - opening))
        for anchors in range(9):
            x, x_cost = _anchored(back, front, length, anchors // 3 - 1, far - near)
            y, y_cost = _anchored(near, far, width, anchors % 3 - 1, front - back)
            overreach = 0.0
            for side in range(4):
                along = x + (side // 2 - 0.5) * (length - 2 * _ROUNDING)
                corner = complex(along, y + (side % 2 - 0.5) * (width - 2 * _ROUNDING)) * into_view
                beyond = abs(math.atan2(corner.imag, corner.real)) - opening
                overreach = max(overreach, beyond * distance)
            if anchors == 0 or overreach + x_cost + y_cost < least:
                least, center = overreach + x_cost + y_cost, complex(x, y) * turn
                placed[row, 0], placed[row, 1], placed[row, 2] = center.real, center.imag, overreach
    return placed


@inline
def _extent(outline: Floats, direction: complex) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for i in range(len(outline)):
        along = outline[i, 0] * direction.real + outline[i, 1] * direction.imag
        low, high = min(low, along), max(high, along)
    return low, high


@inline
def _anchored(low: float, high: float, size: float, way: int, face: float) -> tuple[float, float]:
    """The middle of an interval that grows this way, and the cost of that.

    A side that faces the sensor is where it is seen, and more surely so if its `face` is long.
    """
    away = int(low > 0) - int(high < 0)
    cost = abs(way - away) * (0.05 + abs(away) * 0.3 * face)
    return (low + high + way * max(size - (high - low), 0)) / 2, cost


def box_columns(boxes: Floats, frame: SensorFrame) -> dict[str, Floats]:
    """The columns of a segmentation for boxes in the sensor's frame. Rows of NaN stay so."""
    centers = (boxes[:, :3] / frame.metres + frame.origin) @ level_axes(frame.cloud.setup.up)
    yaws = 180 - (180 - np.degrees(boxes[:, 6])) % 360
    return dict(zip(BOX, [*centers.T, *boxes[:, 3:6].T / frame.metres, yaws], strict=True))
