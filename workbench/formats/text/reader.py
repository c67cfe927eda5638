"""Reads a table of text."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud, Source
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.formats import colmap
from workbench.formats.common.builder import build
from workbench.formats.common.columns import (
    LEAVE_OUT,
    PACKED,
    label_columns,
    names_as_given,
    normalized_name,
    split_names,
    with_axes,
)
from workbench.formats.common.fields import AXES, is_number
from workbench.formats.common.legends import Legends, apply_legends
from workbench.formats.common.lines import LineReader
from workbench.formats.common.metadata import Metadata
from workbench.formats.common.rows import RowSchema, read_rows
from workbench.formats.options import ReadOptions
from workbench.formats.text.axes import Sample, check_axes, choose_axes, with_stated_units
from workbench.formats.text.cells import (
    CommentedRows,
    coordinates,
    find_packed,
    unpack,
    without_stray_text,
)
from workbench.formats.text.export import ANNOTATED_HEADER, annotation_columns, from_text_cells
from workbench.formats.text.layout import COUNT, TextLayout, detect
from workbench.formats.text.totals import count_points

_MARKS = {"point": ".", "comma": ",", None: None}
_DELIMITER_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with _opened(path, options.encoding) as (lines, legends):
        if options.columns is None and colmap.is_text_model(path, lines.peek(2000)):
            return colmap.read_text(path, lines, work)
        text = _TextTable(path, lines, options, work)
    kept = count_points(text.columns, text.axes, options.totals, text.line_of)
    if totals := len(text.columns[0]) - kept:
        # Read again, because a word such as Total has made its column one of text.
        end = text.line_of(kept)
        with _opened(path, text.encoding, end) as (lines, _):
            text = _TextTable(path, lines, options, work)
    cloud = text.cloud(f"; {counted(totals, 'row')} of totals left out" if totals else "")
    return from_text_cells(cloud) if text.annotations else apply_legends(cloud, legends)


@contextmanager
def _opened(
    path: Path, encoding: str | None, end: int | None = None
) -> Iterator[tuple[LineReader, Legends]]:
    """Reads an export's legends first, because they may be longer than layout detection looks."""
    with path.open("rb") as file:
        metadata, count = Metadata.read_comment_lines(file)
        with LineReader(file, encoding, count + 1, end) as lines:
            yield lines, metadata.legends


class _TextTable:
    """A file's columns. Those of a point that was packed into one cell follow the others."""

    def __init__(self, path: Path, lines: LineReader, options: ReadOptions, work: Work) -> None:
        self._path, self._options, self._work = path, options, work
        self.encoding = lines.encoding
        annotated = ANNOTATED_HEADER.search("".join(lines.peek(0)))
        delimiter = annotated[1] if annotated else None
        self._layout = stored = detect(lines.peek(), _MARKS[options.decimal], delimiter)
        self._given = split_names(options.columns or "")
        self._packed = find_packed(stored.header, stored.rows, self._given)
        if self._packed is not None:
            self._layout = _with_unpacked(stored, self._packed)
        sample = _sample_of(self._layout)
        self._names, self.axes = self._assign(sample)
        own = [index for index in self.axes if index < len(stored.header)]
        marked = CommentedRows.of(stored.dialect, stored.rows, own, options.commented_rows)
        self.annotations = annotation_columns(self._names) if annotated else set()
        table = _table(stored, sample, own, self.annotations)
        self._table = replace(table, prepare=marked.restore)
        for _ in range(stored.skipped):
            lines.take_line()
        self.columns = _read_sections(lines, self._table, stored.count, work)
        if self._packed is not None:
            xyz = unpack(self.columns[self._packed], self.line_of, work)
            self.columns += list(xyz[: len(self._names) - len(self.columns)])

    def _assign(self, sample: Sample) -> tuple[list[str], list[int]]:
        """A name for each column, empty where none is known, and the columns of the axes."""
        header, columns = self._layout.header, self._options.columns
        if columns is None:
            axes = choose_axes(self._layout, sample)
            return with_axes(header, axes), axes
        if self._packed is not None and PACKED in self._given:
            given = [*self._given, *[""] * len(header)][: len(header)]
            for index in range(self._layout.stored_width, len(header)):
                given[index] = "" if header[index] in self._given else header[index]
            given[self._packed] = LEAVE_OUT
            columns = ",".join(given)
        return names_as_given(header, columns)

    def line_of(self, row: int) -> int:
        """The line number of a row. This reads the file again, so it is only for rare cases."""
        return next(islice(self._line_numbers(), row, None))

    def _line_numbers(self) -> Iterator[int]:
        table, has_counts = self._table, self._layout.count is not None
        with _opened(self._path, self.encoding) as (lines, _):
            for _ in range(self._layout.skipped):
                lines.take_line()
            while block := lines.take_block():
                self._work.check()
                rows = table.dialect.rows(table.prepare(block.text), block.first_line)
                yield from (number for number, row in rows if len(row) > 1 or not has_counts)

    def cloud(self, remark: str) -> PointCloud:
        layout, options, axes = self._layout, self._options, self.axes
        if options.columns is None:
            check_axes(layout, axes, self.columns)
        columns = [self._checked(index) for index in range(len(self.columns))]
        suffix = self._path.suffix.lower()
        if suffix == ".pts" and len(columns) > 3:
            columns = _without_missing_returns(columns, axes)
        names = [LEAVE_OUT if i == self._packed else n for i, n in enumerate(self._names)]
        source = Source(self._path, self._describe() + remark)
        cloud = build(label_columns(names, columns, suffix), source, self._work)
        if options.unit:
            return cloud
        return with_stated_units(cloud, layout, axes, [self._title(index) for index in axes])

    def _checked(self, index: int) -> AnyArray:
        values, name = self.columns[index], self._names[index]
        if is_number(values.dtype) or name == LEAVE_OUT or index in self.annotations:
            return values
        dialect, choice = self._layout.dialect, self._options.stray_text
        return without_stray_text(values, name, index, dialect, choice, self.line_of)

    def _title(self, index: int) -> str:
        """The user's name for a column, or the file's name if the user gave just a letter."""
        name = self._given[index] if index < len(self._given) else ""
        return name if len(name) > 1 else self._layout.header[index]

    def _describe(self) -> str:
        dialect = self._layout.dialect
        words = f"Text, separated by {_DELIMITER_NAMES[dialect.delimiter]}"
        words += ", decimal comma" * (dialect.mark == ",")
        words += f", in {self.encoding}" * (not self.encoding.lower().startswith("utf"))
        width = self._layout.stored_width
        places = (str(1 + (i if i < width else self._packed or 0)) for i in self.axes)
        columns = ", ".join(unique := dict.fromkeys(places))
        axes = ", ".join(AXES[: len(self.axes)])
        return f"{words}; {axes} from column{'s' * (len(unique) > 1)} {columns}"


