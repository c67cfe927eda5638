"""Finishes a frame once the frames after it are linked: fixed-lag smoothing.

It gives the velocities, joins the clusters that are one object, and numbers the tracks.
"""

from collections.abc import Sequence

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Keys
from workbench.core.work import Work
from workbench.pipeline.result import Result
from workbench.segmentation.model import BOX, CLASS, LABEL, SPEED, SWATCH, TRACK, Segmentation
from workbench.segmentation.ranking import renumbered
from workbench.sequences.tracking.association import assign_greedily
from workbench.sequences.tracking.model import VELOCITY, track_swatches
from workbench.sequences.tracking.objects import LinkedFrame, Objects
from workbench.sequences.tracking.odometry import inverse
from workbench.sequences.tracking.tables import stacked
from workbench.sequences.tracking.tracker import CONFIRMED, NO_NUMBER, Links, Tracker
from workbench.sequences.tracking.vehicles import described

WINDOW = 1.0
"""For how many seconds before and after a frame its motion is judged."""
_VELOCITY_WINDOW = 0.6
_STRAIGHTNESS = 0.7
_SLOWEST = 0.7
"""In cells per second."""


class Smoother:
    def __init__(self, tracker: Tracker, to_metric: Floats, completes_boxes: bool) -> None:
        self._tracker, self._to_metric, self._completes_boxes = tracker, to_metric, completes_boxes
        self._numbered = 0

    def finish(
        self, frame: LinkedFrame, around: Sequence[tuple[float, Links]], work: Work
    ) -> Result:
        """`around` has the times and links of the frames before and after, and of this one."""
        tracker, tracks = self._tracker, self._tracker.roots(frame.links.tracks)
        velocities = self._velocities(frame.time, around)[tracks]
        objects = Objects(frame.shapes, tracks, velocities, tracker.cell)
        columns = {n: v[frame.sources] for n, v in frame.result.columns.items() if n != LABEL}
        ids, added = frame.ids, dict[str, AnyArray]()
        if frame.views:
            ids, added = described(tracker, frame, frame.views, objects, work)
        else:
            objects.join_moving()
            if CLASS in columns:
                columns[CLASS] = tracker.voted_classes(tracks, columns[CLASS], frame.shapes.sizes)
        for values in columns.values():
            if values.dtype.kind == "f":  # A stage has measured other points than these.
                values[frame.are_parted | objects.have_fragments] = np.nan
        columns |= {n: v for n, v in added.items() if self._completes_boxes or n not in BOX}

        numbers = self._numbers(objects, frame.shapes.sizes)
        velocities = velocities @ inverse(frame.pose @ self._to_metric)[:3, :3].T + 0.0
        columns |= {TRACK: numbers, SWATCH: track_swatches(numbers)}
        columns[SPEED] = np.linalg.norm(velocities, axis=1)
        columns |= dict(zip(VELOCITY, velocities.T, strict=True))
        kept, new_ids = np.unique(objects.leaders, return_inverse=True)
        ids = renumbered(ids, new_ids.astype(np.int32), work)
        clusters = Segmentation(ids, frame.result.fields, {n: v[kept] for n, v in columns.items()})
        return frame.result.with_clusters(clusters.as_automatic())

    def _velocities(self, time: float, around: Sequence[tuple[float, Links]]) -> Floats:
        """For every track. It is zero unless the object is seen to move, and in one direction."""
        lags = np.repeat([when - time for when, _ in around], [len(e.tracks) for _, e in around])
        links = stacked([each for _, each in around])
        tracks, count = self._tracker.roots(links.tracks), len(self._tracker.tracks)
        # A shift counts by how near the frame's time is to the interval that it spans.
        apart = np.maximum(np.maximum(-lags, lags - links.durations), 0)
        weights = np.maximum(1 - apart / _VELOCITY_WINDOW, 0) * links.weights

        def sums(values: AnyArray) -> Floats:
            return np.asarray(np.bincount(tracks, values, count), np.float64)

        shifts = np.column_stack([sums(weights * each) for each in links.shifts.T])
        net, path = np.linalg.norm(shifts, axis=1), np.sqrt(np.vecdot(links.shifts, links.shifts))
        durations = np.maximum(sums(weights * links.durations), 1e-9)
        is_moving = (
            (sums(links.have_moved & (apart < WINDOW) & (links.durations > 0)) >= CONFIRMED - 1)
            & (net > _STRAIGHTNESS * sums(weights * path))
            & (net > _SLOWEST * self._tracker.cell * durations)
        )
        return np.asarray(shifts * (is_moving / durations)[:, None])

    def _numbers(self, objects: Objects, sizes: Keys) -> Keys:
        """Each leader's number. Its fragments' tracks take it too, in case they outlast it."""
        table, tracks, leaders = self._tracker.tracks, objects.tracks, objects.leaders
        numbers, known = np.full(len(tracks), NO_NUMBER), table["number"][tracks]
        claims = np.minimum(table["hits"][tracks], 10) * np.sqrt(sizes) * (known != NO_NUMBER)
        assign_greedily(leaders, known, claims, numbers)
        new = np.flatnonzero((numbers == NO_NUMBER) & objects.are_leaders)
        numbers[new] = self._numbered + np.arange(len(new))
        self._numbered += len(new)
        takes = objects.are_leaders | (known == NO_NUMBER)
        table["number"][tracks[takes]] = numbers[leaders[takes]]
        return numbers
