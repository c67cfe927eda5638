"""The metadata of an export: what is needed to restore its fields, its CRS and its set-up.

A field is stored under a safe name, in a type that other programs can read. JSON in the header's
comments says how to restore it. Another program may keep the comments but change the fields, so
metadata that no longer matches its field is ignored.
"""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, BinaryIO, Literal
from urllib.parse import quote, unquote

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from workbench.core.arrays import AnyArray, Bytes
from workbench.core.cloud import PointCloud, Source
from workbench.core.frame import Frame
from workbench.core.setup.model import Vector
from workbench.core.units import METRES_IN
from workbench.core.work import Work
from workbench.formats.common.fields import (
    AXES,
    CHANNEL_ALIASES,
    CHANNELS,
    PACKED_COLORS,
    TEXT,
    Fields,
    as_table,
    can_hold,
    is_number,
    named,
    to_8_bit,
    unused,
)
from workbench.formats.common.legends import apply_legends
from workbench.formats.common.results import CLUSTER_CHANNELS, SOURCE_CHANNELS
from workbench.formats.common.rounding import Rounding

_MARK = "workbench "
_LINE_LENGTH = 200  # Some PLY readers have a line buffer of 256 bytes.
_LONGEST_NAME = 24  # LAS allows 32 bytes, and a number or an index may follow.
_VARIABLE_WIDTH = "T"  # numpy's code for text of any length.
# These names have a special meaning to our reader, and the last three to Open3D.
_RESERVED = {*AXES, *PACKED_COLORS, *sum(CHANNEL_ALIASES, ()), "positions", "colors", "normals"}

_Storage = Literal["values", "utf-8", "words"]
"""As numbers, as the bytes of text, or as the raw bits of any other type."""

_CHUNK = 1 << 14  # numpy holds the GIL while it converts text.
_ALWAYS_PADDED = 64
_MAX_PADDING = 4
_POINTER = b"\xff"  # No UTF-8 has this byte.


class FieldMetadata(BaseModel):
    model_config = ConfigDict(defer_build=True)

    name: str
    dtype: str
    shape: tuple[int, ...] = ()
    stored_as: _Storage = "values"
    columns: int = 0
    """If it is spread over `NAME_0`, `NAME_1` and so on: their number."""
    long_texts: list[str] = []
    """Long texts, which are stored here once. Their rows hold an index into this list."""

    @classmethod
    def about(cls, name: str, values: AnyArray) -> "FieldMetadata":
        dtype = _VARIABLE_WIDTH if values.dtype.kind == _VARIABLE_WIDTH else values.dtype.str
        return cls(name=name, dtype=dtype, shape=values.shape[1:])


class Metadata(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)

    fields: dict[str, FieldMetadata] = {}
    """By the name under which they are stored."""
    painted: bool = False
    """Whether the file's colours are those of the clusters."""
    source_colors: bool = False
    """Whether the source's colours are in `source_red` and so on."""
    fillers: list[str] = []
    """Fields that only other programs need, and that the source did not have."""
    unit: str = ""
    crs: str = ""
    frame: Frame = Frame()
    is_unit_given: bool = False
    up: Vector | None = None
    sensor: Vector | None = None
    keeps_invalid: bool = False
    rounding: Rounding | None = None
    """PLY and PCD only: the rounding that restores the coordinates from float32."""
    crs_checksum: int | None = None
    """LAS only: a checksum of the CRS records, to detect changes by another program."""
    gaps: dict[str, str] = {}
    """LAS only: standard dimensions that cannot hold NaN, and the fields that mark those rows."""
    decimals: int | None = None
    """LAS only: the coordinates were decimal fractions with this many places."""
    exact: list[str] = []
    """LAS only: the fields that hold the coordinates which its grid cannot."""
    palette: str = ""
    """LAS only: the colour of each label from the lowest up, in hexadecimal."""
    palette_labels: list[int] = []
    """LAS only: the labels of those colours, if there are wide gaps between them."""
    legends: dict[str, dict[Annotated[int, Field(ge=0, lt=2**31)], str]] = {}
    """The names and classes that numbers stand for."""

    @classmethod
    def about(cls, source: Source) -> "Metadata":
        frame = source.frame
        return cls(
            unit=source.unit,
            crs=source.crs,
            # Reading finds a projection in the CRS again.
            frame=Frame(frame.horizontal, frame.vertical) if frame.projection else frame,
            is_unit_given=source.is_unit_given,
            up=source.up,
            sensor=source.sensor,
            keeps_invalid=source.keeps_invalid,
        )

    def take_coordinates_from(self, source: Source) -> None:
        """For a file that has been given another reference system since."""
        self.unit, self.crs, self.frame = source.unit, source.crs, source.frame
        self.is_unit_given, self.sensor = False, None

    def applied_to(self, source: Source) -> Source:
        """The inverse of `about`."""
        is_direction = self.up and math.isclose(math.hypot(*self.up), 1, rel_tol=1e-4)
        return replace(
            source,
            unit=self.unit if self.unit in METRES_IN else "",
            crs=self.crs,
            frame=self.frame,
            is_unit_given=self.is_unit_given,
            up=self.up if is_direction else None,
            sensor=self.sensor or source.sensor,
            keeps_invalid=self.keeps_invalid,
        )

    @classmethod
    def from_comments(cls, comments: Iterable[str]) -> "Metadata | None":
        text = "".join(each[len(_MARK) :].strip() for each in comments if each.startswith(_MARK))
        with suppress(ValidationError):
            return cls.model_validate_json(unquote(text)) if text else None
        return None

    def comments(self) -> list[str]:
        """Short ASCII lines of percent-encoded JSON. There are none if all values are defaults."""
        text = quote(self.model_dump_json(exclude_defaults=True), safe='{}[]":,/()<>')
        starts = range(0, len(text), _LINE_LENGTH) if text != "{}" else ()
        return [_MARK + text[start : start + _LINE_LENGTH] for start in starts]

    @classmethod
    def read_comment_lines(cls, file: BinaryIO) -> tuple["Metadata", int]:
        """Reads the metadata at the file's position, if any, and counts its lines."""
        start, lines = file.tell(), []
        while (line := file.readline(2 * _LINE_LENGTH)).startswith(f"# {_MARK}".encode()):
            lines.append(line)
        metadata = cls.from_comments(line[2:].decode("latin-1") for line in lines)
        file.seek(start + (sum(map(len, lines)) if metadata else 0))
        return (metadata, len(lines)) if metadata else (cls.model_construct(), 0)

    def comment_lines(self) -> bytes:
        return "".join(f"# {line}\n" for line in self.comments()).encode()


