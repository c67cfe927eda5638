"""A raster over a sweep, and what lies at the bottom of each of its cells."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys, Mask
from workbench.core.jit import inline, kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import Points

MARGIN = 2
"""Empty cells on every side, so that kernels can look at a cell's neighbours unchecked."""

_SAMPLE = 1000
_MOST_CELLS = 1 << 20
_LONGEST_SIDE = 1 << 12


class Raster(NamedTuple):
    x: float
    """With `y`, the outer corner of the first cell."""
    y: float
    cell: float
    rows: int
    """Along x. Cells are numbered row by row."""
    columns: int


class Floors(NamedTuple):
    """An entry for each cell that holds points, in the order of the cells."""

    cells: Indices
    levels: Floats
    """The mean z of the points in an open cell; the lowest z in any other."""
    is_open: Mask
    """Whether the lowest points lie in a thin layer, with room above it."""


def raster_over(points: Points, cell: float) -> Raster:
    """Stray points stay outside it, and the cells widen if the cloud would need too many."""
    sample = np.sort(points.values[:: 1 + len(points) // _SAMPLE, :2], axis=0)
    strays = (len(sample) + 48) // 50
    low, high = sample[strays], sample[-1 - strays]
    slack = 2 * abs(high - low).max() + 100 * cell
    low, high = np.maximum(points.low[:2], low - slack), np.minimum(points.high[:2], high + slack)
    sides = high - low
    cell = float(max(cell, np.sqrt(sides.prod() / _MOST_CELLS), sides.max() / _LONGEST_SIDE))
    # A hair lower, which float64 must resolve, so that rounding puts no point into the margin.
    cell = max(cell, float(abs(low).max()) * 1e-9)
    x, y = (low - low % cell - (MARGIN + 1e-6) * cell).tolist()
    rows, columns = (int(side / cell) + 2 + 2 * MARGIN for side in sides)
    return Raster(x, y, cell, rows, columns)


def find_floors(points: Points, raster: Raster, layer: float, room: float, work: Work) -> Floors:
    """A cell is open if no point is between `layer` and `room` above its lowest one."""
    count = raster.rows * raster.columns
    cells, lowest = np.empty(len(points), np.int32), np.full(count, np.inf)
    passes = range(0, len(points), 8 * POINTS_PER_PASS)
    for start in passes:
        work.check()
        _find_lowest(points.values, raster, cells, lowest, start, start + passes.step)
    occupied = (np.flatnonzero(lowest[1:] < np.inf) + 1).astype(np.int32)
    entries = np.empty(count, np.int32)
    entries[0], entries[occupied] = len(occupied), np.arange(len(occupied))
    lowest = np.append(lowest[occupied], 0.0)
    tallies = np.zeros((len(lowest), 3), np.int64)
    for start in passes:
        work.check()
        part = slice(start, start + passes.step)
        _tally(points.values[part], cells[part], entries, lowest, layer, room, tallies)
    in_layer, in_room, rises = tallies[:-1].T
    is_open = in_layer == in_room
    return Floors(occupied, lowest[:-1] + is_open * layer * rises / (in_layer * 1024), is_open)


@inline
def place_in(raster: Raster, values: Floats, point: int) -> tuple[float, float]:
    """A point's row and column, with their fractions."""
    per_length = 1 / raster.cell
    return (values[point, 0] - raster.x) * per_length, (values[point, 1] - raster.y) * per_length


@kernel
def _find_lowest(
    values: Floats, raster: Raster, cells: Indices, lowest: Floats, start: int, stop: int
) -> None:
    """Cell 0, which is in the margin, takes the points outside."""
    for point in span(start, min(stop, len(values))):
        row, column = place_in(raster, values, point)
        cell = 0
        if MARGIN <= row < raster.rows - MARGIN and MARGIN <= column < raster.columns - MARGIN:
            cell = int(row) * raster.columns + int(column)
        cells[point], lowest[cell] = cell, min(lowest[cell], values[point, 2])


@kernel
def _tally(
    values: Floats,
    cells: Indices,
    entries: Indices,
    lowest: Floats,
    layer: float,
    room: float,
    tallies: Keys,
) -> None:
    """Rises are summed in whole 1024ths of the layer, so the points' order does not matter."""
    for point in range(len(values)):
        entry = entries[cells[point]]
        rise = values[point, 2] - lowest[entry]
        tallies[entry, 0] += rise <= layer
        tallies[entry, 1] += rise <= room
        tallies[entry, 2] += int(rise * (1024 / layer) if 0 <= rise <= layer else 0.0)
