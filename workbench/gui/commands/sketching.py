"""The blank canvas. Each change of its points opens them as a new cloud, in the same history."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QMessageBox, QWidget

from workbench import formats
from workbench.clustering.dbscan import DBSCAN
from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError
from workbench.core.labels import NOISE
from workbench.core.work import Work
from workbench.document.document import Edits, State, UndoHistory
from workbench.document.drawing import Drawing
from workbench.document.reading import Loaded, Request
from workbench.document.sketch import MOST_POINTS, Sketch, SketchDocument, can_paint_on
from workbench.document.tracks import TrackEdits
from workbench.gui.actions import action
from workbench.gui.background.recovery import RecoveryCopy
from workbench.gui.background.writer import BackgroundWriter
from workbench.gui.canvas import Canvas
from workbench.gui.commands.opening import OpenActions
from workbench.gui.commands.projects import ProjectActions
from workbench.gui.controller import Controller
from workbench.gui.dialogs import files as ask
from workbench.gui.panels.banner import Banner
from workbench.gui.panels.brush import Brush
from workbench.gui.view import Camera, Scene
from workbench.pipeline.recipe import Recipe
from workbench.segmentation.colors import rgba

_Button = QMessageBox.StandardButton
_CAMERA = Camera(distance=16.0)
"""It shows about ten units from top to bottom."""
_FIRST_RECIPE = Recipe(DBSCAN(eps=0.35, min_samples=5))
_PATIENCE = 0.15
"""During a stroke, a run may take this many seconds before newer points replace it."""
_KINDS = {"CSV": [".csv"], "PLY": [".ply"], "NumPy": [".npy"]}


class SketchActions(QObject):
    changed = Signal()
    """Emitted when `is_unsaved` may have changed."""

    def __init__(
        self,
        controller: Controller,
        canvas: Canvas,
        banner: Banner,
        writer: BackgroundWriter,
        opener: OpenActions,
        projects: ProjectActions,
        recovery_folder: Path,
    ) -> None:
        super().__init__(controller)
        self._controller, self._canvas, self._banner = controller, canvas, banner
        self._writer, self._opener, self._projects = writer, opener, projects
        self.sketch = self._shown = self._saved = Sketch()
        self._document: SketchDocument | None = None
        self._of_state: WeakKeyDictionary[State, Sketch] = WeakKeyDictionary()
        self._stroke, self._title, self._shown_at = object(), "", 0.0
        self._random = np.random.default_rng()
        tip = "Paint 2D points with the mouse, and watch the clusters follow"
        self.new = action(
            self, "Blank Ca&nvas", lambda: self.before_leaving(self._begin_blank), "Ctrl+N", tip=tip
        )
        self.new.setIconText("Paint on a blank canvas")
        self.resume = action(
            self,
            "Paint on These Points",
            lambda: self.before_leaving(self._resume),
            tip=f"Copy up to {MOST_POINTS:,} 2D points to the canvas",
        )
        self.resume.setEnabled(False)
        self.copier = RecoveryCopy(self, recovery_folder, ".csv", "painted points")
        self.copier.failed.connect(banner.show_failure)
        self.copier.removed.connect(self.offer_recovery)
        self._copied: Sketch | None = None
        self.changed.connect(self._update_copy)
        self._recover = action(
            self, "Recover them", lambda: self.before_leaving(self._recover_orphan)
        )
        self._discard = action(self, "Discard them", self.copier.discard_orphan)
        self.clear = action(self, "Clear", self._clear, tip="Remove all points. Undo restores them")
        self.save = action(self, "Save Painted Points…", self._ask_where, "Ctrl+S")
        self.save.setIconText("Save…")
        self.save.setVisible(False)
        self.brush = Brush(canvas.view, self.clear, self.save)
        self.brush.sprayed.connect(self._spray)
        self.brush.erased.connect(self._erase)
        self.brush.lifted.connect(self._end_stroke)
        controller.cloud_changed.connect(self._on_cloud_changed)
        controller.state_changed.connect(self._follow_history)

    @property
    def is_unsaved(self) -> bool:
        has_changed = self.sketch is not self._saved or self._controller.history.unsaved
        return len(self.sketch) > 0 and bool(has_changed)

    def offer_recovery(self) -> None:
        if self.copier.orphan():
            text = "Some painted points were not saved when the program last stopped."
            self._banner.show_message(text, self._recover, self._discard)

    def before_leaving(self, leave: Callable[[], object]) -> None:
        """Call `leave` once painted points and corrections are saved or given up, if they are."""
        if not self.is_unsaved:
            self._projects.before_leaving(leave)
            return
        buttons = _Button.Save | _Button.Discard | _Button.Cancel
        question = "Save the points that you have painted?"
        answer = QMessageBox.question(self._window(), "Canvas", question, buttons, _Button.Save)
        if answer == _Button.Discard:
            self._mark_saved(self.sketch, self._controller.history.unsaved)
            leave()
        elif answer == _Button.Save:
            self._ask_where(lambda: self.before_leaving(leave))

    def save_to(self, path: Path, then: Callable[[], object] = lambda: None) -> None:
        """The file has the clusters too if they were corrected, since no run would give those."""
        sketch, document, edits = (
            self._shown,
            self._controller.document,
            self._controller.state.edits,
        )

        def write(work: Work) -> None:
            clusters = document.corrected(edits, work).segmentation if edits else None
            formats.write(path, document.cloud, clusters, work)

        def saved() -> None:
            self._mark_saved(sketch, edits)
            then()

        self._writer.write(path, write, saved)

    def _mark_saved(self, sketch: Sketch, edits: Edits | TrackEdits | None) -> None:
        self._saved = sketch
        self._controller.history.mark_saved(edits)
        self.changed.emit()

    def _window(self) -> QWidget:
        return self.brush.window()

    def _ask_where(self, then: Callable[[], object] = lambda: None) -> None:
        if path := ask.target(self._window(), self._opener.usual_folder / "canvas", _KINDS):
            self.save_to(path, then)

    def _update_copy(self) -> None:
        unsaved = self._shown if self.is_unsaved else None
        if unsaved is not self._copied and not self.brush.is_down:
            self._copied, document = unsaved, unsaved and self._document
            self.copier.keep(
                partial(formats.write, self.copier.path, document.cloud, None) if document else None
            )

    def _begin_blank(self) -> None:
        self._begin(Sketch(), _FIRST_RECIPE, _CAMERA)
        self.offer_recovery()

    def _resume(self) -> None:
        self._saved = Sketch.of(self._controller.document.cloud)
        camera = replace(self._canvas.view.camera, azimuth=-90.0, elevation=90.0, up_axis="+z")
        self._begin(self._saved, Recipe(self._controller.state.recipe.algorithm), camera)

    def _recover_orphan(self) -> None:
        if path := self.copier.orphan():
            try:
                cloud = formats.read(path)
            except WorkbenchError as error:
                self._banner.show_failure(error, self._discard)
                return
            self._begin(Sketch.of(cloud), _FIRST_RECIPE, _CAMERA)
            self._canvas.view.fit()
            self.copier.adopt(path)

    def _begin(self, sketch: Sketch, recipe: Recipe, camera: Camera) -> None:
        self._opener.reader.cancel()
        self._banner.outdate()
        self._document, self.sketch = None, sketch
        view = self._canvas.view
        view.set_camera(replace(camera, orthographic=view.camera.orthographic))
        self.brush.spray.setChecked(True)
        self._show(UndoHistory([State(recipe)]))
        self._banner.show_message("Hold the left mouse button to paint points.")

    def _spray(self, path: Floats, radius: float, count: int) -> None:
        if len(self.sketch) == MOST_POINTS:
            self._banner.show_message(f"The canvas holds at most {MOST_POINTS:,} points.")
        self._paint(self.sketch.sprayed(path, radius, count, self._random), "Spray")

    def _erase(self, path: Floats, radius: float) -> None:
        self._paint(self.sketch.erased(path, radius), "Erase")

    def _clear(self) -> None:
        self._paint(self.sketch.cleared(), "Clear")
        self._end_stroke()

    def _paint(self, sketch: Sketch, title: str) -> None:
        self.sketch, self._title = sketch, title
        if not self._controller.is_running or time.monotonic() - self._shown_at > _PATIENCE:
            self._push()

    def _end_stroke(self) -> None:
        self._push()
        self._stroke = object()
        self._update_copy()

    def _push(self) -> None:
        """Corrections are about rows that may have gone, so they stay with the state before."""
        if self.sketch is not self._shown:
            history = self._controller.history
            if history.current.is_corrected:
                self._banner.show_message("Painting drops the corrections. Undo brings them back.")
            history.push(State(history.current.recipe, self._title), self._stroke)
            self._show(history)

    def _follow_history(self) -> None:
        """A state that is new has the points on show, and one that is restored brings its own."""
        if self._document:
            own = self._of_state.setdefault(self._controller.state, self._shown)
            if own is not self._shown:
                self.sketch = own
                self._show(self._controller.history)
            elif len(own) == 0:  # That is no failure here.
                self._controller.drop_runs()

    def _show(self, history: UndoHistory) -> None:
        view, before, document = self._canvas.view, self._document, SketchDocument(self.sketch)
        ids, swatches = np.full(len(self.sketch), NOISE, np.int32), np.empty(0, np.int32)
        if before and before.last_colors and len(before.last_colors[0]) == len(self._shown):
            earlier_ids, swatches = before.last_colors
            ids = np.append(earlier_ids, np.int32(NOISE))[self.sketch.rows_in(self._shown)]
            document.last_colors = ids, swatches
        self._document, self._shown, self._shown_at = document, self.sketch, time.monotonic()
        self._of_state[history.current] = self.sketch
        camera = view.camera
        self._canvas.clear()
        # As a frame, the new points are drawn at once, and the canvas never blinks.
        (view.set_frame if before else view.set_scene)(Scene.of(document.cloud))
        view.set_camera(camera)
        # Until the run ends the points keep their colours, or they would flicker.
        self._canvas.show_drawing(Drawing(rgba(swatches, ids)))
        request = Request([], given=document.cloud, is_step=before is not None)
        self._controller.load(Loaded(request, document), history)

    def _on_cloud_changed(self) -> None:
        """A change of the set-up opens the same points again, and they are still painted ones."""
        loaded = self._controller.loaded
        assert loaded is not None
        if self._document and loaded.request.given is not self._document.cloud:
            self._document, self.sketch = None, Sketch()
            self._shown = self.sketch
        is_active = self._document is not None
        if is_active != self.save.isVisible():
            self.save.setVisible(is_active)
            self.brush.set_active(is_active)
        is_other = not is_active and self._controller.frame is None
        self.resume.setEnabled(is_other and can_paint_on(loaded.document.cloud))
        for command in self.clear, self.save:
            command.setEnabled(len(self.sketch) > 0)
        self.changed.emit()
