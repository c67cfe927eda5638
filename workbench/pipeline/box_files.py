"""A result's objects as the boxes that detectors are trained on and scored with."""

from pathlib import Path

import numpy as np

from workbench.analysis.scores import object_clusters
from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError
from workbench.core.setup.model import Vector, level_axes
from workbench.core.units import conversion
from workbench.formats.boxes import (
    BoxOptions,
    Camera,
    LabelledBoxes,
    kitti_text,
    openpcdet_text,
    upright_axes,
)
from workbench.formats.common.files import saving
from workbench.formats.poses import Calibration
from workbench.formats.writing import require_replaceable
from workbench.pipeline.result import Result
from workbench.segmentation.model import BOX, CLASS, SPEED, TRACK

_UPRIGHT = np.cos(np.radians(15))
_VELOCITY = "velocity_x", "velocity_y", "velocity_z"


def labelled_boxes(result: Result, options: BoxOptions) -> LabelledBoxes:
    table, scale = result.table, conversion(result.cloud.setup.unit, "m")
    rows = np.flatnonzero(object_clusters(result.segmentation) | options.all_boxes)
    centers, sizes, yaws, up = table.boxes
    tracks = table[TRACK] if TRACK in table else np.full(len(table), -1)
    if {SPEED, *_VELOCITY} <= {*table}:
        sizes, yaws = _along_courses(result, sizes, yaws)
    axes = upright_axes(np.radians(yaws[rows])) @ level_axes(up)
    return LabelledBoxes(
        centers[rows] * scale, sizes[rows] * scale, axes, table[CLASS][rows], tracks[rows]
    )


def _along_courses(result: Result, sizes: Floats, yaws: Floats) -> tuple[Floats, Floats]:
    """A fitted box has no front. If it moves, the side that faces its course becomes the front."""
    table, clusters = result.table, result.segmentation
    velocities = np.column_stack([table[name] for name in _VELOCITY])
    courses = np.angle(velocities @ level_axes(table.boxes.up)[:2].T @ [1, 1j], deg=True)
    is_turned = table[SPEED] > 0
    if BOX[-1] in clusters.columns:
        is_turned &= np.isnan(clusters.column(BOX[-1])[clusters.ranking.ids])
    quarters = np.where(is_turned, np.round((courses - yaws) / 90), 0)
    return np.where(quarters[:, None] % 2, sizes[:, [1, 0, 2]], sizes), yaws + 90 * quarters


def to_z_up(up: Vector) -> Floats | None:
    """OpenPCDet's boxes turn about z. None if z is up, give or take the tilt of a sensor."""
    return None if up[2] > _UPRIGHT else level_axes(up)


def export_boxes(
    path: Path, result: Result, calibration: Calibration | Path | None, options: BoxOptions
) -> None:
    """As OpenPCDet's text or, with a calibration, as KITTI's object labels."""
    camera = Camera.of(calibration, options) if calibration else None
    boxes = labelled_boxes(result, options)
    with saving(path) as file:
        require_replaceable(path)
        if not camera and to_z_up(result.up) is not None:
            raise WorkbenchError(
                "OpenPCDet's boxes need a cloud with z up; write the table instead"
            )
        file.write((kitti_text(boxes, camera) if camera else openpcdet_text(boxes)).encode())
