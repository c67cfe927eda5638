"""Sums over each centre's points, from which its error and its next position follow.

Kernels keep them as `sums[center, column, lane]`, and take centres as a (D, k) array.
"""

from typing import NamedTuple, Self

import numpy as np

from workbench.core.arrays import Floats, Indices
from workbench.core.jit import inline, kernel
from workbench.core.lanes import WIDTH, Lanes, filled, lane_sum, lesser, load, select, store
from workbench.spatial.geometry import Axes, squared_distances
from workbench.spatial.tree import BoxTree

COUNT, ERROR, PULL = 0, 1, 2

# One point changing sides moves a centre much further than this share of its coordinates.
_ROUNDING = 1e-14


class Totals(NamedTuple):
    counts: Floats
    errors: Floats
    """Of squared distances to the centre."""
    pulls: Floats
    """(k, D), of offsets from the centre."""

    @classmethod
    def of_table(cls, table: Floats) -> Self:
        return cls(table[:, COUNT], table[:, ERROR], table[:, PULL:])

    @property
    def moves(self) -> Floats:
        """From each centre to the mean of its points."""
        return self.pulls / np.maximum(self.counts, 1)[:, None]

    @property
    def scatters(self) -> Floats:
        """The errors, were each centre at the mean of its points."""
        scatters: Floats = np.maximum(self.errors - np.vecdot(self.pulls, self.moves), 0.0)
        return scatters


def by_axis(centers: Floats) -> Floats:
    """A copy of (k, D) centres in the layout that kernels take."""
    return np.array(centers.T, np.float64, order="C")


@kernel
def zero_sums(k: int, dimensions: int) -> Floats:
    """Aligned so that no eight lanes straddle two cache lines, which would slow each addition."""
    size = k * (PULL + dimensions) * WIDTH
    room = np.zeros(size + WIDTH)
    start = -np.int64(room.ctypes.data // room.itemsize) % WIDTH
    return room[start : start + size].reshape(k, PULL + dimensions, WIDTH)


@kernel
def move_to_means(table: Floats, centers: Floats) -> tuple[float, float, float, int]:
    """Returns the error, how much the move lowers it, the shift, and the number of empty ones.

    These centres are (k, D).
    """
    error = gain = shift = 0.0
    empty = 0
    for center in range(len(table)):
        count = table[center, COUNT]
        if count == 0:
            empty += 1
            continue
        error += table[center, ERROR]
        move, scale = 0.0, table[center, ERROR] / count
        for axis in range(centers.shape[1]):
            move += (table[center, PULL + axis] / count) ** 2
            scale += centers[center, axis] ** 2
        if move > _ROUNDING**2 * scale:
            gain, shift = gain + count * move, shift + move
            for axis in range(centers.shape[1]):
                centers[center, axis] += table[center, PULL + axis] / count
    return error, gain, shift, empty


@inline
def add_box(tree: BoxTree, node: int, centers: Floats, center: int, sums: Floats) -> None:
    count = tree.stop[node] - tree.start[node]
    error = tree.scatter[node]
    for axis in range(len(tree.axes)):
        offset = tree.mean[node, axis] - centers[axis, center]
        error += count * offset**2
        sums[center, PULL + axis, 0] += count * offset
    sums[center, COUNT, 0] += count
    sums[center, ERROR, 0] += error


@inline
def add_to_nearest(
    axes: Axes,
    coords: Floats,
    point: int,
    stop: int,
    centers: Floats,
    candidates: Indices,
    sums: Floats,
) -> Lanes:
    """Add each of the next eight points to its nearest candidate, and return those."""
    least, owners = filled(np.inf), filled(-1.0)
    for center in candidates:
        distances = squared_distances(axes, coords, point, stop, centers, center)
        least, owners = lesser(distances, least), select(distances < least, center, owners)
    for center in candidates:
        owned = owners == center
        # Among few candidates a branch costs more than adding nothing does.
        if len(candidates) < WIDTH or owned:
            add_lanes(axes, coords, point, stop, centers, center, owned, least, sums)
    return owners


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
    """Add to one centre those of the next eight points that are in the mask `owned`."""
    accumulate(sums[center, COUNT], owned, filled(1.0))
    accumulate(sums[center, ERROR], owned, distances)
    for axis in range(len(axes)):
        offsets = load(coords[axis], point, stop, 0.0) - centers[axis, center]
        accumulate(sums[center, PULL + axis], owned, offsets)


@inline
def accumulate(sums: Floats, mask: int, values: Lanes) -> None:
    store(sums, 0, WIDTH, load(sums, 0, WIDTH, 0.0) + select(mask, values, 0.0))


@kernel
def sum_lanes(sums: Floats) -> Floats:
    """The table of totals: a row for each centre."""
    table = np.empty((len(sums), sums.shape[1]))
    for center in range(len(table)):
        for column in range(table.shape[1]):
            table[center, column] = lane_sum(load(sums[center, column], 0, WIDTH, 0.0))
    return table
