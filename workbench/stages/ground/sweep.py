"""Ground segmentation for one sweep of a LiDAR on a vehicle, with a grid of cell minima."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from workbench.core.arrays import Floats, Indices, Keys, Mask
from workbench.core.cloud import HEIGHT
from workbench.core.jit import inline, kernel
from workbench.core.parameters import Length, parameter
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import Points
from workbench.spatial.union_find import find_root, join
from workbench.stages.selection import Selection, StageResult
from workbench.stages.stage import Preparation

_FLAT_LAYER, _CLEARANCE = 1.5, 10.0
"""In multiples of `thickness`: the depth of bare ground in a cell, and the free space above it."""


class SweepGround(Preparation):
    """Interpolates the ground surface through the large, smooth and low patches of a grid.

    It needs neither the position of the sensor nor its ring numbers. Points below the surface are
    mostly reflections, and count as ground. Time and memory are linear in the number of points.

    >>> recipe = wb.Recipe(wb.RangeDBSCAN(), [wb.SweepGround(thickness=0.2)], unit="m")
    """

    slot = "ground"
    method = "sweep"
    title = "Ground removal (LiDAR sweep)"
    advice = "For LiDAR on a vehicle or robot. Follows slopes and kerbs, and keeps the wheels."
    derives = (HEIGHT,)

    thickness: Length = parameter(
        0.15, "Points up to this height above the surface are ground", title="Height threshold"
    )
    max_slope: Annotated[float, Field(gt=0, le=10)] = parameter(
        0.35, "Steepest ground, as rise over run", title="Maximum slope", slider=(0.05, 1.5)
    )
    foot: Length = parameter(
        0.05, "Height threshold directly under an object", title="Under objects", advanced=True
    )
    cell: Length = parameter(
        0.5, "Cell size of the grid of the ground surface", title="Cell size", advanced=True
    )

    def apply(self, selection: Selection, work: Work) -> StageResult:
        points, thickness = selection.points.levelled(work), self.thickness
        grid = _grid_over(points, self.cell)
        layer, clearance = _FLAT_LAYER * thickness, _CLEARANCE * thickness
        minima = _find_cell_minima(points, grid, layer, clearance, work)
        surface = _ground_surface(grid, minima, self.max_slope, thickness, work)
        heights, is_above = _heights_above(points, grid, surface, thickness, self.foot, work)
        return StageResult(is_above, are_ground=True, derived={HEIGHT: heights})


_MARGIN = 2
"""The number of empty cells on every side, which spares the kernels their bounds checks."""

_SAMPLE = 1000
_MAX_CELLS = 1 << 20
_MAX_SIDE = 1 << 12


class SweepGrid(NamedTuple):
    """A dense grid. It is faster than the terrain filter's sparse one, but limited in size."""

    x: float
    """`x` and `y` are the outer corner of the first cell."""
    y: float
    cell: float
    rows: int
    """The number of cells along x. Cells are numbered row by row."""
    columns: int
    """A multiple of four."""


class SweepCells(NamedTuple):
    """The cell minima: one entry for each occupied cell, in the order of the cells."""

    cells: Indices
    elevations: Floats
    """The mean z of the lowest layer in a flat cell, and the lowest z in any other cell."""
    is_flat: Mask
    """Whether the lowest points form a thin layer with free space above it."""


