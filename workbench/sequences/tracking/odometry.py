"""Estimates the sensor's motion by registering each frame to a keyframe.

The method is the normal distributions transform (NDT) with a robust kernel. It starts from the
last velocity or, where that is unknown or does not fit, from the best of a grid of motions.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from workbench.core.arrays import Floats, Keys, Labels, Mask, read_only
from workbench.core.jit import inline, kernel
from workbench.core.labels import GROUND, NOISE
from workbench.sequences.tracking.voxel_map import VoxelMap, nearest_ids, nearest_voxel

_SOURCES, _PROBES, _FEWEST = 1200, 128, 50
_MOST_STEPS, _STARTS = 16, 4
_FASTEST_TURN, _TURN_STEP, _MOST_TURNS = np.radians(45), np.radians(4), 5
_LONGEST_GUESS = 0.35
"""In seconds. After a longer gap, the last velocity is no longer trusted."""
_HARDEST_BRAKING = 8.0
_KEYFRAME_SPACING, _LOST = 5, 0.7
_NOISE = 0.05
"""The scatter of a surface about its plane. This and the other lengths are in cells."""
_WIDEST, _NARROWEST, _STALE = 0.8, 0.1, 0.15
"""The widths of the robust kernel, and the shift after which voxels are matched again."""
_SETTLED = 0.04
"""The step that counts as converged, as a share of the kernel's width."""
_STILL = 0.02
_LEAST_SPREAD = 0.25
"""Of the upright voxels about their centre, as a share of their range."""


class Odometry:
    """Poses lead from a frame's coordinates to those of the first frame."""

    def __init__(self, max_speed: float) -> None:
        self.pose = np.eye(4)
        self._max_speed = max_speed
        self._time = 0.0
        self._twist: Floats | None = None
        """The velocities of translation and of rotation."""
        self._keyframe: tuple[VoxelMap, Floats] | None = None
        self._fitness = 0.0

    def follow(
        self, voxels: VoxelMap, time: float, recorded: Floats | None, movable: ArrayLike = ()
    ) -> Floats:
        """Return the next frame's pose. `recorded` is the motion since the last one, if known.

        The clusters with the ids `movable` are ignored if enough others remain, for traffic may
        keep pace with the sensor.
        """
        elapsed = max(time - self._time, 1e-6)
        step = np.eye(4) if self._twist is None else _motion(self._twist * elapsed)
        pose = self.pose @ (step if recorded is None else recorded)
        is_enough = _has_surroundings(voxels)
        is_measured = recorded is not None or (is_enough and self._keyframe is not None)
        if is_enough:
            is_key = True
            if recorded is None and self._keyframe:
                pose, is_key = self._register(voxels, _landmarks(voxels, movable), pose, elapsed)
            if is_key:
                self._keyframe = voxels, pose
        if is_measured:
            self._twist = _twist(inverse(self.pose) @ pose) / elapsed
        if is_measured or is_enough:
            self.pose, self._time = pose, time
        return pose

    def _register(
        self, voxels: VoxelMap, is_used: Mask, pose: Floats, elapsed: float
    ) -> tuple[Floats, bool]:
        """The pose, and whether the frame should be the next keyframe."""
        assert self._keyframe
        (target, anchor), rows = self._keyframe, _spread(is_used, _SOURCES)
        source = voxels.means[rows], voxels.ids[rows]
        guess = inverse(anchor) @ pose
        found, fitness = _align(target, *source, guess)
        is_lost = self._twist is None or fitness < _LOST * self._fitness
        if is_lost or elapsed > _LONGEST_GUESS:
            speed = self._max_speed if is_lost else _HARDEST_BRAKING * elapsed / 2
            probes = voxels.means[_spread(is_used & (voxels.ids != GROUND), _PROBES)]
            starts = _likely_motions(probes, target, guess, speed, elapsed)
            rivals = (_align(target, *source, each) for each in starts)
            found, fitness = max((found, fitness), *rivals, key=lambda each: each[1])
        shifts = np.linalg.norm(transformed(source[0], found) - source[0], axis=1) / voxels.cell
        if not shifts.sum() > _STILL * len(shifts):
            found = np.eye(4)
        is_key = shifts.sum() > _KEYFRAME_SPACING * len(shifts) or fitness < _LOST * self._fitness
        self._fitness = fitness if is_key else max(fitness, self._fitness)
        return anchor @ found, bool(is_key)


