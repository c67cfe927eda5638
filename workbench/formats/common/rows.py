"""Reads and writes the rows of CSV, PTX, text meshes, and ASCII PLY and PCD, in blocks.

Python's `csv`, `float` and `repr` define the result. Kernels handle the blocks that hold only plain
cells. Python handles the other blocks, and reports every error.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import BinaryIO

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.errors import WorkbenchError
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.formats.common import kernels
from workbench.formats.common.builder import require_memory, truncated_error
from workbench.formats.common.fields import AXES, TEXT, DType, can_hold, concatenated
from workbench.formats.common.kernels import (
    FALLBACK,
    MAX_NUMBER_LENGTH,
    SPAN,
    format_numbers,
    parse_numbers,
)
from workbench.formats.common.lines import (
    BLOCK_SIZE,
    BLOCKS_PER_THREAD,
    Block,
    Dialect,
    LineReader,
    quote_cell,
    unquote_cell,
)

_PARSING_SHARE = 0.9
_SHORT_TEXT = 16


@dataclass(frozen=True)
class RowSchema:
    """What the rows of a text are expected to hold."""

    width: int
    dialect: Dialect = field(default_factory=Dialect)
    least: int | None = None
    """The cells that a row must have, if the last ones may be missing."""
    numeric: Collection[int] | None = None
    """The columns that must hold numbers, if the others may hold text."""
    textual: Collection[int] = ()
    """The columns that are known to hold text."""
    long: Collection[int] = ()
    """The columns, none of them `numeric`, that are known to hold integers too long for a float."""
    prepare: Callable[[str], str] = str
    """Blanks out what is not part of the table, and keeps the lines' numbers."""

    def may_hold_text(self, index: int) -> bool:
        return self.numeric is not None and index not in self.numeric


def read_rows(
    lines: LineReader, table: RowSchema, work: Work, count: int | None = None
) -> list[AnyArray]:
    """The columns of the next `count` rows, or of all: int32 or wider, float64, or text."""
    pieces: list[list[AnyArray]] = [[] for _ in range(table.width)]
    compiled = kernels.should_use_kernels(lines.size)
    found = 0

    def scan(blocks: list[Block], index: int, _: int) -> list[AnyArray] | None:
        return _scan(blocks[index], table) if compiled else None

    while blocks := _next_blocks(lines, table, count and count - found, work):
        is_first = found == 0
        # Only the kernel runs on several threads: threads that run Python would just queue for
        # the GIL, and keep the window's thread waiting too.
        for block, scanned in zip(blocks, work.spread(scan, len(blocks), 1, blocks), strict=True):
            work.check()
            columns = _with_words(scanned, block, table) if scanned else _parse(block, table)
            if len(columns[0]):
                found += len(columns[0])
                for piece, column in zip(pieces, columns, strict=True):
                    piece.append(column)
        if is_first:
            expected = min(int(found / max(lines.progress, 1e-9)), count or lines.size)
            require_memory(expected, expected * (24 + 8 * table.width))
        work.report(_PARSING_SHARE * lines.progress)
    if count and found < count:
        raise truncated_error(count, found)
    return [_join(p, table.may_hold_text(i)) if p else np.empty(0) for i, p in enumerate(pieces)]


def as_declared(name: str, values: AnyArray, dtype: DType) -> AnyArray:
    """A field's parsed numbers in the type that a header declares, unless they do not fit it.

    Coordinates keep all their digits: many writers declare float but print a double.
    """
    if name.lower() in AXES or (dtype.kind != "f" and not can_hold(dtype, values)):
        return values
    with np.errstate(over="ignore"):
        return values.astype(dtype, copy=False)


def _next_blocks(
    lines: LineReader, table: RowSchema, most_lines: int | None, work: Work
) -> list[Block]:
    blocks: list[Block] = []
    while len(blocks) < work.threads * BLOCKS_PER_THREAD and most_lines != 0:
        work.check()
        if not (block := lines.take_block(most_lines)):
            break
        blocks.append(replace(block, text=table.prepare(block.text)))
        most_lines = most_lines and most_lines - block.line_count
    return blocks


