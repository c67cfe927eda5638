"""Statistical outlier removal (SOR) and radius outlier removal (ROR)."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field

from workbench.core.arrays import Floats
from workbench.core.parameters import Length, parameter
from workbench.core.pointwise import compressed
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.spatial.blocks import index_blocks
from workbench.spatial.core_points import find_core_points
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.ordering import POINTS_PER_PASS, in_input_order
from workbench.spatial.packet_search import MAX_NEIGHBORS, mean_distances
from workbench.spatial.points import Points, median_spacing
from workbench.stages.selection import Selection, StageResult
from workbench.stages.stage import Preparation

Neighbors = Annotated[int, Field(ge=1, le=MAX_NEIGHBORS)]

_SAMPLE = 1000
_EXTREME = 1e4
"""Distances above this multiple of the median would dominate the standard deviation."""
_ROUNDING = 1 + 1e-9


class StatisticalOutliers(Preparation):
    """Removes the points whose mean distance to their nearest neighbours is unusually large.

    The threshold is the mean of that distance over the cloud, plus `deviations` times its standard
    deviation (Rusu and others, 2008). Distances above 10,000 times the median do not affect the
    threshold. The cost is one k-nearest-neighbour search per point.

    >>> recipe = wb.Recipe(stages=[wb.StatisticalOutliers(neighbors=20, deviations=2)])
    """

    slot = "outliers"
    method = "statistical"
    title = "Outlier removal (statistical)"
    advice = "Removes the points that are unusually far from their nearest neighbours."

    neighbors: Neighbors = parameter(
        20, "Number of nearest neighbours to average over", title="Neighbours", slider=(1, 100)
    )
    deviations: Annotated[float, Field(ge=0, le=1000)] = parameter(
        2.0,
        "Outlier threshold, in standard deviations above the average mean distance",
        title="Std. deviations",
        slider=(0, 6),
    )
    threshold: Length | None = parameter(
        None,
        "The largest mean distance that is kept. If it is given, the deviations do not matter",
        advanced=True,
    )

    @property
    def halo(self) -> float:
        """One neighbour farther away than this would by itself exceed the threshold."""
        return self.neighbors * (self.threshold or np.inf)

    def resolved(self, selection: Selection, work: Work) -> Self:
        if self.threshold is not None:
            return self
        points, means = selection.points, self._mean_distances(selection.points, work)
        median = np.median(means[points.sample_rows(_SAMPLE)]) or np.inf
        usual = compressed(means, means <= _EXTREME * median, work)
        mean = usual.mean()
        squares = work.spread(
            lambda start, stop: np.square(usual[start:stop] - mean).sum(),
            len(usual),
            POINTS_PER_PASS,
        )
        limit = mean + self.deviations * np.sqrt(sum(squares) / max(len(usual) - 1, 1))
        # If all distances are equal, rounding can put their mean just below them.
        limit = max(float(limit) * _ROUNDING, 1e-99)
        below, above = 0.0, np.inf
        for start, stop in work.in_turn(len(means), POINTS_PER_PASS):
            some = means[start:stop]
            below = some.compress(some <= limit).max(initial=below)
            above = some.compress(some > limit).min(initial=above)
        shorter = (rounded(limit, digits) for digits in range(3, 17))
        return self.replace(threshold=next((t for t in shorter if below <= t < above), limit))

    def apply(self, selection: Selection, work: Work) -> StageResult:
        threshold = self.resolved(selection, work).threshold
        assert threshold is not None
        return StageResult(self._mean_distances(selection.points, work) <= threshold)

    def _mean_distances(self, points: Points, work: Work) -> Floats:
        if (count := min(self.neighbors, len(points) - 1)) == 0:
            return np.zeros(1)
        return points.remember(
            "mean distances", lambda: mean_distances(points.tree(work), count, work), count
        )


class RadiusOutliers(Preparation):
    """Removes the points that have fewer than `min_neighbors` other points within `radius`.

    The automatic radius is twice the radius that would keep 90% of the points. Time is close to
    linear in the number of points, for any radius.

    >>> recipe = wb.Recipe(stages=[wb.RadiusOutliers(radius=0.5, min_neighbors=5)])
    """

    slot = "outliers"
    method = "radius"
    title = "Outlier removal (radius)"
    advice = "Removes the points that have too few neighbours within a radius."

    radius: Length | None = parameter(None, "Search radius within which neighbours are counted")
    min_neighbors: Neighbors = parameter(
        5,
        "A point is kept if it has at least this many other points within the radius",
        title="Minimum neighbours",
        slider=(1, 100),
    )

    @property
    def halo(self) -> float:
        return self.radius or np.inf

    def resolved(self, selection: Selection, work: Work) -> Self:
        if self.radius is not None:
            return self
        points = selection.points
        sample = points.values[points.sample_rows(_SAMPLE)]
        found = nearest_neighbors(points.tree(work), sample, self.min_neighbors + 1, work)
        reach = np.sqrt(np.quantile(found.squared_distances[:, -1], 0.9, method="lower"))
        return self.replace(radius=rounded(2 * (reach or median_spacing(points, work)), 2))

    def apply(self, selection: Selection, work: Work) -> StageResult:
        assert self.radius is not None
        index = index_blocks(selection.points, self.radius, self.min_neighbors + 1, work)
        has_enough = find_core_points(index, work)
        return StageResult(in_input_order(index.rows, has_enough, work))
