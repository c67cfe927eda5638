"""The digital terrain model (DTM) and the canopy height model (CHM) of a result.

The edges of cells are at multiples of the cell size, and a cell depends only on the points within
`Grid.halo`. So windows that are computed separately join without seams.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from workbench.analysis.map_plane import SPACING_SAMPLE, MapPlane, plan_spacing
from workbench.core.arrays import AnyArray, Floats, Keys, Mask, read_only
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.jit import kernel
from workbench.core.labels import GROUND, LEFT_OUT
from workbench.core.simd import WIDTH, broadcast, load, maximum, select, store
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.formats.geotiff import Layout, Window, write_geotiff
from workbench.formats.las.classes import is_building, is_ground, is_noise
from workbench.segmentation.model import CLASS, Segmentation
from workbench.spatial.delaunay import STEPS, interpolate_gaps
from workbench.spatial.geometry import span
from workbench.spatial.points import sample_of

Surface = Literal["terrain", "canopy"]
TITLES: dict[Surface, str] = {"terrain": "Terrain elevation", "canopy": "Canopy height"}

# These lengths are in metres.
_FINEST_CELL = 0.5
_TERRAIN_GAP, _CANOPY_GAP = 80.0, 6.0
"""The diameters of the largest gaps that are interpolated."""
_PIT_DEPTH = 1.0

_BUILDING = 1
_SPACINGS_PER_CELL = 1.25
_MIN_GAP_CELLS, _MAX_GAP_CELLS = 6, 400
_PIT_ROUNDS = 3
_BLOCK = 1024
_RUN, _RUNS_PER_PASS = 512, 1024
"""A run is this many consecutive rows. They lie close together, so most runs miss a block."""
_MAX_CELLS = 1 << 34


def automatic_cell(spacing: float, plane: MapPlane) -> float:
    """A round cell size at which most cells have a point. Both are in the cloud's unit."""
    least = max(_SPACINGS_PER_CELL * spacing, _FINEST_CELL * plane.metre)
    power = 10.0 ** math.floor(math.log10(least))
    return next(rounded(n * power) for n in (1, 2, 3, 5, 10) if n * power >= least * (1 - 1e-9))


@dataclass(frozen=True, eq=False)
class Grid:
    """Column i covers x from i to i + 1 times the cell size, and row j does so for y."""

    plane: MapPlane
    cell: float
    """In the cloud's unit."""

    @cached_property
    def sides(self) -> tuple[float, float]:
        """The cell size in the units of x and y. In degrees the two differ."""
        x, y = (rounded(self.cell * each, 12 if each == 1 else 3) for each in self.plane.scale[:2])
        return x, y

    def halo(self, surface: Surface) -> int:
        """The number of cells around a window whose points can affect it."""
        own = self._gap(_TERRAIN_GAP) if surface == "terrain" else _PIT_ROUNDS
        return own + self._gap(_CANOPY_GAP) + 2

    def window_around(self, low: Floats, high: Floats) -> Window:
        """The cells that cover a box in map coordinates."""
        left, bottom = map(math.floor, low[:2] / self.sides)
        right, top = map(math.ceil, high[:2] / self.sides)
        window = Window(left, bottom, max(right, left + 1), max(top, bottom + 1))
        if math.prod(window.shape) > _MAX_CELLS:
            raise WorkbenchError(
                f"the raster would have {right - left:,} by {top - bottom:,} cells; "
                "choose larger cells, or crop the points that are far away"
            )
        return window

    def layout(self, surface: Surface, window: Window) -> Layout:
        """All that `write_geotiff` needs to know besides the values."""
        is_elevation = surface == "terrain"
        unit = self.plane.z_unit if is_elevation else self.plane.unit
        return Layout(window, self.sides, self.plane.crs, is_elevation, unit, TITLES[surface])

    def compute(
        self, surface: Surface, points: "SurfacePoints", window: Window, work: Work
    ) -> Floats:
        """The window's values, from north to south, with NaN where there is no data.

        `points` must include those in the halo, and may include any others.
        """
        values, bounds = np.full(window.shape, np.nan), _bounds_of_runs(points)
        for block in window.blocks(_BLOCK):
            if (part := self.block(surface, points, bounds, block, work)) is not None:
                values[window.slices(block)] = part
        return values

    def block(
        self, surface: Surface, points: "SurfacePoints", bounds: Floats, block: Window, work: Work
    ) -> Floats | None:
        """As `compute`, given the bounds of the runs, or None if there is no point near it."""
        runs, window = _runs_within(block.padded(self.halo(surface)), bounds, self.sides)
        if len(runs) == 0 or min((shared := block.within(window)).shape) <= 0:
            return None
        raster, is_set = np.zeros(window.shape), np.zeros(window.shape, np.bool_)
        sums = np.zeros((*window.shape, 4) if surface == "terrain" else (0, 0, 4))
        scale = np.array([*self.sides, self.plane.scale[2]])
        for start, stop in work.in_turn(len(runs), _RUNS_PER_PASS):
            some = runs[start:stop]
            _add_points(points, some, scale, window[:2], raster, is_set, sums)
        if not is_set.any():
            return None
        raster[~is_set] = np.nan
        is_terrain = surface == "terrain"
        raster = self._terrain(raster, sums, work) if is_terrain else self._canopy(raster, work)
        values = np.full(block.shape, np.nan)
        values[block.slices(shared)] = raster[::-1][window.slices(shared)]
        return values

    def _terrain(self, modelled: Floats, sums: Floats, work: Work) -> Floats:
        """A TIN of the centroids of each cell's ground points."""
        raster = np.full(modelled.shape, np.nan)
        sums = sums.reshape(-1, 4).compress(sums[..., 3].ravel() > 0, axis=0)
        interpolate_gaps(raster, sums[:, :3] / sums[:, 3:], self._gap(_TERRAIN_GAP) / 2, work)
        # No triangle reaches the edge of the scan, where the ground stage's model is used.
        np.copyto(raster, modelled, where=np.isnan(raster))
        _close_gaps(raster, self._gap(_CANOPY_GAP) / 2, work)
        return raster

    def _canopy(self, highest: Floats, work: Work) -> Floats:
        # The first round also fills single empty cells, which spares most of the triangulation.
        raster = _without_pits(highest, depth := _PIT_DEPTH * self.plane.metre)
        _close_gaps(raster, self._gap(_CANOPY_GAP) / 2, work)
        for _ in range(_PIT_ROUNDS - 1):
            raster = _without_pits(raster, depth)
        return raster

    def _gap(self, metres: float) -> int:
        cells = math.ceil(metres * self.plane.metre / self.cell)
        return min(max(cells, _MIN_GAP_CELLS), _MAX_GAP_CELLS)


