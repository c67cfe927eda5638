import numpy as np
import pyproj
import pytest
import rasterio
import shapely

import workbench as wb
from tests.sites import HOUSE, SYSTEMS, elevation, in_local_metres, local_site, site
from workbench.analysis import rasters
from workbench.analysis.map_plane import MapPlane
from workbench.analysis.rasters import Grid, SurfacePoints
from workbench.core.errors import CancelledError
from workbench.core.units import METRES_IN
from workbench.core.work import Work
from workbench.formats.geotiff import write_geotiff


def opened(path):
    """The file, its values in metres, and the centres of its cells in the site's own metres."""
    with rasterio.open(path) as file:
        values = file.read(1, masked=True).filled(np.nan) * METRES_IN[file.units[0]]
        centers = shapely.points(*file.xy(*np.indices(values.shape).reshape(2, -1)))
        x, y = shapely.get_coordinates(in_local_metres(centers, file.crs.to_wkt())).T
        return file.profile, values.ravel(), x, y


@pytest.mark.parametrize("system", SYSTEMS)
def test_both_rasters_lie_on_the_site_in_any_crs(system, tmp_path):
    result = site(SYSTEMS[system])
    result.terrain().save(tmp_path / "dtm.tif")
    result.canopy().save(tmp_path / "chm.TIFF")
    profile, terrain, x, y = opened(tmp_path / "dtm.tif")
    inside = (abs(x - 30) < 29) & (abs(y - 20) < 19)
    assert terrain[inside] == pytest.approx(elevation(x, y)[inside], abs=0.005)
    assert (profile["compress"], profile["tiled"], profile["nodata"]) == ("deflate", True, -9999)
    if system != "ECEF":
        assert pyproj.CRS(profile["crs"].to_wkt()).equals(SYSTEMS[system], ignore_axis_order=True)
    other, canopy, *_ = opened(tmp_path / "chm.TIFF")
    assert other["transform"] == profile["transform"]
    assert not pyproj.CRS(other["crs"].to_wkt()).is_compound
    top = np.nanargmax(canopy)
    assert (canopy[top], x[top], y[top]) == (
        pytest.approx(20),
        pytest.approx(48, abs=1),
        pytest.approx(28, abs=1),
    )
    assert not canopy[shapely.contains_xy(HOUSE, x, y)].any()
    assert not np.isnan(canopy[inside]).any()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["chm.TIFF", "dtm.tif"]


def test_cells_are_round_and_aligned_and_a_scan_without_a_crs_gets_none(tmp_path):
    assert [site(crs).terrain().cell for crs in ("EPSG:32610", "EPSG:2992")] == [1, 2]
    raster = site(None).terrain(cell=7)
    assert raster.bounds == (499_996, 4_999_995, 500_066, 5_000_044)
    raster.save(tmp_path / "dtm.tif")
    with rasterio.open(tmp_path / "dtm.tif") as file:
        assert (file.crs, tuple(file.bounds)) == (None, raster.bounds)
        np.testing.assert_allclose(file.read(1, masked=True).filled(np.nan), raster.values)


def test_pits_are_filled_but_a_clearing_and_a_lake_stay():
    x, y = np.mgrid[0.5:60, 0.5:30].reshape(2, -1)
    is_low = (abs(x - 45) < 2) & (abs(y - 15) < 2) | (x % 7 == 3.5) & (y % 7 < 2) & (y > 2) & (
        y < 27
    )
    xyz = np.column_stack([x, y, np.where(is_low, 0, 20)])[np.hypot(x - 20, y - 15) > 6]
    labels = np.where(xyz[:, 2] == 0, wb.GROUND, 0).astype(np.int32)
    cloud = wb.PointCloud(xyz).with_setup(up="+z")
    canopy = wb.Result(cloud, wb.Segmentation.of_labels(labels)).canopy(1).values.round(9)
    assert canopy[14:16, 44:46].tolist() == [[0, 0], [0, 0]]
    assert np.isnan(canopy[12:18, 17:23]).all()
    assert (canopy[:, :13] == 20).all()
    assert (canopy[:, 28:42] == 20).all()


