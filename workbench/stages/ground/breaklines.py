"""Recovers the ground along break lines: ridges, terrace edges and the faces of cliffs.

A plane that is fitted across a break line passes below it, but the plane of one side does not.
"""

import numpy as np

from workbench.core.arrays import Indices, Keys, Mask
from workbench.core.jit import inline, kernel
from workbench.core.work import Work
from workbench.stages.ground.dtm import EMPTY, NEIGHBORS, TerrainModel, fit_plane
from workbench.stages.ground.smrf import RasterBlock, spiral

_ROUNDS = 8
_SEARCH_CELLS = 5
_GAP_STEPS = len(spiral(3)) - 2
"""The last step of the search that is within three cells. Some ground must be that near."""
_MAX_RISE_TOLERANCES = 4
_AROUND = 16
_SIDES = tuple((x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y)
_MIN_ON_ONE_SIDE = 5
_SLOPE_CELLS = 0.3
_ADJACENT = 4
_MAX_RESIDUALS = 5
_CELLS_PER_PASS = 1 << 14


def extend_ground(
    block: RasterBlock, model: TerrainModel, ground: Mask, is_allowed: Mask, work: Work
) -> Mask:
    """Adds the allowed minima that continue the ground on one side, or lie on a cliff face.

    A round tests them all against the same ground, so their order does not matter.
    """
    grid = np.pad(block.grid, _SEARCH_CELLS, constant_values=EMPTY)
    steps = spiral(_SEARCH_CELLS)[1:] @ (grid.shape[1], 1)
    grid, ground = grid.ravel(), ground.copy()
    is_candidate = block.per_cell(is_allowed & ~ground)
    due = candidates = np.flatnonzero(np.pad(is_candidate, _SEARCH_CELLS))
    for _ in range(_ROUNDS):
        if len(due) == 0:
            break
        found = np.empty(len(due), np.bool_)
        work.spread(_test_cells, len(due), _CELLS_PER_PASS, model, ground, grid, due, steps, found)
        ground[grid[due[found]]] = True
        # Only the cells that have new ground within reach can get another answer.
        is_near = np.zeros(len(grid), np.bool_)
        is_near[due[found, None] + steps] = True
        due = candidates[is_near[candidates]]
        due = due[~ground[grid[due]]]
    return ground


@kernel
def _test_cells(
    model: TerrainModel,
    ground: Mask,
    grid: Indices,
    cells: Keys,
    steps: Keys,
    found: Mask,
    start: int,
    stop: int,
) -> None:
    around, side = np.empty(_AROUND, np.int32), np.empty(_AROUND, np.int32)
    for number in range(start, stop):
        cell, count = cells[number], 0
        for tried, step in enumerate(steps):
            around[count] = other = grid[cell + step]
            count += (other != EMPTY) & ground[other]
            if count == _AROUND or (tried == _GAP_STEPS and count == 0):
                break
        found[number] = count >= _MIN_ON_ONE_SIDE and _is_ground(
            model, ground, grid[cell], around[:count], side
        )


@inline
def _is_ground(
    model: TerrainModel, ground: Mask, minimum: int, around: Indices, side: Indices
) -> bool:
    """`around` has the nearest ground minima first, and `side` is scratch space."""
    xyz, tolerance, top = model.minima, model.tolerance, -np.inf
    for other in around:
        top = max(top, xyz[other, 2] - xyz[minimum, 2])
    if top < -_MAX_RISE_TOLERANCES * tolerance:
        return False
    across = fit_plane(model, ground, minimum, around[:NEIGHBORS], EMPTY)
    # Below the plane there are only low outliers, and far above a plane that fits, only objects.
    highest = tolerance + _SLOPE_CELLS * model.cell * across.slope
    if not 0 <= -across.elevation < highest + _MAX_RESIDUALS * across.residual:
        return False
    # On a cliff face no plane fits, and adjacent ground is clearly higher.
    if across.residual > tolerance:
        for other in around[:_ADJACENT]:
            if xyz[other, 2] > xyz[minimum, 2] + tolerance:
                return True
    for x, y in _SIDES:
        count = 0
        for other in around:
            dx, dy = xyz[other, 0] - xyz[minimum, 0], xyz[other, 1] - xyz[minimum, 1]
            side[count] = other
            count += x * dx + y * dy > 0
        if count >= _MIN_ON_ONE_SIDE:
            plane = fit_plane(model, ground, minimum, side[:count], EMPTY)
            # With the whole tolerance, the ground would climb into undergrowth round by round.
            limit = tolerance / 2 + _SLOPE_CELLS * model.cell * plane.slope
            if plane.residual <= min(across.residual, limit + plane.elevation):
                return True
    return False
