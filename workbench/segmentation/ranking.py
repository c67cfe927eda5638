"""Counts the points of the clusters, and numbers them: largest first, ties by lowest row."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Labels, read_only
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS


class Ranking(NamedTuple):
    ids: Indices
    """The ids of the clusters that have points, in the order of their labels."""
    sizes: Indices
    """The number of points in each of those clusters."""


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


def sizes_and_first_rows(ids: Labels) -> tuple[Indices, Indices]:
    """Return each id's size and first row. The first row is undefined if the size is 0."""
    return _tally(read_only(ids), max(int(ids.max(initial=-1)) + 1, 0))


def renumbered(ids: Labels, new_ids: Labels, work: Work) -> Labels:
    """Return `new_ids[ids]`, except that negative ids stay as they are."""
    changed = np.empty_like(ids)
    work.spread(_look_up, len(ids), 8 * POINTS_PER_PASS, read_only(ids), new_ids, changed)
    return changed


@kernel
def _tally(ids: Labels, id_count: int) -> tuple[Indices, Indices]:
    sizes, first_rows = np.zeros(id_count + 1, np.int32), np.empty(id_count + 1, np.int32)
    for row in range(len(ids) - 1, -1, -1):
        place = max(ids[row] + 1, 0)  # Place 0 takes the points in no cluster, without a branch.
        sizes[place] += 1
        first_rows[place] = row
    return sizes[1:], first_rows[1:]


@kernel
def _look_up(ids: Labels, new_ids: Labels, changed: Labels, start: int, stop: int) -> None:
    for row in span(start, stop):
        changed[row] = new_ids[ids[row]] if ids[row] >= 0 else ids[row]
