"""Runs the passes from a survey's files to a label for every row."""

from collections.abc import Sequence

import numpy as np

from workbench.core.work import Share, Work
from workbench.pipeline.recipe import Recipe
from workbench.scale.engine import Engine
from workbench.scale.tiles import planning
from workbench.scale.tiles.buffered import Job, Joined, label_by_pipeline
from workbench.scale.tiles.dbscan import label_by_density
from workbench.scale.tiles.labelling import Labelling, by_chunk
from workbench.scale.tiles.partition import sample_fraction
from workbench.scale.tiles.scratch import Scratch
from workbench.scale.tiles.survey import (
    ScannedChunk,
    Scanning,
    Survey,
    context_of,
    plan_step,
    scan_all,
)


def scan(
    survey: Survey, recipe: Recipe, tile_points: int, is_buffered: bool, engine: Engine, work: Work
) -> tuple[Recipe, list[ScannedChunk]]:
    """The first pass. Plain DBSCAN gets exactly the automatic eps that it would get in memory."""
    recipe = planning.resolve_leading(recipe, survey, work)
    leading = Recipe(None, planning.leading_stages(recipe), None, recipe.unit)
    needs_radius = False
    if planning.is_plain_dbscan(recipe):
        leading, needs_radius = recipe, recipe.algorithm.as_dbscan()[0] is None
    scanning = Scanning(
        leading,
        sample_fraction(tile_points) if needs_radius or not is_buffered else None,
        plan_step(len(survey)) if is_buffered else None,
    )
    scanned = scan_all(survey, scanning, engine, work)
    if needs_radius and any(counts := [each.kept for each in scanned]):
        algorithm = planning.resolve_radius(recipe.algorithm, counts, engine, work)
        recipe = Recipe(algorithm, recipe.stages, recipe.features, recipe.unit)
    return recipe, scanned


def label(
    survey: Survey,
    recipe: Recipe,
    scanned: Sequence[ScannedChunk],
    tile_points: int,
    engine: Engine,
    work: Work,
) -> tuple[Labelling, Joined | None]:
    """If the scan was for buffered tiles, this also gives what they know of the clusters."""
    chunks, store = survey.chunks, Scratch(engine.scratch)
    if any(each.valid for each in scanned):
        context = context_of(survey, scanned, counts_copies=planning.is_plain_dbscan(recipe))
        sample, is_whole = planning.dense_sample(store, context, scanned, work)
        recipe, halos = planning.resolve(recipe, sample, is_whole, Share(work, 0, 20))
        del sample
        job = Job(store, context, recipe, halos, tile_points, plan_step(len(survey)))
        found = label_by_pipeline(job, chunks, scanned, engine, Share(work, 1, 20, 19))
        return found.labelling, found
    if any(each.kept for each in scanned):
        return label_by_density(chunks, scanned, recipe, tile_points, engine, work), None
    return Labelling(by_chunk([], len(chunks)), np.empty(0, np.int64), 0), None
