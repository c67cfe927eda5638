"""Finds each point's shortest link out of its piece of the spanning tree.

A link's length is the mutual reachability distance: the greatest of the distance between its ends
and their two core distances. All lengths here are squared, and points are in tree order.

The minimum spanning tree under mutual reachability distance, by Borůvka's method.

In each round every piece takes its shortest link to another, which about halves their number at
the least. Equally short links allow several trees, but all have the same pieces at every length.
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
_FLOOR, _LIMIT, _PIECE, _PARTNER = range(4)
_PROGRESS_OF_CORE_DISTANCES, _PROGRESS_OF_ROUNDS = 0.25, 0.85


class Outlook(NamedTuple):
    """What is known of each point."""

    core: Floats
    piece: Indices
    floor: Floats
    """No link from it to another piece is shorter. Pieces only grow, so this stays true."""
    partner: Indices
    """The far end of a link of just that length, or NONE."""


class _NodeSummary(NamedTuple):
    """Per node of the tree."""

    least_core: Floats
    piece: Indices
    """Of all its points, or _MIXED."""


def find_shortest_links(
    tree: BoxTree, outlook: Outlook, limits: Floats, progress: float, work: Work
) -> None:
    """Raise floors and set partners, until each piece's shortest link under its limit is known."""
    boxes = _NodeSummary(np.empty(len(tree.child)), np.empty(len(tree.child), np.int32))
    leaves = leaves_in_order(tree)
    work.spread(_describe_leaves, len(leaves), LEAVES_PER_PASS, tree, leaves, outlook, boxes)
    _describe_branches(tree, boxes)
    arguments = tree, last_in_leaf(tree), boxes, outlook, limits
    spread_in_slices(work, progress, _find, len(tree.rows), POINTS_PER_CHUNK, *arguments)


@kernel
def _describe_leaves(
    tree: BoxTree, leaves: Indices, outlook: Outlook, boxes: _NodeSummary, first: int, last: int
) -> None:
    for leaf in leaves[first:last]:
        least, piece, differences = np.inf, outlook.piece[tree.start[leaf]], 0
        for point in span(tree.start[leaf], tree.stop[leaf]):
            least = min(least, outlook.core[point])
            differences |= outlook.piece[point] ^ piece
        boxes.least_core[leaf], boxes.piece[leaf] = least, _MIXED if differences else piece


@kernel
def _describe_branches(tree: BoxTree, boxes: _NodeSummary) -> None:
    for node in range(len(tree.child) - 1, -1, -1):
        left = tree.child[node]
        if left != LEAF:
            boxes.least_core[node] = min(boxes.least_core[left], boxes.least_core[left + 1])
            is_one_piece = boxes.piece[left] == boxes.piece[left + 1]
            boxes.piece[node] = boxes.piece[left] if is_one_piece else _MIXED


@kernel
def _find(
    tree: BoxTree,
    is_last: Mask,
    boxes: _NodeSummary,
    outlook: Outlook,
    limits: Floats,
    first: int,
    last: int,
) -> int:
    packet, lanes = np.empty((len(tree.axes), WIDTH)), np.empty((4, WIDTH))
    members = np.empty(WIDTH, np.int32)
    nodes, gaps = np.empty(tree.depth, np.int32), np.empty(tree.depth)
    # A link that is found lowers its piece's limit for this call only. Shared between threads, the
    # limits would make the choice among equally short links depend on timing.
    recent_piece, recent_limit = np.empty(_SLOTS, np.int32), np.empty(_SLOTS)
    for slot in range(_SLOTS):
        recent_piece[slot] = NONE
    count = effort = 0
    for point in span(first, last):
        piece = outlook.piece[point]
        slot = piece & _SLOTS - 1
        if recent_piece[slot] != piece:
            recent_piece[slot], recent_limit[slot] = piece, limits[piece]
        members[count], lanes[_LIMIT, count] = point, recent_limit[slot]
        count += outlook.floor[point] < recent_limit[slot]
        if count == WIDTH or (count and (is_last[point] or point + 1 == last)):
            _pack(tree, outlook, members, count, packet, lanes)
            effort += _search(tree, boxes, outlook, packet, lanes, nodes, gaps)
            _unpack(outlook, members, count, lanes, recent_piece, recent_limit)
            count = 0
            if effort > EFFORT_PER_SLICE:
                return point + 1
    return last


@inline
def _pack(
    tree: BoxTree, outlook: Outlook, members: Indices, count: int, packet: Floats, lanes: Floats
) -> None:
    """Spare lanes repeat the last member."""
    for lane in range(WIDTH):
        place = min(lane, count - 1)
        point = members[place]
        put_in_packet(tree, point, packet, lane)
        lanes[_FLOOR, lane], lanes[_PIECE, lane] = outlook.floor[point], outlook.piece[point]
        lanes[_LIMIT, lane] = lanes[_LIMIT, place]


@inline
def _unpack(
    outlook: Outlook,
    members: Indices,
    count: int,
    lanes: Floats,
    recent_piece: Indices,
    recent_limit: Floats,
) -> None:
    for lane in range(count):
        point, length = members[lane], lanes[_LIMIT, lane]
        outlook.floor[point], outlook.partner[point] = length, lanes[_PARTNER, lane]
        slot = outlook.piece[point] & _SLOTS - 1
        if recent_piece[slot] == outlook.piece[point]:
            recent_limit[slot] = min(recent_limit[slot], length)


