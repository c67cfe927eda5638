"""The initialisation (seeding) of k-means: k-means++, random points (Forgy) and others.

Most methods yield centroids one by one, in an order that does not depend on k, so changing k keeps
the earlier ones in place. The others divide the points into groups, whose means are the centroids.
Centroids are relative to the tree's origin.
"""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from workbench.clustering.kmeans.assignment import nearest_centroids, predict_nearest
from workbench.core.arrays import Floats, Labels
from workbench.core.jit import inline, kernel
from workbench.core.pointwise import Pointwise, predicted, unclustered
from workbench.core.simd import WIDTH, broadcast, lane_max, lane_sum, load, maximum, minimum, store
from workbench.core.step import Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.geometry import span, squared_distance_to_box, squared_distances
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.ordering import POINTS_PER_PASS, filled
from workbench.spatial.points import Points
from workbench.spatial.reordering import reordered
from workbench.spatial.tree import LEAF, BoxTree

_POINTS_WORTH_A_THREAD = 1 << 15
DRAWS_PER_CENTER = 4

_DENSITY_SAMPLE = 10_000
_DENSITY_NEIGHBORS = 20
InitName = Literal["k-means++", "random", "partition", "densest", "farthest", "bands"]
RANDOM_INITS = ("k-means++", "random", "partition")


class _Distances(NamedTuple):
    """Squared distances from the points to their nearest centroid."""

    of_point: Floats
    greatest: Floats
    """The maximum in each node. A new centroid further than this from the box changes nothing."""
    total: Floats
    """The sum in each node."""


