"""Curvature, the over-segmentation into patches, and region merging on their adjacency graph.

A *link* joins a point to one of its nearest neighbours, and a *border* is all links between two
regions. A border is judged by its mean curvature, so one smooth spot cannot join two objects.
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
from workbench.spatial.ordering import POINTS_PER_PASS, stable_order, taken

_LINKS_PER_CHUNK = 1 << 18
_MAX_SPACING_RATIO = 3
_RECENT_BORDERS = 1021
_RIGHT_ANGLE_CURVATURE = 45.0
"""The approximate curvature that is measured along a right-angled edge."""
_LINKS_PER_SPACING = 0.24
"""Multiplied by k ** 1.5, this is the number of edges across a border one point spacing long."""


def points_per_chunk(surface: TangentPlanes) -> int:
    return int(_LINKS_PER_CHUNK // surface.neighbors.shape[1])


def curvatures_of(surface: TangentPlanes, concave_only: bool, work: Work) -> Floats:
    """The root mean square angle, in degrees, by which the surface turns towards each neighbour.

    For `concave_only` the normals must point outwards.
    """
    curvatures = np.empty(len(surface.normals))
    work.spread(
        _curvatures, len(curvatures), points_per_chunk(surface), surface, concave_only, curvatures
    )
    return curvatures


@kernel
def _curvatures(
    surface: TangentPlanes, concave_only: bool, curvatures: Floats, start: int, stop: int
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
            # On a convex surface neither point lies above the other's tangent plane, but at a
            # concave edge or a step one does. A chord rises by half of the angle that its arc
            # turns.
            fall = 0.0 if concave_only else -min(rise, other_rise)
            total += (2 * max(rise, other_rise, fall)) ** 2
            weight += square
        curvatures[point] = math.degrees(math.sqrt(total / weight)) if weight > 0 else 0.0


class Borders(NamedTuple):
    """The region adjacency graph: one entry for each pair of regions that have a border."""

    pairs: Keys
    """(2, B): the lower and the higher region index."""
    totals: Floats
    """(2, B): the number of graph edges, and the sum of their curvatures."""


def find_patches(surface: TangentPlanes, curvatures: Floats, work: Work) -> Indices:
    """Find each point's patch by a watershed, in which a point follows its flattest neighbour."""
    parents = np.empty(len(curvatures), np.int32)
    work.spread(
        _follow_flattest, len(curvatures), points_per_chunk(surface), surface, curvatures, parents
    )
    return number_trees(parents, work)


def number_trees(parents: Indices, work: Work) -> Indices:
    """Give each node of a forest the index of its tree, counted in the order of the roots."""
    numbers, trees, latest = np.empty_like(parents), np.empty_like(parents), -1
    for start, stop in work.in_turn(len(parents), POINTS_PER_PASS):
        numbers[start:stop] = (parents[start:stop] == np.arange(start, stop)).cumsum() + latest
        latest = numbers[stop - 1]

    def climb(start: int, stop: int) -> None:
        nodes = parents[start:stop]
        while not np.array_equal(above := parents.take(nodes), nodes):
            # Any ancestor is a valid parent, so it does not matter if other threads see this.
            nodes = parents[start:stop] = above
        trees[start:stop] = numbers.take(nodes)

    work.spread(climb, len(parents), POINTS_PER_PASS)
    return trees


def find_borders(
    surface: TangentPlanes, curvatures: Floats, patches: Indices, work: Work
) -> Borders:
    chunks = work.spread(
        _list_borders, len(curvatures), points_per_chunk(surface), surface, curvatures, patches
    )
    pairs, totals = (np.concatenate(parts).T for parts in zip(*chunks, strict=True))
    return pooled(pairs, totals, work)


def pooled(pairs: Keys, totals: Floats, work: Work) -> Borders:
    """Add up the entries for each unordered pair, and drop those within one region."""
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
    pairs = np.stack([lower.take(entries[starts]), higher.take(entries[starts])])
    totals = taken(totals.T, entries.astype(np.int32), work)
    return Borders(pairs, np.add.reduceat(totals.T, starts, axis=1))


