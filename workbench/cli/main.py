"""The commands and their flags. It runs a command or opens the window, and reports failures."""

import argparse
import os
import re
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn

from workbench.cli import clustering, commands
from workbench.cli.flags import add_flags, add_stage_flags
from workbench.cli.process import FAILED, WRONG_USAGE, fail
from workbench.clustering import ALGORITHMS
from workbench.clustering.algorithm import Algorithm
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import ParameterError
from workbench.formats import ReadOptions, WriteOptions
from workbench.formats.boxes import BoxOptions
from workbench.formats.common.files import cause_of
from workbench.formats.options import RasterOptions
from workbench.pipeline.recipe_file import PRESET_NAMES
from workbench.pipeline.reproducing import flag
from workbench.scale import SUFFIX, TILE_POINTS

_COMMANDS = ("info", "cluster", "run", "track", "compare", "convert", "prepare")

_SIGNED_VALUE = re.compile(r"-[xyzXYZ]|-[\d.]+,.*")


def run(words: Sequence[str], version: str, open_window: Callable[[list[Path]], int]) -> int:
    try:
        if not words or not (words[0] in _COMMANDS or words[0].startswith("-")):
            return _open(words, open_window)
        arguments = _parse(words, version)
        _leave_deleted_folder(_paths_in(arguments))
        return FAILED if arguments.run(arguments) else 0
    except ParameterError as error:
        return fail(f"{flag(error.name)}: {error.problem}", WRONG_USAGE)
    except WorkbenchError as error:
        return fail(str(error))
    except MemoryError:
        return fail("there is not enough memory for this cloud; see --tiled")
    except OSError as error:
        return fail(f"{error.filename}: {cause_of(error)}" if error.filename else cause_of(error))


def _open(words: Sequence[str], open_window: Callable[[list[Path]], int]) -> int:
    _leave_deleted_folder(words)
    for word in words:
        if Path(word).exists():
            continue
        if Path(word).suffix and not word.startswith("-"):
            return fail(f"there is no file {word}")
        likely = get_close_matches(word, _COMMANDS, n=1)
        advice = f"did you mean {likely[0]}?" if likely else "see workbench --help"
        return fail(f"{word} is neither a command nor a file; {advice}", WRONG_USAGE)
    return open_window([Path(word) for word in words])


def _leave_deleted_folder(paths: Sequence[str | Path]) -> None:
    """Qt and Dask need the working folder to exist, even if all given paths are absolute."""
    try:
        Path.cwd()
    except FileNotFoundError:
        if relative := next((path for path in paths if not Path(path).is_absolute()), None):
            raise WorkbenchError(
                f"the working folder has been deleted; change to another, or give the full path "
                f"of {relative}"
            ) from None
        os.chdir(os.sep)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation in a script would break as soon as a new flag began the same way.
        super().__init__(**options, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"workbench: {message} (see {self.prog} --help)\n")


def _parse(words: Sequence[str], version: str) -> argparse.Namespace:
    parser = _Parser(
        prog="workbench",
        usage="workbench [FILE...]\n       workbench COMMAND ...",
        description="Cluster point clouds. With no command, open the given files in the window.",
    )
    parser.add_argument("--version", action="version", version=f"Point Cloud Workbench {version}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", prog="workbench")

    info = subparsers.add_parser("info", help="describe a file")
    _add_input(info)
    _add_json(info)
    info.set_defaults(run=commands.info)

    cluster = subparsers.add_parser("cluster", help="cluster a file and write it with its labels")
    algorithms = cluster.add_subparsers(title="algorithms", metavar="ALGORITHM", required=True)
    for algorithm in ALGORITHMS if "cluster" in words else ():  # Plug-ins may be slow to import.
        one = algorithms.add_parser(
            algorithm.command,
            help=algorithm.advice.replace("%", "%%"),
            description=algorithm.advice,
            usage="%(prog)s FILE [OPTIONS] -o OUT",
        )
        if algorithm.command in words:  # Adding every algorithm's flags would slow the start.
            try:
                _add_algorithm(one, algorithm)
            except argparse.ArgumentError as clash:
                raise WorkbenchError(
                    f"the plug-in {algorithm.title} has a parameter that clashes with the flag "
                    f"{clash.argument_name}; rename it, or run the algorithm from a recipe file"
                ) from None

    run = subparsers.add_parser(
        "run",
        help="run a preset or a recipe file",
        usage="%(prog)s RECIPE FILE... [OPTIONS] -o OUT_OR_DIR",
    )
    run.add_argument("recipe", metavar="RECIPE", help=f"{', '.join(PRESET_NAMES)} or a TOML file")
    _add_clustering_options(run, can_tile=True)
    run.set_defaults(run=clustering.run)

    track = subparsers.add_parser(
        "track",
        help="follow the objects of a recording, and write labels and boxes",
        usage="%(prog)s RECIPE SEQUENCE [OPTIONS] -o OUT\n       %(prog)s PROJECT [OPTIONS] -o OUT",
    )
    if "track" in words:  # The tracker would slow the start of the others.
        from workbench.cli import tracking

        tracking.add_arguments(track)

    compare = subparsers.add_parser("compare", help="score and draw several settings side by side")
    if "compare" in words:  # Its pictures would slow the start of the others.
        from workbench.cli import comparing

        comparing.add_arguments(compare)

    convert = subparsers.add_parser("convert", help="write a file in another format")
    _add_input(convert)
    _add_output(convert, "The output file, whose suffix chooses the format", "output")
    convert.set_defaults(run=commands.convert)

    prepare = subparsers.add_parser("prepare", help="compile everything now, so that no run waits")
    prepare.set_defaults(run=commands.prepare, files=[])
    return parser.parse_args(_with_values_attached(words))


