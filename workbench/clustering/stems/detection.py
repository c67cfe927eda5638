"""Finds the stems in a horizontal slice, and measures their diameter at breast height (DBH).

Lengths are in units of the largest noise that a stem may have. The comments give them for 3 cm.
"""

from typing import NamedTuple

import numpy as np

from workbench.clustering.stems import cylinders
from workbench.clustering.stems.cylinders import LEAN_X, LEAN_Y, RADIUS, TAPER, X, Y
from workbench.core.arrays import Floats, Indices, Keys, Mask
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.neighbors import NO_LEAF, next_leaf_within
from workbench.spatial.normals import estimate_normals
from workbench.spatial.ordering import in_input_order
from workbench.spatial.points import Points
from workbench.spatial.tree import BoxTree
from workbench.spatial.union_find import find_root, join
from workbench.spatial.voxels import group_by_voxel


class Sample(NamedTuple):
    """The centroids of the points in each voxel."""

    xyz: Floats
    heights: Floats
    """Above the ground."""
    voxel_of: Indices
    """For each of the points."""


def voxel_centroids(points: Points, heights: Floats, size: float, work: Work) -> Sample:
    rows, first = group_by_voxel(points, (size, size, size), work)
    count = len(first) - 1
    sample = Sample(np.zeros((count, 3)), np.zeros(count), np.empty(len(rows), np.int32))
    work.spread(_average, count, 1 << 15, points.values, heights, rows, first, sample)
    return sample


@kernel
def _average(
    xyz: Floats, heights: Floats, rows: Indices, first: Indices, out: Sample, start: int, stop: int
) -> None:
    for voxel in span(start, stop):
        share = 1 / (first[voxel + 1] - first[voxel])
        for member in span(first[voxel], first[voxel + 1]):
            row = rows[member]
            out.voxel_of[row] = voxel
            out.heights[voxel] += share * heights[row]
            for axis in range(3):
                out.xyz[voxel, axis] += share * xyz[row, axis]


_NORMAL_NEIGHBORS = 14
_MAX_TILT = 0.4
"""The root mean square of the normals' z. It is 0.58 in foliage, and 0.24 at a lean of 20°."""
_MIN_PATCH_POINTS = 8
_MIN_PATCH_HEIGHT = 13.0  # 0.4 m
_MAX_LINK = 12.0  # 0.36 m


class Patches(NamedTuple):
    """Connected pieces of upright surface, each of which may be part of a stem."""

    sample: Sample
    normals: Floats
    members: list[Keys]
    """The rows of the sample in each patch, largest first."""


def upright_patches(sample: Sample, work: Work) -> Patches:
    tree = Points(sample.xyz, work).tree(work)
    surface = estimate_normals(tree, _NORMAL_NEIGHBORS, True, work)
    xyz, roots = sample.xyz[tree.rows], np.arange(len(tree.rows), dtype=np.int32)
    tilts = np.square(surface.normals[:, 2]).take(surface.neighbors).mean(axis=1)
    is_upright = tilts < _MAX_TILT**2
    work.spread(_connect, len(xyz), 1 << 15, xyz, surface.neighbors, is_upright, roots)
    roots = in_input_order(tree.rows, flattened(roots), work)
    rows = np.flatnonzero(np.bincount(roots)[roots] >= _MIN_PATCH_POINTS)
    rows = rows[roots[rows].argsort(kind="stable")]
    members = np.split(rows, np.flatnonzero(np.diff(roots[rows])) + 1) if len(rows) else []
    members.sort(key=lambda each: (-len(each), each[0]))
    return Patches(sample, in_input_order(tree.rows, surface.normals, work), members)


@kernel
def _connect(
    xyz: Floats, neighbors: Indices, is_upright: Mask, parent: Indices, start: int, stop: int
) -> None:
    for row in span(start, stop):
        for other in neighbors[row]:
            x, y = xyz[row, 0] - xyz[other, 0], xyz[row, 1] - xyz[other, 1]
            if is_upright[row] and is_upright[other] and x * x + y * y < _MAX_LINK**2:
                join(parent, row, other)


@kernel
def flattened(parent: Indices) -> Indices:
    for item in range(len(parent)):
        parent[item] = find_root(parent, item)
    return parent


class Stem(NamedTuple):
    model: Floats
    """The cylinder of the whole slice, with z measured from `elevation`."""
    elevation: float
    """The z of breast height."""
    section: Floats
    """The cylinder that fits best at breast height."""
    is_measured: bool
    """Whether the radius of `section` can be trusted."""


class Surroundings:
    """Finds the points around an axis."""

    def __init__(self, xyz: Floats, work: Work) -> None:
        self._xyz = xyz
        self._plan = Points(xyz[:, :2], work).tree(work)

    def of(self, model: Floats, elevation: float, reach: float, margin: float) -> Indices:
        """The rows at most `margin` outside the cylinder, if no z is beyond `reach` of its own."""
        radius = model[RADIUS] + margin + reach * np.hypot(model[LEAN_X], model[LEAN_Y])
        center = np.array([[model[X]], [model[Y]], [0.0]]) - self._plan.origin[:, None]
        rows = _in_leaves_within(self._plan, center, radius * radius)
        residuals = cylinders.residuals_of(self._xyz.take(rows, axis=0) - (0, 0, elevation), model)
        return np.sort(rows[residuals < margin])


@kernel
def _in_leaves_within(tree: BoxTree, center: Floats, squared_radius: float) -> Indices:
    rows, stack = np.empty(len(tree.rows), np.int32), np.zeros(tree.depth, np.int32)
    count, pending = 0, 1
    while pending:
        leaf, pending = next_leaf_within(tree, center, 0, squared_radius, stack, pending)
        if leaf != NO_LEAF:
            for point in range(tree.start[leaf], tree.stop[leaf]):
                rows[count] = tree.rows[point]
                count += 1
    return rows[:count]


