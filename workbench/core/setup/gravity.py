"""Finds which way is up in a room, in whatever frame it was saved.

Each side of each large plane is tried as the floor. Its cost is a negative log-likelihood: that of
the frame, plus a weighted sum of cues. The lowest cost wins.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Mask
from workbench.core.setup.guess import ranked, snapped
from workbench.core.setup.model import Vector, Z, as_vector, levelled
from workbench.core.setup.planes import Plane, evened, share_behind

# These lengths are in metres.
LOWEST_CEILING = 2
"""What hangs from a ceiling also leaves this much headroom."""
_HIGHEST_STOREY, _DEEPEST_DUCT = 4.3, 1.5
_DEEPEST_SHELF, _SEAT, _DESK, _BAR_TABLE = 0.45, 0.45, 0.74, 1.1
_COARSEST_VOXEL = 0.3
_COLUMN = 0.7
"""Furniture has a leg or a side in each square of this size."""

_MOST_BEHIND = 0.1
_UPRIGHT, _STEEPEST_ROOF, _LEVEL = np.sin(np.radians([5, 30, 85]))

_Y_UP, _OTHER_AXIS = 2, 3.7
_TILTS, _TILT_COSTS = (1.5, 5, 15, 35, 45), (0, 2, 4, 4, 5)
"""The cost of a frame rises with its angle, in degrees, from +z or +y."""
_LEAST_LEAD = 0.7
"""A direction other than the frame's usual one must cost this much less than the next."""


class _Cues(NamedTuple):
    """How a room looks with one direction up. Shares are of all surfaces, under a square root."""

    lacks_floor: float
    has_low_ceiling: float
    has_slanted_wall: float
    height_by_width: float
    """As a logarithm to base 2."""
    contents_height: float
    """The mean, as a logarithm."""
    desks: float
    """The share by which the layer at a desk's height exceeds those beside it."""
    floating: float
    """The share that has a gap under it, and is neither on a wall nor overhead.

    It counts only in a storey of a usual height, since stairs and racks have such gaps too.
    """
    furniture: float
    """The share that stands clear of the walls, times that which would float upside down."""


_WEIGHTS = _Cues(4, 10, 5.5, 1.2, 0.7, -11, 8, -32)
"""They started from a logistic regression on simulated rooms, corridors, stairwells and façades,
and are adjusted so that a scan with z up is seldom turned."""


class _Room(NamedTuple):
    """What a scan shows in any frame, in metres."""

    surfaces: Floats
    """One point in each voxel."""
    voxel: float
    points: Floats
    normals: Floats
    """With `points`, the large planes."""
    is_outer: Mask
    """Whether a plane has nearly all of the scan on one side."""
    contents: Floats
    """The surfaces that are in no outer plane."""


def likeliest_up(
    planes: Sequence[Plane], sample: Floats, distance: float, metres: float
) -> Vector | None:
    """Return None if no direction stands out.

    `distance` is the planes' tolerance, and `metres` is the length of the sample's unit.
    """
    surfaces = evened(sample, voxel := 3 * distance)
    offsets = np.array([each.heights(surfaces) for each in planes])
    is_outer = share_behind(offsets, distance) < _MOST_BEHIND
    is_loose = (abs(offsets[is_outer]) > 2 * distance).all(axis=0)
    surfaces, (points, normals) = surfaces * metres, np.swapaxes(planes, 0, 1)
    room = _Room(surfaces, voxel * metres, points * metres, normals, is_outer, surfaces[is_loose])
    axes = np.vstack([normals, Z])  # The floor of a narrow room may be too small to be found.
    axes = axes[~np.tril(abs(axes @ axes.T) > _LEVEL, -1).any(axis=1)]
    if abs(normals[:, 2]).max() > np.cos(np.radians(_TILTS[0])):
        # In a levelled scan, a wall that faces along no axis is not worth trying.
        axes = axes[abs(axes).max(axis=1) >= _LEVEL]
    ups = np.vstack([axes, -axes])
    frames = np.array([_frame_cost(up) for up in ups])
    cues = [_cues(room, up) for up in ups]
    costs = frames + np.array(cues) @ _WEIGHTS
    best, second = costs.argsort()[:2]
    walls = np.count_nonzero(is_outer & (abs(normals @ ups[best]) < _UPRIGHT))
    # A levelled façade on its side would be a floor with one wall, and balconies for furniture.
    if walls < 2 and frames.min() < _Y_UP and not cues[frames.argmin()].lacks_floor:
        best = frames.argmin()
    is_clear = frames[best] == frames.min() or costs[second] - costs[best] > _LEAST_LEAD
    return snapped(ups[best], 2) if is_clear else None


