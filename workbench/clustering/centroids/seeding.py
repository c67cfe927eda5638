"""The steps in which the first centres are chosen."""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from workbench.clustering.centroids import starts
from workbench.clustering.centroids.assignment import nearest_centers
from workbench.clustering.centroids.grouping import in_input_order
from workbench.core.arrays import Floats, Labels
from workbench.core.labels import NOISE
from workbench.core.step import Step
from workbench.core.wording import counted
from workbench.core.work import Work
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
            remoteness = partial(_remoteness, points, chosen[: count - 1])
            yield Step(
                f"Centre {count} of {k} is {self.later if count > 1 else self.first}.",
                lambda _: np.full(len(points), NOISE, np.int32),
                centers=shown[:count],
                highlight=remoteness if self.favors_far_points and count > 1 else None,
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
            partial(in_input_order, tree, groups),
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


def _remoteness(points: Points, centers: Floats, work: Work) -> Floats:
    """Each point's squared distance from the nearest centre, scaled to at most 1."""
    tree, squares = points.tree(work), np.empty(len(points))
    nearest, places = nearest_centers(tree, centers, work), centers + tree.origin

    def measure(start: int, stop: int) -> None:
        offsets = points.values[start:stop] - places[nearest[start:stop]]
        squares[start:stop] = np.einsum("ij,ij->i", offsets, offsets)

    work.spread(measure, len(points), POINTS_PER_PASS)
    usual_most = np.quantile(squares[:: max(1, len(squares) // 2000)], 0.97)
    return np.minimum(squares / (usual_most or 1.0), 1.0)
