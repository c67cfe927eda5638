"""Finds the density-connected core points with union-find.

A *cell* is a set of one block's core points that are connected within that block. A dense block is
one cell. The union-find's sets are made of cells, and one pair of points within eps links two
cells. No neighbour list is ever stored.
"""

from collections import defaultdict
from itertools import starmap
from typing import NamedTuple

import numpy as np

from workbench.clustering.dbscan.contact import sets_touch
from workbench.core.arrays import Indices, Keys, Mask
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, broadcast, first_lane, minimum
from workbench.core.work import EFFORT_PER_SLICE, Work
from workbench.spatial.blocks import (
    ALL_LANES,
    EFFORT_PER_PAIR,
    MASK_BITS,
    WHOLE_BLOCK,
    BlockIndex,
    Blocks,
    Search,
    blocks_per_chunk,
    descend,
    find_nearby,
    first_bits,
    near_box,
    push_nearby,
    put_query,
    search_all,
    squares_between,
    without_first,
)
from workbench.spatial.geometry import span
from workbench.spatial.tree import LEAF
from workbench.spatial.union_find import find_root, flattened, join

_VISITS_PER_MASK = 32
_SPARE_VISITS = 256


class Cells(NamedTuple):
    start: Indices
    stop: Indices
    """The range of each block's points."""
    first_cell: Indices
    """For each block, followed by the number of cells."""
    masks: Keys
    """For each cell. It is WHOLE_BLOCK if the cell has all points of a large block."""

    def points(self, block: int, cell: int) -> Indices:
        points, mask = (
            np.arange(self.start[block], self.stop[block], dtype=np.int32),
            self.masks[cell],
        )
        return points if mask == WHOLE_BLOCK else points[mask >> np.arange(len(points)) & 1 == 1]


class _Links(NamedTuple):
    core_masks: Keys
    """For each node."""
    first_cell: Indices
    """For each block, followed by the number of cells."""
    cell_masks: Keys
    parent: Indices
    """For each cell: its parent in the union-find forest."""


class Linker:
    def __init__(self, index: BlockIndex, core: Mask, work: Work) -> None:
        """`core` must include the points of the dense blocks."""
        blocks, nodes, core_masks = index.blocks, index.nodes, index.masks_of(core)
        counts = np.zeros(len(nodes) + 1, np.int32)
        arguments = blocks, nodes, index.is_dense, core_masks, counts[1:]

        def find_cells(first: int, last: int) -> Keys:
            return _find_cells(*arguments, first, last).copy()  # This frees the unused room.

        found = work.spread(find_cells, len(nodes), 3 * blocks_per_chunk(len(nodes)))
        masks, first_cell = np.concatenate(found), counts.cumsum(dtype=np.int32)
        self.cells = Cells(blocks.start.take(nodes), blocks.stop.take(nodes), first_cell, masks)
        self.parent = np.arange(len(masks), dtype=np.int32)
        self._index, self._links = index, _Links(core_masks, first_cell, masks, self.parent)
        self._undecided: list[list[int]] = []

    def link(self, first_block: int, stop_block: int, progress: float, work: Work) -> None:
        """Link these blocks to each other and to all blocks before them."""
        blocks, nodes = self._index.blocks, self._index.nodes[first_block:stop_block]
        nodes = nodes[self._links.core_masks.take(nodes) != 0]

        def link_slice(
            blocks: Blocks, search: Search, nodes: Indices, first: int, last: int
        ) -> int:
            first, undecided = _link(blocks, search, nodes, self._links, first, last)
            self._undecided += undecided.tolist()
            return first

        search_all(link_slice, blocks, nodes, progress, work)
        if stop_block == len(self._index.nodes):
            self._link_near_misses(work)

    def _link_near_misses(self, work: Work) -> None:
        """Decide the pairs that boxes could not, with tighter bounds.

        That takes a pass over the larger block, so it meets all cells of one set at once.
        """
        blocks, cells, roots = self._index.blocks, self.cells, flattened(self.parent)
        groups = defaultdict(list)
        for small, large in (blocks.number[pair] for pair in self._undecided):
            large_cell = cells.first_cell[large]
            for cell in range(*cells.first_cell[small : small + 2]):
                if roots[cell] != roots[large_cell]:
                    groups[large_cell, roots[cell]].append((small, cell))
        pairs = list(groups)

        def touch(place: int, _: int) -> bool:
            cell = pairs[place][0]
            ours = cells.points(int(cells.first_cell.searchsorted(cell, "right")) - 1, cell)
            members = np.concatenate([ours, *starmap(cells.points, groups[pairs[place]])])
            return sets_touch(blocks.coords, members, len(ours), blocks.squared_radius, work)

        touching = np.array(work.spread(touch, len(pairs), 1), np.bool_)
        _join_pairs(self.parent, np.array(pairs, np.int32).reshape(-1, 2)[touching])


@kernel
def _join_pairs(parent: Indices, pairs: Indices) -> None:
    for pair in range(len(pairs)):
        join(parent, pairs[pair, 0], pairs[pair, 1])


