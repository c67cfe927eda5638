"""Takes the recipe beyond this window: as a command, as Python, or to a folder or a survey."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, QUrl
from PySide6.QtGui import QDesktopServices, QGuiApplication
from PySide6.QtWidgets import QWidget

from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.gui.actions import action
from workbench.gui.commands.exports import ExportActions
from workbench.gui.controller import Controller
from workbench.gui.dialogs.batch import BatchDialog, Order
from workbench.gui.panels.banner import Banner
from workbench.gui.worker import BackgroundTask
from workbench.pipeline.features import default_feature
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.recipe_file import PRESET_NAMES, load_recipe
from workbench.pipeline.reproducing import as_command, as_python, as_track_command, as_track_python
from workbench.scale.batch import BatchReport, run_batch
from workbench.scale.naming import OutputExistsError

if TYPE_CHECKING:
    from workbench.scale.tiled import TiledReport

_VEGETATION_HEIGHTS = {"medium_vegetation", "high_vegetation"}


class BatchActions(QObject):
    def __init__(
        self, controller: Controller, window: QWidget, banner: Banner, exports: ExportActions
    ) -> None:
        super().__init__(controller)
        self._controller, self._window, self._banner = controller, window, banner
        self._exports, self._order = exports, Order(Path(), Path(), False, {})
        self.copy_command = action(
            self, "Copy as Co&mmand", partial(self._copy, as_command, "command")
        )
        self.copy_python = action(self, "Copy as P&ython", partial(self._copy, as_python, "Python"))
        self.apply = action(self, "&Apply to Folder…", self._ask_folders)
        self._show_results = action(self, "Show the folder", self._open_results)
        self._run_whole = action(self, "Run in tiles…", self._ask_folders)
        self._replace = action(self, "Replace the results", lambda: self.start(self._order, True))
        self.batch = BackgroundTask(self)
        self.batch.done.connect(self._report)
        self.batch.failed.connect(self._fail)
        controller.cloud_changed.connect(self._offer_whole)
        controller.result_changed.connect(self._enable)
        self._enable()

    def start(self, order: Order, force: bool = False) -> None:
        if self.batch.is_busy:
            self._banner.show_failure("Another folder is still being processed.")
            return
        self._order, recipe = order, self._controller.state.recipe
        reading = self._controller.document.options.replace(central_points=None)
        job: Callable[..., object] = partial(run_batch, **dict(reading))
        if order.is_tiled:
            job = partial(_run_tiled, force=force, **reading.setup_values())
        options = self._exports.write_options.model_dump(include=_VEGETATION_HEIGHTS)
        if "terrain" in order.options:
            options |= dict(self._exports.raster_options)
        job = partial(job, recipe, order.scans, order.results, **options, **order.options)
        self.batch.request(job, f"Processing {order.scans.name}")

    def _ask_folders(self) -> None:
        document, loaded = self._controller.document, self._controller.loaded
        assert loaded is not None
        path, is_sample = document.files[0].path, bool(document.cloud.source.sampled_from)
        scans = path if is_sample and not loaded.request.sequence else path.parent
        recipe = self._controller.state.recipe
        dialog = BatchDialog(self._window, scans, recipe, is_sample, path.suffix.lower())
        dialog.accepted.connect(lambda: self.start(dialog.order()))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def _offer_whole(self) -> None:
        cloud = self._controller.document.cloud
        total = cloud.source.sampled_from
        self.apply.setText("&Apply to the Whole File…" if total else "&Apply to Folder…")
        if total and not self._banner.shows_failure:
            self._banner.show_message(
                f"This is a sample: {len(cloud):,} of {total:,} points, from the middle and at "
                "full density. Tune the recipe here, and then run it on the whole file in tiles.",
                self._run_whole,
            )

    def _report(self, report: "BatchReport | TiledReport") -> None:
        if not isinstance(report, BatchReport):
            text = f"Finished {self._order.scans.name} in {counted(report.tile_count, 'tile')}"
            text = " ".join([f"{text}: {report}.", *report.notes])
            self._banner.show_message(text, self._show_results)
            return
        text = f"{report}. Each file has a row in {report.summary_path.name}."
        if report.failures:
            self._banner.show_failure(f"{text} {report.failures[0].error}", self._show_results)
        else:
            self._banner.show_message(text, self._show_results)

    def _fail(self, error: Exception) -> None:
        if isinstance(error, OutputExistsError):
            self._banner.show_failure(f"{error.path} exists.", self._replace)
        else:
            self._banner.show_failure(error)

    def _open_results(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(self._order.results))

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
        feature, options = default_feature(document.cloud), document.options
        caveat = " It repeats the run, not your corrections." * self._controller.shows_corrections
        if state.tracks is None:
            text = spell(recipe, feature, files, options)
        elif spell is as_python:
            text = as_track_python(
                state.recipe, feature, files[0], options, state.tracks.run.tracking
            )
        else:
            presets = {load_recipe(name).in_unit(recipe.unit): name for name in PRESET_NAMES}
            name = presets.get(state.recipe, f"{files[0].stem}_recipe.toml")
            text = as_track_command(name, files[0], options, state.tracks.run.tracking)
            caveat += f" Save the recipe as {name} for it." * (state.recipe not in presets)
        QGuiApplication.clipboard().setText(text)
        self._banner.show_message(f"Copied the {what}.{caveat}")

    def _enable(self) -> None:
        is_loaded = bool(self._controller.loaded and self._controller.document.files)
        self.apply.setEnabled(is_loaded and not self._controller.frame)
        for command in (self.copy_command, self.copy_python):
            command.setEnabled(is_loaded and not self._controller.has_stored_clusters)


def _run_tiled(
    recipe: Recipe, scans: Path, results: Path, work: Work, **options: Any
) -> "TiledReport":
    from workbench.scale.tiled import run_tiled  # It would slow the launch.

    return run_tiled(recipe, scans, f"{results}{os.sep}", work, **options)
