"""The sign that floats over the view while the view waits for a file, a run or its colours."""

from collections.abc import Callable

from PySide6.QtCore import QRectF, Qt, QTimer
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QHBoxLayout

from workbench.core import jit
from workbench.gui.theme import COLORS
from workbench.gui.widgets.basics import Card, label

_TICK_MS = 100
_QUIET_TICKS = 2
"""For a shorter wait, the sign would only flicker."""
_RING = 14


class BusySign(Card):
    def __init__(self, awaited: Callable[[], str]) -> None:
        """`awaited` says what the view is waiting for, and gives no text if it is not waiting."""
        super().__init__()
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self._awaited, self._ticks = awaited, 0
        self.text = label()
        row = QHBoxLayout(self)
        row.setContentsMargins(_RING + 20, 7, 14, 7)
        row.addWidget(self.text)
        self._timer = QTimer(self, interval=_TICK_MS)
        self._timer.timeout.connect(self._tick)

    def watch(self) -> None:
        """Call this when a wait may have begun. The timer stops when the wait is over."""
        if not self._timer.isActive():
            self._timer.start()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        ring = QRectF(12, (self.height() - _RING) / 2, _RING, _RING)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for color, degrees in ("border", 360), ("accent", 110):
                painter.setPen(QPen(QColor(COLORS[color]), 2.4, c=Qt.PenCapStyle.RoundCap))
                painter.drawArc(ring, -16 * (36 * self._ticks % 360), 16 * degrees)

    def _tick(self) -> None:
        activity = self._awaited()
        self._ticks = self._ticks + 1 if activity else 0
        if activity:
            reason = ": compiling for this machine, only the first time" * jit.is_compiling()
            self.text.setText(f"{activity}{reason}…")
            self.update()
        else:
            self._timer.stop()
        self.setVisible(self._ticks >= _QUIET_TICKS)
