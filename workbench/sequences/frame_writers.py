"""The forms in which tracked frames are written. Each takes one frame at a time."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Keys
from workbench.core.cloud import PointCloud
from workbench.core.labels import LEFT_OUT
from workbench.core.units import conversion
from workbench.core.work import Work
from workbench.formats import WriteOptions, kitti, write
from workbench.formats.boxes import BoxOptions, Camera, kitti_text, openpcdet_text
from workbench.formats.common.rows import write_rows
from workbench.formats.poses import Calibration
from workbench.formats.reports import json_rows
from workbench.pipeline.box_files import labelled_boxes, to_z_up
from workbench.pipeline.exporting import prepare_export
from workbench.segmentation.model import TRACK, padded
from workbench.sequences.sequence import CloudSequence
from workbench.sequences.tracking.model import TrackedFrame

_TRAINING_SHARE = 0.8
_ROWS_PER_CHUNK = 20_000


class FrameWriter(ABC):
    """Its paths are relative to the export's folder, which `add` and `finish` are given."""

    patterns: tuple[str, ...] = ()
    """The files of each frame, in which * stands for the frame's name."""
    files: tuple[str, ...] = ()
    """The files of the whole sequence."""

    _full_intensity: int | None = None

    @abstractmethod
    def add(self, folder: Path, name: str, frame: TrackedFrame, work: Work) -> None: ...

    def finish(self, folder: Path) -> None:  # noqa: B027 - Most have nothing left to write.
        """Write what needs all the frames."""

    def _sweep(self, cloud: PointCloud) -> AnyArray:
        """All frames have the first one's scale of intensity, so that they can be compared."""
        self._full_intensity = self._full_intensity or kitti.full_intensity(cloud)
        return kitti.sweep_values(cloud, self._full_intensity)


class Clouds(FrameWriter):
    """Each point has its cluster's track as the field `cluster_track`, or -1."""

    def __init__(self, suffix: str, options: WriteOptions) -> None:
        self._suffix, self._options, self.patterns = suffix, options, (f"*{suffix}",)

    def add(self, folder: Path, name: str, frame: TrackedFrame, work: Work) -> None:
        path, result = folder / f"{name}{self._suffix}", frame.result
        clusters = result.segmentation
        tracks = padded(clusters.column(TRACK).astype(np.int32), clusters.id_count - LEFT_OUT)
        clusters = replace(clusters, fields={**clusters.fields, TRACK: tracks[clusters.ids]})
        cloud = prepare_export(path, result.cloud, result, self._options)
        write(path, cloud, clusters, work, **dict(self._options))


class Labels(FrameWriter):
    """SemanticKITTI's labels. The instance is the track plus 1, as long as 16 bits can hold it.

    A later track takes the number that has been out of use for longest.
    """

    patterns = ("labels/*.label",)

    def __init__(self) -> None:
        self._instance_of: dict[int, int] = {}
        self._tracks = np.full(kitti.LAST_INSTANCE + 1, -1)
        self._last_seen = np.full(kitti.LAST_INSTANCE + 1, -1)
        self._last_seen[0] = np.iinfo(np.int64).max
        self.instances: Keys = np.empty(0, np.int64)
        """Those of the latest frame, in the order of its labels."""
        self.has_renumbered = False

    def add(self, folder: Path, name: str, frame: TrackedFrame, work: Work) -> None:
        clusters = frame.result.segmentation
        ids, by_id = clusters.ranking.ids, np.zeros(clusters.id_count, np.int64)
        self.instances = self._assign(clusters.column(TRACK)[ids].astype(np.int64), frame.number)
        by_id[ids] = self.instances
        records = kitti.label_records(frame.result.cloud, clusters, by_id)
        (folder / f"labels/{name}.label").write_bytes(records.view(np.uint8).data)

    def _assign(self, tracks: Keys, frame: int) -> Keys:
        instances = np.array([self._instance_of.get(each, 0) for each in tracks.tolist()], np.int64)
        is_new = instances == 0
        is_free = self._tracks[(tracks + 1).clip(max=kitti.LAST_INSTANCE)] < 0
        instances = np.where(
            is_new & is_free & (tracks < kitti.LAST_INSTANCE), tracks + 1, instances
        )
        self._last_seen[instances[instances > 0]] = frame
        if len(rest := np.flatnonzero(instances == 0)):
            self.has_renumbered = True
            # Of the numbers that were never used, the highest are the last that a track will want.
            oldest = kitti.LAST_INSTANCE - np.argsort(self._last_seen[::-1], kind="stable")
            # If one frame has too many clusters, the writer refuses these numbers.
            if len(tracks) > kitti.LAST_INSTANCE:
                return tracks + 1
            instances[rest] = oldest[: len(rest)]
            self._last_seen[instances] = frame
        for track, instance in zip(
            tracks[is_new].tolist(), instances[is_new].tolist(), strict=True
        ):
            self._instance_of.pop(int(self._tracks[instance]), None)
            self._instance_of[track], self._tracks[instance] = instance, track
        return instances


