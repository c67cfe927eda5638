"""Makes the window's parts and connects them. The window only lays them out."""

from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QObject, QSettings
from PySide6.QtWidgets import QWidget

from workbench.core.errors import WorkbenchError
from workbench.document.drawing import Drawing
from workbench.document.reading import opening_history
from workbench.gui.actions import action
from workbench.gui.background.detailer import Detailer
from workbench.gui.background.inspector import Inspector
from workbench.gui.background.painter import Painter
from workbench.gui.background.player import Player
from workbench.gui.background.writer import BackgroundWriter
from workbench.gui.canvas import Canvas
from workbench.gui.commands.batches import BatchActions
from workbench.gui.commands.box_files import BoxActions
from workbench.gui.commands.classes import ClassActions
from workbench.gui.commands.clipping import ClipActions
from workbench.gui.commands.comparison import ComparisonActions
from workbench.gui.commands.corrections import CorrectionActions
from workbench.gui.commands.exports import ExportActions, Recorder
from workbench.gui.commands.grid import GridActions
from workbench.gui.commands.opening import OpenActions, Opened
from workbench.gui.commands.picking import Picking
from workbench.gui.commands.projects import ProjectActions
from workbench.gui.commands.selection import SelectionActions
from workbench.gui.commands.setup import SetupActions
from workbench.gui.commands.side import SideActions
from workbench.gui.commands.sketching import SketchActions
from workbench.gui.commands.tracks import TrackActions, TrackExportActions
from workbench.gui.commands.tuning import RecipeActions
from workbench.gui.commands.view import ViewActions
from workbench.gui.controller import Controller
from workbench.gui.dialogs import files as ask
from workbench.gui.panels.banner import Banner
from workbench.gui.panels.busy import BusySign
from workbench.gui.panels.clusters import ClustersPanel
from workbench.gui.panels.frames import FrameTimeline
from workbench.gui.panels.status import StatusLine
from workbench.gui.panels.textbook import TextbookPanel
from workbench.gui.panels.timeline import Timeline
from workbench.gui.panels.views import Views
from workbench.gui.view import Camera
from workbench.gui.widgets.basics import column
from workbench.gui.worker import Worker
from workbench.pipeline.recipe_file import load_recipe


