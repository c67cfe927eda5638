"""Writes the tracked frames of a recording into a folder, and protects what is there."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator

from workbench.core.errors import WorkbenchError
from workbench.core.parameters import ParameterError, parameter
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.formats import WriteOptions, kitti
from workbench.formats.boxes import BoxOptions, Camera
from workbench.formats.common.files import failures_of, is_same_file, saving, temporary_path
from workbench.formats.poses import read_calibration
from workbench.formats.writing import require_replaceable
from workbench.segmentation.model import TRACK
from workbench.sequences.folders import FolderSequence
from workbench.sequences.frame_writers import (
    Clouds,
    FrameTable,
    FrameWriter,
    KittiBoxes,
    Labels,
    OpenPCDetBoxes,
    Sweeps,
)
from workbench.sequences.sequence import CloudSequence
from workbench.sequences.tracking.model import TrackedFrame

TABLE = "tracks.csv"
_RENUMBERED = (
    "A .label file holds instances up to 65,535, so later tracks reuse those of ended ones. "
    "The table's column instance gives them."
)

_Format = Literal["label", "ply", "pcd", "las", "laz", "csv", "tsv", "txt", "xyz", "npy", "none"]


def _as_word(given: object) -> object:
    return given.lower().removeprefix(".") if isinstance(given, str) else given


class TrackExport(BoxOptions):
    """What is written for each frame."""

    format: Annotated[_Format, BeforeValidator(_as_word)] = parameter(
        "label",
        "SemanticKITTI's labels, a cloud format that gets each point's track, or none",
        title="Points",
    )
    sweeps: bool = parameter(
        True,
        "Write the points that SemanticKITTI's labels and OpenPCDet's boxes refer to",
        title="With the sweeps",
    )
    boxes: Annotated[Literal["none", "openpcdet", "kitti"], BeforeValidator(_as_word)] = parameter(
        "none", "OpenPCDet's custom data, or KITTI's tracking labels, which need a calibration"
    )


@dataclass(frozen=True)
class TrackReport:
    frames: int
    tracks: int
    written: list[Path]
    """In the name of a file for each frame, * stands for the frame."""
    notice: str = ""

    def __str__(self) -> str:
        return f"{counted(self.frames, 'frame')}, {counted(self.tracks, 'track')}"


class ExportExistsError(WorkbenchError):
    """Files would be replaced, which `force` allows."""


def export_tracks(
    sequence: CloudSequence,
    frames: Iterable[TrackedFrame],
    folder: Path | None,
    options: TrackExport,
    work: Work,
    *,
    table: Path | None = None,
    calibration: Path | None = None,
    writing: WriteOptions | None = None,
    force: bool = False,
    inputs: Sequence[Path] = (),
) -> TrackReport:
    """Write one frame at a time. No file appears or changes until all frames are written.

    The paths are checked before the first frame is asked for. The recording, its ground truth and
    the other `inputs` are never replaced. The table is `TABLE` in the folder unless it is named.
    Progress is reported by whatever makes the frames.
    """
    if folder is None and options.boxes != "none":
        raise ParameterError("boxes", "needs a folder as the output")
    writers = _writers(sequence, folder, options, calibration, writing) if folder else []
    table = table or (folder and folder / TABLE)
    if table and table.suffix.lower() not in (".csv", ".json"):
        raise ParameterError("table", "should be a .csv or .json file")
    names = [sequence.name(index) for index in range(len(sequence))]
    written = [(folder or Path()) / n for each in writers for n in (*each.patterns, *each.files)]
    outputs = _output_files(folder or Path(), writers, names, table)
    _check_free(outputs, sequence, [*inputs, *filter(None, [calibration])], force)
    labels = next((each for each in writers if isinstance(each, Labels)), None)
    tracks: set[int] = set()
    with ExitStack() as stack:
        draft = stack.enter_context(_drafting(folder, writers)) if folder else Path()
        if table:
            with failures_of("write", table):
                require_replaceable(table)
                rows = FrameTable(stack.enter_context(tempfile.TemporaryFile(dir=table.parent)))

        def add(frame: TrackedFrame) -> None:
            name, clusters = names[frame.number], frame.result.segmentation
            tracks.update(clusters.column(TRACK)[clusters.ranking.ids].tolist())
            with failures_of("write frame", Path(name)):
                for writer in writers:
                    writer.add(draft, name, frame, Work(work.threads))
                if table:
                    rows.add(name, frame, {"instance": labels.instances} if labels else {})

        count = _in_background(add, frames, work)
        with failures_of("write in", folder or Path()):
            for writer in writers:
                writer.finish(draft)
        if table:
            with saving(table) as file:
                rows.save(file, table.suffix.lower() == ".json", work)
    notice = _RENUMBERED if labels and labels.has_renumbered else ""
    return TrackReport(count, len(tracks), written + ([table] if table else []), notice)


def _in_background(
    write: Callable[[TrackedFrame], None], frames: Iterable[TrackedFrame], work: Work
) -> int:
    """Write each frame while the next is tracked. Returns the number of frames."""
    count, pending = 0, None
    with ThreadPoolExecutor(1, thread_name_prefix="workbench-export") as pool:
        for frame in frames:
            work.check()
            if pending:
                pending.result()
            count, pending = count + 1, pool.submit(write, frame)
    if pending:
        pending.result()
    return count


def _writers(
    sequence: CloudSequence,
    folder: Path,
    options: TrackExport,
    calibration_file: Path | None,
    writing: WriteOptions | None,
) -> list[FrameWriter]:
    if writing and writing.per_cluster:
        raise ParameterError("per_cluster", "cannot be used for a sequence")
    calibration = read_calibration(calibration_file) if calibration_file else sequence.calibration
    scans, writers = _scans(sequence), list[FrameWriter]()
    if is_same_file(folder, scans[0].parent) and isinstance(sequence, FolderSequence):
        raise WorkbenchError(f"{folder} holds the frames; choose another folder for the output")
    if options.format == "label":
        # Labels may be added to a KITTI sequence's own folder, where the sweeps are already.
        is_there = is_same_file(scans[0], folder / "velodyne" / f"{sequence.name(0)}.bin")
        writers += [Labels(), *[Sweeps(calibration)] * (options.sweeps and not is_there)]
    elif options.format != "none":
        writers.append(Clouds(f".{options.format}", writing or WriteOptions()))
    if options.boxes == "openpcdet":
        writers.append(OpenPCDetBoxes(options, options.sweeps))
    elif options.boxes == "kitti":
        writers.append(KittiBoxes(sequence, Camera.of(calibration, options), options))
    if any(isinstance(each, Sweeps) for each in writers) and isinstance(sequence, FolderSequence):
        homes = (folder / name for name in ("velodyne", "velodyne_points/data", "data"))
        if any(is_same_file(each, scans[0].parent) for each in homes):
            raise WorkbenchError(f"{folder} is the recording; choose another folder for the output")
    return writers


def _scans(sequence: CloudSequence) -> list[Path]:
    return sequence.files if isinstance(sequence, FolderSequence) else [sequence.path]


def _output_files(
    folder: Path, writers: list[FrameWriter], names: list[str], table: Path | None
) -> list[Path]:
    """Files of other frames are refused, since readers would take them for part of this export."""
    outputs = [folder / name for each in writers for name in each.files]
    for pattern in (pattern for each in writers for pattern in each.patterns):
        own = [folder / pattern.replace("*", name) for name in names]
        with failures_of("write in", folder):
            if others := {*folder.glob(pattern)} - {*own, table}:
                other = min(others).relative_to(folder)
                raise WorkbenchError(f"{other} is no frame of this recording; choose a new folder")
        outputs = own + outputs
    return outputs + ([table] if table else [])


def _check_free(
    outputs: list[Path], sequence: CloudSequence, more: list[Path], force: bool
) -> None:
    scans = _scans(sequence)
    if len({os.path.normpath(each) for each in outputs}) < len(outputs):
        raise WorkbenchError("two outputs have the same name")
    scan_named = {each.stem: each for each in scans}
    for output in outputs:
        if output.suffix == ".label" and output.stem in scan_named:
            kitti.protect_truth(output, [scan_named[output.stem]])
    existing = [each for each in outputs if os.path.exists(each)]
    inputs = {_identity(each) for each in (*scans, *more) if os.path.exists(each)}
    for output in existing:
        if _identity(output) in inputs:
            raise WorkbenchError(f"{output} is the input; choose another name for the output")
        with failures_of("write", output):
            require_replaceable(output)
    if existing and not force:
        raise ExportExistsError(f"{existing[0]} exists; add --force to replace it")


def _identity(path: Path) -> tuple[int, int]:
    state = path.stat()
    return state.st_dev, state.st_ino


@contextmanager
def _drafting(folder: Path, writers: list[FrameWriter]) -> Iterator[Path]:
    """A hidden folder, whose files move into `folder` if the block ends without an error."""
    draft, is_new = temporary_path(folder / "export"), not os.path.exists(folder)
    try:
        with failures_of("write in", folder):
            if folder.is_file():
                raise WorkbenchError("it is a file, not a folder")
            draft.mkdir(parents=True)
            for name in (name for each in writers for name in (*each.patterns, *each.files)):
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with failures_of("write in", folder):
            _move_into(folder, draft)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            if is_new:
                folder.rmdir()


def _move_into(folder: Path, draft: Path) -> None:
    for each in list(draft.iterdir()):
        if each.is_dir() and (folder / each.name).is_dir():
            _move_into(folder / each.name, each)
        else:
            shutil.move(each, folder / each.name)
