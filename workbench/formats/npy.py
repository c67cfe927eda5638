"""NumPy's NPY arrays and NPZ archives. Pickled objects are never loaded."""

import zipfile
from pathlib import Path
from typing import BinaryIO

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.builder import build, require_memory
from workbench.formats.common.columns import MAX_COLUMNS, label_columns, names_as_given
from workbench.formats.common.fields import (
    AXES,
    CHANNELS,
    CHANNELS_AND_ALPHA,
    TEXT,
    Fields,
    axis_names,
    find,
    find_first,
    is_number,
    types_of,
    unused,
)
from workbench.formats.common.files import library_errors
from workbench.formats.common.legends import Legends, apply_legends
from workbench.formats.common.metadata import Metadata
from workbench.formats.common.records import packed_record, write_records
from workbench.formats.common.results import all_fields
from workbench.formats.options import ReadOptions, WriteOptions
from workbench.segmentation.model import Segmentation

_POINTS_NAMES = ("xyz", "points", "positions", "pos", "coords", "coord", "vertices", "pc", "data")
_FEW_COLUMNS = 16
_MANY_COLUMNS = 128
"""A wider array is more likely a depth image or a height map."""
_HEAD_BYTES = 1000
_LARGEST_HEADER = 1 << 18

_COLORS = ("colors", "colours", "color", "colour", "rgb")


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not head.startswith(np.lib.format.MAGIC_PREFIX):
        raise WorkbenchError("it is not a NumPy array: it does not begin with NumPy's signature")
    if _is_pickled(head):
        raise WorkbenchError("it holds pickled objects, which are never loaded; save plain numbers")
    with library_errors("it is truncated or damaged"):
        # A mapping allocates nothing, and fails if the file is shorter than its header says.
        array = np.lib.format.open_memmap(path, "r", max_header_size=_LARGEST_HEADER)
    fields, grid = _columns_of(np.asarray(array), options)
    with path.open("rb") as file:
        file.seek(array.offset + array.nbytes)
        metadata, _ = Metadata.read_comment_lines(file)
    cloud = build(fields, Source(path, "NumPy array", grid=grid), work)
    return apply_legends(cloud, metadata.legends)


def _is_pickled(head: bytes) -> bool:
    """Whether the header at the start of an array's file names the type of Python objects."""
    return b"'|O'" in head.partition(b"\n")[0]


def _columns_of(array: AnyArray, options: ReadOptions) -> tuple[Fields, tuple[int, int] | None]:
    """An array's columns by name, and its rows and columns if it is organised like an image."""
    if array.dtype.names:
        records = array.reshape(-1)
        fields = {name: records[name] for name in array.dtype.names}
        name = find_first(_POINTS_NAMES, fields)
        if name and fields[name].shape[1:] == (3,) and not find("x", fields):
            fields = dict(zip(AXES, fields.pop(name).T, strict=True)) | fields
        return fields, array.shape if array.ndim == 2 else None
    shape = array.shape
    short = [axis for axis, size in enumerate(shape) if 2 <= size <= _FEW_COLUMNS]
    if short and shape[-1] > _FEW_COLUMNS:
        array = np.moveaxis(array, short[-1], -1)  # A row or a plane for each coordinate.
    most = MAX_COLUMNS if options.columns else _MANY_COLUMNS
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
        file.write(Metadata(legends=legends).comment_lines())


def _with_one_width(values: AnyArray) -> AnyArray:
    """An array of the type to store. Text is padded later, one chunk at a time."""
    if values.dtype != TEXT:
        return values
    return np.empty((0, *values.shape[1:]), f"U{np.strings.str_len(values).max(initial=1)}")


def read_archive(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    arrays = _load_arrays(path, work)
    axes = axis_names(arrays)
    if len({arrays[name].shape for name in axes}) == 1:
        shape = arrays[axes[0]].shape
        fields = {name: np.ravel(arrays.pop(name)) for name in axes}
        grid = (shape[0], shape[1]) if len(shape) == 2 and min(shape) > 1 else None
    elif len(axes) == 3:
        raise WorkbenchError("its arrays x, y and z differ in shape")
    else:  # Also scikit-learn's table X beside its labels y.
        fields, grid = _columns_of(arrays.pop(_points_among(arrays)), options)
    count = len(next(iter(fields.values())))
    for name, array in arrays.items():
        if grid and array.shape[:2] == grid:
            array = array.reshape(count, *array.shape[2:])
        elif array.ndim == 2 and array.shape[0] != count == array.shape[1]:
            array = array.T
        is_color = name.lower() in _COLORS and array.shape in ((count, 3), (count, 4))
        if is_color and CHANNELS[0] not in fields:
            fields |= dict(zip(CHANNELS_AND_ALPHA, array.T, strict=False))
        elif array.shape[:1] == (count,) and not array.dtype.names:
            fields[unused(name, fields)] = array
    return build(fields, Source(path, "NumPy archive", grid=grid), work)


def _load_arrays(path: Path, work: Work) -> Fields:
    arrays: Fields = {}
    with (
        library_errors("it is truncated, damaged, or not a NumPy archive"),
        zipfile.ZipFile(path) as archive,
    ):
        members = [each for each in archive.infolist() if each.filename.endswith(".npy")]
        size = sum(each.file_size for each in members)
        require_memory(size // 24, 2 * size)
        for index, member in enumerate(members):
            work.report(index / len(members) / 2)
            with archive.open(member) as file:
                if not _is_pickled(file.peek(_HEAD_BYTES)):  # type: ignore[attr-defined]
                    array = np.lib.format.read_array(file, max_header_size=_LARGEST_HEADER)
                    arrays[member.filename.removesuffix(".npy")] = array
    return arrays


def _points_among(arrays: Fields) -> str:
    if name := find_first(_POINTS_NAMES, arrays):
        return name
    tables = [name for name, each in arrays.items() if each.ndim > 1 or each.dtype.names]
    tables = [name for name in tables if name.lower() not in _COLORS]
    if len(tables) != 1:
        listed = ", ".join(list(arrays)[:12]) or "none that can be read without unpickling"
        raise WorkbenchError(f"the array of points should be named xyz (its arrays: {listed})")
    return tables[0]
