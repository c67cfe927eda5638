"""Reads and writes LAS, LAZ and binary PLY a part at a time."""

from pathlib import Path

from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.failures import failures_of
from workbench.formats.common.stream import Layout, Stream
from workbench.formats.options import WriteOptions
from workbench.formats.reading import checked_reader
from workbench.segmentation.model import Segmentation

_SUFFIXES = (".las", ".laz", ".ply")
_ONLY = "only LAS, LAZ and binary PLY can be tiled"


def check_writable_in_parts(path: Path) -> None:
    with failures_of("write", path):
        if path.suffix.lower() not in _SUFFIXES:
            raise WorkbenchError(_ONLY)


def open_stream(path: Path) -> Stream:
    checked_reader(path)
    if path.suffix.lower() not in _SUFFIXES:
        raise WorkbenchError(f"{_ONLY}; convert it first")
    if path.suffix.lower() == ".ply":
        from workbench.formats.ply.reader import stream
    else:
        from workbench.formats.las.reader import stream
    if (opened := stream(path)).points == 0:
        raise WorkbenchError("it holds no points")
    return opened


def lay_out(
    path: Path, cloud: PointCloud, clusters: Segmentation, options: WriteOptions, work: Work
) -> Layout:
    if path.suffix.lower() == ".ply":
        from workbench.formats.ply import writer as ply

        return ply.lay_out(cloud, clusters, options, work)
    from workbench.formats.las import writer as las

    return las.lay_out(cloud, clusters, path.suffix.lower() == ".laz", work)
