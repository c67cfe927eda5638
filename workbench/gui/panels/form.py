"""The controls for a parameter model, generated from its declaration."""

from functools import partial
from typing import Generic, TypeVar

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from workbench.core.parameters import ParameterError, Parameters
from workbench.gui.panels.controls import Control, control_for
from workbench.gui.panels.fold import Fold, column

ModelT = TypeVar("ModelT", bound=Parameters)


class Form(QWidget, Generic[ModelT]):
    edited = Signal()
    refused = Signal(str)
    positions_wanted = Signal()
    """The user asks to place positions by hand; answer with `change`."""

    def __init__(self, model: ModelT) -> None:
        super().__init__()
        self.model = model
        self.controls: dict[str, Control] = {}
        self._used: ModelT | None = None
        rows, more = column(self), Fold("More options")
        for spec in model.specs():
            control = self.controls[spec.name] = control_for(spec)
            control.edited.connect(partial(self._on_edited, spec.name))
            (more.rows if spec.advanced else rows).addWidget(control)
        if more.rows.count():
            rows.addWidget(more)
        self._refresh()

    def change(self, **changes: object) -> None:
        """A value that stands in the way, as k does of other centres, becomes automatic."""
        optional = [spec.name for spec in self.model.specs() if spec.optional]
        attempts = [changes, *({name: None} | changes for name in optional)]
        problems = []
        for attempt in attempts:
            try:
                self.model = self.model.replace(**attempt)
            except ParameterError as error:
                problems.append(str(error))
            else:
                self.edited.emit()
                break
        else:
            self.refused.emit(problems[0])
        self._refresh()

    def reset_automatic(self) -> None:
        """Values that suited one cloud mean nothing for another."""
        automatic = {spec.name: None for spec in self.model.specs() if spec.default is None}
        self.model = self.model.replace(**automatic)
        self.show_used(None)

    def show_used(self, used: ModelT | None) -> None:
        """Show what a run made of the automatic values."""
        self._used = used
        self._refresh()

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
