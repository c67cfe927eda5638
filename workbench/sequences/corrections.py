"""A user's corrections to the tracks of a recording, and how they last when it is tracked again."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Indices, Keys, Labels
from workbench.core.work import Work
from workbench.segmentation.colors import best_matches
from workbench.segmentation.corrections import (
    Annotation,
    Reassignment,
    Release,
    carried_over,
    corrected,
)
from workbench.segmentation.model import (
    AUTOMATIC,
    BOX,
    CLASS,
    LABEL,
    LOCK,
    NAME,
    SPEED,
    TRACK,
    Segmentation,
    padded,
)
from workbench.segmentation.ranking import sizes_and_first_rows
from workbench.sequences.tracking.model import VELOCITY

NO_TRACK = -1
YAW = BOX[-1]


class TrackAnnotation(NamedTuple):
    """Gives tracks a name or a class, in all their frames."""

    tracks: tuple[int, ...]
    column: Literal["name", "class"]
    text: str


class ClassRenaming(NamedTuple):
    """Gives each old class its new name in all frames. An empty one removes the class."""

    names: dict[str, str]


class Join(NamedTuple):
    """Makes the others part of a track. Where several are in one frame, their clusters merge."""

    track: int
    others: tuple[int, ...]


class Cut(NamedTuple):
    """Gives a track a new number from this frame on."""

    track: int
    frame: int
    new: int


class Flip(NamedTuple):
    """Turns the headings of tracks by 180 degrees, in all their frames."""

    tracks: tuple[int, ...]


class FrameEdit(NamedTuple):
    """A `Reassignment` in one frame."""

    frame: int
    rows: Indices
    ids: Labels
    tracks: tuple[int, ...]
    """The track of each cluster that gains points, in the order of their ids."""


class TrackRelease(NamedTuple):
    """Lets the next run change these tracks' clusters in all frames. None stands for all."""

    tracks: tuple[int, ...] | None
    """Noise and ground may be among them."""


TrackCorrection = TrackAnnotation | ClassRenaming | Join | Cut | Flip | FrameEdit | TrackRelease


class Entry(NamedTuple):
    """What a user has entered for a track. Any track with one keeps its number in new runs."""

    name: str = ""
    class_name: str | None = None
    """None leaves the suggested class."""
    is_flipped: bool = False


Entries = Mapping[int, Entry]


def entries_after(before: Entries, corrections: Iterable[TrackCorrection]) -> Entries:
    entries = dict(before)

    def change(tracks: Iterable[int], **values: object) -> None:
        for track in tracks:
            entries[track] = entries.get(track, Entry())._replace(**values)  # type: ignore[arg-type]

    for correction in corrections:
        match correction:
            case TrackAnnotation(tracks, column, text):
                change(tracks, **{"name" if column == NAME else "class_name": text})
            case ClassRenaming(names):
                for track, entry in list(entries.items()):
                    if entry.class_name in names:
                        change([track], class_name=names[entry.class_name])
            case Join(track, others):
                parts = [entries.pop(each, Entry()) for each in (track, *others)]
                entries[track] = Entry(
                    next((each.name for each in parts if each.name), ""),
                    next((each.class_name for each in parts if each.class_name is not None), None),
                    any(each.is_flipped for each in parts),
                )
            case Cut(track, _, new):
                entries[new] = entries.setdefault(track, Entry())._replace(name="")
            case Flip(tracks):
                change(tracks, is_flipped=True)
            case FrameEdit(tracks=tracks):
                change(tracks)
    return entries


def renumbered(tracks: Keys, frames: int | Keys, corrections: Iterable[TrackCorrection]) -> Keys:
    """These tracks' numbers after the joins and cuts, in one frame or each in its own."""
    for correction in corrections:
        if isinstance(correction, Join):
            tracks = np.where(np.isin(tracks, correction.others), correction.track, tracks)
        elif isinstance(correction, Cut):
            is_cut = (tracks == correction.track) & (frames >= correction.frame)
            tracks = np.where(is_cut, correction.new, tracks)
    return tracks


