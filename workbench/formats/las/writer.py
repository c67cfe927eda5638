"""Writes LAS and LAZ, whole or in chunks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import laspy
import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.spill import release
from workbench.core.work import Work
from workbench.formats.common.builder import rows_of
from workbench.formats.common.fields import Fields
from workbench.formats.common.files import library_errors
from workbench.formats.las import laz
from workbench.formats.las.dimensions import add_metadata, prepare_export
from workbench.formats.las.header import bit_fields, write_legacy_counts
from workbench.formats.options import WriteOptions
from workbench.formats.streaming import ExportLayout
from workbench.segmentation.model import Segmentation

_CANNOT_HOLD = "LAS cannot hold it"


def write(
    file: BinaryIO,
    cloud: PointCloud,
    clusters: Segmentation | None,
    options: WriteOptions,
    work: Work,
    compress: bool,
) -> None:
    with library_errors(_CANNOT_HOLD):
        header, columns, metadata = prepare_export(cloud, clusters, compress, work)
        add_metadata(header, metadata, clusters)
        _write_points(file, header, columns, compress, work)


def lay_out(cloud: PointCloud, clusters: Segmentation, compress: bool, work: Work) -> ExportLayout:
    with library_errors(_CANNOT_HOLD):
        header, columns, metadata = prepare_export(cloud, clusters, compress, work)
    point_format, record = header.point_format, header.point_format.dtype()

    def write_body(file: BinaryIO, count: int, work: Work) -> None:
        records = np.zeros(count, record)
        work.spread(_pack, count, laz.CHUNK, records, point_format, columns)
        file.write(records.view(np.uint8).data)

    def write_file(
        file: BinaryIO, count: int, labels: Segmentation, bodies: Iterable[Path]
    ) -> None:
        if count > header.max_point_count():
            raise WorkbenchError(f"LAS {header.version} cannot hold {count:,} points")
        add_metadata(header, metadata, labels)
        with _open_writer(file, header, compress) as las:
            for path in bodies:
                las.write_points(laspy.PackedPointRecord(np.fromfile(path, record), point_format))

    kind = point_format.id, header.global_encoding.value
    key = record, *header.scales, *header.offsets, kind, metadata.model_dump_json()
    return ExportLayout(key, write_body, write_file)


@contextmanager
def _open_writer(file: BinaryIO, header: Any, compress: bool) -> Iterator[Any]:
    in_parallel = laz.batching(header.point_format.size).in_parallel
    backend = laspy.LazBackend.LazrsParallel if in_parallel else laspy.LazBackend.Lazrs
    with laspy.LasWriter(file, header, compress, backend, False, encoding_errors="ignore") as las:
        yield las
        if header.evlrs:
            las.write_evlrs(header.evlrs)
    write_legacy_counts(file, las.header)


def _write_points(file: BinaryIO, header: Any, columns: Fields, compress: bool, work: Work) -> None:
    """The header's totals are made here: laspy's own take a sixth as long as compressing."""
    count, point_format = len(columns["X"]), header.point_format
    step = laz.batching(point_format.size).points_per_call
    buffer = np.zeros(min(count, step), point_format.dtype())
    with _open_writer(file, header, compress) as las:
        for start in range(0, count, step):
            work.report(start / count)
            records = buffer[: count - start]
            part = rows_of(columns, start, start + step)
            for returns in work.spread(_pack, len(records), laz.CHUNK, records, point_format, part):
                las.header.number_of_points_by_return += returns
            las.point_writer.write_points(laspy.PackedPointRecord(records, point_format))
            release(*part.values())
        if count:
            ends = np.array([(columns[axis].min(), columns[axis].max()) for axis in "XYZ"]).T
            las.header.mins, las.header.maxs = ends * header.scales + header.offsets
        las.header.point_count = count
        las.header.min_gps_time, las.header.max_gps_time = header.min_gps_time, header.max_gps_time


def _pack(records: AnyArray, point_format: Any, columns: Fields, start: int, stop: int) -> AnyArray:
    """Pack some rows, and count them by return number from 1 to 15."""
    records, values = records[start:stop], rows_of(columns, start, stop)
    returns = np.bincount(values["return_number"], minlength=16)[1:].astype(np.uint64)
    for byte, parts in bit_fields(point_format).items():
        packed = np.zeros(len(records), np.uint8)
        for name, _, lowest_bit in parts:
            if name in values:
                packed |= values.pop(name) * lowest_bit
        records[byte] = packed
    for name, column in values.items():
        records[name] = column
    return returns
