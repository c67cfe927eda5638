"""Starts the window, or says in one line why it cannot be opened."""

import gc
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.core.errors import WorkbenchError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from PySide6.QtWidgets import QApplication

    from workbench.gui.window import MainWindow
    from workbench.pipeline.result import Result

_NAME = "pointcloud-workbench"
_INSTEAD = "without a window, use: workbench cluster dbscan FILE -o OUT.ply"


def launch(paths: list[Path]) -> int:
    for number in signal.SIGINT, signal.SIGTERM:  # Qt's loop would never let Python handle them.
        signal.signal(number, signal.SIG_DFL)
    application, window = _open_window()
    if paths:
        window.open(paths)
    gc.freeze()
    return application.exec()


def show(
    cloud: Any, result: "Result | ArrayLike | None" = None
) -> "Result | Iterator[Result] | None":
    """Open the window on a cloud, with a result or any (N,) labels, and wait until it is closed.

    With neither, the cloud is clustered as a dropped file is. Returns the clusters that were on
    show at the end, with your corrections, names and classes. In place of a cloud, a path or what
    `read_sequence` returns is opened as if it were dropped. For a recording, the
    corrected frames are returned as `track` gives them.
    """
    from workbench.api import as_result
    from workbench.document.reading import Request
    from workbench.pipeline.inputs import as_cloud
    from workbench.sequences.sequence import CloudSequence

    if isinstance(cloud, CloudSequence | str | os.PathLike):
        if result is not None:
            raise WorkbenchError("a result can be shown only on one cloud")
        if isinstance(cloud, CloudSequence):
            request = Request([], cloud.options, given=cloud)
        else:
            request = Request([Path(cloud)])
    else:
        cloud = as_cloud(cloud)
        given = None if result is None else as_result(cloud, result)
        if given and len(given.ids) != len(cloud):
            raise WorkbenchError("the result belongs to another cloud")
        request = Request([], given=given.on(cloud) if given else cloud)
    collects, interval = gc.isenabled(), sys.getswitchinterval()
    try:
        _, window = _open_window()
        window.space.open_actions.read(request)
        return window.wait_until_closed()
    finally:
        sys.setswitchinterval(interval)
        if collects:
            gc.enable()


def _open_window() -> tuple["QApplication", "MainWindow"]:
    try:
        application = start_application()
        from PySide6.QtCore import QSettings

        from workbench.gui.window import MainWindow
    except ImportError as error:
        raise _cannot_open(f"a library is missing ({error})") from error
    window = MainWindow(
        QSettings(QSettings.Format.IniFormat, QSettings.Scope.UserScope, _NAME, "window")
    )
    window.show()
    window.warm_up()
    return application, window


def start_application() -> "QApplication":
    from PySide6.QtCore import QtMsgType, qInstallMessageHandler
    from PySide6.QtWidgets import QApplication

    from workbench.gui.view import opengl_problem, request_opengl

    if isinstance(running := QApplication.instance(), QApplication):  # A script may have one.
        prepare_application(running)
        return running
    heard: list[str] = []

    def listen(kind: QtMsgType, _: object, message: str) -> None:
        """Qt aborts the process after a fatal message, and blames the wrong library for it."""
        heard.append(message)
        if kind is QtMsgType.QtFatalMsg:
            print(
                f"workbench: {_cannot_open(_cause(' '.join(heard)))}", file=sys.stderr, flush=True
            )
            os._exit(1)

    qInstallMessageHandler(listen)
    request_opengl()
    application = QApplication(["workbench"])
    problem = opengl_problem()
    qInstallMessageHandler(None)
    if problem:
        raise _cannot_open(f"it needs OpenGL 3.3, but {problem}")
    prepare_application(application)
    return application


def prepare_application(application: "QApplication") -> None:
    from workbench.gui.theme import apply_theme

    application.setApplicationName(_NAME)
    application.setDesktopFileName(_NAME)
    application.setApplicationDisplayName("Point Cloud Workbench")
    apply_theme(application)
    # With OpenGL in the window, each blink of a text cursor would compose all of it again.
    application.setCursorFlashTime(0)
    _collect_garbage_on_this_thread(application)
    # A frame takes the GIL back hundreds of times, and each may wait this long for a worker.
    sys.setswitchinterval(1e-4)


def _collect_garbage_on_this_thread(application: "QApplication") -> None:
    """A collection on a worker thread could destroy Qt objects there."""
    from pyqtgraph.util.garbage_collector import GarbageCollector

    gc.disable()
    if application.property("collects_garbage"):
        return
    application.setProperty("collects_garbage", True)
    collector = GarbageCollector(interval=0.25)
    collector.timer.setSingleShot(True)  # A repeating timer would wake an idle window.

    def schedule() -> None:
        if gc.get_count()[0] > collector.threshold[0] and not collector.timer.isActive():
            collector.timer.start()

    application.eventDispatcher().awake.connect(schedule)


def _cause(messages: str) -> str:
    if "could not connect to display" in messages:
        return "there is no display"
    if "GLX" in messages or "EGL" in messages:
        return "there is no OpenGL driver"
    return "Qt cannot start here (./scripts/run installs the libraries that it needs)"


def _cannot_open(cause: str) -> WorkbenchError:
    return WorkbenchError(f"cannot open the window: {cause}; {_INSTEAD}")
