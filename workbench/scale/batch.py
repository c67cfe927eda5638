"""Batch processing: runs one recipe on many files, each separately, and reports on them."""

import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from workbench import formats
from workbench.analysis.rasters import Surface
from workbench.core.arrays import AnyArray
from workbench.core.errors import CancelledError, WorkbenchError
from workbench.core.labels import named_counts
from workbench.core.parameters import ParameterError
from workbench.core.wording import counted, duration
from workbench.core.work import Work
from workbench.formats import kitti
from workbench.formats.common.files import AnyPath, Paths, failures_of, relative_path, stamp
from workbench.formats.geotiff import check_raster_suffix, remove_sidecars
from workbench.formats.options import RasterOptions, ReadOptions, WriteOptions
from workbench.formats.reports import SHAPE_SUFFIXES, check_table_path, write_table
from workbench.formats.vector import Shapes, write_shapes
from workbench.pipeline.exporting import export
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.recipe import AutoRecipe, Recipe
from workbench.pipeline.recipe_file import AUTO, table_of
from workbench.scale import SUFFIX, engine, manifest
from workbench.scale.manifest import Manifest
from workbench.scale.naming import checked_suffix, listed, make_folder, output_stems

T = TypeVar("T")

_COUNTS = ("points", "clusters", "noise", "ground", "left_out")


@dataclass(frozen=True)
class FileReport:
    file: Path
    output: Path | None = None
    """None if the file failed."""
    points: int = 0
    clusters: int = 0
    noise: int = 0
    ground: int = 0
    left_out: int = 0
    seconds: float = 0.0
    error: str = ""
    """One line that names the file and the cause."""
    resumed: bool = False
    """Whether an earlier run had finished it."""

    def facts(self) -> dict[str, Any]:
        """Its row of the summary."""
        numbers = {name: getattr(self, name) for name in (*_COUNTS, "seconds")}
        return {
            "file": str(self.file),
            "output": self.output and self.output.name,
            **(dict.fromkeys(numbers) if self.error else numbers),
            "error": self.error or None,
        }


@dataclass(frozen=True, repr=False)
class BatchReport:
    rows: tuple[FileReport, ...]
    """One report for each input, in the order of the inputs."""
    summary_path: Path
    seconds: float

    @property
    def failures(self) -> tuple[FileReport, ...]:
        return tuple(row for row in self.rows if row.error)

    def __str__(self) -> str:
        failed = len(self.failures)
        resumed = sum(row.resumed for row in self.rows)
        share = f"{len(self.rows) - failed:,} of " if failed else ""
        parts = [
            f"{share}{counted(len(self.rows), 'file')} done in {duration(self.seconds)}"
            + (f" ({resumed:,} by an earlier run)" if resumed else ""),
            counted(sum(row.points for row in self.rows), "point"),
            counted(sum(row.clusters for row in self.rows), "cluster"),
        ]
        return ", ".join(parts) + (f"; {failed:,} failed" if failed else "")

    def __repr__(self) -> str:
        return f"<BatchReport: {self}>"


def _summary_columns(rows: Sequence[FileReport]) -> dict[str, AnyArray]:
    """A file that failed has empty cells in place of counts."""
    facts = [row.facts() for row in rows]
    return {
        name: np.array(["" if each[name] is None else each[name] for each in facts], object)
        for name in facts[0]
    }


@dataclass(frozen=True)
class BatchSettings:
    recipe: Recipe
    suffix: str
    reading: ReadOptions
    writing: WriteOptions
    table_suffix: str
    """Empty if there is no table."""
    rasters: Mapping[Surface, str]
    """The name of each raster's file, without the input's stem in front."""
    raster_cell: float | None

    @property
    def kept_facts(self) -> set[str]:
        """What the manifest must have about a file, for the table."""
        if self.table_suffix in SHAPE_SUFFIXES:
            return {"table", "shapes"}
        return {"table"} if self.table_suffix else set()

    def raster_names(self, stem: str) -> list[str]:
        return [f"{stem}_{name}" for name in self.rasters.values()]

    def output_name(self, stem: str) -> str:
        name = stem + self.suffix
        return formats.cluster_folder(name).name if self.writing.per_cluster else name

    def stem_of(self, name: str) -> str | None:
        """The inverse of `output_name`, or None if these settings cannot give this name."""
        ending = self.output_name("_")[1:]
        return name.removesuffix(ending) if name.endswith(ending) else None

    def fingerprint(self) -> str:
        # A length left at its default is in metres, but one that is given may be in feet.
        recipes = [table_of(self.recipe.in_unit(unit)) for unit in ("m", "ft")]
        recipes += [{"preset": AUTO}] * isinstance(self.recipe, AutoRecipe)
        options = dict(self.reading), dict(self.writing), self.rasters, self.raster_cell
        text = json.dumps([recipes, self.suffix, *options])
        return hashlib.sha256(text.encode()).hexdigest()


