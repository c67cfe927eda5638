"""The main window: its layout, drops, and closing."""

import sys
from collections.abc import Sequence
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
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDragLeaveEvent, QDropEvent, QShowEvent
from PySide6.QtWidgets import (
    QApplication,
    QDockWidget,
    QGridLayout,
    QMainWindow,
    QScrollArea,
    QStackedWidget,
    QWidget,
)

from workbench.core import plugins
from workbench.core.work import Work
from workbench.document import warm_up
from workbench.formats import FORMATS
from workbench.gui.bars import Toolbar, fill_menus
from workbench.gui.panels.welcome import Welcome
from workbench.gui.theme import icon
from workbench.gui.widgets.basics import column, label
from workbench.gui.workspace import Workspace
from workbench.pipeline.result import Result

_USUAL_SIZE = QSize(1500, 880)
_LEFT, _RIGHT = Qt.DockWidgetArea.LeftDockWidgetArea, Qt.DockWidgetArea.RightDockWidgetArea


class MainWindow(QMainWindow):
    closed = Signal()

    def __init__(self, settings: QSettings) -> None:
        super().__init__()
        self._settings = settings
        self.space = space = Workspace(self, settings)
        self.welcome = Welcome(space.open_actions.open_files)
        self.welcome.sample_chosen.connect(lambda path: self.open([path]))
        self._compiler = QProcess(self)
        self._compiler.stateChanged.connect(self._note_compiler)
        self._lay_out()
        fill_menus(self, space, [dock.toggleViewAction() for dock in self.docks])
        space.controller.cloud_changed.connect(self._show_cloud)
        space.project_actions.changed.connect(
            lambda: self.setWindowModified(space.controller.history.unsaved is not None)
        )
        self.setAcceptDrops(True)
        if not self.restoreGeometry(self._recall("geometry")):
            self.resize((self.screen().availableSize() * 0.92).boundedTo(_USUAL_SIZE))
            if self.size() != _USUAL_SIZE:
                self.setWindowState(Qt.WindowState.WindowMaximized)
        list(FORMATS)  # The panels have loaded the other plug-ins.
        if plugins.problems:
            space.banner.show_failure("\n".join(plugins.problems))
        space.project_actions.offer_recovery()

    def open(self, paths: Sequence[Path]) -> None:
        if len(paths) == 1 and paths[0].suffix.lower() == ".toml":
            self.space.apply_recipe(paths[0])
        else:
            self.space.open_actions.open(paths)

    def warm_up(self) -> None:
        """Use the time in which the user looks for a file."""
        self.welcome.draw_samples()
        for part in (*self.docks, self.space.timeline):
            part.grab()  # Styles, fonts and icons load at the first painting.
        self.space.controller.warm_up()
        if not warm_up.is_warm():
            self._compiler.start(sys.executable, ["-P", "-m", warm_up.__name__])

    def wait_until_closed(self) -> Result | None:
        """For a script. Gives the clusters that were on show at the end."""
        loop = QEventLoop()
        self.closed.connect(loop.quit)
        loop.exec()
        controller = self.space.controller
        result, edits = controller.result, controller.state.edits
        if edits and not controller.current_result:  # The last correction was still under way.
            result = controller.document.corrected(edits, Work())
        self.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        return result

    def showEvent(self, event: QShowEvent) -> None:
        self.windowHandle().installEventFilter(self.space.recipe_actions.gestures)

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
        elif space.project_actions.unsaved() and space.controller.document.files:
            space.project_actions.before_leaving(self._close_soon)
            event.ignore()
        else:
            self._settings.setValue("geometry", self.saveGeometry())
            if space.controller.loaded:
                self._settings.setValue("docks", self.saveState())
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
        rows.addWidget(space.timeline)
        self._pages.addWidget(self.welcome)
        self._pages.addWidget(stage)
        # The banner lies over the view, which would jump if it had to make room.
        layers = QGridLayout(middle)
        layers.setContentsMargins(0, 0, 0, 0)
        layers.addWidget(self._pages, 0, 0)
        layers.addWidget(space.banner, 0, 0, Qt.AlignmentFlag.AlignTop)
        self.setCentralWidget(middle)
        self.setStatusBar(space.status)
        scroller = QScrollArea(widgetResizable=True)
        scroller.setWidget(space.recipe_actions.panel)
        scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroller.setMinimumWidth(self.fontMetrics().horizontalAdvance("0") * 41)
        self.docks = (
            self._dock("Recipe", scroller, _LEFT),
            self._dock("Parameter plots", space.recipe_actions.guides, _LEFT),
            self._dock("Clusters", space.clusters, _RIGHT),
        )
        clusters = self.docks[2].toggleViewAction()
        clusters.setIcon(icon("table"))
        clusters.setIconVisibleInMenu(False)
        clusters.setShortcut("T")
        clusters.setToolTip("The cluster table, colours and scores (T)")
        self.toolbar = Toolbar(space, clusters)
        self.addToolBar(self.toolbar)

    def _dock(self, title: str, content: QWidget, area: Qt.DockWidgetArea) -> QDockWidget:
        dock, heading, feature = (
            QDockWidget(title, self),
            label(title, "heading"),
            QDockWidget.DockWidgetFeature,
        )
        heading.setContentsMargins(14, 8, 14, 4)
        dock.setObjectName(title)
        dock.setTitleBarWidget(heading)
        dock.setWidget(content)
        dock.setFeatures(feature.DockWidgetMovable | feature.DockWidgetClosable)
        dock.setAllowedAreas(_LEFT | _RIGHT)
        dock.hide()
        dock.toggleViewAction().setEnabled(False)
        self.addDockWidget(area, dock)
        return dock

    def _recall(self, key: str) -> QByteArray:
        stored = self._settings.value(key)
        return stored if isinstance(stored, QByteArray) else QByteArray()

    def _show_cloud(self) -> None:
        self.setWindowTitle(f"{self.space.controller.document.name.replace('[*]', '[*][*]')}[*]")
        # Filling the panels and laying them out would together stall the window.
        QTimer.singleShot(1, self, self._leave_welcome)

    def _leave_welcome(self) -> None:
        if self._pages.currentWidget() is not self.welcome:
            return
        self._pages.setCurrentIndex(1)
        self.toolbar.show_tools()
        for dock in self.docks:
            # On a small screen the table would leave the view too little room.
            dock.setVisible(dock is not self.docks[2] or self.width() >= _USUAL_SIZE.width())
            dock.toggleViewAction().setEnabled(True)
        if not self.restoreState(self._recall("docks")):
            self.resizeDocks(self.docks[:2], [5, 3], Qt.Orientation.Vertical)
        self.space.view.setFocus()

    def _note_compiler(self, state: QProcess.ProcessState) -> None:
        self.space.status.show_compiling_elsewhere(state is QProcess.ProcessState.Running)


def _dropped_paths(event: QDropEvent) -> list[Path]:
    return [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]


def _accept_as_copy(event: QDropEvent) -> None:
    """Told that the drop was a move, a file manager may delete the file."""
    event.setDropAction(Qt.DropAction.CopyAction)
    event.accept()
