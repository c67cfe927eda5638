"""Exact HDBSCAN (Campello, Moulavi and Sander, 2013)."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.hdbscan.hierarchy import Hierarchy, build_dendrogram
from workbench.clustering.hdbscan.spanning_tree import Forest, growing_forest
from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.labels import all_noise
from workbench.core.parameters import parameter
from workbench.core.step import Lines, Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.ordering import in_input_order
from workbench.spatial.packet_search import MOST_NEIGHBORS
from workbench.spatial.points import Points

ClusterSize = Annotated[int, Field(ge=2, le=10**9)]
NeighborCount = Annotated[int, Field(ge=1, le=MOST_NEIGHBORS)]

_MOST_LINES = 50_000
_SHARES_OF_LINKS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999])


class HDBSCAN(Algorithm):
    """Considers DBSCAN's clusters of core points at every radius, and keeps those that last.

    All of them are pieces of one spanning tree, which depends on `min_samples` alone and is kept,
    so another `min_cluster_size` costs one pass over it. Clusters are chosen by excess of mass.
    """

    command = "hdbscan"
    title = "HDBSCAN"
    advice = "Finds objects of any shape where the density varies too much for a single radius."
    metric = "clusters"

    min_cluster_size: ClusterSize = parameter(
        50, "Fewest points that count as a cluster", title="Smallest cluster", slider=(2, 2000)
    )
    min_samples: NeighborCount = parameter(
        10,
        "Nearest points, itself included, that measure a point's density; more gives more noise",
        slider=(1, 100),
    )

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        rows = points.tree(work).rows
        for number, forest in enumerate(growing_forest(points, self.min_samples, work)):
            yield _round_step(points, rows, forest, number) if number else self._start(rows, forest)

        build = partial(build_dendrogram, forest, rows, work)
        groups = points.remember("dendrogram", build, self.min_samples)
        work.report(0.95)
        hierarchy = Hierarchy(groups, self.min_cluster_size)
        enough = f"at least {counted(self.min_cluster_size, 'point')}"
        levels = np.unique(groups.level[(_SHARES_OF_LINKS * (len(points) - 1)).astype(int)])
        for level in levels[np.isfinite(levels)]:
            present = hierarchy.at_level(level)
            yield Step(
                f"The density level falls: links up to {level:.3g} long form "
                f"{counted(present.cluster_count, 'group')} of {enough}. Grey points are in none "
                "yet.",
                present.ids,
                {"clusters": present.cluster_count, "link length": float(level)},
                nbytes=present.id_of_cluster.nbytes,
            )

        chosen = hierarchy.most_stable()
        yield Step(
            f"Of {counted(hierarchy.candidate_count, 'group')} met on the way, kept the "
            f"{chosen.cluster_count:,} that hold the most points over the widest range of density. "
            "Grey points are noise."
            if chosen.cluster_count
            else f"The cloud never splits into two groups of {enough}, so all of it is noise. "
            "Try a smaller cluster size.",
            chosen.ids,
            {"clusters": chosen.cluster_count, "candidates": hierarchy.candidate_count},
            nbytes=hierarchy.nbytes,
        )

    def _start(self, rows: Indices, forest: Forest) -> Step:
        return Step(
            "Measured each point's core distance: the radius that holds "
            f"{counted(min(self.min_samples, len(rows)), 'point')}. Paler points lie in denser "
            "places.",
            lambda _: all_noise(len(rows)),
            highlight=partial(_density_rank, rows, forest.squared_core),
        )


def _round_step(points: Points, rows: Indices, forest: Forest, number: int) -> Step:
    if forest.piece_count == 1:
        outcome = "One spanning tree now joins all points."
    else:
        outcome = f"That leaves {counted(forest.piece_count, 'piece')}."
    return Step(
        f"Round {number}: pieces take their shortest link to another. {outcome}"
        if number > 1
        else "Round 1: points take their shortest link, counted as no shorter than either end's "
        f"core distance. {outcome}",
        partial(_piece_ids, rows, forest),
        {"pieces": forest.piece_count},
        lines=partial(_longest_links, points, rows, forest),
        nbytes=forest.ids.nbytes,
    )


def _density_rank(rows: Indices, squared_core: Floats, work: Work) -> Floats:
    """About the share of the points whose core distance is greater."""
    marks = np.quantile(squared_core[:: 1 + len(rows) // 2000], np.linspace(0, 1, 16))
    shares = 1 - marks.searchsorted(squared_core, "right") / len(marks)
    return in_input_order(rows, shares, work)


def _piece_ids(rows: Indices, forest: Forest, work: Work) -> Labels:
    return in_input_order(rows, forest.ids.take(forest.first_piece), work)


def _longest_links(points: Points, rows: Indices, forest: Forest) -> Lines:
    """The short ones hide among the points anyway."""
    hidden = max(0, len(forest.ends) - _MOST_LINES)
    ends = forest.ends[forest.squared_lengths.argpartition(hidden)[hidden:]]
    return Lines(points.values[rows[ends]], forest.ids[forest.first_piece[ends[:, 0]]])
