"""The digital terrain model (DTM): planes through the lowest points of cells that are ground.

It is a digital elevation model (DEM) of the bare ground.
"""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys, Mask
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
    """For each minimum, the nearest minima that may be ground, padded with EMPTY."""
    cell: float
    tolerance: float


def heights_above(
    points: Points, cells: Voxels, model: TerrainModel, ground: Mask, work: Work
) -> tuple[Floats, Mask]:
    """The height of each point above the terrain model, and whether it is too far to be ground.

    The tolerance grows on slopes and where no plane fits well, as at a terrace edge.
    """
    heights, is_object = np.empty(len(points)), np.empty(len(points), np.bool_)

    def measure(start: int, stop: int) -> None:
        first, last = cells.holding(start, stop)
        _measure(model, ground, points.values, cells, heights, is_object, first, last)

    work.spread(measure, len(points), POINTS_PER_PASS // 4)
    return heights, is_object


def without_spikes(model: TerrainModel, ground: Mask, work: Work, leniency: float = 1.0) -> Mask:
    """Drops the minima that are far above the plane of their neighbours, as shrubs are.

    `leniency` scales what slopes and edges add to the tolerance.
    """
    ground = ground.copy()
    for _ in range(_SPIKE_ROUNDS):
        rows = np.flatnonzero(ground)
        ground[rows] = np.less_equal(*_misfits_of(rows, model, ground, leniency, work))
    return ground


def misfits(model: TerrainModel, ground: Mask, work: Work) -> Floats:
    """Each minimum's height above the plane of the other ground minima."""
    return _misfits_of(np.arange(len(ground)), model, ground, 1.0, work)[0]


def _misfits_of(
    rows: Keys, model: TerrainModel, ground: Mask, leniency: float, work: Work
) -> tuple[Floats, Floats]:
    heights, allowances = np.empty((2, len(rows)))
    arguments = model, ground, rows, leniency, heights, allowances
    work.spread(_leave_one_out, len(rows), POINTS_PER_PASS // 4, *arguments)
    return heights, allowances


@kernel
def _leave_one_out(
    model: TerrainModel,
    ground: Mask,
    rows: Keys,
    leniency: float,
    heights: Floats,
    allowances: Floats,
    start: int,
    stop: int,
) -> None:
    for number in span(start, stop):
        minimum = rows[number]
        plane = fit_plane(model, ground, minimum, model.nearby[minimum], minimum)
        heights[number] = -plane.elevation
        allowances[number] = _allowance(model, plane, 0.0, leniency)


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
        plane = fit_plane(model, ground, minimum, model.nearby[minimum], EMPTY)
        for member in span(cells.first[minimum], cells.first[minimum + 1]):
            row = cells.rows[member]
            x, y, z = _offset(values, row, model.minima, minimum)
            heights[row] = z - (plane.elevation + plane.slope_x * x + plane.slope_y * y)
            is_object[row] = abs(heights[row]) > _allowance(model, plane, z, 1.0)


class LocalPlane(NamedTuple):
    """A plane through ground minima. Its origin is the minimum for which it was fitted."""

    elevation: float
    slope_x: float
    slope_y: float
    slope: float
    residual: float
    """The weighted root mean square of the ground minima's heights above it."""
    top: float
    """The elevation of the highest of them."""


@inline
def _allowance(model: TerrainModel, plane: LocalPlane, z: float, leniency: float) -> float:
    """Slopes and edges explain a misfit only up to the highest ground nearby, unlike a shrub."""
    extra = _SLOPE_CELLS * model.cell * plane.slope + _RESIDUAL_FACTOR * plane.residual
    return model.tolerance + (leniency * extra if z < plane.top + model.tolerance / 2 else 0.0)


@inline
def fit_plane(
    model: TerrainModel, ground: Mask, minimum: int, nearby: Indices, without: int
) -> LocalPlane:
    """Least squares on the ground among `nearby`, weighted by inverse squared distance."""
    top = -np.inf
    total = x = y = z = xx = xy = yy = xz = yz = zz = 0.0
    for listed in nearby:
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
    return LocalPlane(
        z - slope_x * x - slope_y * y, slope_x, slope_y, np.sqrt(steepness), residual, top
    )


@inline
def _offset(xyz: Floats, row: int, origins: Floats, origin: int) -> tuple[float, float, float]:
    x, y, z = xyz[row, 0], xyz[row, 1], xyz[row, 2]
    return x - origins[origin, 0], y - origins[origin, 1], z - origins[origin, 2]
