"""Labels the points of the shell of a room: its floor, its walls and its ceiling."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Indices, Labels
from workbench.core.jit import kernel
from workbench.core.labels import GROUND
from workbench.core.parameters import Length, parameter
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.patches import (
    NONE,
    Surfels,
    connected_components,
    fit_planes,
    grow_patches,
    make_surfels,
)
from workbench.spatial.points import Points
from workbench.stages.indoor.faces import (
    CEILING,
    HEADROOM,
    SMALLEST_FACE,
    Face,
    Scan,
    floor_frame,
    room_faces,
)
from workbench.stages.selection import HEIGHT, Finished, Selection, StageResult
from workbench.stages.stage import Preparation

_SLACK = 3.0
_COARSER = 3
_FACES_PER_VOXEL = 3
_CELLS = 3.2, 0.8, 0.25
_PRIOR_WEIGHT = 6
_MEAN_DEVIATIONS = 4.0
_MOST_DEVIATION = 0.1
_BEHIND = 0.35
_TRIM = 0.1
_BLOCK = 64


class RoomShell(Preparation):
    """Takes the floor as the ground, and makes a cluster of each wall and of the ceiling.

    Planar patches grow over voxels, and again over larger voxels where the scan is sparse or noisy.
    The lowest large level patch is the floor. The ceiling is overhead with nothing above it, and a
    wall is upright and reaches the ceiling, or has nothing behind it. Each follows the local warp
    and noise of the scan. Their clusters have the class `wall` or `ceiling`, and later stages and
    the algorithm do not see them. The cost is that of sorting the points.

    >>> recipe = wb.Recipe(wb.Euclidean(distance=0.05), [wb.RoomShell()], unit="m")
    """

    slot = "ground"
    method = "room"
    title = "Floor, walls and ceiling"
    advice = "Removes the floor of a room as ground, and sets its walls and ceiling aside."
    derives = (HEIGHT,)

    distance: Length = parameter(
        0.015,
        "Points within this distance of a surface belong to it. It widens where the scan is noisy",
        title="Inlier distance",
    )
    voxel: Length = parameter(
        0.05, "Edge length of the voxels in which planes are sought", title="Voxel size"
    )
    headroom: Length = parameter(
        HEADROOM,
        "A ceiling is higher than this. The sizes expected of walls are in proportion to it",
        advanced=True,
    )

    def apply(self, selection: Selection, work: Work) -> StageResult:
        points, metre = selection.points, self.headroom / HEADROOM
        surfels = make_surfels(points, self.voxel, _SLACK, work)
        centers, areas = surfels.centers / metre, surfels.areas / metre**2
        patches = self._patches(surfels, areas, work)
        sensor = points.setup.sensor and (points.setup.sensor - surfels.origin) / metre
        planes = fit_planes(centers, areas, patches)
        base, rotation = floor_frame(planes, centers, points.setup, sensor)
        scan = Scan((centers - base) @ rotation.T, areas, patches)
        faces = room_faces(scan, work)

        samples = (surfels.samples / metre - base) @ rotation.T
        sizes = self.distance / metre, self.voxel / metre
        zones = _zones(faces, scan, samples, surfels.radii / metre, *sizes, work)
        owners, heights = np.empty(len(points), np.int32), np.empty(len(points))
        frame = np.vstack([rotation / metre, surfels.origin + base * metre])
        arguments = points.values, surfels.of_point, frame, zones, owners, heights
        work.spread(_label, len(points), POINTS_PER_PASS, *arguments)
        _absorb_trim(owners, surfels, zones.trim)

        sizes_found = np.bincount(owners - GROUND, minlength=CEILING + 1 - GROUND)[-GROUND:]
        (found,) = np.nonzero(sizes_found)
        ids = np.append(np.cumsum(sizes_found > 0) - 1, [NONE, NONE]).astype(np.int32).take(owners)
        classes = tuple("ceiling" if owner == CEILING else "wall" for owner in found)
        return StageResult(
            owners == NONE,
            are_ground=True,
            derived={HEIGHT: heights * metre},
            finished=Finished(ids, classes),
        )

    def _patches(self, surfels: Surfels, areas: Floats, work: Work) -> Labels:
        patches = grow_patches(surfels, self.distance, work)
        planes = fit_planes(surfels.centers, areas, patches)
        is_face = (planes.areas > SMALLEST_FACE) & (planes.sides[:, 1] > 1.4 * self.voxel)
        if len(rest := np.flatnonzero(~np.append(is_face, False)[patches])):
            rest_points = Points(surfels.centers[rest], work)
            coarse = make_surfels(rest_points, _COARSER * self.voxel, _SLACK, work)
            more = grow_patches(coarse, 2 * self.distance, work)[coarse.of_point]
            patches[rest] = np.where(more == NONE, NONE, more + len(is_face))
        return patches


class _Zones(NamedTuple):
    """The faces that pass through each voxel, and where exactly they lie there."""

    faces: Indices
    """(V, 3), padded with NONE."""
    limits: Floats
    """(V, 3, 3): a face's position along its normal, and its tolerances behind and in front."""
    normals: Floats
    owners: Labels
    """Each face's normal, which points into the room, and its owner."""
    floor: Floats
    """The height of the floor under each voxel."""
    trim: Labels
    """The wall or ceiling that each voxel is close to, or NONE."""


