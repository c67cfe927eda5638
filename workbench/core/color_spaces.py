"""Converts (N, 3) sRGB colours to the spaces in which they are compared."""

import numpy as np

from workbench.core.arrays import Bytes, Floats

# IEC 61966-2-1, with each row divided by its D65 white.
_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
_TO_XYZ /= _TO_XYZ.sum(axis=1, keepdims=True)
_LEVELS = np.arange(256) / 255
_LINEAR = np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)


def rgb(colors: Bytes) -> Floats:
    return colors.astype(np.float64)


def hsv(colors: Bytes) -> Floats:
    """The HSV cone, 100 high and 100 in radius: hue is the angle, so 359 degrees lies next to 1."""
    hue, chroma, value = _hue_chroma_value(colors)
    return np.column_stack([chroma * np.cos(hue), chroma * np.sin(hue), value])


def hsv_channel(colors: Bytes, name: str) -> Floats:
    """The hue in degrees, or the saturation or the value from 0 to 100."""
    hue, chroma, value = _hue_chroma_value(colors)
    if name == "saturation":
        return 100 * chroma / np.where(value > 0, value, 1)
    return np.degrees(hue) % 360 if name == "hue" else value


def hue_colors(degrees: Floats) -> Bytes:
    """The pure colour of each hue."""
    sixths = (degrees[:, None] / 60 + (5, 3, 1)) % 6
    return np.asarray(np.round(255 - 255 * np.minimum(sixths, 4 - sixths).clip(0, 1)), np.uint8)


def _hue_chroma_value(colors: Bytes) -> tuple[Floats, Floats, Floats]:
    red, green, blue = colors.T / 2.55
    value = np.maximum(np.maximum(red, green), blue)
    chroma = value - np.minimum(np.minimum(red, green), blue)
    largest = [value == red, value == green]
    rise = np.select(largest, [green - blue, blue - red], red - green)
    hue = (np.select(largest, [0, 2], 4) + rise / np.where(chroma > 0, chroma, 1)) * np.pi / 3
    return hue, chroma, value


def lab(colors: Bytes) -> Floats:
    """CIE L*a*b*, in which equal distances look about equally different."""
    xyz = np.einsum("ij,nj->in", _TO_XYZ, _LINEAR[colors])
    x, y, z = np.where(xyz > (6 / 29) ** 3, np.cbrt(xyz), xyz * (29 / 6) ** 2 / 3 + 4 / 29)
    return np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


COLOR_SPACES = {"rgb": rgb, "hsv": hsv, "lab": lab}
HSV_CHANNELS = "hue", "saturation", "value"
