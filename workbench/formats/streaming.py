"""Reads and writes LAS, LAZ and binary PLY in chunks, for files that do not fit into memory."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.setup.model import SetupOptions, levelled
from workbench.core.work import Work
from workbench.formats.common.fields import TEXT, Fields
from workbench.formats.common.files import failures_of
from workbench.formats.options import WriteOptions
from workbench.formats.reading import checked_reader
from workbench.segmentation.model import Segmentation

SAMPLE_POINTS = 2_000_000
"""The size of the sample that stands for a file that is too large for memory."""

_PROBES, _PROBE_ROWS, _CHUNK_ROWS = 9, 2000, 1_000_000
STREAMED_SUFFIXES = (".laz", ".las", ".ply")
_ONLY = "only LAS, LAZ and binary PLY can be tiled or sampled"


class NoPointsError(WorkbenchError):
    """The file is valid, but empty."""


class Stream(NamedTuple):
    points: int
    columns: Callable[[range], Fields]
    """Some consecutive rows, as they are stored."""
    cloud: Callable[[Fields, Work], PointCloud]
    """Builds a cloud from stored rows. Their values decide the types of some fields."""


class ExportLayout(NamedTuple):
    """How an export would store a cloud."""

    key: Hashable
    """The bodies of layouts with equal keys can follow each other in one file."""
    write_body: Callable[[BinaryIO, int, Work], None]
    """Writes the records of the given number of rows."""
    write_file: Callable[[BinaryIO, int, Segmentation, Iterable[Path]], None]
    """Writes the file from the number of points, each label's colour and the chunks' bodies."""


def check_writable_in_parts(path: Path) -> None:
    with failures_of("write", path):
        if path.suffix.lower() not in STREAMED_SUFFIXES:
            raise WorkbenchError(_ONLY)


def open_stream(path: Path) -> Stream:
    checked_reader(path)
    if path.suffix.lower() not in STREAMED_SUFFIXES:
        raise WorkbenchError(f"{_ONLY}; convert it first")
    if path.suffix.lower() == ".ply":
        from workbench.formats.ply import stream
    else:
        from workbench.formats.las.reader import stream
    if (opened := stream(path)).points == 0:
        raise NoPointsError("it holds no points")
    return opened


def streamed_count(path: Path) -> int:
    """The number of points that the file declares, or 0 if it cannot be read in chunks."""
    try:
        return open_stream(path).points
    except (WorkbenchError, OSError):
        return 0


def read_sample(path: Path, count: int, options: SetupOptions, work: Work) -> PointCloud:
    """Reads the `count` points of a square around the middle of the file, at full density.

    Settings that suit every n-th point would not suit the file, because they depend on the density.
    """
    stream = open_stream(path)
    if stream.points <= count:
        return stream.cloud(stream.columns(range(stream.points)), work)
    starts = np.linspace(0, max(stream.points - _PROBE_ROWS, 0), _PROBES).astype(int).tolist()
    probes = [
        stream.columns(range(each, min(each + _PROBE_ROWS, stream.points))) for each in starts
    ]
    probe = stream.cloud(_joined(probes), work).with_setup(**options.setup_values())

    def plan_of(cloud: PointCloud) -> Floats:
        plan = levelled(probe.frame.to_local(cloud.xyz), probe.source.stated_setup().up)[:, :2]
        return np.nan_to_num(plan, nan=np.inf, posinf=np.inf)

    def distances(plan: Floats, center: Floats) -> Floats:
        return np.asarray(np.maximum(abs(plan[:, 0] - center[0]), abs(plan[:, 1] - center[1])))

    center, plan = np.zeros(2), plan_of(probe)
    if len(plan := plan[np.isfinite(plan).all(axis=1)]):
        center = plan[distances(plan, np.median(plan, axis=0)).argmin()]
    parts, held, limit = [], [np.empty(0)], np.inf
    for start in range(0, stream.points, _CHUNK_ROWS):
        work.report(start / stream.points)
        columns = stream.columns(range(start, min(start + _CHUNK_ROWS, stream.points)))
        offsets = distances(plan_of(stream.cloud(columns, Work())), center)
        rows = np.flatnonzero(offsets <= limit)
        parts.append({name: values[rows] for name, values in columns.items()})
        held.append(offsets[rows])
        if sum(map(len, held)) > 1.5 * count or start + _CHUNK_ROWS >= stream.points:
            offsets = np.concatenate(held)
            rows = np.sort(offsets.argpartition(count - 1)[:count])
            parts = [{name: values[rows] for name, values in _joined(parts).items()}]
            held, limit = [offsets[rows]], offsets[rows].max()
    cloud = stream.cloud(parts[0], work)
    return replace(cloud, source=replace(cloud.source, sampled_from=stream.points, grid=None))


def _joined(parts: Sequence[Fields]) -> Fields:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def lay_out(
    path: Path, cloud: PointCloud, clusters: Segmentation, options: WriteOptions, work: Work
) -> ExportLayout:
    # Each chunk would make its own legend, so text is stored as text.
    texts = {name: each for name, each in cloud.attributes.items() if each.dtype == object}
    if texts:
        cloud = cloud.with_attributes({name: each.astype(TEXT) for name, each in texts.items()})
    if path.suffix.lower() == ".ply":
        from workbench.formats import ply

        return ply.lay_out(cloud, clusters, options, work)
    from workbench.formats.las import writer as las

    return las.lay_out(cloud, clusters, path.suffix.lower() == ".laz", work)