def _zones(
    faces: list[Face],
    scan: Scan,
    samples: Floats,
    radii: Floats,
    distance: float,
    voxel: float,
    work: Work,
) -> _Zones:
    centers, count = scan.centers, len(scan.centers)
    zones = _Zones(
        np.full((count, _FACES_PER_VOXEL), NONE, np.int32),
        np.empty((count, _FACES_PER_VOXEL, 3)),
        np.empty((len(faces), 3)),
        np.array([face.owner for face in faces], np.int32),
        np.zeros(count),
        np.full(count, NONE, np.int32),
    )
    filled, is_floor = np.zeros(count, np.intp), np.zeros(count, np.bool_)
    floors = [face for face in faces if face.owner == GROUND]
    for face in floors:
        is_floor[face.members] = True
    margins = np.minimum(2 * radii, 1)
    blocks = _Blocks(centers)
    for index, face in enumerate(faces):
        work.check()
        is_main = bool(floors) and face is floors[0]
        # The main floor extends under everything, so that it gives every point a height.
        near = np.arange(count) if is_main else blocks.near(face)
        local = face.local(centers.take(near, axis=0))
        inside = np.full(len(near), is_main)
        if not is_main:
            # A wall goes on down to the floor behind the furniture.
            low = face.low - (0, 0, face.bottom if face.owner > CEILING else 0)
            beyond = np.maximum(low[1:, None] - local[1:], local[1:] - face.high[1:, None])
            inside = np.maximum(*beyond) < margins[near]
        side, behind = np.sign(face.axes[0, 2]) * (1 if face.owner == GROUND else -1), _BEHIND
        if face.is_upright:
            seen = local[0, inside & is_floor[near]]
            front, back = (np.count_nonzero(abs(seen - each) < 0.4) for each in (0.5, -0.5))
            side, behind = (
                (1 if front >= back else -1),
                _BEHIND * (5 * min(front, back) < max(front, back)),
            )
        elif face.owner == CEILING and face.area < 8:
            behind = 0
        if not is_main:
            inside &= abs(local[0]) < _BEHIND + 2 * voxel + max(face.high[0], -face.low[0])
            near, local = near[inside], local.compress(inside, axis=1)
        own = face.local(samples.take(face.members, axis=0))
        offsets, deviations = _warp_and_noise(own, local, face)
        offsets, depths = side * offsets, side * (local[0] - offsets)
        ahead = (_MEAN_DEVIATIONS * deviations).clip(distance, max(_MOST_DEVIATION, distance))
        if face.owner == GROUND:
            is_over = is_main | (depths > -voxel)
            zones.floor[near[is_over]] = (centers[near, 2] - depths)[is_over]
            behind = _BEHIND if is_main else 0
        else:
            zones.trim[near[(abs(depths) < _TRIM) & (zones.trim[near] == NONE)]] = face.owner
        back = np.maximum(ahead, behind)
        crosses = (depths < ahead + voxel) & (depths > -back - voxel)
        crosses &= filled[near] < _FACES_PER_VOXEL
        near, zones.normals[index] = near[crosses], side * face.axes[0]
        positions = offsets + face.center @ zones.normals[index]
        zones.faces[near, filled[near]] = index
        zones.limits[near, filled[near]] = np.column_stack([positions, back, ahead])[crosses]
        filled[near] += 1
    return zones


