"""Lloyd's algorithm, the convergence test, restarts, and the steps that show a k-means run."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from workbench.clustering.kmeans.assignment import (
    INERTIA,
    cluster_sums,
    nearest_centroids,
    predict_nearest,
    table_of_sums,
)
from workbench.clustering.kmeans.hartigan import transfer_passes
from workbench.clustering.kmeans.initialization import CentroidDistances
from workbench.clustering.kmeans.single_moves import Partition, PassMoves, changed
from workbench.clustering.kmeans.sums import COUNT, update_centroids
from workbench.clustering.kmeans.voronoi import has_borders, with_borders
from workbench.core.arrays import AnyArray, Floats, Labels, Mask
from workbench.core.fitted import ByCluster, Fitted
from workbench.core.pointwise import PerPoint, Pointwise, predicted
from workbench.core.step import Lines, Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.points import Points
from workbench.spatial.tree import BoxTree

_MAX_PLACES = 1 << 18
Method = Literal["lloyd", "macqueen", "hartigan"]

_MOVES_SHOWN = (6, 2, 2)
"""In the first passes. Each later one shows a single move."""
_REASONS = {"macqueen": "to a nearer centroid", "hartigan": "because that lowered the inertia"}


class Iteration(NamedTuple):
    centers: Floats
    inertia: float
    """The inertia with each point assigned to the nearest of `centers`."""
    moved: Floats
    moved_inertia: float
    """The inertia with the same assignment and the `moved` centroids."""
    shift: float
    """The sum of the centroids' squared moves."""
    relocated: int
    """The number of empty clusters, whose centroids were relocated to the farthest points."""

    @property
    def is_converged(self) -> bool:
        """Whether every centroid was already at the mean of its points."""
        return not (self.shift or self.relocated)


def lloyd(tree: BoxTree, centers: Floats, work: Work) -> Iterator[Iteration]:
    """Lloyd's algorithm: assign all points, then update all centroids. The caller stops it."""
    while True:
        table = table_of_sums(tree, centers, work)
        moved = centers.copy()
        inertia, gain, shift, empty = update_centroids(table, moved)
        relocated = empty and _relocate_empty(tree, moved, table[:, COUNT] == 0, work)
        yield Iteration(centers, inertia, moved, max(inertia - gain, 0.0), shift, relocated)
        centers = moved


def fitted_centroids(centers: Floats, inertia: float) -> Fitted:
    return {"centers": ByCluster(centers, "position"), "inertia": float(inertia)}


