"""Lloyd's method: assign every point, then move every centre to the mean of its points."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.clustering.centroids.assignment import totals_by_center
from workbench.clustering.centroids.coverage import Coverage
from workbench.core.arrays import Floats, Mask
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.tree import BoxTree

# One point changing sides moves a centre much further than this share of its coordinates.
_ROUNDING = 1e-14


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
        counts, errors, pulls = totals_by_center(tree, centers, work)
        moved = centers.copy()
        error, gain, shift, empty = _move_to_means(counts, errors, pulls, moved)
        reseeded = empty and _reseed(tree, moved, counts == 0, work)
        yield Iteration(centers, error, moved, max(error - gain, 0.0), shift, reseeded)
        centers = moved


@kernel
def _move_to_means(
    counts: Floats, errors: Floats, pulls: Floats, centers: Floats
) -> tuple[float, float, float, int]:
    """Returns the error, how much the move lowers it, the shift, and the number of empty ones."""
    error = gain = shift = 0.0
    empty = 0
    for center, count in enumerate(counts):
        if count == 0:
            empty += 1
            continue
        error += errors[center]
        move, scale = 0.0, errors[center] / count
        for axis in range(centers.shape[1]):
            move += (pulls[center, axis] / count) ** 2
            scale += centers[center, axis] ** 2
        if move > _ROUNDING**2 * scale:
            gain, shift = gain + count * move, shift + move
            for axis in range(centers.shape[1]):
                centers[center, axis] += pulls[center, axis] / count
    return error, gain, shift, empty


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
