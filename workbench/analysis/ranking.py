"""Turns an algorithm's cluster ids into labels: largest first, ties to the lowest row."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Labels, read_only
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.tally import renumbered, sizes_and_first_rows


class Ranking(NamedTuple):
    ids: Indices
    """Of the clusters that have points, in the order of their labels."""
    sizes: Indices
    """In the same order."""


def rank_clusters(ids: Labels) -> Ranking:
    sizes, first_rows = sizes_and_first_rows(ids)
    present = np.flatnonzero(sizes).astype(np.int32)
    order = present[np.argsort(first_rows[present] - (sizes[present].astype(np.int64) << 32))]
    return Ranking(order, sizes[order])


def labels_from(ids: Labels, ranking: Ranking, work: Work) -> Labels:
    label_of_id = np.empty(ranking.ids.max(initial=0) + 1, np.int32)
    label_of_id[ranking.ids] = np.arange(len(ranking.ids))
    return renumbered(ids, label_of_id, work)


def cluster_means(positions: Floats, labels: Labels, count: int) -> Floats:
    """Row i is the mean position of the points with label i."""
    return _means(read_only(positions), read_only(labels), count)


@kernel
def _means(positions: Floats, labels: Labels, count: int) -> Floats:
    """A running mean, which unlike a sum stays precise far from the origin."""
    means, sizes = np.zeros((count, positions.shape[1])), np.zeros(count)
    for row, label in enumerate(labels):
        if label >= 0:
            sizes[label] += 1
            for axis in range(positions.shape[1]):
                means[label, axis] += (positions[row, axis] - means[label, axis]) / sizes[label]
    return means
