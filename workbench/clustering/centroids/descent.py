"""The steps from the first centres to the last, by each of the three methods."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

from workbench.clustering.centroids.assignment import (
    nearest_centers,
    predict_nearest,
    totals_by_center,
)
from workbench.clustering.centroids.lloyd import Iteration, lloyd
from workbench.clustering.centroids.trail import Trail
from workbench.clustering.centroids.transfers import transfer_passes
from workbench.core.arrays import Floats, Labels
from workbench.core.step import Glance, Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.tree import BoxTree

Method = Literal["lloyd", "macqueen", "hartigan"]

SQUARED_ERROR = "squared error"

_REASONS = {"macqueen": "to a nearer centre", "hartigan": "wherever that lowered the error"}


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
        yield self._step(caption, iteration.moved_error, assigned.labelling, glance=assigned.glance)

    def _move_to(self, centers: Floats) -> None:
        self._centers = centers
        self._trail.extend(centers + self._tree.origin)

    def _step(
        self,
        caption: str,
        error: float,
        labelling: Callable[[Work], Labels] | None = None,
        nbytes: int = 0,
        glance: Glance | None = None,
    ) -> Step:
        """By default each point is with its nearest centre."""
        predict = partial(predict_nearest, self._tree.origin, self._centers)
        return Step(
            caption,
            labelling or partial(nearest_centers, self._tree, self._centers),
            {SQUARED_ERROR: float(error)},
            self._trail.head,
            self._trail.so_far(),
            glance=glance if labelling else lambda values, work: (predict(values, work), None),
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
