"""How sharply the surface bends at each point, in degrees.

Cuts the surface into small patches that never straddle an edge, and finds their borders.

Merges regions across their flattest borders, round after round.

A border is judged by its mean bend, so one smooth spot does not leak one object into the next.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys
from workbench.core.jit import inline, kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.normals import TangentPlanes
from workbench.spatial.ordering import POINTS_PER_PASS, stable_order

_LINKS_PER_CHUNK = 1 << 18
_MOST_SPACING_RATIO = 3
_RECENT_BORDERS = 1021
_CREASE = 45.0
"""The bend that is measured along a right-angled crease, roughly."""
_LINKS_PER_SPACING = 0.24
"""Times k to the power 1.5: the links that cross one spacing of border on an even surface."""


def points_per_chunk(surface: TangentPlanes) -> int:
    return int(_LINKS_PER_CHUNK // surface.neighbors.shape[1])


def measure_bends(surface: TangentPlanes, concave_only: bool, work: Work) -> Floats:
    """The root mean square angle by which the surface turns from a point to its neighbours.

    For `concave_only` the normals must face outwards.
    """
    bends = np.empty(len(surface.normals))
    work.spread(_measure, len(bends), points_per_chunk(surface), surface, concave_only, bends)
    return bends


@kernel
def _measure(
    surface: TangentPlanes, concave_only: bool, bends: Floats, start: int, stop: int
) -> None:
    normals, centers = surface.normals, surface.centers
    for point in span(start, stop):
        total = weight = 0.0
        for neighbor in surface.neighbors[point]:
            other = np.uint32(neighbor)
            rise = other_rise = square = 0.0
            for axis in range(3):
                offset = centers[other, axis] - centers[point, axis]
                rise += normals[point, axis] * offset
                other_rise -= normals[other, axis] * offset
                square += offset * offset
            # On a convex surface neither point rises above the other's tangent plane; at a crease
            # or a step one does. A chord rises by half of the angle through which its arc turns.
            fall = 0.0 if concave_only else -min(rise, other_rise)
            total += (2 * max(rise, other_rise, fall)) ** 2
            weight += square
        bends[point] = math.degrees(math.sqrt(total / weight)) if weight > 0 else 0.0


class Borders(NamedTuple):
    """An entry for each pair of regions that some points link."""

    pairs: Keys
    """(2, B): the lower number, and the higher."""
    totals: Floats
    """(2, B): the number of links, and the sum of their bends."""


def find_patches(surface: TangentPlanes, bends: Floats, work: Work) -> Indices:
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


def find_borders(surface: TangentPlanes, bends: Floats, patches: Indices, work: Work) -> Borders:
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
def _is_linked(surface: TangentPlanes, point: int, neighbor: int) -> bool:
    """A stray point has neighbours too, but its spacing is nothing like theirs."""
    radii = surface.squared_radii
    return bool(radii[point] <= _MOST_SPACING_RATIO**2 * radii[np.uint32(neighbor)])


@kernel
def _follow_flattest(
    surface: TangentPlanes, bends: Floats, parents: Indices, start: int, stop: int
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
    surface: TangentPlanes, bends: Floats, patches: Indices, start: int, stop: int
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


class Regions(NamedTuple):
    of_patch: Indices
    """The region that each patch is in."""
    ids: Indices
    """Of each region: that of its seed, the patch from which it grew."""
    sizes: Floats
    bend_sums: Floats


def patches_as_regions(patches: Indices, bends: Floats) -> Regions:
    sizes = np.bincount(patches).astype(np.float64)
    numbers = np.arange(len(sizes), dtype=np.int32)
    return Regions(numbers, numbers, sizes, np.bincount(patches, bends).astype(np.float64))


def merge_regions(
    regions: Regions, borders: Borders, k: int, angle: float, neck: float, work: Work
) -> Iterator[Regions]:
    """The regions after each round, until every border that is left is an edge."""
    while True:
        sizes, (lower, higher), (links, bend_sums) = regions.sizes, *borders
        is_lower_smaller = sizes[lower] < sizes[higher]
        smaller = np.where(is_lower_smaller, lower, higher)
        larger = lower + higher - smaller
        work.check()
        # Each border is taken to go on as a crease for a bit, which only a short one notices.
        doubt = neck * np.sqrt(sizes[smaller]) * _LINKS_PER_SPACING * k**1.5
        bends = (bend_sums + doubt * _CREASE) / (links + doubt)
        # What a region bends anyway, by noise or by its shape, is no sign of an edge.
        is_open = bends - (regions.bend_sums / sizes)[smaller] < angle
        is_open |= sizes[smaller] < k
        if not is_open.any():
            return
        work.check()
        smaller, larger, bends = smaller[is_open], larger[is_open], bends[is_open]
        flattest = np.full(len(sizes), np.inf)
        np.minimum.at(flattest, smaller, bends)
        np.minimum.at(flattest, larger, bends)
        work.check()
        # A region joins just one other, and a larger one, so it never bridges two.
        chosen = np.flatnonzero(bends == flattest[smaller])
        joining, firsts = np.unique(smaller[chosen], return_index=True)
        parents = np.arange(len(sizes), dtype=np.int32)
        parents[joining] = larger[chosen[firsts]]
        merged = number_trees(parents, work)
        regions = Regions(
            merged[regions.of_patch],
            np.delete(regions.ids, joining),
            np.bincount(merged, sizes).astype(np.float64),
            np.bincount(merged, regions.bend_sums).astype(np.float64),
        )
        borders = pooled(merged[borders.pairs].astype(np.int64), borders.totals, work)
        yield regions
