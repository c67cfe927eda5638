"""The ground under a vehicle's sweep."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from workbench.core.arrays import Floats, Indices, Keys, Mask
from workbench.core.jit import inline, kernel
from workbench.core.parameters import Length, parameter
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import Points
from workbench.spatial.union_find import find_root, join
from workbench.stages.selection import HEIGHT, Selection, StageResult
from workbench.stages.stage import Preparation

_LAYER, _ROOM = 1.5, 10.0
"""In thicknesses: how deep bare ground may lie in one cell, and the clear space above it."""


class SweepGround(Preparation):
    """Spans a surface through the wide, smooth, low patches of a raster.

    It needs neither the sensor's position nor its beams. Points under the surface, which are
    mostly reflections, count as ground. Time and memory are linear in the points.
    """

    slot = "ground"
    method = "sweep"
    title = "Sweep ground"
    advice = "For LiDAR on a vehicle or a robot: follows slopes and kerbs, and spares wheels."
    derives = (HEIGHT,)

    thickness: Length = parameter(0.15, "Points up to this height above the surface are ground")
    max_slope: Annotated[float, Field(gt=0, le=10)] = parameter(
        0.35, "Steepest ground, as rise over run", title="Steepest slope", slider=(0.05, 1.5)
    )
    foot: Length = parameter(
        0.05,
        "Right under an object, only points up to this height are ground",
        title="Under objects",
        advanced=True,
    )
    cell: Length = parameter(
        0.5, "Width of the cells in which the surface is found", title="Cell size", advanced=True
    )

    def apply(self, selection: Selection, work: Work) -> StageResult:
        points, thickness = selection.points.levelled(work), self.thickness
        raster = raster_over(points, self.cell)
        floors = find_floors(points, raster, _LAYER * thickness, _ROOM * thickness, work)
        surface = ground_surface(raster, floors, self.max_slope, thickness, work)
        heights, is_above = measure(points, raster, surface, thickness, self.foot, work)
        return StageResult(is_above, are_ground=True, derived={HEIGHT: heights})


MARGIN = 2
"""Empty cells on every side, so that kernels can look at a cell's neighbours unchecked."""

_SAMPLE = 1000
_MOST_CELLS = 1 << 20
_LONGEST_SIDE = 1 << 12


class Raster(NamedTuple):
    x: float
    """With `y`, the outer corner of the first cell."""
    y: float
    cell: float
    rows: int
    """Along x. Cells are numbered row by row."""
    columns: int


class GroundCells(NamedTuple):
    """An entry for each cell that holds points, in the order of the cells."""

    cells: Indices
    levels: Floats
    """The mean z of the points in an open cell; the lowest z in any other."""
    is_open: Mask
    """Whether the lowest points lie in a thin layer, with room above it."""


