"""Normal estimation by PCA of the k nearest neighbours, and orientation towards a viewpoint."""

from typing import Literal, NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices
from workbench.core.jit import inline, kernel
from workbench.core.setup.model import ORIGIN
from workbench.core.simd import (
    WIDTH,
    Lanes,
    broadcast,
    first_lane,
    lane_min,
    load,
    maximum,
    select,
    sqrt,
    store,
)
from workbench.core.work import EFFORT_PER_SLICE, Work
from workbench.spatial.blocks import without_first
from workbench.spatial.geometry import span
from workbench.spatial.neighbors import NO_LEAF
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.packet_search import LeafSearch, Met, Packets, find_nearest, squares_to_point
from workbench.spatial.points import Points
from workbench.spatial.tree import BoxTree

Vectors = tuple[Lanes, Lanes, Lanes]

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


class _Lists(NamedTuple):
    """Scratch space for the neighbours of one packet."""

    found: Indices
    """(8, k): the neighbours of each lane."""
    points: Indices
    masks: Indices
    """The points that are inside some lane's radius, and those lanes."""
    ties: Indices
    tie_counts: Indices
    """The first points that are exactly on each lane's radius, and their number."""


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
    k, effort = surface.neighbors.shape[1], 0
    nearest, moments = np.empty((WIDTH, k, WIDTH)), np.zeros((6, WIDTH))
    found, ties = np.empty((WIDTH, k), np.int32), np.empty((WIDTH, k), np.int32)
    points, masks = np.empty(WIDTH * k, np.int32), np.empty(WIDTH * k, np.int32)
    lists = _Lists(found, points, masks, ties, np.empty(WIDTH, np.int32))
    met = Met(np.empty(WIDTH, np.int64), np.empty((WIDTH, len(leaves) + 1, 2), np.int64))
    while first < last and effort < EFFORT_PER_SLICE:
        leaf = home = max(leaves[first], 0)
        start, end = tree.start[leaf], tree.stop[leaf]
        while start < end:
            stop = end if home == leaf else min(start + WIDTH, end)
            effort += find_nearest(tree, home, start, stop, packets, nearest, met)
            count, least = (stop - start + WIDTH - 1) // WIDTH, np.inf
            for packet in range(count):
                least = min(least, lane_min(load(nearest[packet, k - 1], 0, WIDTH, 0.0)))
            if least == 0 and home == leaf:
                # Duplicates search again from the root, so that all choose the same neighbours.
                home = NO_LEAF
                continue
            for packet in range(count):
                radii = load(nearest[packet, k - 1], 0, WIDTH, 0.0)
                store(surface.squared_radii, start, stop, radii)
                _collect(tree, packets, packet, radii, met, lists)
                _fit_planes(tree.coords, found, moments, surface, start, min(start + WIDTH, stop))
                start, effort = min(start + WIDTH, stop), effort + 8 * WIDTH * k
        first += 1
    return first


@inline
def _collect(
    tree: BoxTree, packets: Packets, packet: int, squared_radii: Lanes, met: Met, lists: _Lists
) -> None:
    """List each lane's neighbours. Points exactly on the radius may be too many, so they go last.

    A point inside is written whether it counts or not, since a branch would often be mispredicted.
    """
    found, points, masks, ties, tie_counts = lists
    k, listed, with_room = ties.shape[1], 0, (1 << WIDTH) - 1
    for lane in range(WIDTH):
        tie_counts[lane] = 0
    for block in range(met.counts[packet]):
        start, mask = met.blocks[packet, block, 0], met.blocks[packet, block, 1]
        while mask:
            point, mask = start + first_lane(mask), without_first(mask)
            squares = squares_to_point(tree, packets, packet, point)
            inside, on_radius = squares < squared_radii, (squares == squared_radii) & with_room
            points[np.uint32(listed)], masks[np.uint32(listed)] = point, inside
            listed += inside != 0
            while on_radius:
                lane, on_radius = first_lane(on_radius), on_radius & on_radius - 1
                ties[lane, tie_counts[lane]] = point
                tie_counts[lane] += 1
                with_room &= ~((tie_counts[lane] == k) << lane)
    for lane in range(WIDTH):
        count = 0
        for each in range(listed):
            found[lane, np.uint32(count)] = points[each]
            count += masks[each] >> lane & 1
        for rank in span(count, k):
            found[lane, rank] = ties[lane, rank - count]


