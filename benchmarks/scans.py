"""The real scans that the races are run on."""

from functools import cached_property
from pathlib import Path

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

    def _largest(self, pattern: str) -> Path:
        if files := list(self.folder.glob(pattern)):
            return max(files, key=lambda file: file.stat().st_size)
        raise wb.WorkbenchError(f"{self.folder} holds no {pattern}")
