"""Reads and writes LAS, LAZ and binary PLY a part at a time."""

import shutil
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import PaintedLabels
from workbench.core.work import Work
from workbench.formats.builder import CHUNK_BYTES, rows_of
from workbench.formats.failures import failures_of, library_errors
from workbench.formats.options import WriteOptions
from workbench.formats.reading import checked_reader
from workbench.formats.stream import Stream

_SUFFIXES = (".las", ".laz", ".ply")
_ONLY = "only LAS, LAZ and binary PLY can be tiled"


class Layout(NamedTuple):
    """How an export would store a cloud."""

    key: Hashable
    """The bodies of layouts with equal keys can follow each other in one file."""
    write_body: Callable[[BinaryIO, int, Work], None]
    """The records of the first so many rows."""
    write_file: Callable[[BinaryIO, int, PaintedLabels, Iterable[Path]], None]
    """Given the number of points, the colour of every label, and the files with the bodies."""


def check_streamable(path: Path, action: str) -> None:
    with failures_of(action, path):
        if path.suffix.lower() not in _SUFFIXES:
            raise WorkbenchError(_ONLY)


def open_stream(path: Path) -> Stream:
    checked_reader(path)
    if path.suffix.lower() not in _SUFFIXES:
        raise WorkbenchError(f"{_ONLY}; convert it first")
    if path.suffix.lower() == ".ply":
        from workbench.formats.ply import stream
    else:
        from workbench.formats.las import stream
    if (opened := stream(path)).points == 0:
        raise WorkbenchError("it holds no points")
    return opened


def lay_out(
    path: Path, cloud: PointCloud, painted: PaintedLabels, options: WriteOptions, work: Work
) -> Layout:
    if path.suffix.lower() == ".ply":
        return _ply_layout(cloud, painted, options)
    return _las_layout(cloud, painted, path.suffix.lower() == ".laz", work)


def _ply_layout(cloud: PointCloud, painted: PaintedLabels, options: WriteOptions) -> Layout:
    from workbench.formats import colored, ply

    key, columns, types = ply.lay_out(cloud, painted, options, 0)

    def write_body(file: BinaryIO, count: int, work: Work) -> None:
        colored.write_body(file, rows_of(columns, 0, count), types, options, work)

    def write_file(file: BinaryIO, count: int, _: PaintedLabels, bodies: Iterable[Path]) -> None:
        file.write(ply.lay_out(cloud, painted, options, count)[0])
        for path in bodies:
            with path.open("rb") as body:
                shutil.copyfileobj(body, file, CHUNK_BYTES)

    return Layout(key, write_body, write_file)


def _las_layout(cloud: PointCloud, painted: PaintedLabels, compress: bool, work: Work) -> Layout:
    import laspy

    from workbench.formats import las_writer, laz

    with library_errors(las_writer.CANNOT_HOLD):
        header, columns, notes = las_writer.lay_out(cloud, painted, work)
    point_format, record = header.point_format, header.point_format.dtype()

    def write_body(file: BinaryIO, count: int, work: Work) -> None:
        records = np.zeros(count, record)
        work.spread(las_writer.pack, count, laz.CHUNK, records, point_format, columns)
        file.write(records.view(np.uint8).data)

    def write_file(
        file: BinaryIO, count: int, labels: PaintedLabels, bodies: Iterable[Path]
    ) -> None:
        if count > header.max_point_count():
            raise WorkbenchError(f"LAS {header.version} cannot hold {count:,} points")
        las_writer.add_notes(header, notes, labels)
        with las_writer.open_writer(file, header, compress) as las:
            for path in bodies:
                las.write_points(laspy.PackedPointRecord(np.fromfile(path, record), point_format))
            if header.evlrs:
                las.write_evlrs(header.evlrs)

    key = record, *header.scales, *header.offsets, notes.model_dump_json()
    return Layout(key, write_body, write_file)
