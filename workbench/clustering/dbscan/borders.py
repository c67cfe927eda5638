"""Attaches each border point to the cluster of its nearest core point."""

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys, Labels, Mask
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, broadcast, first_lane, load, maximum, minimum, select, store
from workbench.core.work import EFFORT_PER_SLICE, Work
from workbench.spatial.blocks import (
    ALL_LANES,
    EFFORT_PER_PAIR,
    MASK_BITS,
    BlockIndex,
    Blocks,
    Search,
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
from workbench.spatial.tree import LEAF


def attach_border_points(
    index: BlockIndex, core: Mask, ids: Labels, work: Work, to_lowest_id: bool = False
) -> None:
    """Give each border point the id of its nearest core point.

    `ids` is in input order. Ties go to the lowest row, so the result does not depend on any order.
    With `to_lowest_id` it takes the lowest id among its core points instead.
    """
    if not core.any():
        return
    blocks, masks = index.blocks, index.masks_of(core)
    lacks_some = np.bitwise_count(masks.view(np.uint64)) < blocks.stop - blocks.start
    leaves = np.flatnonzero(lacks_some & (blocks.child == LEAF)).astype(np.int32)
    leaves = leaves[blocks.start.take(leaves).argsort()]
    search_all(_attach, blocks, leaves, 0.95, work, masks, index.rows, ids, to_lowest_id)


@kernel
def _attach(
    blocks: Blocks,
    search: Search,
    leaves: Indices,
    core_masks: Keys,
    rows: Indices,
    ids: Labels,
    to_lowest_id: bool,
    first: int,
    last: int,
) -> int:
    best, stack, effort = np.empty((2, MASK_BITS)), search.stack, 0
    while first < last and effort < EFFORT_PER_SLICE:
        count = min(WIDTH, last - first)
        for lane in range(count):
            leaf = leaves[first + lane]
            wanted = first_bits(blocks.stop[leaf] - blocks.start[leaf]) & ~core_masks[leaf]
            put_query(blocks, leaf, wanted, search, lane)
        found = find_nearby(blocks, search, count, False)
        for lane in range(count):
            start, wanted, attached = blocks.start[search.nodes[lane]], search.masks[lane], 0
            for offset in range(0, MASK_BITS, WIDTH):
                store(best[0], offset, offset + WIDTH, blocks.squared_radius)
                store(best[1], offset, offset + WIDTH, np.inf)
            pending = push_nearby(search, found, lane) + 1
            stack[pending - 1] = search.nodes[lane]
            while pending:
                if core_masks[stack[pending - 1]] == 0:
                    pending -= 1
                    continue
                other, ours, pending = descend(blocks, start, wanted, stack, pending)
                effort += EFFORT_PER_PAIR * len(blocks.axes)
                if ours:
                    other_start, theirs = blocks.start[other], core_masks[other]
                    theirs = near_box(blocks, other_start, theirs, search.low, search.high, lane)
                    attached |= _improve(
                        blocks, start, ours, other_start, theirs, rows, ids, to_lowest_id, best
                    )
            while attached:
                offset = first_lane(attached)
                attached = without_first(attached)
                choice = int(best[1, offset])
                ids[rows[start + offset]] = choice if to_lowest_id else ids[choice]
        first += count
    return first


@inline
def _improve(
    blocks: Blocks,
    start: int,
    ours: int,
    other_start: int,
    theirs: int,
    rows: Indices,
    ids: Labels,
    to_lowest_id: bool,
    best: Floats,
) -> int:
    """Update each point's least squared distance and its row or id. Returns those that have one."""
    found, left = 0, ours
    # Among the points within the radius, only the id counts if all seem equally far.
    floor = blocks.squared_radius if to_lowest_id else 0.0
    while left:
        offset = first_lane(left) & -WIDTH
        left &= ~(ALL_LANES << offset)
        stop, rest = offset + WIDTH, theirs
        least, choices = load(best[0], offset, stop, 0.0), load(best[1], offset, stop, 0.0)
        while rest:
            other = max(other_start, 0) + first_lane(rest)
            rest = without_first(rest)
            squares = squares_between(blocks, start + offset, other)
            squares = maximum(squares, floor)
            choice = broadcast(ids[rows[other]] if to_lowest_id else rows[other])
            choices = select(squares < least, np.inf, choices)
            choices = select(squares <= least, minimum(choice, choices), choices)
            least = minimum(squares, least)
        store(best[0], offset, stop, least)
        store(best[1], offset, stop, choices)
        found |= (choices < np.inf) << offset
    return found & ours
