"""HDBSCAN: its parameters and its steps."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.hdbscan.hierarchy import Hierarchy, dendrogram
from workbench.clustering.hdbscan.spanning_tree import Forest, growing_forest
from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.labels import all_noise
from workbench.core.parameters import parameter
from workbench.core.step import Lines, Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.ordering import in_input_order
from workbench.spatial.packet_search import MAX_NEIGHBORS
from workbench.spatial.points import Points

ClusterSize = Annotated[int, Field(ge=2, le=10**9)]
NeighborCount = Annotated[int, Field(ge=1, le=MAX_NEIGHBORS)]

_MAX_LINES = 50_000
_EDGE_QUANTILES = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999])


class HDBSCAN(Algorithm):
    """Exact hierarchical DBSCAN: keeps the clusters that are most stable over all values of eps.

    It builds the minimum spanning tree of mutual reachability distances, condenses it, and selects
    clusters by excess of mass (Campello, Moulavi and Sander, 2013). For (N, D) points the result
    has (N,) labels, with -1 for noise. Time is about O(N log N) in few dimensions, and grows with
    the square of `min_samples`. The tree is cached, so a new `min_cluster_size` costs only O(N).

    >>> xy = [[1, 1], [1, 2], [1, 3], [9, 1], [9, 2], [40, 1]]
    >>> wb.cluster(xy, wb.HDBSCAN(min_cluster_size=2, min_samples=2)).labels.tolist()
    [0, 0, 0, 1, 1, -1]
    """

    command = "hdbscan"
    title = "HDBSCAN"
    advice = (
        "Finds objects of any shape when the density varies too much for DBSCAN's single radius."
    )
    metric = "clusters"

    min_cluster_size: ClusterSize = parameter(
        50, "Minimum number of points in a cluster", title="Min cluster size", slider=(2, 2000)
    )
    min_samples: NeighborCount = parameter(
        10,
        "Number of nearest neighbours, including the point itself, that define its core distance. "
        "Higher values give more noise",
        slider=(1, 100),
    )

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        rows = points.tree(work).rows
        for number, forest in enumerate(growing_forest(points, self.min_samples, work)):
            yield _round_step(points, rows, forest, number) if number else self._start(rows, forest)

        groups = dendrogram(points, self.min_samples, work)
        work.report(0.95)
        hierarchy = Hierarchy(groups, self.min_cluster_size)
        enough = f"at least {counted(self.min_cluster_size, 'point')}"
        levels = np.unique(groups.level[(_EDGE_QUANTILES * (len(points) - 1)).astype(int)])
        for level in levels[np.isfinite(levels)]:
            present = hierarchy.at_level(level)
            yield Step(
                f"Cutting the tree at distance {level:.3g} gives "
                f"{counted(present.cluster_count, 'cluster')} of {enough}. Grey points are not in "
                "a cluster yet.",
                present.ids,
                {"clusters": present.cluster_count, "link length": float(level)},
                nbytes=present.id_of_cluster.nbytes,
            )

        chosen = hierarchy.most_stable()
        yield Step(
            f"Selected the {chosen.cluster_count:,} most stable of "
            f"{counted(hierarchy.candidate_count, 'candidate cluster')} in the condensed tree "
            "(excess of mass). Grey points are noise."
            if chosen.cluster_count
            else f"The cloud never splits into two clusters of {enough}, so all points are noise. "
            "Try a smaller min cluster size.",
            chosen.ids,
            {"clusters": chosen.cluster_count, "candidates": hierarchy.candidate_count},
            nbytes=hierarchy.nbytes,
        )

    def _start(self, rows: Indices, forest: Forest) -> Step:
        return Step(
            "Computed each point's core distance: the radius that holds "
            f"{counted(min(self.min_samples, len(rows)), 'point')}. Paler points lie in denser "
            "areas.",
            lambda _: all_noise(len(rows)),
            highlight=partial(_density_rank, rows, forest.squared_core),
        )


def _round_step(points: Points, rows: Indices, forest: Forest, number: int) -> Step:
    if forest.component_count == 1:
        outcome = "The minimum spanning tree is complete."
    else:
        outcome = f"That leaves {counted(forest.component_count, 'component')}."
    return Step(
        f"Borůvka round {number}: each component adds its shortest edge to another one. {outcome}"
        if number > 1
        else "Borůvka round 1: each point adds its shortest edge, by mutual reachability "
        f"distance. {outcome}",
        partial(_component_ids, rows, forest),
        {"pieces": forest.component_count},
        lines=partial(_longest_edges, points, rows, forest),
        nbytes=forest.ids.nbytes,
    )


def _density_rank(rows: Indices, squared_core: Floats, work: Work) -> Floats:
    """Estimate for each point the fraction of all points that have a greater core distance."""
    marks = np.quantile(squared_core[:: 1 + len(rows) // 2000], np.linspace(0, 1, 16))
    fractions = 1 - marks.searchsorted(squared_core, "right") / len(marks)
    return in_input_order(rows, fractions, work)


def _component_ids(rows: Indices, forest: Forest, work: Work) -> Labels:
    return in_input_order(rows, forest.ids.take(forest.first_component), work)


def _longest_edges(points: Points, rows: Indices, forest: Forest) -> Lines:
    """Draw only the longest edges, since the short ones are hidden among the points."""
    hidden = max(0, len(forest.ends) - _MAX_LINES)
    ends = forest.ends[forest.squared_lengths.argpartition(hidden)[hidden:]]
    return Lines(points.values[rows[ends]], forest.ids[forest.first_component[ends[:, 0]]])
