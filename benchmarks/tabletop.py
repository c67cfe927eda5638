"""The plane, the normals and the tabletop preset against Open3D, and region growing at scale."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import open3d as o3d
from scipy.spatial.transform import Rotation

import workbench as wb
from benchmarks.race import Figure, Outcome, Race, timed
from benchmarks.scans import Scans
from workbench.core.arrays import AnyArray, Floats
from workbench.core.setup.validity import finite_rows
from workbench.core.work import Work
from workbench.stages.filters.normals import NORMAL
from workbench.stages.selection import StageResult, select_valid
from workbench.stages.stage import Preparation

_DISTANCE = 0.006
_NEIGHBORS = 30
_EPS, _MIN_SAMPLES = 0.008, 10
_SMALLEST_OBJECT = 500
_MOST_TIMES_DBSCAN = 20


def outcomes(scans: Scans) -> Iterator[Outcome]:
    for file in sorted(scans.folder.glob("tabletop/*.pcd")):
        xyz = wb.read(file).xyz
        xyz = xyz[finite_rows(xyz)]
        yield _race_plane(f"plane, {file.stem}", xyz)
        yield _race_normals(f"normals, {file.stem}", xyz)
        yield _race_preset(f"preset, {file.stem}", xyz)
        moved = Rotation.from_rotvec([1, 2, 3]).apply(xyz) + 5
        yield _race_preset(f"preset in another frame, {file.stem}", moved)
    yield _race_normals("normals, sweep", scans.sweep)
    yield _against_dbscan(scans.tile)


def _apply(stage: Preparation, xyz: Floats) -> StageResult:
    return stage.apply(select_valid(wb.PointCloud(xyz), Work()), Work())


def _open3d_cloud(xyz: Floats) -> Any:
    return o3d.geometry.PointCloud(o3d.utility.Vector3dVector(xyz.copy()))


def _open3d_plane(cloud: Any) -> Any:
    return cloud.segment_plane(_DISTANCE, 3, 1000)[1]


def _race_plane(case: str, xyz: Floats) -> Race:
    ours = timed(partial(_apply, wb.PlaneGround(distance=_DISTANCE)), xyz.copy)
    theirs = timed(_open3d_plane, partial(_open3d_cloud, xyz))
    assert ours.answer.kept is not None
    count, their_count = int((~ours.answer.kept).sum()), len(theirs.answer)
    check = f"{count:,} points on the plane against {their_count:,}"
    return Race(case, ours.seconds, "Open3D", theirs.seconds, 2, check, count > 0.98 * their_count)


def _race_normals(case: str, xyz: Floats) -> Race:
    def estimate(cloud: Any) -> AnyArray:
        cloud.estimate_normals(o3d.geometry.KDTreeSearchParamKNN(_NEIGHBORS))
        cloud.orient_normals_towards_camera_location()
        return np.asarray(cloud.normals)

    ours = timed(partial(_apply, wb.Normals(neighbors=_NEIGHBORS, facing="origin")), xyz.copy)
    theirs = timed(estimate, partial(_open3d_cloud, xyz))
    share = (np.vecdot(ours.answer.derived[NORMAL], theirs.answer) > np.cos(np.radians(1))).mean()
    check = f"{share:.2%} within a degree of Open3D's"
    return Race(case, ours.seconds, "Open3D", theirs.seconds, 2, check, share > 0.99)


def _race_preset(case: str, xyz: Floats) -> Race:
    def plane_and_dbscan(cloud: Any) -> AnyArray:
        objects = cloud.select_by_index(_open3d_plane(cloud), invert=True)
        return np.asarray(objects.cluster_dbscan(_EPS, _MIN_SAMPLES))

    ours = timed(lambda fresh: wb.run(fresh, "tabletop").labels, xyz.copy)
    theirs = timed(plane_and_dbscan, partial(_open3d_cloud, xyz))
    count, their_count = (
        int((np.bincount(labels[labels >= 0]) >= _SMALLEST_OBJECT).sum())
        for labels in (ours.answer, theirs.answer)
    )
    check = f"{count} objects against {their_count}"
    return Race(
        case, ours.seconds, "Open3D's plane and DBSCAN", theirs.seconds, 2, check, count > 0
    )


def _against_dbscan(xyz: Floats) -> Figure:
    growing, dbscan = (
        timed(partial(wb.cluster, algorithm=algorithm), xyz.copy).seconds
        for algorithm in (wb.RegionGrowing(), wb.DBSCAN())
    )
    return Figure(
        f"region growing, {len(xyz):,} points: {growing:.2f} s, {growing / dbscan:.1f} times "
        f"our DBSCAN's time (bar {_MOST_TIMES_DBSCAN})",
        growing <= _MOST_TIMES_DBSCAN * dbscan,
    )
