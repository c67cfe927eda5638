"""A survey is one or more files that are read in chunks, and treated as a single cloud.

The first pass runs the recipe's leading stages on each chunk, stores the points, and takes samples.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Keys, Mask
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.frame import sample_step
from workbench.core.labels import GROUND, LEFT_OUT, NOISE, all_noise
from workbench.core.setup.guess import SAMPLE
from workbench.core.setup.model import Basis, Setup, SetupOptions
from workbench.core.setup.recognition import is_on_a_map, recognise
from workbench.core.setup.validity import AtOrigin, finite_rows
from workbench.core.work import Work
from workbench.formats.common.fields import AXES, Fields, is_number, unused
from workbench.formats.common.files import failures_of, stamp
from workbench.formats.common.merging import merge
from workbench.formats.streaming import open_stream
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.recipe import Recipe
from workbench.scale.engine import Engine
from workbench.scale.tiles.context import Context, box_around
from workbench.scale.tiles.scratch import POINT, Scratch

_HEAD_ROWS = 100
_EVENLY_SPACED_ROWS = 4
_PLAN_SAMPLE = 200_000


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
        c.with_setup(**options.setup_values())
        if c.source.crs
        else replace(c, source=c.source.with_options(options))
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


def with_final_setup(
    survey: Survey, recipe: Recipe, wanted: bool, engine: Engine, work: Work
) -> Survey:
    """Infers the coordinate frame, and what the files do not state, from a sample of all rows.

    That costs a pass over the files, so it is done only if it is `wanted` or can matter.
    """
    source, first = survey.source, np.concatenate([each.cloud.xyz for each in survey.heads])
    first = first[finite_rows(first) & first.any(axis=1)]
    needs_unit = recipe.unit and not source.unit and not (len(first) and is_on_a_map(first))
    could_be_degrees = not source.unit and (len(first) == 0 or np.median(abs(first[:, :2])) <= 360)
    needs_frame = source.located(first).frame.origin or could_be_degrees
    is_stated = survey.setup.basis("unit") is survey.setup.basis("up") is Basis.STATED
    wanted = wanted and not is_stated and not survey.setup.kind
    wanted = wanted or any(stage.needs_setup for stage in recipe.stages if stage.halo == 0)
    if not (needs_frame or needs_unit or wanted):
        return survey
    steps = sample_step(len(survey)), len(survey) // (2 * SAMPLE) + 1
    tasks = [partial(_samples, chunk, steps) for chunk in survey.chunks]
    few, many = map(np.concatenate, zip(*engine.results(tasks, work), strict=True))
    source = source.located(few)
    if survey.setup.kind:  # `auto` has recognised it already, on a sample at full density.
        return replace(survey, source=source)
    sample = PointCloud(many, source=source)
    valid = len(survey) * sample.valid_count // len(many)
    setup = recognise(source.stated_setup(), valid, sample.sample)
    return replace(survey, source=source, setup=setup)


def in_frame(cloud: PointCloud, source: Source) -> PointCloud:
    """Puts some rows of the survey into the coordinate frame of the whole survey."""
    return replace(cloud, source=replace(source, header=cloud.source.header))


def _samples(chunk: Chunk, steps: Sequence[int], work: Work) -> list[Floats]:
    xyz = chunk.file.cloud(chunk.file.columns(chunk.rows), work).xyz
    return [chunk.strided(xyz, step) for step in steps]


def plan_step(points: int) -> int:
    """Every so many rows of a survey decide where its tiles are."""
    return points // _PLAN_SAMPLE + 1


class Scanning(NamedTuple):
    """What the first pass does with each chunk."""

    recipe: Recipe
    """It has only the leading stages."""
    sample_fraction: float | None
    """Of the kept points. If it is None, their positions are not stored."""
    plan_step: int | None
    """If it is None, the valid points and their fields are not stored."""


class ScannedChunk(NamedTuple):
    kept: int
    ground: int
    remaining: list[int]
    """The number of points before the first stage, and after each stage."""
    sample: AnyArray
    """A random sample of the kept points."""
    sample_rows: Fields
    """A few rows as they are stored, which show the range of the chunk's values."""
    invalid: Mapping[str, int]
    at_origin: AtOrigin
    strided: Floats
    """Its part of the rows that a run in memory searches for missing returns."""
    valid: int = 0
    """The number of stored points that are not left out. The rest describes those."""
    plan: Floats = np.empty((0, 2))
    """The horizontal positions of an evenly spaced sample."""
    box: Floats = box_around(plan)
    fields: frozenset[str] = frozenset()


def context_of(survey: Survey, scanned: Sequence[ScannedChunk], counts_copies: bool) -> Context:
    boxes = np.full((len(survey.files), 2, 2), [[np.inf], [-np.inf]])
    for chunk, each in zip(survey.chunks, scanned, strict=True):
        low, high = boxes[chunk.file.number]
        low[:], high[:] = np.minimum(low, each.box[0]), np.maximum(high, each.box[1])
    starts = np.cumsum([0, *(file.points for file in survey.files[:-1])])
    fields = frozenset.intersection(*(each.fields for each in scanned))
    # The invalid points have been left out already.
    source = replace(survey.source, keeps_invalid=True)
    return Context(source, survey.setup, fields, starts, None if counts_copies else boxes)


