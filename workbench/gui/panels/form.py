"""The controls for a parameter model, generated from its declaration."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Generic, TypeVar

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from workbench.core.guide import Guide
from workbench.core.parameters import Kind, ParameterError, Parameters
from workbench.core.units import conversion
from workbench.gui.panels.controls import Control, NumberControl, control_for
from workbench.gui.widgets.basics import Collapsible, column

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
            control.landscape.set_guide(along.get(control.spec.name))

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
