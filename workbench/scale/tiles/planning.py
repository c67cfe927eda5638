"""Chooses a recipe's automatic values for a whole survey, and finds how wide its halo is."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from workbench import formats
from workbench.clustering.algorithm import Algorithm
from workbench.clustering.dbscan.choosing_eps import CURVE_SAMPLE, SURFACE_NEIGHBORS, curve_k
from workbench.clustering.sample import MOST_COPIES, copies
from workbench.core.arrays import Floats, Indices, Keys
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.setup.model import ORIGIN, Basis, SetupOptions, Z
from workbench.core.work import Work
from workbench.formats.streaming import SAMPLE_POINTS
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.recipe import Recipe
from workbench.scale import TILE_POINTS
from workbench.scale.engine import Engine
from workbench.scale.locality import check_tileable
from workbench.scale.tiles.context import Context, touching, within
from workbench.scale.tiles.scratch import Scratch, joined
from workbench.scale.tiles.survey import ScannedChunk, Survey
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.packet_search import MAX_NEIGHBORS
from workbench.spatial.points import Points, sample_of
from workbench.stages import passes
from workbench.stages.selection import Selection, select_valid
from workbench.stages.stage import Preparation

_PATCHES = 8


def chosen_by_auto(
    survey: Survey, recipe: Recipe, stated: SetupOptions, work: Work
) -> tuple[Survey, Recipe, str]:
    """Chooses as the window does: on a small survey whole, or on a sample of the largest file."""
    files = survey.files
    if len(survey) > SAMPLE_POINTS:
        files = [max(files, key=lambda file: file.points)]
    paths = [file.path for file in files]
    cloud = formats.read(paths, work, central_points=SAMPLE_POINTS, **stated.setup_values())
    pipeline = Pipeline(cloud)
    recipe, choice = pipeline.recipe_for(recipe, work), pipeline.choice
    assert choice is not None
    sentence = str(choice)
    if not choice.preset and not recipe.algorithm.is_tileable():
        sentence += f" {recipe.algorithm.title} cannot be tiled, so DBSCAN is used instead."
        recipe = Recipe(None, recipe.stages, recipe.features, recipe.unit)
    check_tileable(recipe, f"{sentence} But ")
    return replace(survey, setup=cloud.setup), recipe, sentence


def leading_stages(recipe: Recipe) -> list[Preparation]:
    """The first stages, which decide on each point by itself and so can run on a chunk."""
    stages = passes(recipe.preparations)
    # A crop that waits for a derived field is no longer in the first place.
    waiting = [stage for stage in recipe.preparations[1:] if stage.slot == "crop"]
    return [*takewhile(lambda stage: stage.halo == 0 and stage not in waiting, stages)]


def is_plain_dbscan(recipe: Recipe) -> bool:
    """Whether the recipe is DBSCAN on the positions that its leading stages keep."""
    return (
        recipe.algorithm.is_dbscan()
        and len(recipe.features) <= 1
        and leading_stages(recipe) == recipe.preparations
        and all(stage.filters_sizes for stage in recipe.refinements)
    )


def resolve_leading(recipe: Recipe, survey: Survey, work: Work) -> Recipe:
    """Converts the recipe to the unit of the survey, and gives every chunk the same parameters."""
    setup, head = survey.setup, survey.heads[0].cloud
    if setup.basis("sensor") is Basis.INFERRED and setup.sensor != ORIGIN:
        for stage in leading_stages(recipe):
            if stage.needs_setup:
                raise WorkbenchError(f"in tiles, this {stage.slot} stage needs --sensor X,Y,Z")
    recipe, first_rows = recipe.in_unit(setup.unit), Selection(head, Points(head.xyz))
    leading = leading_stages(recipe)
    stages = [
        stage.resolved(first_rows, work)
        if isinstance(stage, Preparation) and stage in leading
        else stage
        for stage in recipe.stages
    ]
    return Recipe(recipe.algorithm, stages, recipe.features, setup.unit)


def dense_sample(
    store: Scratch, context: Context, scanned: Sequence[ScannedChunk], work: Work
) -> tuple[PointCloud, bool]:
    """Squares at full density, spread over the survey. Also says whether they hold all of it."""
    total = sum(each.valid for each in scanned)
    squares = [np.array([[-np.inf] * 2, [np.inf] * 2])]
    if total > TILE_POINTS:
        plan, squares = np.concatenate([each.plan for each in scanned]), []
        count = len(plan) * TILE_POINTS // (_PATCHES * total)
        along = plan[:, np.ptp(plan, axis=0).argmax()].argsort(kind="stable")
        for center in plan[along[len(plan) // (2 * _PATCHES) :: len(plan) // _PATCHES or 1]]:
            radius = np.partition(abs(plan - center).max(axis=1), count)[count]
            squares.append(np.array([center - radius, center + radius]))
    boxes, parts = np.array([each.box for each in scanned]), []
    for chunk in np.unique(np.concatenate([touching(boxes, each) for each in squares])).tolist():
        work.check()
        points = store.valid.mapped(chunk)
        rows = np.any([within(points["plan"], each) for each in squares], axis=0).nonzero()[0]
        parts.append({name: values[rows] for name, values in points.items()})
    return context.cloud(joined(parts))[0], total <= TILE_POINTS


class Halos(NamedTuple):
    """Horizontal distances beyond the edge of a tile."""

    overlap: float
    """Within this, the tile's clusters are matched with those of its neighbours."""
    full: float
    """Within this, the tile loads every point."""
    sparse: float
    """Within this, it loads the `halo_points` of `sparse_stage`."""
    sparse_stage: Preparation | None


