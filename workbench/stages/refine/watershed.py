"""Watershed segmentation of a canopy height model (CHM), to separate individual trees."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.jit import kernel
from workbench.core.parameters import Length, parameter
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.segmentation.model import Segmentation
from workbench.spatial.geometry import span
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.ordering import POINTS_PER_PASS, in_input_order, stable_order, taken
from workbench.spatial.points import Points
from workbench.spatial.union_find import find_root
from workbench.spatial.voxels import Voxels, group_by_voxel
from workbench.stages.selection import Selection
from workbench.stages.stage import Refined, Refinement

_NEIGHBORS = 9
_LAYERS = 61
_HALO_CELLS = 40
_CELLS_BETWEEN_LAYERS = 8
_MAXIMA_PER_PASS = 1 << 15


class SplitAtPeaks(Refinement):
    """Splits each cluster by a watershed of its top surface, as in individual tree segmentation.

    The surface is a canopy height model of elevations: the highest point of the cluster in each
    cell. A local maximum, such as a treetop, gets its own cluster if every path to a higher one
    descends by at least `prominence`. A roof seldom has two such peaks, so it stays whole. The cost
    is a sort of the points, and one nearest-neighbour search per cell.

    >>> recipe = wb.Recipe(stages=[wb.TerrainGround(), wb.SplitAtPeaks(prominence=1.5)])
    """

    slot = "peaks"
    title = "Split at peaks (watershed)"
    advice = "Splits touching tree crowns and roofs by a watershed of the canopy height model."

    prominence: Length = parameter(
        2.0, "A peak is split off if it is at least this high above the saddle to a higher peak"
    )
    cell: Length = parameter(
        1.0, "Cell size of the canopy height model", title="Cell size", advanced=True
    )

    @property
    def halo(self) -> float:
        """The saddle to a higher peak may be at any distance, but is seldom beyond a few crowns."""
        return _HALO_CELLS * self.cell

    def refine(self, selection: Selection, clusters: Segmentation, work: Work) -> Refined:
        points, own = selection.points.levelled(work), np.array(selection.of_points(clusters.ids))
        cluster_count = int(own.max()) + 1
        if cluster_count <= 0:
            return Refined(clusters, "There are no clusters to split.")
        rows, maximum_of = _find_cell_maxima(points, own, cluster_count, self.cell, work)
        positions = taken(points.values, rows, work)
        order = stable_order([-positions[:, 2]], work)
        elevations = taken(positions[:, 2], order, work)
        # Clusters are moved to separate layers, so most neighbours are in the same cluster.
        positions[:, 2] = taken(own, rows, work) % _LAYERS * (_CELLS_BETWEEN_LAYERS * self.cell)
        rows, neighbors = taken(rows, order, work), _neighbors_by_rank(positions, order, work)
        canopy = _CanopyHeightModel(elevations, taken(own, rows, work), neighbors, self.prominence)
        peaks = np.arange(len(rows), dtype=np.int32)
        for start, stop in work.in_turn(len(rows), _MAXIMA_PER_PASS):
            _flood(canopy, peaks, start, stop)
        while not np.array_equal(peaks, higher := taken(peaks, peaks, work)):
            peaks = higher

        # The highest peak of a cluster keeps the id of that cluster.
        (roots,) = np.nonzero(peaks == np.arange(len(peaks), dtype=np.int32))
        lower_peaks = np.delete(roots, np.unique(canopy.clusters[roots], return_index=True)[1])
        canopy.clusters[lower_peaks] = cluster_count + np.arange(len(lower_peaks))
        own[rows] = taken(canopy.clusters, peaks, work)
        return Refined(
            clusters.with_ids(selection.ids_per_row(taken(own, maximum_of, work))),
            f"Split off {counted(len(lower_peaks), 'cluster')}. Each has a peak that is at least "
            f"{self.prominence:g} above the saddle that leads to a higher peak.",
        )


class _CanopyHeightModel(NamedTuple):
    """The highest point of each cluster in each cell, sorted from the highest down."""

    elevations: Floats
    clusters: Labels
    neighbors: Indices
    prominence: float


def _find_cell_maxima(
    points: Points, ids: Labels, cluster_count: int, cell: float, work: Work
) -> tuple[Indices, Indices]:
    """The rows of the maxima in grid order, and the maximum of each point. Noise is its own."""
    cells = group_by_voxel(points, (cell, cell, np.inf), work)
    maximum_of = np.empty(len(points), np.int32)

    def find(start: int, stop: int) -> Indices:
        first, last = cells.holding(start, stop)
        highest = np.empty(cluster_count, np.int32)
        _choose_highest(points.values, ids, cells, highest, maximum_of, first, last)
        rows = cells.rows[cells.first[first] : cells.first[last]]
        return np.asarray(rows[(maximum_of.take(rows) == rows) & (ids.take(rows) >= 0)])

    return np.concatenate(work.spread(find, len(points), POINTS_PER_PASS)), maximum_of


def _neighbors_by_rank(positions: Floats, order: Indices, work: Work) -> Indices:
    tree = Points(positions, work).tree(work)
    ranks = in_input_order(order, np.arange(len(order), dtype=np.int32), work)
    # Searching in grid order makes much better use of the CPU cache.
    neighbors = np.empty((len(order), min(_NEIGHBORS, len(order))), np.int32)
    for start in range(0, len(order), _MAXIMA_PER_PASS):
        part = slice(start, start + _MAXIMA_PER_PASS)
        found = nearest_neighbors(tree, positions[part], _NEIGHBORS, work)
        ranks.take(found.rows, out=neighbors[part], mode="clip")
    return taken(neighbors, order, work)


@kernel
def _choose_highest(
    values: Floats,
    ids: Labels,
    cells: Voxels,
    highest: Indices,
    maximum_of: Indices,
    first: int,
    last: int,
) -> None:
    for cell in span(first, last):
        rows = cells.rows[cells.first[cell] : cells.first[cell + 1]]
        for row in rows:
            if ids[row] >= 0:
                highest[ids[row]] = row
        for row in rows:
            if ids[row] >= 0 and values[row, 2] > values[highest[ids[row]], 2]:
                highest[ids[row]] = row
        for row in rows:
            maximum_of[row] = highest[ids[row]] if ids[row] >= 0 else row


@kernel
def _flood(canopy: _CanopyHeightModel, peaks: Indices, start: int, stop: int) -> None:
    """Each cell joins its nearest higher neighbour, and is a saddle between that and the others."""
    for maximum in span(start, stop):
        for other in canopy.neighbors[maximum]:
            if other < maximum and canopy.clusters[other] == canopy.clusters[maximum]:
                peak, other_peak = find_root(peaks, maximum), find_root(peaks, other)
                lower = max(peak, other_peak)
                if canopy.elevations[lower] - canopy.elevations[maximum] < canopy.prominence:
                    peaks[lower] = min(peak, other_peak)
