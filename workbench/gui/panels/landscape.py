"""A guide's curves, drawn along a slider."""

import numpy as np
from pyqtgraph import arrayToQPath
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from workbench.core.guide import Guide
from workbench.gui.theme import COLORS
from workbench.gui.widgets.inputs import HANDLE_WIDTH, ScaleSlider


class Landscape(QWidget):
    """The first curve is a hill on a logarithmic scale, and the second a line over it."""

    def __init__(self, slider: ScaleSlider) -> None:
        super().__init__()
        self._slider = slider
        self._guide: Guide | None = None
        self.setFixedHeight(40)
        self.hide()

    def set_guide(self, guide: Guide | None) -> None:
        if guide is not self._guide:
            self._guide = guide
            self.setToolTip(guide.advice if guide else "")
            if guide:  # It keeps its room from then on, or the controls below it would jump.
                self.show()
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._guide is None:
            return
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        font = self.font()
        font.setPointSizeF(0.8 * font.pointSizeF())
        painter.setFont(font)
        travel, floor = self.width() - HANDLE_WIDTH, self.height() - 1
        x = HANDLE_WIDTH / 2 + travel * self._slider.shares(self._guide.values)
        for order, (name, values) in enumerate(self._guide.curves.items()):
            color = QColor(COLORS["second" if order else "accent"])
            heights = values if order else np.log1p(values)
            y = floor * (1 - 0.95 * heights / (heights.max() or 1))
            if order == 0:
                hill = arrayToQPath(np.r_[x[0], x, x[-1]], np.r_[floor, y, floor])
                painter.fillPath(hill, QColor(COLORS["accent_dim"]))
            painter.strokePath(arrayToQPath(x, y), QPen(color, 1.2, Qt.PenStyle.SolidLine))
            painter.setPen(color)
            metrics = painter.fontMetrics()
            left = self.width() - metrics.horizontalAdvance(name)
            painter.drawText(QPointF(left, metrics.ascent() * (1 + order)), name)
