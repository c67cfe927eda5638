"""A bounding volume hierarchy (BVH) in any dimension, which serves as the k-d tree or octree.

It does the job of scipy's KDTree, and of the kd-tree in PCL and Open3D.
"""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys, read_only
from workbench.core.jit import inline, kernel
from workbench.core.simd import (
    WIDTH,
    broadcast,
    lane_max,
    lane_min,
    lane_sum,
    load,
    maximum,
    minimum,
    prefetch,
)
from workbench.core.work import Work
from workbench.spatial.geometry import Axes, fit_box, halve, span
from workbench.spatial.ordering import POINTS_PER_PASS, bits_per_axis, morton_order, taken

LEAF_SIZE = 64
LEAF = 0
"""The value of `child` for a leaf. It is unambiguous, as the root is never a child."""

_LARGE_NODE = 1 << 13
LEAVES_PER_PASS = 1 << 12
_LEAVES_PER_GATHER = 1 << 8
_LOOKAHEAD = 64
_EFFORT_PER_PASS = 1 << 20


class BoxTree(NamedTuple):
    """Node 0 is the root. Each node holds the points from its `start` up to its `stop`."""

    axes: Axes
    origin: Floats
    """It is subtracted from all coordinates, without rounding, so that sums stay precise."""
    coords: Floats
    """(D, N), in tree order. Spare values follow, so a vector may be loaded from any column."""
    rows: Indices
    """The input row of each point in tree order."""
    start: Indices
    stop: Indices
    child: Indices
    """A node's children are `child` and `child + 1`, and come after it."""
    low: Floats
    high: Floats
    mean: Floats
    scatter: Floats
    """The sum of squared distances from a node's points to their mean."""
    depth: int
    """The number of levels; a depth-first stack needs no more entries than this."""


