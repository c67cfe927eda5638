"""Says what the colours mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QImage, QLinearGradient, QPainter

from workbench.core.arrays import Bytes
from workbench.gui.view import stickers
from workbench.gui.view.stickers import LINE_HEIGHT, PADDING, Style

_MOST_SWATCHES = 12
_SWATCH = 11
_BAR_HEIGHT = 120
_WIDEST_TEXT = 170


@dataclass(frozen=True, eq=False)
class Legend:
    title: str
    colors: Bytes
    """(M, 3): a swatch for each label, or else a bar's colours from its foot upwards."""
    labels: Sequence[str]
    """A bar's are spread evenly from its foot to its top."""
    continuous: bool


@lru_cache(maxsize=4)
def legend_image(legend: Legend, style: Style) -> QImage:
    title = stickers.shortened(legend.title, _WIDEST_TEXT, bold=True)
    labels = list(legend.labels)
    if not legend.continuous and len(labels) > _MOST_SWATCHES + 1:
        labels[_MOST_SWATCHES:] = [f"and {len(labels) - _MOST_SWATCHES:,} more"]
    labels = [stickers.shortened(label, _WIDEST_TEXT) for label in labels]
    first = PADDING - 2 + (LINE_HEIGHT + 3) * bool(title) + LINE_HEIGHT / 2
    span = max(LINE_HEIGHT * (len(labels) - 1), _BAR_HEIGHT if legend.continuous else 0)
    middles = np.linspace(first, first + span, len(labels)).tolist()
    indent = _SWATCH + 7
    widths = [indent + stickers.text_width(label) for label in labels]
    width = max([_SWATCH, stickers.text_width(title, bold=True), *widths])

    image = style.plate(width + 2 * PADDING, first + span + LINE_HEIGHT / 2 + PADDING - 2)
    with style.painting(image) as painter:
        for label, middle in zip(labels, middles[:: -1 if legend.continuous else 1], strict=True):
            stickers.write(painter, label, PADDING + indent, middle)
        painter.setFont(stickers.font(bold=True))
        stickers.write(painter, title, PADDING, PADDING - 2 + LINE_HEIGHT / 2)
        painter.setPen(Qt.PenStyle.NoPen)
        if legend.continuous:
            _draw_bar(painter, legend.colors, QRectF(PADDING, int(first), _SWATCH, span + 1))
        else:
            is_cut = len(labels) < len(legend.labels)
            for color, middle in zip(legend.colors, middles[: len(labels) - is_cut], strict=False):
                painter.setBrush(QColor(*color.tolist()))
                box = QRectF(PADDING, middle - _SWATCH / 2, _SWATCH, _SWATCH)
                painter.drawRoundedRect(box, 2, 2)
    return image


def _draw_bar(painter: QPainter, colors: Bytes, box: QRectF) -> None:
    gradient = QLinearGradient(box.bottomLeft(), box.topLeft())
    for share, color in zip(np.linspace(0, 1, len(colors)), colors.tolist(), strict=True):
        gradient.setColorAt(share, QColor(*color))
    painter.setBrush(QBrush(gradient))
    painter.drawRoundedRect(box, 2, 2)
