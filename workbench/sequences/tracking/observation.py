"""What the tracker needs of one frame. It depends on no other frame, so any thread can make it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Keys, Labels, Mask, read_only
from workbench.core.cloud import PointCloud
from workbench.core.setup.model import level_axes
from workbench.core.units import conversion
from workbench.core.work import Work
from workbench.sequences.tracking.free_space import FreeSpace, are_free, free_space
from workbench.sequences.tracking.hulls import AXES, enclose, shifted
from workbench.sequences.tracking.odometry import inverse, transformed
from workbench.sequences.tracking.voxel_map import VoxelMap, voxel_map
from workbench.spatial.points import Points
from workbench.spatial.sensor import likely_sensor

SAMPLES = 24
PROBES = np.s_[1::3]
"""The samples that are tested against free space."""
STREET_CELL = 0.6
"""In metres. A smaller scene gets smaller cells, and the tracker's tolerances are in cells."""
_CELLS_IN_RADIUS, _WIDEST_IN_METRES = 25, 200
_PIXELS_BEYOND = np.radians(1.5)
_MOST_AVERTED = np.sin(np.radians(20))
_FREE_SHARE = 0.3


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
        could_be_metres = unit or radius < _WIDEST_IN_METRES
        return cls(to_metric, min(cell, STREET_CELL) if could_be_metres else cell)

    def points_of(self, cloud: PointCloud) -> Floats:
        if np.array_equal(self.to_metric, np.eye(4)):
            return cloud.positions
        return transformed(cloud.positions, self.to_metric)


class Shapes(NamedTuple):
    """A row for each cluster, in the world."""

    sizes: Keys
    samples: Floats
    hulls: Floats
    is_open: Mask
    """Whether the space beyond each side of a hull is seen to be free. Then the side is a true
    edge of the object, and not that of a shadow or of a fragment."""
    have_arrived: Mask
    """Whether an earlier frame saw the cluster's place empty."""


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
        counts, sizes = np.bincount(owners), np.bincount(owners, voxels.counts[rows])
        rows = rows[np.argsort(owners.astype(np.min_scalar_type(len(sizes))), kind="stable")]
        steps = (2 * np.arange(SAMPLES) + 1) * counts[:, None] // (2 * SAMPLES)
        samples = voxels.means.take(rows[(counts.cumsum() - counts)[:, None] + steps], axis=0)
        space = space or free_space(points, ids)
        return cls(points, ids, voxels, space, sizes.astype(np.int64), samples)

    def part(self, ids: Labels) -> "Observation":
        """Of the few points that these other ids put in clusters."""
        rows = np.flatnonzero(ids >= 0)
        return self.of(self.points.take(rows, axis=0), ids[rows], self.voxels.cell, self.space)

    def shapes(self, pose: Floats, earlier: tuple[FreeSpace, Floats]) -> Shapes:
        """`earlier` is the free space and the pose of an earlier frame."""
        axes, cell = AXES @ pose[:3, :3], self.voxels.cell
        hulls, rows = enclose(read_only(self.points), read_only(self.ids), axes, len(self.sizes))
        ends = self.points.take(rows, axis=0)
        ranges = np.sqrt(np.vecdot(ends, ends))
        steps = np.maximum(0.75 * cell, _PIXELS_BEYOND * ranges)
        outwards = steps[..., None] * np.array([-axes, axes])
        # A side that faces the sensor obliquely may also continue behind something next to it.
        aside = ends[..., [1, 0, 2]] * [-1, 1, 0]
        aside *= (np.vecdot(aside, outwards) / (np.vecdot(aside, aside) + 1e-30))[..., None]
        is_open = are_free(self.space, (ends + outwards).reshape(-1, 3), cell / 4)
        is_open &= are_free(self.space, (ends + aside).reshape(-1, 3), -2 * cell)
        # An object hides its own far sides.
        is_open &= (np.vecdot(ends, outwards) < _MOST_AVERTED * steps * ranges).ravel()
        probes = transformed(self.samples[:, PROBES], inverse(earlier[1]) @ pose)
        have_arrived = are_vacant(earlier[0], probes, cell)
        placed = transformed(self.samples, pose), shifted(hulls, pose[:3, 3])
        return Shapes(self.sizes, *placed, is_open.reshape(rows.shape), have_arrived)


def are_vacant(space: FreeSpace, probes: Floats, cell: float) -> Mask:
    """Whether a good part of each object's (K, P, 3) probes lie in free space."""
    free = are_free(space, probes.reshape(-1, 3), cell / 2).reshape(probes.shape[:2])
    return np.asarray(free.sum(axis=1) > _FREE_SHARE * probes.shape[1])
