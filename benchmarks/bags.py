"""Reading every frame of a bag, against a loop over `rosbags` that gives each frame's x, y, z."""

import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

import workbench as wb
from benchmarks.race import Outcome, Race, timed
from benchmarks.scans import Scans
from workbench.core.arrays import Bytes, Floats
from workbench.core.wording import duration

_FRAMES = 40
_BAR = 1 / 1.3
_TYPE = "sensor_msgs/msg/PointCloud2"
_FLOAT32 = 7


def outcomes(scans: Scans) -> Iterator[Outcome]:
    with tempfile.TemporaryDirectory() as scratch:
        for case, path in _bags(scans, Path(scratch)):
            ours, theirs = timed(_ours, partial(Path, path)), timed(_theirs, partial(Path, path))
            decoding = timed(partial(_theirs, converts=False), partial(Path, path))
            is_same = np.array_equal(ours.answer, theirs.answer, equal_nan=True)
            check = f"{duration(decoding.seconds)} for its messages alone, with no points"
            yield Race(case, ours.seconds, "rosbags", theirs.seconds, _BAR, check, is_same)


def _ours(path: Path) -> Floats:
    return np.array([cloud.xyz[-1].copy() for cloud in wb.read_sequence(path)])


def _theirs(path: Path, converts: bool = True) -> Floats:
    last_points = []
    with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
        for connection, _, data in reader.messages():
            message: Any = reader.deserialize(data, connection.msgtype)
            if converts:
                layout = {"names": list("xyz"), "formats": ["<f4"] * 3}
                rows = message.data.view(layout | {"itemsize": message.point_step})
                last_points.append(structured_to_unstructured(rows, np.float64)[-1].copy())
    return np.array(last_points)


def _bags(scans: Scans, folder: Path) -> Iterator[tuple[str, Path]]:
    for archive in sorted(scans.folder.glob("recordings/*mcap.tar.xz")):
        with tarfile.open(archive) as packed:
            packed.extractall(unpacked := folder / archive.stem, filter="data")
        yield archive.name.partition(".")[0], next(unpacked.rglob("*.mcap"))
    sweep = np.fromfile(scans.sweep_file, np.uint8)
    for name in ("plain", "lz4"):
        writer = rosbag1.Writer(path := folder / f"{name}.bag")
        if name == "lz4":
            writer.set_compression(writer.CompressionFormat.LZ4)
        write_bag(writer, [sweep] * _FRAMES)
        yield f"{_FRAMES} KITTI sweeps, ROS 1, {name}", path
    for name, storage in [("db3", "SQLITE3"), ("MCAP", "MCAP"), ("MCAP, zstd", "MCAP")]:
        plugin = rosbag2.StoragePlugin[storage]
        other = rosbag2.Writer(folder / name, version=9, storage_plugin=plugin)
        if "zstd" in name:
            other.set_compression(rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD)
        write_bag(other, [sweep] * _FRAMES)
        yield f"{_FRAMES} KITTI sweeps, {name}", folder / name


def write_bag(writer: Any, sweeps: Iterable[Bytes]) -> None:
    """Each sweep is the bytes of a KITTI file. They follow each other at 10 Hz."""
    is_ros1 = isinstance(writer, rosbag1.Writer)
    store: Any = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    field = store.types["sensor_msgs/msg/PointField"]
    fields = [field(name, 4 * n, _FLOAT32, 1) for n, name in enumerate([*"xyz", "intensity"])]
    serialise = store.serialize_ros1 if is_ros1 else store.serialize_cdr
    with writer:
        connection = writer.add_connection("/points", _TYPE, typestore=store)
        for frame, sweep in enumerate(sweeps, start=10):
            time, count = frame * 10**8, len(sweep) // 16
            stamp = store.types["builtin_interfaces/msg/Time"](*divmod(time, 10**9))
            header = store.types["std_msgs/msg/Header"](*[0] * is_ros1, stamp, "velodyne")
            cloud = store.types[_TYPE](header, 1, count, fields, False, 16, len(sweep), sweep, True)
            writer.write(connection, time, serialise(cloud, _TYPE))
