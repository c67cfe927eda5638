"""Lloyd's method: assign every point, then move every centre to the mean of its points.

The places where moving centres have been.

The steps from the first centres to the last, by each of the three methods.

Runs from several starts, of which the best is kept.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from workbench.clustering.kmeans.assignment import (
    COUNT,
    move_to_means,
    nearest_centers,
    predict_nearest,
    table_of_totals,
    totals_by_center,
)
from workbench.clustering.kmeans.hartigan import transfer_passes
from workbench.clustering.kmeans.initialization import Coverage
from workbench.core.arrays import Floats, Labels, Mask
from workbench.core.step import Lines, Preview, Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.tree import BoxTree

_MOST_PLACES = 1 << 18
Method = Literal["lloyd", "macqueen", "hartigan"]

SQUARED_ERROR = "squared error"

_REASONS = {"macqueen": "to a nearer centre", "hartigan": "wherever that lowered the error"}


class Iteration(NamedTuple):
    centers: Floats
    error: float
    """With each point assigned to the nearest of `centers`."""
    moved: Floats
    moved_error: float
    """With the same assignment and the `moved` centres."""
    shift: float
    """The sum of the centres' squared moves."""
    reseeded: int
    """How many centres had no points, and moved to the points that were worst served."""

    @property
    def is_still(self) -> bool:
        """Whether every centre was at the mean of its points already."""
        return not (self.shift or self.reseeded)


def lloyd(tree: BoxTree, centers: Floats, work: Work) -> Iterator[Iteration]:
    """Goes on for ever: the caller decides when to stop."""
    while True:
        table = table_of_totals(tree, centers, work)
        moved = centers.copy()
        error, gain, shift, empty = move_to_means(table, moved)
        reseeded = empty and _reseed(tree, moved, table[:, COUNT] == 0, work)
        yield Iteration(centers, error, moved, max(error - gain, 0.0), shift, reseeded)
        centers = moved


