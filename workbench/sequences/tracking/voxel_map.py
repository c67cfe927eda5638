"""A frame as a hashed grid of voxels, in which the voxel nearest to a place is found at once."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys, Labels, read_only
from workbench.core.jit import inline, kernel
from workbench.core.labels import GROUND, LEFT_OUT

TALLNESS = 1.5
"""A voxel's height over its width. The rings of a LiDAR are farther apart than their points."""
_GROUND_STRIDE = 3
_BITS = 21
_LARGEST = 2.0 ** (_BITS - 1) - 2


class VoxelMap(NamedTuple):
    """A voxel holds the points of one cell that share an id, so a cell may have several."""

    cell: float
    slots: Indices
    """The hash table: a voxel, or -1."""
    keys: Keys
    ids: Labels
    counts: Floats
    means: Floats
    covariances: Floats
    """(V, 6): xx, xy, xz, yy, yz and zz."""


def voxel_map(points: Floats, ids: Labels, cell: float) -> VoxelMap:
    """Points that are left out get no voxel, and the ground is thinned."""
    slots = np.full(2 << len(points).bit_length(), -1, np.int32)
    return VoxelMap(cell, slots, *_fill(read_only(points), read_only(ids), cell, slots))


@kernel
def nearest_ids(voxels: VoxelMap, places: Floats, reach: float) -> Labels:
    """For each place, the id of the nearest voxel that is not ground, or LEFT_OUT beyond reach."""
    found = np.empty(len(places), np.int32)
    for i in range(len(places)):
        x, y, z = places[i, 0], places[i, 1], places[i, 2]
        if i and x == places[i - 1, 0] and y == places[i - 1, 1] and z == places[i - 1, 2]:
            found[i] = found[i - 1]
        else:
            voxel = nearest_voxel(voxels, x, y, z, False, reach)
            found[i] = voxels.ids[voxel] if voxel >= 0 else LEFT_OUT
    return found


@inline
def nearest_voxel(
    voxels: VoxelMap, x: float, y: float, z: float, is_ground: bool, reach: float
) -> int:
    """Search the eight cells around a place. Return -1 if they have no voxel of that kind."""
    half, mask = voxels.cell / 2, len(voxels.slots) - 1
    corner = _key(x - half, y - half, z - half * TALLNESS, 1 / voxels.cell)
    best, least = -1, reach**2
    for way in range(8):
        key = corner + ((way & 1) << 2 * _BITS) + ((way >> 1 & 1) << _BITS) + (way >> 2)
        slot = _hash(key) & mask
        while voxels.slots[slot] >= 0:
            voxel = voxels.slots[slot]
            if voxels.keys[voxel] == key and (voxels.ids[voxel] == GROUND) == is_ground:
                square = (voxels.means[voxel, 0] - x) ** 2 + (voxels.means[voxel, 1] - y) ** 2
                square += ((voxels.means[voxel, 2] - z) / TALLNESS) ** 2
                if square < least:
                    best, least = voxel, square
            slot = (slot + 1) & mask
    return best


@inline
def _key(x: float, y: float, z: float, per_length: float) -> int:
    key = 0
    for cells in (x * per_length, y * per_length, z * per_length * (1 / TALLNESS)):
        key = key << _BITS | int(min(max(cells, -_LARGEST), _LARGEST) + _LARGEST)
    return key


@inline
def _hash(key: int) -> int:
    """Cells above each other get successive slots, which share a cache line."""
    return ((key >> _BITS) * 0x2545F4914F6CDD1D >> 32) + 2 * key


@kernel
def _fill(
    points: Floats, ids: Labels, cell: float, slots: Indices
) -> tuple[Keys, Labels, Floats, Floats, Floats]:
    keys, owners = np.empty(len(points), np.int64), np.empty(len(points), np.int32)
    sums, count, voxel, mask = np.empty((len(points), 10)), 0, -1, len(slots) - 1
    for row, each in enumerate(ids):
        if each == LEFT_OUT or (each == GROUND and row % _GROUND_STRIDE):
            continue
        x, y, z = points[row, 0], points[row, 1], points[row, 2]
        key = _key(x, y, z, 1 / cell)
        slot = _hash(key) & mask
        while voxel < 0 or keys[voxel] != key or owners[voxel] != each:
            voxel = slots[slot]
            if voxel < 0:
                voxel = slots[slot] = count
                keys[voxel], owners[voxel] = key, each
                for term in range(10):
                    sums[voxel, term] = 0.0
                count += 1
            slot = (slot + 1) & mask
        for term, value in enumerate((1.0, x, y, z, x * x, x * y, x * z, y * y, y * z, z * z)):
            sums[voxel, term] += value
    counts, means, covariances = np.empty(count), np.empty((count, 3)), np.empty((count, 6))
    for voxel in range(count):
        counts[voxel], term = sums[voxel, 0], 0
        for axis in range(3):
            means[voxel, axis] = sums[voxel, 1 + axis] / counts[voxel]
        for axis in range(3):
            for other in range(axis, 3):
                product = sums[voxel, 4 + term] / counts[voxel]
                covariances[voxel, term] = product - means[voxel, axis] * means[voxel, other]
                term += 1
    return keys[:count], owners[:count], counts, means, covariances
