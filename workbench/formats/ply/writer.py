"""Writes PLY, whole or a part at a time."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from workbench.core.cloud import PointCloud
from workbench.core.labels import PaintedLabels
from workbench.core.work import Work
from workbench.formats.common.builder import CHUNK_BYTES, rows_of
from workbench.formats.common.colored import colored_fields, stored_types, write_body
from workbench.formats.common.fields import DType, Fields, split_components
from workbench.formats.common.stream import Layout
from workbench.formats.options import WriteOptions
from workbench.formats.ply.header import WRITTEN_TYPES

# CloudCompare keeps a property only if its name holds "scal".
_SPELLINGS = {"cluster": "scalar_cluster", "normal_x": "nx", "normal_y": "ny", "normal_z": "nz"}


def write(
    file: BinaryIO,
    cloud: PointCloud,
    painted: PaintedLabels | None,
    options: WriteOptions,
    work: Work,
) -> None:
    header, columns, types = _arrange(cloud, painted, options, len(cloud))
    file.write(header)
    write_body(file, columns, types, options, work)


def lay_out(cloud: PointCloud, painted: PaintedLabels, options: WriteOptions) -> Layout:
    key, columns, types = _arrange(cloud, painted, options, 0)

    def write_part(file: BinaryIO, count: int, work: Work) -> None:
        write_body(file, rows_of(columns, 0, count), types, options, work)

    def write_file(file: BinaryIO, count: int, _: PaintedLabels, bodies: Iterable[Path]) -> None:
        file.write(_arrange(cloud, painted, options, count)[0])
        for path in bodies:
            with path.open("rb") as body:
                shutil.copyfileobj(body, file, CHUNK_BYTES)

    return Layout(key, write_part, write_file)


def _arrange(
    cloud: PointCloud, painted: PaintedLabels | None, options: WriteOptions, count: int
) -> tuple[bytes, Fields, dict[str, DType]]:
    """The header for `count` rows like these, the columns, and the types to store them in."""
    fields, notes = colored_fields(cloud, painted, options, WRITTEN_TYPES, _SPELLINGS)
    columns = split_components(fields)
    types = stored_types(columns, cloud)
    type_names = WRITTEN_TYPES | {"u4": "uint"}  # For PCL's label.
    header = [
        "ply",
        f"format {'ascii' if options.ascii else 'binary_little_endian'} 1.0",
        *(f"comment {line}" for line in notes.comments()),
        f"element vertex {count}",
        *(f"property {type_names[dtype.str[1:]]} {name}" for name, dtype in types.items()),
        "end_header\n",
    ]
    return "\n".join(header).encode(), columns, types
