"""Heights above the ground for clusters that come without them, as from a project or a file."""

from weakref import WeakKeyDictionary

import numpy as np

from workbench.core.arrays import Floats, Labels, Mask, read_only
from workbench.core.cloud import PointCloud
from workbench.core.labels import GROUND
from workbench.core.setup.model import Vector, levelled
from workbench.core.setup.validity import finite_rows
from workbench.core.work import Work
from workbench.spatial.interpolation import normalized_heights

_LATEST: WeakKeyDictionary[PointCloud, tuple[Vector, Mask, Floats]] = WeakKeyDictionary()
"""The table needs the heights after every correction, and few corrections change the ground."""


def interpolated_heights(cloud: PointCloud, ids: Labels, up: Vector) -> Floats | None:
    """From the nearest ground points, or None if there are none. Rows not finite get NaN."""
    is_ground, latest = ids == GROUND, _LATEST.get(cloud)
    if latest and latest[0] == up and np.array_equal(latest[1], is_ground):
        return latest[2]
    rows = np.flatnonzero(finite_rows(cloud.positions))
    if not is_ground[rows].any():
        return None
    heights, points = np.full(len(ids), np.nan), levelled(cloud.positions.take(rows, axis=0), up)
    heights[rows] = normalized_heights(points, is_ground[rows], Work())
    _LATEST[cloud] = up, is_ground, read_only(heights)
    return read_only(heights)
