"""One or more files as a single cloud that is never whole in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.frame import Frame
from workbench.core.work import Work
from workbench.formats.common.failures import failures_of
from workbench.formats.common.fields import Fields
from workbench.formats.common.merging import merge
from workbench.formats.common.paths import stamp
from workbench.formats.common.units import middle, sample_step
from workbench.formats.streaming import open_stream
from workbench.scale.engine import Engine

_ROWS_PROBED = 100


class File(NamedTuple):
    path: Path
    stamp: str
    number: int
    points: int

    def columns(self, rows: range) -> Fields:
        with failures_of("read", self.path):
            if stamp(self.path) != self.stamp:
                raise WorkbenchError("it has changed during the run, or a worker cannot see it")
            return open_stream(self.path).columns(rows)

    def cloud(self, columns: Fields, work: Work) -> PointCloud:
        with failures_of("read", self.path):
            return open_stream(self.path).cloud(columns, work)


class Part(NamedTuple):
    """Some consecutive rows of one file."""

    number: int
    file: File
    rows: range
    first_row: int
    """In the whole survey."""


class Probe(NamedTuple):
    """The first rows of a file."""

    columns: Fields
    cloud: PointCloud


@dataclass(frozen=True)
class Survey:
    files: list[File]
    probes: list[Probe]
    parts: list[Part]
    source: Source
    """Without its header."""
    lead: File
    """The file that gives the survey its reference system."""

    def __len__(self) -> int:
        return sum(file.points for file in self.files)


def open_survey(paths: Sequence[Path], part_points: int, work: Work) -> Survey:
    files, probes = [], []
    for number, path in enumerate(paths):
        work.check()
        with failures_of("read", path):
            file = File(path.absolute(), stamp(path), number, open_stream(path).points)
        columns = file.columns(range(min(file.points, _ROWS_PROBED)))
        files.append(file)
        probes.append(Probe(columns, file.cloud(columns, work)))
    clouds = [probe.cloud for probe in probes]
    with failures_of("read", paths[0]):
        source = (merge(clouds, work) if len(clouds) > 1 else clouds[0]).source
    lead = next(f for f, c in zip(files, clouds, strict=True) if c.source.header is source.header)
    parts: list[Part] = []
    first_row = 0
    for file in files:
        for start in range(0, file.points, part_points):
            rows = range(start, min(start + part_points, file.points))
            parts.append(Part(len(parts), file, rows, first_row + start))
        first_row += file.points
    return Survey(files, probes, parts, replace(source, header=None), lead)


def with_final_frame(survey: Survey, engine: Engine, work: Work) -> Survey:
    """In degrees, the origin of the positions depends on rows from all over the file."""
    frame = survey.source.frame
    if frame.origin is None:
        return survey
    parts = [part for part in survey.parts if part.file == survey.lead]
    frames, samples = zip(*engine.results([partial(_sample, p) for p in parts], work), strict=True)
    # The parts agree if the file states its origin, as an export does.
    origin = frames[0].origin
    if len(set(frames)) > 1:
        origin = middle(np.concatenate(samples), frame.horizontal)
    return replace(survey, source=replace(survey.source, frame=replace(frame, origin=origin)))


def placed(cloud: PointCloud, source: Source) -> PointCloud:
    """Some rows of the survey, in its frame."""
    return replace(cloud, source=replace(source, header=cloud.source.header))


def _sample(part: Part, work: Work) -> tuple[Frame, Floats]:
    cloud = part.file.cloud(part.file.columns(part.rows), work)
    step = sample_step(part.file.points)
    return cloud.frame, cloud.xyz[-part.rows.start % step :: step].copy()
