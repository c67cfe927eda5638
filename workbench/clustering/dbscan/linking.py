"""Finds the density-connected core points with union-find, and then attaches the border points.

All core points of one cell are connected, so the sets are made of cells, and one pair of points
within eps links two cells. No neighbour list is ever stored.
"""

from typing import NamedTuple

import numpy as np

from workbench.clustering.dbscan.contact import sets_touch
from workbench.core.arrays import Indices, Labels, Mask
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, first_lane
from workbench.core.work import Work
from workbench.spatial.cells import (
    CellIndex,
    Cells,
    Runs,
    blocks_of,
    cells_of,
    first_point_of_block,
    points_of,
    points_of_block,
    runs_of,
)
from workbench.spatial.core_points import points_per_chunk
from workbench.spatial.geometry import span, squared_distance, squared_distances
from workbench.spatial.union_find import find_root, join

NO_CORE = -1

_BLOCKS_PER_CHUNK = 1 << 12
_FEW_PAIRS = 1 << 12


class Links(NamedTuple):
    core: Mask
    """For each point."""
    lead_point: Indices
    """For each cell: its first core point, or NO_CORE."""
    parent: Indices
    """For each cell: its parent in the union-find forest."""
    lead_cell: Indices
    """For each block: its first cell with a core point, or NO_CORE."""
    is_united: Mask
    """For each block: whether all its core cells are known to be in one set."""


def start_links(cells: Cells, core: Mask) -> Links:
    cell_count, block_count = len(cells.first_point) - 1, len(cells.first_cell) - 1
    links = Links(
        core,
        lead_point=np.full(cell_count, NO_CORE, np.int32),
        parent=np.arange(cell_count, dtype=np.int32),
        lead_cell=np.full(block_count, NO_CORE, np.int32),
        is_united=np.zeros(block_count, np.bool_),
    )
    _find_leads(cells, links)
    return links


