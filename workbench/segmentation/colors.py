"""The palette, and the choice of colours that tell neighbours apart and last between results.

A *swatch* is a position in the palette.
"""

import threading
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Bytes, Floats, Indices, Keys, Labels, Mask, read_only
from workbench.core.jit import kernel
from workbench.core.labels import GROUND, LEFT_OUT, NOISE
from workbench.core.pointwise import compressed, in_slices
from workbench.core.work import Work
from workbench.segmentation.ranking import Ranking, rank_clusters
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.ordering import sort_in_place
from workbench.spatial.points import Points

# The largest clusters take the first ones, so those differ most and are the calmest.
_CLUSTERS = """
    4c9be8 f58a3c 4cc26b e8506a a77bf0 f2d13d 33c9d0 f07ac4 a8d84a b5763f
    5f6cf0 1f9e89 c644c9 ffb199 9fd0ff 9a9a28 8ff0bf d9b8ff c93a2a ffe9a0
"""
_OTHERS = {LEFT_OUT: "3a3d44", GROUND: "6b6152", NOISE: "808080"}
_PALE_LEVELS = 16
_PALEST = 0.8


def parse_colors(text: str) -> Bytes:
    return np.frombuffer(bytes.fromhex(text), np.uint8).reshape(-1, 3)


CLUSTER_COLORS = parse_colors(_CLUSTERS)
COLORS = np.vstack([CLUSTER_COLORS, parse_colors(" ".join(_OTHERS[n] for n in sorted(_OTHERS)))])
"""The colours, indexed by swatch. A negative label is its own swatch, counted from the end."""

_whiteness = np.linspace(0, _PALEST, _PALE_LEVELS)[:, None]
_SHADES = np.full((len(COLORS), _PALE_LEVELS, 4), 255, np.uint8)
_SHADES[..., :3] = np.round(COLORS[:, None] * (1 - _whiteness) + 255 * _whiteness)


def nearest_swatches(colors: Bytes) -> Indices:
    """Return the swatch that is closest to each of the (N, 3) colours."""
    squares = [((colors - each.astype(np.int32)) ** 2).sum(axis=1) for each in CLUSTER_COLORS]
    return np.asarray(np.argmin(squares, axis=0), np.int32)


def rgba(
    swatches: AnyArray, ids: Labels, highlight: AnyArray | None = None, work: Work | None = None
) -> Bytes:
    """Return (N, 4) colours for the ids, given each id's swatch. Highlighted points are paler."""
    shades = _SHADES.view(np.uint32).ravel()
    darkest = np.append(swatches, sorted(_OTHERS)).astype(np.int32) * _PALE_LEVELS
    plain = shades.take(darkest)

    def packed(some: slice) -> AnyArray:
        if highlight is None:
            return plain.take(ids[some])
        levels = (highlight[some] * np.float32(_PALE_LEVELS - 1) + 0.5).astype(np.uint8)
        return shades.take(darkest.take(ids[some]) + levels)

    return in_slices(len(ids), packed, work or Work()).view(np.uint8).reshape(-1, 4)


def mean_colors(colors: Bytes, ids: Labels, id_count: int) -> Bytes:
    """Return, for each id, the mean of its points' (N, 3) colours."""
    sums = _color_sums(read_only(np.ascontiguousarray(colors)), read_only(ids), id_count)
    return np.asarray(np.round(sums[:, :3] / np.maximum(sums[:, 3:], 1)), np.uint8)


def in_mean_colors(colors: Bytes, ids: Labels, id_count: int) -> Bytes:
    """Return (N, 4) colours: each cluster's mean, and the usual greys outside the clusters."""
    table = np.vstack([mean_colors(colors, ids, id_count), COLORS[len(CLUSTER_COLORS) :]])
    packed = np.pad(table, ((0, 0), (0, 1)), constant_values=255).view(np.uint32)[:, 0]
    return packed[ids].view(np.uint8).reshape(-1, 4)


@kernel
def _color_sums(colors: Bytes, ids: Labels, id_count: int) -> Keys:
    sums = np.zeros((id_count, 4), np.int64)
    for row, cluster in enumerate(ids):
        if cluster >= 0:
            for channel in range(3):
                sums[cluster, channel] += colors[row, channel]
            sums[cluster, 3] += 1
    return sums


