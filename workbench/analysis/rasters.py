"""The digital terrain model (DTM) and the canopy height model (CHM) of a result.

The edges of cells are at multiples of the cell size, and a cell depends only on the points within
`Grid.halo`. So windows that are computed separately join without seams.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from workbench.analysis.map_plane import MapPlane, plan_spacing
from workbench.core.arrays import AnyArray, Floats, Indices, read_only
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.jit import kernel
from workbench.core.labels import GROUND, LEFT_OUT
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.formats.geotiff import Layout, Window, write_geotiff
from workbench.formats.las.classes import is_building
from workbench.segmentation.model import CLASS, Segmentation
from workbench.spatial.delaunay import STEPS, interpolate_gaps
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import Points
from workbench.spatial.voxels import group_by_voxel

Surface = Literal["terrain", "canopy"]
TITLES: dict[Surface, str] = {"terrain": "Terrain elevation", "canopy": "Canopy height"}

# These lengths are in metres.
_FINEST_CELL = 0.5
_TERRAIN_GAP, _CANOPY_GAP = 80.0, 6.0
"""The diameters of the largest gaps that are interpolated."""
_PIT_DEPTH = 1.0

_BUILDING = 1
_SPACINGS_PER_CELL = 1.25
_MIN_GAP_CELLS, _MAX_GAP_CELLS = 6, 800
_PIT_ROUNDS = 3
_BLOCK = 1024
_SQUARE = 64
"""In a large raster, the points are grouped by squares of this many cells a side."""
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
        values, rows = np.empty(window.shape), np.arange(len(points.ids), dtype=np.int32)
        for block in window.blocks(_BLOCK):
            padded = block.padded(self.halo(surface))
            part = self.surface_in(surface, padded, points, rows, work)
            values[window.slices(block)] = part[padded.slices(block)]
        return values

    def surface_in(
        self, surface: Surface, window: Window, points: "SurfacePoints", rows: Indices, work: Work
    ) -> Floats:
        """As `compute`, but from only these rows, and as if there were no points in the halo."""
        sums = np.zeros((*window.shape, 4) if surface == "terrain" else (0, 0, 4))
        raster = np.full(window.shape, np.nan)
        scale = np.array([*self.sides, self.plane.scale[2]])
        for start in range(0, len(rows), 16 * POINTS_PER_PASS):
            work.check()
            some = rows[start : start + 16 * POINTS_PER_PASS]
            _add_points(points, some, scale, window[:2], raster, sums)
        if surface == "terrain":
            # No triangle reaches the edge of the scan, where the ground stage's model is used.
            modelled, raster = raster, np.full(window.shape, np.nan)
            sums = sums.reshape(-1, 4).compress(sums[..., 3].ravel() > 0, axis=0)
            interpolate_gaps(raster, sums[:, :3] / sums[:, 3:], self._gap(_TERRAIN_GAP) / 2, work)
            np.copyto(raster, modelled, where=np.isnan(raster))
        _close_gaps(raster, self._gap(_CANOPY_GAP) / 2, work)
        for _ in range(_PIT_ROUNDS if surface == "canopy" else 0):
            raster = _without_pits(raster, _PIT_DEPTH * self.plane.metre)
        return raster[::-1]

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
        kinds[np.flatnonzero(is_building(clusters.column(CLASS)))] = _BUILDING
        kinds[[LEFT_OUT, GROUND]] = LEFT_OUT, GROUND
        ids = kinds.take(clusters.ids)
        ids[~np.isfinite(heights)] = LEFT_OUT
        xyz, heights = plane.points(cloud), np.ascontiguousarray(heights, np.float64)
        return cls(read_only(xyz), read_only(heights), ids)


@kernel
def _add_points(
    points: SurfacePoints,
    rows: Indices,
    scale: Floats,
    corner: tuple[int, int],
    raster: Floats,
    sums: Floats,
) -> None:
    """With no `sums`, the raster gets the largest height of the canopy in each cell.

    Otherwise it gets the highest elevation of the ground that the points' heights imply, and `sums`
    gets x, y, z and the number of the ground points.
    """
    xyz, heights, ids = points
    for row in rows:
        x, y = xyz[row, 0] / scale[0] - corner[0], xyz[row, 1] / scale[1] - corner[1]
        if ids[row] == LEFT_OUT or not (0 <= x < raster.shape[1] and 0 <= y < raster.shape[0]):
            continue
        i, j = int(y), int(x)
        value = xyz[row, 2] - heights[row] * scale[2]
        if len(sums) == 0:
            value = max(heights[row], 0.0) if ids[row] == 0 else 0.0
        elif ids[row] == GROUND:
            # Sums of multiples of a step are exact, so a centroid never leaves its cell.
            sums[i, j, 0] += np.floor(x * STEPS) / STEPS
            sums[i, j, 1] += np.floor(y * STEPS) / STEPS
            sums[i, j, 2] += xyz[row, 2]
            sums[i, j, 3] += 1
        raster[i, j] = np.fmax(raster[i, j], value)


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
    """A pit is a cell far below most of its eight neighbours. It gets the mean of those."""
    filled = raster.copy()
    for row in range(1, raster.shape[0] - 1):
        for column in range(1, raster.shape[1] - 1):
            total, count = 0.0, 0
            for i in range(-1, 2):
                for j in range(-1, 2):
                    is_higher = raster[row + i, column + j] > raster[row, column] + depth
                    total += raster[row + i, column + j] if is_higher else 0.0
                    count += is_higher
            if count >= 6:
                filled[row, column] = total / count
    return filled


class Raster:
    """A terrain or canopy height model, which is computed when it is saved or first used."""

    def __init__(
        self, surface: Surface, points: SurfacePoints, plane: MapPlane, cell: float | None
    ) -> None:
        if not (is_used := points.ids != LEFT_OUT).all():
            xyz, heights, ids = (each.compress(is_used, axis=0) for each in points)
            points = SurfacePoints(read_only(xyz), read_only(heights), ids)
        if cell is None:
            spacing = plan_spacing(points.xyz[:, :2], len(points.xyz), plane.scale[:2])
            cell = automatic_cell(spacing, plane)
        self.cell = cell
        """The cell size, in the cloud's unit."""
        self._surface, self._points, self._index = surface, points, Points(points.xyz)
        self._grid = Grid(plane, cell)
        self._window = self._grid.window_around(self._index.low, self._index.high)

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
        grid, halo = self._grid, self._grid.halo(self._surface)
        rows_in = self._row_finder(work)
        # Two blocks keep two cores busy, and more would only repeat more halos.
        side = min(max(-(-max(self._window.shape) // 2), _BLOCK // 4), _BLOCK)
        blocks = [*self._window.blocks(side)]

        def compute(number: int, _: int) -> list[tuple[Window, Floats]]:
            block = blocks[number]
            padded = block.padded(halo).within(self._window.padded(1))
            if len(rows := rows_in(padded)) == 0:
                return []
            values = grid.surface_in(self._surface, padded, self._points, rows, work)
            return [(block, values[padded.slices(block)])]

        for start in range(0, len(blocks), 4 * work.threads):
            work.report(start / len(blocks))
            some = range(start, min(start + 4 * work.threads, len(blocks)))
            yield from chain(*work.spread(compute, some, 1))

    def _row_finder(self, work: Work) -> Callable[[Window], Indices]:
        """A function that gives the rows in a window and few others, unless all are as quick."""
        if max(self._window.shape) <= 2 * _BLOCK:
            everything = np.arange(len(self._index), dtype=np.int32)
            return lambda _: everything
        width, height = np.multiply(self._grid.sides, _SQUARE)
        rows, first = group_by_voxel(self._index, (width, height, np.inf), work)
        x, y = (np.floor(self._index.values[rows[first[:-1]], :2] / (width, height)) * _SQUARE).T

        def find(window: Window) -> Indices:
            left, bottom, right, top = window.padded(_SQUARE)
            (near,) = np.nonzero((left <= x) & (x < right) & (bottom <= y) & (y < top))
            return np.concatenate([rows[:0], *(rows[first[n] : first[n + 1]] for n in near)])

        return find

    def __repr__(self) -> str:
        rows, columns = self._window.shape
        size = f"{columns:,} by {rows:,} cells of {self.cell:g}"
        return f"<Raster of {TITLES[self._surface].lower()}: {size}>"
