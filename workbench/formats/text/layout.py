"""Detects a text file's layout from its first lines: the dialect, the header and the first row."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, pairwise, takewhile

from workbench.core.errors import WorkbenchError
from workbench.formats.common.columns import (
    LEAVE_OUT,
    MAX_COLUMNS,
    east_and_north,
    find_axes,
    is_known,
    is_never_an_axis,
    unit_named,
)
from workbench.formats.common.lines import MAX_QUOTED_LINES, Dialect, is_comment, unquote_cell
from workbench.formats.text.cells import WKT_POINT, as_row, fits

_DELIMITERS = "\t;,| "
_VOTING_ROWS = 20
_SAMPLE_ROWS = 100
_SEPARATION = re.compile(r"[\s,;|]+")
_TWO_NUMBERS = re.compile(r"(\d|nan|\binf\b).*?[\s,;|].*?(\d|nan|\binf\b)", re.IGNORECASE)
_SPACED_COMMENT = re.compile(r"\s*(#+|//+|%+)(\s|$)")
_CODE = re.compile(r"0\d+|\d{21,}")
_OPEN_QUOTATION = re.compile(r'(^|[,;\t|])"[^"]*(""[^"]*)*$')

COUNT = re.compile(r"[0-9]{1,18}")

_LINES_TO_DATA = 5
_DIGIT = re.compile(r"\d")
_WORD_WITH_UNIT = re.compile(r"[(\[][^\s,;]*|[^\s,;]+(?: [(\[][^\s)\]]{0,20}[)\]])?")


@dataclass(frozen=True)
class TextLayout:
    dialect: Dialect
    skipped: int
    """The lines above the first row of data."""
    header: list[str]
    """A name for each column, which is empty where the file gives none."""
    titled: int
    """The number of names in the header, if they are known to be all."""
    units: list[str]
    """The cells of a row of units."""
    preamble: list[str]
    """The lines above the data."""
    rows: list[list[str]]
    """The first rows of data, each as wide as the header."""
    count: int | None
    """The number of points that a line above the data declares."""
    unpacked: int = 0
    """The number of columns at the end that were unpacked from a cell with a whole point."""

    @property
    def stored_width(self) -> int:
        return len(self.header) - self.unpacked

    @property
    def codes(self) -> set[int]:
        """The named columns with digits that a number would not give back, such as 007."""
        named = (index for index, name in enumerate(self.header) if name and not is_known(name))
        return {index for index in named if any(_CODE.fullmatch(row[index]) for row in self.rows)}


def detect(lines: list[str], mark: str | None, delimiter: str | None) -> TextLayout:
    """The layout of a file that begins with `lines`; `mark` and `delimiter` are None if unknown."""
    numbered = list(_first_rows(lines))
    sample = _likely_rows(s for _, s in numbered if not is_comment(s))
    sample = sample or _likely_rows(s for _, s in numbered)
    scored = sample[-_VOTING_ROWS:]
    if any(len(_SEPARATION.findall(line)) > MAX_COLUMNS for line in scored):
        raise WorkbenchError(f"it has more than {MAX_COLUMNS:,} columns; it needs a row per point")
    dialect = _choose_dialect(scored, sample, mark, delimiter)
    typical = [row for row in map(dialect.split, scored) if is_data(row, dialect)]
    if not typical:
        raise WorkbenchError("it has no rows of two or more numbers")
    width = Counter(map(len, typical)).most_common(1)[0][0]
    model = next(row for row in reversed(typical) if len(row) == width)

    widest = max(len(row) for row in map(dialect.split, sample) if is_data(row, dialect))
    numbered = _with_marked_rows(numbered, dialect, model)
    header, first, is_complete = find_header([line for _, line in numbered], dialect, model, widest)
    titled = len(header) * is_complete
    body = [(n, dialect.split(s)) for n, s in numbered[first:][:_SAMPLE_ROWS] if not is_comment(s)]
    if not header and _numbers_the_columns([row for _, row in body], dialect):
        header = ["" if cell else "index" for cell in body[0][1]]
        body = body[1:]
    rows = [row for _, row in body]
    width = max(width, len(header), *(_width_of(row, width, dialect) for row in rows))
    if dialect.delimiter == " " and not header:
        width = _without_split_remarks(rows, width, dialect)
    start = body[0][0]
    while first and numbered[first][0] == start and fits(numbered[first - 1][1], dialect, model):
        first, start = first - 1, numbered[first - 1][0]
    preamble = [line for _, line in numbered[:first]]
    above = dialect.split(preamble[-1]) if first else []
    is_count = len(above) == 1 and COUNT.fullmatch(above[0])
    return TextLayout(
        dialect,
        start,
        _padded(["" if name == LEAVE_OUT else unquote_cell(name) for name in header], width),
        titled,
        units_below(preamble, dialect, len(model)),
        preamble,
        [_padded(row, width) for row in rows],
        int(above[0]) if is_count else None,
    )


def _first_rows(lines: list[str]) -> Iterator[tuple[int, str]]:
    """The first lines that are not empty: twice the sample, because titles hold numbers too."""
    likely = 0
    for index, line in _whole_rows(lines):
        if line.strip(' \t,;|"'):
            yield index, line
            likely += not is_comment(line) and _is_likely(line)
            if likely > 2 * _SAMPLE_ROWS:
                return


def _likely_rows(lines: Iterator[str]) -> list[str]:
    return list(islice(filter(_is_likely, lines), _SAMPLE_ROWS))


def _is_likely(line: str) -> bool:
    return _TWO_NUMBERS.search(line[:500]) is not None


def _with_marked_rows(
    numbered: list[tuple[int, str]], dialect: Dialect, model: list[str]
) -> list[tuple[int, str]]:
    """Where the first column holds names, lines that only begin like comments count as rows."""
    if dialect.number(model[0]) is not None:
        return numbered

    def restored(line: str) -> str:
        is_plain_comment = _SPACED_COMMENT.match(line) and not is_comment(model[0])
        return line if is_plain_comment or not fits(line, dialect, model) else as_row(line, dialect)

    return [(n, restored(line)) for n, line in numbered[:_SAMPLE_ROWS]] + numbered[_SAMPLE_ROWS:]


def _whole_rows(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Each line with its index. A quoted cell that spans lines is put on one."""
    index = 0
    while index < len(lines):
        line, end = lines[index], index + 1
        if line.count('"') % 2 and _OPEN_QUOTATION.search(line) and not is_comment(line):
            ahead = enumerate(lines[end : end + MAX_QUOTED_LINES], end + 1)
            end = next((after for after, each in ahead if each.count('"') % 2), end)
        yield index, " ".join(lines[index:end])
        index = end


