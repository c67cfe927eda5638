"""What the steps of spectral clustering show: the affinity matrix, eigenvectors and embedding."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.clustering.spectral.embedding import MAX_VECTORS
from workbench.clustering.spectral.graph import Graph, Nodes
from workbench.core.arrays import Bytes, Floats, Labels
from workbench.core.step import Embedding, Matrix
from workbench.core.work import Work

_MATRIX_ROWS = 160
_BLUE_TO_RED = np.array([[40, 100, 220], [235, 235, 235], [220, 50, 40]])


def affinity_matrix(order: str, nodes: Nodes, graph: Graph, ids: Labels, work: Work) -> Matrix:
    """The edge weights, with the nodes sorted by id and otherwise shuffled.

    A sample of a sparse matrix would be nearly empty, so each row of a large one sums several nodes
    with the same id. The square root keeps the few edges between clusters visible.
    """
    count = len(ids)
    shuffled = np.random.default_rng(0).permutation(count)
    ordered, per_row = shuffled[np.argsort(ids[shuffled], kind="stable")], -(-count // _MATRIX_ROWS)
    keys = np.arange(count) // per_row + np.minimum(ids[ordered], MAX_VECTORS)
    _, firsts, rows = np.unique(keys, return_index=True, return_inverse=True)
    size, row_of_node = len(firsts), np.empty(count, np.intp)
    row_of_node[ordered] = rows
    work.check()
    cells = np.repeat(size * row_of_node, np.diff(graph.starts)) + row_of_node.take(graph.targets)
    sums = np.bincount(cells, graph.weights, size * size).reshape(size, size)
    usual_most = np.quantile(sums[sums > 0], 0.9) if sums.any() else 1.0
    point_of_node = np.empty(count, np.int32)
    point_of_node[nodes.of_point] = np.arange(len(nodes.of_point), dtype=np.int32)
    title = f"Affinity matrix, {order}" + (" (several points a row)" if per_row > 1 else "")
    values = np.sqrt(np.minimum(sums / usual_most, 1.0))
    return Matrix(title, values, point_of_node[ordered[firsts]], row_of_node.take(nodes.of_point))


def vector_colors(vector: Floats) -> Bytes:
    """The square root keeps small values visible when a few large ones dominate the vector."""
    strengths = np.sign(vector) * np.sqrt(abs(vector) / abs(vector).max())
    channels = [np.interp(strengths, (-1, 0, 1), channel) for channel in _BLUE_TO_RED.T]
    return np.column_stack(channels).astype(np.uint8)


def drawn_vectors(k: int, component_count: int) -> range:
    """Up to three eigenvectors that tell most. The first of a connected graph tells nothing."""
    stop = min(k, 3 if k <= component_count else component_count + 3)
    return range(max(stop - 3, int(component_count == 1 and k > 2)), stop)


@dataclass(frozen=True)
class EmbeddingView:
    """Two or three of the k coordinates of the embedding."""

    nodes: Nodes
    k: int
    vectors: range
    coordinates: Callable[[], Floats]
    """Gives those eigenvectors, with a row per node."""

    @cached_property
    def _values(self) -> Floats:
        """All steps share this array, which tells the view that the points stay where they are."""
        return _at_least_2d(self.coordinates()).take(self.nodes.of_point, axis=0)

    def with_centers(self, centers: Floats | None, _: Work) -> Embedding:
        title, axes = "Spectral embedding", [f"eigenvector {each + 1}" for each in self.vectors]
        if len(axes) < self.k:
            title += f" ({len(axes)} of its {self.k:,} coordinates)"
        centers = None if centers is None else _at_least_2d(centers)
        return Embedding(title, (*axes, "")[: self._values.shape[1]], self._values, centers)


def _at_least_2d(values: Floats) -> Floats:
    return np.pad(values, ((0, 0), (0, max(0, 2 - values.shape[1]))))
