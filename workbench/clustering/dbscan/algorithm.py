"""DBSCAN: its parameters and its steps."""

from collections.abc import Callable, Iterator
from typing import ClassVar, Self

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.dbscan.borders import attach_border_points
from workbench.clustering.dbscan.choosing_eps import radius_guides, suggest_radius
from workbench.clustering.dbscan.expansion import link_core_points
from workbench.clustering.dbscan.growth import Growth
from workbench.core.arrays import Floats
from workbench.core.guide import Guide
from workbench.core.parameters import Count, Length, parameter
from workbench.core.pointwise import mapped, unclustered
from workbench.core.step import Step
from workbench.core.textbook import Textbook
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.blocks import index_blocks
from workbench.spatial.core_points import find_core_points
from workbench.spatial.points import Points
from workbench.spatial.reordering import reordered


class DBSCAN(Algorithm):
    """Exact density-based clustering with noise (Ester, Kriegel, Sander and Xu, 1996).

    A core point has at least `min_samples` points (MinPts), including itself, within `eps`. Core
    points within `eps` of each other share a cluster. A border point joins the nearest core point
    within `eps`, and all other points are noise. For (N, D) points the result has (N,) labels, with
    -1 for noise. In 3D, time and memory are close to linear in N, whatever `eps` is.

    >>> xy = [[1, 1], [1, 2], [1, 3], [9, 1], [9, 2], [40, 1]]
    >>> wb.cluster(xy, wb.DBSCAN(eps=1.5, min_samples=2)).labels.tolist()
    [0, 0, 0, 1, 1, -1]
    """

    command = "dbscan"
    title = "DBSCAN"
    advice = "Finds objects of any shape that are separated by gaps. Isolated points become noise."
    metric = "clusters"
    textbook: ClassVar[Textbook] = Textbook(
        "x is core ⇔ |{y : ‖x − y‖ ≤ ε}| ≥ m",
        "ε is the radius (eps) and m is min samples. Two core points share a cluster if a chain "
        "of core points joins them, with no link longer than ε.",
        {
            "core": "find the core points",
            "seed": "for each core point in no cluster:",
            "start": "  start a cluster; frontier ← that point",
            "until": "  until the frontier is empty:",
            "take": "    take a point x off the frontier",
            "expand": "    add new core points within ε of x to both",
            "border": "others join the nearest core point within ε",
            "noise": "the rest is noise",
        },
        "Close to O(N) time and memory in 3D, with a tree. Without one, O(N^{2}) time.",
    )

    eps: Length | None = parameter(None, "Radius of a point's neighbourhood", title="Radius (eps)")
    min_samples: Count = parameter(
        10,
        "A core point has at least this many points within the radius, including itself (MinPts)",
        slider=(1, 100),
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
        return radius_guides(points, "eps", self.min_samples, work)

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        return self.warped_steps(points, None, work)

    def warped_steps(
        self, points: Points, to_cloud: Callable[[Floats], Floats] | None, work: Work
    ) -> Iterator[Step]:
        """The steps on a warped copy of a cloud. `to_cloud` maps what they draw back to it."""
        assert self.eps is not None
        index = index_blocks(points, self.eps, self.min_samples, work)
        rows, core = index.rows, find_core_points(index, work)
        is_core = reordered(rows, core.__getitem__)
        core_count = int(np.count_nonzero(core))
        yield Step(
            f"Found {counted(core_count, 'core point')} (pale). Each has at least "
            f"{counted(self.min_samples, 'point')} within {self.eps:g}.",
            unclustered(len(core)),
            {"clusters": 0, "core points": core_count},
            highlight=is_core,
            line="core",
        )

        growth = Growth(points, self.eps, "core point", to_cloud)
        for batch in link_core_points(index, core, work):
            clusters = counted(batch.cluster_count, "cluster")
            yield batch.step(
                f"Connecting core points that are within eps of each other: {batch.fraction:.0%} "
                f"done, {clusters} so far. Pale points are not processed yet."
                if batch.fraction < 1
                else f"All core points are connected. They form {clusters}.",
                growth,
            )

        ids = batch.linked.ids(work)
        attach_border_points(index, core, ids, work)
        noise_count = int(np.count_nonzero(ids < 0))
        border_count = len(core) - core_count - noise_count
        metrics = {
            "clusters": batch.cluster_count,
            "core points": core_count,
            "border points": border_count,
        }
        is_border = mapped(lambda ids, core: (ids >= 0) & ~core, lambda _: ids, is_core)
        yield Step(
            f"Added {counted(border_count, 'border point')} (pale). A border point is not a core "
            "point, but joins the nearest core point within eps.",
            lambda _: ids,
            metrics,
            highlight=is_border,
            line="border",
        )
        yield Step(
            f"Found {clusters}. That leaves {counted(noise_count, 'point')} as noise (grey), with "
            "no core point within eps.",
            lambda _: ids,
            metrics,
            highlight=is_border,
            highlight_meaning="border points",
            line="noise",
            nbytes=ids.nbytes,
        )
