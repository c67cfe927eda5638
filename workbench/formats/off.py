"""The vertices of an OFF mesh."""

import re
from pathlib import Path

from workbench.core.cloud import NORMAL_AXES, PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.builder import build
from workbench.formats.common.fields import AXES, CHANNELS_AND_ALPHA
from workbench.formats.common.limits import parse_count
from workbench.formats.common.rows.lines import Lines
from workbench.formats.common.rows.meshes import check_vertex_count
from workbench.formats.common.rows.reader import Table, read_rows
from workbench.formats.common.unnamed import narrow_colors
from workbench.formats.options import ReadOptions

_START = re.compile(r"(?:(ST)?([Cc])?(N)?(C)?(4)?(n)?(?i:OFF))?\s*(.*)")


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with path.open("rb") as file, Lines(file, options.encoding) as lines:
        start = _START.fullmatch(" ".join(lines.take_words()))
        assert start  # Every part of the pattern is optional.
        has_texture, early_color, has_normals, late_color, weighted, any_size, rest = start.groups()
        if weighted or any_size or rest.upper().startswith("BINARY"):
            raise WorkbenchError("only OFF files of text with three coordinates can be read")
        # ModelNet puts the counts straight after the keyword.
        counts: list[str] = rest.split() or lines.take_words()
        vertices, faces, *_ = [*counts, "", ""]
        count = parse_count(vertices, "vertices")
        width = len(lines.peek_words())
        columns = read_rows(lines, Table(max(width, 3)), work, count)
        if faces.isdecimal():
            check_vertex_count(lines, columns, parse_count(faces, "faces"), work)
    names = [*AXES, *(NORMAL_AXES if has_normals else ())]
    spare = len(columns) - len(names) - 2 * bool(has_texture)
    if (early_color or late_color) and spare in (3, 4):
        names += CHANNELS_AND_ALPHA[:spare]
    elif spare > 0:
        names += [f"column_{len(names) + n}" for n in range(1, spare + 1)]
    fields = dict(zip((*names, "s", "t"), columns, strict=False))
    return build(narrow_colors(fields), Source(path, "OFF vertices"), work)
