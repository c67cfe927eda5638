"""The things that Python callers may pass in place of a PointCloud."""

from collections.abc import Sized
from typing import Any

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import NORMAL_AXES, PointCloud
from workbench.core.errors import WorkbenchError
from workbench.pipeline.features import MOST_COLUMNS

CloudLike = Any
"""A PointCloud, an array with a row or a record per point, or an Open3D point cloud."""

FURTHER_COLUMNS = "columns"
"""The attribute that holds an array's columns after the third."""


def as_cloud(cloud: CloudLike) -> PointCloud:
    if isinstance(cloud, PointCloud):
        return cloud
    if type(cloud).__module__.startswith("open3d"):
        return _from_open3d(cloud.to_legacy() if hasattr(cloud, "to_legacy") else cloud)
    if isinstance(cloud, np.ndarray) and cloud.dtype.names:
        return _from_records(cloud)
    if is_wide_array(cloud):
        return _from_wide_array(cloud)
    return PointCloud(cloud)


def is_wide_array(cloud: CloudLike) -> bool:
    if isinstance(cloud, list | tuple) and cloud and isinstance(cloud[0], Sized):
        return len(cloud[0]) > 3
    shape: tuple[int, ...] = getattr(cloud, "shape", ())
    return len(shape) == 2 and shape[1] > 3


def _from_wide_array(array: Any) -> PointCloud:
    try:
        table = np.asanyarray(array)
        if np.ma.isMaskedArray(table) or table.dtype.kind not in "biuf":
            table = np.ma.filled(table.astype(np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise WorkbenchError("points must be an array of numbers, with a row per point") from error
    if table.ndim != 2 or (len(table) in (2, 3) and table.shape[1] > MOST_COLUMNS):
        raise WorkbenchError(f"points must have a row each, not the shape {table.shape}")
    return PointCloud(table[:, :3], attributes={FURTHER_COLUMNS: table[:, 3:]})


def _from_records(records: AnyArray) -> PointCloud:
    fields = {name: records[name] for name in records.dtype.names or ()}
    if not fields.keys() >= {"x", "y"}:
        raise WorkbenchError(f"points need the fields x and y, but have {', '.join(fields)}")
    axes = [fields.pop(axis) for axis in "xyz" if axis in fields]
    return PointCloud(np.column_stack(axes), attributes=fields)


def _from_open3d(cloud: Any) -> PointCloud:
    colors = np.round(np.clip(cloud.colors, 0, 1) * 255) if cloud.has_colors() else None
    normals = np.array(cloud.normals).T if cloud.has_normals() else ()
    return PointCloud(
        np.array(cloud.points),
        None if colors is None else colors.astype(np.uint8),
        dict(zip(NORMAL_AXES, normals, strict=False)),
    )
