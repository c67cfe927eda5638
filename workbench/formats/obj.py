"""The vertices of an OBJ mesh."""

from pathlib import Path

import numpy as np

from workbench.core.cloud import PointCloud, Source
from workbench.core.work import Work
from workbench.formats.common.builder import build
from workbench.formats.common.fields import AXES, CHANNELS_AND_ALPHA
from workbench.formats.common.rows.lines import Lines, after_keyword
from workbench.formats.common.rows.reader import Table, read_rows
from workbench.formats.common.unnamed import narrow_colors
from workbench.formats.options import ReadOptions


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with path.open("rb") as file, Lines(file, options.encoding) as lines:
        columns = read_rows(lines, Table(7, least=3, prepare=_vertex_rows), work)
    given = [each.astype(np.float64) for each in columns[3:] if not np.isnan(each).all()]
    names = CHANNELS_AND_ALPHA if len(given) >= 3 else ("w", "column_5")
    fields = dict(zip((*AXES, *names), columns[:3] + given, strict=False))
    return build(narrow_colors(fields), Source(path, "OBJ vertices"), work)


def _vertex_rows(text: str) -> str:
    return after_keyword("v", text.replace("\\\n", " "))
