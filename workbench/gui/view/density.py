"""Estimates how far apart points lie, overall and from place to place."""

from math import pi, sqrt

import numpy as np

from workbench.core.arrays import AnyArray

GRADES = 32
_DENSEST, _SPARSEST = 0.2, 1.15
"""The first and the last grade, with equal ratios between them; as in points.vert."""
_CELLS = 64
"""Along each side of the cube from -1 to 1."""
_USUAL = 0.65
"""The quantile that counts as usual: above the median, so that thinner surfaces close up too."""


def usual_spacing(sample: AnyArray, total: int) -> float:
    """The spacing of `total` points on surfaces, judged from a fair sample of them."""
    neighbors = min(6, len(sample) - 1)
    if neighbors < 1:
        return 1.0
    columns = np.ascontiguousarray(sample.T)
    squares = (np.square(columns - probe[:, None]).sum(axis=0) for probe in sample[:200])
    reach_squared = np.array([np.partition(each, neighbors)[neighbors] for each in squares])
    if not reach_squared.any():
        return 1.0
    area = pi * float(np.quantile(reach_squared[reach_squared > 0], _USUAL)) / neighbors
    return min(sqrt(area * len(sample) / total), 1.0)


class SpacingMap:
    """The spacing around any position, as one of `GRADES` multiples of the usual one.

    A scanner's points are a hundred times denser at its foot than further out. The map is smooth
    and bounded, so that neighbours get the same size and a lone point does not become a boulder.
    """

    def __init__(self, sample: AnyArray) -> None:
        cells = _cells(sample)
        counts = np.bincount(cells, minlength=_CELLS**3).astype(np.float32)
        for stride in (1, _CELLS, _CELLS**2):
            counts = 2 * counts + np.roll(counts, stride) + np.roll(counts, -stride)
        usual = np.quantile(counts[cells], 1 - _USUAL) if len(sample) else 1
        multiples = np.sqrt(usual / counts.clip(min=1)).clip(_DENSEST, _SPARSEST)
        grades = np.log(multiples / _DENSEST) / np.log(_SPARSEST / _DENSEST) * (GRADES - 1)
        self._grades = grades.round().astype(np.uint8)

    def grades_at(self, positions: AnyArray) -> AnyArray:
        return np.asarray(self._grades.take(_cells(positions)))


def _cells(positions: AnyArray) -> AnyArray:
    """Positions beyond the cube go to a shell of cells around it."""
    steps = (positions * (_CELLS / 2 - 3) + _CELLS / 2).clip(1, _CELLS - 2).astype(np.int32)
    return np.asarray((steps[:, 0] * _CELLS + steps[:, 1]) * _CELLS + steps[:, 2])
