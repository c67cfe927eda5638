"""Clusters a survey that is larger than memory, with the labels that it would get in memory."""

import hashlib
import os
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from workbench import formats
from workbench.analysis.rasters import Surface
from workbench.core.arrays import Keys
from workbench.core.errors import WorkbenchError
from workbench.core.labels import GROUND, LEFT_OUT, NOISE, summary
from workbench.core.parameters import Count, ParameterError, Parameters, parameter
from workbench.core.setup.model import SetupOptions
from workbench.core.wording import counted
from workbench.core.work import Share, Work
from workbench.formats.common.files import AnyPath, Paths, located
from workbench.formats.geotiff import check_raster_path
from workbench.formats.options import RasterOptions, WriteOptions
from workbench.formats.reports import check_table_path
from workbench.formats.streaming import check_writable_in_parts
from workbench.pipeline.recipe import AutoRecipe, Recipe
from workbench.pipeline.result import NEEDS_GROUND
from workbench.scale import SUFFIX, TILE_POINTS, engine, naming
from workbench.scale.engine import Engine
from workbench.scale.locality import check_tileable
from workbench.scale.tiles import buffered, planning, products
from workbench.scale.tiles.buffered import Job, Joined
from workbench.scale.tiles.dbscan import label_by_density
from workbench.scale.tiles.labelling import Labelling, by_chunk
from workbench.scale.tiles.output import check_alike, write_outputs
from workbench.scale.tiles.partition import sample_fraction
from workbench.scale.tiles.scratch import Scratch
from workbench.scale.tiles.survey import (
    ScannedChunk,
    Scanning,
    Survey,
    context_of,
    open_survey,
    plan_step,
    scan_all,
    with_final_setup,
)
from workbench.stages.selection import HEIGHT

_MAX_TILES = 50_000
_LISTED = 5
# These are multiples of the usual chunk size of LAZ files.
_CHUNK_STEP, _MAX_CHUNK = 50_000, 500_000


class TileOptions(Parameters):
    tile_points: Count = parameter(TILE_POINTS, "Approximate maximum number of points in a tile")


@dataclass(frozen=True, eq=False, repr=False)
class TiledReport:
    recipe: Recipe
    """The recipe as it ran, with automatic values filled in, in the unit of the survey."""
    points: int
    sizes: Keys
    """The number of points in each cluster, by label."""
    group_sizes: Mapping[int, int]
    """The number of points with each negative label."""
    invalid: Mapping[str, int]
    """The number of invalid rows, by reason. They are among those labelled LEFT_OUT."""
    tile_count: int
    outputs: tuple[Path, ...]
    seconds: float
    oversized: Keys
    """The labels of the clusters that reach beyond a halo, and were joined from several tiles."""
    copies: int
    """The number of points that an earlier file has too. They are in none of the other counts."""
    notes: tuple[str, ...]
    """Sentences on what was chosen, and on anything that is not exact."""

    @property
    def cluster_count(self) -> int:
        return len(self.sizes)

    def __str__(self) -> str:
        return ", ".join(summary(self.cluster_count, self.group_sizes, self.points, self.invalid))

    def __repr__(self) -> str:
        return f"<TiledReport: {self}>"


