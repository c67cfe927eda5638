"""What the toolbar says about the open file: its name, its place in a folder, and its format."""

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QHBoxLayout, QSizePolicy, QWidget

from workbench.gui.controller import Controller
from workbench.gui.widgets.basics import ElidedLabel, button_for, dotted, label


class SourceBar(QWidget):
    def __init__(self, controller: Controller, previous: QAction, following: QAction) -> None:
        super().__init__()
        self._controller = controller
        self.place = label()
        self.facts = ElidedLabel("muted")
        self._stepper = button_for(previous), self.place, button_for(following)
        row = QHBoxLayout(self)
        row.setContentsMargins(6, 0, 8, 0)
        for widget in self._stepper:
            row.addWidget(widget)
            widget.hide()
        row.addWidget(self.facts, 1)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        controller.cloud_changed.connect(self._show_source)

    def _show_source(self) -> None:
        assert self._controller.loaded is not None
        request, source = self._controller.loaded.request, self._controller.document.cloud.source
        for widget in self._stepper:
            widget.setVisible(bool(request.sequence))
        if request.sequence:
            self.place.setText(
                f"{request.sequence.index(request.paths[0]) + 1:,} of {len(request.sequence):,}"
            )
        self.facts.setText(dotted([self._controller.document.name, source.format, source.crs_name]))
