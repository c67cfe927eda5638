"""Takes the recipe beyond this window: as a command, as Python, or to a whole folder."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QUrl
from PySide6.QtGui import QDesktopServices, QGuiApplication
from PySide6.QtWidgets import (
    QCheckBox,
    QDialog,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QWidget,
)

from workbench.formats import FORMATS
from workbench.gui.actions import action
from workbench.gui.controller import Controller
from workbench.gui.dialogs import files as ask
from workbench.gui.panels.banner import Banner
from workbench.gui.widgets.basics import add_buttons, label
from workbench.gui.widgets.inputs import Chooser
from workbench.gui.worker import BackgroundTask
from workbench.pipeline.features import default_feature
from workbench.pipeline.recipe import describe
from workbench.pipeline.reproducing import as_command, as_python
from workbench.scale.batch import BatchReport, run_batch


class BatchActions(QObject):
    def __init__(self, controller: Controller, window: QWidget, banner: Banner) -> None:
        super().__init__(controller)
        self._controller, self._window, self._banner = controller, window, banner
        self._results = Path()
        self.copy_command = action(
            self, "Copy as Co&mmand", partial(self._copy, as_command, "command")
        )
        self.copy_python = action(self, "Copy as P&ython", partial(self._copy, as_python, "Python"))
        self.apply = action(self, "&Apply to Folder…", self._ask_folders)
        self._show_results = action(self, "Show the folder", self._open_results)
        self.batch = BackgroundTask(self)
        self.batch.done.connect(self._report)
        self.batch.failed.connect(banner.show_failure)
        controller.result_changed.connect(self._enable)
        self._enable()

    def apply_to(self, scans: Path, results: Path, suffix: str, table: Path | None = None) -> None:
        if self.batch.is_busy:
            self._banner.show_failure("Another folder is still being processed.")
            return
        self._results, options = results, dict(self._controller.document.options)
        job = partial(
            run_batch,
            self._controller.state.recipe,
            scans,
            results,
            suffix=suffix,
            table=table,
            **options,
        )
        self.batch.request(job, f"Processing {scans.name}")

    def _ask_folders(self) -> None:
        controller = self._controller
        dialog = BatchDialog(
            self._window,
            controller.document.files[0].path.parent,
            describe(controller.state.recipe),
        )

        def apply() -> None:
            scans, results = (
                Path(box.text().strip()).expanduser() for box in (dialog.scans, dialog.results)
            )
            table = results / TABLE if dialog.table.isChecked() else None
            self.apply_to(scans, results, dialog.kind.currentData(), table)

        dialog.accepted.connect(apply)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def _report(self, report: BatchReport) -> None:
        text = f"{report}. Each file has a row in {report.summary_path.name}."
        if report.failures:
            self._banner.show_failure(f"{text} {report.failures[0].error}", self._show_results)
        else:
            self._banner.show_message(text, self._show_results)

    def _open_results(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(self._results))

    def _copy(self, spell: Callable[..., str], what: str) -> None:
        """With the values that the run used, where they were automatic."""
        document, state, result = (
            self._controller.document,
            self._controller.state,
            self._controller.current_result,
        )
        recipe = result.recipe if result and result.is_from_run else state.recipe
        recipe = recipe.in_unit(document.cloud.setup.unit)
        files = [each.path for each in document.files]
        QGuiApplication.clipboard().setText(
            spell(recipe, default_feature(document.cloud), files, document.options)
        )
        caveat = " It repeats the run, not your corrections." * self._controller.shows_corrections
        self._banner.show_message(f"Copied the {what}.{caveat}")

    def _enable(self) -> None:
        is_loaded = bool(self._controller.loaded and self._controller.document.files)
        self.apply.setEnabled(is_loaded)
        for command in (self.copy_command, self.copy_python):
            command.setEnabled(is_loaded and not self._controller.has_stored_clusters)


TABLE = "clusters.csv"


class BatchDialog(QDialog):
    def __init__(self, parent: QWidget, folder: Path, recipe_in_words: str) -> None:
        super().__init__(parent)
        self.setWindowTitle("Apply to folder")
        self.scans, self.results = QLineEdit(str(folder)), QLineEdit(str(folder / "clusters"))
        self.kind = Chooser()
        for each in FORMATS:
            if each.writer:
                self.kind.addItem(f"{each.name} ({each.suffixes[0]})", each.suffixes[0])
        form = QFormLayout(self)
        form.setContentsMargins(16, 16, 16, 16)
        form.setVerticalSpacing(10)
        form.addRow("Recipe", label(recipe_in_words, "strong", wrap=True))
        for title, box in ("Scans in", self.scans), ("Results to", self.results):
            row = QHBoxLayout()
            button = QPushButton("Choose…", autoDefault=False)
            button.clicked.connect(partial(self._choose, box))
            row.addWidget(box)
            row.addWidget(button)
            form.addRow(title, row)
        form.addRow("Format", self.kind)
        self.table = QCheckBox(f"List the clusters of all files, with their boxes, in {TABLE}")
        self.table.setChecked(True)
        form.addRow("", self.table)
        form.addRow(
            label("Files that an earlier run finished with this recipe are skipped.", "muted")
        )
        self.ahead = add_buttons(self, "Apply")
        self.scans.textChanged.connect(self._enable)
        self.results.textChanged.connect(self._enable)
        self.setMinimumWidth(620)

    def _enable(self) -> None:
        """An empty path would stand for whichever folder the program was started in."""
        self.ahead.setEnabled(all(box.text().strip() for box in (self.scans, self.results)))

    def _choose(self, box: QLineEdit) -> None:
        for folder in ask.folder(self, Path(box.text())):
            box.setText(str(folder))
