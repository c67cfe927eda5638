"""Fixed-size binary records, read and written in chunks."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.formats.common.builder import CHUNK_BYTES, build_in_chunks, rows_per_chunk
from workbench.formats.common.fields import DType
from workbench.formats.common.limits import cut_off, require_records

_LONGEST_HEADER_LINE = 1 << 16
_LONE_RETURN = re.compile(rb"\r(?!\r?\n)")


def read_header_line(file: BinaryIO, last_keyword: str) -> str:
    """One line of the text that comes before the records."""
    line = file.readline(_LONGEST_HEADER_LINE)
    if end := _LONE_RETURN.search(line):
        file.seek(end.end() - len(line), os.SEEK_CUR)
        line = line[: end.end()]
    if not line or len(line) == _LONGEST_HEADER_LINE:
        raise WorkbenchError(f"the header is cut off or damaged: it has no {last_keyword} line")
    return line.decode("utf-8-sig", "backslashreplace")


def field_types(record: DType) -> dict[str, DType]:
    return {name: record[name] for name in record.names or ()}


def load_records(path: Path, offset: int, record: DType, start: int, stop: int) -> AnyArray:
    """The records from `start` to `stop` of those that begin at byte `offset`."""
    records = np.empty(stop - start, record)
    with path.open("rb") as file:
        file.seek(offset + start * record.itemsize)
        size = file.readinto(records.reshape(-1).view(np.uint8).data)
    if size < records.nbytes:
        raise cut_off(stop, start + size // record.itemsize)
    return records


def read_records(
    path: Path, offset: int, record: DType, count: int, source: Source, work: Work
) -> PointCloud:
    require_records(count, record.itemsize, path.stat().st_size - offset)
    return build_in_chunks(
        count,
        field_types(record),
        lambda start, stop: load_records(path, offset, record, start, stop),
        source,
        work,
    )


def require_end(file: BinaryIO, count: int) -> None:
    """Refuse data after the last point: the header then counts too few, or leaves out a field."""
    while rest := file.read(CHUNK_BYTES):
        if rest.strip(b"\0\t\r\n \x1a"):
            raise surplus(count)


def surplus(count: int) -> WorkbenchError:
    return WorkbenchError(f"it holds more data than the {counted(count, 'point')} of its header")


def packed_record(types: Mapping[str, DType]) -> DType:
    return np.dtype([(name, dtype.newbyteorder("<")) for name, dtype in types.items()])


def write_records(
    file: BinaryIO, columns: Mapping[str, AnyArray], types: Mapping[str, DType], work: Work
) -> None:
    """Write the rows of `columns`, converted to `types`, packed and little-endian."""
    record = packed_record(types)
    count, step = len(columns["x"]), rows_per_chunk(types)
    buffer = np.empty(min(count, step), record)
    for start in range(0, count, step):
        work.report(start / count)
        records = buffer[: count - start]
        for name, values in columns.items():
            records[name] = values[start : start + step]
        file.write(records.view(np.uint8).data)
