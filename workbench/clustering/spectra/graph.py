"""Weighted, undirected graphs over points, and their connected pieces."""

import math
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.errors import WorkbenchError
from workbench.core.jit import kernel
from workbench.core.step import Lines
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.nearest import nearest_neighbors
from workbench.spatial.pairs import Pairs, pairs_within
from workbench.spatial.points import Points
from workbench.spatial.union_find import find_root, join

MOST_EDGES = 5_000_000
MOST_DRAWN = 50_000

_GAUSSIAN_REACH = math.sqrt(2 * 53 * math.log(2))
"""In widths. Any further, a weight vanishes beside 1 in float64."""
_ENTRIES_PER_PASS = 1 << 19


class Graph(NamedTuple):
    """Node i's edges lie from `starts[i]` up to `starts[i + 1]`; each is listed at both ends."""

    starts: Indices
    targets: Indices
    weights: Floats


def neighbor_graph(nodes: Points, neighbors: int, mutual: bool, work: Work) -> Graph:
    """A node counts as its own nearest. Unless `mutual`, a one-sided edge weighs a half."""
    from scipy import sparse

    count, others = len(nodes), min(neighbors, len(nodes)) - 1
    if count * others > MOST_EDGES:
        raise _too_many_edges(f"lower neighbors to {MOST_EDGES // count + 1:,}")
    found = nearest_neighbors(nodes.tree(work), nodes.values, others + 1, work).rows[:, 1:]
    starts = np.arange(count + 1, dtype=np.int32) * others
    work.check()
    chosen = sparse.csr_array((np.ones(found.size, np.int8), found.ravel(), starts), (count, count))
    work.check()
    choosing = chosen.T.tocsr()
    work.check()
    edges = chosen.multiply(choosing) if mutual else chosen + choosing
    work.check()
    weights = edges.data * (1.0 if mutual else 0.5)
    return Graph(edges.indptr.astype(np.int32), edges.indices.astype(np.int32), weights)


def radius_graph(nodes: Points, radius: float, work: Work) -> Graph:
    starts, targets, values = _pairs(nodes, radius, work)
    values.fill(1.0)
    return Graph(starts, targets, values)


def gaussian_graph(nodes: Points, sigma: float, work: Work) -> Graph:
    starts, targets, values = _pairs(nodes, _GAUSSIAN_REACH * sigma, work)
    values /= -2 * sigma**2
    return Graph(starts, targets, np.exp(values, out=values))


def nodes_per_pass(graph: Graph) -> int:
    """The chunk size for kernels that spend a few nanoseconds on each edge."""
    return 1 + _ENTRIES_PER_PASS * len(graph.starts) // (len(graph.targets) + 1)


def find_pieces(graph: Graph, work: Work) -> Labels:
    """Each node's connected component, numbered from the largest down."""
    parent = np.arange(len(graph.starts) - 1, dtype=np.int32)
    work.spread(_join_ends, len(parent), nodes_per_pass(graph), graph, parent)
    roots = _roots(parent)
    rank = np.empty(len(roots), np.int32)
    rank[np.argsort(-np.bincount(roots, minlength=len(roots)), kind="stable")] = np.arange(
        len(rank)
    )
    return rank[roots]


def merge_surplus(nodes: Points, pieces: Labels, k: int, work: Work) -> Labels:
    """Keep the first `k` pieces, and give each other one whole to the closest of those."""
    is_kept = pieces < k
    kept = Points(nodes.values[is_kept], work)
    nearest = nearest_neighbors(kept.tree(work), nodes.values[~is_kept], 1, work)
    by_distance = np.argsort(nearest.squared_distances[:, 0], kind="stable")
    _, closest = np.unique(pieces[~is_kept][by_distance], return_index=True)
    hosts = pieces[is_kept][nearest.rows[by_distance[closest], 0]]
    return np.concatenate([np.arange(k, dtype=np.int32), hosts])[pieces]


def edge_lines(nodes: Points, graph: Graph, ids: Labels) -> Lines:
    """All edges, or about MOST_DRAWN drawn at random, coloured by the `ids` of their nodes."""
    entries = np.arange(min(len(graph.targets), 2 * MOST_DRAWN))
    if len(entries) < len(graph.targets):
        entries = np.unique(
            np.random.default_rng(0).integers(len(graph.targets), size=len(entries))
        )
    ends = np.column_stack(
        [graph.starts.searchsorted(entries, "right") - 1, graph.targets[entries]]
    )
    ends = ends[ends[:, 0] < ends[:, 1]][:MOST_DRAWN]
    return Lines(nodes.values[ends], ids[ends[:, 0]])


def _pairs(nodes: Points, radius: float, work: Work) -> Pairs:
    pairs = pairs_within(nodes.tree(work), radius, 2 * MOST_EDGES, work)
    if pairs is None:
        raise _too_many_edges("lower the radius")
    return pairs


def _too_many_edges(cure: str) -> WorkbenchError:
    return WorkbenchError(
        f"the graph would have more than {MOST_EDGES:,} edges; {cure}, or use fewer landmarks"
    )


@kernel
def _join_ends(graph: Graph, parent: Indices, start: int, stop: int) -> None:
    for node in span(start, stop):
        for entry in span(graph.starts[node], graph.starts[node + 1]):
            if graph.targets[entry] < node:
                join(parent, node, graph.targets[entry])


@kernel
def _roots(parent: Indices) -> Indices:
    roots = np.empty(len(parent), np.int32)
    for node in range(len(parent)):
        roots[node] = find_root(parent, node)
    return roots
