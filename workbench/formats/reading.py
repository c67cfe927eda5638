"""Reads one file, or several as one cloud, and lists the readable files of a folder."""

import re
from pathlib import Path
from typing import Any

from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.setup.model import ScanKind
from workbench.core.work import Share, Work
from workbench.formats.common.files import (
    AnyPath,
    Paths,
    failures_of,
    path_list,
    require_file_or_nothing,
)
from workbench.formats.common.merging import merge
from workbench.formats.depth import NoDepthError, with_color_image
from workbench.formats.options import ReadOptions
from workbench.formats.reports import is_cluster_table
from workbench.formats.ros import paths as bags
from workbench.formats.table import Reader, readable_suffixes, reader_for

_SIDE_FILES = (".npy", ".npz")
_SEQUENCE_TEXT = re.compile(r"(?i)(times|timestamps\w*|poses|calib(_\w+)?)\.txt")


def read(path: Paths, work: Work | None = None, **options: Any) -> PointCloud:
    """Read a file, or several as one cloud whose `source` attribute numbers them.

    A depth image and a picture of the same size make one coloured cloud. The options are those
    of `ReadOptions`.
    """
    chosen, work = ReadOptions(**options), work or Work()
    paths = path_list(path)
    clouds = [
        _read_file(each, chosen, Share(work, index, len(paths))) for index, each in enumerate(paths)
    ]
    with failures_of("read", paths[0]):
        cloud = clouds[0]
        if len(clouds) > 1:
            cloud = with_color_image(clouds) or merge(clouds, work)
            cloud = cloud.with_setup(**chosen.setup_values())
        if chosen.intrinsics and not chosen.as_picture and cloud.source.kind is ScanKind.PICTURE:
            raise NoDepthError(
                "--intrinsics need a depth image, which has one channel of 16 or 32 bits, "
                "but this is a picture"
            )
    work.report(1.0)
    return cloud


def list_folder(folder: AnyPath) -> list[Path]:
    """The files in a folder that have a readable suffix, in natural order: 2 comes before 10.

    Bags are left out, since each holds many clouds. So are a sequence's times, poses and
    calibration.
    """

    def natural(path: Path) -> tuple[list[int | str], str]:
        parts = re.split(r"(\d+)", path.name.casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name

    with failures_of("read", Path(folder)):
        visible = (each for each in Path(folder).iterdir() if not each.name.startswith("."))
        readable = set(readable_suffixes()) - set(bags.SUFFIXES)
        paths = [each for each in visible if each.suffix.lower() in readable and each.is_file()]
        paths = [each for each in paths if not _SEQUENCE_TEXT.fullmatch(each.name)]
        stems = {each.stem for each in paths if each.suffix.lower() not in _SIDE_FILES}
        paths = [p for p in paths if not (_is_side_file(p, stems) or is_cluster_table(p))]
        if not paths and (inner := bags.files_of(Path(folder))):
            raise WorkbenchError(f"it holds only bags; open one as a sequence, such as {inner[0]}")
        if not paths:
            raise WorkbenchError("the folder holds no point cloud files")
    return sorted(paths, key=natural)


def _is_side_file(path: Path, stems: set[str]) -> bool:
    """Such as 0001.truth.npz beside 0001.bin."""
    scan, dot, _ = path.stem.rpartition(".")
    return path.suffix.lower() in _SIDE_FILES and bool(dot) and scan in stems


def checked_reader(path: Path) -> Reader:
    require_file_or_nothing(path)
    with path.open("rb") as file:
        head = file.read(64)
    if not head:
        raise WorkbenchError("the file is empty")
    return reader_for(path, head)


def _read_file(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with failures_of("read", path):
        work.report(0.0)
        if path.is_dir() and bags.is_recording(path):
            from workbench.formats.ros import clouds

            cloud = clouds.read(path, options, work)
        elif options.central_points:
            from workbench.formats.streaming import read_sample

            cloud = read_sample(path, options.central_points, options, work)
        else:
            cloud = checked_reader(path)(path, options, work)
        if len(cloud) == 0:
            raise WorkbenchError("it holds no points")
        return cloud.with_setup(**options.setup_values())
