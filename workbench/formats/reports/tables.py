"""Writes tables that are not clouds, such as the cluster table."""

import json
from collections.abc import Mapping
from pathlib import Path

from workbench.core.arrays import AnyArray
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.saving import saving

TABLE_SUFFIXES = (".csv", ".json")

_ROWS_PER_CHUNK = 1000


def check_table_path(path: Path) -> None:
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise WorkbenchError(f"Cannot write {path.name}: a table needs the suffix .csv or .json")
    if not path.parent.is_dir():
        raise WorkbenchError(f"Cannot write {path.name}: there is no folder {path.parent}")


def write_table(path: Path, columns: Mapping[str, AnyArray], work: Work) -> None:
    """JSON is a list with an object per row."""
    from workbench.formats.common.rows.writer import write_rows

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
            parts = (_as_json(each[start : start + _ROWS_PER_CHUNK]) for each in columns.values())
            rows = (
                json.dumps(dict(zip(columns, row, strict=True))) for row in zip(*parts, strict=True)
            )
            file.write((("," if start else "") + "\n" + ",\n".join(rows)).encode())
        file.write(b"\n]\n")


def _as_json(column: AnyArray) -> list[object]:
    """JSON has no NaN."""
    return [None if value != value else value for value in column.tolist()]
