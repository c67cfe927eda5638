"""Tells which planar patches of a scan are floor, wall and ceiling. Lengths are in metres."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Labels
from workbench.core.labels import GROUND
from workbench.core.setup.model import Setup, as_vector, level_axes
from workbench.core.setup.planes import Plane, supporting_plane
from workbench.core.work import Work
from workbench.spatial.patches import NONE, Planes, fit_planes, members_of

HEADROOM = 2.0
"""A ceiling is higher than this, and most furniture is lower."""
CEILING = 0
"""The owner of the ceiling's faces. Walls count from 1, and the floor is GROUND."""
SMALLEST_FACE = 0.12
"""In square metres."""

_LEVEL, _TILTED, _SLOPED = np.cos(np.radians([8, 40, 65]))
_UPRIGHT = np.sin(np.radians(12))
_CELL = 0.25
_MOST_CELLS_ACROSS = 2000
_THICKEST_WALL = 0.35
_WIDEST_OPENING = 1.5
_NARROWEST_WALL = 0.6


@dataclass(frozen=True, eq=False)
class Face:
    """A planar patch, in a frame whose z is the height above the floor's plane."""

    patch: int
    members: AnyArray
    area: float
    center: Floats
    axes: Floats
    """The normal and two directions in the plane, as rows. An upright face's last one is up."""
    low: Floats
    high: Floats
    """The bounds along the axes, from the centre."""
    bottom: float
    top: float
    owner: int = NONE

    @property
    def is_upright(self) -> bool:
        return bool(abs(self.axes[0, 2]) < _UPRIGHT)

    @property
    def length(self) -> float:
        return float(self.high[1] - self.low[1])

    @cached_property
    def ends(self) -> Floats:
        return np.asarray(self.center + np.outer([self.low[1], self.high[1]], self.axes[1]))

    def local(self, positions: Floats) -> Floats:
        """(3, N) coordinates along the axes."""
        return np.asarray(self.axes @ positions.T - (self.axes @ self.center)[:, None])


