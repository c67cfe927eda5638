"""The algorithm chooser, with the chosen algorithm's parameters under it."""

from contextlib import suppress

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from workbench.clustering import ALGORITHMS
from workbench.clustering.algorithm import Algorithm
from workbench.core.parameters import Kind, ParameterError
from workbench.gui.panels.form import Form
from workbench.gui.widgets.basics import column, label, styled
from workbench.gui.widgets.inputs import Chooser
from workbench.pipeline.recipe import converted


class AlgorithmPanel(QWidget):
    """Each algorithm keeps its own settings while another is chosen, but all share one k."""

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
        self._k: int | None = None
        self._advice = label(role="muted", wrap=True)
        self._forms: dict[type[Algorithm], Form[Algorithm]] = {}
        self._rows = column(self)
        self._rows.addWidget(self.chooser)
        self._rows.addWidget(self._advice)
        self._show(ALGORITHMS[0])
        self.chooser.currentIndexChanged.connect(self._on_chosen)

    def add_section(self, section: QWidget) -> None:
        """It stands below the parameters."""
        self._rows.addWidget(section)

    def show_model(self, algorithm: Algorithm) -> None:
        self._k = getattr(algorithm, "k", self._k)
        self._show(type(algorithm))
        self.form.show_model(algorithm)

    def set_unit(self, unit: str) -> None:
        self._unit = unit

    def reset(self) -> None:
        """For another cloud, which neither a preset's values nor typed ones need suit."""
        self._k = None
        for kind, form in self._forms.items():
            form.show_model(converted(kind(), "", self._unit))
            form.show_used(None)

    def forget_lengths(self) -> None:
        """Those that suited one choice of features mean nothing for another."""
        for form in self._forms.values():
            form.show_model(converted(form.model.for_other_features(), "", self._unit))
            form.show_used(None)

    def _on_chosen(self, index: int) -> None:
        if ALGORITHMS[index] is not type(self.form.model):
            self._k = getattr(self.form.model, "k", self._k)
            self._show(ALGORITHMS[index])
            if hasattr(self.form.model, "k"):
                # It may be beyond this algorithm's limit, or differ from its hand-placed centres.
                with suppress(ParameterError):
                    self.form.show_model(self.form.model.replace(k=self._k))
            self.edited.emit()

    def _show(self, kind: type[Algorithm]) -> None:
        if kind not in self._forms:
            form = self._forms[kind] = Form(converted(kind(), "", self._unit), self._without)
            form.edited.connect(self.edited)
            form.refused.connect(self.refused)
            form.positions_wanted.connect(self.positions_wanted)
            self._rows.insertWidget(2, form)
        self.form: Form[Algorithm] = self._forms[kind]
        for form in self._forms.values():
            if form is not self.form:
                form.hide()
        self.form.show()
        self.chooser.setCurrentIndex(ALGORITHMS.index(kind))
        self._advice.setText(kind.advice)
