import gc

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QMimeData, QPoint, QPointF, QSettings, Qt, QThread, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QImage
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractItemView, QApplication, QFileDialog, QMessageBox

from workbench.document.document import State, UndoHistory
from workbench.gui.launch import prepare_application
from workbench.gui.view import request_opengl
from workbench.gui.window import MainWindow
from workbench.pipeline.recipe import Recipe

request_opengl()

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
LONG_ENOUGH_TO_COMPILE = 180_000


class User:
    """Works a window with the mouse and the keys, and looks at it."""

    def __init__(self, qtbot, settings_file):
        self.qtbot = qtbot
        self.window = MainWindow(QSettings(str(settings_file), QSettings.Format.IniFormat))
        self.window.setWindowState(Qt.WindowState.WindowNoState)
        with qtbot.waitExposed(self.window):
            self.window.show()
        self.space = self.window.space
        self.controller = self.space.controller
        # Most tests are about DBSCAN's controls, so this user chose it for an earlier scan.
        self.controller.history = UndoHistory([State(Recipe())])
        self.panel, self.view = self.space.recipe_actions.panel, self.space.view

    @property
    def result(self):
        self.wait()
        return self.controller.run.output.result

    @property
    def banner(self):
        return self.space.banner.message.text() if self.space.banner.isVisible() else ""

    @property
    def current(self):
        self.wait()
        return self.controller.current_result

    def wait(self, until=None):
        self.qtbot.waitUntil(
            until or (lambda: self.space.is_settled), timeout=LONG_ENOUGH_TO_COMPILE
        )

    def wait_for_plots(self):
        self.wait(lambda: self.space.is_settled and not self.space.recipe_actions.advisor.is_busy)

    def wait_for_report(self):
        self.wait(lambda: self.space.is_settled and not self.space.inspector.is_busy)
        return self.space.inspector.report

    def answer(self, button):
        """The next question, whenever it comes. Returns a list that will hold its text."""
        asked, timer = [], QTimer(self.window, interval=10)

        def reply():
            if isinstance(box := QApplication.activeModalWidget(), QMessageBox):
                timer.stop()
                asked.append(box.text())
                box.button(QMessageBox.StandardButton[button]).click()

        timer.timeout.connect(reply)
        timer.start()
        return asked

    def drop(self, *paths, wait=True):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        rest = Qt.DropAction.CopyAction | Qt.DropAction.MoveAction, data, LEFT, PLAIN
        for event in (
            QDragEnterEvent(QPointF(600, 300), *rest),
            QDropEvent(QPointF(600, 300), *rest),
        ):
            QApplication.sendEvent(self.window.windowHandle(), event)
            assert event.isAccepted()
        assert event.dropAction() == Qt.DropAction.CopyAction
        if wait:
            self.wait()

    def choose(self, kind):
        self.panel.algorithm.chooser.setCurrentText(kind.title)

    def control(self, name):
        return self.panel.form.controls[name]

    def type(self, name, text):
        box = self.control(name).box
        box.selectAll()
        self.qtbot.keyClicks(box, text)
        self.qtbot.keyClick(box, Qt.Key.Key_Return)

    def press(self, key, modifier=PLAIN):
        self.window.activateWindow()
        self.wait(self.window.isActiveWindow)
        self.qtbot.keyClick(self.view, key, modifier)

    def click(self, widget, place=None, button=LEFT, modifier=PLAIN):
        self.qtbot.mouseClick(widget, button, modifier, place or widget.rect().center())

    def drag(self, widget, *places, on_the_way=lambda: None):
        """By way of the window, as the events of a real mouse come."""
        handle = self.window.windowHandle()
        places = [widget.mapTo(self.window, place) for place in places]
        QTest.mousePress(handle, LEFT, PLAIN, places[0])
        for place in places[1:]:
            QTest.mouseMove(handle, place)
            on_the_way()
        QTest.mouseRelease(handle, LEFT, PLAIN, places[-1])

    def export(self, path, command=None):
        """Through the real dialog."""

        def fill_in():
            dialog = QApplication.activeModalWidget()
            assert isinstance(dialog, QFileDialog)
            name = dialog.focusWidget()
            for view in dialog.findChildren(QAbstractItemView):
                view.clearSelection()  # As typing does, but only in a dialog that is active.
            name.setText(str(path))
            self.qtbot.keyClick(name, Qt.Key.Key_Return)

        QTimer.singleShot(0, fill_in)
        (command or self.space.export_actions.cloud).trigger()
        self.wait()

    def look(self):
        """The view's pixels, as (height, width, 3)."""
        self.wait()
        image = self.view.grabFramebuffer().convertToFormat(QImage.Format.Format_RGBX8888)
        return np.array(image.bits()).reshape(image.height(), -1, 4)[..., :3]

    def place_of(self, position):
        return QPoint(*self.view.camera.project(np.asarray(position)).astype(int).tolist())

    def colors_at(self, positions):
        x, y = self.view.camera.project(positions).astype(int).T
        return self.look()[y, x]


@pytest.fixture(scope="session")
def application(qapp):
    prepare_application(qapp)
    yield qapp
    gc.enable()


@pytest.fixture
def new_user(application, qtbot, tmp_path):
    users = []

    def arrive():
        users.append(User(qtbot, tmp_path / "settings.ini"))
        return users[-1]

    yield arrive
    for each in users:
        each.wait(lambda each=each: not each.space.writer.is_busy)
        each.controller.history.mark_saved(each.controller.history.unsaved)
        assert each.window.close()
        assert not any(thread.isRunning() for thread in each.window.findChildren(QThread))
        each.window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()


@pytest.fixture
def user(new_user):
    return new_user()
