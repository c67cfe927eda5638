"""The ground's surface: at each floor, a plane through the nearest floors that are ground."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.jit import inline, kernel
from workbench.core.work import Work
from workbench.prepare.terrain.tiles import EMPTY
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import Points
from workbench.spatial.voxels import Voxels

_STIFFNESS = 0.02
"""Keeps a plane level in a direction in which its floors spread little for their distance."""
_SLOPE_CELLS = 0.75
_MISFITS = 1.5


class Surface(NamedTuple):
    floors: Floats
    nearby: Indices
    """For each floor, the rows of the nearest that are ground or spikes, and then EMPTY."""
    cell: float
    tolerance: float


def measure_heights(
    points: Points, cells: Voxels, surface: Surface, ground: Mask, work: Work
) -> tuple[Floats, Mask]:
    """Each point's height above the surface, and whether it is too far from it to be ground.

    A floor that stands too far above the plane of its neighbours, such as a shrub's, is no part of
    the surface. "Too far" is further on slopes and where no plane fits, as at a terrace's edge.
    """
    is_smooth = ground.copy()
    work.spread(_drop_spikes, len(ground), POINTS_PER_PASS, surface, ground, is_smooth)
    heights, is_off = np.empty(len(points)), np.empty(len(points), np.bool_)

    def measure(start: int, stop: int) -> None:
        first, last = cells.holding(start, stop)
        _measure(surface, is_smooth, points.values, cells, heights, is_off, first, last)

    work.spread(measure, len(points), POINTS_PER_PASS // 4)
    return heights, is_off


@kernel
def _drop_spikes(surface: Surface, ground: Mask, is_smooth: Mask, start: int, stop: int) -> None:
    for floor in span(start, stop):
        if ground[floor]:
            level, _, _, allowance = _fit_plane(surface, ground, floor, floor)
            is_smooth[floor] = -level <= allowance


@kernel
def _measure(
    surface: Surface,
    ground: Mask,
    values: Floats,
    cells: Voxels,
    heights: Floats,
    is_off: Mask,
    first: int,
    last: int,
) -> None:
    for floor in span(first, last):
        level, slope_x, slope_y, allowance = _fit_plane(surface, ground, floor, EMPTY)
        for member in span(cells.first[floor], cells.first[floor + 1]):
            row = cells.rows[member]
            x, y, z = _offset(values, row, surface.floors, floor)
            heights[row] = z - (level + slope_x * x + slope_y * y)
            is_off[row] = abs(heights[row]) > allowance


@inline
def _fit_plane(
    surface: Surface, ground: Mask, floor: int, without: int
) -> tuple[float, float, float, float]:
    """By weighted least squares: its level above the floor, two slopes, and the allowance."""
    total = x = y = z = xx = xy = yy = xz = yz = zz = 0.0
    for listed in surface.nearby[floor]:
        other = floor if listed == EMPTY else listed
        dx, dy, dz = _offset(surface.floors, other, surface.floors, floor)
        # The others count for next to nothing, which still gives a plane if there are no more.
        weight = 1.0 if listed != EMPTY and listed != without and ground[other] else 1e-12
        weight /= dx * dx + dy * dy + (surface.cell / 2) ** 2
        total, x, y, z = total + weight, x + weight * dx, y + weight * dy, z + weight * dz
        xx, xy, yy = xx + weight * dx * dx, xy + weight * dx * dy, yy + weight * dy * dy
        xz, yz, zz = xz + weight * dx * dz, yz + weight * dy * dz, zz + weight * dz * dz
    x, y, z = x / total, y / total, z / total
    stiffness = _STIFFNESS * (surface.cell**2 + x * x + y * y)
    xx, xy, yy = xx / total - x * x + stiffness, xy / total - x * y, yy / total - y * y + stiffness
    xz, yz, zz = xz / total - x * z, yz / total - y * z, zz / total - z * z
    slope_y = (yz - xy / xx * xz) / (yy - xy / xx * xy)
    slope_x = (xz - xy * slope_y) / xx
    steepness = slope_x**2 + slope_y**2
    misfit = np.sqrt(max(zz - slope_x * xz - slope_y * yz - stiffness * steepness, 0.0))
    allowance = surface.tolerance + _SLOPE_CELLS * surface.cell * np.sqrt(steepness)
    return z - slope_x * x - slope_y * y, slope_x, slope_y, allowance + _MISFITS * misfit


@inline
def _offset(xyz: Floats, row: int, origins: Floats, origin: int) -> tuple[float, float, float]:
    x, y, z = xyz[row, 0], xyz[row, 1], xyz[row, 2]
    return x - origins[origin, 0], y - origins[origin, 1], z - origins[origin, 2]
