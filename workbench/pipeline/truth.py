"""Ground truth from labelled boxes or from a field, and the scores of results against it."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from workbench.analysis.scores import (
    NO_OBJECT,
    Detection,
    association,
    claimed_labels,
    score,
    true_labels,
)
from workbench.core.arrays import Floats, Keys, Mask
from workbench.core.errors import WorkbenchError
from workbench.core.labels import LEFT_OUT
from workbench.core.units import conversion
from workbench.core.wording import counted
from workbench.formats import kitti
from workbench.formats.box_labels import Form, Label, boxes_of, ignored_regions, read_labels
from workbench.formats.boxes import BoxOptions, Camera, LabelledBoxes
from workbench.formats.poses import Calibration
from workbench.pipeline.box_files import to_z_up
from workbench.pipeline.result import Result
from workbench.segmentation.model import LABEL, TRACK

SMALLEST_OBJECT = 30
"""Objects and false clusters of fewer points do not count."""
_GROUND_LAYER = 0.1
"""The share of a box's height, from below, whose points may as well be ground."""
_ROUNDING = 0.01
"""In metres. KITTI's labels have two decimals."""


class BoxTruth:
    """A file of one frame's boxes, a folder of such files, or KITTI's tracking labels."""

    def __init__(
        self, path: Path, calibration: Calibration | Path | None, options: BoxOptions
    ) -> None:
        folders = (path / name for name in ("openpcdet/labels", "labels", "label_2"))
        self.path = next((each for each in folders if os.path.isdir(each)), path)
        self._calibration, self._options = calibration, options
        self._file = None if os.path.isdir(path) else read_labels(path)
        self.has_tracks = bool(self._file and self._file.form is Form.KITTI_TRACKING)
        if self._file and self._file.form not in (None, Form.OPENPCDET):
            self._camera(path)  # A missing calibration should be known before a long run.

    @property
    def is_of_one_frame(self) -> bool:
        return self._file is not None and not self.has_tracks

    def check_covers(self, numbers: Sequence[int]) -> None:
        """With the labels of other frames, every object would count as false."""
        if self._file and self.has_tracks and self._file.frames.keys().isdisjoint(numbers):
            known = f"frames {min(self._file.frames)} to {max(self._file.frames)}"
            raise WorkbenchError(
                f"{self.path.name} labels {known}, and the recording has {min(numbers)} to "
                f"{max(numbers)}"
            )

    def labels(self, result: Result, name: str, number: int | None) -> Keys | None:
        """Each point's true object, or None if the frame with this name has no file of boxes."""
        path = self.path if self._file else self.path / f"{name}.txt"
        if not self._file and not os.path.exists(path):
            return None
        file = self._file or read_labels(path)
        if file.form is Form.KITTI_TRACKING and number is None:
            raise WorkbenchError(
                f"{path.name} holds many frames, and the name {name!r} is no frame's number"
            )
        labels = file.frames.get(number or 0 if file.form is Form.KITTI_TRACKING else 0, [])
        points = result.cloud.positions * conversion(result.cloud.setup.unit, "m")
        if file.form is None or file.form is Form.OPENPCDET:
            rotation = to_z_up(result.up)
            boxes = boxes_of(labels, None)
            return _objects(points, boxes if rotation is None else boxes.rotated(rotation.T))
        camera = self._camera(path)
        objects = _objects(points, boxes_of(labels, camera.calibration))
        objects[(objects == NO_OBJECT) & ~_were_labelled(points, camera, labels)] = LEFT_OUT
        return objects

    def _camera(self, file: Path) -> Camera:
        """KITTI has calib/NAME.txt for label_2/NAME.txt, and for label_02/NAME.txt."""
        home = file.absolute().parent.parent
        beside = filter(os.path.isfile, (home / "calib" / file.name, home / "calib.txt"))
        return Camera.of(self._calibration or next(beside, None), self._options)


class FieldTruth:
    """A field of each frame. Its numbers stay with the objects, as in SemanticKITTI."""

    has_tracks, is_of_one_frame = True, False

    def __init__(self, name: str) -> None:
        self._name = name

    def labels(self, result: Result, name: str, number: int | None) -> Keys:
        fields = result.cloud.attributes
        objects = true_labels(result.cloud.field(self._name), self._name)
        if self._name.lower() == "instance" and "semantic" in fields:
            # SemanticKITTI counts the instances of each class from 1.
            classes = kitti.static_classes(true_labels(fields["semantic"]))
            objects = np.where(objects < 0, objects, objects << 16 | classes & 0xFFFF)
        return _without_small(objects)


Truth = BoxTruth | FieldTruth


def names_boxes(given: str | Path) -> bool:
    """Whether the user means a file or folder of boxes, and not a field."""
    path = Path(given)
    return given != path.name or path.suffix.lower() == ".txt" or os.path.isdir(path)


