"""What the toolbar says about the open file: its name, place in a folder, format and set-up."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QHBoxLayout, QSizePolicy, QWidget

from workbench.gui.controller import Controller
from workbench.gui.widgets.basics import ElidedLabel, button_for, dotted, label
from workbench.gui.widgets.inputs import Chooser

_USUAL_FLOATS = (3, 4, 5, 6)


class SourceBar(QWidget):
    options_wanted = Signal(object)
    """The `ReadOptions` with which to read the file again."""

    def __init__(
        self, controller: Controller, previous: QAction, following: QAction, edit_setup: QAction
    ) -> None:
        super().__init__()
        self._controller = controller
        self.place = label()
        self.facts = ElidedLabel("muted")
        self.floats = Chooser()
        self.floats.setSizeAdjustPolicy(Chooser.SizeAdjustPolicy.AdjustToContents)
        self.floats.setToolTip("A raw sweep does not say how many values make a point")
        self.floats.activated.connect(self._read_with_floats)
        self._stepper = button_for(previous), self.place, button_for(following)
        self.setup = button_for(edit_setup, "chip")
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 8, 0)
        for widget in (*self._stepper, self.floats, self.setup):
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
        self.floats.setVisible(bool(source.floats_per_point and request.paths))
        self.setup.show()
        self.floats.clear()
        if floats := source.floats_per_point:
            for count in sorted({*_USUAL_FLOATS, floats}):
                self.floats.addItem(f"{count} floats per point", count)
            self.floats.setCurrentIndex(self.floats.findData(floats))
        facts = self._controller.document.name, "" if floats else source.format, source.crs_name
        self.facts.setText(dotted(facts))

    def _read_with_floats(self, index: int) -> None:
        document, chosen = self._controller.document, self.floats.itemData(index)
        # Until the file has been read that way, it is still the old choice that holds.
        self.floats.setCurrentIndex(self.floats.findData(document.cloud.source.floats_per_point))
        self.options_wanted.emit(document.options.replace(floats_per_point=chosen))
