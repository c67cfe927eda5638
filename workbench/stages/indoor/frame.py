"""Levels a scan on its floor, and finds its storeys. Lengths are in metres."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Labels
from workbench.core.setup.model import UP_AXES, Setup, as_vector, level_axes
from workbench.core.setup.planes import Plane, supporting_plane
from workbench.spatial.patches import Planes

HEADROOM = 2.0
"""A ceiling is higher than this, and most furniture is lower."""
SMALLEST_FLOOR, LARGER_THAN_FURNITURE = 0.4, 8.0
"""In square metres."""
PARALLEL = np.cos(np.radians(8))

_TILTED = np.cos(np.radians(40))
_CANDIDATES = 40


class Scan(NamedTuple):
    """The surfels of a scan, in a frame whose z is the height above the lowest floor's plane."""

    centers: Floats
    samples: Floats
    radii: Floats
    areas: Floats
    patches: Labels
    """No patch is in two storeys."""
    storeys: AnyArray
    heights: Floats
    """Above the plane of the storey's floor."""


def floor_frame(
    planes: Planes, centers: Floats, setup: Setup, sensor: Floats | None
) -> tuple[Floats, Floats]:
    """A point of the floor, and the rotation that makes it level.

    The floor is the lowest large plane that is roughly level. If there is none, as in a view of a
    wall, it is taken to pass through the lowest points.
    """
    sample, up = centers[:: 1 + len(centers) // 3000], np.array(setup.up)
    large = np.argsort(-planes.areas, kind="stable")[:_CANDIDATES]
    large = large[(planes.areas[large] >= SMALLEST_FLOOR) & (planes.sides[large, 1] > 0.3)]
    normals = planes.axes[large, 0]
    if len(large) and not setup.known_up:
        found = [Plane(planes.centers[each], planes.axes[each, 0]) for each in large[:8]]
        eye, is_view = None if sensor is None else as_vector(sensor), setup.up == UP_AXES["-y"]
        support, bears = supporting_plane(found, sample, 0.04, None, eye, is_view)
        # A camera that sees only a ceiling is not upside down.
        if bears and not (is_view and support.normal @ up < 0):
            up = support.normal
    # The floor gives a better vertical than the set-up, which may be some degrees off.
    if (is_level := abs(normals @ up) > _TILTED).any():
        normals = normals * np.sign(normals @ up)[:, None]
        heights = normals @ sample.T - np.vecdot(normals, planes.centers[large])[:, None]
        beneath = np.mean(heights < -0.15, axis=1)
        # With the floor out of sight, a table top is the lowest plane, but much is beneath it.
        is_level &= beneath < np.where(planes.areas[large] > LARGER_THAN_FURNITURE / 2, 0.4, 0.1)
        scores = is_level * planes.areas[large] * np.exp(-15 * beneath)
        if scores[best := scores.argmax()] > 0:
            return planes.centers[large[best]], level_axes(as_vector(normals[best]))
    return up * np.quantile(sample @ up, 0.001), level_axes(as_vector(up))


def floor_levels(planes: Planes, centers: Floats, areas: Floats) -> Floats:
    """The ascending heights of the storeys, from 0. An upper floor has a room over it."""
    levels, heights = [np.inf], planes.centers[:, 2]
    is_slab = (abs(planes.axes[:, 0, 2]) > PARALLEL) & (planes.areas > LARGER_THAN_FURNITURE)
    stride = 1 + len(centers) // 20_000
    # From the top down, since the ceiling just under a floor has the same room over it.
    for slab in sorted(np.flatnonzero(is_slab & (heights > HEADROOM)), key=lambda i: -heights[i]):
        offsets = centers[::stride] - planes.centers[slab]
        is_over = (abs(offsets @ planes.axes[slab, 1:].T) < planes.sides[slab, 1:] / 2).all(axis=1)
        above = stride * areas[::stride] @ (is_over & (offsets[:, 2] > HEADROOM))
        if above > planes.areas[slab] / 3 and heights[slab] < levels[-1] - HEADROOM:
            levels.append(heights[slab])
    return np.array([0, *levels[:0:-1]], np.float64)
