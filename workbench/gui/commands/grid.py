"""Opens the comparison grid, and opens its cells in the main window."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from workbench.document.reading import Request
from workbench.gui.actions import action
from workbench.gui.background.inspector import Inspector
from workbench.gui.background.writer import BackgroundWriter
from workbench.gui.commands.opening import OpenActions
from workbench.gui.controller import Controller

if TYPE_CHECKING:  # The grid loads when it is first used, so that the window starts no later.
    from workbench.comparison.cells import Cell
    from workbench.comparison.live import Source
    from workbench.gui.dialogs.grid import GridDialog


class GridActions(QObject):
    def __init__(
        self,
        controller: Controller,
        window: QWidget,
        inspector: Inspector,
        writer: BackgroundWriter,
        opener: OpenActions,
    ) -> None:
        super().__init__(controller)
        self._controller, self._opener = controller, opener
        self._parts = window, controller, inspector, writer
        self.dialog: GridDialog | None = None
        self.compare = action(self, "Compare in a &Grid…", self._show, "Ctrl+G")
        self.samples = action(
            self,
            "Compare the Algorithms",
            lambda: self._show(samples=True),
            tip="Run every algorithm on the five 2D samples, side by side",
        )
        self.samples.setIconText("Compare the algorithms")
        controller.cloud_changed.connect(self._on_cloud_changed)

    def _show(self, samples: bool = False) -> None:
        """The grid is as it was left. A new one is about the open cloud, if there is one."""
        from workbench.gui.dialogs.grid import GridDialog

        dialog = self.dialog
        if dialog is None:
            dialog = self.dialog = GridDialog(*self._parts, lambda: self._opener.usual_folder)
            dialog.table.chosen.connect(self._open)
        if samples or not (dialog.plan.sources or self._controller.loaded):
            dialog.show_samples()
        elif not dialog.plan.sources:
            dialog.show_open_cloud()
        dialog.show()
        dialog.raise_()
        dialog.activateWindow()

    def _open(self, source: "Source", cell: "Cell") -> None:
        controller, loaded = self._controller, self._controller.loaded
        assert self.dialog is not None
        self.dialog.hide()
        paths, options, given = source.request.paths, source.request.options, source.request.given
        if loaded and source.cloud is loaded.document.cloud:
            controller.push(controller.state.rerun(cell.recipe, "Change Settings"))
        else:
            self._opener.read(Request(paths, options, given=given, recipe=cell.recipe))

    def _on_cloud_changed(self) -> None:
        loaded = self._controller.loaded
        if self.dialog and loaded and loaded.request.recipe is None:
            self.dialog.release_open_cloud()
