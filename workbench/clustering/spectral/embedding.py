"""The low end of a graph's spectrum, and the coordinates that it gives the nodes.

k-means on the eigenvectors' coordinates.

The kernels of `KMeans` are compiled for each number of columns, which here is k itself, and its
boxes prune nothing in so many dimensions. This plain form serves every k with one small kernel.
"""

from typing import Literal, NamedTuple

import numpy as np

from workbench.clustering.spectral.chebyshev import lowest_by_filtering
from workbench.clustering.spectral.graph import (
    Eigenpairs,
    Graph,
    Laplacian,
    find_pieces,
    laplacian_of,
)
from workbench.clustering.spectral.householder import lowest_by_reduction
from workbench.core.arrays import Floats, Labels
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, Lanes, broadcast, load, minimum, select, store
from workbench.core.work import Work

LaplacianKind = Literal["random-walk", "symmetric", "unnormalized"]

_BATCHES = (10, 24, 48, 96)
"""Eigenpairs come in batches of these sizes, so a result depends on k alone, not on history."""
MOST_VECTORS = _BATCHES[-1]
MOST_DENSE_NODES = 2000

_ALWAYS_DENSE = 500
_DENSE_DEGREE = 30
_GAP_FLOOR = 0.01
RESTARTS = 8

_DRAWS_PER_CENTER = 3
_MOST_ITERATIONS = 100
_LEAST_GAIN = 1e-4
_EFFORT_PER_CALL = 1 << 25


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


class Grouping(NamedTuple):
    centers: Floats
    error: float
    """With each node assigned to the nearest centre."""


class _NearestCentroids(NamedTuple):
    ids: Labels
    squares: Floats
    sums: Floats


def best_run(embedding: Floats, pieces: Labels, seed: int, work: Work) -> list[Grouping]:
    """Each iteration of the restart that ends with the least error."""
    runs = work.spread(_run, RESTARTS, 1, embedding, pieces, seed, work)
    return min(runs, key=lambda run: run[-1].error)


def nearest_ids(embedding: Floats, centers: Floats, work: Work) -> Labels:
    return _assign(embedding, centers, False, work).ids


def _run(
    embedding: Floats, pieces: Labels, seed: int, work: Work, restart: int, _: int
) -> list[Grouping]:
    centers = _start(embedding, pieces, np.random.default_rng([seed, restart]), work)
    run: list[Grouping] = []
    while len(run) < _MOST_ITERATIONS:
        ids, squares, sums = _assign(embedding, centers, True, work)
        run.append(Grouping(centers, float(squares.sum())))
        if len(run) > 1 and run[-1].error >= (1 - _LEAST_GAIN) * run[-2].error:
            break
        counts = np.bincount(ids, minlength=len(centers))
        centers = sums / counts.clip(1)[:, None]
        if counts.min() == 0:
            centers[counts.argmin()] = embedding[:, squares.argmax()]
    return run


def _start(embedding: Floats, pieces: Labels, random: np.random.Generator, work: Work) -> Floats:
    """A node from each piece, whose id it inherits, and then greedy k-means++."""

    def squares_to(nodes: list[int]) -> Floats:
        return _assign(embedding, embedding.T[nodes], False, work).squares

    chosen = [random.choice(np.flatnonzero(pieces == piece)) for piece in range(pieces.max() + 1)]
    squares = squares_to(chosen)
    while len(chosen) < len(embedding):
        running = squares.cumsum()
        drawn = running.searchsorted(random.random(_DRAWS_PER_CENTER) * running[-1])
        trials = [np.minimum(squares, squares_to([node])) for node in drawn]
        best = int(np.argmin([trial.sum() for trial in trials]))
        chosen.append(drawn[best])
        squares = trials[best]
    return embedding.T[chosen]


def _assign(embedding: Floats, centers: Floats, with_sums: bool, work: Work) -> _NearestCentroids:
    count, centers = embedding.shape[1], np.ascontiguousarray(centers)
    sums = np.zeros((len(centers) * with_sums, len(embedding)))
    found = _NearestCentroids(np.empty(count, np.int32), np.empty(count), sums)
    at_once = _EFFORT_PER_CALL // (centers.size + 8 * len(embedding))
    for start in range(0, count, at_once):
        work.check()
        _assign_some(embedding, centers, found, start, min(start + at_once, count))
    return found


@kernel
def _assign_some(
    embedding: Floats, centers: Floats, found: _NearestCentroids, start: int, stop: int
) -> None:
    for node in range(start, stop, WIDTH):
        least, owners = broadcast(np.inf), broadcast(0.0)
        for center in range(len(centers)):
            squares = _squared_distances(embedding, node, stop, centers, center)
            least, owners = minimum(squares, least), select(squares < least, center, owners)
        store(found.squares, node, stop, least)
        for lane in range(min(WIDTH, stop - node)):
            owner = found.ids[node + lane] = int(owners[lane])
            if len(found.sums):
                for axis in range(len(embedding)):
                    found.sums[owner, axis] += embedding[axis, node + lane]


@inline
def _squared_distances(
    embedding: Floats, start: int, stop: int, centers: Floats, center: int
) -> Lanes:
    total = broadcast(0.0)
    for axis in range(len(embedding)):
        offsets = load(embedding[axis], start, stop, 0.0) - centers[center, axis]
        total += offsets * offsets
    return total