def _frame_cost(up: Floats) -> float:
    """Most scans are levelled with z up, and meshing tools have y up."""
    _, from_y, from_z = np.interp(np.degrees(np.arccos(up.clip(-1, 1))), _TILTS, _TILT_COSTS)
    is_on_an_axis = abs(up).max() > np.cos(np.radians(2))
    return float(min(from_z, _Y_UP + from_y, _OTHER_AXIS if is_on_an_axis else np.inf))


def _cues(room: _Room, up: Floats) -> _Cues:
    slants = abs(room.normals @ up)
    bottom, top = ranked(room.surfaces @ up, 0.01, 0.99)
    levels = room.points[room.is_outer & (slants > _LEVEL)] @ up
    floors, ceilings = levels[levels < (bottom + top) / 2], levels[levels > (bottom + top) / 2]
    floor = min(floors, default=bottom)
    height = max(max(ceilings, default=top) - floor, room.voxel)
    is_roof = (slants > _STEEPEST_ROOF) & (room.points @ up > floor + _BAR_TABLE)
    is_slanted = (slants > _UPRIGHT) & (slants < _LEVEL) & ~is_roof & room.is_outer
    # A wall that was not found is usually square with one that was.
    walls = room.normals[slants < _UPRIGHT]
    walls = np.vstack([walls, np.cross(walls, up)])
    (low, high), along = ranked(walls @ room.surfaces.T, 0.02, 0.98), room.contents @ walls.T
    is_free = (np.minimum(along - low, high - along) > _DEEPEST_SHELF).all(axis=1)
    xyz = levelled(room.contents, as_vector(up)) - (0, 0, floor)
    columns = (xyz[:, :2] // _COLUMN) @ [2**20, 1]
    order = np.lexsort((xyz[:, 2], columns))
    columns, heights, is_free = columns[order], xyz[order, 2], is_free[order]
    gap = _BAR_TABLE + room.voxel / 2
    lowest = _lowest_over_a_gap(columns, heights, gap)
    inverted = _lowest_over_a_gap(columns[::-1], height - heights[::-1], gap)[::-1]
    is_standing = (lowest == 0) & (heights > _SEAT) & (heights < _BAR_TABLE)
    overhead = max(LOWEST_CEILING, height - _DEEPEST_DUCT)
    floats, would_float = ((each > 0) & (each < overhead) for each in (lowest, inverted))
    under, at, over = np.histogram(heights, _DESK + 0.06 * np.array([-3, -1, 1, 3]))[0]
    counts = max(at - max(under, over), 0), *np.sum([floats, would_float, is_standing] & is_free, 1)
    # In a building of many rooms, the voxels are too coarse to show furniture.
    shares = np.array(counts) / len(room.surfaces) * (room.voxel < _COARSEST_VOXEL)
    desks, floating, floating_inverted, standing = np.sqrt(shares)
    width = max((high - low).min(initial=2 * height), room.voxel)
    mean_height = abs(heights).sum() / max(len(heights), 1)
    return _Cues(
        lacks_floor=len(floors) == 0,
        has_low_ceiling=len(ceilings) > 0 and height < LOWEST_CEILING,
        has_slanted_wall=is_slanted.any(),
        height_by_width=np.log2(height / width).clip(-1, 1),
        contents_height=np.log(mean_height + _SEAT) * min(20 * len(xyz) / len(room.surfaces), 1),
        desks=desks,
        floating=floating * (height < _HIGHEST_STOREY),
        furniture=standing * floating_inverted,
    )


def _lowest_over_a_gap(columns: Floats, heights: Floats, gap: float) -> Floats:
    """For each point, the height just over the highest gap under it in its column, or else 0.

    The points come column by column, from the floor up.
    """
    is_first = np.diff(columns, prepend=np.inf) != 0
    is_over_gap = np.where(is_first, heights, np.diff(heights, prepend=0)) > gap
    starts = np.maximum.accumulate(np.arange(len(heights)) * (is_first | is_over_gap))
    return np.asarray((heights * is_over_gap)[starts])
