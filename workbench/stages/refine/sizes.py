"""The minimum and maximum cluster size."""

from typing import Self

import numpy as np
from pydantic import model_validator

from workbench.core.arrays import AnyArray, Mask
from workbench.core.labels import NOISE
from workbench.core.parameters import Count, ParameterError, parameter
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.segmentation.model import Segmentation
from workbench.segmentation.ranking import renumbered, sizes_and_first_rows
from workbench.stages.selection import Selection
from workbench.stages.stage import Refined, Refinement


class SizeLimits(Refinement):
    """Turns the clusters with too few or too many points into noise.

    The sizes count the points of the original cloud, even after downsampling. Time is linear in the
    number of points.

    >>> recipe = wb.Recipe(wb.Euclidean(), [wb.SizeLimits(min_points=50, max_points=25_000)])
    """

    slot = "sizes"
    title = "Cluster size filter"
    advice = "Turns the clusters with too few or too many points into noise."
    keeps_centers = True

    min_points: Count = parameter(
        30, "Clusters with fewer points become noise", title="Minimum points", slider=(1, 5000)
    )
    max_points: Count | None = parameter(
        None,
        "Clusters with more points become noise",
        title="Maximum points",
        slider=(10, 1_000_000),
        unset="Off",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_points and self.min_points > self.max_points:
            raise ParameterError("min_points", f"{self.min_points} is above max_points")
        return self

    @property
    def needs_setup(self) -> bool:
        return False

    def keeps_sizes(self, sizes: AnyArray) -> Mask:
        return (sizes >= self.min_points) & (sizes <= (self.max_points or np.inf))

    def refine(self, selection: Selection, clusters: Segmentation, work: Work) -> Refined:
        sizes, _ = sizes_and_first_rows(clusters.ids)
        rejected = (sizes > 0) & ~self.keeps_sizes(sizes)
        upper = f" or more than {self.max_points:,}" if self.max_points else ""
        new_ids = np.where(rejected, NOISE, np.arange(len(sizes))).astype(np.int32)
        limits, count = f"fewer than {self.min_points:,}{upper} points", int(rejected.sum())
        caption = f"Turned {counted(count, 'cluster')} with {limits} into noise."
        refined = clusters.with_ids(renumbered(clusters.ids, new_ids, work))
        return Refined(refined, caption if count else f"No cluster has {limits}, so all remain.")
