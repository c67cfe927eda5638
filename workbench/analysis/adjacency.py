"""Which clusters lie next to each other, estimated from a few points of each."""

from typing import NamedTuple

import numpy as np

from workbench.analysis.ranking import Ranking
from workbench.core.arrays import Floats, Indices, Keys, Labels, read_only
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.points import Points

_MOST_DELEGATES = 20_000
_NEIGHBORS = 10


class Adjacency(NamedTuple):
    """The neighbours of id i are `neighbors[first[i]:first[i + 1]]`."""

    first: Keys
    neighbors: Keys


def adjacency(positions: Floats, ids: Labels, ranking: Ranking, work: Work) -> Adjacency:
    """The delegates of all clusters reveal those that touch; one of each, those that are near."""
    id_count = int(ranking.ids.max()) + 1
    # A border's length goes with the root of the area, and so does the number of delegates.
    quotas = np.sqrt(ranking.sizes)
    quotas = np.ceil(quotas * min(1.0, _MOST_DELEGATES / quotas.sum()))
    strides = np.zeros(id_count, np.int32)
    strides[ranking.ids] = ranking.sizes // quotas
    delegates = _every_so_often(read_only(ids), strides, int(2 * quotas.sum()))
    one_of_each = np.empty(id_count, np.int32)
    one_of_each[ids[delegates]] = delegates

    pairs = []
    for rows in (delegates, one_of_each[ranking.ids]):
        sample = Points(positions[rows], work)
        tree = sample.tree(work)
        owners = ids[rows].astype(np.int64)
        others = owners[nearest_neighbors(tree, sample.values[tree.rows], _NEIGHBORS, work).rows]
        owners = np.broadcast_to(owners[tree.rows, None], others.shape)
        differ = owners != others
        owners, others = owners[differ], others[differ]
        pairs += [owners << 32 | others, others << 32 | owners]
    edges = np.sort(np.concatenate(pairs))
    edges = edges[np.diff(edges, prepend=-1) > 0]
    return Adjacency(edges.searchsorted(np.arange(id_count + 1) << 32), edges & 0xFFFFFFFF)


@kernel
def _every_so_often(ids: Labels, strides: Indices, capacity: int) -> Indices:
    """The rows of every `strides[id]`th point of each cluster."""
    rows, count = np.empty(capacity, np.int32), 0
    passed = np.zeros(len(strides), np.int32)
    for row, cluster in enumerate(ids):
        if cluster >= 0:
            passed[cluster] += 1
            if passed[cluster] == strides[cluster]:
                passed[cluster], rows[count] = 0, row
                count += 1
    return rows[:count]
