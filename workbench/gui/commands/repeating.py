"""Takes the recipe beyond this window: as a command, as Python, or to a whole folder."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QUrl
from PySide6.QtGui import QDesktopServices, QGuiApplication
from PySide6.QtWidgets import QWidget

from workbench.gui.actions import action
from workbench.gui.background.latest import Latest
from workbench.gui.bench import Bench
from workbench.gui.dialogs.batch import TABLE, BatchDialog
from workbench.gui.panels.banner import Banner
from workbench.pipeline.features import default_feature
from workbench.pipeline.recipe import describe
from workbench.pipeline.reproducing import as_command, as_python
from workbench.scale.batch import BatchReport, run_batch


class Repeating(QObject):
    def __init__(self, bench: Bench, window: QWidget, banner: Banner) -> None:
        super().__init__(bench)
        self._bench, self._window, self._banner = bench, window, banner
        self._results = Path()
        self.copy_command = action(
            self, "Copy as Co&mmand", partial(self._copy, as_command, "command")
        )
        self.copy_python = action(self, "Copy as P&ython", partial(self._copy, as_python, "Python"))
        self.apply = action(self, "&Apply to Folder…", self._ask_folders)
        self._show_results = action(self, "Show the folder", self._open_results)
        self.batch = Latest(self)
        self.batch.done.connect(self._report)
        self.batch.failed.connect(banner.show_failure)
        bench.outcome_changed.connect(self._enable)
        self._enable()

    def apply_to(self, scans: Path, results: Path, suffix: str, table: Path | None = None) -> None:
        if self.batch.is_busy:
            self._banner.show_failure("Another folder is still being worked on.")
            return
        self._results, options = results, dict(self._bench.document.options)
        job = partial(
            run_batch,
            self._bench.state.recipe,
            scans,
            results,
            suffix=suffix,
            table=table,
            **options,
        )
        self.batch.request(job, f"Working through {scans.name}")

    def _ask_folders(self) -> None:
        bench = self._bench
        dialog = BatchDialog(
            self._window, bench.document.files[0].path.parent, describe(bench.state.recipe)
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
            self._banner.show_news(text, self._show_results)

    def _open_results(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(self._results))

    def _copy(self, spell: Callable[..., str], what: str) -> None:
        """With the values that the run used, where they were automatic."""
        document, state, outcome = self._bench.document, self._bench.state, self._bench.outcome
        recipe = outcome.result.recipe if outcome and outcome.result else state.recipe
        recipe = recipe.in_unit(document.cloud.setup.unit)
        files = [each.path for each in document.files]
        QGuiApplication.clipboard().setText(
            spell(recipe, default_feature(document.cloud), files, document.options)
        )
        caveat = " It repeats the run, not your corrections." if state.is_corrected else ""
        self._banner.show_news(f"Copied the {what}.{caveat}")

    def _enable(self) -> None:
        is_loaded = self._bench.loaded is not None
        self.apply.setEnabled(is_loaded)
        for command in (self.copy_command, self.copy_python):
            command.setEnabled(is_loaded and not self._bench.has_stored_clusters)
