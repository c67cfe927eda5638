"""Chooses colours that tell neighbouring clusters apart and stay put between results."""

import threading
from typing import NamedTuple

import numpy as np

from workbench.analysis.adjacency import Adjacency, adjacency
from workbench.analysis.palette import CLUSTER_COLORS
from workbench.analysis.ranking import Ranking, rank_clusters
from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.jit import kernel
from workbench.core.work import Work

_UNSET = -1
_ROWS_COMPARED = 500_000
_CLEARLY_DIFFERENT = 170.0
# Weighted roughly as the eye weighs red, green and blue.
_CONTRAST = np.minimum(
    np.sqrt((CLUSTER_COLORS[:, None].astype(float) - CLUSTER_COLORS) ** 2 @ [2.0, 4.0, 2.0]),
    _CLEARLY_DIFFERENT,
)


class Colored(NamedTuple):
    """A clustering as it was shown."""

    ids: Labels
    """Per row."""
    swatches: Indices
    """Per id."""


class Coloring:
    """The colours of one run. An id takes its colour when first shown, and keeps it.

    A cluster that mostly overlaps one of the `earlier` result inherits that one's colour.
    """

    def __init__(
        self, positions: Floats, earlier: Colored | None = None, known: Indices | None = None
    ) -> None:
        """`known` are swatches that some ids have already."""
        self._positions, self._earlier = positions, earlier
        self._swatches = np.empty(0, np.int32) if known is None else known
        self._lock = threading.Lock()

    def of_step(self, ids: Labels, work: Work) -> Colored:
        ranking = rank_clusters(ids)
        with self._lock:
            swatches = self._known(ranking.ids.max(initial=-1) + 1)
            if (swatches[ranking.ids] == _UNSET).any():
                self._choose(ids, ranking, swatches, False, work)
            self._swatches = swatches
            return Colored(ids, swatches)

    def spare(self, id_count: int) -> Indices:
        """Swatches for so many ids, whether or not they have points, as centres may not."""
        with self._lock:
            swatches = self._known(id_count)
            waiting = np.flatnonzero(swatches[:id_count] == _UNSET)
            uses = np.bincount(swatches[swatches != _UNSET], minlength=len(CLUSTER_COLORS))
            swatches[waiting] = np.resize(uses.argsort(kind="stable"), len(waiting))
            self._swatches = swatches
            return swatches

    def of_result(self, ids: Labels, ranking: Ranking, work: Work) -> Colored:
        """As `of_step`, but of two neighbours that ended up alike the smaller is recoloured."""
        with self._lock:
            swatches = self._known(ranking.ids.max(initial=-1) + 1)
            if len(ranking.ids):
                self._choose(ids, ranking, swatches, True, work)
            self._swatches, self._earlier = swatches, None
            return Colored(ids, swatches)

    def _known(self, id_count: int) -> Indices:
        missing = max(0, id_count - len(self._swatches))
        return np.pad(self._swatches, (0, missing), constant_values=_UNSET)

    def _choose(
        self, ids: Labels, ranking: Ranking, swatches: Indices, mend: bool, work: Work
    ) -> None:
        if self._earlier is not None:
            heirs, elders = _successions(ids, self._earlier.ids)
            unset = swatches[heirs] == _UNSET
            swatches[heirs[unset]] = self._earlier.swatches[elders[unset]]
        graph = adjacency(self._positions, ids, ranking, work)
        if mend:
            _unset_clashes(ranking, graph, swatches)
        _fill_in(ranking, graph, _CONTRAST, swatches)


def _successions(ids: Labels, earlier_ids: Labels) -> tuple[Indices, Indices]:
    """Pairs of a new and an earlier cluster, one to one, by the points that they share."""
    stride = 1 + len(ids) // _ROWS_COMPARED
    new, old = ids[::stride], earlier_ids[::stride]
    both = (new >= 0) & (old >= 0)
    pairs, shared = np.unique(new[both].astype(np.int64) << 32 | old[both], return_counts=True)
    pairs = pairs[np.argsort(-shared, kind="stable")]
    for shift in (0, 32):
        _, best = np.unique((pairs >> shift).astype(np.int32), return_index=True)
        pairs = pairs[np.sort(best)]
    return (pairs >> 32).astype(np.int32), pairs.astype(np.int32)


@kernel
def _unset_clashes(ranking: Ranking, graph: Adjacency, swatches: Indices) -> None:
    for cluster in ranking.ids:
        for neighbor in graph.neighbors[graph.first[cluster] : graph.first[cluster + 1]]:
            if swatches[neighbor] == swatches[cluster]:
                swatches[neighbor] = _UNSET


@kernel
def _fill_in(ranking: Ranking, graph: Adjacency, contrast: Floats, swatches: Indices) -> None:
    """Largest first: an unused colour if there is one, else one unlike the neighbours'.

    Among equals the colour that covers the fewest points wins, which leaves the largest clusters,
    with their countless neighbours, colours of their own.
    """
    covered = np.zeros(len(contrast))
    for place, cluster in enumerate(ranking.ids):
        if swatches[cluster] != _UNSET:
            covered[swatches[cluster]] += ranking.sizes[place]
    for place, cluster in enumerate(ranking.ids):
        if swatches[cluster] != _UNSET:
            continue
        total = 1.0
        for points in covered:
            total += points
        best, best_score = 0, -np.inf
        for swatch in range(len(contrast)):
            least = _CLEARLY_DIFFERENT
            for edge in range(graph.first[cluster], graph.first[cluster + 1]):
                if swatches[graph.neighbors[edge]] != _UNSET:
                    least = min(least, contrast[swatch, swatches[graph.neighbors[edge]]])
            rarity = 2.0 if covered[swatch] == 0 else (1 - covered[swatch] / total) ** 8
            score = rarity * least / _CLEARLY_DIFFERENT + (covered[swatch] == 0)
            if score > best_score:
                best, best_score = swatch, score
        swatches[cluster] = best
        covered[best] += ranking.sizes[place]
