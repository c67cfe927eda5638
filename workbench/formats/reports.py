"""Writes the files that are not clouds: the cluster table, screenshots and animations."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from workbench.core.arrays import AnyArray, Bytes
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.files import failures_of, saving
from workbench.formats.writing import require_replaceable

SHAPE_SUFFIXES = (".gpkg", ".geojson")
TABLE_SUFFIXES = (".csv", ".json", *SHAPE_SUFFIXES)

_ROWS_PER_CHUNK = 1000

# An animation should play in about this long, within the limits for one frame.
_RUN_MS, _QUICKEST_MS, _SLOWEST_MS = 12_000, 100, 900
_RESULT_MS = 2500


def check_table_path(path: Path) -> None:
    with failures_of("write", path):
        if path.suffix.lower() not in TABLE_SUFFIXES:
            raise WorkbenchError("a table needs the suffix .csv, .json, .gpkg or .geojson")
        require_replaceable(path)
        # SQLite would apply this log of changes to the new GeoPackage, and so damage it.
        if os.path.exists(f"{path}-wal"):
            raise WorkbenchError("another program has it open; close it")


def is_cluster_table(path: Path) -> bool:
    """Whether this is a cluster table as CSV, whose x, y and z could be taken for points."""
    if path.suffix.lower() != ".csv" or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(64).removeprefix(b"file,").startswith(b"cluster,name,points,x,y,z,")


def write_table(path: Path, columns: Mapping[str, AnyArray], work: Work) -> None:
    """Write CSV, or JSON as a list with an object per row."""
    from workbench.formats.common.rows import write_rows

    check_table_path(path)
    with saving(path) as file:
        if path.suffix.lower() == ".csv":
            file.write(f"{','.join(columns)}\n".encode())
            write_rows(file, list(columns.values()), ",", work)
            return
        count = len(next(iter(columns.values())))
        file.write(b"[")
        for start in range(0, count, _ROWS_PER_CHUNK):
            work.report(start / count)
            rows = json_rows(
                {n: each[start : start + _ROWS_PER_CHUNK] for n, each in columns.items()}
            )
            file.write((("," if start else "") + "\n" + ",\n".join(rows)).encode())
        file.write(b"\n]\n")


def json_rows(columns: Mapping[str, AnyArray]) -> list[str]:
    """Each row as a JSON object."""
    keys = (json.dumps(name).replace("%", "%%") for name in columns)
    template = "{" + ", ".join(f"{key}: %s" for key in keys) + "}"
    return [template % row for row in zip(*map(_as_json, columns.values()), strict=True)]


def _as_json(column: AnyArray) -> list[str]:
    """JSON has no NaN and no infinity. No value holds a line break, so one can separate them."""
    values = column.astype(object)
    if column.dtype.kind == "f":
        values[~np.isfinite(column)] = None
    return json.dumps(values.tolist(), separators=("\n", ":"))[1:-1].split("\n")


def write_pictures(path: Path, pictures: Sequence[Bytes], work: Work) -> None:
    """One (H, W, 3) picture as PNG, or several as a GIF or WebP that pauses on the last."""
    from PIL import Image

    kind = path.suffix[1:].upper()
    with saving(path) as file:
        if kind not in (kinds := ("GIF", "WEBP") if len(pictures) > 1 else ("PNG",)):
            raise WorkbenchError(f"the suffix should be .{' or .'.join(kinds).lower()}")
        images = []
        for number, picture in enumerate(pictures):
            work.report(0.5 * number / len(pictures))
            image = Image.fromarray(picture)
            images.append(
                image.quantize(method=Image.Quantize.FASTOCTREE) if kind == "GIF" else image
            )
        images[0].save(file, kind, quality=85, **(_animation(images) if len(images) > 1 else {}))


def _animation(images: Sequence[object]) -> dict[str, Any]:
    """Pillow's settings."""
    frame_ms = min(max(_RUN_MS // len(images), _QUICKEST_MS), _SLOWEST_MS)
    durations = [frame_ms] * (len(images) - 1) + [_RESULT_MS]
    return {"save_all": True, "append_images": images[1:], "duration": durations, "loop": 0}
