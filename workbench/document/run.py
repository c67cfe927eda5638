"""One run of a recipe on the open cloud, with the steps that are kept for scrubbing."""

import time
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakMethod

import numpy as np

from workbench.core.arrays import AnyArray, Bytes, Floats, Indices
from workbench.core.spill import release_all
from workbench.core.work import Work
from workbench.document.document import Document, Edits, ready_to_show
from workbench.document.drawing import Drawing, colored_lines, draw_step, positions_of, with_overlay
from workbench.document.job import Job, Status
from workbench.pipeline.hints import hint
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.result import Result
from workbench.pipeline.run_step import RunStep, detailed
from workbench.segmentation.colors import Coloring
from workbench.segmentation.corrections import carried_over
from workbench.segmentation.model import SWATCH
from workbench.spatial.points import useful_lengths

_BUDGET = 256 << 20
_MOST_STEPS, _MOST_FINER_STEPS = 2000, 10_000


class NumberedStep(NamedTuple):
    number: int
    """It counts from 1, and skips the steps that were dropped."""
    step: RunStep


class StepHistory:
    """Keeps a run's steps. Over its budget, it drops every second step in the middle of the run.

    One thread may append while another reads `entries`, which is replaced but never shortened.
    """

    def __init__(self, budget: int = _BUDGET, most: int = _MOST_STEPS) -> None:
        self.entries: list[NumberedStep] = []
        self._budget, self._most, self._used = budget, most, 0

    def append(self, step: RunStep) -> None:
        self.entries.append(NumberedStep(self.entries[-1].number + 1 if self.entries else 1, step))
        self._used += _size(step)
        while len(self.entries) > 2 and (
            self._used > self._budget or len(self.entries) > self._most
        ):
            entries, ends = self.entries, max(1, len(self.entries) // 8)
            self.entries = entries[:ends] + entries[ends + 1 : -ends : 2] + entries[-ends:]
            self._used = sum(_size(entry.step) for entry in self.entries)


def _size(step: RunStep) -> int:
    return step.step.nbytes + (0 if step.step.centers is None else step.step.centers.nbytes)


class Detail(NamedTuple):
    """A run's steps as the textbook tells them."""

    entries: list[NumberedStep]
    origins: list[int]
    """For each entry, the number of the step in the run's history that it comes from."""


class Scales(NamedTuple):
    """The ranges over which the sliders of lengths move."""

    features: tuple[float, float]
    """The range for the algorithm's lengths, in feature space."""
    space: tuple[float, float]
    """The range for the stages' lengths, which does not depend on the features."""
    features_unit: str


def scales_of(document: Document, recipe: Recipe, work: Work) -> Scales:
    prepared = document.pipeline.prepared(recipe, work)
    features = useful_lengths(prepared.points, work)
    space = useful_lengths(prepared.selection.points, work) if recipe.stages else features
    unit = document.cloud.setup.unit if prepared.space.is_plain_position else ""
    return Scales(features, space, unit)


class RunOutput(NamedTuple):
    result: Result
    base: Result
    """The same result, with only the data that corrections and undo need."""
    drawing: Drawing
    highlight: WeakMethod[Callable[[Work], AnyArray | None]]
    """The last step's highlight. The reference is weak, as that step holds the spatial indexes."""
    seconds: float
    hint: str


class Run:
    """A worker thread executes `job`; any other may read the history and draw steps meanwhile."""

    def __init__(self, document: Document, recipe: Recipe, edits: Edits | None = None) -> None:
        """What the user has done in `edits` is carried over to the result."""
        self.document, self.recipe, self.edits = document, recipe, edits
        self.history = StepHistory()
        self._detail: Detail | None = None
        self._has_detail = self.has_centers = False
        """Whether any step so far has finer steps, and whether any has centres."""
        self.scales: Scales | None = None
        """They are set before the first step."""
        self.job = Job(self._execute, "Clustering")

    @property
    def output(self) -> RunOutput | None:
        return self.job.value if self.job.status is Status.DONE else None

    @property
    def steps(self) -> list[NumberedStep]:
        """The steps to show: the history, until the finer ones are worked out."""
        return self._detail.entries if self._detail else self.history.entries

    @property
    def lacks_detail(self) -> bool:
        """Whether the run has finished, and has finer steps that are not worked out yet."""
        return self._has_detail and self._detail is None and self.output is not None

    def detail(self, work: Work) -> Detail:
        """Work out the finer steps. This may take longer than the run did."""
        numbers = {step: number for number, step in self.history.entries}
        history, origins = StepHistory(most=_MOST_FINER_STEPS), []
        for origin, step in detailed(numbers, work):
            history.append(step)
            origins.append(numbers[origin])
        return Detail(history.entries, [origins[number - 1] for number, _ in history.entries])

    def show_detail(self, detail: Detail, position: int) -> int:
        """Make `detail` the steps to show, and give the new place of the step at `position`."""
        self._detail, entries = detail, self.history.entries
        for _, step in detail.entries:
            self._note(step)
        if position == len(entries) - 1:
            return len(detail.entries) - 1
        return bisect_left(detail.origins, entries[position].number)

    def swatches(self, id_count: int) -> Indices:
        return self._coloring.spare(id_count)

    def lines(self, step: RunStep, row: int | None, work: Work) -> tuple[Floats, Bytes]:
        """The step's segments in its features, with those for a picked row, and their colours."""
        own = colored_lines(step, self._coloring, step.step.lines and step.step.lines())
        trace = self._trace(step, row, work)
        return np.vstack([own[0], trace[0]]), np.vstack([own[1], trace[1]])

    def trace(self, step: RunStep, row: int, work: Work) -> tuple[Floats, Bytes]:
        """The segments that the step draws over the scan for a picked row, and their colours."""
        segments, colors = self._trace(step, row if step.space.position_axes else None, work)
        return positions_of(step, segments), colors

    def _trace(self, step: RunStep, row: int | None, work: Work) -> tuple[Floats, Bytes]:
        trace, point = step.step.trace, None if row is None else step.point_of(row)
        lines = trace(point, work) if trace and point is not None else None
        return colored_lines(step, self._coloring, lines)

    def differs_in_numbers_from(self, other: "Run | None") -> bool:
        """Whether only numbers differ: not the cloud, the stages, the features or the algorithm."""
        return other is not None and self._outline() == other._outline()

    def drawing(self, step: RunStep, rows: Indices | None, work: Work) -> Drawing:
        return draw_step(step, self._coloring, rows, work)

    def _note(self, step: RunStep) -> None:
        self._has_detail |= step.step.detail is not None
        self.has_centers |= step.step.centers is not None or step.step.embedding is not None

    def _outline(self) -> tuple[object, ...]:
        recipe = self.recipe
        kinds = map(type, (recipe.algorithm, *recipe.stages))
        return self.document, *kinds, *(name for name, _ in recipe.features)

    def _execute(self, work: Work) -> RunOutput:
        document, started = self.document, time.perf_counter()
        self._coloring = Coloring(document.cloud.positions, document.last_colors)
        self.scales = scales_of(document, self.recipe, work)
        for step in document.pipeline.steps(self.recipe, work):
            self.history.append(step)
            self._note(step)
            release_all()
        result = step.evaluate(work)
        work.check()
        seconds, advice = time.perf_counter() - started, hint(result)

        work.check()
        result = result.with_colors(self._coloring, work)
        if self.edits:
            earlier = document.corrected(self.edits, work).segmentation
            if (clusters := carried_over(earlier, result.segmentation)) is not result.segmentation:
                result = result.with_clusters(clusters)
        clusters = ready_to_show(result, work).segmentation
        # A change that leaves no clusters should not make the ones before lose their colours.
        if result.cluster_count:
            document.last_colors = clusters.ids, clusters.columns[SWATCH]
        drawing = with_overlay(step, self._coloring, clusters.rgba)
        base = result.stripped()
        release_all()
        return RunOutput(result, base, drawing, WeakMethod(step.highlight), seconds, advice)
