"""k-NN distances for all points of a tree, by packet traversal.

A *packet* is eight queries from one leaf, one in each SIMD lane. They need mostly the same points,
so no lane takes a branch of its own. The packets of a leaf, at most eight, share one traversal of
the tree, in which each has a lane for its box.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from threading import get_ident
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys
from workbench.core.jit import inline, kernel
from workbench.core.simd import (
    WIDTH,
    Lanes,
    aligned_zeros,
    broadcast,
    first_lane,
    lane_count,
    lane_max,
    lane_min,
    load,
    maximum,
    minimum,
    sqrt,
    store,
)
from workbench.core.work import EFFORT_PER_SLICE, Work, spread_in_slices
from workbench.spatial.blocks import blocks_per_chunk, first_bits, without_first
from workbench.spatial.geometry import (
    squared_distances,
    squared_distances_to_box,
    squared_gap,
    squared_gaps,
)
from workbench.spatial.neighbors import NO_LEAF, push_children
from workbench.spatial.ordering import in_input_order
from workbench.spatial.tree import LEAF, LEAF_SIZE, BoxTree, leaves_in_order

MAX_NEIGHBORS = 1000
"""The time per point grows with the square of k, to about 0.2 ms at this limit."""


class Packets(NamedTuple):
    """Scratch space for the queries of one leaf. Packet i has the places from 8 i to 8 i + 7."""

    members: Indices
    """The point at each place."""
    coords: Floats
    """(D, 64): their coordinates."""
    low: Floats
    high: Floats
    """(8, D): the box around each packet."""
    boxes: Floats
    """(2 D, 8): the same, with a SIMD lane for each packet."""
    reach: Floats
    """For each packet: the squared distance from which on no point is of use to it."""
    stack: Indices
    gaps: Floats
    """The nodes that are still to be searched, and the room that `push_children` needs."""
    candidates: Floats
    """The squared distances from a packet to each point of a leaf. A last row is infinite."""


class Met(NamedTuple):
    """For each packet, the points that may be among its nearest. Without rows, none are listed."""

    counts: Keys
    blocks: Keys
    """(8, room, 2): the first point of a leaf, and a mask of its points."""


class LeafSearch:
    """Spreads a search over the leaves of a tree, with scratch space for each thread."""

    def __init__(self, tree: BoxTree) -> None:
        self._tree, self.leaves = tree, leaves_in_order(tree)
        self._packets: defaultdict[int, Packets] = defaultdict(partial(_new_packets, tree))

    def spread(
        self, search: Callable[..., int], progress: float, work: Work, *arguments: object
    ) -> None:
        """Call `search(tree, leaves, packets, *arguments, first, last)` in slices."""
        tree, leaves = self._tree, self.leaves

        def search_slice(first: int, last: int) -> int:
            return search(tree, leaves, self._packets[get_ident()], *arguments, first, last)

        spread_in_slices(work, progress, search_slice, len(leaves), blocks_per_chunk(len(leaves)))


def _new_packets(tree: BoxTree) -> Packets:
    dimensions, levels = len(tree.axes), tree.depth + 1
    candidates = aligned_zeros(LEAF_SIZE + 1, WIDTH)
    candidates[-1] = np.inf
    return Packets(
        np.empty(LEAF_SIZE, np.int32),
        aligned_zeros(dimensions, LEAF_SIZE),
        np.zeros((WIDTH, dimensions)),
        np.zeros((WIDTH, dimensions)),
        aligned_zeros(2 * dimensions, WIDTH),
        np.zeros(WIDTH),
        np.empty(levels, np.int32),
        np.empty(levels),
        candidates,
    )


@inline
def fill_packets(tree: BoxTree, start: int, mask: int, packets: Packets) -> int:
    """Make packets of the points in a mask, and count them. The last point fills spare lanes."""
    packet_count, point = (lane_count(mask) + WIDTH - 1) // WIDTH, 0
    for place in range(packet_count * WIDTH):
        point = packets.members[place] = max(start, 0) + first_lane(mask) if mask else point
        mask = without_first(mask)
        for axis in range(len(tree.axes)):
            packets.coords[axis, place] = tree.coords[axis, point]
    store(packets.reach, 0, WIDTH, 0.0)
    for packet in range(packet_count):
        for axis in range(len(tree.axes)):
            places = load(packets.coords[axis], packet * WIDTH, packet * WIDTH + WIDTH, 0.0)
            packets.low[packet, axis] = packets.boxes[2 * axis, packet] = lane_min(places)
            packets.high[packet, axis] = packets.boxes[2 * axis + 1, packet] = lane_max(places)
    return packet_count


@inline
def push_siblings(tree: BoxTree, leaf: int, packets: Packets) -> int:
    """Stack and count the siblings of the leaf and of its ancestors that are within reach.

    They make up the rest of the tree, and the nearer ones mostly come on top.
    """
    reach, node, pending = lane_max(load(packets.reach, 0, WIDTH, 0.0)), 0, 0
    while node != leaf:
        left = max(tree.child[node], 0)
        is_right = tree.start[leaf] >= tree.stop[left]
        sibling, node = max(left + 1 - is_right, 0), left + is_right
        if squared_gap(tree.axes, tree.low, tree.high, max(leaf, 0), sibling) < reach:
            packets.stack[pending] = sibling
            pending += 1
    return pending


@inline
def packets_to_box(tree: BoxTree, packets: Packets, node: int) -> Lanes:
    """The squared distance from each packet's box to the node's."""
    return squared_gaps(tree.axes, packets.boxes, tree.low, tree.high, node)


@inline
def squares_to_box(tree: BoxTree, packets: Packets, packet: int, node: int) -> Lanes:
    place = packet * WIDTH
    return squared_distances_to_box(
        tree.axes, packets.coords, place, place + WIDTH, tree.low, tree.high, node
    )


@inline
def squares_to_point(tree: BoxTree, packets: Packets, packet: int, point: int) -> Lanes:
    place = packet * WIDTH
    return squared_distances(
        tree.axes, packets.coords, place, place + WIDTH, tree.coords, max(point, 0)
    )


@inline
def squares_to_packet(tree: BoxTree, start: int, packets: Packets, packet: int) -> Lanes:
    """The squared distances from the tree's next eight points to the packet's box."""
    return squared_distances_to_box(
        tree.axes, tree.coords, start, start + WIDTH, packets.low, packets.high, packet
    )


@inline
def push_nearest_last(tree: BoxTree, node: int, packets: Packets, wanted: int, top: int) -> None:
    """Stack the node's children, as the first of the wanted packets sees them."""
    middle = first_lane(wanted) * WIDTH + WIDTH // 2
    push_children(tree, node, packets.coords, middle, packets.stack, packets.gaps, max(top, 0))


