"""The `cluster` and `run` commands, which differ only in where the recipe comes from.

Both work on one cloud in memory, or use Dask for a batch of files or for one cloud in tiles.
"""

import sys
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from workbench.analysis.rasters import TITLES, Surface
from workbench.analysis.scores import Score
from workbench.cli import commands
from workbench.cli.commands import Facts, print_summary, progress_bar, recipe_facts, setup_facts
from workbench.cli.flags import from_flags, stages_from_flags
from workbench.core.labels import named_counts
from workbench.core.parameters import ParameterError
from workbench.core.setup.model import SetupOptions
from workbench.core.wording import counted, duration
from workbench.formats import ReadOptions, WriteOptions, is_recording
from workbench.formats.boxes import BoxOptions, Camera
from workbench.formats.geotiff import check_raster_path
from workbench.formats.options import RasterOptions
from workbench.formats.reports import check_table_path
from workbench.pipeline.auto import Choice
from workbench.pipeline.box_files import export_boxes
from workbench.pipeline.features import default_feature
from workbench.pipeline.hints import hint
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.recipe import AutoRecipe, Recipe
from workbench.pipeline.recipe_file import load_recipe, save_recipe
from workbench.pipeline.reproducing import in_flags
from workbench.pipeline.result import Result
from workbench.pipeline.truth import BoxTruth, ObjectScore, names_boxes, score_sweep
from workbench.scale import SUFFIX
from workbench.scale.naming import check_free, is_folder, listed


def cluster(arguments: Namespace) -> int:
    algorithm = from_flags(arguments.algorithm, arguments)
    return _apply(Recipe(algorithm, stages_from_flags(arguments), arguments.features), arguments)


def run(arguments: Namespace) -> int:
    return _apply(load_recipe(arguments.recipe), arguments)


def _apply(recipe: Recipe, arguments: Namespace) -> int:
    """Returns the number of files that failed without ending the command."""
    if from_flags(RasterOptions, arguments).raster_cell and not _rasters(arguments):
        raise ParameterError("raster_cell", "needs --terrain or --canopy")
    if not (arguments.boxes or arguments.score):
        _refuse(arguments, "needs --boxes or --score", "calibration", *BoxOptions.model_fields)
    writing = from_flags(WriteOptions, arguments)
    for name in () if arguments.output else ("classify", "height_above_ground"):
        if getattr(writing, name):
            raise ParameterError(name, "needs -o, a file or folder for the points")
    if arguments.tiled:
        _apply_to_tiles(recipe, arguments)
        return 0
    _refuse(arguments, "needs --tiled", "tile_points")
    if arguments.output and is_folder(arguments.output):
        return _apply_to_batch(recipe, arguments)
    _refuse(arguments, "needs --tiled or a folder as the output", "scheduler")
    _refuse(arguments, "needs a folder as the output", "format")
    if any(path.is_dir() and not is_recording(path) for path in arguments.files):
        arguments.files = listed(arguments.files)
    arguments.output = arguments.output and Path(arguments.output)
    _apply_in_memory(recipe, arguments)
    return 0


def _apply_in_memory(recipe: Recipe, arguments: Namespace) -> None:
    _check_outputs(arguments)
    cloud = commands.read(arguments.files, arguments)
    for path in _other_outputs(arguments):
        commands.protect_scans(path, cloud)
    box_options, truth = from_flags(BoxOptions, arguments), None
    if arguments.score and names_boxes(arguments.score):
        truth = BoxTruth(Path(arguments.score), arguments.calibration, box_options)
    elif arguments.score:
        cloud.field(arguments.score)
    if arguments.calibration:
        Camera.of(arguments.calibration, box_options)
    labels = [truth.path, truth.path / f"{arguments.files[0].stem}.txt"] if truth else []
    for path in filter(None, [arguments.output, *_other_outputs(arguments)]):
        check_free(path, [*labels, *filter(None, [arguments.calibration])], force=True)
    with progress_bar("Clustering") as work:
        started = time.perf_counter()
        result = (pipeline := Pipeline(cloud)).result(recipe, work)
        seconds = time.perf_counter() - started
    score = (
        score_sweep(result, truth) if truth else arguments.score and result.score(arguments.score)
    )
    cell = from_flags(RasterOptions, arguments).raster_cell
    rasters = {path: result.raster(surface, cell) for surface, path in _rasters(arguments).items()}
    written = []
    if arguments.output:
        written.append(commands.write(arguments.output, cloud, result, arguments))
    if arguments.table:
        with progress_bar("Writing") as work:
            result.table.save(arguments.table, work)
        written.append(arguments.table)
    if arguments.boxes:
        export_boxes(arguments.boxes, result, arguments.calibration, box_options)
        written.append(arguments.boxes)
    for path, raster in rasters.items():
        with progress_bar("Writing") as work:
            raster.save(path, work)
        written.append(path)
    if arguments.save_recipe:
        save_recipe(arguments.save_recipe, pipeline.recipe_for(recipe, work))
        written.append(arguments.save_recipe)
    heading = f"{result} in {duration(seconds)}", in_flags(result.recipe, default_feature(cloud))
    choice, used = result.choice, result.recipe
    uses_setup = used.stages or used.algorithm.needs_positions or arguments.table
    setup = uses_setup and f"Set-up: {cloud.setup}", choice and _with_alternatives(choice)
    lines = *heading, *setup, result.approximation, hint(result), score
    more: Facts = {"preset": choice and choice.preset, "choice": choice and str(choice)}
    more["seconds"] = seconds
    print_summary(arguments, lambda: _facts(result, score) | more, lines, written)


