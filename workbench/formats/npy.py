"""NumPy's arrays and archives. Nothing is ever unpickled."""

import zipfile
from pathlib import Path
from typing import BinaryIO

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.labels import PaintedLabels
from workbench.core.work import Work
from workbench.formats.builder import build
from workbench.formats.columns import MOST_COLUMNS, names_as_given
from workbench.formats.failures import library_errors
from workbench.formats.fields import (
    AXES,
    CHANNELS,
    Fields,
    find,
    find_all,
    is_number,
    types_of,
    unused,
)
from workbench.formats.limits import require_memory
from workbench.formats.options import ReadOptions, WriteOptions
from workbench.formats.records import packed_record, write_records
from workbench.formats.results import all_fields
from workbench.formats.unnamed import label_columns

_POINTS = ("xyz", "points", "positions", "pos", "coords", "coord", "vertices", "pc", "data")
_COLORS = ("colors", "colours", "color", "colour", "rgb")
_FEW_COLUMNS = 16
_MANY_COLUMNS = 128
"""A wider array is more likely a picture of depths or heights."""
_LARGEST_HEADER = 1 << 18


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with path.open("rb") as file:
        head = file.read(1000)
    if not head.startswith(np.lib.format.MAGIC_PREFIX):
        raise WorkbenchError("it is no NumPy array: it does not begin as one")
    if b"'|O'" in head.partition(b"\n")[0]:
        raise WorkbenchError("it holds pickled objects, which are never loaded; save plain numbers")
    with library_errors("it is cut off or damaged"):
        # A mapping allocates nothing, and fails if the file is shorter than its header says.
        array = np.lib.format.open_memmap(path, "r", max_header_size=_LARGEST_HEADER)
    fields, grid = _columns(np.asarray(array), options)
    return build(fields, Source(path, "NumPy array", grid=grid), work)


def read_archive(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    arrays: Fields = {}
    with (
        library_errors("it is cut off, damaged or no NumPy archive"),
        zipfile.ZipFile(path) as zip_,
    ):
        members = [each for each in zip_.infolist() if each.filename.endswith(".npy")]
        size = sum(each.file_size for each in members)
        require_memory(size // 24, 2 * size)
        for index, member in enumerate(members):
            work.report(index / len(members) / 2)
            with zip_.open(member) as file:
                if b"'|O'" not in file.peek(1000).partition(b"\n")[0]:  # type: ignore[attr-defined]
                    array = np.lib.format.read_array(file, max_header_size=_LARGEST_HEADER)
                    arrays[member.filename.removesuffix(".npy")] = array
    axes = find_all(AXES, arrays) or find_all(AXES[:2], arrays)
    if len({arrays[name].shape for name in axes}) == 1:
        shape = arrays[axes[0]].shape
        fields = {name: np.ravel(arrays.pop(name)) for name in axes}
        grid = (shape[0], shape[1]) if len(shape) == 2 and min(shape) > 1 else None
    elif len(axes) == 3:
        raise WorkbenchError("its arrays x, y and z differ in shape")
    else:  # Also scikit-learn's table X beside its labels y.
        fields, grid = _columns(arrays.pop(_points_among(arrays)), options)
    count = len(next(iter(fields.values())))
    for name, array in arrays.items():
        if grid and array.shape[:2] == grid:
            array = array.reshape(count, *array.shape[2:])
        elif array.ndim == 2 and array.shape[0] != count == array.shape[1]:
            array = array.T
        is_color = name.lower() in _COLORS and array.shape in ((count, 3), (count, 4))
        if is_color and CHANNELS[0] not in fields:
            fields |= dict(zip((*CHANNELS, "alpha"), array.T, strict=False))
        elif array.shape[:1] == (count,) and not array.dtype.names:
            fields[unused(name, fields)] = array
    return build(fields, Source(path, "NumPy archive", grid=grid), work)


def _points_among(arrays: Fields) -> str:
    if name := next(filter(None, (find(each, arrays) for each in _POINTS)), None):
        return name
    tables = [name for name, each in arrays.items() if each.ndim > 1 or each.dtype.names]
    tables = [name for name in tables if name.lower() not in _COLORS]
    if len(tables) != 1:
        listed = ", ".join(list(arrays)[:12]) or "none that can be read without unpickling"
        raise WorkbenchError(f"name the array that holds the points xyz (its arrays: {listed})")
    return tables[0]


def _columns(array: AnyArray, options: ReadOptions) -> tuple[Fields, tuple[int, int] | None]:
    """An array's columns by name, and its rows and columns if it is organised like an image."""
    if array.dtype.names:
        records = array.reshape(-1)
        fields = {name: records[name] for name in array.dtype.names}
        if (name := next(filter(None, (find(each, fields) for each in _POINTS)), None)) and (
            fields[name].shape[1:] == (3,) and not find("x", fields)
        ):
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
    painted: PaintedLabels | None,
    options: WriteOptions,
    work: Work,
) -> None:
    """One record array, so that each field keeps its name and its type."""
    fields = all_fields(cloud, painted)
    fields = {name or "field": each for name, each in fields.items()}
    types = types_of(fields)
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
