"""PCD, the format of the Point Cloud Library.

The header only describes a numpy record type. pypcd4 refuses real files over old versions,
`COUNT 0` and stray spaces, and Open3D reads float64 as zeros.
"""

import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.labels import PaintedLabels
from workbench.core.work import Work
from workbench.formats import lzf
from workbench.formats.builder import build
from workbench.formats.colored import colored_fields, stored_types, write_body
from workbench.formats.dialect import Dialect
from workbench.formats.fields import AXES, CHANNELS, PACKED_COLORS, DType, Fields, distinct, holds
from workbench.formats.limits import parse_count, require_memory, require_records
from workbench.formats.lines import Lines
from workbench.formats.notes import Notes, restore
from workbench.formats.options import ReadOptions, WriteOptions
from workbench.formats.records import read_header_line, read_records, require_end, surplus
from workbench.formats.rows import Table, as_declared, read_rows

# Open3D and PCL before 1.13 know no 64-bit integers.
_WRITTEN_TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8")
_TYPES = (*_WRITTEN_TYPES, "i8", "u8", "f2")
_SPELLINGS = {"nx": "normal_x", "ny": "normal_y", "nz": "normal_z"}
_KEYWORD = re.compile("VERSION|FIELDS|COLUMNS|SIZE|TYPE|COUNT|WIDTH|HEIGHT|VIEWPOINT|POINTS|DATA")
_MOST_VALUES = 100_000


class Viewpoint(NamedTuple):
    """The sensor's position and rotation. As in PCL, it is handed on and never applied."""

    values: tuple[float, ...] = (0, 0, 0, 1, 0, 0, 0)


@dataclass(frozen=True)
class _Field:
    name: str
    dtype: DType
    count: int
    is_padding: bool

    @property
    def entry(self) -> DType:
        return self.dtype if self.count == 1 else np.dtype((self.dtype, (self.count,)))


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with path.open("rb") as file:
        entries, comments, line_count = _read_header(file)
        fields = _fields(entries)
        count, grid = _extent(entries)
        encoding = " ".join(entries["DATA"]).lower()
        described = encoding.replace("_", ", ").replace("ascii", "ASCII")
        source = Source(path, f"PCD, {described}", grid=grid, header=_viewpoint(entries))
        if encoding == "binary":
            start, record = file.tell(), _record(fields)
            cloud = read_records(path, start, record, count, source, work)
            file.seek(start + count * record.itemsize)
            require_end(file, count)
        elif encoding == "binary_compressed":
            columns = _read_compressed(file, path.stat().st_size, fields, count, work)
            cloud = build(columns, source, work)
        elif encoding == "ascii":
            with Lines(file, line_count + 1) as lines:
                cloud = build(_read_ascii(lines, fields, count, work), source, work)
        else:
            raise WorkbenchError(
                f"its DATA line says {encoding[:40]!r}, not ascii, binary or binary_compressed"
            )
    return restore(cloud, Notes.from_comments(comments))


def _read_header(file: BinaryIO) -> tuple[dict[str, list[str]], list[str], int]:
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
                raise WorkbenchError(f"line {line_count} is no part of a PCD header: {line[:40]!r}")
            entries[keyword.upper()] = words
    return entries, comments, line_count


def _fields(entries: dict[str, list[str]]) -> list[_Field]:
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
        fields.append(_Field(name, np.dtype("<" + code), values, is_padding=given == "_"))
    if (values := sum(each.count for each in fields)) > _MOST_VALUES:
        raise WorkbenchError(f"the header claims {values:,} values for each point")
    # A count of 0 means that the field is absent, unless the writer left every count unset.
    return [each for each in fields if each.count] or [replace(each, count=1) for each in fields]


def _extent(entries: dict[str, list[str]]) -> tuple[int, tuple[int, int] | None]:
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


def _viewpoint(entries: dict[str, list[str]]) -> Viewpoint:
    values = [Dialect().number(word) for word in entries.get("VIEWPOINT", [])]
    numbers = tuple(value for value in values if value is not None)
    return Viewpoint(numbers) if len(numbers) == len(Viewpoint().values) else Viewpoint()


def _record(fields: list[_Field]) -> DType:
    padded = np.dtype([(each.name, each.entry) for each in fields])
    return padded[[each.name for each in fields if not each.is_padding]]


def _read_compressed(
    file: BinaryIO, file_size: int, fields: list[_Field], count: int, work: Work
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


def _read_ascii(lines: Lines, fields: list[_Field], count: int, work: Work) -> Fields:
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
            # Coordinates keep all their digits: many a writer declares float and prints a double.
            is_axis = each.name.lower() in AXES
            columns[each.name] = values if is_axis else as_declared(values, each.dtype)
    return columns


def _packed_colors(values: AnyArray, declared: DType) -> AnyArray:
    """Some writers declare a float but print its bits as an integer, or "nan" for no point."""
    if values.dtype.kind != "f":
        return values.astype(np.uint32)
    known = np.nan_to_num(values)
    if (declared.kind != "f" or np.isnan(values).any()) and holds(np.uint32, known):
        return known.astype(np.uint32)
    return as_declared(values, np.dtype(np.float32))


def write(
    file: BinaryIO,
    cloud: PointCloud,
    painted: PaintedLabels | None,
    options: WriteOptions,
    work: Work,
) -> None:
    columns, notes = colored_fields(cloud, painted, options, _WRITTEN_TYPES, _SPELLINGS)
    if CHANNELS[0] in columns:
        packed = np.zeros((len(cloud), 4), np.uint8)
        packed[:, 2], packed[:, 1], packed[:, 0] = (columns.pop(name) for name in CHANNELS)
        # As PCL does it: a float in binary, but in text the integer with the same bits.
        rgb = packed.view("<u4" if options.ascii else "<f4")[:, 0]
        columns = {axis: columns[axis] for axis in AXES} | {"rgb": rgb} | columns
    types = stored_types(columns, cloud)
    height, width = cloud.source.grid or (1, len(cloud))
    viewpoint = cloud.source.header if isinstance(cloud.source.header, Viewpoint) else Viewpoint()
    header: list[Sequence[object]] = [
        ["# .PCD v0.7 - Point Cloud Data file format"],
        *(["#", line] for line in notes.comments()),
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
