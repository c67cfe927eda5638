"""Ways to choose the first centres. Each yields them one by one, relative to the tree's origin.

One that runs out of distinct points yields fewer than `k`.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from workbench.clustering.centroids.coverage import Coverage
from workbench.core.arrays import Floats
from workbench.core.work import Work
from workbench.spatial.points import Points

# Not growing with k keeps the first centres in place when k is nudged.
_DRAWS_PER_CENTER = 4


def _plus_plus(points: Points, k: int, random: np.random.Generator, work: Work) -> Iterator[Floats]:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007)."""
    tree = points.tree(work)
    coverage = Coverage(tree, work)
    center = tree.coords[:, random.integers(len(points))]
    yield center
    for _ in range(k - 1):
        coverage.add(center)
        if coverage.error == 0:
            return
        center = coverage.best_of_draws(_DRAWS_PER_CENTER, random)
        yield center


def _random(points: Points, k: int, random: np.random.Generator, work: Work) -> Iterator[Floats]:
    rows = random.choice(len(points), min(k, len(points)), replace=False)
    yield from points.values[rows] - points.tree(work).origin


class Start(NamedTuple):
    centers: Callable[[Points, int, np.random.Generator, Work], Iterator[Floats]]
    first: str
    """Completes "Centre 1 of 5 is ..."."""
    later: str
    favours_far_points: bool = False


_AT_RANDOM = "a point drawn at random"

STARTS = {
    "k-means++": Start(
        _plus_plus,
        _AT_RANDOM,
        f"the best of {_DRAWS_PER_CENTER} points drawn with a preference for those far from every "
        "centre (pale)",
        favours_far_points=True,
    ),
    "random": Start(_random, _AT_RANDOM, _AT_RANDOM),
}
