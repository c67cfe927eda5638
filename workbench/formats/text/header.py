"""Tells apart what stands at the top of a text file: titles, the header and the first data."""

import re
from itertools import islice, pairwise, takewhile

from workbench.core.errors import WorkbenchError
from workbench.formats.common.columns import (
    east_and_north,
    find_axes,
    is_known,
    is_never_an_axis,
    unit_named,
)
from workbench.formats.common.rows.dialect import Dialect, is_comment
from workbench.formats.text.geometry import WKT_POINT

COUNT = re.compile(r"[0-9]{1,18}")

_LINES_TO_DATA = 5
_DIGIT = re.compile(r"\d")
_WORD_WITH_UNIT = re.compile(r"[(\[][^\s,;]*|[^\s,;]+(?: [(\[][^\s)\]]{0,20}[)\]])?")


def is_data(row: list[str], dialect: Dialect) -> bool:
    numbers = (cell for cell in row if cell.strip("-") and dialect.number(cell) is not None)
    return len(list(islice(numbers, 2))) == 2 or any(map(WKT_POINT.match, row))


def find_header(
    lines: list[str], dialect: Dialect, model: list[str], widest: int
) -> tuple[list[str], int, bool]:
    """The columns' names, if any; the index in `lines` of the first row of data; and whether the
    names are all that the file gives.

    `model` is a typical row of data, and `widest` the most cells that such rows have.
    """
    numeric = [dialect.number(cell) is not None for cell in model]
    header: list[str] = []
    names_axes, is_whole = False, True
    suspect = None
    for index, line in enumerate(lines):
        row = dialect.split(line)
        if names_axes and _is_row_with_gaps(line, dialect, find_axes(header)):
            return header, index, is_whole
        if not is_comment(line) and _has_figures(row, model, dialect):
            if names_axes:
                return header, index, is_whole
            if [dialect.number(cell) is not None for cell in row[: len(model)]] == numeric:
                return header, index if suspect is None else suspect, is_whole
            if suspect is None and _is_odd_row(row, model, dialect):
                suspect = index
            continue
        names = _names_in(line, dialect, len(model))
        if header and is_row_of_units(names):
            continue
        if _names_the_axes(names, line, dialect, len(model)):
            may_be_split = dialect.delimiter == " " or is_comment(line)
            header = _lined_up(names, widest) if may_be_split else names
            names_axes, suspect, is_whole = True, None, header == names
        elif not names_axes and suspect is None and _is_header(names, line, dialect, len(model)):
            header = names
    if suspect is None:
        raise WorkbenchError("it has no rows of two or more numbers")
    return header, suspect, is_whole


def units_below(lines: list[str], dialect: Dialect, width: int) -> list[str]:
    """The cells of the last row of units among the lines above the data, if there is one."""
    rows = (_names_in(line, dialect, width) for line in reversed(lines[-_LINES_TO_DATA:]))
    return next(filter(is_row_of_units, rows), [])


def is_row_of_units(cells: list[str]) -> bool:
    """By one unit twice in a row, for x and y. Other columns may have any, such as dB."""
    units = list(map(unit_named, cells))
    return any(a == b != "" for a, b in pairwise(units)) and not find_axes(cells)


def _has_figures(row: list[str], model: list[str], dialect: Dialect) -> bool:
    """Whether a line is data, whole or broken. A header may have numbers too: x,y,z,450,550."""
    axes = find_axes(row)
    if axes and all(i < len(model) and dialect.number(model[i]) is not None for i in axes):
        return False
    figures = [cell for cell in row if _DIGIT.search(cell) and not any(map(str.isalpha, cell))]
    return is_data(row, dialect) or len(row) == len(model) <= 2 * len(figures)


def _is_row_with_gaps(line: str, dialect: Dialect, axes: list[int]) -> bool:
    """Whether a line has a cell for each coordinate, be it an empty one, and no word in them."""
    row = dialect.split(line)
    if dialect.delimiter == " " or is_comment(line) or not axes or not "".join(row).strip("-"):
        return False
    if len(row) == 1 and COUNT.fullmatch(row[0]):
        return False
    has_words = any(dialect.number(row[index]) is None for index in axes if index < len(row))
    return line.count(dialect.delimiter) >= max(axes) and not has_words


def _is_odd_row(row: list[str], model: list[str], dialect: Dialect) -> bool:
    """A row that is unlike the others must not pass for a title, but a title may hold a date."""
    if any(map(WKT_POINT.match, row)):
        return True
    values, usual = ([dialect.number(cell) for cell in each] for each in (row, model))
    matching = [v for v, u in zip(values, usual, strict=False) if v is not None and u is not None]
    if len(row) <= len(model) and sum(isinstance(each, float) for each in matching) >= 2:
        return True
    if dialect.delimiter == " " and usual[0] is not None and not _DIGIT.search(row[0]):
        return False
    lacks_a_remark = len(row) < len(model) and len(matching) == len(usual) - usual.count(None)
    return values[0] is not None or len(row) == len(model) or lacks_a_remark


def _names_in(line: str, dialect: Dialect, width: int) -> list[str]:
    """The cells of a line that may be the header, which is often a comment in its own dialect."""
    line = re.sub(r"^ *(#+|//+|%+) *((columns|fields) *: *)?", "", line, flags=re.IGNORECASE)
    cells, words = dialect.split(line), _WORD_WITH_UNIT.findall(line)
    if len(cells) != width and (len(words) == width or len(cells) == 1):
        return words
    return cells


def _names_the_axes(names: list[str], line: str, dialect: Dialect, width: int) -> bool:
    """A sentence may mention x and y too, but it does not have a word for each column."""
    axes = find_axes(names)
    if not axes or len(names) == width:
        return bool(axes)
    if dialect.delimiter != " " and not is_comment(line):
        return len(names) > width or len(axes) == 3
    is_leading = sorted(axes) == [0, 1, 2]
    return len(axes) == 3 <= width and (is_leading or len(names) <= width + 1)


def _lined_up(names: list[str], width: int) -> list[str]:
    """If names of several words were split, only the plain ones in front are above their data."""
    if len(names) <= width:
        return names
    if sorted(find_axes(names)) == [0, 1, 2]:
        return names[: min(max(len(list(takewhile(is_known, names))), 3), width)]
    # A header that does not name the coordinates leads to a question, if there is a choice.
    return [f"column_{number}" for number in range(1, width + 1)]


def _is_header(names: list[str], line: str, dialect: Dialect, width: int) -> bool:
    """Whether a line that does not name the coordinates names the columns all the same."""
    if len(dialect.split(line)) != width or not any(map(str.isalpha, line)):
        return False
    if is_comment(line):
        return dialect.delimiter != " " and " " not in line.lstrip("#/% ").rstrip()
    if east_and_north(names):
        return True
    # Above three columns set apart by blanks, three words are more often a title.
    return dialect.delimiter != " " or width > 3 or is_never_an_axis(names[-1])