def origins(track: int, corrections: Sequence[TrackCorrection]) -> set[int]:
    """The tracks of the run that joins and cuts may have made part of this one."""
    found = {track}
    for correction in reversed(corrections):
        if isinstance(correction, Join) and correction.track in found:
            found.update(correction.others)
        elif isinstance(correction, Cut) and correction.new in found:
            found.add(correction.track)
    return found


def corrected_frame(
    clusters: Segmentation, frame: int, corrections: Iterable[TrackCorrection]
) -> Segmentation:
    """Apply all but the names and classes, which `with_entries` adds. Clusters keep their ids."""
    for correction in corrections:
        tracks = clusters.columns[TRACK]
        match correction:
            case Cut() | Join():
                tracks = renumbered(tracks, frame, [correction])
                clusters = clusters.with_column(TRACK, tracks)
                if len(parts := np.flatnonzero(tracks == correction.track)) > 1:
                    sizes = sizes_and_first_rows(clusters.ids)[0][parts]
                    rows = np.flatnonzero(clusters.rows_of(np.delete(parts, sizes.argmax())))
                    largest = parts[[sizes.argmax()]].astype(np.int32)
                    clusters = _moved(
                        clusters, Reassignment(rows.astype(np.int32), largest), [correction.track]
                    )
            case Flip(flipped):
                clusters = _turned(clusters, np.isin(tracks, flipped))
            case FrameEdit(number, rows, ids, gainers) if number == frame:
                clusters = _moved(clusters, Reassignment(rows, ids), gainers)
            case ClassRenaming(names) if CLASS in clusters.columns:
                classes = [names.get(each, each) for each in clusters.columns[CLASS]]
                clusters = clusters.with_column(CLASS, np.array(classes, object))
            case TrackRelease(released) if LOCK in clusters.columns:
                all_tracks = np.append(tracks, groups := np.arange(-3, 0))
                ids = np.append(np.arange(len(tracks)), groups).astype(np.int32)
                ids = ids if released is None else ids[np.isin(all_tracks, released)]
                clusters = corrected(clusters, [Release(ids)], Work())
    return clusters


def with_entries(clusters: Segmentation, entries: Entries) -> Segmentation:
    texts = []
    for cluster, track in enumerate(clusters.columns[TRACK].tolist()):
        if entry := entries.get(track):
            texts.append(Annotation(np.array([cluster], np.int32), NAME, entry.name))
            if entry.class_name is not None:
                texts.append(texts[-1]._replace(column=CLASS, text=entry.class_name))
    return corrected(clusters, texts, Work()) if texts else clusters


def _moved(before: Segmentation, move: Reassignment, gainers: Sequence[int]) -> Segmentation:
    """A cluster keeps its motion and its heading, and its whole box unless it loses points."""
    after = corrected(before, [move], Work())
    columns, count = dict(after.columns), after.id_count
    losers = before.ids[move.rows][before.ids[move.rows] != after.ids[move.rows]]
    for name in before.columns.keys() & {SPEED, *VELOCITY, *BOX}:
        columns[name] = padded(before.columns[name], count)
        if name in BOX and name != YAW:
            columns[name][losers[losers >= 0]] = np.nan
    columns[TRACK][np.unique(move.ids[move.ids >= 0])] = gainers
    return _without_empty_tracks(replace(after, columns=columns))


def _without_empty_tracks(clusters: Segmentation) -> Segmentation:
    sizes = padded(sizes_and_first_rows(clusters.ids)[0], clusters.id_count)
    return clusters.with_column(TRACK, np.where(sizes > 0, clusters.columns[TRACK], NO_TRACK))


def _turned(clusters: Segmentation, is_turned: AnyArray) -> Segmentation:
    if YAW not in clusters.columns or not is_turned.any():
        return clusters
    yaws = clusters.columns[YAW]
    return clusters.with_column(YAW, np.where(is_turned, yaws % 360 - 180, yaws))


def only_corrected_tracks(clusters: Segmentation, entries: Entries) -> Segmentation:
    """A frame as a new run inherits it: only the tracks with entries keep their numbers."""
    tracks = clusters.columns[TRACK]
    return clusters.with_column(TRACK, np.where(np.isin(tracks, list(entries)), tracks, NO_TRACK))


