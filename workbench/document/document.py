"""The cloud that is open in the window, and the history of what the user has done with it."""

import hashlib
import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.core.arrays import Indices, Labels
from workbench.core.cloud import PointCloud
from workbench.core.spill import LARGE_CLOUD, spilled
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.document.tracks import TrackEdits
from workbench.formats import ReadOptions
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.recipe import AutoRecipe, Recipe
from workbench.pipeline.result import Result
from workbench.segmentation.colors import NO_SWATCH
from workbench.segmentation.corrections import Correction, corrected
from workbench.segmentation.model import SWATCH, Segmentation, padded

MOST_POINTS = 1 << 27
"""The view has 27 bits for the row of a point."""


class SourceFile(NamedTuple):
    path: Path
    sha256: str


def fingerprinted(path: Path) -> SourceFile:
    with path.open("rb") as file:
        return SourceFile(path.absolute(), hashlib.file_digest(file, "sha256").hexdigest())


def with_fields_spilled(cloud: PointCloud, work: Work) -> PointCloud:
    """A large scan's fields, such as the GPS time, are seldom read before it is exported."""
    if len(cloud) < LARGE_CLOUD:
        return cloud
    return cloud.with_attributes({n: spilled(each, work) for n, each in cloud.attributes.items()})


@dataclass(frozen=True, eq=False)
class Edits:
    """Clusters that are kept as arrays, and the corrections to them."""

    base: Result
    recipe: Recipe
    """The recipe as the user set it, before its automatic values were chosen."""
    corrections: tuple[Correction, ...] = ()

    @property
    def are_by_hand(self) -> bool:
        """Whether there are corrections, names or classes that a new run must keep."""
        return bool(self.corrections) or self.base.segmentation.is_by_hand

    def add_to(self, other: "Edits") -> bool:
        """Whether these are the other's corrections and then some more."""
        is_longer = self.base is other.base and len(self.corrections) > len(other.corrections)
        return is_longer and all(map(operator.is_, self.corrections, other.corrections))


@dataclass(frozen=True, eq=False)
class State:
    """Everything that one undo step restores."""

    recipe: Recipe
    title: str = ""
    """The name of the step that led here. The menu shows it after "Undo"."""
    edits: Edits | None = None
    needs_run: bool = True
    """If true, the recipe runs and any edits are carried over. If false, the edits are shown."""
    tracks: TrackEdits | None = None
    """A recording has these in place of `edits`."""

    @classmethod
    def of(cls, edits: Edits | TrackEdits, title: str = "") -> "State":
        if isinstance(edits, TrackEdits):
            return cls(edits.run.recipe, title, needs_run=not edits.corrections, tracks=edits)
        return cls(edits.recipe, title, edits, needs_run=False)

    @property
    def work(self) -> Edits | TrackEdits | None:
        """What a project stores."""
        return self.edits or self.tracks

    @property
    def is_corrected(self) -> bool:
        return self.work is not None and self.work.are_by_hand

    def rerun(self, recipe: Recipe, title: str) -> "State":
        if self.tracks:
            return State.of(self.tracks.again(recipe), title)
        return State(recipe, title, self.edits if self.is_corrected else None)


