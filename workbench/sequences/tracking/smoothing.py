"""Finishes a frame once the frames after it are linked: fixed-lag smoothing.

It gives the velocities, joins the clusters that are one object, and numbers the tracks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Keys, Labels, Mask
from workbench.core.labels import NOISE
from workbench.core.work import Work
from workbench.pipeline.result import Result
from workbench.segmentation.model import CLASS, LABEL, REASON, SWATCH, Segmentation
from workbench.segmentation.ranking import renumbered
from workbench.sequences.tracking import street
from workbench.sequences.tracking.model import SPEED, TRACK, VELOCITY, track_swatches
from workbench.sequences.tracking.observation import Scene, hull_gaps
from workbench.sequences.tracking.street import Views
from workbench.sequences.tracking.tracker import CONFIRMED, NO_NUMBER, Links, Tracker
from workbench.stages.refine.objects.classify import ClassifyObjects
from workbench.stages.refine.objects.completion import box_columns, completed_boxes, seen_extents
from workbench.stages.refine.objects.rules import (
    CYCLIST,
    PERSON,
    VEHICLE,
    class_names,
    reasons,
)
from workbench.stages.refine.objects.sweep import SensorFrame
from workbench.stages.selection import Selection

WINDOW = 1.0
"""For how many seconds before and after a frame its motion is judged."""
_VELOCITY_WINDOW = 0.6
_STRAIGHTNESS = 0.7
_BOX_MARGIN, _ROOF_MARGIN = 0.3, 0.5


@dataclass(frozen=True, eq=False)
class LinkedFrame:
    """A frame that waits for later ones."""

    number: int
    time: float
    pose: Floats
    """From the `Scene`'s coordinates to the tracker's world."""
    result: Result
    selection: Selection
    ids: Labels
    sources: Keys
    """For each id, the cluster's label in `result`."""
    links: Links
    views: Views | None


class _Objects(NamedTuple):
    """A row per cluster."""

    tracks: Keys
    velocities: Floats
    leaders: Keys
    """The cluster that it is joined to, or itself."""


