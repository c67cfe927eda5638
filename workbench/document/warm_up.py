"""Compiles kernels before they are needed.

Run as a module it does all but the default algorithm, which the window does itself. In a process of
its own the compiler takes a spare core, leaves the window's GIL alone, and can be killed.
"""

import hashlib
import os
import sys
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from workbench import formats
from workbench.clustering import ALGORITHMS
from workbench.clustering.algorithm import Algorithm
from workbench.core.cloud import PointCloud
from workbench.core.work import Work
from workbench.document.document import Document
from workbench.document.run import Run
from workbench.pipeline.recipe import Recipe


def exercise(algorithm: Algorithm, work: Work) -> Run:
    """Do on a small cloud what the window does on a real one."""
    random = np.random.default_rng(0)
    xyz = random.normal(size=(600, 3)) + 6 * random.integers(2, size=(600, 1))
    run = Run(Document(PointCloud(xyz)), Recipe(algorithm))
    run.job.work = work
    run.job.execute()
    work.check()
    return run


def is_warm() -> bool:
    return _marker().exists()


def _marker() -> Path:
    """numba drops a file's cache when its time stamp changes, so the marker goes by those too."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    state = [sys.version, *((source, source.stat().st_mtime) for source in sources)]
    return (
        user_cache_path("pointcloud-workbench", ensure_exists=True)
        / f"warm-{hashlib.sha256(repr(state).encode()).hexdigest()[:16]}"
    )


def _compile_the_rest() -> None:
    work = Work(threads=1)
    others = [kind() for kind in ALGORITHMS[1:]]
    for algorithm in others:
        run = exercise(algorithm, work)
        for _, step in run.history.entries[:20]:
            run.drawing(step, True, work)
    for algorithm in (ALGORITHMS[0](), *others):
        list(run.pipeline.guides(algorithm, work))
    formats.warm_up()
    _marker().touch()


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(10)
    _compile_the_rest()
