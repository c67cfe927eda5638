"""Cells that hold a whole point, such as the WKT "POINT Z (1 2 3)" that GIS programs write."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from workbench.core.arrays import AnyArray, Floats
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.columns import PACKED, find_axes

WKT_POINT = re.compile(r"(?:SRID=\d+;)?(?:MULTI)?POINT ?(Z?M?) ?\(+ *(?=[-+.\d])", re.IGNORECASE)

_NUMBER = r"[-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]++)?+"
_POINT = re.compile(
    rf"(?:SRID=\d+;)?(?:(?:MULTI)?POINT ?(?:ZM?|(M))?)?[(\[ ]*+({_NUMBER})[ ,;]++({_NUMBER})"
    rf"(?:[ ,;]++({_NUMBER})(?: +{_NUMBER})?)?[)\] ]*",
    re.IGNORECASE,
)
_SHAPE = re.compile(r"(SRID=\d+;)?[a-z ]+\(+ *-?\d+(\.\d+)? -?\d|0[01][\da-f]{40,}$", re.IGNORECASE)
_TWO_FRACTIONS = re.compile(r"\d\.\d+(e[-+]?\d+)?[ ,;]+-?\d+\.\d")
_LONGEST_POINT = 200
_CHUNK = 1 << 13


def is_geometry(cell: str) -> bool:
    """Whether a cell looks like coordinates: as WKT, as WKB in hexadecimal, or as a list."""
    start = cell[:_LONGEST_POINT]
    return bool(_SHAPE.match(start) or _TWO_FRACTIONS.search(start))


def find_packed(
    header: Sequence[str], rows: Sequence[Sequence[str]], given: Sequence[str]
) -> int | None:
    """The column that `given` names so, or else one of WKT points that no named columns match."""
    if PACKED in given[: len(header)] and not find_axes(given):
        return given.index(PACKED)
    # Names for no more than the file's own columns leave no place for unpacked ones.
    if 0 < len(given) <= len(header):
        return None
    for index, cells in enumerate(zip(*rows, strict=True)):
        points = list(filter(WKT_POINT.match, cells))
        if 2 * len(points) > sum(map(bool, cells)):
            count = max(np.isfinite(coordinates(each) or (0, 0)).sum() for each in points)
            filled = [axis for axis in find_axes(header) if any(row[axis] for row in rows)]
            return index if count > len(filled) else None
    return None


def unpack(cells: AnyArray, line_of: Callable[[int], int], work: Work) -> Floats:
    """(3, N). An empty cell gives NaN, and a point without a height has NaN for it."""
    xyz = np.empty((3, len(cells)))
    for start in range(0, len(cells), _CHUNK):
        work.check()
        points = [coordinates(str(cell)) for cell in cells[start : start + _CHUNK].tolist()]
        if None in points:
            row = start + points.index(None)
            raise WorkbenchError(
                f"line {line_of(row):,} has {str(cells[row])[:40]!r} where one point should be"
            )
        xyz[:, start : start + _CHUNK] = np.array(points, np.float64).T
    return xyz


def coordinates(cell: str) -> tuple[float, float, float] | None:
    if match := _POINT.fullmatch(cell) if len(cell) < _LONGEST_POINT else None:
        measured, x, y, z = match.groups()
        return float(x), float(y), float(z) if z and not measured else np.nan
    is_empty = cell.upper().endswith("EMPTY") or cell.lower() in ("", "nan", "null")
    return (np.nan, np.nan, np.nan) if is_empty else None
