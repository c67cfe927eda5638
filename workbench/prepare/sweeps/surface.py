"""Chooses the floors that are ground, and spans a surface through them."""

import numpy as np

from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.jit import inline, kernel
from workbench.core.work import Work
from workbench.prepare.sweeps.floors import MARGIN, Floors, Raster
from workbench.spatial.union_find import find_root, join

# In cells: more than a car's reflection covers, and more than the roofs of a row of cars do.
_WIDE, _VAST = 16, 128
# A patch that could be roofs may rise above the vast ones by only this share of the steepest slope.
_GENTLE = 0.4
# A lone floor may lie above the surface by this share of what the steepest slope would allow.
_UNSEEN_RISE = 0.15


def ground_surface(
    raster: Raster, floors: Floors, slope: float, tolerance: float, work: Work
) -> Floats:
    """The z of the ground at the centre of each cell.

    Wide, smooth patches of open floor are ground unless they stand above another such patch more
    steeply than `slope`. No reflection from under the road forms one, so none drags the rest down.
    """
    cells, levels, is_open = floors
    rise = slope * raster.cell
    sizes = _patch_sizes(raster, floors, rise)

    def cones(levels: Floats, chosen: Mask, rise: float) -> Floats:
        work.check()
        return _cones(raster, cells, levels, chosen, rise)

    wide, vast = (sizes >= min(least, sizes.max()) for least in (_WIDE, _VAST))
    ceiling = cones(levels, wide, rise)
    sure = wide & (levels <= ceiling + tolerance)
    if (sure & vast).any():
        sure &= vast | (levels <= cones(levels, sure & vast, _GENTLE * rise) + tolerance)
    bottom = -cones(-levels, sure, rise)
    expected = _span(raster, cells[sure], levels[sure], work).take(cells)
    leeway = tolerance / 2 + _UNSEEN_RISE * np.maximum(ceiling - expected, 0)
    # The foot of an object shows only that the ground is no higher.
    fits = (levels <= expected + is_open * leeway) & (levels >= bottom - tolerance / 2)
    return _span(raster, cells[sure | fits], levels[sure | fits], work)


@kernel
def _patch_sizes(raster: Raster, floors: Floors, rise: float) -> Indices:
    """For each floor, the open floors that it is linked to by steps of at most `rise`.

    A step may skip a cell, as between two beams, but is allowed no more for it: bushes and bonnets
    would then join the ground.
    """
    cells, levels, is_open = floors
    parent, sizes = np.empty(len(cells), np.int32), np.empty(len(cells), np.int32)
    cursors = np.zeros(MARGIN + 1, np.int32)
    for floor in range(len(cells)):
        parent[floor], sizes[floor] = floor, 0
        for rows_back in range(len(cursors) if is_open[floor] else 0):
            middle = cells[floor] - rows_back * raster.columns
            while cells[cursors[rows_back]] < middle - MARGIN:
                cursors[rows_back] += 1
            other = cursors[rows_back]
            while other < floor and cells[other] <= middle + MARGIN:
                if is_open[other] and abs(levels[other] - levels[floor]) <= rise:
                    join(parent, floor, other)
                other += 1
    for floor in range(len(cells)):
        sizes[find_root(parent, floor)] += is_open[floor]
    for floor in range(len(cells)):
        sizes[floor] = sizes[find_root(parent, floor)]
    return sizes


def _cones(raster: Raster, cells: Indices, levels: Floats, chosen: Mask, rise: float) -> Floats:
    """At each cell, the lowest level that climbing by `rise` a cell from a chosen one reaches."""
    reached = np.full((raster.rows, raster.columns), np.inf)
    reached.put(cells[chosen], levels[chosen])
    _climb(reached, rise)
    return reached.take(cells)


@kernel
def _climb(levels: Floats, rise: float) -> None:
    """A chamfer distance transform: one pass forwards, and its mirror image."""
    rows, columns = levels.shape
    for way in (1, -1):
        for count in range(1, rows):
            row = count if way > 0 else rows - 1 - count
            ours, before = levels[row], levels[row - way]
            for column in range(columns - 2):
                corner = min(before[column], before[column + 2]) + rise * 2**0.5
                ours[column + 1] = min(ours[column + 1], before[column + 1] + rise, corner)
            level = np.inf
            for step in range(columns):
                column = step if way > 0 else columns - 1 - step
                level = ours[column] = min(ours[column], level + rise)


def _span(raster: Raster, cells: Indices, levels: Floats, work: Work) -> Floats:
    """Push-pull interpolation: an empty cell takes its level from a raster half as fine."""
    rows, columns = np.divmod(cells, raster.columns)
    surface = np.full((2, 2), levels[0])
    for halvings in reversed(range(max(raster.rows, raster.columns).bit_length())):
        work.check()
        coarser = surface
        surface = np.empty(((raster.rows >> halvings) + 2, (raster.columns >> halvings) + 2))
        _refine(coarser, surface, rows, columns, levels, halvings)
    return surface[: raster.rows, : raster.columns].copy()


@kernel
def _refine(
    coarser: Floats, finer: Floats, rows: Indices, columns: Indices, levels: Floats, halvings: int
) -> None:
    width = finer.shape[1]
    blend = np.empty(coarser.shape[1])
    for row in range(len(finer)):
        near, far = coarser[row >> 1], coarser[_beside(row, len(coarser))]
        for column in range(len(blend)):
            blend[column] = near[column] + 0.25 * (far[column] - near[column])
        for column in range(width):
            level = blend[column >> 1]
            finer[row, column] = level + 0.25 * (blend[_beside(column, len(blend))] - level)
    counts = np.zeros(finer.shape, np.int32)
    for i in range(len(levels)):
        row, column = rows[i] >> halvings, columns[i] >> halvings
        counts[row, column] += 1
        finer[row, column] += (levels[i] - finer[row, column]) / counts[row, column]


@inline
def _beside(fine: int, coarse_count: int) -> int:
    """The second nearest coarse cell to a fine one."""
    return min(max((fine >> 1) + 2 * (fine & 1) - 1, 0), coarse_count - 1)
