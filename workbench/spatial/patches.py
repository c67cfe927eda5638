"""Surfels (surface elements), and the planar patches that region growing finds among them."""

import math
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Indices, Labels, Mask
from workbench.core.jit import inline, kernel
from workbench.core.simd import broadcast
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.normals import estimate_normals, smallest_eigenvectors
from workbench.spatial.ordering import POINTS_PER_PASS, taken
from workbench.spatial.points import Points
from workbench.spatial.union_find import find_root, join
from workbench.spatial.voxels import Voxels, group_by_voxel

NONE = -1
LOOSE = 3.0
"""A slack with which patches cross sudden changes of density."""

_NEIGHBORS = 10
_ALIGNED = math.cos(math.radians(22))
_FEWEST_IN_A_PATCH = 8
_BORDER_ROUNDS = 2
_DEVIATIONS = 3.5
_MEMORY = 0.85
"""How much of its running means a patch keeps at each step outwards."""


class Surfels(NamedTuple):
    """One for each occupied voxel. Positions are relative to `origin`."""

    origin: Floats
    of_point: Indices
    """The surfel that stands for each input point."""
    centers: Floats
    samples: Floats
    """One real point of each voxel. Unlike the centroid, it has the sensor's noise."""
    normals: Floats
    """Unit vectors of either sign."""
    radii: Floats
    """The distance to the farthest neighbour, which grows where the scan is sparse."""
    roughness: Floats
    """The neighbours' mean distance from the tangent plane."""
    neighbors: Indices
    """(N, k). A neighbour that is too far away is replaced by the surfel itself."""
    areas: Floats
    """The surface that each stands for."""

    def scaled(self, factor: float) -> "Surfels":
        """In another unit, except for the origin."""
        if factor == 1:
            return self
        lengths = "centers", "samples", "radii", "roughness"
        changes = {name: getattr(self, name) * factor for name in lengths}
        return self._replace(**changes, areas=self.areas * factor**2)


