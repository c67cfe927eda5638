"""Reading and writing five million points, against Open3D and bare laspy.

Both sides read the same file, which the peer wrote, from the page cache; both write new files.
Open3D's time is that of the faster of its two interfaces.
"""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import laspy
import numpy as np
import open3d

from benchmarks.race import Outcome, Race, timed
from benchmarks.scans import Scans
from workbench import formats
from workbench.core.cloud import PointCloud

_POINTS = 5_000_000
_BAR = 2
_LAZ_BAR = 1 / 1.2


class Case(NamedTuple):
    name: str
    suffix: str
    ascii: bool = False
    compressed: bool = False
    """Only read, since the workbench does not write it."""


CASES = (
    Case("binary PLY", ".ply"),
    Case("binary PCD", ".pcd"),
    Case("compressed PCD", ".pcd", compressed=True),
    Case("ASCII PLY", ".ply", ascii=True),
    Case("ASCII PCD", ".pcd", ascii=True),
    Case("text", ".xyz"),
)


def outcomes(scans: Scans) -> Iterator[Outcome]:
    cloud = mosaic(formats.read(scans.tile_file))
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            yield from against_open3d(case, cloud, Path(folder))
        yield from against_laspy(cloud, Path(folder))


def mosaic(tile: PointCloud) -> PointCloud:
    """Copies of a real tile, side by side."""
    copy, rows = np.divmod(np.arange(_POINTS), len(tile))
    cloud, header = tile.take(rows), tile.source.header
    assert isinstance(header, laspy.LasHeader)
    steps = np.rint((cloud.xyz - header.offsets) / header.scales)
    steps[:, 0] += copy * np.ptp(steps[:, 0])
    return replace(cloud, xyz=steps * header.scales + header.offsets)


def against_open3d(case: Case, source: PointCloud, folder: Path) -> Iterator[Race]:
    path = folder / f"cloud{case.suffix}"
    # Open3D can keep only float32 in PCD.
    xyz = (source.xyz - source.xyz[0]).astype(np.float32) if case.suffix == ".pcd" else source.xyz
    shades = (source.xyz * 4 % 256).astype(np.uint8)
    cloud = PointCloud(xyz, None if case.suffix == ".xyz" else shades)
    tensor = open3d.t.geometry.PointCloud(open3d.core.Tensor(xyz))
    if cloud.colors is not None:
        tensor.point.colors = open3d.core.Tensor(shades)

    def writing(write: Callable[[], object]) -> float:
        return timed(lambda _: write(), partial(path.unlink, missing_ok=True)).seconds

    def peer_writer(io: Any, points: Any) -> Callable[[], object]:
        settings = {"write_ascii": case.ascii, "compressed": case.compressed}
        return partial(io.write_point_cloud, str(path), points, **settings)

    if not case.compressed:
        ours = writing(partial(formats.write, path, cloud, ascii=case.ascii))
        is_right = _same(formats.read(path), cloud.xyz, cloud.colors)
        peers = [(open3d.io, tensor.to_legacy())]
        peers += [(open3d.t.io, tensor)] * (case.suffix != ".xyz")  # It fails on float64 there.
        theirs = min(writing(peer_writer(io, points)) for io, points in peers)
        yield Race(f"write {case.name}", ours, "Open3D", theirs, _BAR, _says(is_right), is_right)
    else:
        peer_writer(open3d.io, tensor.to_legacy())()

    reading = timed(lambda _: formats.read(path))
    legacy = timed(lambda _: open3d.io.read_point_cloud(str(path)))
    theirs = min(legacy.seconds, timed(lambda _: open3d.t.io.read_point_cloud(str(path))).seconds)
    colors = np.rint(np.asarray(legacy.answer.colors) * 255) if legacy.answer.has_colors() else None
    found = reading.answer
    if case.suffix == ".pcd":  # Open3D rounds to the declared type.
        found = replace(found, xyz=found.xyz.astype(np.float32))
    expected = np.asarray(legacy.answer.points).astype(xyz.dtype)
    is_right = _same(found, expected, colors)
    yield Race(
        f"read {case.name}", reading.seconds, "Open3D", theirs, _BAR, _says(is_right), is_right
    )


def against_laspy(cloud: PointCloud, folder: Path) -> Iterator[Race]:
    """laspy only unpacks and packs the records: it is not charged for scaling the coordinates."""
    path = folder / "cloud.laz"
    remove = partial(path.unlink, missing_ok=True)
    ours = timed(lambda _: formats.write(path, cloud), remove).seconds
    data = laspy.read(path)
    is_right = np.array_equal(data.xyz, cloud.xyz)
    theirs = timed(lambda _: data.write(path), remove).seconds
    yield Race("write LAZ", ours, "laspy", theirs, _LAZ_BAR, _says(is_right), is_right)

    reading = timed(lambda _: formats.read(path))
    theirs = timed(lambda _: laspy.read(path)).seconds
    is_right = np.array_equal(reading.answer.xyz, data.xyz)
    yield Race("read LAZ", reading.seconds, "laspy", theirs, _LAZ_BAR, _says(is_right), is_right)


def _same(cloud: PointCloud, xyz: Any, colors: Any) -> bool:
    found: Any = cloud.colors
    return np.array_equal(cloud.xyz, xyz) and np.array_equal(found, colors)


def _says(is_right: bool) -> str:
    return "the same points" if is_right else "OTHER POINTS"