def floor_frame(
    planes: Planes, centers: Floats, setup: Setup, sensor: Floats | None
) -> tuple[Floats, Floats]:
    """A point of the floor, and the rotation that makes it level.

    The floor is the lowest large plane that is roughly level. If there is none, as in a view of a
    wall, it is taken to pass through the lowest points.
    """
    sample, up = centers[:: 1 + len(centers) // 3000], np.array(setup.up)
    large = np.argsort(-planes.areas, kind="stable")[:40]
    large = large[(planes.areas[large] > 2 * SMALLEST_FACE) & (planes.sides[large, 1] > 0.3)]
    normals = planes.axes[large, 0]
    if len(large) and not setup.known_up:
        found = [Plane(planes.centers[each], planes.axes[each, 0]) for each in large[:8]]
        eye = None if sensor is None else as_vector(sensor)
        support, bears = supporting_plane(found, sample, 0.04, None, eye, setup.up == (0, -1, 0))
        up = support.normal if bears else up
    # The largest planes give a better vertical than the set-up, which may be some degrees off.
    if (is_level := abs(normals @ up) > _TILTED).any():
        normals = normals * np.sign(normals @ up)[:, None]
        heights = normals @ sample.T - np.vecdot(normals, planes.centers[large])[:, None]
        beneath = np.mean(heights < -0.15, axis=1)
        scores = is_level * (beneath < 0.4) * planes.areas[large] * np.exp(-15 * beneath)
        if scores[best := scores.argmax()] > 0:
            return planes.centers[large[best]], level_axes(as_vector(normals[best]))
    return up * np.quantile(sample @ up, 0.001), level_axes(as_vector(up))


class Scan(NamedTuple):
    """The surfels of a scan, with z as the height above the floor's plane."""

    centers: Floats
    areas: Floats
    patches: Labels


def room_faces(scan: Scan, work: Work) -> list[Face]:
    """The faces of the floor, the ceiling and the walls, each with its owner. Larger come first."""
    faces = _faces(scan)
    if not faces:
        return []
    plan = _Plan(scan.centers, faces)
    lowest, highest = plan.extreme(faces, -1, 1), plan.extreme(faces, 1, 0)
    floors = [face for face in faces if _is_floor(face, lowest)]
    ceilings = [face for face in faces if _is_ceiling(face, scan.centers, highest)]
    under_ceiling, skyline = plan.extreme(ceilings, -1, 1), plan.extreme(faces, 1, 2)
    is_loose = np.ones(len(scan.centers), np.bool_)
    for face in floors + ceilings:
        is_loose[face.members] = False
    loose = np.flatnonzero(is_loose)[:: 1 + len(is_loose) // 20_000]
    others = scan.centers[loose], scan.areas[loose] * (1 + len(is_loose) // 20_000)
    walls = []
    for face in (each for each in faces if each.is_upright):
        work.check()
        heights = scan.centers[face.members, 2]
        # A wall reaches the ceiling along much of its length, and a cabinet does not.
        meets_ceiling, is_highest = (
            scan.areas[face.members] @ (heights > limit[face.members] - 0.2) > 0.04 * face.length
            for limit in (under_ceiling, skyline)
        )
        if face.bottom > HEADROOM - 0.1 and meets_ceiling:
            if face.length > _NARROWEST_WALL:
                walls.append(face)
        elif face.top > HEADROOM:
            gap = np.median(skyline[face.members]) - face.top
            if meets_ceiling or is_highest or (face.top > 2.5 and gap < 1):
                walls.append(face)
        elif face.length > 0.8 and face.top - face.bottom > 0.25:
            is_large = face.length > 2.5 and face.top > 1.3
            if meets_ceiling or (is_highest and (is_large or _is_outermost(face, *others))):
                walls.append(face)
    owned = [replace(face, owner=GROUND) for face in floors]
    owned += [replace(face, owner=CEILING) for face in ceilings]
    return sorted(owned + _grouped(walls), key=lambda face: -face.area)


def _faces(scan: Scan) -> list[Face]:
    planes, faces = fit_planes(*scan), []
    members = members_of(scan.patches, len(planes.areas))
    for patch in np.flatnonzero((planes.areas > SMALLEST_FACE) & (planes.sides[:, 1] > 0.07)):
        axes, own = planes.axes[patch, [0, 2, 1]], scan.centers.take(members[patch], axis=0)
        if abs(axes[0, 2]) < _UPRIGHT:
            along = np.array([-axes[0, 1], axes[0, 0], 0]) / np.hypot(*axes[0, :2])
            axes = np.array([axes[0], along, np.cross(axes[0], along)])
        local, center = axes @ own.T, planes.centers[patch]
        bounds = local.min(axis=1) - axes @ center, local.max(axis=1) - axes @ center
        heights = float(own[:, 2].min()), float(own[:, 2].max())
        faces.append(
            Face(patch, members[patch], planes.areas[patch], center, axes, *bounds, *heights)
        )
    return sorted(faces, key=lambda face: -face.area)


class _Plan:
    """A raster of the top view."""

    def __init__(self, centers: Floats, faces: list[Face]) -> None:
        self._heights, plan = centers[:, 2].copy(), centers[:, :2].T.copy()
        covered = plan.take(np.concatenate([face.members for face in faces]), axis=1)
        low, extent = covered.min(axis=1, keepdims=True), np.ptp(covered, axis=1, keepdims=True)
        cell = max(_CELL, extent.max() / _MOST_CELLS_ACROSS)
        x, y = ((plan - low).clip(0, extent) / cell).astype(np.intp)
        self._shape = x.max() + 1, y.max() + 1
        self._cells = x * self._shape[1] + y

    def extreme(self, faces: list[Face], sign: int, reach: int) -> Floats:
        """For each surfel, the highest (1) or lowest (-1) of these faces within `reach` cells."""
        raster = np.full(self._shape, -np.inf)
        for face in faces:
            cells, heights = self._cells[face.members], self._heights[face.members]
            np.maximum.at(raster.ravel(), cells, sign * heights)
        for view in (raster, raster.T) * reach:
            view[1:] = np.maximum(view[1:], view[:-1])
            view[:-1] = np.maximum(view[1:], view[:-1])
        return sign * raster.take(self._cells)


def _is_floor(face: Face, lowest: Floats) -> bool:
    """It lies in the floor's plane, or is too large for furniture and has nothing beneath it."""
    if abs(face.axes[0, 2]) < _LEVEL:
        return False
    if abs(face.center[2]) < 0.04 + 0.01 * np.hypot(*face.center[:2]):
        return True
    is_lowest = np.mean(lowest[face.members] > face.bottom - 0.1) > 0.6
    return bool(is_lowest and face.top < HEADROOM and (face.area > 8 or face.top < 0))


def _is_ceiling(face: Face, centers: Floats, highest: Floats) -> bool:
    """It is overhead with nothing above it. The underside of a beam has the ceiling just above."""
    if abs(face.axes[0, 2]) < _SLOPED or face.top < HEADROOM + 0.1:
        return False
    gap = np.median(highest[face.members] - centers[face.members, 2])
    is_large = face.area > 1.5 or face.top > HEADROOM + 0.3
    return bool((gap < 0.2 and is_large) or (gap < 0.6 and face.length > 2.5) or face.area > 8)


def _is_outermost(face: Face, centers: Floats, areas: Floats) -> bool:
    """Whether one side of it is empty, where furniture would have its top or a wall behind it."""
    depths, along, _ = face.local(centers)
    is_near = (along > face.low[1] - 0.3) & (along < face.high[1] + 0.3) & (abs(depths) < 1)
    behind = min(areas @ (is_near & (side * depths > 0.12)) for side in (-1, 1))
    return bool(behind < 0.08 * face.area)


def _grouped(faces: list[Face]) -> list[Face]:
    """Give one owner to the faces of each wall: its two sides, its stretches and its reveals.

    What only hangs from the ceiling, such as the side of a beam, belongs to the ceiling.
    """
    owners = np.arange(len(faces))
    if not faces:
        return []
    ends, lengths = np.array([f.ends for f in faces]), np.array([f.length for f in faces])
    normals = np.array([face.axes[0] for face in faces])
    hangs = np.array([face.bottom > HEADROOM - 0.1 for face in faces])
    gaps = np.empty((len(faces), len(faces)))
    for index, face in enumerate(faces):
        depths, along, _ = face.local(ends.reshape(-1, 3)).reshape(3, -1, 2)
        beside = np.maximum(along.min(axis=1) - face.high[1], face.low[1] - along.max(axis=1))
        gaps[index] = np.hypot(beside.clip(0), abs(depths).min(axis=1))
        depth = abs(depths.mean(axis=1))
        is_same = (abs(normals @ face.axes[0]) > _LEVEL) & (np.arange(len(faces)) >= index)
        is_same &= np.where(
            depth < 0.1,
            beside < _WIDEST_OPENING,
            (depth < _THICKEST_WALL) & (beside < 0.2) & ~hangs,
        )
        if face.length > _NARROWEST_WALL and not hangs[index]:
            owners[np.isin(owners, owners[is_same])] = owners[index]
    is_narrow = np.bincount(owners, lengths, len(faces))[owners] <= _NARROWEST_WALL
    for index in np.flatnonzero(is_narrow):
        is_near = gaps[:, index] < 0.2
        if (is_host := is_near & ~is_narrow & ~hangs).any():
            owners[index] = owners[np.where(is_host, gaps[:, index], np.inf).argmin()]
        else:  # The faces of a column have only each other.
            owners[np.isin(owners, owners[is_near & is_narrow])] = owners[index]
    stands = np.bincount(owners, ~hangs, len(faces)) > 0
    numbers = np.where(stands, stands.cumsum(), CEILING)[owners]
    return [replace(face, owner=int(number)) for face, number in zip(faces, numbers, strict=True)]
