"""Voxel downsampling and outlier removal against Open3D, up to the cloud of remaining points."""

from collections.abc import Iterator
from copy import copy
from functools import partial
from operator import methodcaller

import numpy as np
import open3d as o3d

import workbench as wb
from benchmarks.race import Outcome, Race, timed
from benchmarks.scans import Scans
from workbench.core.arrays import Floats
from workbench.core.work import Work
from workbench.pipeline.prepared import pass_through
from workbench.stages.selection import Selection, select_valid
from workbench.stages.stage import Preparation


def outcomes(scans: Scans) -> Iterator[Outcome]:
    for name, xyz, lengths in (("sweep", scans.sweep, (0.1, 0.5)), ("tile", scans.tile, (0.5, 2))):
        cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(xyz.copy()))
        for size in lengths:
            yield _downsampling(f"{name}, voxels of {size}", xyz, cloud, size)
        # Open3D counts a point among its own nearest neighbours, and none at exactly the radius.
        radius = 0.5 + 1e-7
        for case, stage, peer in (
            (
                "statistical outliers",
                wb.StatisticalOutliers(neighbors=20, deviations=2),
                methodcaller("remove_statistical_outlier", 21, 2.0),
            ),
            (
                "radius outliers",
                wb.RadiusOutliers(radius=radius, min_neighbors=5),
                methodcaller("remove_radius_outlier", 5, radius),
            ),
        ):
            ours, theirs = (
                timed(partial(_after, stage), xyz.copy),
                timed(peer, partial(copy, cloud)),
            )
            is_right = ours.answer.of_points(np.arange(len(xyz))).tolist() == theirs.answer[1]
            check = f"{'the same' if is_right else 'OTHER'} points stay"
            yield Race(
                f"{name}, {case}", ours.seconds, "Open3D", theirs.seconds, 2, check, is_right
            )


def _downsampling(case: str, xyz: Floats, cloud: o3d.geometry.PointCloud, size: float) -> Race:
    ours = timed(partial(_after, wb.VoxelThin(size=size)), xyz.copy)
    theirs = timed(lambda _: cloud.voxel_down_sample(size))
    is_right = len(ours.answer.points) == len(np.unique(np.floor(xyz / size) + 0.0, axis=0))
    check = f"{'one' if is_right else 'NOT ONE'} point for each occupied voxel"
    return Race(case, ours.seconds, "Open3D", theirs.seconds, 2, check, is_right)


def _after(stage: Preparation, xyz: Floats) -> Selection:
    return pass_through(stage, select_valid(wb.PointCloud(xyz), Work()), Work()).selection
