"""Reads PCD: ASCII, binary or compressed."""

import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.builder import build
from workbench.formats.common.fields import PACKED_COLORS, DType, Fields, holds
from workbench.formats.common.limits import require_memory, require_records
from workbench.formats.common.notes import Notes, restore
from workbench.formats.common.records import read_records, require_end, surplus
from workbench.formats.common.rows.dialect import Dialect
from workbench.formats.common.rows.lines import Lines
from workbench.formats.common.rows.reader import Table, as_declared, read_rows
from workbench.formats.options import ReadOptions
from workbench.formats.pcd import lzf
from workbench.formats.pcd.header import Field, extent_of, fields_of, read_header, viewpoint_of


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with path.open("rb") as file:
        entries, comments, line_count = read_header(file)
        fields = fields_of(entries)
        count, grid = extent_of(entries)
        encoding = " ".join(entries["DATA"]).lower()
        described = encoding.replace("_", ", ").replace("ascii", "ASCII")
        viewpoint = viewpoint_of(entries)
        source = Source(
            path, f"PCD, {described}", sensor=viewpoint.sensor, grid=grid, header=viewpoint
        )
        if encoding == "binary":
            start, record = file.tell(), _record(fields)
            cloud = read_records(path, start, record, count, source, work)
            file.seek(start + count * record.itemsize)
            require_end(file, count)
        elif encoding == "binary_compressed":
            columns = _read_compressed(file, path.stat().st_size, fields, count, work)
            cloud = build(columns, source, work)
        elif encoding == "ascii":
            with Lines(file, "utf-8", line_count + 1) as lines:
                cloud = build(_read_ascii(lines, fields, count, work), source, work)
        else:
            raise WorkbenchError(
                f"its DATA line says {encoding[:40]!r}, not ascii, binary or binary_compressed"
            )
    return restore(cloud, Notes.from_comments(comments), work)


def _record(fields: list[Field]) -> DType:
    padded = np.dtype([(each.name, each.entry) for each in fields])
    return padded[[each.name for each in fields if not each.is_padding]]


def _read_compressed(
    file: BinaryIO, file_size: int, fields: list[Field], count: int, work: Work
) -> Fields:
    """The data is compressed as a whole, with one field after the other."""
    packed_size, size = struct.unpack("<II", file.read(8).ljust(8, b"\xff")) if count else (0, 0)
    require_records(packed_size, 1, file_size - file.tell(), "compressed bytes")
    if size != count * sum(each.entry.itemsize for each in fields):
        fields = [each for each in fields if not each.is_padding]  # PCL leaves padding out.
    expected = count * sum(each.entry.itemsize for each in fields)
    if size != expected or not lzf.can_expand_to(packed_size, size):
        raise WorkbenchError(f"its compressed data is not the {count:,} points that it promises")
    require_memory(count, packed_size + 2 * size + 12 * count)
    data = lzf.decompress(file.read(packed_size), size, work)
    columns, offset = {}, 0
    for each in fields:
        if not each.is_padding:
            columns[each.name] = np.frombuffer(data, each.entry, count, offset)
        offset += count * each.entry.itemsize
    return columns


def _read_ascii(lines: Lines, fields: list[Field], count: int, work: Work) -> Fields:
    first = " ".join(lines.peek_words())
    dialect = Dialect("," if "," in first else " ")
    if len(dialect.split(first)) != sum(each.count for each in fields):
        fields = [each for each in fields if not each.is_padding] or fields
    parsed = iter(read_rows(lines, Table(sum(each.count for each in fields), dialect), work, count))
    if lines.peek_words():
        raise surplus(count)
    columns = {}
    for each in fields:
        parts = [next(parsed) for _ in range(each.count)]
        values = parts[0] if each.count == 1 else np.column_stack(parts)
        if each.name.lower() in PACKED_COLORS and each.count == 1:
            columns[each.name] = _packed_colors(values, each.dtype)
        elif not each.is_padding:
            columns[each.name] = as_declared(each.name, values, each.dtype)
    return columns


def _packed_colors(values: AnyArray, declared: DType) -> AnyArray:
    """Some writers declare a float but print its bits as an integer, or "nan" for no point."""
    if values.dtype.kind != "f":
        return values.astype(np.uint32)
    known = np.nan_to_num(values)
    if (declared.kind != "f" or np.isnan(values).any()) and holds(np.uint32, known):
        return known.astype(np.uint32)
    return as_declared("rgb", values, np.dtype(np.float32))
