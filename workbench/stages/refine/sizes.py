"""Drops the clusters that are too small or too large."""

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
    """Sizes count the rows of the source, however the cloud was thinned."""

    slot = "sizes"
    title = "Size limits"
    advice = "Turns the clusters with too few or too many points into noise."
    keeps_centers = True

    min_points: Count = parameter(
        30, "Clusters with fewer points become noise", title="Fewest points", slider=(1, 5000)
    )
    max_points: Count | None = parameter(
        None,
        "Clusters with more points become noise",
        title="Most points",
        slider=(10, 1_000_000),
        unset="Off",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_points and self.min_points > self.max_points:
            raise ParameterError("min_points", f"{self.min_points} is above max_points")
        return self

    def allows(self, sizes: AnyArray) -> Mask:
        return (sizes >= self.min_points) & (sizes <= (self.max_points or np.inf))

    def refine(self, selection: Selection, clusters: Segmentation, work: Work) -> Refined:
        ids = clusters.ids
        sizes, _ = sizes_and_first_rows(ids)
        unfit = (sizes > 0) & ~self.allows(sizes)
        most = f" or more than {self.max_points:,}" if self.max_points else ""
        new_ids = np.where(unfit, NOISE, np.arange(len(sizes))).astype(np.int32)
        return Refined(
            clusters.with_ids(renumbered(ids, new_ids, work)),
            f"Turned {counted(int(unfit.sum()), 'cluster')} of fewer than {self.min_points:,}"
            f"{most} points into noise.",
        )
