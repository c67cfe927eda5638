"""What `cluster` and `run` do on Dask: a batch of files, or one cloud in tiles."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from workbench.cli import files
from workbench.cli.flags import from_flags
from workbench.cli.progress import shown_work
from workbench.cli.summary import conclude, recipe_facts
from workbench.core.labels import named_counts
from workbench.core.parameters import ParameterError
from workbench.core.setup.model import SetupOptions
from workbench.core.wording import counted, duration
from workbench.formats import ReadOptions, WriteOptions
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.recipe_file import save_recipe
from workbench.pipeline.reproducing import in_flags
from workbench.scale.defaults import SUFFIX


def batch(recipe: Recipe, arguments: Namespace) -> int:
    """Returns the number of files that failed."""
    from workbench.scale.batch import run_batch

    refuse(arguments, "does not go with a batch", "score", "save_recipe")
    options = {**dict(from_flags(ReadOptions, arguments)), **_shared_options(arguments)}
    options |= {"suffix": arguments.format or SUFFIX, "table": arguments.table}
    with shown_work("Clustering") as work:
        report = run_batch(recipe, arguments.files, arguments.output, work, **options)
    for failure in report.failures:
        print(f"workbench: {failure.error}", file=sys.stderr)
    rows = [row.facts() | {"resumed": row.resumed} for row in report.rows]
    facts = {"files": rows, "failed": len(report.failures), "seconds": report.seconds}
    conclude(
        arguments, lambda: facts, [report], filter(None, [report.summary_path, arguments.table])
    )
    return len(report.failures)


def tiled(recipe: Recipe, arguments: Namespace) -> None:
    from workbench.scale.tiled import TileOptions, run_tiled

    refuse(arguments, "needs the whole cloud in memory, so not --tiled", "score", "table")
    if arguments.save_recipe:
        files.check_distinct(arguments.output, arguments.save_recipe)
        files.check_free(arguments.save_recipe, arguments)
    options = {**dict(from_flags(TileOptions, arguments)), **_shared_options(arguments)}
    options |= dict(from_flags(SetupOptions, arguments))
    with shown_work("Clustering") as work:
        report = run_tiled(
            recipe, arguments.files, arguments.output, work, suffix=arguments.format, **options
        )
    used, written = report.recipe, list[Path](report.outputs)
    if arguments.save_recipe:
        save_recipe(arguments.save_recipe, recipe.in_unit(used.unit))
        written.append(arguments.save_recipe)
    facts = recipe_facts(used) | named_counts(
        report.points, report.cluster_count, report.group_sizes
    )
    facts |= {"invalid": report.invalid, "tiles": report.tile_count, "seconds": report.seconds}
    heading = f"{report} in {duration(report.seconds)}, from {counted(report.tile_count, 'tile')}"
    conclude(arguments, lambda: facts, [heading, in_flags(used, "xyz")], written)


def refuse(arguments: Namespace, reason: str, *names: str) -> None:
    """A flag that would have no effect is a mistake."""
    for name in names:
        if getattr(arguments, name, None):
            raise ParameterError(name, reason)


def _shared_options(arguments: Namespace) -> dict[str, Any]:
    writing = dict(from_flags(WriteOptions, arguments))
    return writing | {"scheduler": arguments.scheduler, "force": arguments.force}
