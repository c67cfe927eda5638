"""Lloyd's method: assign every point, then move every centre to the mean of its points."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.clustering.centroids.assignment import table_of_totals
from workbench.clustering.centroids.coverage import Coverage
from workbench.clustering.centroids.totals import COUNT, move_to_means
from workbench.core.arrays import Floats, Mask
from workbench.core.work import Work
from workbench.spatial.tree import BoxTree


class Iteration(NamedTuple):
    centers: Floats
    error: float
    """With each point assigned to the nearest of `centers`."""
    moved: Floats
    moved_error: float
    """With the same assignment and the `moved` centres."""
    shift: float
    """The sum of the centres' squared moves."""
    reseeded: int
    """How many centres had no points, and moved to the points that were worst served."""

    @property
    def is_still(self) -> bool:
        """Whether every centre was at the mean of its points already."""
        return not (self.shift or self.reseeded)


def lloyd(tree: BoxTree, centers: Floats, work: Work) -> Iterator[Iteration]:
    """Goes on for ever: the caller decides when to stop."""
    while True:
        table = table_of_totals(tree, centers, work)
        moved = centers.copy()
        error, gain, shift, empty = move_to_means(table, moved)
        reseeded = empty and _reseed(tree, moved, table[:, COUNT] == 0, work)
        yield Iteration(centers, error, moved, max(error - gain, 0.0), shift, reseeded)
        centers = moved


def variance_without_strays(tree: BoxTree) -> float:
    """Per axis. One far point would inflate the plain variance, and end a run at once."""
    sample = tree.coords[:, :: max(1, len(tree.rows) // 500)]
    offsets = sample - np.median(sample, axis=1, keepdims=True)
    squares = np.sort((offsets**2).sum(axis=0))
    return float(squares[: len(squares) * 49 // 50 or 1].mean()) / len(tree.axes)


def _reseed(tree: BoxTree, centers: Floats, is_empty: Mask, work: Work) -> int:
    coverage = Coverage(tree, work)
    for center in centers[~is_empty]:
        coverage.add(center)
    for reseeded, empty in enumerate(np.flatnonzero(is_empty)):
        if coverage.error == 0:
            return reseeded
        centers[empty] = coverage.farthest()
        coverage.add(centers[empty])
    return int(is_empty.sum())
