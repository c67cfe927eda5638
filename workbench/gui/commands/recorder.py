"""Takes pictures of the view, once every point of each is drawn."""

from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QObject, Qt, QTimer
from PySide6.QtWidgets import QProgressDialog, QWidget

from workbench.core.arrays import Bytes
from workbench.gui.background.runner import Runner
from workbench.gui.view import CloudView

_POLL_MS = 5
_MOST_FRAMES = 100
_WIDEST_FRAME = 1400


class Recorder(QObject):
    def __init__(
        self, runner: Runner, view: CloudView, window: QWidget, is_drawn: Callable[[], bool]
    ) -> None:
        super().__init__(window)
        self._runner = runner
        self._view = view
        self._window = window
        self._is_drawn = is_drawn
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(self._advance)

    @property
    def is_busy(self) -> bool:
        return self._timer.isActive()

    def take(self, deliver: Callable[[list[Bytes]], None], all_steps: bool) -> None:
        """Of a long run, steps at even intervals are taken."""
        count, self._home = len(self._runner.entries), self._runner.position
        steps = np.unique(np.linspace(0, count - 1, min(count, _MOST_FRAMES), dtype=int)).tolist()
        self._positions = steps if all_steps else [self._home]
        self._deliver, self._is_animation = deliver, all_steps
        self._pictures: list[Bytes] = []
        self._caption = self._view.caption
        self._dialog = QProgressDialog("Drawing…", "Cancel", 0, len(self._positions), self._window)
        self._dialog.setWindowTitle("Pictures")
        self._dialog.setMinimumWidth(360)
        self._dialog.setWindowModality(Qt.WindowModality.WindowModal)
        self._dialog.canceled.connect(self._finish)
        self._dialog.show()
        self._go_on()
        self._timer.start()

    def _go_on(self) -> None:
        position = self._positions[len(self._pictures)]
        self._runner.seek(position)
        if self._is_animation:
            self._view.set_caption(self._runner.entries[position].step.caption)

    def _advance(self) -> None:
        if not self._is_drawn():
            return
        picture = self._view.snapshot()
        stride = 1 + picture.shape[1] // _WIDEST_FRAME if self._is_animation else 1
        self._pictures.append(picture[::stride, ::stride].copy())
        if len(self._pictures) == len(self._positions):
            self._deliver(self._pictures)
            self._finish()
        else:
            self._go_on()
            self._dialog.setValue(len(self._pictures))

    def _finish(self) -> None:
        self._timer.stop()
        self._pictures = []
        self._dialog.hide()
        self._dialog.deleteLater()
        if self._is_animation:
            self._view.set_caption(self._caption)
            self._runner.seek(self._home)
