"""Finds large planes by RANSAC (Fischler and Bolles, 1981), and the supporting plane."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Mask
from workbench.core.setup.model import Vector

_TEST_POINTS = 2048
"""Each trial is scored on this many points, which give its inlier ratio to within about 2%."""
_TRIALS_PER_BATCH = 32
_MISS_CHANCE = 1e-6
_REFITS = 4
_MOST_PLANES = 8
_LEAST_SHARE = 0.04
_LOCAL_TRIALS, _LOCAL_TEST_POINTS, _LOCAL_CHOICE = 96, 512, 24
_LEVEL, _NEARLY_LEVEL = np.cos(np.radians([10, 35]))
_CONVENTION = 8
"""Another up direction needs this many times the evidence of the usual one."""
_FEWEST_STANDING = 0.001
_USUALLY_TOUCHING = 0.02
_MOST_BEHIND = 0.03
_DENSER_THAN_A_SLICE = 2


class Plane(NamedTuple):
    point: Floats
    normal: Floats

    def heights(self, values: Floats) -> Floats:
        return np.asarray(values @ self.normal - self.point @ self.normal)

    def flipped(self) -> "Plane":
        return Plane(self.point, -self.normal)


class Trials(NamedTuple):
    """Planes through three points each."""

    corners: Floats
    """(3, trials, 3)."""
    normals: Floats
    shares: Floats
    """The inlier ratios."""

    def plane(self, trial: int) -> Plane:
        normal = self.normals[trial] if self.shares[trial] else np.array([0.0, 0.0, 1.0])
        return Plane(self.corners[0, trial], normal)

    @property
    def best(self) -> Plane:
        return self.plane(int(self.shares.argmax()))


def ransac_trials(
    sample: Floats,
    distance: float,
    trials: int,
    random: np.random.Generator,
    check: Callable[[], None],
) -> Iterator[Trials]:
    """Try planes in batches. Stop early once a better plane is very unlikely to be drawn."""
    best_share, done = 0.0, 0
    while done < trials and (1 - best_share**3) ** done > _MISS_CHANCE:
        check()
        count = min(_TRIALS_PER_BATCH, trials - done)
        corners = sample[random.integers(len(sample), size=(3, count))]
        yield (batch := _scored(corners, sample[:_TEST_POINTS], distance))
        best_share, done = max(best_share, float(batch.shares.max())), done + count


def largest_plane(batches: Iterable[Trials], sample: Floats, distance: float) -> Plane:
    """The first trial with the most inliers, refitted."""
    return refitted(max(batches, key=lambda batch: batch.shares.max()).best, sample, distance)


def evened(sample: Floats, cell: float) -> Floats:
    """Keep one point in each voxel, so that a surface counts by its area and not by its range."""
    cubes = np.floor((sample - sample[0]) / cell).clip(-(2**19), 2**19).astype(np.int64)
    return sample[np.sort(np.unique(cubes @ [2**42, 2**21, 1], return_index=True)[1])]


def large_planes(
    sample: Floats, distance: float, random: np.random.Generator, first: Plane | None = None
) -> Iterator[Plane]:
    """Yield the largest plane of the remaining points, repeatedly. The `first` may be given."""
    rest, least = sample, max(_LEAST_SHARE * len(sample), 10)
    for _ in range(_MOST_PLANES):
        plane = first or _local_plane(rest, distance, random)
        offsets = abs(plane.heights(rest))
        if first is None and np.count_nonzero(offsets <= distance) < least:
            return
        yield plane
        first, rest = None, rest.compress(offsets > 2 * distance, axis=0)
        if len(rest) < least:
            return


def _local_plane(sample: Floats, distance: float, random: np.random.Generator) -> Plane:
    """Run RANSAC on triples of nearby points, which find even a small plane quickly."""
    drawn = sample.take(random.integers(len(sample), size=(_LOCAL_TRIALS, _LOCAL_CHOICE)), axis=0)
    offsets = drawn - drawn[:, :1]
    nearest = np.einsum("ijk,ijk->ij", offsets, offsets).argsort(axis=1)[:, :3]
    corners = drawn[np.arange(_LOCAL_TRIALS), nearest.T]
    return refitted(_scored(corners, sample[:_LOCAL_TEST_POINTS], distance).best, sample, distance)


def refitted(plane: Plane, sample: Floats, distance: float) -> Plane:
    """Refit by least squares to the inliers within `distance`. The normal keeps its side."""
    before = np.zeros(len(sample), np.bool_)
    for _ in range(_REFITS):
        is_near = abs(plane.heights(sample)) <= distance
        if np.count_nonzero(is_near) < 3 or (is_near == before).all():
            break
        before, (center, axes) = is_near, principal_axes(sample.compress(is_near, axis=0))
        plane = Plane(center, axes[:, 0] * np.copysign(1, axes[:, 0] @ plane.normal))
    return plane


def supporting_plane(
    planes: Sequence[Plane],
    sample: Floats,
    distance: float,
    up: Vector | None,
    sensor: Vector | None,
    is_optical_frame: bool,
) -> tuple[Plane, bool]:
    """Return the plane that objects stand on, facing them, and whether any objects were found.

    `up` excludes the planes that are far from horizontal. Without it, planes that face +z are
    preferred, though less strongly to one that faces +y. In a camera's frame, planes that face the
    top of the image are preferred. If no plane has objects on it, the result is the first plane,
    which faces the sensor or else up.
    """
    planes = [planes[0], *(each for each in planes[1:] if _is_surface(each, sample, distance))]
    offsets = abs(np.array([plane.heights(sample) for plane in planes]))
    # A plane that is much narrower than another is the face of a thing, such as a box.
    widths = np.array([rms_width(sample.compress(each <= distance, 0)) for each in offsets])
    is_loose = offsets[widths >= widths.max() / 3].min(axis=0) > 2 * distance
    sides, scores = [], []
    for plane, inliers in zip(planes, offsets <= distance, strict=True):
        towards = 0.0 if sensor is None else float(plane.heights(np.array(sensor)))
        if (towards if abs(towards) > distance else plane.normal[2]) < 0:
            plane = plane.flipped()
        sides += [plane, plane.flipped()]
        scores += _standing(plane, sample, inliers, is_loose, distance)
    normals, standing = np.array([side.normal for side in sides]), np.array(scores)
    standing[standing < _FEWEST_STANDING] = 0
    # The sides of boxes hang from their tops, which face a much larger plane close by.
    shares = (offsets <= distance).mean(axis=1)
    for plane, share, width in zip(planes, shares, widths, strict=True):
        gaps = np.array([side.heights(plane.point) for side in sides])
        is_close = (abs(normals @ plane.normal) > _LEVEL) & (gaps > 0) & (gaps < width)
        standing[is_close & np.repeat((shares < share / 3) & (widths < 0.75 * width), 2)] = 0
    # A ceiling is seen more fully than a floor, but the furniture is nearer to the floor.
    heights = np.array([side.heights(sample) for side in sides])
    is_outer = (heights < -4 * distance).mean(axis=1) < _MOST_BEHIND
    is_outer &= standing > standing.max() / 4
    for pair in np.argwhere(np.triu(normals @ normals.T < -_LEVEL) & np.outer(is_outer, is_outer)):
        nearer = np.bincount(heights[pair][:, is_loose].argmin(axis=0), minlength=2) + 1
        standing[pair] = standing[pair].max() * (nearer / nearer.max()) ** 2
    if up is not None and (is_level := normals @ up > _NEARLY_LEVEL).any():
        standing = np.where(is_level, standing, -1)
    is_usual = normals[:, 1] < -0.3 if is_optical_frame else normals[:, 2] > _LEVEL
    is_y_best = not is_optical_frame and normals[standing.argmax(), 1] > _LEVEL
    favour = np.sqrt(_CONVENTION) if is_y_best else _CONVENTION
    best = int((standing * np.where(is_usual, favour, 1)).argmax())
    return sides[best], bool(standing[best] > 0)


def _is_surface(plane: Plane, sample: Floats, distance: float) -> bool:
    """A slice through walls and cars has many inliers too, but no more than the layers by it."""
    layers = np.rint(plane.heights(sample) / (2 * distance))
    below, inside, above = (np.count_nonzero(layers == each) for each in (-1, 0, 1))
    return bool(inside > _DENSER_THAN_A_SLICE * (below + above) / 2)


def _standing(
    plane: Plane, sample: Floats, inliers: Mask, is_loose: Mask, distance: float
) -> list[float]:
    """Score each side by the fraction of points that are in no plane and lie just above it.

    Only points over its middle count: a floor is visible beyond a table's edge, but not under it.
    """
    if np.count_nonzero(inliers) < 3:
        return [0.0, 0.0]
    own, loose = sample.compress(inliers, axis=0), sample.compress(is_loose, axis=0)
    across = principal_axes(own)[1][:, 1:].T
    low, high = np.quantile(np.sort(across @ own.T), [0.03, 0.97], axis=1, keepdims=True)
    along = across @ loose.T
    heights = plane.heights(loose)[((low < along) & (along < high)).all(axis=0)]
    reach = max((high - low).min() / 4, 4 * distance)
    # What passes through a plane, as a chair's back does through a desk's, does not stand on it.
    # Flat things, such as pictures and lamps, count for little.
    balance = (heights / reach * np.exp(1 - abs(heights) / reach)).sum() / len(sample)
    # Objects reach down to their table, but need not touch the wall behind it.
    above = heights * np.sign(balance)
    touching = np.count_nonzero((above > 0) & (above < 5 * distance)) / max(np.sum(above > 0), 1)
    balance *= np.clip(touching / _USUALLY_TOUCHING, 1 / 4, 1)
    return [side * balance * np.sqrt(inliers.mean()) for side in (1, -1)]


def share_behind(heights: Floats, distance: float) -> Floats:
    """For each plane's row of heights, the share of the points on its emptier side."""
    above, below = ((side * heights > 4 * distance).mean(axis=1) for side in (1, -1))
    return np.asarray(np.minimum(above, below))