@inline
def _is_linked(surface: TangentPlanes, point: int, neighbor: int) -> bool:
    """An outlier has nearest neighbours too, but its spacing is much larger than theirs."""
    radii = surface.squared_radii
    return bool(radii[point] <= _MAX_SPACING_RATIO**2 * radii[np.uint32(neighbor)])


@kernel
def _follow_flattest(
    surface: TangentPlanes, curvatures: Floats, parents: Indices, start: int, stop: int
) -> None:
    for point in span(start, stop):
        best, least = point, curvatures[point]
        for neighbor in surface.neighbors[point]:
            curvature = curvatures[np.uint32(neighbor)]
            is_flatter = (curvature < least) | (curvature == least) & (neighbor < best)
            if is_flatter and _is_linked(surface, point, neighbor):
                best, least = neighbor, curvature
        parents[point] = best


@kernel
def _list_borders(
    surface: TangentPlanes, curvatures: Floats, patches: Indices, start: int, stop: int
) -> tuple[Keys, Floats]:
    """List the borders, some more than once. A link has the greater curvature of its two ends."""
    room = 1 + (stop - start) * surface.neighbors.shape[1]
    pairs, totals = np.empty((room, 2), np.int64), np.empty((room, 2))
    recent, count = np.zeros(_RECENT_BORDERS, np.int32), 1
    pairs[0, 0] = -1  # An unused slot of `recent` must match nothing.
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
            totals[entry, 1] += max(curvatures[point], curvatures[np.uint32(neighbor)])
    return pairs[1:count].copy(), totals[1:count].copy()


class Regions(NamedTuple):
    of_patch: Indices
    """The region that each patch is in."""
    ids: Indices
    """The id of each region, which is that of the seed patch from which it grew."""
    sizes: Floats
    curvature_sums: Floats


def patches_as_regions(patches: Indices, curvatures: Floats, work: Work) -> Regions:
    numbers = np.arange(patches.max(initial=-1) + 1, dtype=np.int32)
    sizes, sums = np.zeros((2, len(numbers)))
    for start, stop in work.in_turn(len(patches), POINTS_PER_PASS):
        np.add.at(sizes, patches[start:stop], 1.0)
        np.add.at(sums, patches[start:stop], curvatures[start:stop].astype(np.float64))
    return Regions(numbers, numbers, sizes, sums)


def merge_regions(
    regions: Regions, borders: Borders, k: int, angle: float, neck: float, work: Work
) -> Iterator[Regions]:
    """Yield the regions after each round, until every remaining border is a sharp edge."""
    while True:
        sizes, (lower, higher), (links, curvature_sums) = regions.sizes, *borders
        is_lower_smaller = sizes[lower] < sizes[higher]
        smaller = np.where(is_lower_smaller, lower, higher)
        larger = lower + higher - smaller
        work.check()
        # Each border is extended by a short sharp edge, which matters only if the border is short.
        extension = neck * np.sqrt(sizes[smaller]) * _LINKS_PER_SPACING * k**1.5
        curvatures = (curvature_sums + extension * _RIGHT_ANGLE_CURVATURE) / (links + extension)
        # A region's own curvature, from noise or from its shape, is no sign of an edge.
        is_open = curvatures - (regions.curvature_sums / sizes)[smaller] < angle
        is_open |= sizes[smaller] < k
        if not is_open.any():
            return
        work.check()
        smaller, larger, curvatures = smaller[is_open], larger[is_open], curvatures[is_open]
        flattest = np.full(len(sizes), np.inf)
        np.minimum.at(flattest, smaller, curvatures)
        np.minimum.at(flattest, larger, curvatures)
        work.check()
        # A region joins only one other, larger region, so it never bridges two.
        chosen = np.flatnonzero(curvatures == flattest[smaller])
        joining, firsts = np.unique(smaller[chosen], return_index=True)
        parents = np.arange(len(sizes), dtype=np.int32)
        parents[joining] = larger[chosen[firsts]]
        merged = number_trees(parents, work)
        regions = Regions(
            merged[regions.of_patch],
            np.delete(regions.ids, joining),
            np.bincount(merged, sizes).astype(np.float64),
            np.bincount(merged, regions.curvature_sums).astype(np.float64),
        )
        borders = pooled(merged[borders.pairs].astype(np.int64), borders.totals, work)
        yield regions
