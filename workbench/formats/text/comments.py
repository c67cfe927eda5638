"""Tells comments from rows that only begin like one, such as that of a point named #10."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from workbench.core.errors import WorkbenchError
from workbench.formats.common.rows.dialect import SPREADSHEET_ERROR, Dialect, is_comment
from workbench.formats.text.geometry import WKT_POINT

_MARKED_LINE = re.compile(r"\n([ \t]*(?:#|//|%).*)")
_MARK = re.compile(r"#+|//+|%+")
_SENTENCE = re.compile(r"\W+\s\D*\s")
_NO_VALUE = re.compile(rf"{SPREADSHEET_ERROR}|#{{4,}}")
"""A spreadsheet fills a cell with # where its number does not fit."""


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
class MarkedRows:
    dialect: Dialect
    model: Sequence[str]
    """A typical row."""
    forms: frozenset[str] | None
    """Those of the names that have no mark; None if the first column is a coordinate."""
    choice: str | None

    @classmethod
    def of(
        cls, dialect: Dialect, rows: Sequence[Sequence[str]], axes: list[int], choice: str | None
    ) -> "MarkedRows":
        forms = frozenset(_form(row[0]) for row in rows if not _MARK.match(row[0]))
        model = max(rows, key=lambda row: sum(map(bool, row)))
        filled = max(index for index, cell in enumerate(model) if cell or not index)
        return cls(dialect, model[: filled + 1], None if 0 in axes else forms, choice)

    def restore(self, text: str) -> str:
        """Some lines, with the points among their comments made rows."""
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
    """What P7 and P12 have in common."""
    return re.sub(r"\d+", "0", name)
