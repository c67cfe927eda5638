"""Runs the suites. Each is a module here with `outcomes(scans)`."""

import argparse
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from benchmarks import growth
from benchmarks.scans import Scans
from workbench import WorkbenchError

SUITES = (
    "window",
    "playing",
    "steps",
    "grid",
    "large",
    "cancelling",
    "huge",
    "million",
    "dbscan",
    "hdbscan",
    "meanshift",
    "kmeans",
    "bisecting",
    "kmedoids",
    "gmm",
    "spectral",
    "estimators",
    "automatic",
    "stages",
    "airborne",
    "stems",
    "forest",
    "tabletop",
    "indoor",
    "picture",
    "driving",
    "tracking",
    "files",
    "bags",
    "gis",
    "batch",
    "tiled",
    "startup",
    "first_run",
    "growth",
)


def main() -> int:
    parser = argparse.ArgumentParser("scripts/benchmark", description="Race against the peers.")
    parser.add_argument("--data", type=Path, default=Path(), help=Scans.__doc__)
    parser.add_argument("--only", metavar="PATTERN", default="", help="Of growth's cases")
    parser.add_argument("--sizes", metavar="N", type=int, nargs="+", default=growth.SIZES)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)}; by default all")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    suites = arguments.suites or SUITES
    if len(suites) > 1:
        # A process each, so that no suite inherits another's threads or peak memory.
        options = [word for word in sys.argv[1:] if word not in SUITES]
        commands = ([sys.executable, "-m", "benchmarks", suite, *options] for suite in suites)
        return max([subprocess.call(command) != 0 for command in commands])
    print(f"\n{suites[0]}")
    missed = 0
    for outcome in (
        growth.outcomes(arguments.only, arguments.sizes)
        if suites[0] == "growth"
        else import_module(f"benchmarks.{suites[0]}").outcomes(Scans(arguments.data))
    ):
        print(f"  {'ok    ' if outcome.passed else 'MISSED'} {outcome}", flush=True)
        missed += not outcome.passed
    return int(missed > 0)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except WorkbenchError as error:
        sys.exit(str(error))
