"""`info`, `convert` and `prepare`, and the input, output and progress bar of all commands."""

import json
import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from workbench import api, formats
from workbench.cli.flags import from_flags
from workbench.cli.process import CLEAR_LINE
from workbench.core import jit
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import summary
from workbench.core.setup.validity import finite_rows, in_words
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.pipeline.exporting import export
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.recipe_file import table_of
from workbench.pipeline.result import Result
from workbench.scale import naming

_WIDTH = 30
_INTERVAL = 0.2
Facts = dict[str, Any]


def info(arguments: Namespace) -> None:
    cloud = read(arguments.files, arguments)
    finite = cloud.xyz[finite_rows(cloud.xyz)]
    columns = zip("xyz", finite.T, strict=True) if len(finite) else ()
    bounds = {axis: (float(column.min()), float(column.max())) for axis, column in columns}
    source, stored = cloud.source, formats.stored_result(cloud)
    types = {name: values.dtype for name, values in cloud.attributes.items()}
    facts: dict[str, Any] = {
        "file": ", ".join(map(str, arguments.files)),
        "format": source.format,
        "points": len(cloud),
        "finite_points": len(finite),
        "min": [low for low, _ in bounds.values()],
        "max": [high for _, high in bounds.values()],
        "unit": source.unit or None,
        "crs": source.crs_name or None,
        **setup_facts(cloud),
        "colors": cloud.colors is not None,
        "attributes": {
            name: "T" if each.kind in "TO" else str(each) for name, each in types.items()
        },
        "clusters": stored and len(stored.ranking.ids),
    }
    if arguments.json:
        print(json.dumps(facts))
        return
    invalid, converted = cloud.invalid.counts, source.frame.description
    lines = {
        "File": facts["file"],
        "Format": source.format,
        "Points": f"{len(cloud):,}" + (f" ({in_words(invalid)})" if invalid else ""),
        **{axis: f"{low:.10g} to {high:.10g}" for axis, (low, high) in bounds.items()},
        "Set-up": f"{cloud.setup}" + (f"; converted from {converted}" if converted else ""),
        "Kind": cloud.setup.kind and f"It looks like {cloud.setup.kind}",
        "CRS": source.crs_name,
        "Colours": "yes" if facts["colors"] else "no",
        "Fields": ", ".join(f"{n} ({'text' if t.kind in 'UTO' else t})" for n, t in types.items()),
        "Stored": stored
        and ", ".join(summary(facts["clusters"], stored.group_sizes, len(cloud), {})[1:]),
    }
    print("\n".join(f"{name:<9}{text}" for name, text in lines.items() if text))


def convert(arguments: Namespace) -> None:
    check_output(output := Path(arguments.output), arguments)
    cloud = read(arguments.files, arguments)
    written = write(output, cloud, None, arguments)
    print(f"Wrote {counted(len(cloud), 'point')} to {written}")


def read(files: Sequence[Path], arguments: Namespace) -> PointCloud:
    with progress_bar("Reading") as work:
        cloud = api.read_cloud(files, work, **dict(from_flags(formats.ReadOptions, arguments)))
    if cloud.source.notice:
        print(cloud.source.notice, file=sys.stderr)
    return cloud


def check_output(output: Path, arguments: Namespace) -> None:
    """Call this before any long work, so that a bad output fails at once."""
    options = from_flags(formats.WriteOptions, arguments)
    formats.check_writable(output, **dict(options))
    if not options.per_cluster:
        check_free(output, arguments)


def check_free(output: Path, arguments: Namespace) -> None:
    naming.check_free(output, arguments.files, arguments.force)


def check_distinct(*outputs: Path | str | None) -> None:
    given = [Path(path).resolve() for path in outputs if path]
    if len(set(given)) < len(given):
        raise WorkbenchError("two outputs have the same name")


def protect_scans(output: Path, cloud: PointCloud) -> None:
    """A project's scan is an input too, but is known only once the project has been read."""
    if scans := cloud.source.parts or list(filter(None, [cloud.source.path])):
        naming.check_free(output, scans, force=True)


def write(output: Path, cloud: PointCloud, result: Result | None, arguments: Namespace) -> Path:
    """Returns the file or folder that was written."""
    options = from_flags(formats.WriteOptions, arguments)
    protect_scans(output, cloud)
    with progress_bar("Writing") as work:
        export(output, cloud, result, options, work)
    return formats.cluster_folder(output) if options.per_cluster else output


def prepare(_: Namespace) -> None:
    from workbench.compiling.processes import compile_all

    with progress_bar("Compiling") as work:
        compile_all(work)
    print(f"The numerical code is compiled, and kept in {jit.cache_folder()}")


@contextmanager
def progress_bar(activity: str) -> Iterator[Work]:
    """Show progress on standard error if that is a terminal. A short job shows nothing."""
    work, ended = Work(), threading.Event()

    def show() -> None:
        while not ended.wait(_INTERVAL):
            bar = ("#" * round(work.progress * _WIDTH)).ljust(_WIDTH, ".")
            note = " (compiling; see workbench prepare)" if jit.is_compiling() else ""
            sys.stderr.write(f"{CLEAR_LINE}{activity} [{bar}] {work.progress:4.0%}{note}")
            sys.stderr.flush()
        sys.stderr.write(CLEAR_LINE)
        sys.stderr.flush()

    watcher = threading.Thread(target=show)
    if sys.stderr.isatty():
        watcher.start()
    try:
        yield work
    finally:
        ended.set()
        if watcher.is_alive():
            watcher.join()


def print_summary(
    arguments: Namespace,
    facts: Callable[[], Facts],
    lines: Iterable[object],
    written: Iterable[Path],
) -> None:
    """Print JSON for programs, or the lines that are not empty for people."""
    if arguments.json:
        print(json.dumps(facts() | {"written": [*map(str, written)]}))
    else:
        print(*filter(None, lines), *(f"Wrote {path}" for path in written), sep="\n")


def recipe_facts(recipe: Recipe) -> Facts:
    return {
        "algorithm": recipe.algorithm.command,
        "parameters": recipe.algorithm.model_dump(),
        "recipe": table_of(recipe),
    }


def setup_facts(cloud: PointCloud) -> Facts:
    setup = cloud.setup
    parts = {"unit": setup.unit or None, "up": setup.up, "sensor": setup.sensor}
    bases = {f"{part}_basis": setup.basis(part) for part in parts}
    return {"setup": parts | bases, "invalid": dict(cloud.invalid.counts)}
