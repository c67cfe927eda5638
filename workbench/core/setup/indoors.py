"""Recognises a table, a room and a depth camera's view, by their planes."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.setup.guess import LARGE_SAMPLE, Draw, Guess, ranked, snapped, unit_for
from workbench.core.setup.land import MOST_UPRIGHT, upright_share
from workbench.core.setup.model import (
    ORIGIN,
    UP_AXES,
    ScanKind,
    Setup,
    Vector,
    Z,
    as_vector,
    levelled,
)
from workbench.core.setup.planes import Plane, evened, large_planes, supporting_plane
from workbench.core.setup.resection import camera_center
from workbench.core.setup.viewpoint import viewpoint
from workbench.core.units import METRES_IN

_WIDEST_TABLE = 2.5
_LEAST_WALL = 0.08
_LOWEST_CEILING, _HIGHEST_WALL = 2, 10
_SLAB, _LEAST_SLAB = 0.1, 0.08
"""A layer of this many metres at a floor or a ceiling holds this share of a storey."""
_UPRIGHT, _NEARLY_LEVEL, _LEVEL = np.sin(np.radians([10, 80, 85]))


def by_its_planes(
    sample: Floats, size: float, stated: Setup, is_view: bool, count: int, draw: Draw
) -> Guess | None:
    """Recognise a table, a room or another depth-camera view by its planes."""
    guess = _by_large_planes(sample, size, stated, is_view, count, draw)
    return guess or (None if is_view else _as_storey(sample, size, stated))


def _by_large_planes(
    sample: Floats, size: float, stated: Setup, is_view: bool, count: int, draw: Draw
) -> Guess | None:
    distance, sensor = size / 200, ORIGIN if is_view else stated.sensor
    depth, sample = ranked(sample[:, 2], 0.5)[0], evened(sample, 2 * distance)
    planes = list(large_planes(sample, distance, np.random.default_rng(0)))
    view = None
    if is_view and (unit := unit_for(depth, stated, m=(0.05, 25), mm=(0.2, 25), cm=(0.25, 2))):
        view = Guess(ScanKind.DEPTH_VIEW, unit, None, ORIGIN)
    if not planes:
        return view
    for test in () if is_view else (_as_room_without_floor, _as_enclosed_room):
        if room := test(planes, sample, distance, stated):
            return room
    support, bears = supporting_plane(planes, sample, distance, stated.known_up, sensor, is_view)
    heights, up = support.heights(sample), snapped(support.normal, 2)
    # A plane that is just upright is a wall in a levelled scan, however much is in front of it.
    if stated.known_up:
        is_wall = support.normal @ stated.up < _UPRIGHT
    else:
        is_wall = not is_view and abs(up[2]) < _UPRIGHT / 2 and up[1] != 1
    # Lamps hang from a ceiling, and legs from a desk. Only a camera overhead has z point down.
    is_overhead = is_view or stated.known_up or sample[:, 2].min() > size / 4
    is_underside = up[2] < -_LEVEL and not is_overhead
    is_askew = is_wall or is_underside
    if not bears or (is_askew and stated.known_up):
        return view or _as_bare_room(planes, sample, distance, stated)
    shares = np.array([np.mean(abs(each.heights(sample)) < distance) for each in planes])
    slants = abs(np.array([each.normal @ support.normal for each in planes]))
    walls, level = shares[slants < _UPRIGHT], np.mean(abs(heights) < distance)
    top = ranked(heights, 0.98)[0]
    roughness = np.median(abs(heights[abs(heights) < 2 * distance]))
    if not is_view and roughness > distance / 2:  # It is a slice through something curved.
        return _as_bare_room(planes, sample, distance, stated) if is_askew else None

    # What reaches from a level floor to a level ceiling is a wall.
    levels = [each.point[2] for each in planes if abs(each.normal[2]) > _LEVEL]
    between_levels = np.ptp(levels) if levels and not (view or stated.known_up or up == Z) else 0
    # No table is as wide as this floor, and has walls that stand on it.
    floor_unit = view.unit if view else unit_for(size, stated, m=(2, 30), mm=(2, 30))
    floor = sample[abs(heights) < distance]
    width = 4 * np.sqrt(floor.var(axis=0).sum()) * METRES_IN.get(floor_unit, 0)
    is_floor = width > _WIDEST_TABLE and walls.sum() > _LEAST_WALL and level > 0.1
    is_floor &= between_levels * METRES_IN.get(floor_unit, 0) < _LOWEST_CEILING
    is_open = walls.sum() > 0.3 or (top < size / 2 and np.mean(heights < -4 * distance) < 0.3)
    is_table = is_open and not is_floor and level > 0.1 and level + walls.max(initial=0) > 0.25
    unit = view.unit if view else unit_for(size, stated, m=(0.3, 4), mm=(0.3, 4))
    is_table &= bool(unit) and 0.3 < size * METRES_IN.get(unit, 0) < 4
    eye = camera_center(draw, count, support, size) if is_table and not sensor else None
    # One depth image may be in any frame, unless it shows a level floor at the foot of the wall.
    has_floor = min(levels, default=np.inf) < sample[:, 2].min() + 4 * distance
    if is_askew and (eye is None or (is_wall and has_floor)):
        return _as_bare_room(planes, sample, distance, stated)
    if is_table and between_levels * METRES_IN[unit] > _LOWEST_CEILING:
        return None
    could_be_land = eye is None and not (view or unit == "m" or stated.unit)
    if is_table and could_be_land:
        # Land of this size in metres is not so flat, and shows few upright faces from the air.
        is_table = roughness < size / 500 and top > size / 25
        is_table = is_table and upright_share(draw(LARGE_SAMPLE), up) > MOST_UPRIGHT
    if is_table:
        if not sensor:
            eye = viewpoint(draw(LARGE_SAMPLE), support, size) if eye is None else eye
            sensor = None if eye is None else as_vector(eye.round(4 if unit == "m" else 1))
        # A city model is as flat and has such faces, but on all sides of its buildings.
        if could_be_land and not sensor:
            return None
        return Guess(ScanKind.TABLE, unit, up, sensor)
    if view:
        return view._replace(up=up if up[1] < 0 else None)
    unit = unit_for(top, stated, m=(2, 15), cm=(2, 6), mm=(2, 15))
    if len(walls) >= 2 and walls.sum() > 0.15 and unit and np.mean(heights < -4 * distance) < 0.03:
        could_be_feet = unit == "m" and top > 6
        return Guess(ScanKind.ROOM, "" if could_be_feet else unit, up)
    # A part of a room, or a view that was moved out of the camera's frame, may show no high wall.
    is_low = 0.3 < top * METRES_IN.get(floor_unit, 0) < _HIGHEST_WALL
    if is_floor and is_low and roughness < size / 500 and np.mean(heights < -4 * distance) < 0.03:
        return Guess(ScanKind.ROOM, floor_unit, up)
    return None


def _as_room_without_floor(
    planes: Sequence[Plane], sample: Floats, distance: float, stated: Setup
) -> Guess | None:
    """Recognise a levelled room whose floor was cut away, or else a wall would pass for it."""
    heights = np.array([each.heights(sample) for each in planes])
    is_outer = np.minimum(*(np.mean(side * heights > 4 * distance, 1) for side in (1, -1))) < 0.03
    contents = sample[(abs(heights) > 2 * distance).all(axis=0)]
    for up in _usual_ups(stated) if len(contents) else ():
        slants, levels = np.array([(abs(each.normal @ up), each.point @ up) for each in planes]).T
        bottom, top = ranked(sample @ up, 0.01, 0.99)
        walls = heights[is_outer & (slants < _UPRIGHT / 5)]
        if len(walls) < 3 or (levels[slants > _LEVEL] < bottom + 4 * distance).any():
            continue
        # A room is wider than it is high, and its contents are low.
        is_wide = np.ptp(walls, axis=1).min() > top - bottom
        unit = unit_for(top - bottom, stated, m=(_LOWEST_CEILING, 4), mm=(_LOWEST_CEILING, 4))
        if unit and is_wide and np.median(contents @ up) < (bottom + top) / 2:
            return Guess(ScanKind.ROOM, unit, up)
    return None


def _usual_ups(stated: Setup) -> list[Vector]:
    return [stated.up] if stated.known_up else [Z, UP_AXES["+y"]]


def _as_enclosed_room(
    planes: Sequence[Plane], sample: Floats, distance: float, stated: Setup
) -> Guess | None:
    """Recognise a room that planes enclose. Its floor is the one nearest to its contents."""
    heights = np.array([each.heights(sample) for each in planes])
    sides = np.sign(heights.mean(axis=1, keepdims=True))
    heights, normals = sides * heights, sides * [each.normal for each in planes]
    behind, is_on = (heights < -4 * distance).mean(axis=1), abs(heights) < 2 * distance
    is_outer, is_loose = behind < 0.1, ~is_on.any(axis=0)
    if is_outer.sum() < 4 or is_on[is_outer].any(axis=0).mean() < 0.45 or is_loose.mean() < 0.03:
        return None
    if np.linalg.matrix_rank(normals[is_outer], 0.5) < 3:  # The floor is out of sight.
        return None
    # Upstairs, things stand on a parallel plane that has much of the scan on each side.
    facing, loose = (normals @ normals.T)[..., None], heights[:, is_loose]
    over = np.where((abs(facing) > _LEVEL) & (behind[:, None] > 0.3), np.sign(facing) * loose, -1)
    away = np.minimum(np.where(over > 0, 1.5 * over, np.inf).min(axis=1), abs(loose)).mean(axis=1)
    # Most scans are levelled, and the lamps of an empty room are nearest to its ceiling.
    _, y, z = normals.T
    is_levelled = (z < -_LEVEL) & (is_loose.mean() < 0.1) | (abs(z) < 0.005)
    away /= np.select([z > _NEARLY_LEVEL, y > _NEARLY_LEVEL, is_levelled], [2, 1.5, 0.1], 1)
    if stated.known_up:
        is_outer &= normals @ stated.up > _NEARLY_LEVEL
    is_outer &= behind < 0.03
    floor = np.where(is_outer, away, np.inf).argmin()
    walls = np.count_nonzero(abs(normals @ normals[floor]) < _UPRIGHT)
    unit = unit_for(ranked(heights[floor], 0.98)[0], stated, m=(1.8, 6), cm=(1.8, 6), mm=(1.8, 6))
    is_flat = np.median(abs(heights[floor, is_on[floor]])) < distance / 2
    if unit and walls >= 2 and is_flat and is_outer[floor]:
        return Guess(ScanKind.ROOM, unit, snapped(normals[floor], 2), is_enclosed=True)
    return None


def _as_bare_room(
    planes: Sequence[Plane], sample: Floats, distance: float, stated: Setup
) -> Guess | None:
    """Recognise a room whose furniture does not show its floor, if it is the usual way up."""
    shares = np.array([np.mean(abs(each.heights(sample)) < distance) for each in planes])
    for up in _usual_ups(stated):
        slants = abs(np.array([each.normal @ up for each in planes]))
        bottom, top = ranked(sample @ up, 0.03, 0.98)
        levels = np.array([each.point @ up for each in planes])[slants > _LEVEL]
        walls, unit = (
            shares[slants < _UPRIGHT],
            unit_for(top - bottom, stated, m=(2, 12), mm=(2, 6)),
        )
        if unit and (levels < bottom + distance).any() and len(walls) >= 2 and walls.sum() > 0.15:
            return Guess(ScanKind.ROOM, unit, up)
    return None


def _as_storey(sample: Floats, size: float, stated: Setup) -> Guess | None:
    """Recognise many rooms, whose walls are too small to find, by a level ceiling over a floor."""
    for up, unit in product(_usual_ups(stated), [stated.unit] if stated.unit else ["m", "mm"]):
        xyz = levelled(sample, up)
        xyz = xyz[xyz[:, 2].argsort()]
        heights = (xyz[:, 2] - xyz[len(xyz) // 100, 2]) * METRES_IN[unit]
        counts = heights.searchsorted(heights + _SLAB) - np.arange(len(xyz))
        # At eye level a room holds little, unlike a lattice or a stack of slices.
        between = counts[(heights > 0.9) & (heights < _LOWEST_CEILING - _SLAB)].max(initial=0)
        least, cells = max(_LEAST_SLAB * len(xyz), 1.5 * between), []
        for is_in_range in heights < _SLAB, (heights > _LOWEST_CEILING) & (heights < 6):
            start = (counts * is_in_range).argmax()
            if is_in_range[start] and counts[start] > least:
                cells.append({*map(tuple, xyz[start : start + counts[start], :2] // (size / 12))})
        # A flat roof that is seen from the air has no ground under it.
        if len(cells) == 2 and len(cells[0] & cells[1]) > max(0.6 * max(map(len, cells)), 8):
            return Guess(ScanKind.ROOM, unit, up, is_enclosed=True)
    return None
