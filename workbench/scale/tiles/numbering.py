"""Makes clusters of linked pieces, and numbers them: largest first, ties to the lowest row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Indices, Keys, Labels, Mask
from workbench.core.jit import kernel
from workbench.core.labels import all_noise
from workbench.spatial.union_find import find_root, join

_NO_ROW = np.iinfo(np.int64).max


class Tally(NamedTuple):
    """For each of some groups of points."""

    sizes: Keys
    first_rows: Keys

    def add(self, groups: AnyArray, more: "Tally") -> None:
        np.add.at(self.sizes, groups, more.sizes)
        np.minimum.at(self.first_rows, groups, more.first_rows)


def empty_tally(count: int) -> Tally:
    return Tally(np.zeros(count, np.int64), np.full(count, _NO_ROW))


def tally(groups: AnyArray, rows: Keys, count: int) -> Tally:
    """Of the points in groups 0 up to `count`. Negative ones are in none."""
    total = empty_tally(count + 1)
    total.add(np.maximum(groups, -1), Tally(np.ones(len(rows), np.int64), rows))
    return Tally(total.sizes[:-1], total.first_rows[:-1])


def number_clusters(
    pieces: Tally, links: Keys, keeps: Callable[[Keys], Mask]
) -> tuple[Labels, Keys]:
    """Each piece's label, and each label's size. `keeps` tells by size which are no noise."""
    roots = _roots(links, len(pieces.sizes))
    clusters = empty_tally(len(pieces.sizes))
    clusters.add(roots, pieces)
    kept = np.flatnonzero(keeps(clusters.sizes))
    kept = kept[np.lexsort([clusters.first_rows[kept], -clusters.sizes[kept]])]
    labels = all_noise(len(roots))
    labels[kept] = np.arange(len(kept))
    return labels[roots], clusters.sizes[kept]


@kernel
def _roots(links: Keys, count: int) -> Indices:
    parent = np.arange(count).astype(np.int32)
    for link in links:
        join(parent, link >> 32, link & 0xFFFFFFFF)
    for piece in range(count):
        parent[piece] = find_root(parent, piece)
    return parent
