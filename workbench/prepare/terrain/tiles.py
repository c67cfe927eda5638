"""Lays the floors out as rasters of bounded size, and only where there are any."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.work import Work
from workbench.spatial.points import Points
from workbench.spatial.voxels import group_by_voxel

Raster = NDArray[np.float32]

EMPTY = -1
_CELLS_PER_SIDE = 512
_HIGHEST = 1e30


class Tile(NamedTuple):
    """A square of the map, with a margin from its neighbours."""

    rows: Indices
    """Of its floors, among all of them."""
    own_count: int
    """So many of the first are the square's own."""
    xyz: Floats
    grid: Indices
    """Each cell's row of `xyz`, or EMPTY, as the outermost cells all are."""

    def levels(self) -> Raster:
        """Infinite in the empty cells."""
        z = self.xyz[:, 2] - np.median(self.xyz[:, 2])
        return np.append(z.clip(-_HIGHEST, _HIGHEST), np.inf).astype(np.float32).take(self.grid)

    def of_floors(self, per_cell: Mask) -> Mask:
        per_floor = np.empty(len(self.xyz) + 1, np.bool_)
        per_floor[self.grid] = per_cell
        return per_floor[:-1]


class Tiling:
    def __init__(self, floors: Points, cell: float, margin: int, work: Work) -> None:
        self._floors, self._margin = floors.values, margin
        self._places = np.empty_like(floors.values)
        # From the lowest cell that holds no stray point, so that a small scan is one tile.
        sample = floors.values[floors.sample_rows(1000)]
        corner = np.floor(np.quantile(sample, 0.01, axis=0, method="higher") / cell) - margin

        def place(start: int, stop: int) -> None:
            self._places[start:stop] = np.floor(floors.values[start:stop] / cell) - corner

        work.spread(place, len(floors), 1 << 16)
        sides = _CELLS_PER_SIDE, _CELLS_PER_SIDE, np.inf
        rows, first = group_by_voxel(Points(self._places, work), sides, work)
        squares = self._places[rows[first[:-1]], :2] // _CELLS_PER_SIDE
        self._squares = [(int(x), int(y)) for x, y in squares]
        self._members = dict(zip(self._squares, np.split(rows, first[1:-1]), strict=True))

    def __len__(self) -> int:
        return len(self._squares)

    def __getitem__(self, number: int) -> Tile:
        x, y = self._squares[number]
        parts = [self._members[x, y]]
        own = self._places[parts[0], 0], self._places[parts[0], 1]
        for square in [(x + i, y + j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]:
            if (rows := self._members.get(square)) is not None:
                for axis, places in enumerate(own):
                    theirs = self._places[rows, axis]
                    low, high = places.min() - self._margin, places.max() + self._margin
                    rows = rows[(low <= theirs) & (theirs <= high)]
                parts.append(rows)
        rows = np.concatenate(parts)
        across, along = (self._places[rows, axis] for axis in range(2))
        i, j = ((places - places.min()).astype(np.intp) + 1 for places in (across, along))
        grid = np.full((i.max() + 2, j.max() + 2), EMPTY, np.int32)
        grid[i, j] = np.arange(len(rows))
        return Tile(rows, len(parts[0]), self._floors.take(rows, axis=0), grid)
