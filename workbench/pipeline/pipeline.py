"""Runs recipes on one cloud."""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.guide import Guide
from workbench.core.labels import all_noise
from workbench.core.parameters import Kind
from workbench.core.pointwise import unclustered
from workbench.core.spill import release_all
from workbench.core.step import Step
from workbench.core.work import Work
from workbench.pipeline.auto import Choice, choose
from workbench.pipeline.plugins import checked_refine, checked_steps, errors_of
from workbench.pipeline.prepared import FinishedStage, Prepared, pass_through, prepare
from workbench.pipeline.recipe import AutoRecipe, Recipe
from workbench.pipeline.result import Result
from workbench.pipeline.run_step import RunStep
from workbench.segmentation.ranking import sizes_and_first_rows
from workbench.stages import passes
from workbench.stages.selection import Selection, select_valid
from workbench.stages.stage import Preparation, Refinement

T = TypeVar("T")

_CANCEL_CHECK_SECONDS = 0.02
_NOTHING_LEFT = Step(
    "No points are left to cluster, so there are no clusters.",
    lambda _: all_noise(0),
    {"clusters": 0},
)


class Pipeline:
    """Keeps each stage's latest outcome, so that a change repeats only what comes after it.

    Several threads may use one. They take turns at preparing, so that no stage runs twice.
    """

    def __init__(self, cloud: PointCloud, saves_memory: bool = False) -> None:
        """To save memory, it spills the stages' arrays and keeps only the indexes in use."""
        self.cloud, self._saves_memory = cloud, saves_memory
        self._latest_kind: type[Algorithm] | None = None
        self._cache: dict[Hashable, tuple[Hashable, Any] | None] = {}
        """A stage's key is its place in the run."""
        self._lock = threading.Lock()
        self.choice: Choice | None = None
        """What `auto` has chosen for this cloud, once it has been asked."""

    def recipe_for(self, plan: Recipe | Algorithm, work: Work) -> Recipe:
        """As it runs on this cloud: in the cloud's unit, and with `auto`'s choice made."""
        cloud, recipe = self.cloud, plan if isinstance(plan, Recipe) else Recipe(plan)
        if isinstance(recipe, AutoRecipe):
            self.choice = self.choice or choose(cloud, partial(self.prepared, work=work), work)
            return self.choice.recipe
        # An algorithm by itself has no length to convert, so it does not pay for inferring a unit.
        needs_unit = not cloud.source.unit and (recipe.unit or recipe.stages)
        return recipe.in_unit(cloud.setup.unit if needs_unit else cloud.source.unit)

    def prepared(self, recipe: Recipe, work: Work) -> Prepared:
        recipe = self.recipe_for(recipe, work)
        while not self._lock.acquire(timeout=_CANCEL_CHECK_SECONDS):
            work.check()
        try:
            return self._prepare(recipe, work)
        finally:
            self._lock.release()

    def _prepare(self, recipe: Recipe, work: Work) -> Prepared:
        stages = passes(recipe.preparations)
        for unused in [key for key in self._cache if isinstance(key, int) and key > len(stages)]:
            del self._cache[unused]
        selection = self._cached("valid", (), self._select_valid, work)
        passed: tuple[FinishedStage, ...] = ()
        for count, stage in enumerate(stages, start=1):
            if len(selection.points) == 0:
                break
            passed += (self._cached(count, stages[:count], self._pass, stage, selection, work),)
            selection = passed[-1].selection
        settings = stages, recipe.features
        return self._cached("features", settings, prepare, selection, passed, recipe.features, work)

    def _select_valid(self, work: Work) -> Selection:
        selection = select_valid(self.cloud, work)
        return selection.spill(work) if self._saves_memory else selection

    def _pass(self, stage: Preparation, selection: Selection, work: Work) -> FinishedStage:
        if not self._saves_memory:
            return pass_through(stage, selection, work)
        self._cache.pop("features", None)
        selection.points.forget()
        passed = pass_through(stage, selection, work)
        if passed.selection.points is not selection.points:
            selection.points.forget()
        release_all()
        return passed._replace(selection=passed.selection.spill(work))

    def steps(self, plan: Recipe | Algorithm, work: Work) -> Iterator[RunStep]:
        recipe = self.recipe_for(plan, work)
        prepared = self.prepared(recipe, work)
        if self._saves_memory and self._latest_kind not in (None, type(recipe.algorithm)):
            prepared.points.forget()
        self._latest_kind = type(recipe.algorithm)
        running, used = self._resolve(recipe, prepared, work)
        for each in prepared.passed:
            yield RunStep(_step_of(each), each.selection, prepared, used, each.stage)
        if len(prepared.points) == 0:
            yield RunStep(_NOTHING_LEFT, prepared.selection, prepared, used)
            return
        for step in checked_steps(running, prepared.points, work):
            latest = RunStep(step, prepared.selection, prepared, used)
            yield latest
            work.check()
        for stage in used.refinements:
            latest = _refined(latest, stage, work)
            yield latest

    def result(self, plan: Recipe | Algorithm, work: Work) -> Result:
        (last,) = deque(self.steps(plan, work), maxlen=1)
        result = last.evaluate(work)
        return replace(result, choice=self.choice) if isinstance(plan, AutoRecipe) else result

    def resolved(self, recipe: Recipe, work: Work) -> Recipe:
        """With the values that a run would use in place of automatic ones."""
        return self._resolve(recipe, self.prepared(recipe, work), work)[1]

    def guides(self, plan: Recipe | Algorithm, work: Work) -> Iterator[Guide]:
        recipe = self.recipe_for(plan, work)
        prepared = self.prepared(recipe, work)
        if len(prepared.points) == 0:
            return iter(())
        return self._resolve(recipe, prepared, work)[0].guides(prepared.points, work)

    def _cached(self, name: Hashable, settings: Hashable, make: Callable[..., T], *given: Any) -> T:
        entry = self._cache.get(name)
        if entry is None or entry[0] != settings:
            entry = self._cache[name] = None  # Its memory is better spent on what replaces it.
            entry = self._cache[name] = settings, make(*given)
        value: T = entry[1]
        return value

    def _resolve(self, recipe: Recipe, prepared: Prepared, work: Work) -> tuple[Algorithm, Recipe]:
        """The algorithm to run, whose positions are features, and the recipe to report."""
        recipe = self.recipe_for(recipe, work)
        algorithm = recipe.algorithm
        if len(prepared.points) == 0:
            return algorithm, recipe
        if algorithm.needs_positions and prepared.space.weights != {"xyz": 1}:
            raise WorkbenchError(f"{algorithm.title} works on positions alone; cluster on xyz")
        given = {
            spec.name: getattr(algorithm, spec.name)
            for spec in algorithm.specs()
            if spec.kind is Kind.POSITIONS and getattr(algorithm, spec.name)
        }
        features = {name: prepared.features_at(places, name) for name, places in given.items()}
        with errors_of(algorithm):
            running = algorithm.replace(**features).resolved(prepared.points, work)
        finished = {each.stage.slot: each.stage for each in prepared.passed}
        stages = [*finished.values(), *recipe.refinements]
        used = Recipe(running.model_copy(update=given), stages, prepared.space.weights, recipe.unit)
        return running, used


