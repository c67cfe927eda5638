"""Makes the window's parts and connects them. The window only lays them out."""

from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QObject, QSettings
from PySide6.QtWidgets import QWidget

from workbench.core.errors import WorkbenchError
from workbench.document.drawing import Drawing
from workbench.document.reading import opening_history
from workbench.gui.actions import action
from workbench.gui.background.inspector import Inspector
from workbench.gui.background.painter import Painter
from workbench.gui.background.worker import Worker
from workbench.gui.background.writer import Writer
from workbench.gui.bench import Bench
from workbench.gui.canvas import Canvas
from workbench.gui.commands.comparing import Comparing
from workbench.gui.commands.correcting import Correcting
from workbench.gui.commands.display import Display
from workbench.gui.commands.exporting import Exporting
from workbench.gui.commands.keeping import Keeping
from workbench.gui.commands.opening import Opened, Opening
from workbench.gui.commands.picking import Picking
from workbench.gui.commands.recorder import Recorder
from workbench.gui.commands.repeating import Repeating
from workbench.gui.commands.selecting import Selecting
from workbench.gui.commands.setting_up import SettingUp
from workbench.gui.commands.tuning import Tuning
from workbench.gui.dialogs import files as ask
from workbench.gui.panels.banner import Banner
from workbench.gui.panels.clusters import ClustersPanel
from workbench.gui.panels.status import StatusLine
from workbench.gui.panels.timeline import Timeline
from workbench.gui.panels.views import Views
from workbench.gui.view import Camera
from workbench.pipeline.recipe_file import load_recipe


class Workspace(QObject):
    def __init__(self, window: QWidget, settings: QSettings) -> None:
        super().__init__(window)
        self._window = window
        self.bench = bench = Bench(self)
        self.views, self.banner = Views(), Banner()
        self.view = view = self.views.main
        self.canvas = canvas = Canvas(view)
        self.painter, self.inspector, self.writer = (
            Painter(bench, view),
            Inspector(bench),
            Writer(bench),
        )
        self.recorder = Recorder(bench.runner, view, window, lambda: self.is_drawn)

        self.opening = Opening(bench, window, self.banner, settings)
        self.setting_up = SettingUp(bench, self.opening, window)
        self.keeping = Keeping(
            bench, view, self.writer, self.banner, Path(settings.fileName()).parent / "recovery"
        )
        self.exporting = Exporting(
            bench, window, self.writer, self.recorder, lambda: self.opening.usual_folder
        )
        self.tuning, self.picking = Tuning(bench, canvas, self.banner), Picking(bench, canvas)
        self.selecting, self.correcting = Selecting(bench, view), Correcting(bench, window)
        self.display = Display(bench, canvas, self.inspector, settings)
        self.comparing = Comparing(bench, self.inspector, self.views)
        self.repeating = Repeating(bench, window, self.banner)
        self.load_recipe = action(self, "&Load Recipe…", self._ask_recipe)

        self.clusters, self.timeline = (
            ClustersPanel(bench, self.inspector),
            Timeline(bench, self.painter),
        )
        self.status = StatusLine(
            [
                self.opening.reader.worker,
                bench.runner.worker,
                self.writer.worker,
                self.repeating.batch.worker,
            ]
        )
        self._connect()

    @property
    def is_drawn(self) -> bool:
        return not self.bench.is_busy and self.painter.is_settled and self.view.is_settled

    @property
    def is_settled(self) -> bool:
        """Whether all that was asked for is done and on the screen, plots and scores apart."""
        if any(each.is_busy for each in (self.opening, self.writer, self.recorder, self.selecting)):
            return False
        return self.bench.loaded is None or (self.is_drawn and self.comparing.is_settled)

    def apply_recipe(self, path: Path) -> None:
        try:
            if self.bench.loaded is None:
                raise WorkbenchError(f"Open a scan first, and then the recipe {path.name}")
            self.tuning.set_recipe(load_recipe(path).in_unit(self.bench.document.cloud.setup.unit))
        except WorkbenchError as error:
            self.banner.show_failure(error)

    def stop(self) -> None:
        """Cancel and join every thread."""
        self.timeline.pause()
        self.bench.runner.clear()
        workers = self._window.findChildren(Worker)
        for worker in workers:
            if worker is not self.keeping.copier.worker:
                worker.cancel()
        for worker in workers:
            worker.stop()
        self.keeping.close()

    def _connect(self) -> None:
        bench, banner, selecting, correcting = (
            self.bench,
            self.banner,
            self.selecting,
            self.correcting,
        )
        self.opening.opened.connect(
            lambda opened: self.keeping.before_leaving(lambda: self._show(opened))
        )
        self.keeping.saved.connect(self.opening.note_project)
        self.keeping.recovery_wanted.connect(self.opening.read)
        banner.covers.connect(self.views.main.set_covered_top)
        banner.covers.connect(self.views.other.set_covered_top)
        self.painter.drawn.connect(self._draw)
        self.writer.written.connect(lambda path: banner.show_news(f"Wrote {path}"))
        self.writer.failed.connect(banner.show_failure)
        bench.failed.connect(banner.show_failure)
        bench.outcome_changed.connect(self._show_summary)
        bench.look_changed.connect(self._show_summary)
        self.clusters.selected.connect(selecting.select)
        self.clusters.model.renamed.connect(correcting.rename)
        self.clusters.add_commands(
            [
                *(selecting.hide, selecting.isolate, selecting.show_all, selecting.zoom),
                *(correcting.merge, correcting.split, correcting.new, correcting.to_noise),
                self.exporting.selection,
            ]
        )
        for command in (
            selecting.clear,
            selecting.hide,
            correcting.split,
            self.comparing.pin,
            self.comparing.original,
        ):
            command.triggered.connect(self.picking.put_away)
        self.display.add_view(self.views.other)
        self.views.add_card(self.picking.card)

    def _show(self, opened: Opened) -> None:
        loaded, was_offering = opened.loaded, self.keeping.is_offering_recovery
        self.banner.outdate()
        self.canvas.clear()
        self.view.set_scene(opened.scene, keep_camera=loaded.request.is_step)
        if opened.own_colors:
            self.canvas.show_drawing(opened.own_colors)
        if loaded.camera:
            with suppress(ValueError):  # The labels matter; a damaged camera does not.
                self.view.set_camera(Camera.from_dict(loaded.camera))
        self.bench.load(loaded, opening_history(loaded, self.bench.history))
        if was_offering:
            self.keeping.offer_recovery()

    def _draw(self, drawing: Drawing) -> None:
        self.canvas.show_drawing(drawing, hides=self.bench.runner.step_on_the_way is None)

    def _show_summary(self) -> None:
        self.status.show_summary(self.bench.summary())
        self.status.show_selection(self.bench.look)

    def _ask_recipe(self) -> None:
        for path in ask.files(self._window, self.opening.usual_folder, ask.RECIPES)[:1]:
            self.apply_recipe(path)
