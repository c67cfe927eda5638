"""One run of a recipe on the open cloud, with all its steps."""

import time
from typing import NamedTuple
from weakref import WeakMethod

from workbench.analysis.boxes import up_direction
from workbench.analysis.coloring import Coloring
from workbench.analysis.palette import rgba
from workbench.core.arrays import Indices
from workbench.core.work import Work
from workbench.document.document import Document
from workbench.document.drawing import Drawing, draw_step, with_overlay
from workbench.document.history import History
from workbench.document.job import Job, Status
from workbench.document.outcome import Base, Outcome
from workbench.document.scales import Scales, scales_of
from workbench.pipeline.hints import hint
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.result import Result, summary
from workbench.pipeline.run_step import RunStep


class Finished(NamedTuple):
    result: Result
    outcome: Outcome
    seconds: float
    hint: str


class Run:
    """A worker thread executes `job`; any other may read the history and draw steps meanwhile."""

    def __init__(self, document: Document, recipe: Recipe) -> None:
        self.document, self.recipe = document, recipe
        self.history = History()
        self.scales: Scales | None = None
        """Known by the first step."""
        self.job = Job(self._execute, "Clustering")

    @property
    def finished(self) -> Finished | None:
        return self.job.value if self.job.status is Status.DONE else None

    def is_nudge_of(self, other: "Run | None") -> bool:
        """Whether only numbers differ: not the cloud, the stages, the features or the algorithm."""
        return other is not None and self._outline() == other._outline()

    def drawing(self, step: RunStep, rows: Indices | None, work: Work) -> Drawing:
        return draw_step(step, self._coloring, rows, work)

    def _outline(self) -> tuple[object, ...]:
        recipe = self.recipe
        kinds = map(type, (recipe.algorithm, *recipe.stages))
        return self.document, *kinds, *(name for name, _ in recipe.features)

    def _execute(self, work: Work) -> Finished:
        document, started = self.document, time.perf_counter()
        self._coloring = Coloring(document.cloud.positions, document.last_colored)
        self.scales = scales_of(document, self.recipe, work)
        for step in document.pipeline.steps(self.recipe, work):
            self.history.append(step)
        ids, result = step.evaluate(work)
        seconds = time.perf_counter() - started

        colored = self._coloring.of_result(ids, result.ranking, work)
        # A nudge down to no clusters at all should not make the ones before lose their colours.
        if result.cluster_count:
            document.last_colored = colored
        swatches, groups = colored.swatches, result.group_sizes
        outcome = Outcome(
            Base(result.cloud, ids, swatches, up_direction(result.cloud), result.fields),
            ids,
            swatches,
            result.ranking,
            result.labels,
            groups,
            summary(result.cluster_count, groups, len(ids), result.cloud.invalid.counts),
            with_overlay(step, self._coloring, rgba(swatches, ids)),
            result=result,
            highlight=WeakMethod(step.highlight),
        )
        return Finished(result, outcome, seconds, hint(result))
