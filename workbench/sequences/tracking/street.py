"""Takes the class, size and heading of a street's objects from all the views of their tracks.

A track's *evidence* is a row of weighted sums over its views, so it needs no history.
"""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Keys, Labels, Mask
from workbench.core.work import Work
from workbench.stages.refine.objects.completion import forwardness, seen_extents, vehicle_shapes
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
_AXES, _SIDES, _FRONTS, _SCORES = np.s_[7:9], np.s_[9:11], np.s_[11:13], np.s_[13:]
EVIDENCE = _SCORES.start + len(CLASSES)
ROAD_USERS = VEHICLE, PERSON, CYCLIST

_ENOUGH_POINTS = 400
_SHORTEST_PART, _SMALL_CAR = 1.0, (4.0, 1.7, 1.5)
"""A shorter cluster says nothing of the size of a vehicle. These are in metres."""
_AGREEMENT = np.radians(12)
_STEADY_SPEED, _RUNNING_SPEED = 1.5, 3.0
_NARROWEST_CAR, _TALLEST_LORRY = 1.4, 4.5
_POSSIBLE = 0.1
_CLEAR_FRONT = 0.25
"""The mean `forwardness` that turns a parked vehicle round once it has been shown."""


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
        scores = class_scores(seen)
        yaws, sizes = seen.yaws.copy(), np.zeros((count, 3))
        rows = np.flatnonzero(seen.lengths > _SHORTEST_PART)
        yaws[rows], sizes[rows] = vehicle_shapes(seen.take(rows))
        return cls(seen, scores, yaws, np.where(sizes > 0, sizes, _SMALL_CAR))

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
        evidence[:, _SIZE_WEIGHTS] = (weights * np.sqrt(self.seen.points))[:, None] * shown**8
        evidence[:, _SIZES] = evidence[:, _SIZE_WEIGHTS] * self.sizes
        # Which side is the long one is less certain than the sides' directions, so each has a sum.
        sides, fronts = shown[:, 0] ** 2, forwardness(self.seen, self.yaws)
        for columns, folds, trust in (_AXES, 4, sides), (_SIDES, 2, sides), (_FRONTS, 1, fronts):
            turns = weights * trust * np.exp(1j * folds * (self.yaws + turn))
            evidence[:, columns] = np.column_stack([turns.real, turns.imag])
        return evidence


def sensor_heading(pose: Floats) -> float:
    return float(np.arctan2(pose[1, 0], pose[0, 0]))


def mean_scores(evidence: Floats) -> Floats:
    return np.asarray(evidence[:, _SCORES] / evidence[:, _WEIGHT, None].clip(min=1))


def classes_of(evidence: Floats, speeds: Floats | None = None) -> Keys:
    scores = mean_scores(evidence)
    if speeds is not None:
        # What moves is a road user, so the one that it is most like will do.
        is_user = np.arange(len(CLASSES)) <= max(ROAD_USERS)
        users = scores[speeds > 0] * is_user
        scores[speeds > 0] = (users == users.max(axis=1, keepdims=True)) & (users > _POSSIBLE)
    return best_classes(scores)


def with_driving(evidence: Floats, seen: Measurements, speeds: Floats) -> Floats:
    """Count as a vehicle what moves like one and is no rider, whatever its shape."""
    riders = mean_scores(evidence)[:, [PERSON, CYCLIST]].max(axis=1)
    is_large = (seen.lengths > _NARROWEST_CAR) & (seen.tops > 1) & (seen.tops < _TALLEST_LORRY)
    drives = (speeds > _RUNNING_SPEED) & is_large & (riders < _POSSIBLE)
    changed, column = evidence.copy(), _SCORES.start + VEHICLE
    changed[drives, column] = evidence[drives, _WEIGHT]
    return changed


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
    keeps the mean of its views, with the front that most of them show.
    """
    axes, sides = (np.angle(evidence[:, each] @ [1, 1j]) for each in (_AXES, _SIDES))
    parked = _nearest(axes / 4, sides / 2, np.pi / 2)
    fronts = evidence[:, _FRONTS] @ [1, 1j] / evidence[:, _WEIGHT].clip(min=1)
    parked = _nearest(parked, np.angle(fronts + _CLEAR_FRONT * earlier), np.pi)
    courses = velocities[:, :2] @ [1, 1j]
    is_steady = abs(courses) > _STEADY_SPEED
    guides = np.angle(np.where(is_steady, courses, earlier))
    fitted = _nearest(yaws, guides, np.pi / 2)
    moving = np.where(abs(fitted - guides) < _AGREEMENT, (fitted + guides) / 2, guides)
    return np.where(is_steady | have_moved & (earlier != 0), moving, parked)


def _nearest(angles: Floats, guides: Floats, period: float) -> Floats:
    return np.asarray(angles + np.round((guides - angles) / period) * period)
