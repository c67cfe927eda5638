"""Writes the survey with its labels, part by part and in the source's order.

How an export stores a field depends on all its values: float or double, this grid or that. So each
part is laid out together with a *specimen*, a few rows that stand for the whole. A part that needs
another layout even so finds a row that shows why, which joins the specimen for a fresh start.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Labels
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.labels import LEFT_OUT, NOISE
from workbench.core.work import Work
from workbench.formats.common.builder import rows_of
from workbench.formats.common.failures import failures_of
from workbench.formats.common.fields import Fields
from workbench.formats.common.results import stored_result, without_result
from workbench.formats.common.saving import replacing
from workbench.formats.common.stream import Layout
from workbench.formats.las.merging import has_standard_time
from workbench.formats.options import WriteOptions
from workbench.formats.streaming import lay_out
from workbench.scale.engine import Engine, Task, new_folder
from workbench.scale.tiles.labelling import Labelling, PartLabels
from workbench.scale.tiles.partition import Store
from workbench.scale.tiles.scanning import Scanned, numbered
from workbench.scale.tiles.survey import File, Part, Survey, placed
from workbench.segmentation.colors import CLUSTER_COLORS, rgba
from workbench.segmentation.model import Segmentation

_MOST_ATTEMPTS = 10


class Rows(NamedTuple):
    """As they are stored, and the number of each one's file."""

    columns: Fields
    files: AnyArray

    @classmethod
    def of(cls, file: File, columns: Fields) -> "Rows":
        return cls(columns, np.full(len(next(iter(columns.values()))), file.number, np.int32))

    @classmethod
    def joined(cls, all_rows: Sequence["Rows"]) -> "Rows":
        names = all_rows[0].columns
        columns = {name: np.concatenate([r.columns[name] for r in all_rows]) for name in names}
        return cls(columns, np.concatenate([rows.files for rows in all_rows]))

    def between(self, start: int, stop: int) -> "Rows":
        return Rows(rows_of(self.columns, start, stop), self.files[start:stop])


@dataclass(frozen=True)
class Output:
    path: Path
    options: WriteOptions
    lead: File
    """Its header says what the rows mean."""
    source: Source
    specimen: Rows

    def layout(self, rows: Rows, labels: Labels, work: Work) -> Layout:
        """Of these rows and, after them, the specimen's."""
        rows = Rows.joined([rows, self.specimen])
        cloud = _plain(placed(self.lead.cloud(rows.columns, work), self.source))
        labels = np.pad(labels, (0, len(cloud) - len(labels)), constant_values=NOISE)
        return lay_out(self.path, numbered(cloud, rows.files), painted(labels), self.options, work)

    def own_layout(self, work: Work) -> Layout:
        return self.layout(self.specimen.between(0, 0), np.empty(0, np.int32), work)


def painted(labels: Labels) -> Segmentation:
    """The labels take the palette's colours in turn."""
    swatches = np.where(labels < 0, labels, labels % len(CLUSTER_COLORS))
    return Segmentation.of_labels(labels, rgba(np.arange(len(CLUSTER_COLORS)), swatches)[:, :3])


def check_alike(survey: Survey, work: Work) -> None:
    """Before any long work, as far as the first rows tell."""
    names = survey.probes[survey.lead.number].columns.keys()
    for file, probe in zip(survey.files, survey.probes, strict=True):
        _require_same_meaning(probe.columns, names, file, survey.lead, work)
    if {has_standard_time(probe.cloud) for probe in survey.probes} >= {False, True}:
        raise WorkbenchError(
            "some files have GPS week time and others standard time, so tiles cannot write "
            "them into one file; give a folder as the output"
        )