class Workspace(QObject):
    def __init__(self, window: QWidget, settings: QSettings) -> None:
        super().__init__(window)
        self._window = window
        self.controller = controller = Controller(self)
        self.views, self.banner = Views(), Banner()
        self.view = view = self.views.main
        self.canvas = canvas = Canvas(view)
        self.painter, self.inspector, self.writer = (
            Painter(controller, view),
            Inspector(controller),
            BackgroundWriter(controller),
        )
        self.detailer = Detailer(controller)
        self.recorder = Recorder(
            controller, self.detailer, self.views, window, lambda: self.is_drawn
        )

        self.open_actions = OpenActions(controller, window, self.banner, settings)
        self.setup_actions = SetupActions(controller, self.open_actions, window)
        recovery = Path(settings.fileName()).parent / "recovery"
        self.project_actions = ProjectActions(controller, view, self.writer, self.banner, recovery)
        self.export_actions = ExportActions(
            controller, window, self.writer, self.recorder, lambda: self.open_actions.usual_folder
        )
        self.box_actions = BoxActions(
            controller,
            window,
            self.writer,
            self.banner,
            self.inspector,
            lambda: self.open_actions.usual_folder,
        )
        self.recipe_actions, self.picking = (
            RecipeActions(controller, canvas, self.banner),
            Picking(controller, canvas),
        )
        self.selection_actions, self.correction_actions = (
            SelectionActions(controller, view, self.views.side.view),
            CorrectionActions(controller, window),
        )
        self.view_actions = ViewActions(controller, canvas, self.inspector, settings)
        self.side_actions = SideActions(controller, canvas, self.picking, self.views)
        self.textbook = TextbookPanel(controller, self.recipe_actions.guides)
        self.recipe_actions.panel.algorithm.add_section(self.textbook)
        self.clip_actions = ClipActions(controller, self.views)
        self.comparison_actions = ComparisonActions(controller, self.inspector, self.views)
        self.batch_actions = BatchActions(controller, window, self.banner, self.export_actions)
        self.class_actions = ClassActions(controller, window, settings)
        self.grid_actions = GridActions(
            controller, window, self.inspector, self.writer, self.open_actions
        )
        self.sketch_actions = SketchActions(
            controller,
            canvas,
            self.banner,
            self.writer,
            self.open_actions,
            self.project_actions,
            recovery,
        )
        self.load_recipe = action(self, "&Load Recipe…", self._ask_recipe)

        self.clusters, self.timeline = (
            ClustersPanel(controller, self.inspector),
            Timeline(controller, self.painter, self.detailer),
        )
        self.player = Player(controller, view, self.inspector)
        self.track_actions = tracks = TrackActions(
            controller, self.player, canvas, self.banner, window
        )
        self.track_exports = TrackExportActions(
            controller, window, self.writer, self.banner, self.export_actions
        )
        self.frames = FrameTimeline(controller, self.player, [*tracks.corrections, tracks.trails])
        self.steps = QWidget()
        """It holds the step timeline, which a recording shows only when asked to."""
        column(self.steps).addWidget(self.timeline)
        self.status = StatusLine(
            [
                self.open_actions.reader.worker,
                controller.worker,
                self.writer.worker,
                self.batch_actions.batch.worker,
                self.box_actions.scoring.worker,
                self.player.tracker,
            ],
            self.setup_actions.edit,
        )
        self.busy_sign = BusySign(self._awaited)
        self.escape = action(self, "Leave Tool, Deselect or Cancel", self._escape, "Esc")
        self._connect()

    @property
    def is_drawn(self) -> bool:
        is_busy = self.controller.is_busy or self.detailer.is_busy or self.picking.is_busy
        return not is_busy and all(
            each.is_settled for each in (self.painter, self.view, self.side_actions)
        )

    @property
    def is_settled(self) -> bool:
        """Whether all that was asked for is done and on the screen, plots and scores apart."""
        if any(
            each.is_busy
            for each in (
                self.open_actions,
                self.writer,
                self.recorder,
                self.selection_actions,
                self.player,
            )
        ):
            return False
        return self.controller.loaded is None or (
            self.is_drawn and self.comparison_actions.is_settled
        )

    def apply_recipe(self, path: Path) -> None:
        try:
            if self.controller.loaded is None:
                raise WorkbenchError(f"Open a scan first, and then the recipe {path.name}")
            self.recipe_actions.set_recipe(
                load_recipe(path).in_unit(self.controller.document.cloud.setup.unit)
            )
        except WorkbenchError as error:
            self.banner.show_failure(error)

    def stop(self) -> None:
        """Cancel and join every thread."""
        self.timeline.pause()
        self.player.stop()
        self.controller.drop_runs()
        workers = self._window.findChildren(Worker)
        copiers = self.project_actions.copier.worker, self.sketch_actions.copier.worker
        for worker in workers:
            if worker not in copiers:
                worker.cancel()
        for worker in workers:
            worker.stop()
        self.project_actions.close()
        self.sketch_actions.copier.close(self.sketch_actions.is_unsaved)

    def _connect(self) -> None:
        controller, banner, selection, corrections = (
            self.controller,
            self.banner,
            self.selection_actions,
            self.correction_actions,
        )
        self.open_actions.opened.connect(self._on_opened)
        self.project_actions.saved.connect(self.open_actions.note_project)
        self.project_actions.recovery_wanted.connect(self.open_actions.read)
        banner.covers.connect(self.views.main.set_covered_top)
        banner.covers.connect(self.views.other.set_covered_top)
        banner.covers.connect(self.views.side.set_covered_top)
        self.painter.drawn.connect(self._draw)
        self.painter.drawn.connect(self.side_actions.refresh)
        self.writer.written.connect(lambda path: banner.show_message(f"Wrote {path}"))
        self.writer.failed.connect(banner.show_failure)
        controller.failed.connect(banner.show_failure)
        controller.cloud_changed.connect(self._show_steps)
        self.frames.steps.toggled.connect(self._show_steps)
        controller.result_changed.connect(self._show_summary)
        controller.display_changed.connect(self._show_summary)
        self.clusters.selected.connect(selection.select)
        self.clusters.model.renamed.connect(corrections.rename)
        self.clusters.add_commands(
            [
                *(selection.hide, selection.isolate, selection.show_all, selection.zoom),
                *(corrections.merge, corrections.split, corrections.new, corrections.to_noise),
                self.export_actions.selection,
            ]
        )
        self.clusters.table.addActions([self.class_actions.menu.menuAction(), corrections.release])
        self.clusters.table.addActions(self.track_actions.corrections)
        for command in (
            selection.clear,
            selection.hide,
            corrections.split,
            self.comparison_actions.pin,
            self.comparison_actions.original,
        ):
            command.triggered.connect(self.picking.put_away)
        self.view_actions.add_views(self.views.other, self.views.side.view)
        self.views.add_card(self.picking.card)
        self.views.add_bars(selection.class_note, selection.hidden_note)
        self.views.add_bars(self.clip_actions.bar)
        self.views.add_bars(self.sketch_actions.brush)
        for worker in self.findChildren(Worker):
            worker.job_submitted.connect(self.busy_sign.watch)

    def _awaited(self) -> str:
        """What the view is waiting for, if anything."""
        waits = (
            (self.open_actions.reader.is_busy, self.open_actions.reader.activity),
            (self.player.is_loading, "Reading the frame"),
            (self.controller.is_running, "Clustering"),
            (self.controller.is_busy, "Updating the clusters"),
            (self.detailer.is_busy, "Working out the steps"),
            (self.selection_actions.is_busy, "Selecting"),
            (self.painter.is_drawing, "Colouring"),
        )
        return next((activity for is_waiting, activity in waits if is_waiting), "")

    def _escape(self) -> None:
        """Each press ends one thing, so leaving a tool never cancels a run or an export."""
        selection = self.selection_actions
        if self.clusters.filter.hasFocus():
            self.clusters.filter.clear()
            self.view.setFocus()
        elif self.view.tool != "orbit":
            selection.leave_tool()
        elif self.controller.has_selection or self.picking.card.isVisible():
            selection.select_none()
            self.picking.put_away()
        elif self.status.can_cancel:
            self.status.cancel.trigger()
        else:
            self.clip_actions.end.trigger()

    def _on_opened(self, opened: Opened) -> None:
        if opened.loaded.request.changes_setup_of is not None:
            self._show(opened)
        else:
            self.sketch_actions.before_leaving(lambda: self._show(opened))

    def _show(self, opened: Opened) -> None:
        loaded, was_offering = opened.loaded, self.project_actions.is_offering_recovery
        self.banner.outdate()
        self.canvas.clear()
        self.view.set_scene(opened.scene, keep_camera=loaded.request.is_step)
        if opened.own_colors:
            self.canvas.show_drawing(opened.own_colors)
        if loaded.camera:
            with suppress(ValueError):  # The labels matter; a damaged camera does not.
                self.view.set_camera(Camera.from_dict(loaded.camera))
        self.controller.load(loaded, opening_history(loaded, self.controller.history))
        if was_offering:
            self.project_actions.offer_recovery()

    def _draw(self, drawing: Drawing) -> None:
        self.canvas.show_drawing(drawing, hides=self.controller.intermediate_step is None)

    def _show_steps(self) -> None:
        is_shown = self.controller.frame is None or self.frames.steps.isChecked()
        self.steps.setVisible(is_shown)
        for command in self.timeline.commands:
            command.setVisible(is_shown)
        if not is_shown:
            self.timeline.pause()
            self.controller.seek_end()

    def _show_summary(self) -> None:
        self.status.show_summary(self.controller.summary())
        self.status.show_selection(self.controller.display, self.controller.has_tracks)

    def _ask_recipe(self) -> None:
        for path in ask.files(self._window, self.open_actions.usual_folder, ask.RECIPES)[:1]:
            self.apply_recipe(path)