def _grid_over(points: Points, cell: float) -> SweepGrid:
    """Far outliers stay outside the grid. The cells grow if there would be too many of them."""
    sample = np.sort(points.values[:: 1 + len(points) // _SAMPLE, :2], axis=0)
    outliers = (len(sample) + 48) // 50
    low, high = sample[outliers], sample[-1 - outliers]
    slack = 2 * abs(high - low).max() + 100 * cell
    low, high = np.maximum(points.low[:2], low - slack), np.minimum(points.high[:2], high + slack)
    sides = high - low
    cell = float(max(cell, np.sqrt(sides.prod() / _MAX_CELLS), sides.max() / _MAX_SIDE))
    # The corner is moved slightly outwards, so that rounding puts no point into the margin. The
    # cell must be large enough for float64 to resolve that shift.
    cell = max(cell, float(abs(low).max()) * 1e-9)
    x, y = (low - low % cell - (_MARGIN + 1e-6) * cell).tolist()
    rows, columns = (int(side / cell) + 2 + 2 * _MARGIN for side in sides)
    return SweepGrid(x, y, cell, rows, columns + -columns % 4)


def _find_cell_minima(
    points: Points, grid: SweepGrid, layer: float, clearance: float, work: Work
) -> SweepCells:
    """A cell is flat if no point is between `layer` and `clearance` above its lowest point."""
    count = grid.rows * grid.columns
    cells, lowest = np.empty(len(points), np.int32), np.full(count, np.inf)
    passes = range(0, len(points), 8 * POINTS_PER_PASS)
    for start in passes:
        work.check()
        _find_lowest(points.values, grid, cells, lowest, start, start + passes.step)
    occupied = (np.flatnonzero(lowest[1:] < np.inf) + 1).astype(np.int32)
    entries = np.empty(count, np.int32)
    entries[0], entries[occupied] = len(occupied), np.arange(len(occupied))
    lowest = np.append(lowest[occupied], 0.0)
    counts = np.zeros((len(lowest), 3), np.int64)
    for start in passes:
        work.check()
        part = slice(start, start + passes.step)
        _count_layers(points.values[part], cells[part], entries, lowest, layer, clearance, counts)
    in_layer, in_clearance, rises = counts[:-1].T
    is_flat = in_layer == in_clearance
    return SweepCells(occupied, lowest[:-1] + is_flat * layer * rises / (in_layer * 1024), is_flat)


@inline
def _grid_position(grid: SweepGrid, values: Floats, point: int) -> tuple[float, float]:
    """The row and column of a point, with their fractional parts."""
    per_length = 1 / grid.cell
    return (values[point, 0] - grid.x) * per_length, (values[point, 1] - grid.y) * per_length


@kernel
def _find_lowest(
    values: Floats, grid: SweepGrid, cells: Indices, lowest: Floats, start: int, stop: int
) -> None:
    """Points outside the grid go to cell 0, which is in the margin."""
    for point in span(start, min(stop, len(values))):
        row, column = _grid_position(grid, values, point)
        cell = 0
        if _MARGIN <= row < grid.rows - _MARGIN and _MARGIN <= column < grid.columns - _MARGIN:
            cell = int(row) * grid.columns + int(column)
        cells[point], lowest[cell] = cell, min(lowest[cell], values[point, 2])


@kernel
def _count_layers(
    values: Floats,
    cells: Indices,
    entries: Indices,
    lowest: Floats,
    layer: float,
    clearance: float,
    counts: Keys,
) -> None:
    """Heights are summed as integers, so the order of the points does not change the result."""
    for point in range(len(values)):
        entry = entries[cells[point]]
        rise = values[point, 2] - lowest[entry]
        counts[entry, 0] += rise <= layer
        counts[entry, 1] += rise <= clearance
        counts[entry, 2] += int(rise * (1024 / layer) if 0 <= rise <= layer else 0.0)


# These exceed the number of cells in the reflection of a car, and in the roofs of a row of cars.
_LARGE_PATCH, _HUGE_PATCH = 16, 128
# A patch that could be car roofs may rise above the huge ones at this fraction of `max_slope`.
_ROOF_SLOPE_FACTOR = 0.4
# An isolated cell may be above the surface by this fraction of what `max_slope` would allow.
_ISOLATED_SLOPE_FACTOR = 0.15


def _ground_surface(
    grid: SweepGrid, minima: SweepCells, slope: float, tolerance: float, work: Work
) -> Floats:
    """The ground elevation at the centre of each cell.

    A large, smooth patch of flat cells is a ground seed, unless it rises above another such patch
    more steeply than `slope`. Reflections below the road never form such a patch, so they cannot
    pull the surface down.
    """
    cells, elevations, is_flat = minima
    rise = slope * grid.cell
    sizes = _patch_sizes(grid, minima, rise)

    def envelope(elevations: Floats, chosen: Mask, rise: float) -> Floats:
        work.check()
        return _slope_envelope(grid, cells, elevations, chosen, rise)

    large, huge = (sizes >= min(size, sizes.max()) for size in (_LARGE_PATCH, _HUGE_PATCH))
    upper_bound = envelope(elevations, large, rise)
    seeds = large & (elevations <= upper_bound + tolerance)
    if (seeds & huge).any():
        roof_bound = envelope(elevations, seeds & huge, _ROOF_SLOPE_FACTOR * rise)
        seeds &= huge | (elevations <= roof_bound + tolerance)
    lower_bound = -envelope(-elevations, seeds, rise)
    expected = _interpolate(grid, cells[seeds], elevations[seeds], work)
    expected = expected[np.divmod(cells, grid.columns)]
    allowance = tolerance / 2 + _ISOLATED_SLOPE_FACTOR * np.maximum(upper_bound - expected, 0)
    # The base of an object shows only that the ground is not higher than it.
    fits = elevations <= expected + is_flat * allowance
    fits &= elevations >= lower_bound - tolerance / 2
    # Where no road is seen, the rings on a distant car are flat cells, but they rise steeply.
    fits &= elevations <= envelope(elevations, seeds | fits, rise) + tolerance
    return _interpolate(grid, cells[seeds | fits], elevations[seeds | fits], work)


@kernel
def _patch_sizes(grid: SweepGrid, minima: SweepCells, rise: float) -> Indices:
    """For each cell, the size of its connected component of flat cells, with steps up to `rise`.

    A step may skip a cell, such as the gap between two rings, but it may not rise more for that.
    Otherwise bushes and the fronts of cars would join the ground.
    """
    cells, elevations, is_flat = minima
    parent, sizes = np.empty(len(cells), np.int32), np.empty(len(cells), np.int32)
    cursors = np.zeros(_MARGIN + 1, np.int32)
    for entry in range(len(cells)):
        parent[entry], sizes[entry] = entry, 0
        for rows_back in range(len(cursors) if is_flat[entry] else 0):
            middle = cells[entry] - rows_back * grid.columns
            while cells[cursors[rows_back]] < middle - _MARGIN:
                cursors[rows_back] += 1
            other = cursors[rows_back]
            while other < entry and cells[other] <= middle + _MARGIN:
                if is_flat[other] and abs(elevations[other] - elevations[entry]) <= rise:
                    join(parent, entry, other)
                other += 1
    for entry in range(len(cells)):
        sizes[find_root(parent, entry)] += is_flat[entry]
    for entry in range(len(cells)):
        sizes[entry] = sizes[find_root(parent, entry)]
    return sizes


def _slope_envelope(
    grid: SweepGrid, cells: Indices, elevations: Floats, chosen: Mask, rise: float
) -> Floats:
    """The highest surface that is not above a chosen cell and rises at most `rise` per cell."""
    reached = np.full((grid.rows, grid.columns), np.inf)
    reached.put(cells[chosen], elevations[chosen])
    _chamfer_transform(reached, rise)
    return reached.take(cells)


@kernel
def _chamfer_transform(elevations: Floats, rise: float) -> None:
    """A chamfer distance transform, with one forward pass and one backward pass."""
    rows, columns = elevations.shape
    for direction in (1, -1):
        for count in range(1, rows):
            row = count if direction > 0 else rows - 1 - count
            current, previous = elevations[row], elevations[row - direction]
            for column in range(columns - 2):
                corner = min(previous[column], previous[column + 2]) + rise * 2**0.5
                current[column + 1] = min(current[column + 1], previous[column + 1] + rise, corner)
            # Four cells at a time, since each step has to wait for the one before it.
            last, start = np.inf, 0 if direction > 0 else columns - 1
            for column in range(start, start + direction * columns, 4 * direction):
                own = np.inf
                for step in range(4):
                    place = np.uint32(column + direction * step)
                    own = min(current[place], own + rise)
                    current[place] = min(own, last + (step + 1) * rise)
                last = min(own, last + 4 * rise)


def _interpolate(grid: SweepGrid, cells: Indices, elevations: Floats, work: Work) -> Floats:
    """Push-pull interpolation: an empty cell takes its elevation from the next coarser grid.

    The result has two more rows and columns than the grid.
    """
    rows, columns = np.divmod(cells, grid.columns)
    surface = np.full((2, 2), elevations[0])
    for depth in reversed(range(max(grid.rows, grid.columns).bit_length())):
        work.check()
        coarser = surface
        surface = np.empty(((grid.rows >> depth) + 2, (grid.columns >> depth) + 2))
        _upsample(coarser, surface, rows, columns, elevations, depth)
    return surface


@kernel
def _upsample(
    coarser: Floats, finer: Floats, rows: Indices, columns: Indices, elevations: Floats, depth: int
) -> None:
    width = finer.shape[1]
    blend = np.empty(coarser.shape[1] + 2)
    for row in range(len(finer)):
        near, far = coarser[row >> 1], coarser[_second_nearest(row, len(coarser))]
        for column in range(len(near)):
            blend[column + 1] = near[column] + 0.25 * (far[column] - near[column])
        blend[0], blend[-1] = blend[1], blend[-2]
        for pair in range(width // 2):
            nearest = blend[pair + 1]
            finer[row, 2 * pair] = nearest + 0.25 * (blend[pair] - nearest)
            finer[row, 2 * pair + 1] = nearest + 0.25 * (blend[pair + 2] - nearest)
        if width % 2:
            nearest = blend[width // 2 + 1]
            finer[row, width - 1] = nearest + 0.25 * (blend[width // 2] - nearest)
    counts = np.zeros(finer.shape, np.int32)
    for i in range(len(elevations)):
        row, column = rows[i] >> depth, columns[i] >> depth
        counts[row, column] += 1
        finer[row, column] += (elevations[i] - finer[row, column]) / counts[row, column]


@inline
def _second_nearest(fine: int, coarse_count: int) -> int:
    """The coarse cell that is second nearest to a fine cell."""
    return min(max((fine >> 1) + 2 * (fine & 1) - 1, 0), coarse_count - 1)


_SUBCELLS = 4
"""The number of subcells along a side of a cell. They record where objects cover the ground."""


def _heights_above(
    points: Points, grid: SweepGrid, surface: Floats, thickness: float, foot: float, work: Work
) -> tuple[Floats, Mask]:
    """The height of each point above the surface, and whether it belongs to an object.

    Object points are higher than `thickness`, or higher than `foot` directly under such a point.
    """
    heights, subcells = np.empty(len(points)), np.empty(len(points), np.int32)
    # Several threads may write to one subcell, but they all write the same value.
    covered = np.zeros(surface.size * _SUBCELLS**2, np.bool_)
    arguments = points.values, grid, surface, thickness, heights, subcells, covered
    work.spread(_measure, len(points), POINTS_PER_PASS, *arguments)
    return heights, _is_object(heights, subcells, covered, thickness, foot)


@kernel
def _is_object(
    heights: Floats, subcells: Indices, covered: Mask, thickness: float, foot: float
) -> Mask:
    is_object = np.empty(len(heights), np.bool_)
    for point in span(0, len(heights)):
        is_covered = covered[np.uint32(subcells[point])]
        is_object[point] = (heights[point] > thickness) | (heights[point] > foot) & is_covered
    return is_object


@kernel
def _measure(
    values: Floats,
    grid: SweepGrid,
    surface: Floats,
    thickness: float,
    heights: Floats,
    subcells: Indices,
    covered: Mask,
    start: int,
    stop: int,
) -> None:
    for point in span(start, stop):
        x, y = _grid_position(grid, values, point)
        x, y = min(max(x - 0.5, 0), grid.rows - 2), min(max(y - 0.5, 0), grid.columns - 2)
        # Unsigned indices spare the test for a negative one.
        row, column = np.uint32(x), np.uint32(y)
        below, beside = np.uint32(row + 1), np.uint32(column + 1)
        near, far = surface[row, column], surface[below, column]
        near += (y - column) * (surface[row, beside] - near)
        far += (y - column) * (surface[below, beside] - far)
        height = heights[point] = values[point, 2] - (near + (x - row) * (far - near))
        subcells[point] = int(x * _SUBCELLS) * grid.columns * _SUBCELLS + int(y * _SUBCELLS)
        if (thickness < height) & (height <= 4 * thickness):
            covered[subcells[point]] = True
