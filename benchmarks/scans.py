"""The real scans that the races are run on."""

import math
from functools import cached_property
from pathlib import Path

import laspy
import numpy as np

import workbench as wb
from workbench.core.arrays import Floats


class Scans:
    """A folder with KITTI sweeps in `driving/` and LAZ tiles in `scans/`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def sweep_file(self) -> Path:
        return self._largest("driving/*.bin")

    @property
    def tile_file(self) -> Path:
        return self._largest("scans/*.laz")

    @cached_property
    def sweep(self) -> Floats:
        return wb.read(self.sweep_file).xyz

    @cached_property
    def tile(self) -> Floats:
        return wb.read(self.tile_file).xyz

    @cached_property
    def million(self) -> Floats:
        """The tile, and as much of a copy beside it as makes a million points."""
        beside = np.add(self.tile, [np.ptp(self.tile[:, 0]), 0, 0])
        return np.vstack([self.tile, beside])[:1_000_000]

    def write_survey(self, path: Path, points: int) -> int:
        """Write copies of the tile side by side, to at least so many points. Gives their count."""
        source = laspy.read(self.tile_file)
        copies = math.ceil(points / len(source))
        steps = [int(np.ptp(column)) + 1 for column in (source.X, source.Y)]
        with laspy.open(path, "w", header=source.header) as writer:
            for copy in range(copies):
                across, along = divmod(copy, math.ceil(math.sqrt(copies)))
                records = source.points.copy()
                records.X, records.Y = records.X + across * steps[0], records.Y + along * steps[1]
                writer.write_points(records)
        return copies * len(source)

    @staticmethod
    def needs_close_range(kind: type) -> bool:
        """Whether this algorithm or stage looks for things that a scan from the air cannot show."""
        return kind in (wb.Furniture, wb.RoomShell, wb.Stems, wb.ForestFloor)

    def _largest(self, pattern: str) -> Path:
        if files := list(self.folder.glob(pattern)):
            return max(files, key=lambda file: file.stat().st_size)
        raise wb.WorkbenchError(f"{self.folder} holds no {pattern}")
