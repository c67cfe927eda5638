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
    if output.exists():
        if any(file.exists() and output.samefile(file) for file in arguments.files):
            raise WorkbenchError(f"{output} is the input; choose another name for the output")
        if not arguments.force:
            raise WorkbenchError(f"{output} exists; add --force to replace it")


def write(
    output: Path, cloud: PointCloud, painted: PaintedLabels | None, arguments: Namespace
) -> Path:
    """Returns the file or folder that was written."""
    options = from_flags(formats.WriteOptions, arguments)
    with shown_work("Writing") as work:
        formats.write(output, cloud, painted, work, **dict(options))
    return formats.cluster_folder(output) if options.per_cluster else output
