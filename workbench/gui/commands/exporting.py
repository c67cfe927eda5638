"""Exports: the cloud or a selection with its clusters, the table, the recipe, and pictures."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QWidget

from workbench import formats
from workbench.core.arrays import Bytes
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.document.look import Look, cluster_colors
from workbench.document.outcome import Outcome
from workbench.formats import WriteOptions
from workbench.formats.reports.pictures import write_pictures
from workbench.gui.actions import action
from workbench.gui.background.writer import Writer
from workbench.gui.bench import Bench
from workbench.gui.commands.recorder import Recorder
from workbench.gui.commands.selecting import selected_rows
from workbench.gui.dialogs import files as ask
from workbench.pipeline.recipe_file import save_recipe


class Exporting(QObject):
    def __init__(
        self,
        bench: Bench,
        window: QWidget,
        writer: Writer,
        recorder: Recorder,
        usual_folder: Callable[[], Path],
    ) -> None:
        super().__init__(bench)
        self._bench = bench
        self._window = window
        self._writer = writer
        self._recorder = recorder
        self._usual_folder = usual_folder
        self._folder: Path | None = None
        self._suffixes: dict[str, str] = {}
        """The last that was chosen for each kind of export."""
        tip = "Write every point with its cluster and that cluster's colour"
        self.cloud = action(
            self, "&Export…", self._asker(self.export, "clusters"), "Ctrl+E", "export", tip
        )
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
        self.options = {
            spec.name: QAction(spec.title, self, checkable=True, toolTip=spec.help)
            for spec in WriteOptions.specs()
        }
        for signal in (bench.outcome_changed, bench.look_changed):
            signal.connect(self._enable)
        self._enable()

    def fill_menu(self, menu: QMenu) -> None:
        menu.addActions([self.cloud, self.selection, self.table])
        options = menu.addMenu("Export Options")
        options.setToolTipsVisible(True)
        options.addActions(list(self.options.values()))
        menu.addActions([self.picture, self.animation])

    def export(self, path: Path, selection_only: bool = False) -> None:
        bench, writer = self._bench, self._writer
        options = WriteOptions(**{name: each.isChecked() for name, each in self.options.items()})
        target = formats.cluster_folder(path) if options.per_cluster else path

        def order(outcome: Outcome) -> None:
            cloud, look = bench.document.cloud, bench.look
            write = partial(_write, path, cloud, outcome, look, selection_only, options)
            writer.write(target, write)

        writer.when_ready(path, order)

    def export_selection(self, path: Path) -> None:
        self.export(path, selection_only=True)

    def export_table(self, path: Path) -> None:
        def order(outcome: Outcome) -> None:
            self._writer.write(path, lambda work: outcome.table(work).save(path, work))

        self._writer.when_ready(path, order)

    def export_recipe(self, path: Path) -> None:
        recipe = self._bench.state.recipe
        self._writer.write(path, lambda _: save_recipe(path, recipe))

    def export_picture(self, path: Path) -> None:
        self._recorder.take(partial(self._write_pictures, path), all_steps=False)

    def export_animation(self, path: Path) -> None:
        self._recorder.take(partial(self._write_pictures, path), all_steps=True)

    def _write_pictures(self, path: Path, pictures: list[Bytes]) -> None:
        self._writer.write(path, partial(write_pictures, path, pictures))

    def _asker(
        self, export: Callable[[Path], None], ending: str, kinds: ask.Kinds | None = None
    ) -> Callable[[], None]:
        def ask_and_export() -> None:
            document = self._bench.document
            folder = self._folder or self._usual_folder()
            name = folder / f"{document.files[0].path.stem}_{ending}"
            offered = kinds or ask.cloud_kinds(document.cloud)
            if path := ask.target(self._window, name, offered, self._suffixes.get(ending, "")):
                self._folder = path.parent
                self._suffixes[ending] = path.suffix.lower()
                export(path)

        return ask_and_export

    def _enable(self) -> None:
        bench = self._bench
        for command in (self.cloud, self.table, self.recipe, self.picture):
            command.setEnabled(bench.loaded is not None)
        self.selection.setEnabled(bench.outcome is not None and bench.has_selection)
        self.animation.setEnabled(bench.outcome is not None and len(bench.runner.entries) > 1)


def _write(
    path: Path,
    cloud: PointCloud,
    outcome: Outcome,
    look: Look,
    selection_only: bool,
    options: WriteOptions,
    work: Work,
) -> None:
    painted = outcome.painted(cluster_colors(outcome, look, work))
    if selection_only:
        if not (rows := selected_rows(outcome, look)).any():
            raise WorkbenchError(f"{path.name} was not written: nothing is selected")
        cloud, painted = cloud.take(rows), painted.take(rows)
    formats.write(path, cloud, painted, work, **dict(options))
