"""Of the places where seeds came to rest, keeps the most populated in each neighbourhood."""

import numpy as np

from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span, squared_distance, squared_distance_to_box
from workbench.spatial.points import Points
from workbench.spatial.slices import EFFORT_PER_SLICE
from workbench.spatial.sorting import stable_order
from workbench.spatial.tree import LEAF, BoxTree


def distinct_modes(places: Floats, populations: Floats, radius: float, work: Work) -> Floats:
    """From (D, S) places to (M, D) modes that are over `radius` apart, most populated first.

    Ties go to the greatest x, then y and so on, as in scikit-learn.
    """
    tree = Points(places.T, work).tree(work)
    order = stable_order([*tree.coords[::-1], populations.take(tree.rows)], work)[::-1].copy()
    stays, done = np.ones(len(order), np.bool_), 0
    while done < len(order):
        work.check()
        done = _drop_the_outranked(tree, radius * radius, order, stays, done)
    return places.T[tree.rows[order[stays[order]]]]


@kernel
def _drop_the_outranked(
    tree: BoxTree, squared_radius: float, order: Indices, stays: Mask, done: int
) -> int:
    nodes, effort = np.empty(tree.depth, np.int32), 0
    while done < len(order) and effort < EFFORT_PER_SLICE:
        mode = order[done]
        done += 1
        if not stays[mode]:
            continue
        nodes[0], pending = 0, 1
        while pending:
            pending -= 1
            node = nodes[pending]
            effort += 4 * len(tree.axes)
            gap = squared_distance_to_box(tree.axes, tree.coords, mode, tree.low, tree.high, node)
            if gap > squared_radius:
                continue
            if tree.child[node] != LEAF:
                nodes[pending], nodes[pending + 1] = tree.child[node] + 1, tree.child[node]
                pending += 2
                continue
            for other in span(tree.start[node], tree.stop[node]):
                square = squared_distance(tree.axes, tree.coords, mode, tree.coords, other)
                stays[other] &= square > squared_radius
                effort += 1
        stays[mode] = True
    return done
