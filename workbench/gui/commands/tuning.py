"""Ties the recipe panel and guides to the controller: an edit starts a run, which reports back."""

from functools import partial

import numpy as np
from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QAction

from workbench.clustering.dbscan.range_dbscan import RangeDBSCAN
from workbench.core.arrays import Floats
from workbench.core.parameters import Kind
from workbench.document.document import Document
from workbench.document.run import Run, Scales, scales_of
from workbench.gui.actions import action
from workbench.gui.background.advisor import Advisor
from workbench.gui.canvas import Canvas
from workbench.gui.controller import Controller
from workbench.gui.panels.banner import Banner
from workbench.gui.panels.guides import GuidesPanel
from workbench.gui.panels.recipe import RecipePanel
from workbench.gui.worker import BackgroundTask
from workbench.pipeline.auto import Choice
from workbench.pipeline.recipe import Recipe
from workbench.spatial.sensor import likely_sensor

_CORRECTIONS_STAY = (
    "The clusters that you corrected stay as they are, until you choose Edit > Release Corrections."
)


class RecipeActions(QObject):
    def __init__(self, controller: Controller, canvas: Canvas, banner: Banner) -> None:
        super().__init__(controller)
        self._controller, self._canvas, self._banner = controller, canvas, banner
        self._reported: tuple[object, ...] = ()
        self._announced = ""
        """What `auto` last said. Stepping through a folder does not repeat it."""
        self._alternatives: list[QAction] = []
        self.gestures, self.advisor = Gestures(self), Advisor(self)
        self.panel, self.guides = RecipePanel(), GuidesPanel()
        self._resolver = RecipeResolver(controller, self.panel)
        self.run_again = action(self, "&Cluster Again", controller.run_again, "Ctrl+R", "run")
        self.run_again.setEnabled(False)

        self.panel.edited.connect(self.set_recipe)
        self.panel.refused.connect(banner.show_failure)
        self.panel.positions_wanted.connect(self._start_placing)
        self.panel.highlight.toggled.connect(lambda on: controller.change_display(highlight=on))
        self.guides.picked.connect(lambda name, value: self.panel.form.change(**{name: value}))
        self.advisor.changed.connect(self._show_guides)
        canvas.view.marker_moved.connect(self._move_start)
        canvas.view.marker_added.connect(lambda place: self._move_start(None, place))
        canvas.view.marker_removed.connect(lambda index: self._move_start(index, None))
        controller.cloud_changed.connect(self._show_cloud)
        controller.chose.connect(self._announce)
        controller.state_changed.connect(self._show_state)
        controller.step_changed.connect(self._show_run)
        controller.run_requested.connect(self.advisor.follow)
        controller.run_requested.connect(self._resolver.follow)
        controller.run_cancelled.connect(self._on_cancelled)

    def set_recipe(self, recipe: Recipe) -> None:
        controller = self._controller
        self._banner.outdate()
        self._announced = ""
        if controller.loaded:
            if controller.state.is_corrected and not controller.state.needs_run:
                self._banner.show_message(_CORRECTIONS_STAY)
            controller.push(
                controller.state.rerun(recipe, "Change Settings"), self.gestures.current
            )

    def _show_cloud(self) -> None:
        controller, loaded = self._controller, self._controller.loaded
        assert loaded is not None
        self.panel.set_cloud(loaded.document.cloud)
        self.panel.highlight.setChecked(controller.display.highlight)
        self.run_again.setEnabled(True)
        if not loaded.request.is_step:
            self._announced = ""
        if loaded.problem:
            self._banner.show_failure(loaded.problem)
        elif loaded.project:
            if loaded.request.sequence:
                self._banner.show_message(f"This is the scan as saved in {loaded.project.name}.")
        elif loaded.stored:
            origin = "the file was saved with" if loaded.document.files else "your script gave"
            self._banner.show_message(f"These are the clusters that {origin}.", self.run_again)

    def _announce(self, choice: Choice) -> None:
        is_repeat, self._announced = str(choice) == self._announced, str(choice)
        # A failure or an offer, such as to recover corrections, matters more.
        if is_repeat or self._banner.is_lasting:
            return
        for each in self._alternatives:
            each.deleteLater()
        self._alternatives = [
            action(self, title, partial(self.set_recipe, recipe))
            for title, recipe in choice.alternatives
        ]
        self._banner.show_message(str(choice), *self._alternatives)

    def _show_state(self) -> None:
        controller = self._controller
        self.panel.show_recipe(controller.state.recipe)
        is_outdated = controller.state.is_corrected or controller.history.has_own_recipe
        if is_outdated and any(map(self._banner.offers, self._alternatives)):
            self._banner.outdate()
        self._reported = ()
        self._show_run()

    def _on_cancelled(self) -> None:
        text = "Cancelled. There is no result for these settings yet."
        self._banner.show_message(text, self.run_again)

    def _show_run(self) -> None:
        controller = self._controller
        run = controller.run
        if run and self._reported != (run.job, run.job.status):
            self._reported = run.job, run.job.status
            self.panel.show_run(run)
            self.guides.show_used(controller.steps[-1].step.algorithm)
        # While earlier steps are looked at, the markers are those of the step.
        name = self._positions_name()
        given = name and getattr(self.panel.form.model, name)
        if (
            given
            and self._controller.loaded
            and (controller.is_running or controller.position == len(controller.steps) - 1)
        ):
            self._canvas.show_starts(
                self._controller.document.cloud.frame.to_local(np.array(given)[:, :3])
            )
        else:
            self._canvas.show_starts(None)

    def _show_guides(self) -> None:
        advisor, controller = self.advisor, self._controller
        waiting = "Computing the plots…" if advisor.is_busy else ""
        self.panel.form.show_guides(advisor.guides)
        self.guides.show_guides(advisor.guides, self.panel.form.model, advisor.problem or waiting)
        if controller.steps:
            self.guides.show_used(controller.steps[-1].step.algorithm)

    def _positions_name(self) -> str | None:
        specs = self.panel.form.model.specs()
        return next((spec.name for spec in specs if spec.kind is Kind.POSITIONS), None)

    def _start_placing(self) -> None:
        """From the centres on show, or from where the sensor was taken to be."""
        controller = self._controller
        markers, shown, entries = self._canvas.drawing.markers, controller.result, controller.steps
        if entries and isinstance(self.panel.form.model, RangeDBSCAN):
            self._set_starts(likely_sensor(entries[-1].step.prepared.points)[None])
        elif entries and len(markers):
            self._set_starts(markers)
        elif entries and shown and shown.cluster_count:
            self._set_starts(shown.cloud.frame.to_local(shown.centers))
        else:
            self._banner.show_message(
                "Run the algorithm first, and then move its centroids.", self.run_again
            )

    def _move_start(self, index: int | None, place: Floats | None) -> None:
        """With no index it is added, and with no place removed, unless it is the last."""
        starts = [] if self._canvas.starts is None else list(self._canvas.starts)
        where = slice(len(starts), None) if index is None else slice(index, index + 1)
        starts[where] = [] if place is None else [place]
        if starts:
            self._set_starts(np.array(starts))

    def _set_starts(self, places: Floats) -> None:
        if name := self._positions_name():
            self.panel.form.change(
                **{name: self._controller.document.cloud.frame.to_source(places)}
            )


