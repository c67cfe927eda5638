"""Which points are core, and which core point each of the others is nearest to."""

import numpy as np

from workbench.core.arrays import Labels, Mask
from workbench.core.jit import inline, kernel
from workbench.core.work import Work
from workbench.spatial.cells import (
    CellIndex,
    Cells,
    Runs,
    blocks_of,
    cells_of,
    first_point_of_block,
    points_of_run,
    runs_of,
)
from workbench.spatial.geometry import span, squared_distance


def find_core_points(index: CellIndex, min_samples: int, work: Work) -> Mask:
    """For each point in cell order, whether `min_samples` points lie within the radius."""
    core = np.ones(len(index.cells.rows), np.bool_)

    def mark(start: int, stop: int) -> None:
        runs = index.runs_around(*index.blocks_holding(start, stop))
        _mark_sparse_points(index.cells, runs, min_samples, core, start, stop)

    if min_samples > len(core):
        core[:] = False
    elif min_samples > 1:
        work.spread(
            mark,
            len(core),
            _points_per_chunk(min_samples),
        )
    return core


def attach_border_points(
    index: CellIndex, min_samples: int, core: Mask, ids: Labels, work: Work
) -> int:
    """Give each other point the id of its nearest core point in reach; return how many had one.

    `ids` is in input order. Ties go to the lowest row, so no traversal order shows in the result.
    """

    def attach(start: int, stop: int) -> int:
        if core[start:stop].all():
            return 0
        runs = index.runs_around(*index.blocks_holding(start, stop))
        return _attach(index.cells, runs, core, ids, start, stop)

    return sum(work.spread(attach, len(core), _points_per_chunk(min_samples))) if core.any() else 0


def _points_per_chunk(min_samples: int) -> int:
    """A point costs in proportion to `min_samples`, as denser cells need no counting."""
    return max(16, min(1 << 14, (1 << 20) // min_samples))


@kernel
def _mark_sparse_points(
    cells: Cells, runs: Runs, min_samples: int, core: Mask, start: int, stop: int
) -> None:
    for block in blocks_of(runs):
        nearby = 0
        for run in runs_of(runs, block):
            nearby += len(points_of_run(cells, runs, run))
        for cell in cells_of(cells, block):
            first, last = cells.first_point[cell], cells.first_point[cell + 1]
            if last - first < min_samples:
                for point in span(max(first, start), min(last, stop)):
                    core[point] = nearby >= min_samples and _has_neighbors(
                        cells, runs, block, point, min_samples
                    )


@inline
def _has_neighbors(cells: Cells, runs: Runs, block: int, point: int, wanted: int) -> bool:
    for run in runs_of(runs, block):
        for other in points_of_run(cells, runs, run):
            distance = squared_distance(cells.axes, cells.coords, point, cells.coords, other)
            wanted -= distance <= cells.squared_radius
        if wanted <= 0:
            return True
    return False


@kernel
def _attach(cells: Cells, runs: Runs, core: Mask, ids: Labels, start: int, stop: int) -> int:
    attached = 0
    for block in blocks_of(runs):
        first, last = first_point_of_block(cells, block), first_point_of_block(cells, block + 1)
        for point in span(max(first, start), min(last, stop)):
            if not core[point]:
                row = _row_of_nearest_core_point(cells, runs, block, core, point)
                if row < len(ids):
                    ids[cells.rows[point]] = ids[row]
                    attached += 1
    return attached


@inline
def _row_of_nearest_core_point(cells: Cells, runs: Runs, block: int, core: Mask, point: int) -> int:
    """The number of points, if none is in reach."""
    nearest, least = len(core), cells.squared_radius
    for run in runs_of(runs, block):
        for other in points_of_run(cells, runs, run):
            if core[other]:
                distance = squared_distance(cells.axes, cells.coords, point, cells.coords, other)
                if distance < least or (distance == least and cells.rows[other] < nearest):
                    nearest, least = cells.rows[other], distance
    return nearest
