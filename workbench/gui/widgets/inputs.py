"""A number box, sliders and a drop-down list for editing parameters."""

import math
from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QPointF, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QMouseEvent, QValidator, QWheelEvent
from PySide6.QtWidgets import QComboBox, QDoubleSpinBox, QSlider, QStyle, QStyledItemDelegate

from workbench.core.arrays import Floats
from workbench.core.wording import rounded

HANDLE_WIDTH = 14

_ONE_DECADE = np.r_[1:2:0.05, 2:5:0.1, 5:10:0.2]


class NumberBox(QDoubleSpinBox):
    """Accepts 0.5, 0,5 and 5e-1, and shows no trailing zeros."""

    def __init__(self, least: float, most: float, is_whole: bool = False) -> None:
        super().__init__()
        self._is_whole = is_whole
        self.steps_by = float(is_whole)
        """What an arrow key adds. With 0, it is one in the value's second digit."""
        self.setDecimals(0 if is_whole else 300)
        self.setRange(least, most)
        self.setKeyboardTracking(False)
        self.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
        self.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setFixedWidth(self.fontMetrics().horizontalAdvance("0.0000 m") + 22)

    def show_value(self, value: float) -> None:
        """Show a value. This emits no signal, and keeps what the user is typing."""
        if value != self.value():
            with QSignalBlocker(self):
                self.setValue(value)

    def textFromValue(self, value: float) -> str:
        return f"{value:.10g}"

    def valueFromText(self, text: str) -> float:
        return float(text.removesuffix(self.suffix()).replace(",", "" if self._is_whole else "."))

    def validate(self, text: str, position: int) -> tuple[QValidator.State, str, int]:
        try:
            is_valid = self.minimum() <= self.valueFromText(text) <= self.maximum()
        except ValueError:
            is_valid = False
        state = QValidator.State.Acceptable if is_valid else QValidator.State.Intermediate
        return state, text, position

    def stepBy(self, steps: int) -> None:
        value = self.value()
        if self.steps_by:
            self.setValue(value + steps * self.steps_by)
        else:
            # Down from a power of ten, the step is already that of the decade below.
            toward = abs(value) * (1 + 0.001 * steps)
            size = 10 ** (math.floor(math.log10(toward)) - 1) if value else 0.01
            self.setValue(rounded(value + steps * size, 10))

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.hasFocus():
            super().wheelEvent(event)
        else:
            event.ignore()  # It is meant to scroll the panel.


class Chooser(QComboBox):
    def __init__(self, narrow: bool = False) -> None:
        """A `narrow` one does not ask for the room that its longest entry needs."""
        super().__init__()
        if narrow:
            self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMaxVisibleItems(20)
        self.setItemDelegate(QStyledItemDelegate(self))  # The default one ignores the style sheet.

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class Slider(QSlider):
    """A slider whose handle jumps to wherever the user clicks."""

    def __init__(self) -> None:
        super().__init__(Qt.Orientation.Horizontal)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        half, travel = HANDLE_WIDTH // 2, self.width() - HANDLE_WIDTH

        def handle() -> int:
            ends = self.minimum(), self.maximum()
            return half + QStyle.sliderPositionFromValue(*ends, self.value(), travel)

        place = round(event.position().x())
        if event.button() == Qt.MouseButton.LeftButton and abs(place - handle()) > half:
            ends = self.minimum(), self.maximum()
            self.setValue(QStyle.sliderValueFromPosition(*ends, place - half, travel))
            # With few values the handle may land beside the pointer, and must still be dragged.
            grip = QPointF(handle(), self.height() / 2)
            keys = event.button(), event.buttons(), event.modifiers()
            event = QMouseEvent(event.type(), grip, event.globalPosition(), *keys)
        super().mousePressEvent(event)


class ScaleSlider(Slider):
    """A slider that moves through a list of round values."""

    chosen = Signal(float)

    def __init__(self) -> None:
        super().__init__()
        self.stops: Floats = np.ones(1)
        self.setMaximum(0)
        self.valueChanged.connect(lambda index: self.chosen.emit(self.stops[index]))

    def set_scale(self, least: float, most: float, is_whole: bool) -> None:
        """The scale is logarithmic, unless it reaches down to 0."""
        if least <= 0:
            self.set_even_scale(least, most, is_whole)
            return
        powers = np.arange(math.floor(math.log10(least)), math.floor(math.log10(most)) + 1)
        values = np.outer(10.0**powers, _ONE_DECADE).ravel()
        stops = np.unique([float(round(each)) if is_whole else rounded(each) for each in values])
        self._set_stops(stops[(least <= stops) & (stops <= most)])

    def set_even_scale(self, least: float, most: float, is_whole: bool) -> None:
        decimals = 2 - math.floor(math.log10(2 * (most - least) or 1))
        self._set_stops(
            np.unique(
                np.linspace(least, most, 500).round(min(decimals, 0) if is_whole else decimals)
            )
        )

    def _set_stops(self, stops: Floats) -> None:
        if not np.array_equal(stops, self.stops):
            self.stops = stops
            with QSignalBlocker(self):
                self.setMaximum(len(stops) - 1)

    def shares(self, values: Sequence[float] | Floats) -> Floats:
        """How far along the slider each value lies, from 0 to 1."""
        return np.interp(values, self.stops, np.linspace(0, 1, len(self.stops)))

    def show_value(self, value: float) -> None:
        if not self.isSliderDown():
            with QSignalBlocker(self):
                self.setValue(round(self.shares([value])[0] * self.maximum()))

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.hasFocus():
            super().wheelEvent(event)
        else:
            event.ignore()
