"""k-means on the eigenvectors' coordinates.

The kernels of `KMeans` are compiled for each number of columns, which here is k itself, and its
boxes prune nothing in so many dimensions. This plain form serves every k with one small kernel.
"""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Labels
from workbench.core.jit import inline, kernel
from workbench.core.lanes import WIDTH, Lanes, filled, lesser, load, select, store
from workbench.core.work import Work

RESTARTS = 8

_DRAWS_PER_CENTER = 3
_MOST_ITERATIONS = 100
_LEAST_GAIN = 1e-4
_EFFORT_PER_CALL = 1 << 25


class Grouping(NamedTuple):
    centers: Floats
    error: float
    """With each node assigned to the nearest centre."""


class _Assignment(NamedTuple):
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


def _assign(embedding: Floats, centers: Floats, with_sums: bool, work: Work) -> _Assignment:
    count, centers = embedding.shape[1], np.ascontiguousarray(centers)
    sums = np.zeros((len(centers) * with_sums, len(embedding)))
    found = _Assignment(np.empty(count, np.int32), np.empty(count), sums)
    at_once = _EFFORT_PER_CALL // (centers.size + 8 * len(embedding))
    for start in range(0, count, at_once):
        work.check()
        _assign_some(embedding, centers, found, start, min(start + at_once, count))
    return found


@kernel
def _assign_some(
    embedding: Floats, centers: Floats, found: _Assignment, start: int, stop: int
) -> None:
    for node in range(start, stop, WIDTH):
        least, owners = filled(np.inf), filled(0.0)
        for center in range(len(centers)):
            squares = _squared_distances(embedding, node, stop, centers, center)
            least, owners = lesser(squares, least), select(squares < least, center, owners)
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
    total = filled(0.0)
    for axis in range(len(embedding)):
        offsets = load(embedding[axis], start, stop, 0.0) - centers[center, axis]
        total += offsets * offsets
    return total
