"""The tabletop preset against PCL's LCCP, its parts against Open3D, and region growing at scale.

No package of PCL has a program that runs LCCP, so cppyy calls the library. The race is run if an
environment that is made like this is active:

    micromamba create -n pcl -c conda-forge pcl cppyy "cxx-compiler<1.10"
"""

import os
import shutil
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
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
_LCCP_BAR = 5

# Its times leave out loading PCL and reading the file, as ours do, and the first run warms up.
# These settings had the best IoU of eight, 0.92. Voxels of 7.5 mm take half the time and give 0.84.
_LCCP = f"""
import collections, pathlib, statistics, sys, time
import cppyy
headers = pathlib.Path(sys.prefix, "include")
for folder in (headers, headers / "eigen3", *headers.glob("pcl-*")):
    cppyy.add_include_path(str(folder))
for name in ("common", "io", "octree", "segmentation"):
    cppyy.load_library("libpcl_" + name)
cppyy.include("pcl/io/pcd_io.h")
cppyy.include("pcl/segmentation/lccp_segmentation.h")
from cppyy.gbl import pcl, std
Point, voxel, seed, times = pcl.PointXYZRGBA, 0.005, 0.02, []
cloud = std.make_shared[pcl.PointCloud[Point]]()
pcl.io.loadPCDFile[Point](sys.argv[1], cloud)
for run in range(6):
    started = time.perf_counter()
    voxels = pcl.SupervoxelClustering[Point](voxel, seed)
    voxels.setUseSingleCameraTransform(False)
    voxels.setInputCloud(cloud)
    voxels.setColorImportance(0)
    voxels.setSpatialImportance(1)
    voxels.setNormalImportance(4)
    supervoxels = std.map["unsigned int", std.shared_ptr[pcl.Supervoxel[Point]]]()
    voxels.extract(supervoxels)
    adjacency = std.multimap["unsigned int", "unsigned int"]()
    voxels.getSupervoxelAdjacency(adjacency)
    lccp = pcl.LCCPSegmentation[Point]()
    lccp.setSanityCheck(True)
    lccp.setSmoothnessCheck(True, voxel, seed, 0.1)
    lccp.setMinSegmentSize(3)
    lccp.setInputSupervoxels(supervoxels, adjacency)
    lccp.segment()
    labelled = voxels.getLabeledCloud()
    lccp.relabelCloud(labelled)
    times.append(time.perf_counter() - started)
sizes = collections.Counter(each.label for each in labelled.points)
large = [label for label, size in sizes.items() if label and size >= {_SMALLEST_OBJECT}]
print(statistics.median(times[1:]), len(large))
"""


def outcomes(scans: Scans) -> Iterator[Outcome]:
    for file in sorted(scans.folder.glob("tabletop/*.pcd")):
        xyz = wb.read(file).xyz
        yield _race_lccp(f"preset with missing pixels, {file.stem}", xyz, file)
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
    count = _object_count(ours.answer)
    check = f"{count} objects against {_object_count(theirs.answer)}"
    return Race(
        case, ours.seconds, "Open3D's plane and DBSCAN", theirs.seconds, 2, check, count > 0
    )


def _race_lccp(case: str, xyz: Floats, file: Path) -> Outcome:
    if not (program := shutil.which("cling-config")):
        return Figure(f"{case}: skipped, since PCL and cppyy are not on the PATH", True)
    command = [str(Path(program).with_name("python")), "-I", "-", str(file)]
    # Eigen aligns its types by the instruction set, which must be that of the library's build.
    settings = os.environ | {"EXTRA_CLING_ARGS": "-O2"}
    done = subprocess.run(command, input=_LCCP, capture_output=True, text=True, env=settings)
    if done.returncode:
        raise wb.WorkbenchError(f"PCL failed: {done.stderr.strip()}")
    seconds, segments = done.stdout.split()[-2:]
    ours = timed(lambda fresh: wb.run(fresh, "tabletop").labels, xyz.copy)
    count = _object_count(ours.answer)
    check = f"{count} objects against {segments} segments, of which the table is one or more"
    is_right = 0 < count < int(segments)
    return Race(case, ours.seconds, "PCL's LCCP", float(seconds), _LCCP_BAR, check, is_right)


def _object_count(labels: AnyArray) -> int:
    return int((np.bincount(labels[labels >= 0]) >= _SMALLEST_OBJECT).sum())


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