def transformed(points: Floats, pose: Floats) -> Floats:
    """For (..., 3) points."""
    given = (read_only(np.ascontiguousarray(each)) for each in (points.reshape(-1, 3), pose))
    return _transform(*given).reshape(points.shape)


@kernel
def _transform(points: Floats, pose: Floats) -> Floats:
    moved = np.empty((len(points), 3))
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        for axis in range(3):
            turned = pose[axis, 0] * x + pose[axis, 1] * y + pose[axis, 2] * z
            moved[i, axis] = turned + pose[axis, 3]
    return moved


def inverse(pose: Floats) -> Floats:
    return np.asarray(np.linalg.inv(pose), np.float64)


def _has_surroundings(voxels: VoxelMap) -> bool:
    """If all that stands on the ground is in one spot, it is that which moves, not the sensor."""
    places = voxels.means.take(_spread(voxels.ids != GROUND, _PROBES), axis=0)[:, :2]
    if len(places) < _FEWEST:
        return False
    offsets = places - places.sum(axis=0) / len(places)
    return bool(np.vdot(offsets, offsets) > _LEAST_SPREAD**2 * np.vdot(places, places))


def _landmarks(voxels: VoxelMap, movable: ArrayLike) -> Mask:
    is_filled = voxels.counts >= 2
    is_fixed = is_filled & ~np.isin(voxels.ids, np.asarray(movable, np.int32))
    return is_fixed if np.count_nonzero(is_fixed & (voxels.ids >= 0)) >= _PROBES else is_filled


def _spread(is_wanted: Mask, most: int) -> Keys:
    rows = np.flatnonzero(is_wanted)
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]


def _motion(twist: Floats) -> Floats:
    """By Cayley's formula, which is close to the exponential map and as easily inverted."""
    x, y, z, a, b, c = (twist / 2).tolist()
    half = np.array([[0, -c, b, x], [c, 0, -a, y], [-b, a, 0, z], [0, 0, 0, 0]])
    return np.asarray(np.linalg.solve(np.eye(4) - half, np.eye(4) + half), np.float64)


def _twist(motion: Floats) -> Floats:
    half = (motion - np.eye(4)) @ np.linalg.pinv(motion + np.eye(4))
    return np.asarray(2 * half[[0, 1, 2, 2, 0, 1], [3, 3, 3, 1, 2, 0]])


def _likely_motions(
    probes: Floats, target: VoxelMap, guess: Floats, max_speed: float, elapsed: float
) -> list[Floats]:
    """The level motions around the guess that put most probes on the target's upright voxels."""
    reach = min(max_speed * elapsed, 3 * _MOST_STEPS * target.cell)
    steps = min(int(np.ceil(reach / (1.5 * target.cell))), _MOST_STEPS)
    side = np.linspace(-reach, reach, 2 * steps + 1)
    shifts = np.stack(np.meshgrid(side, side, 0), axis=-1).reshape(-1, 3)
    shifts = shifts[np.linalg.norm(shifts, axis=1) <= 1.01 * reach]
    turns = min(round(_FASTEST_TURN * elapsed / _TURN_STEP), _MOST_TURNS)
    motions, scores = [], []
    for turn in range(-turns, turns + 1):
        turned = guess @ _motion(np.array([0, 0, 0, 0, 0, turn * _TURN_STEP]))
        places = transformed(probes, turned) + shifts[:, None]
        hits = nearest_ids(target, places.reshape(-1, 3), np.inf) >= NOISE
        scores.append(hits.reshape(len(shifts), -1).sum(axis=1))
        motions.append(np.tile(turned, (len(shifts), 1, 1)))
        motions[-1][:, :3, 3] += shifts
    best = np.argsort(-np.concatenate(scores), kind="stable")[:_STARTS]
    return list(np.concatenate(motions)[best])


def _align(target: VoxelMap, points: Floats, ids: Labels, pose: Floats) -> tuple[Floats, float]:
    """Gauss-Newton with a narrowing kernel. The fitness is the share of upright inliers."""
    matches, fitness = np.empty(len(points), np.int32), 0.0
    moved, width = np.inf, _WIDEST
    for _ in range(_MOST_STEPS):
        system = np.zeros((6, 7))
        search = moved > _STALE
        fitness, radius = _linearise(target, points, ids, pose, width, search, matches, system)
        # Damping keeps the guess in directions that the scene leaves free, as along a tunnel.
        scales = np.array([1, 1, 1, radius, radius, radius]) / target.cell
        system.flat[::8] += scales**2
        step = -np.linalg.solve(system[:, :6], system[:, 6])
        pose = _motion(step.astype(np.float64)) @ pose
        size = math.hypot(*(step * scales).tolist())
        moved = size if search else moved + size
        if size < _SETTLED * width:
            if width == _NARROWEST:
                break
            width = _NARROWEST
        width = max(width / 2, _NARROWEST)
    return pose, fitness


