"""Merges regions across their flattest borders, round after round.

A border is judged by its mean bend, so one smooth spot does not leak one object into the next.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.clustering.regions.patches import Borders, number_trees, pooled
from workbench.core.arrays import Floats, Indices
from workbench.core.work import Work

_CREASE = 45.0
"""The bend that is measured along a right-angled crease, roughly."""
_LINKS_PER_SPACING = 0.24
"""Times k to the power 1.5: the links that cross one spacing of border on an even surface."""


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
