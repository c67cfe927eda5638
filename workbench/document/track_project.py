"""Projects of recordings. They hold every tracked frame, so they do not depend on the tracker."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from workbench.core.arrays import Indices
from workbench.core.work import Work
from workbench.document.project import (
    DAMAGED,
    RECORDING,
    VERSION,
    Classes,
    SourceError,
    read_table,
    require,
    within,
    write_array,
    writing_project,
)
from workbench.document.tracks import TrackEdits, TrackRun
from workbench.formats.common.files import failures_of, library_errors, relative_path
from workbench.pipeline.recipe import AutoRecipe, Recipe
from workbench.pipeline.recipe_file import recipe_from, table_of
from workbench.sequences.corrections import Entry, FrameEdit, TrackCorrection, TrackNumbers
from workbench.sequences.opening import read_sequence
from workbench.sequences.sequence import CloudSequence
from workbench.sequences.storage import FrameFile
from workbench.sequences.tracking.model import Tracking

_KINDS = {kind.__name__: kind for kind in get_args(TrackCorrection)}


class _Recording(BaseModel):
    path: str
    """The path relative to the project's folder, with forward slashes."""
    is_folder: bool
    frames: int
    checksum: int
    """The CRC-32 of the first frame's coordinates, as float32."""


class _Run(BaseModel):
    recipe: dict[str, Any]
    tracking: dict[str, Any]
    frames: int = Field(ge=0)
    """The number of frames that had been tracked."""
    tracks: int = Field(ge=0)
    """All track numbers are below this."""
    entries: dict[int, dict[str, Any]] | None
    """What was entered before this run, by track. None if it has inherited no work."""
    corrections: list[dict[str, Any]]


class _Index(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)

    version: int
    recording: _Recording
    read_options: dict[str, Any]
    runs: list[_Run] = Field(min_length=1)
    """The current run is the last. Until it is complete, earlier ones hold the user's work."""
    frame: int = Field(ge=0)
    classes: Classes
    camera: dict[str, Any]


class TrackProject(NamedTuple):
    tracks: TrackEdits
    frame: int
    """The frame that was on show."""
    camera: Mapping[str, Any]
    classes: Mapping[str, str]


def holds_recording(path: Path) -> bool:
    with failures_of("open", path), library_errors(DAMAGED), zipfile.ZipFile(path) as archive:
        return RECORDING in read_table(archive)


def save_tracks(path: Path, project: TrackProject, work: Work) -> None:
    sequence, chain = project.tracks.run.sequence, list(_chain(project.tracks))[::-1]
    stored = [edits.run.stored[:] for edits in chain]  # More frames may come meanwhile.
    runs = [
        _Run(
            recipe=table_of(edits.run.recipe),
            tracking=edits.run.tracking.model_dump(),
            frames=len(places),
            tracks=edits.run.numbers.count,
            entries=_plain_entries(edits.run),
            corrections=[_plain(each) for each in edits.corrections],
        )
        for edits, places in zip(chain, stored, strict=True)
    ]
    index = _Index(
        version=VERSION,
        recording=_Recording(
            path=relative_path(sequence.path.absolute(), path.resolve().parent).as_posix(),
            is_folder=sequence.path.is_dir(),
            frames=len(sequence),
            checksum=_checksum(sequence, Work()),
        ),
        read_options=sequence.options.model_dump(exclude_defaults=True),
        runs=runs,
        frame=project.frame,
        classes=dict(project.classes),
        camera=dict(project.camera),
    )
    with writing_project(path, index) as archive:
        for run, (edits, places) in enumerate(zip(chain, stored, strict=True)):
            for number, place in enumerate(places):
                work.report((run + number / len(places)) / len(chain))
                data = edits.run.file.read(place)
                archive.writestr(f"run_{run}/frame_{number}.npz", data, zipfile.ZIP_STORED)
            for number, each in enumerate(edits.corrections):
                if isinstance(each, FrameEdit):
                    write_array(archive, f"run_{run}/change_{number}_rows", each.rows)
                    write_array(archive, f"run_{run}/change_{number}_ids", each.ids)


