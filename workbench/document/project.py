"""Project files. Each is a zip of `project.json` and arrays, and refers to its scan by path."""

import json
import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from workbench import formats
from workbench.core.arrays import AnyArray, Indices
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import LEFT_OUT
from workbench.core.work import Work
from workbench.document.document import (
    Document,
    Edits,
    SourceFile,
    State,
    fingerprinted,
    with_fields_spilled,
)
from workbench.formats.common.files import failures_of, library_errors, relative_path
from workbench.pipeline.recipe_file import recipe_from, table_of
from workbench.pipeline.result import Result
from workbench.segmentation.colors import CLUSTER_COLORS
from workbench.segmentation.corrections import (
    Annotation,
    Correction,
    Reassignment,
    Release,
    Renumbering,
)
from workbench.segmentation.model import (
    AUTOMATIC,
    BOOKKEEPING,
    CLASS,
    FREE,
    LABEL,
    LOCK,
    NAME,
    RELEASED,
    SWATCH,
    Segmentation,
    padded,
)

SUFFIX = ".pcw"
VERSION = 2
RECORDING = "recording"
"""The key that only a recording's project has."""
DAMAGED = "it is damaged, or it is not a project"

Classes = dict[str, Annotated[str, Field(pattern="^#[0-9a-f]{6}$")]]

_INDEX = "project.json"
_LARGEST_INDEX = 1 << 26


class SourceError(WorkbenchError):
    """A project's scan has moved or changed."""

    def __init__(self, text: str, exists: bool, is_folder: bool = False) -> None:
        super().__init__(text)
        self.exists, self.is_folder = exists, is_folder


class _Source(BaseModel):
    path: str
    """The path relative to the project's folder, with forward slashes."""
    sha256: str


class _Change(BaseModel):
    kind: Literal["Reassignment", "Annotation", "Release", "Renumbering"]
    clusters: list[int] = []
    column: Literal["name", "class"] = "name"
    text: str = ""


class _Index(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)

    version: int
    sources: list[_Source] = Field(min_length=1)
    read_options: dict[str, Any]
    points: int
    recipe: dict[str, Any]
    corrections: list[_Change]
    texts: dict[str, dict[int, str]]
    """The text columns. Each maps cluster ids to texts."""
    columns: list[str]
    """The names of the other columns, which are stored as arrays."""
    classes: Classes
    fields: list[str]
    up: tuple[float, float, float]
    camera: dict[str, Any]


class Project(NamedTuple):
    document: Document
    states: list[State]
    """The undo states: one for the uncorrected clusters, and one after each correction."""
    camera: Mapping[str, Any]
    classes: Mapping[str, str]


class Revision(NamedTuple):
    """Tells one save of a file from another."""

    modified: int
    size: int
    inode: int


def revision_of(path: Path) -> Revision | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return Revision(status.st_mtime_ns, status.st_size, status.st_ino)


def is_project(path: Path) -> bool:
    """Recognise a project by its suffix, or by its content if no format has that suffix."""
    if path.suffix.lower() == SUFFIX:
        return True
    is_scan = any(path.suffix.lower() in each.suffixes for each in formats.FORMATS)
    return not is_scan and bool(_scans_of(path, revision_of(path)))


def project_for(scans: Iterable[Path], folders: Iterable[Path]) -> Path | None:
    """Find the most recently saved project in these folders whose only source is such a scan."""
    paths = (path for folder in folders for path in folder.glob(f"*{SUFFIX}"))
    wanted = {(os.path.realpath(scan),) for scan in scans}
    found = [
        (revision, path)
        for path in paths
        if (revision := revision_of(path)) and _scans_of(path, revision) in wanted
    ]
    return max(found)[1] if found else None


@lru_cache(maxsize=10_000)
def _scans_of(path: Path, revision: Revision | None) -> tuple[str, ...]:
    """Return a project's scans, or none for any other file. `revision` keeps the cache valid."""
    with suppress(WorkbenchError, OSError), library_errors(DAMAGED):
        if path.is_file():
            with zipfile.ZipFile(path) as archive:
                if recording := read_table(archive).get(RECORDING):
                    sources = [recording["path"]]
                else:
                    sources = [each.path for each in _read_index(archive).sources]
            return tuple(os.path.realpath(path.resolve().parent / each) for each in sources)
    return ()