def resolve(recipe: Recipe, sample: PointCloud, is_whole: bool, work: Work) -> tuple[Recipe, Halos]:
    """Chooses the automatic values once, on a sample at full density, so that all tiles agree."""
    pipeline = Pipeline(sample)
    resolved, passed = pipeline.resolved(recipe, work), pipeline.prepared(recipe, work).passed
    inputs = [select_valid(sample, work), *(each.selection for each in passed)]
    given = {each.stage.slot: inputs[place] for place, each in enumerate(passed)}
    widths = [
        each.halo_in(given.get(each.slot, inputs[-1]), work) for each in resolved.preparations
    ]

    weights = {name.lower(): weight or 1.0 for name, weight in resolved.features} or {"xyz": 1.0}
    if "xyz" not in weights and sample.setup.up != Z:
        raise WorkbenchError("this cannot be tiled: clustering on xy needs z to be up")
    clustering = resolved.algorithm.halo / (weights.get("xyz") or weights["xy"])
    refinements = [stage for stage in resolved.refinements if not stage.filters_sizes]
    clustering += sum(stage.halo_in(inputs[-1], work) for stage in refinements)
    total = sum(widths) + clustering
    if not math.isfinite(total):
        if is_whole:  # A single tile needs no halo.
            return resolved, Halos(0, math.inf, math.inf, None)
        raise WorkbenchError(
            "no point of the sample is left after the stages, so give the automatic values yourself"
            if len(inputs[-1].points) == 0
            else "this cannot be tiled: these settings need the whole cloud at once"
        )
    halos = Halos(clustering / 3, total, total, None)
    # Only the first stage that has a halo sees points that no other point has affected.
    for stage, width in zip(resolved.preparations, widths, strict=True):
        if width > 0:
            if type(stage).halo_points is not Preparation.halo_points:
                halos = halos._replace(full=total - width, sparse_stage=stage)
            break
    return resolved, halos


class _SampleNeighborhoods(Points):
    """The sample points and their nearest neighbours, which the k-distance curve needs."""

    def __init__(self, values: Floats, sample: Indices) -> None:
        super().__init__(values)
        self._sample = sample

    def sample_rows(self, count: int) -> Indices:
        if count != CURVE_SAMPLE:  # The curve gave 0, so the caller wants the point spacing.
            raise WorkbenchError("most points are duplicates, so give the radius yourself")
        return self._sample


def resolve_radius(
    algorithm: Algorithm, counts: Sequence[int], engine: Engine, work: Work
) -> Algorithm:
    """Finds the same automatic eps as in memory. `counts` has the kept points of each chunk."""
    _, min_samples = algorithm.as_dbscan()
    store, starts = Scratch(engine.scratch), np.cumsum([0, *counts])
    total, k = int(starts[-1]), max(curve_k(min_samples), SURFACE_NEIGHBORS)
    sample = sample_of(total, CURVE_SAMPLE)

    def positions(places: Keys) -> Floats:
        chunks = starts.searchsorted(places, "right") - 1
        return np.concatenate(
            [store.kept.load(p)["xyz"][places[chunks == p] - starts[p]] for p in np.unique(chunks)]
        )

    def neighborhoods(k: int) -> Points:
        tasks = [
            partial(_nearest, store, chunk, int(starts[chunk]), queries, k)
            for chunk in np.flatnonzero(counts).tolist()
        ]
        places: Keys = np.empty((len(queries), 0), np.int64)
        squares: Floats = np.empty((len(queries), 0))
        for more_places, more_squares in engine.in_order(tasks, work):
            places, squares = np.hstack([places, more_places]), np.hstack([squares, more_squares])
            nearest = np.argsort(squares, axis=1, kind="stable")[:, :k]
            places = np.take_along_axis(places, nearest, axis=1)
            squares = np.take_along_axis(squares, nearest, axis=1)
        # Beyond the greatest k, the radius depends on whether there are `min_samples` points too.
        places = np.unique(
            np.concatenate([places.ravel(), sample, np.arange(min(min_samples, total))])
        )
        rows = places.searchsorted(sample).astype(np.int32)
        return _SampleNeighborhoods(positions(places), rows)

    queries, here = positions(sample), Work(work.threads)
    points = neighborhoods(max(k, MOST_COPIES + 1))
    if (repeats := copies(points, here)) > 1:
        points = neighborhoods(min(k * repeats, MAX_NEIGHBORS))
    return algorithm.resolved(points, here)


def _nearest(
    store: Scratch, chunk: int, start: int, queries: Floats, k: int, work: Work
) -> tuple[Keys, Floats]:
    tree = Points(store.kept.load(chunk)["xyz"], work).tree(work)
    found = nearest_neighbors(tree, queries, k, work)
    return found.rows.astype(np.int64) + start, found.squared_distances
