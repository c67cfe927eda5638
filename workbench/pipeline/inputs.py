"""The things that Python callers may pass in place of a PointCloud."""

from collections import Counter
from collections.abc import Mapping, Sized
from contextlib import suppress
from typing import Any

import numpy as np

from workbench.core.arrays import AnyArray, frozen_copy
from workbench.core.cloud import NORMAL_AXES, PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.builder import build
from workbench.formats.common.columns import find_axes
from workbench.formats.common.fields import AXES, Fields, is_number, named, to_8_bit, unused
from workbench.pipeline.features import MOST_COLUMNS

CloudLike = Any
"""A PointCloud, an array with a row per point, a table of named columns, or an Open3D cloud."""

FURTHER_COLUMNS = "columns"
"""The attribute that holds an array's columns after the third."""


def as_cloud(cloud: CloudLike) -> PointCloud:
    if isinstance(cloud, PointCloud):
        return cloud
    if type(cloud).__module__.startswith("open3d"):
        return _from_open3d(cloud)
    if _is_named_table(cloud):
        return _from_named_table(cloud)
    if is_wide_array(cloud):
        return _from_wide_array(cloud)
    return PointCloud(cloud)


def is_wide_array(cloud: CloudLike) -> bool:
    if isinstance(cloud, list | tuple) and cloud and isinstance(cloud[0], Sized):
        return len(cloud[0]) > 3
    shape: tuple[int, ...] = getattr(cloud, "shape", ())
    return len(shape) == 2 and shape[1] > 3 and not _is_named_table(cloud)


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


def _column_names(table: Any) -> list[Any]:
    """Those of a record array, a dict, or a table of Arrow, pandas or polars; none otherwise."""
    if isinstance(table, np.ndarray):
        return list(table.dtype.names or ())
    if isinstance(table, Mapping):
        return list(table)
    return list(getattr(table, "column_names", getattr(table, "columns", ())))


def _is_named_table(table: Any) -> bool:
    """A data frame that names no x and y counts as a plain array, as in scikit-learn."""
    names = _column_names(table)
    if isinstance(table, np.ndarray | Mapping):
        return bool(names)
    return bool(find_axes([str(name) for name in names]))


def _from_named_table(table: Any) -> PointCloud:
    """The columns mean what they would under the same names in a file."""
    keys = _column_names(table)
    names = [str(key) for key in keys]
    if not (axes := find_axes(names)):
        raise WorkbenchError(f"points need the fields x and y, but have {', '.join(names)}")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise WorkbenchError(f"the points have two columns named {repeated[0]!r}")
    fields: Fields = {}
    for axis, index in zip(AXES, axes, strict=False):
        fields[axis] = _column(table[keys[index]], is_coordinate=True)
        if fields[axis].ndim != 1 or not is_number(fields[axis].dtype):
            raise WorkbenchError(f"the column {names[index]!r} must hold one number per point")
    for index, key in enumerate(keys):
        if index not in axes:
            fields[unused(names[index], fields)] = frozen_copy(_column(table[key]))
    if len({values.shape[:1] for values in fields.values()}) > 1:
        raise WorkbenchError("the points' columns must be equally long")
    return build(fields, Source(), Work())


def _column(given: Any, is_coordinate: bool = False) -> AnyArray:
    """Missing numbers become NaN, and other Python objects text."""
    values = np.asanyarray(given)
    if (is_coordinate and values.dtype.kind in "OSU") or np.ma.is_masked(values):
        with suppress(TypeError, ValueError):
            return np.asarray(np.ma.filled(values.astype(np.float64), np.nan))
    return np.asarray(values, str if values.dtype.hasobject else None)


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
    return PointCloud.adopt(xyz, colors, normals | others, Source())
