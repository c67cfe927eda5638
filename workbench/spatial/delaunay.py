"""Linear interpolation on a Delaunay triangulation (a TIN), from scattered points to a raster.

Qhull, which SciPy has, is many times slower, and its triangles depend on the order of the points.
"""

import numpy as np

from workbench.core.arrays import Floats, Indices
from workbench.core.jit import inline, kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS, morton_order

STEPS = 1024
"""Positions are rounded to this fraction of a cell, which makes the orientation test exact."""
_FAR = 1 << 14
"""The enclosing triangle's size in cells. Rasters must be several times smaller."""
_STRETCH, _SHEAR = 1 + np.e * 1e-4, np.pi * 1e-4
"""Circles are distorted a little, so that the corners of a square are not on one circle.

The triangles of gridded points then do not depend on the order in which they are inserted.
"""
_ROUND_RATIO = 4
_NONE = -1


def interpolate_gaps(raster: Floats, points: Floats, max_radius: float, work: Work) -> None:
    """Fill the NaN cells whose centres lie in a triangle of the (N, 3) points.

    x and y count columns and rows from the raster's corner, and no cell may hold two points.
    Triangles whose circumcircle is larger than `max_radius` are left out, so a cell depends only on
    the points within twice that distance.
    """
    if len(points) < 3:
        return
    plan = np.floor(points[:, :2] * STEPS)
    order, _ = morton_order(plan, np.zeros(2), np.multiply(raster.shape[::-1], STEPS), work)
    # Coarse rounds come first, so that a later point replaces only a few small triangles.
    rounds = []
    while len(order) > _ROUND_RATIO:
        rounds.append(np.delete(order, np.s_[::_ROUND_RATIO]))
        order = order[::_ROUND_RATIO]
    order = np.concatenate([order, *rounds[::-1]])
    enclosing = np.array([(-1, -1, 0), (2, -1, 0), (-1, 2, 0)]) * _FAR * STEPS
    vertices = np.vstack([enclosing, np.column_stack([plan, points[:, 2]])[order]])
    corners, twins = np.empty((2, 3 * (2 * len(points) + 1)), np.int32)
    corners[:3], twins[:3] = (0, 1, 2), _NONE
    for start in range(3, len(vertices), POINTS_PER_PASS):
        work.check()
        _insert(vertices, corners, twins, start, min(start + POINTS_PER_PASS, len(vertices)))
    _rasterize(vertices, corners, float(max_radius * STEPS), raster)


@kernel
def _insert(vertices: Floats, corners: Indices, twins: Indices, start: int, stop: int) -> None:
    """Lawson's algorithm: split the triangle that holds a point, and flip edges around the point.

    Triangle t has the half-edges 3t to 3t + 2, anticlockwise. Each has its first vertex in
    `corners`, and the opposite half-edge in `twins`.
    """
    pending = np.empty(len(vertices), np.int32)
    for point in span(start, stop):
        new = 6 * point - 15
        old = _locate(vertices, corners, twins, new - 3, point)
        a, b, c = corners[old], corners[old + 1], corners[old + 2]
        ab, bc, ca = twins[old], twins[old + 1], twins[old + 2]
        _set_triangle(corners, twins, old, a, b, point, ab, new + 2, new + 4)
        _set_triangle(corners, twins, new, b, c, point, bc, new + 5, old + 1)
        _set_triangle(corners, twins, new + 3, c, a, point, ca, old + 2, new + 1)
        pending[0], pending[1], pending[2], count = old, new, new + 3, 3
        while count:
            count -= 1
            edge = pending[count]
            twin = twins[edge]
            a, b, far = corners[edge], corners[edge + 1], corners[_next(_next(max(twin, 0)))]
            if twin != _NONE and _is_in_circle(vertices, a, far, b, point):
                other, before, after = twin - twin % 3, twins[edge + 2], twins[edge + 1]
                a_far, far_b = twins[_next(twin)], twins[_next(_next(twin))]
                _set_triangle(corners, twins, edge, a, far, point, a_far, other + 2, before)
                _set_triangle(corners, twins, other, far, b, point, far_b, after, edge + 1)
                pending[count], pending[count + 1] = edge, other
                count += 2