def build_tree(values: Floats, low: Floats, high: Floats, work: Work) -> BoxTree:
    """Sort the points along a Morton curve once, and cut that order where it changes octant."""
    dimensions = values.shape[1]
    axes = tuple(range(dimensions))
    rows, keys = morton_order(values, low, high, work)
    start, stop, child, level = _split_nodes(values, keys, rows, work)
    depth = int(level[-1]) + 1
    del keys
    origin = _exact_origin(low, high)
    room = np.empty(values.size + WIDTH)
    coords, room[-WIDTH:] = room[:-WIDTH].reshape(dimensions, len(rows)), 0.0
    lows, highs, means = np.empty((3, len(start), dimensions))
    scatter = np.empty(len(start))
    tree = BoxTree(
        axes, origin, coords, rows, start, stop, child, lows, highs, means, scatter, depth
    )
    leaves = leaves_in_order(tree)
    chunk = min(max(len(leaves) // 8, _LEAVES_PER_GATHER), LEAVES_PER_PASS)
    work.spread(_fill_leaves, len(leaves), chunk, tree, read_only(values), leaves)
    _measure_branches(tree)
    return tree


def tree_order(values: Floats, work: Work) -> Indices:
    """A tree's `rows` alone. Unlike one Morton sort, it keeps its detail despite a far outlier."""
    rows, keys = morton_order(values, *bounds_of(values, work), work)
    _split_nodes(values, keys, rows, work)
    return rows


def leaves_in_order(tree: BoxTree) -> Indices:
    """List the leaves in the order of their points, which reads memory from front to back."""
    leaves = np.flatnonzero(tree.child == LEAF)
    return np.sort(tree.start[leaves].astype(np.int64) << 32 | leaves).astype(np.int32)


@inline
def prefetch_points(tree: BoxTree, leaf: int) -> None:
    for axis in range(len(tree.axes)):
        for point in range(tree.start[leaf], tree.stop[leaf] + WIDTH - 1, WIDTH):
            prefetch(tree.coords[axis], point)


def _exact_origin(low: Floats, high: Floats) -> Floats:
    """Numbers within a factor of two subtract exactly; other axes are near zero already."""
    near, far = np.minimum(abs(low), abs(high)), np.maximum(abs(low), abs(high))
    return np.where(((low > 0) | (high < 0)) & (far <= 2 * near), low, 0.0)


def _split_nodes(values: Floats, keys: Keys, rows: Indices, work: Work) -> Indices:
    """A column of start, stop, child and level for each node, level after level."""
    nodes = np.zeros((4, 4 + 4 * len(rows) // LEAF_SIZE), np.int32)
    nodes[1, 0] = len(rows)
    key_bits = bits_per_axis(values) * values.shape[1]
    few_keys = 1 << key_bits // 2 if bits_per_axis(values) > 1 else 0
    done, count, coords = 0, 1, read_only(values).T
    while done < count:
        work.check()
        if count + 2 > nodes.shape[1]:
            nodes = np.hstack([nodes, np.zeros_like(nodes)])
        done, count, lacks_keys = _split_some(coords, keys, rows, few_keys, nodes, done, count)
        if lacks_keys:
            start, stop = nodes[:2, done]
            _refine_order(values, keys[start:stop], rows[start:stop], work)
    return nodes[:, :count].copy()


def _refine_order(values: Floats, keys: Keys, rows: Indices, work: Work) -> None:
    """Recompute finer Morton codes for a very dense spot, such as the ground under a scanner."""
    members = taken(values, rows, work)
    order, keys[:] = morton_order(members, *bounds_of(members, work), work)
    rows[:] = taken(rows, order, work)
    if keys[0] == keys[-1]:  # Duplicates of one point may be split anywhere.
        keys[:] = np.arange(len(keys))


@kernel
def _split_some(
    coords: Floats,
    keys: Keys,
    rows: Indices,
    few_keys: int,
    nodes: Indices,
    node: int,
    count: int,
) -> tuple[int, int, bool]:
    """Split from `node` on until room, time or keys run out; return the next node and the count.

    Keys have run out where a large node spans few, and more than a leaf of its points share one.
    """
    start, stop, child, level = nodes[0], nodes[1], nodes[2], nodes[3]
    low, high = np.empty((1, len(coords))), np.empty((1, len(coords)))
    effort = 0
    while node < count and count + 2 <= len(start) and effort < _EFFORT_PER_PASS:
        first, last = start[node], stop[node]
        if last - first > _LARGE_NODE and keys[first] ^ keys[last - 1] < few_keys:
            middle = (first + last) // 2
            if keys[middle] == keys[middle + LEAF_SIZE]:
                return node, count, True
        if last - first > LEAF_SIZE:
            if keys[first] != keys[last - 1]:
                cut = _first_in_upper_half(keys, first, last)
                effort += 16
            else:
                fit_box(coords, rows[first:last], low, high, 0)
                cut = first + halve(coords, rows[first:last], low, high, 0)
                effort += last - first
            child[node], start[count], stop[count + 1] = count, first, last
            stop[count] = start[count + 1] = cut
            level[count] = level[count + 1] = level[node] + 1
            count += 2
        node += 1
    return node, count, False


@inline
def _first_in_upper_half(keys: Keys, start: int, stop: int) -> int:
    """Find by binary search where the highest bit that varies in the range becomes 1."""
    first, last = keys[start], keys[stop - 1]
    below, length = start, stop - start
    while length > 1:
        half = length // 2
        key = keys[below + half]
        below += half * (key ^ first < key ^ last)
        length -= half
    return int(below + 1)


@kernel
def _fill_leaves(tree: BoxTree, values: Floats, leaves: Indices, first: int, last: int) -> None:
    """Gather each leaf's coordinates, and measure them while they are in the cache."""
    end = tree.stop[leaves[last - 1]] - 1
    for place in range(first, last + 1):
        leaf = leaves[min(place, last - 1)]
        for point in span(tree.start[leaf], tree.stop[leaf] if place < last else 0):
            ahead = values[np.uint32(tree.rows[np.uint32(min(point + _LOOKAHEAD, end))])]
            prefetch(ahead, 0)
            prefetch(ahead, len(tree.axes) - 1)
            row = values[np.uint32(tree.rows[point])]
            for axis in range(len(tree.axes)):
                tree.coords[axis, point] = row[axis] - tree.origin[axis]
        if place > first:  # A vector load would stall on values that were stored just now.
            _measure_leaf(tree, max(leaves[place - 1], 0))


@inline
def _measure_leaf(tree: BoxTree, node: int) -> None:
    start, stop, scatter = max(tree.start[node], 0), tree.stop[node], 0.0
    for axis in range(len(tree.axes)):
        # Summing offsets from one member keeps precision, and gives duplicates an exact mean.
        anchor = tree.coords[axis, start]
        least = most = broadcast(anchor)
        sums = squares = broadcast(0.0)
        for point in range(start, stop, WIDTH):
            values = load(tree.coords[axis], point, stop, anchor)
            least, most = minimum(least, values), maximum(most, values)
            sums += values - anchor
            squares += (values - anchor) * (values - anchor)
        tree.low[node, axis], tree.high[node, axis] = lane_min(least), lane_max(most)
        offset = lane_sum(sums) / (stop - start)
        tree.mean[node, axis] = anchor + offset
        scatter += lane_sum(squares) - offset**2 * (stop - start)
    tree.scatter[node] = scatter


@kernel
def _measure_branches(tree: BoxTree) -> None:
    for node in range(len(tree.child) - 1, -1, -1):
        left, right = tree.child[node], tree.child[node] + 1
        if left == LEAF:
            continue
        left_count = tree.stop[left] - tree.start[left]
        right_fraction = (tree.stop[right] - tree.start[right]) / (
            tree.stop[node] - tree.start[node]
        )
        tree.scatter[node] = tree.scatter[left] + tree.scatter[right]
        for axis in range(len(tree.axes)):
            tree.low[node, axis] = min(tree.low[left, axis], tree.low[right, axis])
            tree.high[node, axis] = max(tree.high[left, axis], tree.high[right, axis])
            offset = tree.mean[right, axis] - tree.mean[left, axis]
            tree.mean[node, axis] = tree.mean[left, axis] + offset * right_fraction
            tree.scatter[node] += offset**2 * left_count * right_fraction


def bounds_of(values: Floats, work: Work) -> tuple[Floats, Floats]:
    """The axis-aligned bounding box: each column's minimum and maximum. NaN counts as infinity."""
    if len(values) == 0:
        return np.zeros(values.shape[1]), np.zeros(values.shape[1])
    axes, flat = tuple(range(values.shape[1])), read_only(values.ravel())
    chunks = np.array(work.spread(_bounds, len(values), 4 * POINTS_PER_PASS, axes, flat))
    return chunks[:, 0].min(axis=0), chunks[:, 1].max(axis=0)


@kernel
def _bounds(axes: Axes, values: Floats, start: int, stop: int) -> Floats:
    bounds, whole = np.empty((2, len(axes))), stop - (stop - start) % WIDTH
    for axis in range(len(axes)):
        bounds[0, axis], bounds[1, axis] = np.inf, -np.inf
    # In a flattened array, a SIMD lane that advances by eight rows stays on the same axis.
    for offset in range(0, WIDTH * len(axes), WIDTH):
        last = whole * len(axes) + offset
        least = load(values, last, stop * len(axes), np.inf)
        most = load(values, last, stop * len(axes), -np.inf)
        least, most = minimum(least, np.inf), minimum(most, np.inf)
        for place in range(start * len(axes) + offset, last, WIDTH * len(axes)):
            loaded = minimum(load(values, place, place + WIDTH, 0.0), np.inf)  # This ends NaN.
            least, most = minimum(loaded, least), maximum(loaded, most)
        for lane in range(WIDTH):
            axis = (offset + lane) % len(axes)
            bounds[0, axis] = min(bounds[0, axis], least[lane])
            bounds[1, axis] = max(bounds[1, axis], most[lane])
    return bounds