class CentroidDistances:
    """The distance from each point to the nearest of a growing set of centroids. Add one first."""

    def __init__(self, tree: BoxTree, work: Work) -> None:
        self._tree, self._work, self._center_count = tree, work, 0
        per_node = np.full((2, len(tree.child)), np.inf)
        self._distances = _Distances(filled(tree.rows.shape, np.float64(np.inf), work), *per_node)

    @property
    def inertia(self) -> float:
        """The sum of the squared distances. It is 0 once there is a centroid on every point."""
        return float(self._distances.total[0])

    def add(self, center: Floats) -> None:
        self._work.check()
        _inertia_gains(self._tree, self._distances, center.reshape(-1, 1).copy(), True, 0, 1)
        self._center_count += 1

    def farthest(self) -> Floats:
        tree, distances, node = self._tree, self._distances, 0
        while (left := tree.child[node]) != LEAF:
            node = left + (distances.greatest[left] < distances.greatest[node])
        start, stop = tree.start[node], tree.stop[node]
        return tree.coords[:, start + distances.of_point[start:stop].argmax()]

    def best_of_draws(self, draws: int, random: np.random.Generator) -> Floats:
        """Draw points by squared distance (D² sampling), and return the best new centroid."""
        tree, distances = self._tree, self._distances
        drawn = tree.coords.take([_draw(tree, distances, u) for u in random.random(draws)], axis=1)
        chunk = max(1, _POINTS_WORTH_A_THREAD * self._center_count // len(tree.rows))
        gains = self._work.spread(_inertia_gains, draws, chunk, tree, distances, drawn, False)
        return drawn[:, np.concatenate(gains).argmax()]


@kernel
def _inertia_gains(
    tree: BoxTree, distances: _Distances, centers: Floats, keep: bool, first: int, last: int
) -> Floats:
    """How much each of these columns of `centers` lowers the inertia. `keep` also adds them."""
    gains = np.zeros(last - first)
    stack = np.empty(2 * tree.depth, np.int32)
    for center in span(first, last):
        stack[0], pending = 0, 1
        while pending:
            pending -= 1
            node = stack[pending]
            if node < 0:
                _sum_children(distances, ~node, tree.child[~node])
                continue
            gap = squared_distance_to_box(tree.axes, centers, center, tree.low, tree.high, node)
            if gap >= distances.greatest[node]:
                continue
            if tree.child[node] != LEAF:
                stack[pending] = ~node  # It is popped again after both children.
                pending += keep
                stack[pending], stack[pending + 1] = tree.child[node] + 1, tree.child[node]
                pending += 2
            else:
                gains[center - first] += _leaf_gain(tree, distances, node, centers, center, keep)
    return gains


@inline
def _sum_children(distances: _Distances, node: int, left: int) -> None:
    distances.greatest[node] = max(distances.greatest[left], distances.greatest[left + 1])
    distances.total[node] = distances.total[left] + distances.total[left + 1]


@inline
def _leaf_gain(
    tree: BoxTree, distances: _Distances, leaf: int, centers: Floats, center: int, keep: bool
) -> float:
    gain = greatest = total = broadcast(0.0)
    stop = tree.stop[leaf]
    for point in range(tree.start[leaf], stop, WIDTH):
        before = load(distances.of_point, point, stop, 0.0)
        after = minimum(
            before, squared_distances(tree.axes, tree.coords, point, stop, centers, center)
        )
        gain, greatest, total = gain + (before - after), maximum(greatest, after), total + after
        if keep:
            store(distances.of_point, point, stop, after)
    if keep:
        distances.greatest[leaf], distances.total[leaf] = lane_max(greatest), lane_sum(total)
    return lane_sum(gain)


@kernel
def _draw(tree: BoxTree, distances: _Distances, fraction: float) -> int:
    """Find the point at which the cumulative squared distance passes this fraction of the total."""
    node, rest = 0, fraction * distances.total[0]
    while tree.child[node] != LEAF:
        node = tree.child[node]
        if rest >= distances.total[node] and distances.total[node + 1] > 0:
            rest -= distances.total[node]
            node += 1
    drawn = 0
    for point in span(tree.start[node], tree.stop[node]):
        if distances.of_point[point] > 0 and rest >= 0:
            drawn = point
            rest -= distances.of_point[point]
    return drawn


def kmeans_plus_plus(
    points: Points, k: int, random: np.random.Generator, work: Work
) -> Iterator[Floats]:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007). It ends early if no point is left."""
    tree = points.tree(work)
    distances = CentroidDistances(tree, work)
    center = tree.coords[:, random.integers(len(points))]
    yield center
    for _ in range(k - 1):
        distances.add(center)
        if distances.inertia == 0:
            return
        center = distances.best_of_draws(DRAWS_PER_CENTER, random)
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
    """Farthest point sampling (maximin), starting with the point farthest from the mean."""
    tree = points.tree(work)
    distances = CentroidDistances(tree, work)
    distances.add(tree.mean[0])
    center, distances = distances.farthest(), CentroidDistances(tree, work)
    for _count in range(k):
        yield center
        distances.add(center)
        if distances.inertia == 0:
            return
        center = distances.farthest()


def densest_points(points: Points, k: int, _: np.random.Generator, work: Work) -> Iterator[Floats]:
    """The densest point of a sample, then the greatest density × distance to any centroid.

    Density is 1 over the radius that holds 20 points, so an outlier never scores highly.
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
    """Give each point, in tree order, a random group. No group is empty."""
    groups = random.integers(k, size=len(tree.rows), dtype=np.int32)
    groups[random.choice(len(groups), k, replace=False)] = np.arange(k)
    return groups


def equal_bands(tree: BoxTree, k: int, _: np.random.Generator, work: Work) -> Labels:
    """Give each point, in tree order, a band by the sum of its standardised features."""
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
    """An empty group gets the mean of the largest group, and is relocated in the first update."""
    places, means = groups.astype(np.intp), np.empty((k, len(tree.axes)))
    sizes = np.bincount(places, minlength=k)
    for axis, column in enumerate(tree.coords):
        work.check()
        means[:, axis] = np.bincount(places, column, k) / np.maximum(sizes, 1)
    means[sizes == 0] = means[sizes.argmax()]
    return means


