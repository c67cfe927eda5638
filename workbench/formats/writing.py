"""Writes a cloud to one file, or each of its clusters to one."""

import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import GROUND, LEFT_OUT, NOISE
from workbench.core.work import Share, Work
from workbench.formats import kitti
from workbench.formats.common.files import (
    AnyPath,
    failures_of,
    replacing,
    require_file_or_nothing,
    temporary_path,
)
from workbench.formats.common.legends import with_class_numbers
from workbench.formats.common.results import stored_result, without_result
from workbench.formats.options import WriteOptions
from workbench.formats.table import writer_for
from workbench.segmentation.colors import in_mean_colors
from workbench.segmentation.model import Segmentation

_GROUP_NAMES = {NOISE: "noise", GROUND: "ground", LEFT_OUT: "left_out"}


def write(
    path: AnyPath,
    cloud: PointCloud,
    clusters: Segmentation | None = None,
    work: Work | None = None,
    **options: Any,
) -> None:
    """Write a cloud and its clusters in the format that the suffix names.

    Clusters that the cloud was read with are kept, unless `clusters` replaces them. The options are
    those of `WriteOptions`.
    """
    path = Path(path)
    chosen, work = WriteOptions(**options), work or Work()
    check_writable(path, **options)
    with failures_of("write", path):
        if stored := stored_result(cloud):
            cloud, clusters = without_result(cloud), clusters or stored
        if clusters and len(clusters.labels) != len(cloud):
            counts = f"{len(clusters.labels):,} labels for {len(cloud):,} points"
            raise WorkbenchError(f"the result belongs to another cloud: it has {counts}")
        clusters = clusters and with_class_numbers(clusters)
        if chosen.mean_colors:
            if not clusters or cloud.colors is None:
                raise WorkbenchError("mean colours need clusters, and a cloud with colours")
            means = in_mean_colors(cloud.colors, clusters.ids, clusters.id_count)
            clusters = replace(clusters, point_colors=means[:, :3])
        if not chosen.per_cluster:
            _protect_ground_truth(path, cloud, clusters)
            with replacing(path) as file:
                writer_for(path)(file, cloud, clusters, chosen, work)
                work.report(1.0)
        elif clusters:
            _write_per_cluster(path, cloud, clusters, chosen, work)
        else:
            raise WorkbenchError("there are no clusters to write to separate files")


def check_writable(path: AnyPath, **options: Any) -> None:
    """Check the output path before a long run, so that a bad path fails at once."""
    path = Path(path)
    with failures_of("write", path):
        writer_for(path)
        if not WriteOptions(**options).per_cluster:
            require_replaceable(path)
        elif (target := cluster_folder(path)).exists():
            raise WorkbenchError(f"{target.name} exists; remove it or choose another name")
        else:
            _require_writable_folder(path)


def require_replaceable(path: Path) -> None:
    """A file can be created at this path, or can replace the one that is there."""
    _require_writable_folder(path)
    require_file_or_nothing(path)
    if path.exists() and not os.access(path, os.W_OK):
        raise WorkbenchError("the file is read-only")


def _require_writable_folder(path: Path) -> None:
    folder = Path(os.path.realpath(path)).parent
    if not folder.is_dir():
        raise WorkbenchError(f"there is no folder {path.parent}")
    if not os.access(folder, os.W_OK):
        raise WorkbenchError(f"there is no permission to write in {path.parent}")


def cluster_folder(path: AnyPath) -> Path:
    """Where the option `per_cluster` puts its files: objects.ply gives objects_clusters."""
    return Path(path).with_name(f"{Path(path).stem}_clusters")


def _protect_ground_truth(path: Path, cloud: PointCloud, clusters: Segmentation | None) -> None:
    kitti.protect_truth(path, filter(None, cloud.source.parts or [cloud.source.path]))
    if clusters and kitti.looks_like_ground_truth(path, cloud):
        raise WorkbenchError(
            "it would be mistaken for a sweep's ground truth; choose another folder"
        )


def _write_per_cluster(
    path: Path, cloud: PointCloud, clusters: Segmentation, options: WriteOptions, work: Work
) -> None:
    """The folder is new and is created atomically, so it never mixes the clusters of two runs."""
    order = np.argsort(clusters.labels, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(clusters.labels[order])) + 1)
    digits = len(str(clusters.labels.max(initial=0)))
    temporary = temporary_path(path)
    temporary.mkdir()
    try:
        for index, rows in enumerate(groups if len(order) else ()):
            label = int(clusters.labels[rows[0]])
            name = _GROUP_NAMES.get(label, f"cluster_{label:0{digits}}")
            with (temporary / (name + path.suffix)).open("xb") as file:
                share = Share(work, index, len(groups))
                writer_for(path)(file, cloud.take(rows), clusters.take(rows), options, share)
        work.report(1.0)
        temporary.rename(cluster_folder(path))
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
