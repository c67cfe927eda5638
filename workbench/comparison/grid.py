"""A whole grid: its figures, and its picture."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from workbench.comparison.cells import MEASURES, Cell, CellCache, Dataset, Row, Shared, seeds_of
from workbench.comparison.columns import Column
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import ParameterError
from workbench.core.work import Share, Work
from workbench.formats.common.files import AnyPath, failures_of, saving
from workbench.pipeline.result import Result
from workbench.rendering.notebook import image_html
from workbench.rendering.pictures import DARK, LIGHT, Size, Theme, Viewer, draw_result

MOST_CELLS = 1000
_CELL = 200
_CELL_SIDES = range(80, 1001)
_MOST_PIXELS = 100_000_000


def check_size(rows: int, columns: int) -> None:
    if not rows or not columns:
        raise WorkbenchError("there is nothing to compare")
    if rows * columns > MOST_CELLS:
        raise WorkbenchError(f"{rows:,} rows by {columns:,} columns are over {MOST_CELLS:,} cells")


def check_picture_path(path: Path) -> None:
    with failures_of("write", path):
        if path.suffix.lower() != ".png":
            raise WorkbenchError("a grid is saved as .png")


def cell_picture(
    viewer: Viewer, result: Result, size: Size, theme: Theme, work: Work
) -> Image.Image:
    return viewer.picture(draw_result(result, work), size, theme, work)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """`cells[i][j]` is the cloud `rows[i]` under the settings `columns[j]`."""

    rows: Sequence[str]
    columns: Sequence[str]
    cells: Sequence[Sequence[Cell]]

    @classmethod
    def of(
        cls, datasets: Sequence[Dataset], columns: Sequence[Column], shared: Shared, work: Work
    ) -> "Comparison":
        rows, cache = [Row(*each) for each in product(datasets, seeds_of(shared))], CellCache()
        check_size(len(rows), len(columns))
        cells = [
            [
                cache.cell(row, column, shared, Share(work, place, len(rows) * len(columns)))
                for place, column in enumerate(columns, start=number * len(columns))
            ]
            for number, row in enumerate(rows)
        ]
        return cls([row.title for row in rows], [column.title for column in columns], cells)

    def records(self) -> list[dict[str, Any]]:
        """The figures of each cell, row by row. `pandas.DataFrame` takes them."""
        return [
            {
                "cloud": row,
                "settings": column,
                "clusters": cell.result and cell.result.cluster_count,
                "measure": cell.measure or None,
                "score": cell.score,
                "seconds": cell.result and cell.seconds,
                "metrics": dict(cell.result.metrics) if cell.result else {},
                "problem": cell.problem or None,
            }
            for row, cells in zip(self.rows, self.cells, strict=True)
            for column, cell in zip(self.columns, cells, strict=True)
        ]

    def picture(self, cell: int = _CELL, light: bool = False) -> Image.Image:
        """A Pillow image, in which each result is `cell` pixels wide."""
        if cell not in _CELL_SIDES or cell**2 * len(self.rows) * len(self.columns) > _MOST_PIXELS:
            raise ParameterError("cell", "should be from 80 to 1,000, for at most 100 megapixels")
        return _Sheet(self, cell, LIGHT if light else DARK).image

    def save(self, path: AnyPath, cell: int = _CELL, light: bool = False) -> None:
        """Write the picture as PNG."""
        check_picture_path(path := Path(path))
        picture = self.picture(cell, light)
        with saving(path) as file:
            picture.save(file, "PNG")

    def __str__(self) -> str:
        lines = [
            [each["cloud"], each["settings"], *_in_words(cell)]
            for each, cell in zip(self.records(), self._flat(), strict=True)
        ]
        widths = [max(len(line[at]) for line in lines if line[at + 1 :]) for at in range(2)]
        widths += [16, 15, 0]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.rows)} by {len(self.columns)} cells>"

    def _repr_html_(self) -> str:
        return image_html(self.picture(), f"A comparison of {', '.join(self.columns)}")

    def _flat(self) -> list[Cell]:
        return [cell for row in self.cells for cell in row]

    @property
    def legend(self) -> str:
        """What the scores mean."""
        used = {cell.measure for cell in self._flat()}
        return " ".join(text for measure, text in MEASURES.items() if measure in used)


def _in_words(cell: Cell) -> list[str]:
    if cell.result is None:
        return [f"failed: {cell.problem}"]
    return [cell.result.summary()[1], cell.score_text, cell.time_text]


class _Sheet:
    """The grid drawn with its headings, the cells' figures, and a legend."""

    def __init__(self, grid: Comparison, side: int, theme: Theme) -> None:
        self._side, self._theme, self._line = side, theme, max(side // 9, 14)
        line, self._font = self._line, ImageFont.load_default(0.7 * self._line)
        left = side * 3 // 5
        width = left + side * len(grid.columns) + line // 2
        headings = [self._wrapped(title, side, 3) for title in grid.columns]
        top = line * (1 + max(map(len, headings)))
        bottom = top + side * len(grid.rows)
        legend = self._wrapped(grid.legend, width, 4)
        self.image = Image.new("RGB", (width, bottom + line * (1 + len(legend))), theme.background)
        self._pen = ImageDraw.Draw(self.image)
        for place, heading in enumerate(headings):
            self._write(heading, left + (place + 0.5) * side, top / 2, theme.text)
        viewer = None
        for number, (title, cells) in enumerate(zip(grid.rows, grid.cells, strict=True)):
            y = top + number * side
            self._write(self._wrapped(title, left, 5), left / 2, y + (side - line) / 2, theme.text)
            for place, cell in enumerate(cells):
                if cell.result and not (viewer and viewer.cloud is cell.result.cloud):
                    viewer = Viewer(cell.result.cloud)
                self._draw(cell, viewer, left + place * side, y)
        self._write(legend, width / 2, (bottom + self.image.height) / 2, theme.muted)

    def _draw(self, cell: Cell, viewer: Viewer | None, x: int, y: int) -> None:
        side, line, theme = self._side, self._line, self._theme
        if cell.result is None or viewer is None:
            self._write(
                self._wrapped(cell.problem, side, 7), x + side / 2, y + side / 2, theme.warning
            )
            return
        size = side - line // 2, side - 3 * line // 2
        self.image.paste(cell_picture(viewer, cell.result, size, theme, Work()), (x + line // 4, y))
        texts = cell.score_text, f"   {cell.time_text}"
        start = x + (side - self._font.getlength("".join(texts))) / 2
        for text, color in zip(
            texts, (theme.warning if cell.is_wrong else theme.text, theme.muted), strict=True
        ):
            self._pen.text((start, y + side - line), text, color, self._font, anchor="lm")
            start += self._font.getlength(text)

    def _wrapped(self, text: str, width: int, most_lines: int) -> list[str]:
        letters = int((width - self._line / 2) / self._font.getlength("n"))
        return textwrap.wrap(text, letters, max_lines=most_lines, placeholder="...")

    def _write(self, lines: Sequence[str], x: float, y: float, color: str) -> None:
        """Centred on the place."""
        for number, text in enumerate(lines):
            place = x, y + (number - (len(lines) - 1) / 2) * self._line
            self._pen.text(place, text, color, self._font, anchor="mm")
