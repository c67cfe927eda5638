"""Puts points into the order of an integer key.

Each key carries its row in its low bits, so numpy's vectorised sort does the work of an argsort,
several times faster.
"""

import numpy as np

from workbench.core.arrays import ArrayT, Floats, Indices, Keys
from workbench.core.jit import kernel
from workbench.core.lanes import prefetch
from workbench.core.work import Work
from workbench.spatial.geometry import Axes, span

POINTS_PER_PASS = 1 << 16
"""The chunk size for kernels that spend a few nanoseconds on each point."""

_LOOKAHEAD = 64
_KEYS_PER_SORT = 1 << 19


def row_bits(count: int) -> int:
    return (count - 1).bit_length()


def sort_packed(keys: Keys, work: Work) -> Indices:
    """Sort `key << row_bits | row` in place, leave the bare keys there, and return the rows."""
    # Halving first gives the other cores something to sort, and cancellation a way in.
    halvings = max(((len(keys) - 1) // _KEYS_PER_SORT).bit_length(), len(keys) > POINTS_PER_PASS)
    piece = -(-len(keys) >> halvings)
    for level in reversed(range(halvings)):
        work.spread(_partition, len(keys), piece << (level + 1), keys, piece << level)
    rows = np.empty(len(keys), np.int32)
    work.spread(_sort_piece, len(keys), piece, keys, rows)
    return rows


def gather(values: Floats, rows: Indices, origin: Floats, work: Work) -> Floats:
    """`(values[rows] - origin).T`, with each axis contiguous so that kernels vectorise."""
    coords = np.empty((len(origin), len(rows)))
    axes = tuple(range(len(origin)))
    work.spread(_gather, len(rows), POINTS_PER_PASS, axes, values, rows, origin, coords)
    return coords


def taken(values: ArrayT, rows: Indices, work: Work) -> ArrayT:
    """`values[rows]` on all cores, each of which spends most of its time waiting for memory."""
    values = np.ascontiguousarray(values)  # type: ignore[assignment]
    found = np.empty_like(values, shape=(len(rows), *values.shape[1:]))

    def take(start: int, stop: int) -> None:
        # In any other mode numpy would work on a copy of the output.
        values.take(rows[start:stop], axis=0, out=found[start:stop], mode="clip")

    work.spread(take, len(rows), POINTS_PER_PASS)
    return found


def _partition(keys: Keys, cut: int, start: int, stop: int) -> None:
    if start + cut < stop:
        keys[start:stop].partition(cut)


def _sort_piece(keys: Keys, rows: Indices, start: int, stop: int) -> None:
    piece, bits = keys[start:stop], row_bits(len(keys))
    piece.sort()
    np.bitwise_and(piece, (1 << bits) - 1, out=rows[start:stop], casting="unsafe")
    piece >>= bits


@kernel
def _gather(
    axes: Axes, values: Floats, rows: Indices, origin: Floats, coords: Floats, start: int, stop: int
) -> None:
    for i in span(start, stop):
        prefetch(values[rows[min(i + _LOOKAHEAD, stop - 1)]], 0)
        prefetch(values[rows[min(i + _LOOKAHEAD, stop - 1)]], len(axes) - 1)
        for axis in range(len(axes)):
            coords[axis, i] = values[rows[i], axis] - origin[axis]
