"""The scratch files through which the passes hand on their arrays."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.formats.common.failures import failures_of
from workbench.formats.common.fields import DType
from workbench.formats.common.records import load_records
from workbench.formats.common.saving import replacing

POINT = np.dtype([("xyz", "<f8", 3), ("row", "<i8")])
"""A position, and its row in the whole survey."""
INTEGER = np.dtype("<i4")


class Shelf(NamedTuple):
    """A numbered array of one type for each part, or for each tile."""

    folder: Path
    name: str
    dtype: DType

    def save(self, number: int, values: AnyArray) -> None:
        """Whole or not at all, since a worker that was given up for lost may still be writing."""
        with failures_of("write in", self.folder.parent), replacing(self._path(number)) as file:
            file.write(np.ascontiguousarray(values, self.dtype).view(np.uint8).data)

    def load(self, number: int, start: int = 0, stop: int | None = None) -> AnyArray:
        path = self._path(number)
        with failures_of("read", path):
            stop = path.stat().st_size // self.dtype.itemsize if stop is None else stop
            return load_records(path, 0, self.dtype, start, stop)

    def mapped(self, number: int) -> AnyArray:
        """For looking up a few entries of a large array."""
        return np.asarray(np.memmap(self._path(number), self.dtype, "r"))

    def discard(self, number: int) -> None:
        self._path(number).unlink(missing_ok=True)

    def _path(self, number: int) -> Path:
        return self.folder / f"{self.name}-{number}"


RIM_POINT = np.dtype(
    [
        *POINT.descr,
        ("place", INTEGER),  # In its tile.
        ("piece", INTEGER),
        ("is_core", "?"),
        ("anchor_row", "<i8"),  # Of the nearest core point in reach.
        ("anchor_square", "<f8"),  # The squared distance to that; infinite if there is none.
    ],
    align=True,
)


class Store:
    """A *piece* is as much of a cluster as hangs together within one tile."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # By part:
        self.fates = Shelf(folder, "fates", np.dtype(np.int8))
        """For each row GROUND, LEFT_OUT, or NOISE if it is to be clustered."""
        self.kept = Shelf(folder, "kept", POINT)
        self.sorted = Shelf(folder, "sorted", POINT)
        """The kept points, tile after tile."""
        self.order = Shelf(folder, "order", INTEGER)
        """The row within the part of each sorted point."""
        # By tile:
        self.rims = Shelf(folder, "rim", POINT)
        """The points that another tile may reach."""
        self.clustered_rims = Shelf(folder, "clustered-rim", RIM_POINT)
        self.own_pieces = Shelf(folder, "own-pieces", INTEGER)
        """For each point, counted within the tile."""
        self.pieces = Shelf(folder, "pieces", INTEGER)
        """For each point, counted over all tiles."""
        # Just one:
        self.labels = Shelf(folder, "labels", INTEGER)
        """For each piece, and last NOISE, which so is its own label."""
