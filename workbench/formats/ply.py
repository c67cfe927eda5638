"""Reads the vertices of any PLY file, and writes coloured PLY.

The plyfile package is not used: it refuses the headers of old Blender versions and other programs,
is 20 times slower on ASCII, and is under the GPL.
"""

import shutil
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.builder import (
    CHUNK_BYTES,
    build,
    parse_count,
    require_memory,
    require_records,
    rows_of,
    truncated_error,
    vertex_count_error,
)
from workbench.formats.common.fields import CHANNELS, DType, Fields, unused
from workbench.formats.common.lines import Dialect, LineReader
from workbench.formats.common.metadata import FieldEncoder, FieldMetadata, Metadata, restore
from workbench.formats.common.records import (
    colored_fields,
    extra_data_error,
    load_records,
    read_header_line,
    read_records,
    require_end,
    stored_types,
    write_body,
)
from workbench.formats.common.rows import RowSchema, as_declared, read_rows
from workbench.formats.meshes import check_vertex_count
from workbench.formats.options import ReadOptions, WriteOptions
from workbench.formats.streaming import ExportLayout, Stream
from workbench.segmentation.model import Segmentation

# Open3D ignores `ushort` but reads `uint16`; it has no signed 8 or 16 bits, or unsigned 32.
WRITTEN_TYPES = {"u1": "uchar", "u2": "uint16", "i4": "int", "f4": "float", "f8": "double"}
_TYPES = {
    **{name: code for code, name in WRITTEN_TYPES.items()},
    **{"char": "i1", "short": "i2", "ushort": "u2", "uint": "u4", "long": "i8", "ulong": "u8"},
    **{f"{kind}{8 * n}": f"{kind[0]}{n}" for kind in ("int", "uint") for n in (1, 2, 4, 8)},
    **{"half": "f2", "float16": "f2", "float32": "f4", "float64": "f8", "bool": "u1"},
}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


_Take = Callable[[DType, int], Sequence[float]]
"""Reads the given number of values of a type."""

# CloudCompare keeps a property only if its name holds "scal".
_ALIASES = {"cluster": "scalar_cluster"}
_ALIASES |= {"normal_x": "nx", "normal_y": "ny", "normal_z": "nz"}
# MeshLab hides a point by the bits of its flags.
_ALIASES |= {"flags": "source_flags"}
# It would also make the clusters' colours as transparent as the source's were.
_ALIASES_WITH_CLUSTERS = _ALIASES | {"alpha": "source_alpha"}
_ALIASES_WITH_CLUSTERS |= {"cluster_class": "scalar_cluster_class"}


class _Property(NamedTuple):
    dtype: DType
    length_type: DType | None
    """Set for a list."""


@dataclass
class Element:
    name: str
    count: int
    properties: dict[str, _Property] = field(default_factory=dict)

    @property
    def has_data(self) -> bool:
        return bool(self.count and self.properties)

    @property
    def has_lists(self) -> bool:
        return any(each.length_type is not None for each in self.properties.values())

    @property
    def record(self) -> DType:
        return np.dtype([(name, each.dtype) for name, each in self.properties.items()])


@dataclass
class Header:
    encoding: str = ""
    elements: list[Element] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)
    line_count: int = 0

    @property
    def format(self) -> str:
        return f"PLY, {self.encoding.replace('_', ' ').replace('ascii', 'ASCII')}"

    @property
    def vertices(self) -> Element:
        return self.elements[self._place_of_vertices()]

    @property
    def earlier(self) -> list[Element]:
        """The elements that have data before that of the vertices."""
        return [each for each in self.elements[: self._place_of_vertices()] if each.has_data]

    @property
    def later(self) -> list[Element]:
        return [each for each in self.elements[self._place_of_vertices() + 1 :] if each.count]

    def _place_of_vertices(self) -> int:
        names = [element.name.lower() for element in self.elements]
        for name in ("vertex", "vertices", "point"):
            if name in names:
                return names.index(name)
        raise WorkbenchError("its header has no vertex element")


def read_header(file: BinaryIO) -> Header:
    if file.read(16).lower().lstrip(b"\xef\xbb\xbf \t\r\n")[:3] != b"ply":
        raise WorkbenchError('it is not a PLY file: it does not begin with "ply"')
    file.seek(0)
    header = Header()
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
                header.elements.append(Element(name, parse_count(count, f"{name!r} elements")))
            case "property", [_, _, *_] if header.elements:
                _add_property(header.elements[-1], words, _BYTE_ORDERS[header.encoding])
            case "comment", _:
                header.comments.append(" ".join(words))
            case "end_header" | "format" | "element" | "property", _:
                shown = line.strip()[:60]
                raise WorkbenchError(f"line {header.line_count} of the header is wrong: {shown!r}")
            case _ if "\0" in line:
                raise WorkbenchError("the header is damaged: it has no end_header line")