def make_surfels(points: Points, size: float, slack: float, work: Work) -> Surfels:
    """A link may be `slack` times as long as its far end's radius. 1 keeps only mutual links."""
    voxels = group_by_voxel(points, (size,) * 3, work)
    origin = np.quantile(points.values[:: 1 + len(points) // 99], 0.5, axis=0, method="lower")
    centers, of_point = np.empty((len(voxels.first) - 1, 3)), np.empty(len(points), np.int32)

    def average(start: int, stop: int) -> None:
        _average(points.values, origin, voxels, centers, of_point, *voxels.holding(start, stop))

    work.spread(average, len(points), POINTS_PER_PASS)
    tree = Points(centers, work).tree(work)
    tangents = estimate_normals(tree, _NEIGHBORS, True, work)
    ranks = np.empty_like(tree.rows)
    ranks[tree.rows] = np.arange(len(ranks))
    radii = np.sqrt(tangents.squared_radii)
    # A stray point has far neighbours, but stands for no large surface.
    usual = max(np.median(radii[:: 1 + len(radii) // 999]), size)
    surfels = Surfels(
        origin,
        taken(ranks, of_point, work),
        centers.take(tree.rows, axis=0),
        points.values.take(voxels.rows.take(voxels.first.take(tree.rows)), axis=0) - origin,
        tangents.normals,
        radii,
        np.empty(len(ranks)),
        tangents.neighbors,
        radii.clip(size / 2, 6 * usual) ** 2 * (np.pi / _NEIGHBORS),
    )
    work.spread(_check_links, len(ranks), POINTS_PER_PASS // 8, surfels, slack)
    return surfels


@kernel
def _average(
    values: Floats,
    origin: Floats,
    voxels: Voxels,
    centers: Floats,
    of_point: Indices,
    first: int,
    last: int,
) -> None:
    for voxel in span(first, last):
        rows = voxels.rows[voxels.first[voxel] : voxels.first[voxel + 1]]
        x = y = z = 0.0
        for row in rows:
            of_point[row] = voxel
            x += values[row, 0] - origin[0]
            y += values[row, 1] - origin[1]
            z += values[row, 2] - origin[2]
        centers[voxel, 0], centers[voxel, 1] = x / len(rows), y / len(rows)
        centers[voxel, 2] = z / len(rows)


@kernel
def _check_links(surfels: Surfels, slack: float, start: int, stop: int) -> None:
    centers, count = surfels.centers, surfels.neighbors.shape[1]
    for surfel in span(start, stop):
        total = 0.0
        for rank in range(count):
            other, square, height = surfels.neighbors[surfel, rank], 0.0, 0.0
            for axis in range(3):
                offset = centers[other, axis] - centers[surfel, axis]
                square += offset * offset
                height += offset * surfels.normals[surfel, axis]
            total += abs(height)
            if square > (slack * surfels.radii[other]) ** 2 * (1 + 1e-9):
                surfels.neighbors[surfel, rank] = surfel
        surfels.roughness[surfel] = total / count


def grow_patches(surfels: Surfels, tolerance: float, work: Work) -> Labels:
    """Each surfel's planar patch, or NONE. Patches grow from the flattest surfels.

    A patch follows a slow warp and widens its `tolerance` where the scan is noisy, but stops at a
    step. At the end it takes in its border, where normals are blurred by the next surface.
    """
    flatness = surfels.roughness / np.maximum(surfels.radii, tolerance)
    seeds = np.argsort((flatness * 1000).astype(np.uint8), kind="stable").astype(np.int32)
    count = len(seeds)
    state = _Growth(
        np.full(count, NONE, np.int32),
        flatness > 0.2,
        np.empty(count, np.int32),
        np.empty((count, 2)),
        np.empty((count // _FEWEST_IN_A_PATCH + 1, 6)),
    )
    found = 0
    for start, stop in work.in_turn(count, POINTS_PER_PASS):
        found = _grow(surfels, seeds[start:stop], tolerance, state, found)
    for _ in range(_BORDER_ROUNDS):
        work.spread(
            _take_borders, count, POINTS_PER_PASS, surfels, tolerance, state, state.patches.copy()
        )
    return state.patches


def grow_coarser(
    surfels: Surfels, rest: AnyArray, size: float, tolerance: float, work: Work
) -> Labels:
    """The patches of the surfels `rest` on larger voxels, which bridge scan lines and noise."""
    patches = np.full(len(surfels.centers), NONE, np.int32)
    if len(rest):
        coarse = make_surfels(Points(surfels.centers[rest], work), size, LOOSE, work)
        patches[rest] = grow_patches(coarse, tolerance, work)[coarse.of_point]
    return patches


class _Growth(NamedTuple):
    patches: Labels
    is_tried: Mask
    queue: Indices
    running: Floats
    """For each surfel: the mean height over the plane, and the mean scatter, on the way to it."""
    planes: Floats
    """For each patch: a point and the normal."""


@kernel
def _grow(surfels: Surfels, seeds: Indices, tolerance: float, state: _Growth, found: int) -> int:
    patches, queue, running = state.patches, state.queue, state.running
    for seed in seeds:
        if state.is_tried[seed]:
            continue
        plane = state.planes[found]
        for axis in range(3):
            plane[axis], plane[3 + axis] = surfels.centers[seed, axis], surfels.normals[seed, axis]
        patches[seed], queue[0], done, size, fitted = found, seed, 0, 1, 6
        running[seed, 0], running[seed, 1] = 0.0, surfels.roughness[seed]
        while done < size:
            surfel, done = queue[done], done + 1
            state.is_tried[surfel] = True
            level, scatter = running[surfel, 0], running[surfel, 1]
            for other in surfels.neighbors[surfel]:
                if patches[other] != NONE:
                    continue
                step, cosine = _height(plane, surfels.centers, other) - level, 0.0
                for axis in range(3):
                    cosine += plane[3 + axis] * surfels.normals[other, axis]
                if abs(cosine) > _ALIGNED and abs(step) < max(tolerance, _DEVIATIONS * scatter):
                    patches[other], queue[size], size = found, other, size + 1
                    running[other, 0] = level + (1 - _MEMORY) * step
                    running[other, 1] = _MEMORY * scatter + (1 - _MEMORY) * abs(step)
            if size >= 2 * fitted:
                fitted = size
                _refit(plane, surfels.centers, queue[:size], running)
        if size >= _FEWEST_IN_A_PATCH:
            found += 1
        else:
            for surfel in queue[:size]:
                patches[surfel] = NONE
    return found


@inline
def _height(plane: Floats, centers: Floats, surfel: int) -> float:
    height = 0.0
    for axis in range(3):
        height += (centers[surfel, axis] - plane[axis]) * plane[3 + axis]
    return height


@inline
def _refit(plane: Floats, centers: Floats, members: Indices, running: Floats) -> None:
    """Fit the plane by least squares, and measure the running heights from the new one."""
    a = b = c = xx = xy = xz = yy = yz = zz = 0.0
    for each in members:
        running[each, 0] -= _height(plane, centers, each)
        x, y = centers[each, 0] - plane[0], centers[each, 1] - plane[1]
        z = centers[each, 2] - plane[2]
        a, b, c = a + x, b + y, c + z
        xx, yy, zz = xx + x * x, yy + y * y, zz + z * z
        xy, xz, yz = xy + x * y, xz + x * z, yz + y * z
    x, y, z = a / len(members), b / len(members), c / len(members)
    xx, yy, zz, xy, xz, yz = xx - a * x, yy - b * y, zz - c * z, xy - a * y, xz - a * z, yz - b * z
    normals = smallest_eigenvectors(
        broadcast(xx), broadcast(xy), broadcast(xz), broadcast(yy), broadcast(yz), broadcast(zz)
    )
    a, b, c = normals[0][0], normals[1][0], normals[2][0]
    side = math.copysign(1, a * plane[3] + b * plane[4] + c * plane[5])
    plane[0], plane[1], plane[2] = plane[0] + x, plane[1] + y, plane[2] + z
    plane[3], plane[4], plane[5] = side * a, side * b, side * c
    for each in members:
        running[each, 0] += _height(plane, centers, each)


@kernel
def _take_borders(
    surfels: Surfels, tolerance: float, state: _Growth, before: Labels, start: int, stop: int
) -> None:
    for surfel in span(start, stop):
        if before[surfel] != NONE:
            continue
        least = 1.0
        for other in surfels.neighbors[surfel]:
            patch = before[other]
            if patch != NONE:
                level, scatter = state.running[other, 0], state.running[other, 1]
                step = abs(_height(state.planes[patch], surfels.centers, surfel) - level)
                misfit = step / max(tolerance, _DEVIATIONS * scatter)
                if misfit < least:
                    least, state.patches[surfel] = misfit, patch
                    state.running[surfel, 0], state.running[surfel, 1] = level, scatter


class Planes(NamedTuple):
    """The least-squares plane of each patch."""

    areas: Floats
    centers: Floats
    axes: Floats
    """(P, 3, 3): the normal, the short axis and the long axis, as rows."""
    sides: Floats
    """(P, 3): the thickness, width and length of a box whose points have the same variances."""

    @property
    def fill(self) -> Floats:
        """The share of its rectangle that each patch covers. It is low for strays that line up."""
        return np.asarray(self.areas / np.maximum(self.sides[:, 1] * self.sides[:, 2], 1e-30))


def fit_planes(positions: Floats, areas: Floats, patches: Labels) -> Planes:
    sums = _moments(positions, areas, patches, int(patches.max(initial=NONE)) + 1)
    means = sums / np.maximum(sums[:, 3:, 3:], 1e-300)
    centers = means[:, 3, :3]
    variances, axes = np.linalg.eigh(means[:, :3, :3] - centers[:, None] * centers[..., None])
    return Planes(sums[:, 3, 3], centers, axes.mT, np.sqrt(12 * variances.clip(0)))


@kernel
def _moments(positions: Floats, weights: Floats, groups: Labels, count: int) -> Floats:
    """The lower triangle of each group's weighted sum of outer products of (x, y, z, 1)."""
    sums = np.zeros((count, 4, 4))
    for row, group in enumerate(groups):
        if group != NONE:
            sums[group, 3, 3] += weights[row]
            for i in range(3):
                weighted = weights[row] * positions[row, i]
                sums[group, 3, i] += weighted
                for j in range(i + 1):
                    sums[group, i, j] += weighted * positions[row, j]
    return sums


def connected_components(neighbors: Indices, groups: Labels) -> Labels:
    """Split each group into its linked parts, numbered from 0. NONE stays NONE."""
    return _components(np.ascontiguousarray(neighbors), groups.astype(np.int32))


@kernel
def _components(neighbors: Indices, groups: Labels) -> Labels:
    parents, numbers = np.empty_like(groups), np.empty_like(groups)
    for surfel in range(len(groups)):
        parents[surfel] = surfel
    for surfel, group in enumerate(groups):
        if group != NONE:
            for other in neighbors[surfel]:
                if groups[other] == group and parents[other] != parents[surfel]:
                    join(parents, surfel, other)
    count = 0
    for surfel, group in enumerate(groups):
        root = find_root(parents, surfel)
        if group == NONE:
            numbers[surfel] = NONE
        elif root == surfel:
            numbers[surfel], count = count, count + 1
        else:
            numbers[surfel] = numbers[root]
    return numbers


def members_of(groups: Labels, wanted: AnyArray) -> list[AnyArray]:
    """The ascending indices of each wanted group."""
    ends = np.bincount(groups - NONE).cumsum()
    # numpy sorts 16-bit integers by radix.
    order = (groups.astype(np.int16) if len(ends) < 2**15 else groups).argsort(kind="stable")
    return [order[ends[group] : ends[group + 1]] for group in wanted]
