"""The ground cells nearest to each cell of a tile."""

from functools import cache

import numpy as np

from workbench.core.arrays import Indices, Keys, Mask
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.prepare.terrain.tiles import EMPTY, Tile
from workbench.spatial.geometry import span

NEIGHBORS = 9
"""A cell and the ring round it, where all are ground."""

_LOOKS_PER_PASS = 1 << 25


def find_nearby_ground(tile: Tile, ground: Mask, reach: int, nearby: Indices, work: Work) -> None:
    """Fill the rows of `nearby` that are the tile's own floors, with floors or else with EMPTY."""
    rows = np.append(np.where(ground, tile.rows, EMPTY), EMPTY).astype(np.int32)
    padded = np.pad(rows.take(tile.grid), reach, constant_values=EMPTY)
    i, j = np.nonzero((tile.grid != EMPTY) & (tile.grid < tile.own_count))
    places, steps = (i + reach) * padded.shape[1] + j + reach, _spiral(reach) @ (padded.shape[1], 1)
    arguments = padded.ravel(), places, tile.rows[tile.grid[i, j]], steps, nearby
    work.spread(_look_around, len(places), _LOOKS_PER_PASS // len(steps), *arguments)


@cache
def _spiral(reach: int) -> Keys:
    """The offsets of the cells within reach, nearest first."""
    offsets = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
    squares = np.vecdot(offsets, offsets)
    nearest_first = squares.argsort(kind="stable")[: np.count_nonzero(squares <= reach**2)]
    return np.asarray(offsets[nearest_first])


@kernel
def _look_around(
    ground: Indices,
    places: Keys,
    floors: Indices,
    steps: Keys,
    nearby: Indices,
    start: int,
    stop: int,
) -> None:
    for own in span(start, stop):
        found, count = nearby[floors[own]], 0
        for step in steps:
            # Always write and only sometimes advance: a branch here would be unpredictable.
            found[count] = other = ground[places[own] + step]
            count += other != EMPTY
            if count == NEIGHBORS:
                break
        for rest in range(count, NEIGHBORS):
            found[rest] = EMPTY
