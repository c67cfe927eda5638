"""Tiles against a run in memory, and a survey of 100 million points against one of 10 million.

Each timed run is the whole command, from files to files. The temporary folder needs 25 GB.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import laspy
import numpy as np
import psutil
from sklearn.metrics import adjusted_rand_score

import workbench as wb
from benchmarks.race import Figure, Outcome
from benchmarks.scans import Scans

_SMALL, _LARGE = 10_000_000, 100_000_000
_MOST_BYTES, _MOST_GROWTH, _LEAST_AGREEMENT = 1e9, 1.5, 0.999
# No distance on a grid of centimetres equals this eps, so moving a copy changes no neighbours.
_ALGORITHM = wb.DBSCAN(eps=1.005, min_samples=10)
_GAP = 3
_TREE_COUNT_TOLERANCE = 0.02


class Run(NamedTuple):
    points: int
    seconds: float
    peak_bytes: int
    is_right: bool


def outcomes(scans: Scans) -> Iterator[Outcome]:
    yield from agreement(sorted(scans.folder.glob("scans/bcts_*.laz")))
    yield from growth("forest", run_forest, scans.tile_file)
    yield from growth("DBSCAN", run_dbscan, scans.tile_file)


def agreement(files: list[Path]) -> Iterator[Figure]:
    """Ground is left out, since so large a group would hide the errors among the trees."""
    whole = wb.run(wb.read(files), "forest").labels
    for tile_points in 1_000_000, 200_000:
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "trees.las")
            report = wb.run_tiled("forest", files, output, tile_points=tile_points)
            tiled = wb.read(output).field("cluster")
        rows = (whole != wb.GROUND) | (tiled != wb.GROUND)
        index = adjusted_rand_score(whole[rows], tiled[rows])
        yield Figure(
            f"forest in {report.tile_count} tiles against one run: adjusted Rand index {index:.6f} "
            f"(bar {_LEAST_AGREEMENT}); {report.cluster_count:,} and {whole.max() + 1:,} trees",
            index >= _LEAST_AGREEMENT,
        )


def growth(name: str, run: Callable[[Path, int], Run], tile: Path) -> Iterator[Figure]:
    run(tile, 1)  # Compiles the kernels.
    start_up, rates = run(tile, 1), []
    for points in (_SMALL, _LARGE):
        one = run(tile, -(-points // start_up.points))
        # The start-up would flatter the large run.
        rates.append((one.seconds - start_up.seconds) / (one.points - start_up.points))
        yield Figure(
            f"{name}, {one.points:,} points: {one.seconds:.1f} s, {1e9 * rates[-1]:.0f} ns a point "
            f"beyond the start-up, {one.peak_bytes / 1e9:.2f} GB (bar {_MOST_BYTES / 1e9:g}); "
            + ("every copy has the tile's clusters" if one.is_right else "OTHER CLUSTERS"),
            one.is_right and one.peak_bytes <= _MOST_BYTES,
        )
    ratio = rates[1] / rates[0]
    yield Figure(
        f"{name}: time per point grows {ratio:.2f}x (bar {_MOST_GROWTH}x)", ratio <= _MOST_GROWTH
    )


def run_forest(file: Path, copies: int) -> Run:
    """A surveyor's whole job: classified LAZ, the trees as a GeoPackage, and both rasters."""
    tile = laspy.read(file)
    with tempfile.TemporaryDirectory() as folder:
        write_mosaic(Path(folder, "survey.las"), tile, copies)
        words = "run forest survey.las -o trees.laz --classify --table trees.gpkg"
        seconds, peak, facts = _command(f"{words} --terrain dtm.tif --canopy chm.tif", folder)
    # Crowns can reach across the gaps between the copies.
    error = facts["clusters"] / (copies * wb.run(wb.read(file), "forest").cluster_count) - 1
    return Run(copies * len(tile), seconds, peak, abs(error) < _TREE_COUNT_TOLERANCE)


def run_dbscan(file: Path, copies: int) -> Run:
    tile = laspy.read(file)
    with tempfile.TemporaryDirectory() as folder:
        write_mosaic(Path(folder, "survey.las"), tile, copies)
        flags = f"--eps {_ALGORITHM.eps} --min-samples {_ALGORITHM.min_samples}"
        seconds, peak, facts = _command(f"cluster dbscan survey.las {flags} -o out.las", folder)
        expected = wb.cluster(tile.xyz, _ALGORITHM)
        is_right = facts["clusters"] == copies * expected.cluster_count
        with laspy.open(Path(folder, "out.las")) as written:
            is_right &= written.header.point_count == copies * len(tile)
            for copy in written.chunk_iterator(len(tile)):
                is_right &= np.array_equal(copy["cluster"] == wb.NOISE, expected.labels == wb.NOISE)
    return Run(copies * len(tile), seconds, peak, is_right)


def _command(words: str, folder: str) -> tuple[float, int, Any]:
    """Gives the seconds, the peak memory of all its processes together, and its summary."""
    command = [sys.executable, "-m", "workbench", *words.split(), "--tiled", "--json"]
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.PIPE, cwd=folder)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = process, *process.children(recursive=True)
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.05)
    return time.perf_counter() - started, peak, json.loads(process.stdout.read())


def write_mosaic(path: Path, tile: laspy.LasData, copies: int) -> None:
    """Copies of a real tile in a square, a little apart. Our own cuts run through them."""
    header, side = tile.header, int(np.ceil(copies**0.5))
    steps = ((header.maxs - header.mins + _GAP) / header.scales).astype(int)
    with laspy.open(path, "w", header=header, do_compress=False) as survey:
        for copy in range(copies):
            points = tile.points.copy()
            points.array["X"] += steps[0] * (copy % side)
            points.array["Y"] += steps[1] * (copy // side)
            survey.write_points(points)
