"""Recognises a table, a room and a depth camera's view, by their planes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.setup.gravity import LOWEST_CEILING, likeliest_up
from workbench.core.setup.guess import LARGE_SAMPLE, SAMPLE, Draw, Guess, ranked, snapped, unit_for
from workbench.core.setup.land import MOST_UPRIGHT, upright_share
from workbench.core.setup.model import (
    ORIGIN,
    UP_AXES,
    Basis,
    ScanKind,
    Setup,
    Vector,
    Z,
    as_vector,
    levelled,
)
from workbench.core.setup.planes import Plane, evened, large_planes, share_behind, supporting_plane
from workbench.core.setup.resection import camera_center
from workbench.core.setup.viewpoint import viewpoint
from workbench.core.units import METRES_IN

_WIDEST_TABLE = 2.5
_LEAST_WALL, _LEAST_SHELL = 0.08, 0.3
_HIGHEST_WALL = 10
_MOST_POINTS_IN_CM = 500_000
"""Searching more points for a camera would slow down scans of sites in metres."""
_SIZE_IN_TOLERANCES = 200
_SLAB, _LEAST_SLAB = 0.1, 0.08
"""A layer of this many metres at a floor or a ceiling holds this share of a storey."""
_UPRIGHT, _NEARLY_LEVEL, _LEVEL = np.sin(np.radians([10, 80, 85]))


class _Scan(NamedTuple):
    planes: Sequence[Plane]
    surfaces: Floats
    """A sample with one point in each voxel."""
    heights: Floats
    """The signed distances from each plane to each of those points."""
    size: float
    point_count: int
    draw: Draw

    @property
    def distance(self) -> float:
        """The planes' tolerance."""
        return self.size / _SIZE_IN_TOLERANCES


def by_its_planes(
    sample: Floats, size: float, stated: Setup, is_view: bool, count: int, draw: Draw
) -> Guess | None:
    """Recognise a table, a room or another depth-camera view by its planes."""
    distance = size / _SIZE_IN_TOLERANCES
    surfaces = evened(sample, 2 * distance)
    planes = list(large_planes(surfaces, distance, np.random.default_rng(0)))
    heights = np.array([each.heights(surfaces) for each in planes])
    scan = _Scan(planes, surfaces, heights, size, count, draw)
    if is_view:
        depth = ranked(sample[:, 2], 0.5)[0]
        unit = unit_for(depth, stated, m=(0.05, 25), mm=(0.2, 25), cm=(0.25, 2))
        view = Guess(ScanKind.DEPTH_VIEW, unit, None, ORIGIN) if unit else None
        return _by_support(scan, stated, True, view) if planes else view
    if not planes:
        return None
    usual_ups = [stated.up] if stated.known_up else [Z, UP_AXES["+y"]]
    for up in usual_ups:
        if room := _as_room_without_floor(scan, stated, up):
            return room
    upright = _with_likeliest_up(scan, stated)
    if upright.known_up and (room := _as_enclosed_room(scan, upright)):
        return room
    guess = _by_support(scan, stated)
    is_table = guess and guess.kind is ScanKind.TABLE
    agrees = guess and np.dot(guess.up or Z, upright.up) > _LEVEL
    if upright is not stated and not (is_table or agrees):
        guess = _by_support(scan, upright, may_be_table=False)
        guess = guess if guess and guess.kind is ScanKind.ROOM else None
    # A hall or a building may be too large for furniture to tell, but has a usual up direction.
    for up in dict.fromkeys([upright.up, *usual_ups]):
        guess = guess or _as_storey(sample, size, stated, up)
        if upright is not stated:
            guess = guess or _as_bare_room(scan, stated, up)
    return guess


def _with_likeliest_up(scan: _Scan, stated: Setup) -> Setup:
    """Add the up direction that the scan has if it is a room."""
    heights, sizes = scan.heights, (_WIDEST_TABLE, 100 * _WIDEST_TABLE)
    # A hall in centimetres is as long as a room in millimetres, which would then be too low.
    is_hall = len(scan.planes) > 4 and np.ptp(heights, axis=1).min() < 1500 and not stated.unit
    unit = unit_for(scan.size, stated, m=sizes, mm=sizes, cm=sizes)
    unit = "cm" if unit == "mm" and is_hall else unit
    on_planes = (abs(heights) < scan.distance / 2).any(axis=0).mean()
    if stated.known_up or not unit or len(scan.planes) < 2 or on_planes < _LEAST_SHELL:
        return stated
    # Legs are too thin for the small sample.
    more, (low, high) = scan.draw(LARGE_SAMPLE), ranked(scan.surfaces.T, 0, 1)
    reaches = zip(more.T, (low + high) / 2, (high - low) / 2 + 2 * scan.distance, strict=True)
    more = more.compress(np.all([abs(x - middle) < reach for x, middle, reach in reaches], 0), 0)
    up = likeliest_up(scan.planes, more, scan.distance, METRES_IN[unit])
    return replace(stated, up=up, bases={**stated.bases, "up": Basis.INFERRED}) if up else stated


