"""Works out from a text file's first lines how it is laid out: dialect, header and first row."""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice, takewhile

from workbench.core.errors import WorkbenchError
from workbench.formats.columns import MOST_COLUMNS, find_axes, is_known, is_never_an_axis
from workbench.formats.dialect import Dialect, is_comment, unquote

_DELIMITERS = "\t;,| "
_VOTING_ROWS = 20
_SAMPLE_ROWS = 100
_SEPARATION = re.compile(r"[\s,;|]+")
_DIGIT = re.compile(r"\d")
_TWO_NUMBERS = re.compile(r"(\d|nan).*?[\s,;|].*?(\d|nan)", re.IGNORECASE)
_WORD_WITH_UNIT = re.compile(r"[^\s,;]+(?: [(\[][^\s)\]]{0,20}[)\]])?")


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
    numbered = [(n, line) for n, line in enumerate(lines) if line.strip(' \t,;|"')]
    likely = (s for _, s in numbered if not is_comment(s) and _TWO_NUMBERS.search(s[:500]))
    sample = list(islice(likely, _SAMPLE_ROWS))
    voters = sample[-_VOTING_ROWS:]
    if any(len(_SEPARATION.findall(line)) > MOST_COLUMNS for line in voters):
        raise WorkbenchError(f"it has more than {MOST_COLUMNS:,} columns, and not a row per point")
    dialect = _choose_dialect(voters, sample, mark)
    typical = [row for row in map(dialect.split, voters) if _is_data(row, dialect)]
    if not typical:
        raise WorkbenchError("it has no rows of two or more numbers")
    width = Counter(map(len, typical)).most_common(1)[0][0]
    model = next(row for row in reversed(typical) if len(row) == width)

    header, first = _find_header(numbered, dialect, model)
    body = [(n, dialect.split(s)) for n, s in numbered[first:][:_SAMPLE_ROWS] if not is_comment(s)]
    if not header and _numbers_the_columns([row for _, row in body], dialect):
        header, body = ["" if cell else "index" for cell in body[0][1]], body[1:]
    rows = [row for _, row in body]
    width = max(width, len(header), *(_width_of(row, width, dialect) for row in rows))
    if dialect.delimiter == " " and not header:
        width = _without_split_remarks(rows, width, dialect)
    above = dialect.split(numbered[first - 1][1]) if first else []
    is_count = len(above) == 1 and re.fullmatch(r"[0-9]{1,18}", above[0])
    return Layout(
        dialect,
        body[0][0],
        _padded([unquote(name) for name in header], width),
        [_padded(row, width) for row in rows],
        int(above[0]) if is_count else None,
    )


def _padded(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]


def _is_data(row: list[str], dialect: Dialect) -> bool:
    return sum(dialect.number(cell) is not None for cell in row if cell.strip("-")) >= 2


def _choose_dialect(voters: list[str], sample: list[str], mark: str | None) -> Dialect:
    """The one that gives the most rows of data, and in them the fewest cells of text."""

    def merit(dialect: Dialect, lines: list[str]) -> tuple[int, int]:
        rows = [row for row in map(dialect.split, lines) if _is_data(row, dialect)]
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


def _find_header(
    lines: list[tuple[int, str]], dialect: Dialect, model: list[str]
) -> tuple[list[str], int]:
    """The columns' names, if any, and the index in `lines` of the first row of data."""
    numeric = [dialect.number(cell) is not None for cell in model]
    header: list[str] = []
    names_axes = False
    suspect = None
    for index, (_, line) in enumerate(lines):
        row = dialect.split(line)
        if not is_comment(line) and (_is_data(row, dialect) or _is_broken_row(row, model)):
            kinds = [dialect.number(cell) is not None for cell in row]
            if names_axes:
                return header, index
            if kinds[: len(numeric)] == numeric:
                return header, index if suspect is None else suspect
            # A broken row must not pass for a title, but a title may hold a date.
            is_sentence = dialect.delimiter == " " and numeric[0] and not _DIGIT.search(row[0])
            if suspect is None and not is_sentence and (kinds[0] or len(row) == len(model)):
                suspect = index
            continue
        names = _names_in(line, dialect, len(model))
        if _names_the_axes(names, line, dialect, len(model)):
            # In a comment with too many words, the later ones do not line up with the columns.
            is_even = len(names) <= len(model) or not is_comment(line)
            known = max(len(list(takewhile(is_known, names))), max(find_axes(names)) + 1)
            header = names if is_even else names[: min(known, len(model))]
            names_axes, suspect = True, None
        elif not names_axes and suspect is None and len(row) == len(model) and not is_comment(line):
            # Above three columns set apart by blanks, three words are more often a title.
            is_title = dialect.delimiter == " " and len(row) <= 3 and not is_never_an_axis(row[-1])
            header = row if not is_title and any(map(str.isalpha, line)) else header
    if suspect is None:
        raise WorkbenchError("it has no rows of two or more numbers")
    return header, suspect


def _names_the_axes(names: list[str], line: str, dialect: Dialect, width: int) -> bool:
    """A sentence may mention x and y too, but it does not have a word for each column."""
    axes = find_axes(names)
    if not axes or len(names) == width:
        return bool(axes)
    if dialect.delimiter != " " and not is_comment(line):
        return len(names) > width or len(axes) == 3
    is_leading = sorted(axes) == [0, 1, 2]
    return len(axes) == 3 and max(axes) < width and (is_leading or len(names) <= width + 1)


def _is_broken_row(row: list[str], model: list[str]) -> bool:
    """Whether a line has the shape of the data, and figures in half of its cells or more."""
    figures = [cell for cell in row if _DIGIT.search(cell) and not any(map(str.isalpha, cell))]
    return len(row) == len(model) <= 2 * len(figures)


def _names_in(line: str, dialect: Dialect, width: int) -> list[str]:
    """The cells of a line that may be the header, which is often a comment in its own dialect."""
    line = re.sub(r"^ *(#+|//+|%+) *((columns|fields) *: *)?", "", line, flags=re.IGNORECASE)
    cells, words = dialect.split(line), _WORD_WITH_UNIT.findall(line)
    if len(cells) != width and (len(words) == width or len(cells) == 1):
        return words
    return cells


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
