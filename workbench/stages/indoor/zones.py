"""Where exactly the faces of a room lie, and which points are on them. Lengths are in metres."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Labels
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
_WIDEST_TOLERANCE = 0.12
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


class _Survey(NamedTuple):
    """Where one face lies in each of the voxels near it."""

    surfels: Indices
    depths: Floats
    """How far each surfel is in front of the face."""
    positions: Floats
    ahead: Floats
    behind: float
    is_main: bool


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
    is_indoors = np.zeros(count, np.bool_)
    for face in faces:
        is_indoors[face.members] = not face.is_upright
    main_floors = {face.storey: face for face in reversed(faces) if face.owner == GROUND}
    blocks = _blocks(scan)

    def survey(index: int, _: int) -> _Survey:
        face = faces[index]
        # The main floor extends under its whole storey, so that it gives every point a height.
        is_main = face is main_floors.get(face.storey)
        # A wall goes on down to the floor behind the furniture.
        below = face.bottom if face.owner > CEILING else 0
        margins = np.array([(-THICKEST_WALL, 0, -below), (THICKEST_WALL, 0, 0)])
        slab = np.array([face.low, face.high]) + ([[-np.inf], [np.inf]] if is_main else margins)
        near, local = _in_slab(scan, blocks, face.center, face.axes, slab, face.storey)
        if face.is_upright:
            side, behind = _inner_side(face, faces, local.compress(is_indoors[near], axis=0).T)
        else:
            side = int(np.sign(face.axes[0, 2])) * (1 if face.owner == GROUND else -1)
            is_slab = is_main or (face.owner == CEILING and face.area > LARGER_THAN_FURNITURE)
            behind = THICKEST_WALL * is_slab
        own = face.local(scan.samples.take(face.members, axis=0))
        own[0] *= side
        offsets, deviations = _warp_and_noise(own, local, face, distance / _MEAN_DEVIATIONS)
        zones.normals[index] = side * face.axes[0]
        ahead = np.maximum(_MEAN_DEVIATIONS * deviations, 0.1 * scan.radii[near])
        ahead = np.minimum(ahead, max(_WIDEST_TOLERANCE, distance))
        positions = offsets + face.center @ zones.normals[index]
        return _Survey(near, side * local[:, 0] - offsets, positions, ahead, behind, is_main)

    for index, each in enumerate(work.spread(survey, len(faces), 1)):
        work.check()
        _enter(zones, centers, index, each, voxel)
    return zones


@kernel
def _enter(zones: Zones, centers: Floats, face: int, survey: _Survey, voxel: float) -> None:
    """Enter a face in the voxels near it. Earlier faces have priority."""
    owner = zones.owners[face]
    # Beams and ducts that are too sparse for a patch hang further from the ceiling.
    trim = THICKEST_WALL if owner == CEILING and survey.behind else _TRIM
    for row, surfel in enumerate(survey.surfels):
        depth, ahead = survey.depths[row], survey.ahead[row]
        if owner == GROUND and (survey.is_main or depth > -voxel):
            zones.floor[surfel] = centers[surfel, 2] - depth
        if owner != GROUND and abs(depth) < trim and zones.trim[surfel] == NONE:
            zones.trim[surfel] = owner
        if abs(depth) < 1.6 * ahead:
            zones.scatter[surfel] = owner
        behind = max(ahead, survey.behind)
        for slot in range(_FACES_PER_VOXEL * (-behind - voxel < depth < ahead + voxel)):
            if zones.faces[surfel, slot] == NONE:
                zones.faces[surfel, slot], limits = face, zones.limits[surfel, slot]
                limits[0], limits[1], limits[2] = survey.positions[row], behind, ahead
                break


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


class _Blocks(NamedTuple):
    """Runs of surfels that are close together, so that a face need not look at all of them."""

    margins: Floats
    """How far beyond its bounds a face reaches each surfel."""
    middles: Floats
    halves: Floats
    """Half the sides of each run's box, with the margin."""


