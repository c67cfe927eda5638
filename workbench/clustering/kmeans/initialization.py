"""How far each point is from the nearest of a growing set of centres.

Ways to choose the first centres, which are relative to the tree's origin.

Most yield them one by one in an order that does not depend on `k`, so nudging `k` keeps the first
ones in place. The others divide the points into groups, whose means are the centres.

The steps in which the first centres are chosen.
"""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from workbench.clustering.kmeans.assignment import nearest_centers, predict_nearest
from workbench.core.arrays import Floats, Labels
from workbench.core.jit import inline, kernel
from workbench.core.labels import all_noise
from workbench.core.simd import WIDTH, broadcast, lane_max, lane_sum, load, maximum, minimum, store
from workbench.core.step import Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.geometry import span, squared_distance_to_box, squared_distances
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.ordering import POINTS_PER_PASS, in_input_order
from workbench.spatial.points import Points
from workbench.spatial.tree import LEAF, BoxTree

_POINTS_WORTH_A_THREAD = 1 << 15
DRAWS_PER_CENTER = 4

_DENSITY_SAMPLE = 10_000
_DENSITY_NEIGHBORS = 20
StartName = Literal["k-means++", "random", "partition", "densest", "farthest", "bands"]
RANDOM_STARTS = ("k-means++", "random", "partition")


class _Distances(NamedTuple):
    """All are squared distances to the nearest centre."""

    of_point: Floats
    greatest: Floats
    """Per node. A new centre that is further than this from the box changes nothing in it."""
    total: Floats
    """Per node."""


class Coverage:
    """Centres are relative to the tree's origin. Add one before asking anything."""

    def __init__(self, tree: BoxTree, work: Work) -> None:
        self._tree, self._work, self._center_count = tree, work, 0
        per_node = np.full((2, len(tree.child)), np.inf)
        self._distances = _Distances(np.full(len(tree.rows), np.inf), *per_node)

    @property
    def error(self) -> float:
        """The sum of the squared distances: 0 once every point has a centre on it."""
        return float(self._distances.total[0])

    def add(self, center: Floats) -> None:
        self._work.check()
        _cover(self._tree, self._distances, center.reshape(-1, 1).copy(), True, 0, 1)
        self._center_count += 1

    def farthest(self) -> Floats:
        tree, distances, node = self._tree, self._distances, 0
        while (left := tree.child[node]) != LEAF:
            node = left + (distances.greatest[left] < distances.greatest[node])
        start, stop = tree.start[node], tree.stop[node]
        return tree.coords[:, start + distances.of_point[start:stop].argmax()]

    def best_of_draws(self, draws: int, random: np.random.Generator) -> Floats:
        """Of some points drawn in proportion to their squared distance, the most useful centre."""
        tree, distances = self._tree, self._distances
        drawn = tree.coords.take([_draw(tree, distances, u) for u in random.random(draws)], axis=1)
        chunk = max(1, _POINTS_WORTH_A_THREAD * self._center_count // len(tree.rows))
        gains = self._work.spread(_cover, draws, chunk, tree, distances, drawn, False)
        return drawn[:, np.concatenate(gains).argmax()]


@kernel
def _cover(
    tree: BoxTree, distances: _Distances, centers: Floats, keep: bool, first: int, last: int
) -> Floats:
    """How much each of these columns of `centers` would lower the error, or does if `keep`."""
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
                stack[pending] = ~node  # Comes up again once both children are done.
                pending += keep
                stack[pending], stack[pending + 1] = tree.child[node] + 1, tree.child[node]
                pending += 2
            else:
                gains[center - first] += _cover_leaf(tree, distances, node, centers, center, keep)
    return gains


@inline
def _sum_children(distances: _Distances, node: int, left: int) -> None:
    distances.greatest[node] = max(distances.greatest[left], distances.greatest[left + 1])
    distances.total[node] = distances.total[left] + distances.total[left + 1]


@inline
def _cover_leaf(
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
def _draw(tree: BoxTree, distances: _Distances, share: float) -> int:
    """The point at which the running total of squared distances passes this share of the whole."""
    node, rest = 0, share * distances.total[0]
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


class _OneByOne(NamedTuple):
    centers: Callable[[Points, int, np.random.Generator, Work], Iterator[Floats]]
    first: str
    """Completes "Centre 1 of 5 is ..."."""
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
                f"Centre {count} of {k} is {self.later if count > 1 else self.first}.",
                lambda _: all_noise(len(points)),
                centers=shown[:count],
                highlight=partial(_remoteness, points, earlier, None) if len(earlier) else None,
                preview=partial(_preview, points, earlier),
            )
            work.check()
        return chosen[:count]


class _FromGroups(NamedTuple):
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
            partial(in_input_order, tree.rows, groups),
            centers=centers + tree.origin,
            nbytes=groups.nbytes,
        )
        return centers


_AT_RANDOM = "a point drawn at random"

STARTS: dict[StartName, _OneByOne | _FromGroups] = {
    "k-means++": _OneByOne(
        plus_plus,
        _AT_RANDOM,
        f"the best of {DRAWS_PER_CENTER} points drawn with a preference for those far from "
        "every centre (pale)",
    ),
    "random": _OneByOne(random_points, _AT_RANDOM, _AT_RANDOM, favors_far_points=False),
    "partition": _FromGroups(
        random_groups,
        "The points are dealt at random into {groups}. Their means, all near the middle, are the "
        "first centres.",
    ),
    "densest": _OneByOne(
        densest_points,
        "the point whose neighbours are closest",
        "the point that best combines close neighbours with being far from every centre (pale)",
    ),
    "farthest": _OneByOne(
        farthest_points,
        "the point farthest from the cloud's mean",
        "the point farthest from every centre so far (far points are pale)",
    ),
    "bands": _FromGroups(
        equal_bands,
        "The sum of each point's standardised features is cut into {bands}, whose means are the "
        "first centres.",
    ),
}


def _preview(
    points: Points, centers: Floats, values: Floats, work: Work
) -> tuple[Labels, Floats | None]:
    remoteness = _remoteness(points, centers, values, work) if len(centers) else None
    return all_noise(len(values)), remoteness


def _remoteness(points: Points, centers: Floats, some: Floats | None, work: Work) -> Floats:
    """Of some of the points or all: the squared distance to the nearest centre, scaled to 1."""
    tree, sample = points.tree(work), points.values[:: 1 + len(points) // 2000]
    places, predict = centers + tree.origin, partial(predict_nearest, tree.origin, centers)
    values = points.values if some is None else some
    nearest = nearest_centers(tree, centers, work) if some is None else predict(some, work)
    usual_most = np.quantile(((sample - places[predict(sample, work)]) ** 2).sum(axis=1), 0.97)
    remoteness = np.empty(len(values))

    def measure(start: int, stop: int) -> None:
        offsets = values[start:stop] - places.take(nearest[start:stop], axis=0)
        squares = np.einsum("ij,ij->i", offsets, offsets)
        remoteness[start:stop] = np.minimum(squares / (usual_most or 1.0), 1.0)

    work.spread(measure, len(values), POINTS_PER_PASS)
    return remoteness
