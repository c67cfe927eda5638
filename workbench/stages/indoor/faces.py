"""Tells which planar patches of a scan are floor, wall and ceiling. Lengths are in metres."""

import math
from dataclasses import dataclass, replace

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Mask
from workbench.core.jit import kernel
from workbench.core.labels import GROUND
from workbench.core.work import Work
from workbench.spatial.patches import NONE, Planes, fit_planes, members_of
from workbench.stages.indoor.frame import (
    HEADROOM,
    LARGER_THAN_FURNITURE,
    PARALLEL,
    SMALLEST_FLOOR,
    Scan,
)

CEILING = 0
"""The owner of the ceiling's faces. Walls count from 1, and the floor is GROUND."""
THICKEST_WALL = 0.35

_SLOPED, _UPRIGHT = np.cos(np.radians([65, 78]))
_CELL = 0.25
_MOST_CELLS_ACROSS = 1000
_WIDEST_OPENING = 2.5
_NARROWEST_WALL = 0.6
_SHORTEST_BEAM = 2.0


@dataclass(frozen=True, eq=False)
class Face:
    """A planar patch, in the frame of its `Scan`."""

    members: AnyArray
    area: float
    center: Floats
    axes: Floats
    """The normal and two directions in the plane, as rows. An upright face's last one is up."""
    low: Floats
    high: Floats
    """The bounds along the axes, from the centre."""
    storey: int
    bottom: float
    middle: float
    top: float
    """Heights within the storey."""
    owner: int = NONE

    @property
    def is_upright(self) -> bool:
        return bool(abs(self.axes[0, 2]) < _UPRIGHT)

    @property
    def hangs(self) -> bool:
        return self.bottom > HEADROOM - 0.1

    @property
    def length(self) -> float:
        return float(self.high[1] - self.low[1])

    def local(self, positions: Floats) -> Floats:
        """(3, N) coordinates along the axes."""
        return np.asarray(self.axes @ positions.T - (self.axes @ self.center)[:, None])


def are_faces(planes: Planes) -> Mask:
    """Whether each patch is large enough to count, and is not just strays that line up."""
    is_large = (planes.areas > 0.12) & (planes.sides[:, 1] > 0.07)
    return is_large & ((planes.fill > 0.25) | (planes.areas > 3))


def room_faces(scan: Scan, sensor: Floats | None, work: Work) -> list[Face]:
    """The faces of the floor, the ceiling and the walls, each with its owner. Larger come first."""
    if not (faces := _faces(scan)):
        return []
    plan = _Plan(scan, faces)
    lowest, highest, skyline = (plan.extreme(faces, *how) for how in [(-1, 1), (1, 0), (1, 2)])
    floors = [face for face in faces if _is_floor(face, lowest)]
    ceilings = [face for face in faces if _is_ceiling(face, scan.heights, highest, skyline)]
    under_ceiling, layout = plan.extreme(ceilings, -1, 1), _Layout(faces)
    lowest_wall = min(layout.tops.max(), HEADROOM) / 2

    def is_wall(face: Face) -> bool:
        work.check()
        # A wall reaches the ceiling along much of its length, and a cabinet does not.
        is_at_ceiling = scan.heights[face.members] > under_ceiling[face.members] - 0.2
        if scan.areas[face.members] @ is_at_ceiling > 0.04 * face.length:
            return not face.hangs or face.length > _NARROWEST_WALL
        # The leaves of a plant, or the backs of some chairs, can fit a thick plane.
        if face.high[0] - face.low[0] > 0.2 * face.length:
            return False
        gap = ranked(skyline[face.members], 0.3) - face.top
        is_highest = gap < 0.06 + 0.05 * min(face.length, 3)
        if face.top > HEADROOM:
            return not face.hangs and (is_highest or (face.top > 2.5 and gap < 1))
        is_wide = face.length > 0.7 and face.top > max(lowest_wall, face.bottom + 0.25)
        is_large = face.length > 2.5 and face.top > 1.3
        if not (is_wide and is_highest and (is_large or layout.is_outermost(face, floors))):
            return False
        return sensor is None or not _is_seen_over(face, scan, sensor)

    are_walls = np.array([face.is_upright and is_wall(face) for face in faces])
    for index in np.flatnonzero(are_walls & (layout.lengths > _NARROWEST_WALL)):
        are_walls |= layout.continuations(faces[index])
    owned = [replace(face, owner=GROUND) for face in floors]
    owned += [replace(face, owner=CEILING) for face in ceilings]
    owned += _grouped([faces[index] for index in np.flatnonzero(are_walls)])
    return sorted(owned, key=lambda face: -face.area)


