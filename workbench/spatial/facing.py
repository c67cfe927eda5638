"""Which side of a surface is its outside: the one from which it was scanned."""

from typing import Literal

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.setup.model import ORIGIN
from workbench.core.work import Work
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import Points
from workbench.spatial.surface import Surface

Facing = Literal["origin", "up"]
"""Towards the sensor, which is at the origin unless the set-up places it; or up."""

_MOST_WIDTHS_AWAY = 30


def likely_facing(points: Points) -> Facing:
    """A sensor is near what it scans, whereas the origin of a map is far from it."""
    if points.setup.sensor:
        return "origin"
    low, middle, high = np.quantile(points.values[points.sample_rows(500)], [0.02, 0.5, 0.98], 0)
    is_near = np.hypot.reduce(middle) < _MOST_WIDTHS_AWAY * np.hypot.reduce(high - low)
    return "origin" if is_near else "up"


def oriented_normals(points: Points, surface: Surface, facing: Facing, work: Work) -> Floats:
    """In tree order. One that is exactly edge-on to the sensor, as in 2D data, faces up."""
    oriented, up = np.empty_like(surface.normals), np.array(points.setup.up)
    shift = points.tree(work).origin - (points.setup.sensor or ORIGIN)

    def orient(start: int, stop: int) -> None:
        normals = surface.normals[start:stop]
        sides = np.einsum("ij,j->i", normals, up)
        if facing == "origin":
            away = np.einsum("ij,ij->i", normals, surface.centers[start:stop] + shift)
            sides = np.where(away == 0, sides, -away)
        oriented[start:stop] = normals * np.copysign(1, sides)[:, None]

    work.spread(orient, len(oriented), POINTS_PER_PASS // 4)
    return oriented
