"""Searches the tree for eight of its own points at once, one in each lane, inside kernels.

A *packet* is a (D, 8) array of points from one leaf. They need much the same boxes, so they share
one descent, and no lane ever takes a branch of its own.
"""

import numpy as np

from workbench.core.arrays import Floats, Mask
from workbench.core.jit import inline
from workbench.core.lanes import WIDTH, Lanes, filled, greater, load
from workbench.spatial.geometry import squared_distances
from workbench.spatial.tree import LEAF, BoxTree

POINTS_PER_CHUNK = 1 << 13
LEAVES_PER_CHUNK = 256


def last_in_leaf(tree: BoxTree) -> Mask:
    """Per point. A packet ends there, as the next point may lie far away."""
    is_last = np.zeros(len(tree.rows), np.bool_)
    is_last[tree.stop[tree.child == LEAF] - 1] = True
    return is_last


@inline
def put_in_packet(tree: BoxTree, point: int, packet: Floats, lane: int) -> None:
    for axis in range(len(tree.axes)):
        packet[axis, lane] = tree.coords[axis, point]


@inline
def squares_to_point(tree: BoxTree, packet: Floats, point: int) -> Lanes:
    return squared_distances(tree.axes, packet, 0, WIDTH, tree.coords, point)


@inline
def squares_to_box(tree: BoxTree, packet: Floats, node: int) -> Lanes:
    total = filled(0.0)
    for axis in range(len(tree.axes)):
        places = load(packet[axis], 0, WIDTH, 0.0)
        below, above = filled(tree.low[node, axis]) - places, places - tree.high[node, axis]
        gaps = greater(greater(below, above), 0.0)
        total += gaps * gaps
    return total
