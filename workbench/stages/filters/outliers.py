"""Two ways to leave out stray points."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field

from workbench.core.parameters import Length, parameter
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.spatial.core_points import find_core_points, index_cells
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.ordering import in_input_order
from workbench.spatial.packet_search import MOST_NEIGHBORS, mean_distances
from workbench.spatial.points import usual_spacing
from workbench.stages.selection import Selection, StageResult
from workbench.stages.stage import Preparation

Neighbors = Annotated[int, Field(ge=1, le=MOST_NEIGHBORS)]

_SAMPLE = 1000
_WILD = 1e4
"""A distance of so many times the median would swamp the deviation, and hide every other one."""
_ROUNDING = 1 + 1e-9


class StatisticalOutliers(Preparation):
    """Leaves out the points whose mean distance to their neighbours is unusually large.

    The limit is the mean of that distance over the cloud, plus `deviations` times its standard
    deviation (Rusu and others, 2008). Distances of over 10,000 medians do not count towards it.
    """

    slot = "outliers"
    method = "statistical"
    title = "Statistical outliers"
    advice = "Leaves out the points that are unusually far from their nearest neighbours."

    neighbors: Neighbors = parameter(
        20,
        "Nearest other points to which the distance is averaged",
        title="Neighbours",
        slider=(1, 100),
    )
    deviations: Annotated[float, Field(ge=0, le=1000)] = parameter(
        2.0, "Standard deviations above the mean at which a point is an outlier", slider=(0, 6)
    )

    def apply(self, selection: Selection, work: Work) -> StageResult:
        points = selection.points
        if len(points) == 1:
            return StageResult(np.ones(1, np.bool_))
        means = mean_distances(points.tree(work), min(self.neighbors, len(points) - 1), work)
        median = np.median(means[points.sample_rows(_SAMPLE)]) or np.inf
        usual = means[means <= _WILD * median]
        work.check()
        limit = usual.mean() + self.deviations * usual.std(ddof=int(len(usual) > 1))
        # Where all distances are equal, their mean may round to just below them.
        return StageResult(means <= limit * _ROUNDING)


class RadiusOutliers(Preparation):
    """Leaves out the points that have fewer than `min_neighbors` others within `radius`.

    The automatic radius is twice the one at which nine points in ten would stay.
    """

    slot = "outliers"
    method = "radius"
    title = "Radius outliers"
    advice = "Leaves out the points that have too few others near them."

    radius: Length | None = parameter(None, "Distance within which other points are counted")
    min_neighbors: Neighbors = parameter(
        5,
        "Other points within the radius that a point needs to stay",
        title="Fewest neighbours",
        slider=(1, 100),
    )

    def resolved(self, selection: Selection, work: Work) -> Self:
        if self.radius is not None:
            return self
        points = selection.points
        sample = points.values[points.sample_rows(_SAMPLE)]
        found = nearest_neighbors(points.tree(work), sample, self.min_neighbors + 1, work)
        reach = np.sqrt(np.quantile(found.squared_distances[:, -1], 0.9, method="lower"))
        return self.replace(radius=rounded(2 * (reach or usual_spacing(points, work)), 2))

    def apply(self, selection: Selection, work: Work) -> StageResult:
        assert self.radius is not None
        index = index_cells(selection.points, self.radius, work)
        has_enough = find_core_points(index, self.min_neighbors + 1, work)
        return StageResult(in_input_order(index.cells.rows, has_enough, work))
