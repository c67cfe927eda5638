"""Recognises the kind of a scan from its geometry, and infers the set-up that is not stated.

A wrong guess does more harm than none, so every test is strict and prefers metres with z up.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.setup import land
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
from workbench.core.setup.planes import Plane, evened, large_planes, supporting_plane
from workbench.core.setup.validity import density_falloff
from workbench.core.setup.viewpoint import is_one_view, is_optical_frame, viewpoint
from workbench.core.units import METRES_IN

FEWEST_POINTS = 5000
SAMPLE = 3000

_VIEW_SAMPLE = 30_000
_MOST_IN_A_SWEEP = 3_000_000
_FARTHEST = 1e12
_FEWEST_IN_A_PLOT = 1000
_SPARSEST, _DENSE, _DENSEST = 0.02, 100, 5000
"""Points per square metre. A scan from the ground is dense, and one from the air may be."""
_PER_SQUARE_METRE = 45
_SMALLEST_PLOT = 15
_STEEPEST_LAND = np.cos(np.radians(45))
_TREES = {"m": (4, 120), "cm": (4, 50), "mm": (5, 120)}
_ROOF = 1.8
_UPRIGHT_ON_A_TABLE = 0.1
_NARROWEST_ROAD, _WIDEST_TABLE = 5, 2.5
_LEAST_WALL = 0.08
_LEAST_FLOOR = 0.04
_HIGHEST_MAST, _LOWEST_CEILING = 10, 2
_USUAL_UP = np.array([0, 0.3, 1])
"""When two planes face each other, the floor is the one that faces +z, or else +y."""
_ON_A_MAP, _HIGHEST_PEAK = 100_000, 9000
_SWEEP_MIN_FALLOFF = 0.55
_UPRIGHT, _LEVEL = np.sin(np.radians([10, 85]))


class _Guess(NamedTuple):
    kind: ScanKind
    unit: str
    up: Vector | None
    sensor: Vector | None = None


def recognise(stated: Setup, count: int, draw: Callable[[int], Floats]) -> Setup:
    """Complete the set-up of a cloud of `count` valid points. `draw(n)` samples n of them."""
    if count < _FEWEST_IN_A_PLOT or stated.kind is ScanKind.PICTURE:
        return stated
    sample = draw(SAMPLE)
    sample = sample.compress(np.maximum.reduce(abs(sample.T)) < _FARTHEST, axis=0)
    if len(sample) < min(count, SAMPLE) / 2:
        return stated
    given = stated
    if is_on_a_map(sample):
        given = replace(
            stated, unit=stated.unit or "m", bases={"up": Basis.INFERRED, **stated.bases}
        )
    could_be_sweep = FEWEST_POINTS <= count < _MOST_IN_A_SWEEP and not stated.kind
    guess = _as_sweep(sample, given) if could_be_sweep else None
    if (guess := guess or _as_surfaces(sample, given, count, draw)) is None:
        return stated
    if given is not stated:
        guess = guess._replace(up=Z)
    found = {part: getattr(guess, part) for part in ("unit", "up", "sensor")}
    found = {part: value for part, value in found.items() if value and part not in stated.bases}
    bases = {**stated.bases, **dict.fromkeys(found, Basis.INFERRED)}
    if guess.kind is ScanKind.DEPTH_VIEW and "up" not in bases:
        found["up"] = UP_AXES["-y"]
    return replace(stated, **found, kind=guess.kind, bases=bases)


def is_on_a_map(sample: Floats) -> bool:
    """Whether the coordinates are an easting, a northing and a height, and so not millimetres."""
    x, y, z = _ranked(abs(sample.T), 0.5)[0]
    return bool(min(x, y) > _ON_A_MAP and z < _HIGHEST_PEAK)


def _unit_for(length: float, stated: Setup, **ranges: tuple[float, float]) -> str:
    """Return the first named unit in which `length` lies in that unit's range, given in metres."""
    if stated.unit:
        ranges = {stated.unit: ranges["m"]}
    return next((u for u, (low, high) in ranges.items() if low < length * METRES_IN[u] < high), "")