def ranked(values: Floats, share: float) -> float:
    """A quantile of a sample."""
    ordered = np.sort(values[:: 1 + len(values) // 200])
    return float(ordered[int(share * len(ordered))])


def _faces(scan: Scan) -> list[Face]:
    planes = fit_planes(scan.centers, scan.areas, scan.patches)
    axes = planes.axes[:, [0, 2, 1]].copy()
    is_upright = abs(axes[:, 0, 2]) < _UPRIGHT
    normals = axes[is_upright, 0]
    along = np.cross((0, 0, 1), normals) / np.hypot(normals[:, :1], normals[:, 1:2])
    axes[is_upright] = np.stack([normals, along, np.cross(normals, along)], axis=1)
    low, high, sums = _extents(scan, planes.centers, axes)
    large, faces = np.flatnonzero(are_faces(planes)), []
    for patch, own in zip(large, members_of(scan.patches, large), strict=True):
        shape = planes.areas[patch], planes.centers[patch], axes[patch]
        levels = low[patch, 3], sums[patch] / len(own), high[patch, 3]
        faces.append(
            Face(own, *shape, low[patch, :3], high[patch, :3], scan.storeys[own[0]], *levels)
        )
    return sorted(faces, key=lambda face: -face.area)


@kernel
def _extents(scan: Scan, centers: Floats, axes: Floats) -> tuple[Floats, Floats, Floats]:
    """Each patch's bounds along its three axes and in height, and the sum of its heights."""
    low, high = np.full((len(axes), 4), np.inf), np.full((len(axes), 4), -np.inf)
    sums = np.zeros(len(axes))
    for surfel, patch in enumerate(scan.patches):
        if patch == NONE:
            continue
        sums[patch] += scan.heights[surfel]
        for i in range(4):
            place = scan.heights[surfel] if i == 3 else 0.0
            for j in range(3 * (i < 3)):
                place += axes[patch, i, j] * (scan.centers[surfel, j] - centers[patch, j])
            low[patch, i], high[patch, i] = min(low[patch, i], place), max(high[patch, i], place)
    return low, high, sums


class _Plan:
    """A raster of the top view of each storey."""

    def __init__(self, scan: Scan, faces: list[Face]) -> None:
        self._heights, plan = scan.heights, scan.centers[:, :2].T.copy()
        covered = plan.take(np.concatenate([face.members for face in faces]), axis=1)
        low, extent = covered.min(axis=1, keepdims=True), np.ptp(covered, axis=1, keepdims=True)
        cell = max(_CELL, extent.max() / _MOST_CELLS_ACROSS)
        x, y = ((plan - low).clip(0, extent) / cell).astype(np.intp)
        self._shape = x.max() + 1, scan.storeys.max() + 1, y.max() + 1
        self._cells = (x * self._shape[1] + scan.storeys) * self._shape[2] + y

    def extreme(self, faces: list[Face], sign: int, reach: int) -> Floats:
        """For each surfel, the highest (1) or lowest (-1) of these faces within `reach` cells."""
        raster = np.full(self._shape, -np.inf)
        if faces:
            members = np.concatenate([face.members for face in faces])
            np.maximum.at(raster.ravel(), self._cells[members], sign * self._heights[members])
        for view in (raster, raster.T) * reach:
            view[1:] = np.maximum(view[1:], view[:-1])
            view[:-1] = np.maximum(view[1:], view[:-1])
        return np.asarray(sign * raster.take(self._cells))


def _is_floor(face: Face, lowest: Floats) -> bool:
    """It lies in the floor's plane, or is too large for furniture and has nothing beneath it."""
    if abs(face.axes[0, 2]) < PARALLEL or face.top > HEADROOM or face.area < SMALLEST_FLOOR:
        return False
    if face.area < 1.5 and face.high[0] - face.low[0] > 0.08:  # It is a low, rounded object.
        return False
    if abs(face.middle) < 0.04 + min(0.01 * math.hypot(*face.center[:2]), 0.15):
        return True
    is_lowest = ranked(lowest[face.members], 0.4) > face.bottom - 0.1
    return is_lowest and (face.area > LARGER_THAN_FURNITURE or face.top < 0)


def _is_seen_over(face: Face, scan: Scan, sensor: Floats) -> bool:
    """Whether the sensor sees past the top of an upright face, as it cannot with a wall."""
    stride = 1 + len(scan.centers) // 5000
    eye, targets = face.local(sensor[None]), face.local(scan.centers[::stride])
    is_behind = targets[0] * np.sign(eye[0]) < -0.2
    rays = targets[:, is_behind] - eye
    _, along, up = eye - rays * eye[0] / rays[0]
    is_over = (up > face.high[2] - 0.2) & (along > face.low[1] + 0.1) & (along < face.high[1] - 0.1)
    return bool(stride * scan.areas[::stride][is_behind] @ is_over > 0.1 * face.length)


def _is_ceiling(face: Face, heights: Floats, highest: Floats, skyline: Floats) -> bool:
    """It is overhead with nothing above it. A beam has the ceiling just above, but is long."""
    if abs(face.axes[0, 2]) < _SLOPED or face.top < HEADROOM + 0.1:
        return False
    if abs(face.axes[0, 2]) < PARALLEL and len(face.members) < 100:  # A few strays fit some slope.
        return False
    is_long, own = face.length > _SHORTEST_BEAM, heights[face.members]
    if face.area < 1.5 and not is_long:  # It may be a lamp, or the top of a cabinet.
        return ranked(skyline[face.members] - own, 0.5) < 0.08 and face.top > HEADROOM + 0.3
    gap = ranked(highest[face.members] - own, 0.5)
    return gap < (0.6 if is_long else 0.2) or face.area > LARGER_THAN_FURNITURE


class _Layout:
    """How faces lie relative to an upright one. Each array has a row per face."""

    def __init__(self, faces: list[Face]) -> None:
        ends = [f.center + along * f.axes[1] for f in faces for along in (f.low[1], f.high[1])]
        self._ends, self._normals = np.array(ends), np.array([face.axes[0] for face in faces])
        self.lengths, self.bottoms, self.tops, self._storeys, self._areas = np.array(
            [(face.length, face.bottom, face.top, face.storey, face.area) for face in faces]
        ).T

    def seen_from(self, face: Face) -> tuple[Floats, Floats, Floats]:
        """The (F, 2) depths of their ends, their gaps along the face, and their cosines with it."""
        depths, along, _ = face.local(self._ends).reshape(3, -1, 2)
        first, second = along.T
        gaps = np.maximum(
            np.minimum(first, second) - face.high[1], face.low[1] - np.maximum(first, second)
        )
        gaps[self._storeys != face.storey] = np.inf
        return depths, gaps, abs(self._normals @ face.axes[0])

    def is_outermost(self, face: Face, floors: list[Face]) -> bool:
        """Whether nothing is behind it, where furniture would have its top or the wall."""
        if not floors:
            return True
        depths, gaps, cosines = self.seen_from(face)
        behind = -np.sign((floors[0].center - face.center) @ face.axes[0]) * depths.mean(axis=1)
        is_across = (abs(self._normals[:, 2]) < _UPRIGHT) & (cosines < 0.7)
        is_behind = (gaps < 0.3) & ~is_across & (behind > 0.1) & (behind < 1.2)
        return bool(self._areas @ is_behind < face.area / 3)

    def continuations(self, wall: Face) -> Mask:
        """The faces that lie in the plane of a wall, beyond a door or a shadow."""
        depths, gaps, cosines = self.seen_from(wall)
        is_in_line = (cosines > PARALLEL) & (abs(depths).max(axis=1) < 0.04 + 0.02 * gaps)
        is_in_line &= (gaps > -0.1) & (gaps < _WIDEST_OPENING) & (self.tops > wall.bottom)
        is_tall = (self.tops - self.bottoms > 0.25) & ((gaps < 0.2) | (self.tops > wall.top / 2))
        return np.asarray(is_in_line & is_tall)


def _grouped(faces: list[Face]) -> list[Face]:
    """Give one owner to the faces of each wall: its two sides, its stretches and its reveals.

    What only hangs from the ceiling belongs to it if it is as long as a beam.
    """
    if not faces:
        return []
    layout, owners = _Layout(faces), np.arange(len(faces))
    hangs = np.array([face.hangs for face in faces])
    for index in np.flatnonzero((layout.lengths > _NARROWEST_WALL) & ~hangs):
        depths, gaps, cosines = layout.seen_from(faces[index])
        depth = abs(depths.mean(axis=1))
        is_same = (depth < 0.1) & (gaps < _WIDEST_OPENING)
        is_same |= (depth < THICKEST_WALL) & (gaps < 0.2) & ~hangs
        # A smaller face's plane is too uncertain to measure a larger one by.
        is_same[:index] = False
        owners[np.isin(owners, owners[is_same & (cosines > PARALLEL)])] = owners[index]
    is_narrow = np.bincount(owners, layout.lengths > _NARROWEST_WALL, len(faces))[owners] == 0
    distances = np.empty((len(faces), np.count_nonzero(is_narrow)))
    for row, face in zip(distances, faces, strict=True):
        depths, gaps, _ = layout.seen_from(face)
        row[:] = np.hypot(gaps.clip(0), abs(depths).min(axis=1))[is_narrow]
    for index, away in zip(np.flatnonzero(is_narrow), distances.T, strict=True):
        if (is_host := (away < 0.2) & ~is_narrow & ~hangs).any():
            owners[index] = owners[np.where(is_host, away, np.inf).argmin()]
        else:  # The faces of a column have only each other.
            owners[np.isin(owners, owners[(away < 0.2) & is_narrow])] = owners[index]
    stands = np.bincount(owners, ~hangs, len(faces)) > 0
    numbers = np.where(stands, stands.cumsum(), CEILING)[owners]
    owned = (replace(face, owner=int(number)) for face, number in zip(faces, numbers, strict=True))
    return [face for face in owned if face.owner != CEILING or face.length > _SHORTEST_BEAM]
