"""The points of a COLMAP model: points3D.txt and points3D.bin.

Each point's record ends with its track: the images that see it. Only the track's length is kept.
"""

import re
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.builder import build, require_memory, truncated_error
from workbench.formats.common.columns import colors_as_uint8
from workbench.formats.common.fields import AXES, CHANNELS
from workbench.formats.common.lines import LineReader
from workbench.formats.common.rows import RowSchema, read_rows

_RECORD = np.dtype(
    [
        ("point3d_id", "<u8"),
        *((axis, "<f8") for axis in AXES),
        *((channel, "u1") for channel in CHANNELS),
        ("error", "<f8"),
        ("track_length", "<u8"),
    ]
)
_NAMES = _RECORD.names or ()
_COUNT = struct.Struct("<Q")
_TRACK_ENTRY_BYTES = 8
_MAX_POINTS = 1 << 28
_CHUNK = 1 << 14
_HEADER = re.compile(r"#\s*POINT3D_ID\W+X\W+Y\W+Z\W+R\W+G\W+B\W+ERROR\W+TRACK")
_OTHER_HEADER = re.compile(r"#\s*(IMAGE_ID, QW|CAMERA_ID, MODEL)")
_DECLARED_COUNT = re.compile(r"# Number of points: (\d{1,18})")
_ROW = re.compile(r"\d+( \S+){3}( \d{1,3}){3} \S+( \d+ \d+)*\s*")


def is_text_model(path: Path, first_lines: Sequence[str]) -> bool:
    """Checks the header. Scripts often write none, so the file's name and first row count too."""
    if any(map(_OTHER_HEADER.match, first_lines[:5])):
        raise WorkbenchError("it lists the cameras or images of a COLMAP model; open points3D.txt")
    first = next((line for line in first_lines if line.strip() and line[0] != "#"), "")
    is_named = path.name.lower() == "points3d.txt" and _ROW.fullmatch(first)
    return bool(is_named or any(map(_HEADER.match, first_lines[:20])))


def read_text(path: Path, lines: LineReader, work: Work) -> PointCloud:
    declared = next((int(m[1]) for m in map(_DECLARED_COUNT.match, lines.peek(1000)) if m), 0)
    columns = read_rows(lines, RowSchema(len(_NAMES), prepare=_with_track_lengths), work)
    if len(columns[0]) < declared:
        raise truncated_error(declared, len(columns[0]))
    fields = colors_as_uint8(dict(zip(_NAMES, columns, strict=True)))
    return build(fields, Source(path, "COLMAP points, text"), work)


def _with_track_lengths(text: str) -> str:
    fixed = len(_NAMES) - 1
    rows = (line.split() for line in text.split("\n"))
    return "\n".join(
        " ".join(row[:fixed] + [str((len(row) - fixed) // 2)] * (len(row) >= fixed)) for row in rows
    )


def is_binary_model(path: Path) -> bool:
    """Whether it begins with a point count. Read as floats, that would be a tiny x and y = 0."""
    with path.open("rb") as file:
        return 0 < int.from_bytes(file.read(_COUNT.size), "little") < _MAX_POINTS


def read_binary(path: Path, work: Work) -> PointCloud:
    size = path.stat().st_size
    require_memory(size // _RECORD.itemsize, 3 * size)
    data = path.read_bytes()
    count = int.from_bytes(data[: _COUNT.size], "little")
    parts: list[bytes] = []
    position = _COUNT.size
    for first in range(0, count, _CHUNK):
        work.report(min(position / size, 0.9))
        records = []
        for _ in range(min(_CHUNK, count - first)):
            if (end := position + _RECORD.itemsize) > size:
                raise _not_points_error()
            records.append(data[position:end])
            position = end + _TRACK_ENTRY_BYTES * _COUNT.unpack_from(data, end - _COUNT.size)[0]
        parts.append(b"".join(records))
    if position != size:
        raise _not_points_error()
    table = np.frombuffer(b"".join(parts), _RECORD)
    return build({name: table[name] for name in _NAMES}, Source(path, "COLMAP points"), work)


def _not_points_error() -> WorkbenchError:
    return WorkbenchError(
        "it begins like a COLMAP model, but it is truncated or is not points3D.bin; "
        "for a raw sweep, give --floats-per-point"
    )