def _snapped(normal: Floats, degrees: float) -> Vector:
    """Return the axis within `degrees` of the normal, or else the normal itself."""
    near = (axis for axis in UP_AXES.values() if normal @ axis > np.cos(np.radians(degrees)))
    return next(near, as_vector(normal))


def _ranked(values: Floats, *shares: float) -> Floats:
    """Return quantiles along the last axis. This is much faster than `np.quantile`."""
    ordered = np.sort(values)
    return ordered[..., [int(share * (ordered.shape[-1] - 1)) for share in shares]].T


def _as_sweep(sample: Floats, stated: Setup) -> _Guess | None:
    """Recognise a LiDAR sweep: its points get sparser with range, and the ground is just below."""
    sample = sample[: SAMPLE // 2]
    sensor = np.array(stated.sensor) if stated.sensor else _densest_place(sample)
    offsets = sample - sensor
    all_ranges = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
    # The nearest echoes are from the vehicle itself.
    is_outside = all_ranges > _ranked(all_ranges, 0.75)[0] / 8
    offsets, ranges = offsets.compress(is_outside, axis=0), all_ranges[is_outside]
    if len(ranges) < len(sample) / 2:
        return None
    middle, far = _ranked(ranges, 0.5, 0.98)
    unit = _unit_for(middle, stated, m=(2.5, 30), cm=(2.5, 25), mm=(2.5, 30))
    if not unit or far < max(2 * middle, 15 / METRES_IN[unit]):
        return None
    if unit != stated.unit and is_optical_frame(sample):
        return None  # A depth camera that sees a floor at a low angle, in a smaller unit.
    if density_falloff(offsets[:200], np.zeros(3))[0] < _SWEEP_MIN_FALLOFF:
        return None
    metres = METRES_IN[unit]
    near = offsets.compress(ranges <= 1.5 * middle, axis=0) * metres
    up = stated.known_up or Z
    road, share, beneath = _densest_layer(near @ up)
    is_level = share > 1 / 4 and beneath < 1 / 25
    if not (is_level or stated.known_up) and (plane := _road(near, offsets / ranges[:, None])):
        if plane.normal @ _USUAL_UP < 0:
            plane = _floor_under(plane, offsets * metres) or plane
        up, road = _snapped(plane.normal, 5), -float(plane.heights(np.zeros(3)))
    elif share < 1 / 6 or beneath > 1 / 3:
        return None
    if not stated.sensor and (sensor.any() or (unit == "m" and abs(road) < 0.3)):
        # This is a map's or a vehicle's frame, in which a roof's height will do for the sensor.
        sensor += np.multiply(up, road + _ROOF) / metres
        return _as_sweep(sample, replace(stated, sensor=as_vector(sensor), unit=unit))
    is_in_fan = abs(offsets @ up) < 0.8 * ranges
    # A scanner on a tripod sees the ground at its feet, which a vehicle hides from its LiDAR.
    heights = (sample - sensor) @ up
    is_underfoot = (abs(heights * metres - road) < 0.2) & (-heights > 0.8 * all_ranges)
    if is_in_fan.mean() < 0.95 or is_underfoot.mean() > 0.02 or not -_HIGHEST_MAST < road < -0.2:
        return None
    return _Guess(ScanKind.SWEEP, unit, up, as_vector(sensor))


def _densest_place(sample: Floats) -> Floats:
    """Return the origin, unless the points are densest around another position, as in a map."""
    center = _ranked(sample.T, 0.5)[0]
    spread = _ranked(np.linalg.norm(sample - center, axis=1), 0.5)[0]
    if np.linalg.norm(center) < spread / 2:
        return np.zeros(3)
    for _ in range(3):
        nearest = np.linalg.norm(sample - center, axis=1).argsort()[: len(sample) // 2]
        center = _ranked(sample[nearest].T, 0.5)[0]
    # A sensor that looks only ahead has its points to one side, but they thin out from it.
    from_origin, from_center = density_falloff(sample[:300], np.zeros(3), center)
    is_near = np.linalg.norm(center) < 3 * spread
    return np.zeros(3) if is_near and from_origin > from_center - 0.2 else center


def _densest_layer(heights: Floats) -> tuple[float, float, float]:
    """Return the densest layer's height in metres, and the fractions of points in and below it."""
    heights = np.sort(heights)
    in_layer = heights.searchsorted(heights + 0.4) - np.arange(len(heights))
    start = int(in_layer.argmax())
    beneath = int(heights.searchsorted(heights[start] - 0.3))
    level = heights[start + in_layer[start] // 2]
    return float(level), in_layer[start] / len(heights), beneath / len(heights)


def _road(near: Floats, rays: Floats) -> Plane | None:
    """Find a large plane, roughly normal to the spin axis, with almost no points on one side."""
    axis, across = np.linalg.eigh(rays.T @ rays)[1][:, 0], np.linalg.eigh(np.cov(near.T))[1][:, 1]
    if np.ptp(_ranked(near @ across, 0.02, 0.98)) < _NARROWEST_ROAD:
        return None
    for plane in large_planes(near, 0.15, np.random.default_rng(0)):
        heights = plane.heights(near)
        side = np.sign(np.sign(heights[abs(heights) > 0.4]).sum() or plane.heights(np.zeros(3)))
        is_large = np.mean(abs(heights) < 0.2) > 1 / 6
        if is_large and abs(plane.normal @ axis) > 0.6 and np.mean(side * heights < -0.5) < 1 / 8:
            return plane if side > 0 else plane.flipped()
    return None


def _floor_under(ceiling: Plane, offsets: Floats) -> Plane | None:
    """Find the floor under a ceiling, which may be the larger plane. Treetops form no plane."""
    depths = ceiling.heights(offsets)
    depth = _ranked(depths, 0.99)[0]
    # The tops of walls are no denser than the layer beneath them.
    layer, before = (np.mean(abs(depths - depth + back) < 0.15) for back in (0, 0.3))
    if layer < max(_LEAST_FLOOR, 2 * before):
        return None
    floor = Plane(ceiling.point + depth * ceiling.normal, -ceiling.normal)
    return floor if floor.heights(np.zeros(3)) > 0.2 else None


def _as_surfaces(
    sample: Floats, stated: Setup, count: int, draw: Callable[[int], Floats]
) -> _Guess | None:
    low, high = _ranked(sample.T, 0.01, 0.99)
    if not (high > low).all():
        return None
    inner = sample.compress(((low <= sample) & (sample <= high)).all(axis=1), axis=0)
    size = float(np.linalg.norm(np.ptp(inner @ np.linalg.eigh(np.cov(inner.T))[1], axis=0)))
    if stated.sensor in (None, ORIGIN) and (
        stated.kind is ScanKind.DEPTH_VIEW or (count >= FEWEST_POINTS and is_optical_frame(sample))
    ):
        return _by_its_planes(inner, size, stated, True, draw)
    sheet = _as_sheet(inner, stated.known_up or Z, stated, count, draw)
    could_be_table = not stated.unit and 300 < size < 4000 and np.hypot.reduce(low) < 20 * size
    if sheet and stated.known_up and not could_be_table and sheet[1] < _DENSE:
        return sheet[0]
    is_in_doubt = (could_be_table or not sheet) and count >= FEWEST_POINTS
    if is_in_doubt and (guess := _by_its_planes(inner, size, stated, False, draw)):
        return guess
    # Meshing and game tools have y up, and a survey that has been through one comes back so.
    if not (sheet or stated.known_up):
        sheet = _as_sheet(inner, UP_AXES["+y"], stated, count, draw, 60)
    flat = _as_flat_land(inner, size, stated, draw)
    if not sheet or sheet[1] >= _DENSE:
        ups = [stated.up] if stated.known_up else [Z, (flat and flat.up) or UP_AXES["+y"]]
        if guess := _as_stems(inner, size, dict.fromkeys(ups), stated, count, draw):
            return guess
    # A sheet is taken to face the usual way, unless its ground says otherwise.
    is_turned = flat and sheet and np.dot(flat.up or Z, sheet[0].up or Z) < _STEEPEST_LAND
    return sheet[0] if sheet and not is_turned else flat


def _as_sheet(
    sample: Floats,
    up: Vector,
    stated: Setup,
    count: int,
    draw: Callable[[int], Floats],
    narrowest: float = 20,
) -> tuple[_Guess, float] | None:
    """Recognise land of any relief from the air, and give its points per square metre."""
    xyz = levelled(sample, up)
    # Land looks much the same in feet as in metres, so such a unit stays unknown.
    for unit in [stated.unit] if stated.unit else ["", "mm"]:
        metres = METRES_IN[unit or "m"]
        density = land.sheet_density(xyz * metres, count, narrowest)
        is_usual = unit == stated.unit and density < _DENSE
        if _SPARSEST < density < _DENSEST and (
            is_usual or land.upright_share(draw(_VIEW_SAMPLE), up) < _UPRIGHT_ON_A_TABLE
        ):
            return _Guess(ScanKind.AIRBORNE, "" if stated.unit else unit, up), density
    return None


def _as_flat_land(
    sample: Floats, size: float, stated: Setup, draw: Callable[[int], Floats]
) -> _Guess | None:
    """Recognise a small plot from the air, or land in any orientation, by its ground."""
    if (ground := land.ground_of_land(sample, size)) is None:
        return None
    normal, top = ground
    up, unit = stated.known_up or _snapped(np.array(normal), 25), _unit_for(top, stated, **_TREES)
    if not unit or size * METRES_IN[unit] < _SMALLEST_PLOT or np.dot(up, normal) < _STEEPEST_LAND:
        return None
    if land.upright_share(draw(_VIEW_SAMPLE), up) >= _UPRIGHT_ON_A_TABLE:
        return None
    return _Guess(ScanKind.AIRBORNE, "" if unit == "m" else unit, up)


def _as_stems(
    sample: Floats,
    size: float,
    ups: Iterable[Vector],
    stated: Setup,
    count: int,
    draw: Callable[[int], Floats],
) -> _Guess | None:
    """Recognise trees from below by their foliage, and by stems along one of these directions."""
    if count < FEWEST_POINTS:
        return None
    # Near a scanner most points are on the ground and on bark, so each voxel counts once.
    if not land.fills_volume(evened(draw(_VIEW_SAMPLE), size / 100)[:SAMPLE]):
        return None
    for up in ups:
        xyz = levelled(sample, up)
        if unit := _unit_for(_ranked(land.plot_heights(xyz), 0.99)[0], stated, **_TREES):
            area = np.ptp(xyz[:, :2], axis=0).prod() * METRES_IN[unit] ** 2
            more = draw(int(np.clip(_PER_SQUARE_METRE * area, _VIEW_SAMPLE, 10 * _VIEW_SAMPLE)))
            if land.has_stems(levelled(more, up) * METRES_IN[unit], count / len(more)):
                return _Guess(ScanKind.STEMS, unit, up)
    return None


def _by_its_planes(
    sample: Floats, size: float, stated: Setup, is_view: bool, draw: Callable[[int], Floats]
) -> _Guess | None:
    """Recognise a table, a room or another depth-camera view by its planes."""
    distance, sensor = size / 200, ORIGIN if is_view else stated.sensor
    depth, sample = _ranked(sample[:, 2], 0.5)[0], evened(sample, 2 * distance)
    planes = list(large_planes(sample, distance, np.random.default_rng(0)))
    view = None
    if is_view and (unit := _unit_for(depth, stated, m=(0.05, 25), mm=(0.2, 25), cm=(0.25, 2))):
        view = _Guess(ScanKind.DEPTH_VIEW, unit, None, ORIGIN)
    if not planes:
        return view
    support, bears = supporting_plane(planes, sample, distance, stated.known_up, sensor, is_view)
    heights, up = support.heights(sample), _snapped(support.normal, 2)
    # A plane that is just upright is a wall in a levelled scan, however much is in front of it.
    if stated.known_up:
        is_wall = support.normal @ stated.up < _UPRIGHT
    else:
        is_wall = not is_view and abs(up[2]) < _UPRIGHT / 2 and up[1] != 1
    # Lamps hang from a ceiling, and legs from a desk. Only a camera overhead has z point down.
    is_overhead = is_view or stated.known_up or sample[:, 2].min() > size / 4
    is_underside = up[2] < -_LEVEL and not is_overhead
    if is_wall or is_underside or not bears:
        return view
    shares = np.array([np.mean(abs(each.heights(sample)) < distance) for each in planes])
    slants = abs(np.array([each.normal @ support.normal for each in planes]))
    walls, level = shares[slants < _UPRIGHT], np.mean(abs(heights) < distance)
    top = _ranked(heights, 0.98)[0]
    roughness = np.median(abs(heights[abs(heights) < 2 * distance]))
    if not is_view and roughness > distance / 2:  # It is a slice through something curved.
        return None

    # What reaches from a level floor to a level ceiling is a wall.
    levels = [each.point[2] for each in planes if abs(each.normal[2]) > _LEVEL]
    between_levels = np.ptp(levels) if levels and not (view or stated.known_up or up == Z) else 0
    # No table is as wide as this floor, and has walls that stand on it.
    floor_unit = view.unit if view else _unit_for(size, stated, m=(2, 30), mm=(2, 30))
    floor = sample[abs(heights) < distance]
    width = 4 * np.sqrt(floor.var(axis=0).sum()) * METRES_IN.get(floor_unit, 0)
    is_floor = width > _WIDEST_TABLE and walls.sum() > _LEAST_WALL and level > 0.1
    is_floor &= between_levels * METRES_IN.get(floor_unit, 0) < _LOWEST_CEILING
    is_open = walls.sum() > 0.3 or (top < size / 2 and np.mean(heights < -4 * distance) < 0.3)
    is_table = is_open and not is_floor and level > 0.1 and level + walls.max(initial=0) > 0.25
    unit = view.unit if view else _unit_for(size, stated, m=(0.3, 4), mm=(0.3, 4))
    is_table &= bool(unit) and 0.3 < size * METRES_IN.get(unit, 0) < 4
    if is_table and between_levels * METRES_IN[unit] > _LOWEST_CEILING:
        return None
    could_be_land = not (view or unit == "m" or stated.unit)
    if is_table and could_be_land:
        # Land of this size in metres is not so flat, and shows few upright faces from the air.
        is_table = roughness < size / 500 and top > size / 25
        is_table = is_table and land.upright_share(draw(_VIEW_SAMPLE), up) > _UPRIGHT_ON_A_TABLE
    if is_table:
        sensor = sensor or as_vector(viewpoint(draw(_VIEW_SAMPLE), support, size))
        # A city model is as flat and has such faces, but on all sides of its buildings.
        if could_be_land and not is_one_view(draw(_VIEW_SAMPLE), np.array(sensor), size):
            return None
        return _Guess(ScanKind.TABLE, unit, up, sensor)
    if view:
        return view._replace(up=up if up[1] < 0 else None)
    unit = _unit_for(top, stated, m=(2, 15), cm=(2, 6), mm=(2, 15))
    if len(walls) >= 2 and walls.sum() > 0.15 and unit and np.mean(heights < -4 * distance) < 0.03:
        could_be_feet = unit == "m" and top > 6
        return _Guess(ScanKind.ROOM, "" if could_be_feet else unit, up)
    # A part of a room, or a view that was moved out of the camera's frame, may show no high wall.
    is_low = 0.3 < top * METRES_IN.get(floor_unit, 0) < _HIGHEST_MAST
    if is_floor and is_low and roughness < size / 500 and np.mean(heights < -4 * distance) < 0.03:
        return _Guess(ScanKind.ROOM, floor_unit, up)
    return None
