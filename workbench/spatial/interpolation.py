"""Inverse distance weighting (IDW) of elevations, with an exact search for the nearest points."""

import numpy as np

from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.jit import inline, kernel
from workbench.core.pointwise import compressed, in_slices
from workbench.core.simd import WIDTH, Lanes, broadcast, lane_min, load, maximum, minimum, select
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS, taken
from workbench.spatial.tree import LEAF, BoxTree, bounds_of, build_tree, tree_order

NEIGHBORS = 4
"""The kernel holds each of them in a variable of its own."""

Neighbor = tuple[Lanes, Lanes]
"""For each of eight points: the squared distance to a ground point, and that one's elevation."""


def normalized_heights(values: Floats, ground: Mask, work: Work) -> Floats:
    """Each point's height above the four ground points nearest in x and y, weighted by 1 / d².

    There must be a ground point. Those get a height of 0.
    """
    plan = in_slices(len(values), lambda some: values[some] * (1, 1, 0), work)
    heights = np.zeros(len(values))
    order = tree_order(plan, work)
    plan = compressed(plan, ground, work)
    rows = compressed(order, ~taken(ground, order, work), work)
    tree = build_tree(plan, *bounds_of(plan, work), work)
    elevations = taken(compressed(values[:, 2], ground, work), tree.rows, work)
    work.spread(_measure, len(rows), POINTS_PER_PASS // 16, tree, elevations, values, rows, heights)
    return heights


@kernel
def _measure(
    tree: BoxTree,
    elevations: Floats,
    values: Floats,
    rows: Indices,
    heights: Floats,
    start: int,
    stop: int,
) -> None:
    """Points that follow each other in tree order are close, so eight share a search."""
    places, nodes = np.empty(2 * WIDTH), np.empty(tree.depth, np.int32)
    for first in range(start, stop, WIDTH):
        for lane in range(WIDTH):
            row = rows[min(first + lane, stop - 1)]
            for axis in range(2):
                places[axis * WIDTH + lane] = values[row, axis] - tree.origin[axis]
        x, y = load(places, 0, WIDTH, 0.0), load(places, WIDTH, 2 * WIDTH, 0.0)
        levels = _interpolated(tree, elevations, x, y, nodes)
        for lane in range(min(WIDTH, stop - first)):
            heights[rows[first + lane]] = values[rows[first + lane], 2] - levels[lane]


@inline
def _interpolated(tree: BoxTree, elevations: Floats, x: Lanes, y: Lanes, nodes: Indices) -> Lanes:
    first = second = third = fourth = broadcast(np.inf), broadcast(0.0)
    nodes[0], pending = 0, 1
    while pending:
        pending -= 1
        node, left = nodes[pending], tree.child[nodes[pending]]
        if not _squared_gaps(tree, node, x, y) < fourth[0]:
            continue
        if left != LEAF:
            to_left, to_right = _squared_gaps(tree, left, x, y), _squared_gaps(tree, left + 1, x, y)
            left_is_nearer = lane_min(to_left) <= lane_min(to_right)
            nodes[pending], nodes[pending + 1] = left + left_is_nearer, left + 1 - left_is_nearer
            pending += 2
            continue
        for point in span(tree.start[node], tree.stop[node]):
            dx, dy = x - tree.coords[0, point], y - tree.coords[1, point]
            other = dx * dx + dy * dy, broadcast(elevations[point])
            if other[0] < fourth[0]:
                first, other = _sorted(first, other)
                second, other = _sorted(second, other)
                third, other = _sorted(third, other)
                fourth, _ = _sorted(fourth, other)
    total = rise = broadcast(0.0)
    for squares, levels in first, second, third, fourth:
        # Weights are relative to the nearest point, so that a distance of 0 gets all the weight.
        weights = select(squares == 0.0, 1.0, first[0] / squares)
        total, rise = total + weights, rise + weights * (levels - first[1])
    return first[1] + rise / total


@inline
def _sorted(one: Neighbor, other: Neighbor) -> tuple[Neighbor, Neighbor]:
    is_swapped = other[0] < one[0]
    nearer = minimum(one[0], other[0]), select(is_swapped, other[1], one[1])
    return nearer, (maximum(one[0], other[0]), select(is_swapped, one[1], other[1]))


@inline
def _squared_gaps(tree: BoxTree, node: int, x: Lanes, y: Lanes) -> Lanes:
    dx = x - minimum(maximum(x, tree.low[node, 0]), tree.high[node, 0])
    dy = y - minimum(maximum(y, tree.low[node, 1]), tree.high[node, 1])
    return dx * dx + dy * dy
