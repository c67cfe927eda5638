"""The lowest eigenpairs of a small Laplacian, by the LAPACK routine behind `scipy.linalg.eigh`.

Its time does not depend on how close the eigenvalues are. `eigh` itself holds the GIL throughout,
which would freeze the window, so the routine is called through scipy's pointer to it instead.
"""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
from threadpoolctl import threadpool_limits

from workbench.clustering.spectral.graph import Eigenpairs, Laplacian
from workbench.core.arrays import Floats
from workbench.core.work import Work

# The limit on BLAS threads holds for the whole process, so two solvers must not overlap.
_ONE_AT_A_TIME = threading.Lock()


def dense_eigenpairs(matrix: Laplacian, count: int, work: Work) -> Eigenpairs:
    """LAPACK cannot be interrupted. On cancellation it finishes in a thread that nobody awaits."""
    pool = ThreadPoolExecutor(1)
    solving = pool.submit(_solve, matrix, count, work)
    pool.shutdown(wait=False)
    while not wait([solving], 0.01).done:
        work.check()
    return solving.result()


def _solve(matrix: Laplacian, count: int, work: Work) -> Eigenpairs:
    from numba.extending import get_cython_function_address

    dsyevr = get_cython_function_address("scipy.linalg.cython_lapack", "dsyevr")
    size, dense = len(matrix.diagonal), _as_dense(matrix)
    values, vectors, info = np.empty(size), np.empty((count, size)), np.zeros(1, np.int32)
    floats, integers = np.empty(128 * size), np.empty(10 * size, np.int32)
    # LAPACK takes a pointer to each argument: JOBZ to IU, ABSTOL to ISUPPZ, and WORK to INFO.
    problem = b"V", b"I", b"U", size, dense, size, 0.0, 0.0, 1, count
    answer = 0.0, 0, values, vectors, size, np.empty(2 * size, np.int32)
    rest = floats, len(floats), integers, len(integers), info
    arrays = [np.asarray(x, np.int32 if type(x) is int else None) for x in problem + answer + rest]
    # With several BLAS threads, the last bits would depend on their number.
    with _ONE_AT_A_TIME, threadpool_limits(1, "blas"):
        work.check()
        ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 21)(dsyevr)(*(x.ctypes.data for x in arrays))
    return Eigenpairs(values[:count], vectors, not info[0])


def _as_dense(matrix: Laplacian) -> Floats:
    """The eigenvalues of the null space are raised above all others, which deflates them."""
    (starts, targets, weights), nodes = matrix.graph, np.arange(len(matrix.diagonal))
    dense = np.outer(2 * matrix.bound * matrix.null_vector, matrix.null_vector)
    dense *= matrix.components[:, None] == matrix.components
    dense[nodes.repeat(np.diff(starts)), targets] -= weights
    dense[nodes, nodes] += matrix.diagonal
    return dense
