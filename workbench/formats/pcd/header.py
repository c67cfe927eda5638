"""A PCD header: its fields, the number of points, and the viewpoint."""

import re
from dataclasses import dataclass, replace
from typing import BinaryIO, NamedTuple

import numpy as np

from workbench.core.errors import WorkbenchError
from workbench.core.setup.model import Vector, as_vector
from workbench.formats.common.fields import DType, distinct
from workbench.formats.common.limits import parse_count
from workbench.formats.common.records import read_header_line
from workbench.formats.common.rows.dialect import Dialect

# Open3D and PCL before 1.13 know no 64-bit integers.
WRITTEN_TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8")
_TYPES = (*WRITTEN_TYPES, "i8", "u8", "f2")
_KEYWORD = re.compile("VERSION|FIELDS|COLUMNS|SIZE|TYPE|COUNT|WIDTH|HEIGHT|VIEWPOINT|POINTS|DATA")
_MOST_VALUES = 100_000


class Viewpoint(NamedTuple):
    """The sensor's position and rotation. As in PCL, it never moves the points."""

    values: tuple[float, ...] = (0, 0, 0, 1, 0, 0, 0)

    @property
    def sensor(self) -> Vector | None:
        """Zeros are what writers put where they know nothing."""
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
                raise WorkbenchError(f"line {line_count} is no part of a PCD header: {line[:40]!r}")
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
    if (values := sum(each.count for each in fields)) > _MOST_VALUES:
        raise WorkbenchError(f"the header claims {values:,} values for each point")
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
