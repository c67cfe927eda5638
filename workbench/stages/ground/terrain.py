"""Finds the ground in a scan from the air."""

from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field

from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.errors import WorkbenchError
from workbench.core.jit import inline, kernel
from workbench.core.parameters import Length, parameter
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import Points
from workbench.spatial.voxels import Voxels, group_by_voxel
from workbench.stages.ground.smrf import (
    EMPTY,
    NEIGHBORS,
    RasterBlock,
    SlopeLimits,
    Tiling,
    extend_ground,
    find_nearby_ground,
    find_pits,
    find_raised,
)
from workbench.stages.selection import HEIGHT, Selection, StageResult
from workbench.stages.stage import Preparation

_USUAL_CELLS_ACROSS = 60
_MOST_CELLS_ACROSS = 256
_SPACINGS_PER_CELL = 0.7
_PIT_TOLERANCES = 10


class TerrainGround(Preparation):
    """SMRF's progressive opening of the lowest points, mended where that is known to fail.

    Low outliers are set aside before it. After it, the ridges, banks and terrace edges that it cut
    off are won back, since one can walk onto them. The ground is then the points near the local
    planes through what remains.
    """

    slot = "ground"
    method = "terrain"
    title = "Terrain"
    advice = "Finds the ground under buildings and trees in a scan from the air."
    derives = (HEIGHT,)

    max_width: Length = parameter(
        60.0, "Buildings up to this wide are told from the ground", title="Widest building"
    )
    tolerance: Length = parameter(
        0.3, "Greatest distance of a ground point from smooth, level ground"
    )
    slope: Annotated[float, Field(gt=0, le=10)] = parameter(
        0.15,
        "Height over half its width at which something stands out from the ground",
        slider=(0.02, 1),
    )
    cell: Length | None = parameter(
        None, "Side of the squares whose lowest points are tried as ground", advanced=True
    )

    def resolved(self, selection: Selection, work: Work) -> Self:
        if self.cell is not None:
            return self
        finest = rounded(self.max_width / _USUAL_CELLS_ACROSS, 2)
        cell = _SPACINGS_PER_CELL * spacing_on_map(selection.points.levelled(work), finest, work)
        return self.replace(cell=max(finest, rounded(cell, 2)))

    def apply(self, selection: Selection, work: Work) -> StageResult:
        cell = self.cell
        assert cell is not None
        if self.max_width > _MOST_CELLS_ACROSS * cell:
            raise WorkbenchError(
                f"the widest building may span {_MOST_CELLS_ACROSS} cells at most; "
                "raise the terrain's cell or lower its max_width"
            )
        floors = find_floors(selection.points.levelled(work), cell, work)
        radius = max(round(self.max_width / cell / 2), 1)
        tiling = Tiling(floors.points, cell, 2 * radius, work)
        ground = np.empty(len(floors.points), np.bool_)
        nearby = np.empty((len(ground), NEIGHBORS), np.int32)

        def judge_tile(number: int, _: int) -> None:
            tile = tiling[number]
            found = self._ground_of(tile, cell, radius, work)
            ground[tile.rows[: tile.own_count]] = found[: tile.own_count]
            find_nearby_ground(tile, found, 2 * radius, nearby, work)

        work.spread(judge_tile, len(tiling), 1)
        surface = TerrainModel(floors.points.values, nearby, cell, self.tolerance)
        heights, is_off = measure_heights(
            selection.points.levelled(work), floors.cells, surface, ground, work
        )
        return StageResult(is_off, are_ground=True, derived={HEIGHT: heights})

    def _ground_of(self, tile: RasterBlock, cell: float, radius: int, work: Work) -> Mask:
        levels = tile.levels()
        pits = find_pits(levels, max(radius // 3, 4), _PIT_TOLERANCES * self.tolerance)
        levels[pits] = np.inf
        raised, bumps = find_raised(levels, radius, self.slope * cell, work)
        # The foot of a bank bends up more than the ground elsewhere. So does a shrub, a bump.
        bends = np.where(tile.of_floors(bumps & ~pits), self.slope, 2 * self.slope)
        gait = SlopeLimits(cell, self.tolerance / 3, bends, tile.of_floors(pits))
        return extend_ground(tile, tile.of_floors(~raised & ~pits), gait, work)


_ENOUGH_TO_COUNT = 8


class CellMinima(NamedTuple):
    cells: Voxels
    points: Points
    """One for each of those cells."""


def find_floors(points: Points, cell: float, work: Work) -> CellMinima:
    def find() -> CellMinima:
        cells = group_by_voxel(points, (cell, cell, np.inf), work)
        return CellMinima(cells, Points(_lowest_of_each(points, cells, work), work))

    return points.remember("floors", find, cell)


def _lowest_of_each(points: Points, cells: Voxels, work: Work) -> Floats:
    lowest = np.empty((len(cells.first) - 1, 3))

    def choose(start: int, stop: int) -> None:
        _choose_lowest(points.values, cells, lowest, *cells.holding(start, stop))

    work.spread(choose, len(points), POINTS_PER_PASS)
    return lowest


def spacing_on_map(points: Points, cell: float, work: Work) -> float:
    """How far apart the points lie where there are any, from one cell to a few hundred."""
    floors = find_floors(points, cell, work).points
    for side in cell * 10 * 2.0 ** np.arange(6):
        counts = np.diff(group_by_voxel(floors, (side, side, np.inf), work).first)
        # Of the square that the typical point is in, since squares on the edge hold few.
        count = np.quantile(counts, 0.5, weights=counts, method="inverted_cdf")
        if count >= min(_ENOUGH_TO_COUNT, len(floors)):
            break
    return float(side / np.sqrt(count))


@kernel
def _choose_lowest(values: Floats, cells: Voxels, lowest: Floats, first: int, last: int) -> None:
    """Ties go by position, so that the order of the rows does not matter."""
    for cell in span(first, last):
        least = np.inf, np.inf, np.inf
        for member in span(cells.first[cell], cells.first[cell + 1]):
            row = cells.rows[member]
            if (values[row, 2], values[row, 0], values[row, 1]) < least:
                least = values[row, 2], values[row, 0], values[row, 1]
        lowest[cell, 2], lowest[cell, 0], lowest[cell, 1] = least


_STIFFNESS = 0.02
"""Keeps a plane level in a direction in which its floors spread little for their distance."""
_SLOPE_CELLS = 0.75
_MISFITS = 1.5


class TerrainModel(NamedTuple):
    floors: Floats
    nearby: Indices
    """For each floor, the rows of the nearest that are ground or spikes, and then EMPTY."""
    cell: float
    tolerance: float


def measure_heights(
    points: Points, cells: Voxels, surface: TerrainModel, ground: Mask, work: Work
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
def _drop_spikes(
    surface: TerrainModel, ground: Mask, is_smooth: Mask, start: int, stop: int
) -> None:
    for floor in span(start, stop):
        if ground[floor]:
            level, _, _, allowance = _fit_plane(surface, ground, floor, floor)
            is_smooth[floor] = -level <= allowance


@kernel
def _measure(
    surface: TerrainModel,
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
    surface: TerrainModel, ground: Mask, floor: int, without: int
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
