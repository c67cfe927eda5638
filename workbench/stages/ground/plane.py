"""RANSAC plane fitting and plane segmentation, to remove a table or a floor."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Self

import numpy as np

from workbench.core.arrays import Floats, Mask
from workbench.core.cloud import HEIGHT
from workbench.core.labels import NOISE
from workbench.core.parameters import Count, Length, Seed, parameter
from workbench.core.setup.model import ORIGIN, ScanKind
from workbench.core.setup.planes import (
    Plane,
    evened,
    large_planes,
    largest_plane,
    principal_axes,
    ransac_trials,
    refitted,
    rms_width,
    supporting_plane,
)
from workbench.core.step import Step
from workbench.core.textbook import Textbook
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.spatial.normals import likely_facing
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import Points, median_spacing
from workbench.stages.ground.plane_steps import PlaneSteps
from workbench.stages.selection import Finished, Selection, StageResult
from workbench.stages.stage import Preparation

_SPACINGS_THICK = 4
_SAMPLE = 8192
_CUBES_ACROSS = 100
_WIDEST_BAND = 2.5
"""Noise may widen the inlier distance by this factor, and by twice as much on a wall."""
_DEVIATIONS = 4
_CELLS_PER_RADIUS, _FEWEST_IN_A_CELL = 4, 6
_UPRIGHT = np.sin(np.radians(10))
_LEAST_WALL, _MOST_BEHIND = 0.1, 0.01


class PlaneGround(Preparation):
    """Takes the supporting plane as the ground, even if a wall or a ceiling is larger.

    RANSAC (Fischler and Bolles, 1981) finds the large planes, and each is refitted to its inliers
    by least squares. The candidates are the roughly horizontal planes, or all if the up direction
    is unknown. The one with the most points just above its middle is chosen. RANSAC runs on a
    sample, so the cost is one pass over the points.

    >>> recipe = wb.Recipe(wb.Euclidean(), [wb.PlaneGround(distance=0.01)], unit="m")
    """

    slot = "ground"
    method = "plane"
    title = "RANSAC plane"
    advice = "Removes the plane that objects stand on, such as a table or a floor, as ground."
    derives = (HEIGHT,)
    textbook = Textbook(
        "max_{n, p} |{x : |n · (x − p)| ≤ d}|",
        "The plane goes through p and has the normal n. The points within the distance d of it are "
        "its inliers.",
        {
            "repeat": "until a better plane is unlikely:",
            "draw": "  take the plane through 3 random points",
            "count": "  count its inliers",
            "keep": "  keep it if it has the most so far",
            "refit": "refit the best plane to its inliers",
            "choose": "choose the plane that objects stand on",
        },
        "About 14 / w^{3} trials on a sample, for an inlier ratio w. Then O(N) time.",
    )

    distance: Length | None = parameter(
        None, "Points within this distance of the plane are ground", title="Inlier distance"
    )
    beneath: bool = parameter(
        False, "Also count all the points below the plane as ground", title="Remove points below"
    )
    adaptive: bool = parameter(
        False,
        "Allow up to 2.5 times the inlier distance where the plane is warped or noisy",
        title="Widen where noisy",
    )
    walls: bool = parameter(
        False,
        "Make one cluster, with the class wall, of each wide upright plane with nothing behind it",
        title="Set walls aside",
    )
    trials: Count = parameter(
        5000, "Maximum number of RANSAC iterations", title="Iterations", advanced=True
    )
    seed: Seed = parameter(0, "Seed of the random numbers", advanced=True)

    def resolved(self, selection: Selection, work: Work) -> Self:
        if self.distance is not None:
            return self
        spacing = median_spacing(selection.points, work)
        return self.replace(distance=rounded(_SPACINGS_THICK * spacing, 2))

    def apply(self, selection: Selection, work: Work) -> StageResult:
        assert self.distance is not None
        points, distance = selection.points, self.distance
        sample, random = self._sample(points)
        trials = ransac_trials(sample, distance, self.trials, random, work.check)
        largest = largest_plane(trials, sample, distance)
        size = np.linalg.norm(np.diff(np.quantile(np.sort(sample.T), [0.02, 0.98], axis=1), axis=0))
        # A band that is thinner than the unevenness of a floor would cut it into several planes.
        band, setup = max(distance, size / _CUBES_ACROSS / 2), points.setup
        even = evened(sample, 2 * band)
        planes = list(large_planes(even, band, random, largest))
        sensor = (setup.sensor or ORIGIN) if likely_facing(points) == "origin" else None
        is_view = setup.kind is ScanKind.DEPTH_VIEW
        plane, _ = supporting_plane(planes, even, band, setup.known_up, sensor, is_view)
        plane = plane if plane.point is largest.point else refitted(plane, sample, distance)

        heights = _heights_above(plane, points.values, work)
        kept, finished = (heights if self.beneath else abs(heights)) > distance, None
        if self.walls and (walls := list(_backdrops(planes, plane, even, distance))):
            ids = np.full(len(points), NOISE, np.int32)
            for wall in walls:
                on_it = kept & (_heights_above(wall, points.values, work) < 0)
                ids[on_it], kept[on_it] = ids.max() + 1, False
                sample = sample[wall.heights(sample) > 0]
            finished = Finished(ids, ("wall",) * (ids.max() + 1))
        if self.adaptive:
            rows = np.flatnonzero(kept & (abs(heights) < _WIDEST_BAND * distance))
            kept[rows] = ~_within_noise(plane, sample, points.values.take(rows, 0), distance)
        detail = partial(self._steps, points, largest, plane)
        return StageResult(
            kept, are_ground=True, derived={HEIGHT: heights}, finished=finished, detail=detail
        )

    def _sample(self, points: Points) -> tuple[Floats, np.random.Generator]:
        random = np.random.default_rng(self.seed)
        return points.values.take(random.integers(len(points), size=_SAMPLE), axis=0), random

    def _steps(self, points: Points, largest: Plane, support: Plane, work: Work) -> list[Step]:
        """The seed gives the same trials again, so a run need not keep them."""
        assert self.distance is not None
        sample, random = self._sample(points)
        trials = ransac_trials(sample, self.distance, self.trials, random, work.check)
        return [*PlaneSteps(points, self.distance).of(trials, largest, support)]


def _within_noise(plane: Plane, sample: Floats, values: Floats, distance: float) -> Mask:
    """Whether each point is within the noise of the surface around it, on a coarse grid.

    The noise is measured below the median. A cell allows nothing if an object stands in it, or if
    its median is off the plane, as that of a thin object is.
    """
    heights, band = plane.heights(sample), _WIDEST_BAND * distance
    near, feet = (sample.compress(abs(heights - at) < band, axis=0) for at in (0, 2 * band))
    if len(near) < _FEWEST_IN_A_CELL:
        return np.zeros(len(values), np.bool_)
    center, axes = principal_axes(near)
    scale = axes[:, 1:] * _CELLS_PER_RADIUS / (rms_width(near) or 1)
    cells, taken, wanted = (
        np.round(each @ scale - center @ scale) @ [2.0**26, 1] for each in (near, feet, values)
    )
    heights = plane.heights(near)
    order = heights.argsort()
    order = order[cells[order].argsort(kind="stable")]
    known, firsts, counts = np.unique(cells[order], return_index=True, return_counts=True)
    low, median = (heights[order[firsts + counts // part]] for part in (6, 2))
    is_surface = (counts >= _FEWEST_IN_A_CELL) & (abs(median) < 1.25 * distance)
    is_surface &= ~np.isin(known, taken)
    noise = np.where(is_surface, _DEVIATIONS * (median - low), 0)
    places = known.searchsorted(wanted).clip(max=len(known) - 1)
    is_within = abs(plane.heights(values) - median[places]) < noise[places]
    return np.asarray(is_within & (known[places] == wanted))


def _backdrops(
    planes: Sequence[Plane], support: Plane, sample: Floats, distance: float
) -> Iterator[Plane]:
    """The wide, upright planes with nothing behind them, each moved to the front of its noise."""
    heights = support.heights(sample)
    least_width = rms_width(sample[abs(heights) < distance]) / 2
    rest, band = sample[heights > distance], 2 * _WIDEST_BAND * distance
    for plane in planes:
        if abs(plane.normal @ support.normal) > _UPRIGHT:
            continue
        wall = refitted(plane, rest, band)
        wall = wall.flipped() if wall.heights(sample).mean() < 0 else wall
        offsets = wall.heights(rest)
        is_on = abs(offsets) < band
        is_clear = np.mean(wall.heights(sample[heights > -distance]) < -band) < _MOST_BEHIND
        is_large = is_on.sum() > _LEAST_WALL * len(sample) and rms_width(rest[is_on]) > least_width
        if is_clear and is_large:
            front = np.clip(_DEVIATIONS * offsets[is_on].std(), distance, band)
            yield Plane(wall.point + front * wall.normal, wall.normal)
            rest = rest[offsets > band]


def _heights_above(plane: Plane, values: Floats, work: Work) -> Floats:
    heights = np.empty(len(values))

    def measure(start: int, stop: int) -> None:
        heights[start:stop] = sum(
            (values[start:stop, axis] - plane.point[axis]) * plane.normal[axis] for axis in range(3)
        )

    work.spread(measure, len(values), POINTS_PER_PASS // 2)
    return heights
