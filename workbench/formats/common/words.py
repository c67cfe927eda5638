"""Fields of text as bytes of one width, for the formats that hold only numbers."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from workbench.core.arrays import AnyArray, Bytes

TEXT = np.dtypes.StringDType()

_CHUNK = 1 << 14  # numpy holds the GIL while it converts text.
_ALWAYS_PADDED = 64
_MOST_PADDING = 4
_POINTER = b"\xff"  # No UTF-8 has this byte.


def to_letters(text: AnyArray) -> tuple[Bytes, list[str]]:
    """Each row's UTF-8 bytes, padded with zeros, and the texts that were set aside.

    A text far longer than the average would widen every row, so its row only points to it.
    """
    cells = text.reshape(-1)
    lengths = np.concatenate([np.strings.str_len(part) for part in _chunks(cells)])
    is_long = lengths > max(_ALWAYS_PADDED, _MOST_PADDING * lengths.sum() / max(len(cells), 1))
    rows = np.flatnonzero(is_long)
    long_cells = cells[rows].tolist()
    numbers = {cell: number for number, cell in enumerate(sorted(set(long_cells)))}
    pointers = np.array([b"%s%d" % (_POINTER, numbers[cell]) for cell in long_cells], np.bytes_)
    parts = [
        np.strings.encode(np.where(aside, "", part), "utf-8", "replace")
        for part, aside in zip(_chunks(cells), _chunks(is_long), strict=True)
    ]
    encoded = np.concatenate(parts, dtype=np.result_type(pointers, *{each.dtype for each in parts}))
    encoded[rows] = pointers
    width = encoded.itemsize * int(np.prod(text.shape[1:]))
    aside = [re.sub("[\ud800-\udfff]", "?", cell) for cell in numbers]
    return encoded.view(np.uint8).reshape(len(text), width), aside


def from_letters(letters: Bytes, aside: Sequence[str], is_ragged: bool) -> AnyArray:
    """The inverse of `to_letters`, for bytes along the last axis."""
    cells = letters.view(f"S{letters.shape[-1]}").reshape(-1)
    parts = (np.strings.decode(part, "utf-8", "replace") for part in _chunks(cells))
    text = np.concatenate([part.astype(TEXT) if is_ragged or aside else part for part in parts])
    if aside:
        rows = np.flatnonzero(np.strings.startswith(cells, _POINTER))
        text[rows] = [aside[int(cell[1:])] for cell in cells[rows]]
    return text.reshape(letters.shape[:-1])


def _chunks(cells: AnyArray) -> Iterator[AnyArray]:
    return (cells[start : start + _CHUNK] for start in range(0, len(cells) or 1, _CHUNK))
