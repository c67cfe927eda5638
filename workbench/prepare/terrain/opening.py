"""The progressive opening of SMRF (Pingel, Clarke and McBride, 2013).

An *opening* is the highest surface that a level disc can trace from below. It cuts off whatever is
narrower than the disc: a building all at once as the disc outgrows it, a hill little by little.
"""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Mask
from workbench.core.jit import inline, kernel
from workbench.core.work import Work
from workbench.prepare.terrain.tiles import Raster

_BUMP_RADIUS = 2


class Raised(NamedTuple):
    cells: Mask
    """That some disc lowered by more than its radius allows."""
    bumps: Mask
    """That one of the smallest discs did."""


def find_raised(levels: Raster, radius: int, rise_per_cell: float, work: Work) -> Raised:
    """Empty cells, which are infinite, are passed over rather than filled with a guess."""
    scratch = np.full((2, *levels.shape), -np.inf, np.float32)
    # A disc centred in a gap would find room under any roof that borders the gap.
    depths, before = -levels, levels
    in_gaps = _dilated(depths, range(1, 2), scratch) == -np.inf
    raised = bumps = np.zeros(levels.shape, np.bool_)
    for size in range(1, radius + 1):
        work.check()
        depths = _dilated(depths, range(size, size + 1), scratch)
        eroded = -depths
        np.copyto(eroded, -np.inf, where=in_gaps)
        opened = _dilated(eroded, range(1, size + 1), scratch)
        with np.errstate(invalid="ignore"):
            raised = raised | (before - opened > size * rise_per_cell)
        before, bumps = opened, raised if size <= _BUMP_RADIUS else bumps
    return Raised(raised, bumps)


def _dilated(raster: Raster, steps: range, scratch: Raster) -> Raster:
    """Odd steps spread to four neighbours and even ones to eight, which makes an octagon."""
    scratch[steps.start % 2, 1:-1, 1:-1] = raster[1:-1, 1:-1]
    _dilate(scratch, steps.start, steps.stop)
    return np.array(scratch[steps.stop % 2])


@kernel
def _dilate(pair: Raster, first: int, last: int) -> None:
    """Each step reads one of the pair and writes the other, apart from its outermost cells."""
    for step in range(first, last):
        source, target = pair[step % 2], pair[1 - step % 2]
        for i in range(1, len(source) - 1):
            above, row, below, result = source[i - 1], source[i], source[i + 1], target[i]
            if step % 2:
                for j in range(len(row) - 2):
                    result[j + 1] = _most(_most_of_three(row, j), above[j + 1], below[j + 1])
            else:
                for j in range(len(row) - 2):
                    result[j + 1] = _most(
                        _most_of_three(above, j), _most_of_three(row, j), _most_of_three(below, j)
                    )


@inline
def _most_of_three(row: Raster, start: int) -> float:
    return _most(row[start], row[start + 1], row[start + 2])


@inline
def _most(first: float, second: float, third: float) -> float:
    """Unlike `max`, which minds NaNs, this is one instruction a comparison."""
    most = first if first > second else second
    return most if most > third else third