class Processed(NamedTuple):
    drafts: list[Path]
    """The rasters and then the output, still in the scratch folder."""
    facts: dict[str, Any]
    """What the manifest keeps."""


def _process_files(
    settings: BatchSettings, files: Sequence[Path], scratch: Path, work: Work
) -> list[Processed | str]:
    """Runs on a worker. A file that fails for any reason gives its error message instead."""
    outcomes: list[Processed | str] = []
    for file in files:
        try:
            outcomes.append(_process(settings, file, scratch, work))
        except CancelledError:
            raise
        except Exception as failure:
            outcomes.append(_error_line(file, failure))
    return outcomes


def _error_line(file: Path, failure: BaseException) -> str:
    cause = " ".join(str(failure).split())
    if isinstance(failure, MemoryError):
        cause = "there is not enough memory"
    elif not isinstance(failure, WorkbenchError | ParameterError):
        cause = f"{type(failure).__name__}: {cause}"
    return cause if cause.startswith("Cannot ") else f"Cannot cluster {file.name}: {cause}"


def _process(settings: BatchSettings, file: Path, scratch: Path, work: Work) -> Processed:
    began = time.perf_counter()
    cloud = formats.read(file, work, **dict(settings.reading))
    if cloud.source.notice and settings.reading.frame is None:
        raise WorkbenchError(f"{file.name} is a recording; use workbench track, or give --frame")
    result = Pipeline(cloud).result(settings.recipe, work)
    drafts = engine.new_folder(scratch)
    path = drafts / (file.stem + settings.suffix)
    export(path, cloud, result, settings.writing, work)
    rasters = [drafts / name for name in settings.raster_names(file.stem)]
    for surface, path in zip(settings.rasters, rasters, strict=True):
        result.raster(surface, settings.raster_cell).save(path, work)
    facts: dict[str, Any] = {}
    if "table" in settings.kept_facts:
        facts["table"] = {name: each.tolist() for name, each in result.table.columns().items()}
    if "shapes" in settings.kept_facts:
        facts["shapes"] = result.table.shapes(work).geometry_as_text()
    counts = named_counts(len(cloud), result.cluster_count, result.group_sizes)
    facts["counts"] = counts | {"seconds": round(time.perf_counter() - began, 3)}
    return Processed([*rasters, drafts / settings.output_name(file.stem)], facts)


SUMMARY = "summary.csv"

_MAX_FILES_PER_TASK = 8
_BYTES_PER_TASK = 1 << 24
_MIN_TASKS = 32


class _FileJob(NamedTuple):
    file: Path
    name: str
    """The name of the output."""
    rasters: tuple[str, ...]
    source: str
    fingerprint: str

    @property
    def names(self) -> tuple[str, ...]:
        return *self.rasters, self.name


def run_batch(
    recipe: Recipe,
    inputs: Paths,
    folder: AnyPath,
    work: Work,
    *,
    suffix: str = SUFFIX,
    table: AnyPath | None = None,
    terrain: AnyPath | None = None,
    canopy: AnyPath | None = None,
    raster_cell: float | None = None,
    scheduler: str | None = None,
    force: bool = False,
    **options: Any,
) -> BatchReport:
    """Writes each input with its labels into `folder`, and a summary with a row for each.

    A file that fails is reported, and the batch continues. A file that an earlier run finished with
    the same recipe is skipped. `force` processes every file again, and also replaces files that no
    batch wrote. `table` gets the clusters of all files. `terrain="dtm.tif"` gives scan.laz the
    raster scan_dtm.tif, and so does `canopy`. The options are for reading and writing.
    """
    began, folder = time.perf_counter(), Path(folder)
    settings = BatchSettings(
        recipe,
        checked_suffix(suffix),
        *_split_options(options),
        Path(table or "").suffix.lower(),
        _raster_names({"terrain": terrain, "canopy": canopy}, folder),
        RasterOptions(raster_cell=raster_cell).raster_cell,
    )
    files = listed(inputs)
    make_folder(folder)
    tables = [folder / SUMMARY, *([Path(table)] if table else [])]
    with manifest.opened(folder) as record:
        batch = _Batch(settings, folder, record, files, tables, force)
        batch.run(scheduler, work)
        rows = tuple(batch.report(job) for job in batch.jobs)
        batch.write(tables[0], write_table, _summary_columns(rows), work)
        if settings.table_suffix in SHAPE_SUFFIXES:
            batch.write(tables[1], write_shapes, batch.cluster_shapes(), work)
        elif table:
            batch.write(tables[1], write_table, batch.cluster_columns(), work)
    work.report(1.0)
    return BatchReport(rows, tables[0], time.perf_counter() - began)


