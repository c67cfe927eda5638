"""The steps in which the first centres are chosen."""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from workbench.clustering.centroids import starts
from workbench.clustering.centroids.assignment import nearest_centers, predict_nearest
from workbench.core.arrays import Floats, Labels
from workbench.core.labels import all_noise
from workbench.core.step import Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.input_order import in_input_order
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import Points
from workbench.spatial.tree import BoxTree

StartName = Literal["k-means++", "random", "partition", "densest", "farthest", "bands"]
RANDOM_STARTS = ("k-means++", "random", "partition")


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
                glance=partial(_glance, points, earlier),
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
        centers = starts.group_means(tree, groups, k, work)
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
        starts.plus_plus,
        _AT_RANDOM,
        f"the best of {starts.DRAWS_PER_CENTER} points drawn with a preference for those far from "
        "every centre (pale)",
    ),
    "random": _OneByOne(starts.random_points, _AT_RANDOM, _AT_RANDOM, favors_far_points=False),
    "partition": _FromGroups(
        starts.random_groups,
        "The points are dealt at random into {groups}. Their means, all near the middle, are the "
        "first centres.",
    ),
    "densest": _OneByOne(
        starts.densest_points,
        "the point whose neighbours are closest",
        "the point that best combines close neighbours with being far from every centre (pale)",
    ),
    "farthest": _OneByOne(
        starts.farthest_points,
        "the point farthest from the cloud's mean",
        "the point farthest from every centre so far (far points are pale)",
    ),
    "bands": _FromGroups(
        starts.equal_bands,
        "The sum of each point's standardised features is cut into {bands}, whose means are the "
        "first centres.",
    ),
}


def _glance(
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
