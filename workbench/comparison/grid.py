"""A whole grid: its figures, and its picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from PIL import Image

from workbench.comparison.cells import (
    MEASURES,
    NO_TRUTH,
    Cell,
    CellCache,
    Dataset,
    Row,
    Shared,
    seeds_of,
)
from workbench.comparison.columns import Column
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import ParameterError
from workbench.core.work import Share, Work
from workbench.formats.common.files import AnyPath, failures_of, saving
from workbench.rendering.lettering import Lettering
from workbench.rendering.notebook import image_html
from workbench.rendering.pictures import DARK, LIGHT, Theme, Viewer

MOST_CELLS = 1000
_CELL = 200
_CELL_SIDES = range(120, 1001)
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
        if not any(dataset.true_count for dataset in datasets):
            columns = [column for column in columns if not column.starts_from_truth]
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
            raise ParameterError("cell", "should be from 120 to 1,000, for at most 100 megapixels")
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
    def failure_count(self) -> int:
        """It is no failure if a cloud has no true centroids to start from."""
        return sum(cell.problem not in ("", NO_TRUTH) for cell in self._flat())

    @property
    def legend(self) -> str:
        """What the scores mean."""
        used = {cell.measure for cell in self._flat()}
        return " ".join(text for measure, text in MEASURES.items() if measure in used)


def _in_words(cell: Cell) -> list[str]:
    if cell.result is None:
        return [f"{'skipped' if cell.problem == NO_TRUTH else 'failed'}: {cell.problem}"]
    return [cell.result.summary()[1], cell.score_text, cell.time_text]


class _Sheet:
    """The grid drawn with its headings, the cells' figures, and a legend."""

    def __init__(self, grid: Comparison, side: int, theme: Theme) -> None:
        self._side, self._theme = side, theme
        self._text = text = Lettering(line := max(side // 9, 14))
        left = side * 3 // 5
        width = left + side * len(grid.columns) + line // 2
        headings = [text.wrapped(title, side, 3) for title in grid.columns]
        top = line * (1 + max(map(len, headings)))
        bottom = top + side * len(grid.rows)
        legend = text.wrapped(grid.legend, width, 8)
        size = width, bottom + line * (1 + len(legend))
        self.image = image = Image.new("RGB", size, theme.background)
        for place, heading in enumerate(headings):
            text.write(image, heading, (left + (place + 0.5) * side, top / 2), theme.text)
        viewer = None
        for number, (title, cells) in enumerate(zip(grid.rows, grid.cells, strict=True)):
            y = top + number * side
            middle = left / 2, y + (side - line) / 2
            text.write(image, text.wrapped(title, left, 5), middle, theme.text)
            for place, cell in enumerate(cells):
                if cell.result and not (viewer and viewer.cloud is cell.result.cloud):
                    viewer = Viewer(cell.result.cloud)
                self._draw(cell, viewer, left + place * side, y)
        text.write(image, legend, (width / 2, (bottom + image.height) / 2), theme.muted)

    def _draw(self, cell: Cell, viewer: Viewer | None, x: int, y: int) -> None:
        image, side, theme, text = self.image, self._side, self._theme, self._text
        if cell.result is None or viewer is None:
            problem = text.wrapped(cell.problem, side, 7)
            text.write(image, problem, (x + side / 2, y + side / 2), theme.warning)
            return
        size = side - text.line // 2, side - 3 * text.line // 2
        picture = viewer.result_picture(cell.result, size, theme, Work())
        image.paste(picture, (x + text.line // 4, y))
        score, time = cell.score_text, f"   {cell.time_text}"
        between = x + (side + text.font.getlength(score) - text.font.getlength(time)) / 2
        place = between, y + side - text.line
        text.write(image, [score], place, theme.warning if cell.is_wrong else theme.text, "rm")
        text.write(image, [time], place, theme.muted, "lm")