def robust_variance(tree: BoxTree) -> float:
    """The mean variance per axis.

    One outlier would inflate the plain one, and end a run at once.
    """
    sample = tree.coords[:, :: max(1, len(tree.rows) // 500)]
    offsets = sample - np.median(sample, axis=1, keepdims=True)
    squares = np.sort((offsets**2).sum(axis=0))
    return float(squares[: len(squares) * 49 // 50 or 1].mean()) / len(tree.axes)


def _relocate_empty(tree: BoxTree, centers: Floats, is_empty: Mask, work: Work) -> int:
    distances = CentroidDistances(tree, work)
    for center in centers[~is_empty]:
        distances.add(center)
    for relocated, empty in enumerate(np.flatnonzero(is_empty)):
        if distances.inertia == 0:
            return relocated
        centers[empty] = distances.farthest()
        distances.add(centers[empty])
    return int(is_empty.sum())


class Trajectory:
    """The paths of moving centres. All steps share one list of positions, to save memory.

    Long paths of very many centres drop every second position, so they stay small enough to draw.
    """

    def __init__(self, start: Floats) -> None:
        self._positions = [start]

    @property
    def head(self) -> Floats:
        return self._positions[-1]

    def extend(self, positions: Floats) -> None:
        if len(self._positions) * len(positions) > _MAX_PLACES:
            self._positions = self._positions[::2]
        self._positions.append(positions)

    def so_far(self) -> Callable[[], Lines]:
        return partial(_lines, self._positions, len(self._positions))


def _lines(history: list[Floats], length: int) -> Lines:
    positions = np.array(history[:length])
    segments = np.stack([positions[:-1], positions[1:]], axis=2)
    ids = np.tile(np.arange(positions.shape[1], dtype=np.int32), length - 1)
    return Lines(segments.reshape(-1, 2, positions.shape[2]), ids)


class KMeansRun:
    """One run from one initialisation. `report` receives the fraction of it that is done."""

    def __init__(
        self,
        points: Points,
        tree: BoxTree,
        start: Floats,
        max_iter: int,
        min_shift: float,
        report: Callable[[float], None],
    ) -> None:
        self._points, self._has_borders = points, has_borders(points, len(start))
        self._tree, self._centers, self._trajectory = tree, start, Trajectory(start + tree.origin)
        self._max_iter, self._min_shift, self._report = max_iter, min_shift, report
        self._first_shift = 0.0

    def steps(self, method: Method, work: Work) -> Iterator[Step]:
        return self._lloyd_steps(work) if method == "lloyd" else self._transfer_steps(method, work)

    def _lloyd_steps(self, work: Work) -> Iterator[Step]:
        ending = earlier = None
        for number, iteration in enumerate(lloyd(self._tree, self._centers, work), start=1):
            if iteration.is_converged:
                ending = f"Converged after {counted(number - 1, 'iteration')}: no centroid moves."
            if ending:
                yield self._step(ending, "stop", iteration.inertia)
                return
            yield from self._half_steps(f"Iteration {number}", iteration, earlier)
            earlier = iteration.centers
            ending = self._ending(number, iteration.shift, may_converge=not iteration.relocated)

    def _transfer_steps(self, method: Method, work: Work) -> Iterator[Step]:
        tree, is_hartigan = self._tree, method == "hartigan"
        # These methods need each centroid to be the mean of its points, and a relocated one is not.
        for opening in lloyd(tree, self._centers, work):
            yield from self._half_steps("First pass", opening, None)
            if not opening.relocated:
                break
        ids: PerPoint = self._nearest(opening.centers)
        before = Partition(ids, opening.moved, opening.moved_inertia)
        passes = transfer_passes(tree, opening.centers, opening.moved, is_hartigan, work)
        for number, state in enumerate(passes, start=1):
            ids, nbytes = state.ids(tree), state.runs.nbytes
            if not state.transfers:
                converged = f"Converged after {counted(number - 1, 'iteration')}"
                caption = f"{converged}: no point changes cluster."
                yield self._step(caption, "stop", state.inertia, ids, nbytes)
                return
            self._move_to(state.centers)
            moves = PassMoves(self._points, is_hartigan, before, ids)
            caption = (
                f"Iteration {number}: {counted(state.transfers, 'point')} (pale) changed cluster, "
                f"{_REASONS[method]}. The centroids were updated after each change."
            )
            moved = changed(before.ids, ids)
            step = self._step(caption, "pass", state.inertia, ids, nbytes, highlight=moved)
            yield replace(step, detail=partial(_with_single_moves, moves, number, step))
            before = Partition(ids, state.centers, state.inertia)
            if ending := self._ending(number, state.shift, may_converge=True):
                inertia = cluster_sums(tree, state.centers, work).inertias.sum()
                yield self._step(ending, "stop", inertia)
                return

    def _half_steps(
        self, heading: str, iteration: Iteration, earlier: Floats | None
    ) -> Iterator[Step]:
        """`earlier` are the centroids of the assignment before this one."""
        caption = f"{heading}, assignment (E step): each point joins its nearest centroid."
        if self._has_borders:
            caption += " Grey lines are the Voronoi borders."
        if earlier is not None:
            caption += " Pale points have changed cluster."
        yield self._step(caption, "assign", iteration.inertia, earlier=earlier)
        self._move_to(iteration.moved)
        usual = math.sqrt(iteration.shift / len(iteration.centers))
        caption = (
            f"{heading}, update (M step): each centroid moves to the mean of its points, by about "
            f"{usual:.2g}."
        )
        if iteration.relocated:
            empty = counted(iteration.relocated, "empty cluster")
            caption += f" Relocated {empty} to the farthest point."
        yield self._step(caption, "update", iteration.moved_inertia, dividers=iteration.centers)

    def _move_to(self, centers: Floats) -> None:
        self._centers = centers
        self._trajectory.extend(centers + self._tree.origin)

    def _step(
        self,
        caption: str,
        line: str,
        inertia: float,
        labelling: Callable[[Work], Labels] | None = None,
        nbytes: int = 0,
        *,
        highlight: Callable[[Work], AnyArray] | None = None,
        dividers: Floats | None = None,
        earlier: Floats | None = None,
    ) -> Step:
        """By default a point belongs to the nearest of `dividers`, or else of the centroids.

        It is pale if it had another nearest one among the `earlier` centroids.
        """
        tree, lines = self._tree, self._trajectory.so_far()
        if labelling is None:
            dividers = self._centers if dividers is None else dividers
            labelling = self._nearest(dividers)
            if earlier is not None:
                highlight = changed(labelling, self._nearest(earlier))
            if self._has_borders:
                lines = partial(with_borders, lines, self._points, dividers + tree.origin)
        return Step(
            caption,
            labelling,
            {INERTIA: float(inertia)},
            self._trajectory.head,
            lines,
            highlight,
            predict=partial(predict_nearest, tree.origin, self._centers),
            fitted=partial(fitted_centroids, self._trajectory.head, inertia),
            line=line,
            nbytes=nbytes + self._centers.nbytes,
        )

    def _nearest(self, centers: Floats) -> Pointwise:
        predict = partial(predict_nearest, self._tree.origin, centers)
        return predicted(
            self._points.values, predict, partial(nearest_centroids, self._tree, centers)
        )

    def _ending(self, number: int, shift: float, may_converge: bool) -> str | None:
        """Return the last caption if the run ends with this iteration."""
        first = self._first_shift = self._first_shift or shift
        if 0 < self._min_shift < shift <= first:
            # Shifts shrink roughly geometrically.
            self._report(math.log(first / shift) / math.log(first / self._min_shift))
        if shift <= self._min_shift and may_converge:
            return (
                f"Converged after {counted(number, 'iteration')}: the centroids move less than "
                "the tolerance."
            )
        if number == self._max_iter:
            return f"Stopped at the limit of {counted(number, 'iteration')}, before converging."
        return None


def _with_single_moves(moves: PassMoves, number: int, whole: Step, work: Work) -> list[Step]:
    most = _MOVES_SHOWN[number - 1] if number <= len(_MOVES_SHOWN) else 1
    return [*moves.steps(f"Iteration {number}", most, work), whole]


def _headed(heading: str, step: Step) -> Step:
    def detail(work: Work) -> list[Step]:
        assert step.detail is not None
        return [_headed(heading, each) for each in step.detail(work)]

    return replace(step, caption=f"{heading} {step.caption}", detail=step.detail and detail)


def best_of_runs(
    steps_of: Callable[[int], Iterator[Step]], runs: int, metric: str
) -> Iterator[Step]:
    """Yield the steps of every restart, and then the result with the lowest `metric`."""
    if runs == 1:
        yield from steps_of(0)
        return
    kept, kept_run, worst = None, 0, 0.0
    for run in range(runs):
        for step in steps_of(run):
            yield _headed(f"Run {run + 1} of {runs}.", step)
        worst = max(worst, step.metrics[metric])
        if kept is None or step.metrics[metric] < kept.metrics[metric]:
            kept, kept_run = step, run
    assert kept is not None
    caption = (
        f"Kept run {kept_run + 1} of {runs}, which has the lowest {metric}: "
        f"{kept.metrics[metric]:.4g}. The worst run has {worst:.4g}."
    )
    yield replace(kept, caption=caption)
