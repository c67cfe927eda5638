"""Cells that need special handling: WKT points, names such as #10, and text among numbers."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from workbench.core.arrays import AnyArray, Floats
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.columns import PACKED, find_axes, is_known, normalized_name
from workbench.formats.common.lines import SPREADSHEET_ERROR, Dialect, is_comment
from workbench.formats.common.rows import numbers_in

WKT_POINT = re.compile(r"(?:SRID=\d+;)?(?:MULTI)?POINT ?(Z?M?) ?\(+ *(?=[-+.\d])", re.IGNORECASE)

_NUMBER = r"[-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]++)?+"
_POINT = re.compile(
    rf"(?:SRID=\d+;)?(?:(?:MULTI)?POINT ?(?:ZM?|(M))?)?[(\[ ]*+({_NUMBER})[ ,;]++({_NUMBER})"
    rf"(?:[ ,;]++({_NUMBER})(?: +{_NUMBER})?)?[)\] ]*",
    re.IGNORECASE,
)
_SHAPE = re.compile(r"(SRID=\d+;)?[a-z ]+\(+ *-?\d+(\.\d+)? -?\d|0[01][\da-f]{40,}$", re.IGNORECASE)
_TWO_FRACTIONS = re.compile(r"\d\.\d+(e[-+]?\d+)?[ ,;]+-?\d+\.\d")
_LONGEST_POINT = 200
_CHUNK = 1 << 13

_MARKED_LINE = re.compile(r"\n([ \t]*(?:#|//|%).*)")
_MARK = re.compile(r"#+|//+|%+")
_SENTENCE = re.compile(r"\W+\s\D*\s")
_NO_VALUE = re.compile(rf"{SPREADSHEET_ERROR}|#{{4,}}")
"""A spreadsheet fills a cell with # where its number does not fit."""

_SAMPLE = 200


def is_geometry(cell: str) -> bool:
    """Whether a cell looks like coordinates: as WKT, as WKB in hexadecimal, or as a list."""
    start = cell[:_LONGEST_POINT]
    return bool(_SHAPE.match(start) or _TWO_FRACTIONS.search(start))


def find_packed(
    header: Sequence[str], rows: Sequence[Sequence[str]], given: Sequence[str]
) -> int | None:
    """The column named xyz in `given`, or else a WKT column with more axes than the header has."""
    if PACKED in given[: len(header)] and not find_axes(given):
        return given.index(PACKED)
    # If `given` names only the file's own columns, the user does not want any unpacked.
    if 0 < len(given) <= len(header):
        return None
    for index, cells in enumerate(zip(*rows, strict=True)):
        points = list(filter(WKT_POINT.match, cells))
        if 2 * len(points) > sum(map(bool, cells)):
            count = max(np.isfinite(coordinates(each) or (0, 0)).sum() for each in points)
            filled = [axis for axis in find_axes(header) if any(row[axis] for row in rows)]
            return index if count > len(filled) else None
    return None


def unpack(cells: AnyArray, line_of: Callable[[int], int], work: Work) -> Floats:
    """(3, N). An empty cell gives NaN, and a point without a height has NaN for it."""
    xyz = np.empty((3, len(cells)))
    for start, stop in work.in_turn(len(cells), _CHUNK):
        points = [coordinates(str(cell)) for cell in cells[start:stop].tolist()]
        if None in points:
            row = start + points.index(None)
            raise WorkbenchError(
                f"line {line_of(row):,} has {str(cells[row])[:40]!r} where one point should be"
            )
        xyz[:, start : start + _CHUNK] = np.array(points, np.float64).T
    return xyz


def coordinates(cell: str) -> tuple[float, float, float] | None:
    if match := _POINT.fullmatch(cell) if len(cell) < _LONGEST_POINT else None:
        measured, x, y, z = match.groups()
        return float(x), float(y), float(z) if z and not measured else np.nan
    is_empty = cell.upper().endswith("EMPTY") or cell.lower() in ("", "nan", "null")
    return (np.nan, np.nan, np.nan) if is_empty else None


def fits(line: str, dialect: Dialect, model: Sequence[str]) -> bool:
    """Whether a line begins like a comment, but has its numbers where the `model` row has them."""
    if not is_comment(line):
        return False
    row = dialect.split(line)
    if points := [i for i, cell in enumerate(model) if i and WKT_POINT.match(cell)]:
        return any(map(WKT_POINT.match, row[points[0] :][:1])) and not _SENTENCE.match(row[0])
    wanted = [i for i, cell in enumerate(model) if i and dialect.number(cell) is not None][:3]
    is_as_wide = bool(wanted) and wanted[-1] < len(row)
    if dialect.delimiter == " " and dialect.number(model[-1]) is not None:
        is_as_wide &= len(row) == len(model)
    if not is_as_wide or _SENTENCE.match(row[0]):
        return False
    values = [dialect.number(row[index]) for index in wanted]
    return None not in values and any(each == each for each in values)


