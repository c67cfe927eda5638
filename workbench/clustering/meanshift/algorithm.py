"""Mean shift: its parameters and its steps."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Self

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.kmeans.iterations import Trajectory
from workbench.clustering.meanshift.modes import (
    ModeSeeker,
    binned_seeds,
    distinct_modes,
    estimate_bandwidth,
)
from workbench.core.arrays import Floats, Labels
from workbench.core.labels import all_noise
from workbench.core.parameters import Count, Length, parameter
from workbench.core.step import Lines, Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.points import Points
from workbench.spatial.tree import BoxTree

_MAX_SEEDS_SHOWN = 2000
_MAX_LINES = 50_000


class MeanShift(Algorithm):
    """Mean shift with a flat kernel: seeds climb to the modes (peaks) of the density.

    A seed starts in each occupied bin, and moves to the mean of the points within the bandwidth,
    `radius`, until it converges (Fukunaga and Hostetler, 1975; Cheng, 1995). Each point joins the
    nearest mode. For (N, D) points the result has (N,) labels and the modes as `centers`, and can
    `predict`. An iteration takes O(N) time per seed at worst, but a tree skips all points except
    those near the edge of the kernel.

    >>> wb.cluster([[1, 1], [1, 2], [1, 3], [9, 1]], wb.MeanShift(radius=3)).labels.tolist()
    [0, 0, 0, 1]
    """

    command = "meanshift"
    title = "Mean shift"
    advice = "Finds any number of density peaks of about the same size, such as tree crowns."
    metric = "moving seeds"

    radius: Length | None = parameter(
        None,
        "Radius of the flat kernel, which is also the minimum distance between two modes",
        title="Bandwidth",
    )
    max_iter: Count = parameter(
        300, "Stop after this many iterations", title="Max iterations", advanced=True
    )

    def resolved(self, points: Points, work: Work) -> Self:
        if self.radius is not None:
            return self
        return self.replace(radius=estimate_bandwidth(points, work))

    @property
    def reach(self) -> float | None:
        return self.radius

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        assert self.radius is not None
        tree = points.tree(work)
        seeker = ModeSeeker(tree, binned_seeds(tree, self.radius, work), self.radius)
        seed_count = len(seeker.moving)
        stride = -(-seed_count // _MAX_SEEDS_SHOWN)
        trajectory = Trajectory(seeker.positions.T[::stride] + tree.origin)

        def unassigned(caption: str, centers: Floats) -> Step:
            return Step(
                caption,
                lambda _: all_noise(len(points)),
                {self.metric: len(seeker.moving)},
                centers,
                partial(_paths, trajectory.so_far()),
            )

        yield unassigned(
            f"Placed {counted(seed_count, 'seed')}, one in each bin of width {self.radius:g} that "
            f"holds points.{f' Only one in {stride:,} is shown.' if stride > 1 else ''}",
            trajectory.head,
        )
        for number in range(1, self.max_iter + 1):
            # About a tenth of the work that is left goes into each iteration.
            seeker.advance(0.8 * (1 - 0.9**number), work)
            trajectory.extend(seeker.positions.T[::stride] + tree.origin)
            yield unassigned(
                f"Iteration {number}: each seed moves to the mean of the points within "
                f"{self.radius:g}. Seeds still moving: {len(seeker.moving):,} of {seed_count:,}.",
                trajectory.head,
            )
            if len(seeker.moving) == 0:
                break

        modes = (
            distinct_modes(seeker.positions, seeker.populations, self.radius, work) + tree.origin
        )
        work.report(0.9)
        nearest_mode = partial(_nearest, Points(modes, work).tree(work))
        ids = nearest_mode(points.values, work)
        ending = "converged to" if len(seeker.moving) == 0 else "reached the iteration limit near"
        yield Step(
            f"The seeds {ending} {counted(len(modes), 'mode')}. A mode is the highest density "
            f"peak within {self.radius:g}. Each point joins the nearest mode.",
            lambda _: ids,
            {self.metric: len(seeker.moving), "clusters": len(modes), "iterations": number},
            modes,
            partial(_paths, trajectory.so_far(), nearest_mode(trajectory.head, work)),
            predict=nearest_mode,
            nbytes=ids.nbytes,
        )


def _nearest(modes: BoxTree, values: Floats, work: Work) -> Labels:
    return nearest_neighbors(modes, values, 1, work).rows.ravel()


def _paths(trajectory: Callable[[], Lines], id_of_seed: Labels | None = None) -> Lines:
    """Draw the complete paths of as many seeds as the line limit allows."""
    segments, seeds = trajectory()
    drawn = (segments[:, 0] != segments[:, 1]).any(axis=1)
    drawn &= seeds % (1 + np.count_nonzero(drawn) // _MAX_LINES) == 0
    return Lines(segments[drawn], seeds[drawn] if id_of_seed is None else id_of_seed[seeds[drawn]])