class RecipeResolver(QObject):
    """Finds what a run would tell the recipe panel, while the clusters on show have none.

    The sliders' ranges come first, and then the automatic values, which may take longer.
    """

    def __init__(self, controller: Controller, panel: RecipePanel) -> None:
        super().__init__(controller)
        self._controller, self._panel = controller, panel
        self._subject: tuple[Document, Recipe] | None = None
        self._measurer, self._resolver = BackgroundTask(self), BackgroundTask(self)
        self._measurer.done.connect(self._on_measured)
        self._resolver.done.connect(panel.show_used)

    def follow(self, run: Run | None) -> None:
        """A correction changes neither the cloud nor the recipe, and so starts nothing."""
        controller = self._controller
        subject = None if run else (controller.document, controller.state.recipe)
        if subject == self._subject:
            return
        self._subject = subject
        self._measurer.cancel()
        self._resolver.cancel()
        if subject:
            self._panel.forget_run()
            self._measurer.request(partial(scales_of, *subject))

    def _on_measured(self, scales: Scales) -> None:
        self._panel.show_scales(scales)
        if self._subject and not self._controller.has_stored_clusters:
            document, recipe = self._subject
            self._resolver.request(partial(document.pipeline.resolved, recipe))


class Gestures(QObject):
    """Tells one drag from the next. Install it on a window's handle, which gets all events."""

    current: object = None
    """A token that stays the same from a press to its release, and is None between them."""

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonDblClick):
            self.current = object()
        # A menu or a dialog that a press opens takes the release, so a key also ends a gesture.
        elif event.type() in (
            QEvent.Type.MouseButtonRelease,
            QEvent.Type.KeyPress,
            QEvent.Type.FocusOut,
        ):
            self.current = None
        return False
