"""Fixed-radius search in the box tree, from a whole leaf of points at a time.

A node is *dense* if it has at least `min_samples` points, and its box is so small that they are all
within the radius of each other. A *block* is a highest dense node, or a leaf that is in none. So a
block has few others within the radius, however many points there are.

A leaf has at most 64 points, so any set of them is a *mask*: an integer whose bit i stands for the
point i places after the leaf's start. Two leaves are compared in two steps: each mask is narrowed
to the points near the other leaf's box, and only those are measured against each other.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from threading import get_ident
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys, Mask
from workbench.core.jit import inline, kernel
from workbench.core.simd import (
    WIDTH,
    Lanes,
    broadcast,
    first_lane,
    lane_max,
    lane_min,
    load,
    maximum,
    minimum,
    select,
)
from workbench.core.work import Work, spread_in_slices
from workbench.spatial.geometry import (
    Axes,
    squared_distances,
    squared_distances_to_box,
    squared_gaps,
)
from workbench.spatial.points import Points
from workbench.spatial.tree import LEAF

MASK_BITS = 64
ALL_LANES = (1 << WIDTH) - 1
EFFORT_PER_PAIR = 128
"""For each axis, about what it takes to compare two leaves."""
ABOVE_BLOCKS = -1
WHOLE_BLOCK = -1
"""The mask with all bits set, which also serves for a node that has more points than bits."""

_CLOSE = 1 / 16
"""The share of the squared radius up to which a block is searched before the others."""


class Blocks(NamedTuple):
    """The part of the tree that the kernels need."""

    axes: Axes
    squared_radius: float
    coords: Floats
    start: Indices
    stop: Indices
    child: Indices
    low: Floats
    high: Floats
    number: Indices
    """For each node: its place among the blocks, or ABOVE_BLOCKS if it is none."""


class BlockIndex(NamedTuple):
    blocks: Blocks
    rows: Indices
    """The input row of each point in tree order."""
    nodes: Indices
    """The blocks, in the order of their points."""
    is_dense: Mask
    """For each block."""
    min_samples: int

    def masks_of(self, chosen: Mask) -> Keys:
        """For each leaf, the mask of its chosen points. It is WHOLE_BLOCK for other nodes."""
        words = np.zeros(len(chosen) // MASK_BITS + 2, "<i8")
        packed = np.packbits(chosen, bitorder="little")
        words.view(np.uint8)[: len(packed)] = packed
        return _cut_masks(self.blocks.start, self.blocks.stop, self.blocks.child, words)


class Search(NamedTuple):
    """Scratch space for a *packet*: up to eight queries that share one traversal of the tree."""

    nodes: Indices
    """For each query: the node that holds its points."""
    masks: Keys
    """For each query: those points."""
    low: Floats
    high: Floats
    """(8, D): the box around them."""
    lanes: Floats
    """(2 D + 1, 8): those boxes with a SIMD lane for each query, and where its search ends."""
    lists: Indices
    """Rows for the traversal's queue, the blocks that it finds, and the queries near each."""
    stack: Indices
    """The nodes that are still to be searched for one query."""


def index_blocks(points: Points, radius: float, min_samples: int, work: Work) -> BlockIndex:
    tree, squared_radius = points.tree(work), radius * radius
    work.report(0.25)
    structure = tree.start, tree.stop, tree.child, tree.low, tree.high
    number = np.full(len(tree.child), ABOVE_BLOCKS, np.int32)
    nodes, stack = np.empty_like(number), np.zeros(tree.depth, np.int32)
    is_dense = np.empty(len(nodes), np.bool_)
    count = _choose(*structure, squared_radius, min_samples, stack, number, nodes, is_dense)
    blocks = Blocks(tree.axes, squared_radius, tree.coords, *structure, number)
    return BlockIndex(blocks, tree.rows, nodes[:count], is_dense[:count], min_samples)


