"""The minimum spanning tree (MST) under mutual reachability distance, by Borůvka's algorithm.

The mutual reachability distance of two points is the greatest of their distance and their two core
distances. In each round every connected component adds its shortest edge to another, which about
halves their number or better. Equal edges allow several trees, but all of them have the same
components at every length. All lengths here are squared, and points are in tree order.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Labels, Mask
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, broadcast, load, maximum, minimum, select, store
from workbench.core.work import EFFORT_PER_SLICE, Work, spread_in_slices
from workbench.spatial.geometry import span
from workbench.spatial.neighbors import push_children
from workbench.spatial.ordering import taken
from workbench.spatial.packet_search import (
    POINTS_PER_CHUNK,
    last_in_leaf,
    put_in_packet,
    squared_core_distances,
    squares_to_box,
    squares_to_point,
)
from workbench.spatial.points import Points
from workbench.spatial.tree import LEAF, LEAVES_PER_PASS, BoxTree, leaves_in_order
from workbench.spatial.union_find import find_root, join

NONE = -1

_MIXED = -1
_SLOTS = 1 << 10
_BOUND, _LIMIT, _COMPONENT, _PARTNER = range(4)
_PROGRESS_OF_CORE_DISTANCES, _PROGRESS_OF_ROUNDS = 0.25, 0.85


class EdgeSearch(NamedTuple):
    """The state of the search, with one entry for each point."""

    core: Floats
    component: Indices
    bound: Floats
    """A lower bound on its edges to other components. Components only grow, so it stays valid."""
    partner: Indices
    """The other end of an edge of exactly that length, or NONE."""


class _NodeSummary(NamedTuple):
    """One entry for each node of the tree."""

    least_core: Floats
    component: Indices
    """The component of all its points, or _MIXED."""


def find_shortest_edges(
    tree: BoxTree, state: EdgeSearch, limits: Floats, progress: float, work: Work
) -> None:
    """Raise the lower bounds until each component's shortest edge under its limit is known."""
    boxes = _NodeSummary(np.empty(len(tree.child)), np.empty(len(tree.child), np.int32))
    leaves = leaves_in_order(tree)
    work.spread(_describe_leaves, len(leaves), LEAVES_PER_PASS, tree, leaves, state, boxes)
    _describe_branches(tree, boxes)
    arguments = tree, last_in_leaf(tree), boxes, state, limits
    spread_in_slices(work, progress, _find, len(tree.rows), POINTS_PER_CHUNK, *arguments)


@kernel
def _describe_leaves(
    tree: BoxTree, leaves: Indices, state: EdgeSearch, boxes: _NodeSummary, first: int, last: int
) -> None:
    for leaf in leaves[first:last]:
        least, component, differences = np.inf, state.component[tree.start[leaf]], 0
        for point in span(tree.start[leaf], tree.stop[leaf]):
            least = min(least, state.core[point])
            differences |= state.component[point] ^ component
        boxes.least_core[leaf], boxes.component[leaf] = least, _MIXED if differences else component


@kernel
def _describe_branches(tree: BoxTree, boxes: _NodeSummary) -> None:
    for node in range(len(tree.child) - 1, -1, -1):
        left = tree.child[node]
        if left != LEAF:
            boxes.least_core[node] = min(boxes.least_core[left], boxes.least_core[left + 1])
            is_uniform = boxes.component[left] == boxes.component[left + 1]
            boxes.component[node] = boxes.component[left] if is_uniform else _MIXED


