"""The raster steps of the terrain filter: low outliers, the SMRF opening, and ground growing."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from workbench.core.arrays import Bytes, Floats, Indices, Keys, Mask
from workbench.core.jit import inline, kernel
from workbench.core.work import Work
from workbench.spatial.geometry import span
from workbench.spatial.points import Points
from workbench.spatial.voxels import group_by_voxel
from workbench.stages.ground.dtm import EMPTY, NEIGHBORS

Raster = NDArray[np.float32]

_CELLS_PER_SIDE = 512
_MAX_ELEVATION = 1e30


class RasterBlock(NamedTuple):
    """The cell minima of one square of the map as a raster, with a halo of adjacent cells."""

    rows: Indices
    """The indices of its minima among those of the whole cloud."""
    own_count: int
    """This many minima, which come first, are in the square. The others are in the halo."""
    xyz: Floats
    grid: Indices
    """The index into `xyz` for each cell, or EMPTY. The two outermost rings are all EMPTY."""
    origin: tuple[int, int]
    """The position of `grid[0, 0]` on the map, in cells."""

    def elevations(self, unit: float) -> Raster:
        """The minimum surface in whole units, so that every block rounds a point in the same way.

        Empty cells are infinite.
        """
        z = np.rint(self.xyz[:, 2] / unit)
        z = np.append((z - np.rint(np.median(z))).clip(-_MAX_ELEVATION, _MAX_ELEVATION), np.inf)
        return z.astype(np.float32).take(self.grid)

    def per_cell(self, per_minimum: Mask) -> Mask:
        return np.append(per_minimum, False).take(self.grid)

    def per_minimum(self, per_cell: Mask) -> Mask:
        values = np.empty(len(self.xyz) + 1, np.bool_)
        values[self.grid] = per_cell
        return values[:-1]


class RasterBlocks:
    """Covers only the occupied parts of the map, so that empty land takes no memory."""

    def __init__(self, minima: Points, cell: float, halo: int, work: Work) -> None:
        self._minima, self._halo = minima.values, halo
        self._cells = np.empty_like(minima.values)
        # The blocks start at the lowest cell that is no outlier, so a small scan is one block.
        sample = minima.values[minima.sample_rows(1000)]
        corner = np.floor(np.quantile(sample, 0.01, axis=0, method="higher") / cell) - halo
        self._corner = corner

        def place(start: int, stop: int) -> None:
            self._cells[start:stop] = np.floor(minima.values[start:stop] / cell) - corner

        work.spread(place, len(minima), 1 << 16)
        sides = _CELLS_PER_SIDE, _CELLS_PER_SIDE, np.inf
        rows, first = group_by_voxel(Points(self._cells, work), sides, work)
        squares = self._cells[rows[first[:-1]], :2] // _CELLS_PER_SIDE
        self._squares = [(int(x), int(y)) for x, y in squares]
        self._members = dict(zip(self._squares, np.split(rows, first[1:-1]), strict=True))

    def __len__(self) -> int:
        return len(self._squares)

    def __getitem__(self, number: int) -> RasterBlock:
        x, y = self._squares[number]
        parts = [self._members[x, y]]
        own = self._cells[parts[0], 0], self._cells[parts[0], 1]
        for square in [(x + i, y + j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]:
            if (rows := self._members.get(square)) is not None:
                for axis, indices in enumerate(own):
                    others = self._cells[rows, axis]
                    low, high = indices.min() - self._halo, indices.max() + self._halo
                    rows = rows[(low <= others) & (others <= high)]
                parts.append(rows)
        rows = np.concatenate(parts)
        across, along = (self._cells[rows, axis] for axis in range(2))
        i, j = ((indices - indices.min()).astype(np.intp) + 2 for indices in (across, along))
        grid = np.full((i.max() + 3, j.max() + 3), EMPTY, np.int32)
        grid[i, j] = np.arange(len(rows))
        origin = int(across.min() + self._corner[0]) - 2, int(along.min() + self._corner[1]) - 2
        return RasterBlock(rows, len(parts[0]), self._minima.take(rows, axis=0), grid, origin)


_WINDOWS_ACROSS = 5


def find_low_outliers(
    elevations: Raster, origin: tuple[int, int], window: int, depth: float
) -> Mask:
    """The cells that are more than `depth` below the terrain around them, as multipath echoes are.

    Each window of cells gives the lowest elevation that three of its cells roughly share, which
    scattered outliers do not. The terrain is the lower quartile of that over 5 x 5 windows: a group
    of outliers affects few windows, but the ground under a forest shows in many. The windows are
    aligned to the map, on which the raster starts at `origin`.
    """
    height, width = elevations.shape
    top, left = origin[0] % window, origin[1] % window
    padding = (top, -(top + height) % window), (left, -(left + width) % window)
    padded = np.pad(elevations, padding, constant_values=np.inf)
    windows = sliding_window_view(padded, (window, window))[::window, ::window]
    ascending = np.sort(windows.reshape(*windows.shape[:2], -1))
    is_shared = ascending[..., 2:] < ascending[..., :-2] + depth / 3
    supported = ascending[..., :-2].min(axis=2, where=is_shared, initial=np.inf)

    padded = np.pad(supported, _WINDOWS_ACROSS // 2, constant_values=np.inf)
    around = sliding_window_view(padded, (_WINDOWS_ACROSS, _WINDOWS_ACROSS))
    ascending = np.sort(around.reshape(*supported.shape, -1))
    quartiles = np.isfinite(ascending).sum(axis=2, keepdims=True) // 4
    terrain = np.take_along_axis(ascending, quartiles, axis=2)
    lowest = np.where(np.isfinite(terrain), terrain - depth, -np.inf)[..., 0]
    lowest = lowest.repeat(window, axis=0).repeat(window, axis=1)
    return elevations < lowest[top : top + height, left : left + width]


_SMALL_OBJECT_RADIUS = 2


class OpeningResult(NamedTuple):
    objects: Mask
    """The cells that an opening lowered by more than the slope threshold allows for its radius."""
    small_objects: Mask
    """Those of them that one of the smallest openings found."""


def progressive_opening(
    elevations: Raster, radius: int, rise_per_cell: float, work: Work
) -> OpeningResult:
    for size, _, objects in openings(elevations, radius, rise_per_cell, work):
        if size <= _SMALL_OBJECT_RADIUS:
            small_objects = objects.copy()
    return OpeningResult(objects, small_objects)


class Opening(NamedTuple):
    """The next opening overwrites both arrays."""

    radius: int
    surface: Raster
    objects: Mask
    """The cells that this opening or an earlier one has marked."""


def openings(
    elevations: Raster, radius: int, rise_per_cell: float, work: Work
) -> Iterator[Opening]:
    """The progressive morphological filter of SMRF (Pingel, Clarke and McBride, 2013).

    An opening (erosion, then dilation) removes whatever is narrower than its disc. As the disc
    grows, a building drops all at once, but a hill only gradually. Empty cells are infinite, and
    are skipped instead of being interpolated.
    """
    depths, before = np.full((2, *elevations.shape), -np.inf, np.float32), elevations
    scratch = depths.copy()
    depths[0, 1:-1, 1:-1] = -elevations[1:-1, 1:-1]
    objects = np.zeros(elevations.shape, np.bool_)
    for size in range(1, radius + 1):
        work.check()
        _dilate_by_one(depths[1 - size % 2], depths[size % 2], size)
        if size == 1:
            # A disc with its centre in a data gap would fit under any roof next to that gap.
            in_gaps = depths[1] == -np.inf
        np.negative(depths[size % 2], out=scratch[0])
        np.copyto(scratch[0], -np.inf, where=in_gaps)
        opened = _dilated(scratch, size)
        with np.errstate(invalid="ignore"):
            objects |= before - opened > size * rise_per_cell
        before = opened.copy()
        yield Opening(size, opened, objects)


def _dilated(pair: Raster, radius: int) -> Raster:
    """Dilates the first raster of the pair by an octagon, in a logarithmic number of passes."""
    source, target = pair
    reached = 0
    while reached < radius:
        if reached < 2 or (radius - reached) % 2:
            step = 1
            _dilate_by_one(source, target, reached + 1)
        else:
            step = min(reached - reached % 2, radius - reached)
            _dilate_by_corners(source, target, step)
        source, target, reached = target, source, reached + step
    return np.asarray(source)


@kernel
def _dilate_by_one(source: Raster, target: Raster, step: int) -> None:
    """Odd steps use 4 neighbours and even steps 8, which makes an octagon. The border is kept."""
    for i in range(1, len(source) - 1):
        above, row, below, result = source[i - 1], source[i], source[i + 1], target[i]
        if step % 2:
            for j in range(len(row) - 2):
                result[j + 1] = _max_of_three(_max_in_row(row, j), above[j + 1], below[j + 1])
        else:
            for j in range(len(row) - 2):
                result[j + 1] = _max_of_three(
                    _max_in_row(above, j), _max_in_row(row, j), _max_in_row(below, j)
                )


@kernel
def _dilate_by_corners(source: Raster, target: Raster, radius: int) -> None:
    """Dilates by the eight corners of an octagon of even radius. The border is kept.

    That equals the whole octagon if the source is already dilated by one at least as large.
    Corners that fall outside are moved to the nearest cell inside the border.
    """
    height, width = source.shape[0] - 2, source.shape[1] - 2
    half = radius // 2
    far, near = np.empty(width + radius, np.float32), np.empty(width + 2 * radius, np.float32)
    for i in range(1, height + 1):
        _merge_rows(source[max(i - radius, 1)], source[min(i + radius, height)], far, half)
        _merge_rows(source[max(i - half, 1)], source[min(i + half, height)], near, radius)
        result, far_right, near_right = target[i], far[radius:], near[2 * radius :]
        for j in range(width):
            result[j + 1] = _max_of_three(far[j], far_right[j], _larger(near[j], near_right[j]))


@inline
def _merge_rows(first: Raster, second: Raster, merged: Raster, margin: int) -> None:
    """The larger of two rows without their borders, with each end repeated `margin` times."""
    width, inner = len(first) - 2, merged[margin:]
    for j in range(width):
        inner[j] = _larger(first[j + 1], second[j + 1])
    for j in range(margin):
        merged[j], inner[width + j] = inner[0], inner[width - 1]


@inline
def _max_in_row(row: Raster, start: int) -> float:
    return _max_of_three(row[start], row[start + 1], row[start + 2])


@inline
def _max_of_three(first: float, second: float, third: float) -> float:
    return _larger(_larger(first, second), third)


@inline
def _larger(first: float, second: float) -> float:
    """This is one instruction. `max` is slower, because it handles NaN."""
    return first if first > second else second


AXES = 4
_MIN_DIRECTIONS = 3
_MAX_STEP_CELLS = 6
_MIN_STEP_CELLS = 0.25
_MAX_SLOPE = 1.5


class SlopeLimits(NamedTuple):
    cell: float
    reach: int
    """How many cells a scan line runs on from its last ground, which keeps the filter local."""
    step: float
    """A rise that is allowed between any two minima, however close they are."""
    slope_changes: Floats
    """For each minimum, how much the slope may increase on the step to it."""
    low_outliers: Mask
    """The minima for which a sharp drop is not allowed either."""


def grow_ground(block: RasterBlock, ground: Mask, limits: SlopeLimits, work: Work) -> Mask:
    """Recovers the ground that the opening cut off: ridges, embankments and terrace edges.

    Unlike buildings, these connect smoothly to the ground. Scan lines start on the ground in eight
    directions, and stop where the slope increases sharply. They reach a terrace edge from three
    directions, a bridge from two at most, and a roof from none.
    """
    attempts, arrivals = np.zeros((2, len(ground)), np.uint8)
    for grid in (block.grid, block.grid[::-1, ::-1].copy()):
        work.check()
        _follow_scan_lines(grid, block.xyz, ground, limits, attempts, arrivals)
    # At the edge of the scan, some directions have no ground to start from.
    is_reached = (arrivals >= 2) & (2 * AXES * arrivals >= _MIN_DIRECTIONS * attempts)
    return np.asarray(ground | is_reached | (limits.low_outliers & (arrivals > 0)))


@kernel
def _follow_scan_lines(
    grid: Indices, xyz: Floats, ground: Mask, limits: SlopeLimits, attempts: Bytes, arrivals: Bytes
) -> None:
    """Counts the lines, in raster order, that have ground before a minimum, and that reach it."""
    height, width = grid.shape
    # Each scan line remembers its last two minima, and whether it is still on the ground.
    shape = AXES, height + width
    last, before = np.full(shape, EMPTY, np.int32), np.full(shape, EMPTY, np.int32)
    ends, is_connected = np.full(shape, -1, np.int32), np.zeros(shape, np.bool_)
    for row in range(height):
        for column in range(width):
            minimum = grid[row, column]
            if minimum == EMPTY:
                continue
            is_ground, lines = ground[minimum], lines_through(row, column, height)
            for axis in range(AXES):
                line, along = (axis, lines[axis]), row if axis else column
                if is_ground:
                    ends[line], is_connected[line] = along + limits.reach, True
                elif along <= ends[line]:
                    attempts[minimum] += 1
                    if is_connected[line]:
                        is_connected[line] = _can_step(
                            xyz, limits, before[line], last[line], minimum
                        )
                        arrivals[minimum] += is_connected[line]
                before[line], last[line] = last[line], minimum


@inline
def lines_through(row: int, column: int, height: int) -> tuple[int, int, int, int]:
    """The numbers of the row, the column and the two diagonals through a cell."""
    return row, column, height + column - row, column + row


@inline
def _can_step(xyz: Floats, limits: SlopeLimits, before: int, start: int, end: int) -> bool:
    run, rise, slope = horizontal_distance(xyz, start, end), xyz[end, 2] - xyz[start, 2], 0.0
    if before != EMPTY:
        last_run = horizontal_distance(xyz, before, start) + _MIN_STEP_CELLS * limits.cell
        slope = (xyz[start, 2] - xyz[before, 2]) / last_run
    allowance = limits.step + limits.slope_changes[end] * run
    if limits.low_outliers[end] and rise < max(min(slope, 0.0), -_MAX_SLOPE) * run - allowance:
        return False
    highest = min(max(slope, 0.0), _MAX_SLOPE) * run + allowance
    return bool(run <= _MAX_STEP_CELLS * limits.cell and rise < highest)


@inline
def horizontal_distance(xyz: Floats, start: int, end: int) -> float:
    return float(np.sqrt((xyz[end, 0] - xyz[start, 0]) ** 2 + (xyz[end, 1] - xyz[start, 1]) ** 2))


_LOOKUPS_PER_PASS = 1 << 25


def find_nearby_ground(
    block: RasterBlock, ground: Mask, wanted: Mask, radius: int, work: Work
) -> Indices:
    """The nearest ground minima of the wanted ones, padded with EMPTY. Other rows are not set."""
    rows = np.append(np.where(ground, np.arange(len(ground)), EMPTY), EMPTY).astype(np.int32)
    grid = np.pad(rows.take(block.grid), radius, constant_values=EMPTY)
    steps = spiral(radius) @ (grid.shape[1], 1)
    is_wanted = block.per_cell(wanted)
    cells = np.flatnonzero(np.pad(is_wanted, radius))
    nearby = np.empty((len(ground), NEIGHBORS), np.int32)
    arguments = grid.ravel(), cells, block.grid[is_wanted], steps, nearby
    work.spread(_search_spiral, len(cells), _LOOKUPS_PER_PASS // len(steps), *arguments)
    return nearby


@cache
def spiral(radius: int) -> Keys:
    """The offsets of the cells within the radius, nearest first."""
    offsets = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1).T
    squares = np.vecdot(offsets, offsets)
    nearest_first = squares.argsort(kind="stable")[: np.count_nonzero(squares <= radius**2)]
    return np.asarray(offsets[nearest_first])


@kernel
def _search_spiral(
    ground: Indices,
    indices: Keys,
    minima: Indices,
    steps: Keys,
    nearby: Indices,
    start: int,
    stop: int,
) -> None:
    for own in span(start, stop):
        found, count = nearby[minima[own]], 0
        for step in steps:
            # Writing every time avoids a branch that the processor could not predict.
            found[count] = other = ground[indices[own] + step]
            count += other != EMPTY
            if count == NEIGHBORS:
                break
        for rest in range(count, NEIGHBORS):
            found[rest] = EMPTY