def squared_core_distances(tree: BoxTree, k: int, progress: float, work: Work) -> Floats:
    """The squared distance to the k-th nearest point, counting the point itself, in tree order."""
    return _search_all(tree, k, False, progress, work) if k > 1 else np.zeros(len(tree.rows))


def mean_distances(tree: BoxTree, k: int, work: Work) -> Floats:
    """The mean distance to the `k` nearest other points, which must exist, in input order."""
    return in_input_order(tree.rows, _search_all(tree, k + 1, True, work.progress, work), work)


def _search_all(tree: BoxTree, k: int, is_mean: bool, progress: float, work: Work) -> Floats:
    found = np.empty(len(tree.rows))
    LeafSearch(tree).spread(_search_leaves, progress, work, k, is_mean, found)
    return found


@kernel
def _search_leaves(
    tree: BoxTree,
    leaves: Indices,
    packets: Packets,
    k: int,
    is_mean: bool,
    found: Floats,
    first: int,
    last: int,
) -> int:
    nearest, effort = np.empty((WIDTH, k, WIDTH)), 0
    met = Met(np.empty(0, np.int64), np.empty((0, 0, 2), np.int64))
    while first < last and effort < EFFORT_PER_SLICE:
        leaf = leaves[first]
        start, stop = tree.start[leaf], tree.stop[leaf]
        effort += find_nearest(tree, leaf, start, stop, packets, nearest, met)
        for packet in range((stop - start + WIDTH - 1) // WIDTH):
            values = load(nearest[packet, k - 1], 0, WIDTH, 0.0)
            if is_mean:
                values = broadcast(0.0)
                for rank in range(1, k):
                    values += sqrt(load(nearest[packet, rank], 0, WIDTH, 0.0))
                values = values / (k - 1)
            store(found, start + packet * WIDTH, stop, values)
        first += 1
    return first


@inline
def find_nearest(
    tree: BoxTree,
    leaf: int,
    first: int,
    last: int,
    packets: Packets,
    nearest: Floats,
    met: Met,
) -> int:
    """Fill `nearest`, by packet, rank and lane, with squared distances from these points of a leaf.

    The search starts at that leaf, or at the root if it is NO_LEAF. Returns the effort.
    """
    k, stack, reach = nearest.shape[1], packets.stack, packets.reach
    for packet in range(fill_packets(tree, first, first_bits(last - first), packets)):
        reach[packet] = np.inf
        if len(met.counts):
            met.counts[packet] = 0
        for rank in range(k):
            store(nearest[packet, rank], 0, WIDTH, np.inf)
    # The leaf itself comes twice. The points around a packet go first, and rule out most others.
    stack[0] = stack[1] = max(leaf, 0)
    is_first, effort = leaf != NO_LEAF, 0
    pending = 1 + is_first
    while pending:
        pending -= 1
        node = max(stack[max(pending, 0)], 0)
        wanted = packets_to_box(tree, packets, node) < load(reach, 0, WIDTH, 0.0)
        effort += 8 * len(tree.axes)
        if wanted and tree.child[node] != LEAF:
            push_nearest_last(tree, node, packets, wanted, pending)
            pending += 2
            continue
        start, size = tree.start[node], tree.stop[node] - tree.start[node]
        while wanted:
            packet, mask = first_lane(wanted) & WIDTH - 1, first_bits(size)
            wanted &= wanted - 1
            limits = load(nearest[packet, max(k - 1, 0)], 0, WIDTH, 0.0)
            if node == leaf:
                offset = min(first - start + packet * WIDTH - k // 2, size - WIDTH - k)
                around = first_bits(WIDTH + k) << max(offset, 0)
                mask &= around if is_first else ~around
            elif not squares_to_box(tree, packets, packet, node) < limits:
                continue
            if not is_first:
                mask &= _within_reach(tree, start, size, packets, packet)
            mask = _improve(tree, start, mask, packets, packet, nearest[packet])
            effort += 2 * size * len(tree.axes) + 2 * lane_count(mask) * k
            if len(met.counts):
                count = met.counts[packet]
                met.blocks[packet, count, 0], met.blocks[packet, count, 1] = start, mask
                met.counts[packet] += mask != 0
        if node == leaf and not is_first:
            pending = push_siblings(tree, leaf, packets)
        is_first = False
    return effort


@inline
def _within_reach(tree: BoxTree, start: int, size: int, packets: Packets, packet: int) -> int:
    mask = 0
    for offset in range(0, size, WIDTH):
        squares = squares_to_packet(tree, start + offset, packets, packet)
        mask |= (squares < packets.reach[packet]) << offset
    return mask


@inline
def _improve(
    tree: BoxTree, start: int, mask: int, packets: Packets, packet: int, nearest: Floats
) -> int:
    """Offer the points in a mask to a packet's lists. Returns those that were near enough."""
    candidates, useful = packets.candidates, 0
    limits = load(nearest[max(len(nearest) - 1, 0)], 0, WIDTH, 0.0)
    while mask:
        offset, mask = first_lane(mask), without_first(mask)
        squares = squares_to_point(tree, packets, packet, start + offset)
        store(candidates[offset], 0, WIDTH, squares)
        useful |= ((squares < limits) != 0) << offset
    rest = useful
    while rest:
        one, rest = load(candidates[first_lane(rest)], 0, WIDTH, 0.0), without_first(rest)
        other = load(candidates[first_lane(rest) if rest else LEAF_SIZE], 0, WIDTH, 0.0)
        rest = without_first(rest)
        limits = _insert(nearest, minimum(one, other), maximum(one, other))
    packets.reach[packet] = lane_max(limits)
    return useful


@inline
def _insert(nearest: Floats, lower: Lanes, higher: Lanes) -> Lanes:
    """Insert two values into each lane's sorted list, and return the lists' last values."""
    kept = before = earlier = broadcast(0.0)
    for rank in range(len(nearest)):
        held = load(nearest[rank], 0, WIDTH, 0.0)
        kept = minimum(minimum(held, maximum(before, lower)), maximum(earlier, higher))
        store(nearest[rank], 0, WIDTH, kept)
        earlier, before = before, held
    return kept
