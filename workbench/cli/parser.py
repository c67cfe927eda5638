"""The commands and their flags."""

import argparse
from pathlib import Path
from typing import NoReturn

from workbench.cli import commands
from workbench.cli.flags import add_flags
from workbench.clustering import ALGORITHMS
from workbench.formats import ReadOptions, WriteOptions

COMMANDS = ("info", "cluster", "convert")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"workbench: {message} (see {self.prog} --help)\n")


def build_parser(version: str) -> argparse.ArgumentParser:
    parser = _Parser(
        "workbench",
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
        add_flags(one, algorithm.title, algorithm)
        one.add_argument(
            "--features",
            metavar="NAME[=WEIGHT],...",
            help="What to cluster on: xyz, xy, z, rgb, hsv, lab or any field. Without a weight, a "
            "feature counts as much as the first (default: xyz, or lab for a picture)",
        )
        _add_input(one)
        _add_output(one, "-o", "--output")
        _add_json(one)
        one.set_defaults(run=commands.cluster, algorithm=algorithm)

    convert = subparsers.add_parser("convert", help="write a file in another format")
    _add_input(convert)
    _add_output(convert, "output")
    convert.set_defaults(run=commands.convert)
    return parser


def _add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", metavar="FILE", type=Path, nargs="+", help="Several are read as one cloud"
    )
    add_flags(parser, "reading", ReadOptions)


def _add_output(parser: argparse.ArgumentParser, *names: str) -> None:
    parser.add_argument(*names, metavar="OUT", type=Path, help="Its suffix chooses the format")
    parser.add_argument("--force", action="store_true", help="Replace OUT if it exists")
    add_flags(parser, "writing", WriteOptions)


def _add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print the summary as JSON")
