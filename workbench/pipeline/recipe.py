"""A recipe: the stages, the algorithm and the features that lead from a cloud to its labels."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from textwrap import shorten
from typing import TypeVar

from workbench.clustering import ALGORITHMS
from workbench.clustering.algorithm import Algorithm
from workbench.core.parameters import Kind, ParameterError, Parameters
from workbench.core.units import METRES_IN, conversion
from workbench.core.wording import counted, rounded
from workbench.pipeline.features import Features, measures_lengths, parse_features, rescaled
from workbench.stages import in_run_order
from workbench.stages.stage import Preparation, Refinement, Stage

ModelT = TypeVar("ModelT", bound=Parameters)


@dataclass(frozen=True, init=False)
class Recipe:
    algorithm: Algorithm
    stages: tuple[Stage, ...]
    """In the order in which they run, whatever the order given."""
    features: tuple[tuple[str, float | None], ...]
    unit: str
    """Of the lengths that are given. If empty, they are in the cloud's own unit."""

    def __init__(
        self,
        algorithm: Algorithm | None = None,
        stages: Iterable[Stage] = (),
        features: Features = None,
        unit: str = "",
    ) -> None:
        algorithm = ALGORITHMS[0]() if algorithm is None else algorithm
        if isinstance(stages, Parameters | str) or not isinstance(stages, Iterable):
            raise ParameterError("stages", "should be a list, such as [wb.Crop()]")
        stages = list(stages)
        if not isinstance(algorithm, Algorithm):
            given = shorten(repr(algorithm), 60, placeholder="...")
            raise ParameterError("algorithm", f"should be one such as wb.DBSCAN(), not {given}")
        for stage in stages:
            if not isinstance(stage, Stage):
                raise ParameterError("stages", f"should be ones such as wb.Crop(), not {stage!r}")
            if sum(other.slot == stage.slot for other in stages) > 1:
                raise ParameterError("stages", f"there may be only one {stage.slot} stage")
        if unit and unit not in METRES_IN:
            raise ParameterError("unit", f"should be one of {', '.join(METRES_IN)}, not {unit!r}")
        ordered, weights = in_run_order(stages), tuple(parse_features(features).items())
        vars(self).update(algorithm=algorithm, stages=ordered, features=weights, unit=unit)

    @property
    def preparations(self) -> list[Preparation]:
        return [stage for stage in self.stages if isinstance(stage, Preparation)]

    @property
    def refinements(self) -> list[Refinement]:
        return [stage for stage in self.stages if isinstance(stage, Refinement)]

    def in_unit(self, unit: str) -> "Recipe":
        """With every length in this unit, defaults included. A distance in colour is none."""
        algorithm = self.algorithm
        if measures_lengths(self.features):
            algorithm = converted(algorithm, self.unit, unit)
        stages = [converted(stage, self.unit, unit) for stage in self.stages]
        is_same = all(map(operator.is_, [algorithm, *stages], [self.algorithm, *self.stages]))
        if is_same and unit == self.unit:
            return self
        return Recipe(algorithm, stages, rescaled(self.features, conversion(self.unit, unit)), unit)


@dataclass(frozen=True, init=False)
class AutoRecipe(Recipe):
    """Stands for the recipe that `auto` will choose for each scan."""

    def in_unit(self, unit: str) -> Recipe:
        return self


def converted(model: ModelT, unit: str, to: str) -> ModelT:
    """Lengths that were given are in `unit`; defaults are in metres."""
    changes = {}
    for spec in model.specs():
        if spec.kind is Kind.LENGTH and (length := getattr(model, spec.name)):
            factor = conversion(unit if spec.name in model.model_fields_set else "m", to)
            if factor != 1 or spec.name not in model.model_fields_set:
                changes[spec.name] = length if factor == 1 else rounded(length * factor, 4)
    return model.replace(**changes)


def describe(recipe: Recipe) -> str:
    """In a few words, such as "DBSCAN, eps 0.5, min_samples 10, 2 stages"."""
    algorithm = recipe.algorithm
    parts = [
        f"{spec.name} {value}"
        for spec in algorithm.specs()
        if not spec.advanced
        and spec.kind in (Kind.LENGTH, Kind.INTEGER, Kind.NUMBER)
        and spec.matters_in(algorithm)
        if (value := getattr(algorithm, spec.name)) is not None
    ]
    return ", ".join(
        [
            algorithm.title,
            *parts,
            *([counted(len(recipe.stages), "stage")] if recipe.stages else []),
        ]
    )
