"""Loads kernels before the window needs them, and tells whether all of them are compiled."""

import hashlib
import os
import sys
from pathlib import Path

import numpy as np

from workbench.clustering import ALGORITHMS
from workbench.core.cloud import PointCloud
from workbench.core.jit import cache_folder
from workbench.core.work import Work
from workbench.document.document import Document
from workbench.document.run import Run
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.recipe_file import PRESETS, load_recipe


def load_common_kernels(work: Work) -> None:
    """Load the default algorithm's kernels, and the others' too if they are already compiled."""
    others = [*map(load_recipe, PRESETS), *(Recipe(kind()) for kind in ALGORITHMS.built_in[1:])]
    for recipe in (Recipe(), *(others if is_warm() else ())):
        finished_run(small_cloud(), recipe, work)


def small_cloud() -> PointCloud:
    """Its dense clumps take the short cuts for full cells, and its sparse sheet the other paths."""
    random = np.random.default_rng(0)
    xyz = random.normal(size=(3000, 3)) * [0.3, 0.3, 0.01] + [0, 0, 1]
    xyz[:1000] = random.normal(size=(1000, 3)) * 0.01 + [0, 0, 0.8]
    xyz[:500] += [0.5, 0, 3]
    fields = {"intensity": xyz.sum(axis=1), "classification": np.repeat([1, 2], [1000, 2000])}
    return PointCloud(xyz, (xyz * 40 + 60).astype(np.uint8), fields)


def finished_run(cloud: PointCloud, recipe: Recipe, work: Work) -> Run:
    run = Run(Document(cloud), recipe)
    run.job.work = work
    run.job.execute()
    work.check()
    return run


def is_warm() -> bool:
    return os.access(marker(), os.F_OK)


def marker() -> Path:
    """The file that exists once every kernel of this version is compiled.

    Any install or upgrade changes the time stamp of a source, or of the folder of packages.
    """
    sources = [*sorted(Path(__file__).parents[1].rglob("*.py")), Path(np.__file__).parents[1]]
    state = [sys.version, *((source, source.stat().st_mtime) for source in sources)]
    return cache_folder() / f"warm-{hashlib.sha256(repr(state).encode()).hexdigest()[:16]}"
