"""Everything that is timed, apart from how each front end goes about it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import workbench as wb
from benchmarks.growth.inputs import READABLE, RECORDINGS, SEPARATING
from benchmarks.growth.scenes import LAND, PHOTO, PLOT, ROOM, SCENES, STREET
from benchmarks.growth.shapes import DEPTH, MANY_CLUSTERS, SHAPES, TERRESTRIAL, Shape
from workbench.core.parameters import Kind
from workbench.formats import FORMATS
from workbench.pipeline.recipe_file import PRESETS
from workbench.stages.stage import Preparation, Stage

COMPARED = "dbscan", "hdbscan", "kmeans:k=8"
_SCENES = {"airborne": LAND, "driving": STREET, "forest": LAND, "indoor": ROOM, "stems": PLOT}


@dataclass(frozen=True)
class Job:
    name: str
    shapes: tuple[Shape, ...]
    """That are worth a try. The first is the one for the command line and the window."""
    recipe: wb.Recipe = field(default=SEPARATING, kw_only=True)
    """The one that is run, or whose result is worked on."""


class Running(Job):
    def recipe_for(self, shape: Shape) -> wb.Recipe:
        recipe = self.recipe
        if recipe.algorithm.needs_positions or not shape.features or "preset" in self.name:
            return recipe
        return wb.Recipe(recipe.algorithm, recipe.stages, shape.features, recipe.unit)


class Plotting(Running):
    pass


class Stepping(Running):
    """Working out the finer steps of a run."""


class Comparing(Job):
    """The comparison grid of `COMPARED`, up to its picture."""


@dataclass(frozen=True)
class Fitting(Job):
    estimator: str
    settings: dict[str, object]


@dataclass(frozen=True)
class Tracking(Job):
    recording: str
    """The command line always writes the tracks, and the window always tracks what it opens."""
    writes: bool = False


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


@dataclass(frozen=True)
class Exporting(Job):
    kind: str
    """What is made of the result. It is also the name of the flag."""
    file: str


class Drawing(Job):
    """A picture of the result."""


class Inspecting(Job):
    pass


class Editing(Job):
    pass


def all_jobs() -> Iterator[Job]:
    for turn, kind in enumerate(wb.ALGORITHMS):
        # An automatic k would differ from size to size, and the work with it.
        plain = kind().replace(**({"k": 8} if "k" in kind.model_fields else {}))
        yield Running(kind.command, _in_turn(turn), recipe=wb.Recipe(plain))
        yield Stepping(f"steps of {kind.command}", _in_turn(turn)[:1], recipe=wb.Recipe(plain))
        if kind.guides is not wb.Algorithm.guides:
            yield Plotting(f"plots of {kind.command}", _in_turn(turn)[:2], recipe=wb.Recipe(plain))
        for further, (name, variant) in enumerate(_variants(plain), start=turn + 1):
            yield Running(
                f"{kind.command} {name}", _in_turn(further)[:1], recipe=wb.Recipe(variant)
            )
    for turn, stage in enumerate(each() for each in wb.STAGES):
        yield Running(
            f"stage {stage.slot} {stage.method}".strip(), _in_turn(turn), recipe=_around(stage)
        )
    yield from _presets()
    for name in READABLE:
        yield Reading(f"read {name}", (DEPTH if name == "depth.png" else TERRESTRIAL,), name)
    written = [f"cloud{each.suffixes[0]}" for each in FORMATS if each.writer]
    for name in (*written, "ascii.ply", "ascii.pcd", "per_cluster.ply"):
        if name != "cloud.png":
            yield Writing(f"write {name}", (TERRESTRIAL,), name)
    yield from _products()
    yield from _estimators()
    yield Drawing("picture", (MANY_CLUSTERS, TERRESTRIAL))
    yield Comparing("grid", (TERRESTRIAL, MANY_CLUSTERS))
    for name in ("table", "score"):
        yield Inspecting(name, (MANY_CLUSTERS, TERRESTRIAL))
    for name in ("select", "merge", "lasso", "new cluster", "rename", "save project", "undo"):
        yield Editing(name, (MANY_CLUSTERS,))


def _presets() -> Iterator[Job]:
    """Each on the kind of scan that it is for, and then on all that it is not for."""
    for turn, name in enumerate(PRESETS):
        own = [_SCENES[name]] if name in _SCENES else []
        shapes = (PHOTO,) if name == "picture" else (*own, *_in_turn(turn if own else 1))
        yield Running(f"preset {name}", shapes, recipe=wb.load_recipe(name))
        yield Stepping(f"steps of preset {name}", shapes[:1], recipe=wb.load_recipe(name))
    for shape in (*SCENES, *SHAPES):
        yield Running("preset auto", (shape,), recipe=wb.load_recipe("auto"))


def _products() -> Iterator[Job]:
    """What is made of the presets' results."""
    airborne, driving, picture = map(wb.load_recipe, ["airborne", "driving", "picture"])
    yield Writing("write cloud.png", (PHOTO,), "cloud.png", recipe=picture)
    for name in ("classify.laz", "height_above_ground.laz"):
        yield Writing(f"write {name}", (LAND,), name, recipe=airborne)
    for name in ("table.gpkg", "table.geojson", "terrain.tif", "canopy.tif"):
        yield Exporting(f"write {name}", (LAND,), name.split(".")[0], name, recipe=airborne)
    yield Exporting("write table.gpkg", (MANY_CLUSTERS,), "table", "table.gpkg")
    for name in RECORDINGS:
        yield Reading(f"read {name}", (STREET,), name)
    for name in ("frames", "mcap"):
        yield Tracking(f"track {name}", (STREET,), name, recipe=driving)
    yield Tracking("write tracks", (STREET,), "frames", writes=True, recipe=driving)


def _estimators() -> Iterator[Job]:
    """The radii hold more points as the cloud grows. scikit-learn has no automatic ones."""
    settings: dict[str, dict[str, object]] = {
        "DBSCAN": {"eps": 0.5},
        "HDBSCAN": {"min_cluster_size": 50, "min_samples": 10},
        "KMeans": {"n_clusters": 8, "random_state": 0},
        "BisectingKMeans": {"n_clusters": 8, "random_state": 0},
        "MeanShift": {"bandwidth": 4, "bin_seeding": True},
        "GaussianMixture": {"n_components": 8, "random_state": 0},
    }
    for name, given in settings.items():
        yield Fitting(f"estimator {name}", (TERRESTRIAL, LAND), name, given)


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
