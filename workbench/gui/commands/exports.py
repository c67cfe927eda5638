"""Exports: the clustered cloud or a selection, the table, rasters, the recipe, and pictures."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Qt, QTimer, Signal
from PySide6.QtWidgets import QMenu, QProgressDialog, QWidget

from workbench import formats
from workbench.analysis.rasters import Surface
from workbench.core.arrays import Bytes
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.document.display import By, DisplayOptions, cluster_colors
from workbench.document.pace import positions_to_record
from workbench.document.run import RunOutput
from workbench.formats.options import RasterOptions, WriteOptions
from workbench.formats.reports import write_pictures
from workbench.gui.actions import action
from workbench.gui.background.detailer import Detailer
from workbench.gui.background.writer import BackgroundWriter
from workbench.gui.controller import Controller
from workbench.gui.dialogs import files as ask
from workbench.gui.dialogs.export_options import ExportOptionsDialog
from workbench.gui.panels.views import Views
from workbench.pipeline.exporting import prepare_export
from workbench.pipeline.recipe_file import save_recipe
from workbench.pipeline.result import Result

_POLL_MS = 5
_MOST_FRAMES = 100
_WIDEST_FRAME = 1400
_RASTER_COMMANDS: dict[Surface, str] = {
    "terrain": "&Terrain (DTM)…",
    "canopy": "&Canopy Height (CHM)…",
}


class Recorder(QObject):
    """Takes pictures of the view, once every point of each is drawn."""

    def __init__(
        self,
        controller: Controller,
        detailer: Detailer,
        views: Views,
        window: QWidget,
        is_drawn: Callable[[], bool],
    ) -> None:
        super().__init__(window)
        self._controller = controller
        self._detailer = detailer
        self._views, self._view = views, views.main
        self._window = window
        self._is_drawn = is_drawn
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(self._advance)

    @property
    def is_busy(self) -> bool:
        return self._timer.isActive()

    def take(self, deliver: Callable[[list[Bytes]], None], all_steps: bool) -> None:
        if all_steps:
            self._detailer.request()
        self._positions: list[int] = []
        self._deliver, self._is_animation = deliver, all_steps
        self._pictures: list[Bytes] = []
        self._caption = self._view.caption
        self._dialog = QProgressDialog("Drawing…", "Cancel", 0, 0, self._window)
        self._dialog.setWindowTitle("Pictures")
        self._dialog.setMinimumWidth(360)
        self._dialog.setWindowModality(Qt.WindowModality.WindowModal)
        self._dialog.canceled.connect(self._finish)
        self._dialog.show()
        self._timer.start()

    def _begin(self) -> None:
        self._home = self._controller.position
        steps = positions_to_record(self._controller.steps, _MOST_FRAMES).tolist()
        self._positions = steps if self._is_animation else [self._home]
        self._dialog.setMaximum(len(self._positions))
        self._go_on()

    def _go_on(self) -> None:
        position = self._positions[len(self._pictures)]
        self._controller.seek(position)
        if self._is_animation:
            self._view.set_caption(self._controller.steps[position].step.caption)

    def _advance(self) -> None:
        if not self._is_drawn():
            return
        if not self._positions:
            self._begin()
            return
        picture = self._views.snapshot()
        stride = 1 + picture.shape[1] // _WIDEST_FRAME if self._is_animation else 1
        self._pictures.append(picture[::stride, ::stride].copy())
        if len(self._pictures) == len(self._positions):
            self._deliver(self._pictures)
            self._finish()
        else:
            self._go_on()
            self._dialog.setValue(len(self._pictures))

    def _finish(self) -> None:
        self._timer.stop()
        self._pictures = []
        self._dialog.hide()
        self._dialog.deleteLater()
        if self._is_animation and self._positions:
            self._view.set_caption(self._caption)
            self._controller.seek(self._home)


class ExportActions(QObject):
    recording_wanted = Signal()
    """Emitted when the user asks for the main export while a recording is open."""

    def __init__(
        self,
        controller: Controller,
        window: QWidget,
        writer: BackgroundWriter,
        recorder: Recorder,
        usual_folder: Callable[[], Path],
    ) -> None:
        super().__init__(controller)
        self._controller = controller
        self._window = window
        self._writer = writer
        self._recorder = recorder
        self.usual_folder = usual_folder
        self._folder: Path | None = None
        self._suffixes: dict[str, str] = {}
        """The last that was chosen for each kind of export."""
        self.write_options, self.raster_options = WriteOptions(), RasterOptions()
        tip = "Write every point with its cluster and that cluster's colour"
        self.cloud = action(self, "&Export…", self._ask_export, "Ctrl+E", "export", tip)
        self.frame = action(self, "Export This &Frame…", self._asker(self.export, "clusters"))
        self.selection = action(
            self,
            "Export Se&lection…",
            self._asker(self.export_selection, "selection"),
            "Ctrl+Shift+E",
            "export",
        )
        self.table = action(
            self,
            "Export &Table…",
            self._asker(self.export_table, "table", ask.TABLES),
            icon="table",
        )
        self.recipe = action(
            self, "Save &Recipe…", self._asker(self.export_recipe, "recipe", ask.RECIPES)
        )
        self.picture = action(
            self, "Save &View as Picture…", self._asker(self.export_picture, "view", ask.PICTURES)
        )
        self.animation = action(
            self,
            "Save Run as An&imation…",
            self._asker(self.export_animation, "run", ask.ANIMATIONS),
        )
        self.rasters = {
            surface: action(
                self, title, self._asker(partial(self.export_raster, surface), surface, ask.RASTERS)
            )
            for surface, title in _RASTER_COMMANDS.items()
        }
        tip = "ASPRS classes, height above ground, the cell size of rasters, and more"
        self.options = action(self, "Export Optio&ns…", self._ask_options, tip=tip)
        for signal in (controller.result_changed, controller.display_changed):
            signal.connect(self._enable)
        self._enable()

    def fill_menu(self, menu: QMenu) -> None:
        menu.addActions([self.cloud, self.frame, self.selection, self.table])
        menu.addMenu("Export Raster").addActions([*self.rasters.values()])
        menu.addActions([self.options, self.picture, self.animation])

    def export(self, path: Path, selection_only: bool = False) -> None:
        controller, writer, options = self._controller, self._writer, self.write_options
        target = formats.cluster_folder(path) if options.per_cluster else path

        def order(result: Result) -> None:
            cloud, display = controller.document.cloud, controller.display
            shown = result, display, controller.run_output
            write = partial(_write, path, cloud, *shown, selection_only, options)
            writer.write(target, write)

        writer.when_ready(path, order)

    def export_selection(self, path: Path) -> None:
        self.export(path, selection_only=True)

    def export_table(self, path: Path) -> None:
        def order(result: Result) -> None:
            self._writer.write(path, lambda work: result.make_table(work).save(path, work))

        self._writer.when_ready(path, order)

    def export_raster(self, surface: Surface, path: Path) -> None:
        cell = self.raster_options.raster_cell

        def order(result: Result) -> None:
            self._writer.write(path, lambda work: result.raster(surface, cell).save(path, work))

        self._writer.when_ready(path, order)

    def export_recipe(self, path: Path) -> None:
        recipe = self._controller.state.recipe
        self._writer.write(path, lambda _: save_recipe(path, recipe))

    def export_picture(self, path: Path) -> None:
        self._recorder.take(partial(self._write_pictures, path), all_steps=False)

    def export_animation(self, path: Path) -> None:
        self._recorder.take(partial(self._write_pictures, path), all_steps=True)

    def _write_pictures(self, path: Path, pictures: list[Bytes]) -> None:
        self._writer.write(path, partial(write_pictures, path, pictures))

    def _ask_export(self) -> None:
        if self._controller.frame:
            self.recording_wanted.emit()
        else:
            self._asker(self.export, "clusters")()

    def _ask_options(self) -> None:
        unit = self._controller.document.cloud.setup.unit
        dialog = ExportOptionsDialog(self._window, self.write_options, self.raster_options, unit)

        def keep() -> None:
            self.write_options, self.raster_options = dialog.form.model, dialog.rasters.model

        dialog.accepted.connect(keep)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def _asker(
        self, export: Callable[[Path], None], ending: str, kinds: ask.Kinds | None = None
    ) -> Callable[[], None]:
        def ask_and_export() -> None:
            document = self._controller.document
            folder = self._folder or self.usual_folder()
            name = folder / f"{document.stem}_{ending}"
            offered = kinds or ask.cloud_kinds(document.cloud)
            if path := ask.target(self._window, name, offered, self._suffixes.get(ending, "")):
                self._folder = path.parent
                self._suffixes[ending] = path.suffix.lower()
                export(path)

        return ask_and_export

    def _enable(self) -> None:
        controller = self._controller
        for command in (self.cloud, self.table, self.options, self.recipe, self.picture):
            command.setEnabled(controller.loaded is not None)
        for command in self.rasters.values():
            command.setEnabled(controller.loaded is not None)
        self.frame.setVisible(controller.frame is not None)
        self.selection.setEnabled(
            controller.current_result is not None and controller.has_selection
        )
        self.animation.setEnabled(
            controller.current_result is not None and len(controller.steps) > 1
        )


def _write(
    path: Path,
    cloud: PointCloud,
    result: Result,
    display: DisplayOptions,
    run: RunOutput | None,
    selection_only: bool,
    options: WriteOptions,
    work: Work,
) -> None:
    cloud, clusters = prepare_export(path, cloud, result, options), result.segmentation
    if display.color_by.kind is By.MEAN and cloud.colors is not None:
        options = options.replace(mean_colors=True)
    elif display.highlight and run:
        clusters = replace(
            clusters, point_colors=cluster_colors(clusters, display, run, work)[:, :3]
        )
    if selection_only:
        if not (rows := display.selected_rows(clusters)).any():
            raise WorkbenchError(f"{path.name} was not written: nothing is selected")
        cloud, clusters = cloud.take(rows), clusters.take(rows)
    formats.write(path, cloud, clusters, work, **dict(options))
