"""Parallel, cancellable sorting and reordering of points, and the Morton (Z-order) curve.

Each integer key carries its row in its low bits, so numpy's vectorised sort does the work of an
argsort, several times faster.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from workbench.core.arrays import AnyArray, ArrayT, Floats, Indices, Keys, read_only
from workbench.core.jit import kernel
from workbench.core.pointwise import in_slices
from workbench.core.work import Work
from workbench.spatial.geometry import Axes, span

POINTS_PER_PASS = 1 << 16
"""The chunk size for kernels that spend a few nanoseconds on each point."""

_KEYS_PER_SORT = 1 << 19
_MAX_BITS_PER_AXIS = 13


def row_bits(count: int) -> int:
    return (count - 1).bit_length()


def sort_packed(keys: Keys, work: Work) -> Indices:
    """Sort `key << row_bits | row` in place, leave the bare keys there, and return the rows."""
    rows = np.empty(len(keys), np.int32)
    work.spread(_sort_piece, len(keys), _partitioned(keys, work), keys, rows)
    return rows


def sort_in_place(keys: Keys, work: Work) -> None:
    work.spread(lambda start, stop: keys[start:stop].sort(), len(keys), _partitioned(keys, work))


def _partitioned(keys: Keys, work: Work) -> int:
    """Make pieces that can be sorted apart, on all cores. Returns their length."""
    halvings = max(((len(keys) - 1) // _KEYS_PER_SORT).bit_length(), len(keys) > POINTS_PER_PASS)
    piece = max(-(-len(keys) >> halvings), 1)
    for level in reversed(range(halvings)):
        work.spread(_partition, len(keys), piece << (level + 1), keys, piece << level)
    return piece


def taken(values: ArrayT, rows: Indices, work: Work) -> ArrayT:
    """`values[rows]` on all cores, which helps because each mostly waits for memory."""
    values = np.ascontiguousarray(values)  # type: ignore[assignment]
    found = np.empty_like(values, shape=(len(rows), *values.shape[1:]))

    def take(start: int, stop: int) -> None:
        # In any other mode numpy would work on a copy of the output.
        values.take(rows[start:stop], axis=0, out=found[start:stop], mode="clip")

    work.spread(take, len(rows), POINTS_PER_PASS)
    return found


def filled(shape: tuple[int, ...], values: AnyArray | np.generic, work: Work) -> AnyArray:
    """`np.full` on all cores, since the first write to fresh memory is slow."""
    made, longest = np.empty(shape, values.dtype), shape.index(max(shape))
    target, source = (each.swapaxes(0, longest) for each in (made, np.broadcast_to(values, shape)))

    def fill(start: int, stop: int) -> None:
        target[start:stop] = source[start:stop]

    work.spread(fill, len(target), 8 * POINTS_PER_PASS)
    return made


def counting(count: int, work: Work) -> Indices:
    """`np.arange` on all cores."""
    return in_slices(count, lambda some: np.arange(some.start, some.stop, dtype=np.int32), work)


def _partition(keys: Keys, cut: int, start: int, stop: int) -> None:
    if start + cut < stop:
        keys[start:stop].partition(cut)


def _sort_piece(keys: Keys, rows: Indices, start: int, stop: int) -> None:
    piece, bits = keys[start:stop], row_bits(len(keys))
    piece.sort()
    np.bitwise_and(piece, (1 << bits) - 1, out=rows[start:stop], casting="unsafe")
    piece >>= bits


def in_input_order(rows: Indices, values: ArrayT, work: Work) -> ArrayT:
    """Undo the reordering of an index: `values[i]` goes to row `rows[i]`."""
    reordered = np.empty_like(values)

    def place(start: int, stop: int) -> None:
        reordered[rows[start:stop]] = values[start:stop]

    work.spread(place, len(values), POINTS_PER_PASS)
    return reordered


def stable_order(keys: Sequence[Floats], work: Work) -> Indices:
    """The same as `np.lexsort`, in which the last key is the primary one, but faster."""
    order = counting(len(keys[0]), work)
    packed = np.empty(len(order), np.int64)
    for key in keys if len(order) else ():
        for is_upper in (False, True):
            arguments = key, order, is_upper, row_bits(len(order)), packed
            if not all(work.spread(_pack, len(order), POINTS_PER_PASS, *arguments)):
                order = taken(order, sort_packed(packed, work), work)
    return order


def _pack(
    key: Floats, order: Indices, is_upper: bool, bits: int, packed: Keys, start: int, stop: int
) -> bool:
    """Pack 32 bits of each key with its index. Returns whether they are already sorted."""
    before = max(start - 1, 0)
    # Floats sort as integers if a negative one's other bits are flipped. Adding 0 turns -0 to 0.
    whole = (key.take(order[before:stop]) + 0.0).view(np.int64)
    whole ^= whole >> 63 & np.iinfo(np.int64).max
    half = whole >> 32 if is_upper else whole & 0xFFFF_FFFF
    packed[start:stop] = half[start - before :] << bits | np.arange(start, stop)
    return bool((half[1:] >= half[:-1]).all())


def morton_order(values: Floats, low: Floats, high: Floats, work: Work) -> tuple[Indices, Keys]:
    """Return the rows and their codes in Morton order, in which near points mostly stay near."""
    count, dimensions = values.shape
    spaced = _spaced_bits(bits_per_axis(values), dimensions)
    extent = float((high - low).max())
    scale = (len(spaced) - 1) / extent if extent > 1e-300 else 0.0
    keys = np.empty(count, np.int64)
    axes = tuple(range(dimensions))
    arguments = axes, read_only(values), low, scale, spaced, row_bits(count), keys
    work.spread(_interleave, count, POINTS_PER_PASS, *arguments)
    return sort_packed(keys, work), keys


def bits_per_axis(values: Floats) -> int:
    return min(_MAX_BITS_PER_AXIS, (63 - row_bits(len(values))) // int(values.shape[1]))


@cache
def _spaced_bits(bits: int, step: int) -> Keys:
    """A table of all numbers with that many bits, with their bits moved `step` places apart."""
    places = np.arange(bits)
    return (np.arange(1 << bits)[:, None] >> places & 1) @ (1 << places * step)


@kernel
def _interleave(
    axes: Axes,
    values: Floats,
    low: Floats,
    scale: float,
    spaced: Keys,
    bits: int,
    keys: Keys,
    start: int,
    stop: int,
) -> None:
    for row in span(start, stop):
        key = 0
        for axis in range(len(axes)):
            key = key << 1 | spaced[np.uint32((values[row, axis] - low[axis]) * scale)]
        keys[row] = key << bits | row
