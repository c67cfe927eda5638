"""The similarity (affinity) graph: its nodes, edges, connected components and Laplacian."""

import math
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.errors import WorkbenchError
from workbench.core.jit import kernel
from workbench.core.step import Lines
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.neighbors import Pairs, nearest_neighbors, pairs_within
from workbench.spatial.points import Points
from workbench.spatial.union_find import find_root, join

_VALUES_AT_ONCE = 1 << 19
_SAMPLE = 1000
_NEIGHBORS = 10
MAX_EDGES = 5_000_000
MAX_DRAWN = 10_000

_GAUSSIAN_CUTOFF = math.sqrt(2 * 53 * math.log(2))
"""In standard deviations. Beyond this, a weight is too small to change 1 in float64."""
_ENTRIES_PER_PASS = 1 << 19


class Nodes(NamedTuple):
    points: Points
    """They are distinct, and near ones lie together in memory, which avoids cache misses."""
    of_point: Indices
    """The nearest node to each point of the cloud."""


def choose_nodes(points: Points, most: int, work: Work) -> Nodes:
    """Take the distinct points of the cloud, or of a random sample if it has more than `most`.

    Duplicates would be each other's nearest neighbours, and form a component of their own.
    """
    sample = Points(points.values[points.sample_rows(most)], work) if len(points) > most else points
    nearest, rows = _nearest(sample, points.values, work), sample.tree(work).rows
    # Among duplicates the search always finds the same one, so the others are never found.
    is_found = np.zeros(len(sample), np.bool_)
    is_found[nearest] = True
    rows = rows[is_found[rows]]
    node_of_row = np.empty(len(sample), np.int32)
    node_of_row[rows] = np.arange(len(rows))
    return Nodes(Points(sample.values[rows], work), node_of_row[nearest])


def neighborhood_radius(nodes: Points, fraction: float, work: Work) -> float:
    """The radius within which this fraction of the nodes have ten nodes, including themselves."""
    sample = nodes.values[nodes.sample_rows(_SAMPLE)]
    squares = nearest_neighbors(nodes.tree(work), sample, _NEIGHBORS, work).squared_distances
    radius = float(np.quantile(squares[:, -1], fraction, method="lower")) ** 0.5
    return float(np.clip(rounded(radius) or 1.0, 1e-100, 1e100))


def _nearest(among: Points, queries: Floats, work: Work) -> Indices:
    tree, size = among.tree(work), _VALUES_AT_ONCE // queries.shape[1]
    parts = (queries[start : start + size] for start in range(0, len(queries), size))
    return np.concatenate([nearest_neighbors(tree, part, 1, work).rows[:, 0] for part in parts])


class Graph(NamedTuple):
    """A symmetric sparse (CSR) matrix. Node i's edges lie from `starts[i]` to `starts[i + 1]`."""

    starts: Indices
    targets: Indices
    weights: Floats


def neighbor_graph(nodes: Points, neighbors: int, mutual: bool, work: Work) -> Graph:
    """The k-NN graph, with each node among its own k.

    Unless `mutual`, a one-way edge weighs 0.5.
    """
    from scipy import sparse

    count, others = len(nodes), min(neighbors, len(nodes)) - 1
    if count * others > MAX_EDGES:
        raise _too_many_edges(f"lower neighbors to {MAX_EDGES // count + 1:,}")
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
    starts, targets, values = _pairs(nodes, _GAUSSIAN_CUTOFF * sigma, work)
    values /= -2 * sigma**2
    return Graph(starts, targets, np.exp(values, out=values))


def nodes_per_pass(graph: Graph) -> int:
    """The chunk size for kernels that spend a few nanoseconds on each edge."""
    return 1 + _ENTRIES_PER_PASS * len(graph.starts) // (len(graph.targets) + 1)


def connected_components(graph: Graph, work: Work) -> Labels:
    """Label each node with its connected component, numbered from the largest down."""
    parent = np.arange(len(graph.starts) - 1, dtype=np.int32)
    work.spread(_join_ends, len(parent), nodes_per_pass(graph), graph, parent)
    roots = _roots(parent)
    rank = np.empty(len(roots), np.int32)
    rank[np.argsort(-np.bincount(roots, minlength=len(roots)), kind="stable")] = np.arange(
        len(rank)
    )
    return rank[roots]


