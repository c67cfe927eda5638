"""Recognises one sweep of a spinning LiDAR, and finds its sensor and its road."""

from dataclasses import replace

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.setup.guess import SAMPLE, Guess, ranked, snapped, unit_for
from workbench.core.setup.model import ScanKind, Setup, Z, as_vector
from workbench.core.setup.planes import Plane, large_planes
from workbench.core.setup.validity import density_falloff
from workbench.core.setup.viewpoint import is_optical_frame
from workbench.core.units import METRES_IN

_ROOF = 1.8
_NARROWEST_ROAD = 5
_LEAST_FLOOR = 0.04
_HIGHEST_MAST = 10
_USUAL_UP = np.array([0, 0.3, 1])
"""When two planes face each other, the floor is the one that faces +z, or else +y."""
_SWEEP_MIN_FALLOFF = 0.55


def as_sweep(sample: Floats, stated: Setup) -> Guess | None:
    """Recognise a LiDAR sweep: its points get sparser with range, and the ground is just below."""
    sample = sample[: SAMPLE // 2]
    sensor = np.array(stated.sensor) if stated.sensor else _densest_place(sample)
    offsets = sample - sensor
    all_ranges = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
    # The nearest echoes are from the vehicle itself.
    is_outside = all_ranges > ranked(all_ranges, 0.75)[0] / 8
    offsets, ranges = offsets.compress(is_outside, axis=0), all_ranges[is_outside]
    if len(ranges) < len(sample) / 2:
        return None
    middle, far = ranked(ranges, 0.5, 0.98)
    unit = unit_for(middle, stated, m=(2.5, 30), cm=(2.5, 25), mm=(2.5, 30))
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
        up, road = snapped(plane.normal, 5), -float(plane.heights(np.zeros(3)))
    elif share < 1 / 6 or beneath > 1 / 3:
        return None
    if not stated.sensor and (sensor.any() or (unit == "m" and abs(road) < 0.3)):
        # This is a map's or a vehicle's frame, in which a roof's height will do for the sensor.
        sensor += np.multiply(up, road + _ROOF) / metres
        return as_sweep(sample, replace(stated, sensor=as_vector(sensor), unit=unit))
    is_in_fan = abs(offsets @ up) < 0.8 * ranges
    # A scanner on a tripod sees the ground at its feet, which a vehicle hides from its LiDAR.
    heights = (sample - sensor) @ up
    is_underfoot = (abs(heights * metres - road) < 0.2) & (-heights > 0.8 * all_ranges)
    if is_in_fan.mean() < 0.95 or is_underfoot.mean() > 0.02 or not -_HIGHEST_MAST < road < -0.2:
        return None
    return Guess(ScanKind.SWEEP, unit, up, as_vector(sensor))


def _densest_place(sample: Floats) -> Floats:
    """Return the origin, unless the points are densest around another position, as in a map."""
    center = ranked(sample.T, 0.5)[0]
    spread = ranked(np.linalg.norm(sample - center, axis=1), 0.5)[0]
    if np.linalg.norm(center) < spread / 2:
        return np.zeros(3)
    for _ in range(3):
        nearest = np.linalg.norm(sample - center, axis=1).argsort()[: len(sample) // 2]
        center = ranked(sample[nearest].T, 0.5)[0]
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
    if np.ptp(ranked(near @ across, 0.02, 0.98)) < _NARROWEST_ROAD:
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
    depth = ranked(depths, 0.99)[0]
    # The tops of walls are no denser than the layer beneath them.
    layer, before = (np.mean(abs(depths - depth + back) < 0.15) for back in (0, 0.3))
    if layer < max(_LEAST_FLOOR, 2 * before):
        return None
    floor = Plane(ceiling.point + depth * ceiling.normal, -ceiling.normal)
    return floor if floor.heights(np.zeros(3)) > 0.2 else None
