"""Which core point each of the other points is nearest to."""

import numpy as np

from workbench.core.arrays import Indices, Labels, Mask
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, first_lane
from workbench.core.work import Work
from workbench.spatial.cells import (
    CellIndex,
    Cells,
    Runs,
    blocks_of,
    first_point_of_block,
    runs_of,
)
from workbench.spatial.core_points import points_per_chunk
from workbench.spatial.geometry import span, squared_distances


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
        first, last = index.blocks_holding(start, stop)
        runs = index.runs_around(first, _have_others(index.cells, cores_before, first, last), False)
        return _attach(index.cells, runs, core, cores_before, ids, start, stop)

    return sum(work.spread(attach, len(core), points_per_chunk(min_samples))) if core.any() else 0


@kernel
def _running_count(mask: Mask) -> Indices:
    counts, count = np.empty(len(mask) + 1, np.int32), 0
    for i, is_set in enumerate(mask):
        counts[i] = count
        count += is_set
    counts[-1] = count
    return counts


@kernel
def _have_others(cells: Cells, cores_before: Indices, first: int, last: int) -> Mask:
    """For each of these blocks, whether any of its points is not core."""
    have = np.empty(last - first, np.bool_)
    for block in span(first, last):
        start, stop = first_point_of_block(cells, block), first_point_of_block(cells, block + 1)
        have[block - first] = cores_before[stop] - cores_before[start] < stop - start
    return have


@kernel
def _attach(
    cells: Cells, runs: Runs, core: Mask, cores_before: Indices, ids: Labels, start: int, stop: int
) -> int:
    attached = 0
    for block in blocks_of(runs):
        first, last = first_point_of_block(cells, block), first_point_of_block(cells, block + 1)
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
