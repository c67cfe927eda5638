"""Single windows on their way to a mode: one seed's moves as steps, and a picked point's path."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.clustering.circles import circles, lines_of
from workbench.clustering.meanshift.shifting import ModeSeeker, Seeds
from workbench.core.arrays import Floats, Labels, Mask
from workbench.core.pointwise import Pointwise, Some, features_at, unclustered
from workbench.core.step import Lines, Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.points import Points

_MOST_MOVES_SHOWN = 30


class Path(NamedTuple):
    centers: Floats
    """The centre of the window at the start and after each move."""
    populations: list[int]
    """The number of points in the window before each move."""
    has_converged: bool


class Windows(NamedTuple):
    """Seeds do not affect each other, so any one can be followed by itself."""

    points: Points
    radius: float
    max_iter: int

    def trace(
        self, moves: int, mode_of: Callable[[Floats, Work], Labels] | None, point: int, work: Work
    ) -> Lines:
        """The first moves of a window that starts at this point, and the window after them."""
        start = (self.points.values[[point]] - self.points.tree(work).origin).T
        (path,) = self._follow(Seeds(start.copy(), start), moves, work)
        color = 0 if mode_of is None else int(mode_of(path.centers[-1:], work)[0])
        window = self._outline(path.centers[-1])
        return lines_of((_segments(path.centers), color), (window, color))

    def steps(self, candidates: Seeds, placed: Step, work: Work) -> Sequence[Step]:
        """After the step that has placed the seeds, follow the candidate that travels farthest."""
        seeds = candidates._replace(positions=candidates.positions.copy())
        paths = self._follow(seeds, self.max_iter, work)
        path = max(paths, key=lambda each: math.dist(each.centers[0], each.centers[-1]))
        count = len(path.populations)
        shown = np.linspace(0, count - 1, min(count, _MOST_MOVES_SHOWN), dtype=int)
        return [placed, *(self._move(path, int(move), placed) for move in shown)]

    def _move(self, path: Path, move: int, placed: Step) -> Step:
        window = f"The window (circle) holds {counted(path.populations[move], 'point')} (pale)."
        if path.has_converged and move == len(path.populations) - 1:
            outcome, line = "Their mean (dot) is its centre, so it has reached a mode.", "converge"
        elif path.populations[move] == 0:
            outcome, line = "So it moves to a point of its bin (dot).", "shift"
        else:
            outcome, line = "It moves to their mean (dot), towards where they are denser.", "shift"
        center, trail = path.centers[move], _segments(path.centers[: move + 2])
        return Step(
            f"One seed, move {move + 1}. {window} {outcome}",
            unclustered(len(self.points)),
            placed.metrics,
            path.centers[[move + 1]],
            lambda: lines_of((trail, 0), (self._outline(center), 0)),
            Pointwise.of(len(self.points), partial(self._is_inside, center)),
            line=line,
        )

    def _follow(self, seeds: Seeds, moves: int, work: Work) -> list[Path]:
        tree = self.points.tree(work)
        seeker = ModeSeeker(tree, seeds, self.radius, moves)
        centers = [seeker.positions.T + tree.origin]
        populations: list[Floats] = []
        counts = np.zeros(len(seeker.moving), np.int32)
        while not seeker.is_done:
            counts[seeker.moving] += 1
            seeker.advance(work.progress, work)
            centers.append(seeker.positions.T + tree.origin)
            populations.append(seeker.populations.copy())
        history = np.array(centers)
        return [
            Path(
                history[: count + 1, seed],
                [int(each[seed]) for each in populations[:count]],
                seed not in seeker.moving,
            )
            for seed, count in enumerate(counts)
        ]

    def _outline(self, center: Floats) -> Floats:
        return circles(self.points, center[None], self.radius)

    def _is_inside(self, center: Floats, some: Some, _: Work) -> Mask:
        offsets = features_at(self.points.values, some) - center
        return np.asarray(np.einsum("ij,ij->i", offsets, offsets) <= self.radius**2)


def _segments(path: Floats) -> Floats:
    return np.stack([path[:-1], path[1:]], axis=1)
