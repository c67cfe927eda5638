"""The commands and their flags."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from workbench.cli import clustering, commands
from workbench.cli.flags import add_flags, add_stage_flags
from workbench.clustering import ALGORITHMS
from workbench.clustering.algorithm import Algorithm
from workbench.formats import ReadOptions, WriteOptions
from workbench.pipeline.recipe_file import PRESET_NAMES
from workbench.scale.defaults import SUFFIX, TILE_POINTS, TILEABLE

COMMANDS = ("info", "cluster", "run", "convert")

_SIGNED_VALUE = re.compile(r"-[xyzXYZ]|-[\d.]+,.*")


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation in a script would break as soon as a new flag began the same way.
        super().__init__(**options, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"workbench: {message} (see {self.prog} --help)\n")


def parse(words: Sequence[str], version: str) -> argparse.Namespace:
    parser = _Parser(
        prog="workbench",
        usage="workbench [FILE...]\n       workbench COMMAND ...",
        description="Cluster point clouds. With no command, open the window, on any files given.",
    )
    parser.add_argument("--version", action="version", version=f"Point Cloud Workbench {version}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", prog="workbench")

    info = subparsers.add_parser("info", help="describe a file")
    _add_input(info)
    _add_json(info)
    info.set_defaults(run=commands.info)

    cluster = subparsers.add_parser("cluster", help="cluster a file and write it with its labels")
    algorithms = cluster.add_subparsers(title="algorithms", metavar="ALGORITHM", required=True)
    for algorithm in ALGORITHMS:
        one = algorithms.add_parser(
            algorithm.command,
            help=algorithm.advice,
            description=algorithm.advice,
            usage="%(prog)s FILE [OPTIONS] -o OUT",
        )
        if algorithm.command in words:  # All the others' flags would slow every start.
            _add_algorithm(one, algorithm)

    run = subparsers.add_parser(
        "run",
        help="run a preset or a recipe file",
        usage="%(prog)s RECIPE FILE... [OPTIONS] -o OUT_OR_DIR",
    )
    run.add_argument("recipe", metavar="RECIPE", help=f"{', '.join(PRESET_NAMES)} or a TOML file")
    _add_clustering_options(run, can_tile=True)
    run.set_defaults(run=clustering.run)

    convert = subparsers.add_parser("convert", help="write a file in another format")
    _add_input(convert)
    _add_output(convert, "Its suffix chooses the format", "output")
    convert.set_defaults(run=commands.convert)
    return parser.parse_args(_with_values_attached(words))


def _with_values_attached(words: Sequence[str]) -> list[str]:
    """argparse would take the values of `--up -y` and `--sensor -1,0,2` for flags."""
    attached: list[str] = []
    for word in words:
        if attached and attached[-1].startswith("--") and _SIGNED_VALUE.fullmatch(word):
            word = f"{attached.pop()}={word}"
        attached.append(word)
    return attached


def paths_in(arguments: argparse.Namespace) -> list[str | Path]:
    """All files and folders that a command names."""
    given = vars(arguments)
    paths = [*arguments.files, *map(given.get, ("output", "table", "save_recipe"))]
    if "recipe" in given and arguments.recipe.lower() not in PRESET_NAMES:
        paths.append(arguments.recipe)
    return [path for path in paths if path]


def _add_algorithm(parser: argparse.ArgumentParser, algorithm: type[Algorithm]) -> None:
    add_flags(parser, algorithm.title, algorithm)
    parser.add_argument(
        "--features",
        metavar="NAME[=WEIGHT],...",
        help="What to cluster on: xyz, xy, z, rgb, hsv, lab or any field. Without a weight, a "
        "feature counts as much as the first (default: xyz, or lab for a picture)",
    )
    _add_clustering_options(parser, can_tile=algorithm in TILEABLE)
    add_stage_flags(parser)
    parser.set_defaults(run=clustering.cluster, algorithm=algorithm)


def _add_clustering_options(parser: argparse.ArgumentParser, can_tile: bool) -> None:
    _add_input(parser, "Files or a folder: one cloud, or each by itself if OUT is a folder")
    _add_output(parser, "A file, whose suffix chooses the format, or a folder", "-o", "--output")
    parser.add_argument(
        "--table", metavar="FILE", type=Path, help="Write the cluster table, as .csv or .json"
    )
    parser.add_argument(
        "--save-recipe", metavar="FILE", type=Path, help="Write the recipe, as TOML"
    )
    parser.add_argument(
        "--score", metavar="FIELD", help="Compare with the true labels in this field"
    )
    _add_json(parser)
    _add_scale_options(parser, can_tile)


def _add_scale_options(parser: argparse.ArgumentParser, can_tile: bool) -> None:
    group = parser.add_argument_group("batches and tiles")
    group.add_argument(
        "--format", metavar="SUFFIX", help=f"Of the files written to a folder (default: {SUFFIX})"
    )
    group.add_argument(
        "--scheduler", metavar="ADDRESS", help="Of a Dask scheduler (default: this machine's cores)"
    )
    # Other algorithms take the flags unlisted, so as to be refused by name.
    tiled = "Cluster LAS, LAZ or binary PLY files that memory cannot hold, as one cloud"
    size = f"Points in a tile, which set the memory needed (default: {TILE_POINTS})"
    group.add_argument(
        "--tiled", action="store_true", help=tiled if can_tile else argparse.SUPPRESS
    )
    group.add_argument("--tile-points", metavar="N", help=size if can_tile else argparse.SUPPRESS)


def _add_input(
    parser: argparse.ArgumentParser, help: str = "Several are read as one cloud"
) -> None:
    parser.add_argument("files", metavar="FILE", type=Path, nargs="+", help=help)
    add_flags(parser, "reading", ReadOptions)


def _add_output(parser: argparse.ArgumentParser, help: str, *names: str) -> None:
    parser.add_argument(*names, metavar="OUT", help=help)  # A Path would lose a final slash.
    parser.add_argument("--force", action="store_true", help="Replace OUT if it exists")
    add_flags(parser, "writing", WriteOptions)


def _add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print the summary as JSON")
