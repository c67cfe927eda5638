"""Finds each point's shortest link out of its piece of the spanning tree.

A link's length is the mutual reachability distance: the greatest of the distance between its ends
and their two core distances. All lengths here are squared, and points are in tree order.
"""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.jit import inline, kernel
from workbench.core.lanes import WIDTH, filled, greater, lesser, load, select, store
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.nearest import push_children
from workbench.spatial.packets import (
    POINTS_PER_CHUNK,
    last_in_leaf,
    put_in_packet,
    squares_to_box,
    squares_to_point,
)
from workbench.spatial.slices import EFFORT_PER_SLICE, spread_in_slices
from workbench.spatial.tree import LEAF, LEAVES_PER_PASS, BoxTree, leaves_in_order

NONE = -1

_MIXED = -1
_SLOTS = 1 << 10
_FLOOR, _LIMIT, _PIECE, _PARTNER = range(4)


class Outlook(NamedTuple):
    """What is known of each point."""

    core: Floats
    piece: Indices
    floor: Floats
    """No link from it to another piece is shorter. Pieces only grow, so this stays true."""
    partner: Indices
    """The far end of a link of just that length, or NONE."""


class _Boxes(NamedTuple):
    """Per node of the tree."""

    least_core: Floats
    piece: Indices
    """Of all its points, or _MIXED."""


def find_shortest_links(
    tree: BoxTree, outlook: Outlook, limits: Floats, progress: float, work: Work
) -> None:
    """Raise floors and set partners, until each piece's shortest link under its limit is known."""
    boxes = _Boxes(np.empty(len(tree.child)), np.empty(len(tree.child), np.int32))
    leaves = leaves_in_order(tree)
    work.spread(_describe_leaves, len(leaves), LEAVES_PER_PASS, tree, leaves, outlook, boxes)
    _describe_branches(tree, boxes)
    arguments = tree, last_in_leaf(tree), boxes, outlook, limits
    spread_in_slices(work, progress, _find, len(tree.rows), POINTS_PER_CHUNK, *arguments)


@kernel
def _describe_leaves(
    tree: BoxTree, leaves: Indices, outlook: Outlook, boxes: _Boxes, first: int, last: int
) -> None:
    for leaf in leaves[first:last]:
        least, piece, differences = np.inf, outlook.piece[tree.start[leaf]], 0
        for point in span(tree.start[leaf], tree.stop[leaf]):
            least = min(least, outlook.core[point])
            differences |= outlook.piece[point] ^ piece
        boxes.least_core[leaf], boxes.piece[leaf] = least, _MIXED if differences else piece


@kernel
def _describe_branches(tree: BoxTree, boxes: _Boxes) -> None:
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
    boxes: _Boxes,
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
    boxes: _Boxes,
    outlook: Outlook,
    packet: Floats,
    lanes: Floats,
    nodes: Indices,
    gaps: Floats,
) -> int:
    """Lower each lane's limit to its shortest link, and note the partner; return the effort."""
    floors, pieces = load(lanes[_FLOOR], 0, WIDTH, 0.0), load(lanes[_PIECE], 0, WIDTH, 0.0)
    limits, partners = load(lanes[_LIMIT], 0, WIDTH, 0.0), filled(NONE)
    nodes[0], pending, effort = 0, 1, 0
    while pending:
        pending -= 1
        node = nodes[pending]
        effort += 4 * len(tree.axes)
        least = greater(squares_to_box(tree, packet, node), greater(floors, boxes.least_core[node]))
        if not (least < limits) & ~(pieces == boxes.piece[node]):
            continue
        if tree.child[node] != LEAF:
            push_children(tree, node, packet, WIDTH // 2, nodes, gaps, pending)
            pending += 2
            continue
        for point in span(tree.start[node], tree.stop[node]):
            # A floor is at least the point's core distance, and no real link is shorter than it.
            least = select(pieces == outlook.piece[point], np.inf, floors)
            lengths = greater(
                squares_to_point(tree, packet, point), greater(least, outlook.core[point])
            )
            partners, limits = select(lengths < limits, point, partners), lesser(lengths, limits)
            effort += len(tree.axes)
    store(lanes[_LIMIT], 0, WIDTH, limits)
    store(lanes[_PARTNER], 0, WIDTH, partners)
    return effort
