"""Takes the class, size and heading of a street's objects from all the views of their tracks.

A track's *evidence* is a row of weighted sums over its views, so it needs no history.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Keys, Labels, Mask
from workbench.core.work import Work
from workbench.stages.refine.objects.completion import seen_extents, vehicle_shapes
from workbench.stages.refine.objects.measuring import Measurements, measure
from workbench.stages.refine.objects.rules import (
    CLASSES,
    CYCLIST,
    NO_CLASS,
    PERSON,
    VEHICLE,
    best_classes,
    class_scores,
)
from workbench.stages.selection import Selection

_WEIGHT, _SIZE_WEIGHTS, _SIZES = 0, np.s_[1:4], np.s_[4:7]
_AXES, _SIDES, _SCORES = np.s_[7:9], np.s_[9:11], np.s_[11:]
EVIDENCE = 11 + len(CLASSES)
ROAD_USERS = VEHICLE, PERSON, CYCLIST

_ENOUGH_POINTS = 400
_AGREEMENT = np.radians(12)
_STEADY_SPEED = 1.5


class Views(NamedTuple):
    """What one frame says of each cluster."""

    seen: Measurements
    scores: Floats
    yaws: Floats
    """`yaws` and `sizes` are those that the cluster would have as a vehicle."""
    sizes: Floats

    @classmethod
    def of(cls, selection: Selection, ids: Labels, count: int, work: Work) -> "Views":
        seen = measure(selection, ids, count, work)
        return cls(seen, class_scores(seen), *vehicle_shapes(seen))

    def take(self, rows: AnyArray) -> "Views":
        return Views(self.seen.take(rows), *(each[rows] for each in self[1:]))

    def renewed(self, selection: Selection, ids: Labels, changed: Mask, work: Work) -> "Views":
        """For clusters that have gained or lost points. `changed` also counts the added ones."""
        rows = np.flatnonzero(changed)
        if len(rows) == 0:
            return self
        places = np.full(len(changed) + 3, -1, np.int32)
        places[rows] = np.arange(len(rows))
        new = Views.of(selection, places.take(ids), len(rows), work)
        order = np.where(changed, len(self.yaws) + places[:-3], np.arange(len(changed)))
        seen = Measurements(*stacked([self.seen, new.seen]))
        return Views(seen, *stacked([self[1:], new[1:]])).take(order)

    def road_users(self) -> Keys:
        return np.flatnonzero(self.scores[:, ROAD_USERS].max(axis=1) > 0.5)

    def evidence(self, turn: float) -> Floats:
        """`turn` is the sensor's heading in the world."""
        evidence = np.empty((len(self.yaws), EVIDENCE))
        evidence[:, _WEIGHT] = weights = self.seen.points.clip(max=_ENOUGH_POINTS)
        evidence[:, _SCORES] = weights[:, None] * self.scores
        weights = weights * (0.02 + self.scores[:, VEHICLE])
        low, high = seen_extents(self.seen, self.yaws)
        shown = (np.column_stack([high - low, self.seen.tops]) / self.sizes).clip(0.3, 1)
        evidence[:, _SIZE_WEIGHTS] = weights[:, None] * shown**8
        evidence[:, _SIZES] = evidence[:, _SIZE_WEIGHTS] * self.sizes
        # Which side is the long one is less certain than the sides' directions, so each has a sum.
        for columns, folds in (_AXES, 4), (_SIDES, 2):
            turns = weights * shown[:, 0] ** 2 * np.exp(1j * folds * (self.yaws + turn))
            evidence[:, columns] = np.column_stack([turns.real, turns.imag])
        return evidence


def stacked(tables: Iterable[Sequence[AnyArray]]) -> list[AnyArray]:
    """The columns of several tables, end to end."""
    return [np.concatenate(each) for each in zip(*tables, strict=True)]


def mean_scores(evidence: Floats) -> Floats:
    return np.asarray(evidence[:, _SCORES] / evidence[:, _WEIGHT, None].clip(min=1))


def classes_of(evidence: Floats, speeds: Floats | None = None) -> Keys:
    scores = mean_scores(evidence)
    if speeds is not None:
        # What moves is a road user, so the one that it is most like will do.
        is_user = np.isin(np.arange(len(CLASSES)), ROAD_USERS)
        users = scores[speeds > 0] * is_user
        scores[speeds > 0] = (users == users.max(axis=1, keepdims=True)) & (users > 0.1)
    return best_classes(scores)


def sizes_of(evidence: Floats) -> Floats:
    return np.asarray(evidence[:, _SIZES] / evidence[:, _SIZE_WEIGHTS])


def are_distinct(pairs: Floats, merged: Floats) -> Mask:
    """Whether the evidence of two tracks says that the cluster that holds both is two objects."""
    own, whole = np.array([classes_of(each) for each in pairs]), classes_of(merged)
    is_lost = (own != NO_CLASS) & (own <= max(ROAD_USERS)) & (own != whole)
    return np.asarray(is_lost.any(axis=0) | (own == PERSON).all(axis=0))


def headings_of(
    evidence: Floats, yaws: Floats, velocities: Floats, earlier: AnyArray, have_moved: Mask
) -> Floats:
    """The headings in the world of vehicles whose sides this frame shows at `yaws`.

    `earlier` has each one's last heading as a complex number, or 0. A vehicle that has never moved
    keeps the mean of its views.
    """
    axes, sides = (np.angle(evidence[:, each] @ [1, 1j]) for each in (_AXES, _SIDES))
    parked = _nearest(axes / 4, sides / 2, np.pi / 2)
    parked = _nearest(parked, np.angle(earlier), np.pi)
    courses = velocities[:, :2] @ [1, 1j]
    is_steady = abs(courses) > _STEADY_SPEED
    guides = np.angle(np.where(is_steady, courses, earlier))
    fitted = _nearest(yaws, guides, np.pi / 2)
    moving = np.where(abs(fitted - guides) < _AGREEMENT, (fitted + guides) / 2, guides)
    return np.where(is_steady | have_moved & (earlier != 0), moving, parked)


def _nearest(angles: Floats, guides: Floats, period: float) -> Floats:
    return np.asarray(angles + np.round((guides - angles) / period) * period)


def in_boxes(places: Floats, boxes: Floats, margin: float) -> Mask:
    """For each of the (V, 7) boxes, whether each of the (..., 2) places is in its plan."""
    offsets = (places @ [1, 1j])[..., None] - boxes[:, :2] @ [1, 1j]
    offsets *= np.exp(-1j * boxes[:, 6])
    halves = boxes[:, 3:5] / 2 + margin
    return np.asarray((abs(offsets.real) < halves[:, 0]) & (abs(offsets.imag) < halves[:, 1]))
