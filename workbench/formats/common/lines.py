"""Reads a text file as numbered lines, and splits lines into cells and numbers."""

import csv
import io
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO, Self

import numpy as np

from workbench.core.errors import WorkbenchError

BLOCK_SIZE = 1 << 19
"""Characters. No single call on a block holds the GIL for more than some 15 ms."""

BLOCKS_PER_THREAD = 8
"""This many blocks are in memory at once, to be parsed or formatted."""

MAX_QUOTED_LINES = 50
"""Lines."""

# Tables hold too few words to tell single-byte encodings apart, so only one is offered.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "gb18030", "big5hkscs", "cp932", "cp949"),
)
_SAMPLE_BYTES = 1 << 18
_DIGITS = re.compile(rb"(?<!\0)[-.\d]+(?!\0)")

_ENGLISH_ERROR = r"#(N/A|DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?)"
SPREADSHEET_ERROR = r"#([^\W\d][^\s,;|]{0,12}[!?]|[¡¿]\w{1,12}[!?]|N/[ABD]|NV)"
"""In any of a spreadsheet's languages, such as #WERT!."""
_COMMENT = re.compile(rf"\s*(?!{_ENGLISH_ERROR})(#|//|%)")
_MISSING = re.compile(
    rf"|-|n/?a|null|none|{SPREADSHEET_ERROR}|[+-]?(nan\(\w*\)|1[.,]#(qnan|ind)0*)", re.IGNORECASE
)
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(#(?:\s.*)?$)|(\S+)')
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other}'\u2019\s])\d{{3}}(\1\d{{3}})*([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_PLAIN_SIGNS = str.maketrans("−\uff0d\uff0e", "--.")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@dataclass(frozen=True)
class Block:
    text: str
    """Whole lines, each with its newline."""
    first_line: int
    line_count: int

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    def line(self, number: int) -> str:
        return self._lines[number - self.first_line]


class LineReader:
    """Reads from the file's position, which is line `number`, and stops before line `end`."""

    def __init__(
        self, file: BinaryIO, encoding: str | None = None, number: int = 1, end: int | None = None
    ) -> None:
        self.number = number
        self._end = end
        self.size = os.fstat(file.fileno()).st_size
        self.encoding = encoding or _encoding_of(file)
        self._file = file
        try:
            self._stream = io.TextIOWrapper(file, self.encoding, errors="backslashreplace")
        except (LookupError, ValueError) as error:
            raise WorkbenchError(
                f"--encoding {self.encoding[:40]!r} is unknown; try utf-8, gbk or cp1252"
            ) from error
        self._text = ""
        self._position = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: object, __: object) -> None:
        self._stream.detach()  # The caller closes the file.
        if isinstance(error, UnicodeError):
            raise WorkbenchError(f"it is not in {self.encoding}; try another --encoding") from error

    @property
    def progress(self) -> float:
        return self._file.tell() / max(self.size, 1)

    def peek(self, size: int = BLOCK_SIZE) -> list[str]:
        """The next lines, up to about `size` characters, without taking them."""
        self._refill()
        end = self._text.find("\n", self._position + size) + 1 or len(self._text)
        return self._text[self._position : end].split("\n")[:-1]

    def take_line(self) -> str | None:
        """The next line, or None at the end."""
        if not self._refill():
            return None
        start = self._position
        self._position = self._text.index("\n", self._position) + 1
        self.number += 1
        return self._text[start : self._position - 1]

    def peek_words(self) -> list[str]:
        """Skip to the next line that has words before any #, and give those; none at the end."""
        while ahead := self.peek(0):
            if words := ahead[0].partition("#")[0].split():
                return words
            self.take_line()
        return []

    def take_words(self) -> list[str]:
        words = self.peek_words()
        self.take_line()
        return words

    def take_block(self, most_lines: int | None = None) -> Block | None:
        """Some lines, or None at the end."""
        if not self._refill():
            return None
        text = self._text[self._position :]
        count = int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n")))
        if most_lines is not None and count > most_lines:
            count = most_lines
            text = text[: len(text) - len(text.split("\n", count)[-1])]
        self._position += len(text)
        self.number += count
        return Block(text, self.number - count, count)

    def _refill(self) -> bool:
        if self._position == len(self._text):
            text = self._stream.read(BLOCK_SIZE) + (rest := self._stream.readline(BLOCK_SIZE))
            if '"' in text and text.count('"') % 2:
                text += self._rest_of_quotation()
            if "\0" in text:
                raise WorkbenchError("it holds binary data where text should be")
            if len(rest) == BLOCK_SIZE:
                raise WorkbenchError(f"it has a line of more than {BLOCK_SIZE:,} characters")
            text = text.removesuffix("\x1a")  # The end-of-file mark of DOS programs.
            text = text.removeprefix("\ufeff")  # A named encoding keeps the byte order mark.
            if self._end is not None and text.count("\n") >= (left := self._end - self.number):
                text = text[: len(text) - len(text.split("\n", left)[-1])]
            self._text = text if text.endswith("\n") or not text else text + "\n"
            self._position = 0
        return bool(self._text)

    def _rest_of_quotation(self) -> str:
        """A quoted cell may span lines, and must not be split between blocks."""
        text = ""
        for _ in range(MAX_QUOTED_LINES):
            text += self._stream.readline()
            if text.count('"') % 2:
                break
        return text


