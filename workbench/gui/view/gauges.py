"""The axes and the scale bar."""

from functools import lru_cache
from math import floor, log10

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPen

from workbench.gui.view import stickers
from workbench.gui.view.camera import Camera
from workbench.gui.view.stickers import LINE_HEIGHT, PADDING, Style

_AXIS_COLORS = {"x": "#e0524d", "y": "#3d9e55", "z": "#3f87dd"}
_AXIS_LENGTH = 25
_TIP_RADIUS = 7.5
_DIAL_RADIUS = 36
_LONGEST_BAR = 140


def axes_image(camera: Camera, style: Style) -> QImage:
    return _axes_image(camera.azimuth, camera.elevation, camera.up_axis, style)


def scale_image(camera: Camera, unit: str, style: Style) -> QImage:
    """True at the pivot's depth, which in perspective is the only one."""
    pixels_per_unit = camera.focal_length / camera.distance
    length = round_length(_LONGEST_BAR / pixels_per_unit)
    number = f"{length:,.0f}" if 1 <= length < 1e9 else f"{length:g}"
    text = f"{'' if camera.orthographic else '~'}{number} {unit}"
    return _bar_image(text, round(length * pixels_per_unit * style.pixel_ratio), style)


def round_length(most: float) -> float:
    """The longest of 1, 2 or 5 times a power of ten that is no more than `most`."""
    power = 10.0 ** floor(log10(most))
    return max((step * power for step in (1, 2, 5) if step * power <= most), default=power / 2)


@lru_cache(maxsize=4)
def _axes_image(azimuth: float, elevation: float, up_axis: str, style: Style) -> QImage:
    directions = Camera(azimuth=azimuth, elevation=elevation, up_axis=up_axis).axes.T.tolist()
    image = style.blank(2 * _DIAL_RADIUS, 2 * _DIAL_RADIUS)
    middle = QPointF(1, 1) * _DIAL_RADIUS
    with style.painting(image) as painter:
        painter.setFont(stickers.font(bold=True))
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(style.paper(0.6))
        painter.drawEllipse(middle, _DIAL_RADIUS, _DIAL_RADIUS)
        # The furthest first, and all lines under all tips.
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
def _bar_image(text: str, device_pixels: int, style: Style) -> QImage:
    text = stickers.shortened(text, _LONGEST_BAR)
    length = device_pixels / style.pixel_ratio
    text_width = stickers.text_width(text)
    width = max(length, text_width) + 2 * PADDING
    image = style.plate(width, LINE_HEIGHT + 16)
    with style.painting(image) as painter:
        stickers.write(painter, text, (width - text_width) / 2, 4 + LINE_HEIGHT / 2)
        painter.setRenderHint(painter.RenderHint.Antialiasing, False)
        left, foot = round((width - length) / 2), LINE_HEIGHT + 9
        painter.fillRect(QRectF(left, foot - 2, length, 2), style.ink)
        for end in (left, left + length - 1):
            painter.fillRect(QRectF(end, foot - 6, 1, 6), style.ink)
    return image
