"""Text on a picture."""

import textwrap
from collections.abc import Sequence
from contextlib import suppress

from PIL import Image, ImageDraw, ImageFont

_FEWEST_LETTERS = 4


def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own comes last, since it has not even the accented letters of a file's name."""
    for name in "DejaVuSans.ttf", "Arial.ttf":
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


class Lettering:
    def __init__(self, line: int) -> None:
        """`line` is the height of a line, in pixels."""
        self.line, self.font = line, _font(round(0.66 * line))

    def wrapped(self, text: str, width: int, most_lines: int) -> list[str]:
        letters = len(text) + _FEWEST_LETTERS
        while True:
            lines = textwrap.wrap(text, letters, max_lines=most_lines, placeholder="...")
            widest = max(map(self.font.getlength, lines), default=0)
            if widest <= width - self.line / 2 or letters <= _FEWEST_LETTERS:
                return lines
            letters = max(min(letters - 1, int(1.2 * letters * width / widest)), _FEWEST_LETTERS)

    def write(
        self,
        image: Image.Image,
        lines: Sequence[str],
        place: tuple[float, float],
        color: str,
        anchor: str = "mm",
    ) -> None:
        """The lines are centred on the place, unless Pillow's `anchor` says "lm" or "rm"."""
        pen, (x, y) = ImageDraw.Draw(image), place
        for number, text in enumerate(lines):
            middle = y + (number - (len(lines) - 1) / 2) * self.line
            pen.text((x, middle), text, color, self.font, anchor=anchor)