def _encoding_of(file: BinaryIO) -> str:
    start = file.tell()
    lines = file.read(_SAMPLE_BYTES).splitlines(keepends=True)
    file.seek(start)
    # The detector expects prose: numbers, plain lines and repeats would outweigh the few words.
    words = dict.fromkeys(_DIGITS.sub(b"", s) for s in lines if not s.isascii() or 0 in s)
    if not words:  # The text is ASCII, and chardet is slow to load.
        return "utf-8"
    import chardet

    return str(chardet.detect(b"".join(words), include_encodings=_ENCODINGS)["encoding"] or "utf-8")


def after_keyword(keyword: str, text: str) -> str:
    """Keep what follows the keyword on the lines that begin with it, and empty the other lines."""
    return re.sub(rf"(?im)^(?:[ \t]*{keyword}[ \t]|.+)", "", text)


@dataclass(frozen=True)
class Dialect:
    delimiter: str = " "
    """A space stands for any run of whitespace."""
    mark: str = "."
    """The decimal separator."""
    grouped: bool = False
    """Whether numbers may have thousands separators, as in 1,234.5."""

    def split(self, line: str) -> list[str]:
        """The cells of one line, without the empty ones at its end."""
        if self.delimiter != " ":
            return _trimmed(next(self._reader([line[: csv.field_size_limit()]]), []))
        if '"' not in line and "#" not in line:
            return line.split()
        words = _WORD.findall(line.rstrip())
        return _trimmed([q.replace('""', '"') or bare for q, remark, bare in words if not remark])

    def rows(self, text: str, first_line: int) -> Iterator[tuple[int, list[str]]]:
        """The line number and cells of each row that is neither empty nor a comment."""
        lines = ["\n" if is_comment(line) else line + "\n" for line in text.split("\n")]
        if self.delimiter == " ":
            yield from (row for row in enumerate(map(self.split, lines), first_line) if row[1])
            return
        reader, number = self._reader(lines), first_line
        try:
            for cells in reader:
                if cells and cells[-1].endswith("\n\n"):
                    raise WorkbenchError(
                        f"line {number:,} has a quotation mark that is never closed"
                    )
                if cells := _trimmed(cells):
                    yield number, cells
                number = first_line + reader.line_num
        except csv.Error as error:
            raise WorkbenchError(
                f"line {number:,} has a quotation mark that is never closed"
            ) from error

    def number(self, cell: str) -> int | float | None:
        """The value of a cell: NaN if it is marked as missing, and None if it is not a number."""
        if _MISSING.fullmatch(cell):
            return math.nan
        cell = cell if cell.isascii() else cell.translate(_PLAIN_SIGNS)
        if self.grouped and (match := _GROUPED[self.mark].fullmatch(cell)):
            cell = cell.replace(match[1], "")
        if "_" in cell or (self.mark == "," and ("." in cell or cell.endswith(","))):
            return None
        try:
            is_integer = cell.lstrip("+-").isdigit() and len(cell) <= 20
            return int(cell) if is_integer else float(cell.replace(self.mark, "."))
        except ValueError:
            return None

    def _reader(self, lines: Sequence[str]) -> Any:
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def quote_cell(text: str, delimiter: str) -> str:
    """Quotes a text so that a spreadsheet reads it as one cell, and not as a formula."""
    text = "'" + text if _FORMULA.match(text) else text
    if delimiter == " ":
        text = " ".join(text.splitlines())
    if not text or re.search(r'[\s",;|#]', text):
        return '"' + text.replace('"', '""') + '"'
    return text


def unquote_cell(cell: str) -> str:
    """Take off the apostrophe that `quote_cell` puts before a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells
