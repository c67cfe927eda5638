"""SIMD operations on eight float64 lanes, and other machine instructions, for use in kernels.

The compiler vectorises long loops by itself, but a search spends its time in loops of a few dozen
points, which it leaves scalar. Each lane rounds exactly as plain float64 does, and sums are grouped
the same way on every processor. These are declarations; `simd_lowering` implements them.

A *mask* is an int whose bit i stands for lane i. A float in place of a vector is broadcast.
A *wide* vector has 32 lanes, and is in effect an unrolled loop: more would not fit the registers of
AVX2. An operation is wide if one of its vectors is, and the two widths do not mix.
"""

from typing import Protocol

import numpy as np

from workbench.core.arrays import Floats, Indices
from workbench.core.jit import kernel

WIDTH = 8
WIDE = 32

_KERNELS_ONLY = "this function exists only inside kernels"


class Lanes(Protocol):
    def __add__(self, other: "Lanes | float") -> "Lanes": ...
    def __sub__(self, other: "Lanes | float") -> "Lanes": ...
    def __mul__(self, other: "Lanes | float") -> "Lanes": ...
    def __truediv__(self, other: "Lanes | float") -> "Lanes": ...
    def __lt__(self, other: "Lanes | float") -> int: ...
    def __le__(self, other: "Lanes | float") -> int: ...
    def __eq__(self, other: object) -> int: ...  # type: ignore[override]
    def __getitem__(self, lane: int) -> float: ...


def broadcast(value: float) -> Lanes:
    raise TypeError(_KERNELS_ONLY)


def broadcast_wide(value: float) -> Lanes:
    raise TypeError(_KERNELS_ONLY)


@kernel
def aligned_zeros(rows: int, columns: int) -> Floats:
    """An array that starts on a cache line, since a vector that spans two is slower to access."""
    room = np.zeros(rows * columns + WIDTH)
    start = -np.int64(room.ctypes.data // room.itemsize) % WIDTH
    return room[start : start + rows * columns].reshape(rows, columns)


def local_zeros(axes: tuple[int, ...]) -> Floats:
    """A vector for each axis, (D, WIDTH), which stays in registers. It must not be returned."""
    raise TypeError(_KERNELS_ONLY)


def load(array: Floats, start: int, stop: int, otherwise: Lanes | float) -> Lanes:
    """Load from a contiguous 1D array. Lanes from `stop` on are not read, and hold `otherwise`."""
    raise TypeError(_KERNELS_ONLY)


def store(array: Floats, start: int, stop: int, values: Lanes | float) -> None:
    """Store to a contiguous 1D array. Lanes from `stop` on are not written."""
    raise TypeError(_KERNELS_ONLY)


def select(mask: int, chosen: Lanes | float, otherwise: Lanes | float) -> Lanes:
    raise TypeError(_KERNELS_ONLY)


def minimum(first: Lanes | float, second: Lanes | float) -> Lanes:
    raise TypeError(_KERNELS_ONLY)


def maximum(first: Lanes | float, second: Lanes | float) -> Lanes:
    raise TypeError(_KERNELS_ONLY)


def multiply_add(first: Lanes, second: Lanes | float, addend: Lanes | float) -> Lanes:
    """`first * second + addend`. It rounds once where it can, so it is not for distances."""
    raise TypeError(_KERNELS_ONLY)


def sqrt(values: Lanes) -> Lanes:
    raise TypeError(_KERNELS_ONLY)


def power_of_two(exponents: Lanes) -> Lanes:
    """The exponents must be whole numbers from -1022 to 1023."""
    raise TypeError(_KERNELS_ONLY)


def lane_sum(values: Lanes) -> float:
    raise TypeError(_KERNELS_ONLY)


def lane_min(values: Lanes) -> float:
    raise TypeError(_KERNELS_ONLY)


def lane_max(values: Lanes) -> float:
    raise TypeError(_KERNELS_ONLY)


def lane_count(mask: int) -> int:
    raise TypeError(_KERNELS_ONLY)


def first_lane(mask: int) -> int:
    """The lowest set lane of a mask that is not 0. `mask &= mask - 1` clears that lane."""
    raise TypeError(_KERNELS_ONLY)


def prefetch(array: Floats, index: int) -> None:
    """Start fetching this part of a contiguous 1D array into the cache, without waiting for it."""
    raise TypeError(_KERNELS_ONLY)


def compare_and_swap(array: Indices, index: int, expected: int, value: int) -> bool:
    """Store `value` if `array[index]` is `expected`, as one atomic operation."""
    raise TypeError(_KERNELS_ONLY)
