"""The way back from the order of an index to that of its input."""

import numpy as np

from workbench.core.arrays import ArrayT, Indices
from workbench.core.work import Work
from workbench.spatial.ordering import POINTS_PER_PASS


def in_input_order(rows: Indices, values: ArrayT, work: Work) -> ArrayT:
    reordered = np.empty_like(values)

    def place(start: int, stop: int) -> None:
        reordered[rows[start:stop]] = values[start:stop]

    work.spread(place, len(values), POINTS_PER_PASS)
    return reordered
