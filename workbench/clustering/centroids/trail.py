"""The places where moving centres have been."""

from collections.abc import Callable
from functools import partial

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.step import Lines

_MOST_PLACES = 1 << 18


class Trail:
    """Steps share one list of positions, so that a step's trail costs no memory of its own.

    Long trails of very many centres drop every other bend, which keeps them small enough to draw.
    """

    def __init__(self, start: Floats) -> None:
        self._positions = [start]

    @property
    def head(self) -> Floats:
        return self._positions[-1]

    def extend(self, positions: Floats) -> None:
        if len(self._positions) * len(positions) > _MOST_PLACES:
            self._positions = self._positions[::2]
        self._positions.append(positions)

    def so_far(self) -> Callable[[], Lines]:
        return partial(_lines, self._positions, len(self._positions))


def _lines(history: list[Floats], length: int) -> Lines:
    positions = np.array(history[:length])
    segments = np.stack([positions[:-1], positions[1:]], axis=2)
    ids = np.tile(np.arange(positions.shape[1], dtype=np.int32), length - 1)
    return Lines(segments.reshape(-1, 2, positions.shape[2]), ids)
