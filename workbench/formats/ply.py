"""PLY: the vertices of any file, and the coloured export.

The header only describes a numpy record type. plyfile refuses headers that old Blender and other
programs write, is 20 times slower on ASCII, and is under the GPL.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.labels import PaintedLabels
from workbench.core.work import Work
from workbench.formats.builder import CHUNK_BYTES, build
from workbench.formats.colored import colored_fields, stored_types, write_body
from workbench.formats.dialect import Dialect
from workbench.formats.fields import AXES, DType, Fields, split_components, unused
from workbench.formats.limits import cut_off, parse_count, require_memory, require_records
from workbench.formats.lines import Lines
from workbench.formats.notes import Notes, restore
from workbench.formats.options import ReadOptions, WriteOptions
from workbench.formats.records import (
    load_records,
    read_header_line,
    read_records,
    require_end,
    surplus,
)
from workbench.formats.rows import Table, as_declared, read_rows
from workbench.formats.stream import Stream

# Open3D passes over `ushort` but reads `uint16`; it has no signed 8 or 16 bits, or unsigned 32.
_WRITTEN_TYPES = {"u1": "uchar", "u2": "uint16", "i4": "int", "f4": "float", "f8": "double"}
_TYPES = {
    **{name: code for code, name in _WRITTEN_TYPES.items()},
    **{"char": "i1", "short": "i2", "ushort": "u2", "uint": "u4", "long": "i8", "ulong": "u8"},
    **{f"{kind}{8 * n}": f"{kind[0]}{n}" for kind in ("int", "uint") for n in (1, 2, 4, 8)},
    **{"half": "f2", "float16": "f2", "float32": "f4", "float64": "f8", "bool": "u1"},
}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
# CloudCompare keeps a property only if its name holds "scal".
_SPELLINGS = {"cluster": "scalar_cluster", "normal_x": "nx", "normal_y": "ny", "normal_z": "nz"}

_Take = Callable[[DType, int], Sequence[float]]
"""Gives the next so many values of a type."""


class _Property(NamedTuple):
    dtype: DType
    length_type: DType | None
    """Set for a list."""


@dataclass
class _Element:
    name: str
    count: int
    properties: dict[str, _Property] = field(default_factory=dict)

    @property
    def has_lists(self) -> bool:
        return any(each.length_type is not None for each in self.properties.values())

    @property
    def record(self) -> DType:
        return np.dtype([(name, each.dtype) for name, each in self.properties.items()])


@dataclass
class _Header:
    encoding: str = ""
    elements: list[_Element] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)
    line_count: int = 1

    @property
    def format(self) -> str:
        return f"PLY, {self.encoding.replace('_', ' ').replace('ascii', 'ASCII')}"

    @property
    def ends_with_vertices(self) -> bool:
        return not any(each.count for each in self.elements[len(self.up_to_vertices()) :])

    def up_to_vertices(self) -> list[_Element]:
        names = [element.name.lower() for element in self.elements]
        place = next((names.index(n) for n in ("vertex", "vertices", "point") if n in names), None)
        if place is None:
            raise WorkbenchError("its header has no vertex element")
        return self.elements[: place + 1]


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with path.open("rb") as file:
        header = _read_header(file)
        (*earlier, vertices), source = header.up_to_vertices(), Source(path, header.format)
        if header.encoding == "ascii":
            with Lines(file, header.line_count + 1) as lines:
                cloud = build(_read_ascii(lines, earlier, vertices, work), source, work)
                if header.ends_with_vertices and lines.peek_words():
                    raise surplus(vertices.count)
        else:
            for element in earlier:
                _skip_binary(path, file, element, work)
            if vertices.has_lists:
                cloud = build(
                    _gather(_walk(vertices, _unpacker(file), work), vertices), source, work
                )
            else:
                start, record = file.tell(), vertices.record
                cloud = read_records(path, start, record, vertices.count, source, work)
                file.seek(start + vertices.count * record.itemsize)
            if header.ends_with_vertices:
                require_end(file, vertices.count)
    return restore(cloud, Notes.from_comments(header.comments))


def stream(path: Path) -> Stream:
    with path.open("rb") as file:
        header = _read_header(file)
        *earlier, vertices = header.up_to_vertices()
        if header.encoding == "ascii" or vertices.has_lists:
            raise WorkbenchError("only binary PLY without lists can be tiled; convert it first")
        for element in earlier:
            _skip_binary(path, file, element, Work())
        offset, record = file.tell(), vertices.record
        require_records(vertices.count, record.itemsize, path.stat().st_size - offset)
        if header.ends_with_vertices:
            file.seek(offset + vertices.count * record.itemsize)
            require_end(file, vertices.count)

    def columns(rows: range) -> Fields:
        records = load_records(path, offset, record, rows.start, rows.stop)
        return {name: records[name] for name in vertices.properties}

    def cloud(stored: Fields, work: Work) -> PointCloud:
        plain = build(stored, Source(path, header.format), work)
        return restore(plain, Notes.from_comments(header.comments))

    return Stream(vertices.count, columns, cloud)


def _read_header(file: BinaryIO) -> _Header:
    if file.read(16).lower().lstrip(b"\xef\xbb\xbf \t\r\n")[:3] != b"ply":
        raise WorkbenchError('it is no PLY file: it does not begin with "ply"')
    file.seek(0)
    header = _Header(line_count=0)
    while True:
        line = read_header_line(file, "end_header")
        header.line_count += 1
        keyword, *words = line.split() or [""]
        match keyword.lower(), words:
            case "end_header", _ if header.encoding:
                return header
            case "format", [encoding, *_] if encoding.lower() in _BYTE_ORDERS:
                header.encoding = encoding.lower()
            case "element", [name, count] if header.encoding:
                header.elements.append(_Element(name, parse_count(count, f"{name!r} elements")))
            case "property", [_, _, *_] if header.elements:
                _add_property(header.elements[-1], words, _BYTE_ORDERS[header.encoding])
            case "comment", _:
                header.comments.append(" ".join(words))
            case "end_header" | "format" | "element" | "property", _:
                shown = line.strip()[:60]
                raise WorkbenchError(f"line {header.line_count} of the header is wrong: {shown!r}")
            case _ if "\0" in line:
                raise WorkbenchError("the header is damaged: it has no end_header line")


def _add_property(element: _Element, words: list[str], byte_order: str) -> None:
    def dtype(name: str) -> DType:
        if name.lower() not in _TYPES:
            raise WorkbenchError(f"the header names an unknown type, {name[:30]!r}")
        return np.dtype(byte_order + _TYPES[name.lower()])

    if words[0].lower() == "list" and len(words) > 3:
        name, added = words[3:], _Property(dtype(words[2]), dtype(words[1]))
    else:
        name, added = words[1:], _Property(dtype(words[0]), None)
    element.properties[unused(" ".join(name), element.properties)] = added


def _read_ascii(lines: Lines, earlier: list[_Element], vertices: _Element, work: Work) -> Fields:
    for element in earlier:
        for index in range(element.count if element.properties else 0):
            work.check()
            if not lines.take_words():
                raise cut_off(element.count, index, f"{element.name!r} elements")
    if vertices.has_lists:
        columns = _gather(_walk_ascii(lines, vertices, work), vertices)
    else:
        table = Table(max(len(vertices.properties), 1))
        columns = dict(
            zip(vertices.properties, read_rows(lines, table, work, vertices.count), strict=False)
        )
    # Coordinates keep all their digits: many a writer declares float and prints a double.
    for name, each in vertices.properties.items():
        if name.lower() not in AXES and name in columns:
            columns[name] = as_declared(columns[name], each.dtype)
    return columns


def _skip_binary(path: Path, file: BinaryIO, element: _Element, work: Work) -> None:
    """Move past an element; at once if all its lists are as long as the first, as triangles are."""
    if not element.count or not element.properties:
        return
    start, available = file.tell(), path.stat().st_size - file.tell()
    rows = _walk(element, _unpacker(file), work)
    layout: list[tuple[str, DType, tuple[int, ...]]] = []
    lengths = {}
    for each, values in zip(element.properties.values(), next(rows), strict=True):
        if each.length_type is not None:
            lengths[f"f{len(layout)}"] = len(values)
            layout.append((f"f{len(layout)}", each.length_type, ()))
        layout.append((f"f{len(layout)}", each.dtype, (len(values),)))
    record = np.dtype(layout)
    if not lengths:
        require_records(element.count, record.itemsize, available, f"{element.name!r} elements")

    def is_even(first: int, stop: int) -> bool:
        records = load_records(path, start, record, first, stop)
        return all((records[name] == length).all() for name, length in lengths.items())

    size, step = element.count * record.itemsize, CHUNK_BYTES // record.itemsize + 1
    if size <= available and all(work.spread(is_even, element.count, step)):
        file.seek(start + size)
    else:
        for _ in rows:
            pass


def _unpacker(file: BinaryIO) -> _Take:
    def take(dtype: DType, count: int) -> Sequence[float]:
        data = file.read(min(count * dtype.itemsize, CHUNK_BYTES))
        code = {"i8": "q", "u8": "Q"}.get(dtype.str[1:], dtype.char)
        order = ">" if dtype.str[0] == ">" else "<"
        return struct.unpack_from(f"{order}{len(data) // dtype.itemsize}{code}", data)

    return take


def _walk(element: _Element, take: _Take, work: Work) -> Iterator[list[Sequence[float]]]:
    """The values of each property, row by row: the slow way that lists of any length need."""
    for index in range(element.count):
        work.check()
        row = []
        for each in element.properties.values():
            length = (1,) if each.length_type is None else take(each.length_type, 1)
            if length and not (length[0] >= 0 and float(length[0]).is_integer()):
                raise WorkbenchError(f"it is damaged: a list has the length {length[0]}")
            if not length or len(values := take(each.dtype, int(length[0]))) < length[0]:
                raise cut_off(element.count, index, f"{element.name!r} elements")
            row.append(values)
        yield row


def _walk_ascii(lines: Lines, element: _Element, work: Work) -> Iterator[list[Sequence[float]]]:
    words: Iterator[str] = iter(())

    def take(_: DType, count: int) -> Sequence[float]:
        values = [Dialect().number(word) for word in islice(words, min(count, CHUNK_BYTES))]
        if None in values:
            raise WorkbenchError(f"line {lines.number - 1:,} has something that is no number")
        return [value for value in values if value is not None]

    rows = _walk(element, take, work)
    for _ in range(element.count):
        words = chain(line := lines.take_words(), ["0"] * bool(line) * _ends_in_list(element))
        yield next(rows)


def _ends_in_list(element: _Element) -> bool:
    """Writers leave out a list at the end of the line if it is empty."""
    return next(reversed(element.properties.values())).length_type is not None


def _gather(rows: Iterator[list[Sequence[float]]], element: _Element) -> Fields:
    """Columns from rows. Lists of several lengths are padded with zeros, and get a count."""
    values: list[list[float]] = [[] for _ in element.properties]
    lengths: list[list[int]] = [[] for _ in element.properties]
    for row in rows:
        for index, entry in enumerate(row):
            values[index] += entry
            lengths[index].append(len(entry))
    columns: Fields = {}
    for index, (name, each) in enumerate(element.properties.items()):
        flat, counts = np.array(values[index], np.float64), np.array(lengths[index], np.int32)
        flat = flat if name.lower() in AXES else as_declared(flat, each.dtype.newbyteorder("="))
        if each.length_type is None:
            columns[name] = flat
        elif longest := int(counts.max(initial=0)):
            require_memory(len(counts), len(counts) * longest * flat.itemsize)
            columns[name] = np.zeros((len(counts), longest), flat.dtype)
            columns[name][np.arange(longest) < counts[:, None]] = flat
            if counts.min() < longest:
                columns[unused(f"{name}_count", element.properties)] = counts
    return columns


def write(
    file: BinaryIO,
    cloud: PointCloud,
    painted: PaintedLabels | None,
    options: WriteOptions,
    work: Work,
) -> None:
    header, columns, types = lay_out(cloud, painted, options, len(cloud))
    file.write(header)
    write_body(file, columns, types, options, work)


def lay_out(
    cloud: PointCloud, painted: PaintedLabels | None, options: WriteOptions, count: int
) -> tuple[bytes, Fields, dict[str, DType]]:
    """The header for `count` rows like these, the columns, and the types to store them in."""
    fields, notes = colored_fields(cloud, painted, options, _WRITTEN_TYPES, _SPELLINGS)
    columns = split_components(fields)
    types = stored_types(columns, cloud)
    type_names = _WRITTEN_TYPES | {"u4": "uint"}  # For PCL's label.
    header = [
        "ply",
        f"format {'ascii' if options.ascii else 'binary_little_endian'} 1.0",
        *(f"comment {line}" for line in notes.comments()),
        f"element vertex {count}",
        *(f"property {type_names[dtype.str[1:]]} {name}" for name, dtype in types.items()),
        "end_header\n",
    ]
    return "\n".join(header).encode(), columns, types