def save_project(
    path: Path,
    document: Document,
    edits: Edits,
    camera: Mapping[str, Any],
    classes: Mapping[str, str],
    work: Work,
) -> None:
    base = edits.base.segmentation
    columns = {name: values for name, values in base.columns.items() if name != SWATCH}
    texts = {name: columns.pop(name) for name in list(columns) if columns[name].dtype == object}
    arrays: dict[str, AnyArray] = {"ids": base.ids, "swatches": document.swatches(edits, base)}
    arrays |= {f"field_{n}": values for n, values in enumerate(base.fields.values())}
    arrays |= {f"column_{n}": values for n, values in enumerate(columns.values())}
    if base.locked_rows is not None:
        arrays["locked_rows"] = base.locked_rows
    changes = []
    for number, correction in enumerate(edits.corrections):
        parts = correction._asdict()
        if isinstance(correction, Reassignment):
            arrays |= {f"change_{number}_{name}": parts.pop(name) for name in ("rows", "ids")}
        plain = {name: np.asarray(value, object).tolist() for name, value in parts.items()}
        changes.append(_Change.model_validate({"kind": type(correction).__name__, **plain}))
    folder = path.resolve().parent
    index = _Index(
        version=VERSION,
        sources=[
            _Source(path=relative_path(each.path, folder).as_posix(), sha256=each.sha256)
            for each in document.files
        ],
        read_options=document.options.model_dump(exclude_defaults=True),
        points=len(document.cloud),
        recipe=table_of(edits.recipe),
        corrections=changes,
        texts={name: {n: str(t) for n, t in enumerate(each) if t} for name, each in texts.items()},
        columns=list(columns),
        classes=dict(classes),
        fields=list(base.fields),
        up=edits.base.up,
        camera=dict(camera),
    )
    with writing_project(path, index) as archive:
        for number, (name, values) in enumerate(arrays.items()):
            work.report(number / len(arrays))
            write_array(archive, name, values)


