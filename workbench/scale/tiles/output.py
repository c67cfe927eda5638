"""Writes the survey with its labels, chunk by chunk, in the order of the input.

The layout of an export, such as float or double and the LAS scale, depends on all its values. So
each chunk is laid out together with a few sample rows from the whole survey. If a chunk still needs
another layout, the row that causes this joins the sample rows, and the file starts again.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Labels
from workbench.core.cloud import HEIGHT, PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.labels import LEFT_OUT, NOISE
from workbench.core.setup.model import Setup
from workbench.core.work import Work
from workbench.formats.common.builder import rows_of
from workbench.formats.common.fields import Fields
from workbench.formats.common.files import failures_of, replacing
from workbench.formats.common.merging import has_standard_time
from workbench.formats.common.results import stored_result, without_result
from workbench.formats.options import WriteOptions
from workbench.formats.streaming import ExportLayout, lay_out
from workbench.pipeline.exporting import with_survey_fields
from workbench.scale.engine import Engine, Task, new_folder
from workbench.scale.tiles.labelling import ChunkLabels, Classes, Labelling, swatches_of
from workbench.scale.tiles.scratch import Scratch
from workbench.scale.tiles.survey import (
    Chunk,
    File,
    ScannedChunk,
    Survey,
    in_frame,
    with_source_field,
)
from workbench.segmentation.colors import CLUSTER_COLORS, rgba
from workbench.segmentation.model import Segmentation

_MAX_ATTEMPTS = 10


class StoredRows(NamedTuple):
    """Rows as their files store them, with the number of the file of each row."""

    columns: Fields
    files: AnyArray

    @classmethod
    def of(cls, file: File, columns: Fields) -> "StoredRows":
        return cls(columns, np.full(len(next(iter(columns.values()))), file.number, np.int32))

    @classmethod
    def joined(cls, all_rows: Sequence["StoredRows"]) -> "StoredRows":
        names = all_rows[0].columns
        columns = {name: np.concatenate([r.columns[name] for r in all_rows]) for name in names}
        return cls(columns, np.concatenate([rows.files for rows in all_rows]))

    def between(self, start: int, stop: int) -> "StoredRows":
        return StoredRows(rows_of(self.columns, start, stop), self.files[start:stop])


@dataclass(frozen=True)
class Output:
    path: Path
    options: WriteOptions
    primary: File
    """The file whose header says how to interpret the rows."""
    source: Source
    sample_rows: StoredRows
    store: Scratch
    setup: Setup
    classes: Classes
    fields: Fields
    """The fields that are written with the labels. They have no rows here."""

    def layout(self, rows: StoredRows, results: ChunkLabels | None, work: Work) -> ExportLayout:
        """The layout of these rows, followed by the sample rows, which show every class."""
        count, labels, fields = len(rows.files), self.classes.examples, self.fields
        if results:
            labels = np.append(results.load(self.store), labels)
            fields = results.fields(self.store, fields, count)
        samples = [self.sample_rows] * (
            1 + len(self.classes.examples) // len(self.sample_rows.files)
        )
        rows = StoredRows.joined([rows, *samples])
        cloud = _plain(in_frame(self.primary.cloud(rows.columns, work), self.source))
        labels = np.pad(labels, (0, len(cloud) - len(labels)), constant_values=NOISE)
        fields = {name: _with_sample_values(each, len(cloud)) for name, each in fields.items()}
        heights = fields.pop(HEIGHT, None)
        clusters = self.classes.added_to(replace(painted(labels), fields=fields), self.store)
        if self.options.classify or self.options.height_above_ground:
            cloud = cloud.as_chunk(self.setup, zeros_are_missing=False)
            cloud = with_survey_fields(cloud, clusters, heights, self.options)
        return lay_out(
            self.path, with_source_field(cloud, rows.files), clusters, self.options, work
        )

    def own_layout(self, work: Work) -> ExportLayout:
        return self.layout(self.sample_rows.between(0, 0), None, work)


def _with_sample_values(field: AnyArray, count: int) -> AnyArray:
    """Pads a field with a value that no narrower type can hold."""
    value = np.iinfo(field.dtype).max if field.dtype.kind in "iu" else np.pi
    return np.concatenate(
        [field, np.full((count - len(field), *field.shape[1:]), value, field.dtype)]
    )


def painted(labels: Labels) -> Segmentation:
    colors = rgba(np.arange(len(CLUSTER_COLORS)), swatches_of(labels))
    return Segmentation.of_labels(labels, colors[:, :3])


def check_alike(survey: Survey, work: Work) -> None:
    """Checks by their first rows that the files can share an output, before any long work."""
    names = survey.heads[survey.primary.number].columns.keys()
    for file, head in zip(survey.files, survey.heads, strict=True):
        _require_same_meaning(head.columns, names, file, survey.primary, work)
    if {has_standard_time(head.cloud) for head in survey.heads} >= {False, True}:
        raise WorkbenchError(
            "some files have GPS week time and others standard time, so tiles cannot "
            "write them into one file; give a folder as the output"
        )


def write_outputs(
    paths: Sequence[Path],
    options: WriteOptions,
    survey: Survey,
    scanned: Sequence[ScannedChunk],
    labelling: Labelling,
    engine: Engine,
    work: Work,
) -> None:
    """`paths` has one path for each input file, or a single path for all of them."""
    due: list[tuple[Output, list[Chunk]]] = []
    fields = dict(labelling.fields)
    if not (options.classify or options.height_above_ground):
        fields.pop(HEIGHT, None)
    results = Scratch(engine.scratch), survey.setup, labelling.classes, fields
    for path, file in zip(paths, survey.files, strict=False):
        chunks, primary, source = survey.chunks, survey.primary, survey.source
        if len(paths) > 1:
            chunks = [chunk for chunk in chunks if chunk.file == file]
            primary, source = file, replace(source, parts=())
        sample_rows = StoredRows.joined(
            [StoredRows.of(p.file, scanned[p.number].sample_rows) for p in chunks]
        )
        due.append((Output(path, options, primary, source, sample_rows, *results), chunks))
    for _ in range(_MAX_ATTEMPTS):
        if not (due := list(_attempt(due, labelling, engine, work))):
            return
    raise WorkbenchError(
        f"Cannot write {due[0][0].path.name}: no single layout fits all the points"
    )


class _LayoutMismatchError(Exception):
    """A chunk needs another layout, so its output must start again."""


def _attempt(
    due: Sequence[tuple[Output, list[Chunk]]], labelling: Labelling, engine: Engine, work: Work
) -> Iterator[tuple[Output, list[Chunk]]]:
    """Writes the outputs, and yields those that must start again."""
    tasks: list[Task[Path | StoredRows]] = [
        partial(_write_chunk, output, chunk, labelling.chunks[chunk.number])
        for output, chunks in due
        for chunk in chunks
    ]
    outcomes = engine.in_order(tasks, work)
    every_label = painted(np.arange(LEFT_OUT, len(labelling.sizes), dtype=np.int32))
    for output, chunks in due:
        mismatches: list[StoredRows] = []
        count = sum(len(chunk.rows) for chunk in chunks)
        try:
            with failures_of("write", output.path), replacing(output.path) as file:
                bodies = _bodies(islice(outcomes, len(chunks)), mismatches)
                output.own_layout(Work()).write_file(file, count, every_label, bodies)
        except _LayoutMismatchError:
            yield (
                replace(output, sample_rows=StoredRows.joined([output.sample_rows, *mismatches])),
                chunks,
            )


def _bodies(outcomes: Iterator[Path | StoredRows], mismatches: list[StoredRows]) -> Iterator[Path]:
    for outcome in outcomes:
        if isinstance(outcome, StoredRows):
            mismatches.append(outcome)
            continue
        if not mismatches:
            yield outcome
        outcome.unlink()
    if mismatches:
        raise _LayoutMismatchError


def _write_chunk(
    output: Output, chunk: Chunk, labels: ChunkLabels, work: Work
) -> Path | StoredRows:
    """Gives the file with the records of the chunk, or else a row that needs another layout."""
    rows = StoredRows.of(chunk.file, chunk.file.columns(chunk.rows))
    expected = output.own_layout(work).key
    _require_same_meaning(
        rows.columns, output.sample_rows.columns, chunk.file, output.primary, work
    )
    layout = output.layout(rows, labels, work)
    if layout.key == expected:
        path = new_folder(output.store.folder) / "body"
        with path.open("xb") as file:
            layout.write_body(file, len(chunk.rows), work)
        return path
    while (count := len(rows.files)) > 1:
        half = rows.between(0, count // 2)
        fits = output.layout(half, None, work).key == expected
        rows = rows.between(count // 2, count) if fits else half
    return StoredRows.joined([rows])  # This copy lets the rest of the chunk be freed.


def _require_same_meaning(
    columns: Fields, names: Collection[str], file: File, primary: File, work: Work
) -> None:
    """Two files can share an output if both headers interpret the stored rows in the same way."""
    if file != primary and not (
        set(columns) == set(names)
        and _are_equal(_plain(file.cloud(columns, work)), _plain(primary.cloud(columns, work)))
    ):
        raise WorkbenchError(
            f"{file.path.name} has different fields from {primary.path.name}, so tiles cannot "
            "write them into one file; give a folder as the output"
        )


def _plain(cloud: PointCloud) -> PointCloud:
    """Removes the cluster fields of an earlier export."""
    return without_result(cloud) if stored_result(cloud) else cloud


def _are_equal(first: PointCloud, second: PointCloud) -> bool:
    ours, theirs = first.attributes, second.attributes
    if ours.keys() != theirs.keys():
        return False
    pairs = [(first.xyz, second.xyz), *((ours[name], theirs[name]) for name in ours)]
    return all(np.array_equal(a, b, equal_nan=a.dtype.kind == "f") for a, b in pairs)
