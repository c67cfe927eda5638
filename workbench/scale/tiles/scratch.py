"""The scratch files in which each pass leaves its arrays for the next one."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.formats.common.fields import DType, Fields
from workbench.formats.common.files import failures_of, replacing
from workbench.formats.common.records import load_records
from workbench.segmentation.model import padded

POINT = np.dtype([("xyz", "<f8", 3), ("row", "<i8")])
"""A position, and its row in the whole survey."""
INTEGER = np.dtype("<i4")
_ALIGNMENT = 16


class ArrayFiles(NamedTuple):
    """Scratch files that hold one array for each chunk, or for each tile."""

    folder: Path
    name: str
    dtype: DType

    def save(self, number: int, values: AnyArray) -> None:
        """The write is atomic, because a worker that Dask considers lost may still be running."""
        with failures_of("write in", self.folder.parent), replacing(self._path(number)) as file:
            file.write(np.ascontiguousarray(values, self.dtype).view(np.uint8).data)

    def load(self, number: int, start: int = 0, stop: int | None = None) -> AnyArray:
        path = self._path(number)
        with failures_of("read", path):
            stop = path.stat().st_size // self.dtype.itemsize if stop is None else stop
            return load_records(path, 0, self.dtype, start, stop)

    def mapped(self, number: int) -> AnyArray:
        """Memory-maps a large array, of which only a few entries will be read."""
        return np.asarray(np.memmap(self._path(number), self.dtype, "r"))

    def discard(self, number: int) -> None:
        self._path(number).unlink(missing_ok=True)

    def _path(self, number: int) -> Path:
        return self.folder / f"{self.name}-{number}"


class ColumnFiles(NamedTuple):
    """Scratch files that hold any named arrays: a line of JSON, and then each array in turn."""

    folder: Path
    name: str

    def save(self, number: int, columns: Fields) -> None:
        head = json.dumps([(name, each.dtype.str, each.shape) for name, each in columns.items()])
        with failures_of("write in", self.folder.parent), replacing(self._path(number)) as file:
            file.write(f"{head}\n".encode())
            for values in columns.values():
                file.write(bytes(-file.tell() % _ALIGNMENT))
                file.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)

    def mapped(self, number: int) -> Fields:
        """Memory-maps the arrays, so that only the rows that are used are read."""
        with failures_of("read", path := self._path(number)), path.open("rb") as file:
            head, columns = json.loads(file.readline()), {}
            offset, data = file.tell(), np.memmap(file, np.uint8, "r")
        for name, dtype, shape in head:
            offset += -offset % _ALIGNMENT
            columns[name] = np.ndarray(shape, dtype, data, offset)
            offset += columns[name].nbytes
        return columns

    def discard(self, number: int) -> None:
        self._path(number).unlink(missing_ok=True)

    def _path(self, number: int) -> Path:
        return self.folder / f"{self.name}-{number}"


def joined(parts: Sequence[Fields]) -> Fields:
    """Concatenates the columns. Where a part lacks a column, its rows are blank."""
    examples = {name: values[:0] for part in parts for name, values in part.items()}
    counts = [len(next(iter(part.values()))) for part in parts]
    return {
        name: np.concatenate(
            [
                part[name] if name in part else blank(example, count)
                for part, count in zip(parts, counts, strict=True)
            ]
        )
        for name, example in examples.items()
    }


def blank(example: AnyArray, count: int) -> AnyArray:
    """`count` rows like those of the example, with empty text, NaN, -1 or 0."""
    shape = count, *example.shape[1:]
    return padded(example[:0].ravel(), math.prod(shape)).reshape(shape)


BOUNDARY_POINT = np.dtype(
    [
        *POINT.descr,
        ("place", INTEGER),  # Its index in its tile.
        ("local_id", INTEGER),
        ("is_core", "?"),
        ("core_row", "<i8"),  # The row of the nearest core point within eps.
        ("core_square", "<f8"),  # The squared distance to it, or infinity if there is none.
    ],
    align=True,
)


class Scratch:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # These have one array per chunk.
        self.initial_labels = ArrayFiles(folder, "initial_labels", np.dtype(np.int8))
        """For each row GROUND, LEFT_OUT, or NOISE if it is to be clustered."""
        self.kept = ArrayFiles(folder, "kept", POINT)
        self.sorted = ArrayFiles(folder, "sorted", POINT)
        """The kept points, sorted by tile."""
        self.order = ArrayFiles(folder, "order", INTEGER)
        """The row within the chunk of each sorted point."""
        self.valid = ColumnFiles(folder, "valid")
        """The points that are not left out, with all their fields."""
        self.distributed = ColumnFiles(folder, "distributed")
        """The same, sorted by tile. A point is repeated for each halo that it is in."""
        # These have one array per tile.
        self.results = ColumnFiles(folder, "result")
        """The row and the local cluster of each point, and what the outputs need."""
        self.fields = ColumnFiles(folder, "fields")
        """The height above ground of each point, and the fields of the result."""
        self.overlaps = ColumnFiles(folder, "overlap")
        """The clusters that the tile gives to the nearest points of its halo."""
        self.boundaries = ArrayFiles(folder, "boundary", POINT)
        self.clustered_boundaries = ArrayFiles(folder, "clustered-boundary", BOUNDARY_POINT)
        self.ids_in_tile = ArrayFiles(folder, "ids-in-tile", INTEGER)
        """The local cluster of each point, numbered within the tile."""
        self.local_ids = ArrayFiles(folder, "local_ids", INTEGER)
        """The local cluster of each point, numbered across all tiles."""
        # These have only one array.
        self.classes = ArrayFiles(folder, "classes", INTEGER)
        """The number of each label's class."""
        self.labels = ArrayFiles(folder, "labels", INTEGER)
        """The label of each local cluster. The last entries map negative labels to themselves."""