def load_tracks(
    path: Path, work: Work, relocated: Path | None = None, accept_changed: bool = False
) -> TrackProject:
    """`relocated` is where the recording is now, if it has moved."""
    with failures_of("open", path), library_errors(DAMAGED), zipfile.ZipFile(path) as archive:
        table = read_table(archive)
        require(RECORDING in table, "it holds one scan, and no recording")
        index = _Index.model_validate(table)
        source = relocated or Path(os.path.normpath(path.resolve().parent / index.recording.path))
        sequence = _sequence(source, index, accept_changed, work)
        file, edits = FrameFile(), None
        for place, saved in enumerate(index.runs):
            entries = TypeAdapter(dict[int, Entry] | None).validate_python(saved.entries)
            recipe, tracking = recipe_from(saved.recipe), Tracking(**saved.tracking)
            run = TrackRun(sequence, file, recipe, tracking, edits, entries)
            run.numbers = TrackNumbers(run.entries, saved.tracks)
            for number in range(min(saved.frames, len(sequence))):
                work.report((place + number / saved.frames) / len(index.runs))
                run.add(archive.read(f"run_{place}/frame_{number}.npz"))
            corrections = (
                _correction(each, archive, f"run_{place}/change_{number}", run)
                for number, each in enumerate(saved.corrections)
            )
            edits = TrackEdits(run, tuple(corrections))
    assert edits is not None
    return TrackProject(edits, min(index.frame, len(sequence) - 1), index.camera, index.classes)


def saved_tracks(path: Path, recipe: Recipe, options: Mapping[str, Any], work: Work) -> TrackEdits:
    """A project's tracks. Other settings than its own make a new run that keeps the corrections."""
    tracks = load_tracks(path, work).tracks
    run = tracks.run
    recipe = run.recipe if isinstance(recipe, AutoRecipe) else recipe
    tracking = run.tracking.replace(**options)
    is_same = recipe.in_unit(run.recipe.unit) == run.recipe and tracking == run.tracking
    return tracks if is_same else tracks.again(recipe, tracking)


def _chain(edits: TrackEdits | None) -> Iterator[TrackEdits]:
    while edits is not None:
        is_complete = edits.run.is_complete
        yield edits
        edits = None if is_complete else edits.run.earlier


def _plain_entries(run: TrackRun) -> dict[int, dict[str, Any]] | None:
    entries = {track: entry._asdict() for track, entry in run.entries.items()}
    return entries if run.keeps_work else None


def _plain(correction: TrackCorrection) -> dict[str, Any]:
    values = {n: v for n, v in correction._asdict().items() if not isinstance(v, np.ndarray)}
    return {"kind": type(correction).__name__, **values}


def _correction(
    saved: dict[str, Any], archive: zipfile.ZipFile, name: str, run: TrackRun
) -> TrackCorrection:
    def array(part: str, least: int, beyond: int) -> Indices:
        with archive.open(f"{name}_{part}.npy") as member:
            return within(part, np.lib.format.read_array(member, allow_pickle=False), least, beyond)

    values = dict(saved)
    kind = _KINDS[values.pop("kind")]
    if kind is not FrameEdit:
        correction: TrackCorrection = TypeAdapter(kind).validate_python(values)
        return correction
    frame, tracks = int(values["frame"]), tuple(map(int, values["tracks"]))
    count = len(run.frame(frame).clusters.ids) if frame < run.done else 2**31
    rows, ids = array("rows", 0, count), array("ids", -3, 2**31)
    require(len(ids) in (1, len(rows)), "ids has the wrong shape")
    return FrameEdit(frame, rows, ids, tracks)


def _sequence(path: Path, index: _Index, accept_changed: bool, work: Work) -> CloudSequence:
    saved = index.recording
    if not path.exists():
        raise SourceError(f"its recording is no longer at {path}", False, saved.is_folder)
    sequence = read_sequence(path, work, **index.read_options)
    if not accept_changed and (len(sequence), _checksum(sequence, work)) != (
        saved.frames,
        saved.checksum,
    ):
        text = f"{path.name} is not the same as when the project was saved"
        raise SourceError(text, True, saved.is_folder)
    return sequence


def _checksum(sequence: CloudSequence, work: Work) -> int:
    return zlib.crc32(np.nan_to_num(sequence.read(0, work).xyz).astype("<f4").tobytes())
