"""Cluster expansion: connects the core points in a few batches, with a step to show for each.

A *fragment* is a connected component of the cells that are linked so far. When fragments merge, the
largest keeps its id, so that most points keep their colour.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.clustering.dbscan.growth import Growth
from workbench.clustering.dbscan.linking import NO_CORE, Links, link_blocks, start_links
from workbench.core.arrays import Indices, Labels, Mask
from workbench.core.jit import inline, kernel
from workbench.core.labels import all_noise
from workbench.core.step import Step
from workbench.core.work import Work
from workbench.spatial.cells import CellIndex, Cells
from workbench.spatial.geometry import span
from workbench.spatial.ordering import in_input_order
from workbench.spatial.union_find import find_root

_CELLS_PER_CHUNK = 1 << 14
_BATCHES = 8


class _FragmentIds(NamedTuple):
    first_id: Indices
    """For each cell: the id of its set's root when the cell was linked. It never changes."""
    root_cell: Indices
    """For each id: the cell that first had it."""
    current_id: Indices
    """For each id: the id that its fragment has now."""
    weight: Indices
    """For each id: the number of points in the cells that have it now."""


class LinkedSoFar(NamedTuple):
    """The state after some cells were linked. Only `current_id` is not shared between states."""

    rows: Indices
    first_point: Indices
    core: Mask
    first_id: Indices
    """It covers only the linked cells."""
    current_id: Indices

    def ids(self, work: Work) -> Labels:
        ids = all_noise(len(self.rows))
        work.spread(_label_core_points, len(self.first_id), _CELLS_PER_CHUNK, self, ids)
        return ids


class FragmentTracker:
    def __init__(self, cells: Cells, links: Links) -> None:
        self._cells, self._links = cells, links
        capacity = np.count_nonzero(links.lead_point != NO_CORE)
        per_id = np.empty((3, capacity), np.int32)
        self._fragments = _FragmentIds(np.empty(len(links.parent), np.int32), *per_id)
        self._linked_cells = self._id_count = 0
        self.cluster_count = 0

    def advance(self, linked_cells: int) -> LinkedSoFar:
        """Record that all cells before `linked_cells` are now linked."""
        cells, links, fragments = self._cells, self._links, self._fragments
        _merge_ids(links, fragments, self._id_count)
        self._id_count = _add_cells(
            cells, links, fragments, self._id_count, self._linked_cells, linked_cells
        )
        self._linked_cells = linked_cells
        self.cluster_count = int(np.count_nonzero(fragments.weight[: self._id_count]))
        first_id, current_id = fragments.first_id, fragments.current_id[: self._id_count].copy()
        return LinkedSoFar(
            cells.rows, cells.first_point, links.core, first_id[:linked_cells], current_id
        )


@kernel
def _merge_ids(links: Links, fragments: _FragmentIds, id_count: int) -> None:
    current_id, weight = fragments.current_id, fragments.weight
    for fragment in range(id_count):
        root_id = _root_id(links, fragments, fragment)
        if weight[fragment] > weight[current_id[root_id]]:
            current_id[root_id] = fragment
    for fragment in range(id_count):
        largest = current_id[fragment] = current_id[_root_id(links, fragments, fragment)]
        if largest != fragment:
            weight[largest] += weight[fragment]
            weight[fragment] = 0


@inline
def _root_id(links: Links, fragments: _FragmentIds, fragment: int) -> int:
    """The first id of the root of this fragment's set."""
    return int(fragments.first_id[find_root(links.parent, fragments.root_cell[fragment])])


@kernel
def _add_cells(
    cells: Cells, links: Links, fragments: _FragmentIds, id_count: int, start: int, stop: int
) -> int:
    for cell in span(start, stop):
        if links.lead_point[cell] == NO_CORE:
            continue
        root = find_root(links.parent, cell)
        if root == cell:
            fragments.first_id[cell] = fragments.current_id[id_count] = id_count
            fragments.root_cell[id_count], fragments.weight[id_count] = cell, 0
            id_count += 1
        fragment = fragments.first_id[cell] = fragments.first_id[root]
        size = cells.first_point[cell + 1] - cells.first_point[cell]
        fragments.weight[fragments.current_id[fragment]] += size
    return id_count


@kernel
def _label_core_points(linked: LinkedSoFar, ids: Labels, start: int, stop: int) -> None:
    for cell in span(start, stop):
        for point in span(linked.first_point[cell], linked.first_point[cell + 1]):
            if linked.core[point]:
                ids[linked.rows[point]] = linked.current_id[linked.first_id[cell]]


class LinkedBatch(NamedTuple):
    linked: LinkedSoFar
    cluster_count: int

    @property
    def fraction(self) -> float:
        """The fraction of the points that are processed."""
        return self._points_done / len(self.linked.core)

    def step(self, caption: str, growth: Growth) -> Step:
        """Make a step in which the core points that are not yet processed are pale.

        For someone who watches, the growth of the clusters takes the place of all the batches.
        """
        return Step(
            caption,
            self.linked.ids,
            {"clusters": self.cluster_count},
            highlight=self._still_waiting if self.fraction < 1 else None,
            detail=partial(growth.steps, self.linked.ids) if self.fraction == 1 else no_detail,
            nbytes=self.linked.current_id.nbytes,
        )

    @property
    def _points_done(self) -> int:
        return int(self.linked.first_point[len(self.linked.first_id)])

    def _still_waiting(self, work: Work) -> Mask:
        waiting = self.linked.core.copy()
        waiting[: self._points_done] = False
        return in_input_order(self.linked.rows, waiting, work)


def no_detail(_: Work) -> list[Step]:
    return []


def link_core_points(index: CellIndex, core: Mask, work: Work) -> Iterator[LinkedBatch]:
    """Yield the state after each batch of about equal size. The last one is complete."""
    links = start_links(index.cells, core)
    tracker = FragmentTracker(index.cells, links)
    linked_blocks = 0
    for number in range(1, _BATCHES + 1):
        work.report(0.45 + 0.4 * number / _BATCHES)
        _, blocks = index.blocks_holding(0, -(-len(core) * number // _BATCHES))
        if blocks == linked_blocks:
            continue
        link_blocks(index, links, range(linked_blocks, blocks), work)
        linked_blocks = blocks
        linked = tracker.advance(int(index.cells.first_cell[blocks]))
        yield LinkedBatch(linked, tracker.cluster_count)
