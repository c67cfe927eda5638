"""The tracks of the recording that is open: a run over all its frames, and the corrections."""

import threading
import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from workbench.core.arrays import Floats, Keys
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.work import Share, Work
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.result import Result
from workbench.segmentation.corrections import Annotation, Correction, Reassignment, Release
from workbench.segmentation.model import BOX, LABEL, SWATCH, TRACK, Segmentation
from workbench.sequences.boxes import Sighting, with_corrected_boxes
from workbench.sequences.corrections import (
    NO_TRACK,
    Entries,
    FrameEdit,
    TrackAnnotation,
    TrackCorrection,
    TrackNumbers,
    TrackRelease,
    corrected_frame,
    entries_after,
    only_corrected_tracks,
    origins,
    renumbered,
    with_entries,
)
from workbench.sequences.sequence import CloudSequence
from workbench.sequences.storage import (
    FrameFile,
    Places,
    StoredFrame,
    StoredResult,
    packed,
    places_in,
    unpacked,
)
from workbench.sequences.tracking.model import TrackedFrame, Tracking, track_swatches

_OVERLAP = 5
"""A run that was stopped repeats this many frames, from which the new tracker learns the motion."""
_CANCEL_CHECK_SECONDS = 0.02
_CACHED_PLACES = 32
_MOST_TRIES = 10
"""To find a frame with a track's box. A correction in a frame may have taken its box away."""


class TrackRun:
    """The frames that one recipe has given so far. Any thread may read them while more come."""

    def __init__(
        self,
        sequence: CloudSequence,
        file: FrameFile,
        recipe: Recipe,
        tracking: Tracking,
        earlier: "TrackEdits | None" = None,
        entries: Entries | None = None,
    ) -> None:
        """The user's work in `earlier` is carried over. A saved run has `entries` instead."""
        self.sequence, self.file, self.recipe, self.tracking = sequence, file, recipe, tracking
        self.earlier = earlier
        self.entries = earlier.entries if earlier else entries or {}
        self.keeps_work = earlier is not None or entries is not None
        self.numbers = TrackNumbers(self.entries)
        self.stored: list[range] = []
        """Each frame's place in the file."""
        self._boxed: dict[int, array[int]] = {}
        """By track, the frames in which it has a vehicle's box."""
        self._places = lru_cache(_CACHED_PLACES)(partial(_places, file))
        self._lock = threading.Lock()

    @property
    def done(self) -> int:
        """The number of frames that have been tracked."""
        return len(self.stored)

    @property
    def is_complete(self) -> bool:
        return self.done == len(self.sequence)

    def add(self, data: bytes) -> None:
        """Store the next frame, which `packed` has made."""
        number, places = self.done, places_in(data)
        self.stored.append(self.file.add(data))
        for track in places.tracks[places.have_boxes].tolist():
            self._boxed.setdefault(track, array("i")).append(number)

    def frames_with_box(self, track: int) -> Keys:
        return np.array(self._boxed.get(track, array("i")).tolist(), np.int64)

    def frame(self, number: int) -> StoredFrame:
        return unpacked(self.file.read(self.stored[number]))

    def places(self, number: int) -> Places:
        return self._places(self.stored[number])

    def inherited(self, number: int) -> Segmentation | None:
        """What the user has done to a frame in earlier runs, if anything."""
        if (earlier := self.earlier) is None:
            return None
        run = earlier.run
        base = run.frame(number).clusters if number < run.done else run.inherited(number)
        if base is None:
            return None
        return only_corrected_tracks(
            corrected_frame(base, number, earlier.corrections), self.entries
        )

    def finish(self, work: Work, gives_way: Callable[[], bool] = lambda: False) -> None:
        """Track the remaining frames, or wait for the thread that is doing so.

        Between frames it rests for as long as `gives_way` says so.
        """
        while not self._lock.acquire(timeout=_CANCEL_CHECK_SECONDS):
            work.report(self.done / len(self.sequence))
        try:
            if not self.is_complete:
                self._track(work, gives_way)
        finally:
            self._lock.release()

    def _track(self, work: Work, gives_way: Callable[[], bool]) -> None:
        from workbench.sequences.tracking.frames import track_frames  # It would slow the launch.

        first, to_world = max(self.done - _OVERLAP, 0), np.eye(4)
        count = len(self.sequence)
        rest = _LaterFrames(self.sequence, first) if first else self.sequence
        frames = track_frames(
            rest, self.recipe, self.tracking, Share(work, first, count, len(rest))
        )
        with closing(frames):  # type: ignore[type-var]
            for number, (_, _, pose, result) in enumerate(frames, first):
                clusters = result.segmentation.as_automatic()
                if number == self.done - 1:
                    last = self.frame(number)
                    self.numbers.resume(_fitting(last.clusters, result.cloud, number), clusters)
                    to_world = last.pose @ np.linalg.inv(pose)
                elif number == self.done:
                    earlier = self.inherited(number)
                    earlier = earlier and _fitting(earlier, result.cloud, number)
                    clusters = self.numbers.numbered(clusters, earlier).as_automatic()
                    self.add(packed(clusters, result, to_world @ pose))
                while gives_way():
                    work.check()
                    time.sleep(_CANCEL_CHECK_SECONDS)