def write_outputs(
    paths: Sequence[Path],
    options: WriteOptions,
    survey: Survey,
    scanned: Sequence[Scanned],
    labelling: Labelling,
    engine: Engine,
    work: Work,
) -> None:
    """One path for each file, or one for them all."""
    due: list[tuple[Output, list[Part]]] = []
    for path, file in zip(paths, survey.files, strict=False):
        parts, lead, source = survey.parts, survey.lead, survey.source
        if len(paths) > 1:
            parts = [part for part in parts if part.file == file]
            lead, source = file, replace(source, parts=())
        specimen = Rows.joined([Rows.of(p.file, scanned[p.number].specimen) for p in parts])
        due.append((Output(path, options, lead, source, specimen), parts))
    for _ in range(_MOST_ATTEMPTS):
        if not (due := list(_attempt(due, labelling, engine, work))):
            return
    raise WorkbenchError(f"Cannot write {due[0][0].path.name}: no one layout holds all the points")


class _MisfitError(Exception):
    pass


def _attempt(
    due: Sequence[tuple[Output, list[Part]]], labelling: Labelling, engine: Engine, work: Work
) -> Iterator[tuple[Output, list[Part]]]:
    """Gives the outputs that must start over."""
    tasks: list[Task[Path | Rows]] = [
        partial(_write_part, Store(engine.scratch), output, part, labelling.parts[part.number])
        for output, parts in due
        for part in parts
    ]
    outcomes = engine.in_order(tasks, work)
    every_label = painted(np.arange(LEFT_OUT, len(labelling.sizes), dtype=np.int32))
    for output, parts in due:
        misfits: list[Rows] = []
        count = sum(len(part.rows) for part in parts)
        try:
            with failures_of("write", output.path), replacing(output.path) as file:
                bodies = _bodies(islice(outcomes, len(parts)), misfits)
                output.own_layout(Work()).write_file(file, count, every_label, bodies)
        except _MisfitError:
            yield replace(output, specimen=Rows.joined([output.specimen, *misfits])), parts


def _bodies(outcomes: Iterator[Path | Rows], misfits: list[Rows]) -> Iterator[Path]:
    for outcome in outcomes:
        if isinstance(outcome, Rows):
            misfits.append(outcome)
            continue
        if not misfits:
            yield outcome
        outcome.unlink()
    if misfits:
        raise _MisfitError


def _write_part(
    store: Store, output: Output, part: Part, labels: PartLabels, work: Work
) -> Path | Rows:
    """Gives the file with the part's records, or else a row that the specimen lacks."""
    rows = Rows.of(part.file, part.file.columns(part.rows))
    expected = output.own_layout(work).key
    _require_same_meaning(rows.columns, output.specimen.columns, part.file, output.lead, work)
    layout = output.layout(rows, labels.load(store), work)
    if layout.key == expected:
        path = new_folder(store.folder) / "body"
        with path.open("xb") as file:
            layout.write_body(file, len(part.rows), work)
        return path
    while (count := len(rows.files)) > 1:
        half = rows.between(0, count // 2)
        fits = output.layout(half, np.empty(0, np.int32), work).key == expected
        rows = rows.between(count // 2, count) if fits else half
    return Rows.joined([rows])  # A copy, which lets go of the rest of the part.


def _require_same_meaning(
    columns: Fields, names: Collection[str], file: File, lead: File, work: Work
) -> None:
    """Files can share an output if either one's header makes the same of the stored rows."""
    if file != lead and not (
        set(columns) == set(names)
        and _are_equal(_plain(file.cloud(columns, work)), _plain(lead.cloud(columns, work)))
    ):
        raise WorkbenchError(
            f"{file.path.name} has other fields than {lead.path.name}, so tiles cannot write "
            "them into one file; give a folder as the output"
        )


def _plain(cloud: PointCloud) -> PointCloud:
    """Without the clusters of an earlier export."""
    return without_result(cloud) if stored_result(cloud) else cloud


def _are_equal(first: PointCloud, second: PointCloud) -> bool:
    ours, theirs = first.attributes, second.attributes
    if ours.keys() != theirs.keys():
        return False
    pairs = [(first.xyz, second.xyz), *((ours[name], theirs[name]) for name in ours)]
    return all(np.array_equal(a, b, equal_nan=a.dtype.kind == "f") for a, b in pairs)
