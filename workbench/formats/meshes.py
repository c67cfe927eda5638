"""The vertices of OBJ, OFF and STL meshes."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.builder import build
from workbench.formats.fields import AXES, CHANNELS, Fields
from workbench.formats.limits import parse_count, require_memory, require_records
from workbench.formats.lines import Lines
from workbench.formats.options import ReadOptions
from workbench.formats.records import load_records
from workbench.formats.rows import Table, read_rows
from workbench.formats.unnamed import narrow_colors

_OFF_START = re.compile(r"(?:(ST)?([Cc])?(N)?(C)?(4)?(n)?(?i:OFF))?\s*(.*)")
_STL_HEADER = 84
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])


def _after(keyword: str, text: str) -> str:
    """Keep what follows the keyword on the lines that begin with it, and empty the other lines."""
    return re.sub(rf"(?im)^(?:[ \t]*{keyword}[ \t]|.+)", "", text)


def _obj_vertices(text: str) -> str:
    return _after("v", text.replace("\\\n", " "))


def read_obj(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with path.open("rb") as file, Lines(file) as lines:
        columns = read_rows(lines, Table(7, least=3, prepare=_obj_vertices), work)
    given = [each.astype(np.float64) for each in columns[3:] if not np.isnan(each).all()]
    names = (*CHANNELS, "alpha") if len(given) >= 3 else ("w", "column_5")
    fields = dict(zip((*AXES, *names), columns[:3] + given, strict=False))
    return build(narrow_colors(fields), Source(path, "OBJ vertices"), work)


def read_off(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with path.open("rb") as file, Lines(file) as lines:
        start = _OFF_START.fullmatch(" ".join(lines.take_words()))
        assert start  # Every part of the pattern is optional.
        has_texture, early_color, has_normals, late_color, weighted, any_size, rest = start.groups()
        if weighted or any_size or rest.upper().startswith("BINARY"):
            raise WorkbenchError("only OFF files of text with three coordinates can be read")
        # ModelNet puts the counts straight after the keyword.
        count = parse_count([*(rest.split() or lines.take_words()), ""][0], "vertices")
        width = len(lines.peek_words())
        columns = read_rows(lines, Table(max(width, 3)), work, count)
    names = [*AXES, *(("nx", "ny", "nz") if has_normals else ())]
    spare = len(columns) - len(names) - 2 * bool(has_texture)
    if (early_color or late_color) and spare in (3, 4):
        names += (*CHANNELS, "alpha")[:spare]
    elif spare > 0:
        names += [f"column_{len(names) + n}" for n in range(1, spare + 1)]
    fields = dict(zip((*names, "s", "t"), columns, strict=False))
    return build(narrow_colors(fields), Source(path, "OFF vertices"), work)


def read_stl(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    """STL repeats a vertex for each of its triangles; here it counts once."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(4 * _STL_HEADER)
        # A binary file may begin with "solid" too, but its count of triangles holds a zero byte.
        if b"\0" not in head and b"solid" in head.lower():
            file.seek(max(size - 1000, 0))
            if b"endsolid" not in file.read().lower().replace(b" ", b""):
                raise WorkbenchError('the file is cut off: it does not end with "endsolid"')
            file.seek(0)
            with Lines(file) as lines:
                table = Table(3, prepare=partial(_after, "vertex"))
                corners = np.column_stack(read_rows(lines, table, work))
        else:
            require_records(_STL_HEADER, 1, size, "bytes of header")
            count = int.from_bytes(head[_STL_HEADER - 4 : _STL_HEADER], "little")
            require_records(count, _TRIANGLE.itemsize, size - _STL_HEADER, "triangles")
            require_memory(3 * count, 3 * count * 80)
            corners = load_records(path, _STL_HEADER, _TRIANGLE, 0, count)["corners"].reshape(-1, 3)
    return build(_distinct(corners, work), Source(path, "STL vertices"), work)


def _distinct(points: Floats, work: Work) -> Fields:
    """Each point once, in the order of first appearance."""
    order = np.arange(len(points))
    for column in points.T:  # A sort for each axis, so that the work can be cancelled between.
        work.check()
        order = order[np.argsort(column[order], kind="stable")]
    ordered = points[order]
    is_first = np.ones(len(points), np.bool_)
    is_first[order[1:]] = (ordered[1:] != ordered[:-1]).any(axis=1)
    return dict(zip(AXES, points[is_first].T, strict=True))
