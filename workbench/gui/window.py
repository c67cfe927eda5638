"""The main window: its layout, drops, and closing."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from PySide6.QtCore import (
    QByteArray,
    QEvent,
    QEventLoop,
    QProcess,
    QSettings,
    QSize,
    Qt,
    QTimer,
    Signal,
)
from PySide6.QtGui import (
    QCloseEvent,
    QDragEnterEvent,
    QDragLeaveEvent,
    QDropEvent,
    QResizeEvent,
    QShowEvent,
)
from PySide6.QtWidgets import QApplication, QGridLayout, QMainWindow, QStackedWidget, QWidget

from workbench.core import plugins
from workbench.core.work import Work
from workbench.document import warm_up
from workbench.formats import FORMATS
from workbench.gui.bars import Toolbar, fill_menus
from workbench.gui.panels.docks import WIDE, Docks
from workbench.gui.panels.welcome import Welcome
from workbench.gui.widgets.basics import column
from workbench.gui.workspace import Workspace
from workbench.pipeline.result import Result

_USUAL_SIZE = QSize(WIDE, 880)
_BELOW_BANNER = 52


class MainWindow(QMainWindow):
    closed = Signal()

    def __init__(self, settings: QSettings) -> None:
        super().__init__()
        self._settings = settings
        self.space = space = Workspace(self, settings)
        self.welcome = Welcome(
            space.open_actions.open_files, space.grid_actions.samples, space.sketch_actions.new
        )
        self.welcome.sample_chosen.connect(lambda path: self.open([path]))
        self._compiler = QProcess(self)
        self._compiler.stateChanged.connect(self._note_compiler)
        self._lay_out()
        fill_menus(self, space, self.docks.commands)
        space.controller.cloud_changed.connect(self._show_cloud)
        space.project_actions.changed.connect(self._show_unsaved)
        space.sketch_actions.changed.connect(self._show_unsaved)
        self.setAcceptDrops(True)
        geometry = settings.value("geometry")
        if not (isinstance(geometry, QByteArray) and self.restoreGeometry(geometry)):
            self.resize(self.screen().availableSize().boundedTo(_USUAL_SIZE))
            if self.size() != _USUAL_SIZE:
                self.setWindowState(Qt.WindowState.WindowMaximized)
        list(FORMATS)  # The panels have loaded the other plug-ins.
        if plugins.problems:
            space.banner.show_failure("\n".join(plugins.problems))
        space.sketch_actions.offer_recovery()
        space.project_actions.offer_recovery()

    def open(self, paths: Sequence[Path]) -> None:
        if len(paths) == 1 and paths[0].suffix.lower() == ".toml":
            self.space.apply_recipe(paths[0])
        else:
            self.space.open_actions.open(paths)

    def warm_up(self) -> None:
        """Use the time in which the user looks for a file."""
        self.welcome.draw_samples()
        for part in self.docks.recipe, self.docks.clusters, self.space.timeline:
            part.grab()  # Styles, fonts and icons load at the first painting.
        self.space.controller.warm_up()
        if not warm_up.is_warm():
            self._compiler.start(sys.executable, ["-P", "-m", "workbench.compiling.processes"])

    def wait_until_closed(self) -> Result | Iterator[Result] | None:
        """For a script. Gives the clusters that were on show at the end, or all the frames."""
        loop = QEventLoop()
        self.closed.connect(loop.quit)
        loop.exec()
        controller = self.space.controller
        result, edits, tracks = controller.result, controller.state.edits, controller.state.tracks
        if edits and not controller.current_result:  # The last correction was still under way.
            result = controller.document.corrected(edits, Work())
        self.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        return (frame.result for frame in tracks.frames(Work())) if tracks else result

    def showEvent(self, event: QShowEvent) -> None:
        self.windowHandle().installEventFilter(self.space.recipe_actions.gestures)

    def resizeEvent(self, event: QResizeEvent) -> None:
        QTimer.singleShot(0, self, self.docks.arrange)  # Docks cannot move during a layout.

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if _dropped_paths(event):
            self.welcome.set_drop_active(True)
            _accept_as_copy(event)

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        self.welcome.set_drop_active(False)

    def dropEvent(self, event: QDropEvent) -> None:
        self.welcome.set_drop_active(False)
        self.open(_dropped_paths(event))
        _accept_as_copy(event)

    def closeEvent(self, event: QCloseEvent) -> None:
        space = self.space
        if space.writer.is_busy:
            space.writer.when_idle(self._close_soon)
            event.ignore()
        elif space.sketch_actions.is_unsaved or (
            space.project_actions.unsaved() and space.controller.document.files
        ):
            space.sketch_actions.before_leaving(self._close_soon)
            event.ignore()
        else:
            self._settings.setValue("geometry", self.saveGeometry())
            self.docks.remember()
            self.hide()  # What follows may have to wait for the compiler.
            self._compiler.kill()
            self._compiler.waitForFinished()
            space.stop()
            self.closed.emit()

    def _close_soon(self) -> None:
        QTimer.singleShot(0, self, self.close)

    def _lay_out(self) -> None:
        space, stage, middle, self._pages = self.space, QWidget(), QWidget(), QStackedWidget()
        rows = column(stage, 0)
        rows.addWidget(space.views, 1)
        rows.addWidget(space.steps)
        rows.addWidget(space.frames)
        self._pages.addWidget(self.welcome)
        self._pages.addWidget(stage)
        # The banner lies over the view, which would jump if it had to make room.
        layers = QGridLayout(middle)
        layers.setContentsMargins(0, 0, 0, 0)
        layers.setSpacing(0)
        layers.setRowMinimumHeight(0, _BELOW_BANNER)
        layers.setRowStretch(1, 1)
        top = Qt.AlignmentFlag.AlignTop
        layers.addWidget(self._pages, 0, 0, 2, 1)
        layers.addWidget(space.busy_sign, 1, 0, top | Qt.AlignmentFlag.AlignHCenter)
        layers.addWidget(space.banner, 0, 0, 2, 1, top)
        self.setCentralWidget(middle)
        self.setStatusBar(space.status)
        tuning = space.recipe_actions
        self.docks = Docks(self, tuning.panel, tuning.guides, space.clusters, self._settings)
        self.toolbar = Toolbar(space, self.docks.table)
        self.addToolBar(self.toolbar)

    def _show_cloud(self) -> None:
        self.setWindowTitle(f"{self.space.controller.document.name.replace('[*]', '[*][*]')}[*]")
        # Filling the panels and laying them out would together stall the window.
        QTimer.singleShot(1, self, self._leave_welcome)

    def _show_unsaved(self) -> None:
        space = self.space
        self.setWindowModified(
            bool(space.controller.history.unsaved) or space.sketch_actions.is_unsaved
        )

    def _leave_welcome(self) -> None:
        if self._pages.currentWidget() is not self.welcome:
            return
        self._pages.setCurrentIndex(1)
        self.toolbar.show_tools()
        self.docks.show()
        self.space.view.setFocus()

    def _note_compiler(self, state: QProcess.ProcessState) -> None:
        self.space.status.show_compiling_elsewhere(state is QProcess.ProcessState.Running)


def _dropped_paths(event: QDropEvent) -> list[Path]:
    return [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]


def _accept_as_copy(event: QDropEvent) -> None:
    """Told that the drop was a move, a file manager may delete the file."""
    event.setDropAction(Qt.DropAction.CopyAction)
    event.accept()
