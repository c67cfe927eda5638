"""Ground filtering for airborne LiDAR."""

from functools import partial
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from workbench.core.arrays import Bytes, Mask
from workbench.core.cloud import HEIGHT
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import Length, parameter
from workbench.core.step import Step
from workbench.core.textbook import Textbook
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.spatial.points import Points
from workbench.spatial.voxels import group_by_voxel
from workbench.stages.ground import smrf
from workbench.stages.ground.breaklines import extend_ground
from workbench.stages.ground.dtm import (
    EMPTY,
    NEIGHBORS,
    TerrainModel,
    find_cell_minima,
    heights_above,
    without_spikes,
)
from workbench.stages.ground.segments import EdgeLimits, Segments
from workbench.stages.ground.terrain_steps import TerrainSteps
from workbench.stages.selection import Selection, StageResult
from workbench.stages.stage import Preparation

_USUAL_CELLS_ACROSS = 60
_MAX_CELLS_ACROSS = 256
_SPACINGS_PER_CELL = 0.7
_LOW_OUTLIER_TOLERANCES = 10
_STEP_EDGE_TOLERANCES = 3
_CLEARANCE_TOLERANCES = 10
_FURTHER_ROUNDS = 3
_BRIDGE_AXES = 2
_SPIKE_LENIENCY = 0.4
_UNITS_PER_CELL = 1024


