"""Which points are core, and which core point each of the others is nearest to."""

import numpy as np

from workbench.core.arrays import Indices, Labels, Mask
from workbench.core.jit import inline, kernel
from workbench.core.lanes import WIDTH, first_lane, lane_count
from workbench.core.work import Work
from workbench.spatial.cells import (
    CellIndex,
    Cells,
    Runs,
    blocks_of,
    cells_of,
    first_point_of_block,
    runs_of,
)
from workbench.spatial.geometry import span, squared_distances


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
    cores_before = _running_count(core)

    def attach(start: int, stop: int) -> int:
        if cores_before[stop] - cores_before[start] == stop - start:
            return 0
        runs = index.runs_around(*index.blocks_holding(start, stop))
        return _attach(index.cells, runs, core, cores_before, ids, start, stop)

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


@kernel
def _running_count(mask: Mask) -> Indices:
    counts, count = np.empty(len(mask) + 1, np.int32), 0
    for i, is_set in enumerate(mask):
        counts[i] = count
        count += is_set
    counts[-1] = count
    return counts


@kernel
def _attach(
    cells: Cells, runs: Runs, core: Mask, cores_before: Indices, ids: Labels, start: int, stop: int
) -> int:
    attached = 0
    for block in blocks_of(runs):
        first, last = first_point_of_block(cells, block), first_point_of_block(cells, block + 1)
        if cores_before[last] - cores_before[first] == last - first:
            continue
        cores_nearby = 0
        for run in runs_of(runs, block):
            cores_nearby += cores_before[runs.points[run, 1]] - cores_before[runs.points[run, 0]]
        if cores_nearby == 0:
            continue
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
        start, stop = runs.points[run, 0], runs.points[run, 1]
        for others in range(start, stop, WIDTH):
            distances = squared_distances(
                cells.axes, cells.coords, others, stop, cells.coords, point
            )
            near = distances <= least
            while near:
                lane = first_lane(near)
                near &= near - 1
                row = cells.rows[others + lane]
                if core[others + lane] and (distances[lane] < least or row < nearest):
                    nearest, least = row, distances[lane]
                    near &= distances <= least
    return nearest
