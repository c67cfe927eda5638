"""The brush of the blank canvas: its bar over the view, and the strokes that the mouse makes."""

from math import dist

import numpy as np
from PySide6.QtCore import QEvent, QObject, QPointF, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QColor, QCursor, QMouseEvent, QPainter, QPixmap
from PySide6.QtWidgets import QButtonGroup, QHBoxLayout

from workbench.gui.theme import COLORS
from workbench.gui.view import CloudView
from workbench.gui.widgets.basics import Card, button_for, chip, label
from workbench.gui.widgets.inputs import Slider

_TICK_MS = 30
_RADII = 6, 26, 62
"""The least, the first and the largest, in pixels. Some systems have no larger cursors."""
_POINTS_PER_TICK = 3
_POINTS_PER_RADIUS = 9
_FACING = 0.999
"""From the front or the side, the pointer is over no one place of the canvas."""
_Type = QEvent.Type


class Brush(Card):
    """While it is shown and sprays or erases, the left button is its own, and not the view's."""

    sprayed = Signal(object, float, int)
    """The (2, 2) ends of a piece of the stroke, the radius, and a number of points."""
    erased = Signal(object, float)
    lifted = Signal()

    def __init__(self, view: CloudView, *commands: QAction) -> None:
        super().__init__()
        self._view = view
        self._last, self._place = QPointF(), QPointF()
        self._tick = QTimer(self, interval=_TICK_MS)
        self._tick.timeout.connect(self._dab)
        self.spray = chip("Spray", "Hold the left button to paint points")
        self.erase = chip("Erase", "Hold the left button to remove points")
        self.pick = chip("Pick", "Click points and drag centroids, as in any other cloud")
        self.radius = Slider()
        self.radius.setRange(_RADII[0], _RADII[2])
        self.radius.setValue(_RADII[1])
        self.radius.setFixedWidth(70)
        self.radius.setAccessibleName("Brush size")
        row, tools = QHBoxLayout(self), QButtonGroup(self)
        row.setContentsMargins(8, 5, 8, 5)
        row.setSpacing(5)
        for tool in self.spray, self.erase, self.pick:
            tools.addButton(tool)
        for widget in (*tools.buttons(), label("Size", "muted"), self.radius):
            widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            row.addWidget(widget)
        for command in commands:
            row.addWidget(button_for(command, "chip"))
        self.spray.setChecked(True)

    @property
    def is_down(self) -> bool:
        return self._tick.isActive()

    def set_active(self, is_active: bool) -> None:
        self.setVisible(is_active)
        if is_active:
            self._view.installEventFilter(self)
        else:
            self._tick.stop()
            self._view.removeEventFilter(self)
            self._view.reset_cursor()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(event, QMouseEvent):
            if event.type() == _Type.WindowDeactivate and self.is_down:  # No release will come.
                self._lift()
            return False
        left = Qt.MouseButton.LeftButton
        if self.is_down:
            self._place = event.position()
            if not event.buttons() & left:
                self._dab(only_if_moved=True)
                self._lift()
            elif _distance(self._last, self._place) > self.radius.value():
                self._dab()  # Or a quick curve would be cut short.
            return True
        if self.pick.isChecked() or self._view.tool != "orbit" or event.modifiers():
            return False
        if abs(self._view.camera.axes[2, 2]) < _FACING:
            return False
        if event.type() in (_Type.MouseButtonPress, _Type.MouseButtonDblClick):
            if event.buttons() != left:
                return False
            self._last = self._place = event.position()
            self._tick.start()
            self._dab()
            return True
        if event.type() == _Type.MouseMove and not event.buttons():
            self._view.setCursor(self._cursor())
            return True
        return False

    def _lift(self) -> None:
        self._tick.stop()
        self.lifted.emit()

    def _dab(self, only_if_moved: bool = False) -> None:
        camera, ends = self._view.camera, (self._last, self._place)
        if only_if_moved and self._last == self._place:
            return
        self._last, depth = self._place, camera.distance
        path = np.array([camera.unproject((end.x(), end.y()), depth)[:2] for end in ends])
        radius = self.radius.value() * depth / camera.focal_length
        if self.erase.isChecked():
            self.erased.emit(path, radius)
        else:
            moved = _POINTS_PER_RADIUS * _distance(*ends) / self.radius.value()
            self.sprayed.emit(path, radius, max(round(moved), _POINTS_PER_TICK))

    def _cursor(self) -> QCursor:
        radius = self.radius.value()
        ring = QPixmap(2 * radius + 3, 2 * radius + 3)
        ring.fill(Qt.GlobalColor.transparent)
        with QPainter(ring) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QColor(COLORS["second" if self.erase.isChecked() else "accent"]))
            painter.drawEllipse(QPointF(radius + 1.5, radius + 1.5), radius, radius)
        return QCursor(ring)


def _distance(start: QPointF, end: QPointF) -> float:
    return dist((start.x(), start.y()), (end.x(), end.y()))
