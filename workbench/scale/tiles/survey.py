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
from workbench.core.frame import sample_step
from workbench.core.setup.model import Setup, SetupOptions
from workbench.core.setup.recognition import SAMPLE, is_on_a_map, recognise
from workbench.core.setup.validity import finite_rows
from workbench.core.work import Work
from workbench.formats.common.failures import failures_of
from workbench.formats.common.fields import Fields
from workbench.formats.common.merging import merge
from workbench.formats.common.paths import stamp
from workbench.formats.reading import located
from workbench.formats.streaming import open_stream
from workbench.pipeline.recipe import Recipe
from workbench.scale.engine import Engine
from workbench.scale.tiles.rules import crops_by_range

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

    def strided(self, xyz: Floats, step: int) -> Floats:
        """Of its points, those that are every so many of the whole survey."""
        return xyz[-self.first_row % step :: step].copy()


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
    setup: Setup

    def __len__(self) -> int:
        return sum(file.points for file in self.files)


def open_survey(
    paths: Sequence[Path], part_points: int, options: SetupOptions, work: Work
) -> Survey:
    files, probes = [], []
    for number, path in enumerate(paths):
        work.check()
        with failures_of("read", path):
            file = File(path.absolute(), stamp(path), number, open_stream(path).points)
        columns = file.columns(range(min(file.points, _ROWS_PROBED)))
        files.append(file)
        probes.append(Probe(columns, file.cloud(columns, work)))
    # A hundred rows tell what a CRS does to lengths, but not what bare coordinates are.
    clouds = [
        located(c, options) if c.source.crs else replace(c, source=c.source.with_options(options))
        for _, c in probes
    ]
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
    return Survey(files, probes, parts, replace(source, header=None), lead, source.stated_setup())


def with_final_setup(survey: Survey, recipe: Recipe, engine: Engine, work: Work) -> Survey:
    """The frame, and what the files do not state, depend on rows from all over the survey.

    That costs a pass, which coordinates on a map are spared.
    """
    source, first = survey.source, np.concatenate([each.cloud.xyz for each in survey.probes])
    first = first[finite_rows(first) & first.any(axis=1)]
    needs_unit = recipe.unit and not source.unit and not (len(first) and is_on_a_map(first))
    could_be_degrees = not source.unit and (len(first) == 0 or np.median(abs(first[:, :2])) <= 360)
    needs_frame = source.located(first).frame.origin or could_be_degrees
    if not (needs_frame or needs_unit or crops_by_range(recipe)):
        return survey
    steps = sample_step(len(survey)), len(survey) // (2 * SAMPLE) + 1
    tasks = [partial(_samples, part, steps) for part in survey.parts]
    few, many = map(np.concatenate, zip(*engine.results(tasks, work), strict=True))
    source = source.located(few)
    specimen = PointCloud(many, source=source)
    valid = len(survey) * (len(many) - sum(specimen.invalid.counts.values())) // len(many)
    setup = recognise(source.stated_setup(), valid, specimen.sample)
    return replace(survey, source=source, setup=setup)


def placed(cloud: PointCloud, source: Source) -> PointCloud:
    """Some rows of the survey, in its frame."""
    return replace(cloud, source=replace(source, header=cloud.source.header))


def _samples(part: Part, steps: Sequence[int], work: Work) -> list[Floats]:
    xyz = part.file.cloud(part.file.columns(part.rows), work).xyz
    return [part.strided(xyz, step) for step in steps]