def _with_values_attached(words: Sequence[str]) -> list[str]:
    """Rewrite `--up -y` as `--up=-y`, since argparse would read the value as a flag."""
    attached: list[str] = []
    for word in words:
        if attached and attached[-1].startswith("--") and _SIGNED_VALUE.fullmatch(word):
            word = f"{attached.pop()}={word}"
        attached.append(word)
    return attached


def _paths_in(arguments: argparse.Namespace) -> list[str | Path]:
    """All files and folders that a command names."""
    given = vars(arguments)
    paths = [
        *arguments.files,
        *map(given.get, ("output", "table", "terrain", "canopy", "save_recipe")),
    ]
    if "recipe" in given and arguments.recipe.lower() not in PRESET_NAMES:
        paths.append(arguments.recipe)
    return [path for path in paths if path]


def _add_algorithm(parser: argparse.ArgumentParser, algorithm: type[Algorithm]) -> None:
    add_flags(parser, algorithm.title, algorithm)
    parser.add_argument(
        "--features",
        metavar="NAME[=WEIGHT],...",
        help="The features to cluster on: xyz, xy, z, rgb, hsv, lab or any field. A feature with "
        "no weight counts as much as the first (default: xyz, or lab for an image)",
    )
    _add_clustering_options(parser, can_tile=algorithm.is_tileable())
    add_stage_flags(parser)
    parser.set_defaults(run=clustering.cluster, algorithm=algorithm)


def _add_clustering_options(parser: argparse.ArgumentParser, can_tile: bool) -> None:
    _add_input(parser, "Files or a folder. They form one cloud, or a batch if OUT is a folder")
    _add_output(parser, "A file, whose suffix chooses the format, or a folder", "-o", "--output")
    parser.add_argument(
        "--table",
        metavar="FILE",
        type=Path,
        help="Write the cluster table, as .csv or .json, or with shapes as .gpkg or .geojson",
    )
    parser.add_argument(
        "--save-recipe", metavar="FILE", type=Path, help="Write the recipe, as TOML"
    )
    parser.add_argument(
        "--score",
        metavar="TRUTH",
        help="Score against the true labels in a field, or OpenPCDet's or KITTI's boxes in a file",
    )
    boxes = add_flags(parser, "boxes", BoxOptions)
    boxes.add_argument(
        "--boxes", metavar="FILE", type=Path, help="Write the objects' boxes, as OpenPCDet's text"
    )
    boxes.add_argument(
        "--calibration",
        metavar="FILE",
        type=Path,
        help="A KITTI calibration, with which the boxes are KITTI's object labels",
    )
    _add_json(parser)
    rasters = add_flags(parser, "rasters", RasterOptions)
    for surface, name in ("terrain", "terrain model (DTM)"), ("canopy", "canopy height (CHM)"):
        rasters.add_argument(
            flag(surface), metavar="FILE", type=Path, help=f"Write the {name}, as GeoTIFF (.tif)"
        )
    _add_scale_options(parser, can_tile)


def _add_scale_options(parser: argparse.ArgumentParser, can_tile: bool) -> None:
    group = parser.add_argument_group("batches and tiles")
    group.add_argument(
        "--format",
        metavar="SUFFIX",
        help=f"The format of the files written to a folder (default: {SUFFIX})",
    )
    group.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="The address of a Dask scheduler (default: use this machine's cores)",
    )
    # Other algorithms accept these flags without listing them, so that the error can say why.
    tiled = "Cluster LAS, LAZ or binary PLY files that do not fit in memory, as one cloud"
    size = f"Points per tile, which decides the memory needed (default: {TILE_POINTS})"
    group.add_argument(
        "--tiled", action="store_true", help=tiled if can_tile else argparse.SUPPRESS
    )
    group.add_argument("--tile-points", metavar="N", help=size if can_tile else argparse.SUPPRESS)


def _add_input(
    parser: argparse.ArgumentParser, help: str = "Several files are read as one cloud"
) -> None:
    parser.add_argument("files", metavar="FILE", type=Path, nargs="+", help=help)
    add_flags(parser, "reading", ReadOptions)


def _add_output(parser: argparse.ArgumentParser, help: str, *names: str) -> None:
    parser.add_argument(*names, metavar="OUT", help=help)  # A Path would lose a final slash.
    parser.add_argument("--force", action="store_true", help="Replace OUT if it exists")
    add_flags(parser, "writing", WriteOptions)


def _add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print the summary as JSON")
