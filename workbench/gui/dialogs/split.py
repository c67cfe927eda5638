"""Runs any algorithm inside one cluster."""

from functools import cached_property, partial

from PySide6.QtCore import QPoint, Signal
from PySide6.QtWidgets import QDialog, QVBoxLayout, QWidget

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.kmeans import KMeans
from workbench.core.arrays import Indices
from workbench.core.cloud import PointCloud
from workbench.core.parameters import Kind
from workbench.core.work import Work
from workbench.gui.panels.algorithm import AlgorithmPanel
from workbench.gui.widgets.basics import add_buttons, digits_wide, label
from workbench.gui.worker import BackgroundTask
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.result import Result
from workbench.spatial.points import useful_lengths


class SplitDialog(QDialog):
    found = Signal(object)
    """Labels for the rows, after every change."""

    def __init__(self, parent: QWidget, name: str, cloud: PointCloud, rows: Indices) -> None:
        super().__init__(parent)
        self.setWindowTitle("Split")
        self._cloud, self._rows = cloud, rows
        self._result = label(role="muted", wrap=True)
        self.latest = BackgroundTask(self)
        self.latest.done.connect(self._show)
        self.latest.failed.connect(lambda error: self._result.setText(str(error)))
        self.panel = AlgorithmPanel(without=Kind.POSITIONS)
        self.panel.set_unit(cloud.setup.unit)
        self.panel.show_model(KMeans(k=2))
        self.panel.edited.connect(self._run)
        self.panel.refused.connect(self._result.setText)
        rows_layout = QVBoxLayout(self)
        rows_layout.setContentsMargins(16, 16, 16, 16)
        rows_layout.setSpacing(10)
        for widget in (label(f"Split {name}", "strong"), self.panel, self._result):
            rows_layout.addWidget(widget)
        rows_layout.addStretch()
        self.keep = add_buttons(self, "Split")
        self.setFixedWidth(digits_wide(self, 42))
        self.move(parent.mapToGlobal(parent.rect().topLeft()) + QPoint(4, 80))  # Clear of the view.
        self._run()

    def done(self, answer: int) -> None:
        self.latest.cancel()
        self.latest.worker.stop()
        super().done(answer)

    @cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline(self._cloud.take(self._rows))

    def _run(self) -> None:
        self.keep.setEnabled(False)
        self._result.setText("Clustering…")
        self.latest.request(partial(self._cluster, self.panel.form.model))

    def _cluster(self, algorithm: Algorithm, work: Work) -> tuple[Result, tuple[float, float]]:
        recipe = Recipe(algorithm, features="lab" if self._cloud.is_picture else "xyz")
        lengths = useful_lengths(self._pipeline.prepared(recipe, work).points, work)
        return self._pipeline.result(recipe, work), lengths

    def _show(self, found: tuple[Result, tuple[float, float]]) -> None:
        result, lengths = found
        self.panel.form.show_lengths(lengths, self._cloud.setup.unit)
        self.panel.form.show_used(result.algorithm)
        self._result.setText(str(result))
        self.keep.setEnabled(True)
        self.found.emit(result.labels)
