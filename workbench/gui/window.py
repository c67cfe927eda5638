"""The main window: its layout, its menus, drops, and closing."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar, cast

from PySide6.QtCore import QByteArray, QProcess, QSettings, QSize, Qt
from PySide6.QtGui import QAction, QCloseEvent, QDragEnterEvent, QDragLeaveEvent, QDropEvent
from PySide6.QtWidgets import (
    QDockWidget,
    QGridLayout,
    QMainWindow,
    QScrollArea,
    QStackedWidget,
    QWidget,
)

from workbench.document import warm_up
from workbench.gui.actions import action
from workbench.gui.dialogs.help import ControlsDialog
from workbench.gui.files import Files
from workbench.gui.opener import Opened
from workbench.gui.panels.banner import Banner
from workbench.gui.panels.fold import column
from workbench.gui.panels.status import StatusLine
from workbench.gui.panels.timeline import Timeline
from workbench.gui.panels.toolbar import Toolbar
from workbench.gui.panels.welcome import Welcome
from workbench.gui.runner import Runner
from workbench.gui.session import Session
from workbench.gui.theme import COLORS, label
from workbench.gui.view import CloudView

T = TypeVar("T")

_USUAL_SIZE = QSize(1400, 860)


class MainWindow(QMainWindow):
    def __init__(self, settings: QSettings | None = None) -> None:
        super().__init__()
        self._settings = settings or QSettings()
        self.view, self.banner, self.runner = CloudView(), Banner(), Runner(self)
        self.view.set_background(COLORS["canvas"])
        self.files = Files(self, self._settings, self.runner, self.banner)
        self.status = StatusLine(
            [self.files.opener.worker, self.runner.clusterer, self.files.exporter.worker]
        )
        self.session = Session(self.runner, self.view, self.banner, self.status)
        self.timeline, self.toolbar = Timeline(self.runner), Toolbar(self.files, self.view)
        self.welcome = Welcome(self.files.open_action)
        self.welcome.sample_chosen.connect(lambda path: self.open([path]))
        self.files.opened.connect(self._show_cloud)
        self.session.panel.edited.connect(self.timeline.pause)
        self._compiler = QProcess(self)
        self._compiler.stateChanged.connect(self._note_compiler)
        self._lay_out()
        self._fill_menus()
        self._restore()
        self.setAcceptDrops(True)

    @property
    def is_settled(self) -> bool:
        """Whether all that was asked for is done and on the screen, the plots apart."""
        files, runner = self.files, self.runner
        if files.opener.is_busy or files.exporter.is_busy or runner.is_running or runner.is_drawing:
            return False
        return files.current is None or self.view.is_settled

    def open(self, paths: Sequence[Path]) -> None:
        self.files.open(paths)

    def warm_up(self) -> None:
        """Use the time in which the user looks for a file."""
        self.welcome.draw_samples()
        self.runner.warm_up()
        if not warm_up.is_warm():
            self._compiler.start(sys.executable, ["-P", "-m", warm_up.__name__])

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
        self._settings.setValue("geometry", self.saveGeometry())
        if self.files.current:
            self._settings.setValue("docks", self.saveState())
        self._settings.setValue("point_size", self.toolbar.point_size.value())
        self._settings.setValue("lighting", self.toolbar.lighting.isChecked())
        self.hide()  # What follows may have to wait for an export or for the compiler.
        self.timeline.pause()
        self._compiler.kill()
        self._compiler.waitForFinished()
        self.welcome.worker.cancel()
        for part in (self.runner, self.session.advisor, self.files, self.welcome.worker):
            part.stop()
        event.accept()

    def _lay_out(self) -> None:
        stage, middle, self._pages = QWidget(), QWidget(), QStackedWidget()
        rows = column(stage)
        rows.setSpacing(0)
        rows.addWidget(self.view, 1)
        rows.addWidget(self.timeline)
        self._pages.addWidget(self.welcome)
        self._pages.addWidget(stage)
        # The banner lies over the view, which would jump if it had to make room.
        layers = QGridLayout(middle)
        layers.setContentsMargins(0, 0, 0, 0)
        layers.addWidget(self._pages, 0, 0)
        layers.addWidget(self.banner, 0, 0, Qt.AlignmentFlag.AlignTop)
        self.setCentralWidget(middle)
        self.addToolBar(self.toolbar)
        self.setStatusBar(self.status)
        scroller = QScrollArea(widgetResizable=True)
        scroller.setWidget(self.session.panel)
        scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroller.setMinimumWidth(self.fontMetrics().horizontalAdvance("0") * 41)
        self.docks = [
            self._dock("Clustering", scroller),
            self._dock("Help with choosing", self.session.guides),
        ]

    def _dock(self, title: str, content: QWidget) -> QDockWidget:
        dock = QDockWidget(title, self)
        dock.setObjectName(title)
        dock.hide()
        dock.setWidget(content)
        heading = label(title, "heading")
        heading.setContentsMargins(14, 8, 14, 4)
        dock.setTitleBarWidget(heading)
        dock.setFeatures(
            QDockWidget.DockWidgetFeature.DockWidgetMovable
            | QDockWidget.DockWidgetFeature.DockWidgetClosable
        )
        dock.setAllowedAreas(
            Qt.DockWidgetArea.LeftDockWidgetArea | Qt.DockWidgetArea.RightDockWidgetArea
        )
        dock.toggleViewAction().setEnabled(False)
        self.addDockWidget(Qt.DockWidgetArea.LeftDockWidgetArea, dock)
        return dock

    def _fill_menus(self) -> None:
        bar = self.menuBar()
        self.files.fill_menu(bar.addMenu("&File"))
        view = bar.addMenu("&View")
        view.addActions(self.toolbar.view_commands)
        view.addSeparator()
        view.addActions([dock.toggleViewAction() for dock in self.docks])
        run = bar.addMenu("&Run")
        run.addActions([self.session.run_again, self.status.cancel])
        run.addSeparator()
        run.addActions(self.timeline.commands)
        bar.addMenu("&Help").addAction(
            action(self, "&Mouse and Keys", "", self._show_controls, "F1")
        )

    def _restore(self) -> None:
        if not self.restoreGeometry(self._recall("geometry", QByteArray())):
            room = self.screen().availableSize() * 0.92
            self.resize(room.boundedTo(_USUAL_SIZE))
            if self.size() != _USUAL_SIZE:
                self.setWindowState(Qt.WindowState.WindowMaximized)
        self.toolbar.point_size.setValue(self._recall("point_size", 0))
        self.toolbar.lighting.setChecked(self._recall("lighting", True))

    def _recall(self, key: str, default: T) -> T:
        return cast(T, self._settings.value(key, default, type(default)))

    def _show_cloud(self, opened: Opened) -> None:
        self.setWindowTitle(opened.request.name.replace("[*]", "[*][*]"))
        self.timeline.pause()
        if self._pages.currentWidget() is self.welcome:
            self._pages.setCurrentIndex(1)
            for dock in self.docks:
                dock.show()
                dock.toggleViewAction().setEnabled(True)
            if not self.restoreState(self._recall("docks", QByteArray())):
                self.resizeDocks(self.docks, [3, 2], Qt.Orientation.Vertical)
            self.view.setFocus()
        self.session.show_cloud(opened)

    def _show_controls(self) -> None:
        dialog = ControlsDialog(self, self.findChildren(QAction))
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.show()

    def _note_compiler(self, state: QProcess.ProcessState) -> None:
        self.status.is_compiling_elsewhere = state is QProcess.ProcessState.Running


def _dropped_paths(event: QDropEvent) -> list[Path]:
    return [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]


def _accept_as_copy(event: QDropEvent) -> None:
    """Told that the drop was a move, a file manager may delete the file."""
    event.setDropAction(Qt.DropAction.CopyAction)
    event.accept()
