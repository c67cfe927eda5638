"""The voxel grid: groups points by the cube, or by the raster cell, that they lie in."""

import math
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys, Mask
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS, row_bits, sort_packed, stable_order
from workbench.spatial.points import Points


class Voxels(NamedTuple):
    """The occupied voxels, sorted by x, then y, then z."""

    rows: Indices
    """The input rows, grouped by voxel and ascending within each."""
    first: Indices
    """Where each voxel starts in `rows`, and then the number of points."""

    def holding(self, start: int, stop: int) -> tuple[int, int]:
        """The range of voxels that start in this range of `rows`."""
        first, last = self.first.searchsorted(np.array([start, stop], np.int32)).tolist()
        return first, last

    def of_points(self, work: Work) -> Indices:
        """The voxel of each input row."""
        voxels = np.empty_like(self.rows)

        def spread(start: int, stop: int) -> None:
            first, last = self.holding(start, stop)
            ends = self.first[first : last + 1]
            numbers = np.arange(first, last, dtype=np.int32)
            voxels[self.rows[ends[0] : ends[-1]]] = numbers.repeat(np.diff(ends))

        work.spread(spread, len(voxels), POINTS_PER_PASS)
        return voxels


def group_by_voxel(points: Points, sides: tuple[float, float, float], work: Work) -> Voxels:
    """A point's voxel is `floor(point / sides)`, so the grid does not move with the bounds."""
    size, bits = np.array(sides, np.float64), row_bits(len(points))
    # An infinite side makes one layer; -0 is the floor of a negative coordinate there.
    low, high = np.floor(points.low / size), np.floor(points.high / size)
    counts = [int(count) + 1 for count in high - low]
    if math.prod(counts).bit_length() + bits <= 63 and max(counts) < 1 << 52:
        keys, strides = np.empty(len(points), np.int64), [counts[1] * counts[2], counts[2], 1]
        arguments = points.values, size, low, np.array(strides), bits, keys
        work.spread(_voxel_keys, len(points), POINTS_PER_PASS, *arguments)
        rows = sort_packed(keys, work)
        is_new = keys[1:] != keys[:-1]
    else:
        rows, is_new = _sort_by_axis(points.values, size, work)
    work.check()
    return Voxels(rows, np.flatnonzero(np.r_[True, is_new, True]).astype(np.int32))


def _sort_by_axis(values: Floats, size: Floats, work: Work) -> tuple[Indices, Mask]:
    """The slower method, for a grid too large for 64-bit keys, as with one very far outlier."""
    places = np.empty((3, len(values)))
    is_new = np.empty(len(values) - 1, np.bool_)

    def place(start: int, stop: int) -> None:
        places[:, start:stop] = np.floor(values[start:stop] / size).T

    def compare(start: int, stop: int) -> None:
        is_new[start:stop] = np.diff(places.take(rows[start : stop + 1], axis=1)).any(axis=0)

    work.spread(place, len(values), POINTS_PER_PASS)
    rows = stable_order(list(places[::-1]), work)
    work.spread(compare, len(is_new), POINTS_PER_PASS)
    return rows, is_new


@kernel
def _voxel_keys(
    values: Floats,
    size: Floats,
    low: Floats,
    strides: Keys,
    bits: int,
    keys: Keys,
    start: int,
    stop: int,
) -> None:
    for row in span(start, stop):
        key = 0
        for axis in range(3):
            key += int(np.floor(values[row, axis] / size[axis]) - low[axis]) * strides[axis]
        keys[row] = key << bits | row