class _Blocks:
    """Runs of surfels that are close together, so that a face need not look at all of them."""

    def __init__(self, centers: Floats) -> None:
        starts, self._count = np.arange(0, len(centers), _BLOCK), len(centers)
        low, high = np.minimum.reduceat(centers, starts), np.maximum.reduceat(centers, starts)
        self._middles, self._halves = (low + high) / 2, (high - low) / 2

    def near(self, face: Face) -> AnyArray:
        """The surfels within a metre of the face, and some more."""
        local, reach = face.local(self._middles).T, self._halves @ abs(face.axes).T + (0.6, 1, 1)
        low = face.low - (0, 0, face.bottom if face.is_upright else 0)
        (blocks,) = np.nonzero(((local > low - reach) & (local < face.high + reach)).all(axis=1))
        rows = (blocks[:, None] * _BLOCK + np.arange(_BLOCK)).ravel()
        return rows[rows < self._count]


def _warp_and_noise(own: Floats, places: Floats, face: Face) -> tuple[Floats, Floats]:
    """The mean depth of the face's `own` points near each place, and their mean deviation.

    Each cell's mean is drawn towards that of a larger cell, which so fills the gaps.
    """
    both = np.hstack([own[1:], places[1:]])
    both = both.clip(face.low[1:, None], face.high[1:, None]) - face.low[1:, None]
    count, sides = own.shape[1], face.high[1:] - face.low[1:]
    cells = []
    for size in _CELLS:
        size = max(size, sides.max() / 2000)
        x, y = (both / size).astype(np.intp)
        cells.append(x * (int(sides[1] / size) + 1) + y)

    def smoothed(values: Floats, levels: list[AnyArray]) -> Floats:
        means = np.full(both.shape[1], values.mean())
        for each in levels:
            sums = np.bincount(each[:count], values - means[:count], each.max() + 1)
            means += (sums / (np.bincount(each[:count], None, len(sums)) + _PRIOR_WEIGHT))[each]
        return means

    offsets = smoothed(own[0], cells)
    return offsets[count:], smoothed(abs(own[0] - offsets[:count]), cells[:-1])[count:]


@kernel
def _label(
    values: Floats,
    of_point: Indices,
    frame: Floats,
    zones: _Zones,
    owners: Labels,
    heights: Floats,
    start: int,
    stop: int,
) -> None:
    """A point goes to the nearest face within tolerance. `frame` is a rotation and an origin."""
    for row in span(start, stop):
        a, b = values[row, 0] - frame[3, 0], values[row, 1] - frame[3, 1]
        c = values[row, 2] - frame[3, 2]
        x = frame[0, 0] * a + frame[0, 1] * b + frame[0, 2] * c
        y = frame[1, 0] * a + frame[1, 1] * b + frame[1, 2] * c
        z = frame[2, 0] * a + frame[2, 1] * b + frame[2, 2] * c
        voxel, owner, least = of_point[row], NONE, np.inf
        for slot in range(_FACES_PER_VOXEL):
            face = zones.faces[voxel, slot]
            if face == NONE:
                break
            normal, limits = zones.normals[face], zones.limits[voxel, slot]
            depth = normal[0] * x + normal[1] * y + normal[2] * z - limits[0]
            if -limits[1] <= depth <= limits[2] and abs(depth) < least:
                owner, least = zones.owners[face], abs(depth)
        owners[row], heights[row] = owner, z - zones.floor[voxel]


def _absorb_trim(owners: Labels, surfels: Surfels, trim: Labels) -> None:
    """Give what lies wholly along a wall or the ceiling to it, such as skirting or a door frame."""
    (rows,) = np.nonzero(owners == NONE)
    voxels, groups = surfels.of_point.take(rows), np.full(len(trim), NONE, np.int32)
    groups[voxels] = 0
    parts = connected_components(surfels.neighbors, groups)
    (left,) = np.nonzero(parts != NONE)
    is_trim = np.bincount(parts[left], trim[left] != NONE) > 0.8 * np.bincount(parts[left])
    # A picture or a radiator is as close, but is neither a speck nor a strip.
    sides = fit_planes(surfels.centers, surfels.areas, parts)
    is_trim &= (sides.sides[:, 1] < 2 * np.median(surfels.radii)) | (
        sides.areas < 0.4 * sides.sides[:, 1] * sides.sides[:, 2]
    )
    owners[rows] = np.where(is_trim[parts[voxels]], trim[voxels], NONE)
