"""Whole processes, from the command to the written file, against the same job in Open3D."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import workbench as wb
from benchmarks.race import Figure, Outcome, Race, timed
from benchmarks.scans import Scans
from workbench.core.wording import duration

_OPEN3D = """import sys, numpy as np, open3d as o3d
source, eps, target = sys.argv[1:]
if source.endswith(".bin"):
    xyz = np.fromfile(source, "<f4").reshape(-1, 4)[:, :3].astype(float)
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(xyz))
else:
    cloud = o3d.io.read_point_cloud(source)
labels = np.asarray(cloud.cluster_dbscan(float(eps), 10))
colors = np.random.default_rng(0).random((labels.max() + 2, 3))[labels]
cloud.colors = o3d.utility.Vector3dVector(colors)
o3d.io.write_point_cloud(target, cloud)
print(labels.max() + 1)"""


def outcomes(scans: Scans) -> Iterator[Outcome]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield _race("a sweep", scans.sweep_file, 0.5, folder, 2)
        # Sweeps side by side are as dense as one, whereas an airborne tile is far sparser.
        shift = [np.ptp(scans.sweep[:, 0]), 0, 0]
        sweeps = np.vstack([scans.sweep + np.multiply(shift, each) for each in range(10)])
        for what, xyz, eps in ("sweeps", sweeps, 0.5), ("airborne", scans.million, 1):
            wb.write(file := folder / f"{what}.ply", xyz[:1_000_000])
            yield _race(f"a million points, {what}", file, eps, folder, 10)
        for case in ("launch with nothing compiled", "later launch"):
            yield _launch(case, scans.sweep_file, folder / "kernels")


def _launch(case: str, file: Path, cache: Path) -> Figure:
    command = [sys.executable, "-m", "benchmarks.launching", str(file)]
    environment, started = os.environ | {"NUMBA_CACHE_DIR": str(cache)}, time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as window:
        waits = {line.strip(): time.perf_counter() - started for line in window.stdout or ()}
    text = ", ".join(f"{event} after {duration(seconds)}" for event, seconds in waits.items())
    return Figure(f"{case} on a sweep: {text} (bar: the cloud within 2 s)", waits["cloud"] <= 2)


def _race(case: str, file: Path, eps: float, folder: Path, bar: float) -> Race:
    def python(*words: object) -> bytes:
        return subprocess.check_output([sys.executable, *map(str, words)])

    target = folder / "coloured.ply"
    command = "-m", "workbench", "cluster", "dbscan", file, "--eps", eps, "-o", target

    def remove() -> None:
        target.unlink(missing_ok=True)

    theirs = timed(lambda _: python("-c", _OPEN3D, file, eps, target), remove)
    ours = timed(lambda _: python(*command), remove)
    counts = int(wb.read(target).field("cluster").max()) + 1, int(theirs.answer)
    check = "{:,} clusters against {:,}".format(*counts)
    return Race(case, ours.seconds, "Open3D", theirs.seconds, bar, check, counts[0] == counts[1])
