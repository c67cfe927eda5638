"""Where exactly the faces of a room lie, and which points are on them. Lengths are in metres."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Indices, Labels, Mask
from workbench.core.jit import kernel
from workbench.core.labels import GROUND
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.patches import NONE
from workbench.stages.indoor.faces import CEILING, THICKEST_WALL, Face, ranked
from workbench.stages.indoor.frame import LARGER_THAN_FURNITURE, Scan

_FACES_PER_VOXEL = 3
_CELLS = 4.0, 1.3, 0.45
_PRIOR_WEIGHT = 8
_MEAN_DEVIATIONS = 4.0
_WIDEST_TOLERANCE = 0.08
_TRIM = 0.1
_BLOCK = 64


class Zones(NamedTuple):
    """The faces that pass through each voxel, and where exactly they lie there."""

    faces: Indices
    """(V, 3), padded with NONE."""
    limits: Floats
    """(V, 3, 3): a face's position along its normal, and its tolerances behind and in front."""
    normals: Floats
    """Each face's normal, which points into the room."""
    owners: Labels
    floor: Floats
    """The height of the floor under each voxel."""
    trim: Labels
    """The wall or ceiling that each voxel is close to, or NONE."""
    scatter: Labels
    """The face's owner, if each voxel is so close to a face that it may be its noise, or NONE."""


def find_zones(faces: list[Face], scan: Scan, distance: float, voxel: float, work: Work) -> Zones:
    """A face reaches over its whole bounding rectangle, also where no patch has grown."""
    centers, count = scan.centers, len(scan.centers)
    zones = Zones(
        np.full((count, _FACES_PER_VOXEL), NONE, np.int32),
        np.empty((count, _FACES_PER_VOXEL, 3)),
        np.empty((len(faces), 3)),
        np.array([face.owner for face in faces], np.int32),
        centers[:, 2] - scan.heights,
        np.full(count, NONE, np.int32),
        np.full(count, NONE, np.int32),
    )
    filled, is_indoors = np.zeros(count, np.intp), np.zeros(count, np.bool_)
    for face in faces:
        is_indoors[face.members] = not face.is_upright
    main_floors = {face.storey: face for face in reversed(faces) if face.owner == GROUND}
    blocks = _Blocks(scan)
    for index, face in enumerate(faces):
        work.check()
        # The main floor extends under its whole storey, so that it gives every point a height.
        if is_main := face is main_floors.get(face.storey):
            (near,) = np.nonzero(scan.storeys == face.storey)
            local = face.local(centers.take(near, axis=0))
        else:
            near, local = blocks.near(face)
        if face.is_upright:
            side, behind = _inner_side(face, faces, local.compress(is_indoors[near], axis=1))
        else:
            side = np.sign(face.axes[0, 2]) * (1 if face.owner == GROUND else -1)
            is_slab = is_main or (face.owner == CEILING and face.area > LARGER_THAN_FURNITURE)
            behind = THICKEST_WALL * is_slab
        own = face.local(scan.samples.take(face.members, axis=0))
        own[0] *= side
        offsets, deviations = _warp_and_noise(own, local, face, distance / _MEAN_DEVIATIONS)
        depths = side * local[0] - offsets
        ahead = np.maximum(_MEAN_DEVIATIONS * deviations, 0.1 * scan.radii[near])
        ahead = np.minimum(ahead, max(_WIDEST_TOLERANCE, distance))
        if face.owner == GROUND:
            is_over = is_main | (depths > -voxel)
            zones.floor[near[is_over]] = (centers[near, 2] - depths)[is_over]
        else:
            # Beams and ducts that are too sparse for a patch hang further from the ceiling.
            is_close = abs(depths) < (THICKEST_WALL if face.owner == CEILING and behind else _TRIM)
            zones.trim[near[is_close & (zones.trim[near] == NONE)]] = face.owner
        zones.scatter[near[abs(depths) < 1.6 * ahead]] = face.owner
        back = np.maximum(ahead, behind)
        crosses = (depths < ahead + voxel) & (depths > -back - voxel)
        (rows,) = np.nonzero(crosses & (filled[near] < _FACES_PER_VOXEL))
        near, zones.normals[index] = near[rows], side * face.axes[0]
        positions, slots = offsets[rows] + face.center @ zones.normals[index], filled[near]
        zones.faces[near, slots] = index
        zones.limits[near, slots] = np.column_stack([positions, back[rows], ahead[rows]])
        filled[near] += 1
    return zones


