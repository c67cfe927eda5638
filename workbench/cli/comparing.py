"""The `compare` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from workbench.cli import commands
from workbench.cli.flags import add_flags, from_flags
from workbench.comparison import grid
from workbench.comparison.cells import FLAT_SAMPLES, Dataset, Shared
from workbench.comparison.columns import columns_of
from workbench.formats import ReadOptions
from workbench.scale.naming import listed


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files",
        metavar="FILE",
        type=Path,
        nargs="*",
        help="Files or folders, with a row for each file (default: the five 2D samples)",
    )
    parser.add_argument(
        "--across",
        metavar="WHAT",
        action="append",
        help="Add a column: an algorithm such as dbscan or kmeans:k=3,init=random, a preset or a "
        "recipe file. 'starts' adds the seven starts of k-means (default: all, the algorithms "
        "for any data)",
    )
    parser.add_argument(
        "--score",
        metavar="FIELD",
        help="The field with the true labels (default: instance or label, or else the silhouette "
        "is the score)",
    )
    parser.add_argument("-o", "--output", metavar="OUT.png", type=Path, help="Write the picture")
    parser.add_argument("--light", action="store_true", help="Draw on a light background")
    parser.add_argument("--force", action="store_true", help="Replace the picture if it exists")
    parser.add_argument("--json", action="store_true", help="Print the figures as JSON")
    add_flags(parser, "shared by the cells that leave them automatic", Shared)
    add_flags(parser, "reading", ReadOptions)
    parser.set_defaults(run=compare)


def compare(arguments: Namespace) -> int:
    """Returns the number of cells that failed."""
    shared, columns = from_flags(Shared, arguments), columns_of(arguments.across or "all")
    arguments.files = files = listed(arguments.files or FLAT_SAMPLES)
    grid.check_size(len(files) * shared.seeds, len(columns))
    if output := arguments.output:
        grid.check_picture_path(output)
        commands.check_free(output, arguments)
    datasets = [
        Dataset(each.name, commands.read([each], arguments), arguments.score) for each in files
    ]
    for dataset in datasets if output else ():
        commands.protect_scans(output, dataset.cloud)
    with commands.progress_bar("Clustering") as work:
        comparison = grid.Comparison.of(datasets, columns, shared, work)
    if output:
        comparison.save(output, light=arguments.light)
    records, lines = comparison.records(), [comparison, comparison.legend]
    commands.print_summary(arguments, lambda: {"cells": records}, lines, [output] * bool(output))
    return comparison.failure_count
