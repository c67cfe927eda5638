"""NumPy's arrays. Nothing is ever unpickled."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.builder import build
from workbench.formats.common.columns import MOST_COLUMNS, names_as_given
from workbench.formats.common.failures import library_errors
from workbench.formats.common.fields import AXES, Fields, find, find_first, is_number, types_of
from workbench.formats.common.legends import Legends, apply_legends
from workbench.formats.common.notes import Notes
from workbench.formats.common.records import packed_record, write_records
from workbench.formats.common.results import all_fields
from workbench.formats.common.unnamed import label_columns
from workbench.formats.common.words import TEXT
from workbench.formats.options import ReadOptions, WriteOptions
from workbench.segmentation.model import Segmentation

POINTS_NAMES = ("xyz", "points", "positions", "pos", "coords", "coord", "vertices", "pc", "data")
_FEW_COLUMNS = 16
_MANY_COLUMNS = 128
"""A wider array is more likely a picture of depths or heights."""
HEAD_BYTES = 1000
LARGEST_HEADER = 1 << 18


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if not head.startswith(np.lib.format.MAGIC_PREFIX):
        raise WorkbenchError("it is no NumPy array: it does not begin as one")
    if is_pickled(head):
        raise WorkbenchError("it holds pickled objects, which are never loaded; save plain numbers")
    with library_errors("it is cut off or damaged"):
        # A mapping allocates nothing, and fails if the file is shorter than its header says.
        array = np.lib.format.open_memmap(path, "r", max_header_size=LARGEST_HEADER)
    fields, grid = columns_of(np.asarray(array), options)
    with path.open("rb") as file:
        file.seek(array.offset + array.nbytes)
        notes, _ = Notes.read_comment_lines(file)
    cloud = build(fields, Source(path, "NumPy array", grid=grid), work)
    return apply_legends(cloud, notes.legends)


def is_pickled(head: bytes) -> bool:
    """Whether the header at the start of an array's file names the type of Python objects."""
    return b"'|O'" in head.partition(b"\n")[0]


def columns_of(array: AnyArray, options: ReadOptions) -> tuple[Fields, tuple[int, int] | None]:
    """An array's columns by name, and its rows and columns if it is organised like an image."""
    if array.dtype.names:
        records = array.reshape(-1)
        fields = {name: records[name] for name in array.dtype.names}
        name = find_first(POINTS_NAMES, fields)
        if name and fields[name].shape[1:] == (3,) and not find("x", fields):
            fields = dict(zip(AXES, fields.pop(name).T, strict=True)) | fields
        return fields, array.shape if array.ndim == 2 else None
    shape = array.shape
    short = [axis for axis, size in enumerate(shape) if 2 <= size <= _FEW_COLUMNS]
    if short and shape[-1] > _FEW_COLUMNS:
        array = np.moveaxis(array, short[-1], -1)  # A row or a plane for each coordinate.
    most = MOST_COLUMNS if options.columns else _MANY_COLUMNS
    if array.ndim not in (2, 3) or not 2 <= array.shape[-1] <= most:
        raise WorkbenchError(f"its array has the shape {shape}, not a row for each point")
    if not is_number(array.dtype):
        raise WorkbenchError(f"its array holds {array.dtype}, not numbers")
    table = array.reshape(-1, array.shape[-1])
    names = [*AXES, *[""] * table.shape[1]][: table.shape[1]]
    if options.columns is not None:
        names = names_as_given([""] * table.shape[1], options.columns)[0]
    grid = (len(array), array.shape[1]) if array.ndim == 3 and len(array) > 1 else None
    return label_columns(names, list(table.T), ".npy"), grid


def write(
    file: BinaryIO,
    cloud: PointCloud,
    clusters: Segmentation | None,
    options: WriteOptions,
    work: Work,
) -> None:
    """One record array, so that each field keeps its name and its type."""
    legends: Legends = {}
    fields = all_fields(cloud, clusters, legends)
    fields = {name or "field": each for name, each in fields.items()}
    types = types_of({name: _with_one_width(each) for name, each in fields.items()})
    description = {
        "descr": packed_record(types).descr,
        "fortran_order": False,
        "shape": (len(cloud),),
    }
    # The header is a Python literal, so escapes carry any name, also in the format's version 2.
    text = ascii(description).encode()
    text += b" " * (-(len(text) + 13) % 64) + b"\n"
    file.write(np.lib.format.magic(2, 0) + len(text).to_bytes(4, "little") + text)
    write_records(file, fields, types, work)
    if legends:  # NumPy reads no further than the end of the array.
        file.write(Notes(legends=legends).comment_lines())


def _with_one_width(values: AnyArray) -> AnyArray:
    """An array of the type to store. Text is padded only a chunk at a time, as it is written."""
    if values.dtype != TEXT:
        return values
    return np.empty((0, *values.shape[1:]), f"U{np.strings.str_len(values).max(initial=1)}")
