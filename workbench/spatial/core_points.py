"""Tests which points have enough neighbours within a radius, for DBSCAN and outlier removal."""

import numpy as np

from workbench.core.arrays import Mask
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, lane_count
from workbench.core.work import Work
from workbench.spatial.cells import (
    CellIndex,
    Cells,
    Runs,
    blocks_of,
    cells_of,
    grid_cells,
    runs_of,
    tree_cells,
)
from workbench.spatial.geometry import span, squared_distances
from workbench.spatial.points import Points


def index_cells(points: Points, radius: float, work: Work) -> CellIndex:
    index = grid_cells(points, radius, work) or tree_cells(points.tree(work), radius)
    work.report(0.25)
    return index


def find_core_points(index: CellIndex, min_samples: int, work: Work) -> Mask:
    """For each point in cell order, whether `min_samples` points lie within the radius."""
    core = np.ones(len(index.cells.rows), np.bool_)

    def mark(start: int, stop: int) -> None:
        first, last = index.blocks_holding(start, stop)
        runs = index.runs_around(first, np.ones(last - first, np.bool_), False)
        _mark_sparse_points(index.cells, runs, min_samples, core, start, stop)

    if min_samples > len(core):
        core[:] = False
    elif min_samples > 1:
        work.spread(mark, len(core), points_per_chunk(min_samples))
    return core


def points_per_chunk(min_samples: int) -> int:
    """The cost per point grows with `min_samples`, since fuller cells need no counting."""
    return max(16, min(1 << 14, (1 << 20) // min_samples))


@kernel
def _mark_sparse_points(
    cells: Cells, runs: Runs, min_samples: int, core: Mask, start: int, stop: int
) -> None:
    for block in blocks_of(runs):
        nearby = 0
        for run in runs_of(runs, block):
            nearby += runs.points[run, 1] - runs.points[run, 0]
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
        start, stop = runs.points[run, 0], runs.points[run, 1]
        for others in range(start, stop, WIDTH):
            distances = squared_distances(
                cells.axes, cells.coords, others, stop, cells.coords, point
            )
            wanted -= lane_count(distances <= cells.squared_radius)
        if wanted <= 0:
            return True
    return False