class Sweeps(FrameWriter):
    """KITTI's sweeps, with the times, poses and calibration that make them a sequence."""

    patterns = ("velodyne/*.bin",)
    files = "times.txt", "poses.txt", "calib.txt"

    def __init__(self, calibration: Calibration | None) -> None:
        self._calibration = calibration or Calibration(np.eye(4), np.eye(4)[:3])
        self._first: Floats | None = None

    def add(self, folder: Path, name: str, frame: TrackedFrame, work: Work) -> None:
        cloud, to_camera = frame.result.cloud, self._calibration.sensor_to_camera
        (folder / f"velodyne/{name}.bin").write_bytes(self._sweep(cloud).data)
        self._first = frame.pose if self._first is None else self._first
        pose = np.linalg.solve(self._first, frame.pose)
        pose[:3, 3] *= conversion(cloud.setup.unit, "m")
        # KITTI's poses are those of its camera, from where it began.
        _append(folder / "poses.txt", _row(to_camera @ pose @ np.linalg.inv(to_camera)))
        _append(folder / "times.txt", f"{frame.time:.9f}\n")

    def finish(self, folder: Path) -> None:
        """Only one camera is known, but readers such as pykitti expect the lines of four."""
        cameras = "".join(f"P{each}: {_row(self._calibration.projection)}" for each in range(4))
        _append(folder / "calib.txt", f"{cameras}Tr: {_row(self._calibration.sensor_to_camera)}")


class OpenPCDetBoxes(FrameWriter):
    """OpenPCDet's folder of custom data. Points and boxes are rotated so that z is up."""

    files = "openpcdet/ImageSets/train.txt", "openpcdet/ImageSets/val.txt"

    def __init__(self, options: BoxOptions, with_points: bool) -> None:
        self._options, self._with_points, self._names = options, with_points, list[str]()
        self.patterns = "openpcdet/labels/*.txt", *["openpcdet/points/*.npy"] * with_points

    def add(self, folder: Path, name: str, frame: TrackedFrame, work: Work) -> None:
        boxes, rotation = labelled_boxes(frame.result, self._options), to_z_up(frame.result.up)
        boxes = boxes if rotation is None else boxes.rotated(rotation)
        _append(folder / f"openpcdet/labels/{name}.txt", openpcdet_text(boxes))
        if len(boxes.centers):  # OpenPCDet fails on a listed frame that has no box.
            self._names.append(f"{name}\n")
        if self._with_points:
            points = self._sweep(frame.result.cloud)
            if rotation is not None:
                points[:, :3] = points[:, :3] @ rotation.T
            np.save(folder / f"openpcdet/points/{name}.npy", points)

    def finish(self, folder: Path) -> None:
        """The end of the drive is for validation, since neighbouring frames are nearly the same."""
        count = max(1, int(_TRAINING_SHARE * len(self._names)))
        for file, names in zip(self.files, (self._names[:count], self._names[count:]), strict=True):
            _append(folder / file, "".join(names))


class KittiBoxes(FrameWriter):
    def __init__(self, sequence: CloudSequence, camera: Camera, options: BoxOptions) -> None:
        self._camera, self._options, self._numbers = camera, options, kitti_frames(sequence)
        name = sequence.path.absolute().name
        self.files = (f"label_02/{name if name.isdecimal() else '0000'}.txt",)

    def add(self, folder: Path, name: str, frame: TrackedFrame, work: Work) -> None:
        boxes = labelled_boxes(frame.result, self._options)
        _append(
            folder / self.files[0], kitti_text(boxes, self._camera, self._numbers[frame.number])
        )


def kitti_frames(sequence: CloudSequence) -> list[int]:
    """The frames' numbers in KITTI's tracking labels, where 000084.bin is frame 84."""
    names = [sequence.name(index) for index in range(len(sequence))]
    numbers = [int(each) for each in names if each.isdecimal() and int(each) < 1e6]
    return numbers if len(set(numbers)) == len(names) else list(range(len(names)))


class FrameTable:
    """The rows of all frames. They wait in a file, since a later frame may add a column."""

    def __init__(self, spool: BinaryIO) -> None:
        self._spool, self._frames = spool, 0
        self._blanks: dict[str, AnyArray] = {}

    def add(self, name: str, frame: TrackedFrame, more: Mapping[str, AnyArray]) -> None:
        own, count = frame.result.table.columns(), frame.result.cluster_count
        columns = {
            "frame": np.full(count, frame.number),
            "time": np.full(count, frame.time),
            "frame_name": np.full(count, name, object),
            TRACK: own.pop(TRACK, np.full(count, -1)),
            **own,
            **more,
        }
        self._blanks |= {n: v[:0] for n, v in columns.items() if count or n not in self._blanks}
        if count:
            pickle.dump(columns, self._spool)
            self._frames += 1

    def save(self, file: BinaryIO, is_json: bool, work: Work) -> None:
        file.write(b"[" if is_json else f"{','.join(self._blanks)}\n".encode())
        for index, columns in enumerate(self._chunks()):
            work.check()
            if is_json:
                file.write(
                    (("," if index else "") + "\n" + ",\n".join(json_rows(columns))).encode()
                )
            else:
                write_rows(file, list(columns.values()), ",", Work(work.threads))
        file.write(b"\n]\n" if is_json else b"")

    def _chunks(self) -> Iterator[dict[str, AnyArray]]:
        self._spool.seek(0)
        frames, rows = [], 0
        for left in reversed(range(self._frames)):
            frames.append(pickle.load(self._spool))
            rows += len(frames[-1]["frame"])
            if rows >= _ROWS_PER_CHUNK or not left:
                yield {
                    name: np.concatenate(
                        [padded(each.get(name, blank), len(each["frame"])) for each in frames]
                    )
                    for name, blank in self._blanks.items()
                }
                frames, rows = [], 0


def _row(matrix: Floats) -> str:
    return " ".join(f"{each:.9e}" for each in matrix[:3].flat) + "\n"


def _append(path: Path, text: str) -> None:
    with path.open("ab") as file:
        file.write(text.encode(errors="replace"))
