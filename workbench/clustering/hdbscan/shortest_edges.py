"""Finds each connected component's shortest edge to another, for a round of Borůvka's algorithm.

Lengths are squared mutual reachability distances, and points are in tree order. A list of edges is
an (E, 3) array: the point whose edge it is, the other point, and the length.
"""

from threading import Lock
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices
from workbench.core.jit import inline, kernel
from workbench.core.simd import (
    WIDTH,
    broadcast,
    first_lane,
    lane_count,
    lane_max,
    lane_min,
    load,
    maximum,
    minimum,
    select,
    store,
)
from workbench.core.work import EFFORT_PER_SLICE, Work
from workbench.spatial.blocks import ALL_LANES, without_first
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS, filled
from workbench.spatial.packet_search import (
    LeafSearch,
    Packets,
    fill_packets,
    packets_to_box,
    push_nearest_last,
    push_siblings,
    squares_to_box,
    squares_to_packet,
    squares_to_point,
)
from workbench.spatial.tree import LEAF, LEAF_SIZE, LEAVES_PER_PASS, BoxTree

NONE = -1

_MIXED = -1
_SLOTS = 1 << 8
_POINTS_PER_GUESS = 1 << 14
_EDGES_PER_CALL = 1 << 20
_GUESSES = 6
"""So many points on each side in tree order are tried before any search."""
_BOUND, _LIMIT, _COMPONENT, _PARTNER, _SHARED, _LEAF_LIMIT = range(6)
"""Rows of `lanes`. Four go by place in the packets, one by packet and one by point of the leaf."""


class _State(NamedTuple):
    """The first three have an entry for each point, and the others for each node of the tree."""

    core: Floats
    component: Floats
    """They are whole numbers, in the type that SIMD lanes hold. A vector of spare ones follows."""
    bound: Floats
    """A lower bound on its edges to other components. Components only grow, so it stays valid."""
    least_core: Floats
    shared_component: Floats
    """The component of all its points, or _MIXED."""


class ShortestEdges(NamedTuple):
    """One entry for each component."""

    lengths: Floats
    ends: Indices
    """(C, 2): its own point, or NONE if it has no edge, and the other point."""
    others: Indices
    """The component of the other point."""


class EdgeSearch:
    """At first each point is a component. No edge of a point counts as shorter than its bound."""

    def __init__(self, tree: BoxTree, core: Floats, bounds: Floats, work: Work) -> None:
        self._tree, self._search, self._work = tree, LeafSearch(tree), work
        work.check()
        components = np.empty(len(core) + WIDTH)
        for start, stop in work.in_turn(len(components), POINTS_PER_PASS):
            components[start:stop] = np.arange(start, stop)
        self._state = _State(core, components, bounds, *np.empty((2, len(tree.child))))
        self._lock = Lock()
        self._known: list[Floats] = []
        """Edges from earlier searches. Those that still leave a component limit the next one."""

    def find(self, new_index: Indices, limits: Floats, progress: float) -> ShortestEdges:
        """Renumber the components, and find the shortest edge of each that is under its limit.

        An empty `new_index` changes nothing. The limits become the lengths.
        """
        tree, state, work, leaves = self._tree, self._state, self._work, self._search.leaves
        work.spread(_describe_leaves, len(leaves), LEAVES_PER_PASS, tree, leaves, state, new_index)
        _describe_branches(tree.child, state)
        ends = filled((len(limits), 2), np.int32(NONE), work)
        shortest = ShortestEdges(limits, ends, np.empty(len(limits), np.int32))
        known = self._note_all(self._known, shortest)
        if len(limits) * LEAF_SIZE > len(state.core):  # Most points are then near another one.
            work.spread(self._note_guesses, len(state.core), _POINTS_PER_GUESS, shortest)
        found: dict[int, Floats] = {}

        def find_slice(_: BoxTree, leaves: Indices, packets: Packets, first: int, last: int) -> int:
            stop, edges = _find(tree, leaves, packets, state, limits, first, last)
            found[first] = edges.copy()  # This frees the unused room.
            return stop

        self._search.spread(find_slice, progress, work)
        self._known = self._note_all([*known, *map(found.pop, sorted(found))], shortest)
        return shortest

    def _note_all(self, lists: list[Floats], shortest: ShortestEdges) -> list[Floats]:
        """A few edges are noted in one call, and many list by list, to stay quick to cancel."""
        if 0 < sum(map(len, lists)) < _EDGES_PER_CALL:
            lists = [np.concatenate(lists)]
        kept = []
        for edges in lists:
            self._work.check()
            kept.append(_note(edges, self._state.component, shortest).copy())
        return kept

    def _note_guesses(self, shortest: ShortestEdges, first: int, last: int) -> None:
        edges = _guess(self._tree, self._state, first, last)
        with self._lock:
            _note(edges, self._state.component, shortest)


