"""Works out from a text file's first lines how it is laid out: dialect, header and first row."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

from workbench.core.errors import WorkbenchError
from workbench.formats.common.columns import LEAVE_OUT, MOST_COLUMNS, is_known
from workbench.formats.common.rows.dialect import Dialect, is_comment, unquote
from workbench.formats.common.rows.lines import LONGEST_QUOTATION
from workbench.formats.text.comments import as_row, fits
from workbench.formats.text.geometry import WKT_POINT
from workbench.formats.text.header import COUNT, find_header, is_data, units_below

_DELIMITERS = "\t;,| "
_VOTING_ROWS = 20
_SAMPLE_ROWS = 100
_SEPARATION = re.compile(r"[\s,;|]+")
_TWO_NUMBERS = re.compile(r"(\d|nan|\binf\b).*?[\s,;|].*?(\d|nan|\binf\b)", re.IGNORECASE)
_SPACED_COMMENT = re.compile(r"\s*(#+|//+|%+)(\s|$)")
_CODE = re.compile(r"0\d+|\d{21,}")
_OPEN_QUOTATION = re.compile(r'(^|[,;\t|])"[^"]*(""[^"]*)*$')


@dataclass(frozen=True)
class Layout:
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
    """The number of points that a line above them promises."""
    unpacked: int = 0
    """So many of the last columns are not the file's own, but come from a cell with a point."""

    @property
    def stored_width(self) -> int:
        return len(self.header) - self.unpacked

    @property
    def codes(self) -> set[int]:
        """The named columns with digits that a number would not give back, such as 007."""
        named = (index for index, name in enumerate(self.header) if name and not is_known(name))
        return {index for index in named if any(_CODE.fullmatch(row[index]) for row in self.rows)}


def detect(lines: list[str], mark: str | None, delimiter: str | None) -> Layout:
    """The layout of a file that begins with `lines`; its mark and delimiter may be known."""
    numbered = list(_first_rows(lines))
    sample = _likely_rows(s for _, s in numbered if not is_comment(s))
    sample = sample or _likely_rows(s for _, s in numbered)
    voters = sample[-_VOTING_ROWS:]
    if any(len(_SEPARATION.findall(line)) > MOST_COLUMNS for line in voters):
        raise WorkbenchError(f"it has more than {MOST_COLUMNS:,} columns, and not a row per point")
    dialect = _choose_dialect(voters, sample, mark, delimiter)
    typical = [row for row in map(dialect.split, voters) if is_data(row, dialect)]
    if not typical:
        raise WorkbenchError("it has no rows of two or more numbers")
    width = Counter(map(len, typical)).most_common(1)[0][0]
    model = next(row for row in reversed(typical) if len(row) == width)

    widest = max(len(row) for row in map(dialect.split, sample) if is_data(row, dialect))
    numbered = _with_marked_rows(numbered, dialect, model)
    header, first, is_whole = find_header([line for _, line in numbered], dialect, model, widest)
    titled = len(header) * is_whole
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
    return Layout(
        dialect,
        start,
        _padded(["" if name == LEAVE_OUT else unquote(name) for name in header], width),
        titled,
        units_below(preamble, dialect, len(model)),
        preamble,
        [_padded(row, width) for row in rows],
        int(above[0]) if is_count else None,
    )


def _first_rows(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Those that are not empty, until well past the sample, since titles hold numbers too."""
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
            ahead = enumerate(lines[end : end + LONGEST_QUOTATION], end + 1)
            end = next((after for after, each in ahead if each.count('"') % 2), end)
        yield index, " ".join(lines[index:end])
        index = end


def _padded(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]


def _choose_dialect(
    voters: list[str], sample: list[str], mark: str | None, known: str | None
) -> Dialect:
    """The one that gives the most rows of data, and in them the fewest cells of text."""

    @cache
    def words_in(dialect: Dialect, line: str) -> int | None:
        row = dialect.split(line)
        return sum(dialect.number(cell) is None for cell in row) if is_data(row, dialect) else None

    def merit(dialect: Dialect, lines: list[str]) -> tuple[int, int]:
        counts = [count for line in lines if (count := words_in(dialect, line)) is not None]
        return len(counts), -sum(counts)

    def spellings(delimiter: str) -> list[Dialect]:
        # Of equals the first wins, so 1.234 is a fraction unless other numbers show groups.
        return [Dialect(delimiter, m, grouped) for grouped in (False, True) for m in mark or ".,"]

    text = "".join(voters)
    present = [each for each in known or _DELIMITERS if each in text or each == " "]
    # The blanks in a point without quotes separate no cells, and it may be the only column.
    if (point := WKT_POINT.search(text)) and not text.endswith('"', 0, point.start()):
        present = [each for each in present if each != " "] or [","]
    dialects = [each for delimiter in present for each in spellings(delimiter)]
    dialect = max(dialects, key=lambda each: merit(each, voters))
    if dialect.delimiter == "\t" and " " in present and _is_aligned_with_tabs(voters):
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