@kernel
def _find(
    tree: BoxTree,
    is_last: Mask,
    boxes: _NodeSummary,
    state: EdgeSearch,
    limits: Floats,
    first: int,
    last: int,
) -> int:
    packet, lanes = np.empty((len(tree.axes), WIDTH)), np.empty((4, WIDTH))
    members = np.empty(WIDTH, np.int32)
    nodes, gaps = np.empty(tree.depth, np.int32), np.empty(tree.depth)
    # An edge that is found lowers its component's limit for this call only. If threads shared the
    # limits, the choice among equally short edges would depend on timing.
    recent_component, recent_limit = np.empty(_SLOTS, np.int32), np.empty(_SLOTS)
    for slot in range(_SLOTS):
        recent_component[slot] = NONE
    count = effort = 0
    for point in span(first, last):
        component = state.component[point]
        slot = component & _SLOTS - 1
        if recent_component[slot] != component:
            recent_component[slot], recent_limit[slot] = component, limits[component]
        members[count], lanes[_LIMIT, count] = point, recent_limit[slot]
        count += state.bound[point] < recent_limit[slot]
        if count == WIDTH or (count and (is_last[point] or point + 1 == last)):
            _pack(tree, state, members, count, packet, lanes)
            effort += _search(tree, boxes, state, packet, lanes, nodes, gaps)
            _unpack(state, members, count, lanes, recent_component, recent_limit)
            count = 0
            if effort > EFFORT_PER_SLICE:
                return point + 1
    return last


@inline
def _pack(
    tree: BoxTree, state: EdgeSearch, members: Indices, count: int, packet: Floats, lanes: Floats
) -> None:
    """Fill the packet. Unused SIMD lanes repeat the last member."""
    for lane in range(WIDTH):
        place = min(lane, count - 1)
        point = members[place]
        put_in_packet(tree, point, packet, lane)
        lanes[_BOUND, lane], lanes[_COMPONENT, lane] = state.bound[point], state.component[point]
        lanes[_LIMIT, lane] = lanes[_LIMIT, place]


@inline
def _unpack(
    state: EdgeSearch,
    members: Indices,
    count: int,
    lanes: Floats,
    recent_component: Indices,
    recent_limit: Floats,
) -> None:
    for lane in range(count):
        point, length = members[lane], lanes[_LIMIT, lane]
        state.bound[point], state.partner[point] = length, lanes[_PARTNER, lane]
        slot = state.component[point] & _SLOTS - 1
        if recent_component[slot] == state.component[point]:
            recent_limit[slot] = min(recent_limit[slot], length)


