"""Binary records of a fixed size, and the fields that PLY and PCD exports put into them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.spill import release
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.formats.common.builder import (
    CHUNK_BYTES,
    build_in_chunks,
    require_records,
    rows_per_chunk,
    truncated_error,
)
from workbench.formats.common.fields import (
    AXES,
    CHANNELS,
    DType,
    Fields,
    named,
    split_components,
    types_of,
)
from workbench.formats.common.metadata import FieldEncoder, Metadata
from workbench.formats.common.results import (
    SOURCE_CHANNELS,
    color_fields,
    other_fields,
    result_fields,
)
from workbench.formats.common.rounding import Rounding, find_rounding
from workbench.formats.common.rows import write_rows
from workbench.formats.options import WriteOptions
from workbench.segmentation.model import Segmentation

_LONGEST_HEADER_LINE = 1 << 16
_LONE_RETURN = re.compile(rb"\r(?!\r?\n)")


def read_header_line(file: BinaryIO, last_keyword: str) -> str:
    """One line of the text that comes before the records."""
    line = file.readline(_LONGEST_HEADER_LINE)
    if end := _LONE_RETURN.search(line):
        file.seek(end.end() - len(line), os.SEEK_CUR)
        line = line[: end.end()]
    if not line or len(line) == _LONGEST_HEADER_LINE:
        raise WorkbenchError(f"the header is truncated or damaged: it has no {last_keyword} line")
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
        raise truncated_error(stop, start + size // record.itemsize)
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
    """Refuse data after the last point, which means that the header omits points or a field."""
    while rest := file.read(CHUNK_BYTES):
        if rest.strip(b"\0\t\r\n \x1a"):
            raise extra_data_error(count)


def extra_data_error(count: int) -> WorkbenchError:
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
        release(*columns.values())


def colored_fields(
    cloud: PointCloud,
    clusters: Segmentation | None,
    options: WriteOptions,
    encoder: FieldEncoder,
) -> Fields:
    """The coordinates, the display colours, the result, and then the source's own fields."""
    metadata = encoder.metadata
    encoder.put(named(AXES, cloud.xyz))
    if (shown := clusters.colors if clusters else cloud.colors) is not None:
        encoder.put(named(CHANNELS, shown))
    metadata.painted = clusters is not None
    encoder.add(result_fields(clusters, metadata.legends))
    if clusters and options.label_fields:
        # PCL's labels are unsigned, and 0 means no label.
        label = np.maximum(clusters.labels + 1, 0).astype(np.uint32)
        encoder.put({"label": label, "quality": clusters.labels.astype(np.float32)})
        metadata.fillers = ["label", "quality"]
    own = color_fields(cloud)
    if own and (clusters or any(each.dtype != np.uint8 for each in own.values())):
        encoder.add(dict(zip(SOURCE_CHANNELS, own.values(), strict=True)))
        metadata.source_colors = True
    encoder.add(other_fields(cloud, clusters, metadata.legends))
    return encoder.columns


def stored_types(
    columns: Fields, cloud: PointCloud, metadata: Metadata, work: Work
) -> dict[str, DType]:
    """The columns' own types, but float32 for the coordinates where that keeps every digit."""
    rounding = find_rounding(cloud.xyz, cloud.source.header, work)
    metadata.rounding = None if rounding == Rounding() else rounding
    return types_of(columns) | dict.fromkeys(AXES if rounding else (), np.dtype(np.float32))


def write_body(
    file: BinaryIO, columns: Fields, types: Mapping[str, DType], options: WriteOptions, work: Work
) -> None:
    if options.ascii:
        write_rows(file, list(split_components(columns).values()), " ", work)
    else:
        write_records(file, columns, types, work)
