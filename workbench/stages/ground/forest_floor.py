"""Ground filtering for terrestrial and handheld scans of forest, which may show little ground."""

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys, Mask
from workbench.core.cloud import HEIGHT
from workbench.core.jit import kernel
from workbench.core.parameters import Length, parameter
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.neighbors import Neighbors, nearest_neighbors
from workbench.spatial.points import Points
from workbench.spatial.voxels import Voxels, group_by_voxel
from workbench.stages.ground.dtm import (
    NEIGHBORS,
    CellMinima,
    TerrainModel,
    find_cell_minima,
    heights_above,
    misfits,
    without_spikes,
)
from workbench.stages.selection import Selection, StageResult
from workbench.stages.stage import Preparation

_MAX_SLOPE = 1.0
_MAX_BEND = 0.25
"""How much the slope of the ground may differ from that of the ground already found."""
_SEED_CELLS = 4
_MAX_RISE_CELLS = 3
_MAX_ROUNDS = 12
_CONE_NEIGHBORS = 48
_HALO_CELLS = 40


class ForestFloor(Preparation):
    """Progressive densification (Axelsson, 2000) of a terrain model under trees.

    It starts from the cell minima that are not far above any others, and adds those that continue
    the surface. Where the ground is hidden or has been removed, the model runs through the feet of
    the stems, and never through the crowns. If these show that the scan is normalised already, the
    height above ground is z. Time is about linear in the number of points.

    >>> recipe = wb.Recipe(wb.Stems(), [wb.ForestFloor()])
    """

    slot = "ground"
    method = "forest"
    title = "Ground removal (forest floor)"
    advice = "Finds the ground in a terrestrial or handheld scan of trees, even where it is hidden."
    derives = (HEIGHT,)

    tolerance: Length = parameter(
        0.1, "Maximum distance of level ground from the terrain model", title="Height threshold"
    )
    cell: Length = parameter(
        0.5, "Cell size of the grid of lowest points", title="Cell size", advanced=True
    )

    @property
    def halo(self) -> float:
        """The seeds depend on the mean slope of all points, but the finished model hardly does."""
        return _HALO_CELLS * self.cell

    def apply(self, selection: Selection, work: Work) -> StageResult:
        points = selection.points.levelled(work)
        minima = find_cell_minima(points, self.cell, work)
        xyz = minima.points.values
        is_foot = _are_feet(points.values, minima.cells, xyz, self.cell / 2)
        ground = self._seeds(minima, is_foot, work)
        for side in self.cell * np.array([_SEED_CELLS, 2, 1]):
            for _ in range(_MAX_ROUNDS if side > 2 * self.cell else 2):
                if len(added := self._continuing(xyz, ground, side, work)) == 0:
                    break
                ground[added] = True
        if self._is_normalized(xyz, ground, is_foot):
            heights = points.values[:, 2].copy()
            return StageResult(heights > self.tolerance, are_ground=True, derived={HEIGHT: heights})
        model, _ = self._model(xyz, ground, work)
        ground = without_spikes(model, ground, work)
        heights, is_object = heights_above(points, minima.cells, model, ground, work)
        return StageResult(is_object, are_ground=True, derived={HEIGHT: heights})

    def _seeds(self, minima: CellMinima, is_foot: Mask, work: Work) -> Mask:
        xyz = minima.points.values
        # Stray points under the ground have neither a stem above them nor ground beside them.
        rows, squares = _nearest_in_plan(xyz, xyz, NEIGHBORS, work)
        rises = abs(xyz[rows, 2] - xyz[:, 2:])
        is_beside = rises <= self.tolerance + _MAX_SLOPE / 2 * np.sqrt(squares).clip(
            max=self.cell * 2
        )
        is_supported = is_foot | (is_beside.sum(axis=1) > 3)
        seeds = np.flatnonzero(is_supported) if is_supported.any() else np.arange(len(xyz))
        seeds = seeds[_lowest_per_cell(xyz[seeds], xyz[seeds, 2], _SEED_CELLS * self.cell, work)]
        seeds = seeds[self._not_overhanging(xyz[seeds], _MAX_SLOPE, work)]
        ground = np.zeros(len(xyz), np.bool_)
        ground[seeds[self._not_overhanging(self._detrended(xyz[seeds]), _MAX_BEND, work)]] = True
        # That drops crowns far from any stem, but hillsides too. Unlike crowns, those are smooth.
        model = TerrainModel(xyz, rows, self.cell, self.tolerance)
        is_smooth = abs(misfits(model, np.ones_like(ground), work)) < self.tolerance
        ground[seeds] |= is_smooth[rows[seeds]].mean(axis=1) > 2 / 3
        return ground

    def _not_overhanging(self, xyz: Floats, slope: float, work: Work) -> Keys:
        """The slope-based filter (Vosselman, 2000), repeated so that it looks ever further."""
        kept = np.arange(len(xyz))
        for _ in range(_MAX_ROUNDS):
            rows, squares = _nearest_in_plan(xyz[kept], xyz[kept], _CONE_NEIGHBORS, work)
            z = xyz[kept, 2]
            is_low = z <= (z[rows] + slope * np.sqrt(squares)).min(axis=1) + self.tolerance
            if is_low.all():
                break
            kept = kept[is_low]
        return kept

    def _detrended(self, xyz: Floats) -> Floats:
        """Subtracts the plane of least absolute deviations, found by reweighted least squares."""
        local = (xyz - np.median(xyz, axis=0)) / self.cell
        terms, residuals = np.column_stack([local[:, :2], np.ones(len(xyz))]), local[:, 2]
        for _ in range(20):
            # The weights fall with distance too, so that a far stray point has no leverage.
            weights = 1 / (abs(residuals) + 0.2) / (1 + np.vecdot(local, local) / 1e4)
            weighted = terms.T * weights
            plane = np.linalg.solve(
                weighted @ terms + np.diag([1, 1, 1e-9]), weighted @ local[:, 2]
            )
            residuals = local[:, 2] - terms @ plane
        return np.column_stack([xyz[:, :2], residuals * self.cell])

    def _continuing(self, xyz: Floats, ground: Mask, side: float, work: Work) -> Keys:
        """In each square with no ground yet, the lowest minimum if it continues the surface."""
        model, distances = self._model(xyz, ground, work)
        heights = misfits(model, ground, work)
        limits = self.tolerance + np.minimum(_MAX_BEND * distances, _MAX_RISE_CELLS * self.cell)
        rows = np.flatnonzero(ground | (abs(heights) <= limits))
        ranks = np.where(ground, -np.inf, heights)[rows]
        rows = rows[_lowest_per_cell(xyz[rows], ranks, side, work)]
        return rows[~ground[rows]]

    def _model(self, xyz: Floats, ground: Mask, work: Work) -> tuple[TerrainModel, Floats]:
        """Also gives each minimum's distance from the ground, in plan."""
        rows, squares = _nearest_in_plan(xyz[ground], xyz, NEIGHBORS, work)
        nearby = np.flatnonzero(ground).astype(np.int32)[rows]
        return TerrainModel(xyz, nearby, self.cell, self.tolerance), np.sqrt(squares[:, 0])

    def _is_normalized(self, xyz: Floats, ground: Mask, is_foot: Mask) -> bool:
        """Whether the stems were all cut off at one height, a little above z = 0."""
        low, high = np.quantile(xyz[ground, 2], [0, 0.5])
        is_cut = is_foot[ground].mean() > 0.25 and high - low < self.tolerance / 2
        return bool(is_cut and 0 <= low < 2 * self.cell)


def _nearest_in_plan(xyz: Floats, queries: Floats, k: int, work: Work) -> Neighbors:
    return nearest_neighbors(Points(xyz[:, :2], work).tree(work), queries * (1, 1, 0), k, work)


def _lowest_per_cell(xyz: Floats, heights: Floats, side: float, work: Work) -> Indices:
    rows, first = group_by_voxel(Points(xyz, work), (side, side, np.inf), work)
    cells = np.arange(len(first) - 1).repeat(np.diff(first))
    return rows[np.lexsort([heights[rows], cells])[first[:-1]]]


_FOOT_LAYERS = 5


@kernel
def _are_feet(values: Floats, cells: Voxels, minima: Floats, layer: float) -> Mask:
    """Whether something rises from each minimum with no gap, as a stem does."""
    are_feet = np.empty(len(minima), np.bool_)
    for cell in range(len(minima)):
        layers = 0
        for member in span(cells.first[cell], cells.first[cell + 1]):
            height = (values[cells.rows[member], 2] - minima[cell, 2]) / layer
            layers |= 1 << int(height) if height < _FOOT_LAYERS else 0
        are_feet[cell] = layers == (1 << _FOOT_LAYERS) - 1
    return are_feet
