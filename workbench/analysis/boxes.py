"""An upright box round each cluster, turned to fit it."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys, Labels, read_only
from workbench.core.cloud import PointCloud
from workbench.core.jit import inline, kernel
from workbench.core.lanes import WIDTH, filled, first_lane, greater, lane_min, lesser, load
from workbench.core.work import Work
from workbench.prepare.selection import HEIGHT, finite_rows
from workbench.spatial.ordering import row_bits, sort_packed

Direction = tuple[float, float, float]
Z: Direction = (0.0, 0.0, 1.0)

_POINTS_FOR_TURNING = 4096
_CLUSTERS_PER_CHUNK = 256
_ANGLES = 4 * WIDTH
_CORNERS = np.array(list(np.ndindex(2, 2, 2))) - 0.5
_EDGES = np.array([(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit])


class Boxes(NamedTuple):
    """Row i belongs to label i. Places and lengths are like the cloud's `positions`."""

    centers: Floats
    sizes: Floats
    """Length, width and height; the length is never the shorter of the first two."""
    yaws: Floats
    """Of the length about the up direction, in radians from the first of `level_axes`."""
    up: Direction

    def edges(self, labels: Keys) -> Floats:
        """(len(labels), 12, 2, 3) end points."""
        first, second, up = level_axes(self.up)
        cos, sin = np.cos(self.yaws[labels, None]), np.sin(self.yaws[labels, None])
        axes = np.stack([cos * first + sin * second, cos * second - sin * first, 0 * cos + up], 1)
        corners = self.centers[labels, None] + (_CORNERS * self.sizes[labels, None]) @ axes
        return np.asarray(corners[:, _EDGES])


def up_direction(cloud: PointCloud) -> Direction:
    """z, unless a ground stage has found a plane that is far from level, as a table may be."""
    if HEIGHT not in cloud.attributes:
        return Z
    stride = 1 + len(cloud) // 5000
    sample = np.column_stack([cloud.positions[::stride], cloud.attributes[HEIGHT][::stride]])
    sample = sample[finite_rows(sample)]
    if len(sample) < 4:
        return Z
    sample -= sample.mean(axis=0)
    rise, misfit, *_ = np.linalg.lstsq(sample[:, :3], sample[:, 3])
    is_plane = len(misfit) and misfit[0] < 1e-6 * (sample[:, 3] ** 2).sum()
    return tuple((rise / np.linalg.norm(rise)).tolist()) if is_plane and rise[2] < 0.99 else Z


def level_axes(up: Direction) -> Floats:
    """Rows: two level directions and up. With z up they are x, y and z."""
    second = np.cross(up, [1, 0, 0] if abs(up[0]) < 0.9 else [0, 1, 0])
    second /= np.linalg.norm(second)
    return np.array([np.cross(second, up), second, up])


def fit_boxes(
    positions: Floats, labels: Labels, sizes: Indices, up: Direction, work: Work
) -> Boxes:
    """Each holds all its points, and is turned to the shortest outline within a tenth of a degree.

    The least area would as gladly lie along the diagonal of a car that is seen from one corner.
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
        for axis in range(3):
            axes[0, axis] = np.cos(yaw) * level[0, axis] + np.sin(yaw) * level[1, axis]
            axes[1, axis] = np.cos(yaw) * level[1, axis] - np.sin(yaw) * level[0, axis]
            low[axis] = high[axis] = 0.0
        for row in members:
            for axis in range(3):
                place = _along(positions, row, anchor, axes, axis)
                low[axis], high[axis] = min(low[axis], place), max(high[axis], place)
        is_across = high[1] - low[1] > high[0] - low[0]
        yaws[label] = yaw - is_across * np.pi / 2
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
        back = front = left = right = filled(0.0)
        for point in range(count):
            x, y = plan[0, point], plan[1, point]
            along, across = cos * x + sin * y, cos * y - sin * x
            back, front = lesser(back, along), greater(front, along)
            right, left = lesser(right, across), greater(left, across)
        outlines = (front - back) + (left - right)
        if lane_min(outlines) < shortest:
            shortest = lane_min(outlines)
            best = first + (i + first_lane(outlines == shortest)) * step
    return best
