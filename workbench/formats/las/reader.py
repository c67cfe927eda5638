"""Reads LAS, LAZ and COPC, whole or a part at a time."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud, Source
from workbench.core.labels import LEFT_OUT
from workbench.core.work import Work
from workbench.formats.common.builder import CloudBuilder, build, build_in_chunks
from workbench.formats.common.failures import library_errors
from workbench.formats.common.fields import (
    AXES,
    CHANNELS,
    DType,
    Fields,
    holds,
    named,
    types_of,
    unused,
)
from workbench.formats.common.limits import require_records
from workbench.formats.common.notes import Notes, restore
from workbench.formats.common.records import load_records
from workbench.formats.common.results import CLUSTER, CLUSTER_CHANNELS
from workbench.formats.common.stream import Stream
from workbench.formats.las import laz
from workbench.formats.las.crs import georeferenced
from workbench.formats.las.dimensions import (
    FILLER_VALUES,
    NOTES_ID,
    attribute_names,
    bit_fields,
    no_data_values,
)
from workbench.formats.las.header import read_header
from workbench.formats.options import ReadOptions

_BAD_HEADER = "its header is damaged"
_BAD_COMPRESSION = "its compressed points are cut off or damaged"


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    size = path.stat().st_size
    with path.open("rb") as file:
        with library_errors(_BAD_HEADER):
            header = read_header(file, size)
            record = header.point_format.dtype()
            offset = header.offset_to_point_data
            types = types_of(_columns(np.empty(0, record), header))
        source, count = _source(path, header), header.point_count
        if header.are_points_compressed and count:
            with library_errors(_BAD_COMPRESSION):
                cloud = _read_compressed(file, size, header, types, work).finish(source)
        else:
            require_records(count, record.itemsize, size - offset)

            def chunk_at(start: int, stop: int) -> Fields:
                return _columns(load_records(path, offset, record, start, stop), header)

            cloud = build_in_chunks(count, types, chunk_at, source, work)
    return _interpreted(cloud, header)


def stream(path: Path) -> Stream:
    size = path.stat().st_size
    with path.open("rb") as file, library_errors(_BAD_HEADER):
        header = read_header(file, size)
        record = header.point_format.dtype()
        offset = header.offset_to_point_data
    if not header.are_points_compressed:
        require_records(header.point_count, record.itemsize, size - offset)

    def columns(rows: range) -> Fields:
        if not header.are_points_compressed:
            return _columns(load_records(path, offset, record, rows.start, rows.stop), header)
        with path.open("rb") as file, library_errors(_BAD_COMPRESSION):
            return _columns(laz.load_records(file, size, header, rows), header)

    def cloud(stored: Fields, work: Work) -> PointCloud:
        return _interpreted(build(stored, _source(path, header), work), header)

    return Stream(header.point_count, columns, cloud)


def _source(path: Path, header: Any) -> Source:
    kind = "LAZ" if header.are_points_compressed else "LAS"
    words = f"{kind} {header.version}, point format {header.point_format.id}"
    return Source(path, words, header=header)


def _interpreted(cloud: PointCloud, header: Any) -> PointCloud:
    with library_errors(_BAD_HEADER):
        attributes = _with_extra_values(dict(cloud.attributes), header)
        source = georeferenced(cloud.source, cloud.xyz, header)
    return _restore(replace(cloud, attributes=attributes, source=source), header)


def _read_compressed(
    file: BinaryIO, size: int, header: Any, types: dict[str, DType], work: Work
) -> CloudBuilder:
    decompressor = laz.open_decompressor(file, size, header)
    count = header.point_count
    builder = CloudBuilder(count, types)
    record = header.point_format.dtype()
    buffer = np.empty(min(count, laz.pace(record.itemsize).points_per_call), record)
    for start in range(0, count, len(buffer)):
        work.report(start / count)
        records = buffer[: count - start]
        decompressor.decompress_many(records.view(np.uint8))
        work.spread(_fill, len(records), laz.CHUNK, builder, header, records, start)
    return builder


def _fill(
    builder: CloudBuilder, header: Any, records: AnyArray, first: int, start: int, stop: int
) -> None:
    builder.fill(_columns(records[start:stop], header), first + start, first + stop)


def _columns(records: AnyArray, header: Any) -> Fields:
    with np.errstate(over="ignore", invalid="ignore"):
        columns = {
            axis: records[axis.upper()] * scale + offset
            for axis, scale, offset in zip(AXES, header.scales, header.offsets, strict=True)
        }
    unpacked: Fields = {}
    for byte, parts in bit_fields(header.point_format).items():
        packed = records[byte].copy()  # Several times faster to take apart once it is contiguous.
        unpacked |= {name: (packed & mask) // lowest_bit for name, mask, lowest_bit in parts}
    for dimension, name in attribute_names(header.point_format).items():
        columns[name] = unpacked[dimension] if dimension in unpacked else records[dimension]
    return columns


def _with_extra_values(attributes: Fields, header: Any) -> Fields:
    """Scale the extra dimensions, and put NaN where they say that they have no value."""
    no_data = no_data_values(header)
    for dimension in header.point_format.extra_dimensions:
        name = unused(dimension.name, AXES)
        if (stored := attributes.get(name)) is None:
            continue
        with np.errstate(over="ignore", invalid="ignore"):
            if dimension.is_scaled:
                attributes[name] = stored * dimension.scales + dimension.offsets
            missing = stored == no_data.get(dimension.name, np.nan)
        if missing.any() and holds(np.float64, stored[~missing]):
            attributes[name] = np.where(missing, np.nan, attributes[name])
    return attributes


def _restore(cloud: PointCloud, header: Any) -> PointCloud:
    text = b"".join(vlr.record_data for vlr in header.vlrs.get_by_id(NOTES_ID))
    notes = Notes.from_comments(text.decode("latin-1").splitlines())
    if notes is None:
        return cloud
    xyz, attributes = cloud.xyz, dict(cloud.attributes)
    # Another program may have moved the points or filled a dimension since, and that counts.
    notes.fillers = [name for name in notes.fillers if _is_unset(name, attributes)]
    if len(notes.exact) == 3 and all(name in attributes for name in notes.exact):
        exact = np.stack([attributes.pop(name) for name in notes.exact], axis=1, dtype=np.float64)
        has_moved = np.zeros(len(xyz), np.bool_)
        for ours, stored, scale in zip(exact.T, xyz.T, header.scales, strict=True):
            has_moved |= np.isfinite(ours) & ~(abs(ours - stored) <= scale)
        exact[has_moved] = xyz[has_moved]
        xyz = exact
    elif notes.decimals is not None and np.allclose(header.scales, 0.1**notes.decimals, atol=0):
        xyz = np.round(xyz, notes.decimals)
    cloud = restore(PointCloud.adopt(xyz, cloud.colors, attributes, cloud.source), notes)
    if notes.palette and CLUSTER in cloud.attributes:
        with suppress(ValueError, TypeError, IndexError):
            palette = np.frombuffer(bytes.fromhex(notes.palette), np.uint8).reshape(-1, 3)
            shown = palette.take(cloud.attributes[CLUSTER] - LEFT_OUT, axis=0, mode="wrap")
            cloud = replace(
                cloud, attributes={**cloud.attributes, **named(CLUSTER_CHANNELS, shown)}
            )
    return cloud


def _is_unset(name: str, attributes: Fields) -> bool:
    values = attributes.get(name)
    if values is None or name in ("withheld", *CHANNELS):  # These two repeat what is known.
        return True
    return bool((values == FILLER_VALUES.get(name, 0)).all())