def _step_of(passed: FinishedStage) -> Step:
    count = len(passed.selection.points)
    line = list(passed.stage.textbook.pseudocode)[-1] if passed.stage.textbook else ""
    return Step(passed.caption, unclustered(count), detail=passed.detail, line=line)


def _refined(before: RunStep, stage: Refinement, work: Work) -> RunStep:
    selection = before.prepared.selection
    given = before.refinable(work)
    work.check()
    clusters, caption = checked_refine(stage, selection, given, work)
    work.check()
    step, metrics, ids = before.step, dict(before.step.metrics), clusters.ids
    if ids is not given.ids or before.stage is None:
        metrics["clusters"] = int(np.count_nonzero(sizes_and_first_rows(ids)[0]))
    refined = Step(
        caption,
        lambda _: ids,
        metrics,
        centers=step.centers if stage.keeps_centers else None,
        predict=step.predict if stage.keeps_centers else None,
        fitted=step.fitted if stage.keeps_centers else None,
        highlight=step.highlight,
        highlight_meaning=step.highlight_meaning,
        fields=step.fields,
        trace=step.trace,
        approximation=step.approximation,
        nbytes=ids.nbytes,
    )
    return RunStep(
        refined, before.selection, before.prepared, before.recipe, stage, clusters.as_automatic()
    )
