"""The canopy height model (CHM), and the crowns that grow on it from the treetops."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.clustering.crowns.raster import (
    CELLS_PER_PASS,
    EMPTY,
    STEPS,
    Raster,
    offset_between,
    start_window,
    window_column,
)
from workbench.clustering.crowns.strays import drop_spikes
from workbench.core.arrays import Floats, Indices, Keys, Labels, Mask
from workbench.core.jit import kernel
from workbench.core.labels import all_noise
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.voxels import Voxels

CANOPY_RADIUS = 6
"""A cell of the surface depends on the cells this near, along either axis."""
_RADIUS = CANOPY_RADIUS - 2
_SQUARES = np.arange(-_RADIUS, _RADIUS + 1) ** 2
_STRIP = 256
_DENSITY_GAIN = 1.5
"""A cell with e times the density counts as higher by this many depths of the top layer."""
_CLIMBING_COST = 4.0
"""A crown's path pays this much more for each metre that it rises than for a level metre."""
_STEP_LENGTHS = np.hypot(*STEPS.T)


class Canopy(NamedTuple):
    """Each array but `keys` has a row for each cell of the raster."""

    keys: Keys
    neighbors: Indices
    maxima: Floats
    """The greatest height in the cell."""
    heights: Floats
    """The greatest height in the cell and the four beside it, which closes the pits."""
    surface: Floats
    """The smoothed heights, raised where the top layer is dense. It is -inf outside the canopy."""


def find_canopy(
    raster: Raster,
    neighbors: Indices,
    heights: Floats,
    min_height: float,
    depth: float,
    gap: float,
    sigma: float,
    work: Work,
) -> Canopy:
    """`heights` are the points'. The top layer reaches `depth` below the canopy's height.
    Heights are smoothed by a Gaussian of `sigma` cells, and the density by a wider one.

    Returns crowd at the middle of a crown (Rahman and Gorte, 2009). That shows where the trees are
    even in a closed broadleaf canopy, whose heights alone say little.

    A lone point more than `gap` above all those around it has its height set to -inf.
    """
    size = raster.size
    maxima, counts = drop_spikes(raster.cells, neighbors, heights, gap, work), np.empty(size)
    canopy = Canopy(raster.keys, neighbors, maxima, np.empty(size), np.empty(size))
    arguments = raster.cells, heights, min_height, depth, canopy, counts
    work.spread(_measure_top_layer, size, CELLS_PER_PASS, *arguments)
    weights = (np.exp(-_SQUARES / (2 * each**2)) for each in (sigma, 2.5 * sigma))
    work.spread(_smooth, size, CELLS_PER_PASS, canopy, counts, *weights, _DENSITY_GAIN * depth)
    return canopy


@kernel
def _measure_top_layer(
    cells: Voxels,
    heights: Floats,
    min_height: float,
    depth: float,
    canopy: Canopy,
    counts: Floats,
    start: int,
    stop: int,
) -> None:
    for cell in span(start, stop):
        highest, count = canopy.maxima[cell], 0
        for side in range(4):
            other = canopy.neighbors[cell, side]
            if other != EMPTY:
                highest = max(highest, canopy.maxima[other])
        for member in span(cells.first[cell], cells.first[cell + 1]):
            count += heights[cells.rows[member]] > highest - depth
        canopy.heights[cell] = highest if highest >= min_height else -np.inf
        counts[cell] = count * (highest >= min_height)


@kernel
def _smooth(
    canopy: Canopy,
    counts: Floats,
    for_heights: Floats,
    for_density: Floats,
    gain: float,
    start: int,
    stop: int,
) -> None:
    """The Gaussians are separable. Strips of a column are summed across it, and then along it."""
    keys, heights = canopy.keys, canopy.heights
    cursors, sums = np.empty(len(_SQUARES), np.int64), np.empty((_STRIP + 2 * _RADIUS, 3))
    start_window(keys, start, cursors)
    while start < stop:
        end = start + 1
        while end < stop and keys[end] - keys[start] < _STRIP:
            end += 1
        length = keys[end - 1] - keys[start] + len(_SQUARES)
        sums[:length] = 0
        for i in range(len(_SQUARES)):
            other, _, level = window_column(keys, start, cursors, i - _RADIUS)
            while keys[other] < level - _RADIUS + length:
                place = keys[other] - level + _RADIUS
                is_canopy = heights[other] > -np.inf
                sums[place, 0] += for_heights[i] * (heights[other] if is_canopy else 0.0)
                sums[place, 1] += for_heights[i] * is_canopy
                sums[place, 2] += for_density[i] * counts[other]
                other += 1
        for cell in span(start, end):
            total = weights = density = 0.0
            for i in range(len(_SQUARES)):
                place = keys[cell] - keys[start] + i
                total += for_heights[i] * sums[place, 0]
                weights += for_heights[i] * sums[place, 1]
                density += for_density[i] * sums[place, 2]
            smooth = total / weights + gain * np.log(density + 0.01)
            canopy.surface[cell] = smooth if heights[cell] > -np.inf else -np.inf
        start = end


class Front(NamedTuple):
    """The cells that a round of growth has given to a crown, or reached by a cheaper path."""

    cells: Indices
    crowns: Labels


def grow_crowns(canopy: Canopy, tops: Indices, cell: float, radius: int) -> Iterator[Front]:
    """Each cell goes to the top with the cheapest path to it, of at most `radius` steps.

    Climbing is dear, so crowns meet in valleys, as in a watershed. Where there is no valley they
    meet halfway. This is the Bellman-Ford algorithm, whose rounds bound how far a top has effect.
    """
    crowns, costs = all_noise(len(canopy.surface)), np.full(len(canopy.surface), np.inf)
    front = Front(tops, np.arange(len(tops), dtype=np.int32))
    crowns[tops], costs[tops] = front.crowns, 0
    is_reached = np.zeros(len(crowns), np.bool_)
    yield front
    for _ in range(radius):
        cells = _relax(canopy, tops, cell, radius, front, crowns, costs, is_reached)
        if len(cells) == 0:
            return
        cells.sort()  # The next round then reads memory in order.
        is_reached[cells] = False
        yield (front := Front(cells, crowns.take(cells)))


@kernel
def _relax(
    canopy: Canopy,
    tops: Indices,
    cell_size: float,
    radius: int,
    front: Front,
    crowns: Labels,
    costs: Floats,
    is_reached: Mask,
) -> Indices:
    """It reads only what the round before has left, so the order of the cells does not matter."""
    before, surface = costs[front.cells], canopy.surface
    reached, count = np.empty(min(len(STEPS) * len(before), len(costs)), np.int32), 0
    for i, cell in enumerate(front.cells):
        crown = front.crowns[i]
        x, y = offset_between(canopy.keys, tops[crown], cell)
        for step, other in enumerate(canopy.neighbors[cell]):
            if other == EMPTY or costs[other] < before[i] or surface[other] == -np.inf:
                continue
            rise = max(surface[other] - surface[cell], 0.0)
            cost = before[i] + _STEP_LENGTHS[step] * cell_size + _CLIMBING_COST * rise
            is_near = (x + STEPS[step, 0]) ** 2 + (y + STEPS[step, 1]) ** 2 <= radius**2
            if is_near and (cost, crown) < (costs[other], crowns[other]):
                costs[other], crowns[other] = cost, crown
                if not is_reached[other]:
                    is_reached[other], reached[count] = True, other
                    count += 1
    return reached[:count].copy()