def _inner_side(wall: Face, faces: list[Face], indoors: Floats) -> tuple[int, float]:
    """Which way a wall faces, and how thick it is. `indoors` is the floor and ceiling beside it."""
    front, back = (
        len(np.unique(indoors[1, abs(indoors[0] - depth) < 0.15] // 0.2)) for depth in (0.2, -0.2)
    )
    if 2 * min(front, back) < max(front, back):
        return (1 if front > back else -1), THICKEST_WALL * (wall.owner != CEILING)
    # With a room on both sides, it ends at its other face.
    for other in faces:
        if other.owner == wall.owner != CEILING and other.length > 1:
            depth = float((other.center - wall.center) @ wall.axes[0])
            if 0.05 < abs(depth) < THICKEST_WALL:
                return (1 if depth < 0 else -1), abs(depth)
    return 1, 0.0


class _Blocks:
    """Runs of surfels that are close together, so that a face need not look at all of them."""

    def __init__(self, scan: Scan) -> None:
        # Where the scan is sparse, patches break up and a face reaches much further.
        self._centers, self._storeys = scan.centers, scan.storeys
        self._margins = np.clip(10 * scan.radii - 1.5, 2 * scan.radii, 3)
        starts = np.arange(0, len(scan.centers), _BLOCK)
        low, high = (each.reduceat(scan.centers, starts) for each in (np.minimum, np.maximum))
        margins = np.maximum.reduceat(self._margins, starts)[:, None]
        self._middles, self._halves = (low + high) / 2, (high - low) / 2 + margins

    def near(self, face: Face) -> tuple[AnyArray, Floats]:
        """The surfels in a slab around the face, and their coordinates along its axes."""
        # A wall goes on down to the floor behind the furniture.
        low = face.low - (THICKEST_WALL, 0, face.bottom if face.owner > CEILING else 0)
        high = np.add(face.high, (THICKEST_WALL, 0, 0))
        local, reach = face.local(self._middles).T, self._halves @ abs(face.axes).T
        (blocks,) = np.nonzero(((local > low - reach) & (local < high + reach)).all(axis=1))
        rows = (blocks[:, None] * _BLOCK + np.arange(_BLOCK)).ravel()
        rows = rows[rows < len(self._centers)]
        local = face.local(self._centers.take(rows, axis=0))
        beyond = np.maximum(low[:, None] - local, local - high[:, None]).max(axis=0)
        is_near: Mask = (beyond < self._margins[rows]) & (self._storeys[rows] == face.storey)
        return rows[is_near], local.compress(is_near, axis=1)


def _warp_and_noise(own: Floats, places: Floats, face: Face, least: float) -> tuple[Floats, Floats]:
    """The mean depth of the face's `own` points near each place, and their mean deviation.

    Each cell corrects the estimate of a larger cell, which so fills the gaps. Residuals are
    clipped, so that a low object does not lift the surface. Only those behind it count as noise.
    """
    count, low, high = own.shape[1], face.low[1:, None], face.high[1:, None]
    both = np.hstack([own[1:], places[1:]]).clip(low, high) - low
    longest = float((high - low).max())
    offsets = np.full(both.shape[1], middle := ranked(own[0], 0.5))
    deviations = np.full(both.shape[1], max(ranked(abs(own[0] - middle), 0.5), least))
    for size in (max(each, longest / 2000) for each in _CELLS if each < longest):
        x, y = (both / size).astype(np.intp)
        cells = x * (y.max() + 1) + y
        own_cells, total, limit = cells[:count], cells.max() + 1, 3 * deviations[:count]
        shares = 1 / (np.bincount(own_cells, None, total) + _PRIOR_WEIGHT)
        residuals = (own[0] - offsets[:count]).clip(-limit, limit)
        offsets += (np.bincount(own_cells, residuals, total) * shares)[cells]
        excess = 2 * (offsets[:count] - own[0]).clip(0, limit) - deviations[:count]
        deviations += (np.bincount(own_cells, excess, total) * shares)[cells]
    return offsets[count:], np.maximum(deviations[count:], least)


@kernel
def label_points(
    values: Floats,
    of_point: Indices,
    frame: Floats,
    zones: Zones,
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
