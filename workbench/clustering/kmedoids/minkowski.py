"""Minkowski distances of order `p` (1 is Manhattan, 2 is Euclidean), and the nearest medoids."""

from typing import NamedTuple

import numpy as np

from workbench.clustering.kmeans.assignment import by_axis
from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.jit import inline, kernel
from workbench.core.simd import (
    WIDTH,
    Lanes,
    broadcast,
    lane_min,
    lane_sum,
    load,
    maximum,
    minimum,
    select,
    sqrt,
    store,
)
from workbench.core.work import Work
from workbench.spatial.geometry import Axes, span, squared_distances
from workbench.spatial.ordering import in_input_order
from workbench.spatial.points import Points
from workbench.spatial.tree import LEAF_SIZE, BoxTree, leaves_in_order

TINY = 1e-300
"""A divisor to use in place of 0."""

# This margin exceeds any rounding error, so a medoid in a tie is never dropped.
_SAFELY_MORE = 1 + 1e-10


class Assignment(NamedTuple):
    ids: Labels
    """The nearest medoid of each point in tree order. Ties go to the lowest index."""
    loss: float
    """The sum of the distances."""


def distances_per_chunk(dimensions: int, p: float) -> int:
    """The number of distances that take a few milliseconds to compute."""
    return (1 << 23 if p in (1, 2) else 1 << 18) // dimensions


def distances_between(values: Floats, p: float, work: Work) -> Floats:
    """Compute the (M, M) distance matrix of (M, D) points."""
    count, dimensions = values.shape
    matrix, chunk = np.empty((count, count)), distances_per_chunk(dimensions, p) // 4 // count
    axes = tuple(range(dimensions))
    work.spread(_fill_rows, count, max(chunk, 1), axes, by_axis(values), p, matrix)
    return matrix


def assign(tree: BoxTree, medoids: Floats, p: float, work: Work) -> Assignment:
    """`medoids` are (k, D), and not relative to the tree's origin."""
    ids, leaves = np.empty(len(tree.rows), np.int32), leaves_in_order(tree)
    candidates = len(medoids) ** (1 - 1.5 / len(tree.axes))
    effort = int(LEAF_SIZE * candidates) + len(medoids)
    chunk = max(1, distances_per_chunk(len(tree.axes), p) // effort)
    columns = by_axis(medoids - tree.origin)
    return Assignment(
        ids, sum(work.spread(_assign, len(leaves), chunk, tree, leaves, columns, p, ids))
    )


def nearest_medoids(points: Points, medoids: Floats, p: float, work: Work) -> Labels:
    """Return the index of the nearest medoid for each input row."""
    tree = points.tree(work)
    return in_input_order(tree.rows, assign(tree, medoids, p, work).ids, work)


def predict_medoids(medoids: Floats, p: float, values: Floats, work: Work) -> Labels:
    return nearest_medoids(Points(values, work), medoids, p, work)


@inline
def distances(
    axes: Axes, coords: Floats, start: int, stop: int, queries: Floats, query: int, p: float
) -> Lanes:
    """The distances from the next eight columns of `coords` to one query; 0 from `stop` on."""
    total = largest = broadcast(0.0)
    if p == 2:
        squares = squared_distances(axes, coords, start, stop, queries, query)
        return sqrt(select(squares < np.inf, squares, 0.0))
    for axis in range(len(axes)):
        gaps = magnitudes(offsets(coords, axis, start, stop, queries[axis, query]))
        total, largest = total + gaps, maximum(largest, gaps)
    if p == 1:
        return total
    # Dividing by the largest difference keeps the powers from overflowing or all underflowing.
    total, scale = broadcast(0.0), maximum(largest, TINY)
    for axis in range(len(axes)):
        gaps = magnitudes(offsets(coords, axis, start, stop, queries[axis, query]))
        total += power(gaps / scale, p)
    return largest * power(total, 1 / p)


@inline
def offsets(coords: Floats, axis: int, start: int, stop: int, place: float) -> Lanes:
    return load(coords[axis], start, stop, place) - place


@inline
def magnitudes(values: Lanes) -> Lanes:
    return maximum(values, values * -1.0)


@inline
def power(values: Lanes, exponent: float) -> Lanes:
    """Raise to a power. Multiples of 0.5 need no logarithm, which has no SIMD instruction."""
    result = broadcast(1.0)
    if 2 * exponent != int(2 * exponent):
        for lane in range(WIDTH):
            result = select(1 << lane, values[lane] ** exponent, result)
        return result
    whole = int(exponent)
    if whole != exponent:
        result = sqrt(values)
    while whole:
        result = result * values if whole & 1 else result
        values, whole = values * values, whole >> 1
    return result


@kernel
def _fill_rows(axes: Axes, coords: Floats, p: float, matrix: Floats, first: int, last: int) -> None:
    count = len(matrix)
    for row in span(first, last):
        for point in range(0, count, WIDTH):
            store(matrix[row], point, count, distances(axes, coords, point, count, coords, row, p))


@kernel
def _assign(
    tree: BoxTree, leaves: Indices, medoids: Floats, p: float, ids: Labels, first: int, last: int
) -> float:
    k, loss = medoids.shape[1], broadcast(0.0)
    candidates, to_middle, probes = (
        np.empty(k, np.int32),
        np.empty(k),
        np.empty((len(tree.axes), 2)),
    )
    for leaf in leaves[first:last]:
        count = _shortlist(tree, leaf, medoids, p, probes, to_middle, candidates)
        stop = tree.stop[leaf]
        for point in range(tree.start[leaf], stop, WIDTH):
            least, owners = broadcast(np.inf), broadcast(0.0)
            for medoid in candidates[:count]:
                found = distances(tree.axes, tree.coords, point, stop, medoids, medoid, p)
                least, owners = minimum(found, least), select(found < least, medoid, owners)
            loss += least
            for lane in range(min(WIDTH, stop - point)):
                ids[point + lane] = owners[lane]
    return lane_sum(loss)


@inline
def _shortlist(
    tree: BoxTree,
    leaf: int,
    medoids: Floats,
    p: float,
    probes: Floats,
    to_middle: Floats,
    candidates: Indices,
) -> int:
    """List the medoids that the triangle inequality does not rule out for this leaf."""
    k, count, least = len(candidates), 0, broadcast(np.inf)
    for axis in range(len(tree.axes)):
        low, high = tree.low[leaf, axis], tree.high[leaf, axis]
        middle = (low + high) / 2
        probes[axis, 0], probes[axis, 1] = middle, low if middle - low > high - middle else high
    for first in range(0, k, WIDTH):
        store(to_middle, first, k, distances(tree.axes, medoids, first, k, probes, 0, p))
        least = minimum(least, load(to_middle, first, k, np.inf))
    radius = distances(tree.axes, probes, 1, 2, probes, 0, p)[0]
    limit = (lane_min(least) + 2 * radius) * _SAFELY_MORE
    for medoid in range(k):
        candidates[count] = medoid
        count += to_middle[medoid] <= limit
    return count
