"""A folder with a file for each frame, and KITTI's layouts of times, poses and calibration."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from workbench import formats
from workbench.core.arrays import Floats, Keys
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.formats import ReadOptions
from workbench.formats.common.files import failures_of
from workbench.formats.poses import (
    in_seconds,
    interpolated,
    read_calibration,
    read_oxts,
    read_poses,
    read_times,
)
from workbench.sequences.sequence import USUAL_RATE, CloudSequence

_TIMES = ("times.txt", "timestamps.txt")
_PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
_DATE = re.compile(
    r"(?<!\d)(20\d\d)-?(\d\d)-?(\d\d)[-_T ]?(\d\d)[-_:.]?(\d\d)[-_:.]?(\d\d)[-_.]?(\d*)"
)
_STAMP = re.compile(r"(?<![\d.])([1-9]\d{8,18})(?:([._-])(\d{1,9}))?(?!\d)")
_SECONDS = re.compile(r"\d+\.\d{3,}")


class FolderSequence(CloudSequence):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options = path, options
        self._notices: list[str] = []
        self.files, others = frame_files(path)
        if others:
            count = counted(len(others), "other file")
            self._notices.append(f"Left out {count}, such as {others[0].name}.")
        stamps = _times_in_names([each.stem for each in self.files])
        if stamps is not None:
            order = np.argsort(stamps, kind="stable")
            self.files, stamps = [self.files[index] for index in order], stamps[order]
        self._numbers = _frame_numbers(self.files) if stamps is None else None

        self._frames = Path(os.path.abspath(self.files[0].parent))  # noqa: PTH100 - Links stay.
        is_nested = self._frames.name in ("velodyne", "data")
        self._homes = [self._frames, *([self._frames.parent] if is_nested else [])]
        texts = (each for home in self._homes[::-1] for each in home.glob("*.[tT][xX][tT]"))
        self._texts = {each.name.lower(): each for each in texts}
        clock = self._clock(stamps)
        self.times = clock - clock[0]
        self._poses = None
        try:
            self._read_calibration()
            self._poses = self._read_poses(clock)
        except WorkbenchError as error:
            self._notices.append(f"{error}. No recorded poses are used.")
        self.notice = " ".join(self._notices)

    def read(self, index: int, work: Work) -> PointCloud:
        return formats.read(self.files[index], work, **dict(self.options))

    def name(self, index: int) -> str:
        return self.files[index].stem

    def pose(self, index: int) -> Floats | None:
        return None if self._poses is None else self._poses[index].copy()

    def _beside(self, *names: str) -> Path | None:
        return next((self._texts[name] for name in names if name in self._texts), None)

    def _of_tracking(self, folder: str) -> list[Path]:
        """KITTI's tracking data has calib/0007.txt and oxts/0007.txt for velodyne/0007/."""
        if self._frames.parent.name != "velodyne":
            return []
        return [self._frames.parent.parent / folder / f"{self._frames.name}.txt"]

    def _clock(self, stamps: Floats | None) -> Floats:
        """The frames' times, from the rate if it is given, a file of times, or their names."""
        rate = self.options.rate
        if not rate and (file := self._beside(*_TIMES)):
            try:
                times = self._per_frame(read_times(file), file)
                if (np.diff(times) <= 0).any():
                    raise WorkbenchError(f"The times in {file.name} do not rise")
            except WorkbenchError as error:
                raise WorkbenchError(f"{error}; correct it, or give --rate") from error
            return times
        if not rate and stamps is not None:
            return stamps
        if not rate and len(self.files) > 1 and not _existing(self._of_tracking("calib")):
            self._notices.append(
                f"The files state no times, so {USUAL_RATE:g} frames a second are assumed."
            )
        steps = np.arange(len(self.files), dtype=np.float64)
        if self._numbers is not None and len(self.files) > 1:
            gaps = np.diff(self._numbers)
            usual = np.sort(gaps)[(len(gaps) - 1) // 2]
            # Numbers that are not multiples of one step apart do not count frames.
            if not (gaps % usual).any() and (missing := int(gaps.sum() // usual) - len(gaps)):
                steps = (self._numbers - self._numbers[0]) / usual
                self._notices.append(f"The files' numbers skip {counted(missing, 'frame')}.")
        return steps / (rate or USUAL_RATE)

    def _per_frame(self, rows: Floats, file: Path) -> Floats:
        """A longer file serves a part of a sequence, whose names give the rows."""
        if len(rows) == len(self.files):
            return rows
        if self._numbers is not None and self._numbers[-1] < len(rows):
            return rows[self._numbers]
        raise WorkbenchError(
            f"{file.name} has {counted(len(rows), 'row')} for {counted(len(self.files), 'frame')}"
        )

    def _read_calibration(self) -> None:
        if file := self._beside("calib.txt") or _existing(self._of_tracking("calib")):
            self.calibration = read_calibration(file)
        elif self._homes[-1].name == "velodyne_points":
            drive = self._homes[-1].parent
            if file := _existing(each / "calib_velo_to_cam.txt" for each in (drive, drive.parent)):
                self.calibration = read_calibration(file.parent)

    def _read_poses(self, clock: Floats) -> Floats | None:
        home, calibration = self._homes[-1], self.calibration
        benchmark = [home.parent.parent / "poses" / f"{home.name}.txt"]
        file = self._beside("poses.txt") or _existing(benchmark * (home.parent.name == "sequences"))
        if not file:
            return self._read_gps_poses()
        poses, times = read_poses(file)
        if times is not None and len(times) != len(clock):
            if clock[0] < times[0] - 1 or clock[-1] > times[-1] + 1:
                raise WorkbenchError(f"The times in {file.name} are not those of the frames")
            return interpolated(times, poses, clock)
        poses = self._per_frame(poses, file)
        if self._frames.name != "velodyne" and not calibration:
            return poses
        # KITTI's poses are its camera's, which moves along z. Other tools write the sensor's own.
        travel = np.abs((np.linalg.inv(poses[:-1]) @ poses[1:])[:, :3, 3]).sum(axis=0)
        if not calibration:
            if travel.argmax() == 2:
                raise WorkbenchError(f"{file.name} has a camera's poses, but calib.txt is missing")
            return poses
        to_camera = calibration.sensor_to_camera
        if travel[0] > 2 * travel[2] + 1 and abs(to_camera[2, 0]) > 0.9:
            return poses
        return np.asarray(np.linalg.inv(to_camera) @ poses @ to_camera)

    def _read_gps_poses(self) -> Floats | None:
        oxts, files = self._homes[-1].parent / "oxts", self._of_tracking("oxts")
        if self._homes[-1].name == "velodyne_points":
            files = sorted(oxts.glob("data/*.txt"))
        if not _existing(files):
            return None
        if not self.calibration or self.calibration.imu_to_sensor is None:
            raise WorkbenchError("The oxts poses need the calibration from the IMU to the sensor")
        poses = read_oxts(files)
        if self._homes[-1].parent.name.endswith("_extract"):
            raise WorkbenchError("The oxts poses are not synchronised with the sweeps")
        to_imu = np.linalg.inv(self.calibration.imu_to_sensor)
        return np.asarray(self._per_frame(poses, files[0] if len(files) == 1 else oxts) @ to_imu)


def frame_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files of the commonest format in natural order, and the other readable files."""
    nested = [folder / "velodyne", folder / "velodyne_points" / "data"]
    if os.path.isfile(folder / "timestamps.txt"):
        nested.append(folder / "data")
    frames = next((each for each in nested if os.path.isdir(each)), folder)
    with failures_of("read", folder):
        if frames.name == "velodyne" and (inner := sorted(frames.glob("[0-9]*/"))):
            raise WorkbenchError(f"it holds several sequences; open one, such as {inner[0]}")
    files = formats.list_folder(frames)
    counts = Counter(each.suffix.lower() for each in files)

    # Pictures and texts beside as many clouds are their camera images and labels.
    def rank(suffix: str) -> tuple[bool, bool, int]:
        is_common = 10 * counts[suffix] > max(counts.values())
        return is_common, suffix not in (*_PICTURES, ".txt", ".csv"), counts[suffix]

    suffix = max(counts, key=rank)
    chosen = [each for each in files if each.suffix.lower() == suffix]
    # A file such as map.pcd among numbered ones is no frame.
    numbered = [each for each in chosen if re.search(r"\d", each.stem)]
    chosen = numbered if 2 * len(numbered) > len(chosen) else chosen
    kept = set(chosen)
    return chosen, [each for each in files if each not in kept]


def _existing(paths: Iterable[Path]) -> Path | None:
    return next((each for each in paths if os.path.isfile(each)), None)


def _frame_numbers(files: list[Path]) -> Keys | None:
    """The last number in each name, if the names differ in nothing else."""
    found = [re.fullmatch(r"(.*?)(\d{1,18})(\D*)", each.stem) for each in files]
    matches = [each for each in found if each]
    if len(matches) < len(files) or len({each.group(1, 3) for each in matches}) > 1:
        return None
    numbers = np.array([int(each[2]) for each in matches], np.int64)
    return numbers if (np.diff(numbers) > 0).all() else None


def _times_in_names(names: list[str]) -> Floats | None:
    """Seconds, if each name has its own stamp since 1970, date and time, or decimal number."""
    for parse in (_date_in, _stamp_in, _seconds_in):
        times = {parse(name) for name in names[:2]}
        if None not in times and len(times) == len(names[:2]):
            found = [each for each in map(parse, names) if each is not None]
            if len(set(found)) == len(names):
                return np.array(found)
    return None


def _date_in(name: str) -> float | None:
    if not (match := _DATE.search(name)):
        return None
    try:
        date = np.datetime64("{}-{}-{}T{}:{}:{}".format(*match.groups()), "s")
    except ValueError:
        return None
    return int(date.astype(np.int64)) + float(f"0.{match[7]}")


def _stamp_in(name: str) -> float | None:
    if not (found := _STAMP.findall(name)):
        return None
    whole, mark, part = found[-1]
    seconds = float(in_seconds(np.array([float(whole)]))[0])
    if not 3e8 < seconds < 4e9:
        return None
    if len(whole) > 10 or not part:
        return seconds
    # Behind another mark than a point, nanoseconds may lack their leading zeros.
    return seconds + (float(f"0.{part}") if mark == "." or len(part) in (3, 6) else int(part) / 1e9)


def _seconds_in(name: str) -> float | None:
    return float(found[-1]) if (found := _SECONDS.findall(name)) else None