class _SequentialInit(NamedTuple):
    centers: Callable[[Points, int, np.random.Generator, Work], Iterator[Floats]]
    first: str
    """The words that complete "Centroid 1 of 5 is ..."."""
    later: str
    favors_far_points: bool = True

    def steps(
        self, points: Points, k: int, random: np.random.Generator, work: Work
    ) -> Generator[Step, None, Floats]:
        origin, count = points.tree(work).origin, 0
        chosen, shown = np.empty((2, k, len(points.axes)))
        for count, center in enumerate(self.centers(points, k, random, work), start=1):
            chosen[count - 1], shown[count - 1] = center, center + origin
            earlier = chosen[: count - 1 if self.favors_far_points else 0]
            yield Step(
                f"Centroid {count} of {k} is {self.later if count > 1 else self.first}.",
                unclustered(len(points)),
                centers=shown[:count],
                highlight=_remoteness_from(earlier, points) if len(earlier) else None,
                line="start",
            )
            work.check()
        return chosen[:count]


class _PartitionInit(NamedTuple):
    groups: Callable[[BoxTree, int, np.random.Generator, Work], Labels]
    caption: str

    def steps(
        self, points: Points, k: int, random: np.random.Generator, work: Work
    ) -> Generator[Step, None, Floats]:
        tree, k = points.tree(work), min(k, len(points))
        groups = self.groups(tree, k, random, work)
        centers = group_means(tree, groups, k, work)
        yield Step(
            self.caption.format(groups=counted(k, "group"), bands=counted(k, "equal band")),
            reordered(tree.rows, groups.__getitem__),
            centers=centers + tree.origin,
            line="start",
            nbytes=groups.nbytes,
        )
        return centers


_AT_RANDOM = "a point chosen at random"

INITIALIZERS: dict[InitName, _SequentialInit | _PartitionInit] = {
    "k-means++": _SequentialInit(
        kmeans_plus_plus,
        _AT_RANDOM,
        f"the best of {DRAWS_PER_CENTER} random points. Points far from all centroids (pale) are "
        "more likely to be chosen",
    ),
    "random": _SequentialInit(random_points, _AT_RANDOM, _AT_RANDOM, favors_far_points=False),
    "partition": _PartitionInit(
        random_groups,
        "The points are divided at random into {groups}. The means of the groups, all near the "
        "middle, are the initial centroids.",
    ),
    "densest": _SequentialInit(
        densest_points,
        "the point with the highest density",
        "a point with high density that is also far from all other centroids. Far points are pale",
    ),
    "farthest": _SequentialInit(
        farthest_points,
        "the point farthest from the mean of the cloud",
        "the point farthest from all centroids so far. Far points are pale",
    ),
    "bands": _PartitionInit(
        equal_bands,
        "The points are divided into {bands} by the sum of their standardised features. The "
        "means of the bands are the initial centroids.",
    ),
}


def _remoteness_from(centers: Floats, points: Points) -> Pointwise:
    remoteness = partial(_remoteness, points, centers)
    return predicted(points.values, remoteness, partial(remoteness, None))


def _remoteness(points: Points, centers: Floats, some: Floats | None, work: Work) -> Floats:
    """The squared distance to the nearest centroid, scaled to 1, for `some` points or all."""
    tree, sample = points.tree(work), points.values[:: 1 + len(points) // 2000]
    places, predict = centers + tree.origin, partial(predict_nearest, tree.origin, centers)
    values = points.values if some is None else some
    nearest = nearest_centroids(tree, centers, work) if some is None else predict(some, work)
    usual_most = np.quantile(((sample - places[predict(sample, work)]) ** 2).sum(axis=1), 0.97)
    remoteness = np.empty(len(values))

    def measure(start: int, stop: int) -> None:
        offsets = values[start:stop] - places.take(nearest[start:stop], axis=0)
        squares = np.einsum("ij,ij->i", offsets, offsets)
        remoteness[start:stop] = np.minimum(squares / (usual_most or 1.0), 1.0)

    work.spread(measure, len(values), POINTS_PER_PASS)
    return remoteness
