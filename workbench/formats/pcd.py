"""Reads and writes PCD, the format of the Point Cloud Library (PCL).

No library is used: pypcd4 refuses real files with old versions, `COUNT 0` or extra spaces, and
Open3D reads float64 as zeros.
"""

import inspect
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Bytes
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.jit import kernel
from workbench.core.setup.model import Vector, as_vector
from workbench.core.work import Work
from workbench.formats.common import kernels
from workbench.formats.common.builder import build, parse_count, require_memory, require_records
from workbench.formats.common.fields import (
    AXES,
    CHANNELS,
    PACKED_COLORS,
    DType,
    Fields,
    can_hold,
    distinct,
)
from workbench.formats.common.lines import Dialect, LineReader
from workbench.formats.common.metadata import FieldEncoder, Metadata, restore
from workbench.formats.common.records import (
    colored_fields,
    extra_data_error,
    read_header_line,
    read_records,
    require_end,
    stored_types,
    write_body,
)
from workbench.formats.common.rows import RowSchema, as_declared, read_rows
from workbench.formats.options import ReadOptions, WriteOptions
from workbench.segmentation.model import Segmentation

# Open3D and PCL before 1.13 know no 64-bit integers.
WRITTEN_TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8")
_TYPES = (*WRITTEN_TYPES, "i8", "u8", "f2")
_KEYWORD = re.compile("VERSION|FIELDS|COLUMNS|SIZE|TYPE|COUNT|WIDTH|HEIGHT|VIEWPOINT|POINTS|DATA")
_MAX_VALUES = 100_000


_MAX_LZF_RATIO = 88  # Three bytes can stand for 264.
_STEP = 1 << 20
_DAMAGED = -1

_ALIASES = {"nx": "normal_x", "ny": "normal_y", "nz": "normal_z"}


class Viewpoint(NamedTuple):
    """The sensor's position and rotation. As in PCL, it never moves the points."""

    values: tuple[float, ...] = (0, 0, 0, 1, 0, 0, 0)

    @property
    def sensor(self) -> Vector | None:
        """Writers store zeros if they do not know the sensor's position."""
        place = np.array(self.values[:3], np.float64)
        return as_vector(place) if place.any() and np.isfinite(place).all() else None


@dataclass(frozen=True)
class Field:
    name: str
    dtype: DType
    count: int
    is_padding: bool

    @property
    def entry(self) -> DType:
        return self.dtype if self.count == 1 else np.dtype((self.dtype, (self.count,)))


def read_header(file: BinaryIO) -> tuple[dict[str, list[str]], list[str], int]:
    entries: dict[str, list[str]] = {}
    comments, line_count = [], 0
    while "DATA" not in entries:
        line = read_header_line(file, "DATA").strip()
        line_count += 1
        if line.startswith("#"):
            comments.append(line[1:].strip())
        elif line:
            keyword, *words = line.split()
            if not (_KEYWORD.fullmatch(keyword.upper()) or (entries and keyword.isidentifier())):
                raise WorkbenchError(
                    f"line {line_count} is not part of a PCD header: {line[:40]!r}"
                )
            entries[keyword.upper()] = words
    return entries, comments, line_count


def fields_of(entries: dict[str, list[str]]) -> list[Field]:
    names = entries.get("FIELDS") or entries.get("COLUMNS")
    if not names:
        raise WorkbenchError("the header has no FIELDS line")
    defaults = {"TYPE": "F", "SIZE": "4", "COUNT": "1"}  # The oldest files have only names.
    lists = {key: entries.get(key, [default] * len(names)) for key, default in defaults.items()}
    for key, words in lists.items():
        if len(words) != len(names):
            raise WorkbenchError(f"the header has {len(names)} FIELDS but {len(words)} under {key}")
    fields = []
    for name, given, kind, size, count in zip(distinct(names), names, *lists.values(), strict=True):
        if (code := kind.lower() + size) not in _TYPES:
            raise WorkbenchError(
                f"field {name!r} has an unknown type, {kind[:9]!r} of {size[:9]!r}"
            )
        values = parse_count(count, "values")
        fields.append(Field(name, np.dtype("<" + code), values, is_padding=given == "_"))
    if (values := sum(each.count for each in fields)) > _MAX_VALUES:
        raise WorkbenchError(f"the header declares {values:,} values for each point")
    # A count of 0 means that the field is absent, unless the writer left every count unset.
    return [each for each in fields if each.count] or [replace(each, count=1) for each in fields]


def extent_of(entries: dict[str, list[str]]) -> tuple[int, tuple[int, int] | None]:
    """The number of points, and their rows and columns if they are organised."""
    given = {
        key: parse_count(" ".join(entries[key]), "points")
        for key in ("WIDTH", "HEIGHT", "POINTS")
        if key in entries
    }
    if not given.keys() & {"WIDTH", "POINTS"}:
        raise WorkbenchError("the header has neither POINTS nor WIDTH")
    height, width = given.get("HEIGHT", 1), given.get("WIDTH", 0)
    count = given.get("POINTS", height * width)
    return count, (height, width) if height > 1 and height * width == count else None


