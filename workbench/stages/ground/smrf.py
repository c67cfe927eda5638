"""Lays the floors out as rasters of bounded size, and only where there are any."""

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

Raster = NDArray[np.float32]

EMPTY = -1
_CELLS_PER_SIDE = 512
_HIGHEST = 1e30


class RasterBlock(NamedTuple):
    """A square of the map, with a margin from its neighbours."""

    rows: Indices
    """Of its floors, among all of them."""
    own_count: int
    """So many of the first are the square's own."""
    xyz: Floats
    grid: Indices
    """Each cell's row of `xyz`, or EMPTY, as the outermost cells all are."""

    def levels(self) -> Raster:
        """Infinite in the empty cells."""
        z = self.xyz[:, 2] - np.median(self.xyz[:, 2])
        return np.append(z.clip(-_HIGHEST, _HIGHEST), np.inf).astype(np.float32).take(self.grid)

    def of_floors(self, per_cell: Mask) -> Mask:
        per_floor = np.empty(len(self.xyz) + 1, np.bool_)
        per_floor[self.grid] = per_cell
        return per_floor[:-1]


class Tiling:
    def __init__(self, floors: Points, cell: float, margin: int, work: Work) -> None:
        self._floors, self._margin = floors.values, margin
        self._places = np.empty_like(floors.values)
        # From the lowest cell that holds no stray point, so that a small scan is one tile.
        sample = floors.values[floors.sample_rows(1000)]
        corner = np.floor(np.quantile(sample, 0.01, axis=0, method="higher") / cell) - margin

        def place(start: int, stop: int) -> None:
            self._places[start:stop] = np.floor(floors.values[start:stop] / cell) - corner

        work.spread(place, len(floors), 1 << 16)
        sides = _CELLS_PER_SIDE, _CELLS_PER_SIDE, np.inf
        rows, first = group_by_voxel(Points(self._places, work), sides, work)
        squares = self._places[rows[first[:-1]], :2] // _CELLS_PER_SIDE
        self._squares = [(int(x), int(y)) for x, y in squares]
        self._members = dict(zip(self._squares, np.split(rows, first[1:-1]), strict=True))

    def __len__(self) -> int:
        return len(self._squares)

    def __getitem__(self, number: int) -> RasterBlock:
        x, y = self._squares[number]
        parts = [self._members[x, y]]
        own = self._places[parts[0], 0], self._places[parts[0], 1]
        for square in [(x + i, y + j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]:
            if (rows := self._members.get(square)) is not None:
                for axis, places in enumerate(own):
                    theirs = self._places[rows, axis]
                    low, high = places.min() - self._margin, places.max() + self._margin
                    rows = rows[(low <= theirs) & (theirs <= high)]
                parts.append(rows)
        rows = np.concatenate(parts)
        across, along = (self._places[rows, axis] for axis in range(2))
        i, j = ((places - places.min()).astype(np.intp) + 1 for places in (across, along))
        grid = np.full((i.max() + 2, j.max() + 2), EMPTY, np.int32)
        grid[i, j] = np.arange(len(rows))
        return RasterBlock(rows, len(parts[0]), self._floors.take(rows, axis=0), grid)


_BLOCKS_ACROSS = 5


def find_pits(levels: Raster, block: int, depth: float) -> Mask:
    """The land's level is the lower quartile of the bottoms of 5 x 5 blocks of cells.

    A block's bottom is the lowest level that three cells about share, which scattered outliers do
    not. A clump of them does, but in few blocks; the ground under a forest does in many.
    """
    height, width = levels.shape
    padded = np.pad(levels, ((0, -height % block), (0, -width % block)), constant_values=np.inf)
    blocks = sliding_window_view(padded, (block, block))[::block, ::block]
    rising = np.sort(blocks.reshape(*blocks.shape[:2], -1))
    is_shared = rising[..., 2:] < rising[..., :-2] + depth / 3
    bottoms = rising[..., :-2].min(axis=2, where=is_shared, initial=np.inf)

    padded = np.pad(bottoms, _BLOCKS_ACROSS // 2, constant_values=np.inf)
    around = sliding_window_view(padded, (_BLOCKS_ACROSS, _BLOCKS_ACROSS))
    rising = np.sort(around.reshape(*bottoms.shape, -1))
    land = np.take_along_axis(rising, np.isfinite(rising).sum(axis=2, keepdims=True) // 4, axis=2)
    limits = np.where(np.isfinite(land), land - depth, -np.inf)[..., 0]
    return levels < limits.repeat(block, axis=0).repeat(block, axis=1)[:height, :width]


_BUMP_RADIUS = 2


class Raised(NamedTuple):
    cells: Mask
    """That some disc lowered by more than its radius allows."""
    bumps: Mask
    """That one of the smallest discs did."""


def find_raised(levels: Raster, radius: int, rise_per_cell: float, work: Work) -> Raised:
    """Empty cells, which are infinite, are passed over rather than filled with a guess."""
    scratch = np.full((2, *levels.shape), -np.inf, np.float32)
    # A disc centred in a gap would find room under any roof that borders the gap.
    depths, before = -levels, levels
    in_gaps = _dilated(depths, range(1, 2), scratch) == -np.inf
    raised = bumps = np.zeros(levels.shape, np.bool_)
    for size in range(1, radius + 1):
        work.check()
        depths = _dilated(depths, range(size, size + 1), scratch)
        eroded = -depths
        np.copyto(eroded, -np.inf, where=in_gaps)
        opened = _dilated(eroded, range(1, size + 1), scratch)
        with np.errstate(invalid="ignore"):
            raised = raised | (before - opened > size * rise_per_cell)
        before, bumps = opened, raised if size <= _BUMP_RADIUS else bumps
    return Raised(raised, bumps)


def _dilated(raster: Raster, steps: range, scratch: Raster) -> Raster:
    """Odd steps spread to four neighbours and even ones to eight, which makes an octagon."""
    scratch[steps.start % 2, 1:-1, 1:-1] = raster[1:-1, 1:-1]
    _dilate(scratch, steps.start, steps.stop)
    return np.array(scratch[steps.stop % 2])


@kernel
def _dilate(pair: Raster, first: int, last: int) -> None:
    """Each step reads one of the pair and writes the other, apart from its outermost cells."""
    for step in range(first, last):
        source, target = pair[step % 2], pair[1 - step % 2]
        for i in range(1, len(source) - 1):
            above, row, below, result = source[i - 1], source[i], source[i + 1], target[i]
            if step % 2:
                for j in range(len(row) - 2):
                    result[j + 1] = _most(_most_of_three(row, j), above[j + 1], below[j + 1])
            else:
                for j in range(len(row) - 2):
                    result[j + 1] = _most(
                        _most_of_three(above, j), _most_of_three(row, j), _most_of_three(below, j)
                    )


@inline
def _most_of_three(row: Raster, start: int) -> float:
    return _most(row[start], row[start + 1], row[start + 2])


@inline
def _most(first: float, second: float, third: float) -> float:
    """Unlike `max`, which minds NaNs, this is one instruction a comparison."""
    most = first if first > second else second
    return most if most > third else third


_DIRECTIONS = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
_WAYS_NEEDED = 3
_ROUNDS = 2
"""A second round gets round corners. With more, the ground creeps out along bridges."""
_LONGEST_STRIDE = 6
_SHORTEST_STRIDE = 0.25
_STEEPEST = 1.5


class SlopeLimits(NamedTuple):
    cell: float
    step: float
    """A rise that any stride can take, however short."""
    bends: Floats
    """For each floor, by how much the slope may steepen on the way onto it."""
    pits: Mask
    """The floors to which the way must not turn sharply downwards either."""


def extend_ground(tile: RasterBlock, ground: Mask, gait: SlopeLimits, work: Work) -> Mask:
    for _ in range(_ROUNDS):
        tries, arrivals = np.zeros((2, len(ground)), np.uint8)
        for direction in _DIRECTIONS:
            work.check()
            _walk(tile, ground, gait, tries, arrivals, *direction)
        # At the scan's edge, some directions have no ground to set out from.
        is_reached = (arrivals >= 2) & (len(_DIRECTIONS) * arrivals >= _WAYS_NEEDED * tries)
        ground = ground | is_reached | (gait.pits & (arrivals > 0))
    return ground


@kernel
def _walk(
    tile: RasterBlock,
    ground: Mask,
    gait: SlopeLimits,
    tries: Bytes,
    arrivals: Bytes,
    down: int,
    right: int,
) -> None:
    """Count, for each floor, whether this direction has ground behind it and a way from there."""
    grid = tile.grid[:: down or 1, :: right or 1]
    height, width = grid.shape
    # The state of the walk on each line: its last two floors, and how it stands.
    lines = height + width
    last, before = np.full(lines, EMPTY, np.int32), np.full(lines, EMPTY, np.int32)
    has_set_out, is_walking = np.zeros(lines, np.bool_), np.zeros(lines, np.bool_)
    for row in range(height):
        for column in range(width):
            floor = grid[row, column]
            if floor == EMPTY:
                continue
            line = height + column * abs(down) - row * abs(right) - 1
            if ground[floor]:
                has_set_out[line] = is_walking[line] = True
            else:
                tries[floor] += has_set_out[line]
                if is_walking[line]:
                    is_walking[line] = _can_stride(tile.xyz, gait, before[line], last[line], floor)
                    arrivals[floor] += is_walking[line]
            before[line], last[line] = last[line], floor


@inline
def _can_stride(xyz: Floats, gait: SlopeLimits, before: int, start: int, end: int) -> bool:
    run, rise, slope = _run(xyz, start, end), xyz[end, 2] - xyz[start, 2], 0.0
    if before != EMPTY:
        last_run = _run(xyz, before, start) + _SHORTEST_STRIDE * gait.cell
        slope = (xyz[start, 2] - xyz[before, 2]) / last_run
    leeway = gait.step + gait.bends[end] * run
    if gait.pits[end] and rise < max(min(slope, 0.0), -_STEEPEST) * run - leeway:
        return False
    highest = min(max(slope, 0.0), _STEEPEST) * run + leeway
    return bool(run <= _LONGEST_STRIDE * gait.cell and rise < highest)


@inline
def _run(xyz: Floats, start: int, end: int) -> float:
    return float(np.sqrt((xyz[end, 0] - xyz[start, 0]) ** 2 + (xyz[end, 1] - xyz[start, 1]) ** 2))


NEIGHBORS = 9
"""A cell and the ring round it, where all are ground."""

_LOOKS_PER_PASS = 1 << 25


def find_nearby_ground(
    tile: RasterBlock, ground: Mask, reach: int, nearby: Indices, work: Work
) -> None:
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
