"""A step of a recipe, seen from the rows and coordinates of the source cloud."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.core.arrays import AnyArray, Floats, Indices, Labels
from workbench.core.step import Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.pipeline.prepared import Prepared
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.result import Result
from workbench.segmentation.model import Segmentation
from workbench.stages.selection import Selection
from workbench.stages.stage import Preparation, Stage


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
    def caption(self) -> str:
        return self.step.caption

    @property
    def metrics(self) -> Mapping[str, float]:
        metrics, finished = self.step.metrics, self.selection.first_id
        if finished and "clusters" in metrics:
            return {**metrics, "clusters": metrics["clusters"] + finished}
        return metrics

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

    def segmentation(self, work: Work) -> Segmentation:
        """A new one each time, so that the step does not keep what is worked out from it."""
        return self.selection.with_finished(self.refinable(work))

    def refinable(self, work: Work) -> Segmentation:
        """Without the clusters that a stage has finished."""
        if self._refined is not None:
            return replace(self._refined)
        clusters = Segmentation(self.selection.ids_per_row(self.step.labelling(work)))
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
        return self.selection.ids_per_row(self.step.labelling(work))

    def highlight(self, work: Work) -> AnyArray | None:
        if isinstance(self.stage, Preparation) and self.selection.representatives is not None:
            return self.selection.kept
        return self.selection.per_row(self.step.highlight(work), 0) if self.step.highlight else None

    def preview(self, rows: Indices, work: Work) -> tuple[Labels, AnyArray | None]:
        """The ids and highlight of these rows alone."""
        assert self.step.preview is not None
        if self.selection.finished:
            highlight = self.highlight(work)
            return self.ids(work)[rows], None if highlight is None else highlight[rows]
        selection, space, cloud = self.selection, self.prepared.space, self.prepared.cloud
        speakers = rows if selection.representatives is None else selection.representatives[rows]
        if selection.kept is None:
            return self.step.preview(space.values_at(cloud, speakers), work)
        some = Selection(
            cloud,
            selection.points,
            selection.kept[speakers],
            None if selection.ground is None else selection.ground[rows],
        )
        if len(speakers := some.of_points(speakers)) == 0:
            return some.ids_per_row(speakers), None
        ids, highlight = self.step.preview(space.values_at(cloud, speakers), work)
        return some.ids_per_row(ids), None if highlight is None else some.per_row(highlight, 0)

    def evaluate(self, work: Work) -> Result:
        """Unlike the properties this keeps nothing, so a long history stays small."""
        step, clusters = self.step, self.segmentation(work)
        if step.fields:
            own = {n: self.selection.per_row(v, np.nan) for n, v in step.fields(work).items()}
            clusters = replace(clusters, fields={**own, **clusters.fields})
        how = self.recipe, self.prepared.space, step.caption, self.metrics, step.approximation
        if self.selection.finished:  # The algorithm's model does not describe those clusters.
            return Result(self.prepared.cloud, clusters, *how)
        return Result(self.prepared.cloud, clusters, *how, step.centers, step.predict)

    def __repr__(self) -> str:
        return f"<Step: {self.caption}>"
