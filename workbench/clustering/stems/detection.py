"""Finds the stems in a horizontal slice, and measures their diameter at breast height (DBH).

Lengths are in units of the largest noise that a stem may have. The comments give them for 3 cm.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.clustering.stems import cylinders
from workbench.clustering.stems.cylinders import LEAN_X, LEAN_Y, RADIUS, TAPER, X, Y
from workbench.core.arrays import Floats, Indices, Keys, Mask
from workbench.core.jit import kernel
from workbench.core.pointwise import in_slices
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.neighbors import NO_LEAF, next_leaf_within
from workbench.spatial.normals import estimate_normals
from workbench.spatial.ordering import POINTS_PER_PASS, in_input_order
from workbench.spatial.points import Points
from workbench.spatial.tree import BoxTree
from workbench.spatial.union_find import flattened, join
from workbench.spatial.voxels import group_by_voxel


class Sample(NamedTuple):
    """The centroids of the points in each voxel."""

    xyz: Floats
    heights: Floats
    """Above the ground."""
    voxel_of: Indices
    """For each of the points."""


def voxel_centroids(points: Points, heights: Floats, size: float, work: Work) -> Sample:
    rows, first = voxels = group_by_voxel(points, (size, size, size), work)
    count = len(first) - 1
    sample = Sample(np.zeros((count, 3)), np.zeros(count), np.empty(len(rows), np.int32))

    def average(start: int, stop: int) -> None:
        _average(points.values, heights, rows, first, sample, *voxels.holding(start, stop))

    work.spread(average, len(rows), POINTS_PER_PASS)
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
    squares = np.square(surface.normals[:, 2])
    tilts = in_slices(len(xyz), lambda some: squares.take(surface.neighbors[some]).mean(1), work)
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
        xyz = self._xyz.take(rows, axis=0)
        xyz[:, 2] -= elevation
        return np.sort(rows[cylinders.residuals_of(xyz, model) < margin])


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
_MIN_CONTRAST = 3
"""A stem has this many times more points on its surface than inside it or just outside."""
_MIN_POINTS = 20
_SHARP_NOISE = 0.6
"""Foliage fits no surface this closely, so such a stem may stand in a thicket."""
_WINDOWS = 8.0, 16.0, 32.0  # 0.24 m to 0.96 m
_GOOD_ERROR = 0.1  # 6 mm of diameter
_MAX_ERROR = 0.25  # 15 mm of diameter
_MAX_RELATIVE_ERROR = 0.025
_SECTOR, _MIN_ARC, _MIN_MEASURED_ARC = np.radians([10, 55, 80])
_MIN_RADIUS_PER_NOISE = 2.5


class StemFinder:
    """Fits a cylinder to each upright patch, and keeps those that are long, hollow and distinct."""

    def __init__(
        self,
        sample: Sample,
        patches: Patches,
        breast_height: float,
        reach: float,
        max_radius: float,
        work: Work,
    ) -> None:
        """The patches are of a coarser sample. All points are within `reach` of breast height."""
        self._patches = patches
        self._sample, self._surroundings = sample, Surroundings(sample.xyz, work)
        self._breast_height, self._reach, self._max_radius = breast_height, reach, max_radius
        self._is_taken = np.zeros(len(sample.xyz), np.bool_)
        self._some_point = np.empty(len(patches.sample.xyz), np.int64)
        self._some_point[patches.sample.voxel_of] = np.arange(len(sample.xyz))

    def find(self, work: Work) -> list[Stem]:
        stems: list[Stem] = []
        for rows in self._patches.members:
            stems += self._stems_in(rows, work)
        return stems

    def _stems_in(self, rows: Keys, work: Work) -> Iterator[Stem]:
        """One patch can hold several stems, as in a coppice."""
        coarse, max_radius = self._patches.sample, self._max_radius
        while len(rows := rows[~self._is_taken[self._some_point[rows]]]) >= _MIN_PATCH_POINTS:
            work.check()
            xyz, model = coarse.xyz[rows], np.zeros(cylinders.UNKNOWNS)
            if np.ptp(xyz[:, 2]) < _MIN_PATCH_HEIGHT:
                return
            elevation = float(np.mean(xyz[:, 2] - coarse.heights[rows])) + self._breast_height
            xyz[:, 2] -= elevation
            normals = self._patches.normals[rows]
            if cylinders.ransac(xyz, normals, cylinders.DRAWS, max_radius, model) == 0:
                return
            radius, is_explained = model[RADIUS], abs(cylinders.residuals_of(xyz, model)) < 2
            if stem := self._verified(model, elevation):
                yield stem
            elif (
                is_explained.mean() > 0.5
                and radius > _MARGIN
                and np.ptp(xyz[:, 2]) > _MIN_LAYERS * _LAYER
            ):
                # A wide cylinder can touch two thin stems, and score more than either.
                max_radius = radius / 2
                continue
            elif is_explained.mean() < 0.2:
                return
            rows, max_radius = rows[~is_explained], self._max_radius

    def _verified(self, model: Floats, elevation: float) -> Stem | None:
        noise = 0.5
        for _ in range(2):
            rows = self._surroundings.of(model, elevation, self._reach, _MARGIN)
            xyz = self._sample.xyz.take(rows, axis=0)
            xyz[:, 2] -= elevation
            is_free = ~self._is_taken[rows]
            noise, error = cylinders.refine(xyz, is_free.astype(np.float64), model, _LOOSE, noise)
            lean = np.hypot(model[LEAN_X], model[LEAN_Y])
            if not (0 < model[RADIUS] < self._max_radius and lean < _MAX_LEAN):
                return None
        residuals, band = cylinders.residuals_of(xyz, model), max(2 * noise, 0.7)
        is_bark, is_near = (abs(residuals) < band) & is_free, residuals < 2 * band
        normals = self._patches.normals.take(self._patches.sample.voxel_of[rows[is_near]], axis=0)
        is_curved = error < _MAX_ERROR + 0.1 * model[RADIUS]
        if not (is_curved and _is_stem(xyz[is_near], normals, is_bark[is_near], model, noise)):
            return None
        self._is_taken[rows[is_near]] = True
        # Breast height is measured from the ground around the whole stem, not around the patch.
        shift = np.mean((xyz[:, 2] - self._sample.heights[rows])[is_bark]) + self._breast_height
        model[[X, Y, RADIUS]] += shift * model[[LEAN_X, LEAN_Y, TAPER]]
        xyz[:, 2] -= shift
        xyz = xyz.compress(is_free, axis=0)
        return Stem(model, elevation + shift, *_at_breast_height(xyz, model, noise))


def _is_stem(xyz: Floats, normals: Floats, is_bark: Mask, model: Floats, noise: float) -> bool:
    """Whether the points in and near a cylinder are more than a chance fit to foliage."""
    layers = ((xyz[:, 2] - xyz[:, 2].min(initial=0)) / _LAYER).astype(np.intp)
    bark, clutter = np.bincount(layers, is_bark), np.bincount(layers, ~is_bark)
    is_clear = (bark >= 2) & (bark >= _MIN_CONTRAST * clutter)
    if is_clear.sum() < _MIN_LAYERS or bark[is_clear].sum() < _MIN_POINTS:
        return False
    is_used = is_bark & is_clear[layers]
    angles, (x, y, z) = _azimuths(xyz[is_used], model), normals[is_used].T
    # Random normals give a third for both of these.
    outward = np.mean((x * np.cos(angles) + y * np.sin(angles)) ** 2)
    along = np.mean((x * model[LEAN_X] + y * model[LEAN_Y] + z) ** 2)
    contrast, arc = bark.sum() / (clutter.sum() + 1), _arc(angles)
    if outward > 2 / 3:
        return bool(arc > _MIN_ARC and (contrast >= _MIN_CONTRAST or noise < _SHARP_NOISE))
    # The normals of a thin stem span all of it, so they point in any direction across it.
    return bool(along < 0.15 and arc > 2 * _MIN_ARC and contrast >= 2 * _MIN_CONTRAST)


def _arc(angles: Floats) -> float:
    """The angle over which evenly spread points would share a sector as often as these do."""
    counts = np.bincount(((angles + np.pi) / _SECTOR).astype(np.intp))
    return float(_SECTOR * len(angles) * (len(angles) - 1) / (counts @ (counts - 1) + 1))


def _azimuths(xyz: Floats, model: Floats) -> Floats:
    x, y = (xyz[:, :2] - model[[X, Y]] - xyz[:, 2:] * model[[LEAN_X, LEAN_Y]]).T
    return np.asarray(np.arctan2(y, x))


def _at_breast_height(whole: Floats, model: Floats, noise: float) -> tuple[Floats, bool]:
    """Fits the shortest piece of the stem that gives a precise radius."""
    for window in _WINDOWS:
        xyz = whole.compress(abs(whole[:, 2]) < 2.2 * window, axis=0)
        section, weights = model.copy(), np.exp(-0.5 * (xyz[:, 2] / window) ** 2)
        spread, error = cylinders.refine(xyz, weights, section, _SAME_AXIS, noise)
        if error < _GOOD_ERROR:
            break
    is_bark = abs(cylinders.residuals_of(xyz, section)) < 2 * spread
    is_wide = _arc(_azimuths(xyz[is_bark], section)) > _MIN_MEASURED_ARC
    is_precise = error < max(_MAX_ERROR, _MAX_RELATIVE_ERROR * section[RADIUS])
    is_seen = np.count_nonzero(abs(xyz[is_bark, 2]) < _WINDOWS[1]) >= _MIN_PATCH_POINTS
    if is_seen and is_wide and is_precise and section[RADIUS] > _MIN_RADIUS_PER_NOISE * spread:
        return section, True
    return model, False