@inline
def _fit_planes(
    coords: Floats, found: Indices, moments: Floats, surface: TangentPlanes, start: int, stop: int
) -> None:
    """Fit to the neighbours of up to eight points. `moments` is room for their covariances."""
    k = found.shape[1]
    for point in span(start, stop):
        lane = point - start
        sum_x = sum_y = sum_z = xx = xy = xz = yy = yz = zz = 0.0
        for member in found[lane]:
            x = coords[0, np.uint32(member)] - coords[0, point]
            y = coords[1, np.uint32(member)] - coords[1, point]
            z = coords[2, np.uint32(member)] - coords[2, point]
            sum_x, sum_y, sum_z = sum_x + x, sum_y + y, sum_z + z
            xx, xy, xz = xx + x * x, xy + x * y, xz + x * z
            yy, yz, zz = yy + y * y, yz + y * z, zz + z * z
        x, y, z = sum_x / k, sum_y / k, sum_z / k
        moments[0, lane], moments[1, lane] = xx - x * sum_x, xy - x * sum_y
        moments[2, lane], moments[3, lane] = xz - x * sum_z, yy - y * sum_y
        moments[4, lane], moments[5, lane] = yz - y * sum_z, zz - z * sum_z
        for axis, offset in enumerate((x, y, z)):
            surface.centers[point, axis] = coords[axis, point] + offset
        for rank in range(k if len(surface.neighbors) else 0):
            surface.neighbors[point, rank] = found[lane, rank]
    normals = smallest_eigenvectors(
        load(moments[0], 0, WIDTH, 0.0),
        load(moments[1], 0, WIDTH, 0.0),
        load(moments[2], 0, WIDTH, 0.0),
        load(moments[3], 0, WIDTH, 0.0),
        load(moments[4], 0, WIDTH, 0.0),
        load(moments[5], 0, WIDTH, 0.0),
    )
    for axis in range(3):
        store(moments[0], 0, WIDTH, normals[axis])
        for point in span(start, stop):
            surface.normals[point, axis] = moments[0, point - start]


@inline
def smallest_eigenvectors(
    xx: Lanes, xy: Lanes, xz: Lanes, yy: Lanes, yz: Lanes, zz: Lanes
) -> Vectors:
    """In each lane, the unit eigenvector of a covariance matrix's smallest eigenvalue."""
    zero, one = broadcast(0.0), broadcast(1.0)
    scale = one / maximum(xx + yy + zz, 1e-300)
    xx, xy, xz, yy, yz, zz = xx * scale, xy * scale, xz * scale, yy * scale, yz * scale, zz * scale
    minors = xx * yy - xy * xy + xx * zz - xz * xz + yy * zz - yz * yz
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    # From 0, Newton's method rises to the characteristic cubic's smallest root without passing it.
    least, rising = zero, broadcast(1e-12) < minors
    for _ in range(40):
        step = (determinant - least * (minors - least * (one - least))) / (
            minors - least * (broadcast(2.0) - least * 3.0)
        )
        rising &= broadcast(1e-14) < step
        if not rising:
            break
        least = select(rising, least + step, least)
    # The eigenvector is orthogonal to each row of the shifted matrix. Use the most stable pair.
    rows = (xx - least, xy, xz), (xy, yy - least, yz), (xz, yz, zz - least)
    best = _longer(_cross(rows[0], rows[1]), _cross(rows[0], rows[2]))
    best = _longer(best, _cross(rows[1], rows[2]))
    # For a line or a point, take the most vertical normal.
    x, y, z = _longer(_longer(rows[0], rows[1]), rows[2])
    best = _select(_square(best) < 1e-24, (zero - x * z, zero - y * z, x * x + y * y), best)
    axis = _select(z == zero, (zero, zero, one), (one, zero, zero))
    best = _select(_square(best) < 1e-24, axis, best)
    length = sqrt(_square(best))
    return best[0] / length, best[1] / length, best[2] / length


@inline
def _cross(a: Vectors, b: Vectors) -> Vectors:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def _square(a: Vectors) -> Lanes:
    return a[0] * a[0] + a[1] * a[1] + a[2] * a[2]


@inline
def _select(mask: int, a: Vectors, b: Vectors) -> Vectors:
    return select(mask, a[0], b[0]), select(mask, a[1], b[1]), select(mask, a[2], b[2])


@inline
def _longer(a: Vectors, b: Vectors) -> Vectors:
    return _select(_square(b) <= _square(a), a, b)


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
