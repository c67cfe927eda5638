"""Points grouped for searches within one fixed radius.

A *cell* is a group of points that are all within the radius of each other. A *block* is a few
neighbouring cells. A *run* is a range of consecutive blocks, and so of consecutive points.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.jit import inline
from workbench.spatial.geometry import Axes, span


class Cells(NamedTuple):
    axes: Axes
    squared_radius: float
    coords: Floats
    """(D, N), cell after cell."""
    rows: Indices
    """The input row of each point in that order."""
    first_point: Indices
    """Of each cell, and then the number of points."""
    first_cell: Indices
    """Of each block, and then the number of cells."""


class Runs(NamedTuple):
    """For some consecutive blocks, the runs that hold every point within the radius of each."""

    first_block: int
    first_run: Indices
    """Of each of those blocks, and then the number of runs. The first run holds the block."""
    blocks: Indices
    """(R, 2): the first block of each run, and the one after its last."""
    points: Indices
    """(R, 2): the same for its points."""


class CellIndex(NamedTuple):
    cells: Cells
    runs_around: Callable[[int, Mask, bool], Runs]
    """Given a block, which of those from there on want runs, and whether earlier blocks will do.

    Runs are found a chunk at a time, so that they take no memory.
    """

    def blocks_holding(self, start: int, stop: int) -> tuple[int, int]:
        """The range of blocks that hold the points from `start` up to `stop`."""
        ends = np.array([start, stop - 1], np.int32)
        cells = self.cells.first_point.searchsorted(ends, "right").astype(np.int32) - 1
        first, last = self.cells.first_cell.searchsorted(cells, "right").tolist()
        return first - 1, last


@inline
def blocks_of(runs: Runs) -> range:
    return span(runs.first_block, runs.first_block + len(runs.first_run) - 1)


@inline
def runs_of(runs: Runs, block: int) -> range:
    place = block - runs.first_block
    return span(runs.first_run[place], runs.first_run[place + 1])


@inline
def cells_of(cells: Cells, block: int) -> range:
    return span(cells.first_cell[block], cells.first_cell[block + 1])


@inline
def points_of(cells: Cells, cell: int) -> range:
    return span(cells.first_point[cell], cells.first_point[cell + 1])


@inline
def first_point_of_block(cells: Cells, block: int) -> int:
    return int(cells.first_point[cells.first_cell[block]])


@inline
def points_of_block(cells: Cells, block: int) -> range:
    return span(first_point_of_block(cells, block), first_point_of_block(cells, block + 1))


@inline
def find_points_of_runs(cells: Cells, runs: Runs) -> None:
    for run in range(runs.first_run[-1]):
        for end in range(2):
            runs.points[run, end] = first_point_of_block(cells, runs.blocks[run, end])
