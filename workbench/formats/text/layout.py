"""Works out from a text file's first lines how it is laid out: dialect, header and first row."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from workbench.core.errors import WorkbenchError
from workbench.formats.common.columns import MOST_COLUMNS
from workbench.formats.common.rows.dialect import Dialect, is_comment, unquote
from workbench.formats.common.rows.lines import LONGEST_QUOTATION
from workbench.formats.text.header import COUNT, find_header, is_data

_DELIMITERS = "\t;,| "
_VOTING_ROWS = 20
_SAMPLE_ROWS = 100
_SEPARATION = re.compile(r"[\s,;|]+")
_TWO_NUMBERS = re.compile(r"(\d|nan).*?[\s,;|].*?(\d|nan)", re.IGNORECASE)
_OPEN_QUOTATION = re.compile(r'(^|[,;\t|])"[^"]*(""[^"]*)*$')


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    skipped: int
    """The lines above the first row of data."""
    header: list[str]
    """A name for each column, which is empty where the file gives none."""
    rows: list[list[str]]
    """The first rows of data, each as wide as the header."""
    count: int | None
    """The number of points that a line above them promises."""


def detect(lines: list[str], mark: str | None) -> Layout:
    """The layout of a file that begins with `lines`; `mark` is its decimal mark, if known."""
    numbered = [(n, line) for n, line in _whole_rows(lines) if line.strip(' \t,;|"')]
    likely = (s for _, s in numbered if not is_comment(s) and _TWO_NUMBERS.search(s[:500]))
    sample = list(islice(likely, _SAMPLE_ROWS))
    voters = sample[-_VOTING_ROWS:]
    if any(len(_SEPARATION.findall(line)) > MOST_COLUMNS for line in voters):
        raise WorkbenchError(f"it has more than {MOST_COLUMNS:,} columns, and not a row per point")
    dialect = _choose_dialect(voters, sample, mark)
    typical = [row for row in map(dialect.split, voters) if is_data(row, dialect)]
    if not typical:
        raise WorkbenchError("it has no rows of two or more numbers")
    width = Counter(map(len, typical)).most_common(1)[0][0]
    model = next(row for row in reversed(typical) if len(row) == width)

    widest = max(len(row) for row in map(dialect.split, sample) if is_data(row, dialect))
    header, first = find_header([line for _, line in numbered], dialect, model, widest)
    body = [(n, dialect.split(s)) for n, s in numbered[first:][:_SAMPLE_ROWS] if not is_comment(s)]
    if not header and _numbers_the_columns([row for _, row in body], dialect):
        header = ["" if cell else "index" for cell in body[0][1]]
        body = body[1:]
    rows = [row for _, row in body]
    width = max(width, len(header), *(_width_of(row, width, dialect) for row in rows))
    if dialect.delimiter == " " and not header:
        width = _without_split_remarks(rows, width, dialect)
    above = dialect.split(numbered[first - 1][1]) if first else []
    is_count = len(above) == 1 and COUNT.fullmatch(above[0])
    return Layout(
        dialect,
        body[0][0],
        _padded([unquote(name) for name in header], width),
        [_padded(row, width) for row in rows],
        int(above[0]) if is_count else None,
    )


def _whole_rows(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Each line with its index. A quoted cell that spans lines is put on one."""
    index = 0
    while index < len(lines):
        line, end = lines[index], index + 1
        if line.count('"') % 2 and _OPEN_QUOTATION.search(line) and not is_comment(line):
            ahead = enumerate(lines[end : end + LONGEST_QUOTATION], end + 1)
            end = next((after for after, each in ahead if each.count('"') % 2), end)
        yield index, " ".join(lines[index:end])
        index = end


def _padded(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]


def _choose_dialect(voters: list[str], sample: list[str], mark: str | None) -> Dialect:
    """The one that gives the most rows of data, and in them the fewest cells of text."""

    def merit(dialect: Dialect, lines: list[str]) -> tuple[int, int]:
        rows = [row for row in map(dialect.split, lines) if is_data(row, dialect)]
        return len(rows), -sum(dialect.number(cell) is None for row in rows for cell in row)

    def spellings(delimiter: str) -> list[Dialect]:
        # Of equals the first wins, so 1.234 is a fraction unless other numbers show groups.
        return [Dialect(delimiter, m, grouped) for grouped in (False, True) for m in mark or ".,"]

    text = "".join(voters)
    present = [each for each in _DELIMITERS if each in text or each == " "]
    dialects = [each for delimiter in present for each in spellings(delimiter)]
    dialect = max(dialects, key=lambda each: merit(each, voters))
    if dialect.delimiter == "\t" and _is_aligned_with_tabs(voters):
        dialect = replace(dialect, delimiter=" ")
    if dialect.mark == "." and not dialect.grouped and merit(dialect, sample) == (len(sample), 0):
        return dialect
    dialect = max(spellings(dialect.delimiter), key=lambda each: merit(each, sample))
    rival = Dialect(dialect.delimiter, ".", grouped=True)
    # Semicolons are what spreadsheets turn to where the comma is the decimal mark.
    is_open = not mark and dialect.mark == "," and dialect.delimiter != ";"
    if is_open and merit(rival, sample) == merit(dialect, sample):
        cell = next(cell for line in sample for cell in dialect.split(line) if "," in cell)
        raise WorkbenchError(
            f"the comma in {cell!r} may mark decimals or thousands; "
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
    """Where blanks separate the cells, words at the end of a row are one remark."""
    if len({len(row) for row in rows}) == 1:
        return width
    is_word = (
        any(len(row) > index and dialect.number(row[index]) is None for row in rows)
        for index in range(3, width)
    )
    return next((index + 1 for index, found in enumerate(is_word, 3) if found), width)
