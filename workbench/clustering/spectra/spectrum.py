"""The low end of a graph's spectrum, and the coordinates that it gives the nodes."""

from typing import Literal

import numpy as np

from workbench.clustering.spectra.chebyshev import lowest_by_filtering
from workbench.clustering.spectra.graph import Graph, find_pieces
from workbench.clustering.spectra.householder import lowest_by_reduction
from workbench.clustering.spectra.laplacian import Eigenpairs, Laplacian, laplacian_of
from workbench.core.arrays import Floats
from workbench.core.work import Work

LaplacianKind = Literal["random-walk", "symmetric", "unnormalized"]

_BATCHES = (10, 24, 48, 96)
"""Eigenpairs come in batches of these sizes, so a result depends on k alone, not on history."""
MOST_VECTORS = _BATCHES[-1]
MOST_DENSE_NODES = 2000

_ALWAYS_DENSE = 500
_DENSE_DEGREE = 30
_GAP_FLOOR = 0.01


class Spectrum:
    """Each piece of the graph gives an eigenvalue 0, and costs no solving."""

    def __init__(self, graph: Graph, kind: LaplacianKind, work: Work) -> None:
        self.graph, self._kind = graph, kind
        self.pieces = find_pieces(graph, work)
        self.piece_count = int(self.pieces.max()) + 1
        self._matrix = laplacian_of(graph, self.pieces, kind != "unnormalized", work)
        self._batches: dict[int, Eigenpairs] = {}

    def eigenpairs(self, k: int, work: Work) -> Eigenpairs:
        """At least enough to make `k` with those of the pieces, if the graph has so many."""
        wanted = next(size for size in _BATCHES if self.piece_count + size >= k)
        if wanted not in self._batches:
            count = min(wanted, len(self.pieces) - self.piece_count)
            self._batches[wanted] = _solve(self._matrix, count, work)
        return self._batches[wanted]

    def eigenvalues(self, k: int, work: Work) -> Floats:
        """The zeros, and as many more as `eigenpairs` gives, unless no k could make use of them."""
        zeros = np.zeros(self.piece_count)
        if self.piece_count >= MOST_VECTORS:
            return zeros
        return np.append(zeros, self.eigenpairs(min(k, MOST_VECTORS), work).values.clip(0))

    def widest_gap(self, work: Work) -> int:
        """How many eigenvalues lie below it: at least two, where there is a choice.

        Gaps count as ratios, since along a line or a sheet the differences grow for ever. The floor
        keeps the step up from 0 from always winning.
        """
        values = self.eigenvalues(1, work)[:MOST_VECTORS]
        if len(values) < 3 or values[-1] == 0:
            return self.piece_count
        return 2 + int(np.diff(np.log(values[1:] + _GAP_FLOOR * values[-1])).argmax())

    def embedding(self, k: int, work: Work) -> Floats:
        """(k, nodes): the lowest eigenvectors, scaled as this kind of Laplacian has it."""
        rows = np.zeros((k, len(self.pieces)))
        rows[self.pieces, np.arange(len(self.pieces))] = self._matrix.flat_vector
        rows[self.piece_count :] = self.eigenpairs(k, work).vectors[: k - self.piece_count]
        if self._kind == "symmetric":  # Ng, Jordan and Weiss (2002) put each node on the sphere.
            rows /= np.sqrt(np.einsum("ij,ij->j", rows, rows))
        else:
            rows /= self._matrix.root_masses
        return rows


def _solve(matrix: Laplacian, count: int, work: Work) -> Eigenpairs:
    size, weights = len(matrix.diagonal), matrix.graph.weights
    if count == 0:
        return Eigenpairs(np.empty(0), np.empty((0, size)))
    # Many or uneven edges crowd the eigenvalues together, which slows filtering down.
    is_hard = len(weights) > _DENSE_DEGREE * size or weights.min() < 1e-6 * weights.max()
    is_dense = size <= (MOST_DENSE_NODES if is_hard else _ALWAYS_DENSE)
    return (lowest_by_reduction if is_dense else lowest_by_filtering)(matrix, count, work)
