"""Turns the files, the folder or the project that the user opens into a document."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from workbench import formats
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.machine import free_memory
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.document.document import (
    MOST_POINTS,
    Document,
    Edits,
    SourceFile,
    State,
    UndoHistory,
    fingerprinted,
    with_fields_spilled,
)
from workbench.document.frames import FrameDocument, frame_of_a_drive
from workbench.document.project import Revision, is_project, load_project, project_for, revision_of
from workbench.document.track_project import holds_recording, load_tracks
from workbench.document.tracks import TrackEdits
from workbench.formats import ReadOptions
from workbench.formats.common.files import failures_of
from workbench.formats.depth import NoDepthError
from workbench.formats.streaming import SAMPLE_POINTS, streamed_count
from workbench.pipeline.auto import suited_presets
from workbench.pipeline.recipe import AutoRecipe, Recipe
from workbench.pipeline.recipe_file import load_recipe
from workbench.pipeline.result import Result
from workbench.sequences.folders import FolderSequence
from workbench.sequences.opening import is_sequence, read_sequence
from workbench.sequences.sequence import CloudSequence

_BYTES_PER_POINT = 120
"""What the window needs to show a cloud, to run a preset or DBSCAN, and to list the clusters."""


class Request(NamedTuple):
    paths: Sequence[Path]
    """Files that make one cloud, or one project, recording or folder."""
    options: ReadOptions = ReadOptions()
    sequence: Sequence[Path] = ()
    """The files of the folder that is being stepped through."""
    is_step: bool = False
    """Whether it comes from Page Up or Page Down, which keep the camera and the colouring."""
    keep_recipe: bool = False
    project_folders: Sequence[Path] = ()
    """Where to look for a project of the scan, which is then opened in its place."""
    relocated: Sequence[Path] = ()
    """The new paths of a project's scan, if it has moved."""
    accept_changed: bool = False
    is_recovery: bool = False
    """Whether the project is a copy of unsaved corrections."""
    given: PointCloud | Result | CloudSequence | None = None
    """What a Python script shows, in place of files."""
    as_recording: bool | None = None
    """Whether a folder's files are frames or separate scans. With None, they decide it."""
    changes_setup_of: Sequence[SourceFile] | None = None
    """The open scan's files, if only its set-up is to change. Its corrections then last."""
    recipe: Recipe | None = None
    """The settings to start with, in place of `auto`'s or the file's."""

    @property
    def name(self) -> str:
        if self.given is not None:
            return "the cloud"
        return self.paths[0].name if len(self.paths) == 1 else counted(len(self.paths), "file")

    @property
    def is_project(self) -> bool:
        return len(self.paths) == 1 and is_project(self.paths[0])


class Loaded(NamedTuple):
    request: Request
    document: Document
    states: Sequence[State] = ()
    """The undo states, if a project was opened."""
    camera: Mapping[str, Any] | None = None
    stored: Result | None = None
    """The clusters that came with one of our exports, or from Python."""
    classes: Mapping[str, str] | None = None
    """The list of classes, if a project was opened."""
    project: Path | None = None
    revision: Revision | None = None
    """The revision that the project file had when it was read."""
    problem: str = ""
    """Why the scan's project was not opened."""


def load(request: Request, work: Work) -> Loaded:
    if request.changes_setup_of is not None:
        loaded = load(request._replace(changes_setup_of=None), work)
        is_same_scan = list(loaded.document.files) == list(request.changes_setup_of)
        return loaded._replace(request=request) if is_same_scan else loaded
    if isinstance(given := request.given, CloudSequence):
        if request.options != given.options:
            raise WorkbenchError("These frames come from a script, so give their options there")
        return _load_recording(request, given, work)
    if given is not None:
        cloud = given.cloud if isinstance(given, Result) else given
        document = Document(cloud.with_setup(**request.options.setup_values()), (), request.options)
        if not isinstance(given, Result):
            return _loaded(request, document)
        return Loaded(request, document, stored=replace(given, cloud=document.cloud).stripped())
    if request.is_project:
        return _load_project(request, request.paths[0], work)
    path = request.paths[0]
    if len(request.paths) == 1 and (os.path.isdir(path) or formats.is_recording(path)):
        return _load_many(request, work)
    problem = ""
    if project := project_for([path], request.project_folders):
        try:
            return _load_project(request, project, work)
        except WorkbenchError as error:
            problem = str(error)
    request = _within_memory(request)
    cloud, options = _read(request, work)
    cloud = with_fields_spilled(cloud, work)
    with failures_of("read", request.paths[0]):
        document = Document(cloud, [fingerprinted(path) for path in request.paths], options)
    return _loaded(request, document)._replace(problem=problem)


def _load_many(request: Request, work: Work) -> Loaded:
    """Open a bag or a drive's folder as a recording, and any other folder at its first file."""
    folder, wanted = request.paths[0], request.as_recording
    if wanted or formats.is_recording(folder):
        return _load_recording(request, read_sequence(folder, work, **dict(request.options)), work)
    if wanted is None and is_sequence(folder):
        sequence = read_sequence(folder, work, **dict(request.options))
        assert isinstance(sequence, FolderSequence)
        folder = sequence.files[0].parent
        has_projects = project_for(sequence.files, {folder, *request.project_folders})
        if not has_projects and (frame := frame_of_a_drive(sequence, work)):
            return Loaded(request, frame)
    files, folders = formats.list_folder(folder), [*{folder, *request.project_folders}]
    return load(request._replace(paths=files[:1], sequence=files, project_folders=folders), work)


