"""Lays out all that lies flat on the view: notes, the corners' plates and a selection's outline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPen, QPolygonF

from workbench.gui.theme import COLORS
from workbench.gui.view.camera import Camera, Pixel
from workbench.gui.view.gauges import axes_image, scale_image
from workbench.gui.view.legend import Legend, legend_image
from workbench.gui.view.overlay import MARKER_DIAMETER, Note
from workbench.gui.view.shot import Shot
from workbench.gui.view.stickers import Sticker, Style, text_plate

_MARGIN = 10
_MOST_NOTES = 60
_CAPTION_LINES = 4


@dataclass
class Decorations:
    has_gauges: bool = False
    unit: str = ""
    legend: Legend | None = None
    caption: str = ""
    covered_top: int = 0
    """So many pixels of the view lie under something else."""
    outline: Sequence[Pixel] = ()
    """Of the region that is being drawn."""

    def stickers(self, shot: Shot, notes: Sequence[Note]) -> list[Sticker]:
        """From the lowest to the topmost."""
        style = Style(shot.pixel_ratio, shot.is_light)
        outline = [_outline(self.outline, shot.camera, style)] if self.outline else []
        return [*_notes(notes, shot.camera, style), *self._corners(shot.camera, style), *outline]

    def _corners(self, camera: Camera, style: Style) -> Iterator[Sticker]:
        room = camera.width - 2 * _MARGIN
        if self.has_gauges:
            yield _in_corner(axes_image(camera, style), camera, is_low=True)
            yield _in_corner(
                scale_image(camera, self.unit, style), camera, is_low=True, is_right=True
            )
        if self.legend:
            image = legend_image(self.legend, style)
            room -= int(image.deviceIndependentSize().width()) + _MARGIN
            yield _in_corner(image, camera, is_right=True, top=self.covered_top)
        if self.caption:
            image = text_plate(self.caption, style, room, _CAPTION_LINES)
            yield _in_corner(image, camera, top=self.covered_top)


def _in_corner(
    image: QImage, camera: Camera, is_low: bool = False, is_right: bool = False, top: int = 0
) -> Sticker:
    size = image.deviceIndependentSize()
    x = camera.width - _MARGIN - size.width() if is_right else _MARGIN
    return Sticker(image, (x, camera.height - _MARGIN - size.height() if is_low else top + _MARGIN))


def _notes(notes: Sequence[Note], camera: Camera, style: Style) -> Iterator[Sticker]:
    """Each stands above its place, clear of a marker there, unless an earlier one is in the way."""
    pixels = camera.project(np.array([place for place, _ in notes], float).reshape(-1, 3))
    taken: list[QRectF] = []
    for index in np.flatnonzero(((pixels >= 0) & (pixels <= camera.size)).all(1))[:_MOST_NOTES]:
        image, (x, y) = text_plate(notes[index][1], style), pixels[index]
        box = QRectF(QPointF(), image.deviceIndependentSize())
        left = max(min(x - box.width() / 2, camera.width - box.width()), 0)
        top = y - MARKER_DIAMETER / 2 - 2 - box.height()
        box.moveTo(left, top if top >= 0 else y + MARKER_DIAMETER / 2 + 2)
        if not any(map(box.intersects, taken)):
            taken.append(box)
            yield Sticker(image, (box.left(), box.top()))


def _outline(pixels: Sequence[Pixel], camera: Camera, style: Style) -> Sticker:
    polygon = QPolygonF([QPointF(*pixel) for pixel in pixels])
    box = polygon.boundingRect().toAlignedRect().adjusted(-2, -2, 2, 2)
    box = box.intersected(QRectF(0, 0, *camera.size).toRect())
    image = style.blank(box.width(), box.height())
    tint = QColor(COLORS["accent"])
    tint.setAlphaF(0.2)
    with style.painting(image) as painter:
        painter.translate(-box.topLeft())
        painter.setBrush(tint)
        painter.setPen(QPen(style.paper(0.7), 4))
        painter.drawPolygon(polygon, Qt.FillRule.WindingFill)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.setPen(QPen(style.ink, 2))
        painter.drawPolygon(polygon)
    return Sticker(image, (box.left(), box.top()))
