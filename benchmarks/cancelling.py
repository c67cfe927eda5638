"""The longest that each algorithm and stage keeps Cancel waiting, on 20 million points."""

import threading
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import workbench as wb
from benchmarks.race import Figure, Outcome
from benchmarks.scans import Scans
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.core.wording import duration
from workbench.core.work import Work
from workbench.document.warm_up import finished_run, small_cloud
from workbench.stages import STAGES

POINTS = 20_000_000
_JITTER = 0.005


class _WatchedWork(Work):
    """A cancel just after one check waits for the next, so one run shows the worst case."""

    def __init__(self) -> None:
        super().__init__()
        self.longest, self._checked = 0.0, time.perf_counter()
        self._thread = threading.current_thread()

    def check(self) -> None:
        if threading.current_thread() is self._thread:
            now = time.perf_counter()
            self.longest, self._checked = max(self.longest, now - self._checked), now


def outcomes(scans: Scans) -> Iterator[Outcome]:
    with TemporaryDirectory() as folder:
        scans.write_survey(file := Path(folder, "survey.laz"), POINTS)
        survey = wb.read(file)
    room = _denser(wb.read(SAMPLE_CLOUDS / "room.laz"))
    for kind in wb.ALGORITHMS:
        yield _waiting(
            kind.title, room if scans.needs_close_range(kind) else survey, wb.Recipe(kind())
        )
    for stage in STAGES:
        cloud, eps = (room, 0.03) if scans.needs_close_range(stage) else (survey, 1)
        yield _waiting(stage.title, cloud, wb.Recipe(wb.DBSCAN(eps=eps), [stage()]))


def _denser(cloud: wb.PointCloud) -> wb.PointCloud:
    """As if each point had been measured many times."""
    xyz = np.resize(cloud.xyz, (POINTS, 3))
    xyz += np.random.default_rng(0).normal(0, _JITTER, xyz.shape)
    return wb.PointCloud(xyz).with_setup(unit="m", up="+z")


def _waiting(title: str, cloud: wb.PointCloud, recipe: wb.Recipe) -> Figure:
    finished_run(small_cloud(), recipe, Work())  # This loads the kernels.
    _ = cloud.setup  # The window finds it while it reads the file.
    run = finished_run(cloud, recipe, work := _WatchedWork())
    work.check()
    if run.output is None:
        return Figure(f"{title}: {run.job.error}", False)
    return Figure(
        f"{title}: {duration(run.output.seconds)}; stops within {duration(work.longest)} "
        "(bar 200 ms)",
        work.longest <= 0.2,
    )