def _raster_names(given: Mapping[Surface, AnyPath | None], folder: Path) -> dict[Surface, str]:
    paths = {surface: Path(path) for surface, path in given.items() if path}
    for surface, path in paths.items():
        check_raster_suffix(path)
        if path.parent.resolve() not in (Path.cwd(), folder.resolve()):
            raise ParameterError(surface, "in a batch, give only a name; the files go into OUT")
    if len({path.name.casefold() for path in paths.values()}) < len(paths):
        raise WorkbenchError("two outputs have the same name")
    return {surface: path.name for surface, path in paths.items()}


def _split_options(options: dict[str, Any]) -> tuple[ReadOptions, WriteOptions]:
    known = [*ReadOptions.model_fields, *WriteOptions.model_fields]
    if unknown := [name for name in options if name not in known]:
        raise ParameterError(unknown[0], f"no such option; there are {', '.join(known)}")
    reading = {name: value for name, value in options.items() if name in ReadOptions.model_fields}
    writing = {name: value for name, value in options.items() if name not in reading}
    return ReadOptions(**reading), WriteOptions(**writing)


class _Batch:
    def __init__(
        self,
        settings: BatchSettings,
        folder: Path,
        record: Manifest,
        files: Sequence[Path],
        tables: Sequence[Path],
        force: bool,
    ) -> None:
        self._settings = settings
        self._folder = folder
        self._manifest = record
        self._force = force
        self._home = folder.resolve()
        # A batch that writes into the folder of its inputs must not read its own outputs.
        files = [file for file in files if self._name_of(file) not in record.unchanged]
        if not files:
            raise WorkbenchError("the inputs are all outputs in this folder; choose another folder")
        self._inputs = {os.path.realpath(file) for file in files}
        self._sweeps = {
            os.path.realpath(place): file for file in files for place in kitti.label_paths(file)
        }
        """The input sweeps, by the possible paths of their label files."""
        if len({*map(self._name_of, tables)}) < len(tables):
            raise WorkbenchError(f"{SUMMARY} is the batch's summary; give the table another name")
        for path in tables:
            check_table_path(path)
            self._check_free(self._name_of(path))
        self.jobs = self._plan(files, [*map(self._name_of, tables)])
        self._errors: dict[_FileJob, str] = {}
        self._resumed = {job for job in self.jobs if not force and self._is_finished(job)}

    def run(self, scheduler: str | None, work: Work) -> None:
        for job in self.jobs:
            self._attempt(job, partial(self._check_outputs, job))
        pending = [job for job in self.jobs if job not in self._resumed and job not in self._errors]
        if not pending:
            return
        with engine.started(self._folder, "batch", scheduler, work) as workers:
            bundles = _bundles(pending)
            paths = ([job.file.absolute() for job in bundle] for bundle in bundles)
            tasks = [partial(_process_files, self._settings, p, workers.scratch) for p in paths]
            done = len(self.jobs) - len(pending)
            for index, outcomes in workers.outcomes(tasks, work):
                bundle = bundles[index]
                if isinstance(outcomes, BaseException):  # The task as a whole was lost.
                    outcomes = [_error_line(job.file, outcomes) for job in bundle]
                for job, outcome in zip(bundle, outcomes, strict=True):
                    self._attempt(job, partial(self._publish, job, outcome))
                    done += 1
                    work.report(done / len(self.jobs))

    def report(self, job: _FileJob) -> FileReport:
        if job in self._errors:
            return FileReport(job.file, error=self._errors[job])
        counts = self._manifest.unchanged[job.name].facts["counts"]
        resumed = job in self._resumed
        return FileReport(job.file, self._folder / job.name, **counts, resumed=resumed)

    def cluster_columns(self) -> dict[str, AnyArray]:
        """A column that only some files have, as with `auto`, is blank for the others."""
        tables = [
            {"file": [str(file)] * len(facts["table"]["cluster"])} | facts["table"]
            for file, facts in self._finished()
        ]
        columns = {"file": np.empty(0, object)}
        for name in dict.fromkeys(name for table in tables for name in table):
            is_text = any(isinstance(x, str) for table in tables for x in table.get(name, [])[:1])
            blank = ["" if is_text else np.nan]
            parts = (table.get(name) or blank * len(table["file"]) for table in tables)
            columns[name] = np.array([*chain(*parts)], object if is_text else None)
        return columns

    def cluster_shapes(self) -> Iterator[Shapes]:
        """Consecutive files with the same CRS make one part."""
        columns, start = self.cluster_columns(), 0
        texts = (facts["shapes"] for _, facts in self._finished())
        for crs, group in groupby(texts, lambda text: text["crs"]):
            rows = [row for text in group for row in text["rows"]]
            own = {name: each[start : start + len(rows)] for name, each in columns.items()}
            yield Shapes.from_text(own, crs, rows)
            start += len(rows)

    def _finished(self) -> Iterator[tuple[Path, dict[str, Any]]]:
        for job in self.jobs:
            if job not in self._errors:
                yield job.file, self._manifest.unchanged[job.name].facts

    def write(
        self, path: Path, writer: Callable[[Path, T, Work], None], table: T, work: Work
    ) -> None:
        """The draft has the name of the file, so the writer's errors name the right one."""
        check_table_path(path)
        with failures_of("write", path):
            drafts = tempfile.TemporaryDirectory(prefix=engine.SCRATCH_PREFIX, dir=path.parent)
        with drafts:
            writer(draft := Path(drafts.name, path.name), table, Work(work.threads))
            with failures_of("write", path):
                self._manifest.publish(draft, self._name_of(path), "", "", {})

    def _plan(self, files: Sequence[Path], reserved: Sequence[str]) -> list[_FileJob]:
        """An input keeps the output name from an earlier run, and no other input gets that name."""
        settings, known = self._settings, self._manifest.unchanged
        earlier = {
            entry.source: stem
            for name, entry in known.items()
            if (stem := settings.stem_of(name)) and entry.source
        }
        taken = filter(None, map(settings.stem_of, [*reserved, *known]))
        sources = {file: self._name_of(file) for file in files}
        new = [file for file in files if sources[file] not in earlier]
        stems = dict(zip(new, output_stems(new, list(taken)), strict=True))
        fingerprint = settings.fingerprint()
        return [
            _FileJob(
                file,
                settings.output_name(stem := stems.get(file) or earlier[source]),
                tuple(settings.raster_names(stem)),
                source,
                " ".join([fingerprint, *self._stamps(file)]),
            )
            for file, source in sources.items()
        ]

    def _stamps(self, file: Path) -> list[str]:
        """The stamps of the file and of its label files, except those that this batch wrote."""
        own, places = self._manifest.unchanged, kitti.label_paths(file)
        return [stamp(file), *("" if self._name_of(p) in own else stamp(p) for p in places)]

    def _name_of(self, path: Path) -> str:
        return str(relative_path(path, self._home))

    def _is_finished(self, job: _FileJob) -> bool:
        known = self._manifest.unchanged
        if not all(
            name in known and known[name].fingerprint == job.fingerprint for name in job.names
        ):
            return False
        return self._settings.kept_facts <= known[job.name].facts.keys()

    def _check_outputs(self, job: _FileJob) -> None:
        for name in job.names:
            self._check_free(name)

    def _check_free(self, name: str) -> None:
        path, entry = self._folder / name, self._manifest.unchanged.get(name)
        if sweep := self._sweeps.get(os.path.realpath(path)):
            kitti.protect_truth(path, [sweep])
        if not os.path.lexists(path) or (entry and entry.stamp == stamp(path)):
            return
        shown = os.path.normpath(path)
        if os.path.realpath(path) in self._inputs:
            raise WorkbenchError(f"{shown} is an input; choose another folder for the outputs")
        if path.is_dir():
            raise WorkbenchError(f"{shown} is a folder that no batch wrote; remove it")
        if not self._force:
            raise WorkbenchError(
                f"{shown} exists and is not an unchanged batch output; add --force to replace it"
            )

    def _publish(self, job: _FileJob, outcome: Processed | str) -> None:
        if isinstance(outcome, str):
            raise WorkbenchError(outcome)
        self._check_outputs(job)
        for draft, name in zip(outcome.drafts, job.names, strict=True):
            facts = outcome.facts if name == job.name else {}
            with failures_of("write", self._folder / name):
                self._manifest.publish(draft, name, job.source, job.fingerprint, facts)
                if name != job.name:
                    remove_sidecars(self._folder / name)
        shutil.rmtree(draft.parent, ignore_errors=True)

    def _attempt(self, job: _FileJob, action: Callable[[], None]) -> None:
        try:
            action()
        except WorkbenchError as error:
            self._errors[job] = str(error)


def _bundles(jobs: Sequence[_FileJob]) -> list[list[_FileJob]]:
    """Groups small files into one task, since the overhead of a task is large beside one sweep."""
    most = min(_MAX_FILES_PER_TASK, 1 + len(jobs) // _MIN_TASKS)
    bundles: list[list[_FileJob]] = []
    room = 0
    for job in jobs:
        size = job.file.stat().st_size if os.access(job.file, os.F_OK) else 0
        if not bundles or size > room or len(bundles[-1]) == most:
            bundles.append([])
            room = _BYTES_PER_TASK
        bundles[-1].append(job)
        room -= size
    return bundles