@kernel
def _linearise(
    target: VoxelMap,
    points: Floats,
    ids: Labels,
    pose: Floats,
    width: float,
    search: bool,
    matches: Labels,
    system: Floats,
) -> tuple[float, float]:
    """Add up the normal equations. Return the fitness, and the points' typical range."""
    place, weights, jacobian = np.empty(3), np.empty((3, 3)), np.zeros((3, 7))
    for axis in range(3):
        jacobian[axis, axis] = 1
    inliers, upright, radius = 0.0, 1, target.cell
    for i in range(len(points)):
        for axis in range(3):
            place[axis] = pose[axis, 3]
            for other in range(3):
                place[axis] += pose[axis, other] * points[i, other]
        x, y, z, is_ground = place[0], place[1], place[2], ids[i] == GROUND
        radius += np.sqrt(x * x + y * y + z * z) / len(points)
        upright += not is_ground
        if search:
            matches[i] = nearest_voxel(target, x, y, z, is_ground, np.inf)
        voxel = matches[i]
        if voxel < 0:
            continue
        _information(target, voxel, weights)
        jacobian[0, 4], jacobian[0, 5], jacobian[1, 3] = z, -y, -z
        jacobian[1, 5], jacobian[2, 3], jacobian[2, 4] = x, y, -x
        for axis in range(3):
            jacobian[axis, 6] = place[axis] - target.means[voxel, axis]
        square = 0.0
        for axis in range(3):
            for other in range(3):
                square += jacobian[axis, 6] * weights[axis, other] * jacobian[other, 6]
        robust = 1 / (1 + square * (_NOISE / width) ** 2) ** 2
        inliers += 0.0 if is_ground else robust
        for row in range(6):
            for axis in range(3):
                weighted = 0.0
                for other in range(3):
                    weighted += jacobian[other, row] * weights[other, axis]
                for column in range(7):
                    system[row, column] += robust * weighted * jacobian[axis, column]
    return inliers / upright, radius


@inline
def _information(voxels: VoxelMap, voxel: int, inverted: Floats) -> None:
    """The inverse of a voxel's covariance, widened where the voxel may be part of a larger surface.

    A single ring must not pass for a line, as it moves with the sensor. So the ground is taken to
    extend sideways, and everything else upwards.
    """
    area, own = voxels.cell**2, voxels.covariances[voxel]
    xx, xy, xz, yy, yz, zz = own[0], own[1], own[2], own[3], own[4], own[5]
    # Adding the square widens the long axes, along which the mean depends on the grid.
    gain = 200 / area
    xx, xy, xz, yy, yz, zz = (
        xx + gain * (xx * xx + xy * xy + xz * xz),
        xy + gain * (xx * xy + xy * yy + xz * yz),
        xz + gain * (xx * xz + xy * yz + xz * zz),
        yy + gain * (xy * xy + yy * yy + yz * yz),
        yz + gain * (xy * xz + yy * yz + yz * zz),
        zz + gain * (xz * xz + yz * yz + zz * zz),
    )
    floor = area * (_NOISE**2 + 0.2 / voxels.counts[voxel] ** 3)
    if voxels.ids[voxel] == GROUND:
        xx, yy, zz = xx + 25 * area, yy + 25 * area, zz + area * _NOISE**2
    else:
        xx, yy, zz = xx + floor, yy + floor, zz + floor + area * (zz < floor)
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    scale = 1 / (xx * a + xy * b + xz * c)
    inverted[0, 0] = scale * a
    inverted[0, 1] = inverted[1, 0] = scale * b
    inverted[0, 2] = inverted[2, 0] = scale * c
    inverted[1, 1] = scale * (xx * zz - xz * xz)
    inverted[1, 2] = inverted[2, 1] = scale * (xy * xz - xx * yz)
    inverted[2, 2] = scale * (xx * yy - xy * xy)