@pytest.mark.parametrize("surface", ["terrain", "canopy"])
def test_windows_from_nearby_points_join_into_the_whole(surface, tmp_path, monkeypatch):
    monkeypatch.setattr(rasters, "_TERRAIN_GAP", 16)
    result = site()
    rough = result.cloud.xyz + np.random.default_rng(0).normal(0, [0, 0, 0.2], (12_000, 3))
    result = wb.Result(
        wb.PointCloud(rough, attributes=result.cloud.attributes), result.segmentation
    )
    whole = result.raster(surface, 0.5).values
    grid = Grid(plane := MapPlane.of(result.cloud, result.up), 0.5)
    extent = grid.window_around(rough.min(axis=0), rough.max(axis=0))

    def part(window):
        left, bottom, right, top = np.multiply(window.padded(grid.halo(surface)), 0.5)
        rows = shapely.intersects_xy(shapely.box(left, bottom, right, top), *rough[:, :2].T)
        cloud, clusters = result.cloud.take(rows), result.segmentation.take(rows)
        points = SurfacePoints.of(cloud, clusters, result.heights[rows], plane)
        return window, grid.compute(surface, points, window, Work())

    path = tmp_path / "parts.tif"
    write_geotiff(path, grid.layout(surface, extent), map(part, extent.blocks(23)), Work())
    with rasterio.open(path) as file:
        np.testing.assert_allclose(file.read(1, masked=True).filled(np.nan), whole, atol=1e-4)
    monkeypatch.setattr(rasters, "_BLOCK", 32)
    np.testing.assert_allclose(result.raster(surface, 0.5).values, whole, atol=1e-9)


def test_a_far_point_costs_little_and_a_raster_too_large_is_refused(tmp_path):
    xyz, _, labels = local_site()
    clusters = wb.Segmentation.of_labels(np.append(labels, np.int32(wb.NOISE)))
    result = wb.Result(wb.PointCloud(np.vstack([xyz, (30_000, 30_000, 0)])), clusters)
    result.canopy(1).save(tmp_path / "chm.tif")
    assert (tmp_path / "chm.tif").stat().st_size < 300_000
    with pytest.raises(wb.WorkbenchError, match="300,000 by 300,000 cells; choose larger cells"):
        result.canopy(0.1)


def test_a_failed_write_keeps_the_old_file_and_a_finished_one_drops_its_overviews(tmp_path):
    for name in "dtm.tif", "dtm.tif.ovr":
        (tmp_path / name).write_text("old")
    (work := Work()).cancel()
    with pytest.raises(CancelledError):
        site().terrain().save(tmp_path / "dtm.tif", work)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old", "old"]
    site().terrain().save(tmp_path / "dtm.tif")
    assert [path.name for path in tmp_path.iterdir()] == ["dtm.tif"]
    with pytest.raises(wb.WorkbenchError, match=r"dtm\.png: a raster needs the suffix \.tif"):
        site().terrain().save(tmp_path / "dtm.png")
    with pytest.raises(wb.WorkbenchError, match="a canopy model needs the ground"):
        wb.cluster(local_site()[0], wb.KMeans(k=2)).canopy()


def test_clusters_classed_as_noise_or_ground_count_as_they_do_in_a_classified_file():
    result = site(classes=("building", "tree", "High noise", "ground"))
    assert np.nanmax(result.canopy(1).values) == pytest.approx(12)
    car = np.s_[8:10, 11:13]
    assert result.canopy(1).values[car].tolist() == [[0, 0], [0, 0]]
    rise = result.terrain(1).values[car] - site().terrain(1).values[car]
    assert rise == pytest.approx(1.5, abs=0.3)
