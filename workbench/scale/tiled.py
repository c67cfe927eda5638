"""Clusters a survey that is larger than memory, with the labels that it would get in memory."""

import hashlib
import os
import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from workbench import formats
from workbench.core.arrays import Keys
from workbench.core.errors import WorkbenchError
from workbench.core.labels import GROUND, LEFT_OUT, NOISE, summary
from workbench.core.parameters import Count, ParameterError, Parameters, parameter
from workbench.core.setup.model import SetupOptions
from workbench.core.work import Share, Work
from workbench.formats.common.files import AnyPath, Paths, located
from workbench.formats.options import WriteOptions
from workbench.formats.streaming import check_writable_in_parts
from workbench.pipeline.recipe import Recipe
from workbench.scale import SUFFIX, TILE_POINTS, engine, naming
from workbench.scale.engine import require_dask
from workbench.scale.tiles.labelling import label, resolve_radius
from workbench.scale.tiles.output import check_alike, write_outputs
from workbench.scale.tiles.partition import sample_fraction
from workbench.scale.tiles.survey import (
    check_tileable,
    open_survey,
    resolve_stages,
    scan_all,
    with_final_setup,
)

_MAX_TILES = 50_000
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
    check_tileable(recipe)
    for name in ("per_cluster", "mean_colors"):
        if getattr(writing, name):
            raise ParameterError(name, "cannot be used with tiles")
    files = naming.listed(inputs)
    require_dask()
    chunk_points = min(max(tile_points // 2 // _CHUNK_STEP, 1) * _CHUNK_STEP, _MAX_CHUNK)
    survey = open_survey(files, chunk_points, stated, work)
    if tile_points < (least := len(survey) // _MAX_TILES):
        raise ParameterError("tile_points", f"should be at least {least} for so many points")
    paths = [] if output is None else _outputs(files, output, suffix, force)
    if len(paths) == 1 < len(files):
        check_alike(survey, work)

    folder = paths[0].parent if paths else Path(tempfile.gettempdir())
    name = hashlib.sha256(os.fsencode(paths[0].name)).hexdigest() if paths else uuid4().hex
    with engine.started(folder, f"tiles-{name[:8]}", scheduler, work) as workers:
        scanning, labelling_work, writing_work = (Share(work, index, 3) for index in range(3))
        survey = with_final_setup(survey, recipe, workers, scanning)
        recipe = resolve_stages(recipe, survey, work)
        scanned = scan_all(survey, recipe, sample_fraction(tile_points), workers, scanning)
        counts, ground = [each.kept for each in scanned], sum(each.ground for each in scanned)
        if recipe.algorithm.as_dbscan()[0] is None and any(counts):
            algorithm = resolve_radius(recipe.algorithm, counts, workers, scanning)
            recipe = Recipe(algorithm, recipe.stages, recipe.features, recipe.unit)
        labelling = label(survey.chunks, scanned, recipe, tile_points, workers, labelling_work)
        write_outputs(paths, writing, survey, scanned, labelling, workers, writing_work)
    work.report(1.0)

    groups = {
        NOISE: sum(counts) - int(labelling.sizes.sum()),
        GROUND: ground,
        LEFT_OUT: len(survey) - sum(counts) - ground,
    }
    return TiledReport(
        recipe,
        len(survey),
        labelling.sizes,
        groups,
        dict(sum((Counter(each.invalid) for each in scanned), Counter())),
        labelling.tile_count,
        tuple(paths),
        time.perf_counter() - began,
    )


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
