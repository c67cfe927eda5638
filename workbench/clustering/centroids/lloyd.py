"""Lloyd's method: assign every point, then move every centre to the mean of its points."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.clustering.centroids.assignment import totals_by_center
from workbench.clustering.centroids.coverage import Coverage
from workbench.core.arrays import Floats, Mask
from workbench.core.work import Work
from workbench.spatial.tree import BoxTree

# One point changing sides moves a centre much further than this share of its cluster's size.
_ROUNDING = 1e-12


class Iteration(NamedTuple):
    centers: Floats
    error: float
    """With each point assigned to the nearest of `centers`."""
    moved: Floats
    moved_error: float
    """With the same assignment and the `moved` centres."""
    squared_shifts: Floats
    reseeded: int
    """How many centres had no points, and moved to the points that were worst served."""
    is_still: bool
    """Whether every centre was at the mean of its points already."""


def lloyd(tree: BoxTree, centers: Floats, work: Work) -> Iterator[Iteration]:
    """Goes on for ever: the caller decides when to stop."""
    while True:
        counts, errors, pulls = totals_by_center(tree, centers, work)
        sizes = np.maximum(counts, 1)
        shifts = pulls / sizes[:, None]
        moved, squared_shifts = centers + shifts, np.vecdot(shifts, shifts)
        error = float(errors.sum())
        moved_error = max(error - float(counts @ squared_shifts), 0.0)
        reseeded = 0 if counts.all() else _reseed(tree, moved, counts == 0, work)
        rounding = _ROUNDING**2 * (errors / sizes + np.vecdot(centers, centers))
        is_still = not reseeded and bool((squared_shifts <= rounding).all())
        yield Iteration(centers, error, moved, moved_error, squared_shifts, reseeded, is_still)
        centers = moved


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