@kernel
def _describe_leaves(
    tree: BoxTree, leaves: Indices, state: _State, new_index: Indices, first: int, last: int
) -> None:
    components, shared = state.component, state.shared_component
    for leaf in leaves[first:last]:
        start, stop = tree.start[leaf], tree.stop[leaf]
        if len(new_index) == 0:
            least = broadcast(np.inf)
            for point in range(start, stop, WIDTH):
                least = minimum(load(state.core, point, stop, np.inf), least)
            state.least_core[leaf], shared[leaf] = lane_min(least), _MIXED
            continue
        component, differences = new_index[np.uint32(components[start])], 0
        if shared[leaf] == _MIXED:
            for point in span(start, stop):
                components[point] = each = new_index[np.uint32(components[point])]
                differences |= each ^ component
        else:
            for point in span(start, stop):
                components[point] = component
        shared[leaf] = _MIXED if differences else component


@kernel
def _describe_branches(child: Indices, state: _State) -> None:
    least_core, shared = state.least_core, state.shared_component
    for node in range(len(child) - 1, -1, -1):
        left = child[node]
        if left != LEAF:
            least_core[node] = min(least_core[left], least_core[left + 1])
            shared[node] = shared[left] if shared[left] == shared[left + 1] else _MIXED


@kernel
def _guess(tree: BoxTree, state: _State, first: int, last: int) -> Floats:
    """List each point's best edge to the points just before and after it in tree order."""
    edges, count, best = np.empty((last - first + WIDTH, 3)), 0, np.empty((2, WIDTH))
    for point in range(max(first, _GUESSES), min(last, len(state.core) - _GUESSES - WIDTH), WIDTH):
        components = load(state.component, point, point + WIDTH, 0.0)
        shortest, shifts = broadcast(np.inf), broadcast(0.0)
        for shift in range(-_GUESSES, _GUESSES + 1):
            other, squares = point + shift, broadcast(0.0)
            for axis in range(len(tree.axes)):
                offsets = load(tree.coords[axis], point, point + WIDTH, 0.0)
                offsets = offsets - load(tree.coords[axis], other, other + WIDTH, 0.0)
                squares += offsets * offsets
            lengths = maximum(squares, load(state.core, other, other + WIDTH, 0.0))
            is_own = load(state.component, other, other + WIDTH, 0.0) == components
            lengths = select(is_own, np.inf, lengths)
            shifts = select(lengths < shortest, shift, shifts)
            shortest = minimum(lengths, shortest)
        store(best[0], 0, WIDTH, shifts + point)
        lengths = maximum(shortest, load(state.bound, point, point + WIDTH, 0.0))
        store(best[1], 0, WIDTH, lengths)
        # Most lanes share the first one's component, and only their shortest edge is of use.
        is_first = components == components[0]
        least = lane_min(select(is_first, lengths, np.inf))
        wanted = (lengths < select(is_first, 0.0, np.inf)) | (lengths == least) & (lengths < np.inf)
        while wanted:
            lane = first_lane(wanted)
            wanted &= wanted - 1
            edges[count, 0], edges[count, 1] = point + lane, best[0, lane] + lane
            edges[count, 2] = best[1, lane]
            count += 1
    return edges[:count]