@inline
def _next(edge: int) -> int:
    return edge - 2 if edge % 3 == 2 else edge + 1


@inline
def _set_triangle(
    corners: Indices, twins: Indices, first: int, a: int, b: int, c: int, ab: int, bc: int, ca: int
) -> None:
    corners[first], corners[first + 1], corners[first + 2] = a, b, c
    twins[first], twins[first + 1], twins[first + 2] = ab, bc, ca
    twins[bc], twins[ca] = first + 1, first + 2
    if ab != _NONE:
        twins[ab] = first


@inline
def _locate(vertices: Floats, corners: Indices, twins: Indices, edge: int, point: int) -> int:
    """Walk from a half-edge to the triangle that holds the point, and return its first one."""
    x, y, passed = vertices[point, 0], vertices[point, 1], 0
    while passed < 3:
        if _turn(vertices, corners[edge], corners[_next(edge)], x, y) < 0:
            edge, passed = twins[edge], 0
        edge, passed = _next(edge), passed + 1
    return edge - edge % 3


@inline
def _turn(vertices: Floats, a: int, b: int, x: float, y: float) -> float:
    """Twice the area of the triangle of two vertices and (x, y). A left turn is positive."""
    along_x, along_y = vertices[b, 0] - vertices[a, 0], vertices[b, 1] - vertices[a, 1]
    return float(along_x * (y - vertices[a, 1]) - along_y * (x - vertices[a, 0]))


@inline
def _is_in_circle(vertices: Floats, a: int, b: int, c: int, point: int) -> bool:
    """Whether the point is inside the triangle's circumcircle, by more than any rounding error."""
    x, y, total, size = vertices[point, 0], vertices[point, 1], 0.0, 0.0
    for _ in range(3):
        dx, dy = vertices[a, 0] - x, vertices[a, 1] - y
        term = (dx * (dx * _STRETCH + dy * _SHEAR) + dy * dy) * _turn(vertices, b, c, x, y)
        total, size, a, b, c = total + term, size + abs(term), b, c, a
    return total > 1e-14 * size


@kernel
def _rasterize(vertices: Floats, corners: Indices, max_radius: float, raster: Floats) -> None:
    for first in range(0, len(corners), 3):
        a, b, c = corners[first], corners[first + 1], corners[first + 2]
        ax, ay, bx, by = vertices[a, 0], vertices[a, 1], vertices[b, 0], vertices[b, 1]
        cx, cy = vertices[c, 0], vertices[c, 1]
        area = _turn(vertices, a, b, cx, cy)
        sides = ((ax - bx) ** 2 + (ay - by) ** 2) * ((bx - cx) ** 2 + (by - cy) ** 2)
        sides *= (cx - ax) ** 2 + (cy - ay) ** 2
        if sides > (2 * area * max_radius) ** 2 or min(a, b, c) < 3:
            continue
        for row in _centers_between(min(ay, by, cy), max(ay, by, cy)):
            for column in _centers_between(min(ax, bx, cx), max(ax, bx, cx)):
                x, y = (column + 0.5) * STEPS, (row + 0.5) * STEPS
                of_a, of_b = _turn(vertices, b, c, x, y), _turn(vertices, c, a, x, y)
                of_c = area - of_a - of_b
                if min(of_a, of_b, of_c) >= 0 and np.isnan(raster[row, column]):
                    total = of_a * vertices[a, 2] + of_b * vertices[b, 2] + of_c * vertices[c, 2]
                    raster[row, column] = total / area


@inline
def _centers_between(low: float, high: float) -> range:
    return span(int(np.ceil(low / STEPS - 0.5)), int(np.floor(high / STEPS + 0.5)))
