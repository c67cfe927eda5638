"""Every algorithm with its defaults on a million points: time, memory, and time to stop."""

import contextlib
import threading
import time
from collections.abc import Iterator
from functools import partial

import numpy as np

import workbench as wb
from benchmarks.race import Figure, Outcome, bytes_per_point, timed
from benchmarks.scans import Scans
from workbench.core.arrays import Floats
from workbench.core.errors import CancelledError
from workbench.core.wording import duration
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline


def outcomes(scans: Scans) -> Iterator[Outcome]:
    xyz = scans.million
    seconds = {
        kind: timed(partial(wb.cluster, algorithm=kind()), xyz.copy).seconds
        for kind in wb.ALGORITHMS
    }
    for kind, taken in seconds.items():
        ratio = taken / seconds[wb.DBSCAN]
        wait = max(
            _time_to_stop(xyz, kind(), taken * share) for share in np.linspace(0.05, 0.85, 6)
        )
        few, all_ = (bytes_per_point(xyz[:count], kind()) for count in (len(xyz) // 4, len(xyz)))
        yield Figure(
            f"{kind.title}: {duration(taken)}, {ratio:.1f} times DBSCAN (bar 20); stops within "
            f"{duration(wait)} (bar 100 ms); {all_:.0f} bytes a point, and {few:.0f} on a quarter",
            ratio <= 20 and wait <= 0.1 and all_ <= 1.2 * few,
        )


def _time_to_stop(xyz: Floats, algorithm: wb.Algorithm, after: float) -> float:
    work = Work()
    canceller, due = threading.Timer(after, work.cancel), time.perf_counter() + after
    canceller.start()
    with contextlib.suppress(CancelledError):
        Pipeline(wb.PointCloud(xyz)).result(algorithm, work)
    canceller.cancel()
    return max(0, time.perf_counter() - due)