def raster_over(points: Points, cell: float) -> Raster:
    """Stray points stay outside it, and the cells widen if the cloud would need too many."""
    sample = np.sort(points.values[:: 1 + len(points) // _SAMPLE, :2], axis=0)
    strays = (len(sample) + 48) // 50
    low, high = sample[strays], sample[-1 - strays]
    slack = 2 * abs(high - low).max() + 100 * cell
    low, high = np.maximum(points.low[:2], low - slack), np.minimum(points.high[:2], high + slack)
    sides = high - low
    cell = float(max(cell, np.sqrt(sides.prod() / _MOST_CELLS), sides.max() / _LONGEST_SIDE))
    # A hair lower, which float64 must resolve, so that rounding puts no point into the margin.
    cell = max(cell, float(abs(low).max()) * 1e-9)
    x, y = (low - low % cell - (MARGIN + 1e-6) * cell).tolist()
    rows, columns = (int(side / cell) + 2 + 2 * MARGIN for side in sides)
    return Raster(x, y, cell, rows, columns)


def find_floors(
    points: Points, raster: Raster, layer: float, room: float, work: Work
) -> GroundCells:
    """A cell is open if no point is between `layer` and `room` above its lowest one."""
    count = raster.rows * raster.columns
    cells, lowest = np.empty(len(points), np.int32), np.full(count, np.inf)
    passes = range(0, len(points), 8 * POINTS_PER_PASS)
    for start in passes:
        work.check()
        _find_lowest(points.values, raster, cells, lowest, start, start + passes.step)
    occupied = (np.flatnonzero(lowest[1:] < np.inf) + 1).astype(np.int32)
    entries = np.empty(count, np.int32)
    entries[0], entries[occupied] = len(occupied), np.arange(len(occupied))
    lowest = np.append(lowest[occupied], 0.0)
    tallies = np.zeros((len(lowest), 3), np.int64)
    for start in passes:
        work.check()
        part = slice(start, start + passes.step)
        _tally(points.values[part], cells[part], entries, lowest, layer, room, tallies)
    in_layer, in_room, rises = tallies[:-1].T
    is_open = in_layer == in_room
    return GroundCells(occupied, lowest[:-1] + is_open * layer * rises / (in_layer * 1024), is_open)


@inline
def place_in(raster: Raster, values: Floats, point: int) -> tuple[float, float]:
    """A point's row and column, with their fractions."""
    per_length = 1 / raster.cell
    return (values[point, 0] - raster.x) * per_length, (values[point, 1] - raster.y) * per_length


@kernel
def _find_lowest(
    values: Floats, raster: Raster, cells: Indices, lowest: Floats, start: int, stop: int
) -> None:
    """Cell 0, which is in the margin, takes the points outside."""
    for point in span(start, min(stop, len(values))):
        row, column = place_in(raster, values, point)
        cell = 0
        if MARGIN <= row < raster.rows - MARGIN and MARGIN <= column < raster.columns - MARGIN:
            cell = int(row) * raster.columns + int(column)
        cells[point], lowest[cell] = cell, min(lowest[cell], values[point, 2])


@kernel
def _tally(
    values: Floats,
    cells: Indices,
    entries: Indices,
    lowest: Floats,
    layer: float,
    room: float,
    tallies: Keys,
) -> None:
    """Rises are summed in whole 1024ths of the layer, so the points' order does not matter."""
    for point in range(len(values)):
        entry = entries[cells[point]]
        rise = values[point, 2] - lowest[entry]
        tallies[entry, 0] += rise <= layer
        tallies[entry, 1] += rise <= room
        tallies[entry, 2] += int(rise * (1024 / layer) if 0 <= rise <= layer else 0.0)


# In cells: more than a car's reflection covers, and more than the roofs of a row of cars do.
_WIDE, _VAST = 16, 128
# A patch that could be roofs may rise above the vast ones by only this share of the steepest slope.
_GENTLE = 0.4
# A lone floor may lie above the surface by this share of what the steepest slope would allow.
_UNSEEN_RISE = 0.15


def ground_surface(
    raster: Raster, floors: GroundCells, slope: float, tolerance: float, work: Work
) -> Floats:
    """The z of the ground at the centre of each cell.

    Wide, smooth patches of open floor are ground unless they stand above another such patch more
    steeply than `slope`. No reflection from under the road forms one, so none drags the rest down.
    """
    cells, levels, is_open = floors
    rise = slope * raster.cell
    sizes = _patch_sizes(raster, floors, rise)

    def cones(levels: Floats, chosen: Mask, rise: float) -> Floats:
        work.check()
        return _cones(raster, cells, levels, chosen, rise)

    wide, vast = (sizes >= min(least, sizes.max()) for least in (_WIDE, _VAST))
    ceiling = cones(levels, wide, rise)
    sure = wide & (levels <= ceiling + tolerance)
    if (sure & vast).any():
        sure &= vast | (levels <= cones(levels, sure & vast, _GENTLE * rise) + tolerance)
    bottom = -cones(-levels, sure, rise)
    expected = _span(raster, cells[sure], levels[sure], work).take(cells)
    leeway = tolerance / 2 + _UNSEEN_RISE * np.maximum(ceiling - expected, 0)
    # The foot of an object shows only that the ground is no higher.
    fits = (levels <= expected + is_open * leeway) & (levels >= bottom - tolerance / 2)
    return _span(raster, cells[sure | fits], levels[sure | fits], work)


@kernel
def _patch_sizes(raster: Raster, floors: GroundCells, rise: float) -> Indices:
    """For each floor, the open floors that it is linked to by steps of at most `rise`.

    A step may skip a cell, as between two beams, but is allowed no more for it: bushes and bonnets
    would then join the ground.
    """
    cells, levels, is_open = floors
    parent, sizes = np.empty(len(cells), np.int32), np.empty(len(cells), np.int32)
    cursors = np.zeros(MARGIN + 1, np.int32)
    for floor in range(len(cells)):
        parent[floor], sizes[floor] = floor, 0
        for rows_back in range(len(cursors) if is_open[floor] else 0):
            middle = cells[floor] - rows_back * raster.columns
            while cells[cursors[rows_back]] < middle - MARGIN:
                cursors[rows_back] += 1
            other = cursors[rows_back]
            while other < floor and cells[other] <= middle + MARGIN:
                if is_open[other] and abs(levels[other] - levels[floor]) <= rise:
                    join(parent, floor, other)
                other += 1
    for floor in range(len(cells)):
        sizes[find_root(parent, floor)] += is_open[floor]
    for floor in range(len(cells)):
        sizes[floor] = sizes[find_root(parent, floor)]
    return sizes


def _cones(raster: Raster, cells: Indices, levels: Floats, chosen: Mask, rise: float) -> Floats:
    """At each cell, the lowest level that climbing by `rise` a cell from a chosen one reaches."""
    reached = np.full((raster.rows, raster.columns), np.inf)
    reached.put(cells[chosen], levels[chosen])
    _climb(reached, rise)
    return reached.take(cells)


@kernel
def _climb(levels: Floats, rise: float) -> None:
    """A chamfer distance transform: one pass forwards, and its mirror image."""
    rows, columns = levels.shape
    for way in (1, -1):
        for count in range(1, rows):
            row = count if way > 0 else rows - 1 - count
            ours, before = levels[row], levels[row - way]
            for column in range(columns - 2):
                corner = min(before[column], before[column + 2]) + rise * 2**0.5
                ours[column + 1] = min(ours[column + 1], before[column + 1] + rise, corner)
            level = np.inf
            for step in range(columns):
                column = step if way > 0 else columns - 1 - step
                level = ours[column] = min(ours[column], level + rise)


def _span(raster: Raster, cells: Indices, levels: Floats, work: Work) -> Floats:
    """Push-pull interpolation: an empty cell takes its level from a raster half as fine."""
    rows, columns = np.divmod(cells, raster.columns)
    surface = np.full((2, 2), levels[0])
    for halvings in reversed(range(max(raster.rows, raster.columns).bit_length())):
        work.check()
        coarser = surface
        surface = np.empty(((raster.rows >> halvings) + 2, (raster.columns >> halvings) + 2))
        _refine(coarser, surface, rows, columns, levels, halvings)
    return surface[: raster.rows, : raster.columns].copy()


@kernel
def _refine(
    coarser: Floats, finer: Floats, rows: Indices, columns: Indices, levels: Floats, halvings: int
) -> None:
    width = finer.shape[1]
    blend = np.empty(coarser.shape[1])
    for row in range(len(finer)):
        near, far = coarser[row >> 1], coarser[_beside(row, len(coarser))]
        for column in range(len(blend)):
            blend[column] = near[column] + 0.25 * (far[column] - near[column])
        for column in range(width):
            level = blend[column >> 1]
            finer[row, column] = level + 0.25 * (blend[_beside(column, len(blend))] - level)
    counts = np.zeros(finer.shape, np.int32)
    for i in range(len(levels)):
        row, column = rows[i] >> halvings, columns[i] >> halvings
        counts[row, column] += 1
        finer[row, column] += (levels[i] - finer[row, column]) / counts[row, column]


@inline
def _beside(fine: int, coarse_count: int) -> int:
    """The second nearest coarse cell to a fine one."""
    return min(max((fine >> 1) + 2 * (fine & 1) - 1, 0), coarse_count - 1)


_SPOTS = 4
"""Along a cell's side."""


def measure(
    points: Points, raster: Raster, surface: Floats, thickness: float, foot: float, work: Work
) -> tuple[Floats, Mask]:
    """Each point's height, and whether it is above the ground.

    That takes more than `thickness`, or only more than `foot` right under a point that is.
    """
    heights, spots = np.empty(len(points)), np.empty(len(points), np.int64)
    # Threads may write to the same spot, but they all write the same.
    covered = np.zeros(surface.size * _SPOTS**2, np.bool_)
    arguments = points.values, raster, surface, thickness, heights, spots, covered
    work.spread(_measure, len(points), POINTS_PER_PASS, *arguments)
    return heights, (heights > thickness) | (heights > foot) & covered.take(spots)


@kernel
def _measure(
    values: Floats,
    raster: Raster,
    surface: Floats,
    thickness: float,
    heights: Floats,
    spots: Keys,
    covered: Mask,
    start: int,
    stop: int,
) -> None:
    for point in span(start, stop):
        x, y = place_in(raster, values, point)
        x, y = min(max(x - 0.5, 0), raster.rows - 2), min(max(y - 0.5, 0), raster.columns - 2)
        row, column = int(x), int(y)
        near, far = surface[row, column], surface[row + 1, column]
        near += (y - column) * (surface[row, column + 1] - near)
        far += (y - column) * (surface[row + 1, column + 1] - far)
        height = heights[point] = values[point, 2] - (near + (x - row) * (far - near))
        spot = spots[point] = int(x * _SPOTS) * raster.columns * _SPOTS + int(y * _SPOTS)
        if thickness < height <= 4 * thickness:
            covered[spot] = True