def merge_surplus(nodes: Points, components: Labels, k: int, work: Work) -> Labels:
    """Keep the first `k` components, and merge each other one into the closest of those."""
    is_kept = components < k
    kept = Points(nodes.values[is_kept], work)
    nearest = nearest_neighbors(kept.tree(work), nodes.values[~is_kept], 1, work)
    by_distance = np.argsort(nearest.squared_distances[:, 0], kind="stable")
    _, closest = np.unique(components[~is_kept][by_distance], return_index=True)
    hosts = components[is_kept][nearest.rows[by_distance[closest], 0]]
    return np.concatenate([np.arange(k, dtype=np.int32), hosts])[components]


def edge_lines(nodes: Points, graph: Graph, ids: Labels) -> Lines:
    """Draw all edges, or a random sample of them, coloured by the `ids` of their nodes."""
    entries = np.arange(min(len(graph.targets), 2 * MAX_DRAWN))
    if len(entries) < len(graph.targets):
        entries = np.unique(
            np.random.default_rng(0).integers(len(graph.targets), size=len(entries))
        )
    ends = np.column_stack(
        [graph.starts.searchsorted(entries, "right") - 1, graph.targets[entries]]
    )
    ends = ends[ends[:, 0] < ends[:, 1]][:MAX_DRAWN]
    return Lines(nodes.values[ends], ids[ends[:, 0]])


def _pairs(nodes: Points, radius: float, work: Work) -> Pairs:
    pairs = pairs_within(nodes.tree(work), radius, 2 * MAX_EDGES, work)
    if pairs is None:
        raise _too_many_edges("lower the radius")
    return pairs


def _too_many_edges(cure: str) -> WorkbenchError:
    return WorkbenchError(
        f"the graph would have more than {MAX_EDGES:,} edges; {cure}, or use fewer landmarks"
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


class Laplacian(NamedTuple):
    """M^-1/2 (D - W) M^-1/2, where a node's mass in M is its degree if normalised, or else 1."""

    graph: Graph
    """Its weights are the entries off the diagonal, without their minus sign."""
    diagonal: Floats
    root_masses: Floats
    components: Labels
    null_vector: Floats
    """Within each component this is a unit eigenvector. Together they span the null space."""
    bound: float
    """An upper bound on the eigenvalues."""


class Eigenpairs(NamedTuple):
    """The lowest eigenpairs outside the null space, in ascending order."""

    values: Floats
    vectors: Floats
    """One eigenvector in each row."""
    is_accurate: bool = True


def laplacian_of(graph: Graph, components: Labels, is_normalized: bool, work: Work) -> Laplacian:
    count, chunk = len(components), nodes_per_pass(graph)
    scaled = graph._replace(weights=np.empty_like(graph.weights))
    masses, diagonal = np.ones(count), np.empty(count)
    work.spread(_scale, count, chunk, graph, masses, scaled.weights, diagonal)
    if is_normalized:
        masses, diagonal = np.where(diagonal > 0, diagonal, 1.0), np.sign(diagonal)
        work.spread(_scale, count, chunk, graph, masses**-0.5, scaled.weights, np.empty(count))
    null_vector = np.sqrt(masses / np.bincount(components, masses)[components])
    bound = 2 * float(diagonal.max())
    return Laplacian(scaled, diagonal, np.sqrt(masses), components, null_vector, bound)


@kernel
def _scale(
    graph: Graph, factors: Floats, scaled: Floats, degrees: Floats, start: int, stop: int
) -> None:
    """Multiply each weight by the factors of both its ends, and sum the weights at each node."""
    for node in span(start, stop):
        degree = 0.0
        for entry in span(graph.starts[node], graph.starts[node + 1]):
            degree += graph.weights[entry]
            scaled[entry] = graph.weights[entry] * (factors[node] * factors[graph.targets[entry]])
        degrees[node] = degree
