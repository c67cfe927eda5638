"""One control for each kind of parameter."""

from typing import Any, get_args

from PySide6.QtCore import Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from workbench.core.parameters import Kind, ParameterSpec
from workbench.core.setup.model import UnitName
from workbench.core.wording import counted
from workbench.gui.panels.landscape import Landscape
from workbench.gui.theme import icon
from workbench.gui.widgets.basics import digits_wide, label, styled
from workbench.gui.widgets.inputs import Chooser, NumberBox, ScaleSlider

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
        self.auto = styled(QToolButton(), "chip")
        self.auto.setText(spec.unset)
        self.auto.setCheckable(True)
        self.auto.setToolTip("Let the cloud decide" if spec.unset == "Auto" else "Set no limit")
        self.auto.clicked.connect(self._switch_auto)
        self.slider = ScaleSlider()
        self.slider.chosen.connect(self._choose)
        self.landscape = Landscape(self.slider)
        for widget, layout, is_needed in (
            (self.auto, self.first_row, spec.optional),
            (self.box, self.first_row, True),
            (self.slider, self.rows, spec.slider or spec.kind is Kind.LENGTH),
            (self.landscape, self.rows, False),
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
        self.first_row.addWidget(self.box)

    def show_value(self, given: Any, used: Any) -> None:
        self.box.setChecked(given)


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
            f"The run starts from {counted(len(given or ()), 'disc')} in the view. Drag one to "
            "move it, right-click to remove it, or Ctrl+click to add one."
            if self.spec.name == "centers"
            else "Drag the disc in the view to move it."
        )


def _worded(choice: object) -> str:
    text = "auto" if choice is None else str(choice)
    return text if text.startswith("k-") or text in get_args(UnitName) else text.capitalize()


def control_for(spec: ParameterSpec) -> Control:
    special: dict[Kind, type[Control]] = {
        Kind.CHOICE: ChoiceControl,
        Kind.FLAG: FlagControl,
        Kind.TEXT: TextControl,
        Kind.POSITIONS: PositionsControl,
    }
    return special.get(spec.kind, NumberControl)(spec)
