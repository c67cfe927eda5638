"""Completes a vehicle's box behind the sides that the sensor sees (amodal boxes)."""

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.setup.model import level_axes
from workbench.segmentation.model import BOX
from workbench.stages.refine.objects.measuring import Measurements, SensorFrame

_CAR = 4.3, 1.8, 1.5
_WIDEST_END = 2.4


def seen_extents(seen: Measurements, yaws: Floats) -> tuple[Floats, Floats]:
    """The (K, 2) least and greatest coordinates along and across these headings."""
    turned = (seen.outlines @ [1, 1j]) * np.exp(-1j * yaws)[:, None]
    both = np.stack([turned.real, turned.imag], axis=1)
    return both.min(axis=2), both.max(axis=2)


def vehicle_shapes(seen: Measurements) -> tuple[Floats, Floats]:
    """The likely headings and (K, 3) sizes of whole vehicles, from this one view."""
    is_end = seen.lengths < _WIDEST_END
    yaws = np.where(is_end, seen.yaws + np.pi / 2, seen.yaws)
    low, high = seen_extents(seen, yaws)
    return yaws, np.maximum(np.column_stack([high - low, seen.tops]), _CAR)


def completed_boxes(seen: Measurements, yaws: Floats, sizes: Floats) -> Floats:
    """(K, 7) boxes as x, y, z, length, width, height and yaw, which stand on the ground.

    Each has its heading and its size, and keeps the sides that face the sensor where they are seen.
    """
    low, high = seen_extents(seen, yaws)
    half = sizes[:, :2] / 2
    middle = np.where(low > 0, low + half, np.where(high < 0, high - half, (low + high) / 2))
    centers = (middle @ [1, 1j]) * np.exp(1j * yaws)
    return np.column_stack(
        [centers.real, centers.imag, seen.grounds + sizes[:, 2] / 2, sizes, yaws]
    )


def box_columns(boxes: Floats, frame: SensorFrame) -> dict[str, Floats]:
    """The columns of a segmentation for boxes in the sensor's frame. Rows of NaN stay so."""
    centers = (boxes[:, :3] / frame.metres + frame.origin) @ level_axes(frame.cloud.setup.up)
    yaws = 180 - (180 - np.degrees(boxes[:, 6])) % 360
    return dict(zip(BOX, [*centers.T, *boxes[:, 3:6].T / frame.metres, yaws], strict=True))