@kernel
def _note(edges: Floats, components: Floats, shortest: ShortestEdges) -> Floats:
    """Record these edges where they are the shortest so far. Returns those between components."""
    count = 0
    for edge in range(len(edges)):
        point, partner = np.uint32(edges[edge, 0]), np.uint32(edges[edge, 1])
        own, other = np.uint32(components[point]), np.uint32(components[partner])
        if own == other:
            continue
        length = edges[edge, 2]
        edges[count, 0], edges[count, 1], edges[count, 2] = point, partner, length
        count += 1
        # The lower point wins a tie, so the order in which threads come here does not matter.
        least = shortest.lengths[own]
        if (length < least) | (length == least) & (point < shortest.ends[own, 0]):
            shortest.lengths[own], shortest.others[own] = length, other
            shortest.ends[own, 0], shortest.ends[own, 1] = point, partner
    return edges[:count]


@kernel
def _find(
    tree: BoxTree,
    leaves: Indices,
    packets: Packets,
    state: _State,
    limits: Floats,
    first: int,
    last: int,
) -> tuple[int, Floats]:
    """List edges, and raise the lower bounds, until no component can have a shorter edge."""
    edges, edge_count = np.empty((LEAF_SIZE * (last - first), 3)), 0
    lanes, members, effort = np.empty((6, LEAF_SIZE)), packets.members, 0
    # An edge that is found lowers its component's limit for this call only. If threads shared the
    # limits, the choice among equally short edges would depend on timing.
    recent = np.empty((_SLOTS, 2))
    for slot in range(_SLOTS):
        recent[slot, 0] = NONE
    while first < last and effort < EFFORT_PER_SLICE:
        leaf = leaves[first]
        first += 1
        mask = _below_limits(tree, leaf, state, limits, recent, lanes[_LEAF_LIMIT])
        if mask == 0:
            continue
        _pack(tree, tree.start[leaf], mask, state, packets, lanes)
        effort += _search(tree, leaf, state, packets, lanes)
        for place in range(lane_count(mask)):
            point, length = max(members[place], 0), lanes[_LIMIT, place]
            state.bound[point] = length
            if lanes[_PARTNER, place] != NONE:
                edges[edge_count, 0], edges[edge_count, 1] = point, lanes[_PARTNER, place]
                edges[edge_count, 2], component = length, lanes[_COMPONENT, place]
                edge_count += 1
                slot = int(component) & _SLOTS - 1
                recent[slot, 1] = min(length, _limit(limits, recent, component))
                recent[slot, 0] = component
    return first, edges[:edge_count]


@inline
def _limit(limits: Floats, recent: Floats, component: float) -> float:
    """Each slot of `recent` holds a component and its lowered limit."""
    slot = int(component) & _SLOTS - 1
    lowered, limit = recent[slot, 1], limits[np.uint32(component)]
    return min(lowered if recent[slot, 0] == component else np.inf, limit)


@inline
def _below_limits(
    tree: BoxTree, leaf: int, state: _State, limits: Floats, recent: Floats, own_limits: Floats
) -> int:
    """Fill in each point's limit. Returns the mask of the points that may have a shorter edge."""
    start, stop, mask = max(tree.start[leaf], 0), tree.stop[leaf], 0
    if state.shared_component[leaf] == _MIXED:
        for point in range(start, stop):
            limit = own_limits[point - start] = _limit(limits, recent, state.component[point])
            mask |= (state.bound[point] < limit) << point - start
        return mask
    limit = _limit(limits, recent, state.shared_component[leaf])
    for offset in range(0, stop - start, WIDTH):
        store(own_limits, offset, offset + WIDTH, limit)
        mask |= (load(state.bound, start + offset, stop, np.inf) < limit) << offset
    return mask


