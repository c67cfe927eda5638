"""The head-up display (HUD): the 2D images on top of the 3D view, which QPainter draws.

They are the axes, the scale bar, the legend, the caption, the notes, the handles of the
clipping box and the outline of a selection.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from math import atan2, ceil, degrees
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import (
    QBrush,
    QColor,
    QFont,
    QFontMetricsF,
    QImage,
    QLinearGradient,
    QPainter,
    QPen,
    QPolygonF,
)

from workbench.core.arrays import Bytes
from workbench.core.wording import round_length
from workbench.gui.theme import COLORS
from workbench.rendering.camera import Camera, Pixel
from workbench.rendering.clipping import Clip
from workbench.rendering.scene import MARKER_DIAMETER, Note, RenderState

_LINE_HEIGHT = 17
_PADDING = 8
_WIDEST_LABEL = 320
_MOST_SWATCHES = 12
_SWATCH = 11
_BAR_HEIGHT = 120
_WIDEST_TEXT = 170
_AXIS_COLORS = {"x": "#e0524d", "y": "#3d9e55", "z": "#3f87dd"}
_AXIS_LENGTH = 25
_TIP_RADIUS = 7.5
_AXES_RADIUS = 36
_LONGEST_BAR = 140
_MARGIN = 10
_MOST_NOTES = 60
_CAPTION_LINES = 4
HANDLE_RADIUS = 11


class HudImage(NamedTuple):
    image: QImage
    corner: Pixel
    """The top left corner."""


@dataclass(frozen=True)
class _HudStyle:
    """How the HUD is drawn. Lengths are in device-independent pixels."""

    pixel_ratio: float
    is_light: bool

    @property
    def foreground(self) -> QColor:
        return QColor("#232831" if self.is_light else COLORS["text"])

    def background(self, opacity: float) -> QColor:
        color = QColor("#ffffff" if self.is_light else COLORS["canvas"])
        color.setAlphaF(opacity)
        return color

    def blank(self, width: float, height: float) -> QImage:
        # The size is never a power of two, or Mesa would compile the shader again.
        size = ceil(width * self.pixel_ratio) | 1, ceil(height * self.pixel_ratio) | 1
        image = QImage(*size, QImage.Format.Format_RGBA8888_Premultiplied)
        image.setDevicePixelRatio(self.pixel_ratio)
        image.fill(0)
        return image

    def panel(self, width: float, height: float) -> QImage:
        """A translucent background for text."""
        image, border = self.blank(width, height), self.foreground
        border.setAlphaF(0.18)
        with self.painting(image) as painter:
            painter.setPen(border)
            painter.setBrush(self.background(0.82))
            painter.drawRoundedRect(QRectF(0.5, 0.5, ceil(width) - 1, ceil(height) - 1), 5, 5)
        return image

    @contextmanager
    def painting(self, image: QImage) -> Iterator[QPainter]:
        with QPainter(image) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(_font())
            painter.setPen(self.foreground)
            yield painter


def _font(bold: bool = False) -> QFont:
    face = QFont()
    face.setPixelSize(12)
    face.setBold(bold)
    # Subpixel antialiasing needs an opaque background.
    face.setStyleStrategy(QFont.StyleStrategy.NoSubpixelAntialias)
    return face


def _text_width(text: str, bold: bool = False) -> int:
    return ceil(QFontMetricsF(_font(bold)).horizontalAdvance(text))


def _elided(text: str, width: float, bold: bool = False) -> str:
    """The text on one line, shortened to `width`."""
    line = " ".join(text.split())
    return QFontMetricsF(_font(bold)).elidedText(line, Qt.TextElideMode.ElideMiddle, width)


def _draw_text(painter: QPainter, text: str, left: float, middle: float) -> None:
    box = QRectF(left, middle - _LINE_HEIGHT / 2, 0, _LINE_HEIGHT)
    painter.drawText(box, Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextDontClip, text)


@lru_cache(maxsize=256)
def _label_image(
    text: str, style: _HudStyle, widest: int = _WIDEST_LABEL, most_lines: int = 1
) -> QImage:
    lines = _wrapped(text, widest - 2 * _PADDING, most_lines)
    image = style.panel(max(map(_text_width, lines)) + 2 * _PADDING, _LINE_HEIGHT * len(lines) + 6)
    with style.painting(image) as painter:
        for place, line in enumerate(lines):
            _draw_text(painter, line, _PADDING, 3 + _LINE_HEIGHT * (place + 0.5))
    return image


def _wrapped(text: str, width: float, most_lines: int) -> list[str]:
    first, *words = text.split() or [""]
    lines = [first]
    for word in words:
        if len(lines) < most_lines and _text_width(f"{lines[-1]} {word}") > width:
            lines.append(word)
        else:
            lines[-1] += f" {word}"
    return [_elided(line, width) for line in lines]


@dataclass(frozen=True, eq=False)
class Legend:
    """Says what the colours mean."""

    title: str
    colors: Bytes
    """(M, 3): a swatch for each label, or the colours of a colour bar from the bottom up."""
    labels: Sequence[str]
    """Those of a colour bar are spread evenly from its bottom to its top."""
    continuous: bool


@lru_cache(maxsize=4)
def _legend_image(legend: Legend, style: _HudStyle) -> QImage:
    title = _elided(legend.title, _WIDEST_TEXT, bold=True)
    labels = list(legend.labels)
    if not legend.continuous and len(labels) > _MOST_SWATCHES + 1:
        labels[_MOST_SWATCHES:] = [f"and {len(labels) - _MOST_SWATCHES:,} more"]
    labels = [_elided(label, _WIDEST_TEXT) for label in labels]
    first = _PADDING - 2 + (_LINE_HEIGHT + 3) * bool(title) + _LINE_HEIGHT / 2
    span = max(_LINE_HEIGHT * (len(labels) - 1), _BAR_HEIGHT if legend.continuous else 0)
    middles = np.linspace(first, first + span, len(labels)).tolist()
    indent = _SWATCH + 7
    widths = [indent + _text_width(label) for label in labels]
    width = max([_SWATCH, _text_width(title, bold=True), *widths])

    image = style.panel(width + 2 * _PADDING, first + span + _LINE_HEIGHT / 2 + _PADDING - 2)
    with style.painting(image) as painter:
        for label, middle in zip(labels, middles[:: -1 if legend.continuous else 1], strict=True):
            _draw_text(painter, label, _PADDING + indent, middle)
        painter.setFont(_font(bold=True))
        _draw_text(painter, title, _PADDING, _PADDING - 2 + _LINE_HEIGHT / 2)
        painter.setPen(Qt.PenStyle.NoPen)
        if legend.continuous:
            _draw_color_bar(painter, legend.colors, QRectF(_PADDING, int(first), _SWATCH, span + 1))
        else:
            is_cut = len(labels) < len(legend.labels)
            for color, middle in zip(legend.colors, middles[: len(labels) - is_cut], strict=False):
                painter.setBrush(QColor(*color.tolist()))
                box = QRectF(_PADDING, middle - _SWATCH / 2, _SWATCH, _SWATCH)
                painter.drawRoundedRect(box, 2, 2)
    return image


def _draw_color_bar(painter: QPainter, colors: Bytes, box: QRectF) -> None:
    gradient = QLinearGradient(box.bottomLeft(), box.topLeft())
    for fraction, color in zip(np.linspace(0, 1, len(colors)), colors.tolist(), strict=True):
        gradient.setColorAt(fraction, QColor(*color))
    painter.setBrush(QBrush(gradient))
    painter.drawRoundedRect(box, 2, 2)


def _scale_bar_image(camera: Camera, unit: str, style: _HudStyle) -> QImage:
    """In perspective, the scale bar is correct only at the depth of the pivot."""
    pixels_per_unit = camera.focal_length / camera.distance
    length = round_length(_LONGEST_BAR / pixels_per_unit)
    number = f"{length:,.0f}" if 1 <= length < 1e9 else f"{length:g}"
    text = f"{'' if camera.orthographic else '~'}{number} {unit}"
    return _bar_image(text, round(length * pixels_per_unit * style.pixel_ratio), style)


@lru_cache(maxsize=4)
def _axes_image(azimuth: float, elevation: float, up_axis: str, style: _HudStyle) -> QImage:
    directions = Camera(azimuth=azimuth, elevation=elevation, up_axis=up_axis).axes.T.tolist()
    image = style.blank(2 * _AXES_RADIUS, 2 * _AXES_RADIUS)
    middle = QPointF(1, 1) * _AXES_RADIUS
    with style.painting(image) as painter:
        painter.setFont(_font(bold=True))
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(style.background(0.6))
        painter.drawEllipse(middle, _AXES_RADIUS, _AXES_RADIUS)
        # The furthest axis is drawn first, and all lines are drawn before all tips.
        axes = sorted(zip(_AXIS_COLORS, directions, strict=True), key=lambda axis: axis[1][2])
        tips = {name: middle + QPointF(x, -y) * _AXIS_LENGTH for name, (x, y, _) in axes}
        for name, tip in tips.items():
            painter.setPen(QPen(QColor(_AXIS_COLORS[name]), 2, c=Qt.PenCapStyle.RoundCap))
            painter.drawLine(middle, tip)
        for name, tip in tips.items():
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(_AXIS_COLORS[name]))
            painter.drawEllipse(tip, _TIP_RADIUS, _TIP_RADIUS)
            painter.setPen(QColor("white"))
            letter = painter.fontMetrics().tightBoundingRect(name)
            painter.drawText(tip - QRectF(letter).center(), name)
    return image


@lru_cache(maxsize=4)
def _bar_image(text: str, device_pixels: int, style: _HudStyle) -> QImage:
    text = _elided(text, _LONGEST_BAR)
    length = device_pixels / style.pixel_ratio
    label_width = _text_width(text)
    width = max(length, label_width) + 2 * _PADDING
    image = style.panel(width, _LINE_HEIGHT + 16)
    with style.painting(image) as painter:
        _draw_text(painter, text, (width - label_width) / 2, 4 + _LINE_HEIGHT / 2)
        painter.setRenderHint(painter.RenderHint.Antialiasing, False)
        left, bottom = round((width - length) / 2), _LINE_HEIGHT + 9
        painter.fillRect(QRectF(left, bottom - 2, length, 2), style.foreground)
        for end in (left, left + length - 1):
            painter.fillRect(QRectF(end, bottom - 6, 1, 6), style.foreground)
    return image


@dataclass
class Hud:
    """What the HUD shows, and where."""

    has_axes_and_scale: bool = False
    unit: str = ""
    legend: Legend | None = None
    caption: str = ""
    is_caption_low: bool = False
    covered_top: int = 0
    """How many pixels at the top of the view another widget covers."""
    outline: Sequence[Pixel] = ()
    """The lasso or box that the user is drawing."""
    has_handles: bool = True

    def images(
        self, state: RenderState, notes: Sequence[Note], ticks: Sequence[Note] = ()
    ) -> list[HudImage]:
        """The images in drawing order."""
        style = _HudStyle(state.pixel_ratio, state.is_light)
        outline = [_outline(self.outline, state.camera, style)] if self.outline else []
        camera, clip = state.camera, state.clip
        notes = [note for note in notes if clip is None or clip.contains(np.asarray(note[0]))]
        handles = _handles(clip, camera, style) if clip and self.has_handles else ()
        return [
            *_ticks(ticks, notes, camera, style),
            *_notes(notes, camera, style),
            *self._corners(camera, style),
            *handles,
            *outline,
        ]

    def _corners(self, camera: Camera, style: _HudStyle) -> Iterator[HudImage]:
        room = camera.width - 2 * _MARGIN
        if self.has_axes_and_scale:
            axes = _axes_image(camera.azimuth, camera.elevation, camera.up_axis, style)
            yield _in_corner(axes, camera, is_low=True)
            scale_bar = _scale_bar_image(camera, self.unit, style)
            yield _in_corner(scale_bar, camera, is_low=True, is_right=True)
        if self.legend:
            image = _legend_image(self.legend, style)
            room -= int(image.deviceIndependentSize().width()) + _MARGIN
            yield _in_corner(image, camera, is_right=True, top=self.covered_top)
        if self.caption:
            image = _label_image(self.caption, style, room, _CAPTION_LINES)
            yield _in_corner(image, camera, self.is_caption_low, top=self.covered_top)


def _in_corner(
    image: QImage, camera: Camera, is_low: bool = False, is_right: bool = False, top: int = 0
) -> HudImage:
    size = image.deviceIndependentSize()
    x = camera.width - _MARGIN - size.width() if is_right else _MARGIN
    return HudImage(
        image, (x, camera.height - _MARGIN - size.height() if is_low else top + _MARGIN)
    )


def _notes(notes: Sequence[Note], camera: Camera, style: _HudStyle) -> Iterator[HudImage]:
    """Each note goes above its marker. It is left out if it would overlap an earlier note."""
    pixels = camera.project(np.array([place for place, _ in notes], float).reshape(-1, 3))
    taken: list[QRectF] = []
    for index in np.flatnonzero(((pixels >= 0) & (pixels <= camera.size)).all(1))[:_MOST_NOTES]:
        image, (x, y) = _label_image(notes[index][1], style), pixels[index]
        box = QRectF(QPointF(), image.deviceIndependentSize())
        left = max(min(x - box.width() / 2, camera.width - box.width()), 0)
        top = y - MARKER_DIAMETER / 2 - 2 - box.height()
        box.moveTo(left, top if top >= 0 else y + MARKER_DIAMETER / 2 + 2)
        if not any(map(box.intersects, taken)):
            taken.append(box)
            yield HudImage(image, (box.left(), box.top()))


def _ticks(
    ticks: Sequence[Note], notes: Sequence[Note], camera: Camera, style: _HudStyle
) -> Iterator[HudImage]:
    """Each number goes to the lower left of its place, unless it would overlap something."""
    marked = np.array([place for place, _ in notes] if ticks else [], float).reshape(-1, 3)
    corners = camera.project(marked) - MARKER_DIAMETER / 2
    taken = [QRectF(x, y, MARKER_DIAMETER, MARKER_DIAMETER) for x, y in corners.tolist()]
    for place, text in ticks:
        image, (x, y) = _tick_image(text, style), camera.project(np.asarray(place)).tolist()
        box = QRectF(QPointF(), image.deviceIndependentSize())
        box.moveTopRight(QPointF(x - 2 if x - 2 > box.width() else x + 4 + box.width(), y))
        if 0 <= x <= camera.width and not any(map(box.intersects, taken)):
            taken.append(box)
            yield HudImage(image, (box.left(), box.top()))


@lru_cache(maxsize=64)
def _tick_image(text: str, style: _HudStyle) -> QImage:
    image = style.blank(_text_width(text) + 2, _LINE_HEIGHT)
    with style.painting(image) as painter:
        painter.setOpacity(0.7)
        _draw_text(painter, text, 1, _LINE_HEIGHT / 2)
    return image


def _handles(clip: Clip, camera: Camera, style: _HudStyle) -> Iterator[HudImage]:
    """Each has the colour of the file's nearest axis, and arrows the way that it moves."""
    for axis, side, position in clip.handles(camera):
        direction = clip.axes[axis]
        ends = np.array([position, position + direction * camera.distance / 1e4])
        (x, y), (further_x, further_y) = camera.project(ends).tolist()
        if np.isfinite(further_x):
            angle = round(degrees(atan2(further_y - y, further_x - x)))
            is_small = clip.slice_axis is not None and side is not None
            color = _AXIS_COLORS["xyz"[np.abs(direction).argmax()]]
            image = _handle_image(angle, color, 0.75 if is_small else 1, style)
            yield HudImage(image, (x - HANDLE_RADIUS - 1, y - HANDLE_RADIUS - 1))


