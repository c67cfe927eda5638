"""Draws a step's figure, and reports the points that a click or a drag in it means."""

from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QWidget

from workbench.core.arrays import Bytes, Floats, Mask
from workbench.gui.theme import COLORS
from workbench.rendering.figures import MatrixLayout, TreeLayout

_MARGIN = 12
_BAND = 7
"""The width of the strips beside a matrix that give each row's and column's colour."""
_AXIS = 40
_REACH = 8
"""A click this many pixels from a branch still means it."""
_Align = Qt.AlignmentFlag


class Figure(NamedTuple):
    layout: MatrixLayout | TreeLayout
    selected: Mask | None
    """The nodes that stand out, if anything is selected. A matrix has that in its colours."""
    picked: int | None
    """The node, or the row of the matrix, of the picked point."""


class FigureView(QWidget):
    point_clicked = Signal(int)
    """The cloud's row, or -1 for a click on nothing."""
    rows_selected = Signal(object)
    """A mask of the cloud's rows."""

    def __init__(self) -> None:
        super().__init__()
        self.figure: Figure | None = None
        self.is_light, self.covered_top = False, 0
        self._placeholder = ""
        self._drag: list[int] = []
        """The first and the latest row of a drag over the matrix."""
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def show_figure(self, figure: Figure | None, placeholder: str = "") -> None:
        self.figure, self._placeholder, self._drag = figure, placeholder, []
        self.update()

    @property
    def area(self) -> QRectF:
        """Where the matrix or the tree is, without its labels."""
        line = self.fontMetrics().height()
        top, bottom = self.covered_top + line + 2 * _MARGIN, 2 * line + 2 * _MARGIN
        area = QRectF(self.rect()).adjusted(_MARGIN, top, -_MARGIN, -bottom)
        if self.figure is None or isinstance(self.figure.layout, TreeLayout):
            return area.adjusted(_AXIS, 0, 0, 0)
        area.adjust(_BAND + 2, _BAND + 2, 0, 0)
        side = int(max(min(area.width(), area.height()), 1))
        corner = (area.center() - QPointF(side, side) / 2).toPoint()
        return QRectF(corner.x(), corner.y(), side, side)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(COLORS["paper" if self.is_light else "canvas"]))
            if self.figure is None:
                painter.setPen(self._ink(0.65))
                painter.drawText(self.rect(), _Align.AlignCenter, self._placeholder)
                return
            layout = self.figure.layout
            if isinstance(layout, TreeLayout):
                self._paint_tree(painter, layout, *self.figure[1:])
                scale = ", on a logarithmic scale" * layout.is_logarithmic
                note = f"Down: λ = 1 / distance{scale}. Width: points. Click a branch to select it."
            else:
                self._paint_matrix(painter, layout, self.figure.picked)
                note = "Click a row, or drag over rows, to select points."
            text = QRectF(self.rect()).adjusted(_MARGIN, self.covered_top, -_MARGIN, 0)
            text.adjust(0, _MARGIN, 0, -_MARGIN / 2)
            painter.setPen(self._ink(0.65))
            painter.drawText(text, _Align.AlignBottom | Qt.TextFlag.TextWordWrap, note)
            painter.setPen(self._ink())
            elide = Qt.TextElideMode.ElideRight
            title = self.fontMetrics().elidedText(layout.title, elide, int(text.width()))
            painter.drawText(text, _Align.AlignTop, title)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.figure is None or event.button() != Qt.MouseButton.LeftButton:
            return
        layout, place = self.figure.layout, event.position()
        if isinstance(layout, TreeLayout):
            if (node := self._node_at(layout, place)) is not None:
                self.rows_selected.emit(layout.rows_below(node))
                return
        elif self.area.adjusted(-2 * _BAND, 0, 0, 0).contains(place):
            self._drag = [self._row_at(layout, place)] * 2
            return
        self.point_clicked.emit(-1)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._drag and self.figure and isinstance(self.figure.layout, MatrixLayout):
            self._drag[1] = self._row_at(self.figure.layout, event.position())
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._drag and self.figure and isinstance(self.figure.layout, MatrixLayout):
            matrix, (first, last), self._drag = self.figure.layout, sorted(self._drag), []
            if (last - first) * self.area.height() / len(matrix.points) > _REACH / 2:
                self.rows_selected.emit((first <= matrix.rows) & (matrix.rows <= last))
            else:
                self.point_clicked.emit(int(matrix.points[first]))
            self.update()

    def _ink(self, opacity: float = 1) -> QColor:
        color = QColor(COLORS["panel" if self.is_light else "text"])
        color.setAlphaF(opacity)
        return color

    def _row_at(self, matrix: MatrixLayout, place: QPointF) -> int:
        area, count = self.area, len(matrix.points)
        return int(np.clip((place.y() - area.top()) / area.height() * count, 0, count - 1))

    def _paint_matrix(self, painter: QPainter, matrix: MatrixLayout, picked: int | None) -> None:
        area, step = self.area, self.area.height() / len(matrix.points)
        x, y, side = area.x(), area.y(), area.width()
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, step < 3)
        painter.drawImage(area, _image(matrix.pixels))
        painter.drawImage(QRectF(x - _BAND - 2, y, _BAND, side), _image(matrix.colors[:, None]))
        painter.drawImage(QRectF(x, y - _BAND - 2, side, _BAND), _image(matrix.colors[None]))
        painter.setPen(self._ink(0.2))
        painter.drawRect(area)
        if self._drag:
            first, count = min(self._drag), abs(self._drag[1] - self._drag[0]) + 1
            painter.fillRect(QRectF(x, y + first * step, side, count * step), self._ink(0.2))
        if picked is not None:
            along = (picked + 0.5) * step
            painter.setPen(self._ink(0.8))
            painter.drawLine(QLineF(x, y + along, x + side, y + along))
            painter.drawLine(QLineF(x + along, y, x + along, y + side))

    def _pixels(self, places: Floats) -> Floats:
        area = self.area
        return np.asarray(places * (area.width(), area.height()) + (area.x(), area.y()))

    def _node_at(self, tree: TreeLayout, place: QPointF) -> int | None:
        gaps = []
        for outline in map(self._pixels, tree.outlines):
            (x, y), count = outline.T, len(outline) // 2
            left, right = (np.interp(place.y(), y[:count], side[:count]) for side in (x, x[::-1]))
            across = max(left - place.x(), place.x() - right, 0)
            gaps.append(np.hypot(across, max(y[0] - place.y(), place.y() - y[count], 0)))
        return int(np.argmin(gaps)) if min(gaps) <= _REACH else None

    def _paint_tree(
        self, painter: QPainter, tree: TreeLayout, selected: Mask | None, picked: int | None
    ) -> None:
        area = self.area
        self._paint_levels(painter, tree)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setClipRect(area.adjusted(-2, -2, 2, 0))
        for node, outline in enumerate(map(self._pixels, tree.outlines)):
            color = QColor(*tree.colors[node, :3].tolist())
            color.setAlphaF(1 if selected is None or selected[node] else 0.25)
            if (parent := tree.parents[node]) >= 0:
                ends = area.x() + area.width() * tree.middles[[node, parent]]
                painter.setPen(self._ink(0.45))
                painter.drawLine(QLineF(ends[0], outline[0, 1], ends[1], outline[0, 1]))
            painter.setPen(QPen(self._ink(), 2) if node == picked else QPen(color, 1))
            painter.setBrush(color)
            painter.drawPolygon(QPolygonF([QPointF(*each) for each in outline.tolist()]))
        painter.restore()
        if tree.cut is not None:
            y = area.y() + area.height() * float(tree.depths(np.array(tree.cut)).clip(0, 1))
            painter.setPen(QPen(self._ink(), 1.5, Qt.PenStyle.DashLine))
            painter.drawLine(QLineF(area.left() - 4, y, area.right(), y))

    def _paint_levels(self, painter: QPainter, tree: TreeLayout) -> None:
        area, ticks = self.area, tree.ticks
        for level, y in zip(ticks, area.y() + area.height() * tree.depths(ticks), strict=True):
            painter.setPen(self._ink(0.1))
            painter.drawLine(QLineF(area.left(), y, area.right(), y))
            painter.setPen(self._ink(0.65))
            box = QRectF(0, y - 10, area.left() - 8, 20)
            painter.drawText(box, _Align.AlignRight | _Align.AlignVCenter, f"{level:g}")


def _image(pixels: Bytes) -> QImage:
    height, width, _ = pixels.shape
    image = QImage(pixels.tobytes(), width, height, QImage.Format.Format_RGBA8888)
    return image.convertToFormat(QImage.Format.Format_ARGB32_Premultiplied)
