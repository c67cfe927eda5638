"""The functions that `import workbench as wb` offers."""

from collections.abc import Iterator
from os import PathLike
from typing import Any

import numpy as np

from workbench import formats
from workbench.clustering.algorithm import Algorithm
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.result import Result
from workbench.pipeline.run_step import RunStep

CloudLike = Any
"""A PointCloud, an (N, 2) or (N, 3) array, or an Open3D point cloud."""


def read(path: str | PathLike[str], **options: Any) -> PointCloud:
    """Read a file: one row per point, in the file's order and coordinates."""
    return formats.read(path, **options)


def cluster(cloud: CloudLike, algorithm: Algorithm) -> Result:
    """Run an algorithm, such as `DBSCAN(eps=0.5)`, to its end."""
    return Pipeline(_as_cloud(cloud)).result(_checked(algorithm), Work())


def steps(cloud: CloudLike, algorithm: Algorithm) -> Iterator[RunStep]:
    """Run an algorithm one step at a time. The last step's labels are the result's."""
    return Pipeline(_as_cloud(cloud)).steps(_checked(algorithm), Work())


def write(
    path: str | PathLike[str], cloud: CloudLike, result: Result | None = None, **options: Any
) -> None:
    """Write a cloud, with a result's labels and colours, in the format that the suffix names.

    An existing file is replaced, and only once the new one is complete.
    """
    cloud = _as_cloud(cloud)
    if result is not None and len(result.labels) != len(cloud):
        raise WorkbenchError(
            f"the result has {len(result.labels):,} labels, but the cloud has {len(cloud):,} points"
        )
    formats.write(path, cloud, None if result is None else result.painted(), **options)


def _checked(algorithm: Algorithm) -> Algorithm:
    if not isinstance(algorithm, Algorithm):
        raise ValueError(f"algorithm: should be one such as wb.DBSCAN(), not {algorithm!r}")
    return algorithm


def _as_cloud(cloud: CloudLike) -> PointCloud:
    if isinstance(cloud, PointCloud):
        return cloud
    if not type(cloud).__module__.startswith("open3d"):
        return PointCloud(cloud)
    if hasattr(cloud, "to_legacy"):
        cloud = cloud.to_legacy()
    colors = np.round(np.clip(cloud.colors, 0, 1) * 255) if cloud.has_colors() else None
    normals = np.array(cloud.normals).T if cloud.has_normals() else ()
    return PointCloud(
        np.array(cloud.points),
        None if colors is None else colors.astype(np.uint8),
        dict(zip(("nx", "ny", "nz"), normals, strict=False)),
    )
