"""Reads the vertices of OBJ, OFF and STL meshes."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from workbench.core.arrays import AnyArray, Floats
from workbench.core.cloud import NORMAL_AXES, PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.builder import (
    build,
    parse_count,
    require_memory,
    require_records,
    vertex_count_error,
)
from workbench.formats.common.columns import colors_as_uint8
from workbench.formats.common.fields import AXES, CHANNELS_AND_ALPHA, Fields
from workbench.formats.common.lines import LineReader, after_keyword
from workbench.formats.common.records import load_records
from workbench.formats.common.rows import RowSchema, read_rows
from workbench.formats.options import ReadOptions

_OFF_START = re.compile(r"(?:(ST)?([Cc])?(N)?(C)?(4)?(n)?(?i:OFF))?\s*(.*)")

_STL_HEADER_BYTES = 84
_BYTES_TO_SORT_A_CORNER = 80
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])

_NONEMPTY_LINE = re.compile(r"^[ \t]*[^\s#]", re.MULTILINE)


def read_obj(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with path.open("rb") as file, LineReader(file, options.encoding) as lines:
        columns = read_rows(lines, RowSchema(7, least=3, prepare=_vertex_rows), work)
    given = [each.astype(np.float64) for each in columns[3:] if not np.isnan(each).all()]
    names = CHANNELS_AND_ALPHA if len(given) >= 3 else ("w", "column_5")
    fields = dict(zip((*AXES, *names), columns[:3] + given, strict=False))
    return build(colors_as_uint8(fields), Source(path, "OBJ vertices"), work)


def _vertex_rows(text: str) -> str:
    return after_keyword("v", text.replace("\\\n", " "))


def read_off(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with path.open("rb") as file, LineReader(file, options.encoding) as lines:
        start = _OFF_START.fullmatch(" ".join(lines.take_words()))
        assert start  # Every part of the pattern is optional.
        has_texture, early_color, has_normals, late_color, weighted, any_size, rest = start.groups()
        if weighted or any_size or rest.upper().startswith("BINARY"):
            raise WorkbenchError("only ASCII OFF files with three coordinates can be read")
        # ModelNet puts the counts straight after the keyword.
        counts: list[str] = rest.split() or lines.take_words()
        vertices, faces, *_ = [*counts, "", ""]
        count = parse_count(vertices, "vertices")
        width = len(lines.peek_words())
        columns = read_rows(lines, RowSchema(max(width, 3)), work, count)
        if faces.isdecimal():
            check_vertex_count(lines, columns, parse_count(faces, "faces"), work)
    names = [*AXES, *(NORMAL_AXES if has_normals else ())]
    spare = len(columns) - len(names) - 2 * bool(has_texture)
    if (early_color or late_color) and spare in (3, 4):
        names += CHANNELS_AND_ALPHA[:spare]
    elif spare > 0:
        names += [f"column_{len(names) + n}" for n in range(1, spare + 1)]
    fields = dict(zip((*names, "s", "t"), columns, strict=False))
    return build(colors_as_uint8(fields), Source(path, "OFF vertices"), work)


def read_stl(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    """STL repeats a vertex for each of its triangles; here it counts once."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(4 * _STL_HEADER_BYTES)
        # A binary file may begin with "solid" too, but its count of triangles holds a zero byte.
        if b"\0" not in head and b"solid" in head.lower():
            file.seek(max(size - 1000, 0))
            if b"endsolid" not in file.read().lower().replace(b" ", b""):
                raise WorkbenchError('the file is truncated: it does not end with "endsolid"')
            file.seek(0)
            with LineReader(file, "utf-8-sig") as lines:
                table = RowSchema(3, prepare=partial(after_keyword, "vertex"))
                corners = np.column_stack(read_rows(lines, table, work))
        else:
            require_records(_STL_HEADER_BYTES, 1, size, "bytes of header")
            count = int.from_bytes(head[_STL_HEADER_BYTES - 4 : _STL_HEADER_BYTES], "little")
            require_records(count, _TRIANGLE.itemsize, size - _STL_HEADER_BYTES, "triangles")
            require_memory(3 * count, 3 * count * _BYTES_TO_SORT_A_CORNER)
            corners = load_records(path, _STL_HEADER_BYTES, _TRIANGLE, 0, count)["corners"].reshape(
                -1, 3
            )
    return build(_distinct(corners, work), Source(path, "STL vertices"), work)


def _distinct(points: Floats, work: Work) -> Fields:
    """Each point once, in the order of first appearance."""
    order = np.arange(len(points))
    for column in points.T:  # Sorting each axis separately allows cancelling in between.
        work.check()
        order = order[np.argsort(column[order], kind="stable")]
    ordered = points[order]
    is_first = np.ones(len(points), np.bool_)
    is_first[order[1:]] = (ordered[1:] != ordered[:-1]).any(axis=1)
    return dict(zip(AXES, points[is_first].T, strict=True))


def check_vertex_count(
    lines: LineReader, vertices: Sequence[AnyArray], later: int, work: Work
) -> None:
    """`vertices` are the columns that were just read, and the header declares `later` more rows.

    A face may have as many values as a vertex, so a wrong count may go unnoticed. Counting the
    faces is slow, so it is done only if the last vertex or the first face looks wrong.
    """
    count, ahead = len(vertices[0]), lines.peek_words()
    may_be_too_many = count > 0 and all(_is_index(column[-1]) for column in vertices[:3])
    may_be_too_few = len(ahead) == len(vertices)
    if not (may_be_too_many or (may_be_too_few and not "".join(ahead[:3]).isdigit())):
        return
    found = 0
    while block := lines.take_block():
        work.check()
        found += len(_NONEMPTY_LINE.findall(block.text))
    if (may_be_too_many and found < later) or (may_be_too_few and found > later):
        raise vertex_count_error(count, count + found - later)


def _is_index(value: float) -> bool:
    return bool(value >= 0 and float(value).is_integer())
