"""One shape at one size: as a cloud, as a result, and as a file of every kind that can be read."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from PIL import Image
from rosbags import rosbag1, rosbag2

import workbench as wb
from benchmarks.bags import write_bag
from benchmarks.growth.scenes import sweep
from benchmarks.growth.shapes import Shape, raster
from workbench.core.arrays import Bytes
from workbench.formats import FORMATS

SEPARATING = wb.Recipe(wb.Euclidean(distance=0.5))
"""Finds the clusters that are then listed, scored, corrected and written."""
_POINTS_PER_FRAME = 25_000


@dataclass
class Input:
    shape: Shape
    count: int
    folder: Path
    _results: dict[wb.Recipe, wb.Result] = field(default_factory=dict)

    @cached_property
    def cloud(self) -> wb.PointCloud:
        """Only a file says that a cloud is a picture."""
        is_picture = self.shape.file.endswith(".png")
        return wb.read(self.file(self.shape.file)) if is_picture else self._simulated

    @cached_property
    def _simulated(self) -> wb.PointCloud:
        cloud = self.shape.cloud(self.count)
        return replace(cloud, source=replace(cloud.source, grid=raster(self.count)))

    def result(self, recipe: wb.Recipe) -> wb.Result:
        """With nothing worked out yet."""
        if recipe not in self._results:
            self._results[recipe] = wb.run(self.cloud, recipe)
        return replace(self._results[recipe])

    def file(self, name: str) -> Path:
        """`name` is one of `READABLE` or `RECORDINGS`."""
        if not (path := self.folder / name).exists():
            (READABLE | RECORDINGS)[name](path, self._simulated)
        return path

    def options(self, name: str) -> dict[str, str]:
        """What it takes to read a file."""
        rows, columns = raster(self.count)
        camera = f"{columns},{rows},{columns / 2},{rows / 2}"
        return {"intrinsics": camera} if name == "depth.png" else {}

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


def _picture(path: Path, cloud: wb.PointCloud) -> None:
    Image.fromarray(np.asarray(cloud.colors).reshape(*raster(len(cloud)), 3)).save(path)


def _depth_png(path: Path, cloud: wb.PointCloud) -> None:
    millimetres = np.nan_to_num(cloud.xyz[:, 2] * 1000).round().astype(np.uint16)
    Image.fromarray(millimetres.reshape(raster(len(cloud)))).save(path)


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
    **dict.fromkeys(["cloud.jpg", "cloud.tif", "cloud.bmp"], _picture),
    "depth.png": _depth_png,
}


def _drive(count: int) -> Iterator[Bytes]:
    """So many points in all, as the bytes of KITTI files. A larger recording is a longer one."""
    frames, random = max(count // _POINTS_PER_FRAME, 2), np.random.default_rng(0)
    for frame in range(frames):
        xyz = sweep(count // frames, random, frame / 10)
        yield np.pad(xyz, ((0, 0), (0, 1))).astype("<f4").ravel().view(np.uint8)


def _frames(path: Path, cloud: wb.PointCloud) -> None:
    path.mkdir()
    for number, frame in enumerate(_drive(len(cloud))):
        frame.tofile(path / f"{number:06}.bin")


def _ros2(storage: str, path: Path, cloud: wb.PointCloud) -> None:
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    write_bag(writer, _drive(len(cloud)))


RECORDINGS: dict[str, Callable[[Path, wb.PointCloud], object]] = {
    "frames": _frames,
    "drive.bag": lambda path, cloud: write_bag(rosbag1.Writer(path), _drive(len(cloud))),
    "mcap": partial(_ros2, "MCAP"),
    "db3": partial(_ros2, "SQLITE3"),
}
