"""Everything that is timed, apart from how each front end goes about it."""

from collections.abc import Iterator
from dataclasses import dataclass

import workbench as wb
from benchmarks.growth.inputs import READABLE
from benchmarks.growth.shapes import MANY_CLUSTERS, SHAPES, TERRESTRIAL, Shape
from workbench.core.parameters import Kind
from workbench.formats import FORMATS
from workbench.pipeline.recipe_file import PRESETS
from workbench.stages.stage import Preparation, Stage


@dataclass(frozen=True)
class Job:
    name: str
    shapes: tuple[Shape, ...]
    """That are worth a try. The first is the one for the command line and the window."""

    @property
    def source(self) -> str:
        """The file that those two start from. Only a picture can be written as one."""
        return "cloud.png" if self.name == "write cloud.png" else "cloud.ply"


@dataclass(frozen=True)
class Running(Job):
    recipe: wb.Recipe

    def recipe_for(self, shape: Shape) -> wb.Recipe:
        recipe = self.recipe
        features = None if recipe.algorithm.needs_positions else shape.features
        return wb.Recipe(recipe.algorithm, recipe.stages, features, recipe.unit)


class Plotting(Running):
    pass


@dataclass(frozen=True)
class Reading(Job):
    file: str


@dataclass(frozen=True)
class Writing(Job):
    file: str
    """Unless its stem is "cloud", that is the option to write it with."""

    @property
    def options(self) -> dict[str, bool]:
        stem = self.file.split(".")[0]
        return {} if stem == "cloud" else {stem: True}


class Inspecting(Job):
    pass


class Editing(Job):
    pass


def all_jobs() -> Iterator[Job]:
    for turn, kind in enumerate(wb.ALGORITHMS):
        # An automatic k would differ from size to size, and the work with it.
        plain = kind().replace(**({"k": 8} if "k" in kind.model_fields else {}))
        yield Running(kind.command, _in_turn(turn), wb.Recipe(plain))
        if kind.guides is not wb.Algorithm.guides:
            yield Plotting(f"plots of {kind.command}", _in_turn(turn)[:2], wb.Recipe(plain))
        for further, (name, variant) in enumerate(_variants(plain), start=turn + 1):
            yield Running(f"{kind.command} {name}", _in_turn(further)[:1], wb.Recipe(variant))
    for turn, stage in enumerate(each() for each in wb.STAGES):
        yield Running(f"stage {stage.slot} {stage.method}".strip(), _in_turn(turn), _around(stage))
    for turn, preset in enumerate(PRESETS):
        yield Running(f"preset {preset}", _in_turn(turn), wb.load_recipe(preset))
    for name in READABLE:
        yield Reading(f"read {name}", (TERRESTRIAL,), name)
    written = [f"cloud{each.suffixes[0]}" for each in FORMATS if each.writer]
    for name in (*written, "ascii.ply", "ascii.pcd", "per_cluster.ply"):
        yield Writing(f"write {name}", (TERRESTRIAL,), name)
    for name in ("table", "score"):
        yield Inspecting(name, (MANY_CLUSTERS, TERRESTRIAL))
    for name in ("select", "merge", "lasso", "new cluster", "rename", "save project", "undo"):
        yield Editing(name, (MANY_CLUSTERS,))


def _in_turn(turn: int) -> tuple[Shape, ...]:
    return SHAPES[turn % len(SHAPES) :] + SHAPES[: turn % len(SHAPES)]


def _variants(algorithm: wb.Algorithm) -> Iterator[tuple[str, wb.Algorithm]]:
    """Each other choice of each parameter that offers some, and the other Minkowski distances."""
    for spec in algorithm.specs():
        others = (False, True) if spec.kind is Kind.FLAG else spec.choices
        for value in (1, 3) if spec.name == "p" else others:
            if value != spec.default:
                yield f"{spec.name}={value}", algorithm.replace(**{spec.name: value})


def _around(stage: Stage) -> wb.Recipe:
    """With an algorithm that costs next to nothing, or else gives a refinement work to do."""
    if isinstance(stage, wb.Crop):
        stage = wb.Crop(min_range=1, where="intensity>0.1")
    if isinstance(stage, Preparation):
        return wb.Recipe(wb.Euclidean(distance=1e9), [stage])
    ground = wb.PlaneGround() if isinstance(stage, wb.Rejoin) else wb.SweepGround()
    return wb.Recipe(wb.Euclidean(), [ground, stage])
