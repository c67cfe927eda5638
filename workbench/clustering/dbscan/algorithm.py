"""Exact DBSCAN (Ester, Kriegel, Sander and Xu, 1996)."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.dbscan.border_points import attach_border_points
from workbench.clustering.dbscan.choosing_eps import (
    k_distance_guide,
    landscape_guide,
    suggest_radius,
)
from workbench.clustering.dbscan.expansion import link_core_points
from workbench.core.arrays import Mask
from workbench.core.guide import Guide
from workbench.core.labels import all_noise
from workbench.core.parameters import Count, Length, parameter
from workbench.core.step import Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.core_points import find_core_points, index_cells
from workbench.spatial.ordering import in_input_order
from workbench.spatial.points import Points


class DBSCAN(Algorithm):
    """Clusters are chains of dense points; points near no chain are noise.

    A point is core when at least `min_samples` points, itself included, lie within `eps`. Core
    points within `eps` of each other share a cluster. Any other point within `eps` of a core point
    joins the nearest one. Time and memory are close to linear in the points, whatever `eps` is.
    """

    command = "dbscan"
    title = "DBSCAN"
    advice = "Finds objects of any shape that are separated by gaps, and sets stray points aside."
    metric = "clusters"

    eps: Length | None = parameter(None, "Radius of a point's neighbourhood", title="Radius (eps)")
    min_samples: Count = parameter(
        10, "Points within the radius, itself included, that make a point core", slider=(1, 100)
    )

    def resolved(self, points: Points, work: Work) -> Self:
        if self.eps is not None:
            return self
        return self.replace(eps=suggest_radius(points, self.min_samples, work))

    @property
    def reach(self) -> float | None:
        return self.eps

    def as_dbscan(self) -> tuple[float | None, int]:
        return self.eps, self.min_samples

    def guides(self, points: Points, work: Work) -> Iterator[Guide]:
        yield from k_distance_guide(points, "eps", max(self.min_samples, 2), work)
        yield from landscape_guide(points, "eps", self.min_samples, work)

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        assert self.eps is not None
        index = index_cells(points, self.eps, work)
        rows, core = index.cells.rows, find_core_points(index, self.min_samples, work)
        core_count = int(np.count_nonzero(core))
        yield Step(
            f"Found {counted(core_count, 'core point')} (pale): those with at least "
            f"{counted(self.min_samples, 'point')} within {self.eps:g}.",
            lambda _: all_noise(len(core)),
            {"clusters": 0, "core points": core_count},
            highlight=lambda work: in_input_order(rows, core, work),
        )

        for stretch in link_core_points(index, core, work):
            clusters = counted(stretch.cluster_count, "cluster")
            yield stretch.step(
                f"Linking core points that are within reach of each other: {stretch.share:.0%} of "
                f"the cloud is done, with {clusters} so far. Pale points wait their turn."
                if stretch.share < 1
                else f"All core points are linked, into {clusters}."
            )

        ids = stretch.linked.ids(work)
        border_count = attach_border_points(index, self.min_samples, core, ids, work)
        noise_count = len(core) - core_count - border_count
        metrics = {
            "clusters": stretch.cluster_count,
            "core points": core_count,
            "border points": border_count,
        }

        def is_border(work: Work) -> Mask:
            return (ids >= 0) & ~in_input_order(rows, core, work)

        yield Step(
            f"Attached {counted(border_count, 'border point')} (pale): each is not core itself, "
            "but joins the nearest core point within its reach.",
            lambda _: ids,
            metrics,
            highlight=is_border,
        )
        yield Step(
            f"Found {clusters}. That leaves {counted(noise_count, 'point')} with no core point in "
            "reach as noise (grey).",
            lambda _: ids,
            metrics,
            highlight=is_border,
            highlight_meaning="border points",
            nbytes=ids.nbytes,
        )