def as_row(line: str, dialect: Dialect) -> str:
    """The line with its first cell in quotes, which no comment has."""
    line = line.lstrip(" \t")
    cell = line.split(None if dialect.delimiter == " " else dialect.delimiter, 1)[0]
    return '"' + cell.replace('"', '""') + '"' + line[len(cell) :]


@dataclass(frozen=True)
class CommentedRows:
    dialect: Dialect
    model: Sequence[str]
    """A typical row."""
    forms: frozenset[str] | None
    """The patterns of names without a comment mark. None if the first column is a coordinate."""
    choice: str | None

    @classmethod
    def of(
        cls, dialect: Dialect, rows: Sequence[Sequence[str]], axes: list[int], choice: str | None
    ) -> "CommentedRows":
        forms = frozenset(_form(row[0]) for row in rows if not _MARK.match(row[0]))
        model = max(rows, key=lambda row: sum(map(bool, row)))
        filled = max(index for index, cell in enumerate(model) if cell or not index)
        return cls(dialect, model[: filled + 1], None if 0 in axes else forms, choice)

    def restore(self, text: str) -> str:
        """Turns the comments in `text` that are really points back into rows."""
        if "#" not in text and "%" not in text and "/" not in text:
            return text
        return _MARKED_LINE.sub(lambda match: "\n" + self._line(match[1]), "\n" + text)[1:]

    def _line(self, line: str) -> str:
        is_row = self.choice != "drop" and fits(line, self.dialect, self.model)
        return as_row(line, self.dialect) if is_row and self._is_point(line) else line

    def _is_point(self, line: str) -> bool:
        cell = self.dialect.split(line)[0]
        if _NO_VALUE.fullmatch(cell):
            return True
        if self.forms is None:
            return False
        if self.choice or not self.forms:
            return True
        rest = _MARK.sub("", cell, count=1)
        is_usual, has_digit = _form(rest.strip()) in self.forms, "0" in _form(rest)
        if rest[:1].isspace() and (is_usual or not has_digit):
            return False
        if has_digit and not is_usual and not rest[0].isspace():
            return True
        raise WorkbenchError(
            f"the line {line.strip()[:50]!r} may be a comment or a point named {cell[:20]!r}; "
            "say which with --commented-rows drop or --commented-rows keep"
        )


def _form(name: str) -> str:
    """The pattern of a name, which is the same for P7 and P12."""
    return re.sub(r"\d+", "0", name)


def without_stray_text(
    cells: AnyArray,
    name: str,
    place: int,
    dialect: Dialect,
    choice: str | None,
    line_of: Callable[[int], int],
) -> AnyArray:
    """Converts a column of text that is nearly all numbers, or asks the user.

    Codes such as BM are normal among integers. There, a word counts as stray only if it begins
    with a digit, or if the column is a colour or an intensity.
    """
    sample = numbers_in(cells[:: len(cells) // _SAMPLE + 1].tolist(), dialect)
    known = [each for each in sample if each is not None and each == each]
    if choice == "keep" or len(known) < 4 * max(sample.count(None), 1):
        return cells
    has_fractions = any(each % 1 > 0 for each in known)
    if place == 0 and not has_fractions:  # The points' names.
        return cells
    values = np.empty(len(cells))
    stray: list[int] = []
    for start in range(0, len(cells), _CHUNK):
        numbers = numbers_in(cells[start : start + _CHUNK].tolist(), dialect)
        values[start : start + _CHUNK] = np.array(numbers, np.float64)
        stray += (row for row, each in enumerate(numbers, start) if each is None)
    if not stray or len(stray) > max(len(cells) // 20, 1):
        return cells
    first = str(cells[stray[0]])
    is_measured = (
        has_fractions or not name or is_known(name) or normalized_name(name) == "intensity"
    )
    if not (is_measured or (len(stray) == 1 and first[0].isdigit())):
        return cells
    if choice is None:
        raise WorkbenchError(
            f"line {line_of(stray[0]):,} has {first[:40]!r} in column {place + 1}, among numbers; "
            "correct it, or say --stray-text drop for NaN or --stray-text keep for a field of text"
        )
    return values
