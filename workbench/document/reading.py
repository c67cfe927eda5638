"""Turns what the user opens, be it files, a folder or a project, into a document."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from workbench import formats
from workbench.analysis.likeness import preset_for
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.document import project
from workbench.document.document import Document, fingerprinted
from workbench.document.outcome import Base
from workbench.document.state import State, base_of_export
from workbench.document.undo import UndoHistory
from workbench.formats import ReadOptions
from workbench.formats.common.failures import failures_of
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.recipe_file import load_recipe


class Request(NamedTuple):
    paths: Sequence[Path]
    """Files that make one cloud, or one project."""
    options: ReadOptions = ReadOptions()
    sequence: Sequence[Path] = ()
    """The files of the folder that is being stepped through."""
    keep_settings: bool = False
    relocated: Sequence[Path] = ()
    """Where a project's scan is now."""
    accept_changed: bool = False
    is_recovery: bool = False
    """Whether the project is a copy of unsaved corrections."""

    @property
    def name(self) -> str:
        return self.paths[0].name if len(self.paths) == 1 else counted(len(self.paths), "file")

    @property
    def is_project(self) -> bool:
        return len(self.paths) == 1 and self.paths[0].suffix.lower() == project.SUFFIX


class Loaded(NamedTuple):
    request: Request
    document: Document
    states: Sequence[State] = ()
    """A project's."""
    camera: Mapping[str, Any] | None = None
    stored: Base | None = None
    """The clusters that one of our exports came with."""
    preset: str | None = None
    """The one that the cloud looks like."""


def load(request: Request, work: Work) -> Loaded:
    if request.is_project:
        saved = project.load_project(
            request.paths[0], request.relocated, request.accept_changed, work
        )
        return Loaded(request, *saved)
    cloud = formats.read(request.paths, work, **dict(request.options))
    with failures_of("read", request.paths[0]):
        document = Document(cloud, [fingerprinted(path) for path in request.paths], request.options)
    stored = formats.stored_labels(cloud)
    base = base_of_export(cloud, stored) if stored else None
    return Loaded(request, document, stored=base, preset=preset_for(cloud))


def opening_history(loaded: Loaded, before: Recipe) -> UndoHistory:
    """Another scan starts from its preset or else plainly, with the algorithm chosen `before`."""
    request, unit = loaded.request, loaded.document.cloud.source.unit
    if loaded.states:
        return UndoHistory(loaded.states, is_saved=not request.is_recovery)
    if request.keep_settings:
        recipe = before
    elif loaded.preset:
        recipe = load_recipe(loaded.preset)
    else:
        recipe = Recipe(None if before.stages else before.algorithm.for_another_cloud())
    return UndoHistory([State(recipe.in_unit(unit), base=loaded.stored)])