@inline
def _search(
    tree: BoxTree,
    boxes: _NodeSummary,
    outlook: Outlook,
    packet: Floats,
    lanes: Floats,
    nodes: Indices,
    gaps: Floats,
) -> int:
    """Lower each lane's limit to its shortest link, and note the partner; return the effort."""
    floors, pieces = load(lanes[_FLOOR], 0, WIDTH, 0.0), load(lanes[_PIECE], 0, WIDTH, 0.0)
    limits, partners = load(lanes[_LIMIT], 0, WIDTH, 0.0), broadcast(NONE)
    nodes[0], pending, effort = 0, 1, 0
    while pending:
        pending -= 1
        node = nodes[pending]
        effort += 4 * len(tree.axes)
        least = maximum(squares_to_box(tree, packet, node), maximum(floors, boxes.least_core[node]))
        if not (least < limits) & ~(pieces == boxes.piece[node]):
            continue
        if tree.child[node] != LEAF:
            push_children(tree, node, packet, WIDTH // 2, nodes, gaps, pending)
            pending += 2
            continue
        for point in span(tree.start[node], tree.stop[node]):
            # A floor is at least the point's core distance, and no real link is shorter than it.
            least = select(pieces == outlook.piece[point], np.inf, floors)
            lengths = maximum(
                squares_to_point(tree, packet, point), maximum(least, outlook.core[point])
            )
            partners, limits = select(lengths < limits, point, partners), minimum(lengths, limits)
            effort += len(tree.axes)
    store(lanes[_LIMIT], 0, WIDTH, limits)
    store(lanes[_PARTNER], 0, WIDTH, partners)
    return effort


class Forest(NamedTuple):
    """The state after some rounds. Points are in tree order; the first three arrays are shared."""

    squared_core: Floats
    ends: Indices
    """(E, 2): the links so far."""
    squared_lengths: Floats
    first_piece: Indices
    """Per point: its piece after the first round. Empty before that."""
    ids: Labels
    """Per such piece: the id under which it goes now. The largest lends its id in a merger."""

    @property
    def piece_count(self) -> int:
        return len(self.squared_core) - len(self.ends)


def growing_forest(points: Points, min_samples: int, work: Work) -> Iterator[Forest]:
    """The states from lone points to one tree. Once complete, they are kept for the next call."""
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
    first_piece = current_piece = ids = np.empty(0, np.int32)
    yield Forest(core, ends[:0], lengths[:0], first_piece, ids)

    pieces, sizes = np.arange(count, dtype=np.int32), np.ones(count, np.int32)
    outlook = Outlook(core, pieces, core.copy(), np.full(count, NONE, np.int32))
    while len(sizes) > 1:
        sources = _starts_of_shortest_links(tree, outlook, sizes, work)
        new_piece, heirs, sizes = _merge(outlook, sources, sizes, ends, lengths)
        outlook = outlook._replace(piece=taken(new_piece, outlook.piece, work))
        if len(first_piece) == 0:
            first_piece = new_piece
            current_piece = ids = np.arange(len(sizes), dtype=np.int32)
        else:
            current_piece, ids = new_piece.take(current_piece), ids.take(heirs)
        linked = count - len(sizes)
        yield Forest(core, ends[:linked], lengths[:linked], first_piece, ids.take(current_piece))


def _starts_of_shortest_links(
    tree: BoxTree, outlook: Outlook, sizes: Indices, work: Work
) -> Indices:
    """Per piece. The largest sits the round out: it costs the most, and the others come to it."""
    limits, sources = np.full(len(sizes), np.inf), np.full(len(sizes), NONE, np.int32)
    limits[sizes.argmax()] = 0
    _note_known_links(outlook, limits, sources)
    progress = work.progress + (_PROGRESS_OF_ROUNDS - work.progress) / 4
    find_shortest_links(tree, outlook, limits, progress, work)
    _note_known_links(outlook, limits, sources)
    return sources


@kernel
def _note_known_links(outlook: Outlook, limits: Floats, sources: Indices) -> None:
    for point in range(len(outlook.piece)):
        piece, partner = outlook.piece[point], outlook.partner[point]
        if partner == NONE or outlook.piece[partner] == piece:
            outlook.partner[point] = NONE
        elif outlook.floor[point] < limits[piece]:
            limits[piece], sources[piece] = outlook.floor[point], point


@kernel
def _merge(
    outlook: Outlook, sources: Indices, sizes: Indices, ends: Indices, lengths: Floats
) -> tuple[Indices, Indices, Indices]:
    """Add the links; return each piece's new number, and each new one's largest part and size."""
    parent, new_piece = np.empty(len(sizes), np.int32), np.empty(len(sizes), np.int32)
    for piece in range(len(sizes)):
        parent[piece] = piece
    link = len(outlook.piece) - len(sizes)
    for piece in range(len(sizes)):
        point = sources[piece]
        if point == NONE:
            continue
        other = outlook.piece[outlook.partner[point]]
        # Links that would close a loop are all equally long, so any one of them may be left out.
        if find_root(parent, piece) != find_root(parent, other):
            join(parent, piece, other)
            ends[link, 0], ends[link, 1] = point, outlook.partner[point]
            lengths[link] = outlook.floor[point]
            link += 1
    heirs = np.empty(len(outlook.piece) - link, np.int32)
    new_sizes, count = np.empty(len(heirs), np.int32), 0
    for piece in range(len(sizes)):
        root = find_root(parent, piece)
        if root == piece:
            new_piece[piece], heirs[count], new_sizes[count] = count, piece, 0
            count += 1
        merged = new_piece[piece] = new_piece[root]
        new_sizes[merged] += sizes[piece]
        if sizes[piece] > sizes[heirs[merged]]:
            heirs[merged] = piece
    return new_piece, heirs, new_sizes
