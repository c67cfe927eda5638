"""Which places a frame shows to be empty. An object has moved if it is, or was, in such a place.

Unlike a shift of its outline, this cannot come from a change in what hides the object.
"""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Indices, Labels, Mask, read_only
from workbench.core.jit import inline, kernel
from workbench.core.labels import GROUND, LEFT_OUT

_ROWS, _COLUMNS, _SECTOR = 128, 720, 8


class FreeSpace(NamedTuple):
    """A range image around the origin, with pixels of about half a degree by one."""

    ranges: AnyArray
    """Of the nearest point that is not ground."""
    lowest: Indices
    """For each sector of columns, the first row with any return. The field of view starts there."""
    highest: int


def free_space(points: Floats, ids: Labels) -> FreeSpace:
    ranges = np.full((_COLUMNS, _ROWS), np.inf, np.float32)
    lowest = np.full(_COLUMNS // _SECTOR, _ROWS, np.int32)
    return FreeSpace(ranges, lowest, _draw(read_only(points), read_only(ids), ranges, lowest))


@kernel
def are_free(space: FreeSpace, places: Floats, margin: float) -> Mask:
    """Whether each place was in view, with nothing in front of it or within `margin` behind."""
    free = np.zeros(len(places), np.bool_)
    for i in range(len(places)):
        column, row, distance = _pixel(places[i, 0], places[i, 1], places[i, 2])
        if space.lowest[column // _SECTOR] < row <= space.highest + 1:
            nearest = np.inf
            for each in range(column - 1, column + 2):
                for level in range(row - 1, min(row + 2, _ROWS)):
                    nearest = min(nearest, space.ranges[each % _COLUMNS, level])
            free[i] = nearest > distance + margin
    return free


@kernel
def _draw(points: Floats, ids: Labels, ranges: AnyArray, lowest: Indices) -> int:
    highest = 0
    for i, each in enumerate(ids):
        if each != LEFT_OUT and (each != GROUND or i % 3 == 0):
            column, row, distance = _pixel(points[i, 0], points[i, 1], points[i, 2])
            sector = column // _SECTOR
            lowest[sector], highest = min(lowest[sector], row), max(highest, row)
            if each != GROUND:
                ranges[column, row] = min(ranges[column, row], distance)
    return highest


@inline
def _pixel(x: float, y: float, z: float) -> tuple[int, int, float]:
    """The angles are measured on a diamond and by the sine, which needs no trigonometry."""
    distance = np.sqrt(x * x + y * y + z * z) + 1e-30
    quarters = np.copysign(1 - x / (abs(x) + abs(y) + 1e-30), y) + 2
    column, row = int(quarters * (_COLUMNS / 4)), int((z / distance + 1) * (_ROWS / 2))
    return min(column, _COLUMNS - 1), min(row, _ROWS - 1), distance
