"""A survey of 100 million points in tiles: its memory, and its time against one of 10 million.

Each run is the whole command, from a LAS file to a LAS file. The temporary folder needs 12 GB.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import laspy
import numpy as np
import psutil

import workbench as wb
from benchmarks.race import Figure, Outcome
from benchmarks.scans import Scans

_SMALL, _LARGE = 10_000_000, 100_000_000
_MOST_BYTES, _MOST_GROWTH = 4e9, 1.5
# No distance on a grid of centimetres equals this eps, so moving a copy changes no neighbours.
_ALGORITHM = wb.DBSCAN(eps=1.005, min_samples=10)
_GAP = 3


class Run(NamedTuple):
    points: int
    seconds: float
    peak_bytes: int
    is_right: bool


def outcomes(scans: Scans) -> Iterator[Outcome]:
    tile = laspy.read(scans.tile_file)
    run(tile, 1)  # Compiles the kernels.
    start_up = run(tile, 1)
    rates = []
    for points in (_SMALL, _LARGE):
        one = run(tile, -(-points // len(tile)))
        # The start-up would flatter the large run.
        rates.append((one.seconds - start_up.seconds) / (one.points - start_up.points))
        yield Figure(
            f"{one.points:,} points: {one.seconds:.1f} s, {1e9 * rates[-1]:.0f} ns a point beyond "
            f"the start-up, {one.peak_bytes / 1e9:.2f} GB (bar {_MOST_BYTES / 1e9:g}); "
            + ("every copy has the tile's clusters" if one.is_right else "OTHER CLUSTERS"),
            one.is_right and one.peak_bytes <= _MOST_BYTES,
        )
    growth = rates[1] / rates[0]
    yield Figure(
        f"time per point grows {growth:.2f}x (bar {_MOST_GROWTH}x)", growth <= _MOST_GROWTH
    )


def run(tile: laspy.LasData, copies: int) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        survey, output = Path(folder, "survey.las"), Path(folder, "clustered.las")
        write_mosaic(survey, tile, copies)
        command = [sys.executable, "-m", "workbench", "cluster", "dbscan", str(survey), "--tiled"]
        command += [f"--eps={_ALGORITHM.eps}", f"--min-samples={_ALGORITHM.min_samples}"]
        started, peak = time.perf_counter(), 0
        process = psutil.Popen([*command, "-o", str(output), "--json"], stdout=subprocess.PIPE)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = process, *process.children(recursive=True)
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.05)
        seconds, facts = time.perf_counter() - started, json.loads(process.stdout.read())
        expected = wb.cluster(tile.xyz, _ALGORITHM)
        is_right = facts["clusters"] == copies * expected.cluster_count
        with laspy.open(output) as written:
            is_right &= written.header.point_count == copies * len(tile)
            for copy in written.chunk_iterator(len(tile)):
                is_right &= np.array_equal(copy["cluster"] == wb.NOISE, expected.labels == wb.NOISE)
    return Run(copies * len(tile), seconds, peak, is_right)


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
