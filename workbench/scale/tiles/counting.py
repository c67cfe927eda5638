"""Counts the neighbours that points have in another set of points."""

import numpy as np

from workbench.core.arrays import Floats, Keys
from workbench.core.jit import kernel
from workbench.core.lanes import WIDTH, lane_count
from workbench.core.work import Work
from workbench.spatial.geometry import span, squared_distances
from workbench.spatial.nearest import push_children
from workbench.spatial.points import Points
from workbench.spatial.tree import LEAF, BoxTree, build_tree

_QUERIES_PER_CHUNK = 1024


def count_down(wanted: Keys, queries: Floats, others: Floats, radius: float, work: Work) -> None:
    """Take from `wanted` the `others` within the radius of each query, until it is 0 or less."""
    asking, searched = Points(queries, work), Points(others, work)
    # With bounds around both, the tree's origin subtracts exactly from the queries too.
    low = np.minimum(asking.low, searched.low)
    high = np.maximum(asking.high, searched.high)
    tree = build_tree(searched.values, low, high, work)
    coords = np.ascontiguousarray((asking.values - tree.origin).T)
    work.spread(_count_down, len(wanted), _QUERIES_PER_CHUNK, tree, coords, radius * radius, wanted)


@kernel
def _count_down(
    tree: BoxTree, queries: Floats, squared_radius: float, wanted: Keys, first: int, last: int
) -> None:
    nodes, gaps = np.empty(tree.depth, np.int32), np.empty(tree.depth)
    for query in span(first, last):
        nodes[0], gaps[0], pending = 0, 0.0, 1
        while pending and wanted[query] > 0:
            pending -= 1
            node = nodes[pending]
            if gaps[pending] > squared_radius:
                continue
            if tree.child[node] != LEAF:
                push_children(tree, node, queries, query, nodes, gaps, pending)
                pending += 2
                continue
            stop = tree.stop[node]
            for point in range(tree.start[node], stop, WIDTH):
                distances = squared_distances(tree.axes, tree.coords, point, stop, queries, query)
                wanted[query] -= lane_count(distances <= squared_radius)