def _add_property(element: Element, words: list[str], byte_order: str) -> None:
    def dtype(name: str) -> DType:
        if name.lower() not in _TYPES:
            raise WorkbenchError(f"the header names an unknown type, {name[:30]!r}")
        return np.dtype(byte_order + _TYPES[name.lower()])

    if words[0].lower() == "list" and len(words) > 3:
        name, added = words[3:], _Property(dtype(words[2]), dtype(words[1]))
    else:
        name, added = words[1:], _Property(dtype(words[0]), None)
    element.properties[unused(" ".join(name), element.properties)] = added


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with path.open("rb") as file:
        header = read_header(file)
        vertices, source = header.vertices, Source(path, header.format)
        if header.encoding == "ascii":
            with LineReader(file, "utf-8", header.line_count + 1) as lines:
                cloud = build(_read_ascii(lines, header, work), source, work)
        elif vertices.has_lists:
            _skip_to_vertices(path, file, header, work)
            cloud = build(gather(walk_binary(file, vertices, work), vertices), source, work)
            if not header.later:
                require_end(file, vertices.count)
        else:
            offset = _locate_records(path, file, header, work)
            cloud = read_records(path, offset, vertices.record, vertices.count, source, work)
    return restore(cloud, Metadata.from_comments(header.comments), work)


def stream(path: Path) -> Stream:
    with path.open("rb") as file:
        header = read_header(file)
        vertices = header.vertices
        if header.encoding == "ascii" or vertices.has_lists:
            raise WorkbenchError("only binary PLY without lists can be tiled; convert it first")
        offset = _locate_records(path, file, header, Work())
        record = vertices.record

    def columns(rows: range) -> Fields:
        records = load_records(path, offset, record, rows.start, rows.stop)
        return {name: records[name] for name in vertices.properties}

    def cloud(stored: Fields, work: Work) -> PointCloud:
        plain = build(stored, Source(path, header.format), work)
        return restore(plain, Metadata.from_comments(header.comments), work)

    return Stream(vertices.count, columns, cloud)


def _skip_to_vertices(path: Path, file: BinaryIO, header: Header, work: Work) -> None:
    for element in header.earlier:
        skip_binary(path, file, element, work)


def _locate_records(path: Path, file: BinaryIO, header: Header, work: Work) -> int:
    """The offset of binary vertices without lists, if there are as many as the header says."""
    _skip_to_vertices(path, file, header, work)
    offset = file.tell()
    count = header.vertices.count
    size = header.vertices.record.itemsize
    require_records(count, size, path.stat().st_size - offset)
    if not header.later:
        file.seek(offset + count * size)
        require_end(file, count)
    elif len(header.later) == 1 and (faces := header.later[0]).has_lists and size:
        # A wrong count shows where the file ends in triangles that begin after another vertex.
        triangles = FixedLengthRows(faces, [3] * len(faces.properties))
        start = path.stat().st_size - triangles.size
        room, rest = divmod(start - offset, size)
        if 0 <= room != count and not rest and triangles.matches(path, start, work):
            raise vertex_count_error(count, room)
    return offset


def _read_ascii(lines: LineReader, header: Header, work: Work) -> Fields:
    for element in header.earlier:
        for index in range(element.count):
            work.check()
            if not lines.take_words():
                raise truncated_error(element.count, index, f"{element.name!r} elements")
    vertices = header.vertices
    if vertices.has_lists:
        fields = gather(walk_ascii(lines, vertices, work), vertices)
    else:
        columns = read_rows(
            lines, RowSchema(max(len(vertices.properties), 1)), work, vertices.count
        )
        if header.later:
            later = sum(each.count for each in header.later if each.has_data)
            check_vertex_count(lines, columns, later, work)
        fields = {
            name: as_declared(name, values, each.dtype)
            for (name, each), values in zip(vertices.properties.items(), columns, strict=False)
        }
    if not header.later and lines.peek_words():
        raise extra_data_error(vertices.count)
    return fields


class FixedLengthRows:
    """An element's binary rows, if each list has the same length in all rows, as triangles do."""

    def __init__(self, element: Element, lengths: Sequence[int]) -> None:
        """There is a length for each property, which counts only for the lists."""
        layout: list[tuple[str, DType, tuple[int, ...]]] = []
        self._lengths: dict[str, int] = {}
        for index, each in enumerate(element.properties.values()):
            if each.length_type is None:
                layout.append((f"value {index}", each.dtype, ()))
            else:
                self._lengths[f"length {index}"] = lengths[index]
                layout.append((f"length {index}", each.length_type, ()))
                layout.append((f"values {index}", each.dtype, (lengths[index],)))
        self._record, self._count = np.dtype(layout), element.count
        self.size = self._count * self._record.itemsize

    def matches(self, path: Path, offset: int, work: Work) -> bool:
        def is_even(start: int, stop: int) -> bool:
            records = load_records(path, offset, self._record, start, stop)
            return all((records[name] == length).all() for name, length in self._lengths.items())

        fits = offset + self.size <= path.stat().st_size
        step = CHUNK_BYTES // self._record.itemsize + 1
        return fits and all(work.spread(is_even, self._count, step))


