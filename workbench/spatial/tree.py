"""A binary tree of bounding boxes over points in any number of dimensions."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys
from workbench.core.jit import inline, kernel
from workbench.core.work import Work
from workbench.spatial.geometry import Axes, fit_box, halve, span
from workbench.spatial.ordering import POINTS_PER_PASS, gather, row_bits, sort_packed

LEAF_SIZE = 48
LEAF = 0
"""What `child` holds for a leaf: the root is nobody's child."""

_DIGIT_BITS = 7
_NODES_PER_PASS = 1 << 12


class BoxTree(NamedTuple):
    """Node 0 is the root. Each node holds the points from its `start` up to its `stop`."""

    axes: Axes
    origin: Floats
    """Taken off all coordinates in the tree, so that sums stay precise. That rounds nothing."""
    coords: Floats
    """(D, N), in tree order."""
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
    count, dimensions = values.shape
    axes = tuple(range(dimensions))
    keys = _morton_keys(values, low, high, work)
    rows = sort_packed(keys, work)
    start, stop, child, depth = _split_nodes(values, keys, rows, work)
    del keys
    origin = _exact_origin(low, high)
    coords = gather(values, rows, origin, work)
    lows, highs, means = np.empty((3, len(start), dimensions))
    scatter = np.empty(len(start))
    tree = BoxTree(
        axes, origin, coords, rows, start, stop, child, lows, highs, means, scatter, depth
    )
    work.spread(_measure_leaves, len(start), _NODES_PER_PASS, tree)
    _measure_branches(tree)
    return tree


def _exact_origin(low: Floats, high: Floats) -> Floats:
    """Numbers within a factor of two subtract exactly; other axes are near zero already."""
    near, far = np.minimum(abs(low), abs(high)), np.maximum(abs(low), abs(high))
    return np.where(((low > 0) | (high < 0)) & (far <= 2 * near), low, 0.0)


def _morton_keys(values: Floats, low: Floats, high: Floats, work: Work) -> Keys:
    count, dimensions = values.shape
    axis_bits = min(2 * _DIGIT_BITS, (63 - row_bits(count)) // dimensions)
    places = np.arange(_DIGIT_BITS)
    spaced_digits = (np.arange(1 << _DIGIT_BITS)[:, None] >> places & 1) @ (
        1 << places * dimensions
    )
    scale = ((1 << axis_bits) - 1) / max(float((high - low).max()), 1e-300)
    keys = np.empty(count, np.int64)
    arguments = tuple(range(dimensions)), values, low, scale, spaced_digits, row_bits(count), keys
    work.spread(_interleave, count, POINTS_PER_PASS, *arguments)
    return keys


@kernel
def _interleave(
    axes: Axes,
    values: Floats,
    low: Floats,
    scale: float,
    spaced_digits: Keys,
    bits: int,
    keys: Keys,
    start: int,
    stop: int,
) -> None:
    digit_mask = (1 << _DIGIT_BITS) - 1
    upper_shift = min(_DIGIT_BITS * len(axes), 63)
    for row in span(start, stop):
        key = 0
        for axis in range(len(axes)):
            level = int((values[row, axis] - low[axis]) * scale)
            upper = spaced_digits[level >> _DIGIT_BITS & digit_mask]
            key = key << 1 | upper << upper_shift | spaced_digits[level & digit_mask]
        keys[row] = key << bits | row


def _split_nodes(
    values: Floats, keys: Keys, rows: Indices, work: Work
) -> tuple[Indices, Indices, Indices, int]:
    """Each node's start, stop and child, built level by level, and the number of levels."""
    starts, stops = [np.zeros(1, np.int32)], [np.full(1, len(rows), np.int32)]
    while (crowded := np.flatnonzero(stops[-1] - starts[-1] > LEAF_SIZE)).size:
        start, stop = starts[-1][crowded].repeat(2), stops[-1][crowded].repeat(2)
        chunk = max(1, len(crowded) * 8 * POINTS_PER_PASS // len(rows))
        work.spread(_cut_in_two, len(crowded), chunk, values.T, keys, rows, start, stop)
        starts.append(start)
        stops.append(stop)
    start, stop = np.concatenate(starts), np.concatenate(stops)
    is_branch = stop - start > LEAF_SIZE
    child = np.where(is_branch, 2 * is_branch.cumsum(dtype=np.int32) - 1, np.int32(LEAF))
    return start, stop, child, len(starts)


@kernel
def _cut_in_two(
    coords: Floats, keys: Keys, rows: Indices, start: Indices, stop: Indices, first: int, last: int
) -> None:
    """Entries 2i and 2i + 1 both hold their parent's range; give each its own part."""
    low, high = np.empty((1, len(coords))), np.empty((1, len(coords)))
    for pair in span(first, last):
        begin, end = start[2 * pair], stop[2 * pair]
        if keys[begin] != keys[end - 1]:
            cut = _first_in_upper_half(keys, begin, end)
        else:
            # The keys are too coarse here, as when one stray point stretches the bounds.
            fit_box(coords, rows[begin:end], low, high, 0)
            cut = begin + halve(coords, rows[begin:end], low, high, 0)
        stop[2 * pair] = start[2 * pair + 1] = cut


@inline
def _first_in_upper_half(keys: Keys, start: int, stop: int) -> int:
    """Bisect for the place where the highest bit that varies in the range turns on."""
    first, last = keys[start], keys[stop - 1]
    below, length = np.int64(start), stop - start
    while length > 1:
        half = length // 2
        key = keys[below + half]
        below += half * (key ^ first < key ^ last)
        length -= half
    return int(below + 1)


@kernel
def _measure_leaves(tree: BoxTree, first: int, last: int) -> None:
    for node in span(first, last):
        if tree.child[node] != LEAF:
            continue
        start, stop = tree.start[node], tree.stop[node]
        tree.scatter[node] = 0.0
        for axis in range(len(tree.axes)):
            # Sums of offsets from a member lose no precision, and give equal points their own mean.
            least = most = anchor = tree.coords[axis, start]
            total = squares = 0.0
            for i in span(start, stop):
                value = tree.coords[axis, i]
                least, most = min(least, value), max(most, value)
                total += value - anchor
                squares += (value - anchor) ** 2
            tree.low[node, axis], tree.high[node, axis] = least, most
            tree.mean[node, axis] = anchor + total / (stop - start)
            tree.scatter[node] += squares - total**2 / (stop - start)


@kernel
def _measure_branches(tree: BoxTree) -> None:
    for node in range(len(tree.child) - 1, -1, -1):
        left, right = tree.child[node], tree.child[node] + 1
        if left == LEAF:
            continue
        left_count = tree.stop[left] - tree.start[left]
        right_share = (tree.stop[right] - tree.start[right]) / (tree.stop[node] - tree.start[node])
        tree.scatter[node] = tree.scatter[left] + tree.scatter[right]
        for axis in range(len(tree.axes)):
            tree.low[node, axis] = min(tree.low[left, axis], tree.low[right, axis])
            tree.high[node, axis] = max(tree.high[left, axis], tree.high[right, axis])
            offset = tree.mean[right, axis] - tree.mean[left, axis]
            tree.mean[node, axis] = tree.mean[left, axis] + offset * right_share
            tree.scatter[node] += offset**2 * left_count * right_share
