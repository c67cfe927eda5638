"""From labelled points to a GeoPackage, GeoJSON, rasters and classified LAZ, against scripts.

The scripts use GeoPandas, startinpy, SciPy, rasterio and laspy, as an experienced user would.
"""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import geopandas
import laspy
import numpy as np
import pyogrio
import rasterio
import shapely
import startinpy
from rasterio.fill import fillnodata
from scipy import ndimage

import workbench as wb
from benchmarks.race import Outcome, Race, timed
from benchmarks.scans import Scans
from workbench.core.arrays import AnyArray, Floats, Keys

_COPIES = 3
"""The tile is repeated so many times along x and y."""
_CELL = 0.5
_BAR = 2.0


def outcomes(scans: Scans) -> Iterator[Outcome]:
    tile = wb.read(scans.tile_file)
    small = wb.run(tile, "forest")
    with tempfile.TemporaryDirectory() as name:
        for result in small, _repeated(small):
            race = partial(_race, result, Path(name))
            for suffix in ".gpkg", ".geojson":
                yield race(f"trees{suffix}", _our_shapes, "GeoPandas", _their_shapes, _same_areas)
            yield race("terrain.tif", _our_terrain, "startinpy", _their_terrain, _same_cells)
            yield race("canopy.tif", _our_canopy, "SciPy and GDAL", _their_canopy, _same_cells)
        # Both spend nearly all their time in lazrs.
        peer = partial(_their_classes, laspy.read(scans.tile_file))
        ours = partial(_our_classes, tile)
        yield replace(
            _race(small, Path(name), "classes.laz", ours, "laspy", peer, _same_classes), bar=1
        )


Writer = Callable[[wb.Result, Path], None]


def _race(
    result: wb.Result,
    folder: Path,
    name: str,
    write: Writer,
    peer: str,
    peer_write: Writer,
    compare: Callable[[Path, Path], float],
) -> Race:
    def vacant(path: Path) -> Path:
        path.unlink(missing_ok=True)
        return path

    paths = folder / name, folder / f"peer_{name}"
    ours, theirs = (
        timed(partial(each, result), partial(vacant, path)).seconds
        for each, path in zip((write, peer_write), paths, strict=True)
    )
    case = f"{name}, {len(result.labels):,} points in {result.cluster_count:,} trees"
    share = compare(*paths)
    return Race(case, ours, peer, theirs, _BAR, f"{share:.1%} of values agree", share > 0.9)


def _repeated(result: wb.Result) -> wb.Result:
    xyz, labels, count = result.cloud.xyz, result.labels, result.cluster_count
    shifts = [np.ptp(xyz, axis=0) * (x, y, 0) for x, y in np.ndindex(_COPIES, _COPIES)]
    fields = {"height_above_ground": np.tile(_heights(result), len(shifts))}
    cloud = wb.PointCloud(
        np.vstack([xyz + each for each in shifts]), None, fields, result.cloud.source
    )
    ids = [np.where(labels < 0, labels, labels + n * count) for n in range(len(shifts))]
    clusters = wb.Segmentation(np.concatenate(ids))
    return wb.Result(cloud, clusters.with_column("class", ["vegetation"] * count * len(shifts)))


def _heights(result: wb.Result) -> Floats:
    assert result.heights is not None
    return result.heights


def _our_shapes(result: wb.Result, path: Path) -> None:
    result.table.save(path)


def _their_shapes(result: wb.Result, path: Path) -> None:
    """It gets the table's columns for nothing, and makes all hulls in one call."""
    rows = np.flatnonzero(result.labels >= 0)
    rows = rows[np.argsort(result.labels[rows], kind="stable")]
    columns, crs = result.table.columns(), result.cloud.source.crs
    lines = shapely.linestrings(result.cloud.xyz[rows, :2], indices=result.labels[rows])
    crowns = geopandas.GeoDataFrame(columns, geometry=shapely.convex_hull(lines), crs=crs)
    tops = crowns.set_geometry(shapely.points(columns["top_x"], columns["top_y"]), crs=crs)
    if path.suffix == ".gpkg":
        crowns.to_file(path, layer="crowns")
        tops.to_file(path, layer="tops")
    else:
        both = geopandas.pd.concat([crowns, tops]).to_crs(4326)
        path.write_text(both.to_json(drop_id=True))


