"""From a LAZ file to each point's tree, against lidR and PDAL if they are on the PATH.

Each file is raced twice: all use its ground class, or all find the ground themselves. lidR then
runs `pmf` with one window, and PDAL `smrf`. Of lidR's methods, `silva2016` has the best crown F1.
"""

import json
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from time import perf_counter

import workbench as wb
from benchmarks.race import Figure, Outcome, Race, timed
from benchmarks.scans import Scans

_BAR = 10
_PATIENCE = 60.0
"""PDAL is stopped after this many seconds, or as soon as it is slower than lidR."""
_NOT_INSTALLED = 3

# Its times leave out starting R and loading the package. The first run warms up, as ours does.
_LIDR = f"""
if (!requireNamespace("lidR", quietly = TRUE)) quit(status = {_NOT_INSTALLED})
suppressMessages(library(lidR))
options(lidR.progress = FALSE)
set_lidr_threads(0)
by_class <- commandArgs(TRUE)[2] == "True"
for (run in 1:3) {{
  seconds <- system.time({{
    las <- readLAS(commandArgs(TRUE)[1], select = if (by_class) "xyzc" else "xyzrn")
    if (!by_class) las <- classify_ground(las, pmf(5, 3))
    las <- normalize_height(las, rasterize_terrain(las, 1, knnidw()))
    chm <- rasterize_canopy(las, 0.5, p2r(0.2))
    tops <- locate_trees(chm, lmf(3))
    las <- segment_trees(las, silva2016(chm, tops))
  }})[["elapsed"]]
  cat("\\nresult", seconds, nrow(tops), "\\n")
}}
"""


def outcomes(scans: Scans) -> Iterator[Outcome]:
    files = sorted({scans.tile_file, *scans.folder.glob("scans/MixedConifer.laz")})
    for file, by_class in product(files, (False, True)):
        case = f"{file.name}, {'with its ground class' if by_class else 'finding the ground'}"
        ours = timed(partial(_trees, by_class=by_class), partial(Path, file))
        peers, notes = {}, [f"{ours.answer:,} trees"]
        is_right = ours.answer > 0
        if lidr := _lidr(file, by_class):
            peers["lidR's silva2016"], count = lidr
            notes.append(f"lidR finds {count:,}")
            is_right = 0.5 < ours.answer / count < 2
        if shutil.which("pdal"):
            limit = min([_PATIENCE, *peers.values()])
            seconds = _pdal(file, by_class, limit)
            notes += [] if seconds else [f"PDAL was stopped after {limit:.1f} s"]
            peers["PDAL's litree"] = seconds or limit
        if not peers:
            yield Figure(f"{case}: skipped, since neither lidR nor PDAL is installed", True)
            continue
        peer = min(peers, key=peers.__getitem__)
        yield Race(case, ours.seconds, peer, peers[peer], _BAR, ", ".join(notes), is_right)


def _trees(file: Path, by_class: bool) -> int:
    recipe = wb.load_recipe("forest")
    if by_class:
        recipe = replace(recipe, stages=(wb.ClassGround(), *recipe.refinements))
    return int(wb.run(wb.read(file), recipe).labels.max()) + 1


def _lidr(file: Path, by_class: bool) -> tuple[float, int] | None:
    """Its best time, and its number of trees."""
    if not shutil.which("Rscript"):
        return None
    command = ["Rscript", "-", str(file), str(by_class)]
    done = subprocess.run(command, input=_LIDR, capture_output=True, text=True, check=False)
    if done.returncode == _NOT_INSTALLED:
        return None
    if done.returncode:
        raise wb.WorkbenchError(f"lidR failed: {done.stderr.strip()}")
    runs = [line.split()[1:] for line in done.stdout.splitlines() if line.startswith("result")]
    return min((float(seconds), int(count)) for seconds, count in runs)


def _pdal(file: Path, by_class: bool, limit: float) -> float | None:
    """Its time, or None if that would be over the limit."""
    stages = [
        str(file),
        *([] if by_class else [{"type": "filters.smrf"}]),
        {"type": "filters.hag_nn"},
        {"type": "filters.range", "limits": "HeightAboveGround[2:]"},
        {"type": "filters.sort", "dimension": "HeightAboveGround", "order": "DESC"},
        {"type": "filters.litree"},
    ]
    command, started = ["pdal", "pipeline", "--stdin"], perf_counter()
    try:
        subprocess.run(command, input=json.dumps(stages), text=True, timeout=limit, check=True)
    except subprocess.TimeoutExpired:
        return None
    return perf_counter() - started
