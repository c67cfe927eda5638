"""The lowest eigenpairs of a sparse Laplacian, by Chebyshev-filtered subspace iteration.

A polynomial of the matrix damps all but the low end of its spectrum in a block of vectors, from
which Rayleigh-Ritz then extracts the best approximations. docs/algorithms.md compares it with
scipy's solvers. It needs no factorisation, and can be cancelled at any time.

A block is (panels, nodes * WIDTH): each panel interleaves eight vectors, and is one thread's task.
"""

import math

import numpy as np

from workbench.clustering.spectral.graph import Eigenpairs, Graph, Laplacian, nodes_per_pass
from workbench.core.arrays import Floats
from workbench.core.jit import inline, kernel
from workbench.core.simd import WIDTH, Lanes, broadcast, load, store
from workbench.core.work import Work

_TOLERANCE = 1e-7
"""The limit for residuals, as a fraction of the largest possible eigenvalue."""
_MAX_GROWTH = 1e6
"""The limit for one round. With much more, rounding would leave only the lowest vector."""
_MAX_PRODUCTS = 40_000
_MAX_ROUNDS = 500
_ENTRIES_PER_CALL = 1 << 23
_ENTRIES_AT_ONCE = 4


def sparse_eigenpairs(matrix: Laplacian, count: int, work: Work) -> Eigenpairs:
    """The number of nodes must exceed that of components by several times `count`."""
    matrix = matrix._replace(graph=_padded(matrix.graph, work))
    # The spare vectors open a gap between the wanted eigenvalues and the damped ones.
    panels = -(-count * 4 // (3 * WIDTH))
    block, spare, images = _aligned(3, panels, len(matrix.diagonal) * WIDTH)
    work.spread(_fill_at_random, panels, 1, block)
    cut, degree, products = matrix.bound / 4, 8, 0
    for _ in range(_MAX_ROUNDS):
        work.spread(_filter, panels, 1, matrix, block, images, cut, degree, work)
        values, rotation = _rayleigh_ritz(block, images, work)
        squares = work.spread(_rotate, panels, 1, block, images, rotation, values, spare)
        block, spare, products = spare, block, products + degree
        excess = math.sqrt(np.concatenate(squares)[:count].max()) / (_TOLERANCE * matrix.bound)
        if excess <= 1 or products >= _MAX_PRODUCTS:
            break
        work.report(max(work.progress, 0.9 + 0.7 * math.log(excess) / math.log(_TOLERANCE)))
        last_wanted = max(values[count - 1], _TOLERANCE * matrix.bound)
        cut = min(max(values[-1], 1.02 * last_wanted), 0.9 * matrix.bound)
        degree = min(
            _degree_to_grow(min(last_wanted, 0.99 * cut), 4 * excess, cut, matrix.bound),
            _degree_to_grow(0.0, _MAX_GROWTH, cut, matrix.bound),
        )
    vectors = np.array([block[i // WIDTH, i % WIDTH :: WIDTH] for i in range(count)])
    return Eigenpairs(values[:count], vectors, excess <= 1)


def _padded(graph: Graph, work: Work) -> Graph:
    """Pad each node to a multiple of four edges with zero-weight loops, which halves the time."""
    starts = np.zeros_like(graph.starts)
    starts[1:] = _ENTRIES_AT_ONCE * np.cumsum(-(-np.diff(graph.starts) // _ENTRIES_AT_ONCE))
    padded = Graph(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1]))
    work.spread(_copy_edges, len(starts) - 1, nodes_per_pass(graph), graph, padded)
    return padded


def _aligned(*shape: int) -> Floats:
    """Allocate an array in which each SIMD vector lies within one cache line."""
    memory = np.empty(math.prod(shape) + WIDTH)
    skipped = -memory.ctypes.data // memory.itemsize % WIDTH
    return memory[skipped : skipped - WIDTH].reshape(shape)


def _fill_at_random(block: Floats, panel: int, _: int) -> None:
    np.random.default_rng(panel).random(out=block[panel])
    block[panel] -= 0.5


def _degree_to_grow(eigenvalue: float, factor: float, cut: float, bound: float) -> int:
    return math.ceil(math.acosh(factor) / math.acosh(1 + 2 * (cut - eigenvalue) / (bound - cut)))


def _filter(
    matrix: Laplacian,
    block: Floats,
    images: Floats,
    cut: float,
    degree: int,
    work: Work,
    panel: int,
    _: int,
) -> None:
    """Apply the Chebyshev polynomial that is within ±1 above `cut`, and multiply by the matrix."""
    middle, half_width = (matrix.bound + cut) / 2, (matrix.bound - cut) / 2
    vectors, image = block[panel], images[panel]
    image[:] = 0
    _recur(matrix, vectors, image, middle, 1 / half_width, 1)
    # Rounding the degree up to an even one leaves the result in the block.
    remaining = degree - 1 + degree % 2
    at_once = 2 + 2 * (_ENTRIES_PER_CALL // (2 * len(matrix.graph.targets)))
    for start, stop in work.in_turn(remaining, at_once):
        _recur(matrix, image, vectors, middle, 2 / half_width, stop - start)
    _deflate(matrix, vectors)
    image[:] = 0
    _recur(matrix, vectors, image, 0.0, 1.0, 1)


def _rayleigh_ritz(block: Floats, images: Floats, work: Work) -> tuple[Floats, Floats]:
    """The eigenvalues within the block's span, and the (panels, vectors * WIDTH) mixing weights."""
    overlaps, energies = np.concatenate(work.spread(_project, len(block), 1, block, images), axis=2)
    scales = np.diagonal(overlaps) ** -0.5
    sizes, directions = np.linalg.eigh(overlaps * scales * scales[:, None])
    basis = scales[:, None] * directions / np.sqrt(np.maximum(sizes, 1e-15))
    work.check()
    values, turn = np.linalg.eigh(basis.T @ energies @ basis)
    by_panel = (basis @ turn).reshape(len(values), len(block), WIDTH).swapaxes(0, 1)
    return values, by_panel.reshape(len(block), -1)


@inline
def _row(panel: Floats, node: int) -> Lanes:
    return load(panel, node * WIDTH, (node + 1) * WIDTH, 0.0)


@inline
def _set_row(panel: Floats, node: int, values: Lanes) -> None:
    store(panel, node * WIDTH, (node + 1) * WIDTH, values)


@kernel
def _recur(
    matrix: Laplacian, latest: Floats, previous: Floats, shift: float, scale: float, times: int
) -> None:
    """`previous = scale * (matrix - shift) @ latest - previous`, with roles swapped each time."""
    starts = matrix.graph.starts
    for _ in range(times):
        for node in range(len(matrix.diagonal)):
            total, entry = broadcast(0.0), starts[node]
            while entry < starts[node + 1]:
                first = _term(matrix, latest, entry) + _term(matrix, latest, entry + 1)
                second = _term(matrix, latest, entry + 2) + _term(matrix, latest, entry + 3)
                total, entry = total + (first + second), entry + _ENTRIES_AT_ONCE
            product = _row(latest, node) * (matrix.diagonal[node] - shift) - total
            _set_row(previous, node, product * scale - _row(previous, node))
        latest, previous = previous, latest


@inline
def _term(matrix: Laplacian, panel: Floats, entry: int) -> Lanes:
    place = np.uint64(entry)  # An unsigned index needs no test for a negative value.
    term: Lanes = _row(panel, matrix.graph.targets[place]) * matrix.graph.weights[place]
    return term


@kernel
def _copy_edges(graph: Graph, padded: Graph, start: int, stop: int) -> None:
    for node in range(start, stop):
        entry = graph.starts[node]
        for place in range(padded.starts[node], padded.starts[node + 1]):
            is_real = entry < graph.starts[node + 1]
            padded.targets[place] = graph.targets[entry] if is_real else node
            padded.weights[place] = graph.weights[entry] if is_real else 0.0
            entry += 1


@kernel
def _deflate(matrix: Laplacian, panel: Floats) -> None:
    """Deflate the vectors: make them orthogonal to the null space."""
    along = np.zeros((matrix.components.max() + 1) * WIDTH)
    for node, component in enumerate(matrix.components):
        _set_row(
            along, component, _row(along, component) + _row(panel, node) * matrix.null_vector[node]
        )
    for node, component in enumerate(matrix.components):
        _set_row(panel, node, _row(panel, node) - _row(along, component) * matrix.null_vector[node])


@kernel
def _project(block: Floats, images: Floats, panel: int, _: int) -> Floats:
    """(2, vectors, WIDTH): each vector's dot products with this panel, and with its image."""
    sums = np.zeros((2, len(block) * WIDTH * WIDTH))
    plain, imaged, own, own_image = sums[0], sums[1], block[panel], images[panel]
    for other in range(len(block)):
        for node in range(block.shape[1] // WIDTH):
            vectors, their_images = _row(own, node), _row(own_image, node)
            for lane in range(WIDTH):
                i, value = other * WIDTH + lane, block[other, node * WIDTH + lane]
                _set_row(plain, i, _row(plain, i) + vectors * value)
                _set_row(imaged, i, _row(imaged, i) + their_images * value)
    return sums.reshape(2, -1, WIDTH)


@kernel
def _rotate(
    block: Floats, images: Floats, rotation: Floats, values: Floats, out: Floats, panel: int, _: int
) -> Floats:
    """Mix the block into one panel of `out`, and return the squared norms of its residuals."""
    mixing, mixed, squares = rotation[panel], out[panel], broadcast(0.0)
    for node in range(block.shape[1] // WIDTH):
        vectors = their_images = broadcast(0.0)
        for other in range(len(block)):
            for lane in range(WIDTH):
                weights = _row(mixing, other * WIDTH + lane)
                vectors += weights * block[other, node * WIDTH + lane]
                their_images += weights * images[other, node * WIDTH + lane]
        residuals = their_images - vectors * _row(values, panel)
        squares += residuals * residuals
        _set_row(mixed, node, vectors)
    norms = np.empty(WIDTH)
    _set_row(norms, 0, squares)
    return norms