def _scan(block: Block, table: RowSchema) -> list[AnyArray] | None:
    """The columns of a plain block. Columns of text hold only positions in the block."""
    delimiter, mark = ord(table.dialect.delimiter), ord(table.dialect.mark)
    if delimiter == mark:
        return None
    least = table.least or table.width
    text = np.frombuffer(block.text.encode(), np.uint8)
    columns = np.empty((table.width, min(block.line_count, len(text) // least + 1)))
    whole = np.ones(table.width, np.bool_)
    words = np.zeros(table.width, np.bool_)
    words[[*table.textual, *table.long]] = True
    count = parse_numbers(text, delimiter, mark, least, words, columns, whole)
    if count == FALLBACK:
        return None
    return [
        _as_int32_if_exact(column.astype(np.int64)) if is_integer else column.copy()
        for column, is_integer in zip(columns[:, :count], whole, strict=True)
    ]


def _with_words(columns: list[AnyArray], block: Block, table: RowSchema) -> list[AnyArray]:
    for index in {*table.textual, *table.long}:
        text = np.frombuffer(block.text.encode(), np.uint8)
        starts, lengths = np.divmod(np.nan_to_num(columns[index]).astype(np.int64), SPAN)
        # The words are gathered as lines, to be decoded at once.
        ends = np.cumsum(lengths + 1)
        places = np.repeat(starts + lengths + 1 - ends, lengths + 1)
        letters = text[places + np.arange(len(places))]
        letters[ends - 1] = ord("\n")
        cells = list(map(str.strip, letters.tobytes().decode().split("\n")[:-1]))
        columns[index] = _column(cells, index, [], table)
    return columns


def _parse(block: Block, table: RowSchema) -> list[AnyArray]:
    numbers: list[int] = []
    cells: list[str] = []
    for number, row in table.dialect.rows(block.text, block.first_line):
        numbers.append(number)
        cells += row if len(row) == table.width else _fitted(row, number, block, table)
    return [_column(cells[i :: table.width], i, numbers, table) for i in range(table.width)]


def _fitted(row: list[str], number: int, block: Block, table: RowSchema) -> list[str]:
    """A row of another width than the table's, if the difference has a harmless cause."""
    last, delimiter = table.width - 1, table.dialect.delimiter
    if len(row) > table.width:
        if delimiter == " " and last in table.textual:
            return [*row[:last], " ".join(row[last:])]
    elif len(row) >= (least := table.least or table.width) or (
        delimiter != " " and block.line(number).count(delimiter) >= least - 1
    ):
        return row + [""] * (table.width - len(row))
    found = counted(len(row), "value")
    shown = block.line(number).strip()[:60]
    raise WorkbenchError(f"line {number:,} has {found} instead of {table.width}: {shown!r}")


def _column(cells: list[str], index: int, line_numbers: list[int], table: RowSchema) -> AnyArray:
    if index not in table.textual:
        values = numbers_in(cells, table.dialect)
        if None not in values:
            if set(map(type, values)) == {int}:
                for dtype in (np.int64, np.uint64):
                    with suppress(OverflowError):
                        return _as_int32_if_exact(np.array(values, dtype))
            floats = np.array(values, np.float64)
            suspects = np.flatnonzero(np.abs(floats) >= 2**53).tolist()
            # Long integers with a gap among them are kept as text, since floats would round them.
            if not table.may_hold_text(index) or all(type(values[i]) is float for i in suspects):
                return floats
        elif not table.may_hold_text(index):
            row = values.index(None)
            raise WorkbenchError(
                f"line {line_numbers[row]:,} has {cells[row][:40]!r} in column {index + 1}, "
                "where a number should be"
            )
    return _text(cells)


def _text(cells: list[str]) -> AnyArray:
    if "'" in (letters := "".join(cells)):
        cells = list(map(unquote_cell, cells))
    longest = max(map(len, cells), default=0)
    is_even = _can_pad(longest, len(letters), len(cells))
    return np.array(cells, f"U{longest or 1}" if is_even else TEXT)


def _can_pad(longest: int, letters: int, count: int) -> bool:
    """Whether padding each text to the longest takes memory in proportion to the file's size."""
    return longest <= _SHORT_TEXT or longest * count <= 2 * letters


def numbers_in(cells: list[str], dialect: Dialect) -> Sequence[int | float | None]:
    if dialect.mark == "." and "_" not in "".join(cells) and max(map(len, cells), default=0) < 99:
        for convert in (int, float):  # This gives the same result as below, but faster.
            with suppress(ValueError):
                return list(map(convert, cells))
    return [dialect.number(cell) for cell in cells]


def _as_int32_if_exact(integers: AnyArray) -> AnyArray:
    narrow = integers.astype(np.int32)
    return narrow if np.array_equal(narrow, integers) else integers


def _join(pieces: list[AnyArray], may_be_text: bool) -> AnyArray:
    """One column from its pieces, which are freed."""
    kinds = {piece.dtype.kind for piece in pieces}
    may_round = may_be_text and "f" in kinds
    if kinds & {"U", "T"} or (may_round and not all(can_hold(np.float64, each) for each in pieces)):
        pieces[:] = [piece if piece.dtype.kind in "UT" else _as_text(piece) for piece in pieces]
        count, longest = sum(map(len, pieces)), max(piece.itemsize for piece in pieces)
        if not _can_pad(longest // 4, sum(piece.nbytes for piece in pieces) // 4, count):
            pieces[0] = pieces[0].astype(TEXT)
        require_memory(count, count * np.result_type(*{each.dtype for each in pieces}).itemsize)
    elif kinds == {"i", "u"} and all(piece.min() >= 0 for piece in pieces):
        pieces[:] = [piece.astype(np.uint64) for piece in pieces]
    column = concatenated(pieces, np.result_type(*{piece.dtype for piece in pieces}))
    pieces.clear()
    return column


def _as_text(numbers: AnyArray) -> AnyArray:
    return _text(["" if each != each else str(each) for each in numbers.tolist()])


def write_rows(file: BinaryIO, columns: Sequence[AnyArray], delimiter: str, work: Work) -> None:
    """Write each float with the fewest digits that read back as exactly its value."""
    count = len(columns[0])
    step = BLOCK_SIZE // (MAX_NUMBER_LENGTH * len(columns)) + 1
    batch = step * work.threads * BLOCKS_PER_THREAD
    compiled = kernels.should_use_kernels(count * len(columns) * 8)

    # Runs of numeric columns go to the kernel, on all threads; words are put between them after.
    runs = [list(run) for _, run in groupby(columns, lambda each: each.dtype.kind in "biuf")]

    def format_numeric(start: int, stop: int) -> list[bytes | None]:
        parts = ([column[start:stop] for column in run] for run in runs)
        return [_format_plain(part, delimiter) if compiled else None for part in parts]

    for first in range(0, count, batch):
        rows = range(first, min(first + batch, count))
        for start, texts in zip(rows[::step], work.spread(format_numeric, rows, step), strict=True):
            work.report(start / count)
            if len(texts) == 1 and texts[0]:
                file.write(texts[0])
                continue
            cells: list[Iterable[str]] = []
            for run, text in zip(runs, texts, strict=True):
                slow = (_format(column[start : start + step], delimiter) for column in run)
                cells += [text.decode().splitlines()] if text else slow
            lines = map(delimiter.join, zip(*cells, strict=True))
            file.write(("\n".join(lines) + "\n").encode(errors="backslashreplace"))


def _format_plain(columns: list[AnyArray], delimiter: str) -> bytes | None:
    floats = np.empty((len(columns), len(columns[0])))
    integers = floats.view(np.int64)
    whole = np.array([column.dtype.kind in "biu" for column in columns])
    for index, column in enumerate(columns):
        if column.dtype.kind not in "biuf" or (column.dtype == np.uint64 and column.max() >> 63):
            return None
        with np.errstate(invalid="ignore"):
            (integers if whole[index] else floats)[index] = column
    text = np.empty(floats.size * MAX_NUMBER_LENGTH, np.uint8)
    size = format_numbers(floats, integers, whole, ord(delimiter), text)
    return None if size == FALLBACK else text[:size].tobytes()


def _format(column: AnyArray, delimiter: str) -> Iterable[str]:
    if column.dtype.kind in "biuf":
        return map(str, (column.view(np.uint8) if column.dtype == bool else column).tolist())
    words = (column if column.dtype.kind in "TO" else column.astype(np.str_)).tolist()
    cells = {word: "" if word is None else quote_cell(str(word), delimiter) for word in set(words)}
    return map(cells.__getitem__, words)