def is_file_per_frame(path: Path) -> bool:
    return read_labels(path).form is not Form.KITTI_TRACKING


@dataclass
class ObjectScore:
    """How well the objects of one or more frames were found. False objects lower its precision."""

    frames: int = 0
    detection: Detection = field(default_factory=Detection)
    _iou_sum: float = 0.0
    _by_track: Counter[tuple[int, int]] = field(default_factory=Counter)

    def add(self, result: Result, truth: Truth, name: str, number: int | None) -> None:
        if (objects := truth.labels(result, name, number)) is None:
            return
        clusters = result.segmentation
        found = score(objects, result.labels, claimed_labels(clusters), SMALLEST_OBJECT)
        self.frames += 1
        self.detection = Detection(*map(sum, zip(self.detection, found.detection, strict=True)))
        self._iou_sum += float(found.iou.sum())
        if truth.has_tracks and TRACK in clusters.columns:
            labels, tracks = (clusters.column(n)[clusters.ranking.ids] for n in (LABEL, TRACK))
            true, own, shared = found.overlaps
            own = np.where(own < 0, -1, np.append(tracks, -1)[labels.searchsorted(own)])
            for one, other, count in zip(true.tolist(), own.tolist(), shared.tolist(), strict=True):
                self._by_track[one, other] += count

    @property
    def iou(self) -> float | None:
        """The mean over the true objects, each against the cluster that fits it best."""
        return self._iou_sum / self.detection.true if self.detection.true else None

    @property
    def association(self) -> float | None:
        """LSTQ's S_assoc, from 0 to 1. None unless the truth and the result both have tracks."""
        return association(self._by_track)

    def means(self) -> dict[str, float | None]:
        return {**self.detection.as_json(), "iou": self.iou, "association": self.association}

    def __str__(self) -> str:
        more = {"mean IoU": self.iou, "track association": self.association}
        figures = (f"; {name} {value:.3f}" for name, value in more.items() if value is not None)
        frames = f"Over {counted(self.frames, 'frame')}: " * (self.frames > 1)
        return f"{frames}{self.detection}{''.join(figures)}"

    def __repr__(self) -> str:
        return f"<{self}>"


def score_sweep(result: Result, truth: BoxTruth) -> ObjectScore:
    """The name of the sweep's file finds its boxes in a folder, or among tracking labels."""
    name, found = (result.cloud.source.path or Path()).stem, ObjectScore()
    found.add(result, truth, name, int(name) if name.isdecimal() else None)
    if not found.frames:
        raise WorkbenchError(f"there is no file {name}.txt in {truth.path}")
    return found


def _objects(points: Floats, boxes: LabelledBoxes) -> Keys:
    """A point in two boxes is unknown, and so is one at the bottom of a box."""
    objects, x = np.full(len(points), NO_OBJECT, np.int64), points[:, 0].copy()
    numbers = boxes.tracks if (boxes.tracks >= 0).all() else np.arange(len(boxes.tracks))
    for center, size, axes, number in zip(*boxes[:3], numbers, strict=True):
        reach = np.linalg.norm(size) / 2 + 2 * _ROUNDING
        rows = np.flatnonzero((x > center[0] - reach) & (x < center[0] + reach))
        with np.errstate(invalid="ignore"):
            local = (points[rows] - center) @ axes.T
        is_inside = (abs(local) <= size / 2 + _ROUNDING).all(axis=1)
        rows, is_above = rows[is_inside], local[is_inside, 2] > (_GROUND_LAYER - 0.5) * size[2]
        objects[rows] = np.where(is_above & (objects[rows] == NO_OBJECT), number, LEFT_OUT)
    return _without_small(objects)


def _without_small(objects: Keys) -> Keys:
    rows = np.flatnonzero(objects >= 0)
    _, which, sizes = np.unique(objects[rows], return_inverse=True, return_counts=True)
    objects[rows[sizes[which] < SMALLEST_OBJECT]] = LEFT_OUT
    return objects


def _were_labelled(points: Floats, camera: Camera, labels: list[Label]) -> Mask:
    """KITTI labels what the image shows, except in the regions that it marks as DontCare."""
    with np.errstate(divide="ignore", invalid="ignore"):
        seen = camera.projected(points)
        u, v = seen[:, 0] / seen[:, 2], seen[:, 1] / seen[:, 2]

    def within(left: float, top: float, right: float, bottom: float) -> Mask:
        return np.asarray((u >= left) & (u <= right) & (v >= top) & (v <= bottom))

    is_labelled = (seen[:, 2] > 0) & within(0, 0, *camera.size)
    for region in ignored_regions(labels):
        is_labelled &= ~within(*region)
    return np.asarray(is_labelled)
