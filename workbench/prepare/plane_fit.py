"""Finds the plane that holds the most points, by RANSAC (Fischler and Bolles, 1981)."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.work import Work
from workbench.spatial.facing import likely_facing
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import Points

_VOTERS = 2048
"""Points that judge each trial. They measure its share of the cloud to within 2% or so."""
_FITTED = 8192
_TRIALS_PER_BATCH = 32
_MISS_CHANCE = 1e-6
_REFITS = 4
_CLEAR_MAJORITY = _FITTED // 200


class Plane(NamedTuple):
    point: Floats
    normal: Floats

    def heights(self, values: Floats) -> Floats:
        return np.asarray(np.einsum("ij,j->i", values - self.point, self.normal))


def dominant_plane(points: Points, distance: float, trials: int, seed: int, work: Work) -> Plane:
    """Its normal points to the side on which things stand; failing that, to the sensor, or up."""
    random = np.random.default_rng(seed)
    sample = points.values.take(random.integers(len(points), size=_FITTED), axis=0)
    plane = _best_trial(sample, distance, trials, random, work)
    for _ in range(_REFITS):
        inliers = sample.compress(abs(plane.heights(sample)) <= distance, axis=0)
        if len(inliers) < 3:
            return plane
        center = inliers[0] + np.einsum("ij->j", inliers - inliers[0]) / len(inliers)
        offsets = inliers - center
        variances, axes = np.linalg.eigh(offsets.T @ offsets / len(offsets))
        plane = Plane(center, axes[:, 0])

    # Only what is over the middle has a say: a floor shows beyond a table's edge, but not under it.
    along = (sample - center) @ axes[:, 1:]
    heights = plane.heights(sample[(along**2 <= 2 * variances[1:]).all(axis=1)])
    side = np.sign(heights[abs(heights) > 2 * distance]).sum()
    if abs(side) < _CLEAR_MAJORITY:
        side = -center @ plane.normal
        if abs(side) <= distance or likely_facing(points) == "up":
            side = plane.normal[2]
    return Plane(center, plane.normal * np.copysign(1, side))


def heights_above(plane: Plane, values: Floats, work: Work) -> Floats:
    heights = np.empty(len(values))

    def measure(start: int, stop: int) -> None:
        heights[start:stop] = sum(
            (values[start:stop, axis] - plane.point[axis]) * plane.normal[axis] for axis in range(3)
        )

    work.spread(measure, len(values), POINTS_PER_PASS // 2)
    return heights


def _best_trial(
    sample: Floats, distance: float, trials: int, random: np.random.Generator, work: Work
) -> Plane:
    """Stops early once a better plane would almost surely have been drawn by now."""
    best, best_share, done = Plane(sample[0], np.array([0.0, 0.0, 1.0])), 0.0, 0
    while done < trials and (1 - best_share**3) ** done > _MISS_CHANCE:
        work.check()
        count = min(_TRIALS_PER_BATCH, trials - done)
        first, second, third = sample[random.integers(len(sample), size=(3, count))]
        normals = np.cross(second - first, third - first)
        lengths = np.hypot.reduce(normals, axis=1)
        normals /= np.where(lengths > 0, lengths, np.nan)[:, None]  # A line spans no plane.
        heights = normals @ sample[:_VOTERS].T
        heights -= np.vecdot(normals, first)[:, None]
        shares = np.count_nonzero(abs(heights) <= distance, axis=1) / _VOTERS
        if shares[winner := shares.argmax()] > best_share:
            best, best_share = Plane(first[winner], normals[winner]), shares[winner]
        done += count
    return best
