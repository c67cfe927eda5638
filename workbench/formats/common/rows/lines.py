"""A text file as numbered lines, to be taken one by one or in blocks."""

import io
import os
import re
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO, Self

import numpy as np

from workbench.core.errors import WorkbenchError

BLOCK_SIZE = 1 << 19
"""Characters. No single call on a block holds the GIL for more than some 15 ms."""

BLOCKS_PER_THREAD = 8
"""So many are in memory at once, to be parsed or spelled."""

LONGEST_QUOTATION = 50
"""Lines."""

# Tables hold too few words to tell single-byte encodings apart, so only one is offered.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "gb18030", "big5hkscs", "cp932", "cp949"),
)
_SAMPLE_BYTES = 1 << 18
_NUMBER = re.compile(rb"(?<!\0)[-.\d]+(?!\0)")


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


class Lines:
    """Reads on from where `file` stands, which is line `number`, and stops before line `end`."""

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
                f"--encoding {self.encoding[:40]!r} names no encoding; try utf-8, gbk or cp1252"
            ) from error
        self._text = ""
        self._position = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: object, __: object) -> None:
        self._stream.detach()  # The file stays its opener's to close.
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
        for _ in range(LONGEST_QUOTATION):
            text += self._stream.readline()
            if text.count('"') % 2:
                break
        return text


def _encoding_of(file: BinaryIO) -> str:
    start = file.tell()
    lines = file.read(_SAMPLE_BYTES).splitlines(keepends=True)
    file.seek(start)
    # The detector expects prose: numbers, plain lines and repeats would drown a table's few words.
    words = dict.fromkeys(_NUMBER.sub(b"", s) for s in lines if not s.isascii() or 0 in s)
    if not words:  # There is nothing to judge, and chardet is slow to load.
        return "utf-8"
    import chardet

    return str(chardet.detect(b"".join(words), include_encodings=_ENCODINGS)["encoding"] or "utf-8")


def after_keyword(keyword: str, text: str) -> str:
    """Keep what follows the keyword on the lines that begin with it, and empty the other lines."""
    return re.sub(rf"(?im)^(?:[ \t]*{keyword}[ \t]|.+)", "", text)
