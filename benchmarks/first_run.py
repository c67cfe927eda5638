"""The first result of each preset and algorithm after `workbench prepare`, against a later one.

Each result comes from a new process, as a user's does, and the kernel cache starts empty.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import workbench as wb
from benchmarks.race import Figure, Outcome
from benchmarks.scans import Scans
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.core.wording import duration

_MOST_RATIO = 2
_PYTHON = """import sys, numpy as np, workbench as wb
table = np.random.default_rng(1).normal(size=(20_000, int(sys.argv[1]))).astype(np.float32)
for kind in wb.ALGORITHMS:
    if not kind.needs_positions:
        wb.cluster(table, kind())"""


def outcomes(scans: Scans) -> Iterator[Outcome]:
    with tempfile.TemporaryDirectory() as name:
        cache = Path(name, "kernels")
        seconds = _seconds(["-m", "workbench", "prepare"], cache)
        yield Figure(f"workbench prepare: {duration(seconds)} (bar: a minute)", seconds <= 60)
        for case, words in _cases(scans, Path(name)):
            before = _kernels(cache)
            first, later = _seconds(words, cache), _seconds(words, cache)
            text = f"{case}: first {duration(first)}, later {duration(later)} (bar: twice)"
            if compiled := sorted(each.split("-")[0] for each in _kernels(cache) - before):
                text += f"; compiled {', '.join(compiled)}"
            yield Figure(text, first <= _MOST_RATIO * later)


def _cases(scans: Scans, folder: Path) -> Iterator[tuple[str, list[object]]]:
    command, output = ["-m", "workbench"], ["-o", folder / "labelled.ply", "--force"]
    sweep, scene = scans.sweep_file, min(scans.folder.glob("tabletop/*.pcd"))
    files = {
        "auto": sweep,
        "driving": sweep,
        "tabletop": scene,
        "indoor": scene,
        "airborne": scans.tile_file,
        "forest": scans.tile_file,
        "stems": scans.tile_file,
        "picture": SAMPLE_CLOUDS / "fruit.png",
    }
    for preset, file in files.items():
        yield f"command, {preset}", [*command, "run", preset, file, *output]
    for kind in wb.ALGORITHMS:
        words = [*command, "cluster", kind.command, sweep, *output]
        yield f"command, {kind.title}", words + ["--ground", "sweep"] * kind.needs_positions
    for columns in 2, 4, 6:
        yield f"Python, every algorithm on {columns} features", ["-c", _PYTHON, columns]
    for file in sweep, scene, scans.tile_file:
        yield f"window, {file.name}", ["-m", "benchmarks.launching", file]


def _seconds(words: list[object], cache: Path) -> float:
    environment, started = os.environ | {"NUMBA_CACHE_DIR": str(cache)}, time.perf_counter()
    command = [sys.executable, *map(str, words)]
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return time.perf_counter() - started


def _kernels(cache: Path) -> set[str]:
    return {file.name for file in cache.iterdir()}
