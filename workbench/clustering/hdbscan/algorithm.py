"""HDBSCAN: its parameters and its steps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Annotated

import numpy as np
from pydantic import Field

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.hdbscan.figure import TreeFigure
from workbench.clustering.hdbscan.hierarchy import FlatClustering, Hierarchy, dendrogram
from workbench.clustering.hdbscan.spanning_tree import Forest, growing_forest
from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.parameters import parameter
from workbench.core.pointwise import Some, mapped, unclustered
from workbench.core.step import Lines, Step
from workbench.core.textbook import Textbook
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.packet_search import MAX_NEIGHBORS
from workbench.spatial.points import Points
from workbench.spatial.reordering import reordered

ClusterSize = Annotated[int, Field(ge=2, le=10**9)]
NeighborCount = Annotated[int, Field(ge=1, le=MAX_NEIGHBORS)]

_MAX_LINES = 10_000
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
    textbook = Textbook(
        "max Σ_{C} Σ_{x ∈ C} (λ_{x} − λ_{C})",
        "The clusters C do not overlap. λ is 1 / distance: C is born at λ_{C}, and x leaves it at "
        "λ_{x}. The inner sum is the stability of C, its area in the condensed tree.",
        {
            "core": "core(x) ← radius that holds min samples",
            "distance": "d(x, y) ← max(core(x), core(y), ‖x − y‖)",
            "span": "build the minimum spanning tree under d",
            "cut": "at each λ, keep the large components",
            "leaves": "select the leaves of this condensed tree",
            "climb": "for each parent, from the leaves up:",
            "compare": "  select it instead if it is more stable",
            "label": "all other points are noise",
        },
        "About O(N log N) time in few dimensions, and O(N) memory.",
    )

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
        hierarchy = Hierarchy(groups, self.min_cluster_size, work)
        figure = TreeFigure(hierarchy)
        enough = f"at least {counted(self.min_cluster_size, 'point')}"
        levels = np.unique(groups.level[(_EDGE_QUANTILES * (len(points) - 1)).astype(int)])
        levels = levels[np.isfinite(levels)]
        for level in levels:
            present = hierarchy.at_level(level)
            cut = Step(
                f"Cutting the tree at distance {level:.3g}"
                f"{f' (λ = {1 / level:.3g})' if level else ''} gives "
                f"{counted(present.cluster_count, 'cluster')} of {enough}. Grey points are not in "
                "a cluster yet.",
                present.ids,
                {"clusters": present.cluster_count, "link length": float(level)},
                line="cut",
                figure=partial(figure.draw, present, float(level)),
                nbytes=present.id_of_cluster.nbytes,
            )
            if level == levels[-1] and hierarchy.candidate_count:
                cut = replace(cut, detail=partial(_selection_steps, cut, hierarchy, figure))
            yield cut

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
            line="label",
            figure=partial(figure.draw, chosen, None),
            nbytes=hierarchy.nbytes,
        )

    def _start(self, rows: Indices, forest: Forest) -> Step:
        return Step(
            "Computed each point's core distance: the radius that holds "
            f"{counted(min(self.min_samples, len(rows)), 'point')}. Paler points lie in denser "
            "areas.",
            unclustered(len(rows)),
            highlight=reordered(rows, partial(_density_rank, forest.squared_core)),
            line="core",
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
        reordered(rows, lambda places: forest.ids.take(forest.first_component[places])),
        {"pieces": forest.component_count},
        lines=cache(partial(_longest_edges, points, rows, forest)),
        line="span",
        nbytes=forest.ids.nbytes,
    )


def _selection_steps(
    last_cut: Step, hierarchy: Hierarchy, figure: TreeFigure, work: Work
) -> Sequence[Step]:
    """Selection by excess of mass, with a step for each split that the figure shows."""

    def step(caption: str, flat: FlatClustering, line: str) -> Step:
        metrics = {"clusters": flat.cluster_count}
        return Step(caption, flat.ids, metrics, line=line, figure=partial(figure.draw, flat, None))

    leaves = hierarchy.stable_from(hierarchy.candidate_count + 1)
    caption = (
        f"The selection starts with the {leaves.cluster_count:,} leaves of the condensed tree "
        "(coloured): the clusters that never split."
    )
    steps, stability = [last_cut, step(caption, leaves, "leaves")], hierarchy.tree.stability
    for parent in filter(None, figure.splits):  # The root is no candidate.
        work.check()
        before, after = hierarchy.stable_from(parent + 1), hierarchy.stable_from(parent)
        candidate = hierarchy.only(parent)
        below = before.is_selected & (candidate.id_of_cluster >= 0)
        caption = (
            f"Together, the pale points have a stability of {_amount(stability[parent])}. As "
            f"{np.count_nonzero(below):,} clusters they have {_amount(stability[below].sum())}, so "
            f"they {'become one cluster' if after.is_selected[parent] else 'stay apart'}."
        )
        steps.append(
            replace(step(caption, after, "compare"), highlight=mapped(_tint, candidate.ids))
        )
    return steps


def _amount(stability: float) -> str:
    return f"{stability:,.0f}" if 100 <= stability < 1e9 else f"{stability:.3g}"


def _tint(ids: Labels) -> Floats:
    """It is light enough to leave the colours of the candidate's children apart."""
    return np.where(ids >= 0, 0.6, 0.0)


def _density_rank(squared_core: Floats, places: Some) -> Floats:
    """Estimate for each point the fraction of all points that have a greater core distance."""
    marks = np.quantile(squared_core[:: 1 + len(squared_core) // 2000], np.linspace(0, 1, 16))
    return 1 - marks.searchsorted(squared_core[places], "right") / len(marks)


def _longest_edges(points: Points, rows: Indices, forest: Forest) -> Lines:
    """Draw only the longest edges, since the short ones are hidden among the points."""
    hidden = max(0, len(forest.ends) - _MAX_LINES)
    ends = forest.ends[forest.squared_lengths.argpartition(hidden)[hidden:]]
    return Lines(points.values[rows[ends]], forest.ids[forest.first_component[ends[:, 0]]])
