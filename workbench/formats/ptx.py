"""Reads Leica's PTX: organised scans as text, each after a header with its size and pose."""

from pathlib import Path

import numpy as np

from workbench.core.cloud import NORMAL_AXES, PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.formats.common.builder import build, parse_count
from workbench.formats.common.columns import colors_as_uint8
from workbench.formats.common.fields import AXES, CHANNELS
from workbench.formats.common.lines import Dialect, LineReader
from workbench.formats.common.merging import join_scans
from workbench.formats.common.rows import RowSchema, read_rows
from workbench.formats.options import ReadOptions

_NAMES = (*AXES, "intensity", *CHANNELS, *NORMAL_AXES)


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    scans = []
    with path.open("rb") as file, LineReader(file, options.encoding) as lines:
        while words := lines.take_words():
            columns = parse_count(" ".join(words), "columns")
            rows = parse_count(" ".join(lines.take_words()), "rows")
            scans.append(_read_scan(lines, columns * rows, work))
    source = Source(path, f"PTX, {counted(len(scans), 'scan')}")
    return join_scans(scans, source, work)


def _read_scan(lines: LineReader, count: int, work: Work) -> PointCloud:
    for _ in range(4):  # The scanner's position and axes, which the matrix repeats.
        _numbers(lines, 3)
    matrix = np.array([_numbers(lines, 4) for _ in range(4)])
    # A missing return may lack the colour that the other rows have.
    table = RowSchema(len(_NAMES), least=3)
    fields = dict(zip(_NAMES, read_rows(lines, table, work, count), strict=True))
    local = [fields.pop(axis) for axis in AXES]
    returned = np.logical_or.reduce([each != 0 for each in local])
    x, y, z = (each[returned] for each in local)
    with np.errstate(invalid="ignore", over="ignore"):
        placed = {
            axis: x * column[0] + y * column[1] + z * column[2] + column[3]
            for axis, column in zip(AXES, matrix.T, strict=False)
        }
    given = {name: each[returned] for name, each in fields.items() if not np.isnan(each).all()}
    # It gets its own Work, because progress is measured over the file and not over this scan.
    return build(placed | colors_as_uint8(given), Source(), Work(work.threads))


def _numbers(lines: LineReader, count: int) -> list[float]:
    words = lines.take_words()
    numbers = [each for each in map(Dialect().number, words) if each is not None]
    if len(numbers) != count or len(words) != count:
        raise WorkbenchError(
            f"line {lines.number - 1:,} should hold {count} numbers of a scan's pose"
        )
    return numbers
