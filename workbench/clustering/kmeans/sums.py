"""The sums over each cluster of k-means, and the update step (M step) that follows from them.

Kernels take centroids as (D, k), and accumulate into `sums[centroid, column, SIMD lane]`.
"""

from typing import NamedTuple, Self

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.jit import inline, kernel
from workbench.core.simd import (
    WIDTH,
    Lanes,
    aligned_zeros,
    broadcast,
    lane_count,
    lane_sum,
    load,
    local_zeros,
    minimum,
    select,
    store,
)
from workbench.spatial.geometry import Axes, squared_distances
from workbench.spatial.tree import BoxTree

COUNT, SSE, OFFSET = 0, 1, 2

# A smaller relative move is rounding error: one reassigned point moves a centroid much further.
_ROUNDING = 1e-14
_LARGEST = 1e308
"""It is less only than the infinite distance of the lanes past the last point."""


class ClusterSums(NamedTuple):
    """Sums over the points of each cluster, which give its inertia and its next centroid."""

    counts: Floats
    inertias: Floats
    """The sum of squared distances to the centroid."""
    offset_sums: Floats
    """(k, D): the sum of offsets from the centroid."""

    @classmethod
    def of_table(cls, table: Floats) -> Self:
        return cls(table[:, COUNT], table[:, SSE], table[:, OFFSET:])

    @property
    def moves(self) -> Floats:
        """The vector from each centroid to the mean of its points."""
        return self.offset_sums / np.maximum(self.counts, 1)[:, None]

    @property
    def scatters(self) -> Floats:
        """The inertia that each cluster would have with its centroid at its mean."""
        scatters: Floats = np.maximum(self.inertias - np.vecdot(self.offset_sums, self.moves), 0.0)
        return scatters


@kernel
def zero_sums(k: int, dimensions: int) -> Floats:
    return aligned_zeros(k * (OFFSET + dimensions), WIDTH).reshape(k, OFFSET + dimensions, WIDTH)


@kernel
def update_centroids(table: Floats, centers: Floats) -> tuple[float, float, float, int]:
    """The update step (M step): move each of the (k, D) centroids to the mean of its points.

    Returns the inertia, its decrease, the sum of squared moves, and the number of empty clusters.
    """
    inertia = gain = shift = 0.0
    empty = 0
    for center in range(len(table)):
        count = table[center, COUNT]
        if count == 0:
            empty += 1
            continue
        inertia += table[center, SSE]
        move, scale = 0.0, table[center, SSE] / count
        for axis in range(centers.shape[1]):
            move += (table[center, OFFSET + axis] / count) ** 2
            scale += centers[center, axis] ** 2
        if move > _ROUNDING**2 * scale:
            gain, shift = gain + count * move, shift + move
            for axis in range(centers.shape[1]):
                centers[center, axis] += table[center, OFFSET + axis] / count
    return inertia, gain, shift, empty


@inline
def add_box(tree: BoxTree, node: int, centers: Floats, center: int, sums: Floats) -> None:
    count = tree.stop[node] - tree.start[node]
    inertia = tree.scatter[node]
    for axis in range(len(tree.axes)):
        offset = tree.mean[node, axis] - centers[axis, center]
        inertia += count * offset**2
        sums[center, OFFSET + axis, 0] += count * offset
    sums[center, COUNT, 0] += count
    sums[center, SSE, 0] += inertia


@inline
def add_to_nearer(
    axes: Axes,
    coords: Floats,
    start: int,
    stop: int,
    centers: Floats,
    one: int,
    other: int,
    sums: Floats,
) -> None:
    """Add each of these points to the nearer of two centroids. A tie goes to `one`."""
    own, others = sums[np.uint32(one)], sums[np.uint32(other)]
    from_one, from_other, count = local_zeros(axes), local_zeros(axes), 0
    for point in range(start, stop, WIDTH):
        to_one = squared_distances(axes, coords, point, stop, centers, one)
        to_other = squared_distances(axes, coords, point, stop, centers, other)
        # All is read before any sum is written, so that the compiler can reuse the offsets.
        for axis in range(len(axes)):
            values = load(coords[axis], point, stop, 0.0 if axis else np.inf)
            store(from_one[axis], 0, WIDTH, values - centers[axis, one])
            store(from_other[axis], 0, WIDTH, values - centers[axis, other])
        goes, stays = to_other < to_one, to_one <= minimum(to_other, _LARGEST)
        count += lane_count(goes)
        accumulate(own[SSE], stays, to_one)
        accumulate(others[SSE], goes, to_other)
        for axis in range(len(axes)):
            accumulate(own[OFFSET + axis], stays, load(from_one[axis], 0, WIDTH, 0.0))
            accumulate(others[OFFSET + axis], goes, load(from_other[axis], 0, WIDTH, 0.0))
    own[COUNT, 0] += stop - start - count
    others[COUNT, 0] += count


@inline
def add_lanes(
    axes: Axes,
    coords: Floats,
    point: int,
    stop: int,
    centers: Floats,
    center: int,
    owned: int,
    distances: Lanes,
    sums: Floats,
) -> None:
    """Add to one centroid those of the next eight points that are in the mask `owned`."""
    accumulate(sums[center, COUNT], owned, broadcast(1.0))
    accumulate(sums[center, SSE], owned, distances)
    for axis in range(len(axes)):
        offsets = load(coords[axis], point, stop, 0.0) - centers[axis, center]
        accumulate(sums[center, OFFSET + axis], owned, offsets)


@inline
def accumulate(sums: Floats, mask: int, values: Lanes) -> None:
    store(sums, 0, WIDTH, load(sums, 0, WIDTH, 0.0) + select(mask, values, 0.0))


@kernel
def sum_lanes(sums: Floats) -> Floats:
    """Add up the SIMD lanes, which gives a table with one row for each centroid."""
    table = np.empty((len(sums), sums.shape[1]))
    for center in range(len(table)):
        for column in range(table.shape[1]):
            table[center, column] = lane_sum(load(sums[center, column], 0, WIDTH, 0.0))
    return table
