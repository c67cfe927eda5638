"""LAS stores a coordinate as a whole number of steps from an offset. This finds such a grid."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices
from workbench.core.work import Work

_LARGEST_STEP = 2**31 - 2
_USUAL_DECIMALS, _MOST_DECIMALS = 2, 15
_CHUNK = 1 << 15
_SAMPLE = 1000


class Grid(NamedTuple):
    scales: Floats
    offsets: Floats
    decimals: int | None = None
    """Set if coordinates are to be rounded to so many places when they are read."""


class Snapped(NamedTuple):
    grid: Grid
    steps: Indices
    """(3, N); meaningless where a coordinate is not finite."""
    is_exact: bool


def snap(xyz: Floats, preferred: Grid | None, work: Work) -> Snapped:
    """Use the preferred grid or the coarsest decimal one that holds the points, else the finest."""
    steps = np.empty((3, len(xyz)), np.int32)

    def error_on(grid: Grid, points: Floats) -> float:
        return max(work.spread(_snap_rows, len(points), _CHUNK, grid, points, steps), default=0.0)

    if preferred and error_on(preferred, xyz) == 0:
        return Snapped(preferred, steps, is_exact=True)
    finite = np.isfinite(xyz)
    columns = [c if kept.all() else c[kept] for c, kept in zip(xyz.T, finite.T, strict=True)]
    low, high = (np.array([f(c) if len(c) else 0 for c in columns]) for f in (np.min, np.max))
    middle = np.round(low / 2 + high / 2)
    known = xyz if finite.all() else np.where(finite, xyz, middle)
    reach = float(np.max([high - middle, middle - low]))
    finest = min(int(np.floor(np.log10(_LARGEST_STEP / max(reach, 1e-9)))), _MOST_DECIMALS)
    noise = 4 * float(np.spacing(np.abs([low, high]).max()))
    for decimals in range(min(_USUAL_DECIMALS, finest), finest + 1):
        grid = Grid(np.full(3, 10.0**-decimals), middle, decimals)
        is_promising = decimals == finest or error_on(grid, known[:_SAMPLE]) <= noise
        if is_promising and (error := error_on(grid, known)) <= noise:
            break
    return Snapped(grid, steps, is_exact=error == 0 and known is xyz)


def _snap_rows(grid: Grid, xyz: Floats, steps: Indices, start: int, stop: int) -> float:
    """Store the rows' steps, and return how far from its place a point will be when it is read."""
    exact = np.ascontiguousarray(xyz[start:stop].T)
    scales, offsets = grid.scales[:, None], grid.offsets[:, None]
    with np.errstate(all="ignore"):
        values = exact - offsets
        values /= scales
        steps[:, start:stop] = np.rint(values, out=values)
        np.multiply(steps[:, start:stop], scales, out=values)
        values += offsets
        if grid.decimals is not None:
            np.round(values, grid.decimals, out=values)
        values -= exact
    error = float(np.abs(values, out=values).max())
    return np.inf if np.isnan(error) else error
