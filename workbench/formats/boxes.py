"""Boxes as text: OpenPCDet's labels for custom data, and KITTI's object and tracking labels."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import AfterValidator

from workbench.core.arrays import AnyArray, Floats, Keys, Mask
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import Parameters, parameter
from workbench.formats.poses import Calibration, read_calibration

_OPENPCDET_NAMES = {
    "vehicle": "Vehicle",
    "person": "Pedestrian",
    "cyclist": "Cyclist",
    "": "Object",
}
_KITTI_NAMES = {
    **{each.lower(): each for each in ("Car", "Van", "Truck", "Tram", "Pedestrian", "Cyclist")},
    **{"vehicle": "Car", "person": "Pedestrian", "": "Misc"},
}
_CORNERS = np.array(list(np.ndindex(2, 2, 2))) - 0.5
_EDGES = np.array([(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit])
_NEAREST = 0.1
"""In metres. The camera sees nothing that is nearer."""


def _checked_size(text: str) -> str:
    if not (match := re.fullmatch(r"\s*([1-9]\d{0,5})\s*[xX×,]\s*([1-9]\d{0,5})\s*", text)):
        raise ValueError("should be a width and a height in pixels, such as 1242x375")
    return f"{match[1]}x{match[2]}"


class MissingCalibrationError(WorkbenchError):
    """KITTI's labels are in a camera's coordinates."""


class BoxOptions(Parameters):
    all_boxes: bool = parameter(
        False,
        "Also write the boxes of buildings, vegetation, poles and clusters without a class",
        title="Boxes of all clusters",
        advanced=True,
    )
    image_size: Annotated[str, AfterValidator(_checked_size)] = parameter(
        "1242x375",
        "The size of the camera's images in pixels. KITTI's labels cover only what these show",
        advanced=True,
    )


class LabelledBoxes(NamedTuple):
    """The boxes of one frame, in metres and in the sensor's axes."""

    centers: Floats
    sizes: Floats
    """Length, width and height."""
    axes: Floats
    """(K, 3, 3): the directions of each box's length, width and height, as rows."""
    classes: AnyArray
    tracks: Keys
    """-1 where there is none."""

    def corners(self) -> Floats:
        return np.asarray(self.centers[:, None] + (_CORNERS * self.sizes[:, None]) @ self.axes)

    def rotated(self, rotation: Floats) -> "LabelledBoxes":
        return self._replace(centers=self.centers @ rotation.T, axes=self.axes @ rotation.T)


def upright_axes(headings: Floats) -> Floats:
    """The axes of boxes that are turned about z, in radians from x."""
    cos, sin, zero = np.cos(headings), np.sin(headings), np.zeros(len(headings))
    return np.moveaxis(
        np.array([[cos, sin, zero], [-sin, cos, zero], [zero, zero, zero + 1]]), 2, 0
    )


class Camera(NamedTuple):
    calibration: Calibration
    size: Floats
    """The width and height of its images."""

    @classmethod
    def of(cls, given: Calibration | Path | None, options: BoxOptions) -> "Camera":
        calibration = read_calibration(given) if isinstance(given, Path) else given
        # A sequence without a camera has a calib.txt of identity matrices.
        if calibration is None or calibration.projection[0, 0] <= 1:
            raise MissingCalibrationError(
                "KITTI's labels need a camera's calibration; give --calibration"
            )
        return cls(calibration, np.array(options.image_size.split("x"), np.float64))

    def projected(self, points: Floats) -> Floats:
        """(..., 3): each point's pixel times its depth, and the depth."""
        matrix = self.calibration.projection @ self.calibration.sensor_to_camera
        return np.asarray(points @ matrix[:, :3].T + matrix[:, 3])

    def rectangles(self, boxes: LabelledBoxes) -> tuple[Floats, Mask]:
        """Each box's left, top, right and bottom in the image, and whether it is cut off.

        The edges are cut where they pass the camera, since points behind it project mirrored.
        """
        corners = self.projected(boxes.corners())
        first, second = corners[:, _EDGES[:, 0]], corners[:, _EDGES[:, 1]]
        with np.errstate(divide="ignore", invalid="ignore"):
            share = (_NEAREST - first[..., 2]) / (second[..., 2] - first[..., 2])
            points = np.hstack([corners, first + share[..., None] * (second - first)])
            pixels = points[..., :2] / points[..., 2:]
        counts = np.hstack([corners[..., 2] >= _NEAREST, (share > 0) & (share < 1)])[..., None]
        low = pixels.min(axis=1, where=counts, initial=np.inf)
        whole = np.hstack([low, pixels.max(axis=1, where=counts, initial=-np.inf)])
        inside = whole.clip(0, np.tile(self.size - 1, 2))
        return inside, np.asarray((inside != whole).any(axis=1))


def openpcdet_text(boxes: LabelledBoxes) -> str:
    """A line for each box: its centre, its size, its heading from x about z, and its class."""
    headings = np.arctan2(boxes.axes[:, 0, 1], boxes.axes[:, 0, 0])
    rows = np.column_stack([boxes.centers, boxes.sizes, headings]).tolist()
    return "".join(
        f"{_numbers(row)} {_word(name, _OPENPCDET_NAMES)}\n"
        for row, name in zip(rows, boxes.classes, strict=True)
    )


def kitti_text(boxes: LabelledBoxes, camera: Camera, frame: int | None = None) -> str:
    """A line for each box that the camera sees. With a `frame`, these are tracking labels."""
    rectangles, is_cut = camera.rectangles(boxes)
    rotation, shift = np.hsplit(camera.calibration.sensor_to_camera[:3], [3])
    bottoms = (boxes.centers - boxes.axes[:, 2] * boxes.sizes[:, 2:] / 2) @ rotation.T + shift.T
    forward = boxes.axes[:, 0] @ rotation.T
    rotation_y = np.arctan2(-forward[:, 2], forward[:, 0])
    alpha = (rotation_y - np.arctan2(bottoms[:, 0], bottoms[:, 2]) + np.pi) % (2 * np.pi) - np.pi
    rows = np.column_stack([alpha, rectangles, boxes.sizes[:, ::-1], bottoms, rotation_y]).tolist()
    lines = []
    for box in np.flatnonzero((rectangles[:, 2:] > rectangles[:, :2]).all(axis=1)):
        name = _word(boxes.classes[box], _KITTI_NAMES)
        # Tracking labels have levels of truncation, and object labels a share. -1 is unknown.
        if frame is None:
            start = f"{name} {-int(is_cut[box])} -1"
        else:
            start = f"{frame} {boxes.tracks[box]} {name} {int(is_cut[box])} -1"
        lines.append(f"{start} {_numbers(rows[box])}\n")
    return "".join(lines)


def _numbers(row: list[float]) -> str:
    return " ".join(f"{each:.4f}" for each in row)


def _word(name: object, usual: Mapping[str, str]) -> str:
    """Their readers split a line at its spaces."""
    word = "_".join(str(name).split()).encode(errors="replace").decode()
    return usual.get(word.lower(), word)