class TerrainGround(Preparation):
    """The simple morphological filter (SMRF), with corrections for its known failures.

    SMRF (Pingel, Clarke and McBride, 2013) is a progressive opening of the cell minima. Low
    outliers are removed before it, and the ridges, embankments and terrace edges that it cuts off
    are recovered after it. Smooth segments are then told apart by their step edges, as roofs or
    terraces, and one-sided planes extend the ground up to break lines. Points near the resulting
    digital terrain model (DTM) are ground. Time is about linear in the number of points, and
    grows with `max_width / cell`.

    >>> recipe = wb.Recipe(stages=[wb.TerrainGround(max_width=100)], unit="m")
    """

    slot = "ground"
    method = "terrain"
    title = "Ground removal (airborne)"
    advice = "Finds the terrain under buildings and trees in an airborne scan, with an SMRF filter."
    derives = (HEIGHT,)
    textbook = Textbook(
        "a cell is an object ⇔ Z_{r−1} − Z_{r} > s r for some r",
        "Z_{0} is the surface of the lowest points, and Z_{r} its opening by a disc of radius r. "
        "s is the slope threshold. A roof drops all at once, but a hill only gradually.",
        {
            "minima": "Z ← the lowest point of each cell",
            "each": "for each radius r, from small to large:",
            "open": "  open Z: disc minimum, then disc maximum",
            "mark": "  mark the cells that drop by over s r",
            "correct": "give back ridges; take out roofs and spikes",
            "label": "points near the other cells are ground",
        },
        "O(N + C R log R) time, for C cells and R radii.",
    )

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

    def halo_points(self, selection: Selection, work: Work) -> Mask:
        """The terrain model depends on the lowest point of each cell alone."""
        assert self.cell is not None
        points = selection.points.levelled(work)
        (rows, first), minima = find_cell_minima(points, self.cell, work)
        is_lowest = np.empty(len(points), np.bool_)
        is_lowest[rows] = points.values[rows, 2] == minima.values[:, 2].repeat(np.diff(first))
        return is_lowest

    def apply(self, selection: Selection, work: Work) -> StageResult:
        cell = self.cell
        assert cell is not None
        if self.max_width > _MAX_CELLS_ACROSS * cell:
            raise WorkbenchError(
                f"the maximum building width is more than {_MAX_CELLS_ACROSS} cells; "
                "increase the ground stage's cell or reduce its max_width"
            )
        points = selection.points.levelled(work)
        minima = find_cell_minima(points, cell, work)
        radius = self._radius(cell)
        reach = 2 * radius
        blocks = smrf.RasterBlocks(minima.points, cell, reach, work)
        ground = np.empty(len(minima.points), np.bool_)
        nearby = np.empty((len(ground), NEIGHBORS), np.int32)

        def filter_block(number: int, _: int) -> None:
            block = blocks[number]
            found = self._ground_of(block, cell, radius, work)
            own = block.own_count
            near = smrf.find_nearby_ground(block, found, np.arange(len(found)) < own, reach, work)
            ground[block.rows[:own]] = found[:own]
            nearby[block.rows[:own]] = np.append(block.rows, np.int32(EMPTY)).take(near[:own])

        work.spread(filter_block, len(blocks), 1)
        model = TerrainModel(minima.points.values, nearby, cell, self.tolerance)
        heights, is_object = heights_above(points, minima.cells, model, ground, work)
        detail = partial(self._steps, selection.points, cell, np.packbits(ground))
        return StageResult(is_object, are_ground=True, derived={HEIGHT: heights}, detail=detail)

    def _radius(self, cell: float) -> int:
        return max(round(self.max_width / cell / 2), 1)

    def _steps(self, points: Points, cell: float, ground_bits: Bytes, work: Work) -> list[Step]:
        """Repeat the openings, so that a run need not keep them."""
        steps, radius = TerrainSteps(points, cell, self.tolerance, work), self._radius(cell)
        minima = find_cell_minima(points.levelled(work), cell, work).points
        blocks = smrf.RasterBlocks(minima, cell, 2 * radius, work)
        for number in range(len(blocks)):
            raster, too_low = self._first_surface(block := blocks[number], cell, radius)
            openings = smrf.openings(raster, radius, self.slope * _UNITS_PER_CELL, work)
            steps.record(block, too_low, openings, cell / _UNITS_PER_CELL)
        return [*steps.steps(np.unpackbits(ground_bits, count=len(minima)).view(np.bool_))]

    def _first_surface(
        self, block: smrf.RasterBlock, cell: float, radius: int
    ) -> tuple[smrf.Raster, Mask]:
        """The cell minima without the low outliers, and where those are."""
        unit = cell / _UNITS_PER_CELL
        raster = block.elevations(unit)
        depth = _LOW_OUTLIER_TOLERANCES * self.tolerance / unit
        too_low = smrf.find_low_outliers(raster, block.origin, max(radius // 3, 4), depth)
        raster[too_low] = np.inf
        return raster, too_low

    def _ground_of(self, block: smrf.RasterBlock, cell: float, radius: int, work: Work) -> Mask:
        raster, too_low = self._first_surface(block, cell, radius)
        objects, small = smrf.progressive_opening(
            raster, radius, self.slope * _UNITS_PER_CELL, work
        )
        # The slope changes quickly at the foot of an embankment, so more change is allowed. Small
        # objects get the strict limit, or shrubs would pass too.
        changes = np.where(block.per_minimum(small & ~too_low), self.slope, 2 * self.slope)
        step = self.tolerance / 3
        limits = smrf.SlopeLimits(cell, 2 * radius, step, changes, block.per_minimum(too_low))
        ground = smrf.grow_ground(block, block.per_minimum(~objects & ~too_low), limits, work)
        edges = EdgeLimits(cell, step, _STEP_EDGE_TOLERANCES * self.tolerance, self.max_width)
        segments = Segments(block, edges)
        ground &= ~segments.roofs(ground)
        # Further rounds pass corners and follow spurs, but must not run out along a bridge.
        is_allowed = segments.raised(_CLEARANCE_TOLERANCES * self.tolerance) < _BRIDGE_AXES
        for _ in range(_FURTHER_ROUNDS):
            added = smrf.grow_ground(block, ground, limits, work) & is_allowed & ~ground
            if not added.any():
                break
            ground |= added
        raised_axes = segments.raised(edges.step)
        ground |= segments.terraces(ground, raised_axes == 0)
        ground &= ~segments.roofs(ground)
        # The test for spikes can be strict, since what it takes from break lines is given back.
        nearby = smrf.find_nearby_ground(block, ground, ground, 2 * radius, work)
        model = TerrainModel(block.xyz, nearby, cell, self.tolerance)
        ground = without_spikes(model, ground, work, _SPIKE_LENIENCY)
        return extend_ground(block, model, ground, raised_axes < _BRIDGE_AXES, work)


_MIN_CELLS_COUNTED = 8


def _horizontal_spacing(points: Points, cell: float, work: Work) -> float:
    """The point spacing in the covered area, from one cell up to a few hundred cells."""
    minima = find_cell_minima(points, cell, work).points
    for side in cell * 10 * 2.0 ** np.arange(6):
        counts = np.diff(group_by_voxel(minima, (side, side, np.inf), work).first)
        # The median is weighted by count, because the squares at the edge hold few points.
        count = np.quantile(counts, 0.5, weights=counts, method="inverted_cdf")
        if count >= min(_MIN_CELLS_COUNTED, len(minima)):
            break
    return float(side / np.sqrt(count))
