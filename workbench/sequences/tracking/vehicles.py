"""Gives a finished frame of a street its classes and boxes, and each vehicle all of its points."""

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Keys, Labels, Mask
from workbench.core.labels import NOISE
from workbench.core.work import Work
from workbench.segmentation.model import CLASS, REASON
from workbench.segmentation.ranking import renumbered
from workbench.sequences.tracking import street
from workbench.sequences.tracking.objects import LinkedFrame, Objects
from workbench.sequences.tracking.street import Views
from workbench.sequences.tracking.tables import only, patched, taken
from workbench.sequences.tracking.tracker import CONFIRMED, Tracker
from workbench.stages.refine.objects.completion import box_columns, completed_boxes, seen_extents
from workbench.stages.refine.objects.measuring import Measurements, measure
from workbench.stages.refine.objects.rules import (
    CYCLIST,
    NO_CLASS,
    PERSON,
    VEHICLE,
    class_names,
    reasons,
)
from workbench.stages.refine.objects.sweep import SensorFrame, Sweep

_BOX_MARGIN, _ROOF_MARGIN = 0.3, 0.5
"""In metres."""
_FROM_TRACK = "from its other frames"


def described(
    tracker: Tracker, frame: LinkedFrame, views: Views, objects: Objects, work: Work
) -> tuple[Labels, dict[str, AnyArray]]:
    """Add to the joins of `objects`. Return the points' ids after all joins, and the columns."""
    # Until they are measured below, the pieces of a parted cluster have the outline of the whole.
    seen, is_changed = taken(views.seen, frame.sources), frame.are_parted
    tracks, evidence = tracker.tracks, tracker.tracks["evidence"][objects.tracks]
    is_sure = tracks["moves"][objects.tracks] >= 2 * CONFIRMED
    evidence = street.with_driving(evidence, seen, objects.speeds * (is_sure & ~is_changed))
    tracks["evidence"][objects.tracks] = evidence
    classes = street.classes_of(evidence, objects.speeds)
    objects.join_moving(may_stand_alone=(classes == PERSON) | (classes == CYCLIST))

    cars = np.flatnonzero((classes == VEHICLE) & objects.are_leaders)
    cars = cars[np.argsort(-seen.points[cars], kind="stable")]
    rows, turn = objects.tracks[cars], street.sensor_heading(frame.pose)
    history = tracks["heading"][rows], is_sure[cars]
    sides, velocities = seen.yaws[cars] + turn, objects.velocities[cars]
    headings = street.headings_of(evidence[cars], sides, velocities, *history)
    tracks["heading"][rows] = np.exp(1j * headings)
    shapes = headings - turn, street.sizes_of(evidence[cars])

    ids, sensor = frame.ids, Sweep.of(frame.selection, work).frame
    if (is_whole := ~is_changed[cars]).any():
        hosts, boxes = cars[is_whole], _boxes(seen.take(cars), *shapes)[is_whole]
        is_brief = tracks["hits"][objects.tracks] < 2 * CONFIRMED
        _join_fragments(objects, seen, classes, is_brief, hosts, boxes)
        noise = np.flatnonzero(ids == NOISE)
        found, owners = _in_boxes(_places(sensor, noise), boxes, _BOX_MARGIN / 2)
        ids = ids.copy()
        ids[noise[found[::-1]]], is_changed[hosts[owners]] = hosts[owners[::-1]], True
    ids = renumbered(ids, objects.leaders.astype(np.int32), work)
    is_changed = (is_changed | objects.have_fragments) & objects.are_leaders
    if count := int(np.count_nonzero(is_changed)):
        new = measure(frame.selection, only(ids, is_changed, work), count, work)
        seen = patched(seen, is_changed, new)

    given, texts = np.full((len(classes), 7), np.nan), reasons(seen, classes)
    given[cars] = _boxes(seen.take(cars), *shapes)
    texts[(texts == "") & (classes != NO_CLASS)] = _FROM_TRACK
    return ids, {CLASS: class_names(classes), REASON: texts} | box_columns(given, sensor)


def _boxes(seen: Measurements, yaws: Floats, sizes: Floats) -> Floats:
    """A box is never shorter or lower than what is seen. Mirrors make that wider than the body."""
    low, high = seen_extents(seen, yaws)
    shown = np.column_stack([(high - low)[:, 0], sizes[:, 1], seen.tops])
    return completed_boxes(seen, yaws, np.maximum(sizes, shown))


def _join_fragments(
    objects: Objects, seen: Measurements, classes: Keys, is_brief: Mask, cars: Keys, boxes: Floats
) -> None:
    """A smaller cluster in a vehicle's box is part of it, unless its track says otherwise."""
    corners = seen.outlines.shape[1]
    tops = np.repeat(seen.grounds + seen.tops, corners)
    places = np.column_stack([seen.outlines.reshape(-1, 2), tops])
    found, owners = _in_boxes(places, boxes, _BOX_MARGIN)
    pairs, counts = np.unique(found // corners * len(cars) + owners, return_counts=True)
    parts, owners = np.divmod(pairs[counts == corners], len(cars))
    owners = cars[owners]
    is_rider = (classes[parts] == PERSON) | (classes[parts] == CYCLIST)
    is_part = is_brief[parts] | objects.move_alike(parts, owners) & ~is_rider
    objects.join(parts[is_part][::-1], owners[is_part][::-1])


def _places(sensor: SensorFrame, rows: Keys) -> Floats:
    return np.asarray((sensor.cloud.levelled.take(rows, axis=0) - sensor.origin) * sensor.metres)


def _in_boxes(places: Floats, boxes: Floats, margin: float) -> tuple[Keys, Keys]:
    """The pairs of an (N, 3) place and one of the (V, 7) boxes that holds it, by box."""
    order, reach = np.argsort(places[:, 0]), np.hypot(boxes[:, 3], boxes[:, 4]) / 2 + 2 * margin
    starts, stops = places[order, 0].searchsorted([boxes[:, 0] - reach, boxes[:, 0] + reach])
    owners = np.repeat(np.arange(len(boxes)), counts := stops - starts)
    rows = order[np.arange(len(owners)) + (stops - counts.cumsum())[owners]]
    x, y, z = (places.take(rows, axis=0) - boxes[owners, :3]).T
    turned = (x + 1j * y) * np.exp(-1j * boxes[:, 6])[owners]
    length, width, height = (boxes[:, 3:6] / 2 + [margin, margin, _ROOF_MARGIN])[owners].T
    is_inside = (abs(turned.real) < length) & (abs(turned.imag) < width) & (abs(z) < height)
    return rows[is_inside], owners[is_inside]
