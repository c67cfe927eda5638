"""Small images that lie on the view, and what they share: inks, plates and lettering."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from math import ceil
from typing import NamedTuple

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QImage, QPainter

from workbench.gui.theme import COLORS
from workbench.gui.view.camera import Pixel

LINE_HEIGHT = 17
PADDING = 8
_WIDEST_PLATE = 320


class Sticker(NamedTuple):
    image: QImage
    corner: Pixel
    """Its top left."""


@dataclass(frozen=True)
class Style:
    """All that a sticker's look depends on. Lengths are in device-independent pixels."""

    pixel_ratio: float
    is_light: bool

    @property
    def ink(self) -> QColor:
        return QColor("#232831" if self.is_light else COLORS["text"])

    def paper(self, opacity: float) -> QColor:
        color = QColor("#ffffff" if self.is_light else COLORS["canvas"])
        color.setAlphaF(opacity)
        return color

    def blank(self, width: float, height: float) -> QImage:
        # Never a power of two in size: Mesa would compile the shader anew for such a texture.
        size = ceil(width * self.pixel_ratio) | 1, ceil(height * self.pixel_ratio) | 1
        image = QImage(*size, QImage.Format.Format_RGBA8888_Premultiplied)
        image.setDevicePixelRatio(self.pixel_ratio)
        image.fill(0)
        return image

    def plate(self, width: float, height: float) -> QImage:
        """A translucent ground for text."""
        image, rim = self.blank(width, height), self.ink
        rim.setAlphaF(0.18)
        with self.painting(image) as painter:
            painter.setPen(rim)
            painter.setBrush(self.paper(0.82))
            painter.drawRoundedRect(QRectF(0.5, 0.5, ceil(width) - 1, ceil(height) - 1), 5, 5)
        return image

    @contextmanager
    def painting(self, image: QImage) -> Iterator[QPainter]:
        with QPainter(image) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(font())
            painter.setPen(self.ink)
            yield painter


def font(bold: bool = False) -> QFont:
    face = QFont()
    face.setPixelSize(12)
    face.setBold(bold)
    # Coloured fringes suit only an opaque ground.
    face.setStyleStrategy(QFont.StyleStrategy.NoSubpixelAntialias)
    return face


def text_width(text: str, bold: bool = False) -> int:
    return ceil(QFontMetricsF(font(bold)).horizontalAdvance(text))


def shortened(text: str, width: float, bold: bool = False) -> str:
    """On one line, and no wider than `width`."""
    line = " ".join(text.split())
    return QFontMetricsF(font(bold)).elidedText(line, Qt.TextElideMode.ElideMiddle, width)


def write(painter: QPainter, text: str, left: float, middle: float) -> None:
    box = QRectF(left, middle - LINE_HEIGHT / 2, 0, LINE_HEIGHT)
    painter.drawText(box, Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextDontClip, text)


@lru_cache(maxsize=256)
def text_plate(text: str, style: Style, widest: int = _WIDEST_PLATE, most_lines: int = 1) -> QImage:
    lines = _wrapped(text, widest - 2 * PADDING, most_lines)
    image = style.plate(max(map(text_width, lines)) + 2 * PADDING, LINE_HEIGHT * len(lines) + 6)
    with style.painting(image) as painter:
        for place, line in enumerate(lines):
            write(painter, line, PADDING, 3 + LINE_HEIGHT * (place + 0.5))
    return image


def _wrapped(text: str, width: float, most_lines: int) -> list[str]:
    first, *words = text.split() or [""]
    lines = [first]
    for word in words:
        if len(lines) < most_lines and text_width(f"{lines[-1]} {word}") > width:
            lines.append(word)
        else:
            lines[-1] += f" {word}"
    return [shortened(line, width) for line in lines]