def variance_without_strays(tree: BoxTree) -> float:
    """Per axis. One far point would inflate the plain variance, and end a run at once."""
    sample = tree.coords[:, :: max(1, len(tree.rows) // 500)]
    offsets = sample - np.median(sample, axis=1, keepdims=True)
    squares = np.sort((offsets**2).sum(axis=0))
    return float(squares[: len(squares) * 49 // 50 or 1].mean()) / len(tree.axes)


def _reseed(tree: BoxTree, centers: Floats, is_empty: Mask, work: Work) -> int:
    coverage = Coverage(tree, work)
    for center in centers[~is_empty]:
        coverage.add(center)
    for reseeded, empty in enumerate(np.flatnonzero(is_empty)):
        if coverage.error == 0:
            return reseeded
        centers[empty] = coverage.farthest()
        coverage.add(centers[empty])
    return int(is_empty.sum())


class Trail:
    """Steps share one list of positions, so that a step's trail costs no memory of its own.

    Long trails of very many centres drop every other bend, which keeps them small enough to draw.
    """

    def __init__(self, start: Floats) -> None:
        self._positions = [start]

    @property
    def head(self) -> Floats:
        return self._positions[-1]

    def extend(self, positions: Floats) -> None:
        if len(self._positions) * len(positions) > _MOST_PLACES:
            self._positions = self._positions[::2]
        self._positions.append(positions)

    def so_far(self) -> Callable[[], Lines]:
        return partial(_lines, self._positions, len(self._positions))


def _lines(history: list[Floats], length: int) -> Lines:
    positions = np.array(history[:length])
    segments = np.stack([positions[:-1], positions[1:]], axis=2)
    ids = np.tile(np.arange(positions.shape[1], dtype=np.int32), length - 1)
    return Lines(segments.reshape(-1, 2, positions.shape[2]), ids)


class Descent:
    """One run from one start. `report` is told the share of it that is done."""

    def __init__(
        self,
        tree: BoxTree,
        start: Floats,
        max_iter: int,
        least_shift: float,
        report: Callable[[float], None],
    ) -> None:
        self._tree, self._centers, self._trail = tree, start, Trail(start + tree.origin)
        self._max_iter, self._least_shift, self._report = max_iter, least_shift, report
        self._first_shift = 0.0

    def steps(self, method: Method, work: Work) -> Iterator[Step]:
        return self._lloyd_steps(work) if method == "lloyd" else self._transfer_steps(method, work)

    def _lloyd_steps(self, work: Work) -> Iterator[Step]:
        ending = None
        for number, iteration in enumerate(lloyd(self._tree, self._centers, work), start=1):
            if iteration.is_still:
                ending = (
                    f"Settled after {counted(number - 1, 'iteration')}: no centre needs to move."
                )
            if ending:
                yield self._step(ending, iteration.error)
                return
            yield from self._half_steps(f"Iteration {number}", iteration)
            ending = self._ending(number, iteration.shift, may_settle=not iteration.reseeded)

    def _transfer_steps(self, method: Method, work: Work) -> Iterator[Step]:
        tree = self._tree
        # Transfers need every centre to be the mean of its points, which a reseeded one is not.
        for opening in lloyd(tree, self._centers, work):
            yield from self._half_steps("To begin", opening)
            if not opening.reseeded:
                break
        passes = transfer_passes(tree, opening.centers, opening.moved, method == "hartigan", work)
        for number, state in enumerate(passes, start=1):
            step = partial(self._step, error=state.error, labelling=partial(state.ids, tree))
            if not state.transfers:
                settled = f"Settled after {counted(number - 1, 'iteration')}"
                yield step(f"{settled}: no point changes cluster.", nbytes=state.runs.nbytes)
                return
            self._move_to(state.centers)
            yield step(
                f"Iteration {number}: {counted(state.transfers, 'point')} changed cluster, "
                f"{_REASONS[method]}. The two centres followed after each one.",
                nbytes=state.runs.nbytes,
            )
            if ending := self._ending(number, state.shift, may_settle=True):
                yield self._step(ending, totals_by_center(tree, state.centers, work).errors.sum())
                return

    def _half_steps(self, heading: str, iteration: Iteration) -> Iterator[Step]:
        assigned = self._step(f"{heading}: each point joins its nearest centre.", iteration.error)
        yield assigned
        self._move_to(iteration.moved)
        usual = math.sqrt(iteration.shift / len(iteration.centers))
        caption = f"{heading}: each centre moves to the mean of its points, by about {usual:.2g}."
        if iteration.reseeded:
            lost = counted(iteration.reseeded, "centre")
            caption += f" {lost} had none, and went to the farthest point."
        yield self._step(
            caption, iteration.moved_error, assigned.labelling, preview=assigned.preview
        )

    def _move_to(self, centers: Floats) -> None:
        self._centers = centers
        self._trail.extend(centers + self._tree.origin)

    def _step(
        self,
        caption: str,
        error: float,
        labelling: Callable[[Work], Labels] | None = None,
        nbytes: int = 0,
        preview: Preview | None = None,
    ) -> Step:
        """By default each point is with its nearest centre."""
        predict = partial(predict_nearest, self._tree.origin, self._centers)
        return Step(
            caption,
            labelling or partial(nearest_centers, self._tree, self._centers),
            {SQUARED_ERROR: float(error)},
            self._trail.head,
            self._trail.so_far(),
            preview=preview if labelling else lambda values, work: (predict(values, work), None),
            predict=predict,
            nbytes=nbytes + self._centers.nbytes,
        )

    def _ending(self, number: int, shift: float, may_settle: bool) -> str | None:
        """The last caption, if the run ends with this iteration."""
        first = self._first_shift = self._first_shift or shift
        if 0 < self._least_shift < shift <= first:
            # Shifts shrink roughly geometrically.
            self._report(math.log(first / shift) / math.log(first / self._least_shift))
        if shift <= self._least_shift and may_settle:
            return f"Settled after {counted(number, 'iteration')}: the centres barely move."
        if number == self._max_iter:
            return f"Stopped at the limit of {counted(number, 'iteration')}, still moving."
        return None


def best_of_runs(
    steps_of: Callable[[int], Iterator[Step]], runs: int, metric: str
) -> Iterator[Step]:
    """Every run's steps, then the one that ended with the least `metric`."""
    if runs == 1:
        yield from steps_of(0)
        return
    kept, kept_run, worst = None, 0, 0.0
    for run in range(runs):
        for step in steps_of(run):
            yield replace(step, caption=f"Run {run + 1} of {runs}. {step.caption}")
        worst = max(worst, step.metrics[metric])
        if kept is None or step.metrics[metric] < kept.metrics[metric]:
            kept, kept_run = step, run
    assert kept is not None
    caption = (
        f"Kept run {kept_run + 1} of {runs}, which ended with the least {metric}: "
        f"{kept.metrics[metric]:.4g}, against {worst:.4g} for the worst."
    )
    yield replace(kept, caption=caption)
