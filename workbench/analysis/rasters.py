"""The digital terrain model (DTM) and the canopy height model (CHM) of a result.

The edges of cells are at multiples of the cell size, and a cell depends only on the points within
`Raster.halo`. So windows that are computed separately join without seams.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from workbench.analysis.map_plane import MapPlane, plan_spacing
from workbench.core.arrays import AnyArray, Floats, Indices
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.jit import kernel
from workbench.core.labels import GROUND, LEFT_OUT
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.formats.geotiff import Layout, Window, write_geotiff
from workbench.segmentation.model import CLASS, Segmentation
from workbench.spatial.delaunay import interpolate_gaps
from workbench.spatial.geometry import span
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

_SPACINGS_PER_CELL = 1.25
_MIN_GAP_CELLS, _MAX_GAP_CELLS = 6, 800
_PIT_ROUNDS = 3
_BLOCK = 1024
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
        (left, bottom), (right, top) = (
            map(math.floor, each[:2] / self.sides) for each in (low, high)
        )
        if (right + 1 - left) * (top + 1 - bottom) > _MAX_CELLS:
            raise WorkbenchError(
                f"it would have {right + 1 - left:,} by {top + 1 - bottom:,} cells; "
                "choose larger cells, or crop the points that are far away"
            )
        return Window(left, bottom, right + 1, top + 1)

    def layout(self, surface: Surface, window: Window) -> Layout:
        """All that `write_geotiff` needs to know besides the values."""
        plane, is_elevation = self.plane, surface == "terrain"
        return Layout(
            window, self.sides, plane.crs, is_elevation, plane.height_unit, TITLES[surface]
        )

    def compute(
        self, surface: Surface, points: "SurfacePoints", window: Window, work: Work
    ) -> Floats:
        """The window's values, from north to south, with NaN where there is no data.

        `points` must include those in the halo, and may include any others.
        """
        values = np.empty(window.shape)
        for block in window.blocks(_BLOCK):
            values[window.slices(block)] = self._block(surface, points, block, work)
        return values

    def _gap(self, metres: float) -> int:
        cells = math.ceil(metres * self.plane.metre / self.cell)
        return min(max(cells, _MIN_GAP_CELLS), _MAX_GAP_CELLS)

    def _block(
        self, surface: Surface, points: "SurfacePoints", block: Window, work: Work
    ) -> Floats:
        halo, z_scale = self.halo(surface), self.plane.scale[2]
        padded = block.padded(halo)
        cells = np.zeros((*padded.shape, 6))
        cells[..., _TOP] = -np.inf
        arguments = points, np.array([*self.sides, z_scale]), padded[:2], cells
        for start in range(0, len(points.ids), 16 * POINTS_PER_PASS):
            work.check()
            _summarize(*arguments, start, min(start + 16 * POINTS_PER_PASS, len(points.ids)))
        has_points = cells[..., _TOP] > -np.inf
        if surface == "terrain":
            raster, ground = np.full(padded.shape, np.nan), cells[cells[..., _COUNT] > 0]
            centroids = ground[:, :_COUNT] / ground[:, _COUNT, None]
            interpolate_gaps(raster, centroids, self._gap(_TERRAIN_GAP) / 2, work)
            # No triangle reaches the edge of the scan, where the ground stage's model is used.
            np.copyto(raster, cells[..., _BELOW_TOP], where=np.isnan(raster) & has_points)
        else:
            raster = np.where(has_points, cells[..., _TOP], np.nan)
        _close_gaps(raster, self._gap(_CANOPY_GAP) / 2, work)
        for _ in range(_PIT_ROUNDS if surface == "canopy" else 0):
            raster = _without_pits(raster, _PIT_DEPTH * self.plane.metre * z_scale)
        return raster[halo:-halo, halo:-halo][::-1]


class SurfacePoints(NamedTuple):
    """What both rasters need to know about each point."""

    xyz: Floats
    """Map coordinates."""
    heights: Floats
    """Above the ground, in the cloud's unit."""
    ids: Indices
    """GROUND, LEFT_OUT, `_BUILDING`, or 0 for all others."""

    @classmethod
    def of(
        cls, cloud: PointCloud, clusters: Segmentation, heights: Floats, plane: MapPlane
    ) -> "SurfacePoints":
        kinds = np.append(
            np.where(clusters.column(CLASS) == "building", _BUILDING, 0), (LEFT_OUT, GROUND, 0)
        )
        ids = kinds.astype(np.int32)[clusters.ids]
        ids[~np.isfinite(heights)] = LEFT_OUT
        return cls(plane.points(cloud), np.asarray(heights, np.float64), ids)

    def take(self, rows: AnyArray) -> "SurfacePoints":
        return SurfacePoints(self.xyz.take(rows, axis=0), self.heights[rows], self.ids[rows])


