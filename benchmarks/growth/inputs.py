"""One shape at one size: as a cloud, as a result, and as a file of every kind that can be read."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from PIL import Image

import workbench as wb
from benchmarks.growth.shapes import Shape, raster
from workbench.formats import FORMATS

SEPARATING = wb.Euclidean(distance=0.5)
"""Finds the clusters that are then listed, scored, corrected and written."""


@dataclass
class Input:
    shape: Shape
    count: int
    folder: Path

    @cached_property
    def cloud(self) -> wb.PointCloud:
        cloud = self.shape.cloud(self.count)
        return replace(cloud, source=replace(cloud.source, grid=raster(self.count)))

    @cached_property
    def result(self) -> wb.Result:
        return wb.cluster(self.cloud, SEPARATING)

    def file(self, name: str) -> Path:
        """`name` is one of `READABLE`."""
        if not (path := self.folder / name).exists():
            READABLE[name](path, self.cloud)
        return path

    def vacant(self, name: str) -> Path:
        """A place to write to."""
        shutil.rmtree(folder := self.folder / "written", ignore_errors=True)
        folder.mkdir()
        return folder / name


def _text(path: Path, cloud: wb.PointCloud, head: str = "", prefix: bytes = b"") -> None:
    wb.write(plain := path.with_name("bare.xyz"), wb.PointCloud(cloud.xyz.round(4)))
    rows = plain.read_bytes().splitlines(keepends=True)[-len(cloud) :]
    path.write_bytes(prefix.join([head.format(len(cloud)).encode(), *rows]))


def _sweep(path: Path, cloud: wb.PointCloud) -> None:
    np.column_stack([cloud.xyz, cloud.field("intensity")]).astype("<f4").tofile(path)


def _stl(path: Path, cloud: wb.PointCloud) -> None:
    facets = np.zeros(len(cloud) // 3, "3<f4, (3,3)<f4, <u2")
    facets["f1"] = cloud.xyz[: 3 * len(facets)].reshape(-1, 3, 3)
    path.write_bytes(bytes(80) + np.array(len(facets), "<u4").tobytes() + facets.tobytes())


def _jpeg(path: Path, cloud: wb.PointCloud) -> None:
    Image.fromarray(np.asarray(cloud.colors).reshape(*raster(len(cloud)), 3)).save(path)


def _e57(path: Path, cloud: wb.PointCloud) -> None:
    import pye57

    with pye57.E57(str(path), "w") as file:
        columns = zip("XYZ", cloud.xyz.T, strict=True)
        file.write_scan_raw({f"cartesian{axis}": each.copy() for axis, each in columns})


def _compressed_pcd(path: Path, cloud: wb.PointCloud) -> None:
    import open3d

    open3d.io.write_point_cloud(str(path), cloud.to_open3d(), compressed=True)


_PTX_HEAD = "1\n{}\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"

READABLE: dict[str, Callable[[Path, wb.PointCloud], object]] = {
    **{f"cloud{each.suffixes[0]}": wb.write for each in FORMATS if each.reader and each.writer},
    "ascii.ply": partial(wb.write, ascii=True),
    "ascii.pcd": partial(wb.write, ascii=True),
    "compressed.pcd": _compressed_pcd,
    "cloud.e57": _e57,
    "cloud.pts": partial(_text, head="{}\n"),
    "cloud.ptx": partial(_text, head=_PTX_HEAD),
    "cloud.bin": _sweep,
    "cloud.npz": lambda path, cloud: np.savez(path, points=cloud.xyz),
    "cloud.obj": partial(_text, prefix=b"v "),
    "cloud.off": partial(_text, head="OFF\n{} 0 0\n"),
    "cloud.stl": _stl,
    "cloud.jpg": _jpeg,
}
