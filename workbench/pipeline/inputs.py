"""The things that Python callers may pass in place of a PointCloud."""

from typing import Any

import numpy as np

from workbench.core.cloud import PointCloud

CloudLike = Any
"""A PointCloud, an array with a row per point, or an Open3D point cloud."""

FURTHER_COLUMNS = "columns"
"""The attribute that holds an array's columns after the third."""


def as_cloud(cloud: CloudLike) -> PointCloud:
    if isinstance(cloud, PointCloud):
        return cloud
    if type(cloud).__module__.startswith("open3d"):
        return _from_open3d(cloud.to_legacy() if hasattr(cloud, "to_legacy") else cloud)
    if is_wide_array(cloud):
        table = np.asarray(cloud)
        return PointCloud(table[:, :3], attributes={FURTHER_COLUMNS: table[:, 3:]})
    return PointCloud(cloud)


def is_wide_array(cloud: CloudLike) -> bool:
    shape: tuple[int, ...] = getattr(cloud, "shape", ())
    return len(shape) == 2 and shape[1] > 3


def _from_open3d(cloud: Any) -> PointCloud:
    colors = np.round(np.clip(cloud.colors, 0, 1) * 255) if cloud.has_colors() else None
    normals = np.array(cloud.normals).T if cloud.has_normals() else ()
    return PointCloud(
        np.array(cloud.points),
        None if colors is None else colors.astype(np.uint8),
        dict(zip(("nx", "ny", "nz"), normals, strict=False)),
    )