def _load_recording(request: Request, sequence: CloudSequence, work: Work) -> Loaded:
    return Loaded(request, FrameDocument(sequence, *sequence.typical_frame(work)))


def _read(request: Request, work: Work) -> tuple[PointCloud, ReadOptions]:
    """A folder of depth images often holds their colour images too, which open as pictures."""
    options = request.options
    try:
        return formats.read(request.paths, work, **dict(options)), options
    except NoDepthError:
        if not request.is_step:
            raise
    options = options.replace(intrinsics=None, depth_scale=None)
    return formats.read(request.paths, work, **dict(options)), options


def _within_memory(request: Request) -> Request:
    """Of a survey that is too large to work on, a sample of its largest file is read."""
    counts = [streamed_count(path) for path in request.paths]
    if request.options.central_points or not all(counts) or sum(counts) <= SAMPLE_POINTS:
        return request
    if sum(counts) <= min(free_memory() // _BYTES_PER_POINT, MOST_POINTS):
        return request
    return request._replace(
        paths=[request.paths[counts.index(max(counts))]],
        options=request.options.replace(central_points=SAMPLE_POINTS),
        sequence=request.paths if len(counts) > 1 else request.sequence,
    )


def _loaded(request: Request, document: Document) -> Loaded:
    cloud, clusters = document.cloud, formats.stored_result(document.cloud)
    stored = Result(cloud, clusters).stripped() if clusters else None
    return Loaded(request, document, stored=stored)


def _load_project(request: Request, path: Path, work: Work) -> Loaded:
    revision = revision_of(path)
    if holds_recording(path):
        moved = next(iter(request.relocated), None)
        tracks, number, camera, classes = load_tracks(path, work, moved, request.accept_changed)
        sequence, changes = tracks.run.sequence, tracks.corrections
        cloud = sequence.read(number, work).with_known_setup(sequence.typical_frame(work)[1].setup)
        frame = FrameDocument(sequence, number, cloud)
        states = [
            State.of(TrackEdits(tracks.run, changes[:done]), "Correction")
            for done in range(len(changes) + 1)
        ]
        return Loaded(request, frame, states, camera, None, classes, path, revision)
    document, states, camera, classes = load_project(
        path, request.relocated, request.accept_changed, work
    )
    view = None if request.is_step else camera
    return Loaded(request, document, states, view, classes=classes, project=path, revision=revision)


def opening_history(loaded: Loaded, before: UndoHistory) -> UndoHistory:
    """Start with `auto`, or on a scan of no known kind with the algorithm the user chose."""
    request, unit = loaded.request, loaded.document.cloud.setup.unit
    if request.recipe and not loaded.states:
        if isinstance(loaded.document, FrameDocument):
            return UndoHistory([State.of(TrackEdits.of(loaded.document.sequence, request.recipe))])
        return UndoHistory([State(request.recipe)])
    presets = [load_recipe(name).in_unit(unit) for name in suited_presets(loaded.document.cloud)]
    if loaded.states:
        saved = loaded.states[-1].recipe
        chosen = saved if saved in presets and not request.keep_recipe else None
        states = [*loaded.states]
        if request.recipe:
            states.append(states[-1].rerun(request.recipe, "Change Settings"))
        return UndoHistory(states, not request.is_recovery, chosen)
    recipe, chosen = before.current.recipe, None
    if request.keep_recipe:
        recipe = recipe.in_unit(unit)
    elif presets or not before.has_own_recipe or before.had_stages_with(type(recipe.algorithm)):
        recipe = AutoRecipe()
    else:
        recipe = Recipe(recipe.algorithm.for_another_cloud()).in_unit(unit)
    if isinstance(document := loaded.document, FrameDocument):
        tracks = TrackEdits.of(document.sequence, recipe)
        if request.changes_setup_of is not None and before.current.tracks:
            tracks = before.current.tracks.again(recipe, sequence=document.sequence)
        return UndoHistory([State.of(tracks)], not tracks.are_by_hand)
    if loaded.stored and isinstance(recipe, AutoRecipe):
        # No run follows that would make the choice, and a project needs a recipe to store.
        recipe = chosen = presets[0] if presets else Recipe().in_unit(unit)
    if request.changes_setup_of is not None and before.current.is_corrected:
        state = _with_another_setup(before.current, loaded, recipe)
        return UndoHistory([state], before.unsaved is None, chosen)
    if loaded.stored and loaded.stored.is_from_run:
        recipe = loaded.stored.recipe
    state = State.of(Edits(loaded.stored, recipe)) if loaded.stored else State(recipe)
    return UndoHistory([state], chosen=chosen)


def _with_another_setup(state: State, loaded: Loaded, recipe: Recipe) -> State:
    """Clusters that came with the file or from a script stay, since no run would give them."""
    edits, stored = state.edits, loaded.stored
    if edits and stored and not state.needs_run and np.array_equal(edits.base.ids, stored.ids):
        return State.of(Edits(stored, recipe, edits.corrections))
    return state.rerun(recipe, "")
