"""DBSCAN's steps on plain arrays in input order, by the same kernels as in memory."""

from collections import deque

import numpy as np

from workbench.analysis.ranking import labels_from, rank_clusters
from workbench.clustering.density.border_points import attach_border_points
from workbench.clustering.density.sweep import link_core_points
from workbench.core.arrays import Floats, Indices, Labels, Mask
from workbench.core.labels import NOISE
from workbench.core.work import Work
from workbench.spatial.core_points import find_core_points, index_cells
from workbench.spatial.input_order import in_input_order
from workbench.spatial.points import Points

NO_ANCHOR = NOISE


class Neighborhoods:
    def __init__(self, xyz: Floats, radius: float, work: Work) -> None:
        self._index = index_cells(Points(xyz, work), radius, work)
        self._work = work
        self._rows = self._index.cells.rows

    def core(self, min_samples: int) -> Mask:
        return in_input_order(
            self._rows, find_core_points(self._index, min_samples, self._work), self._work
        )

    def linked(self, core: Mask) -> Labels:
        """The clusters of the core points, numbered from 0 with no gap."""
        stretches = link_core_points(self._index, core[self._rows], self._work)
        ids = deque(stretches, maxlen=1)[0].linked.ids(self._work)
        return labels_from(ids, rank_clusters(ids), self._work)

    def anchors(self, core: Mask, min_samples: int) -> Indices:
        """Each point's nearest core point in reach, or NO_ANCHOR. Ties go to the first."""
        anchors = np.where(core, np.arange(len(core), dtype=np.int32), np.int32(NO_ANCHOR))
        attach_border_points(self._index, min_samples, core[self._rows], anchors, self._work)
        return anchors


def squares_between(first: Floats, second: Floats) -> Floats:
    """Summed in the kernels' order, so that ties are the same."""
    x, y, z = ((first - second) ** 2).T
    return np.asarray(x + y + z)
