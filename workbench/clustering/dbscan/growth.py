"""The steps of DBSCAN as its textbook tells it: one cluster at a time grows from a seed.

The textbook takes the seeds in any order. Here the largest clusters come first.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.clustering.circles import circles, lines_of
from workbench.clustering.dbscan.breadth_first import BreadthFirstSearch, Expansion
from workbench.core.arrays import Floats, Indices, Keys, Labels, Mask
from workbench.core.labels import NOISE
from workbench.core.pointwise import Pointwise, Some, gathering
from workbench.core.step import Lines, Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.points import Points

MOST_GROWN = 10
"""Only so many clusters grow step by step. The others appear in groups of doubling size."""
MOST_POINT_STEPS = 800
MOST_WAVE_STEPS = 200
_SMALL_CLOUD = 5000
_MOST_CIRCLES = 200
_MOST_SPOKES = 200
_CIRCLE_CANDIDATES, _OUTLINE_POINTS = 400, 5000
_SURROUNDINGS = 10
"""A close-up of a cluster reaches at least so many times eps from its middle."""


class _Cluster(NamedTuple):
    rank: int
    """It counts from 0, by size."""
    id: int
    expansion: Expansion


class Growth(NamedTuple):
    points: Points
    eps: float
    noun: str
    """What the points that can be expanded are called."""
    to_cloud: Callable[[Floats], Floats] | None = None
    """Maps positions back to the cloud, if `points` are a warped copy of it."""

    def steps(self, labelling: Callable[[Work], Labels], work: Work) -> Sequence[Step]:
        """The steps that lead to this labelling of the core points, in which others are noise."""
        ids = labelling(work)
        sizes = np.bincount(ids + 1)[1:]
        by_size = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        if len(by_size) == 0:
            return []
        search = BreadthFirstSearch(self.points.tree(work), ids != NOISE, self.eps)
        clusters = [
            _Cluster(rank, int(each), search.expand(int((ids == each).argmax()), work))
            for rank, each in enumerate(by_size[:MOST_GROWN])
        ]
        ranks = np.full(len(sizes) + 1, -1, np.int32)
        ranks[by_size] = np.arange(len(by_size))
        turns = np.zeros(len(ids), np.int32)
        for _, _, (rows, _) in clusters:
            turns[rows] = np.arange(len(rows), dtype=np.int32)
        steps = _Steps(self, gathering(ids), ranks, gathering(turns))
        return [*steps.of(clusters, sizes[by_size])]


class _Steps(NamedTuple):
    growth: Growth
    ids: Callable[[Some], Labels]
    ranks: Indices
    """For each id, followed by -1 for noise."""
    turns: Callable[[Some], Indices]
    """For each point of a cluster that grows step by step: its place in that cluster's queue."""

    @property
    def size(self) -> int:
        return len(self.growth.points)

    def of(self, clusters: list[_Cluster], sizes: Keys) -> Iterator[Step]:
        expansions = [cluster.expansion for cluster in clusters]
        points = _points_to_show(expansions) if self.size <= _SMALL_CLOUD else None
        # A large cluster takes more of the steps, since more of its growth can be seen.
        weights = sizes[: len(clusters)] ** (2 / 3)
        for cluster, share in zip(clusters, weights / weights.sum(), strict=True):
            yield self._seed(cluster)
            if points:
                yield from (self._point(cluster, int(done)) for done in points[cluster.rank])
            else:
                waves = _waves_to_show(cluster.expansion, int(share * MOST_WAVE_STEPS))
                yield from (self._wave(cluster, wave, done) for wave, done in waves)
            yield self._complete(cluster)
        done = len(clusters)
        while done < len(sizes):
            group = sizes[done : 2 * done]
            done += len(group)
            yield Step(
                f"The same for {counted(len(group), 'more cluster')} (pale), with at most "
                f"{counted(int(group[0]), self.growth.noun)} each. That makes {done:,}.",
                Pointwise.of(self.size, partial(self._largest, done)),
                {"clusters": done},
                highlight=Pointwise.of(
                    self.size, partial(self._are_ranked, done - len(group), done)
                ),
                line="seed",
            )

    def _seed(self, cluster: _Cluster) -> Step:
        caption = (
            f"Cluster {cluster.rank + 1} starts from a seed, in the middle of the circle: any "
            f"{self.growth.noun} that is in no cluster yet (grey)."
        )
        step = self._step(caption, cluster, 0, "start", partial(self._around_frontier, cluster, 0))
        points, _, _, to_cloud = self.growth
        place = points.values[cluster.expansion.rows[:1]]
        return replace(step, notes=[((to_cloud(place) if to_cloud else place)[0], "seed")])

    def _point(self, cluster: _Cluster, done: int) -> Step:
        before, after = cluster.expansion.reached[done - 1 : done + 1].tolist()
        caption = (
            f"Cluster {cluster.rank + 1} expands point {done:,}: its circle holds "
            f"{counted(after - before, f'new {self.growth.noun}')}. The frontier (pale) has "
            f"{counted(after - done, 'point')} left to expand."
        )
        return self._step(caption, cluster, done, "expand", partial(self._spokes, cluster, done))

    def _wave(self, cluster: _Cluster, wave: int, done: int) -> Step:
        frontier = counted(int(cluster.expansion.reached[done]) - done, self.growth.noun)
        caption = (
            f"Cluster {cluster.rank + 1}, wave {wave:,}: {frontier} joined, as the new frontier "
            "(pale). The next wave searches their neighbourhoods (circles)."
        )
        lines = partial(self._around_frontier, cluster, done)
        return self._step(caption, cluster, done, "expand", lines)

    def _complete(self, cluster: _Cluster) -> Step:
        count = len(cluster.expansion.rows)
        caption = (
            f"Cluster {cluster.rank + 1} is complete, with {counted(count, self.growth.noun)}. Its "
            f"frontier is empty: no other {self.growth.noun} is within {self.growth.eps:g} of it."
        )
        return self._step(caption, cluster, count, "until", None)

    def _step(
        self,
        caption: str,
        cluster: _Cluster,
        done: int,
        line: str,
        lines: Callable[[], Lines] | None,
    ) -> Step:
        """The state after the first `done` points of the cluster's queue are expanded."""
        reached, count = int(cluster.expansion.reached[done]), self.size

        def is_queued(first: int, some: Some, _: Work) -> Mask:
            turns = self.turns(some)
            return np.asarray((self.ids(some) == cluster.id) & (first <= turns) & (turns < reached))

        def ids_at(some: Some, work: Work) -> Labels:
            return np.where(
                is_queued(0, some, work), cluster.id, self._largest(cluster.rank, some, work)
            )

        return Step(
            caption,
            Pointwise.of(count, ids_at),
            {"clusters": cluster.rank + 1, "frontier": reached - done},
            lines=lines,
            highlight=Pointwise.of(count, partial(is_queued, done)),
            line=line,
            focus=partial(self._surroundings, cluster),
        )

    def _surroundings(self, cluster: _Cluster) -> Floats:
        """They are the same for all steps of a cluster, so that the view stays still."""
        (points, eps, _, to_cloud), rows = self.growth, cluster.expansion.rows
        own = points.values[rows[:: 1 + len(rows) // _OUTLINE_POINTS]]
        ring = circles(points, own.mean(axis=0)[None], _SURROUNDINGS * eps, is_ball=False)
        places = np.vstack([own, ring[:, 0]])
        return to_cloud(places) if to_cloud else places

    def _largest(self, count: int, some: Some, work: Work) -> Labels:
        return np.where(self._are_ranked(0, count, some, work), self.ids(some), np.int32(NOISE))

    def _are_ranked(self, first: int, stop: int, some: Some, _: Work) -> Mask:
        ranks = self.ranks.take(self.ids(some))
        return np.asarray((first <= ranks) & (ranks < stop))

    def _spokes(self, cluster: _Cluster, done: int) -> Lines:
        """The circle of the point just expanded, and lines to the points that it has reached."""
        (rows, reached), values = cluster.expansion, self.growth.points.values
        center = values[rows[done - 1 : done]]
        ends = values[rows[reached[done - 1] : reached[done]][:_MOST_SPOKES]]
        return self._lines(center, np.stack(np.broadcast_arrays(center, ends), axis=1), cluster)

    def _around_frontier(self, cluster: _Cluster, done: int) -> Lines:
        """Circles around frontier points that are far enough apart to leave the points visible."""
        frontier = cluster.expansion.rows[done : cluster.expansion.reached[done]]
        # A wave reaches its outermost points last.
        centers = self.growth.points.values[frontier[:: -1 - len(frontier) // _CIRCLE_CANDIDATES]]
        squares = np.sum([(each[:, None] - each) ** 2 for each in centers.T], axis=0)
        is_apart, is_free = squares > self.growth.eps**2, np.ones(len(centers), np.bool_)
        chosen: list[np.intp] = []
        while is_free.any() and len(chosen) < _MOST_CIRCLES:
            chosen.append(is_free.argmax())
            is_free &= is_apart[chosen[-1]]
        return self._lines(centers[chosen], np.empty((0, 2, centers.shape[1])), cluster)

    def _lines(self, centers: Floats, spokes: Floats, cluster: _Cluster) -> Lines:
        points, eps, _, to_cloud = self.growth
        lines = lines_of((np.concatenate([circles(points, centers, eps), spokes]), cluster.id))
        return lines._replace(segments=to_cloud(lines.segments)) if to_cloud else lines


def _waves_to_show(expansion: Expansion, most: int) -> list[tuple[int, int]]:
    """The numbers of the waves that get a step, and of the points that are expanded by then.

    If not every wave can have one, those with a small frontier are the first to go without.
    """
    ends = expansion.waves()
    shown = np.arange(len(ends) - 1)  # The last wave reaches nothing.
    if len(shown) > most:
        progress = np.sqrt(np.diff(ends)).cumsum()
        shown = np.unique(progress.searchsorted(np.linspace(0, progress[-1], most)))
    return [(wave + 1, ends[wave]) for wave in shown.tolist()]


def _points_to_show(expansions: list[Expansion]) -> list[Indices] | None:
    """For each cluster, the numbers of expanded points that get a step. None if they are too many.

    If not every point can have one, those that reach no new point go without.
    """
    for least in (0, 1):
        shown = [np.flatnonzero(np.diff(each.reached) >= least) + 1 for each in expansions]
        if sum(map(len, shown)) <= MOST_POINT_STEPS:
            return [each.astype(np.int32) for each in shown]
    return None
