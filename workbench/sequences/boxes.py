"""The boxes of corrected tracks. The tracker completes only those that it takes for vehicles."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.analysis.scores import BACKGROUND
from workbench.core.arrays import Floats
from workbench.core.cloud import PointCloud
from workbench.core.setup.model import Vector, level_axes
from workbench.core.units import conversion
from workbench.formats.boxes import upright_axes
from workbench.segmentation.model import BOX, FREE, LOCK, TRACK, Segmentation
from workbench.sequences.corrections import NO_TRACK, YAW, Entries
from workbench.sequences.tracking.model import VELOCITY

_SMALL = "person", "cyclist"
"""These keep only the heading of a vehicle's box. A class such as taxi keeps all of it."""
_STEADY_SPEED = 1.5
"""In metres per second. From this speed on, a vehicle turns as its course does."""


class Sighting(NamedTuple):
    """A track in another frame, in which it has a vehicle's box."""

    clusters: Segmentation
    cluster: int
    move: Floats
    """The (4, 4) transform from that frame to this one."""
    seconds: float
    """From that frame to this one."""


def with_corrected_boxes(
    clusters: Segmentation,
    cloud: PointCloud,
    up: Vector,
    entries: Entries,
    nearest_sighting: Callable[[int], Sighting | None],
) -> Segmentation:
    """Make the boxes agree with the user's classes and with the points that were moved.

    What is no vehicle loses a vehicle's size. A track that has no box in this frame takes it from
    another. A cluster whose points have changed keeps its heading, and its box grows to hold them.
    """
    if YAW not in clusters.columns or not (entries or LOCK in clusters.columns):
        return clusters
    boxes = np.column_stack([clusters.columns[name] for name in BOX])
    tracks, level = clusters.columns[TRACK], level_axes(up)

    def extent(cluster: int) -> tuple[Floats, Floats]:
        """The box's axes, and the cluster's points along them."""
        axes = upright_axes(np.radians(boxes[cluster, 6:]))[0] @ level
        return axes, cloud.positions[clusters.ids == cluster] @ axes.T

    steady = _STEADY_SPEED / conversion(cloud.setup.unit, "m")
    for cluster in np.flatnonzero(np.isin(tracks, list(entries))).tolist():
        box, track = boxes[cluster], int(tracks[cluster])
        if (name := entries[track].class_name) in BACKGROUND:
            box[:] = np.nan
        elif name and np.isnan(box[6]) and (other := nearest_sighting(track)):
            box[:] = _predicted(other, _velocity(clusters.columns, cluster), level, steady)
            # It moves no further than it must to hold the points, so a drift does not inflate it.
            axes, places = extent(cluster)
            low, high = places.min(axis=0), places.max(axis=0)
            box[3:6] = np.maximum(box[3:6], high - low)
            box[:3] = (axes @ box[:3]).clip(high - box[3:6] / 2, low + box[3:6] / 2) @ axes
        if name in _SMALL:
            box[:6] = np.nan

    is_changed = (clusters.column(LOCK) != FREE) | np.isnan(boxes[:, 0])
    is_changed &= np.isfinite(boxes[:, 6]) & (tracks != NO_TRACK)
    for cluster in np.flatnonzero(is_changed).tolist():
        box, (axes, places) = boxes[cluster], extent(cluster)
        places = np.vstack([places, axes @ box[:3] + np.outer([-0.5, 0.5], box[3:6])])
        low, high = np.fmin.reduce(places), np.fmax.reduce(places)
        box[:3], box[3:6] = (low + high) / 2 @ axes, high - low
    return replace(clusters, columns={**clusters.columns, **dict(zip(BOX, boxes.T, strict=True))})


def _predicted(other: Sighting, velocity: Floats, level: Floats, steady: float) -> Floats:
    """Where the other frame's box is now, by the motion of the sensor and of the vehicle."""
    columns, rotation = other.clusters.columns, other.move[:3, :3]
    box = np.array([columns[name][other.cluster] for name in BOX])
    before = rotation @ np.nan_to_num(_velocity(columns, other.cluster))
    now = np.where(np.isnan(velocity), before, velocity)
    forward = rotation @ (upright_axes(np.radians(box[6:]))[0, 0] @ level)
    heading, first, last = np.array([forward, before, now]) @ level[:2].T @ [1, 1j]
    if min(abs(first), abs(last)) > steady:
        heading *= last / first
    box[:3] = rotation @ box[:3] + other.move[:3, 3] + (before + now) / 2 * other.seconds
    box[6] = np.angle(heading, deg=True)
    return box


def _velocity(columns: Mapping[str, Floats], cluster: int) -> Floats:
    """It is NaN for a cluster that the user has made."""
    return np.array([columns[name][cluster] for name in VELOCITY])
