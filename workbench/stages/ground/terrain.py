"""Ground filtering for airborne LiDAR: the stage, its cell minima and its terrain model (DTM).

The terrain model is a digital elevation model (DEM) of the bare ground.
"""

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
from workbench.stages.ground import smrf
from workbench.stages.ground.smrf import EMPTY
from workbench.stages.selection import HEIGHT, Selection, StageResult
from workbench.stages.stage import Preparation

_USUAL_CELLS_ACROSS = 60
_MAX_CELLS_ACROSS = 256
_SPACINGS_PER_CELL = 0.7
_LOW_OUTLIER_TOLERANCES = 10
_UNITS_PER_CELL = 1024


class TerrainGround(Preparation):
    """The simple morphological filter (SMRF), with corrections for its known failures.

    SMRF (Pingel, Clarke and McBride, 2013) is a progressive opening of the cell minima. Low
    outliers are removed before it, and the ridges, embankments and terrace edges that it cuts off
    are recovered after it. Points near the resulting digital terrain model (DTM) are ground. Time
    is about linear in the number of points, and grows with the square of `max_width / cell`.

    >>> recipe = wb.Recipe(stages=[wb.TerrainGround(max_width=100)], unit="m")
    """

    slot = "ground"
    method = "terrain"
    title = "Ground removal (airborne)"
    advice = "Finds the terrain under buildings and trees in an airborne scan, with an SMRF filter."
    derives = (HEIGHT,)

    max_width: Length = parameter(
        60.0, "Width of the largest building (the maximum window size)", title="Max. building width"
    )
    tolerance: Length = parameter(
        0.3, "Maximum distance of level ground from the terrain model", title="Height threshold"
    )
    slope: Annotated[float, Field(gt=0, le=10)] = parameter(
        0.15,
        "A raised area is an object if its height divided by half its width is above this slope",
        title="Slope threshold",
        slider=(0.02, 1),
    )
    cell: Length | None = parameter(
        None, "Cell size of the grid of lowest points", title="Cell size", advanced=True
    )

    @property
    def halo(self) -> float:
        """Each step looks this far. In a chain they can carry a change further, but seldom do."""
        return self.max_width

    def resolved(self, selection: Selection, work: Work) -> Self:
        if self.cell is not None:
            return self
        finest = rounded(self.max_width / _USUAL_CELLS_ACROSS, 2)
        spacing = _horizontal_spacing(selection.points.levelled(work), finest, work)
        return self.replace(cell=max(finest, rounded(_SPACINGS_PER_CELL * spacing, 2)))

    def apply(self, selection: Selection, work: Work) -> StageResult:
        cell = self.cell
        assert cell is not None
        if self.max_width > _MAX_CELLS_ACROSS * cell:
            raise WorkbenchError(
                f"the maximum building width is more than {_MAX_CELLS_ACROSS} cells; "
                "increase the ground stage's cell or reduce its max_width"
            )
        points = selection.points.levelled(work)
        minima = _find_cell_minima(points, cell, work)
        radius = max(round(self.max_width / cell / 2), 1)
        blocks = smrf.RasterBlocks(minima.points, cell, 2 * radius, work)
        ground = np.empty(len(minima.points), np.bool_)
        nearby = np.empty((len(ground), smrf.NEIGHBORS), np.int32)

        def filter_block(number: int, _: int) -> None:
            block = blocks[number]
            found = self._ground_of(block, cell, radius, work)
            ground[block.rows[: block.own_count]] = found[: block.own_count]
            smrf.find_nearby_ground(block, found, 2 * radius, nearby, work)

        work.spread(filter_block, len(blocks), 1)
        model = TerrainModel(minima.points.values, nearby, cell, self.tolerance)
        heights, is_object = _heights_above(points, minima.cells, model, ground, work)
        return StageResult(is_object, are_ground=True, derived={HEIGHT: heights})

    def _ground_of(self, block: smrf.RasterBlock, cell: float, radius: int, work: Work) -> Mask:
        unit = cell / _UNITS_PER_CELL
        raster = block.elevations(unit)
        depth = _LOW_OUTLIER_TOLERANCES * self.tolerance / unit
        too_low = smrf.find_low_outliers(raster, block.origin, max(radius // 3, 4), depth)
        raster[too_low] = np.inf
        objects, small = smrf.progressive_opening(
            raster, radius, self.slope * _UNITS_PER_CELL, work
        )
        # The slope changes quickly at the foot of an embankment, so more change is allowed. Small
        # objects get the strict limit, or shrubs would pass too.
        changes = np.where(block.per_minimum(small & ~too_low), self.slope, 2 * self.slope)
        step = self.tolerance / 3
        limits = smrf.SlopeLimits(cell, 2 * radius, step, changes, block.per_minimum(too_low))
        return smrf.grow_ground(block, block.per_minimum(~objects & ~too_low), limits, work)


_MIN_CELLS_COUNTED = 8


class CellMinima(NamedTuple):
    """The lowest point of each occupied cell of a sparse horizontal grid of any extent."""

    cells: Voxels
    points: Points


def _find_cell_minima(points: Points, cell: float, work: Work) -> CellMinima:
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


def _horizontal_spacing(points: Points, cell: float, work: Work) -> float:
    """The point spacing in the covered area, from one cell up to a few hundred cells."""
    minima = _find_cell_minima(points, cell, work).points
    for side in cell * 10 * 2.0 ** np.arange(6):
        counts = np.diff(group_by_voxel(minima, (side, side, np.inf), work).first)
        # The median is weighted by count, because the squares at the edge hold few points.
        count = np.quantile(counts, 0.5, weights=counts, method="inverted_cdf")
        if count >= min(_MIN_CELLS_COUNTED, len(minima)):
            break
    return float(side / np.sqrt(count))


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
_RESIDUAL_FACTOR = 1.5


class TerrainModel(NamedTuple):
    """The DTM: at each cell minimum, a plane through the nearest minima that are ground."""

    minima: Floats
    nearby: Indices
    """For each minimum, the indices of the nearest ground minima and spikes, padded with EMPTY."""
    cell: float
    tolerance: float


def _heights_above(
    points: Points, cells: Voxels, model: TerrainModel, ground: Mask, work: Work
) -> tuple[Floats, Mask]:
    """The height of each point above the terrain model, and whether it is too far to be ground.

    A spike is a minimum far above the plane of its neighbours, such as a shrub, and is not part of
    the model. The tolerance grows on slopes and where no plane fits well, as at a terrace edge.
    """
    is_smooth = ground.copy()
    work.spread(_drop_spikes, len(ground), POINTS_PER_PASS, model, ground, is_smooth)
    heights, is_object = np.empty(len(points)), np.empty(len(points), np.bool_)

    def measure(start: int, stop: int) -> None:
        first, last = cells.holding(start, stop)
        _measure(model, is_smooth, points.values, cells, heights, is_object, first, last)

    work.spread(measure, len(points), POINTS_PER_PASS // 4)
    return heights, is_object


@kernel
def _drop_spikes(model: TerrainModel, ground: Mask, is_smooth: Mask, start: int, stop: int) -> None:
    for minimum in span(start, stop):
        if ground[minimum]:
            elevation, _, _, allowance = _fit_plane(model, ground, minimum, minimum)
            is_smooth[minimum] = -elevation <= allowance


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
        elevation, slope_x, slope_y, allowance = _fit_plane(model, ground, minimum, EMPTY)
        for member in span(cells.first[minimum], cells.first[minimum + 1]):
            row = cells.rows[member]
            x, y, z = _offset(values, row, model.minima, minimum)
            heights[row] = z - (elevation + slope_x * x + slope_y * y)
            is_object[row] = abs(heights[row]) > allowance


@inline
def _fit_plane(
    model: TerrainModel, ground: Mask, minimum: int, without: int
) -> tuple[float, float, float, float]:
    """Weighted least squares. Gives the height over the minimum, two slopes and the tolerance."""
    total = x = y = z = xx = xy = yy = xz = yz = zz = 0.0
    for listed in model.nearby[minimum]:
        other = minimum if listed == EMPTY else listed
        dx, dy, dz = _offset(model.minima, other, model.minima, minimum)
        # The other points get a tiny weight, so that there is a plane even with no ground nearby.
        weight = 1.0 if listed != EMPTY and listed != without and ground[other] else 1e-12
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
    return z - slope_x * x - slope_y * y, slope_x, slope_y, allowance + _RESIDUAL_FACTOR * residual


@inline
def _offset(xyz: Floats, row: int, origins: Floats, origin: int) -> tuple[float, float, float]:
    x, y, z = xyz[row, 0], xyz[row, 1], xyz[row, 2]
    return x - origins[origin, 0], y - origins[origin, 1], z - origins[origin, 2]