def run_tiled(
    recipe: Recipe,
    inputs: Paths,
    output: AnyPath | None,
    work: Work,
    *,
    tile_points: int = TILE_POINTS,
    suffix: str | None = None,
    table: AnyPath | None = None,
    terrain: AnyPath | None = None,
    canopy: AnyPath | None = None,
    raster_cell: float | None = None,
    scheduler: str | None = None,
    force: bool = False,
    **options: Any,
) -> TiledReport:
    """Clusters the inputs as one cloud. Writes one file, or one for each input into a folder.

    `suffix` is the format for a folder. The options are those of `SetupOptions` and `WriteOptions`.
    """
    stated = SetupOptions(**{n: options.pop(n) for n in SetupOptions.model_fields if n in options})
    began, writing = time.perf_counter(), WriteOptions(**options)
    tile_points = TileOptions(tile_points=tile_points).tile_points
    cell = RasterOptions(raster_cell=raster_cell).raster_cell
    given: dict[Surface, AnyPath | None] = {"terrain": terrain, "canopy": canopy}
    rasters = {surface: Path(path) for surface, path in given.items() if path}
    check_tileable(recipe)
    for name in ("per_cluster", "mean_colors"):
        if getattr(writing, name):
            raise ParameterError(name, "cannot be used with tiles")
    files = naming.listed(inputs)
    chunk_points = min(max(tile_points // 2 // _CHUNK_STEP, 1) * _CHUNK_STEP, _MAX_CHUNK)
    survey, notes = open_survey(files, chunk_points, stated, work), []
    if tile_points < (least := len(survey) // _MAX_TILES):
        raise ParameterError("tile_points", f"should be at least {least} for so many points")
    if is_auto := isinstance(recipe, AutoRecipe):
        survey, recipe, choice = planning.chosen_by_auto(survey, recipe, stated, Share(work, 0, 50))
        notes.append(choice)
    on_ground = [*rasters, *(name for name in ("classify", HEIGHT) if getattr(writing, name))]
    if on_ground and not any(HEIGHT in stage.derives for stage in recipe.preparations):
        raise ParameterError(on_ground[0], NEEDS_GROUND)
    paths = [] if output is None else _outputs(files, output, suffix, force)
    tables = [Path(table)] if table else []
    written = _checked(paths, tables, [*rasters.values()], files, force)
    if len(paths) == 1 < len(files):
        check_alike(survey, work)

    folder = written[0].parent if written else Path(tempfile.gettempdir())
    name = hashlib.sha256(os.fsencode(written[0].name)).hexdigest() if written else uuid4().hex
    # These are the rough costs of the passes, for the progress.
    shares = _shares(work, 1, 4, 12, len(tables), *[2] * len(rasters), 5 * bool(paths))
    with engine.started(folder, f"tiles-{name[:8]}", scheduler, work) as workers:
        # Out-of-core DBSCAN gives only labels, but needs no more memory where points crowd.
        is_buffered = bool(on_ground or tables) or not planning.is_plain_dbscan(recipe)
        setup = survey.setup
        survey = with_final_setup(survey, recipe, is_buffered, workers, next(shares))
        survey = replace(survey, setup=setup) if is_auto else survey
        recipe, scanned = _scan(survey, recipe, tile_points, is_buffered, workers, next(shares))
        recipe, labelling, tiles = _label(
            survey, recipe, scanned, tile_points, workers, next(shares)
        )
        if (tables or rasters) and not tiles:
            raise WorkbenchError(
                "no point is left after the stages, so there is nothing to measure"
            )
        share = next(shares)
        if tiles and tables:
            products.write_clusters(tables[0], *tiles, workers, share)
        for surface, path in rasters.items():
            assert tiles is not None
            products.write_raster(path, surface, cell, *tiles, workers, next(shares))
        write_outputs(paths, writing, survey, scanned, labelling, workers, next(shares))
    work.report(1.0)

    found = tiles[1] if tiles else None
    return TiledReport(
        recipe,
        len(survey),
        labelling.sizes,
        _group_sizes(len(survey), scanned, labelling, found),
        dict(sum((Counter(each.invalid) for each in scanned), Counter())),
        labelling.tile_count,
        tuple(written),
        time.perf_counter() - began,
        np.flatnonzero(found.is_oversized if found else []),
        found.copies if found else 0,
        (*notes, *(_notes(*tiles, bool(tables)) if tiles else ())),
    )


def _shares(work: Work, *costs: int) -> Iterator[Work]:
    for index, cost in enumerate(costs):
        yield Share(work, sum(costs[:index]), sum(costs), cost)


def _scan(
    survey: Survey, recipe: Recipe, tile_points: int, is_buffered: bool, workers: Engine, work: Work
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
    scanned = scan_all(survey, scanning, workers, work)
    if needs_radius and any(counts := [each.kept for each in scanned]):
        algorithm = planning.resolve_radius(recipe.algorithm, counts, workers, work)
        recipe = Recipe(algorithm, recipe.stages, recipe.features, recipe.unit)
    return recipe, scanned


def _label(
    survey: Survey,
    recipe: Recipe,
    scanned: Sequence[ScannedChunk],
    tile_points: int,
    workers: Engine,
    work: Work,
) -> tuple[Recipe, Labelling, tuple[Job, Joined] | None]:
    """Gives the resolved recipe, the labels, and what the tiles know if they ran the pipeline."""
    if any(each.valid for each in scanned):
        store = Scratch(workers.scratch)
        context = context_of(survey, scanned, counts_copies=planning.is_plain_dbscan(recipe))
        recipe, halos = planning.resolve(
            recipe, *planning.dense_sample(store, context, scanned, work), work
        )
        job = Job(store, context, recipe, halos, tile_points, plan_step(len(survey)))
        found = buffered.label_by_pipeline(job, survey.chunks, scanned, workers, work)
        return recipe, found.labelling, (job, found)
    if any(each.kept for each in scanned):
        return (
            recipe,
            label_by_density(survey.chunks, scanned, recipe, tile_points, workers, work),
            None,
        )
    return recipe, Labelling(by_chunk([], len(scanned)), np.empty(0, np.int64), 0), None


def _group_sizes(
    points: int, scanned: Sequence[ScannedChunk], labelling: Labelling, found: Joined | None
) -> dict[int, int]:
    clustered = int(labelling.sizes.sum())
    noise = found.groups[NOISE] if found else sum(each.kept for each in scanned) - clustered
    ground = found.groups[GROUND] if found else sum(each.ground for each in scanned)
    others = clustered + noise + ground + (found.copies if found else 0)
    return {NOISE: noise, GROUND: ground, LEFT_OUT: points - others}


def _notes(job: Job, found: Joined, has_table: bool) -> Iterator[str]:
    yield from found.approximations
    if found.copies:
        yield f"Where the files overlap, {counted(found.copies, 'repeated point')} counted once."
    if (count := int(found.is_oversized.sum())) and not job.is_exact:
        first = ", ".join(map(str, np.flatnonzero(found.is_oversized)[:_LISTED]))
        yield (
            f"{counted(count, 'cluster')} reached beyond the halo of {job.halo_text}, and had "
            "to be joined from several tiles: "
            f"{first}{' and others' * (count > _LISTED)}."
        )
    if has_table and (count := int(np.sum(found.labelling.sizes > job.most_measured))):
        yield (
            f"The table measures {counted(count, 'cluster')} on a random "
            f"{job.most_measured:,} of the points."
        )


def _checked(
    paths: list[Path], tables: list[Path], rasters: list[Path], files: Sequence[Path], force: bool
) -> list[Path]:
    """All the files to write, after checks that come before any long work."""
    for others, check in (tables, check_table_path), (rasters, check_raster_path):
        for path in others:
            check(path)
            naming.check_free(path, files, force)
    if len(set(map(located, rasters))) < len(rasters):
        raise WorkbenchError(f"{rasters[0]} is named for two outputs")
    return paths + tables + rasters


def _outputs(files: Sequence[Path], given: AnyPath, suffix: str | None, force: bool) -> list[Path]:
    paths = [output := Path(given)]
    if naming.is_folder(given):
        suffix = naming.checked_suffix(suffix or SUFFIX)
        paths = [output / (stem + suffix) for stem in naming.output_stems(files)]
        check_writable_in_parts(paths[0])
        if any(located(file).parent == output.resolve() for file in files):
            # A second run on the folder would read the outputs as part of the survey.
            raise WorkbenchError(f"{output} holds inputs; choose another folder for the outputs")
        naming.make_folder(output)
    elif suffix:
        raise ParameterError("format", "needs a folder as the output")
    for path in paths:
        check_writable_in_parts(path)
        formats.check_writable(path)
        naming.check_free(path, files, force)
    return paths