def _same_areas(*paths: Path) -> float:
    layer = "crowns" if paths[0].suffix == ".gpkg" else 0
    areas = (shapely.area(shapely.from_wkb(pyogrio.raw.read(p, layer)[2])) for p in paths)
    ours, theirs = map(np.sort, areas)
    return float(np.isclose(ours, theirs, rtol=0.01, atol=0).mean())


def _our_terrain(result: wb.Result, path: Path) -> None:
    result.terrain(_CELL).save(path)


def _our_canopy(result: wb.Result, path: Path) -> None:
    result.canopy(_CELL).save(path)


def _cells(xyz: Floats) -> tuple[Keys, tuple[int, int], Floats]:
    """Each point's cell, the raster's shape, and its south-west corner."""
    x, y = xyz[:, 0] / _CELL, xyz[:, 1] / _CELL
    left, bottom = np.floor([x.min(), y.min()])
    rows, columns = int(np.ceil(y.max()) - bottom), int(np.ceil(x.max()) - left)
    cells = (y - bottom).astype(int).clip(max=rows - 1) * columns
    cells += (x - left).astype(int).clip(max=columns - 1)
    return cells, (rows, columns), np.array([left, bottom]) * _CELL


def _their_terrain(result: wb.Result, path: Path) -> None:
    """It triangulates only one point of each cell, as we do. SciPy's Qhull is slower."""
    xyz, is_ground = result.cloud.xyz, result.labels == wb.GROUND
    cells, shape, corner = _cells(xyz)
    chosen = np.full(shape[0] * shape[1], -1)
    chosen[cells[is_ground]] = np.flatnonzero(is_ground)
    tin = startinpy.DT()
    tin.insert(xyz[chosen[chosen >= 0]] - (*corner, 0), insertionstrategy="BBox")
    centers = (np.indices(shape).reshape(2, -1)[::-1].T + 0.5) * _CELL
    _save(path, tin.interpolate({"method": "TIN"}, centers).reshape(shape), corner, result)


def _their_canopy(result: wb.Result, path: Path) -> None:
    cells, shape, corner = _cells(result.cloud.xyz)
    highest = np.full(shape[0] * shape[1], -1.0)
    np.maximum.at(highest, cells, np.where(result.labels == wb.GROUND, 0, _heights(result).clip(0)))
    canopy = highest.reshape(shape).astype(np.float32)
    canopy = fillnodata(canopy, canopy >= 0, max_search_distance=6)
    median = ndimage.median_filter(canopy, 3)
    _save(path, np.where(median > canopy + 1, median, canopy), corner, result)


def _save(path: Path, values: AnyArray, corner: Floats, result: wb.Result) -> None:
    (rows, columns), crs = values.shape, result.cloud.source.crs
    transform = rasterio.Affine(_CELL, 0, corner[0], 0, -_CELL, corner[1] + rows * _CELL)
    packing = {
        "tiled": True,
        "compress": "DEFLATE",
        "predictor": 3,
        "zlevel": 1,
        "num_threads": "ALL_CPUS",
    }
    with rasterio.open(
        path, "w", "GTiff", columns, rows, 1, crs, transform, "float32", **packing
    ) as file:
        file.write(values[::-1].astype(np.float32), 1)


def _same_cells(*paths: Path) -> float:
    """Each cell's highest neighbour is compared, since the two fill pits in different ways."""
    with rasterio.open(paths[0]) as ours, rasterio.open(paths[1]) as theirs:
        first, second = (ndimage.maximum_filter(each.read(1), 3) for each in (ours, theirs))
        has_data = ours.read_masks(1) > 0
    return float((abs(first - second) < 0.25)[has_data].mean())


def _our_classes(cloud: wb.PointCloud, result: wb.Result, path: Path) -> None:
    wb.write(path, cloud, result, classify=True)


def _their_classes(original: Any, result: wb.Result, path: Path) -> None:
    las = laspy.LasData(original.header.copy(), original.points.copy())
    las.add_extra_dims([laspy.ExtraBytesParams(n, "i4") for n in ("cluster", "cluster_class")])
    las.cluster, las.cluster_class = result.labels, result.labels >= 0
    trees = 3 + np.digitize(_heights(result), [0.5, 2])
    las.classification = np.select([result.labels >= 0, result.labels == wb.GROUND], [trees, 2], 1)
    las.write(path)


def _same_classes(*paths: Path) -> float:
    ours, theirs = (np.asarray(laspy.read(path).classification) for path in paths)
    return float((ours == theirs).mean())
