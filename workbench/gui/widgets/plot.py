"""A small plot with a cursor that a click or a drag moves."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QMouseEvent, QWheelEvent

from workbench.core.arrays import Floats
from workbench.gui.theme import COLORS

_CURVE_COLORS = COLORS["accent"], COLORS["second"]


class _Axis(pg.AxisItem):  # type: ignore[misc]
    """An axis with short labels, such as 2k or 0.05. A logarithmic one is given logarithms."""

    is_logarithmic = False
    is_whole = False

    def tickValues(self, low: float, high: float, size: float) -> list[tuple[float, list[float]]]:
        room = max(3, int(size / (40 if self.orientation == "bottom" else 18)))
        if not self.is_logarithmic:
            rough = max((high - low) / room, 1 if self.is_whole else 1e-300)
            power = 10.0 ** math.floor(math.log10(rough))
            step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
            return [(step, [n * step for n in range(math.ceil(low / step), int(high // step) + 1)])]
        decades = np.arange(math.floor(low), math.ceil(high) + 1)
        for leads in ((1, 2, 5), (1, 3), (1,)):
            ticks = np.add.outer(decades, np.log10(leads)).ravel()
            if len(ticks := ticks[(low <= ticks) & (ticks <= high)]) <= room:
                break
        return [(1, ticks[:: math.ceil(len(ticks) / room) or 1].tolist())]

    def tickStrings(self, values: Sequence[float], scale: float, spacing: float) -> list[str]:
        return [_short(10**value if self.is_logarithmic else value) for value in values]


class CursorPlot(pg.PlotWidget):  # type: ignore[misc]
    """Plots one or two curves against a value, which is on the x axis, or on y if `upright`."""

    picked = Signal(float)

    def __init__(self) -> None:
        axes = {side: _Axis(side, maxTickLength=-3) for side in ("left", "right", "bottom")}
        super().__init__(axisItems=axes, enableMenu=False)
        self._axes, self._is_upright = axes, False
        self._values: Floats = np.empty(0)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.hideButtons()
        font = self.font()
        font.setPointSizeF(0.85 * font.pointSizeF())
        for axis in axes.values():
            axis.setStyle(tickFont=font, hideOverlappingLabels=False)
            axis.setPen(COLORS["border"])
        self.plotItem.layout.setContentsMargins(0, 6, 8, 0)
        self._boxes = self.getViewBox(), pg.ViewBox(enableMenu=False)
        self.scene().addItem(self._boxes[1])
        axes["right"].linkToView(self._boxes[1])
        self._boxes[0].sigResized.connect(self._align_boxes)
        pixel = self.devicePixelRatioF()  # These pens count device pixels.
        pens = (pg.mkPen(each, width=1.6 * pixel) for each in _CURVE_COLORS)
        self._curves = [pg.PlotCurveItem(pen=pen) for pen in pens]
        for box, curve in zip(self._boxes, self._curves, strict=True):
            curve.setSegmentedLineMode("on")  # Qt is slow to stroke one long, wide path.
            box.addItem(curve)
        self.cursor_line = pg.InfiniteLine(pen=pg.mkPen(COLORS["text"], width=pixel))
        self._boxes[0].addItem(self.cursor_line, ignoreBounds=True)

    def set_curves(
        self,
        values: Floats,
        curves: Mapping[str, Floats],
        logarithmic: bool = False,
        upright: bool = False,
    ) -> None:
        self._values, self._is_upright = values, upright
        along, across = ("left", "bottom") if upright else ("bottom", "left")
        self._value_axis = self._axes[along]
        self._value_axis.is_logarithmic = logarithmic
        self._value_axis.is_whole = _are_whole(values)
        self._value_axis.setTextPen(COLORS["muted"])
        self.showAxis("right", len(curves) > 1)
        self._curves[1].setVisible(len(curves) > 1)
        self.cursor_line.setAngle(0 if upright else 90)
        for order, series in enumerate(curves.values()):
            axis = self._axes["right" if order else across]
            axis.is_logarithmic = _spans_magnitudes(series)
            axis.is_whole = _are_whole(series)
            axis.setTextPen(_CURVE_COLORS[order] if len(curves) > 1 else COLORS["muted"])
            pair = _coordinates(self._value_axis, values), _coordinates(axis, series)
            x, y = pair[::-1] if upright else pair
            self._curves[order].setData(x, y, connect="finite")
            self._boxes[order].setRange(xRange=_extent(x), yRange=_extent(y), padding=0.03)

    def set_cursor(self, value: float | None) -> None:
        self.cursor_line.setVisible(value is not None and len(self._values) > 0)
        if value is not None and len(self._values):
            self.cursor_line.setValue(float(_coordinates(self._value_axis, np.array([value]))[0]))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton and len(self._values):
            point = self._boxes[0].mapSceneToView(self.mapToScene(event.position().toPoint()))
            ends = _extent(_coordinates(self._value_axis, self._values))
            place = float(np.clip(point.y() if self._is_upright else point.x(), *ends))
            self.picked.emit(10**place if self._value_axis.is_logarithmic else place)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        event.accept()

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()

    def _align_boxes(self) -> None:
        self._boxes[1].setGeometry(self._boxes[0].sceneBoundingRect())


def _coordinates(axis: _Axis, values: Floats) -> Floats:
    """The plot coordinates. On a logarithmic axis, values that are not positive leave a gap."""
    if not axis.is_logarithmic:
        return np.asarray(values, float)
    return np.log10(np.where(values > 0, values, np.nan))


def _extent(places: Floats) -> tuple[float, float]:
    finite = places[np.isfinite(places)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    margin = 0 if high - low > 1e-9 * abs(high) else 0.05 * abs(high) or 1
    return low - margin, high + margin


def _are_whole(values: Floats) -> bool:
    return bool((values == np.round(values)).all())


def _spans_magnitudes(series: Floats) -> bool:
    """Counts from one to hundreds need a logarithmic axis for their small values to show."""
    counts = series[series > 0]
    return len(counts) > 20 and _are_whole(series) and bool(counts.max() > 100 * counts.min())


def _short(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) * (1 + 1e-9) < 1000 * size:
            return f"{value / size:.4g}{suffix}"
    return f"{value:.4g}"
