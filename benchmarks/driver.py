"""Works the real window. It needs a display, which `scripts/benchmark` provides."""

import gc
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QEventLoop, QSettings, Qt, QTimer

from workbench import Algorithm, WorkbenchError
from workbench.gui.launch import start_application
from workbench.gui.panels.form import NumberControl
from workbench.gui.window import MainWindow


class Wait(NamedTuple):
    seconds: float
    stall: float
    """The longest that the event loop went without serving a timer that is always due."""


class Driver:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.window = MainWindow(QSettings(str(folder / "window.ini"), QSettings.Format.IniFormat))
        self.space = self.window.space
        self.window.setWindowState(Qt.WindowState.WindowNoState)
        self.window.resize(1280, 720)
        self.window.show()
        self.window.warm_up()
        gc.freeze()  # As at a real launch.

    def wait_for_kernels(self) -> None:
        self.rest(0.5)
        status, worker = self.space.status, self.space.controller.worker
        self.time(lambda: None, lambda: not (status.is_compiling_elsewhere or worker.is_busy))

    def time(self, act: Callable[[], object], is_done: Callable[[], bool]) -> Wait:
        loop, heart = QEventLoop(), QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer)
        beats = [time.perf_counter()]

        def beat() -> None:
            beats.append(time.perf_counter())
            if is_done():
                loop.quit()

        heart.timeout.connect(beat)
        heart.start()
        act()
        loop.exec()
        heart.stop()
        if self.space.banner.isVisible() and self.space.banner.property("failure"):
            raise WorkbenchError(self.space.banner.message.text())
        if problem := self.space.recipe_actions.advisor.problem:
            raise WorkbenchError(problem)
        return Wait(beats[-1] - beats[0], max(after - before for before, after in pairwise(beats)))

    def until_shown(self, act: Callable[[], object]) -> Wait:
        return self.time(act, lambda: self.space.is_settled)

    def rest(self, seconds: float) -> Wait:
        """Also waits for the plots and the table."""
        end, helpers = (
            time.perf_counter() + seconds,
            (self.space.recipe_actions.advisor, self.space.inspector),
        )
        return self.time(
            lambda: None, lambda: time.perf_counter() > end and not any(e.is_busy for e in helpers)
        )

    def choose(self, kind: type[Algorithm]) -> None:
        self.space.recipe_actions.panel.algorithm.chooser.setCurrentText(kind.title)

    def go_plain(self) -> None:
        self.space.recipe_actions.panel.choose_preset("")

    def slide(self, name: str, value: float) -> None:
        control = self.space.recipe_actions.panel.form.controls[name]
        assert isinstance(control, NumberControl)
        control.slider.setValue(int(abs(control.slider.stops - value).argmin()))


@contextmanager
def driving_a_window(warm: bool = True) -> Iterator[Driver]:
    application = start_application()
    with tempfile.TemporaryDirectory() as folder:
        driver = Driver(Path(folder))
        if warm:
            driver.wait_for_kernels()
        yield driver
        driver.window.hide()  # Qt would hide it at exit, when Python can no longer answer.
        driver.space.stop()
    application.quit()