def link_blocks(index: CellIndex, links: Links, blocks: range, work: Work) -> None:
    """Link these blocks to each other and to all blocks before them."""

    def link(first: int, last: int) -> None:
        runs = index.runs_around(first, links.lead_cell[first:last] != NO_CORE, True)
        _link(index.cells, runs, links, first, last)

    work.spread(link, blocks, min(_BLOCKS_PER_CHUNK, max(256, -(-len(blocks) // work.threads))))


@kernel
def _find_leads(cells: Cells, links: Links) -> None:
    for block in range(len(links.lead_cell)):
        for cell in cells_of(cells, block):
            for point in points_of(cells, cell):
                if links.core[point]:
                    links.lead_point[cell] = point
                    if links.lead_cell[block] == NO_CORE:
                        links.lead_cell[block] = cell
                    break


@kernel
def _link(cells: Cells, runs: Runs, links: Links, first: int, last: int) -> None:
    for block in span(first, last):
        if links.lead_cell[block] == NO_CORE:
            continue
        # One pair of points links most cells, and then few are left to search thoroughly.
        for thorough in range(2):
            if not links.is_united[block]:
                _link_pair(cells, links, block, block, thorough > 0)
                links.is_united[block] = _is_one_set(cells, links, block)
            for run in runs_of(runs, block):
                for other in span(runs.blocks[run, 0], min(runs.blocks[run, 1], block)):
                    if links.lead_cell[other] != NO_CORE and not _are_one_set(links, block, other):
                        _link_pair(cells, links, block, other, thorough > 0)


@inline
def _link_pair(cells: Cells, links: Links, block: int, other: int, thorough: bool) -> None:
    """Small blocks have about one cell for each point, so they are compared point by point."""
    if len(points_of_block(cells, block)) * len(points_of_block(cells, other)) <= _FEW_PAIRS:
        _link_points(cells, links, block, other, thorough)
    else:
        _link_cells(cells, links, block, other, thorough)


@inline
def _link_cells(cells: Cells, links: Links, block: int, other_block: int, thorough: bool) -> None:
    one_link_suffices = links.is_united[block] and links.is_united[other_block]
    for cell in cells_of(cells, block):
        point = links.lead_point[cell]
        if point == NO_CORE:
            continue
        first, last = cells.first_cell[other_block], cells.first_cell[other_block + 1]
        for other in span(first, min(last, cell)):
            other_point = links.lead_point[other]
            if other_point == NO_CORE:
                continue
            if thorough:
                linked = _are_apart(links, cell, other) and _cells_touch(cells, links, cell, other)
            else:
                linked = _within_eps(cells, point, other_point)
            if linked:
                join(links.parent, cell, other)
                if one_link_suffices:
                    return


@inline
def _link_points(cells: Cells, links: Links, block: int, other_block: int, thorough: bool) -> None:
    """Test each cell's first core point, or if `thorough` its others, against the other block."""
    one_link_suffices = links.is_united[block] and links.is_united[other_block]
    for cell in cells_of(cells, block):
        lead = links.lead_point[cell]
        if lead == NO_CORE:
            continue
        for point in span(lead + thorough, cells.first_point[cell + 1] if thorough else lead + 1):
            linked = links.core[point] and _link_point(cells, links, cell, point, other_block)
            if linked and one_link_suffices:
                return


@inline
def _link_point(cells: Cells, links: Links, cell: int, point: int, other_block: int) -> bool:
    other, linked = cells.first_cell[other_block], False
    stop = cells.first_point[min(cells.first_cell[other_block + 1], cell)]
    for start in range(cells.first_point[other], stop, WIDTH):
        squares = squared_distances(cells.axes, cells.coords, start, stop, cells.coords, point)
        near = squares <= cells.squared_radius
        while near:
            other_point = start + first_lane(near)
            near &= near - 1
            if links.core[other_point]:
                while cells.first_point[other + 1] <= other_point:
                    other += 1
                join(links.parent, cell, other)
                if links.is_united[other_block]:
                    return True
                linked = True
    return linked


@inline
def _within_eps(cells: Cells, point: int, other: int) -> bool:
    distance = squared_distance(cells.axes, cells.coords, point, cells.coords, other)
    return distance <= cells.squared_radius


@inline
def _are_apart(links: Links, cell: int, other: int) -> bool:
    """Another thread's join can make this true wrongly, which costs only a needless search."""
    return find_root(links.parent, cell) != find_root(links.parent, other)


@inline
def _is_one_set(cells: Cells, links: Links, block: int) -> bool:
    lead = links.lead_cell[block]
    for cell in span(lead + 1, cells.first_cell[block + 1]):
        if links.lead_point[cell] != NO_CORE and _are_apart(links, cell, lead):
            return False
    return True


@inline
def _are_one_set(links: Links, block: int, other: int) -> bool:
    both_united = links.is_united[block] and links.is_united[other]
    return both_united and not _are_apart(links, links.lead_cell[block], links.lead_cell[other])


@inline
def _cells_touch(cells: Cells, links: Links, cell: int, other: int) -> bool:
    if len(points_of(cells, cell)) * len(points_of(cells, other)) > _FEW_PAIRS:
        return _dense_cells_touch(cells, links.core, cell, other)
    for point in points_of(cells, cell):
        if links.core[point]:
            within_eps = 0
            for other_point in points_of(cells, other):
                within_eps += links.core[other_point] & _within_eps(cells, point, other_point)
            if within_eps:
                return True
    return False


@kernel
def _dense_cells_touch(cells: Cells, core: Mask, cell: int, other: int) -> bool:
    members = np.empty(len(points_of(cells, cell)) + len(points_of(cells, other)), np.int32)
    split = _list_core_points(cells, core, cell, members, 0)
    count = _list_core_points(cells, core, other, members, split)
    return sets_touch(cells.axes, cells.coords, members[:count], split, cells.squared_radius)


@inline
def _list_core_points(cells: Cells, core: Mask, cell: int, members: Indices, count: int) -> int:
    for point in points_of(cells, cell):
        members[count] = point
        count += core[point]
    return count


def attach_border_points(
    index: CellIndex,
    min_samples: int,
    core: Mask,
    ids: Labels,
    work: Work,
    to_lowest_id: bool = False,
) -> int:
    """Give each border point the id of its nearest core point, and return their number.

    `ids` is in input order. Ties go to the lowest row, so the result does not depend on any order.
    With `to_lowest_id` it takes the lowest id among its core points instead.
    """
    cores_before = _running_count(core)

    def attach(start: int, stop: int) -> int:
        if cores_before[stop] - cores_before[start] == stop - start:
            return 0
        first, last = index.blocks_holding(start, stop)
        runs = index.runs_around(
            first, _have_non_core(index.cells, cores_before, first, last), False
        )
        return _attach(index.cells, runs, core, cores_before, ids, to_lowest_id, start, stop)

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
def _have_non_core(cells: Cells, cores_before: Indices, first: int, last: int) -> Mask:
    """For each of these blocks, whether any of its points is not core."""
    have = np.empty(last - first, np.bool_)
    for block in span(first, last):
        start, stop = first_point_of_block(cells, block), first_point_of_block(cells, block + 1)
        have[block - first] = cores_before[stop] - cores_before[start] < stop - start
    return have


@kernel
def _attach(
    cells: Cells,
    runs: Runs,
    core: Mask,
    cores_before: Indices,
    ids: Labels,
    to_lowest_id: bool,
    start: int,
    stop: int,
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
                row = _row_of_core_point(cells, runs, block, core, ids, to_lowest_id, point)
                if row < len(ids):
                    ids[cells.rows[point]] = ids[row]
                    attached += 1
    return attached


@inline
def _row_of_core_point(
    cells: Cells, runs: Runs, block: int, core: Mask, ids: Labels, to_lowest_id: bool, point: int
) -> int:
    """Return the number of points if no core point is within eps."""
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
                if not core[others + lane]:
                    continue
                if to_lowest_id:
                    if nearest == len(core) or ids[row] < ids[nearest]:
                        nearest = row
                elif distances[lane] < least or row < nearest:
                    nearest, least = row, distances[lane]
                    near &= distances <= least
    return nearest