def skip_binary(path: Path, file: BinaryIO, element: Element, work: Work) -> None:
    """Move past an element that has data; at once if all its rows are like the first."""
    start = file.tell()
    if not element.has_lists:
        size, available = element.record.itemsize, path.stat().st_size - start
        require_records(element.count, size, available, f"{element.name!r} elements")
        file.seek(start + element.count * size)
        return
    rows = walk_binary(file, element, work)
    even = FixedLengthRows(element, [len(values) for values in next(rows)])
    if even.matches(path, start, work):
        file.seek(start + even.size)
    else:
        for _ in rows:
            pass


def walk_binary(file: BinaryIO, element: Element, work: Work) -> Iterator[list[Sequence[float]]]:
    def take(dtype: DType, count: int) -> Sequence[float]:
        data = file.read(min(count * dtype.itemsize, CHUNK_BYTES))
        code = {"i8": "q", "u8": "Q"}.get(dtype.str[1:], dtype.char)
        order = ">" if dtype.str[0] == ">" else "<"
        return struct.unpack_from(f"{order}{len(data) // dtype.itemsize}{code}", data)

    return _walk(element, take, work)


def _walk(element: Element, take: _Take, work: Work) -> Iterator[list[Sequence[float]]]:
    """The values of each property, row by row. It is slow, but varying list lengths need it."""
    for index in range(element.count):
        work.check()
        row = []
        for each in element.properties.values():
            length = (1,) if each.length_type is None else take(each.length_type, 1)
            if length and not (length[0] >= 0 and float(length[0]).is_integer()):
                raise WorkbenchError(f"it is damaged: a list has the length {length[0]}")
            if not length or len(values := take(each.dtype, int(length[0]))) < length[0]:
                raise truncated_error(element.count, index, f"{element.name!r} elements")
            row.append(values)
        yield row


def walk_ascii(lines: LineReader, element: Element, work: Work) -> Iterator[list[Sequence[float]]]:
    words: Iterator[str] = iter(())

    def take(_: DType, count: int) -> Sequence[float]:
        values = [Dialect().number(word) for word in islice(words, min(count, CHUNK_BYTES))]
        if None in values:
            raise WorkbenchError(f"line {lines.number - 1:,} has a value that is not a number")
        return [value for value in values if value is not None]

    rows = _walk(element, take, work)
    for _ in range(element.count):
        line = lines.take_words()
        words = chain(line, ["0"] if line and _ends_in_list(element) else [])
        yield next(rows)


def _ends_in_list(element: Element) -> bool:
    """Writers leave out a list at the end of the line if it is empty."""
    return next(reversed(element.properties.values())).length_type is not None


def gather(rows: Iterator[list[Sequence[float]]], element: Element) -> Fields:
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
        flat = as_declared(name, flat, each.dtype.newbyteorder("="))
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
    clusters: Segmentation | None,
    options: WriteOptions,
    work: Work,
) -> None:
    columns, types, metadata = _prepare_export(cloud, clusters, options, work)
    file.write(_header(types, metadata, options, len(cloud)))
    write_body(file, columns, types, options, work)


def lay_out(
    cloud: PointCloud, clusters: Segmentation, options: WriteOptions, work: Work
) -> ExportLayout:
    columns, types, metadata = _prepare_export(cloud, clusters, options, work)

    def write_part(file: BinaryIO, count: int, work: Work) -> None:
        write_body(file, rows_of(columns, 0, count), types, options, work)

    def write_file(file: BinaryIO, count: int, _: Segmentation, bodies: Iterable[Path]) -> None:
        file.write(_header(types, metadata, options, count))
        for path in bodies:
            with path.open("rb") as body:
                shutil.copyfileobj(body, file, CHUNK_BYTES)

    return ExportLayout(_header(types, metadata, options, 0), write_part, write_file)


def _prepare_export(
    cloud: PointCloud, clusters: Segmentation | None, options: WriteOptions, work: Work
) -> tuple[Fields, dict[str, DType], Metadata]:
    """The columns, the types to store them in, and the metadata that undoes both."""
    metadata = Metadata.about(cloud.source)
    encoder = FieldEncoder(
        metadata, WRITTEN_TYPES, _ALIASES_WITH_CLUSTERS if clusters else _ALIASES
    )
    columns = colored_fields(cloud, clusters, options, encoder)
    types = stored_types(columns, cloud, metadata, work)
    if CHANNELS[0] in columns and types.get("intensity") == np.dtype(np.float32):
        # MeshLab paints a float intensity over the colours. As a double it keeps its name.
        metadata.fields.setdefault(
            "intensity", FieldMetadata.about("intensity", columns["intensity"])
        )
        types["intensity"] = np.dtype(np.float64)
    return columns, types, metadata


def _header(
    types: dict[str, DType], metadata: Metadata, options: WriteOptions, count: int
) -> bytes:
    type_names = WRITTEN_TYPES | {"u4": "uint"}  # For PCL's label.
    header = [
        "ply",
        f"format {'ascii' if options.ascii else 'binary_little_endian'} 1.0",
        *(f"comment {line}" for line in metadata.comments()),
        f"element vertex {count}",
        *(f"property {type_names[dtype.str[1:]]} {name}" for name, dtype in types.items()),
        "end_header\n",
    ]
    return "\n".join(header).encode()
