"""Splits clusters between their peaks, which parts the trees of a wood."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.jit import kernel
from workbench.core.parameters import Length, parameter
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.prepare.selection import Selection
from workbench.prepare.stage import Refined, Refinement
from workbench.prepare.terrain.floors import lowest_of_each
from workbench.spatial.geometry import span
from workbench.spatial.nearest import nearest_neighbors
from workbench.spatial.points import Points
from workbench.spatial.sorting import stable_order
from workbench.spatial.union_find import find_root
from workbench.spatial.voxels import group_by_voxel

_NEIGHBORS = 9
_CELLS_BETWEEN_LAYERS = 16
_TOPS_PER_PASS = 1 << 15


class SplitAtPeaks(Refinement):
    """A watershed of each cluster's top surface, as seen from above. z must be up.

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

    def refine(self, selection: Selection, ids: Labels, work: Work) -> Refined:
        own = selection.of_points(ids)
        if not (is_clustered := own >= 0).any():
            return Refined(ids, "There are no clusters to split.")
        clusters, values = own[is_clustered], selection.points.values.compress(is_clustered, axis=0)
        # Each cluster gets a flat layer of its own, so that cells and neighbours stay within it.
        layers = values.copy()
        layers[:, 2] = (clusters + 0.5) * (_CELLS_BETWEEN_LAYERS * self.cell)
        cells = group_by_voxel(Points(layers, work), (self.cell,) * 3, work)
        values[:, 2] *= -1
        tops = lowest_of_each(Points(values, work), cells, work)
        depths, members = tops[:, 2].copy(), cells.rows[cells.first[:-1]]
        tops[:, 2] = layers[members, 2]
        order = stable_order([depths], work)
        peaks = self._peak_of_each(tops, order, depths, clusters[members], work)

        new_ids, added = _number_peaks(peaks, clusters[members][order], int(ids.max()) + 1)
        of_cells = np.empty_like(new_ids)
        of_cells[order] = new_ids
        clusters[cells.rows] = of_cells.repeat(np.diff(cells.first))
        own = own.copy()
        own[is_clustered] = clusters
        return Refined(
            selection.ids_per_row(own),
            f"Split off {counted(added, 'cluster')}, each with a peak that stands at least "
            f"{self.prominence:g} above the dip to a higher one.",
        )

    def _peak_of_each(
        self, tops: Floats, order: Indices, depths: Floats, clusters: Labels, work: Work
    ) -> Indices:
        """Tops are numbered in `order`, highest first, and a peak is the number of its top."""
        tree, ranks = Points(tops, work).tree(work), np.empty_like(order)
        ranks[order] = np.arange(len(order))
        # Searching in the order of the map is much kinder to the cache.
        neighbors = np.empty((len(tops), min(_NEIGHBORS, len(tops))), np.int32)
        for start in range(0, len(tops), _TOPS_PER_PASS):
            part = slice(start, start + _TOPS_PER_PASS)
            neighbors[ranks[part]] = ranks[nearest_neighbors(tree, tops[part], _NEIGHBORS, work)[0]]
        peaks = np.arange(len(tops), dtype=np.int32)
        canopy = _Canopy(depths[order], clusters[order], neighbors, self.prominence)
        for start in range(0, len(tops), _TOPS_PER_PASS):
            work.check()
            _descend(canopy, peaks, start, min(start + _TOPS_PER_PASS, len(tops)))
        while not np.array_equal(peaks, higher := peaks[peaks]):
            work.check()
            peaks = higher
        return peaks


class _Canopy(NamedTuple):
    """Highest top first."""

    depths: Floats
    clusters: Labels
    neighbors: Indices
    prominence: float


def _number_peaks(peaks: Indices, clusters: Labels, first_free: int) -> tuple[Labels, int]:
    """Each top's id, and how many are new: a cluster's highest peak keeps the old one."""
    (roots,) = np.nonzero(peaks == np.arange(len(peaks)))
    lesser = np.delete(roots, np.unique(clusters[roots], return_index=True)[1])
    ids = clusters.copy()
    ids[lesser] = first_free + np.arange(len(lesser))
    return ids[peaks], len(lesser)


@kernel
def _descend(canopy: _Canopy, peaks: Indices, start: int, stop: int) -> None:
    """A top joins its nearest higher neighbour, and is a saddle between that and the others."""
    for top in span(start, stop):
        for other in canopy.neighbors[top]:
            if other < top and canopy.clusters[other] == canopy.clusters[top]:
                ours, theirs = find_root(peaks, top), find_root(peaks, other)
                lower = max(ours, theirs)
                if canopy.depths[top] - canopy.depths[lower] < canopy.prominence:
                    peaks[lower] = min(ours, theirs)