_BUILDING = 1
_COUNT, _TOP, _BELOW_TOP = 3, 4, 5
"""A cell has the sums of its ground points' x, y and z, and then these three."""


@kernel
def _summarize(
    points: SurfacePoints,
    scale: Floats,
    corner: tuple[int, int],
    cells: Floats,
    start: int,
    stop: int,
) -> None:
    xyz, heights, ids = points
    for row in span(start, stop):
        x, y = xyz[row, 0] / scale[0] - corner[0], xyz[row, 1] / scale[1] - corner[1]
        if ids[row] != LEFT_OUT and 0 <= x < cells.shape[1] and 0 <= y < cells.shape[0]:
            cell, height = cells[int(y), int(x)], heights[row] * scale[2]
            top = max(height, 0.0) if ids[row] == 0 else 0.0
            if (top, xyz[row, 2] - height) > (cell[_TOP], cell[_BELOW_TOP]):
                cell[_TOP], cell[_BELOW_TOP] = top, xyz[row, 2] - height
            if ids[row] == GROUND:
                # Sums of multiples of 1/1024 are exact, so a centroid never leaves its cell.
                cell[0] += np.floor(x * 1024) / 1024
                cell[1] += np.floor(y * 1024) / 1024
                cell[2] += xyz[row, 2]
                cell[_COUNT] += 1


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
        self._surface, self._points = surface, points.take(np.flatnonzero(points.ids != LEFT_OUT))
        xyz = self._points.xyz
        if cell is None:
            cell = automatic_cell(plan_spacing(xyz[:, :2] / plane.scale[:2], len(xyz)), plane)
        self.cell = cell
        """The cell size, in the cloud's unit."""
        self._grid, self._index = Grid(plane, cell), Points(xyz)
        self._window = self._grid.window_around(self._index.low, self._index.high)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north."""
        (x, y), (left, bottom, right, top) = self._grid.sides, self._window
        return left * x, bottom * y, right * x, top * y

    @cached_property
    def values(self) -> Floats:
        """Rows from north to south, in the unit of z, with NaN where there is no data."""
        values = np.full(self._window.shape, np.nan)
        for block, part in self._blocks(Work()):
            values[self._window.slices(block)] = part
        return values

    def save(self, path: str | PathLike[str], work: Work | None = None) -> None:
        """Write a GeoTIFF."""
        layout, work = self._grid.layout(self._surface, self._window), work or Work()
        write_geotiff(Path(path), layout, self._blocks(work), work)

    def _blocks(self, work: Work) -> Iterator[tuple[Window, Floats]]:
        """Only blocks near points are computed, each from the points of the blocks around it."""
        grid, window, xyz = self._grid, self._window, self._points.xyz
        halo = grid.halo(self._surface)
        side = max(_BLOCK // 2, halo)
        sides = np.multiply(grid.sides, side)
        squares = group_by_voxel(self._index, (sides[0], sides[1], np.inf), work)
        places = np.floor(xyz[squares.rows[squares.first[:-1]], :2] / sides).astype(int).tolist()
        members = dict(
            zip(map(tuple, places), np.split(squares.rows, squares.first[1:-1]), strict=True)
        )
        near: dict[Window, list[Indices]] = {}
        for (x, y), rows in members.items():
            for i, j in np.ndindex(3, 3):
                block = Window(x + i - 1, y + j - 1, x + i, y + j).scaled(side).within(window)
                if min(block.shape) > 0:
                    near.setdefault(block, []).append(rows)
        blocks = list(near)

        def compute(number: int, _: int) -> Floats:
            points = self._points.take(np.concatenate(near[blocks[number]]))
            return grid.compute(self._surface, points, blocks[number], work)

        for start in range(0, len(blocks), 4 * work.threads):
            work.report(start / len(blocks))
            some = range(start, min(start + 4 * work.threads, len(blocks)))
            yield from zip(blocks[start:], work.spread(compute, some, 1), strict=False)

    def __repr__(self) -> str:
        rows, columns = self._window.shape
        size = f"{columns:,} by {rows:,} cells of {self.cell:g}"
        return f"<Raster of {TITLES[self._surface].lower()}: {size}>"