def _blocks(scan: Scan) -> _Blocks:
    # Where the scan is sparse, patches break up and a face reaches much further.
    margins = np.clip(10 * scan.radii - 1.5, 2 * scan.radii, 3)
    starts = np.arange(0, len(margins), _BLOCK)
    low, high = (each.reduceat(scan.centers, starts) for each in (np.minimum, np.maximum))
    widest = np.maximum.reduceat(margins, starts)[:, None]
    return _Blocks(margins, (low + high) / 2, (high - low) / 2 + widest)


@kernel
def _in_slab(
    scan: Scan, blocks: _Blocks, center: Floats, axes: Floats, slab: Floats, storey: int
) -> tuple[Indices, Floats]:
    """The surfels near a box with the bounds `slab` along the `axes`, and their coordinates."""
    total = len(scan.centers)
    rows, local, count = np.empty(total, np.int32), np.empty((total, 3)), 0
    for block in range(len(blocks.middles)):
        is_near = True
        for i in range(3):
            place = reach = 0.0
            for j in range(3):
                place += axes[i, j] * (blocks.middles[block, j] - center[j])
                reach += abs(axes[i, j]) * blocks.halves[block, j]
            is_near &= slab[0, i] - reach < place < slab[1, i] + reach
        for surfel in span(block * _BLOCK, min((block + is_near) * _BLOCK, total)):
            beyond = -np.inf
            for i in range(3):
                place = 0.0
                for j in range(3):
                    place += axes[i, j] * (scan.centers[surfel, j] - center[j])
                local[count, i], beyond = place, max(beyond, slab[0, i] - place, place - slab[1, i])
            rows[count] = surfel
            count += beyond < blocks.margins[surfel] and scan.storeys[surfel] == storey
    return rows[:count].copy(), local[:count]


def _warp_and_noise(own: Floats, places: Floats, face: Face, least: float) -> tuple[Floats, Floats]:
    """The mean depth of the face's `own` points near each place, and their mean deviation.

    Each cell corrects the estimate of a larger cell, which so fills the gaps.
    """
    count, sides = own.shape[1], (face.high - face.low)[1:]
    both = np.hstack([own[1:], places.T[1:]]) - face.low[1:, None]
    offsets = np.full(both.shape[1], middle := ranked(own[0], 0.5))
    deviations = np.full(both.shape[1], max(ranked(abs(own[0] - middle), 0.5), least))
    for size in _CELLS:
        if size < (longest := sides.max()):
            _correct(own[0], both, sides, max(size, longest / 2000), offsets, deviations)
    return offsets[count:], np.maximum(deviations[count:], least)


@kernel
def _correct(
    depths: Floats, places: Floats, sides: Floats, size: float, offsets: Floats, deviations: Floats
) -> None:
    """Correct the estimates at all `places` by cells of this size. The first have known `depths`.

    Residuals are clipped, so that a low object does not lift the surface. Only those behind it
    count as noise.
    """
    across, cells = int(sides[1] / size) + 1, np.empty(len(offsets), np.uint32)
    for row in range(len(cells)):
        x, y = min(max(places[0, row], 0.0), sides[0]), min(max(places[1, row], 0.0), sides[1])
        cells[row] = int(x / size) * across + int(y / size)
    sums = np.zeros(((int(sides[0] / size) + 1) * across, 3))
    for row, depth in enumerate(depths):
        limit = 3 * deviations[row]
        sums[cells[row], 0] += 1
        sums[cells[row], 1] += min(max(depth - offsets[row], -limit), limit)
    for row, cell in enumerate(cells):
        offsets[row] += sums[cell, 1] / (sums[cell, 0] + _PRIOR_WEIGHT)
        if row < len(depths):
            behind = min(max(offsets[row] - depths[row], 0.0), 3 * deviations[row])
            sums[cell, 2] += 2 * behind - deviations[row]
    for row, cell in enumerate(cells):
        deviations[row] += sums[cell, 2] / (sums[cell, 0] + _PRIOR_WEIGHT)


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
