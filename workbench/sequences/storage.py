"""Keeps tracked frames compactly in a temporary file, so that memory does not grow with them."""

import io
import tempfile
import threading
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench.analysis.crowns import cluster_tops
from workbench.analysis.table import ClusterTable
from workbench.core.arrays import AnyArray, Floats, Keys, Mask
from workbench.core.cloud import HEIGHT
from workbench.core.errors import WorkbenchError
from workbench.core.labels import LEFT_OUT
from workbench.core.setup.model import Vector, as_vector
from workbench.core.work import Work
from workbench.formats.common.files import failures_of, library_errors
from workbench.pipeline.result import Result
from workbench.segmentation.model import BOX, LABEL, SWATCH, TRACK, Segmentation
from workbench.segmentation.ranking import cluster_means

_DAMAGED = "a stored frame is damaged"


class StoredFrame(NamedTuple):
    clusters: Segmentation
    """They have no per-point fields, which would take ten times the room of all else."""
    pose: Floats
    up: Vector


class Places(NamedTuple):
    """Where a frame's clusters are, by id. This is read without the ids of the points."""

    tracks: Keys
    centers: Floats
    pose: Floats
    have_boxes: Mask
    """Whether the tracker has given each a vehicle's box."""


@dataclass(frozen=True, eq=False, repr=False)
class StoredResult(Result):
    def make_table(self, work: Work) -> ClusterTable:
        """The tops are among the columns, so no heights need to be interpolated."""
        return ClusterTable.of(self.cloud, self.segmentation, self.up, work)


def packed(clusters: Segmentation, result: Result, pose: Floats) -> bytes:
    """A frame as a compressed `.npz` file. `clusters` are the result's, after any changes."""
    cloud, count = result.cloud, clusters.id_count
    columns = {n: clusters.column(n) for n in clusters.columns if n not in (LABEL, SWATCH)}
    heights = cloud.attributes.get(HEIGHT, result.fields.get(HEIGHT))
    if heights is not None:
        tops = cluster_tops(cloud.positions, np.asarray(heights, float), clusters.ids, count)
        columns["top_x"], columns["top_y"], _ = cloud.frame.to_source(tops[:, :3]).T
        columns["top_height"] = tops[:, 3]
    centers = cluster_means(cloud.positions, clusters.ids, count)
    if columns.keys() >= set(BOX):
        given = np.column_stack([columns[name] for name in BOX[:3]])
        centers = np.where(np.isnan(given), centers, given)
    plain = {n: v.astype(str) if v.dtype == object else v for n, v in columns.items()}
    arrays: dict[str, AnyArray] = {
        "ids": clusters.ids.astype(np.min_scalar_type(-count - 1)),
        "columns": np.rec.fromarrays(
            list(plain.values()), [(n, v.dtype) for n, v in plain.items()]
        ),
        "centers": centers,
        "pose": pose,
        "up": np.array(result.up),
    }
    if clusters.locked_rows is not None:
        arrays["locked_rows"] = clusters.locked_rows
    np.savez_compressed(file := io.BytesIO(), allow_pickle=False, **arrays)
    return file.getvalue()


def unpacked(data: bytes) -> StoredFrame:
    with library_errors(_DAMAGED), np.load(io.BytesIO(data)) as arrays:
        ids, table = arrays["ids"].astype(np.int32), arrays["columns"]
        if ids.ndim != 1 or ids.min(initial=0) < LEFT_OUT or ids.max(initial=-1) >= len(table):
            raise WorkbenchError(_DAMAGED)
        columns = {
            name: table[name].astype(object if table[name].dtype.kind == "U" else table[name].dtype)
            for name in table.dtype.names
        }
        clusters = Segmentation(ids, {}, columns, arrays.get("locked_rows"))
        return StoredFrame(clusters, arrays["pose"], as_vector(arrays["up"]))


def places_in(data: bytes) -> Places:
    with library_errors(_DAMAGED), np.load(io.BytesIO(data)) as arrays:
        table = arrays["columns"]
        yaws = table[BOX[-1]] if BOX[-1] in table.dtype.names else np.full(len(table), np.nan)
        return Places(table[TRACK].copy(), arrays["centers"], arrays["pose"], np.isfinite(yaws))


class FrameFile:
    """A temporary file that grows at its end. Any thread may use it."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.gettempdir())
        with failures_of("keep the tracks in the folder", self._folder):
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - It lasts as long as this object.
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()

    def add(self, data: bytes) -> range:
        """Returns the bytes' place in the file."""
        with self._lock, failures_of("keep the tracks in the folder", self._folder):
            start = self._file.seek(0, io.SEEK_END)
            self._file.write(data)
            self._file.flush()
        return range(start, start + len(data))

    def read(self, place: range) -> bytes:
        with self._lock:
            self._file.seek(place.start)
            return self._file.read(len(place))
