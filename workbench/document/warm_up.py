"""Compiles kernels before they are needed.

The window compiles the default algorithm itself, and runs this module to compile the rest. In its
own process, the compiler uses a spare core, does not hold the window's GIL, and can be killed.
"""

import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from workbench import formats
from workbench.clustering import ALGORITHMS
from workbench.clustering.dbscan import DBSCAN
from workbench.core.cloud import PointCloud
from workbench.core.jit import cache_folder
from workbench.core.work import Work
from workbench.document.document import Document
from workbench.document.report import report
from workbench.document.run import Run
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.recipe_file import PRESETS, load_recipe
from workbench.stages import STAGES


def load_common_kernels(work: Work) -> None:
    """Load the default algorithm's kernels, and the presets' too if they are already compiled."""
    for recipe in (Recipe(), *map(load_recipe, PRESETS if is_warm() else ())):
        _exercise(recipe, work)


def _exercise(recipe: Recipe, work: Work) -> Run:
    """Do on a small cloud what the window does on a real one."""
    random = np.random.default_rng(0)
    xyz = random.normal(size=(3000, 3)) * [0.3, 0.3, 0.01] + [0, 0, 1]
    xyz[:1000] = random.normal(size=(1000, 3)) * 0.01 + [0, 0, 0.8]
    xyz[:500] += [0.5, 0, 3]
    cloud = PointCloud(xyz, attributes={"classification": np.repeat([1, 2], [1000, 2000])})
    run = Run(Document(cloud), recipe)
    run.job.work = work
    run.job.execute()
    work.check()
    return run


def is_warm() -> bool:
    return os.access(_marker(), os.F_OK)


def _marker() -> Path:
    """Any install or upgrade changes the time stamp of a source, or of the folder of packages."""
    sources = [*sorted(Path(__file__).parents[1].rglob("*.py")), Path(np.__file__).parents[1]]
    state = [sys.version, *((source, source.stat().st_mtime) for source in sources)]
    return cache_folder() / f"warm-{hashlib.sha256(repr(state).encode()).hexdigest()[:16]}"


def _compile_the_rest() -> None:
    work = Work(threads=1)
    # The window begins with the tree, for an automatic radius. This is what it needs next.
    Pipeline(PointCloud(np.eye(3))).result(DBSCAN(eps=2, min_samples=1), work)
    plain = [Recipe(kind()) for kind in ALGORITHMS.built_in]
    staged = [Recipe(stages=[kind()]) for kind in STAGES.built_in]
    for recipe in (*map(load_recipe, PRESETS), *plain[1:], plain[0], *staged):
        run = _exercise(recipe, work)
        if output := run.output:
            for _, step in run.history.entries[:20] + run.detail(work).entries[:20]:
                run.drawing(step, None, work)
            list(run.document.pipeline.guides(recipe, work))
            report(output.result, "", None, work)
    formats.warm_up()
    _marker().touch()


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(10)
    with suppress(OSError):  # With nowhere to keep kernels, compiling them here is of no use.
        cache_folder().mkdir(parents=True, exist_ok=True)
        if os.access(cache_folder(), os.W_OK):
            _compile_the_rest()