@kernel
def _find_cells(
    blocks: Blocks,
    nodes: Indices,
    is_dense: Mask,
    core_masks: Keys,
    counts: Indices,
    first: int,
    last: int,
) -> Keys:
    """The cells' masks, by a breadth-first search in each leaf."""
    masks, count = np.empty(MASK_BITS * (last - first), np.int64), 0
    for block in span(first, last):
        node = nodes[block]
        start, unreached = blocks.start[node], core_masks[node]
        if is_dense[block]:
            masks[count], counts[block] = unreached, 1
            count += 1
            continue
        while unreached:
            before, frontier = unreached, 1 << first_lane(unreached)
            while frontier:
                unreached &= ~frontier
                frontier = _near_points(blocks, start, unreached, start, frontier, False)
            masks[count] = before ^ unreached
            counts[block] += 1
            count += 1
    return masks[:count]


@inline
def _near_points(
    blocks: Blocks, start: int, mask: int, other_start: int, others: int, one_suffices: bool
) -> int:
    """Narrow a mask to the points that are within the radius of any of the others."""
    near, left = 0, mask
    while left and not (near and one_suffices):
        offset = first_lane(left)
        left &= ~(ALL_LANES << offset)
        least, rest = broadcast(np.inf), others
        while rest:
            other = other_start + first_lane(rest)
            rest = without_first(rest)
            squares = squares_between(blocks, start + offset, other)
            least = minimum(squares, least)
        near |= (least <= blocks.squared_radius) << offset & mask
    return near


@kernel
def _link(
    blocks: Blocks, search: Search, nodes: Indices, links: _Links, first: int, last: int
) -> tuple[int, Indices]:
    """Returns where it stopped, and the pairs of blocks that it could not decide quickly."""
    undecided, undecided_count, effort = np.empty((0, 2), np.int32), 0, 0
    parent, first_cell = links.parent, links.first_cell
    while first < last and effort < EFFORT_PER_SLICE and undecided_count == 0:
        count = min(WIDTH, last - first)
        for lane in range(count):
            put_query(blocks, nodes[first + lane], WHOLE_BLOCK, search, lane)
        found = find_nearby(blocks, search, count, True)
        for lane in range(count):
            node = search.nodes[lane]
            for top in range(push_nearby(search, found, lane) - 1, -1, -1):
                small, large = max(node, 0), max(search.stack[top], 0)
                if links.core_masks[large] == 0:
                    continue
                # A search descends the other block, so that one should be the larger.
                if blocks.child[small] != LEAF and _size(blocks, small) > _size(blocks, large):
                    small, large = large, small
                ours, theirs = max(blocks.number[small], 0), max(blocks.number[large], 0)
                other, other_stop = first_cell[theirs], first_cell[theirs + 1]
                is_one_cell, is_undecided = other_stop == other + 1, False
                for cell in span(first_cell[ours], first_cell[ours + 1]):
                    # Another thread's join may be missed here, which costs only a needless search.
                    if is_one_cell and find_root(parent, cell) == find_root(parent, other):
                        continue
                    mask, stack = links.cell_masks[cell], search.lists[0]
                    near, visits = _search(blocks, links, small, mask, large, is_one_cell, stack)
                    effort += EFFORT_PER_PAIR * len(blocks.axes) * abs(visits)
                    is_undecided |= visits < 0
                    for each in span(other, other_stop if near else other):
                        if links.cell_masks[each] & near:
                            join(parent, cell, each)
                if is_undecided:
                    if undecided_count == 0:
                        undecided = np.empty((count * found, 2), np.int32)
                    undecided[undecided_count, 0], undecided[undecided_count, 1] = small, large
                    undecided_count += 1
        first += count
    return first, undecided[:undecided_count]


@inline
def _size(blocks: Blocks, node: int) -> int:
    return int(blocks.stop[node] - blocks.start[node])


@inline
def _search(
    blocks: Blocks,
    links: _Links,
    small: int,
    cell_mask: int,
    large: int,
    one_suffices: bool,
    stack: Indices,
) -> tuple[int, int]:
    """Search a block from one cell of another.

    Returns the core points that it reaches in one leaf, and the number of nodes that it visited.
    That number is negative if it gave up.
    """
    start, stop, visits = blocks.start[small], blocks.stop[small], 0
    allowed = _SPARE_VISITS
    while start < stop:
        mask, stack[0], pending = cell_mask & first_bits(stop - start), large, 1
        allowed += _VISITS_PER_MASK
        while pending:
            leaf, ours, pending = descend(blocks, start, mask, stack, pending)
            visits += 1
            if ours:
                other_start, theirs = blocks.start[leaf], links.core_masks[leaf]
                theirs = near_box(blocks, other_start, theirs, blocks.low, blocks.high, small)
                near = _near_points(blocks, other_start, theirs, start, ours, one_suffices)
                if near:
                    return near, visits
            if visits > allowed:
                return 0, -visits
        start += MASK_BITS
    return 0, visits
