"""Clusters a survey that is larger than memory, with the labels that it would get in memory."""

import hashlib
import os
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from workbench import formats
from workbench.analysis.rasters import Surface
from workbench.core.arrays import Keys
from workbench.core.cloud import HEIGHT
from workbench.core.errors import WorkbenchError
from workbench.core.labels import GROUND, LEFT_OUT, NOISE, summary
from workbench.core.parameters import Count, ParameterError, Parameters, parameter
from workbench.core.setup.model import SetupOptions
from workbench.core.wording import counted
from workbench.core.work import Share, Work
from workbench.formats.common.files import AnyPath, Paths, failures_of, located, path_list
from workbench.formats.geotiff import check_raster_path
from workbench.formats.options import RasterOptions, WriteOptions
from workbench.formats.reports import check_table_path
from workbench.formats.streaming import (
    STREAMED_SUFFIXES,
    NoPointsError,
    check_writable_in_parts,
    open_stream,
)
from workbench.pipeline.exporting import has_ground_stage
from workbench.pipeline.recipe import AutoRecipe, Recipe
from workbench.pipeline.result import NEEDS_GROUND
from workbench.scale import SUFFIX, TILE_POINTS, engine, naming
from workbench.scale.locality import check_tileable
from workbench.scale.tiles import planning
from workbench.scale.tiles.buffered import Joined
from workbench.scale.tiles.labelling import Labelling
from workbench.scale.tiles.output import check_alike, write_outputs
from workbench.scale.tiles.passes import label, scan
from workbench.scale.tiles.products import write_clusters, write_raster
from workbench.scale.tiles.survey import ScannedChunk, open_survey, with_final_setup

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
    files, notes = _inputs(inputs)
    chunk_points = min(max(tile_points // 2 // _CHUNK_STEP, 1) * _CHUNK_STEP, _MAX_CHUNK)
    survey = open_survey(files, chunk_points, stated, work)
    if tile_points < (least := len(survey) // _MAX_TILES):
        raise ParameterError("tile_points", f"should be at least {least} for so many points")
    if isinstance(recipe, AutoRecipe):
        survey, recipe, choice = planning.chosen_by_auto(
            survey, recipe, stated, Share(work, 0, 1, 0)
        )
        notes.append(choice)
    on_ground = [*rasters, *(name for name in ("classify", HEIGHT) if getattr(writing, name))]
    if on_ground and not has_ground_stage(recipe):
        raise ParameterError(on_ground[0], NEEDS_GROUND)
    paths = [] if output is None else _outputs(files, output, suffix, force)
    tables = [Path(table)] if table else []
    written = _checked(paths, tables, [*rasters.values()], files, force)
    if len(paths) == 1 < len(files):
        check_alike(survey, work)

    folder = written[0].parent if written else Path(tempfile.gettempdir())
    name = hashlib.sha256(os.fsencode(written[0].name)).hexdigest() if written else uuid4().hex
    # These are the rough costs of the passes, for the progress.
    shares = _shares(work, 1, 4, 12, *[3] * (len(tables) + len(rasters)), 5 * bool(paths))
    with engine.started(folder, f"tiles-{name[:8]}", scheduler, work) as workers:
        # Out-of-core DBSCAN gives only labels, but needs no more memory where points crowd.
        is_buffered = bool(on_ground or tables) or not planning.is_plain_dbscan(recipe)
        survey = with_final_setup(survey, recipe, is_buffered, workers, next(shares))
        recipe, scanned = scan(survey, recipe, tile_points, is_buffered, workers, next(shares))
        labelling, found = label(survey, recipe, scanned, tile_points, workers, next(shares))
        if found:
            # The rasters come first, since they can still be refused for their size.
            for surface, path in rasters.items():
                write_raster(path, surface, cell, found, workers, next(shares))
            for path in tables:
                write_clusters(path, found, workers, next(shares))
        elif tables or rasters:
            raise WorkbenchError("no point is left after the stages, so nothing can be measured")
        write_outputs(paths, writing, survey, scanned, labelling, workers, next(shares))
    work.report(1.0)

    return TiledReport(
        found.job.recipe if found else recipe,
        len(survey),
        labelling.sizes,
        _group_sizes(len(survey), scanned, labelling, found),
        dict(sum((Counter(each.invalid) for each in scanned), Counter())),
        labelling.tile_count,
        tuple(written),
        time.perf_counter() - began,
        np.flatnonzero(found.is_oversized if found else []),
        found.copies if found else 0,
        (*notes, *(_notes(found, bool(tables)) if found else ())),
    )


def _shares(work: Work, *costs: int) -> Iterator[Work]:
    for index, cost in enumerate(costs):
        yield Share(work, sum(costs[:index]), sum(costs), cost)


def _group_sizes(
    points: int, scanned: Sequence[ScannedChunk], labelling: Labelling, found: Joined | None
) -> dict[int, int]:
    clustered = int(labelling.sizes.sum())
    noise = found.groups[NOISE] if found else sum(each.kept for each in scanned) - clustered
    ground = found.groups[GROUND] if found else sum(each.ground for each in scanned)
    others = clustered + noise + ground + (found.copies if found else 0)
    return {NOISE: noise, GROUND: ground, LEFT_OUT: points - others}


def _notes(found: Joined, has_table: bool) -> Iterator[str]:
    job = found.job
    yield from found.approximations
    if found.copies:
        yield f"Where the files overlap, {counted(found.copies, 'repeated point')} counted once."
    if (labels := np.flatnonzero(found.is_oversized).tolist()) and not job.is_exact:
        yield (
            f"{counted(len(labels), 'cluster')} reached beyond the halo of {job.halo_text}, and "
            f"had to be joined from several tiles: {_first_of(labels)}."
        )
    if has_table and (count := int(np.sum(found.labelling.sizes > job.most_measured))):
        yield (
            f"The table measures {counted(count, 'cluster')} on a random "
            f"{job.most_measured:,} of the points."
        )


def _inputs(inputs: Paths) -> tuple[list[Path], list[str]]:
    """A delivery often has an index, a read-me or empty tiles too. Also gives notes on those."""
    given, notes = path_list(inputs), []
    files = naming.listed(given)

    def is_other(file: Path) -> bool:
        return file.suffix.lower() not in STREAMED_SUFFIXES and file not in given

    for is_skipped, reason in (is_other, "that tiles cannot read"), (_is_empty, "with no points"):
        skipped = dict.fromkeys(filter(is_skipped, files))
        if 0 < len(skipped) < len(files):
            files = [file for file in files if file not in skipped]
            names = _first_of([file.name for file in skipped])
            notes.append(f"Skipped {counted(len(skipped), 'file')} {reason}: {names}.")
    return files, notes


def _is_empty(file: Path) -> bool:
    with failures_of("read", file), suppress(NoPointsError):
        open_stream(file)
        return False
    return True


def _first_of(names: Sequence[object]) -> str:
    return ", ".join(map(str, names[:_LISTED])) + " and others" * (len(names) > _LISTED)


def _checked(
    paths: list[Path], tables: list[Path], rasters: list[Path], files: Sequence[Path], force: bool
) -> list[Path]:
    """All the files to write, after checks that come before any long work."""
    for others, check in (tables, check_table_path), (rasters, check_raster_path):
        for path in others:
            check(path)
            naming.check_free(path, files, force)
    if len(set(map(located, rasters))) < len(rasters):
        raise WorkbenchError("two outputs have the same name")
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