NO_SWATCH = -1
_ROWS_COMPARED = 500_000
_CLEARLY_DIFFERENT = 170.0
# Weighted roughly as the eye weighs red, green and blue.
_CONTRAST = np.minimum(
    np.sqrt((CLUSTER_COLORS[:, None].astype(float) - CLUSTER_COLORS) ** 2 @ [2.0, 4.0, 2.0]),
    _CLEARLY_DIFFERENT,
)


_MOST_SAMPLED = 20_000
_NEIGHBORS = 10
_CLUSTERS_PER_PASS = 1 << 14


class Adjacency(NamedTuple):
    """The neighbours of id i are `neighbors[first[i]:first[i + 1]]`."""

    first: Keys
    neighbors: Keys


class Coloring:
    """The colours of one run. An id takes its colour when first shown, and keeps it.

    A cluster that mostly overlaps one of the `earlier` result inherits that one's colour.
    """

    def __init__(
        self,
        positions: Floats,
        earlier: tuple[Labels, Indices] | None = None,
        known: Indices | None = None,
    ) -> None:
        """`earlier` has that result's ids and swatches. `known` has the swatches chosen so far."""
        self._positions, self._earlier = positions, earlier
        self._swatches = np.empty(0, np.int32) if known is None else known
        self._lock = threading.Lock()

    def of_step(self, ids: Labels, work: Work) -> Indices:
        ranking = rank_clusters(ids)
        with self._lock:
            swatches = self._known(ranking.ids.max(initial=-1) + 1)
            if (swatches[ranking.ids] == NO_SWATCH).any():
                self._choose(ids, ranking, swatches, False, work)
            self._swatches = swatches
            return swatches

    def spare(self, id_count: int) -> Indices:
        """Return swatches for `id_count` ids, including ids that have a centre but no points."""
        with self._lock:
            waiting = np.flatnonzero((swatches := self._known(id_count))[:id_count] == NO_SWATCH)
            if len(waiting) == 0:
                return swatches
            uses = np.bincount(swatches[swatches != NO_SWATCH], minlength=len(CLUSTER_COLORS))
            swatches[waiting] = np.resize(uses.argsort(kind="stable"), len(waiting))
            self._swatches = swatches
            return swatches

    def of_result(self, ids: Labels, ranking: Ranking, work: Work) -> Indices:
        """Choose as `of_step` does, and recolour the smaller of two neighbours of one colour."""
        with self._lock:
            swatches = self._known(ranking.ids.max(initial=-1) + 1)
            if len(ranking.ids):
                self._choose(ids, ranking, swatches, True, work)
            self._swatches, self._earlier = swatches, None
            return swatches

    def _known(self, id_count: int) -> Indices:
        missing = max(0, id_count - len(self._swatches))
        return np.pad(self._swatches, (0, missing), constant_values=NO_SWATCH)

    def _choose(
        self, ids: Labels, ranking: Ranking, swatches: Indices, recolor_clashes: bool, work: Work
    ) -> None:
        if self._earlier is not None:
            earlier_ids, earlier_swatches = self._earlier
            stride = 1 + len(ids) // _ROWS_COMPARED
            new, old, _ = best_matches(ids[::stride], earlier_ids[::stride])
            unset = swatches[new] == NO_SWATCH
            swatches[new[unset]] = earlier_swatches[old[unset]]
        is_wanted = (swatches == NO_SWATCH) | recolor_clashes
        graph = _adjacency(self._positions, ids, ranking, is_wanted, work)
        work.check()
        if recolor_clashes:
            _unset_clashes(ranking, graph, swatches)
            work.check()
        chosen = swatches[ranking.ids]
        is_set = chosen != NO_SWATCH
        covered = np.zeros(len(_CONTRAST))
        np.add.at(covered, chosen[is_set], ranking.sizes[is_set].astype(np.float64))
        for part in work.in_turn(len(ranking.ids), _CLUSTERS_PER_PASS):
            _fill_in(ranking, graph, _CONTRAST, covered, swatches, *part)


def best_matches(ids: Labels, earlier_ids: Labels) -> tuple[Indices, Indices, Keys]:
    """Match new and earlier clusters one to one, and count the points that each pair shares."""
    both = (ids >= 0) & (earlier_ids >= 0)
    keys = ids[both].astype(np.int64) << 32 | earlier_ids[both]
    pairs, shared = np.unique(keys, return_counts=True)
    order = np.argsort(-shared, kind="stable")
    for shift in (0, 32):
        _, best = np.unique((pairs[order] >> shift).astype(np.int32), return_index=True)
        order = order[np.sort(best)]
    return (pairs[order] >> 32).astype(np.int32), pairs[order].astype(np.int32), shared[order]


