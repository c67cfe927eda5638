"""Orients the normals of a scan that was fused from several views, and so has no one sensor."""

from typing import Literal

import numpy as np

from workbench.core.arrays import Floats, Mask
from workbench.core.setup.model import ScanKind, as_vector, level_axes
from workbench.core.work import Work
from workbench.spatial.normals import TangentPlanes, likely_facing, oriented_normals
from workbench.spatial.points import Points

Side = Literal["origin", "up", "outside"]
"""Normals point towards the sensor, or up, or to the side that can be seen from outside."""

_VIEWS = 12
_ELEVATIONS = np.radians([20, 50])
_MOST_PIXELS_ACROSS = 1000
_VOTERS = 8


def likely_side(points: Points) -> Side:
    """Recognition finds the sensor of every single view of a table."""
    is_fused = points.setup.kind is ScanKind.TABLE and points.setup.sensor is None
    return "outside" if is_fused else likely_facing(points)


def normals_towards(side: Side, points: Points, surface: TangentPlanes, work: Work) -> Floats:
    """Flip the normals, in tree order."""

    def flipped() -> Floats:
        if side == "outside":
            return _outward_normals(surface, np.array(points.setup.up), work)
        return oriented_normals(points, surface, side, work)

    return points.remember("oriented normals", flipped, (side, surface.neighbors.shape[1]))


def _outward_normals(surface: TangentPlanes, up: Floats, work: Work) -> Floats:
    """Flip each normal to the side from which its point is seen in views from all around above.

    Each view is an orthographic depth buffer, whose pixels are as wide as a neighbourhood's radius.
    """
    centers = surface.centers - np.median(surface.centers[:: 1 + len(surface.centers) // 999], 0)
    pixel = float(np.sqrt(np.median(surface.squared_radii))) or 1.0
    scaled = (centers / pixel).clip(-_MOST_PIXELS_ACROSS / 2, _MOST_PIXELS_ACROSS / 2)
    scaled = np.ascontiguousarray(scaled.T, np.float32)
    turns, tilts = np.arange(_VIEWS) * 2 * np.pi / _VIEWS, np.resize(_ELEVATIONS, _VIEWS)
    directions = np.c_[np.cos(turns), np.sin(turns), np.tan(tilts)] * np.cos(tilts)[:, None]
    directions = directions @ level_axes(as_vector(up))

    def visible(view: int, _: int) -> Mask:
        column, row, height = level_axes(as_vector(directions[view])).astype(np.float32) @ scaled
        column, row = ((each - each.min()).astype(np.intp) for each in (column, row))
        pixels = row * (column.max() + 1) + column
        nearest = np.full(pixels.max() + 1, -np.inf, np.float32)
        np.maximum.at(nearest, pixels, height)
        return np.asarray(height > nearest[pixels] - 1)

    openings = np.array(work.spread(visible, _VIEWS, 1), np.float32).T @ directions
    # A point in a crevice is seen from nowhere, but some of its neighbours are.
    voters = surface.neighbors[:, :: 1 + surface.neighbors.shape[1] // _VOTERS]
    pooled = sum(openings.take(each, axis=0) for each in voters.T)
    return np.asarray(surface.normals * np.copysign(1, np.vecdot(surface.normals, pooled))[:, None])
