"""Draws a still life of fruit, in which shading changes a colour's value but not its hue."""

import numpy as np
from numpy.random import Generator

from workbench.core.arrays import Bytes, Floats

_HEIGHT, _WIDTH = 160, 240
_FINER = 3
"""Each pixel is the mean of this many samples each way, which smooths the edges."""
_TABLE_EDGE = 88
_WALL, _TABLE = (206, 214, 222), (52, 92, 150)
_LIGHT = np.array([-0.48, -0.6, 0.64])
# Each has a centre, two radii and a colour. Those at the back come first.
_FRUIT = [
    ((118, 76), (33, 32), (250, 140, 24)),
    ((182, 86), (27, 29), (112, 184, 52)),
    ((58, 96), (31, 29), (214, 36, 42)),
    ((140, 124), (28, 19), (250, 224, 56)),
    ((204, 130), (15, 16), (132, 52, 150)),
]


def picture(rng: Generator) -> Bytes:
    y, x = np.indices((_HEIGHT * _FINER, _WIDTH * _FINER)) / _FINER
    is_table = y > _TABLE_EDGE
    light = 1.05 - 0.22 * x / _WIDTH
    for (across, down), (wide, high), _ in _FRUIT:
        reach = np.hypot((x - across - 0.45 * wide) / wide, (y - down - 0.8 * high) / (0.4 * high))
        light *= 1 - 0.45 * is_table * (1.3 - reach).clip(0, 0.5) / 0.5
    colors = np.where(is_table[..., None], _TABLE, _WALL) * light[..., None]
    for (across, down), (wide, high), color in _FRUIT:
        u, v = (x - across) / wide, (y - down) / high
        inside = u**2 + v**2 < 1
        colors[inside] = _shaded(u[inside], v[inside], color)
    pixels = colors.reshape(_HEIGHT, _FINER, _WIDTH, _FINER, 3).mean(axis=(1, 3))
    return np.asarray(rng.normal(pixels, 2).round().clip(0, 255), np.uint8)


def _shaded(u: Floats, v: Floats, color: tuple[int, int, int]) -> Floats:
    """Diffuse light on a ball, with a small highlight."""
    normals = np.column_stack([u, v, np.sqrt(1 - u**2 - v**2)])
    halfway = np.add(_LIGHT, (0, 0, 1))
    highlight = (normals @ halfway / np.linalg.norm(halfway)).clip(0)[:, None] ** 90
    diffuse = (0.55 + 0.45 * (normals @ _LIGHT).clip(0))[:, None] * color
    return np.asarray(diffuse + (255 - diffuse) * 0.6 * highlight)