@dataclass(frozen=True, eq=False)
class TrackEdits:
    """A run, and the corrections to its tracks."""

    run: TrackRun
    corrections: tuple[TrackCorrection, ...] = ()

    @classmethod
    def of(cls, sequence: CloudSequence, recipe: Recipe) -> "TrackEdits":
        return cls(TrackRun(sequence, FrameFile(), recipe, Tracking()))

    @property
    def are_by_hand(self) -> bool:
        return bool(self.corrections) or self.run.keeps_work

    @cached_property
    def entries(self) -> Entries:
        return entries_after(self.run.entries, self.corrections)

    def again(
        self,
        recipe: Recipe,
        tracking: Tracking | None = None,
        sequence: CloudSequence | None = None,
    ) -> "TrackEdits":
        """A new run that keeps the user's work. It starts with its `finish`."""
        run = self.run
        earlier = self if self.corrections or (run.done and run.keeps_work) else run.earlier
        return TrackEdits(
            TrackRun(sequence or run.sequence, run.file, recipe, tracking or run.tracking, earlier)
        )

    def adding(self, *corrections: TrackCorrection) -> "TrackEdits":
        return TrackEdits(self.run, self.corrections + corrections)

    def adding_in_frame(self, number: int, corrections: Sequence[Correction]) -> "TrackEdits":
        """Add one step's corrections to a frame's clusters. New clusters start new tracks."""
        clusters = corrected_frame(self.run.frame(number).clusters, number, self.corrections)
        tracks = dict(enumerate(clusters.columns[TRACK].tolist()))
        added: list[TrackCorrection] = []
        new: list[int] | None = None
        for correction in corrections:
            match correction:
                case Reassignment(rows, ids):
                    gainers = np.unique(ids[ids >= 0]).tolist()
                    new = [each for each in gainers if tracks.get(each, NO_TRACK) == NO_TRACK]
                    tracks |= {each: self.run.numbers.new() for each in new}
                    added.append(
                        FrameEdit(number, rows, ids, tuple(map(tracks.__getitem__, gainers)))
                    )
                case Annotation(chosen, column, text):
                    # A merge or a split of one frame must not rename a track in all the others.
                    named = [tracks[each] for each in chosen.tolist() if new is None or each in new]
                    added += [TrackAnnotation(tuple(named), column, text)] * bool(named)  # type: ignore[arg-type]
                case Release(chosen):
                    added.append(TrackRelease(tuple(tracks.get(n, n) for n in chosen.tolist())))
        return self.adding(*added)

    def tracked(self, number: int, cloud: PointCloud) -> TrackedFrame:
        """A frame that the run has reached, corrected. Its labels are in the order of size."""
        clusters, pose, up = self.run.frame(number)
        clusters = corrected_frame(_fitting(clusters, cloud, number), number, self.corrections)
        clusters, sighting = with_entries(clusters, self.entries), partial(self._sighting, number)
        clusters = with_corrected_boxes(clusters, cloud, up, self.entries, sighting)
        columns = {name: values for name, values in clusters.columns.items() if name != LABEL}
        clusters = replace(clusters, columns=columns | {SWATCH: track_swatches(columns[TRACK])})
        result = StoredResult(cloud, clusters, self.run.recipe, _up=up)
        return TrackedFrame(number, float(self.run.sequence.times[number]), pose, result)

    def result(self, number: int, cloud: PointCloud) -> Result:
        """As `tracked`, but labelled by track, as the window shows it."""
        result = self.tracked(number, cloud).result
        clusters = result.segmentation
        return result.with_clusters(
            clusters.with_column(LABEL, clusters.columns[TRACK].astype(np.int32))
        )

    def frames(self, work: Work) -> Iterator[TrackedFrame]:
        """All the corrected frames, in order. Any that have not been tracked are tracked first."""
        sequence, steps = self.run.sequence, 1 if self.run.is_complete else 2
        self.run.finish(Share(work, 0, steps))
        reading, setup = Share(work, steps - 1, steps), sequence.typical_frame(Work())[1].setup
        for number in range(len(sequence)):
            part = Share(reading, number, len(sequence))
            yield self.tracked(number, sequence.read(number, part).with_known_setup(setup))
            part.report(1)

    def _sighting(self, number: int, track: int) -> Sighting | None:
        """The track in the frame nearest to `number` in which it has a vehicle's box."""
        run, parts = self.run, []
        for origin in origins(track, self.corrections):
            frames = run.frames_with_box(origin)
            tracks = renumbered(np.full(len(frames), origin), frames, self.corrections)
            parts.append(frames[(tracks == track) & (frames != number)])
        frames, times = np.unique(np.concatenate(parts)), run.sequence.times
        for frame in frames[abs(frames - number).argsort(kind="stable")[:_MOST_TRIES]].tolist():
            clusters, pose, _ = run.frame(frame)
            clusters = corrected_frame(clusters, frame, self.corrections)
            is_whole = np.isfinite(clusters.columns[BOX[0]])
            for cluster in np.flatnonzero((clusters.columns[TRACK] == track) & is_whole):
                move = np.linalg.inv(run.places(number).pose) @ pose
                return Sighting(clusters, int(cluster), move, float(times[number] - times[frame]))
        return None


class _LaterFrames(CloudSequence):
    def __init__(self, whole: CloudSequence, first: int) -> None:
        self._whole, self._first = whole, first
        self.path, self.times = whole.path, whole.times[first:] - whole.times[first]

    def read(self, index: int, work: Work) -> PointCloud:
        return self._whole.read(self._first + index, work)

    def name(self, index: int) -> str:
        return self._whole.name(self._first + index)

    def pose(self, index: int) -> Floats | None:
        return self._whole.pose(self._first + index)


def _places(file: FrameFile, place: range) -> Places:
    return places_in(file.read(place))


def _fitting(clusters: Segmentation, cloud: PointCloud, number: int) -> Segmentation:
    if len(clusters.ids) != len(cloud):
        raise WorkbenchError(
            f"Frame {number + 1:,} has changed: its tracks are for {len(clusters.ids):,} points, "
            f"but it has {len(cloud):,}"
        )
    return clusters
