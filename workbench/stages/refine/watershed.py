"""Splits clusters between their peaks, which parts the trees of a wood."""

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
_CELLS_BETWEEN_LAYERS = 8
_TOPS_PER_PASS = 1 << 15


class SplitAtPeaks(Refinement):
    """A watershed of each cluster's top surface, as seen from above.

    A peak gets a cluster of its own if every way from it to a higher one dips by `prominence` or
    more. A roof seldom has two such peaks, and stays whole.
    """

    slot = "peaks"
    title = "Split at peaks"
    advice = "Parts trees and houses that touch, along the dips between their tops."

    prominence: Length = parameter(
        2.0, "Depth of the dip that makes a lower peak an object of its own"
    )
    cell: Length = parameter(
        1.0, "Side of the squares whose highest points make the top surface", advanced=True
    )

    def refine(self, selection: Selection, clusters: Segmentation, work: Work) -> Refined:
        ids = clusters.ids
        points, own = selection.points.levelled(work), np.array(selection.of_points(ids))
        cluster_count = int(own.max()) + 1
        if cluster_count <= 0:
            return Refined(clusters, "There are no clusters to split.")
        rows, top_of = _find_tops(points, own, cluster_count, self.cell, work)
        on_map = taken(points.values, rows, work)
        order = stable_order([-on_map[:, 2]], work)
        levels = taken(on_map[:, 2], order, work)
        # Lifting each cluster to one of a few layers keeps most neighbours within it.
        on_map[:, 2] = taken(own, rows, work) % _LAYERS * (_CELLS_BETWEEN_LAYERS * self.cell)
        rows, neighbors = taken(rows, order, work), _neighbors_by_rank(on_map, order, work)
        canopy = _Canopy(levels, taken(own, rows, work), neighbors, self.prominence)
        peaks = np.arange(len(rows), dtype=np.int32)
        for start in range(0, len(rows), _TOPS_PER_PASS):
            work.check()
            _descend(canopy, peaks, start, min(start + _TOPS_PER_PASS, len(rows)))
        while not np.array_equal(peaks, higher := taken(peaks, peaks, work)):
            peaks = higher

        # A cluster's highest peak keeps its id.
        (roots,) = np.nonzero(peaks == np.arange(len(peaks), dtype=np.int32))
        lesser = np.delete(roots, np.unique(canopy.clusters[roots], return_index=True)[1])
        canopy.clusters[lesser] = cluster_count + np.arange(len(lesser))
        own[rows] = taken(canopy.clusters, peaks, work)
        return Refined(
            clusters.with_ids(selection.ids_per_row(taken(own, top_of, work))),
            f"Split off {counted(len(lesser), 'cluster')}, each with a peak that stands at least "
            f"{self.prominence:g} above the dip to a higher one.",
        )


class _Canopy(NamedTuple):
    """A *top* is a cluster's highest point in one cell. They are ranked from the highest down."""

    levels: Floats
    clusters: Labels
    neighbors: Indices
    prominence: float


def _find_tops(
    points: Points, ids: Labels, cluster_count: int, cell: float, work: Work
) -> tuple[Indices, Indices]:
    """The rows of the tops, in the order of the map, and each point's top; noise is its own."""
    cells = group_by_voxel(points, (cell, cell, np.inf), work)
    top_of = np.empty(len(points), np.int32)

    def find(start: int, stop: int) -> Indices:
        first, last = cells.holding(start, stop)
        highest = np.empty(cluster_count, np.int32)
        _choose_highest(points.values, ids, cells, highest, top_of, first, last)
        rows = cells.rows[cells.first[first] : cells.first[last]]
        return np.asarray(rows[(top_of.take(rows) == rows) & (ids.take(rows) >= 0)])

    return np.concatenate(work.spread(find, len(points), POINTS_PER_PASS)), top_of


def _neighbors_by_rank(on_map: Floats, order: Indices, work: Work) -> Indices:
    tree = Points(on_map, work).tree(work)
    ranks = in_input_order(order, np.arange(len(order), dtype=np.int32), work)
    # Searching in the order of the map is much kinder to the cache.
    neighbors = np.empty((len(order), min(_NEIGHBORS, len(order))), np.int32)
    for start in range(0, len(order), _TOPS_PER_PASS):
        part = slice(start, start + _TOPS_PER_PASS)
        found = nearest_neighbors(tree, on_map[part], _NEIGHBORS, work)
        ranks.take(found.rows, out=neighbors[part], mode="clip")
    return taken(neighbors, order, work)


@kernel
def _choose_highest(
    values: Floats,
    ids: Labels,
    cells: Voxels,
    highest: Indices,
    top_of: Indices,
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
            top_of[row] = highest[ids[row]] if ids[row] >= 0 else row


@kernel
def _descend(canopy: _Canopy, peaks: Indices, start: int, stop: int) -> None:
    """A top joins its nearest higher neighbour, and is a saddle between that and the others."""
    for top in span(start, stop):
        for other in canopy.neighbors[top]:
            if other < top and canopy.clusters[other] == canopy.clusters[top]:
                ours, theirs = find_root(peaks, top), find_root(peaks, other)
                lower = max(ours, theirs)
                if canopy.levels[lower] - canopy.levels[top] < canopy.prominence:
                    peaks[lower] = min(ours, theirs)
