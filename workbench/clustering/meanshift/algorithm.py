"""Mean shift: its parameters and its steps."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.circles import circles
from workbench.clustering.kmeans.assignment import nearest_centroids, predict_nearest
from workbench.clustering.kmeans.iterations import Trajectory
from workbench.clustering.meanshift.modes import binned_seeds, distinct_modes, estimate_bandwidth
from workbench.clustering.meanshift.shifting import ModeSeeker, Seeds
from workbench.clustering.meanshift.windows import Windows
from workbench.core.arrays import Floats, Labels
from workbench.core.parameters import Count, Length, parameter
from workbench.core.pointwise import unclustered
from workbench.core.step import Lines, Step
from workbench.core.textbook import Textbook
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.points import Points
from workbench.spatial.tree import BoxTree

_MAX_SEEDS_SHOWN = 2000
_MAX_LINES = 50_000
_MAX_WINDOWS = 200
_CANDIDATES = 16
_MOST_MODES_FILTERED = 4096
"""Up to here, k-means' assignment is faster than a search among the modes for each point."""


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
    textbook = Textbook(
        "max_{c} Σ_{i} max(0, h^{2} − ‖x_{i} − c‖^{2})",
        "h is the bandwidth. The sum is the density at c, and its local maxima are the modes. A "
        "move to the mean of the points within h never lowers it.",
        {
            "seed": "place a seed c in each occupied bin",
            "each": "for each seed, repeat:",
            "shift": "  c ← mean of the points within h of c",
            "converge": "until c no longer moves",
            "merge": "of seeds within h, keep the densest",
            "label": "each point joins the nearest mode",
        },
        "O(S N) time per iteration at worst, for S seeds, and O(N) memory.",
    )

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
        seeds = binned_seeds(tree, self.radius, work)
        seeker = ModeSeeker(tree, seeds, self.radius, self.max_iter)
        windows = Windows(points, self.radius, self.max_iter)
        seed_count = len(seeker.moving)
        candidates = Seeds(*(each[:, :: -(-seed_count // _CANDIDATES)].copy() for each in seeds))
        stride = -(-seed_count // _MAX_SEEDS_SHOWN)
        shown, origin = seeker.positions[:, ::stride], tree.origin[:, None]
        trajectory, noise = Trajectory((shown + origin).T), unclustered(len(points))

        def unassigned(caption: str, moves: int) -> Step:
            return Step(
                caption,
                noise,
                {self.metric: len(seeker.moving)},
                trajectory.head,
                partial(_paths, trajectory.so_far()),
                line="seed" if moves == 0 else "shift" if len(seeker.moving) else "converge",
                trace=partial(windows.trace, moves, None),
            )

        placed = unassigned(
            f"Placed {counted(seed_count, 'seed')} (dots), one in each bin of width "
            f"{self.radius:g} that holds points."
            + (f" Only one in {stride:,} is shown." if stride > 1 else ""),
            0,
        )
        yield replace(placed, detail=partial(windows.steps, candidates, placed))
        for number in range(1, self.max_iter + 1):
            # About a tenth of the work that is left goes into each iteration.
            seeker.advance(0.8 * (1 - 0.9**number), work)
            trajectory.extend((shown + origin).T)
            yield unassigned(
                f"Iteration {number}: each seed moves to the mean of the points within "
                f"{self.radius:g}. Seeds still moving: {len(seeker.moving):,} of {seed_count:,}.",
                number,
            )
            if seeker.is_done:
                break

        modes = (
            distinct_modes(seeker.positions, seeker.populations, self.radius, work) + tree.origin
        )
        work.report(0.9)
        nearest_mode, ids = _nearest_modes(points, modes, work)
        paths = partial(_paths, trajectory.so_far(), nearest_mode(trajectory.head, work))
        trace = partial(windows.trace, self.max_iter, nearest_mode)
        yield Step(
            f"Of the seeds within {self.radius:g} of each other, the one with the most points in "
            f"its window (circle) stays. That leaves {counted(len(modes), 'mode')} (dots).",
            noise,
            {self.metric: len(seeker.moving)},
            modes,
            partial(_windows, points, modes, self.radius),
            line="merge",
            trace=trace,
        )
        ending = "converged to" if len(seeker.moving) == 0 else "reached the iteration limit near"
        yield Step(
            f"The seeds {ending} {counted(len(modes), 'mode')}. A mode is the highest density "
            f"peak within {self.radius:g}. Each point joins the nearest mode.",
            lambda _: ids,
            {self.metric: len(seeker.moving), "clusters": len(modes), "iterations": number},
            modes,
            paths,
            predict=nearest_mode,
            line="label",
            trace=trace,
            nbytes=ids.nbytes,
        )


def _nearest_modes(
    points: Points, modes: Floats, work: Work
) -> tuple[Callable[[Floats, Work], Labels], Labels]:
    """A function that labels new points, and the labels of these."""
    if len(modes) > _MOST_MODES_FILTERED:
        search = partial(_nearest, Points(modes, work).tree(work))
        return search, search(points.values, work)
    tree = points.tree(work)
    centers = modes - tree.origin
    return partial(predict_nearest, tree.origin, centers), nearest_centroids(tree, centers, work)


def _nearest(modes: BoxTree, values: Floats, work: Work) -> Labels:
    return nearest_neighbors(modes, values, 1, work).rows.ravel()


def _windows(points: Points, modes: Floats, radius: float) -> Lines:
    """Draw the windows of the densest modes."""
    ids = np.arange(min(len(modes), _MAX_WINDOWS), dtype=np.int32)
    segments = circles(points, modes[ids], radius)
    return Lines(segments, ids.repeat(len(segments) // len(ids)))


def _paths(trajectory: Callable[[], Lines], id_of_seed: Labels | None = None) -> Lines:
    """Draw the complete paths of as many seeds as the line limit allows."""
    segments, seeds = trajectory()
    drawn = (segments[:, 0] != segments[:, 1]).any(axis=1)
    drawn &= seeds % (1 + np.count_nonzero(drawn) // _MAX_LINES) == 0
    return Lines(segments[drawn], seeds[drawn] if id_of_seed is None else id_of_seed[seeds[drawn]])
