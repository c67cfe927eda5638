"""Writes columns as rows of text. `repr` defines how, and a kernel gives the same sooner."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import BinaryIO

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.work import Work
from workbench.formats.common import compiling
from workbench.formats.common.rows.dialect import quote
from workbench.formats.common.rows.digits import GAVE_UP
from workbench.formats.common.rows.lines import BLOCK_SIZE, BLOCKS_PER_THREAD
from workbench.formats.common.rows.spelling import LONGEST_NUMBER, format_numbers


def write_rows(file: BinaryIO, columns: Sequence[AnyArray], delimiter: str, work: Work) -> None:
    """Write each float with the fewest digits that read back as exactly its value."""
    count = len(columns[0])
    step = BLOCK_SIZE // (LONGEST_NUMBER * len(columns)) + 1
    batch = step * work.threads * BLOCKS_PER_THREAD
    compiled = compiling.worthwhile(count * len(columns) * 8)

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
    text = np.empty(floats.size * LONGEST_NUMBER, np.uint8)
    size = format_numbers(floats, integers, whole, ord(delimiter), text)
    return None if size == GAVE_UP else text[:size].tobytes()


def _format(column: AnyArray, delimiter: str) -> Iterable[str]:
    if column.dtype.kind in "biuf":
        return map(str, (column.view(np.uint8) if column.dtype == bool else column).tolist())
    words = (column if column.dtype.kind in "TO" else column.astype(np.str_)).tolist()
    cells = {word: "" if word is None else quote(str(word), delimiter) for word in set(words)}
    return map(cells.__getitem__, words)
