"""Orders points along a Morton curve, on which those that are near mostly stay near."""

from functools import cache

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys, read_only
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.geometry import Axes, span
from workbench.spatial.ordering import POINTS_PER_PASS, row_bits, sort_packed

_MOST_BITS_PER_AXIS = 13


def morton_order(values: Floats, low: Floats, high: Floats, work: Work) -> tuple[Indices, Keys]:
    """The rows in that order, and their keys."""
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
    return min(_MOST_BITS_PER_AXIS, (63 - row_bits(len(values))) // int(values.shape[1]))


@cache
def _spaced_bits(bits: int, step: int) -> Keys:
    """Each number of that many bits, with its bits moved `step` places apart."""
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
