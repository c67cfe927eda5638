"""Finds which way is up in a room, in whatever frame it was saved.

Each side of each large plane is tried as the floor. It gets a cost for all that would be unusual
about such a room, roughly as a negative log-likelihood, and the lowest cost wins.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Mask
from workbench.core.setup.guess import ranked, snapped
from workbench.core.setup.model import Vector, Z, as_vector, levelled
from workbench.core.setup.planes import Plane, evened

LOWEST_CEILING = 2
"""In metres. What hangs from a ceiling also leaves this much headroom."""
_HIGHEST_STOREY, _SLAB = 4.2, 0.05
_DEEPEST_SHELF, _HIGHEST_TABLE, _DEEPEST_DUCT = 0.45, 0.9, 1.5
_COLUMN = 0.7
"""Furniture has a leg or a side in each square of this many metres."""
_FURNISHED, _LEAST_FURNITURE = 0.15, 0.05
"""Shares of a room's surfaces."""
_MOST_BEHIND = 0.1
_UPRIGHT, _STEEPEST_ROOF, _LEVEL = np.sin(np.radians([5, 45, 85]))

_TILTS, _TILT_COSTS = (5, 15, 35, 45), (0, 4, 4, 5)
_Y_UP, _OTHER_AXIS = 2, 4.4
_NO_FLOOR, _SLANTED_WALL, _LOW_CEILING = 3, 2, 8
_HEIGHTS, _HEIGHT_COSTS = (3.5, 4.5, 6, 12, 30), (0, 1.2, 1.4, 2.6, 6)
_ALL_FLOATING, _ALL_OVERHEAD = 120, 12
"""The costs if every surface had nothing under it."""
_LEAST_CONTRAST, _DOUBTFUL, _NO_ROOM = 2.5, 1 / 15, 7


class _Room(NamedTuple):
    """What a scan shows in any frame. Lengths are in metres."""

    surfaces: Floats
    """One point in each voxel."""
    points: Floats
    normals: Floats
    """With `points`, the large planes."""
    is_outer: Mask
    """Whether a plane has nearly all of the scan on one side."""
    contents: Floats
    """The surfaces that are in no outer plane."""


class _Evidence(NamedTuple):
    """How a room looks with one direction up."""

    cost: float
    """For its frame, its shape and where its contents are."""
    floating: float
    """The cost of what has nothing under it."""
    furniture: float
    """The share of its surfaces that stand on the floor, if it is as high as a usual storey."""


def likeliest_up(
    planes: Sequence[Plane], sample: Floats, distance: float, metres: float
) -> Vector | None:
    """Return None if the scan is unlike a room whichever way it is turned.

    `distance` is the planes' tolerance, and `metres` is the length of the sample's unit.
    """
    surfaces = evened(sample, 3 * distance)
    offsets = np.array([each.heights(surfaces) for each in planes])
    behind = np.minimum(*((side * offsets > 4 * distance).mean(axis=1) for side in (1, -1)))
    is_outer, (points, normals) = behind < _MOST_BEHIND, np.swapaxes(planes, 0, 1)
    is_loose = (abs(offsets[is_outer]) > 2 * distance).all(axis=0)
    surfaces = surfaces * metres
    room = _Room(surfaces, points * metres, normals, is_outer, surfaces[is_loose])
    axes = np.vstack([normals, Z])  # The floor of a narrow room may be too small to be found.
    axes = axes[~np.tril(abs(axes @ axes.T) > _LEVEL, -1).any(axis=1)]
    ups = np.vstack([axes, -axes])
    costs, floating, furniture = np.transpose([_evidence(room, up) for up in ups])
    best = (costs + floating).argmin()
    # Stairs, racks and lamps have gaps under them too. So the gaps decide only for a furnished
    # storey, in which far more would float if it were upside down.
    is_one_sided = floating[best - len(axes)] > 2 * floating[best] + _LEAST_CONTRAST
    if is_one_sided and furniture[best] > _LEAST_FURNITURE:
        return snapped(ups[best], 2)
    costs += _DOUBTFUL * floating
    return snapped(ups[costs.argmin()], 2) if costs.min() < _NO_ROOM else None


