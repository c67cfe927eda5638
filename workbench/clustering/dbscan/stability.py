"""How stable DBSCAN's result is at each radius, from the single-linkage dendrogram.

A cluster with the share p of the points carries the information p log(1 / p). The sum is the
entropy of the labels, which is 0 for one cluster and rises with each split. A cluster counts only
as far as it keeps its size when the radius grows by a quarter. Chance clusters do not: they merge.
"""

from typing import NamedTuple

import numpy as np

from workbench.clustering.hdbscan.hierarchy import Dendrogram
from workbench.core.arrays import Floats, Indices
from workbench.core.jit import kernel

_FACTORS = 2.0 ** (np.arange(-24, 72) / 12)
_STEPS_AHEAD = 4


class Stability(NamedTuple):
    radii: Floats
    scores: Floats
    clustered: Floats
    """The share of the points that are core points of a cluster."""


def stability_by_radius(groups: Dendrogram, typical: float, least_size: int) -> Stability:
    """Try radii from a quarter of the `typical` one upwards, and ignore smaller clusters."""
    radii, count = typical * _FACTORS, len(groups.level)
    formed = radii.searchsorted(groups.level).astype(np.int32)
    sizes, stable, logs = _sum_clusters(groups, formed, least_size, len(radii))
    scores = (stable * np.log(sizes.clip(1)) - logs).clip(0) / count
    return Stability(*(each[:-_STEPS_AHEAD] for each in (radii, scores, sizes / count)))


@kernel
def _sum_clusters(groups: Dendrogram, formed: Indices, least_size: int, steps: int) -> Floats:
    """At each radius, sum the clusters' sizes, their stable sizes, and those times log(size)."""
    sums = np.zeros((3, steps))
    for group in range(len(formed)):
        size, later = groups.size[group], group
        if size < least_size:
            continue
        for step in range(formed[group], formed[groups.parent[group]]):
            while formed[groups.parent[later]] <= min(step + _STEPS_AHEAD, steps - 1):
                later = groups.parent[later]
            stable = size * (size / groups.size[later]) ** 2
            sums[0, step] += size
            sums[1, step] += stable
            sums[2, step] += stable * np.log(size)
    return sums
