"""A weighted sample that stands in for the whole cloud."""

from typing import NamedTuple

import numpy as np

from workbench.clustering.medoids.minkowski import distances_between
from workbench.core.arrays import Floats, Indices
from workbench.core.work import Work
from workbench.spatial.points import Points


class Sample(NamedTuple):
    rows: Indices
    """In random order, so that swaps are tried all over the cloud from the start."""
    weights: Floats
    """How many points each one stands for."""
    distances: Floats
    """Between all pairs."""


def weighted_sample(points: Points, size: int, p: float, work: Work) -> Sample:
    """At most `size` points; all of them, if that is enough."""
    rows, weights = np.arange(len(points), dtype=np.int32), np.ones(min(len(points), size))
    if len(points) > size:
        rows, weights = _spread_along_the_tree(points, size, work)
    order = np.random.default_rng(0).permutation(len(rows))
    distances = distances_between(points.values[rows[order]], p, work)
    return Sample(rows[order], weights[order], distances)


def _spread_along_the_tree(points: Points, size: int, work: Work) -> tuple[Indices, Floats]:
    """Evenly spaced draws, half by count and half by distance from the mean (Bachem et al., 2018).

    The second half is what keeps small, far groups in the sample.
    """
    tree = points.tree(work)
    squares = np.zeros(len(points))
    for column, mean in zip(tree.coords, tree.mean[0], strict=True):
        work.check()
        squares += (column - mean) ** 2
    remoteness = np.sqrt(squares)
    chances = 1 + remoteness / (remoteness.mean() or 1.0)
    work.check()
    running = chances.cumsum()
    spacing = running[-1] / size
    drawn, times = np.unique(
        running.searchsorted((np.arange(size) + 0.5) * spacing), return_counts=True
    )
    return tree.rows[drawn], times * spacing / chances[drawn]