def rms_width(points: Floats) -> float:
    return (
        float(np.sqrt(np.square(_centered(points)[1]).sum() / len(points))) if len(points) else 0.0
    )


def principal_axes(points: Floats) -> tuple[Floats, Floats]:
    """Return the mean and the principal axes, as columns in order of increasing variance."""
    center, offsets = _centered(points)
    return center, np.linalg.eigh(np.vecdot(offsets[:, None], offsets) / len(points))[1]


def _centered(points: Floats) -> tuple[Floats, Floats]:
    """The mean, and the offsets from it as (3, N). numpy is slow along an axis of three."""
    offsets = np.subtract(points.T, points[0, :, None], order="C")
    shift = offsets.sum(axis=1) / len(points)
    offsets -= shift[:, None]
    return points[0] + shift, offsets


def _scored(corners: Floats, test_points: Floats, distance: float) -> Trials:
    first, second, third = corners
    normals = np.cross(second - first, third - first)
    lengths = np.hypot.reduce(normals, axis=1)
    normals /= np.where(lengths > 0, lengths, np.nan)[:, None]  # A line spans no plane.
    heights = normals @ test_points.T
    heights -= np.vecdot(normals, first)[:, None]
    is_near = np.packbits(np.abs(heights, out=heights) <= distance, axis=1)
    shares = np.bitwise_count(is_near).sum(axis=1) / len(test_points)
    return Trials(corners, normals, shares)