def scan_all(survey: Survey, scanning: Scanning, engine: Engine, work: Work) -> list[ScannedChunk]:
    """Only the whole survey shows which rows are missing returns, so a chunk may be read again."""
    source, step = survey.source, sample_step(len(survey))

    def scanned(chunks: Sequence[Chunk], zeros_are_missing: bool) -> list[ScannedChunk]:
        settings = source, survey.setup, scanning, step, zeros_are_missing
        tasks = [partial(_scan, Scratch(engine.scratch), chunk, *settings) for chunk in chunks]
        return engine.results(tasks, work)

    results = scanned(survey.chunks, True)
    source = source.with_no_return_positions(np.concatenate([each.strided for each in results]))
    if source is not survey.source:
        results = scanned(survey.chunks, True)
    again = [chunk for chunk in survey.chunks if results[chunk.number].at_origin.zeros]
    if again and not AtOrigin.joined(each.at_origin for each in results).are_missing_returns:
        for chunk, result in zip(again, scanned(again, False), strict=True):
            results[chunk.number] = result
    remaining = np.sum([each.remaining for each in results], axis=0).tolist()
    for index, stage in enumerate(scanning.recipe.preparations):
        stage.check_counts(remaining[index], remaining[index + 1])
    return results


def _scan(
    store: Scratch,
    chunk: Chunk,
    source: Source,
    setup: Setup,
    scanning: Scanning,
    step: int,
    zeros_are_missing: bool,
    work: Work,
) -> ScannedChunk:
    columns = chunk.file.columns(chunk.rows)
    cloud = with_source_field(in_frame(chunk.file.cloud(columns, work), source), chunk.file.number)
    # Readers drop a field that holds only its default, which can be true of one chunk alone.
    cloud = cloud.with_attributes({n: v for n, v in columns.items() if n not in cloud.attributes})
    cloud = cloud.as_chunk(setup, zeros_are_missing)
    with failures_of("cluster", chunk.file.path):
        prepared = Pipeline(cloud).prepared(scanning.recipe, work)
    kept = len(prepared.points)
    labels = prepared.selection.ids_per_row(all_noise(kept))
    store.initial_labels.save(chunk.number, labels)
    sample = np.empty(0, POINT)
    if scanning.sample_fraction is not None:
        points, random = np.empty(kept, POINT), np.random.default_rng(chunk.number)
        points["xyz"] = prepared.points.values
        points["row"] = np.flatnonzero(labels == NOISE) + chunk.first_row
        store.kept.save(chunk.number, points)
        sample = points[random.choice(kept, random.binomial(kept, scanning.sample_fraction), False)]

    remaining = [cloud.valid_count]
    remaining += [len(each.selection.points) for each in prepared.passed]
    remaining += [0] * (len(scanning.recipe.preparations) - len(prepared.passed))
    extremes = _extreme_rows(cloud.xyz)
    scanned = ScannedChunk(
        kept,
        int(np.count_nonzero(labels == GROUND)),
        remaining,
        sample,
        {name: values[extremes] for name, values in columns.items()},
        cloud.invalid.counts,
        AtOrigin.of(cloud.xyz),
        chunk.strided(cloud.xyz, step),
    )
    if scanning.plan_step is None:
        return scanned
    return _store_valid(store, chunk, cloud, labels != LEFT_OUT, scanning.plan_step, scanned)


def _store_valid(
    store: Scratch,
    chunk: Chunk,
    cloud: PointCloud,
    is_valid: Mask,
    step: int,
    scanned: ScannedChunk,
) -> ScannedChunk:
    """The names of fields get a dot in front, which keeps them apart from the other columns."""
    fields = {
        f".{name}": values
        for name, values in cloud.attributes.items()
        if is_number(values.dtype) and name not in AXES
    }
    rows, plan = np.arange(len(cloud)) + chunk.first_row, cloud.levelled[:, :2]
    points = {"row": rows, "xyz": cloud.xyz, "plan": plan, **fields}
    points |= {} if cloud.colors is None else {"colors": cloud.colors}
    if not is_valid.all():
        points = {name: values.compress(is_valid, axis=0) for name, values in points.items()}
    store.valid.save(chunk.number, points)
    return scanned._replace(
        valid=len(points["row"]),
        plan=points["plan"][::step].copy(),
        box=box_around(points["plan"]),
        fields=frozenset(fields),
    )


def with_source_field(cloud: PointCloud, files: int | AnyArray) -> PointCloud:
    """Adds the field with the number of the input file, if there are several files."""
    if not cloud.source.parts:
        return cloud
    numbers = np.broadcast_to(np.asarray(files, np.int32), len(cloud))
    return cloud.with_attributes({unused("source", cloud.attributes): numbers})


def _extreme_rows(xyz: Floats) -> Keys:
    rows = [*np.linspace(0, len(xyz) - 1, _EVENLY_SPACED_ROWS).astype(int)]
    for column in np.ascontiguousarray(xyz.T):
        if not (finite := np.isfinite(column)).all():
            rows.append(finite.argmin())
            column = np.where(finite, column, column[finite.argmax()])
            rows.append(finite.argmax())
        rows += [column.argmin(), column.argmax()]
    return np.unique(rows)
