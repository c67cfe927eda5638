"""For every point of a tree, how far its nearest neighbours are on average."""

import numpy as np

from workbench.core.arrays import Floats, Indices
from workbench.core.jit import kernel
from workbench.core.lanes import WIDTH, filled, load, square_root
from workbench.core.work import Work
from workbench.spatial.core_distances import search_packet
from workbench.spatial.packets import LEAVES_PER_CHUNK, put_in_packet
from workbench.spatial.slices import EFFORT_PER_SLICE, spread_in_slices
from workbench.spatial.tree import BoxTree, leaves_in_order


def mean_distances(tree: BoxTree, k: int, work: Work) -> Floats:
    """In input order, to the `k` nearest other points, of which there must be so many."""
    means, leaves = np.empty(len(tree.rows)), leaves_in_order(tree)
    arguments = tree, leaves, k, means
    spread_in_slices(work, work.progress, _measure, len(leaves), LEAVES_PER_CHUNK, *arguments)
    return means


@kernel
def _measure(tree: BoxTree, leaves: Indices, k: int, means: Floats, first: int, last: int) -> int:
    packet, nearest = np.empty((len(tree.axes), WIDTH)), np.empty((k + 1, WIDTH))
    nodes, gaps = np.empty(tree.depth, np.int32), np.empty(tree.depth)
    effort = 0
    while first < last and effort < EFFORT_PER_SLICE:
        stop = tree.stop[leaves[first]]
        for point in range(tree.start[leaves[first]], stop, WIDTH):
            for lane in range(WIDTH):
                put_in_packet(tree, min(point + lane, stop - 1), packet, lane)
            effort += search_packet(tree, packet, nearest, nodes, gaps)
            sums = filled(0.0)
            for rank in range(1, k + 1):
                sums += square_root(load(nearest[rank], 0, WIDTH, 0.0))
            for lane in range(min(WIDTH, stop - point)):
                means[tree.rows[point + lane]] = sums[lane] / k
        first += 1
    return first
