"""Reads boxes in the forms that `boxes` writes. The cells of a line tell which form it has."""

import math
import re
from collections import defaultdict
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError
from workbench.formats.boxes import LabelledBoxes, upright_axes
from workbench.formats.common.files import failures_of
from workbench.formats.common.lines import Dialect, LineReader, is_comment
from workbench.formats.poses import Calibration

_MOST_NUMBERS_IN_A_TITLE = 4
_LARGEST = 1e9
_Z_UP_TO_CAMERA = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])


class Form(Enum):
    OPENPCDET = "x y z dx dy dz heading class"
    KITTI_OBJECT = "KITTI's 15 values for an object"
    KITTI_TRACKING = "KITTI's 17 values for a track"


class Label(NamedTuple):
    """One line."""

    form: Form
    name: str
    box: list[float]
    """OpenPCDet's seven values, or KITTI's: height, width, length, bottom centre and rotation."""
    rectangle: tuple[float, ...] = ()
    frame: int = 0
    track: int = -1

    @property
    def is_ignored_region(self) -> bool:
        return self.name.lower() == "dontcare"


class LabelFile(NamedTuple):
    form: Form | None
    """None if the file is empty, as that of a frame without objects is."""
    frames: dict[int, list[Label]]
    """All but tracking labels have just frame 0."""


def read_labels(path: Path) -> LabelFile:
    form, frames, has_title = None, defaultdict[int, list[Label]](list), False
    with failures_of("read", path), path.open("rb") as file, LineReader(file) as lines:
        for number, line in enumerate(iter(lines.take_line, None), 1):
            cells = [] if is_comment(line) else _cells(line)
            values = [Dialect().number(each.replace(",", ".")) for each in cells]
            if not cells:
                continue
            if not form and len(values) - values.count(None) <= _MOST_NUMBERS_IN_A_TITLE:
                has_title = True
                continue
            label = _label(cells, [math.nan if each is None else each for each in values])
            if label is None or label.form is not (form := form or label.form):
                wanted = " or ".join(each.value for each in ([form] if form else Form))
                raise WorkbenchError(f"line {number:,} should have {wanted}")
            sizes = label.box[3:6] if form is Form.OPENPCDET else label.box[:3]
            if not label.is_ignored_region and min(sizes) < 0:
                raise WorkbenchError(f"line {number:,} has a negative size")
            if not label.is_ignored_region and abs(label.box[6]) > 4 * np.pi:
                raise WorkbenchError(f"the heading in line {number:,} should be in radians")
            frames[label.frame].append(label)
        if has_title and not form:
            raise WorkbenchError("it holds no boxes in OpenPCDet's form or KITTI's")
    return LabelFile(form, dict(frames))


def _cells(line: str) -> list[str]:
    """Commas separate cells, unless something else does and they stand between digits."""
    line = re.sub(r"\s#.*", "", line)
    cells = re.findall(r"[^\s;|\"]+", line)
    has_decimal_commas = len(cells) >= 8 and not re.search(r"\d\.\d|,\D|\D,|,$", line.rstrip(", "))
    return cells if has_decimal_commas else re.findall(r"[^\s;|\",]+", line)


def _label(cells: list[str], values: list[float]) -> Label | None:
    """KITTI's results have a score at the end. A class may be of several words."""
    kinds = "".join("n" if abs(each) < _LARGEST else "w" for each in values)
    if re.fullmatch(r"n{7}(n|w+)", kinds):
        return Label(Form.OPENPCDET, " ".join(cells[7:]), values[:7])
    if not (match := re.fullmatch(r"(nn)?(w+)n{14,15}", kinds)):
        return None
    first, last = match.span(2)
    name, rest = " ".join(cells[first:last]), values[last:]
    label = Label(Form.KITTI_OBJECT, name, rest[7:14], tuple(rest[3:7]))
    if not first:
        return label
    return label._replace(form=Form.KITTI_TRACKING, frame=int(values[0]), track=int(values[1]))


def boxes_of(labels: list[Label], calibration: Calibration | None) -> LabelledBoxes:
    """In the sensor's axes. The labels are KITTI's if there is a calibration."""
    labels = [each for each in labels if not each.is_ignored_region]
    values = np.array([each.box for each in labels], np.float64).reshape(-1, 7)
    names = np.array([each.name for each in labels], object)
    tracks = np.array([each.track for each in labels], np.int64)
    if calibration is None:
        return LabelledBoxes(
            values[:, :3], values[:, 3:6], upright_axes(values[:, 6]), names, tracks
        )
    # The camera's y points down, and rotation_y turns about it.
    sizes, axes = values[:, 2::-1], upright_axes(-values[:, 6]) @ _Z_UP_TO_CAMERA.T
    centers = values[:, 3:6] + axes[:, 2] * sizes[:, 2:] / 2
    to_sensor = np.asarray(np.linalg.inv(calibration.sensor_to_camera), np.float64)
    boxes = LabelledBoxes(centers, sizes, axes, names, tracks).rotated(to_sensor[:3, :3])
    return boxes._replace(centers=boxes.centers + to_sensor[:3, 3])


def ignored_regions(labels: list[Label]) -> Floats:
    """The left, top, right and bottom of the parts of the image that were not labelled."""
    regions = [each.rectangle for each in labels if each.is_ignored_region and each.rectangle]
    return np.array(regions, np.float64).reshape(-1, 4)
