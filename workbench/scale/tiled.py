"""Clusters a survey that is larger than memory, with the labels that it would get in memory."""

import hashlib
import os
import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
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
from workbench.formats.common.paths import AnyPath, Paths, located
from workbench.formats.options import WriteOptions
from workbench.formats.streaming import check_writable_in_parts
from workbench.pipeline.recipe import Recipe
from workbench.scale import engine, naming
from workbench.scale.defaults import SUFFIX, TILE_POINTS
from workbench.scale.engine import require_dask
from workbench.scale.tiles.labelling import label, resolve_radius
from workbench.scale.tiles.output import check_alike, write_outputs
from workbench.scale.tiles.partition import sample_share
from workbench.scale.tiles.rules import Rules, check_tileable
from workbench.scale.tiles.scanning import scan_all
from workbench.scale.tiles.survey import open_survey, with_final_setup

_MOST_TILES = 50_000
# Whole numbers of LAZ's usual chunks.
_PART_STEP, _LARGEST_PART = 50_000, 500_000


class TileOptions(Parameters):
    tile_points: Count = parameter(TILE_POINTS, "Points in a tile")


@dataclass(frozen=True, eq=False, repr=False)
class TiledReport:
    recipe: Recipe
    """With the values that were used in place of automatic ones, in the survey's unit."""
    points: int
    sizes: Keys
    """The number of points with each label from 0 up."""
    group_sizes: Mapping[int, int]
    """The number of points with each negative label."""
    invalid: Mapping[str, int]
    """Of those left out, the rows that are no measurement, by reason."""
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
    """Cluster the inputs as one cloud, and write it to a file, or each input into a folder.

    `suffix` is the format for a folder. The options are those of `SetupOptions` and `WriteOptions`.
    """
    stated = SetupOptions(**{n: options.pop(n) for n in SetupOptions.model_fields if n in options})
    began, writing = time.perf_counter(), WriteOptions(**options)
    tile_points = TileOptions(tile_points=tile_points).tile_points
    check_tileable(recipe)
    if writing.per_cluster:
        raise ParameterError("per_cluster", "does not go with tiles")
    files = naming.listed(inputs)
    require_dask()
    part_points = min(max(tile_points // 2 // _PART_STEP, 1) * _PART_STEP, _LARGEST_PART)
    survey = open_survey(files, part_points, stated, work)
    if tile_points < (least := len(survey) // _MOST_TILES):
        raise ParameterError("tile_points", f"should be at least {least} for so many points")
    paths = [] if output is None else _outputs(files, output, suffix, force)
    if len(paths) == 1 < len(files):
        check_alike(survey, work)

    folder = paths[0].parent if paths else Path(tempfile.gettempdir())
    name = hashlib.sha256(os.fsencode(paths[0].name)).hexdigest() if paths else uuid4().hex
    with engine.started(folder, f"tiles-{name[:8]}", scheduler, work) as workers:
        scanning, labelling_work, writing_work = (Share(work, index, 3) for index in range(3))
        survey = with_final_setup(survey, recipe, workers, scanning)
        rules = Rules.fitted(recipe, survey.probes[0].cloud, survey.setup, work)
        scanned = scan_all(survey, rules, sample_share(tile_points), workers, scanning)
        counts = [each.kept for each in scanned]
        ground = sum(each.ground for each in scanned)
        rules.check_counts(sum(counts), ground)
        if (used := rules.recipe).algorithm.reach is None and any(counts):
            found = resolve_radius(used.algorithm, rules.min_samples, counts, workers, scanning)
            rules = replace(rules, recipe=Recipe(found, used.stages, used.features, used.unit))
        labelling = label(survey.parts, scanned, rules, tile_points, workers, labelling_work)
        write_outputs(paths, writing, survey, scanned, labelling, workers, writing_work)
    work.report(1.0)

    groups = {
        NOISE: sum(counts) - int(labelling.sizes.sum()),
        GROUND: ground,
        LEFT_OUT: len(survey) - sum(counts) - ground,
    }
    return TiledReport(
        rules.recipe,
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
            # A second run on the folder would take the outputs for more of the survey.
            raise WorkbenchError(f"{output} holds inputs; choose another folder for the outputs")
        naming.make_folder(output)
    elif suffix:
        raise ParameterError("format", "goes only with a folder as the output")
    for path in paths:
        check_writable_in_parts(path)
        formats.check_writable(path)
        naming.check_free(path, files, force)
    return paths
