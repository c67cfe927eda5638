"""The bar over the view with the numbers of the slice or the clipping box."""

from functools import partial
from math import floor, log10

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QButtonGroup, QHBoxLayout, QWidget

from workbench.core.cloud import PointCloud
from workbench.gui.view import Clip
from workbench.gui.widgets.basics import Card, button_for, chip, label
from workbench.gui.widgets.inputs import NumberBox

_AXES = {
    2: ("Top", "A horizontal slice. Ctrl+1 looks straight at it"),
    1: ("Front", "A vertical slice. Ctrl+2 looks from the front"),
    0: ("Side", "A vertical slice. Ctrl+3 looks from the side"),
}
_LARGEST = 1e300


class ClipBar(Card):
    edited = Signal(object)
    """The `Clip` that the user wants."""
    axis_chosen = Signal(int)
    turned = Signal(float)

    def __init__(self, back: QAction, forward: QAction, reset: QAction, end: QAction) -> None:
        super().__init__()
        self._clip: Clip | None = None
        self.axes = QButtonGroup(self)
        for axis, (name, tip) in _AXES.items():
            self.axes.addButton(button := chip(name, tip), axis)
            button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.axes.idClicked.connect(self.axis_chosen)
        self.middle = self._number(-_LARGEST, _LARGEST, "The coordinate of the slice's middle")
        self.thickness = self._number(0, _LARGEST, "The slice's thickness ({ and })")
        self.turn = self._number(-180, 180, "Turn it about the up direction, to follow a wall")
        self.turn.setSuffix("°")
        self.turn.steps_by = 1
        self.middle.valueChanged.connect(lambda middle: self._edit(middle, None))
        self.thickness.valueChanged.connect(partial(self._edit, None))
        self.turn.valueChanged.connect(self.turned)
        self._coordinate = label(role="muted")
        self._of_slice: list[QWidget] = [
            *self.axes.buttons(),
            button_for(back, "small"),
            self._coordinate,
            self.middle,
            button_for(forward, "small"),
            label("Thickness", "muted"),
            self.thickness,
        ]
        self._of_box = (
            label("Drag a handle. With Shift, it moves the box."),
            button_for(reset, "chip"),
        )
        row = QHBoxLayout(self)
        row.setContentsMargins(10, 5, 5, 5)
        row.setSpacing(5)
        last = label("Turn", "muted"), self.turn, button_for(end, "small")
        for widget in (*self._of_slice, *self._of_box, *last):
            row.addWidget(widget)
        for text in self._of_slice[-2], last[0]:
            text.setContentsMargins(6, 0, 0, 0)

    def show_clip(self, clip: Clip, cloud: PointCloud) -> None:
        self._clip, axis = clip, clip.slice_axis
        for widget in (*self._of_slice, *self._of_box):
            widget.setVisible((widget in self._of_box) == (axis is None))
        self.turn.show_value(clip.turn)
        if axis is not None:
            self.axes.button(axis).setChecked(True)
            self._coordinate.setText(_name_of(clip, axis, cloud))
            self.middle.steps_by = thickness = clip.thickness(axis)
            for box, value in (self.middle, clip.middle(axis)), (self.thickness, thickness):
                box.setSuffix(f" {cloud.setup.unit}".rstrip())
                box.show_value(round(value, 2 - floor(log10(thickness))) + 0.0)
        for box in self.middle, self.thickness, self.turn:
            text = box.text().rjust(4 if box is self.turn else 6, "0")
            box.setFixedWidth(self.fontMetrics().horizontalAdvance(text) + 24)

    def _number(self, least: float, most: float, tip: str) -> NumberBox:
        box = NumberBox(least, most)
        box.setToolTip(tip)
        # A box that kept the focus would also keep the keys that step the slice.
        box.lineEdit().returnPressed.connect(box.clearFocus)
        return box

    def _edit(self, middle: float | None, thickness: float | None) -> None:
        if (clip := self._clip) and (axis := clip.slice_axis) is not None:
            middle = clip.middle(axis) if middle is None else middle
            self.edited.emit(clip.with_slab(axis, middle, thickness or clip.thickness(axis)))


def _name_of(clip: Clip, axis: int, cloud: PointCloud) -> str:
    """The file's name for the coordinate along an axis, if it has one."""
    direction = clip.axes[axis]
    nearest = int(np.abs(direction).argmax())
    if abs(direction[nearest]) < 1 or cloud.frame.description:
        return "At"
    return "−" * bool(direction[nearest] < 0) + "xyz"[nearest]
