"""The things that Python callers may pass in place of a PointCloud."""

from collections.abc import Sized
from typing import Any

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import NORMAL_AXES, PointCloud
from workbench.core.errors import WorkbenchError
from workbench.formats.common.fields import named, to_8_bit
from workbench.pipeline.features import MOST_COLUMNS

CloudLike = Any
"""A PointCloud, an array with a row or a record per point, or an Open3D point cloud."""

FURTHER_COLUMNS = "columns"
"""The attribute that holds an array's columns after the third."""


def as_cloud(cloud: CloudLike) -> PointCloud:
    if isinstance(cloud, PointCloud):
        return cloud
    if type(cloud).__module__.startswith("open3d"):
        return _from_open3d(cloud)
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
    """Everything is copied, since Open3D changes its arrays in place."""
    if (kind := type(cloud).__name__) != "PointCloud":
        raise WorkbenchError(f"points must be an Open3D PointCloud or an array, not a {kind}")
    if cloud.is_empty():
        return PointCloud(np.empty((0, 3)))
    if hasattr(cloud, "point"):
        fields = {name: values.cpu().numpy().copy() for name, values in cloud.point.items()}
    else:
        given = {"positions": cloud.points, "colors": cloud.colors, "normals": cloud.normals}
        fields = {name: np.array(values) for name, values in given.items() if len(values)}
    xyz = fields.pop("positions")
    colors = to_8_bit(list(fields.pop("colors").T)) if "colors" in fields else None
    normals = named(NORMAL_AXES, fields.pop("normals")) if "normals" in fields else {}
    others = {name: v[:, 0] if v.shape[1:] == (1,) else v for name, v in sorted(fields.items())}
    return PointCloud(xyz, colors, normals | others)
