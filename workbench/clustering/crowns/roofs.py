"""Finds roofs by the planes in the lowest points of a raster, and gathers them into buildings.

No pulse passes a roof, so a cell's lowest point lies on it even beneath a tree. In vegetation the
lowest points lie at any depth.
"""

import math
from typing import NamedTuple

import numpy as np

from workbench.clustering.crowns.raster import (
    CELLS_PER_PASS,
    EMPTY,
    STRIDE,
    Raster,
    start_window,
    window_column,
)
from workbench.core.arrays import Floats, Indices, Keys, Labels, Mask
from workbench.core.jit import inline, kernel
from workbench.core.labels import NOISE, all_noise
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.union_find import join

PLANE_RADIUS = 3
"""In cells."""
SURE_WIDTHS = 3
"""A roof that is this many minimum widths long counts whatever its area. That bounds the halo."""
_SIDE = 2 * PLANE_RADIUS + 1
_NEAREST_FIRST = ((np.indices((_SIDE, _SIDE)) - PLANE_RADIUS) ** 2).sum(0).argsort(None, "stable")
_NEIGHBORS, _CORNERS = 20, 8
"""A plane is scored on so many of the nearest cells, and passes through two of the very nearest."""
_STEEPEST = 2.0
_THINNEST_TRIANGLE = 0.3

Plane = tuple[float, float, float]
"""Its slopes in x and y, and its height above the middle cell's point."""


class Minima(NamedTuple):
    """The lowest point of each cell of a raster."""

    keys: Keys
    xyz: Floats
    """It is infinite for an empty cell."""
    is_solid: Mask
    """Whether the point may be on a roof: it is high enough, and its pulse went no further."""
    is_pierced: Mask
    """Whether a pulse went on after any point of the cell."""
    cell: float


class Roofs(NamedTuple):
    """Each array has a row for each cell."""

    buildings: Labels
    """The building with the nearest roof, or NOISE if there is none within the margin."""
    ceilings: Floats
    """The elevation of the highest roof within the margin."""
    building_count: int


def find_minima(
    raster: Raster, values: Floats, is_high: Mask, is_last: Mask, cell: float, work: Work
) -> Minima:
    size = raster.size
    is_solid, is_pierced = np.zeros((2, size), np.bool_)
    minima = Minima(raster.keys, np.empty((size, 3)), is_solid, is_pierced, cell)
    work.spread(_choose_lowest, size, CELLS_PER_PASS, raster, values, is_high, is_last, minima)
    return minima


