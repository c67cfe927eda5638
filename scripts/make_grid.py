"""Draws docs/grid.png: what each algorithm makes of the five 2D samples."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import workbench as wb
from workbench.core.resources import SAMPLE_CLOUDS

SAMPLES = ("circles", "moons", "blobs", "varied", "aniso")
KINDS = [kind for kind in wb.ALGORITHMS if not kind.needs_positions]
RIGHT_FROM = 0.85
"""An adjusted Rand index."""

_CELL, _HEADING, _MARGIN, _DOT = 240, 56, 18, 2


def attempt(kind: type[wb.Algorithm], sample: str) -> tuple[wb.Result, float]:
    """With the defaults, but the true k where there is one. Gives the adjusted Rand index too."""
    cloud = wb.read(SAMPLE_CLOUDS / f"{sample}.csv")
    k = int(cloud.attributes["label"].max()) + 1
    result = wb.cluster(cloud, kind().replace(k=k) if "k" in kind.model_fields else kind())
    return result, result.score("label").adjusted_rand_index


def draw_grid() -> Image.Image:
    image = Image.new("RGB", (_CELL * len(KINDS), _HEADING + _CELL * len(SAMPLES)), "#14171c")
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(26)
    for column, kind in enumerate(KINDS):
        pen.text(((column + 0.5) * _CELL, _HEADING / 2), kind.title, "#dfe3ea", font, anchor="mm")
        for row, sample in enumerate(SAMPLES):
            result, index = attempt(kind, sample)
            corner = np.array([column * _CELL, _HEADING + row * _CELL])
            xy = result.cloud.xyz[:, :2] * [1, -1]
            xy = (xy - (xy.min(axis=0) + xy.max(axis=0)) / 2) / np.ptp(xy, axis=0).max()
            for place, color in zip(
                corner + _CELL / 2 + xy * (_CELL - 3 * _MARGIN), result.colors, strict=True
            ):
                pen.circle(place.tolist(), _DOT, tuple(color.tolist()))
            verdict = "#dfe3ea" if index >= RIGHT_FROM else "#ff6b78"
            pen.text((corner + _CELL - 6).tolist(), f"{abs(index):.2f}", verdict, font, anchor="rs")
    return image


if __name__ == "__main__":
    default = Path(__file__).resolve().parents[1] / "docs" / "grid.png"
    draw_grid().quantize(64).save(sys.argv[1] if len(sys.argv) > 1 else default, optimize=True)