def _by_support(
    scan: _Scan,
    stated: Setup,
    is_view: bool = False,
    view: Guess | None = None,
    may_be_table: bool = True,
) -> Guess | None:
    """Recognise a table or a room by the plane that things stand on, or else return `view`."""
    planes, sample, _, size, count, draw = scan
    distance, sensor = scan.distance, ORIGIN if is_view else stated.sensor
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
        return view or _as_bare_room(scan, stated, stated.up)
    shares = np.mean(abs(scan.heights) < distance, axis=1)
    slants = abs(np.array([each.normal @ support.normal for each in planes]))
    walls, level = shares[slants < _UPRIGHT], np.mean(abs(heights) < distance)
    top = ranked(heights, 0.98)[0]
    roughness = np.median(abs(heights[abs(heights) < 2 * distance]))
    if not is_view and roughness > distance / 2:  # It is a slice through something curved.
        return _as_bare_room(scan, stated, stated.up) if is_askew else None

    # What reaches from a level floor to a level ceiling is a wall.
    levels = [each.point[2] for each in planes if abs(each.normal[2]) > _LEVEL]
    is_told = view or stated.basis("up") is Basis.STATED
    between_levels = np.ptp(levels) if levels and not (is_told or up == Z) else 0
    # No table is as wide as this floor, and has walls that stand on it.
    floor_unit = view.unit if view else unit_for(size, stated, m=(2, 30), mm=(2, 30))
    floor = sample[abs(heights) < distance]
    width = 4 * np.sqrt(floor.var(axis=0).sum()) * METRES_IN.get(floor_unit, 0)
    is_floor = width > _WIDEST_TABLE and walls.sum() > _LEAST_WALL and level > 0.1
    is_floor &= between_levels * METRES_IN.get(floor_unit, 0) < LOWEST_CEILING
    is_open = walls.sum() > 0.3 or (top < size / 2 and np.mean(heights < -4 * distance) < 0.3)
    is_table = is_open and not is_floor and level > 0.1 and level + walls.max(initial=0) > 0.25
    unit = view.unit if view else unit_for(size, stated, m=(0.3, 4), mm=(0.3, 4), cm=(0.3, 4))
    is_table &= bool(unit) and 0.3 < size * METRES_IN.get(unit, 0) < 4
    # Land is not so flat, or else it has no such high things on it.
    is_like_land = roughness >= size / 500 or top <= size / 25

    def shows_upright_faces() -> bool:
        """Land shows few from the air."""
        return upright_share(draw(LARGE_SAMPLE), up) > MOST_UPRIGHT

    # A street or a site is as large in metres as a table in centimetres. The quick tests go first.
    could_be_a_site = unit == "cm" and not (view or stated.unit)
    if is_table and could_be_a_site:
        is_even = len(sample) > SAMPLE / 2  # A scanner's points crowd around it.
        is_table = is_even and not is_like_land and level > 0.25 and count < _MOST_POINTS_IN_CM
        is_table = is_table and may_be_table and shows_upright_faces()
    needs_camera = is_table and may_be_table and not sensor
    eye = camera_center(draw, count, support, size) if needs_camera else None
    is_table &= not could_be_a_site or eye is not None
    # One depth image may be in any frame, unless it shows a level floor at the foot of the wall.
    has_floor = min(levels, default=np.inf) < sample[:, 2].min() + 4 * distance
    if is_askew and (eye is None or (is_wall and has_floor)):
        return _as_bare_room(scan, stated, stated.up)
    if is_table and between_levels * METRES_IN[unit] > LOWEST_CEILING:
        return None
    could_be_land = eye is None and not (view or unit == "m" or stated.unit)
    if is_table and could_be_land:
        is_table = not is_like_land and shows_upright_faces()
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


