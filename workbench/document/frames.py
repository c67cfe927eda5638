"""One frame of the open recording: its document, its clusters and the trails of its tracks."""

from typing import NamedTuple

import numpy as np

from workbench import formats
from workbench.analysis.table import ClusterTable
from workbench.core.arrays import Bytes, Floats
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import LEFT_OUT
from workbench.core.setup.model import ScanKind
from workbench.core.units import conversion
from workbench.core.work import Work
from workbench.document.document import Document, Edits, SourceFile, ready_to_show
from workbench.document.tracks import TrackEdits
from workbench.formats.streaming import streamed_count
from workbench.pipeline.result import Result
from workbench.segmentation.colors import rgba
from workbench.segmentation.corrections import carried_over
from workbench.segmentation.model import LABEL, SWATCH, TRACK, Segmentation
from workbench.sequences.corrections import NO_TRACK, renumbered, with_entries
from workbench.sequences.folders import FolderSequence
from workbench.sequences.sequence import CloudSequence
from workbench.sequences.tracking.model import track_swatches

_MOST_IN_A_SWEEP = 3_000_000
_REACH, _UPRIGHT = 48, 0.5
"""In metres: how far sweeps are compared, in cells of one, and the least height of a thing."""
_LEAST_OVERLAP = 0.3
"""Successive sweeps share over a half, and those of different streets a fifth."""
_TRAIL_SECONDS, _TRAIL_CORNERS = 3.0, 10
_SENSOR_TRAIL = (200, 205, 215, 255)


class FrameDocument(Document):
    def __init__(self, sequence: CloudSequence, number: int, cloud: PointCloud) -> None:
        # A recording is too large to hash. Its projects recognise it by its frames.
        files = [SourceFile(sequence.path.absolute(), "")] if sequence.path.parts else []
        super().__init__(cloud, files, sequence.options)
        self.sequence, self.number = sequence, number

    @property
    def stem(self) -> str:
        return f"{super().stem}_{self.sequence.name(self.number)}"

    def kept_work(self, tracks: TrackEdits) -> Edits | None:
        """What the user did to this frame before the settings changed, for a run to carry over."""
        clusters = tracks.run.inherited(self.number)
        if clusters is None or len(clusters.ids) != len(self.cloud):
            return None
        numbers = clusters.columns[TRACK]
        if (numbers == NO_TRACK).all() and clusters.locked_rows is None:
            return None
        clusters = clusters.with_column(LABEL, numbers.astype(np.int32))
        clusters = with_entries(clusters, tracks.entries)
        clusters = clusters.with_column(SWATCH, track_swatches(numbers))
        return Edits(Result(self.cloud, clusters), tracks.run.recipe)


def frame_of_a_drive(folder: FolderSequence, work: Work) -> FrameDocument | None:
    """The frame to open, unless the files are tiles, exports, or sweeps of different places."""
    has_poses = folder.pose(0) is not None
    if not has_poses and streamed_count(folder.files[0]) > _MOST_IN_A_SWEEP:
        return None
    try:
        number, cloud = folder.typical_frame(work)
        if not has_poses:
            if cloud.setup.kind is not ScanKind.SWEEP or formats.stored_result(cloud):
                return None
            following = folder.read(min(number + 1, len(folder) - 1), work)
            if _overlap(cloud, following.with_known_setup(cloud.setup)) < _LEAST_OVERLAP:
                return None
    except WorkbenchError:
        return None  # As separate scans, the files ask what is missing, or can be passed over.
    return FrameDocument(folder, number, cloud)


def _overlap(*sweeps: PointCloud) -> float:
    """The share of upright things in plan that two sweeps have in common, after the best shift."""
    plans, side = [], 3 * _REACH
    for sweep in sweeps:
        places = sweep.levelled * conversion(sweep.setup.unit, "m")
        places = places[(np.abs(places - np.nanmedian(places[::50], axis=0)) < _REACH).all(axis=1)]
        x, y = np.floor(places[:, :2]).astype(np.int64).T % side
        low, high = np.full(side**2, np.inf), np.full(side**2, -np.inf)
        np.minimum.at(low, x * side + y, places[:, 2])
        np.maximum.at(high, x * side + y, places[:, 2])
        plans.append((high - low > _UPRIGHT).reshape(side, side))
    first, second = np.fft.rfft2(plans)
    return float(np.fft.irfft2(first * second.conj()).max() / max(*map(np.sum, plans), 1))


class ShownFrame(NamedTuple):
    document: FrameDocument
    tracks: TrackEdits
    result: Result
    """It has a `TRACK` column, unless tracking had not reached the frame."""
    table: ClusterTable | None


def frame_to_show(
    document: FrameDocument, tracks: TrackEdits, needs_table: bool, work: Work
) -> ShownFrame:
    if document.number < tracks.run.done:
        result = tracks.result(document.number, document.cloud)
    elif not document.cloud.valid_count:
        result = Result(
            document.cloud, Segmentation(np.full(len(document.cloud), LEFT_OUT, np.int32))
        )
    else:
        result = document.pipeline.result(tracks.run.recipe, work)
        if kept := document.kept_work(tracks):
            result = result.with_clusters(carried_over(kept.base.segmentation, result.segmentation))
    ready_to_show(result, work)
    return ShownFrame(document, tracks, result, result.make_table(work) if needs_table else None)


def trails(tracks: TrackEdits, number: int, wanted: list[int]) -> tuple[Floats, Bytes]:
    """The latest paths of these tracks and of the sensor, as segments that fade with age.

    They are paths over the ground, in the coordinates of frame `number`.
    """
    run = tracks.run
    times = run.sequence.times
    first = int(times.searchsorted(times[number] - _TRAIL_SECONDS))
    # The corners stay on the same frames, or a trail would shake while the recording plays.
    stride = max(1, round(_TRAIL_SECONDS / _TRAIL_CORNERS * len(times) / (times[-1] or 1)))
    frames = [*range(first + -first % stride, number, stride)[-2 * _TRAIL_CORNERS :], number]
    from_world, column = np.linalg.inv(run.places(number).pose), np.array(wanted, np.int64)[:, None]
    paths = np.full((len(wanted) + 1, len(frames), 3), np.nan)
    for step, frame in enumerate(frames):
        found, centers, pose, _ = run.places(frame)
        rows, clusters = np.nonzero(column == renumbered(found, frame, tracks.corrections))
        move = from_world @ pose
        paths[rows, step] = centers[clusters] @ move[:3, :3].T + move[:3, 3]
        paths[-1, step] = move[:3, 3]
    # A segment joins each sighting to the one before, also across a gap.
    rows, steps = np.nonzero(np.isfinite(paths[..., 0]))
    places, is_joined = paths[rows, steps], rows[1:] == rows[:-1]
    is_joined &= (places[1:] != places[:-1]).any(axis=1)
    ids = np.arange(len(wanted), dtype=np.int32)
    palette = np.vstack(
        [rgba(track_swatches(column[:, 0]), ids, np.full(len(ids), 0.3)), _SENSOR_TRAIL]
    ).astype(np.uint8)
    colors = palette[rows[1:]]
    colors[:, 3] = 110 + 145 * steps[1:] // len(frames)
    return np.stack([places[:-1], places[1:]], axis=1)[is_joined], colors[is_joined]
