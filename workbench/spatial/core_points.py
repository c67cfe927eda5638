"""Tests which points have enough neighbours within a radius, for DBSCAN and outlier removal."""

import numpy as np

from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, first_lane, load, select, store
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

_BATCH = 2 * WIDTH


def find_core_points(index: BlockIndex, work: Work) -> Mask:
    """For each point in tree order, whether `min_samples` points lie within the radius."""
    core = np.full(len(index.rows), index.min_samples <= len(index.rows))
    if 1 < index.min_samples <= len(core):
        leaves = index.nodes[~index.is_dense]
        search_all(_mark, index.blocks, leaves, 0.45, work, index.min_samples, core)
    return core


@kernel
def _mark(
    blocks: Blocks,
    search: Search,
    leaves: Indices,
    min_samples: int,
    core: Mask,
    first: int,
    last: int,
) -> int:
    lacking, effort = np.empty((WIDTH, MASK_BITS)), 0
    while first < last and effort < EFFORT_PER_SLICE:
        count = 0
        # Most points have enough neighbours in their own leaf, and only the others search further.
        while first < last and count < WIDTH:
            leaf = leaves[first]
            start = blocks.start[leaf]
            for offset in range(0, MASK_BITS, WIDTH):
                store(lacking[count], offset, offset + WIDTH, min_samples)
            members = first_bits(blocks.stop[leaf] - start)
            sparse = members & ~_count(blocks, start, members, start, members, lacking[count])
            if sparse:
                put_query(blocks, leaf, sparse, search, count)
                count += 1
            first += 1
        found = find_nearby(blocks, search, count, False)
        for lane in range(count):
            start, sparse = blocks.start[search.nodes[lane]], search.masks[lane]
            pending = push_nearby(search, found, lane)
            while pending and sparse:
                other, ours, pending = descend(blocks, start, sparse, search.stack, pending)
                effort += EFFORT_PER_PAIR * len(blocks.axes)
                if ours:
                    other_start = blocks.start[other]
                    theirs = first_bits(blocks.stop[other] - other_start)
                    theirs = near_box(blocks, other_start, theirs, search.low, search.high, lane)
                    sparse &= ~_count(blocks, start, ours, other_start, theirs, lacking[lane])
            while sparse:
                core[start + first_lane(sparse)] = False
                sparse = without_first(sparse)
    return first


@inline
def _count(
    blocks: Blocks, start: int, ours: int, other_start: int, theirs: int, lacking: Floats
) -> int:
    """Take their points off the neighbours that ours lack. Returns those that now lack none."""
    satisfied = 0
    while ours:
        offset = first_lane(ours) & -WIDTH
        wanted = ours >> offset & ALL_LANES
        ours &= ~(ALL_LANES << offset)
        counts, rest = load(lacking, offset, offset + WIDTH, 0.0), theirs
        # In their own leaf, the points next to these in tree order often suffice.
        part = first_bits(_BATCH) << max(offset - WIDTH // 2, 0) if start == other_start else rest
        while rest and wanted & ~(counts <= 0.0):
            part &= rest
            rest ^= part
            while part:
                squares = squares_between(blocks, start + offset, other_start + first_lane(part))
                counts = counts - select(squares <= blocks.squared_radius, 1.0, 0.0)
                part = without_first(part)
            part = first_bits(_BATCH) << first_lane(rest | 1 << MASK_BITS - 1)
        store(lacking, offset, offset + WIDTH, counts)
        satisfied |= (counts <= 0.0) << offset
    return satisfied
