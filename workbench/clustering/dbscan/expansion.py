"""Gives ids to the pieces of clusters as the linking advances.

When pieces merge, the largest lends its id, so the most points keep their colour.

Links core points in a sweep across the cloud, with a state to show after each stretch.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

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
_STRETCHES = 8


class Fragments(NamedTuple):
    first_id: Indices
    """Per cell: the id of its set's root when the cell was linked. It never changes."""
    founder: Indices
    """Per id: the cell that first had it."""
    current_id: Indices
    """Per id: the id under which that piece goes now."""
    weight: Indices
    """Per id: the number of points in the cells that go under it now."""


class LinkedSoFar(NamedTuple):
    """The state after some cells were linked. Only `current_id` is not shared between states."""

    rows: Indices
    first_point: Indices
    core: Mask
    first_id: Indices
    """Of the linked cells only."""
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
        self._fragments = Fragments(np.empty(len(links.parent), np.int32), *per_id)
        self._linked_cells = self._id_count = 0
        self.cluster_count = 0

    def advance(self, linked_cells: int) -> LinkedSoFar:
        """Take note that all cells before `linked_cells` are linked now."""
        cells, links, fragments = self._cells, self._links, self._fragments
        _merge_ids(links, fragments, self._id_count)
        self._id_count = _enrol_cells(
            cells, links, fragments, self._id_count, self._linked_cells, linked_cells
        )
        self._linked_cells = linked_cells
        self.cluster_count = int(np.count_nonzero(fragments.weight[: self._id_count]))
        first_id, current_id = fragments.first_id, fragments.current_id[: self._id_count].copy()
        return LinkedSoFar(
            cells.rows, cells.first_point, links.core, first_id[:linked_cells], current_id
        )


@kernel
def _merge_ids(links: Links, fragments: Fragments, id_count: int) -> None:
    current_id, weight = fragments.current_id, fragments.weight
    for piece in range(id_count):
        eldest = _eldest(links, fragments, piece)
        if weight[piece] > weight[current_id[eldest]]:
            current_id[eldest] = piece
    for piece in range(id_count):
        largest = current_id[piece] = current_id[_eldest(links, fragments, piece)]
        if largest != piece:
            weight[largest] += weight[piece]
            weight[piece] = 0


@inline
def _eldest(links: Links, fragments: Fragments, piece: int) -> int:
    """The id that the root of this piece's set founded."""
    return int(fragments.first_id[find_root(links.parent, fragments.founder[piece])])


@kernel
def _enrol_cells(
    cells: Cells, links: Links, fragments: Fragments, id_count: int, start: int, stop: int
) -> int:
    for cell in span(start, stop):
        if links.lead_point[cell] == NO_CORE:
            continue
        root = find_root(links.parent, cell)
        if root == cell:
            fragments.first_id[cell] = fragments.current_id[id_count] = id_count
            fragments.founder[id_count], fragments.weight[id_count] = cell, 0
            id_count += 1
        piece = fragments.first_id[cell] = fragments.first_id[root]
        size = cells.first_point[cell + 1] - cells.first_point[cell]
        fragments.weight[fragments.current_id[piece]] += size
    return id_count


@kernel
def _label_core_points(linked: LinkedSoFar, ids: Labels, start: int, stop: int) -> None:
    for cell in span(start, stop):
        for point in span(linked.first_point[cell], linked.first_point[cell + 1]):
            if linked.core[point]:
                ids[linked.rows[point]] = linked.current_id[linked.first_id[cell]]


class Stretch(NamedTuple):
    linked: LinkedSoFar
    cluster_count: int

    @property
    def share(self) -> float:
        """Of the cloud that is done."""
        return self._points_done / len(self.linked.core)

    def step(self, caption: str) -> Step:
        """With the core points that still wait drawn pale."""
        return Step(
            caption,
            self.linked.ids,
            {"clusters": self.cluster_count},
            highlight=self._still_waiting if self.share < 1 else None,
            nbytes=self.linked.current_id.nbytes,
        )

    @property
    def _points_done(self) -> int:
        return int(self.linked.first_point[len(self.linked.first_id)])

    def _still_waiting(self, work: Work) -> Mask:
        waiting = self.linked.core.copy()
        waiting[: self._points_done] = False
        return in_input_order(self.linked.rows, waiting, work)


def link_core_points(index: CellIndex, core: Mask, work: Work) -> Iterator[Stretch]:
    """Each stretch takes in about the same number of points. The last completes the clusters."""
    links = start_links(index.cells, core)
    tracker = FragmentTracker(index.cells, links)
    linked_blocks = 0
    for number in range(1, _STRETCHES + 1):
        work.report(0.45 + 0.4 * number / _STRETCHES)
        _, blocks = index.blocks_holding(0, -(-len(core) * number // _STRETCHES))
        if blocks == linked_blocks:
            continue
        link_blocks(index, links, range(linked_blocks, blocks), work)
        linked_blocks = blocks
        linked = tracker.advance(int(index.cells.first_cell[blocks]))
        yield Stretch(linked, tracker.cluster_count)