def viewpoint_of(entries: dict[str, list[str]]) -> Viewpoint:
    values = [Dialect().number(word) for word in entries.get("VIEWPOINT", [])]
    numbers = tuple(value for value in values if value is not None)
    return Viewpoint(numbers) if len(numbers) == len(Viewpoint().values) else Viewpoint()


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
            with LineReader(file, "utf-8", line_count + 1) as lines:
                cloud = build(_read_ascii(lines, fields, count, work), source, work)
        else:
            raise WorkbenchError(
                f"its DATA line says {encoding[:40]!r}, not ascii, binary or binary_compressed"
            )
    return restore(cloud, Metadata.from_comments(comments), work)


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
    if size != expected or not can_expand_to(packed_size, size):
        raise WorkbenchError(f"its compressed data is not the {count:,} points that it declares")
    require_memory(count, packed_size + 2 * size + 12 * count)
    data = lzf_decompress(file.read(packed_size), size, work)
    columns, offset = {}, 0
    for each in fields:
        if not each.is_padding:
            columns[each.name] = np.frombuffer(data, each.entry, count, offset)
        offset += count * each.entry.itemsize
    return columns


def _read_ascii(lines: LineReader, fields: list[Field], count: int, work: Work) -> Fields:
    first = " ".join(lines.peek_words())
    dialect = Dialect("," if "," in first else " ")
    if len(dialect.split(first)) != sum(each.count for each in fields):
        fields = [each for each in fields if not each.is_padding] or fields
    parsed = iter(
        read_rows(lines, RowSchema(sum(each.count for each in fields), dialect), work, count)
    )
    if lines.peek_words():
        raise extra_data_error(count)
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
    if (declared.kind != "f" or np.isnan(values).any()) and can_hold(np.uint32, known):
        return known.astype(np.uint32)
    return as_declared("rgb", values, np.dtype(np.float32))


def can_expand_to(packed_size: int, size: int) -> bool:
    return size <= packed_size * _MAX_LZF_RATIO


def lzf_decompress(packed: bytes, size: int, work: Work) -> Bytes:
    output = np.empty(size, np.uint8)
    read = written = 0
    while 0 <= read < len(packed):
        work.report(read / len(packed) / 2)
        stop = min(read + _STEP, len(packed))
        if kernels.should_use_kernels(2 * size):
            read, written = lzf_decode(np.frombuffer(packed, np.uint8), output, read, written, stop)
        else:
            read, written = inspect.unwrap(lzf_decode)(packed, output.data, read, written, stop)
    if read == _DAMAGED or written != size:
        raise WorkbenchError("its compressed data is damaged")
    return output


@kernel
def lzf_decode(packed: Bytes, output: Bytes, read: int, written: int, stop: int) -> tuple[int, int]:
    """Decompress the LZF tokens that begin before `stop`, and return both new positions."""
    while read < stop:
        control = int(packed[read])
        read += 1
        if control < 32:  # A literal run of `control + 1` bytes.
            length = control + 1
            if read + length > len(packed) or written + length > len(output):
                return _DAMAGED, written
            for offset in range(length):
                output[written + offset] = packed[read + offset]
            read += length
        else:  # A back reference, which may overlap what is being written.
            length = (control >> 5) + 2
            if read + (length == 9) >= len(packed):
                return _DAMAGED, written
            if length == 9:
                length += int(packed[read])
                read += 1
            origin = written - ((control & 31) << 8) - int(packed[read]) - 1
            read += 1
            if origin < 0 or written + length > len(output):
                return _DAMAGED, written
            for offset in range(length):
                output[written + offset] = output[origin + offset]
        written += length
    return read, written


def write(
    file: BinaryIO,
    cloud: PointCloud,
    clusters: Segmentation | None,
    options: WriteOptions,
    work: Work,
) -> None:
    metadata = Metadata.about(cloud.source)
    encoder = FieldEncoder(metadata, WRITTEN_TYPES, _ALIASES, has_counts=True)
    columns = colored_fields(cloud, clusters, options, encoder)
    if CHANNELS[0] in columns:
        packed = np.zeros((len(cloud), 4), np.uint8)
        packed[:, 2], packed[:, 1], packed[:, 0] = (columns.pop(name) for name in CHANNELS)
        # As PCL does it: a float in binary, but in text the integer with the same bits.
        rgb = packed.view("<u4" if options.ascii else "<f4")[:, 0]
        columns = {axis: columns[axis] for axis in AXES} | {"rgb": rgb} | columns
    types = stored_types(columns, cloud, metadata, work)
    height, width = cloud.source.grid or (1, len(cloud))
    viewpoint = cloud.source.header if isinstance(cloud.source.header, Viewpoint) else Viewpoint()
    if (
        viewpoint.sensor and not cloud.source.sensor
    ):  # It came from only one of several merged files.
        viewpoint = Viewpoint()
    header: list[Sequence[object]] = [
        ["# .PCD v0.7 - Point Cloud Data file format"],
        *(["#", line] for line in metadata.comments()),
        ["VERSION", "0.7"],
        ["FIELDS", *types],
        ["SIZE", *(dtype.base.itemsize for dtype in types.values())],
        ["TYPE", *(dtype.base.kind.upper() for dtype in types.values())],
        ["COUNT", *(dtype.itemsize // dtype.base.itemsize for dtype in types.values())],
        ["WIDTH", width],
        ["HEIGHT", height],
        ["VIEWPOINT", *viewpoint.values],
        ["POINTS", len(cloud)],
        ["DATA", "ascii" if options.ascii else "binary"],
    ]
    file.write("".join(" ".join(map(str, words)) + "\n" for words in header).encode())
    write_body(file, columns, types, options, work)
