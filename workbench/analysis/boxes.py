"""An upright oriented bounding box (OBB) for each cluster, by L-shape fitting."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys, Labels, read_only
from workbench.core.cloud import HEIGHT, PointCloud
from workbench.core.jit import inline, kernel
from workbench.core.setup.model import Vector, as_vector, level_axes
from workbench.core.setup.validity import finite_rows
from workbench.core.simd import WIDTH, broadcast, first_lane, lane_min, load, maximum, minimum
from workbench.core.work import Work
from workbench.spatial.ordering import row_bits, sort_packed

_POINTS_FOR_TURNING = 4096
_POINTS_FOR_FACES, _FEWEST_FOR_FACES = 256, 24
_BINS = 48
"""Across a cluster's diagonal. A face is a band that is a bin or two thick."""
_LEAST_IN_FACES, _CLEARLY_MORE = 0.12, 1.05
_CLUSTERS_PER_CHUNK = 256
_ANGLES = 4 * WIDTH
_CORNERS = np.array(list(np.ndindex(2, 2, 2))) - 0.5
_EDGES = np.array([(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit])


class Boxes(NamedTuple):
    """Row i belongs to label i. Places and lengths are like the cloud's `positions`."""

    centers: Floats
    sizes: Floats
    """Length, width and height. A fitted box is never wider than it is long."""
    yaws: Floats
    """Of the length about the up direction, in degrees from the first of `level_axes`."""
    up: Vector

    def replaced(self, given: Floats) -> "Boxes":
        """With these (K, 7) centres, sizes and yaws, except in the rows that have a NaN."""
        is_given = np.isfinite(given).all(axis=1, keepdims=True)
        both = np.where(is_given, given, np.column_stack(self[:3]))
        return Boxes(both[:, :3], both[:, 3:6], both[:, 6], self.up)

    def edges(self, labels: Keys) -> Floats:
        """(len(labels), 12, 2, 3) end points."""
        first, second, up = level_axes(self.up)
        yaws = np.radians(self.yaws[labels, None])
        cos, sin = np.cos(yaws), np.sin(yaws)
        axes = np.stack([cos * first + sin * second, cos * second - sin * first, 0 * cos + up], 1)
        corners = self.centers[labels, None] + (_CORNERS * self.sizes[labels, None]) @ axes
        return np.asarray(corners[:, _EDGES])


def up_direction(cloud: PointCloud) -> Vector:
    """The set-up's. If that is only assumed, a ground stage's plane may know better."""
    up = cloud.setup.up
    if cloud.setup.known_up or HEIGHT not in cloud.attributes:
        return up
    stride = 1 + len(cloud) // 5000
    sample = np.column_stack([cloud.positions[::stride], cloud.attributes[HEIGHT][::stride]])
    sample = sample[finite_rows(sample)]
    if len(sample) < 4:
        return up
    sample -= sample.mean(axis=0)
    rise, misfit, *_ = np.linalg.lstsq(sample[:, :3], sample[:, 3])
    is_plane = len(misfit) and misfit[0] < 1e-6 * (sample[:, 3] ** 2).sum()
    return as_vector(rise / np.linalg.norm(rise)) if is_plane and rise @ up < 0.99 else up


def fit_boxes(positions: Floats, labels: Labels, sizes: Indices, up: Vector, work: Work) -> Boxes:
    """Fit to each cluster a box that holds all its points and is aligned with its vertical faces.

    A cluster without such faces gets the box with the smallest perimeter. That rule alone would be
    misled by a side mirror, and may choose the diagonal of a car that is seen from one corner.
    """
    boxes = Boxes(np.empty((len(sizes), 3)), np.empty((len(sizes), 3)), np.empty(len(sizes)), up)
    keys = labels.astype(np.int64)
    keys <<= row_bits(len(keys))
    keys |= np.arange(len(keys), dtype=np.int32)
    rows = sort_packed(keys, work)
    del keys
    first = len(rows) - int(sizes.sum()) + np.append(0, sizes.cumsum())
    arguments = read_only(positions), rows, first, level_axes(up), *boxes[:3]
    work.spread(_fit, len(sizes), _CLUSTERS_PER_CHUNK, *arguments)
    return boxes


@kernel
def _fit(
    positions: Floats,
    rows: Indices,
    first: Keys,
    level: Floats,
    centers: Floats,
    sizes: Floats,
    yaws: Floats,
    start: int,
    stop: int,
) -> None:
    plan, turns = np.empty((2, _POINTS_FOR_TURNING)), np.empty((2, _ANGLES))
    bins = np.empty((2, _BINS + 2))
    axes, low, high = level.copy(), np.empty(3), np.empty(3)
    for label in range(start, stop):
        members = rows[first[label] : first[label + 1]]
        anchor, count = members[0], 0
        for row in members[:: 1 + len(members) // _POINTS_FOR_TURNING]:
            for axis in range(2):
                plan[axis, count] = _along(positions, row, anchor, level, axis)
            count += 1
        step = np.pi / 2 / _ANGLES
        yaw = _best_turn(plan, count, 0.0, step, turns)
        yaw = _best_turn(plan, count, yaw - step, 2 * step / _ANGLES, turns)
        if count >= _FEWEST_FOR_FACES:
            yaw = _along_faces(plan, count, yaw, bins)
        for axis in range(3):
            axes[0, axis] = np.cos(yaw) * level[0, axis] + np.sin(yaw) * level[1, axis]
            axes[1, axis] = np.cos(yaw) * level[1, axis] - np.sin(yaw) * level[0, axis]
            low[axis] = high[axis] = 0.0
        for row in members:
            for axis in range(3):
                place = _along(positions, row, anchor, axes, axis)
                low[axis], high[axis] = min(low[axis], place), max(high[axis], place)
        is_across = high[1] - low[1] > high[0] - low[0]
        yaws[label] = np.degrees(yaw - is_across * np.pi / 2)
        for axis in range(3):
            sizes[label, 1 - axis if is_across and axis < 2 else axis] = high[axis] - low[axis]
            centers[label, axis] = positions[anchor, axis]
            for side in range(3):
                centers[label, axis] += axes[side, axis] * (low[side] + high[side]) / 2


@inline
def _along(positions: Floats, row: int, anchor: int, axes: Floats, axis: int) -> float:
    total = 0.0
    for column in range(3):
        total += (positions[row, column] - positions[anchor, column]) * axes[axis, column]
    return total


@inline
def _best_turn(plan: Floats, count: int, first: float, step: float, turns: Floats) -> float:
    for i in range(_ANGLES):
        turns[0, i], turns[1, i] = np.cos(first + i * step), np.sin(first + i * step)
    best, shortest = first, np.inf
    for i in range(0, _ANGLES, WIDTH):
        cos, sin = load(turns[0], i, _ANGLES, 0.0), load(turns[1], i, _ANGLES, 0.0)
        back = front = left = right = broadcast(0.0)
        for point in range(count):
            x, y = plan[0, point], plan[1, point]
            along, across = cos * x + sin * y, cos * y - sin * x
            back, front = minimum(back, along), maximum(front, along)
            right, left = minimum(right, across), maximum(left, across)
        outlines = (front - back) + (left - right)
        if lane_min(outlines) < shortest:
            shortest = lane_min(outlines)
            best = first + (i + first_lane(outlines == shortest)) * step
    return best


@inline
def _along_faces(plan: Floats, count: int, outline_yaw: float, bins: Floats) -> float:
    """The yaw at which most points line up, if that is clearly more than at the outline's."""
    stride = 1 + (count - 1) // _POINTS_FOR_FACES
    count = (count + stride - 1) // stride
    x = y = radius = 0.0
    for point in range(count):
        x += plan[0, point * stride] / count
        y += plan[1, point * stride] / count
    for point in range(count):
        plan[0, point], plan[1, point] = plan[0, point * stride] - x, plan[1, point * stride] - y
        radius = max(radius, plan[0, point] ** 2 + plan[1, point] ** 2)
    if radius == 0:
        return outline_yaw
    scale = _BINS / 2 / np.sqrt(radius)
    best, at_outline = outline_yaw, _lined_up(plan, count, outline_yaw, scale, bins)
    most = at_outline
    for level in range(3):
        middle, step, reach = best, np.pi / 2 / 24 / 3**level, 3 if level else 12
        for turn in range(2 * reach):
            yaw = middle + (turn - reach) * step
            share = _lined_up(plan, count, yaw, scale, bins)
            if share > most:
                best, most = yaw, share
    is_clear = most > _LEAST_IN_FACES and most > _CLEARLY_MORE * at_outline
    return best % (np.pi / 2) if is_clear else outline_yaw


@inline
def _lined_up(plan: Floats, count: int, yaw: float, scale: float, bins: Floats) -> float:
    """The chance that two points share a band along either axis."""
    cos, sin = scale * np.cos(yaw), scale * np.sin(yaw)
    for place in range(_BINS + 2):
        bins[0, place] = bins[1, place] = 0.0
    for point in range(count):
        x, y = plan[0, point], plan[1, point]
        for axis, along in enumerate((cos * x + sin * y, cos * y - sin * x)):
            # Each point is shared between two bins, so that their borders do not matter.
            place = int(along + _BINS / 2)
            beyond = along + _BINS / 2 - place
            bins[axis, place] += 1 - beyond
            bins[axis, place + 1] += beyond
    pairs = 0.0
    for axis in range(2):
        for place in range(_BINS + 1):
            pairs += (bins[axis, place] + bins[axis, place + 1]) ** 2
    return pairs / (4 * count**2)
