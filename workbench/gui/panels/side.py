"""The pane beside the scan, with the space that is clustered and a step's figure."""

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QHBoxLayout, QSizePolicy, QWidget

from workbench.core.arrays import Bytes
from workbench.core.cloud import PointCloud
from workbench.gui.panels.figure import FigureView
from workbench.gui.view import CloudView
from workbench.gui.view.widget import pixels_of
from workbench.gui.widgets.basics import button_for, column
from workbench.gui.widgets.inputs import Chooser
from workbench.pipeline.coordinates import COLOR_TITLES, offered_axes

_THREE = "three"


class SidePane(QWidget):
    chosen = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.view, self.figure = CloudView(), FigureView()
        self.space = Chooser(narrow=True)
        self.space.setToolTip("The space in which the points are shown here")
        self.space.setPlaceholderText("Show a feature space too")
        self.axes = [Chooser(narrow=True) for _ in range(3)]
        self._offered: list[str] = []
        self._has_chosen_axes = False
        self._axes_row, self._row = QWidget(), QHBoxLayout()
        row = QHBoxLayout(self._axes_row)
        row.setContentsMargins(8, 4, 8, 0)
        for chooser in self.space, *self.axes:
            chooser.activated.connect(self.chosen)
            (self._row if chooser is self.space else row).addWidget(chooser, 1)
        for chooser in self.axes:
            chooser.activated.connect(self._keep_axes)
        self._row.setContentsMargins(8, 4, 8, 2)
        self._row.addStretch()
        self._rows = rows = column(self, 0)
        rows.addWidget(self.view, 1)
        rows.addWidget(self.figure, 1)
        rows.addWidget(self._axes_row)
        rows.addLayout(self._row)
        for part in self, self.view, self.figure:
            part.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._covered_top = 0
        self.show_parts(True, False)
        self.hide()

    @property
    def features(self) -> list[str]:
        """The chosen features. There are none for the space that is clustered."""
        name = self.space.currentData()
        if name == _THREE:
            return [chooser.currentText() for chooser in self.axes]
        return [name] if name else []

    def add_command(self, command: QAction) -> None:
        self._row.addWidget(button_for(command, "small"))

    def offer(self, cloud: PointCloud) -> None:
        """The choices stay as they are, as far as this cloud has them."""
        offered = offered_axes(cloud)
        if offered == self._offered:
            return
        self._offered, choice = offered, self.space.currentData()
        colors = {} if cloud.colors is None else COLOR_TITLES
        self.space.clear()
        for name, title in {"": "As clustered", **colors, _THREE: "Three features"}.items():
            self.space.addItem(title, name)
        self.space.setCurrentIndex(max(self.space.findData(choice), 0))
        usual = offered[3:6] if colors else ["x", "y", offered[:4][-1]]
        for chooser, default in zip(self.axes, usual, strict=True):
            name = chooser.currentText()
            chooser.clear()
            chooser.addItems(offered)
            chooser.setCurrentText(name if self._has_chosen_axes and name in offered else default)

    def _keep_axes(self) -> None:
        self._has_chosen_axes = True

    def show_parts(self, has_space: bool, has_figure: bool) -> None:
        self.space.setCurrentIndex(max(self.space.currentIndex(), 0) if has_space else -1)
        self.view.setVisible(has_space)
        self.figure.setVisible(has_figure)
        self._axes_row.setVisible(has_space and self.space.currentData() == _THREE)
        self.set_covered_top(self._covered_top)
        self._rows.activate()

    def snapshot(self) -> Bytes:
        """The pixels of the space and the figure, without the controls."""
        parts = [self.view.snapshot()] if self.view.isVisible() else []
        return np.vstack(
            parts + [pixels_of(self.figure.grab().toImage())] * self.figure.isVisible()
        )

    def set_covered_top(self, height: int) -> None:
        self._covered_top = height
        self.view.set_covered_top(height)
        self.figure.covered_top = height if self.view.isHidden() else 0
        self.figure.update()
