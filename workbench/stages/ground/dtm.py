"""The digital terrain model (DTM): planes through the lowest points of cells that are ground.

It is a digital elevation model (DEM) of the bare ground.
"""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.jit import inline, kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import Points
from workbench.spatial.voxels import Voxels, group_by_voxel

EMPTY = -1
NEIGHBORS = 9
"""Each plane is fitted to this many minima. On open ground, they are a cell and those around it."""


class CellMinima(NamedTuple):
    """The lowest point of each occupied cell of a sparse horizontal grid of any extent."""

    cells: Voxels
    points: Points


def find_cell_minima(points: Points, cell: float, work: Work) -> CellMinima:
    def find() -> CellMinima:
        cells = group_by_voxel(points, (cell, cell, np.inf), work)
        return CellMinima(cells, Points(_lowest_of_each(points, cells, work), work))

    return points.remember("minima", find, cell)


def _lowest_of_each(points: Points, cells: Voxels, work: Work) -> Floats:
    lowest = np.empty((len(cells.first) - 1, 3))

    def choose(start: int, stop: int) -> None:
        _choose_lowest(points.values, cells, lowest, *cells.holding(start, stop))

    work.spread(choose, len(points), POINTS_PER_PASS)
    return lowest


@kernel
def _choose_lowest(values: Floats, cells: Voxels, lowest: Floats, first: int, last: int) -> None:
    """Ties are broken by position, so the order of the points does not change the result."""
    for cell in span(first, last):
        best = np.inf, np.inf, np.inf
        for member in span(cells.first[cell], cells.first[cell + 1]):
            row = cells.rows[member]
            if (values[row, 2], values[row, 0], values[row, 1]) < best:
                best = values[row, 2], values[row, 0], values[row, 1]
        lowest[cell, 2], lowest[cell, 0], lowest[cell, 1] = best


_REGULARIZATION = 0.02
"""Keeps a fitted plane horizontal in a direction in which its points have little spread."""
_SLOPE_CELLS = 0.75
_RESIDUAL_FACTOR = 1.25
_SPIKE_ROUNDS = 2


class TerrainModel(NamedTuple):
    """The DTM: at each cell minimum, a plane through the nearest minima that are ground."""

    minima: Floats
    nearby: Indices
    """For each minimum, the indices of the nearest ground minima and spikes, padded with EMPTY."""
    cell: float
    tolerance: float


def heights_above(
    points: Points, cells: Voxels, model: TerrainModel, ground: Mask, work: Work
) -> tuple[Floats, Mask]:
    """The height of each point above the terrain model, and whether it is too far to be ground.

    A spike is a minimum far above the plane of its neighbours, such as a shrub, and is not part of
    the model. The tolerance grows on slopes and where no plane fits well, as at a terrace edge.
    """
    for _ in range(_SPIKE_ROUNDS):
        ground = ground & np.less_equal(*misfits(model, ground, work))
    heights, is_object = np.empty(len(points)), np.empty(len(points), np.bool_)

    def measure(start: int, stop: int) -> None:
        first, last = cells.holding(start, stop)
        _measure(model, ground, points.values, cells, heights, is_object, first, last)

    work.spread(measure, len(points), POINTS_PER_PASS // 4)
    return heights, is_object


def misfits(model: TerrainModel, ground: Mask, work: Work) -> tuple[Floats, Floats]:
    """Each minimum's height above the plane of the other ground minima, and its tolerance."""
    heights, allowances = np.empty((2, len(ground)))
    work.spread(
        _leave_one_out, len(ground), POINTS_PER_PASS // 4, model, ground, heights, allowances
    )
    return heights, allowances


@kernel
def _leave_one_out(
    model: TerrainModel, ground: Mask, heights: Floats, allowances: Floats, start: int, stop: int
) -> None:
    for minimum in span(start, stop):
        elevation, _, _, allowance, top = _fit_plane(model, ground, minimum, minimum)
        heights[minimum] = -elevation
        allowances[minimum] = _allowance_at(model, allowance, top, 0.0)


@kernel
def _measure(
    model: TerrainModel,
    ground: Mask,
    values: Floats,
    cells: Voxels,
    heights: Floats,
    is_object: Mask,
    first: int,
    last: int,
) -> None:
    for minimum in span(first, last):
        elevation, slope_x, slope_y, allowance, top = _fit_plane(model, ground, minimum, EMPTY)
        for member in span(cells.first[minimum], cells.first[minimum + 1]):
            row = cells.rows[member]
            x, y, z = _offset(values, row, model.minima, minimum)
            heights[row] = z - (elevation + slope_x * x + slope_y * y)
            is_object[row] = abs(heights[row]) > _allowance_at(model, allowance, top, z)


@inline
def _allowance_at(model: TerrainModel, allowance: float, top: float, z: float) -> float:
    """Slopes and edges explain a misfit only up to the highest ground nearby, unlike a shrub."""
    return allowance if z < top + model.tolerance / 2 else model.tolerance


@inline
def _fit_plane(
    model: TerrainModel, ground: Mask, minimum: int, without: int
) -> tuple[float, float, float, float, float]:
    """Weighted least squares, with the minimum as the origin.

    Gives the plane's height and two slopes, the tolerance, and the height of the highest ground.
    """
    top = -np.inf
    total = x = y = z = xx = xy = yy = xz = yz = zz = 0.0
    for listed in model.nearby[minimum]:
        other = minimum if listed == EMPTY else listed
        dx, dy, dz = _offset(model.minima, other, model.minima, minimum)
        # The other points get a tiny weight, so that there is a plane even with no ground nearby.
        weight = 1.0 if listed != EMPTY and listed != without and ground[other] else 1e-12
        top = max(top, dz) if weight == 1 else top
        weight /= dx * dx + dy * dy + (model.cell / 2) ** 2
        total, x, y, z = total + weight, x + weight * dx, y + weight * dy, z + weight * dz
        xx, xy, yy = xx + weight * dx * dx, xy + weight * dx * dy, yy + weight * dy * dy
        xz, yz, zz = xz + weight * dx * dz, yz + weight * dy * dz, zz + weight * dz * dz
    x, y, z = x / total, y / total, z / total
    ridge = _REGULARIZATION * (model.cell**2 + x * x + y * y)
    xx, xy, yy = xx / total - x * x + ridge, xy / total - x * y, yy / total - y * y + ridge
    xz, yz, zz = xz / total - x * z, yz / total - y * z, zz / total - z * z
    slope_y = (yz - xy / xx * xz) / (yy - xy / xx * xy)
    slope_x = (xz - xy * slope_y) / xx
    steepness = slope_x**2 + slope_y**2
    residual = np.sqrt(max(zz - slope_x * xz - slope_y * yz - ridge * steepness, 0.0))
    allowance = model.tolerance + _SLOPE_CELLS * model.cell * np.sqrt(steepness)
    allowance += _RESIDUAL_FACTOR * residual
    return z - slope_x * x - slope_y * y, slope_x, slope_y, allowance, top


@inline
def _offset(xyz: Floats, row: int, origins: Floats, origin: int) -> tuple[float, float, float]:
    x, y, z = xyz[row, 0], xyz[row, 1], xyz[row, 2]
    return x - origins[origin, 0], y - origins[origin, 1], z - origins[origin, 2]