def find_planes(minima: Minima, tolerance: float, has_returns: bool, work: Work) -> Indices:
    """A union-find forest of the cells that share planes. Other cells are EMPTY."""
    size = len(minima.xyz)
    parents, is_roof = np.arange(size, dtype=np.int32), np.zeros(size, np.bool_)
    arguments = minima, tolerance, has_returns, parents, is_roof
    work.spread(_fit_planes, size, CELLS_PER_PASS // 2, *arguments)
    return np.where(is_roof, parents, np.int32(EMPTY))


def gather_roofs(
    minima: Minima, planes: Indices, margin: float, min_width: float, work: Work
) -> Roofs:
    """Roofs within `margin` of each other are one building. Both lengths are in cells."""
    keys, size, parents = minima.keys, len(planes), planes.copy()
    work.spread(_join_near, size, CELLS_PER_PASS, keys, margin, parents)
    cells = np.flatnonzero(parents != EMPTY)
    roots = parents[cells]
    while not np.array_equal(roots, higher := parents[roots]):
        roots = higher
    _, first, groups, areas = np.unique(roots, True, True, True)
    is_large = areas >= min_width**2
    for places in np.divmod(keys[cells], STRIDE):
        low, high = places[first], places[first]
        np.minimum.at(low, groups, places)
        np.maximum.at(high, groups, places)
        is_large |= high - low >= max(SURE_WIDTHS * min_width, 2 * PLANE_RADIUS + 1)
    numbers = all_noise(size)
    numbers[cells] = np.where(is_large, is_large.cumsum() - 1, NOISE)[groups]
    roofs = Roofs(all_noise(size), np.full(size, -np.inf), int(is_large.sum()))
    work.spread(_widen, size, CELLS_PER_PASS, minima, margin, numbers, roofs)
    return roofs


@kernel
def _choose_lowest(
    raster: Raster,
    values: Floats,
    is_high: Mask,
    is_last: Mask,
    minima: Minima,
    start: int,
    stop: int,
) -> None:
    cells, xyz = raster.cells, minima.xyz
    for cell in span(start, stop):
        best = np.inf, np.inf, np.inf, False
        for member in span(cells.first[cell], cells.first[cell + 1]):
            row = cells.rows[member]
            minima.is_pierced[cell] |= not is_last[row]
            if values[row, 2] <= best[0]:
                point = values[row, 2], values[row, 0], values[row, 1], is_high[row] & is_last[row]
                best = point if point < best else best
        xyz[cell, 2], xyz[cell, 0], xyz[cell, 1], minima.is_solid[cell] = best


@kernel
def _fit_planes(
    minima: Minima,
    tolerance: float,
    has_returns: bool,
    parents: Indices,
    is_roof: Mask,
    start: int,
    stop: int,
) -> None:
    cursors, window = np.empty(_SIDE, np.int64), np.empty(_SIDE**2, np.int64)
    near, offsets = np.empty(_NEIGHBORS, np.int64), np.empty((3, _NEIGHBORS))
    start_window(minima.keys, start, cursors)
    for cell in span(start, stop):
        if not minima.is_solid[cell]:
            continue
        count, spacing, pierced = _solid_neighbors(minima, cell, cursors, window, near, offsets)
        support = _least_support(spacing / tolerance, pierced, has_returns)
        if count < support:
            continue
        slope_x, slope_y = _best_slopes(offsets, count, tolerance, minima.cell)
        plane = _refit(offsets, count, (slope_x, slope_y, 0.0), 1.5 * tolerance)
        if _inliers(offsets, count, plane, tolerance) >= support:
            anchor = EMPTY
            for i in range(count):
                if _is_inlier(offsets, i, plane, tolerance):
                    anchor = near[i] if anchor == EMPTY else anchor
                    is_roof[near[i]] = True
                    join(parents, anchor, near[i])


@inline
def _least_support(spacing: float, pierced: float, has_returns: bool) -> int:
    """How many points must share a plane for vegetation to be an unlikely cause.

    The further apart they are, in tolerances, the rougher vegetation is between them. `pierced` is
    the share of their cells that let a pulse pass. The numbers were chosen to keep false roofs rare
    in forests.
    """
    usual = max(19.3 - 2.5 * math.log2(spacing), 7.0)
    by_returns = 7 * min(pierced, 0.4) - 2 if has_returns else 1.0
    return min(max(round(usual + by_returns), 6), 16)


@inline
def _solid_neighbors(
    minima: Minima, cell: int, cursors: Keys, window: Keys, near: Keys, offsets: Floats
) -> tuple[int, float, float]:
    """List the solid ones among the nearest occupied cells, the cell itself first.

    Returns their number, the spacing of the occupied cells, and the share of those that is pierced.
    """
    keys, xyz = minima.keys, minima.xyz
    for place in range(len(window)):
        window[place] = EMPTY
    for dx in range(-PLANE_RADIUS, PLANE_RADIUS + 1):
        first, last, level = window_column(keys, cell, cursors, dx)
        for other in span(first, last):
            window[(dx + PLANE_RADIUS) * _SIDE + keys[other] - level + PLANE_RADIUS] = other
    places = seen = pierced = count = 0
    for place in _NEAREST_FIRST:
        other, places = window[place], places + 1
        if other != EMPTY and xyz[other, 2] < np.inf:
            if minima.is_solid[other]:
                near[count] = other
                for axis in range(3):
                    offsets[axis, count] = xyz[other, axis] - xyz[cell, axis]
                count += 1
            seen, pierced = seen + 1, pierced + minima.is_pierced[other]
            if seen == _NEIGHBORS:
                break
    return count, minima.cell * math.sqrt(places / seen), pierced / seen


@inline
def _best_slopes(offsets: Floats, count: int, tolerance: float, cell: float) -> tuple[float, float]:
    """As RANSAC, but with every triangle of the first point and two that are near. NaN if none."""
    most, best = 3, (np.nan, np.nan)
    for i in range(2, min(count, _CORNERS)):
        for j in range(1, i):
            x, y, z = offsets[0, i], offsets[1, i], offsets[2, i]
            u, v, w = offsets[0, j], offsets[1, j], offsets[2, j]
            area = x * v - u * y
            a, b = (z * v - w * y) / area, (x * w - u * z) / area
            if abs(area) > _THINNEST_TRIANGLE * cell**2 and a * a + b * b < _STEEPEST**2:
                inliers = _inliers(offsets, count, (a, b, 0.0), tolerance)
                if inliers > most:
                    most, best = inliers, (a, b)
        if most > 0.8 * _NEIGHBORS:
            break
    return best


@inline
def _refit(offsets: Floats, count: int, plane: Plane, tolerance: float) -> Plane:
    """The least-squares plane of another's inliers."""
    total = x = y = z = xx = xy = yy = xz = yz = 0.0
    for i in range(count):
        if _is_inlier(offsets, i, plane, tolerance):
            u, v, w = offsets[0, i], offsets[1, i], offsets[2, i]
            total, x, y, z = total + 1, x + u, y + v, z + w
            xx, xy, yy, xz, yz = xx + u * u, xy + u * v, yy + v * v, xz + u * w, yz + v * w
    xx, xy, yy = xx - x * x / total, xy - x * y / total, yy - y * y / total
    xz, yz = xz - x * z / total, yz - y * z / total
    a, b = (xz * yy - yz * xy) / (xx * yy - xy * xy), (yz * xx - xz * xy) / (xx * yy - xy * xy)
    return a, b, (z - a * x - b * y) / total


@inline
def _inliers(offsets: Floats, count: int, plane: Plane, tolerance: float) -> int:
    total = 0
    for i in range(count):
        total += _is_inlier(offsets, i, plane, tolerance)
    return total


@inline
def _is_inlier(offsets: Floats, i: int, plane: Plane, tolerance: float) -> bool:
    rise = plane[0] * offsets[0, i] + plane[1] * offsets[1, i] + plane[2]
    return bool(abs(offsets[2, i] - rise) < tolerance)


@kernel
def _join_near(keys: Keys, radius: float, parents: Indices, start: int, stop: int) -> None:
    cursors = np.empty(2 * int(radius) + 1, np.int64)
    start_window(keys, start, cursors)
    for cell in span(start, stop):
        for dx in range(int(radius) + 1 if parents[cell] != EMPTY else 0):
            first, last, level = window_column(keys, cell, cursors, dx)
            for other in span(first, last):
                if parents[other] != EMPTY and dx * dx + (keys[other] - level) ** 2 <= radius**2:
                    join(parents, cell, other)


@kernel
def _widen(
    minima: Minima, radius: float, numbers: Labels, roofs: Roofs, start: int, stop: int
) -> None:
    keys, cursors = minima.keys, np.empty(2 * int(radius) + 1, np.int64)
    start_window(keys, start, cursors)
    for cell in span(start, stop):
        nearest = np.inf
        for dx in range(-int(radius), int(radius) + 1):
            first, last, level = window_column(keys, cell, cursors, dx)
            for other in span(first, last):
                square = dx * dx + (keys[other] - level) ** 2
                if numbers[other] != NOISE and square <= radius**2:
                    roofs.ceilings[cell] = max(roofs.ceilings[cell], minima.xyz[other, 2])
                    if square < nearest:
                        nearest, roofs.buildings[cell] = square, numbers[other]