@dataclass
class FieldEncoder:
    """Converts fields to what a format can store, and records how to restore them."""

    metadata: Metadata
    types: Collection[str]
    """The numpy codes of the types to use, such as "u2"."""
    spellings: Mapping[str, str] = field(default_factory=dict)
    """The names under which other programs expect some fields in this format."""
    has_counts: bool = False
    """Whether one field of the format can hold several numbers a point."""
    taken: set[str] = field(default_factory=set)
    """Names in use, in lower case."""
    columns: Fields = field(default_factory=dict)

    def put(self, fields: Mapping[str, AnyArray]) -> None:
        """Add fields just as they are."""
        self.columns |= fields
        self.taken |= {name.lower() for name in fields}

    def add(self, fields: Mapping[str, AnyArray]) -> None:
        for name, values in fields.items():
            self._add(name, values)

    def _add(self, name: str, values: AnyArray) -> None:
        stored, entry = self._storable(name, values)
        if stored.ndim > 1 and not (self.has_counts and entry.stored_as == "values"):
            entry.columns = stored.shape[1]
        column = self.free_name(self.spellings.get(name, name), entry.columns)
        self.taken.add(column.lower())
        self.put(
            named(_parts(column, entry.columns), stored) if entry.columns else {column: stored}
        )
        is_same = (column, stored.dtype, stored.shape) == (name, values.dtype, values.shape)
        # A field with a count of one would come back as a plain column.
        if not is_same or entry.columns or values.shape[1:] == (1,):
            self.metadata.fields[column] = entry

    def free_name(self, name: str, columns: int = 0) -> str:
        """An unused name that PDAL accepts: a letter, then letters, digits and underscores."""
        safe = re.sub(r"\W", "_", name, flags=re.ASCII)
        safe = (safe if safe[:1].isalpha() else f"field_{safe}".rstrip("_"))[:_LONGEST_NAME]
        taken = self.taken | _RESERVED
        while not taken.isdisjoint(_parts(free := unused(safe.lower(), taken), columns)):
            taken.add(free)
        return safe + free[len(safe) :]

    def _storable(self, name: str, values: AnyArray) -> tuple[AnyArray, FieldMetadata]:
        entry = FieldMetadata.about(name, values)
        if values.dtype.kind in "UT":
            letters, entry.long_texts = to_utf8(values)
            entry.stored_as = "utf-8"
            return letters, entry
        table = values if values.ndim == 1 else as_table(values)
        if values.dtype.kind in "biuf":
            wider = {"b": ["u1"], "f": ["f4", "f8"]}.get(values.dtype.kind, ["i4", "f8"])
            for code in (values.dtype.str[1:], *wider):
                if code in self.types and can_hold(np.dtype(code), values):
                    return table.astype(code, copy=False), entry
        entry.stored_as = "words"
        return _raw(values, np.uint8 if values.itemsize % 4 else np.int32), entry