def _padded(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]


def _choose_dialect(
    scored: list[str], sample: list[str], mark: str | None, known: str | None
) -> Dialect:
    """The dialect that gives the most rows of data, and in them the fewest cells of text."""

    @cache
    def words_in(dialect: Dialect, line: str) -> int | None:
        row = dialect.split(line)
        return sum(dialect.number(cell) is None for cell in row) if is_data(row, dialect) else None

    def score(dialect: Dialect, lines: list[str]) -> tuple[int, int]:
        counts = [count for line in lines if (count := words_in(dialect, line)) is not None]
        return len(counts), -sum(counts)

    def spellings(delimiter: str) -> list[Dialect]:
        # The first wins a tie, so 1.234 is a fraction unless other numbers show thousands.
        return [Dialect(delimiter, m, grouped) for grouped in (False, True) for m in mark or ".,"]

    text = "".join(scored)
    present = [each for each in known or _DELIMITERS if each in text or each == " "]
    # The spaces in an unquoted WKT point separate no cells, and it may be the only column.
    if (point := WKT_POINT.search(text)) and not text.endswith('"', 0, point.start()):
        present = [each for each in present if each != " "] or [","]
    dialects = [each for delimiter in present for each in spellings(delimiter)]
    dialect = max(dialects, key=lambda each: score(each, scored))
    if dialect.delimiter == "\t" and " " in present and _is_aligned_with_tabs(scored):
        dialect = replace(dialect, delimiter=" ")
    if dialect.mark == "." and not dialect.grouped and score(dialect, sample) == (len(sample), 0):
        return dialect
    dialect = max(spellings(dialect.delimiter), key=lambda each: score(each, sample))
    other = Dialect(dialect.delimiter, ".", grouped=True)
    # Spreadsheets use semicolons where the comma is the decimal separator.
    is_open = not mark and dialect.mark == "," and dialect.delimiter != ";"
    if is_open and score(other, sample) == score(dialect, sample):
        cell = next(cell for line in sample for cell in dialect.split(line) if "," in cell)
        raise WorkbenchError(
            f"the comma in {cell!r} may separate decimals or thousands; "
            "say which with --decimal comma or --decimal point"
        )
    return dialect


def _is_aligned_with_tabs(lines: list[str]) -> bool:
    """Whether runs of tabs line up the columns, instead of standing for empty cells."""
    return len({len(s.split()) for s in lines}) == 1 < len({s.rstrip().count("\t") for s in lines})


