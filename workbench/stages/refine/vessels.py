"""Finds the parts of upright cups, mugs and bowls, whose walls are surfaces of revolution.

Every patch here is levelled, with z as the height above the table.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats

_STEEP = 0.8
"""On a wall, a unit normal has a z of less than this."""
_FEWEST_ON_A_WALL = 24
_MOST_ASKEW = np.sin(np.radians(15))
_LEAST_ARC = np.radians(40)
# These lengths are multiples of the tolerance, which is 4 mm by default.
_WALL_THICKNESS, _HANDLE_CLEARANCE, _HANDLE_WIDTH, _HANDLE_REACH = 2, 3, 6, 12


class SurfacePatch(NamedTuple):
    """A sample of one cluster, with normals that point away from the object."""

    points: Floats
    normals: Floats
    size: int
    """The number of points in the whole cluster."""


class Wall(NamedTuple):
    """A surface of revolution about a vertical axis."""

    axis: Floats
    """(2,): its x and y."""
    profile: Floats
    """The squared radius as a quadratic in z, which covers cylinders, cones and spheres."""
    bottom: float
    rim: float

    def offsets(self, points: Floats) -> Floats:
        """How far each point is outside the wall, horizontally."""
        squares = np.polyval(self.profile, points[:, 2].clip(self.bottom, self.rim))
        return np.asarray(np.hypot(*(points[:, :2] - self.axis).T) - np.sqrt(squares.clip(0)))

    def is_inner_side(self, patch: SurfacePatch) -> bool:
        """Whether a good part of the patch faces the axis."""
        radial = patch.points[:, :2] - self.axis
        return bool(
            np.mean(np.vecdot(patch.normals[:, :2], radial) < -np.hypot(*radial.T) / 2) > 0.1
        )


def vessel_parts(patches: Sequence[SurfacePatch], tolerance: float) -> Iterator[tuple[int, int]]:
    """Pair each open vessel with the other pieces of its wall, its bottom and its handle."""
    for number, patch in enumerate(patches):
        if (wall := _fitted_wall(patch, tolerance)) is None:
            continue
        pieces = [n for n, each in enumerate(patches) if _is_on(wall, each, patch.size, tolerance)]
        if not any(wall.is_inner_side(patches[n]) for n in (number, *pieces)):
            continue
        size = sum(patches[n].size for n in {number, *pieces})
        for other, part in enumerate(patches):
            is_small = part.size < size / 3
            if other in pieces or (is_small and _is_attached(wall, part.points, tolerance)):
                yield number, other


def _fitted_wall(patch: SurfacePatch, tolerance: float) -> Wall | None:
    """Fit by algebraic least squares. The second fit leaves out what is far from the first."""
    is_steep = abs(patch.normals[:, 2]) < _STEEP
    points, normals = patch.points[is_steep], patch.normals[is_steep, :2]
    middle, is_near = patch.points[:, :2].mean(axis=0), np.ones(len(points), np.bool_)
    for _ in range(2):
        if is_near.sum() < max(_FEWEST_ON_A_WALL, 0.7 * len(points)):
            return None
        plan, heights = points[is_near, :2] - middle, points[is_near, 2]
        fit = np.linalg.lstsq(np.c_[2 * plan, np.vander(heights, 3)], np.vecdot(plan, plan))[0]
        profile = fit[2:] + np.array([0, 0, fit[:2] @ fit[:2]])
        wall = Wall(middle + fit[:2], profile, heights.min(), patch.points[:, 2].max())
        is_near = abs(wall.offsets(points)) < _WALL_THICKNESS * tolerance
    # A small box is as near to a cylinder, but its normals miss the axis.
    turns = (points[:, :2] - wall.axis) @ [1, 1j]
    askew = abs(np.sin(np.angle(turns) - np.angle(normals @ [1, 1j])))
    is_round = (
        np.median(askew) < _MOST_ASKEW
        and np.ptp(np.angle(turns * turns.mean().conj())) > _LEAST_ARC
    )
    return wall if is_round else None


def _is_on(wall: Wall, patch: SurfacePatch, size: int, tolerance: float) -> bool:
    """A large piece must end at the same rim, or it may be another cup of a stack."""
    thickness, heights = _WALL_THICKNESS * tolerance, patch.points[:, 2]
    if not -thickness < wall.rim - heights.max() < (np.inf if patch.size < size / 3 else thickness):
        return False
    beside = patch.points[heights > wall.bottom]
    is_beside = len(beside) > len(heights) / 3
    return is_beside and bool(np.mean(abs(wall.offsets(beside)) < thickness) > 0.8)


def _is_attached(wall: Wall, points: Floats, tolerance: float) -> bool:
    """Whether it is the bottom, or a handle: thin, close to the wall and clear of the table."""
    offsets, lowest, highest = wall.offsets(points), points[:, 2].min(), points[:, 2].max()
    if np.median(offsets) < 0:
        return bool(offsets.max() < tolerance and highest < _HANDLE_WIDTH * tolerance)
    turns = (points[:, :2] - wall.axis) @ [1, 1j]
    across = (turns * np.exp(-1j * np.angle(turns.mean()))).imag
    return bool(
        lowest > _HANDLE_CLEARANCE * tolerance
        and highest < wall.rim + _WALL_THICKNESS * tolerance
        and offsets.min() < _HANDLE_WIDTH * tolerance
        and offsets.max() < _HANDLE_REACH * tolerance
        and np.ptp(np.quantile(across, [0.1, 0.9])) < _HANDLE_WIDTH * tolerance
    )
