"""The algorithm chooser, with the chosen algorithm's parameters under it."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from workbench.clustering import ALGORITHMS
from workbench.clustering.algorithm import Algorithm
from workbench.core.parameters import Kind
from workbench.gui.panels.form import Form
from workbench.gui.widgets.basics import column, label, styled
from workbench.gui.widgets.inputs import Chooser
from workbench.pipeline.recipe import converted


class AlgorithmPanel(QWidget):
    """Each algorithm keeps its own settings while another is chosen."""

    edited = Signal()
    refused = Signal(str)
    positions_wanted = Signal()

    def __init__(self, without: Kind | None = None) -> None:
        super().__init__()
        self._without, self._unit = without, ""
        self.chooser = styled(Chooser(), "strong")
        self.chooser.setToolTip("The algorithm")
        for index, kind in enumerate(ALGORITHMS):
            self.chooser.addItem(kind.title)
            self.chooser.setItemData(index, kind.advice, Qt.ItemDataRole.ToolTipRole)
        self._advice = label(role="muted", wrap=True)
        self._forms: dict[type[Algorithm], Form[Algorithm]] = {}
        self._rows = column(self)
        self._rows.addWidget(self.chooser)
        self._rows.addWidget(self._advice)
        self._show(ALGORITHMS[0])
        self.chooser.currentIndexChanged.connect(self._on_chosen)

    def show_model(self, algorithm: Algorithm) -> None:
        self._show(type(algorithm))
        self.form.show_model(algorithm)

    def set_unit(self, unit: str) -> None:
        self._unit = unit

    def forget(self) -> None:
        """Values that suited one cloud, or one choice of features, mean nothing for another."""
        for form in self._forms.values():
            form.show_model(converted(form.model.for_another_cloud(), "", self._unit))
            form.show_used(None)

    def _on_chosen(self, index: int) -> None:
        if ALGORITHMS[index] is not type(self.form.model):
            self._show(ALGORITHMS[index])
            self.edited.emit()

    def _show(self, kind: type[Algorithm]) -> None:
        if kind not in self._forms:
            form = self._forms[kind] = Form(converted(kind(), "", self._unit), self._without)
            form.edited.connect(self.edited)
            form.refused.connect(self.refused)
            form.positions_wanted.connect(self.positions_wanted)
            self._rows.addWidget(form)
        self.form: Form[Algorithm] = self._forms[kind]
        for form in self._forms.values():
            if form is not self.form:
                form.hide()
        self.form.show()
        self.chooser.setCurrentIndex(ALGORITHMS.index(kind))
        self._advice.setText(kind.advice)
