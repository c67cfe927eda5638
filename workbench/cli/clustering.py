"""The `cluster` and `run` commands, which differ only in where the recipe comes from."""

import time
from argparse import Namespace
from pathlib import Path

from workbench.analysis.scores import Score
from workbench.cli import files, scaled
from workbench.cli.flags import from_flags, stages_from_flags
from workbench.cli.progress import shown_work
from workbench.cli.summary import Facts, conclude, recipe_facts, setup_facts
from workbench.core.labels import named_counts
from workbench.core.wording import duration
from workbench.formats.reports.tables import check_table_path
from workbench.pipeline.features import default_feature
from workbench.pipeline.hints import hint
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.recipe import AutoRecipe, Recipe
from workbench.pipeline.recipe_file import (
    choice_in_words,
    load_recipe,
    preset_for,
    recipe_for,
    save_recipe,
)
from workbench.pipeline.reproducing import in_flags
from workbench.pipeline.result import Result
from workbench.scale.naming import is_folder, listed


def cluster(arguments: Namespace) -> int:
    algorithm = from_flags(arguments.algorithm, arguments)
    return _apply(Recipe(algorithm, stages_from_flags(arguments), arguments.features), arguments)


def run(arguments: Namespace) -> int:
    return _apply(load_recipe(arguments.recipe), arguments)


def _apply(recipe: Recipe, arguments: Namespace) -> int:
    """Returns the number of files that failed without ending the command."""
    if arguments.tiled:
        scaled.tiled(recipe, arguments)
        return 0
    scaled.refuse(arguments, "needs --tiled", "tile_points")
    if arguments.output and is_folder(arguments.output):
        return scaled.batch(recipe, arguments)
    scaled.refuse(arguments, "needs --tiled or a folder as the output", "scheduler")
    scaled.refuse(arguments, "goes only with a folder as the output", "format")
    if any(path.is_dir() for path in arguments.files):
        arguments.files = listed(arguments.files)
    arguments.output = arguments.output and Path(arguments.output)
    _apply_in_memory(recipe, arguments)
    return 0


def _apply_in_memory(recipe: Recipe, arguments: Namespace) -> None:
    _check_outputs(arguments)
    cloud = files.read(arguments.files, arguments)
    if arguments.score:
        cloud.field(arguments.score)
    with shown_work("Clustering") as work:
        started = time.perf_counter()
        result = Pipeline(cloud).result(recipe, work)
        seconds = time.perf_counter() - started
    score = result.score(arguments.score) if arguments.score else None
    written = []
    if arguments.output:
        written.append(files.write(arguments.output, cloud, result.painted(), arguments))
    if arguments.table:
        result.table.save(arguments.table)
        written.append(arguments.table)
    if arguments.save_recipe:
        save_recipe(arguments.save_recipe, recipe_for(cloud, recipe))
        written.append(arguments.save_recipe)
    heading = f"{result} in {duration(seconds)}", in_flags(result.recipe, default_feature(cloud))
    is_auto = isinstance(recipe, AutoRecipe)
    uses_setup = is_auto or recipe.stages or recipe.algorithm.needs_positions or arguments.table
    setup = uses_setup and f"Set-up: {cloud.setup}", is_auto and choice_in_words(cloud)
    lines = *heading, *setup, result.approximation, hint(result), score
    more = {"preset": preset_for(cloud) if is_auto else None, "seconds": seconds}
    conclude(arguments, lambda: _facts(result, score) | more, lines, written)


def _check_outputs(arguments: Namespace) -> None:
    files.check_distinct(arguments.output, arguments.table, arguments.save_recipe)
    if arguments.output:
        files.check_output(arguments.output, arguments)
    if arguments.table:
        check_table_path(arguments.table)
    for path in filter(None, (arguments.table, arguments.save_recipe)):
        files.check_free(path, arguments)


def _facts(result: Result, score: Score | None) -> Facts:
    return {
        **recipe_facts(result.recipe),
        "features": result.features,
        **named_counts(len(result.labels), result.cluster_count, result.group_sizes),
        **setup_facts(result.cloud),
        "metrics": result.metrics,
        "score": score.means() if score else {"silhouette": result.silhouette},
        "approximation": result.approximation or None,
        "hint": hint(result) or None,
    }
