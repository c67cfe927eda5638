"""The indoor preset against Open3D's repeated `segment_plane` and DBSCAN, on simulated rooms."""

import sys
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import open3d as o3d

import workbench as wb
from benchmarks.race import Figure, Outcome, Race, timed
from benchmarks.scans import Scans
from workbench.core.arrays import AnyArray, Floats

_SEEDS = range(1000, 1012)
"""The preset was not tuned on these rooms."""
_SCANNERS = (1.0, 0.008), (0.6, 0.004), (0.7, 0.012)
"""The degrees between beams, and the range noise in metres."""
_RACES = 2
_SMALLEST_OBJECT = 30
_LEAST_IOU = 0.8
_DISTANCE = 0.03
_ITERATIONS = 100, 1000
"""Open3D's default, and the number in its tutorial."""
_EPS, _MIN_SAMPLES = 0.08, 5


def outcomes(_: Scans) -> Iterator[Outcome]:
    sys.path.append(str(Path(__file__).parents[1] / "scripts"))
    scene = import_module("room.scene")
    ious: dict[str, list[float]] = {"laser scans": [], "depth views": []}
    for number, seed in enumerate(_SEEDS):
        random = np.random.default_rng(seed)
        room = scene.furnished(random)
        scan = scene.laser_scan(room, random, *_SCANNERS[number % len(_SCANNERS)])
        for kind, cloud in zip(ious, (scan, scene.depth_view(room, random)), strict=True):
            ious[kind] += _ious(cloud.field("label"), wb.run(cloud.xyz, "indoor").labels)
        if number < _RACES:
            yield from _races(scan, room.wall_count + 2)
    for kind, values in ious.items():
        mean = float(np.mean(values))
        text = f"{len(_SEEDS)} {kind}, {len(values)} objects: IoU {mean:.3f} (bar {_LEAST_IOU})"
        yield Figure(text, mean >= _LEAST_IOU)


def _races(scan: wb.PointCloud, planes: int) -> Iterator[Race]:
    ours = timed(lambda fresh: wb.run(fresh, "indoor").labels, scan.xyz.copy)
    case, truth = f"room, {len(scan):,} points", scan.field("label")
    for iterations in _ITERATIONS:
        theirs = timed(partial(_planes_and_dbscan, planes, iterations), scan.xyz.copy)
        iou, their_iou = (np.mean(_ious(truth, each.answer)) for each in (ours, theirs))
        peer = f"Open3D's {planes} planes of {iterations:,} iterations and DBSCAN"
        check = f"IoU {iou:.2f} against {their_iou:.2f}"
        yield Race(case, ours.seconds, peer, theirs.seconds, 5, check, bool(iou > their_iou))


def _planes_and_dbscan(planes: int, iterations: int, xyz: Floats) -> AnyArray:
    """Open3D is told how many planes the room has."""
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(xyz))
    labels, rows = np.empty(len(xyz), np.int32), np.arange(len(xyz))
    for plane in range(planes):
        inliers = cloud.segment_plane(_DISTANCE, 3, iterations)[1]
        labels[rows[inliers]] = plane
        cloud, rows = cloud.select_by_index(inliers, invert=True), np.delete(rows, inliers)
    clusters = np.asarray(cloud.cluster_dbscan(_EPS, _MIN_SAMPLES))
    labels[rows] = np.where(clusters < 0, wb.NOISE, clusters + planes)
    return labels


def _ious(truth: AnyArray, labels: AnyArray) -> list[float]:
    """For each true object, its IoU with the cluster that fits it best."""
    sizes, found = np.bincount(labels[labels >= 0], minlength=1), []
    for number in np.flatnonzero(np.bincount(truth[truth >= 0]) >= _SMALLEST_OBJECT):
        inside = labels[truth == number]
        shared = np.bincount(inside[inside >= 0], minlength=len(sizes))
        found.append(float((shared / (len(inside) + sizes - shared)).max()))
    return found
