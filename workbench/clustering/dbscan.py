"""Exact DBSCAN (Ester, Kriegel, Sander and Xu, 1996)."""

from collections.abc import Generator, Iterator
from functools import partial
from typing import Self

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.density.core_points import attach_border_points, find_core_points
from workbench.clustering.density.fragments import FragmentTracker, LinkedSoFar
from workbench.clustering.density.k_distance import suggest_radius
from workbench.clustering.density.linking import link_blocks, start_links
from workbench.core.arrays import Indices, Mask
from workbench.core.labels import NOISE
from workbench.core.parameters import Count, Length, parameter
from workbench.core.step import Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.cells import CellIndex
from workbench.spatial.grid_cells import grid_cells
from workbench.spatial.points import Points
from workbench.spatial.tree_cells import tree_cells

_LINKING_STEPS = 8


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

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        assert self.eps is not None
        index = grid_cells(points, self.eps, work) or tree_cells(points.tree(work), self.eps)
        work.report(0.25)

        core = find_core_points(index, self.min_samples, work)
        core_count = int(np.count_nonzero(core))
        yield Step(
            f"Found {counted(core_count, 'core point')} (pale): those with at least "
            f"{counted(self.min_samples, 'point')} within {self.eps:g}.",
            lambda _: np.full(len(core), NOISE, np.int32),
            {"clusters": 0, "core points": core_count},
            highlight=partial(_in_input_order, index.cells.rows, core),
        )

        linked, metrics = yield from _link_core_points(index, core, work)

        ids = linked.ids(work)
        border_count = attach_border_points(index, self.min_samples, core, ids, work)
        noise_count = len(core) - core_count - border_count
        yield Step(
            f"Attached {counted(border_count, 'border point')} to the nearest core point. "
            f"The {counted(noise_count, 'point')} with none in reach (grey) are noise.",
            lambda _: ids,
            metrics | {"core points": core_count, "border points": border_count},
            nbytes=ids.nbytes,
        )


def _link_core_points(
    index: CellIndex, core: Mask, work: Work
) -> Generator[Step, None, tuple[LinkedSoFar, dict[str, float]]]:
    """Sweep across the cloud, taking in about the same number of points at each step."""
    links = start_links(index.cells, core)
    tracker = FragmentTracker(index.cells, links)
    linked_blocks = 0
    for number in range(1, _LINKING_STEPS + 1):
        work.report(0.45 + 0.4 * number / _LINKING_STEPS)
        _, blocks = index.blocks_holding(0, -(-len(core) * number // _LINKING_STEPS))
        if blocks == linked_blocks:
            continue
        link_blocks(index, links, range(linked_blocks, blocks), work)
        linked_blocks = blocks
        linked = tracker.advance(int(index.cells.first_cell[blocks]))
        share = linked.first_point[len(linked.first_id)] / len(core)
        clusters = counted(tracker.cluster_count, "cluster")
        metrics: dict[str, float] = {"clusters": tracker.cluster_count}
        yield Step(
            f"Linking core points that are within reach of each other: {share:.0%} of the cloud "
            f"is done, with {clusters} so far. Pale points wait their turn."
            if share < 1
            else f"All core points are linked, into {clusters}.",
            linked.ids,
            metrics,
            highlight=partial(_still_waiting, linked),
            nbytes=linked.current_id.nbytes,
        )
    return linked, metrics


def _still_waiting(linked: LinkedSoFar, work: Work) -> Mask:
    waiting = linked.core.copy()
    waiting[: linked.first_point[len(linked.first_id)]] = False
    return _in_input_order(linked.rows, waiting, work)


def _in_input_order(rows: Indices, mask: Mask, _: Work) -> Mask:
    reordered = np.empty_like(mask)
    reordered[rows] = mask
    return reordered