@lru_cache(maxsize=16)
def _handle_image(angle: int, color: str, scale: float, style: _HudStyle) -> QImage:
    image = style.blank(2 * HANDLE_RADIUS + 2, 2 * HANDLE_RADIUS + 2)
    with style.painting(image) as painter:
        painter.translate(HANDLE_RADIUS + 1, HANDLE_RADIUS + 1)
        painter.rotate(angle)
        painter.scale(scale, scale)
        painter.setPen(QPen(QColor("white"), 1.5))
        painter.setBrush(QColor(color))
        painter.drawEllipse(QPointF(), HANDLE_RADIUS - 0.5, HANDLE_RADIUS - 0.5)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor("white"))
        for way in -1, 1:
            painter.drawPolygon([QPointF(7.5 * way, 0), QPointF(2 * way, 4), QPointF(2 * way, -4)])
    return image


def _outline(pixels: Sequence[Pixel], camera: Camera, style: _HudStyle) -> HudImage:
    polygon = QPolygonF([QPointF(*pixel) for pixel in pixels])
    box = polygon.boundingRect().toAlignedRect().adjusted(-2, -2, 2, 2)
    box = box.intersected(QRectF(0, 0, *camera.size).toRect())
    image = style.blank(box.width(), box.height())
    tint = QColor(COLORS["accent"])
    tint.setAlphaF(0.2)
    with style.painting(image) as painter:
        painter.translate(-box.topLeft())
        painter.setBrush(tint)
        painter.setPen(QPen(style.background(0.7), 4))
        painter.drawPolygon(polygon, Qt.FillRule.WindingFill)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.setPen(QPen(style.foreground, 2))
        painter.drawPolygon(polygon)
    return HudImage(image, (box.left(), box.top()))