def _as_room_without_floor(scan: _Scan, stated: Setup, up: Vector) -> Guess | None:
    """Recognise a levelled room whose floor was cut away, or else a wall would pass for it."""
    heights, distance = scan.heights, scan.distance
    contents = scan.surfaces[(abs(heights) > 2 * distance).all(axis=0)]
    slants, levels = np.array([(abs(each.normal @ up), each.point @ up) for each in scan.planes]).T
    bottom, top = ranked(scan.surfaces @ up, 0.01, 0.99)
    walls = heights[(share_behind(heights, distance) < 0.03) & (slants < _UPRIGHT / 5)]
    has_floor = (levels[slants > _LEVEL] < bottom + 4 * distance).any()
    if len(walls) < 3 or has_floor or not len(contents):
        return None
    # A room is wider than it is high, and its contents are low.
    is_wide = np.ptp(walls, axis=1).min() > top - bottom
    unit = unit_for(top - bottom, stated, m=(LOWEST_CEILING, 4), mm=(LOWEST_CEILING, 4))
    is_room = unit and is_wide and np.median(contents @ up) < (bottom + top) / 2
    return Guess(ScanKind.ROOM, unit, up) if is_room else None


def _as_enclosed_room(scan: _Scan, stated: Setup) -> Guess | None:
    """Recognise a room that planes enclose."""
    heights, distance = scan.heights, scan.distance
    sides = np.sign(heights.mean(axis=1, keepdims=True))
    heights, normals = sides * heights, sides * [each.normal for each in scan.planes]
    behind, is_on = (heights < -4 * distance).mean(axis=1), abs(heights) < 2 * distance
    is_outer = behind < 0.1
    if is_outer.sum() < 4 or is_on[is_outer].any(axis=0).mean() < 0.45:
        return None
    is_floor = (behind < 0.03) & (normals @ stated.up > _NEARLY_LEVEL)
    if np.linalg.matrix_rank(normals[is_outer], 0.5) < 3 or not is_floor.any():
        return None
    floor = is_floor.argmax()
    walls = np.count_nonzero(abs(normals @ normals[floor]) < _UPRIGHT)
    unit = unit_for(ranked(heights[floor], 0.98)[0], stated, m=(1.8, 6), cm=(1.8, 6), mm=(1.8, 6))
    is_flat = np.median(abs(heights[floor, is_on[floor]])) < distance / 2
    if unit and walls >= 2 and is_flat:
        return Guess(ScanKind.ROOM, unit, snapped(normals[floor], 2), is_enclosed=True)
    return None


def _as_bare_room(scan: _Scan, stated: Setup, up: Vector) -> Guess | None:
    """Recognise a room whose furniture does not show its floor."""
    shares = np.mean(abs(scan.heights) < scan.distance, axis=1)
    slants, levels = np.array([(abs(each.normal @ up), each.point @ up) for each in scan.planes]).T
    bottom, top = ranked(scan.surfaces @ up, 0.03, 0.98)
    walls = shares[(slants < _UPRIGHT) & (share_behind(scan.heights, scan.distance) < 0.1)]
    unit = unit_for(top - bottom, stated, m=(2, 12), cm=(2, 6), mm=(2, 6))
    has_floor = (levels[slants > _LEVEL] < bottom + scan.distance).any()
    is_room = unit and has_floor and len(walls) >= 2 and walls.sum() > 0.15
    return Guess(ScanKind.ROOM, unit, up) if is_room else None


def _as_storey(sample: Floats, size: float, stated: Setup, up: Vector) -> Guess | None:
    """Recognise many rooms, whose walls are too small to find, by a level ceiling over a floor."""
    xyz = levelled(sample, up)
    xyz = xyz[xyz[:, 2].argsort()]
    for unit in [stated.unit] if stated.unit else ["m", "mm"]:
        heights = (xyz[:, 2] - xyz[len(xyz) // 100, 2]) * METRES_IN[unit]
        counts = heights.searchsorted(heights + _SLAB) - np.arange(len(xyz))
        # At eye level a room holds little, unlike a lattice or a stack of slices.
        between = counts[(heights > 0.9) & (heights < LOWEST_CEILING - _SLAB)].max(initial=0)
        least, cells = max(_LEAST_SLAB * len(xyz), 1.5 * between), []
        for is_in_range in heights < _SLAB, (heights > LOWEST_CEILING) & (heights < 6):
            start = (counts * is_in_range).argmax()
            if is_in_range[start] and counts[start] > least:
                cells.append({*map(tuple, xyz[start : start + counts[start], :2] // (size / 12))})
        # A flat roof that is seen from the air has no ground under it.
        if len(cells) == 2 and len(cells[0] & cells[1]) > max(0.6 * max(map(len, cells)), 8):
            return Guess(ScanKind.ROOM, unit, up, is_enclosed=True)
    return None