class TrackNumbers:
    """Numbers a run's tracks, so that those that were corrected keep their numbers.

    While nothing has been corrected, the numbers are the tracker's own. Any thread may ask for a
    new one.
    """

    def __init__(self, entries: Entries, count: int = 0) -> None:
        self.count = count
        """All the numbers that have been given are below this."""
        self._entries = entries
        self._reserved = sorted(entries)
        self._first = 0
        self._inherited: dict[int, int] = {}
        """By the tracker's number, the earlier number that a track continues."""
        self._is_turned: dict[int, bool] = {}
        self._lock = threading.Lock()

    def new(self) -> int:
        """A number that no frame has, not even one that is still to be tracked."""
        with self._lock:
            number = max(self.count, max(self._reserved, default=-1) + 1)
            self._reserved.append(number)
            self.count = number + 1
        return number

    def resume(self, stored: Segmentation, again: Segmentation) -> None:
        """Go on with a new tracker, which has found the last stored frame `again`."""
        new, old, _ = best_matches(again.ids, stored.ids)
        pairs = again.columns[TRACK][new].tolist(), stored.columns[TRACK][old].tolist()
        self._first, self._is_turned = self.count, {}
        self._inherited = dict(zip(*pairs, strict=True))

    def numbered(self, new: Segmentation, earlier: Segmentation | None) -> Segmentation:
        """Number the tracker's next frame. `earlier` comes from `only_corrected_tracks`."""
        found = new.column(TRACK).astype(np.int64)
        clusters, kept = _carried_over(earlier, new)
        taken = set(kept.tolist())
        tracks = padded(self._unreserved(found), len(kept))
        for cluster, track in enumerate(found.tolist()):
            number = int(kept[cluster])
            if number != NO_TRACK and self._inherited.get(track) != number:
                others = {t: n for t, n in self._inherited.items() if n != number}
                self._inherited = others | {track: number}
            elif (number := self._inherited.get(track, NO_TRACK)) not in (NO_TRACK, *taken):
                tracks[cluster] = number
        clusters = clusters.with_column(TRACK, np.where(kept == NO_TRACK, tracks, kept))
        return self._with_headings(_without_empty_tracks(clusters), found, earlier)

    def _unreserved(self, found: Keys) -> Keys:
        """The tracker's track n gets the nth number that is not reserved."""
        with self._lock:
            reserved = np.array([each for each in self._reserved if each >= self._first], np.int64)
            numbers = found + self._first
            numbers += (reserved - np.arange(len(reserved))).searchsorted(numbers, "right")
            self.count = max(self.count, int(numbers.max(initial=-1)) + 1)
        return numbers

    def _with_headings(
        self, clusters: Segmentation, found: Keys, earlier: Segmentation | None
    ) -> Segmentation:
        """A track that was flipped points the way that it did, whatever the tracker now says."""
        if YAW not in clusters.columns:
            return clusters
        yaws, is_turned = {}, np.zeros(clusters.id_count, np.bool_)
        if earlier is not None and YAW in earlier.columns:
            yaws = dict(zip(earlier.columns[TRACK].tolist(), earlier.columns[YAW], strict=True))
        for cluster, track in enumerate(found.tolist()):
            number = int(clusters.columns[TRACK][cluster])
            if self._entries.get(number, Entry()).is_flipped:
                agreement = np.cos(
                    np.radians(clusters.columns[YAW][cluster] - yaws.get(number, np.nan))
                )
                if np.isfinite(agreement):
                    self._is_turned[track] = bool(agreement < 0)
                is_turned[cluster] = self._is_turned.get(track, False)
        return _turned(clusters, is_turned)


def _carried_over(earlier: Segmentation | None, new: Segmentation) -> tuple[Segmentation, Keys]:
    """Keep corrected tracks as a scan keeps named clusters. Also gives each id's earlier track."""
    if earlier is not None:
        tracks = earlier.columns[TRACK]
        marks = {AUTOMATIC[NAME]: tracks == NO_TRACK, LABEL: tracks.astype(np.int32)}
        clusters = carried_over(replace(earlier, columns={**earlier.columns, **marks}), new)
        if clusters is not new:
            labels = clusters.columns[LABEL].astype(np.int64)
            return clusters, np.where(np.isin(labels, tracks), labels, NO_TRACK)
    return new, np.full(new.id_count, NO_TRACK)
