"""The algorithm chooser, with the chosen algorithm's parameters under it."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from workbench.clustering import ALGORITHMS
from workbench.clustering.algorithm import Algorithm
from workbench.core.cloud import PointCloud
from workbench.core.guide import Guide
from workbench.core.parameters import Kind
from workbench.document.run import Run
from workbench.gui.panels.controls import NumberControl
from workbench.gui.panels.features import FeaturesPanel
from workbench.gui.panels.fold import column
from workbench.gui.panels.form import Form
from workbench.gui.panels.inputs import Chooser
from workbench.gui.theme import label, styled
from workbench.pipeline.features import default_feature, offered_features


class ClusteringPanel(QWidget):
    """Each algorithm keeps its own settings while another is chosen."""

    edited = Signal()
    refused = Signal(str)
    positions_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.chooser = styled(Chooser(), "strong")
        self.chooser.setToolTip("The algorithm")
        for index, kind in enumerate(ALGORITHMS):
            self.chooser.addItem(kind.title)
            self.chooser.setItemData(index, kind.advice, Qt.ItemDataRole.ToolTipRole)
        self._advice = label(role="muted", wrap=True)
        self._forms: dict[int, Form[Algorithm]] = {}
        self.features = FeaturesPanel()
        self.features.edited.connect(self._on_features_edited)
        self.highlight = QCheckBox()
        self.highlight.hide()
        self._rows = column(self)
        self._rows.setContentsMargins(14, 6, 14, 8)
        for widget in (self.chooser, self._advice, self.features, self.highlight):
            self._rows.addWidget(widget)
        self._rows.addStretch()
        self._show_chosen()
        self.chooser.currentIndexChanged.connect(self._on_chosen)

    @property
    def form(self) -> Form[Algorithm]:
        return self._forms[self.chooser.currentIndex()]

    def set_cloud(self, cloud: PointCloud, keep_settings: bool) -> None:
        self.features.set_cloud(offered_features(cloud), default_feature(cloud), keep_settings)
        if not keep_settings:
            self._reset_automatic()

    def show_run(self, run: Run) -> None:
        """Show what the run has found out: automatic values, and the scale of lengths."""
        if type(run.recipe.algorithm) is not type(self.form.model) or not run.history.entries:
            return
        step = run.history.entries[-1].step
        space = step.prepared.space
        unit = run.document.cloud.source.unit if space.is_plain_position else ""
        for control in self._numbers():
            if control.spec.kind is Kind.LENGTH and run.lengths:
                control.slider.set_scale(*run.lengths, is_whole=False)
                if control.box.suffix().strip() != unit:
                    control.box.setSuffix(f" {unit}".rstrip())
        self.form.show_used(step.algorithm)
        self.features.show_used(space.weights)
        if run.finished:
            self.highlight.setText(f"Show {step.step.highlight_meaning} paler")
            self.highlight.setVisible(bool(step.step.highlight_meaning))

    def show_guides(self, guides: Sequence[Guide]) -> None:
        along = {guide.parameter: guide for guide in guides if guide.along_slider}
        for control in self._numbers():
            control.landscape.set_guide(along.get(control.spec.name))

    def _numbers(self) -> list[NumberControl]:
        return [each for each in self.form.controls.values() if isinstance(each, NumberControl)]

    def _reset_automatic(self) -> None:
        for form in self._forms.values():
            form.reset_automatic()

    def _on_features_edited(self, are_other_features: bool) -> None:
        if are_other_features:
            self._reset_automatic()
        self.edited.emit()

    def _on_chosen(self) -> None:
        self._show_chosen()
        self.edited.emit()

    def _show_chosen(self) -> None:
        index = self.chooser.currentIndex()
        if index not in self._forms:
            form = self._forms[index] = Form(ALGORITHMS[index]())
            form.edited.connect(self.edited)
            form.refused.connect(self.refused)
            form.positions_wanted.connect(self.positions_wanted)
            self._rows.insertWidget(2, form)
        for form in self._forms.values():
            form.hide()
        self.form.show()
        self.highlight.hide()
        self._advice.setText(ALGORITHMS[index].advice)
