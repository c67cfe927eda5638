"""Normal estimation by PCA of the k nearest neighbours, and orientation towards a viewpoint."""

import math
from typing import Literal, NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices
from workbench.core.jit import inline, kernel
from workbench.core.setup.model import ORIGIN
from workbench.core.simd import WIDTH, first_lane, lane_min, load, store
from workbench.core.work import EFFORT_PER_SLICE, Work
from workbench.spatial.geometry import span
from workbench.spatial.neighbors import NO_LEAF
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.packet_search import LeafSearch, Packets, find_nearest, squares_to_point
from workbench.spatial.points import Points
from workbench.spatial.tree import BoxTree

Vector = tuple[float, float, float]

MAX_NORMAL_NEIGHBORS = 200
Facing = Literal["origin", "up"]
"""Normals point towards the sensor (at the origin unless the set-up says otherwise), or up."""

_MAX_WIDTHS_AWAY = 30


class TangentPlanes(NamedTuple):
    """Each array has a row per point, in tree order."""

    normals: Floats
    """Unit vectors of either sign. If the neighbours span no plane, any normal that fits them."""
    centers: Floats
    """The centroid of each neighbourhood, in the tree's coordinates.

    It is less noisy than the point.
    """
    squared_radii: Floats
    neighbors: Indices
    """(N, k), unsorted. It has no rows if the neighbours were not asked for."""


def estimate_normals(tree: BoxTree, k: int, with_neighbors: bool, work: Work) -> TangentPlanes:
    """A point is one of its own `k` neighbours, unless its duplicates take its place."""
    count = len(tree.rows)
    k = min(k, count)
    surface = TangentPlanes(
        np.empty((count, 3)),
        np.empty((count, 3)),
        np.empty(count),
        np.empty((count if with_neighbors else 0, k), np.int32),
    )
    LeafSearch(tree).spread(_fit, 0.8, work, surface)
    return surface


def cached_normals(points: Points, k: int, work: Work) -> TangentPlanes:
    """Estimate the normals, keep the neighbours too, and cache both for the next caller."""
    return points.remember("surface", lambda: estimate_normals(points.tree(work), k, True, work), k)


@kernel
def _fit(
    tree: BoxTree, leaves: Indices, packets: Packets, surface: TangentPlanes, first: int, last: int
) -> int:
    k = surface.neighbors.shape[1]
    found, ends = np.empty((WIDTH, k), np.int32), np.empty((2, WIDTH), np.int32)
    nearest, met, effort = np.empty((1, k, WIDTH)), np.empty(len(tree.rows), np.int32), 0
    while first < last and effort < EFFORT_PER_SLICE:
        leaf = max(leaves[first], 0)
        for start in range(tree.start[leaf], tree.stop[leaf], WIDTH):
            stop = min(start + WIDTH, tree.stop[leaf])
            # Duplicates search again from the root, so that all of them choose the same neighbours.
            for home in (leaf, NO_LEAF):
                spent, count = find_nearest(tree, home, start, stop, packets, nearest, met)
                if lane_min(load(nearest[0, k - 1], 0, WIDTH, 0.0)) > 0:
                    break
            store(surface.squared_radii, start, stop, load(nearest[0, k - 1], 0, WIDTH, 0.0))
            _collect(tree, packets, nearest[0, k - 1], met[:count], found, ends)
            effort += spent + 8 * WIDTH * k
            for point in span(start, stop):
                _fit_plane(tree.coords, found[point - start], surface, point)
                for rank in range(k if len(surface.neighbors) else 0):
                    surface.neighbors[point, rank] = found[point - start, rank]
        first += 1
    return first


@inline
def _collect(
    tree: BoxTree, packets: Packets, radii: Floats, met: Indices, found: Indices, ends: Indices
) -> None:
    """Fill each lane's row of `found` with those of `met` that are within its squared radius.

    Points inside the radius fill the row from the front. Points exactly on it may be too many, so
    they fill it from the back while there is room, and may be overwritten.
    """
    front, back = ends[0], ends[1]
    for lane in range(WIDTH):
        front[lane], back[lane] = 0, found.shape[1]
    limits, with_room = load(radii, 0, len(radii), -1.0), (1 << WIDTH) - 1
    for point in met:
        squares = squares_to_point(tree, packets, 0, point)
        inside, on_radius = squares < limits, (squares == limits) & with_room
        while inside:
            lane = first_lane(inside)
            found[lane, front[lane]] = point
            front[lane] += 1
            inside &= inside - 1
        while on_radius:
            lane = first_lane(on_radius)
            if back[lane] > front[lane]:
                back[lane] -= 1
                found[lane, back[lane]] = point
            else:
                with_room &= ~(1 << lane)
            on_radius &= on_radius - 1