@contextmanager
def writing_project(path: Path, index: BaseModel) -> Iterator[zipfile.ZipFile]:
    with (
        formats.saving(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(_INDEX, json.dumps(index.model_dump(exclude_defaults=True), indent=1))
        yield archive


def write_array(archive: zipfile.ZipFile, name: str, values: AnyArray) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array(member, values, allow_pickle=False)


def load_project(
    path: Path, relocated: Sequence[Path], accept_changed: bool, work: Work
) -> Project:
    """`relocated` gives the scan's files where they are now, if they have moved."""
    with failures_of("open", path), library_errors(DAMAGED), zipfile.ZipFile(path) as archive:
        index = _read_index(archive)
        files = list(_sources(index, path.resolve().parent, relocated, accept_changed))
        cloud, options = _read_as_saved([each.path for each in files], index, work)
        if len(cloud) != index.points:
            raise WorkbenchError(
                f"its labels are for {index.points:,} points, but the scan has {len(cloud):,}"
            )
        cloud = with_fields_spilled(cloud, work)
        states = _states(archive, index, cloud)
    return Project(Document(cloud, files, options), states, index.camera, index.classes)


def read_with_clusters(path: Path, work: Work) -> PointCloud:
    """Read a project's scan with its corrected clusters, as if it were an export."""
    document, states, *_ = load_project(path, (), False, work)
    assert states[-1].edits is not None
    return formats.with_result(
        document.cloud, document.corrected(states[-1].edits, work).segmentation
    )


def _read_as_saved(
    paths: list[Path], index: _Index, work: Work
) -> tuple[PointCloud, formats.ReadOptions]:
    """Read the scan with the same rows that it had when the project was saved.

    A project from an earlier release has no answers to the readers' questions. It gets the
    answers that that release assumed.
    """

    def read(given: dict[str, Any]) -> tuple[PointCloud, formats.ReadOptions]:
        options = formats.ReadOptions(**given)
        return formats.read(paths, work, **dict(options)), options

    with suppress(WorkbenchError):
        if len((found := read(index.read_options))[0]) == index.points:
            return found
    given = {"totals": "keep", "commented_rows": "drop", "stray_text": "keep"} | index.read_options
    given["as_picture"] = "intrinsics" not in given
    try:
        return read(given)
    except formats.AmbiguousColumnsError as error:
        return read(given | {"columns": error.by_titles})


def read_table(archive: zipfile.ZipFile) -> dict[str, Any]:
    with archive.open(_INDEX) as member:
        table: dict[str, Any] = json.loads(member.read(_LARGEST_INDEX))
    if table["version"] > VERSION:
        raise WorkbenchError(
            f"it has format version {table['version']}, which needs a newer release of this program"
        )
    return table


def _read_index(archive: zipfile.ZipFile) -> _Index:
    if RECORDING in (table := read_table(archive)):
        raise WorkbenchError("it holds a recording, which wb.track and workbench track read")
    return _Index.model_validate(_from_version_1(table) if table["version"] == 1 else table)


def _from_version_1(table: dict[str, Any]) -> dict[str, Any]:
    """Migrate version 1, which had no classes and renumbered by size after each correction."""
    count = min(table["changes"], _LARGEST_INDEX // 100)
    changes = [{"kind": "Reassignment"}] * count + [{"kind": "Renumbering"}] * (count > 0)
    names = [{"kind": "Annotation", "clusters": [n], "text": t} for n, t in table["names"].items()]
    return table | {"corrections": changes + names, "texts": {}, "columns": [], "classes": {}}


def _sources(
    index: _Index, folder: Path, relocated: Sequence[Path], accept_changed: bool
) -> Iterator[SourceFile]:
    by_name = {path.name: path for path in relocated}
    for source in index.sources:
        path = Path(os.path.normpath(folder / source.path))
        path = by_name.get(path.name, path)
        if len(relocated) == len(index.sources) == 1:  # A single scan may have a new name too.
            path = relocated[0]
        if not path.is_file():
            raise SourceError(f"its scan is no longer at {path}", exists=False)
        file = fingerprinted(path)
        if file.sha256 != source.sha256 and not accept_changed:
            raise SourceError(
                f"{path.name} is not the same as when the project was saved", exists=True
            )
        yield file


def _states(archive: zipfile.ZipFile, index: _Index, cloud: PointCloud) -> list[State]:
    def array(name: str, *lengths: int) -> AnyArray:
        size = archive.getinfo(f"{name}.npy").file_size
        require(size <= 32 * len(cloud) + _LARGEST_INDEX, f"{name} is too large")
        with archive.open(f"{name}.npy") as member:
            values = np.lib.format.read_array(member, allow_pickle=False)
        fits = values.ndim == 1 and (not lengths or len(values) in lengths)
        require(fits, f"{name} has the wrong shape")
        return values

    def numbers(name: str, least: int, beyond: int, *lengths: int) -> Indices:
        return within(name, array(name, *lengths), least, beyond)

    columns: dict[str, AnyArray] = {SWATCH: numbers("swatches", -1, len(CLUSTER_COLORS))}
    count = len(columns[SWATCH])
    for number, name in enumerate(index.columns):
        columns[name] = _checked_column(name, padded(array(f"column_{number}"), count), count)
    for name, texts in index.texts.items():
        require(name not in BOOKKEEPING, f"{name} holds text")
        columns[name] = np.array([texts.get(n, "") for n in range(count)], object)
    clusters = Segmentation(
        numbers("ids", LEFT_OUT, count, len(cloud)),
        {name: array(f"field_{n}", len(cloud)) for n, name in enumerate(index.fields)},
        columns,
        array("locked_rows", len(cloud)) != 0 if "locked_rows.npy" in archive.namelist() else None,
    )
    if LABEL in columns:
        labels = columns[LABEL][clusters.ranking.ids]
        require((np.diff(labels, prepend=-1) > 0).all(), "a label is missing or used twice")
    require(abs(np.linalg.norm(index.up) - 1) < 1e-3, "up is not a unit vector")

    corrections: list[Correction] = []
    beyond = min(count + len(index.corrections) * len(cloud), 2**31)
    for number, change in enumerate(index.corrections):
        chosen = np.array(change.clusters, np.int64)
        if change.kind == "Reassignment":
            rows = numbers(f"change_{number}_rows", 0, len(cloud))
            ids = numbers(f"change_{number}_ids", LEFT_OUT, beyond, 1, len(rows))
            corrections.append(Reassignment(rows, ids))
            count = max(count, int(ids.max()) + 1)
        elif change.kind == "Annotation":
            annotated = within("a cluster", chosen, 0, count)
            corrections.append(Annotation(annotated, change.column, change.text))
        elif change.kind == "Release":
            corrections.append(Release(within("a cluster", chosen, LEFT_OUT, count)))
        else:
            corrections.append(Renumbering())
    recipe = recipe_from(index.recipe)
    base = Result(cloud, clusters, recipe, _up=index.up)
    return [
        State.of(Edits(base, recipe, tuple(corrections[:done])), "Correction")
        for done in range(len(corrections) + 1)
    ]


def _checked_column(name: str, values: AnyArray, count: int) -> AnyArray:
    require(name not in (SWATCH, NAME, CLASS) and len(values) == count, f"{name} does not fit")
    if name in AUTOMATIC.values():
        return values.astype(np.bool_)
    if name == LOCK:
        return within(name, values, FREE, RELEASED + 1).astype(np.uint8)
    return within(name, values, -1, 2**31) if name == LABEL else values


def within(name: str, values: AnyArray, least: int, beyond: int) -> Indices:
    fits = values.dtype.kind in "iu" and ((least <= values) & (values < beyond)).all()
    require(fits, f"{name} is out of range")
    return values.astype(np.int32, copy=False)


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise WorkbenchError(f"{DAMAGED} ({otherwise})")
