"""Ways to choose the first centres, which are relative to the tree's origin.

Most yield them one by one in an order that does not depend on `k`, so nudging `k` keeps the first
ones in place. The others divide the points into groups, whose means are the centres.
"""

from collections.abc import Iterator

import numpy as np

from workbench.clustering.centroids.coverage import Coverage
from workbench.core.arrays import Floats, Labels
from workbench.core.work import Work
from workbench.spatial.nearest import nearest_neighbors
from workbench.spatial.points import Points
from workbench.spatial.tree import BoxTree

DRAWS_PER_CENTER = 4

_DENSITY_SAMPLE = 10_000
_DENSITY_NEIGHBORS = 20


def plus_plus(points: Points, k: int, random: np.random.Generator, work: Work) -> Iterator[Floats]:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007). Ends early if all points are centres."""
    tree = points.tree(work)
    coverage = Coverage(tree, work)
    center = tree.coords[:, random.integers(len(points))]
    yield center
    for _ in range(k - 1):
        coverage.add(center)
        if coverage.error == 0:
            return
        center = coverage.best_of_draws(DRAWS_PER_CENTER, random)
        yield center


def random_points(
    points: Points, k: int, random: np.random.Generator, work: Work
) -> Iterator[Floats]:
    origin, taken = points.tree(work).origin, set[int]()
    while len(taken) < min(k, len(points)):
        if (row := int(random.integers(len(points)))) not in taken:
            taken.add(row)
            yield points.values[row] - origin


def farthest_points(points: Points, k: int, _: np.random.Generator, work: Work) -> Iterator[Floats]:
    """The point farthest from the mean, then always the one farthest from every centre so far."""
    tree = points.tree(work)
    coverage = Coverage(tree, work)
    coverage.add(tree.mean[0])
    center, coverage = coverage.farthest(), Coverage(tree, work)
    for _count in range(k):
        yield center
        coverage.add(center)
        if coverage.error == 0:
            return
        center = coverage.farthest()


def densest_points(points: Points, k: int, _: np.random.Generator, work: Work) -> Iterator[Floats]:
    """The densest point of a sample, then always the greatest density × distance to any centre.

    Density is 1 over the radius that holds 20 points, so a stray point never scores highly.
    """
    sample = Points(points.values[points.sample_rows(_DENSITY_SAMPLE)], work)
    found = nearest_neighbors(sample.tree(work), sample.values, _DENSITY_NEIGHBORS, work)
    radii = np.sqrt(found.squared_distances[:, -1])
    radii = np.maximum(radii, radii[radii > 0].min() if radii.any() else 1.0)
    coords = (sample.values - points.tree(work).origin).T.copy()
    chosen, squares = radii.argmin(), np.full(len(sample), np.inf)
    for _count in range(min(k, len(points))):
        yield coords[:, chosen]
        squares = np.minimum(squares, ((coords - coords[:, chosen, None]) ** 2).sum(axis=0))
        chosen = (np.sqrt(squares) / radii).argmax()


def random_groups(tree: BoxTree, k: int, random: np.random.Generator, work: Work) -> Labels:
    """For each point in tree order. No group is empty."""
    groups = random.integers(k, size=len(tree.rows), dtype=np.int32)
    groups[random.choice(len(groups), k, replace=False)] = np.arange(k)
    return groups


def equal_bands(tree: BoxTree, k: int, _: np.random.Generator, work: Work) -> Labels:
    """For each point in tree order, its band of the sum of its standardised features."""
    sums = np.zeros(len(tree.rows))
    for column, mean, width in zip(
        tree.coords, tree.mean[0], tree.high[0] - tree.low[0], strict=True
    ):
        work.check()
        if width > 0:
            offsets = (column - mean) / width
            sums += offsets / offsets.std()
    sums -= sums.min()
    bands: Labels = np.minimum(sums * (k / (sums.max() or 1.0)), k - 1).astype(np.int32)
    return bands


def group_means(tree: BoxTree, groups: Labels, k: int, work: Work) -> Floats:
    """An empty group gets the mean of the largest, which leaves one of the two to be reseeded."""
    places, means = groups.astype(np.intp), np.empty((k, len(tree.axes)))
    sizes = np.bincount(places, minlength=k)
    for axis, column in enumerate(tree.coords):
        work.check()
        means[:, axis] = np.bincount(places, column, k) / np.maximum(sizes, 1)
    means[sizes == 0] = means[sizes.argmax()]
    return means
