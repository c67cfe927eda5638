"""Writes PLY, whole or a part at a time."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from workbench.core.cloud import PointCloud
from workbench.core.work import Work
from workbench.formats.common.builder import CHUNK_BYTES, rows_of
from workbench.formats.common.colored import colored_fields, stored_types, write_body
from workbench.formats.common.fields import CHANNELS, DType, Fields
from workbench.formats.common.notes import Encoder, FieldNote, Notes
from workbench.formats.common.stream import Layout
from workbench.formats.options import WriteOptions
from workbench.formats.ply.header import WRITTEN_TYPES
from workbench.segmentation.model import Segmentation

# CloudCompare keeps a property only if its name holds "scal".
_SPELLINGS = {"cluster": "scalar_cluster"}
_SPELLINGS |= {"normal_x": "nx", "normal_y": "ny", "normal_z": "nz"}
# MeshLab hides a point by the bits of its flags.
_SPELLINGS |= {"flags": "source_flags"}
# It would also make the clusters' colours as transparent as the source's were.
_SPELLINGS_WITH_CLUSTERS = _SPELLINGS | {"alpha": "source_alpha"}
_SPELLINGS_WITH_CLUSTERS |= {"cluster_class": "scalar_cluster_class"}


def write(
    file: BinaryIO,
    cloud: PointCloud,
    clusters: Segmentation | None,
    options: WriteOptions,
    work: Work,
) -> None:
    columns, types, notes = _arrange(cloud, clusters, options, work)
    file.write(_header(types, notes, options, len(cloud)))
    write_body(file, columns, types, options, work)


def lay_out(cloud: PointCloud, clusters: Segmentation, options: WriteOptions, work: Work) -> Layout:
    columns, types, notes = _arrange(cloud, clusters, options, work)

    def write_part(file: BinaryIO, count: int, work: Work) -> None:
        write_body(file, rows_of(columns, 0, count), types, options, work)

    def write_file(file: BinaryIO, count: int, _: Segmentation, bodies: Iterable[Path]) -> None:
        file.write(_header(types, notes, options, count))
        for path in bodies:
            with path.open("rb") as body:
                shutil.copyfileobj(body, file, CHUNK_BYTES)

    return Layout(_header(types, notes, options, 0), write_part, write_file)


def _arrange(
    cloud: PointCloud, clusters: Segmentation | None, options: WriteOptions, work: Work
) -> tuple[Fields, dict[str, DType], Notes]:
    """The columns, the types to store them in, and the notes that undo both."""
    notes = Notes.about(cloud.source)
    encoder = Encoder(notes, WRITTEN_TYPES, _SPELLINGS_WITH_CLUSTERS if clusters else _SPELLINGS)
    columns = colored_fields(cloud, clusters, options, encoder)
    types = stored_types(columns, cloud, notes, work)
    if CHANNELS[0] in columns and types.get("intensity") == np.dtype(np.float32):
        # MeshLab paints a float intensity over the colours. As a double it keeps its name.
        notes.fields.setdefault("intensity", FieldNote.about("intensity", columns["intensity"]))
        types["intensity"] = np.dtype(np.float64)
    return columns, types, notes


def _header(types: dict[str, DType], notes: Notes, options: WriteOptions, count: int) -> bytes:
    type_names = WRITTEN_TYPES | {"u4": "uint"}  # For PCL's label.
    header = [
        "ply",
        f"format {'ascii' if options.ascii else 'binary_little_endian'} 1.0",
        *(f"comment {line}" for line in notes.comments()),
        f"element vertex {count}",
        *(f"property {type_names[dtype.str[1:]]} {name}" for name, dtype in types.items()),
        "end_header\n",
    ]
    return "\n".join(header).encode()
