"""Cluster expansion: connects the core points in a few batches, with a step to show for each.

A *fragment* is a connected component of the cells that are linked so far. When fragments merge, the
largest keeps its id, so that most points keep their colour.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.clustering.dbscan.growth import Growth
from workbench.clustering.dbscan.linking import Cells, Linker
from workbench.core.arrays import Indices, Labels, Mask
from workbench.core.jit import inline, kernel
from workbench.core.labels import NOISE
from workbench.core.pointwise import Pointwise, Some, indices
from workbench.core.simd import first_lane, lane_count
from workbench.core.step import Step
from workbench.core.work import Work
from workbench.spatial.blocks import WHOLE_BLOCK, BlockIndex, without_first
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS, filled
from workbench.spatial.reordering import reordered
from workbench.spatial.union_find import find_root

_MOST_BATCHES = 8
_POINTS_PER_BATCH = 1 << 18
"""Fewer take only milliseconds, in which nobody could see the progress."""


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
    cells: Cells
    core: Mask
    linked_blocks: int
    first_id: Indices
    current_id: Indices

    def ids(self, work: Work) -> Labels:
        ids = filled(self.rows.shape, np.int32(NOISE), work)
        chunk = 1 + len(self.cells.start) * POINTS_PER_PASS // len(ids)
        arguments = self.rows, self.cells, self.first_id, self.current_id, ids
        work.spread(_label_core_points, self.linked_blocks, chunk, *arguments)
        return ids

    @property
    def labelling(self) -> Pointwise:
        return replace(reordered(self.rows, self._ids_at), whole=self.ids)

    def _ids_at(self, some: Some) -> Labels:
        places = indices(some, len(self.rows)).astype(np.int32)
        stops = self.cells.stop[: self.linked_blocks]
        return _label_places(places, stops, self.cells, self.first_id, self.current_id)


class FragmentTracker:
    def __init__(self, cells: Cells, parent: Indices) -> None:
        """`parent` is the cells' union-find forest."""
        self._cells, self._parent = cells, parent
        self._fragments = _FragmentIds(*(np.empty_like(parent) for _ in _FragmentIds._fields))
        self._linked_blocks = self._id_count = 0
        self.cluster_count = 0

    def advance(self, linked_blocks: int) -> tuple[Indices, Indices]:
        """Record that so many blocks are now linked. Returns the first and the current ids."""
        parent, fragments = self._parent, self._fragments
        _merge_ids(parent, fragments, self._id_count)
        self._id_count = _add_cells(
            self._cells, parent, fragments, self._id_count, self._linked_blocks, linked_blocks
        )
        self._linked_blocks, current_id = linked_blocks, fragments.current_id[: self._id_count]
        self.cluster_count = int(np.count_nonzero(fragments.weight[: self._id_count]))
        is_final = linked_blocks == len(self._cells.start)
        return fragments.first_id, current_id if is_final else current_id.copy()


@kernel
def _merge_ids(parent: Indices, fragments: _FragmentIds, id_count: int) -> None:
    current_id, weight = fragments.current_id, fragments.weight
    for fragment in range(id_count):
        root_id = _root_id(parent, fragments, fragment)
        if weight[fragment] > weight[current_id[root_id]]:
            current_id[root_id] = fragment
    for fragment in range(id_count):
        largest = current_id[fragment] = current_id[_root_id(parent, fragments, fragment)]
        if largest != fragment:
            weight[largest] += weight[fragment]
            weight[fragment] = 0


@inline
def _root_id(parent: Indices, fragments: _FragmentIds, fragment: int) -> int:
    """The first id of the root of this fragment's set."""
    return int(fragments.first_id[find_root(parent, fragments.root_cell[fragment])])


@kernel
def _add_cells(
    cells: Cells, parent: Indices, fragments: _FragmentIds, id_count: int, start: int, stop: int
) -> int:
    for block in span(start, stop):
        for cell in span(cells.first_cell[block], cells.first_cell[block + 1]):
            root, mask = find_root(parent, cell), cells.masks[cell]
            if root == cell:
                fragments.first_id[cell] = fragments.current_id[id_count] = id_count
                fragments.root_cell[id_count], fragments.weight[id_count] = cell, 0
                id_count += 1
            fragment = fragments.first_id[cell] = fragments.first_id[root]
            size = (
                cells.stop[block] - cells.start[block] if mask == WHOLE_BLOCK else lane_count(mask)
            )
            fragments.weight[fragments.current_id[fragment]] += size
    return id_count


@kernel
def _label_core_points(
    rows: Indices,
    cells: Cells,
    first_id: Indices,
    current_id: Indices,
    ids: Labels,
    first: int,
    last: int,
) -> None:
    for block in span(first, last):
        start = cells.start[block]
        for cell in span(cells.first_cell[block], cells.first_cell[block + 1]):
            mask, cluster = cells.masks[cell], current_id[first_id[cell]]
            if mask == WHOLE_BLOCK:
                for point in span(start, cells.stop[block]):
                    ids[np.uint32(rows[point])] = cluster
                continue
            while mask:
                ids[np.uint32(rows[np.uint32(start + first_lane(mask))])] = cluster
                mask = without_first(mask)


@kernel
def _label_places(
    places: Indices, stops: Indices, cells: Cells, first_id: Indices, current_id: Indices
) -> Labels:
    """The ids of the points at these places in the index. `stops` are the linked blocks'."""
    ids, block = np.empty_like(places), 0
    for i, place in enumerate(places):
        ids[i] = NOISE
        if place >= stops[-1]:
            continue
        if not cells.start[block] <= place < stops[block]:
            block, length = 0, len(stops)
            while length > 1:
                block += length // 2 * (stops[block + length // 2 - 1] <= place)
                length -= length // 2
        for cell in span(cells.first_cell[block], cells.first_cell[block + 1]):
            mask = cells.masks[cell]
            if mask == WHOLE_BLOCK or mask >> (place - cells.start[block]) & 1:
                ids[i] = current_id[first_id[cell]]
    return ids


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
            self.linked.labelling,
            {"clusters": self.cluster_count},
            highlight=self._still_waiting if self.fraction < 1 else None,
            detail=partial(growth.steps, self.linked.ids) if self.fraction == 1 else no_detail,
            nbytes=self.linked.current_id.nbytes,
        )

    @property
    def _points_done(self) -> int:
        return int(self.linked.cells.stop[self.linked.linked_blocks - 1])

    @property
    def _still_waiting(self) -> Pointwise:
        rows, core, done = self.linked.rows, self.linked.core, self._points_done
        return reordered(rows, lambda places: core[places] & (indices(places, len(rows)) >= done))


def no_detail(_: Work) -> list[Step]:
    return []


def link_core_points(index: BlockIndex, core: Mask, work: Work) -> Iterator[LinkedBatch]:
    """Yield the state after each batch of about equal size. The last one is complete."""
    linker = Linker(index, core, work)
    tracker = FragmentTracker(linker.cells, linker.parent)
    stops, linked_blocks = linker.cells.stop, 0
    batches = min(-(-len(core) // _POINTS_PER_BATCH), _MOST_BATCHES)
    for number in range(1, batches + 1):
        blocks = 1 + int(stops.searchsorted(np.int32(len(core) * number // batches)))
        if blocks == linked_blocks:
            continue
        linker.link(linked_blocks, blocks, 0.45 + 0.4 * number / batches, work)
        linked_blocks = blocks
        linked = LinkedSoFar(index.rows, linker.cells, core, blocks, *tracker.advance(blocks))
        yield LinkedBatch(linked, tracker.cluster_count)
