"""A survey: one or more files that are read in chunks, and treated as a single cloud."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.frame import sample_step
from workbench.core.setup.model import Setup, SetupOptions
from workbench.core.setup.recognition import SAMPLE, is_on_a_map, recognise
from workbench.core.setup.validity import finite_rows
from workbench.core.work import Work
from workbench.formats.common.fields import Fields
from workbench.formats.common.files import failures_of, stamp
from workbench.formats.common.merging import merge
from workbench.formats.reading import located
from workbench.formats.streaming import open_stream
from workbench.pipeline.recipe import Recipe
from workbench.scale.engine import Engine

_HEAD_ROWS = 100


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


class Chunk(NamedTuple):
    """Some consecutive rows of one file."""

    number: int
    file: File
    rows: range
    first_row: int
    """The index of its first row in the whole survey."""

    def strided(self, xyz: Floats, step: int) -> Floats:
        """The points of this chunk that are among every `step`-th row of the whole survey."""
        return xyz[-self.first_row % step :: step].copy()


class FileHead(NamedTuple):
    """The first rows of a file."""

    columns: Fields
    cloud: PointCloud


@dataclass(frozen=True)
class Survey:
    files: list[File]
    heads: list[FileHead]
    chunks: list[Chunk]
    source: Source
    """The description of the merged files, without a header."""
    primary: File
    """The file that gives the survey its coordinate reference system (CRS)."""
    setup: Setup

    def __len__(self) -> int:
        return sum(file.points for file in self.files)


def open_survey(
    paths: Sequence[Path], chunk_points: int, options: SetupOptions, work: Work
) -> Survey:
    files, heads = [], []
    for number, path in enumerate(paths):
        work.check()
        with failures_of("read", path):
            file = File(path.absolute(), stamp(path), number, open_stream(path).points)
        columns = file.columns(range(min(file.points, _HEAD_ROWS)))
        files.append(file)
        heads.append(FileHead(columns, file.cloud(columns, work)))
    # With a CRS, the first rows are enough to find the frame. Without one, they are not.
    clouds = [
        located(c, options) if c.source.crs else replace(c, source=c.source.with_options(options))
        for _, c in heads
    ]
    with failures_of("read", paths[0]):
        source = (merge(clouds, work) if len(clouds) > 1 else clouds[0]).source
    primary = next(
        f for f, c in zip(files, clouds, strict=True) if c.source.header is source.header
    )
    chunks: list[Chunk] = []
    first_row = 0
    for file in files:
        for start in range(0, file.points, chunk_points):
            rows = range(start, min(start + chunk_points, file.points))
            chunks.append(Chunk(len(chunks), file, rows, first_row + start))
        first_row += file.points
    return Survey(
        files, heads, chunks, replace(source, header=None), primary, source.stated_setup()
    )


def with_final_setup(survey: Survey, recipe: Recipe, engine: Engine, work: Work) -> Survey:
    """Infers the coordinate frame, and what the files do not state, from a sample of all rows.

    That costs a pass over the files, so it is done only if the result can matter.
    """
    source, first = survey.source, np.concatenate([each.cloud.xyz for each in survey.heads])
    first = first[finite_rows(first) & first.any(axis=1)]
    needs_unit = recipe.unit and not source.unit and not (len(first) and is_on_a_map(first))
    could_be_degrees = not source.unit and (len(first) == 0 or np.median(abs(first[:, :2])) <= 360)
    needs_frame = source.located(first).frame.origin or could_be_degrees
    if not (needs_frame or needs_unit or any(stage.needs_setup for stage in recipe.stages)):
        return survey
    steps = sample_step(len(survey)), len(survey) // (2 * SAMPLE) + 1
    tasks = [partial(_samples, chunk, steps) for chunk in survey.chunks]
    few, many = map(np.concatenate, zip(*engine.results(tasks, work), strict=True))
    source = source.located(few)
    sample = PointCloud(many, source=source)
    valid = len(survey) * (len(many) - sum(sample.invalid.counts.values())) // len(many)
    setup = recognise(source.stated_setup(), valid, sample.sample)
    return replace(survey, source=source, setup=setup)


def in_frame(cloud: PointCloud, source: Source) -> PointCloud:
    """Puts some rows of the survey into the coordinate frame of the whole survey."""
    return replace(cloud, source=replace(source, header=cloud.source.header))


def _samples(chunk: Chunk, steps: Sequence[int], work: Work) -> list[Floats]:
    xyz = chunk.file.cloud(chunk.file.columns(chunk.rows), work).xyz
    return [chunk.strided(xyz, step) for step in steps]
