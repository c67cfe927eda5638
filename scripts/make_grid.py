"""Draws docs/grid.png: what each algorithm makes of the five 2D samples."""

import sys
from pathlib import Path

from PIL import Image

import workbench as wb

if __name__ == "__main__":
    default = Path(__file__).resolve().parents[1] / "docs" / "grid.png"
    picture = wb.compare().picture().quantize(256, Image.Quantize.FASTOCTREE)
    picture.save(sys.argv[1] if len(sys.argv) > 1 else default, optimize=True)
