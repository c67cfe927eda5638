"""200 sweeps through the driving preset, against an Open3D script that also uses every core.

Our time is that of the whole command. The script is timed once its processes have loaded Open3D,
on fewer files, since its rate is steady from then on.
"""

import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

import numpy as np

import workbench as wb
from benchmarks.race import Outcome, Race
from benchmarks.scans import Scans
from workbench.core.work import CORES

_FILES, _PEER_FILES_PER_CORE = 200, 6
_BAR = 10
_PLANE_DISTANCE, _PLANE_TRIALS, _EPS, _MIN_SAMPLES = 0.2, 100, 0.5, 10


def outcomes(scans: Scans) -> Iterator[Outcome]:
    sweeps = sorted(scans.folder.glob("driving/*.bin"))
    expected = [wb.run(wb.read(sweep), "driving").labels for sweep in sweeps]
    with tempfile.TemporaryDirectory() as name:
        (drive := Path(name, "drive")).mkdir()
        files = [drive / f"{number:06}.bin" for number in range(_FILES)]
        for file, sweep in zip(files, cycle(sweeps)):
            shutil.copy(sweep, file)
        _our_seconds(files[0], Path(name, "compiling"))
        ours = _our_seconds(drive, output := Path(name, "out"))
        is_right = all(
            np.array_equal(wb.read(output / f"{file.stem}.ply").field("cluster"), labels)
            for file, labels in zip(files, cycle(expected))
        )
        theirs = _FILES / _peer_rate(files[: _PEER_FILES_PER_CORE * CORES])
    check = "the labels of single runs" if is_right else "OTHER LABELS"
    rates = f"{_FILES / ours:.1f} against {_FILES / theirs:.1f} files a second; {check}"
    yield Race(f"{_FILES} sweeps", ours, "Open3D", theirs, _BAR, rates, is_right)


def _our_seconds(inputs: Path, output: Path) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-m", "workbench", "run", "driving", str(inputs), "-o", str(output)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def _peer_rate(files: list[Path]) -> float:
    """A process for each core, each with one thread, is the faster way to run it."""
    with patch.dict(os.environ, OMP_NUM_THREADS="1"):
        pool = multiprocessing.get_context("spawn").Pool(CORES)
    with pool:
        pool.map(_peer_script, files[:CORES], 1)
        started = time.perf_counter()
        pool.map(_peer_script, files, 1)
        return len(files) / (time.perf_counter() - started)


def _peer_script(file: Path) -> None:
    import open3d

    xyz = np.fromfile(file, np.float32).reshape(-1, 4)[:, :3].astype(np.float64)
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(xyz))
    _, ground = cloud.segment_plane(_PLANE_DISTANCE, 3, _PLANE_TRIALS)
    above, labels = np.ones(len(xyz), np.bool_), np.full(len(xyz), wb.GROUND)
    above[ground] = False
    labels[above] = cloud.select_by_index(ground, invert=True).cluster_dbscan(_EPS, _MIN_SAMPLES)
    palette = np.random.default_rng(0).random((20, 3))
    cloud.colors = open3d.utility.Vector3dVector(palette[labels % len(palette)])
    open3d.io.write_point_cloud(str(file.with_suffix(".ply")), cloud)