@kernel
def _unset_clashes(ranking: Ranking, graph: Adjacency, swatches: Indices) -> None:
    for cluster in ranking.ids:
        for neighbor in graph.neighbors[graph.first[cluster] : graph.first[cluster + 1]]:
            if swatches[neighbor] == swatches[cluster]:
                swatches[neighbor] = NO_SWATCH


@kernel
def _fill_in(
    ranking: Ranking,
    graph: Adjacency,
    contrast: Floats,
    covered: Floats,
    swatches: Indices,
    start: int,
    stop: int,
) -> None:
    """Largest first: an unused colour if there is one, else one unlike the neighbours'.

    Among equals the colour that covers the fewest points wins, which leaves the largest clusters,
    with their countless neighbours, colours of their own.
    """
    for place in range(start, stop):
        cluster = ranking.ids[place]
        if swatches[cluster] != NO_SWATCH:
            continue
        total = 1.0
        for points in covered:
            total += points
        best, best_score = 0, -np.inf
        for swatch in range(len(contrast)):
            least = _CLEARLY_DIFFERENT
            for edge in range(graph.first[cluster], graph.first[cluster + 1]):
                if swatches[graph.neighbors[edge]] != NO_SWATCH:
                    least = min(least, contrast[swatch, swatches[graph.neighbors[edge]]])
            rarity = 2.0 if covered[swatch] == 0 else (1 - covered[swatch] / total) ** 8
            score = rarity * least / _CLEARLY_DIFFERENT + (covered[swatch] == 0)
            if score > best_score:
                best, best_score = swatch, score
        swatches[cluster] = best
        covered[best] += ranking.sizes[place]


def _adjacency(
    positions: Floats, ids: Labels, ranking: Ranking, is_wanted: Mask, work: Work
) -> Adjacency:
    """Find the clusters that touch from a sample, and nearby ones from one point of each.

    Neighbours are looked for only around the wanted ids, and a correction adds only a few.
    """
    id_count = int(ranking.ids.max()) + 1
    # A border's length grows with the square root of the area, and so does the sample.
    quotas = np.sqrt(ranking.sizes)
    quotas = np.ceil(quotas * min(1.0, _MOST_SAMPLED / quotas.sum()))
    strides = np.zeros(id_count, np.int32)
    strides[ranking.ids] = ranking.sizes // quotas
    work.check()
    sampled = _every_so_often(read_only(ids), strides, int(2 * quotas.sum()))
    one_of_each = np.empty(id_count, np.int32)
    one_of_each[ids[sampled]] = sampled

    pairs = [np.empty(0, np.int64)]
    for rows in (sampled, one_of_each[ranking.ids]):
        sample = Points(np.nan_to_num(positions[rows]).clip(-1e99, 1e99), work)
        tree = sample.tree(work)
        owners = ids[rows].astype(np.int64)
        asked = tree.rows[is_wanted[owners[tree.rows]]]
        if len(asked) == 0:
            continue
        others = owners[nearest_neighbors(tree, sample.values[asked], _NEIGHBORS, work).rows]
        work.check()
        owners = np.broadcast_to(owners[asked, None], others.shape)
        differ = owners != others
        owners, others = owners[differ], others[differ]
        pairs += [owners << 32 | others, others << 32 | owners]
    work.check()
    edges = np.concatenate(pairs)
    work.check()
    sort_in_place(edges, work)
    edges = compressed(edges, np.r_[True, edges[1:] != edges[:-1]][: len(edges)], work)
    return Adjacency(edges.searchsorted(np.arange(id_count + 1) << 32), edges & 0xFFFFFFFF)


@kernel
def _every_so_often(ids: Labels, strides: Indices, capacity: int) -> Indices:
    """The rows of every `strides[id]`th point of each cluster."""
    rows, count = np.empty(capacity, np.int32), 0
    passed = np.zeros(len(strides), np.int32)
    for row, cluster in enumerate(ids):
        if cluster >= 0:
            passed[cluster] += 1
            if passed[cluster] == strides[cluster]:
                passed[cluster], rows[count] = 0, row
                count += 1
    return rows[:count]
