"""A form for any parameter model, with one kind of control for each kind of parameter."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Generic, TypeVar, get_args

import numpy as np
from pyqtgraph import arrayToQPath
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import (
    QCheckBox,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from workbench.core.guide import Guide
from workbench.core.parameters import Kind, ParameterError, Parameters, ParameterSpec
from workbench.core.setup.model import UnitName
from workbench.core.units import conversion
from workbench.core.wording import counted
from workbench.gui.theme import COLORS, icon
from workbench.gui.widgets.basics import Collapsible, chip, column, digits_wide, label
from workbench.gui.widgets.inputs import HANDLE_WIDTH, Chooser, NumberBox, ScaleSlider


class SliderPlot(QWidget):
    """A guide drawn along a slider: one curve filled, on a log scale, and the other a line."""

    def __init__(self, slider: ScaleSlider) -> None:
        super().__init__()
        self._slider = slider
        self._guide: Guide | None = None
        self.setFixedHeight(40)
        self.hide()

    def set_guide(self, guide: Guide | None) -> None:
        if guide is not self._guide:
            self._guide = guide
            self.setToolTip(guide.advice if guide else "")
            if guide:  # It keeps its room from then on, or the controls below it would jump.
                self.show()
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._guide is None:
            return
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        font = self.font()
        font.setPointSizeF(0.8 * font.pointSizeF())
        painter.setFont(font)
        travel, floor = self.width() - HANDLE_WIDTH, self.height() - 1
        x = HANDLE_WIDTH / 2 + travel * self._slider.shares(self._guide.values)
        for order, (name, values) in enumerate(self._guide.curves.items()):
            color = QColor(COLORS["second" if order else "accent"])
            heights = values if order else np.log1p(values)
            y = floor * (1 - 0.95 * heights / (heights.max() or 1))
            if order == 0:
                hill = arrayToQPath(np.r_[x[0], x, x[-1]], np.r_[floor, y, floor])
                painter.fillPath(hill, QColor(COLORS["accent_dim"]))
            painter.strokePath(arrayToQPath(x, y), QPen(color, 1.2, Qt.PenStyle.SolidLine))
            painter.setPen(color)
            metrics = painter.fontMetrics()
            left = self.width() - metrics.horizontalAdvance(name)
            painter.drawText(QPointF(left, metrics.ascent() * (1 + order)), name)


_NO_LIMIT = 1e100


class Control(QWidget):
    edited = Signal(object)
    """The new value; None for automatic."""

    def __init__(self, spec: ParameterSpec) -> None:
        super().__init__()
        self.spec = spec
        self.setToolTip(spec.help)
        self.setAccessibleName(spec.title)
        self.rows, self.first_row = QVBoxLayout(self), QHBoxLayout()
        self.rows.setContentsMargins(0, 0, 0, 0)
        self.rows.setSpacing(2)
        self.first_row.setSpacing(6)
        self.rows.addLayout(self.first_row)
        if spec.kind is not Kind.FLAG:
            self.first_row.addWidget(label(spec.title), 1)

    def show_value(self, given: Any, used: Any) -> None:
        """`used` is what a run made of `given`, or None while that is not known."""
        raise NotImplementedError


class NumberControl(Control):
    def __init__(self, spec: ParameterSpec) -> None:
        super().__init__(spec)
        self._is_whole, self.is_linear = spec.kind is Kind.INTEGER, False
        least = -_NO_LIMIT if spec.minimum is None else spec.minimum
        self.box = NumberBox(least, spec.maximum or _NO_LIMIT, self._is_whole)
        self.box.valueChanged.connect(self._choose)
        self.auto = _auto_chip(spec)
        self.auto.clicked.connect(self._switch_auto)
        self.slider = ScaleSlider()
        self.slider.chosen.connect(self._choose)
        self.plot = SliderPlot(self.slider)
        for widget, layout, is_needed in (
            (self.auto, self.first_row, spec.optional),
            (self.box, self.first_row, True),
            (self.slider, self.rows, spec.slider or spec.kind is Kind.LENGTH),
            (self.plot, self.rows, False),
        ):
            layout.addWidget(widget)
            if not is_needed:
                widget.hide()
        if spec.slider:
            self.slider.set_scale(*spec.slider, self._is_whole)

    def slide_evenly(self, least: float, most: float) -> None:
        self.is_linear = True
        self.slider.set_even_scale(least, most, self._is_whole)
        self.slider.show()

    def show_value(self, given: Any, used: Any) -> None:
        self.auto.setChecked(given is None)
        value = used if given is None else given
        # The least value stands for none while there is a text for it.
        self.box.setSpecialValueText("–" if value is None else "")
        self.box.show_value(self.box.minimum() if value is None else value)
        if value is not None:
            self.slider.show_value(value)

    def _choose(self, value: float) -> None:
        within = max(float(value), self.box.minimum())
        self.edited.emit(round(within) if self._is_whole else within)

    def _switch_auto(self, is_on: bool) -> None:
        if is_on:
            self.edited.emit(None)
        elif self.box.specialValueText():
            self._choose(self.slider.stops[len(self.slider.stops) // 2])
        else:
            self._choose(self.box.value())


class ChoiceControl(Control):
    def __init__(self, spec: ParameterSpec) -> None:
        super().__init__(spec)
        self._values = [None, *spec.choices] if spec.optional else list(spec.choices)
        self.chooser = Chooser()
        self.chooser.addItems([_worded(each) for each in self._values])
        self.chooser.setMinimumWidth(digits_wide(self, 17))
        self.chooser.activated.connect(lambda index: self.edited.emit(self._values[index]))
        self.first_row.addWidget(self.chooser)

    def show_value(self, given: Any, used: Any) -> None:
        self.chooser.setCurrentIndex(self._values.index(given))


class FlagControl(Control):
    def __init__(self, spec: ParameterSpec) -> None:
        super().__init__(spec)
        self.box = QCheckBox(spec.title)
        self.box.clicked.connect(lambda: self.edited.emit(self.box.isChecked()))
        self.first_row.addWidget(self.box, 1)
        self.auto = _auto_chip(spec)
        self.auto.clicked.connect(
            lambda is_on: self.edited.emit(None if is_on else self.box.isChecked())
        )
        if spec.optional:
            self.first_row.addWidget(self.auto)

    def show_value(self, given: Any, used: Any) -> None:
        self.auto.setChecked(given is None)
        self.box.setChecked(bool(used if given is None else given))


class TextControl(Control):
    def __init__(self, spec: ParameterSpec) -> None:
        super().__init__(spec)
        self.box = QLineEdit(placeholderText=spec.unset)
        self.box.editingFinished.connect(lambda: self.edited.emit(self.box.text().strip() or None))
        self.first_row.addWidget(self.box, 2)

    def show_value(self, given: Any, used: Any) -> None:
        if self.box.text() != (given or "") and not self.box.hasFocus():
            self.box.setText(given or "")


class PositionsControl(Control):
    """The positions themselves are edited in the view, while the button is down."""

    def __init__(self, spec: ParameterSpec) -> None:
        super().__init__(spec)
        self.button = QPushButton(icon("place"), "Place by hand")
        self.button.setCheckable(True)
        self.button.clicked.connect(lambda is_on: self.edited.emit(() if is_on else None))
        self.first_row.addWidget(self.button)
        self._hint = label(role="muted", wrap=True)
        self.rows.addWidget(self._hint)

    def show_value(self, given: Any, used: Any) -> None:
        self.button.setChecked(given is not None)
        self._hint.setVisible(given is not None)
        self._hint.setText(
            f"The run starts from {counted(len(given or ()), 'marker')} in the view. Drag one to "
            "move it, right-click to remove it, or Ctrl+click to add one."
            if self.spec.name == "centers"
            else "Drag the marker in the view to move it."
        )


def _auto_chip(spec: ParameterSpec) -> QToolButton:
    is_auto = spec.unset == "Auto"
    tip = "Choose a value automatically from the cloud" if is_auto else "Set no limit"
    return chip(spec.unset, tip)


def _worded(choice: object) -> str:
    text = "auto" if choice is None else str(choice)
    if text == "macqueen":
        return "MacQueen"
    return text if text.startswith("k-") or text in get_args(UnitName) else text.capitalize()


def control_for(spec: ParameterSpec) -> Control:
    special: dict[Kind, type[Control]] = {
        Kind.CHOICE: ChoiceControl,
        Kind.FLAG: FlagControl,
        Kind.TEXT: TextControl,
        Kind.POSITIONS: PositionsControl,
    }
    return special.get(spec.kind, NumberControl)(spec)


ModelT = TypeVar("ModelT", bound=Parameters)

_AROUND_A_DEFAULT = 20


class Form(QWidget, Generic[ModelT]):
    edited = Signal()
    refused = Signal(str)
    positions_wanted = Signal()
    """The user asks to place positions by hand; answer with `change`."""

    def __init__(self, model: ModelT, without: Kind | None = None) -> None:
        super().__init__()
        self.model = model
        self.controls: dict[str, Control] = {}
        self._used: ModelT | None = None
        rows, more = column(self), Collapsible("More options")
        for spec in model.specs():
            if spec.kind is not without:
                control = self.controls[spec.name] = control_for(spec)
                control.edited.connect(partial(self._on_edited, spec.name))
                (more.rows if spec.advanced else rows).addWidget(control)
        if more.rows.count():
            rows.addWidget(more)
        self._refresh()

    def change(self, **changes: object) -> None:
        """A value that stands in the way, as k does of other centres, becomes automatic."""
        automatic = [
            spec.name for spec in self.model.specs() if spec.optional and spec.unset == "Auto"
        ]
        problems = []
        for attempt in (changes, *({name: None} | changes for name in automatic)):
            try:
                changed = self.model.replace(**attempt)
            except ParameterError as error:
                problems.append(str(error))
                continue
            if changed != self.model:
                self.model = changed
                self.edited.emit()
            break
        else:
            self.refused.emit(problems[0])
        self._refresh()

    def show_model(self, model: ModelT) -> None:
        self.model = model
        self._refresh()

    def show_used(self, used: ModelT | None) -> None:
        """Show what a run made of the automatic values."""
        self._used = used
        self._refresh()

    def show_lengths(self, lengths: tuple[float, float], unit: str) -> None:
        """A length with a default of its own slides about that, and any other over `lengths`."""
        for control in self._numbers():
            if control.spec.kind is Kind.LENGTH:
                usual = (control.spec.default or 0) * conversion("m", unit)
                own = usual / _AROUND_A_DEFAULT, usual * _AROUND_A_DEFAULT
                if not control.is_linear:
                    control.slider.set_scale(*(own if usual else lengths), is_whole=False)
                if control.box.suffix().strip() != unit:
                    control.box.setSuffix(f" {unit}".rstrip())
        self._refresh()

    def show_ranges(self, ranges: Mapping[str, tuple[float, float]]) -> None:
        for control in self._numbers():
            if control.spec.name in ranges:
                control.slide_evenly(*ranges[control.spec.name])
        self._refresh()

    def show_guides(self, guides: Sequence[Guide]) -> None:
        along = {guide.parameter: guide for guide in guides if guide.along_slider}
        for control in self._numbers():
            control.plot.set_guide(along.get(control.spec.name))

    def _numbers(self) -> list[NumberControl]:
        return [each for each in self.controls.values() if isinstance(each, NumberControl)]

    def _on_edited(self, name: str, value: object) -> None:
        if value == ():
            self.positions_wanted.emit()
            self._refresh()
        else:
            self.change(**{name: value})

    def _refresh(self) -> None:
        for name, control in self.controls.items():
            if control.isHidden() == (matters := control.spec.matters_in(self.model)):
                control.setVisible(matters)
            control.show_value(getattr(self.model, name), getattr(self._used, name, None))
