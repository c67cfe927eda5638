"""A step of a recipe, seen from the rows and coordinates of the source cloud."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.core.arrays import AnyArray, Bytes, Floats, Indices, Labels
from workbench.core.labels import all_noise
from workbench.core.pointwise import PerPoint, values_at
from workbench.core.step import Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.pipeline.features import XYZ_SPACE, FeatureSpace
from workbench.pipeline.fitted import fitted_in_cloud
from workbench.pipeline.prepared import Prepared
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.result import Result
from workbench.segmentation.model import Segmentation
from workbench.stages.selection import Selection
from workbench.stages.stage import Preparation, Stage

if TYPE_CHECKING:
    from PIL.Image import Image

UNSELECTED_GREY = 60
"""The brightness of the rows that a stage has removed, in a step with colours of its own."""


class Preview(NamedTuple):
    ids: Labels
    highlight: AnyArray | None
    colors: Bytes | None


@Step.register  # Scripts check the steps of `wb.steps` against `wb.Step`.
class RunStep:
    """`caption` and `metrics` are free; the rest is worked out when first asked for."""

    def __init__(
        self,
        step: Step,
        selection: Selection,
        prepared: Prepared,
        recipe: Recipe,
        stage: Stage | None = None,
        refined: Segmentation | None = None,
    ) -> None:
        """The step speaks of the selection's points. A refinement gives `refined` instead."""
        self.step, self.selection, self.prepared = step, selection, prepared
        self.recipe, self.stage, self._refined = recipe, stage, refined

    @property
    def algorithm(self) -> Algorithm:
        return self.recipe.algorithm

    @property
    def space(self) -> FeatureSpace:
        """The space of the step's centres and lines. A stage works on positions."""
        return XYZ_SPACE if isinstance(self.stage, Preparation) else self.prepared.space

    @property
    def caption(self) -> str:
        return self.step.caption

    @property
    def metrics(self) -> Mapping[str, float]:
        metrics, finished = self.step.metrics, self.selection.first_id
        if finished and "clusters" in metrics:
            return {**metrics, "clusters": metrics["clusters"] + finished}
        return metrics

    @property
    def is_illustrated(self) -> bool:
        """Whether the step has something to show beside the scan."""
        return bool(self.step.figure or self.step.embedding)

    @property
    def effect(self) -> str:
        """Of a stage, in a word or two."""
        if self.stage is None:
            return ""
        if isinstance(self.stage, Preparation):
            return f"{len(self.selection.points):,} remain"
        return counted(int(self.metrics["clusters"]), "cluster")

    @cached_property
    def result(self) -> Result:
        """The result, had the run ended here. A point that is in no cluster yet counts as noise."""
        return self.evaluate(Work())

    @property
    def labels(self) -> Labels:
        return self.result.labels

    @property
    def centers(self) -> Floats:
        return self.result.centers

    @property
    def cluster_ids(self) -> Indices:
        """For each label, a number that stays with that cluster as labels change between steps."""
        return self.result.ranking.ids

    def in_detail(self, work: Work) -> Iterator["RunStep"]:
        """The steps that take this one's place for someone who watches. There may be none."""
        step, selection = self.step, self.selection
        if isinstance(self.stage, Preparation) and step.detail:
            passed = self.prepared.passed
            selection = next(each.before for each in passed if each.selection is selection)
        for finer in step.detail(work) if step.detail else ():
            work.check()
            yield RunStep(finer, selection, self.prepared, self.recipe, self.stage)
        if self.stage or not step.detail:
            yield self

    def point_of(self, row: int) -> int | None:
        """The index among the step's points of the one that stands for this row, if any."""
        kept, representatives = self.selection.kept, self.selection.representatives
        row = row if representatives is None else int(representatives[row])
        if kept is None:
            return row
        return int(np.count_nonzero(kept[:row])) if kept[row] else None

    def segmentation(self, work: Work) -> Segmentation:
        """A new one each time, so that the step does not keep what is worked out from it."""
        return self.selection.with_finished(self.refinable(work))

    def refinable(self, work: Work) -> Segmentation:
        """Without the clusters that a stage has finished."""
        if self._refined is not None:
            return replace(self._refined)
        clusters = Segmentation(self.selection.ids_per_row(self.step.labelling(work), work))
        if self.step.columns is None:
            return clusters
        for name, values in self.step.columns(work).items():
            clusters = clusters.with_column(name, values)
        return clusters.as_automatic()

    def ids(self, work: Work) -> Labels:
        if self.selection.finished:
            return self.segmentation(work).ids
        if self._refined is not None:
            return self._refined.ids
        return self.selection.ids_per_row(self.step.labelling(work), work)

    def highlight(self, work: Work) -> AnyArray | None:
        if self.step.highlight:
            return self.selection.per_row(self.step.highlight(work), 0)
        if isinstance(self.stage, Preparation) and self.selection.representatives is not None:
            return self.selection.kept
        return None

    def preview(self, rows: Indices, work: Work) -> Preview:
        """What the step shows of these rows alone."""
        step, (selection, points) = self.step, self.selection.at(rows)

        def of_rows(function: PerPoint | None, otherwise: float) -> AnyArray | None:
            if function is None or len(points) == 0:
                return None
            return selection.per_row(values_at(function, points, work), otherwise)

        if self._refined is not None:
            ids = self._refined.ids.take(rows)
        else:
            own = values_at(step.labelling, points, work) if len(points) else all_noise(0)
            ids = selection.ids_per_row(own)
        if step.highlight is None and (kept := self.highlight(work)) is not None:
            highlight: AnyArray | None = kept.take(rows)
        else:
            highlight = of_rows(step.highlight, 0)
        ids = selection.with_finished(Segmentation(ids)).ids
        return Preview(ids, highlight, of_rows(step.colors, UNSELECTED_GREY))

    def evaluate(self, work: Work) -> Result:
        """Unlike the properties this keeps nothing, so a long history stays small."""
        step, clusters = self.step, self.segmentation(work)
        if step.fields:
            own = {n: self.selection.per_row(v, np.nan) for n, v in step.fields(work).items()}
            clusters = replace(clusters, fields={**own, **clusters.fields})
        how = self.recipe, self.space, step.caption, self.metrics, step.approximation
        fitted = fitted_in_cloud(step, self.selection)
        if self.selection.finished:  # The algorithm's model does not describe those clusters.
            return Result(self.prepared.cloud, clusters, *how, fitted)
        return Result(self.prepared.cloud, clusters, *how, fitted, step.centers, step.predict)

    def picture(self, size: tuple[int, int] = (640, 440), light: bool = False) -> "Image":
        """A Pillow image of the step, with its centres and lines. It needs no display."""
        from workbench.rendering.steps import step_picture

        return step_picture(self, size, light)

    def _repr_html_(self) -> str:
        from workbench.rendering.notebook import step_html

        return step_html(self)

    def __repr__(self) -> str:
        return f"<Step: {self.caption}>"


def detailed(steps: Iterable[RunStep], work: Work) -> Iterator[tuple[RunStep, RunStep]]:
    """Each step for someone who watches, after the step of the run that it comes from."""
    step = finer = None
    for step in steps:
        for finer in step.in_detail(work):
            yield step, finer
    if step is not None and finer is not step:  # The result stays, whatever its detail is.
        yield step, step