_MARGIN = 7.0  # 0.21 m
_MAX_LEAN = 0.6  # 31°
_LOOSE = 1 / np.array([30, 30, 0.2, 0.2, 30, 0.005]) ** 2
"""The precisions of a first fit. The radius of a stem changes by about 5 mm a metre."""
_SAME_AXIS = 1 / np.array([30, 30, 0.01, 0.01, 30, 0.002]) ** 2
_LAYER = 8.0  # 0.24 m
_MIN_LAYERS = 5
_MIN_CONTRAST = 2
_MIN_POINTS = 20
_WINDOWS = 8.0, 16.0, 32.0  # 0.24 m to 0.96 m
_GOOD_ERROR = 0.1  # 6 mm of diameter
_MAX_ERROR = 0.25  # 15 mm of diameter
_MAX_RELATIVE_ERROR = 0.025
_MIN_ARC = np.radians(80)


class StemFinder:
    """Fits a cylinder to each upright patch, and keeps those that are long, hollow and distinct."""

    def __init__(
        self, sample: Sample, breast_height: float, reach: float, max_radius: float, work: Work
    ) -> None:
        """No point of the sample is further than `reach` from breast height."""
        self._sample, self._surroundings = sample, Surroundings(sample.xyz, work)
        self._breast_height, self._reach, self._max_radius = breast_height, reach, max_radius
        self._is_taken = np.zeros(len(sample.xyz), np.bool_)

    def find(self, patches: Patches, work: Work) -> list[Stem]:
        """The sample of the patches must be a coarser one of the finder's own."""
        stems, coarse = [], patches.sample
        some_point = np.empty(len(coarse.xyz), np.int64)
        some_point[coarse.voxel_of] = np.arange(len(coarse.voxel_of))
        for rows in patches.members:
            # One patch can hold several stems, as in a coppice.
            while len(rows := rows[~self._is_taken[some_point[rows]]]) >= _MIN_PATCH_POINTS:
                work.check()
                xyz = coarse.xyz[rows]
                if np.ptp(xyz[:, 2]) < _MIN_PATCH_HEIGHT:
                    break
                elevation = float(np.mean(xyz[:, 2] - coarse.heights[rows])) + self._breast_height
                xyz[:, 2] -= elevation
                model, normals = np.zeros(cylinders.UNKNOWNS), patches.normals[rows]
                if cylinders.ransac(xyz, normals, cylinders.DRAWS, self._max_radius, model) == 0:
                    break
                is_explained = abs(cylinders.residuals_of(xyz, model)) < 2
                if stem := self._verified(model, elevation):
                    stems.append(stem)
                elif is_explained.mean() < 0.2:
                    break
                rows = rows[~is_explained]
        return stems

    def _verified(self, model: Floats, elevation: float) -> Stem | None:
        noise = 0.5
        for _ in range(2):
            rows = self._surroundings.of(model, elevation, self._reach, _MARGIN)
            xyz = self._sample.xyz[rows] - (0, 0, elevation)
            is_free = ~self._is_taken[rows]
            noise, _ = cylinders.refine(xyz, is_free.astype(np.float64), model, _LOOSE, noise)
            lean = np.hypot(model[LEAN_X], model[LEAN_Y])
            if not (0 < model[RADIUS] < self._max_radius and lean < _MAX_LEAN):
                return None
        residuals, band = cylinders.residuals_of(xyz, model), max(2 * noise, 0.7)
        is_bark = (abs(residuals) < band) & is_free
        layers = ((xyz[:, 2] - xyz[:, 2].min(initial=0)) / _LAYER).astype(np.intp)
        bark = np.bincount(layers, is_bark)
        clutter = np.bincount(layers, ~is_bark & (residuals < 2 * band))
        is_clear = (bark >= 2) & (bark > _MIN_CONTRAST * clutter)
        if is_clear.sum() < _MIN_LAYERS or bark[is_clear].sum() < _MIN_POINTS:
            return None
        self._is_taken[rows[residuals < 2 * band]] = True
        # Breast height is measured from the ground around the whole stem, not around the patch.
        shift = np.mean((xyz[:, 2] - self._sample.heights[rows])[is_bark]) + self._breast_height
        model[[X, Y, RADIUS]] += shift * model[[LEAN_X, LEAN_Y, TAPER]]
        xyz = xyz[is_free] - (0, 0, shift)
        return Stem(model, elevation + shift, *_at_breast_height(xyz, model, noise))


def _at_breast_height(xyz: Floats, model: Floats, noise: float) -> tuple[Floats, bool]:
    """Fits the shortest piece of the stem that gives a precise radius."""
    for window in _WINDOWS:
        section, weights = model.copy(), np.exp(-0.5 * (xyz[:, 2] / window) ** 2)
        spread, error = cylinders.refine(xyz, weights, section, _SAME_AXIS, noise)
        if error < _GOOD_ERROR:
            break
    is_bark = (abs(cylinders.residuals_of(xyz, section)) < 2 * spread) & (weights > 0.1)
    x, y = (xyz[is_bark, :2] - section[[X, Y]] - xyz[is_bark, 2:] * section[[LEAN_X, LEAN_Y]]).T
    angles = np.sort(np.arctan2(y, x))
    arc = 2 * np.pi - np.diff(angles, append=angles[:1] + 2 * np.pi).max(
        initial=2 * np.pi * (len(x) == 0)
    )
    is_precise = error < max(_MAX_ERROR, _MAX_RELATIVE_ERROR * section[RADIUS])
    if is_precise and arc > _MIN_ARC and section[RADIUS] > 1.5 * spread:
        return section, True
    return model, False