def blocks_per_chunk(count: int) -> int:
    """Enough chunks to keep the threads busy, and no more, since each costs a call."""
    return min(max(count // 12, 8 * WIDTH), 1 << 10)


@kernel
def _choose(
    start: Indices,
    stop: Indices,
    child: Indices,
    low: Floats,
    high: Floats,
    squared_radius: float,
    min_samples: int,
    stack: Indices,
    number: Indices,
    nodes: Indices,
    is_dense: Mask,
) -> int:
    count, pending = 0, 1
    while pending:
        pending -= 1
        node, diagonal = stack[pending], 0.0
        for axis in range(low.shape[1]):
            diagonal += (high[node, axis] - low[node, axis]) ** 2
        is_dense[count] = (diagonal <= squared_radius) & (stop[node] - start[node] >= min_samples)
        if is_dense[count] or child[node] == LEAF:
            nodes[count], number[node] = node, count
            count += 1
        else:
            stack[pending], stack[pending + 1] = child[node] + 1, child[node]
            pending += 2
    return count


@kernel
def _cut_masks(start: Indices, stop: Indices, child: Indices, words: Keys) -> Keys:
    masks = np.empty(len(child), np.int64)
    for node in range(len(child)):
        word, shift = start[node] // MASK_BITS, start[node] % MASK_BITS
        lower = words[word] >> shift & first_bits(MASK_BITS - shift)
        bits = lower | words[word + 1] << 1 << MASK_BITS - 1 - shift
        masks[node] = (
            bits & first_bits(stop[node] - start[node]) if child[node] == LEAF else WHOLE_BLOCK
        )
    return masks


@inline
def first_bits(count: int) -> int:
    """The mask of the first `count` points, which must be at least one."""
    return ~(-2 << min(count, MASK_BITS) - 1)


@inline
def without_first(mask: int) -> int:
    """It is unsigned, since the compiler assumes that a signed subtraction does not overflow."""
    return mask & np.int64(np.uint64(mask) - np.uint64(1))  # type: ignore[return-value]


@inline
def squares_between(blocks: Blocks, start: int, other: int) -> Lanes:
    """The squared distances from the eight points from `start` on to one other."""
    coords = blocks.coords
    return squared_distances(blocks.axes, coords, start, start + WIDTH, coords, max(other, 0))


@inline
def near_box(blocks: Blocks, start: int, mask: int, low: Floats, high: Floats, box: int) -> int:
    """Narrow a mask to the points that are within the radius of one of the boxes."""
    near, rest = 0, mask
    while rest:
        offset = first_lane(rest)
        rest &= ~(ALL_LANES << offset)
        point = start + offset
        squares = squared_distances_to_box(
            blocks.axes, blocks.coords, point, point + WIDTH, low, high, box
        )
        near |= (squares <= blocks.squared_radius) << offset
    return near & mask


@inline
def descend(
    blocks: Blocks, start: int, mask: int, stack: Indices, pending: int
) -> tuple[int, int, int]:
    """Take a node off the stack, and push its children if any of these points is near it.

    Returns the node, the points that are near it if it is a leaf, and the new `pending`.
    """
    top = max(pending - 1, 0)
    node = max(stack[top], 0)
    near, left = near_box(blocks, start, mask, blocks.low, blocks.high, node), blocks.child[node]
    if left == LEAF or near == 0:
        return node, near, top
    stack[top], stack[top + 1] = left, left + 1
    return node, 0, top + 2


def new_search(blocks: Blocks) -> Search:
    dimensions, lists = len(blocks.axes), np.empty((4, len(blocks.child) + 2), np.int32)
    queries = np.empty(WIDTH, np.int32), np.empty(WIDTH, np.int64)
    low, high = np.empty((2, WIDTH, dimensions))
    return Search(*queries, low, high, np.zeros((2 * dimensions + 1, WIDTH)), lists[:3], lists[3])


def search_all(
    search_nodes: Callable[..., int],
    blocks: Blocks,
    nodes: Indices,
    progress: float,
    work: Work,
    *arguments: object,
) -> None:
    """Spread `search_nodes(blocks, search, nodes, *arguments, first, last)` in slices."""
    searches: defaultdict[int, Search] = defaultdict(partial(new_search, blocks))

    def search_slice(first: int, last: int) -> int:
        return search_nodes(blocks, searches[get_ident()], nodes, *arguments, first, last)

    spread_in_slices(work, progress, search_slice, len(nodes), blocks_per_chunk(len(nodes)))


@inline
def put_query(blocks: Blocks, node: int, mask: int, search: Search, lane: int) -> None:
    """The node must be a leaf, unless the mask is WHOLE_BLOCK."""
    search.nodes[lane], search.masks[lane], start = node, mask, blocks.start[node]
    for axis in range(len(blocks.axes)):
        low, high = blocks.low[node, axis], blocks.high[node, axis]
        if mask != WHOLE_BLOCK:
            least, most, rest = broadcast(high), broadcast(low), mask
            while rest:
                offset = first_lane(rest)
                places = load(blocks.coords[axis], start + offset, start + offset + WIDTH, 0.0)
                least = minimum(select(rest >> offset, places, high), least)
                most = maximum(select(rest >> offset, places, low), most)
                rest &= ~(ALL_LANES << offset)
            low, high = lane_min(least), lane_max(most)
        search.low[lane, axis] = search.lanes[2 * axis, lane] = low
        search.high[lane, axis] = search.lanes[2 * axis + 1, lane] = high
    search.lanes[2 * len(blocks.axes), lane] = start


@inline
def find_nearby(blocks: Blocks, search: Search, query_count: int, only_earlier: bool) -> int:
    """List the blocks within the radius of any query, and count them.

    The traversal is breadth-first, which needs no branches.
    """
    queue, found, lanes = search.lists[0], search.lists[1], search.lists[2]
    ends = load(search.lanes[2 * len(blocks.axes)], 0, WIDTH if only_earlier else 0, np.inf)
    ends = select((1 << query_count) - 1, ends, 0.0)
    queue[0], done, queued, count = 0, 0, 1, 0
    while done < queued:
        node = max(queue[done], 0)
        total = squared_gaps(blocks.axes, search.lanes, blocks.low, blocks.high, node)
        near = (total <= blocks.squared_radius) & (broadcast(blocks.start[node]) < ends)
        close = near & (total <= _CLOSE * blocks.squared_radius)
        is_block = blocks.number[node] != ABOVE_BLOCKS
        queue[queued], queue[queued + 1] = blocks.child[node], blocks.child[node] + 1
        found[count], lanes[count] = node, near ^ close | close << WIDTH
        queued += 2 * ((near != 0) & (not is_block))
        count += (near != 0) & is_block
        done += 1
    return count


@inline
def push_nearby(search: Search, found_count: int, lane: int) -> int:
    """Stack the other blocks that were found near one query, with the close ones on top."""
    found, lanes, pending, own = search.lists[1], search.lists[2], 0, search.nodes[lane]
    for bit in range(lane, 2 * WIDTH, WIDTH):
        for i in range(found_count):
            search.stack[pending] = found[i]
            pending += lanes[i] >> bit & (found[i] != own)
    return pending
