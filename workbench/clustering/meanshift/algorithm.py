"""Mean shift with a flat kernel (Fukunaga and Hostetler, 1975; Cheng, 1995)."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Self

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.kmeans.iterations import Trail
from workbench.clustering.meanshift.modes import Climb, binned_seeds, distinct_modes, suggest_radius
from workbench.core.arrays import Floats, Labels
from workbench.core.labels import all_noise
from workbench.core.parameters import Count, Length, parameter
from workbench.core.step import Lines, Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.points import Points
from workbench.spatial.tree import BoxTree

_MOST_SEEDS_SHOWN = 2000
_MOST_LINES = 50_000


class MeanShift(Algorithm):
    """Seeds climb to the peaks of the density, and each point joins the nearest peak.

    A seed starts in each occupied bin, and moves to the mean of the points within `radius` until it
    is still. A box wholly in reach adds its stored sum, so only points near the rim are looked at.
    """

    command = "meanshift"
    title = "Mean shift"
    advice = "Finds dense spots of about one size, such as tree crowns, however many there are."
    metric = "moving seeds"

    radius: Length | None = parameter(
        None, "How far a seed looks, and the least distance between two clusters' centres"
    )
    max_iter: Count = parameter(
        300, "Stop after this many iterations", title="Iteration limit", advanced=True
    )

    def resolved(self, points: Points, work: Work) -> Self:
        if self.radius is not None:
            return self
        return self.replace(radius=suggest_radius(points, work))

    @property
    def reach(self) -> float | None:
        return self.radius

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        assert self.radius is not None
        tree = points.tree(work)
        climb = Climb(tree, binned_seeds(tree, self.radius, work), self.radius)
        seed_count = len(climb.moving)
        stride = -(-seed_count // _MOST_SEEDS_SHOWN)
        trail = Trail(climb.places.T[::stride] + tree.origin)

        def unassigned(caption: str, centers: Floats) -> Step:
            return Step(
                caption,
                lambda _: all_noise(len(points)),
                {self.metric: len(climb.moving)},
                centers,
                partial(_paths, trail.so_far()),
            )

        yield unassigned(
            f"Placed {counted(seed_count, 'seed')}, one in each bin of width {self.radius:g} that "
            f"holds points.{f' One in {stride:,} is drawn.' if stride > 1 else ''}",
            trail.head,
        )
        for number in range(1, self.max_iter + 1):
            # About a tenth of the work that is left goes into each iteration.
            climb.advance(0.8 * (1 - 0.9**number), work)
            trail.extend(climb.places.T[::stride] + tree.origin)
            yield unassigned(
                f"Iteration {number}: each seed moves uphill, to the mean of the points within "
                f"{self.radius:g}. Still moving: {len(climb.moving):,} of {seed_count:,}.",
                trail.head,
            )
            if len(climb.moving) == 0:
                break

        modes = distinct_modes(climb.places, climb.populations, self.radius, work) + tree.origin
        work.report(0.9)
        nearest_mode = partial(_nearest, Points(modes, work).tree(work))
        ids = nearest_mode(points.values, work)
        ending = "came to rest at" if len(climb.moving) == 0 else "were stopped by the limit, near"
        yield Step(
            f"The seeds {ending} {counted(len(modes), 'peak')}; of peaks within {self.radius:g} "
            "the most populated stays. Each point joins the nearest.",
            lambda _: ids,
            {self.metric: len(climb.moving), "clusters": len(modes), "iterations": number},
            modes,
            partial(_paths, trail.so_far(), nearest_mode(trail.head, work)),
            predict=nearest_mode,
            nbytes=ids.nbytes,
        )


def _nearest(modes: BoxTree, values: Floats, work: Work) -> Labels:
    return nearest_neighbors(modes, values, 1, work).rows.ravel()


def _paths(trail: Callable[[], Lines], id_of_seed: Labels | None = None) -> Lines:
    """Whole paths, of as many seeds as fit."""
    segments, seeds = trail()
    drawn = (segments[:, 0] != segments[:, 1]).any(axis=1)
    drawn &= seeds % (1 + np.count_nonzero(drawn) // _MOST_LINES) == 0
    return Lines(segments[drawn], seeds[drawn] if id_of_seed is None else id_of_seed[seeds[drawn]])