class SurfacePoints(NamedTuple):
    """What both rasters need to know about each point."""

    xyz: Floats
    """Map coordinates."""
    heights: Floats
    """Above the ground, in the cloud's unit."""
    ids: AnyArray
    """GROUND, LEFT_OUT, `_BUILDING`, or 0 for all others."""

    @classmethod
    def of(
        cls, cloud: PointCloud, clusters: Segmentation, heights: Floats, plane: MapPlane
    ) -> "SurfacePoints":
        kinds = np.zeros(clusters.id_count - LEFT_OUT, np.int8)
        classes = clusters.column(CLASS)
        for kind, has_class in (_BUILDING, is_building), (GROUND, is_ground), (LEFT_OUT, is_noise):
            kinds[np.flatnonzero(has_class(classes))] = kind
        kinds[[LEFT_OUT, GROUND]] = LEFT_OUT, GROUND
        ids = kinds.take(clusters.ids)
        ids[~np.isfinite(heights)] = LEFT_OUT
        xyz, heights = plane.points(cloud), np.ascontiguousarray(heights, np.float64)
        return cls(read_only(xyz), read_only(heights), ids)


@kernel
def _add_points(
    points: SurfacePoints,
    runs: Keys,
    scale: Floats,
    corner: tuple[int, int],
    raster: Floats,
    is_set: Mask,
    sums: Floats,
) -> None:
    """With no `sums`, the raster gets the largest height of the canopy in each cell.

    Otherwise it gets the highest elevation of the ground that the points' heights imply, and `sums`
    gets x, y, z and the number of the ground points.
    """
    xyz, heights, ids = points
    for run in runs:
        for row in span(run * _RUN, min((run + 1) * _RUN, len(ids))):
            x, y = xyz[row, 0] / scale[0] - corner[0], xyz[row, 1] / scale[1] - corner[1]
            if ids[row] == LEFT_OUT or not (0 <= x < raster.shape[1] and 0 <= y < raster.shape[0]):
                continue
            i, j = int(y), int(x)
            value = xyz[row, 2] - heights[row] * scale[2]
            if len(sums) == 0:
                value = max(heights[row], 0.0) * (ids[row] == 0)
            elif ids[row] == GROUND:
                # Sums of multiples of a step are exact, so a centroid never leaves its cell.
                sums[i, j, 0] += np.floor(x * STEPS) / STEPS
                sums[i, j, 1] += np.floor(y * STEPS) / STEPS
                sums[i, j, 2] += xyz[row, 2]
                sums[i, j, 3] += 1
            raster[i, j], is_set[i, j] = max(raster[i, j] if is_set[i, j] else value, value), True


def _close_gaps(raster: Floats, max_radius: float, work: Work) -> None:
    """Interpolate the small gaps between the cells around them."""
    is_gap = np.isnan(raster)
    is_near = is_gap.copy()
    is_near[1:] |= is_gap[:-1]
    is_near[:-1] |= is_gap[1:]
    is_near[:, 1:] |= is_gap[:, :-1]
    is_near[:, :-1] |= is_gap[:, 1:]
    rows, columns = np.nonzero(is_near & ~is_gap)
    rims = np.column_stack([columns + 0.5, rows + 0.5, raster[rows, columns]])
    interpolate_gaps(raster, rims, max_radius, work)