class Smoother:
    def __init__(self, tracker: Tracker, scene: Scene, stage: ClassifyObjects | None) -> None:
        self._tracker, self._scene, self._stage = tracker, scene, stage
        self._numbered = 0

    def finish(
        self, frame: LinkedFrame, around: Sequence[tuple[float, Links]], work: Work
    ) -> Result:
        """`around` has the times and links of the frames before and after, and of this one."""
        tracks, sizes = self._tracker.roots(frame.links.tracks), frame.links.sizes
        velocities = self._velocities(frame.time, around)[tracks]
        objects = _Objects(tracks, velocities, _largest_of_each(tracks, sizes))
        ids, columns = frame.ids, dict[str, AnyArray]()
        if frame.views:
            ids, columns = self._describe(frame, frame.views, objects, work)
        else:
            self._join_moving(frame.links, objects)
        leaders = _flattened(objects.leaders)
        kept, new_ids = np.unique(leaders, return_inverse=True)
        is_changed = np.bincount(frame.sources)[frame.sources] > 1
        is_changed |= np.bincount(leaders, minlength=len(leaders)) > 1
        own = {n: v[frame.sources] for n, v in frame.result.columns.items() if n != LABEL}
        for values in own.values():
            if values.dtype.kind == "f":
                values[is_changed] = np.nan
        velocities = velocities @ np.linalg.inv(frame.pose @ self._scene.to_metric)[:3, :3].T + 0.0
        numbers = self._numbers(tracks, leaders, sizes)
        columns = own | columns | {TRACK: numbers, SWATCH: track_swatches(numbers)}
        columns[SPEED] = np.linalg.norm(velocities, axis=1)
        columns |= dict(zip(VELOCITY, velocities.T, strict=True))
        ids = renumbered(ids, new_ids.astype(np.int32), work)
        clusters = Segmentation(ids, frame.result.fields, {n: v[kept] for n, v in columns.items()})
        return frame.result.with_clusters(clusters.as_automatic())

    def _velocities(self, time: float, around: Sequence[tuple[float, Links]]) -> Floats:
        """For every track. It is zero unless the object is seen to move, and in one direction."""
        near = [(when, links) for when, links in around if abs(when - time) <= 2 * WINDOW]
        lags = np.repeat([when - time for when, _ in near], [len(e.tracks) for _, e in near])
        links = Links(*street.stacked(each for _, each in near))
        tracks, count = self._tracker.roots(links.tracks), len(self._tracker.tracks)
        # A shift counts by how near the frame's time is to the interval that it spans.
        apart = np.maximum(-lags, lags - links.durations).clip(min=0)
        weights = (1 - apart / _VELOCITY_WINDOW).clip(min=0) * links.weights * links.sizes**0.25

        def sums(values: AnyArray) -> Floats:
            return np.asarray(np.bincount(tracks, values, count), np.float64)

        shifts = np.column_stack([sums(weights * each) for each in links.shifts.T])
        path = sums(weights * np.sqrt(np.vecdot(links.shifts, links.shifts)))
        velocities = shifts / sums(weights * links.durations).clip(min=1e-9)[:, None]
        is_moving = (
            (sums(links.have_moved & (apart < WINDOW) & (links.durations > 0)) >= CONFIRMED - 1)
            & (np.linalg.norm(shifts, axis=1) > _STRAIGHTNESS * path)
            & (np.linalg.norm(velocities, axis=1) * WINDOW > 0.7 * self._scene.cell)
        )
        return np.asarray(velocities * is_moving[:, None])

    def _pairs_moving_together(self, objects: _Objects, sizes: Keys) -> tuple[Keys, Keys]:
        """The smaller and the larger cluster of each pair."""
        speeds = np.linalg.norm(objects.velocities, axis=1)
        rows = np.flatnonzero(speeds)
        rows = rows[np.argsort(sizes[rows], kind="stable")]
        small, large = (rows[each] for each in np.triu_indices(len(rows), 1))
        are_alike = _are_alike(
            objects.velocities[small], objects.velocities[large], self._scene.cell
        )
        return small[are_alike], large[are_alike]

    def _join_moving(self, links: Links, objects: _Objects) -> None:
        """Without classes, only a small piece counts as a fragment. Two people may walk abreast."""
        small, large = self._pairs_moving_together(objects, links.sizes)
        is_part = 3 * links.sizes[small] <= links.sizes[large]
        is_part &= hull_gaps(links.hulls[small], links.hulls[large]) < self._scene.cell
        objects.leaders[small[is_part]] = large[is_part]

    def _describe(
        self, frame: LinkedFrame, views: Views, objects: _Objects, work: Work
    ) -> tuple[Labels, dict[str, AnyArray]]:
        """Gather each vehicle's fragments and noise points. Return the ids, and the columns."""
        tracks, leaders, velocities = self._tracker.tracks, objects.leaders, objects.velocities
        evidence, sizes = tracks["evidence"][objects.tracks], frame.links.sizes
        speeds, seen = np.linalg.norm(velocities, axis=1), views.seen
        classes = street.classes_of(evidence, speeds)
        own = np.arange(len(leaders))
        cars = np.flatnonzero((classes == VEHICLE) & (leaders == own))
        cars = cars[np.argsort(-sizes[cars], kind="stable")]
        rows, turn = objects.tracks[cars], sensor_heading(frame.pose)
        history = tracks["heading"][rows], tracks["moves"][rows] >= 2 * CONFIRMED
        headings = street.headings_of(
            evidence[cars], views.yaws[cars] + turn, velocities[cars], *history
        )
        tracks["heading"][rows] = np.exp(1j * headings)

        def boxes_of(views: Views) -> Floats:
            seen = views.seen.take(cars)
            low, high = seen_extents(seen, headings - turn)
            shown = np.column_stack([high - low, seen.tops])
            usual = street.sizes_of(evidence[cars])
            return completed_boxes(seen, headings - turn, np.maximum(usual, shown))

        boxes, ids, sensor = boxes_of(views), frame.ids, SensorFrame.of(frame.selection)
        is_changed = np.zeros(len(own), np.bool_)
        if len(cars):
            inside = street.in_boxes(seen.outlines, boxes, _BOX_MARGIN).all(axis=1)
            inside &= seen.tops[:, None] < boxes[:, 5] + _ROOF_MARGIN
            order = np.argsort(np.argsort(-sizes, kind="stable"))
            inside &= order[:, None] > order[cars]
            is_alike = _are_alike(velocities[:, None], velocities[cars], self._scene.cell)
            is_brief = tracks["hits"][objects.tracks] < 2 * CONFIRMED
            inside &= is_brief[:, None] | is_alike & ~np.isin(classes, (PERSON, CYCLIST))[:, None]
            parts = np.flatnonzero(inside.any(axis=1) & (leaders == own))
            leaders[parts] = cars[inside[parts].argmax(axis=1)]

            noise = np.flatnonzero(ids == NOISE)
            places = (sensor.cloud.levelled[noise] - sensor.origin) * sensor.metres
            inside = street.in_boxes(places[:, :2], boxes, _BOX_MARGIN / 2)
            inside &= abs(places[:, 2:] - boxes[:, 2]) < (boxes[:, 5] + _ROOF_MARGIN) / 2
            is_taken, ids = inside.any(axis=1), ids.copy()
            ids[noise[is_taken]] = cars[inside[is_taken].argmax(axis=1)]
            is_changed[ids[noise[is_taken]]] = True
        leaders = _flattened(leaders)
        is_changed[leaders[leaders != own]] = True
        is_changed &= leaders == own
        ids = renumbered(ids, leaders.astype(np.int32), work)
        views = views.renewed(frame.selection, ids, is_changed, work)
        columns = {CLASS: class_names(classes), REASON: reasons(views.seen, classes)}
        if self._stage and self._stage.complete_boxes:
            given = np.full((len(own), 7), np.nan)
            given[cars] = boxes_of(views)
            columns |= box_columns(given, sensor)
        return ids, columns

    def _numbers(self, tracks: Keys, leaders: Keys, sizes: Keys) -> Keys:
        """Each leader's number. Its fragments' tracks keep it too, in case they outlast it."""
        table = self._tracker.tracks
        numbers, own = np.full(len(tracks), NO_NUMBER), np.arange(len(tracks))
        known = np.flatnonzero(table["number"][tracks] != NO_NUMBER)
        claims = known[
            np.argsort(
                -table["hits"][tracks[known]].clip(max=10) * sizes[known] ** 0.5, kind="stable"
            )
        ]
        taken: dict[int, int] = {}
        used = set()
        pairs = zip(leaders[claims].tolist(), table["number"][tracks[claims]].tolist(), strict=True)
        for leader, number in pairs:
            if leader not in taken and number not in used:
                taken[leader] = number
                used.add(number)
        numbers[list(taken)] = list(taken.values())
        new = np.flatnonzero((numbers == NO_NUMBER) & (leaders == own))
        numbers[new] = self._numbered + np.arange(len(new))
        self._numbered += len(new)
        takes = (leaders == own) | (table["number"][tracks] == NO_NUMBER)
        table["number"][tracks[takes]] = numbers[leaders[takes]]
        return numbers


def sensor_heading(pose: Floats) -> float:
    return float(np.arctan2(pose[1, 0], pose[0, 0]))


def _are_alike(first: Floats, second: Floats, cell: float) -> Mask:
    differences = np.linalg.norm(first - second, axis=-1)
    return np.asarray(differences < cell / WINDOW + 0.2 * np.linalg.norm(second, axis=-1))


def _largest_of_each(tracks: Keys, sizes: Keys) -> Keys:
    order = np.argsort(-sizes, kind="stable")
    _, first, groups = np.unique(tracks[order], return_index=True, return_inverse=True)
    leaders = np.empty(len(tracks), np.int64)
    leaders[order] = order[first][groups]
    return leaders


def _flattened(leaders: Keys) -> Keys:
    for _ in range(len(leaders).bit_length()):
        leaders = leaders[leaders]
    return leaders