@inline
def _search(
    tree: BoxTree,
    boxes: _NodeSummary,
    state: EdgeSearch,
    packet: Floats,
    lanes: Floats,
    nodes: Indices,
    gaps: Floats,
) -> int:
    """Lower each lane's limit to its shortest edge, and note its other end. Returns the effort."""
    bounds, components = load(lanes[_BOUND], 0, WIDTH, 0.0), load(lanes[_COMPONENT], 0, WIDTH, 0.0)
    limits, partners = load(lanes[_LIMIT], 0, WIDTH, 0.0), broadcast(NONE)
    nodes[0], pending, effort = 0, 1, 0
    while pending:
        pending -= 1
        node = nodes[pending]
        effort += 4 * len(tree.axes)
        least = maximum(squares_to_box(tree, packet, node), maximum(bounds, boxes.least_core[node]))
        if not (least < limits) & ~(components == boxes.component[node]):
            continue
        if tree.child[node] != LEAF:
            push_children(tree, node, packet, WIDTH // 2, nodes, gaps, pending)
            pending += 2
            continue
        for point in span(tree.start[node], tree.stop[node]):
            # A lower bound is at least the point's core distance, and no real edge is shorter.
            least = select(components == state.component[point], np.inf, bounds)
            lengths = maximum(
                squares_to_point(tree, packet, point), maximum(least, state.core[point])
            )
            partners, limits = select(lengths < limits, point, partners), minimum(lengths, limits)
            effort += len(tree.axes)
    store(lanes[_LIMIT], 0, WIDTH, limits)
    store(lanes[_PARTNER], 0, WIDTH, partners)
    return effort


class Forest(NamedTuple):
    """The state after some rounds. All states share the first three arrays."""

    squared_core: Floats
    ends: Indices
    """(E, 2): the edges so far."""
    squared_lengths: Floats
    first_component: Indices
    """The component of each point after the first round. It is empty before that."""
    ids: Labels
    """The current id of each of those components. In a merge, the largest one keeps its id."""

    @property
    def component_count(self) -> int:
        return len(self.squared_core) - len(self.ends)


def growing_forest(points: Points, min_samples: int, work: Work) -> Iterator[Forest]:
    """Yield the forest after each round. A complete sequence is cached for the next call."""
    kept: list[Forest] = points.remember("spanning tree", list, min_samples)
    if kept:
        yield from kept
        return
    states = []
    for forest in _grow(points.tree(work), min(min_samples, len(points)), work):
        states.append(forest)
        yield forest
    kept[:] = states


def spanning_tree(points: Points, min_samples: int, work: Work) -> Forest:
    (complete,) = deque(growing_forest(points, min_samples, work), maxlen=1)
    return complete


def _grow(tree: BoxTree, min_samples: int, work: Work) -> Iterator[Forest]:
    count = len(tree.rows)
    core = squared_core_distances(tree, min_samples, _PROGRESS_OF_CORE_DISTANCES, work)
    ends, lengths = np.empty((count - 1, 2), np.int32), np.empty(count - 1)
    first_component = current = ids = np.empty(0, np.int32)
    yield Forest(core, ends[:0], lengths[:0], first_component, ids)

    components, sizes = np.arange(count, dtype=np.int32), np.ones(count, np.int32)
    state = EdgeSearch(core, components, core.copy(), np.full(count, NONE, np.int32))
    while len(sizes) > 1:
        sources = _starts_of_shortest_edges(tree, state, sizes, work)
        new_index, largest_parts, sizes = _merge(state, sources, sizes, ends, lengths)
        state = state._replace(component=taken(new_index, state.component, work))
        if len(first_component) == 0:
            first_component = new_index
            current = ids = np.arange(len(sizes), dtype=np.int32)
        else:
            current, ids = new_index.take(current), ids.take(largest_parts)
        edge_count = count - len(sizes)
        yield Forest(
            core, ends[:edge_count], lengths[:edge_count], first_component, ids.take(current)
        )


def _starts_of_shortest_edges(
    tree: BoxTree, state: EdgeSearch, sizes: Indices, work: Work
) -> Indices:
    """Find where each component's shortest edge starts.

    The largest is skipped, as it costs most.
    """
    limits, sources = np.full(len(sizes), np.inf), np.full(len(sizes), NONE, np.int32)
    limits[sizes.argmax()] = 0
    _note_known_edges(state, limits, sources)
    progress = work.progress + (_PROGRESS_OF_ROUNDS - work.progress) / 4
    find_shortest_edges(tree, state, limits, progress, work)
    _note_known_edges(state, limits, sources)
    return sources


@kernel
def _note_known_edges(state: EdgeSearch, limits: Floats, sources: Indices) -> None:
    for point in range(len(state.component)):
        component, partner = state.component[point], state.partner[point]
        if partner == NONE or state.component[partner] == component:
            state.partner[point] = NONE
        elif state.bound[point] < limits[component]:
            limits[component], sources[component] = state.bound[point], point


@kernel
def _merge(
    state: EdgeSearch, sources: Indices, sizes: Indices, ends: Indices, lengths: Floats
) -> tuple[Indices, Indices, Indices]:
    """Add the edges.

    Returns each component's new index, and each new one's largest part and size.
    """
    parent, new_index = np.empty(len(sizes), np.int32), np.empty(len(sizes), np.int32)
    for component in range(len(sizes)):
        parent[component] = component
    edge = len(state.component) - len(sizes)
    for component in range(len(sizes)):
        point = sources[component]
        if point == NONE:
            continue
        other = state.component[state.partner[point]]
        # Edges that would close a cycle are all equally long, so any one of them may be left out.
        if find_root(parent, component) != find_root(parent, other):
            join(parent, component, other)
            ends[edge, 0], ends[edge, 1] = point, state.partner[point]
            lengths[edge] = state.bound[point]
            edge += 1
    largest_parts = np.empty(len(state.component) - edge, np.int32)
    new_sizes, count = np.empty(len(largest_parts), np.int32), 0
    for component in range(len(sizes)):
        root = find_root(parent, component)
        if root == component:
            new_index[component], largest_parts[count], new_sizes[count] = count, component, 0
            count += 1
        merged = new_index[component] = new_index[root]
        new_sizes[merged] += sizes[component]
        if sizes[component] > sizes[largest_parts[merged]]:
            largest_parts[merged] = component
    return new_index, largest_parts, new_sizes
