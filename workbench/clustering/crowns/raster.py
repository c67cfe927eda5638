"""A sparse raster, whose cost follows the occupied area and not the bounding box."""

from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys
from workbench.core.jit import inline, kernel
from workbench.core.pointwise import in_slices
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.points import Points, sample_of
from workbench.spatial.voxels import Voxels, group_by_voxel

CELLS_PER_PASS = 1 << 14
MOST_RADIUS = 64
"""The largest radius of a window, in cells."""
EMPTY = -1
STRIDE = 1 << 32
STEPS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (1, -1), (-1, 1)])
"""From a cell to its eight neighbours. The first four share a side with it."""

_LEAST_OCCUPIED = 0.38, 0.3, 0.2
"""For each doubling. More of the larger cells are at the edge of a crown, with fewer neighbours."""
_SAMPLED_CELLS = 4096
_END = np.iinfo(np.int64).max - STRIDE


class Raster(NamedTuple):
    """Cells at multiples of the cell size, sorted by x and then y. So ties go by position."""

    keys: Keys
    """Each cell's `column * STRIDE + row`, and then an end mark."""
    cells: Voxels
    """The points of each cell. A cell of the margin has none."""

    @property
    def size(self) -> int:
        return len(self.keys) - 1


def rasterize(points: Points, cell: float, work: Work) -> Raster:
    """The occupied cells."""

    def make() -> Raster:
        cells = group_by_voxel(points, (cell, cell, np.inf), work)
        keys, rows = np.zeros(len(cells.first), np.int64), cells.rows.take(cells.first[:-1])
        for axis, stride in enumerate((STRIDE, 1)):
            places = in_slices(
                len(rows), partial(_places, points.values[:, axis], rows, cell), work
            )
            numbers = _numbered(places)
            work.check()
            keys[:-1] += numbers * stride
        keys[-1] = _END
        return Raster(keys, cells)

    return points.remember("raster", make, cell)


def _places(coordinates: Floats, rows: Indices, cell: float, some: slice) -> Floats:
    return np.asarray(np.floor(coordinates[rows[some]] / cell))


def with_margin(raster: Raster) -> Raster:
    """Add the empty cells that share a side with an occupied one."""
    keys, first = _merge_shifted(raster.keys, raster.cells.first)
    return Raster(keys.copy(), Voxels(raster.cells.rows, first.copy()))


@kernel
def _merge_shifted(keys: Keys, first: Indices) -> tuple[Keys, Indices]:
    """Merge five sorted lists: the keys, and the keys of the cells on each side of them."""
    size = len(keys) - 1
    merged, starts = np.empty(5 * size + 1, np.int64), np.empty(5 * size + 1, np.int32)
    west = south = own = north = east = count = 0
    while east < size:
        key = min(
            keys[west] - STRIDE, keys[south] - 1, keys[own], keys[north] + 1, keys[east] + STRIDE
        )
        merged[count], starts[count] = key, first[own]
        west, south = west + (keys[west] - STRIDE == key), south + (keys[south] - 1 == key)
        north, east = north + (keys[north] + 1 == key), east + (keys[east] + STRIDE == key)
        own, count = own + (keys[own] == key), count + 1
    merged[count], starts[count] = _END, first[size]
    return merged[: count + 1], starts[: count + 1]


def _numbered(places: Floats) -> Keys:
    """Number columns or rows. Gaps that no window spans are shortened if they would overflow."""
    gap = 4 * MOST_RADIUS
    if np.ptp(places) < STRIDE // 4:
        return np.asarray((places - places.min()).astype(np.int64) + gap)
    distinct, index = np.unique(places, return_inverse=True)
    return np.diff(distinct, prepend=-np.inf).clip(max=gap).astype(np.int64).cumsum()[index]


@inline
def start_window(keys: Keys, cell: int, cursors: Keys) -> None:
    """`cursors` has an entry for each column of a square window that moves over the cells."""
    radius = len(cursors) // 2
    for column in range(len(cursors)):
        corner, low, high = keys[cell] + (column - radius) * STRIDE - radius, 0, len(keys)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if keys[middle] < corner else (low, middle)
        cursors[column] = low


@inline
def window_column(keys: Keys, cell: int, cursors: Keys, dx: int) -> tuple[int, int, int]:
    """The range of cells in one column of the window, and the key that is level with `cell`.

    A cell's dy is its key minus that key. The window can only move on to later cells.
    """
    radius = len(cursors) // 2
    level, first = keys[cell] + dx * STRIDE, cursors[dx + radius]
    while keys[first] < level - radius:
        first += 1
    cursors[dx + radius] = last = first
    while keys[last] <= level + radius:
        last += 1
    return first, last, level


@inline
def offset_between(keys: Keys, first: int, second: int) -> tuple[int, int]:
    start, end = keys[first], keys[second]
    return end // STRIDE - start // STRIDE, end % STRIDE - start % STRIDE


def cells_around(keys: Keys, cells: Indices | Keys, offsets: Keys) -> Keys:
    """(cells, offsets): the cell at each offset in x and y, or EMPTY. It suits a few cells."""
    wanted = keys[cells, None] + offsets @ (STRIDE, 1)
    found = keys.searchsorted(wanted)
    return np.where(keys[found] == wanted, found, EMPTY)


def neighbors_of(raster: Raster, work: Work) -> Indices:
    """(cells, 8): the neighbours in the order of `STEPS`, or EMPTY."""
    neighbors = np.empty((raster.size, len(STEPS)), np.int32)
    work.spread(_find_neighbors, raster.size, CELLS_PER_PASS, raster.keys, neighbors)
    return neighbors


_STEP_AT = np.zeros((3, 3), np.int64)
_STEP_AT[*(STEPS + 1).T] = range(len(STEPS))


@kernel
def _find_neighbors(keys: Keys, neighbors: Indices, start: int, stop: int) -> None:
    cursors = np.empty(3, np.int64)
    start_window(keys, start, cursors)
    for cell in span(start, stop):
        for step in range(len(STEPS)):
            neighbors[cell, step] = EMPTY
        for dx in range(-1, 2):
            first, last, level = window_column(keys, cell, cursors, dx)
            for other in span(first, last):
                if other != cell:
                    neighbors[cell, _STEP_AT[dx + 1, keys[other] - level + 1]] = other


def suitable_cell(points: Points, finest: float, work: Work) -> float:
    """Double the cell until enough of the neighbours of the occupied cells are occupied too.

    That measures the density of pulses, since the returns of one pulse mostly share a cell. With so
    few sizes to choose from, a part of a survey gets the same one as the whole.
    """
    for doublings, least in enumerate(_LEAST_OCCUPIED):
        keys = rasterize(points, finest * 2**doublings, work).keys
        sample = sample_of(len(keys) - 1, _SAMPLED_CELLS)
        if np.mean(cells_around(keys, sample, STEPS) != EMPTY) >= least:
            return float(finest * 2**doublings)
    return float(finest * 2 ** len(_LEAST_OCCUPIED))
