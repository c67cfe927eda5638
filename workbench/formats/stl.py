"""The vertices of an STL mesh."""

from functools import partial
from pathlib import Path

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.builder import build
from workbench.formats.common.fields import AXES, Fields
from workbench.formats.common.limits import require_memory, require_records
from workbench.formats.common.records import load_records
from workbench.formats.common.rows.lines import Lines, after_keyword
from workbench.formats.common.rows.reader import Table, read_rows
from workbench.formats.options import ReadOptions

_HEADER = 84
_BYTES_TO_SORT_A_CORNER = 80
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    """STL repeats a vertex for each of its triangles; here it counts once."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(4 * _HEADER)
        # A binary file may begin with "solid" too, but its count of triangles holds a zero byte.
        if b"\0" not in head and b"solid" in head.lower():
            file.seek(max(size - 1000, 0))
            if b"endsolid" not in file.read().lower().replace(b" ", b""):
                raise WorkbenchError('the file is cut off: it does not end with "endsolid"')
            file.seek(0)
            with Lines(file, "utf-8-sig") as lines:
                table = Table(3, prepare=partial(after_keyword, "vertex"))
                corners = np.column_stack(read_rows(lines, table, work))
        else:
            require_records(_HEADER, 1, size, "bytes of header")
            count = int.from_bytes(head[_HEADER - 4 : _HEADER], "little")
            require_records(count, _TRIANGLE.itemsize, size - _HEADER, "triangles")
            require_memory(3 * count, 3 * count * _BYTES_TO_SORT_A_CORNER)
            corners = load_records(path, _HEADER, _TRIANGLE, 0, count)["corners"].reshape(-1, 3)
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
