"""Reads LAS, LAZ and COPC, whole or in chunks."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from workbench.core.arrays import AnyArray, Floats
from workbench.core.cloud import PointCloud, Source
from workbench.core.labels import LEFT_OUT
from workbench.core.work import Work
from workbench.formats.common.builder import CloudBuilder, build, build_in_chunks
from workbench.formats.common.fields import (
    AXES,
    CHANNELS,
    DType,
    Fields,
    can_hold,
    named,
    to_8_bit,
    types_of,
    unused,
)
from workbench.formats.common.files import library_errors
from workbench.formats.common.legends import CLUSTER
from workbench.formats.common.metadata import Metadata, restore
from workbench.formats.common.records import load_records
from workbench.formats.common.results import CLUSTER_CHANNELS, SOURCE_CHANNELS
from workbench.formats.las import laz
from workbench.formats.las.crs import georeferenced, is_crs_unchanged
from workbench.formats.las.header import (
    FILLER_VALUES,
    METADATA_USER_ID,
    all_records,
    attribute_names,
    bit_fields,
    read_header,
    require_all_points,
)
from workbench.formats.options import ReadOptions
from workbench.formats.streaming import Stream

_BAD_HEADER = "its header is damaged"
_BAD_COMPRESSION = "its compressed points are truncated or damaged"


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
            require_all_points(file, size, header)

            def chunk_at(start: int, stop: int) -> Fields:
                return _columns(load_records(path, offset, record, start, stop), header)

            cloud = build_in_chunks(count, types, chunk_at, source, work)
    return _interpreted(cloud, header, work)


def stream(path: Path) -> Stream:
    size = path.stat().st_size
    with path.open("rb") as file, library_errors(_BAD_HEADER):
        header = read_header(file, size)
        record = header.point_format.dtype()
        offset = header.offset_to_point_data
        if not header.are_points_compressed:
            require_all_points(file, size, header)

    def columns(rows: range) -> Fields:
        if not header.are_points_compressed:
            return _columns(load_records(path, offset, record, rows.start, rows.stop), header)
        with path.open("rb") as file, library_errors(_BAD_COMPRESSION):
            return _columns(laz.load_records(file, size, header, rows), header)

    def cloud(stored: Fields, work: Work) -> PointCloud:
        return _interpreted(build(stored, _source(path, header), work), header, work)

    return Stream(header.point_count, columns, cloud)


def _source(path: Path, header: Any) -> Source:
    kind = "LAZ" if header.are_points_compressed else "LAS"
    words = f"{kind} {header.version}, point format {header.point_format.id}"
    return Source(path, words, header=header)


def _interpreted(cloud: PointCloud, header: Any, work: Work) -> PointCloud:
    with library_errors(_BAD_HEADER):
        attributes = _with_extra_values(dict(cloud.attributes), header)
        source = georeferenced(cloud.source, cloud.xyz, header)
    return _restore(replace(cloud, attributes=attributes, source=source), header, work)


def _read_compressed(
    file: BinaryIO, size: int, header: Any, types: dict[str, DType], work: Work
) -> CloudBuilder:
    decompressor = laz.open_decompressor(file, size, header)
    count = header.point_count
    builder = CloudBuilder(count, types)
    record = header.point_format.dtype()
    buffer = np.empty(min(count, laz.batching(record.itemsize).points_per_call), record)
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
    for dimension in header.point_format.extra_dimensions:
        name = unused(dimension.name, AXES)
        if (stored := attributes.get(name)) is None:
            continue
        with np.errstate(over="ignore", invalid="ignore"):
            if dimension.is_scaled:
                attributes[name] = stored * dimension.scales + dimension.offsets
            missing = stored == (np.nan if dimension.no_data is None else dimension.no_data)
        if missing.any() and can_hold(np.float64, stored[~missing]):
            attributes[name] = np.where(missing, np.nan, attributes[name])
    return attributes


def _restore(cloud: PointCloud, header: Any, work: Work) -> PointCloud:
    """Another program may have changed points, dimensions or the CRS since, and that counts."""
    text = b"".join(vlr.record_data for vlr in all_records(header, METADATA_USER_ID))
    metadata = Metadata.from_comments(text.decode("latin-1").splitlines())
    if metadata is None:
        return cloud
    if not is_crs_unchanged(metadata, cloud.source, header):
        metadata.take_coordinates_from(cloud.source)
    attributes = dict(cloud.attributes)
    xyz = _exact_coordinates(cloud.xyz, attributes, metadata, header)
    metadata.fillers = [name for name in metadata.fillers if _is_unset(name, attributes, xyz)]
    if not set(CHANNELS) <= set(metadata.fillers):
        metadata.fillers = [name for name in metadata.fillers if name not in CHANNELS]
    _restore_nan(attributes, metadata)
    if metadata.source_colors and _is_recolored(cloud):
        metadata.source_colors = False
    cloud = restore(PointCloud.adopt(xyz, cloud.colors, attributes, cloud.source), metadata, work)
    if metadata.palette and CLUSTER in cloud.attributes:
        with suppress(ValueError, TypeError, IndexError):
            palette = np.frombuffer(bytes.fromhex(metadata.palette), np.uint8).reshape(-1, 3)
            labels, listed = cloud.attributes[CLUSTER], metadata.palette_labels
            places = np.searchsorted(listed, labels) if listed else labels - LEFT_OUT
            shown = palette.take(places, axis=0, mode="wrap")
            cloud = replace(
                cloud, attributes={**cloud.attributes, **named(CLUSTER_CHANNELS, shown)}
            )
    return cloud


def _exact_coordinates(xyz: Floats, attributes: Fields, metadata: Metadata, header: Any) -> Floats:
    """Takes the fields that hold them out of `attributes`."""
    if len(metadata.exact) == 3 and all(name in attributes for name in metadata.exact):
        exact = np.stack(
            [attributes.pop(name) for name in metadata.exact], axis=1, dtype=np.float64
        )
        has_moved = np.zeros(len(xyz), np.bool_)
        for ours, stored, scale in zip(exact.T, xyz.T, header.scales, strict=True):
            has_moved |= np.isfinite(ours) & ~(abs(ours - stored) <= scale)
        exact[has_moved] = xyz[has_moved]
        return exact
    if metadata.decimals is None or not np.allclose(header.scales, 0.1**metadata.decimals, atol=0):
        return xyz
    is_on_the_grid = np.array_equal(np.round(header.offsets, metadata.decimals), header.offsets)
    return np.round(xyz, metadata.decimals) if is_on_the_grid else xyz


def _is_unset(name: str, attributes: Fields, xyz: Floats) -> bool:
    """Whether a dimension that the source lacked still holds what the export filled it with."""
    if (values := attributes.get(name)) is None:
        return True
    if name in CHANNELS:  # They repeat colours of 8 bits in both of their bytes.
        pairs = np.ascontiguousarray(values, np.uint16).view(np.uint8)
        return bool(np.array_equal(pairs[::2], pairs[1::2]))
    if name == "withheld" and values.any():
        return bool(np.array_equal(values > 0, ~np.isfinite(xyz).all(axis=1)))
    return bool((values == FILLER_VALUES.get(name, 0)).all())


def _restore_nan(attributes: Fields, metadata: Metadata) -> None:
    marks = {name: attributes.pop(name) for name in {*metadata.gaps.values()} & attributes.keys()}
    for name, mark in metadata.gaps.items():
        if name in attributes and mark in marks and marks[mark].shape == attributes[name].shape:
            is_gap = (marks[mark] > 0) & (attributes[name] == FILLER_VALUES.get(name, 0))
            attributes[name] = np.where(is_gap, np.nan, attributes[name])


def _is_recolored(cloud: PointCloud) -> bool:
    """Whether LAS's own channels no longer show the colours that are kept in extra fields."""
    own = [cloud.attributes.get(name) for name in SOURCE_CHANNELS]
    kept = [each for each in own if each is not None and each.ndim == 1]
    if cloud.colors is None or len(kept) < 3:
        return False
    shown = to_8_bit(kept)
    return shown is None or not np.array_equal(shown, cloud.colors)