def restore(cloud: PointCloud, metadata: Metadata | None, work: Work) -> PointCloud:
    """The cloud as it was before it was written with this metadata."""
    if metadata is None:
        return cloud
    stored = {name: each for name, each in cloud.attributes.items() if name not in metadata.fillers}
    attributes: Fields = {}
    for name, values in _with_parts_joined(stored, metadata).items():
        if entry := metadata.fields.get(name):
            with suppress(ValueError, TypeError, SyntaxError, IndexError):
                name, values = entry.name, _decoded(values, entry)
        attributes[unused(name, attributes)] = values
    colors = cloud.colors
    if metadata.painted and colors is not None:
        attributes, colors = attributes | named(CLUSTER_CHANNELS, colors), None
    own = [attributes[name] for name in SOURCE_CHANNELS if name in attributes]
    if metadata.source_colors and sum(e.ndim == 1 and is_number(e.dtype) for e in own) == 3:
        colors = to_8_bit(own)
        attributes = {n: e for n, e in attributes.items() if n not in (*SOURCE_CHANNELS, *CHANNELS)}
        if any(each.dtype != np.uint8 for each in own):
            attributes |= dict(zip(CHANNELS, own, strict=True))
    xyz, source = cloud.xyz, metadata.applied_to(cloud.source)
    if metadata.rounding:
        xyz = metadata.rounding.undo(xyz, work)
        if metadata.rounding.grid:  # The next export could not find it from the values.
            source = replace(source, header=metadata.rounding)
    return apply_legends(PointCloud.adopt(xyz, colors, attributes, source), metadata.legends)


def _parts(column: str, count: int) -> list[str]:
    return [f"{column}_{index}" for index in range(count)]


def _with_parts_joined(stored: Fields, metadata: Metadata) -> Fields:
    """Each field that was spread over several columns takes the place of its first."""
    firsts: dict[str, str] = {}
    stored = dict(stored)
    for column, entry in metadata.fields.items():
        parts = _parts(column, min(entry.columns, len(stored) + 1))
        if parts and column not in stored and all(name in stored for name in parts):
            stored[parts[0]] = np.column_stack([stored[parts[0]], *map(stored.pop, parts[1:])])
            firsts[parts[0]] = column
    return {firsts.get(name, name): values for name, values in stored.items()}


def _raw(values: AnyArray, word: type) -> AnyArray:
    return as_table(np.ascontiguousarray(values)).view(word)


def _decoded(stored: AnyArray, entry: FieldMetadata) -> AnyArray:
    dtype, shape = np.dtype(entry.dtype), (len(stored), *entry.shape)
    if entry.stored_as == "values":
        if dtype.kind not in "biuf" or not can_hold(dtype, stored):
            raise ValueError("the values have changed")
        return stored.astype(dtype, copy=False).reshape(shape)
    if entry.stored_as == "words":
        return _raw(stored, np.uint8).view(dtype).reshape(shape)
    letters = _raw(stored, np.uint8).reshape(*shape, -1)
    return from_utf8(letters, entry.long_texts, entry.dtype == _VARIABLE_WIDTH)


def to_utf8(text: AnyArray) -> tuple[Bytes, list[str]]:
    """Each row's UTF-8 bytes, padded with zeros, and the list of unusually long texts.

    A text far longer than the average would widen every row, so its row holds an index instead.
    """
    cells = text.reshape(-1)
    lengths = np.concatenate([np.strings.str_len(part) for part in _chunks(cells)])
    is_long = lengths > max(_ALWAYS_PADDED, _MAX_PADDING * lengths.sum() / max(len(cells), 1))
    rows = np.flatnonzero(is_long)
    long_cells = cells[rows].tolist()
    numbers = {cell: number for number, cell in enumerate(sorted(set(long_cells)))}
    pointers = np.array([b"%s%d" % (_POINTER, numbers[cell]) for cell in long_cells], np.bytes_)
    parts = [
        np.strings.encode(np.where(is_stored_apart, "", part), "utf-8", "replace")
        for part, is_stored_apart in zip(_chunks(cells), _chunks(is_long), strict=True)
    ]
    encoded = np.concatenate(parts, dtype=np.result_type(pointers, *{each.dtype for each in parts}))
    encoded[rows] = pointers
    width = encoded.itemsize * int(np.prod(text.shape[1:]))
    long_texts = [re.sub("[\ud800-\udfff]", "?", cell) for cell in numbers]
    return encoded.view(np.uint8).reshape(len(text), width), long_texts


def from_utf8(letters: Bytes, long_texts: Sequence[str], is_variable_width: bool) -> AnyArray:
    """The inverse of `to_utf8`, for bytes along the last axis."""
    cells = letters.view(f"S{letters.shape[-1]}").reshape(-1)
    parts = (np.strings.decode(part, "utf-8", "replace") for part in _chunks(cells))
    text = np.concatenate(
        [part.astype(TEXT) if is_variable_width or long_texts else part for part in parts]
    )
    if long_texts:
        rows = np.flatnonzero(np.strings.startswith(cells, _POINTER))
        text[rows] = [long_texts[int(cell[1:])] for cell in cells[rows]]
    return text.reshape(letters.shape[:-1])


def _chunks(cells: AnyArray) -> Iterator[AnyArray]:
    return (cells[start : start + _CHUNK] for start in range(0, len(cells) or 1, _CHUNK))