@kernel
def _without_pits(raster: Floats, depth: float) -> Floats:
    """A pit is empty, or far below three quarters of its neighbours. It gets the mean of those."""
    filled, values, width = raster.copy().ravel(), raster.ravel(), raster.shape[1]
    for row in span(1, len(raster) - 1):
        stop = (row + 1) * width - 1
        for start in range(row * width + 1, stop, WIDTH):
            own = load(values, start, stop, 0.0)
            is_known = own == own  # Only NaN differs from itself.
            level = select(is_known, own + depth, -np.inf)
            total = higher = known = broadcast(0.0)
            for step in -width - 1, -width, 1 - width, -1, 1, width - 1, width, width + 1:
                other = load(values, start + step, stop + step, 0.0)
                total += select(level < other, other, 0.0)
                higher += select(level < other, 1.0, 0.0)
                known += select((other == other) | ~is_known, 1.0, 0.0)
            is_pit = maximum(known * 0.75, 3.0) <= higher
            store(filled, start, stop, select(is_pit, total / higher, own))
    return filled.reshape(raster.shape)


@kernel
def _bounds_of_runs(points: SurfacePoints) -> Floats:
    """West, south, east and north of each run of consecutive rows, without those left out."""
    bounds = np.empty((-(-len(points.ids) // _RUN), 4))
    for run in range(len(bounds)):
        west, south, east, north = np.inf, np.inf, -np.inf, -np.inf
        for row in span(run * _RUN, min((run + 1) * _RUN, len(points.ids))):
            if points.ids[row] != LEFT_OUT:
                x, y = points.xyz[row, 0], points.xyz[row, 1]
                west, south, east, north = min(west, x), min(south, y), max(east, x), max(north, y)
        for side, value in enumerate((west, south, east, north)):
            bounds[run, side] = value
    return bounds


def _runs_within(window: Window, bounds: Floats, sides: tuple[float, float]) -> tuple[Keys, Window]:
    """The runs that may have points in a window, and the part of it that they cover."""
    cells = np.floor(bounds / (*sides, *sides))
    (runs,) = np.nonzero(((cells[:, :2] < window[2:]) & (cells[:, 2:] >= window[:2])).all(axis=1))
    if len(runs) == 0:
        return runs, window
    covered = Window(*map(int, (*cells[runs, :2].min(axis=0), *cells[runs, 2:].max(axis=0))))
    return runs, window.within(covered.padded(2))


class Raster:
    """A terrain or canopy height model, which is computed when it is saved or first used."""

    def __init__(
        self, surface: Surface, points: SurfacePoints, plane: MapPlane, cell: float | None
    ) -> None:
        self._surface, self._points, self._runs = surface, points, _bounds_of_runs(points)
        if cell is None:
            rows = np.flatnonzero(points.ids != LEFT_OUT)
            sample = points.xyz[rows[sample_of(len(rows), SPACING_SAMPLE)], :2]
            cell = automatic_cell(plan_spacing(sample / plane.scale[:2], len(rows)), plane)
        self.cell = cell
        """The cell size, in the cloud's unit."""
        self._grid = Grid(plane, cell)
        low, high = self._runs[:, :2].min(axis=0), self._runs[:, 2:].max(axis=0)
        self._window = self._grid.window_around(low, high)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north."""
        (x, y), (left, bottom, right, top) = self._grid.sides, self._window
        return left * x, bottom * y, right * x, top * y

    @cached_property
    def values(self) -> Floats:
        """Rows from north to south, with NaN where there is no data."""
        values = np.full(self._window.shape, np.nan)
        for block, part in self._blocks(Work()):
            values[self._window.slices(block)] = part
        return values

    def save(self, path: str | PathLike[str], work: Work | None = None) -> None:
        """Write a GeoTIFF."""
        layout, work = self._grid.layout(self._surface, self._window), work or Work()
        write_geotiff(Path(path), layout, self._blocks(work), work)

    def _blocks(self, work: Work) -> Iterator[tuple[Window, Floats]]:
        # Halving keeps the cores busy, unless the halos would repeat most of the work.
        side = max(self._window.shape)
        side = min(side if side < 4 * self._grid.halo(self._surface) else -(-side // 2), _BLOCK)
        blocks = [*self._window.blocks(side)]

        def compute(number: int, _: int) -> list[tuple[Window, Floats]]:
            values = self._grid.block(self._surface, self._points, self._runs, blocks[number], work)
            return [] if values is None else [(blocks[number], values)]

        for start in range(0, len(blocks), 4 * work.threads):
            work.report(start / len(blocks))
            some = range(start, min(start + 4 * work.threads, len(blocks)))
            yield from chain(*work.spread(compute, some, 1))

    def __repr__(self) -> str:
        rows, columns = self._window.shape
        size = f"{columns:,} by {rows:,} cells of {self.cell:g}"
        return f"<Raster of {TITLES[self._surface].lower()}: {size}>"
