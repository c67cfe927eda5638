"""One run of an algorithm on the open cloud, with all its steps."""

import time
from typing import NamedTuple

from workbench.analysis.coloring import Coloring
from workbench.core.arrays import Labels
from workbench.core.labels import PaintedLabels
from workbench.core.work import Work
from workbench.document.document import Document
from workbench.document.drawing import Drawing, draw
from workbench.document.history import History
from workbench.document.job import Job, State
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.result import Result, summary
from workbench.pipeline.run_step import RunStep
from workbench.spatial.spacing import useful_lengths


class Finished(NamedTuple):
    result: Result
    seconds: float
    summary: list[str]
    ids: Labels
    drawing: Drawing


class Run:
    """A worker thread executes `job`; any other may read the history and draw steps meanwhile."""

    def __init__(self, document: Document, recipe: Recipe) -> None:
        self.document, self.recipe, self.pipeline = document, recipe, document.pipeline
        self.history = History()
        self.lengths: tuple[float, float] | None = None
        """The range for the sliders of lengths, known by the first step."""
        self.job = Job(self._execute, "Clustering")

    @property
    def finished(self) -> Finished | None:
        return self.job.value if self.job.state is State.DONE else None

    def is_nudge_of(self, other: "Run | None") -> bool:
        """Whether only numbers differ: not the cloud, the stages, the features or the algorithm."""
        return other is not None and self._outline() == other._outline()

    def is_result(self, step: RunStep) -> bool:
        return self.finished is not None and step is self.history.entries[-1].step

    def drawing(self, step: RunStep, highlight_result: bool, work: Work) -> Drawing:
        if not self.is_result(step):
            return draw(step, step.ids(work), self._coloring, True, work)
        if highlight_result and step.step.highlight:
            return draw(step, self.job.value.ids, self._coloring, True, work)
        return self.job.value.drawing

    def painted(self, highlight_result: bool, work: Work) -> PaintedLabels:
        """The finished result, in the colours that it is shown in."""
        drawing = self.drawing(self.history.entries[-1].step, highlight_result, work)
        return self.job.value.result.painted(drawing.colors[:, :3])

    def _outline(self) -> tuple[object, ...]:
        recipe = self.recipe
        kinds = map(type, (recipe.algorithm, *recipe.stages))
        return self.document, *kinds, *(name for name, _ in recipe.features)

    def _execute(self, work: Work) -> Finished:
        self._coloring = Coloring(self.document.cloud.positions, self.document.last_colored)
        self.lengths = useful_lengths(self.pipeline.prepared(self.recipe, work).points, work)
        started = time.perf_counter()
        for step in self.pipeline.steps(self.recipe, work):
            self.history.append(step)
        ids, result = step.evaluate(work)
        seconds = time.perf_counter() - started
        colored = self._coloring.of_result(ids, result.ranking, work)
        drawing = draw(step, ids, self._coloring, False, work)
        # A nudge down to no clusters at all should not make the ones before lose their colours.
        if result.cluster_count:
            self.document.last_colored = colored
        return Finished(result, seconds, summary(result.labels), ids, drawing)
