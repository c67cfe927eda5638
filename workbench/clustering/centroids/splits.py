"""A record of two-way splits, which labels any point and so stands in for the labels."""

import numpy as np

from workbench.clustering.centroids.halving import Halves
from workbench.core.arrays import Floats, Indices, Labels, read_only
from workbench.core.jit import kernel
from workbench.core.step import Lines
from workbench.core.work import Work
from workbench.spatial.geometry import Axes, span

_NEVER = np.iinfo(np.int32).max
_EFFORT_PER_CHUNK = 1 << 21


class Splits:
    """Split i makes cluster i + 1. Later splits only add to the record, so steps can share it."""

    def __init__(self, origin: Floats, most: int) -> None:
        self.count, self._origin = 0, origin
        self._dividers, self._ends = np.empty((2, most + 1, 2, len(origin)))
        self._middles = np.empty((most + 1, len(origin)))
        self._ids = np.empty((most + 1, 2), np.int32)
        # The split that next divides each half.
        self._next = np.full((most + 1, 2), _NEVER, np.int32)
        self._made_by: dict[int, tuple[int, int]] = {}
        self._depths = np.zeros(most + 1, np.int32)

    def add(self, cluster: int, halves: Halves) -> list[int]:
        """Returns the ids of the halves. The larger keeps the cluster's."""
        split, sizes = self.count, halves.sizes
        ids = [cluster, split + 1] if sizes[0] >= sizes[1] else [split + 1, cluster]
        self._dividers[split], self._ends[split] = halves.dividers, halves.means
        self._middles[split], self._ids[split] = sizes @ halves.means / sizes.sum(), ids
        if cluster in self._made_by:
            self._next[self._made_by[cluster]] = split
        self._made_by |= {ids[0]: (split, 0), ids[1]: (split, 1)}
        self._depths[ids] = self._depths[cluster] + 1
        self.count += 1
        return ids

    def ids(self, count: int, values: Floats, work: Work) -> Labels:
        """Of (M, D) points, after the first `count` splits."""
        found, values = np.empty(len(values), np.int32), read_only(np.ascontiguousarray(values))
        axes = tuple(range(len(self._origin)))
        chunk = _EFFORT_PER_CHUNK // (len(axes) * (int(self._depths.max()) + 4))
        record = self._origin, self._dividers, self._next, self._ids, count
        work.spread(_descend, len(values), max(chunk, 1), axes, *record, values, found)
        return found

    def branches(self, count: int) -> Lines:
        """From the mean of each cluster that was split to the means of its halves."""
        middles = np.repeat(self._middles[:count], 2, axis=0)
        segments = np.stack([middles, self._ends[:count].reshape(middles.shape)], axis=1)
        return Lines(segments + self._origin, self._ids[:count].ravel())


@kernel
def _descend(
    axes: Axes,
    origin: Floats,
    dividers: Floats,
    next_splits: Indices,
    ids: Labels,
    count: int,
    values: Floats,
    found: Labels,
    start: int,
    stop: int,
) -> None:
    for row in span(start, stop):
        split = cluster = 0
        while split < count:
            to_first = to_second = 0.0
            for axis in range(len(axes)):
                value = values[row, axis] - origin[axis]
                to_first += (value - dividers[split, 0, axis]) ** 2
                to_second += (value - dividers[split, 1, axis]) ** 2
            side = int(to_second < to_first)
            split, cluster = next_splits[split, side], ids[split, side]
        found[row] = cluster
