"""Reads and writes LAS, LAZ and binary PLY in chunks, for files that do not fit into memory."""

from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.fields import TEXT, Fields
from workbench.formats.common.files import failures_of
from workbench.formats.options import WriteOptions
from workbench.formats.reading import checked_reader
from workbench.segmentation.model import Segmentation

_SUFFIXES = (".las", ".laz", ".ply")
_ONLY = "only LAS, LAZ and binary PLY can be tiled"


class Stream(NamedTuple):
    points: int
    columns: Callable[[range], Fields]
    """Some consecutive rows, as they are stored."""
    cloud: Callable[[Fields, Work], PointCloud]
    """Builds a cloud from stored rows. Their values decide the types of some fields."""


class ExportLayout(NamedTuple):
    """How an export would store a cloud."""

    key: Hashable
    """The bodies of layouts with equal keys can follow each other in one file."""
    write_body: Callable[[BinaryIO, int, Work], None]
    """Writes the records of the given number of rows."""
    write_file: Callable[[BinaryIO, int, Segmentation, Iterable[Path]], None]
    """Writes the file from the number of points, each label's colour and the chunks' bodies."""


def check_writable_in_parts(path: Path) -> None:
    with failures_of("write", path):
        if path.suffix.lower() not in _SUFFIXES:
            raise WorkbenchError(_ONLY)


def open_stream(path: Path) -> Stream:
    checked_reader(path)
    if path.suffix.lower() not in _SUFFIXES:
        raise WorkbenchError(f"{_ONLY}; convert it first")
    if path.suffix.lower() == ".ply":
        from workbench.formats.ply import stream
    else:
        from workbench.formats.las.reader import stream
    if (opened := stream(path)).points == 0:
        raise WorkbenchError("it holds no points")
    return opened


def lay_out(
    path: Path, cloud: PointCloud, clusters: Segmentation, options: WriteOptions, work: Work
) -> ExportLayout:
    # Each chunk would make its own legend, so text is stored as text.
    texts = {name: each for name, each in cloud.attributes.items() if each.dtype == object}
    if texts:
        cloud = cloud.with_attributes({name: each.astype(TEXT) for name, each in texts.items()})
    if path.suffix.lower() == ".ply":
        from workbench.formats import ply

        return ply.lay_out(cloud, clusters, options, work)
    from workbench.formats.las import writer as las

    return las.lay_out(cloud, clusters, path.suffix.lower() == ".laz", work)
