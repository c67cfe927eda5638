"""The inputs and outputs of a command."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from workbench import formats
from workbench.cli.flags import from_flags
from workbench.cli.progress import shown_work
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import PaintedLabels
from workbench.scale import naming


def read(files: Sequence[Path], arguments: Namespace) -> PointCloud:
    with shown_work("Reading") as work:
        return formats.read(files, work, **dict(from_flags(formats.ReadOptions, arguments)))


def check_output(output: Path, arguments: Namespace) -> None:
    """Before any long work."""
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


def write(
    output: Path, cloud: PointCloud, painted: PaintedLabels | None, arguments: Namespace
) -> Path:
    """Returns the file or folder that was written."""
    options = from_flags(formats.WriteOptions, arguments)
    with shown_work("Writing") as work:
        formats.write(output, cloud, painted, work, **dict(options))
    return formats.cluster_folder(output) if options.per_cluster else output
