"""Writes a raster as GeoTIFF, window by window, so that it is never whole in memory."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.files import drafting, failures_of, library_errors
from workbench.formats.writing import require_replaceable

RASTER_SUFFIXES = (".tif", ".tiff")
NODATA = -9999.0

_CACHE_BYTES = 64 << 20
_TILED = {"driver": "GTiff", "tiled": True, "sparse_ok": True, "bigtiff": "IF_SAFER"}


class Window(NamedTuple):
    """A rectangle of cells, counted from the map's origin. `right` and `top` are beyond it."""

    left: int
    bottom: int
    right: int
    top: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.top - self.bottom, self.right - self.left

    def padded(self, cells: int) -> "Window":
        return Window(self.left - cells, self.bottom - cells, self.right + cells, self.top + cells)

    def within(self, other: "Window") -> "Window":
        return Window(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def blocks(self, side: int) -> Iterator["Window"]:
        for bottom in range(self.bottom, self.top, side):
            for left in range(self.left, self.right, side):
                yield Window(left, bottom, left + side, bottom + side).within(self)

    def slices(self, part: "Window") -> tuple[slice, slice]:
        """Where a part lies in this window's array, whose rows run from north to south."""
        rows = slice(self.top - part.top, self.top - part.bottom)
        return rows, slice(part.left - self.left, part.right - self.left)


class Layout(NamedTuple):
    window: Window
    sides: tuple[float, float]
    crs: str
    is_elevation: bool
    """If not, the values are not in the vertical CRS, which is then left out."""
    unit: str
    title: str


def check_raster_suffix(path: Path) -> None:
    if path.suffix.lower() not in RASTER_SUFFIXES:
        raise WorkbenchError(f"Cannot write {path.name}: a raster needs the suffix .tif")


def check_raster_path(path: Path) -> None:
    check_raster_suffix(path)
    with failures_of("write", path):
        require_replaceable(path)


def write_geotiff(
    path: Path, layout: Layout, parts: Iterable[tuple[Window, Floats]], work: Work
) -> None:
    """The parts may come in any order. NaN, and cells that no part covers, become nodata."""
    import rasterio
    import rasterio.shutil
    from pyproj import CRS

    from workbench.formats.common.crs import parts_of

    check_raster_path(path)
    window, (width, height), crs = layout[:3]
    if crs and not layout.is_elevation:
        crs = parts_of(CRS(crs))[0].to_wkt()
    profile = {
        "height": window.shape[0],
        "width": window.shape[1],
        "crs": crs or None,
        "transform": rasterio.Affine(
            width, 0, window.left * width, 0, -height, window.top * height
        ),
    }
    with (
        failures_of("write", path),
        drafting(path) as draft,
        library_errors("GDAL failed"),
        rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, GTIFF_REPORT_COMPD_CS=True),
    ):
        # A compressed tile that two parts share would be stored twice, so compression comes last.
        plain = draft.with_name("plain.tif")
        with rasterio.open(
            plain, "w", count=1, dtype="float32", nodata=NODATA, **profile, **_TILED
        ) as file:
            file.units, file.descriptions = [layout.unit], [layout.title]
            for part, values in parts:
                place = rasterio.windows.Window.from_slices(*window.slices(part))
                file.write(
                    np.where(np.isnan(values), NODATA, values).astype(np.float32), 1, window=place
                )
        packing = {"compress": "DEFLATE", "predictor": 3, "zlevel": 1, "num_threads": work.threads}
        rasterio.shutil.copy(plain, draft, **_TILED, **packing)
        remove_sidecars(path)


def remove_sidecars(path: Path) -> None:
    """QGIS would go on showing the statistics and overviews of a raster that was replaced."""
    for suffix in (".aux.xml", ".ovr"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)
