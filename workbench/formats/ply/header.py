"""A PLY header: its elements, and their properties."""

from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

import numpy as np

from workbench.core.errors import WorkbenchError
from workbench.formats.common.fields import DType, unused
from workbench.formats.common.limits import parse_count
from workbench.formats.common.records import read_header_line

# Open3D passes over `ushort` but reads `uint16`; it has no signed 8 or 16 bits, or unsigned 32.
WRITTEN_TYPES = {"u1": "uchar", "u2": "uint16", "i4": "int", "f4": "float", "f8": "double"}
_TYPES = {
    **{name: code for code, name in WRITTEN_TYPES.items()},
    **{"char": "i1", "short": "i2", "ushort": "u2", "uint": "u4", "long": "i8", "ulong": "u8"},
    **{f"{kind}{8 * n}": f"{kind[0]}{n}" for kind in ("int", "uint") for n in (1, 2, 4, 8)},
    **{"half": "f2", "float16": "f2", "float32": "f4", "float64": "f8", "bool": "u1"},
}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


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
        raise WorkbenchError('it is no PLY file: it does not begin with "ply"')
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
