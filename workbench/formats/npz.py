"""NumPy's archives of arrays. Nothing is ever unpickled."""

import zipfile
from pathlib import Path

import numpy as np

from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.builder import build
from workbench.formats.common.failures import library_errors
from workbench.formats.common.fields import (
    CHANNELS,
    CHANNELS_AND_ALPHA,
    Fields,
    axis_names,
    find_first,
    unused,
)
from workbench.formats.common.limits import require_memory
from workbench.formats.npy import HEAD_BYTES, LARGEST_HEADER, POINTS_NAMES, columns_of, is_pickled
from workbench.formats.options import ReadOptions

_COLORS = ("colors", "colours", "color", "colour", "rgb")


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    arrays = _load_arrays(path, work)
    axes = axis_names(arrays)
    if len({arrays[name].shape for name in axes}) == 1:
        shape = arrays[axes[0]].shape
        fields = {name: np.ravel(arrays.pop(name)) for name in axes}
        grid = (shape[0], shape[1]) if len(shape) == 2 and min(shape) > 1 else None
    elif len(axes) == 3:
        raise WorkbenchError("its arrays x, y and z differ in shape")
    else:  # Also scikit-learn's table X beside its labels y.
        fields, grid = columns_of(arrays.pop(_points_among(arrays)), options)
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
        library_errors("it is cut off, damaged or no NumPy archive"),
        zipfile.ZipFile(path) as archive,
    ):
        members = [each for each in archive.infolist() if each.filename.endswith(".npy")]
        size = sum(each.file_size for each in members)
        require_memory(size // 24, 2 * size)
        for index, member in enumerate(members):
            work.report(index / len(members) / 2)
            with archive.open(member) as file:
                if not is_pickled(file.peek(HEAD_BYTES)):  # type: ignore[attr-defined]
                    array = np.lib.format.read_array(file, max_header_size=LARGEST_HEADER)
                    arrays[member.filename.removesuffix(".npy")] = array
    return arrays


def _points_among(arrays: Fields) -> str:
    if name := find_first(POINTS_NAMES, arrays):
        return name
    tables = [name for name, each in arrays.items() if each.ndim > 1 or each.dtype.names]
    tables = [name for name in tables if name.lower() not in _COLORS]
    if len(tables) != 1:
        listed = ", ".join(list(arrays)[:12]) or "none that can be read without unpickling"
        raise WorkbenchError(f"name the array that holds the points xyz (its arrays: {listed})")
    return tables[0]
