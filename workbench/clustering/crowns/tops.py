"""Finds the treetops in a canopy height model."""

import numpy as np

from workbench.clustering.crowns.canopy import Canopy
from workbench.clustering.crowns.raster import (
    CELLS_PER_PASS,
    EMPTY,
    cells_around,
    start_window,
    window_column,
)
from workbench.core.arrays import Floats, Indices, Mask
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span

_LEAST_WINDOW, MOST_WINDOW = 1.5, 8
"""In cells."""
SUMMIT_STEPS = 2
"""Tops are one tree if so many steps uphill lead from each to the same cell."""
_APEX_WINDOW = 0.8
"""As a share of the window. Pointed crowns stand closer together than round ones."""
_APEX_DROP = 4
"""In cell widths, from an apex to its ring. A spruce is steeper than that, and a dome is not."""
_RING = np.array([(x, y) for x in range(-3, 4) for y in range(-3, 4) if 5 <= x * x + y * y <= 10])
_LEAST_BESIDE, _LEAST_IN_RING = 3, 14
"""Of 8 and of 24 cells."""


def find_tops(canopy: Canopy, radii: Floats, cell: float, work: Work) -> Indices:
    """The apexes, and the surface's maxima away from them. Each cell has a window radius in cells.

    The surface finds round crowns, but it smooths a pointed one away if a taller one is near.
    """
    peaks = local_maxima(canopy, canopy.maxima, _APEX_WINDOW * radii, work)

    def apexes_among(start: int, stop: int) -> Indices:
        some = peaks[start:stop]
        return some[_are_apexes(canopy, some, _APEX_DROP * cell)]

    apexes = np.concatenate([peaks[:0], *work.spread(apexes_among, len(peaks), CELLS_PER_PASS)])
    surface = canopy.surface.copy()
    surface[apexes] = np.inf
    return _one_per_summit(canopy, np.union1d(apexes, local_maxima(canopy, surface, radii, work)))


def _one_per_summit(canopy: Canopy, tops: Indices) -> Indices:
    """In a sparse scan, chance can make two sides of a crown denser than its middle."""
    summits = tops = tops[np.argsort(-canopy.surface[tops], kind="stable")]
    for _ in range(SUMMIT_STEPS):
        near = np.column_stack([summits, canopy.neighbors[summits]])
        highest = np.where(near == EMPTY, -np.inf, canopy.maxima[near]).argmax(axis=1)
        summits = near[np.arange(len(near)), highest]
    return np.sort(tops[np.unique(summits, return_index=True)[1]])


def _are_apexes(canopy: Canopy, peaks: Indices, drop: float) -> Mask:
    """An apex has returns beside it within `drop` of its height, but most of its ring is lower.

    A twig that stands out has no such company, and a branch at a crown's edge has no ring.
    """
    level = canopy.maxima[peaks, None] - drop
    beside, ring = canopy.neighbors[peaks], cells_around(canopy.keys, peaks, _RING)
    company = np.sum((beside != EMPTY) & (canopy.maxima[beside] > level), axis=1)
    is_canopy = (ring != EMPTY) & (canopy.heights[ring] > -np.inf)
    around, lower = is_canopy.sum(1), (is_canopy & (canopy.heights[ring] < level)).sum(1)
    is_pointed = (company >= _LEAST_BESIDE) & (around >= _LEAST_IN_RING) & (2 * lower > around)
    return np.asarray(is_pointed & (canopy.heights[peaks] > -np.inf))


def local_maxima(canopy: Canopy, surface: Floats, radii: Floats, work: Work) -> Indices:
    """Of two equal cells, the later one counts as higher."""
    radii, is_top = radii.clip(_LEAST_WINDOW, MOST_WINDOW), np.empty(len(radii), np.bool_)
    arguments = canopy, surface, radii, int(radii.max()), is_top
    work.spread(_mark_maxima, len(radii), CELLS_PER_PASS, *arguments)
    return np.flatnonzero(is_top).astype(np.int32)


@kernel
def _mark_maxima(
    canopy: Canopy, surface: Floats, radii: Floats, widest: int, is_top: Mask, start: int, stop: int
) -> None:
    keys, cursors = canopy.keys, np.empty(2 * widest + 1, np.int64)
    start_window(keys, start, cursors)
    for cell in span(start, stop):
        is_highest = surface[cell] > -np.inf
        for other in canopy.neighbors[cell]:
            is_highest &= other == EMPTY or surface[other] <= surface[cell]
        for dx in range(-widest, widest + 1 if is_highest else -widest):
            first, last, level = window_column(keys, cell, cursors, dx)
            for other in span(first, last):
                if dx * dx + (keys[other] - level) ** 2 <= radii[cell] ** 2:
                    is_highest &= (surface[other], other) <= (surface[cell], cell)
        is_top[cell] = is_highest
