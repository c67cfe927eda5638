"""Text on a picture, in Pillow's own font, so that it looks the same on every machine."""

import textwrap
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont


class Lettering:
    def __init__(self, line: int) -> None:
        """`line` is the height of a line, in pixels."""
        self.line, self.font = line, ImageFont.load_default(0.7 * line)

    def wrapped(self, text: str, width: int, most_lines: int) -> list[str]:
        letters = max(int((width - self.line / 2) / self.font.getlength("n")), 4)
        return textwrap.wrap(text, letters, max_lines=most_lines, placeholder="...")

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