def _sample_of(layout: TextLayout) -> Sample:
    return [list(map(layout.dialect.number, cells)) for cells in zip(*layout.rows, strict=True)]


def _with_unpacked(layout: TextLayout, packed: int) -> TextLayout:
    """As if the packed coordinates had columns too, whose names take priority over the header's."""
    points = [coordinates(row[packed]) or (np.nan,) * 3 for row in layout.rows]
    count = 2 if np.isnan(points)[:, 2].all() else 3
    mark = layout.dialect.mark
    cells = [[repr(value).replace(".", mark) for value in point[:count]] for point in points]
    header = [
        f"{name}_2" if normalized_name(name) in AXES[:count] else name for name in layout.header
    ]
    return replace(
        layout,
        header=[*header, *AXES[:count]],
        rows=[row + more for row, more in zip(layout.rows, cells, strict=True)],
        titled=0,
        unpacked=count,
    )


def _table(layout: TextLayout, sample: Sample, axes: list[int], texts: set[int]) -> RowSchema:
    """What to expect of all rows, going by the first ones."""
    others = {i: sample[i] for i in range(len(layout.header)) if i not in axes}
    textual = {index for index, column in others.items() if None in column}
    textual |= (layout.codes | texts) - set(axes)
    long = {i for i, column in others.items() if any(type(n) is int and n > 2**53 for n in column)}
    filled = {index for row in layout.rows for index, cell in enumerate(row) if cell}
    least = max((filled - textual) | set(axes), default=0) + 1
    return RowSchema(len(layout.header), layout.dialect, least, axes, textual, long)


def _read_sections(
    lines: LineReader, table: RowSchema, count: int | None, work: Work
) -> list[AnyArray]:
    """A count of points may stand above the rows, and in PTS again above each further scan."""
    sections = []
    while count is not None:
        sections.append(read_rows(lines, table, work, count))
        is_count = COUNT.fullmatch(" ".join(lines.peek_words()))
        count = int(lines.take_words()[0]) if is_count else None
    sections.append(read_rows(lines, table, work))
    sections = [each for each in sections if len(each[0])] or sections
    if len(sections) == 1:
        return sections[0]
    return [np.concatenate(parts) for parts in zip(*sections, strict=True)]


def _without_missing_returns(columns: list[AnyArray], axes: list[int]) -> list[AnyArray]:
    """A scanner writes a direction that gave no echo as a point at 0, 0, 0."""
    returned = np.logical_or.reduce([columns[index] != 0 for index in axes])
    return columns if returned.all() else [column[returned] for column in columns]