def _with_alternatives(choice: Choice) -> str:
    titles = ", ".join(each.title for each in choice.alternatives)
    return f"{choice} Alternatives: {titles}." if titles else str(choice)


def _check_outputs(arguments: Namespace) -> None:
    others = _other_outputs(arguments)
    commands.check_distinct(arguments.output, *others)
    if arguments.output:
        commands.check_output(arguments.output, arguments)
    if arguments.table:
        check_table_path(arguments.table)
    for path in _rasters(arguments).values():
        check_raster_path(path)
    for path in others:
        commands.check_free(path, arguments)


def _other_outputs(arguments: Namespace) -> list[Path]:
    """The files to write besides the points."""
    named = arguments.table, arguments.boxes, arguments.save_recipe
    return [*filter(None, named), *_rasters(arguments).values()]


def _rasters(arguments: Namespace) -> dict[Surface, Path]:
    return {surface: path for surface in TITLES if (path := getattr(arguments, surface))}


def _facts(result: Result, score: Score | ObjectScore | None) -> Facts:
    return {
        **recipe_facts(result.recipe),
        "features": result.features,
        **named_counts(len(result.labels), result.cluster_count, result.group_sizes),
        **setup_facts(result.cloud),
        "metrics": result.metrics,
        "fitted": result.fitted.as_json(),
        "score": score.means() if score else {"silhouette": result.silhouette},
        "approximation": result.approximation or None,
        "hint": hint(result) or None,
    }


def _apply_to_batch(recipe: Recipe, arguments: Namespace) -> int:
    """Returns the number of files that failed."""
    from workbench.scale.batch import run_batch

    _refuse(arguments, "cannot be used in a batch", "score", "boxes", "save_recipe")
    options = {**dict(from_flags(ReadOptions, arguments)), **_shared_options(arguments)}
    options |= {"suffix": arguments.format or SUFFIX, "table": arguments.table}
    with progress_bar("Clustering") as work:
        report = run_batch(recipe, arguments.files, arguments.output, work, **options)
    for failure in report.failures:
        print(f"workbench: {failure.error}", file=sys.stderr)
    rows = [row.facts() | {"resumed": row.resumed} for row in report.rows]
    facts = {"files": rows, "failed": len(report.failures), "seconds": report.seconds}
    print_summary(
        arguments, lambda: facts, [report], filter(None, [report.summary_path, arguments.table])
    )
    return len(report.failures)


def _apply_to_tiles(recipe: Recipe, arguments: Namespace) -> None:
    from workbench.scale.tiled import TileOptions, run_tiled

    _refuse(arguments, "cannot be used with --tiled", "score", "boxes", "central_points")
    if arguments.save_recipe:
        commands.check_distinct(arguments.output, arguments.table, arguments.save_recipe)
        commands.check_free(arguments.save_recipe, arguments)
    options = {**dict(from_flags(TileOptions, arguments)), **_shared_options(arguments)}
    options |= dict(from_flags(SetupOptions, arguments)) | {"table": arguments.table}
    with progress_bar("Clustering") as work:
        report = run_tiled(
            recipe, arguments.files, arguments.output, work, suffix=arguments.format, **options
        )
    used, written = report.recipe, list[Path](report.outputs)
    if arguments.save_recipe:
        is_auto = isinstance(recipe, AutoRecipe)
        save_recipe(arguments.save_recipe, used if is_auto else recipe.in_unit(used.unit))
        written.append(arguments.save_recipe)
    facts = recipe_facts(used) | named_counts(
        report.points, report.cluster_count, report.group_sizes
    )
    facts |= {"invalid": report.invalid, "tiles": report.tile_count, "seconds": report.seconds}
    facts |= {
        "oversized": report.oversized.tolist(),
        "copies": report.copies,
        "notes": report.notes,
    }
    heading = f"{report} in {duration(report.seconds)}, from {counted(report.tile_count, 'tile')}"
    print_summary(
        arguments, lambda: facts, [heading, in_flags(used, "xyz"), *report.notes], written
    )


def _refuse(arguments: Namespace, reason: str, *names: str) -> None:
    """Raise an error if one of these flags is given, since it would have no effect."""
    for name in names:
        if getattr(arguments, name, None):
            raise ParameterError(name, reason)


def _shared_options(arguments: Namespace) -> dict[str, Any]:
    writing = {
        **dict(from_flags(WriteOptions, arguments)),
        **dict(from_flags(RasterOptions, arguments)),
    }
    writing |= {surface: getattr(arguments, surface) for surface in TITLES}
    return writing | {"scheduler": arguments.scheduler, "force": arguments.force}