def _evidence(room: _Room, up: Floats) -> _Evidence:
    slants = abs(room.normals @ up)
    bottom, top = ranked(room.surfaces @ up, 0.01, 0.99)
    levels = room.points[room.is_outer & (slants > _LEVEL)] @ up
    floors, ceilings = levels[levels < (bottom + top) / 2], levels[levels > (bottom + top) / 2]
    floor = min(floors, default=bottom)
    height = max(ceilings, default=top) - floor
    cost = _frame_cost(up) + np.interp(height, _HEIGHTS, _HEIGHT_COSTS)
    cost += _NO_FLOOR * (len(floors) == 0)
    cost += _LOW_CEILING * (len(ceilings) > 0 and height < LOWEST_CEILING)
    is_roof = (slants > _STEEPEST_ROOF) & (room.points @ up > floor + LOWEST_CEILING)
    is_slanted = (slants > _UPRIGHT) & (slants < _LEVEL) & ~is_roof
    cost += _SLANTED_WALL * np.sum(room.is_outer & is_slanted)
    if not len(room.contents):
        return _Evidence(cost, 0, 0)
    xyz = levelled(room.contents, as_vector(up)) - (0, 0, floor)
    # The contents are nearer to the floor than to any other plane.
    share = len(xyz) / len(room.surfaces)
    cost += np.log(abs(xyz[:, 2]).mean() + _DEEPEST_SHELF / 2) * min(share / _FURNISHED, 1)
    # Shelves hang on the walls. A wall that was not found is usually square with one that was.
    walls = room.normals[slants < _UPRIGHT]
    walls = np.vstack([walls, np.cross(walls, up)])
    (low, high), along = ranked(walls @ room.surfaces.T, 0.02, 0.98), room.contents @ walls.T
    is_free = (np.minimum(along - low, high - along) > _DEEPEST_SHELF).all(axis=1)
    floating = _floating_costs(xyz, np.append(room.points[slants > _LEVEL] @ up - floor, height))
    is_furniture = (floating == 0) & (xyz[:, 2] > _DEEPEST_SHELF) & (xyz[:, 2] < LOWEST_CEILING)
    furniture = share * is_furniture.mean() if height < _HIGHEST_STOREY else 0
    return _Evidence(cost, share * np.mean(floating * is_free), furniture)


def _frame_cost(up: Floats) -> float:
    """Most scans are levelled with z up, and meshing tools have y up."""
    _, from_y, from_z = np.interp(np.degrees(np.arccos(up.clip(-1, 1))), _TILTS, _TILT_COSTS)
    is_on_an_axis = abs(up).max() > np.cos(np.radians(2))
    return float(min(from_z, _Y_UP + from_y, _OTHER_AXIS if is_on_an_axis else np.inf))


def _floating_costs(xyz: Floats, ceilings: Floats) -> Floats:
    """Give a cost to each point that has a gap under it, in a column that starts at the floor."""
    columns = (xyz[:, :2] // _COLUMN) @ [2**20, 1]
    order = np.lexsort((xyz[:, 2], columns))
    heights, is_first = xyz[order, 2], np.diff(columns[order], prepend=np.inf) != 0
    is_over_gap = heights - np.where(is_first, 0, np.roll(heights, 1)) > _HIGHEST_TABLE
    depths = ceilings[:, None] - heights
    is_overhead = ((depths > -_DEEPEST_SHELF) & (depths < _DEEPEST_DUCT)).any(axis=0)
    is_overhead &= heights > LOWEST_CEILING
    costs = np.where(is_overhead, _ALL_OVERHEAD, _ALL_FLOATING) * is_over_gap
    # The points above it, up to the next gap, have the same cost, unless they are the ceiling.
    costs = costs[np.maximum.accumulate(np.arange(len(xyz)) * (is_first | is_over_gap))]
    is_ceiling = is_overhead & (abs(depths) < _SLAB).any(axis=0)
    costs = np.where(is_ceiling, np.minimum(costs, _ALL_OVERHEAD), costs)
    return np.asarray(costs[order.argsort()], np.float64)
