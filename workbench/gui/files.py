"""The File menu and what stands behind it: opening, stepping through a folder, and exporting."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QObject, QSettings, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QDialog, QMainWindow, QMenu

from workbench.core.resources import SAMPLE_CLOUDS
from workbench.formats import AmbiguousColumnsError, ReadOptions, WriteOptions
from workbench.gui.actions import action
from workbench.gui.dialogs.files import ask_export_path, ask_files, ask_folder
from workbench.gui.dialogs.reading import ReadDialog
from workbench.gui.exporter import Exporter
from workbench.gui.opener import Opened, Opener, Request
from workbench.gui.panels.banner import Banner
from workbench.gui.panels.welcome import SAMPLES
from workbench.gui.recent import RecentMenu
from workbench.gui.runner import Runner


class Files(QObject):
    opened = Signal(object)

    def __init__(
        self, window: QMainWindow, settings: QSettings, runner: Runner, banner: Banner
    ) -> None:
        super().__init__(window)
        self._window, self._banner = window, banner
        self.current: Opened | None = None
        self._export_folder: Path | None = None
        self._troubled: Request | None = None
        self.opener, self.exporter = Opener(self), Exporter(runner, self)
        self.opener.opened.connect(self._on_opened)
        self.opener.failed.connect(self._on_failed)
        self.exporter.exported.connect(lambda path: banner.show_news(f"Exported to {path}"))
        self.exporter.failed.connect(banner.show_failure)
        self.recent = RecentMenu(settings, window)
        self.recent.chosen.connect(lambda path: self.open([path]))

        self.open_action = action(
            self, "&Open…", "Open one or more files", self._ask_files, "Ctrl+O", "open"
        )
        self.export_action = action(
            self,
            "&Export…",
            "Write the result, in the colours shown",
            self._ask_export,
            "Ctrl+E",
            "export",
        )
        self.previous = action(
            self,
            "&Previous File",
            "The folder's previous file",
            lambda: self._step(-1),
            "PgUp",
            "previous",
        )
        self.next = action(
            self, "&Next File", "The folder's next file", lambda: self._step(1), "PgDown", "next"
        )
        self._reopen = action(self, "Reopen with Options…", "", self._ask_options_for_current)
        self._retry = action(self, "Reading options…", "", self._ask_options_for_troubled)
        self._write_options = {
            spec.name: QAction(spec.title, self, checkable=True, toolTip=spec.help)
            for spec in WriteOptions.specs()
        }
        self._enable()

    def fill_menu(self, menu: QMenu) -> None:
        menu.addAction(self.open_action)
        menu.addAction(action(self, "Open &Folder…", "", self._ask_folder, "Ctrl+Shift+O"))
        menu.addMenu(self.recent)
        samples = menu.addMenu("Open &Sample")
        for sample in SAMPLES:
            paths = [SAMPLE_CLOUDS / sample["file"]]
            samples.addAction(sample["title"]).triggered.connect(
                lambda _=False, paths=paths: self.open(paths)
            )
        menu.addActions([self._reopen, self.previous, self.next])
        menu.addSeparator()
        menu.addAction(self.export_action)
        options = menu.addMenu("Export Options")
        options.setToolTipsVisible(True)
        options.addActions(list(self._write_options.values()))
        menu.addSeparator()
        menu.addAction(action(self, "&Quit", "", self._window.close, "Ctrl+Q"))

    def open(self, paths: Sequence[Path]) -> None:
        if paths:
            self.opener.open(Request(paths))

    def reopen(self, options: ReadOptions) -> None:
        if self.current:
            self.opener.open(self.current.request._replace(options=options, keep_settings=False))

    def export(self, path: Path) -> None:
        if self.current:
            self._export_folder = path.parent
            chosen = {name: each.isChecked() for name, each in self._write_options.items()}
            self.exporter.export(self.current.document, path, WriteOptions(**chosen))

    def stop(self) -> None:
        self.opener.stop()
        self.exporter.stop()

    def _on_opened(self, opened: Opened) -> None:
        self.current, request = opened, opened.request
        self._banner.outdate()
        self.exporter.drop_waiting()
        if request.sequence:
            self.recent.remember(request.paths[0].parent)
        elif len(request.paths) == 1 and request.paths[0].parent != SAMPLE_CLOUDS:
            self.recent.remember(request.paths[0])
        self._enable()
        self.opened.emit(opened)

    def _on_failed(self, request: Request, error: Exception) -> None:
        if isinstance(error, AmbiguousColumnsError):
            self._ask_options(request, error)
            return
        self._troubled = request
        flags = (f"--{name.replace('_', '-')}" for name in ReadOptions.model_fields)
        has_cure = request.options != ReadOptions() or any(flag in str(error) for flag in flags)
        self._banner.show_failure(str(error), self._retry if has_cure else None)

    def _enable(self) -> None:
        self.export_action.setEnabled(self.current is not None)
        self._reopen.setEnabled(self.current is not None)
        for command in (self.previous, self.next):
            command.setEnabled(self.current is not None and len(self.current.request.sequence) > 1)

    def _step(self, steps: int) -> None:
        """From the file last asked for, so that a broken one can be stepped over."""
        assert self.current is not None
        request, latest = self.current.request, self.opener.request
        if latest and latest.sequence is request.sequence:
            request = latest
        place = request.sequence.index(request.paths[0]) + steps
        if 0 <= place < len(request.sequence):
            self.opener.open(request._replace(paths=[request.sequence[place]], keep_settings=True))

    def _usual_folder(self) -> Path:
        return next((path.parent for path in self.recent.paths), Path.cwd())

    def _ask_files(self) -> None:
        self.open(ask_files(self._window, self._usual_folder()))

    def _ask_folder(self) -> None:
        self.open(ask_folder(self._window, self._usual_folder()))

    def _ask_export(self) -> None:
        assert self.current is not None
        folder = self._export_folder or self._usual_folder()
        if path := ask_export_path(self._window, folder, self.current.document.cloud):
            self.export(path)

    def _ask_options_for_current(self) -> None:
        if self.current:
            self._ask_options(self.current.request._replace(keep_settings=False))

    def _ask_options_for_troubled(self) -> None:
        if self._troubled:
            self._ask_options(self._troubled)

    def _ask_options(self, request: Request, doubt: AmbiguousColumnsError | None = None) -> None:
        def answer(outcome: int) -> None:
            if outcome == QDialog.DialogCode.Accepted:
                self.opener.open(request._replace(options=dialog.form.model))
            dialog.deleteLater()

        dialog = ReadDialog(self._window, request.name, request.options, doubt)
        dialog.finished.connect(answer)
        dialog.open()
