"""The places where moving centres have been."""

from collections.abc import Callable
from functools import partial

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.step import Lines


class Trail:
    """Steps share one list of positions, so that a step's trail costs no memory of its own."""

    def __init__(self, start: Floats) -> None:
        self._positions = [start]

    @property
    def head(self) -> Floats:
        return self._positions[-1]

    def extend(self, positions: Floats) -> None:
        self._positions.append(positions)

    def so_far(self) -> Callable[[], Lines]:
        return partial(self._lines, len(self._positions))

    def _lines(self, length: int) -> Lines:
        positions = np.array(self._positions[:length])
        segments = np.stack([positions[:-1], positions[1:]], axis=2)
        ids = np.tile(np.arange(positions.shape[1], dtype=np.int32), length - 1)
        return Lines(segments.reshape(-1, 2, positions.shape[2]), ids)