class Document:
    def __init__(
        self,
        cloud: PointCloud,
        files: Sequence[SourceFile] = (),
        options: ReadOptions | None = None,
    ) -> None:
        """`files` and `options` record what the cloud was read from, and how."""
        self.cloud, self.files, self.options = cloud, files, options or ReadOptions()
        self.pipeline = Pipeline(cloud, saves_memory=len(cloud) >= LARGE_CLOUD)
        self.last_colors: tuple[Labels, Indices] | None = None
        """The ids and swatches of the latest result, from which the next one inherits colours."""
        self._corrected: tuple[Edits, Result] | None = None

    @property
    def name(self) -> str:
        if len(self.files) == 1:
            return self.files[0].path.name + " (sample)" * bool(self.cloud.source.sampled_from)
        return counted(len(self.files), "file") if self.files else "From Python"

    @property
    def stem(self) -> str:
        """The stem from which the names of exports are made."""
        stem = self.files[0].path.stem if self.files else "cloud"
        return stem + "_sample" * bool(self.cloud.source.sampled_from)

    def corrected(self, edits: Edits, work: Work) -> Result:
        """Apply the corrections.

        The latest result is cached, since the next correction adds to it, and every run during a
        slider drag needs it.
        """
        last = self._corrected
        if last and last[0] is edits:
            return last[1]
        clusters, done = replace(edits.base.segmentation), 0
        if last and edits.add_to(last[0]):
            clusters, done = last[1].segmentation, len(last[0].corrections)
        if edits.corrections:
            clusters = corrected(clusters, edits.corrections[done:], work)
            clusters = clusters.with_column(SWATCH, self.swatches(edits, clusters))
        result = ready_to_show(edits.base.with_clusters(clusters), work)
        self._corrected = edits, result
        return result

    def swatches(self, edits: Edits, clusters: Segmentation) -> Indices:
        """Return the clusters' swatches. A cluster made by a correction keeps the one it had."""
        swatches, last = clusters.column(SWATCH), self._corrected
        if last is None or last[0].base is not edits.base:
            return swatches
        shown = last[1].segmentation.column(SWATCH)
        swatches = padded(swatches, len(shown))
        return np.where(swatches == NO_SWATCH, padded(shown, len(swatches)), swatches)


def ready_to_show(result: Result, work: Work) -> Result:
    """Compute the cached properties on this thread, so that they do not block the GUI thread."""
    for name in "ranking", "rgba", "group_sizes":
        work.check()
        getattr(result.segmentation, name)
    return result


class UndoHistory:
    """One history for corrections and changes of settings."""

    def __init__(
        self, states: Sequence[State], is_saved: bool = True, chosen: Recipe | None = None
    ) -> None:
        """`chosen` is a recipe that was picked for this scan, and not by the user."""
        self._states, self._index = list(states), len(states) - 1
        self._saved = {each.work for each in states} if is_saved else set()
        self._gesture: Hashable = None
        self._chosen = chosen

    @property
    def current(self) -> State:
        return self._states[self._index]

    @property
    def to_undo(self) -> State | None:
        return self.current if self._index > 0 else None

    @property
    def to_redo(self) -> State | None:
        return self._states[self._index + 1] if self._index + 1 < len(self._states) else None

    @property
    def unsaved(self) -> Edits | TrackEdits | None:
        """The current corrections, if no project has them."""
        edits = self.current.work
        return edits if edits and edits.are_by_hand and edits not in self._saved else None

    @property
    def has_own_recipe(self) -> bool:
        """Whether the current settings are the user's, and not those that `auto` chose."""
        return self.current.recipe not in (AutoRecipe(), self._chosen)

    def adopt(self, chosen: Recipe) -> None:
        """Put `auto`'s choice in its place, so that the user sees it and can change it."""
        tracks = self.current.tracks and self.current.tracks.again(chosen)
        self._states[self._index] = replace(self.current, recipe=chosen, tracks=tracks)
        self._chosen = chosen

    def had_stages_with(self, kind: type[Algorithm]) -> bool:
        """Whether this algorithm was used with stages, so its settings may come from a preset."""
        recipes = (state.recipe for state in self._states)
        return any(each.stages and isinstance(each.algorithm, kind) for each in recipes)

    def push(self, state: State, gesture: Hashable = None) -> None:
        """States that come with the same gesture, such as one drag, make one step."""
        is_same_step = gesture is not None and gesture == self._gesture
        self._index += not is_same_step
        self._states[self._index :] = [state]
        self._gesture = gesture

    def retract(self, gesture: Hashable) -> None:
        """Forget the latest step, if this gesture made it."""
        if gesture == self._gesture:
            del self._states[self._index :]
            self.move(-1)

    def move(self, steps: int) -> None:
        self._index, self._gesture = self._index + steps, None

    def mark_saved(self, edits: Edits | TrackEdits | None) -> None:
        self._saved.add(edits)

    def forget_saves(self) -> None:
        """Mark all corrections as unsaved, because their project has been overwritten."""
        self._saved.clear()
