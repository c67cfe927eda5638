"""The lowest eigenpairs of a small Laplacian, by reducing it to a tridiagonal matrix.

Its time does not depend on how closely the eigenvalues lie. LAPACK takes the same route, but in one
call that cannot be cancelled, and whose last bits depend on the number of threads.
"""

import math

import numpy as np

from workbench.clustering.spectral.graph import Eigenpairs, Laplacian
from workbench.core.arrays import Floats
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, broadcast, lane_sum, load, store
from workbench.core.work import Work

_COLUMNS_PER_CALL = 8


def lowest_by_reduction(matrix: Laplacian, count: int, work: Work) -> Eigenpairs:
    from scipy.linalg import eigh_tridiagonal

    size = len(matrix.diagonal)
    dense, beside = _written_out(matrix), np.zeros(size)
    for stop in range(size, 1, -_COLUMNS_PER_CALL):
        work.report(max(work.progress, 0.9 - 0.7 * (stop / size) ** 3))
        _reduce(dense, beside, max(stop - _COLUMNS_PER_CALL, 1), stop)
    values, columns = eigh_tridiagonal(
        dense.diagonal(), beside[1:], select="i", select_range=(0, count - 1)
    )
    vectors = np.ascontiguousarray(columns.T)
    work.spread(_reflect_back, count, 2, dense, vectors)
    return Eigenpairs(values * matrix.ceiling, vectors)


@kernel
def _written_out(matrix: Laplacian) -> Floats:
    """The lower triangle over the ceiling, with the pieces' eigenvalues raised out of the way."""
    starts, targets, weights = matrix.graph
    dense = np.zeros((len(matrix.diagonal), len(matrix.diagonal)))
    for node, piece in enumerate(matrix.pieces):
        for other in range(node + 1):
            if matrix.pieces[other] == piece:
                dense[node, other] = 2 * matrix.flat_vector[node] * matrix.flat_vector[other]
        dense[node, node] += matrix.diagonal[node] / matrix.ceiling
        for entry in range(starts[node], starts[node + 1]):
            if targets[entry] < node:
                dense[node, targets[entry]] -= weights[entry] / matrix.ceiling
    return dense


@kernel
def _reduce(dense: Floats, beside: Floats, start: int, stop: int) -> None:
    """Clear these rows, last first. Each keeps the v of its reflection, which is I - v v^T."""
    pull = np.empty(stop)
    for last in range(stop - 1, start - 1, -1):
        normal = dense[last]
        length = math.sqrt(_dot(normal, normal, last))
        beside[last] = -math.copysign(length, normal[last - 1])
        normal[last - 1] -= beside[last]
        # What is this small has lost digits in being squared, and is as good as cleared.
        scale = 1 / math.sqrt(length * abs(normal[last - 1])) if length > 1e-100 else 0.0
        for i in range(last):
            normal[i] *= scale
        _multiply(dense, normal, pull, last)
        _add_multiple(pull, normal, -_dot(normal, pull, last) / 2, last)
        _subtract_both_ways(dense, normal, pull, last)


@kernel
def _reflect_back(dense: Floats, vectors: Floats, start: int, stop: int) -> None:
    for last in range(1, len(dense)):
        normal = dense[last]
        for row in range(start, stop):
            _add_multiple(vectors[row], normal, -_dot(normal, vectors[row], last), last)


@inline
def _dot(first: Floats, second: Floats, length: int) -> float:
    total = broadcast(0.0)
    for i in range(0, length, WIDTH):
        total += load(first, i, length, 0.0) * load(second, i, length, 0.0)
    return lane_sum(total)


@inline
def _add_multiple(target: Floats, source: Floats, factor: float, length: int) -> None:
    for i in range(0, length, WIDTH):
        store(
            target, i, length, load(target, i, length, 0.0) + load(source, i, length, 0.0) * factor
        )


@inline
def _multiply(dense: Floats, vector: Floats, product: Floats, size: int) -> None:
    """Each entry of the lower triangle stands for its mirror image too."""
    for row in range(size):
        total, factor = broadcast(0.0), vector[row]
        for i in range(0, row, WIDTH):
            entries = load(dense[row], i, row, 0.0)
            total += entries * load(vector, i, row, 0.0)
            store(product, i, row, load(product, i, row, 0.0) + entries * factor)
        product[row] = lane_sum(total) + dense[row, row] * factor


@inline
def _subtract_both_ways(dense: Floats, first: Floats, second: Floats, size: int) -> None:
    for row in range(size - 1, -1, -1):
        stop, of_first, of_second = row + 1, first[row], second[row]
        for i in range(0, stop, WIDTH):
            change = load(first, i, stop, 0.0) * of_second + load(second, i, stop, 0.0) * of_first
            store(dense[row], i, stop, load(dense[row], i, stop, 0.0) - change)
