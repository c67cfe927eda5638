"""What the tracker needs of one frame. It depends on no other frame, so any thread can make it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Keys, Labels, Mask, read_only
from workbench.core.cloud import PointCloud
from workbench.core.jit import kernel
from workbench.core.setup.model import level_axes
from workbench.core.units import conversion
from workbench.core.work import Work
from workbench.sequences.tracking.free_space import FreeSpace, are_free, free_space
from workbench.sequences.tracking.odometry import transformed
from workbench.sequences.tracking.voxel_map import VoxelMap, voxel_map
from workbench.spatial.points import Points
from workbench.spatial.sensor import likely_sensor

SAMPLES = 24
STREET_CELL = 0.6
"""In metres. A smaller scene gets smaller cells, and the tracker's tolerances are in cells."""
_CELLS_IN_RADIUS = 25
_PIXELS_BEYOND = np.radians(1.5)
_DIAGONAL = 0.5**0.5
AXES = np.array(
    [[1, 0, 0], [0, 1, 0], [0, 0, 1], [_DIAGONAL, _DIAGONAL, 0], [_DIAGONAL, -_DIAGONAL, 0]]
)
"""A *hull* is a (2, 5) array of the least and greatest coordinates along these: a 10-DOP."""


class Scene(NamedTuple):
    """The tracker works in metres from the sensor, with z up."""

    to_metric: Floats
    """The (4, 4) transform from a cloud's `positions`."""
    cell: float

    @classmethod
    def of(cls, cloud: PointCloud, work: Work) -> "Scene":
        to_metric, unit = np.eye(4), cloud.setup.unit
        to_metric[:3, :3] = level_axes(cloud.setup.up) * conversion(unit, "m")
        if len(sample := cloud.sample(2000)) == 0:
            return cls(to_metric, STREET_CELL)
        sensor = likely_sensor(Points(sample, work, cloud))
        to_metric[:3, 3] = -to_metric[:3, :3] @ sensor
        sample = transformed(sample, to_metric)
        radius = np.quantile(np.linalg.norm(sample - np.median(sample, axis=0), axis=1), 0.9)
        cell = float(radius) / _CELLS_IN_RADIUS or STREET_CELL
        return cls(to_metric, min(cell, STREET_CELL) if unit else cell)

    def points_of(self, cloud: PointCloud) -> Floats:
        if np.array_equal(self.to_metric, np.eye(4)):
            return cloud.positions
        with np.errstate(invalid="ignore", over="ignore"):
            return transformed(cloud.positions, self.to_metric)


@dataclass(frozen=True, eq=False)
class Observation:
    """The clusters have the ids from 0 without gaps. Places are in the `Scene`'s coordinates."""

    points: Floats
    ids: Labels
    voxels: VoxelMap
    space: FreeSpace
    sizes: Keys
    samples: Floats
    """(K, SAMPLES, 3) places that are spread over each cluster."""

    @classmethod
    def of(
        cls, points: Floats, ids: Labels, cell: float, space: FreeSpace | None = None
    ) -> "Observation":
        voxels = voxel_map(points, ids, cell)
        rows = np.flatnonzero(voxels.ids >= 0)
        owners = voxels.ids[rows]
        counts, sizes = (
            np.bincount(owners),
            np.bincount(owners, voxels.counts[rows]).astype(np.int64),
        )
        rows = rows[np.argsort(owners.astype(np.min_scalar_type(len(sizes))), kind="stable")]
        steps = (2 * np.arange(SAMPLES) + 1) * counts[:, None] // (2 * SAMPLES)
        samples = voxels.means.take(rows[(counts.cumsum() - counts)[:, None] + steps], axis=0)
        return cls(points, ids, voxels, space or free_space(points, ids), sizes, samples)

    def hulls(self, pose: Floats) -> tuple[Floats, Mask]:
        """The clusters' (K, 2, 5) hulls in the world, and which of their sides are *open*.

        A side is open if the space beyond it is seen to be free. Then it is a true edge of the
        object, and not that of a shadow or of a fragment.
        """
        axes, cell = AXES @ pose[:3, :3], self.voxels.cell
        hulls, rows = _hulls(read_only(self.points), read_only(self.ids), axes, len(self.sizes))
        ends = self.points.take(rows, axis=0)
        steps = np.maximum(0.75 * cell, _PIXELS_BEYOND * np.sqrt(np.vecdot(ends, ends)))
        outwards = steps[..., None] * np.array([-axes, axes])
        # A side that faces the sensor obliquely may also continue behind something next to it.
        aside = ends[..., [1, 0, 2]] * [-1, 1, 0]
        aside *= (np.vecdot(aside, outwards) / (np.vecdot(aside, aside) + 1e-30))[..., None]
        is_open = are_free(self.space, (ends + outwards).reshape(-1, 3), cell / 4)
        is_open &= are_free(self.space, (ends + aside).reshape(-1, 3), -2 * cell)
        return hulls + AXES @ pose[:3, 3], is_open.reshape(rows.shape)


@kernel
def _hulls(points: Floats, ids: Labels, axes: Floats, count: int) -> tuple[Floats, Keys]:
    """The hulls, and the row of the point on each side."""
    hulls, rows = np.empty((count, 2, 5)), np.empty((count, 2, 5), np.int64)
    for each in range(count):
        for axis in range(5):
            hulls[each, 0, axis], hulls[each, 1, axis] = np.inf, -np.inf
    for row, each in enumerate(ids):
        if each >= 0:
            x, y, z = points[row, 0], points[row, 1], points[row, 2]
            for axis in range(5):
                along = x * axes[axis, 0] + y * axes[axis, 1] + z * axes[axis, 2]
                if along < hulls[each, 0, axis]:
                    hulls[each, 0, axis], rows[each, 0, axis] = along, row
                if along > hulls[each, 1, axis]:
                    hulls[each, 1, axis], rows[each, 1, axis] = along, row
    return hulls, rows


def hull_centers(hulls: Floats) -> Floats:
    return (hulls[..., 0, :3] + hulls[..., 1, :3]) / 2


def hull_gaps(first: Floats, second: Floats) -> Floats:
    """The distance between hulls, which is negative if they overlap."""
    gaps = np.maximum(first[..., 0, :] - second[..., 1, :], second[..., 0, :] - first[..., 1, :])
    return np.asarray(gaps.max(axis=-1))