@inline
def _fit_plane(coords: Floats, members: Indices, surface: TangentPlanes, point: int) -> None:
    sum_x = sum_y = sum_z = xx = xy = xz = yy = yz = zz = 0.0
    for member in members:
        x = coords[0, np.uint32(member)] - coords[0, point]
        y = coords[1, np.uint32(member)] - coords[1, point]
        z = coords[2, np.uint32(member)] - coords[2, point]
        sum_x, sum_y, sum_z = sum_x + x, sum_y + y, sum_z + z
        xx, xy, xz, yy, yz, zz = (
            xx + x * x,
            xy + x * y,
            xz + x * z,
            yy + y * y,
            yz + y * z,
            zz + z * z,
        )
    x, y, z = sum_x / len(members), sum_y / len(members), sum_z / len(members)
    xx, xy, xz = xx - x * sum_x, xy - x * sum_y, xz - x * sum_z
    yy, yz, zz = yy - y * sum_y, yz - y * sum_z, zz - z * sum_z
    scale = 1 / max(xx + yy + zz, 1e-300)
    normal = smallest_eigenvector(
        xx * scale, xy * scale, xz * scale, yy * scale, yz * scale, zz * scale
    )
    for axis, offset in enumerate((x, y, z)):
        surface.centers[point, axis] = coords[axis, point] + offset
        surface.normals[point, axis] = normal[axis]


@inline
def smallest_eigenvector(
    xx: float, xy: float, xz: float, yy: float, yz: float, zz: float
) -> Vector:
    """The eigenvector of the smallest eigenvalue of a covariance matrix whose trace is 1."""
    minors = xx * yy - xy * xy + xx * zz - xz * xz + yy * zz - yz * yz
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    # From 0, Newton's method rises to the characteristic cubic's smallest root without passing it.
    least = 0.0
    for _ in range(40):
        step = (determinant - least * (minors - least * (1 - least))) / (
            minors - least * (2 - 3 * least)
        )
        if not (minors > 1e-12 and step > 1e-14):
            break
        least += step
    # The eigenvector is orthogonal to each row of the shifted matrix. Use the most stable pair.
    rows = (xx - least, xy, xz), (xy, yy - least, yz), (xz, yz, zz - least)
    best = _longer(_cross(rows[0], rows[1]), _cross(rows[0], rows[2]))
    best = _longer(best, _cross(rows[1], rows[2]))
    if _square(best) < 1e-24:  # For a line or a point, take the most vertical normal.
        x, y, z = _longer(_longer(rows[0], rows[1]), rows[2])
        best = (-x * z, -y * z, x * x + y * y)
        if _square(best) < 1e-24:
            best = (1.0, 0.0, 0.0) if z else (0.0, 0.0, 1.0)
    length = math.sqrt(_square(best))
    return best[0] / length, best[1] / length, best[2] / length


@inline
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def _square(vector: Vector) -> float:
    return vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2


@inline
def _longer(a: Vector, b: Vector) -> Vector:
    return a if _square(a) >= _square(b) else b


def likely_facing(points: Points) -> Facing:
    """A sensor is close to what it scans, whereas the origin of map coordinates is far away."""
    if points.setup.sensor:
        return "origin"
    low, middle, high = np.quantile(points.values[points.sample_rows(500)], [0.02, 0.5, 0.98], 0)
    is_near = np.hypot.reduce(middle) < _MAX_WIDTHS_AWAY * np.hypot.reduce(high - low)
    return "origin" if is_near else "up"


def oriented_normals(points: Points, surface: TangentPlanes, facing: Facing, work: Work) -> Floats:
    """Flip the normals, in tree order. One at right angles to the ray, as in 2D data, points up."""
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
