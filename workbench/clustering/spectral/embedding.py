"""The spectral embedding: the lowest eigenvectors of the Laplacian, and k-means on them.

The kernels of `KMeans` are compiled for each number of columns, which here is k itself, and its
tree prunes nothing in so many dimensions. So a plain k-means with one small kernel serves every k.
"""

from typing import Literal, NamedTuple

import numpy as np

from workbench.clustering.spectral.chebyshev import sparse_eigenpairs
from workbench.clustering.spectral.dense import dense_eigenpairs
from workbench.clustering.spectral.graph import (
    Eigenpairs,
    Graph,
    Laplacian,
    connected_components,
    laplacian_of,
)
from workbench.core.arrays import Floats, Labels
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, Lanes, broadcast, load, minimum, select, store
from workbench.core.work import Work

LaplacianKind = Literal["random-walk", "symmetric", "unnormalized"]

_BATCHES = (10, 24, 48, 96)
"""Eigenpairs come in batches of these sizes, so a result does not depend on earlier runs."""
MAX_VECTORS = _BATCHES[-1]
MAX_DENSE_NODES = 2000

_ALWAYS_DENSE = 500
_DENSE_DEGREE = 30
_GAP_FLOOR = 0.002
_RANK_POWER = 0.75
RESTARTS = 8

_DRAWS_PER_CENTER = 3
_MAX_ITERATIONS = 100
_MIN_GAIN = 1e-4
_EFFORT_PER_CALL = 1 << 25


class Spectrum:
    """The eigenpairs of a graph. Each connected component gives an eigenvalue 0 without solving."""

    def __init__(self, graph: Graph, kind: LaplacianKind, work: Work) -> None:
        self.graph, self._kind = graph, kind
        self.components = connected_components(graph, work)
        self.component_count = int(self.components.max()) + 1
        self._matrix = laplacian_of(graph, self.components, kind != "unnormalized", work)
        self._batches: dict[int, Eigenpairs] = {}

    def eigenpairs(self, k: int, work: Work) -> Eigenpairs:
        """Solve for enough eigenpairs to make `k` with the null space, if the graph has so many."""
        wanted = next(size for size in _BATCHES if self.component_count + size >= k)
        if wanted not in self._batches:
            count = min(wanted, len(self.components) - self.component_count)
            self._batches[wanted] = _solve(self._matrix, count, work)
        return self._batches[wanted]

    def eigenvalues(self, k: int, work: Work) -> Floats:
        """The zeros and the values of `eigenpairs`, or only zeros if they exceed the largest k."""
        zeros = np.zeros(self.component_count)
        if self.component_count >= MAX_VECTORS:
            return zeros
        return np.append(zeros, self.eigenpairs(min(k, MAX_VECTORS), work).values.clip(0))

    def gaps(self, k: int, work: Work) -> Floats:
        """The gap after each of `eigenvalues(k)`, for the eigengap heuristic. Both ends have none.

        Gaps are measured as ratios, since on a line the differences keep growing. Without clusters
        the ratios shrink as the rank grows, so a later one counts for more. A small offset keeps
        the step up from 0 from always being the widest.
        """
        values = self.eigenvalues(k, work)
        gaps, scale = np.zeros(len(values)), values[: self.component_count + _BATCHES[0]][-1]
        if scale > 0:
            ratios = np.diff(np.log(values[1:] + _GAP_FLOOR * scale))
            gaps[1:-1] = ratios * np.arange(2, len(values)) ** _RANK_POWER
        return gaps

    def embedding(self, k: int, work: Work) -> Floats:
        """The (k, nodes) lowest eigenvectors, scaled as this kind of Laplacian requires."""
        rows = np.zeros((k, len(self.components)))
        rows[self.components, np.arange(len(self.components))] = self._matrix.null_vector
        rows[self.component_count :] = self.eigenpairs(k, work).vectors[: k - self.component_count]
        if self._kind == "symmetric":
            # Ng, Jordan and Weiss (2002) normalise each node to length 1.
            rows /= np.sqrt(np.einsum("ij,ij->j", rows, rows))
        else:
            rows /= self._matrix.root_masses
        return rows

    def indicator_heights(self, groups: Labels) -> Floats:
        """For groups of whole components: the value in `embedding` of each one's null vector."""
        volumes = np.bincount(groups, self._matrix.root_masses**2)
        return np.asarray(volumes ** (0.0 if self._kind == "symmetric" else -0.5), np.float64)


def _solve(matrix: Laplacian, count: int, work: Work) -> Eigenpairs:
    size, weights = len(matrix.diagonal), matrix.graph.weights
    if count == 0:
        return Eigenpairs(np.empty(0), np.empty((0, size)))
    # Many or uneven edges bring the eigenvalues close together, which slows the sparse solver.
    is_hard = len(weights) > _DENSE_DEGREE * size or weights.min() < 1e-6 * weights.max()
    is_dense = size <= (MAX_DENSE_NODES if is_hard else _ALWAYS_DENSE)
    return (dense_eigenpairs if is_dense else sparse_eigenpairs)(matrix, count, work)


class KMeansIteration(NamedTuple):
    centers: Floats
    inertia: float
    """The inertia with each node assigned to the nearest centroid."""
    moved_inertia: float
    """The inertia with the same assignment, once each centroid has moved to its mean."""


class _NearestCentroids(NamedTuple):
    ids: Labels
    squares: Floats
    sums: Floats


def best_run(embedding: Floats, components: Labels, seed: int, work: Work) -> list[KMeansIteration]:
    """Return each iteration of the k-means restart that ends with the lowest inertia."""
    runs = work.spread(_run, RESTARTS, 1, embedding, components, seed, work)
    return min(runs, key=lambda run: run[-1].inertia)


def nearest_ids(embedding: Floats, centers: Floats, work: Work) -> Labels:
    return _assign(embedding, centers, False, work).ids


def _run(
    embedding: Floats, components: Labels, seed: int, work: Work, restart: int, _: int
) -> list[KMeansIteration]:
    centers = _start(embedding, components, np.random.default_rng([seed, restart]), work)
    run: list[KMeansIteration] = []
    while len(run) < _MAX_ITERATIONS:
        ids, squares, sums = _assign(embedding, centers, True, work)
        counts, inertia = np.bincount(ids, minlength=len(centers)), float(squares.sum())
        means = sums / counts.clip(1)[:, None]
        gain = float(counts @ np.square(means - centers).sum(axis=1))
        run.append(KMeansIteration(centers, inertia, max(inertia - gain, 0.0)))
        if len(run) > 1 and run[-1].inertia >= (1 - _MIN_GAIN) * run[-2].inertia:
            break
        centers = means
        if counts.min() == 0:
            centers[counts.argmin()] = embedding[:, squares.argmax()]
    return run


def _start(
    embedding: Floats, components: Labels, random: np.random.Generator, work: Work
) -> Floats:
    """Take one node from each component, whose id it inherits, and go on with greedy k-means++."""

    def squares_to(nodes: list[int]) -> Floats:
        return _assign(embedding, embedding.T[nodes], False, work).squares

    chosen = [
        random.choice(np.flatnonzero(components == component))
        for component in range(components.max() + 1)
    ]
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
    for start, stop in work.in_turn(count, at_once):
        _assign_some(embedding, centers, found, start, stop)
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