@inline
def _pack(
    tree: BoxTree, start: int, mask: int, state: _State, packets: Packets, lanes: Floats
) -> None:
    packet_count = fill_packets(tree, start, mask, packets)
    for place in range(packet_count * WIDTH):
        point = np.uint32(packets.members[place])
        lanes[_LIMIT, place] = lanes[_LEAF_LIMIT, np.uint32(point - start)]
        lanes[_BOUND, place], lanes[_COMPONENT, place] = state.bound[point], state.component[point]
    for packet in range(packet_count):
        place, stop = packet * WIDTH, packet * WIDTH + WIDTH
        store(lanes[_PARTNER], place, stop, NONE)
        first = lanes[_COMPONENT, place]
        is_uniform = (load(lanes[_COMPONENT], place, stop, 0.0) == first) == ALL_LANES
        lanes[_SHARED, packet] = first if is_uniform else np.inf
        packets.reach[packet] = lane_max(load(lanes[_LIMIT], place, stop, 0.0))


@inline
def _search(tree: BoxTree, leaf: int, state: _State, packets: Packets, lanes: Floats) -> int:
    """Lower each lane's limit to its shortest edge, and note its other end. Returns the effort."""
    packets.stack[0], pending, effort = leaf, 1, 0
    while pending:
        pending -= 1
        node = max(packets.stack[max(pending, 0)], 0)
        least = maximum(packets_to_box(tree, packets, node), state.least_core[node])
        wanted = least < load(packets.reach, 0, WIDTH, 0.0)
        wanted &= ~(load(lanes[_SHARED], 0, WIDTH, 0.0) == state.shared_component[node])
        effort += 8 * len(tree.axes)
        if wanted and tree.child[node] != LEAF:
            push_nearest_last(tree, node, packets, wanted, pending)
            pending += 2
            continue
        while wanted:
            _scan(tree, node, state, packets, first_lane(wanted) & WIDTH - 1, lanes)
            wanted &= wanted - 1
            effort += LEAF_SIZE * len(tree.axes)
        if node == leaf:
            pending = push_siblings(tree, leaf, packets)
    return effort


@inline
def _scan(
    tree: BoxTree, leaf: int, state: _State, packets: Packets, packet: int, lanes: Floats
) -> None:
    """Try the edges from a packet to a leaf's points."""
    place, end = packet * WIDTH, packet * WIDTH + WIDTH
    bounds, limits = load(lanes[_BOUND], place, end, 0.0), load(lanes[_LIMIT], place, end, 0.0)
    components = load(lanes[_COMPONENT], place, end, 0.0)
    least = maximum(squares_to_box(tree, packets, packet, leaf), state.least_core[leaf])
    least = select(components == state.shared_component[leaf], np.inf, maximum(least, bounds))
    if not least < limits:
        return
    reach, near = lane_max(select(least < limits, limits, 0.0)), 0
    start, stop = max(tree.start[leaf], 0), tree.stop[leaf]
    for point in range(start, stop, WIDTH):
        least = squares_to_packet(tree, point, packets, packet)
        least = maximum(least, load(state.core, point, stop, np.inf))
        is_own = load(state.component, point, point + WIDTH, 0.0) == lanes[_SHARED, packet]
        near |= (select(is_own, np.inf, least) < reach) << point - start
    partners = load(lanes[_PARTNER], place, end, 0.0)
    while near:
        point = start + first_lane(near)
        near = without_first(near)
        # No real edge is shorter than the lower bound, which includes the point's core distance.
        least = select(components == state.component[point], np.inf, bounds)
        lengths = squares_to_point(tree, packets, packet, point)
        lengths = maximum(lengths, maximum(least, state.core[point]))
        partners, limits = select(lengths < limits, point, partners), minimum(lengths, limits)
    store(lanes[_LIMIT], place, end, limits)
    store(lanes[_PARTNER], place, end, partners)
    packets.reach[packet] = lane_max(select(bounds < limits, limits, 0.0))
