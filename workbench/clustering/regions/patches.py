"""Cuts the surface into small patches that never straddle an edge, and finds their borders."""

from typing import NamedTuple

import numpy as np

from workbench.clustering.regions.bends import points_per_chunk
from workbench.core.arrays import Floats, Indices, Keys
from workbench.core.jit import inline, kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.sorting import stable_order
from workbench.spatial.surface import Surface

_MOST_SPACING_RATIO = 3
_RECENT_BORDERS = 1021


class Borders(NamedTuple):
    """An entry for each pair of regions that some points link."""

    pairs: Keys
    """(2, B): the lower number, and the higher."""
    totals: Floats
    """(2, B): the number of links, and the sum of their bends."""


def find_patches(surface: Surface, bends: Floats, work: Work) -> Indices:
    """Each point's patch: a watershed, in which a point follows its flattest neighbour."""
    parents = np.empty(len(bends), np.int32)
    work.spread(_follow_flattest, len(bends), points_per_chunk(surface), surface, bends, parents)
    return number_trees(parents, work)


def number_trees(parents: Indices, work: Work) -> Indices:
    """The tree of a forest that each node is in, counted in the order of the roots."""
    numbers = (parents == np.arange(len(parents), dtype=np.int32)).cumsum(dtype=np.int32) - 1
    trees = np.empty_like(parents)

    def climb(start: int, stop: int) -> None:
        nodes = parents[start:stop]
        while not np.array_equal(above := parents.take(nodes), nodes):
            # Any ancestor is a valid parent, so other threads may see this or not.
            nodes = parents[start:stop] = above
        trees[start:stop] = numbers.take(nodes)

    work.spread(climb, len(parents), POINTS_PER_PASS)
    return trees


def find_borders(surface: Surface, bends: Floats, patches: Indices, work: Work) -> Borders:
    chunks = work.spread(_tally, len(bends), points_per_chunk(surface), surface, bends, patches)
    pairs, totals = (np.concatenate(parts).T for parts in zip(*chunks, strict=True))
    return pooled(pairs, totals, work)


def pooled(pairs: Keys, totals: Floats, work: Work) -> Borders:
    """Adds up the entries for each pair, either way round, and drops those within a region."""
    work.check()
    lower, higher = np.minimum(*pairs), np.maximum(*pairs)
    between = np.flatnonzero(lower != higher)
    if len(between) == 0:
        return Borders(pairs[:, :0], totals[:, :0])
    work.check()
    keys = (lower * (higher.max() + 1) + higher).take(between)
    order = stable_order([keys.astype(np.float64)], work)
    work.check()
    starts = np.flatnonzero(np.diff(keys.take(order), prepend=-1))
    entries = between.take(order)
    work.check()
    return Borders(
        np.stack([lower.take(entries[starts]), higher.take(entries[starts])]),
        np.add.reduceat(totals.take(entries, axis=1), starts, axis=1),
    )


@inline
def _is_linked(surface: Surface, point: int, neighbor: int) -> bool:
    """A stray point has neighbours too, but its spacing is nothing like theirs."""
    radii = surface.squared_radii
    return bool(radii[point] <= _MOST_SPACING_RATIO**2 * radii[np.uint32(neighbor)])


@kernel
def _follow_flattest(
    surface: Surface, bends: Floats, parents: Indices, start: int, stop: int
) -> None:
    for point in span(start, stop):
        best, least = point, bends[point]
        for neighbor in surface.neighbors[point]:
            bend = bends[np.uint32(neighbor)]
            is_flatter = (bend < least) | (bend == least) & (neighbor < best)
            if is_flatter and _is_linked(surface, point, neighbor):
                best, least = neighbor, bend
        parents[point] = best


@kernel
def _tally(
    surface: Surface, bends: Floats, patches: Indices, start: int, stop: int
) -> tuple[Keys, Floats]:
    """Borders, with some pairs listed more than once. A link bends as its sharper end does."""
    room = 1 + (stop - start) * surface.neighbors.shape[1]
    pairs, totals = np.empty((room, 2), np.int64), np.empty((room, 2))
    recent, count = np.zeros(_RECENT_BORDERS, np.int32), 1
    pairs[0, 0] = -1  # So an unused slot of `recent` matches nothing.
    for point in span(start, stop):
        for neighbor in surface.neighbors[point]:
            own, other = patches[point], patches[np.uint32(neighbor)]
            if own == other or not _is_linked(surface, point, neighbor):
                continue
            lower, higher = min(own, other), max(own, other)
            slot = np.uint32(lower * 37 + higher) % np.uint32(_RECENT_BORDERS)
            entry = recent[slot]
            if pairs[entry, 0] != lower or pairs[entry, 1] != higher:
                entry = recent[slot] = count
                pairs[entry, 0], pairs[entry, 1] = lower, higher
                totals[entry, 0] = totals[entry, 1] = 0.0
                count += 1
            totals[entry, 0] += 1
            totals[entry, 1] += max(bends[point], bends[np.uint32(neighbor)])
    return pairs[1:count].copy(), totals[1:count].copy()
