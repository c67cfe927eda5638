"""Reads a table of text."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.builder import build
from workbench.formats.common.columns import are_geographic, is_known, name_columns, unit_in
from workbench.formats.common.rows.lines import Lines
from workbench.formats.common.rows.reader import Table, read_rows
from workbench.formats.common.units import DEGREE, METRE, length_named, with_units
from workbench.formats.common.unnamed import label_columns
from workbench.formats.options import ReadOptions
from workbench.formats.text.header import COUNT
from workbench.formats.text.layout import Layout, detect

_MARKS = {"point": ".", "comma": ",", None: None}
_DELIMITER_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|(sum|summe|mean|average):?", re.IGNORECASE)
_CODE = re.compile(r"0\d+|\d{21,}")
"""Digits that a number would not give back."""


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with path.open("rb") as file, Lines(file) as lines:
        layout = detect(lines.peek(), _MARKS[options.decimal])
        numbers = [[layout.dialect.number(cell) for cell in row] for row in layout.rows]
        names, axes = name_columns(layout.header, layout.rows, numbers, options.columns)
        table = _table(layout, numbers, axes)
        for _ in range(layout.skipped):
            lines.take_line()
        columns = _read_sections(lines, table, layout.count, work)
    if columns[0].dtype.kind == "U" and _TOTAL.fullmatch(last := str(columns[0][-1])):
        raise WorkbenchError(f"its last row, {last!r}, is no point; remove it")
    suffix = path.suffix.lower()
    if suffix == ".pts" and len(columns) > 3:
        columns = _without_missing_returns(columns, axes)
    fields = label_columns(names, columns, suffix)
    cloud = build(fields, Source(path, _describe(layout, axes)), work)
    titles = (options.columns or "").split(",")
    return _with_stated_units(cloud, [_title(titles, layout.header, index) for index in axes])


def _table(layout: Layout, numbers: list[list[float | None]], axes: list[int]) -> Table:
    """What to expect of all rows, going by the first ones."""
    others = {i: column for i, column in enumerate(zip(*numbers, strict=True)) if i not in axes}
    textual = {index for index, column in others.items() if None in column}
    named = (index for index in others if (name := layout.header[index]) and not is_known(name))
    textual |= {index for index in named if any(_CODE.fullmatch(r[index]) for r in layout.rows)}
    long = {i for i, column in others.items() if any(type(n) is int and n > 2**53 for n in column)}
    filled = {index for row in layout.rows for index, cell in enumerate(row) if cell}
    least = max((filled - textual) | set(axes)) + 1
    return Table(len(layout.header), layout.dialect, least, axes, textual, long)


def _read_sections(lines: Lines, table: Table, count: int | None, work: Work) -> list[AnyArray]:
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


def _describe(layout: Layout, axes: list[int]) -> str:
    words = f"Text, separated by {_DELIMITER_NAMES[layout.dialect.delimiter]}"
    words += ", decimal comma" * (layout.dialect.mark == ",")
    places = ", ".join(str(index + 1) for index in axes)
    return f"{words}; {', '.join('xyz'[: len(axes)])} from columns {places}"


def _title(given: list[str], header: list[str], index: int) -> str:
    """The more telling of the names that the user and the file have for a column."""
    name = given[index].strip() if index < len(given) else ""
    return name if len(name) > 1 else header[index]


def _with_stated_units(cloud: PointCloud, titles: list[str]) -> PointCloud:
    """Heed titles such as "Longitude" and "Z (ft)"."""
    units = [length_named(unit_in(title)) for title in titles]
    height = units[2] if len(units) > 2 else None
    if are_geographic(titles):
        source = with_units(cloud.source, cloud.xyz, DEGREE, height or METRE)
    else:
        source = with_units(cloud.source, cloud.xyz, units[0], height)
    return replace(cloud, source=source)
