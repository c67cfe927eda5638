"""A graph's Laplacian, in the symmetric form that the solvers need."""

from typing import NamedTuple

import numpy as np

from workbench.clustering.spectra.graph import Graph, nodes_per_pass
from workbench.core.arrays import Floats, Labels
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span


class Laplacian(NamedTuple):
    """M^-1/2 (D - W) M^-1/2, where a node's mass in M is its degree if normalised, or else 1."""

    graph: Graph
    """Its weights are the entries off the diagonal, without their minus sign."""
    diagonal: Floats
    root_masses: Floats
    pieces: Labels
    flat_vector: Floats
    """Its part on any one piece is a unit eigenvector with eigenvalue 0. There are no others."""
    ceiling: float
    """No eigenvalue is greater."""


class Eigenpairs(NamedTuple):
    """The lowest that do not belong to a piece, ascending."""

    values: Floats
    vectors: Floats
    """One per row."""
    is_accurate: bool = True


def laplacian_of(graph: Graph, pieces: Labels, is_normalized: bool, work: Work) -> Laplacian:
    count, chunk = len(pieces), nodes_per_pass(graph)
    scaled = graph._replace(weights=np.empty_like(graph.weights))
    masses, diagonal = np.ones(count), np.empty(count)
    work.spread(_scale, count, chunk, graph, masses, scaled.weights, diagonal)
    if is_normalized:
        masses, diagonal = np.where(diagonal > 0, diagonal, 1.0), np.sign(diagonal)
        work.spread(_scale, count, chunk, graph, masses**-0.5, scaled.weights, np.empty(count))
    flat_vector = np.sqrt(masses / np.bincount(pieces, masses)[pieces])
    ceiling = 2 * float(diagonal.max())
    return Laplacian(scaled, diagonal, np.sqrt(masses), pieces, flat_vector, ceiling)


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