def _numbers_the_columns(rows: list[list[str]], dialect: Dialect) -> bool:
    """Whether the first row is the 0, 1, 2 that pandas puts above unnamed columns."""
    names = [cell for cell in rows[0] if cell]
    below = [dialect.number(cell) for row in rows[1:] for cell in row[-len(names) :]]
    is_counting = names == [str(index) for index in range(len(names))]
    return is_counting and len(rows) > 5 and all(isinstance(each, float) for each in below)


def _width_of(row: list[str], usual: int, dialect: Dialect) -> int:
    """A row may be longer than usual by a remark, but not by numbers."""
    if len(row) <= usual:
        return usual
    first_extra = dialect.number(row[usual])
    if first_extra is not None and not math.isnan(first_extra):
        return usual
    return usual + 1 if dialect.delimiter == " " else len(row)


def _without_split_remarks(rows: list[list[str]], width: int, dialect: Dialect) -> int:
    """Where spaces separate the cells, words at the end of a row are one remark."""
    if len({len(row) for row in rows}) == 1:
        return width
    is_word = (
        any(len(row) > index and dialect.number(row[index]) is None for row in rows)
        for index in range(3, width)
    )
    return next((index + 1 for index, found in enumerate(is_word, 3) if found), width)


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
    names_axes, is_complete = False, True
    suspect = None
    for index, line in enumerate(lines):
        row = dialect.split(line)
        if names_axes and _is_row_with_gaps(line, dialect, find_axes(header)):
            return header, index, is_complete
        if not is_comment(line) and _has_numbers(row, model, dialect):
            if names_axes:
                return header, index, is_complete
            if [dialect.number(cell) is not None for cell in row[: len(model)]] == numeric:
                return header, index if suspect is None else suspect, is_complete
            if suspect is None and _is_unusual_row(row, model, dialect):
                suspect = index
            continue
        names = _names_in(line, dialect, len(model))
        if header and is_row_of_units(names):
            continue
        if _names_the_axes(names, line, dialect, len(model)):
            may_be_split = dialect.delimiter == " " or is_comment(line)
            header = _aligned_names(names, widest) if may_be_split else names
            names_axes, suspect, is_complete = True, None, header == names
        elif not names_axes and suspect is None and _is_header(names, line, dialect, len(model)):
            header = names
    if suspect is None:
        raise WorkbenchError("it has no rows of two or more numbers")
    return header, suspect, is_complete


def units_below(lines: list[str], dialect: Dialect, width: int) -> list[str]:
    """The cells of the last row of units among the lines above the data, if there is one."""
    rows = (_names_in(line, dialect, width) for line in reversed(lines[-_LINES_TO_DATA:]))
    return next(filter(is_row_of_units, rows), [])


def is_row_of_units(cells: list[str]) -> bool:
    """Looks for the same unit in two adjacent cells. Other cells may have any, such as dB."""
    units = list(map(unit_named, cells))
    return any(a == b != "" for a, b in pairwise(units)) and not find_axes(cells)


def _has_numbers(row: list[str], model: list[str], dialect: Dialect) -> bool:
    """Whether a line is data, whole or broken. A header may have numbers too: x,y,z,450,550."""
    axes = find_axes(row)
    if axes and all(i < len(model) and dialect.number(model[i]) is not None for i in axes):
        return False
    figures = [cell for cell in row if _DIGIT.search(cell) and not any(map(str.isalpha, cell))]
    return is_data(row, dialect) or len(row) == len(model) <= 2 * len(figures)


def _is_row_with_gaps(line: str, dialect: Dialect, axes: list[int]) -> bool:
    """Whether a line has a cell for each coordinate, each of which is a number or empty."""
    row = dialect.split(line)
    if dialect.delimiter == " " or is_comment(line) or not axes or not "".join(row).strip("-"):
        return False
    if len(row) == 1 and COUNT.fullmatch(row[0]):
        return False
    has_words = any(dialect.number(row[index]) is None for index in axes if index < len(row))
    return line.count(dialect.delimiter) >= max(axes) and not has_words


def _is_unusual_row(row: list[str], model: list[str], dialect: Dialect) -> bool:
    """An unusual row of data must not be mistaken for a title, but a title may contain a date."""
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


def _aligned_names(names: list[str], width: int) -> list[str]:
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
    # Above three columns separated by spaces, three words are more often a title.
    return dialect.delimiter != " " or width > 3 or is_never_an_axis(names[-1])
