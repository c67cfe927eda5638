import json
import pickle

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely

import workbench as wb
from tests.sites import CAR, HOUSE, SYSTEMS, TREES, in_local_metres, iou, local_site, site
from workbench.core.cloud import Source
from workbench.core.work import Work
from workbench.formats.vector import write_shapes

SUFFIXES = ".gpkg", ".geojson"


def layers(path):
    """The CRS, and each layer's geometries and columns, as GDAL reads them."""
    found = {}
    for name, _ in pyogrio.list_layers(path):
        facts, _, geometries, values = pyogrio.raw.read(path, layer=name)
        columns = dict(zip(facts["fields"], values, strict=True))
        kinds = columns.pop("layer", np.full(len(geometries), name))
        for kind in set(kinds):
            own = {key: each[kinds == kind] for key, each in columns.items()}
            found[kind] = shapely.from_wkb(geometries[kinds == kind]), own
    return facts["crs"], found


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("system", SYSTEMS)
def test_shapes_lie_on_the_site_in_any_crs(system, suffix, tmp_path):
    table = site(SYSTEMS[system]).table
    table.save(path := tmp_path / f"site{suffix}")
    crs, found = layers(path)
    if system != "ECEF":
        expected = SYSTEMS[system] if suffix == ".gpkg" else "EPSG:4326"
        assert pyproj.CRS(crs).equals(expected, ignore_axis_order=True)
    shapes = {name: in_local_metres(each, crs) for name, (each, _) in found.items()}
    assert iou(shapes["buildings"][0], HOUSE) > 0.94
    assert iou(shapes["outlines"][0], CAR) > 0.7
    order = found["tops"][1]["cluster"].argsort()
    assert shapely.get_coordinates(shapes["tops"][order[1:3]]) == pytest.approx(
        np.array(TREES)[:, :2], abs=0.01
    )
    metre = 0.3048 if system == "feet" else 1
    assert shapely.area(shapes["crowns"]) == pytest.approx(
        table["crown_area"][1:3] * metre**2, rel=0.002
    )
    for name, values in table.columns().items():
        read = found["tops"][1][name][order]
        assert read.tolist() == pytest.approx(values.tolist(), nan_ok=True)
    assert [*tmp_path.iterdir()] == [path]


def test_geojson_follows_rfc_7946_also_across_the_antimeridian(tmp_path):
    xyz = local_site()[0]
    crs = pyproj.CRS("EPSG:32760")
    east, north = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(180, -16.8)
    cloud = wb.PointCloud(
        np.add(xyz, (east - 40, north, 0)), source=Source(unit="m", crs=crs.to_wkt())
    )
    wb.Result(cloud, site().segmentation).table.save(tmp_path / "site.geojson")
    whole = json.loads((tmp_path / "site.geojson").read_text(), parse_constant=pytest.fail)
    assert whole.keys() == {"type", "features"}
    shapes = [shapely.geometry.shape(each["geometry"]) for each in whole["features"]]
    polygons = shapely.get_parts([each for each in shapes if each.area])
    assert len(polygons) == 5
    assert shapely.is_ccw(shapely.get_exterior_ring(polygons)).all()
    assert (shapely.length(polygons) < 0.001).all()
    assert abs(shapely.get_coordinates(shapes)[:, 0]).max() == 180


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("claimed", ["", pyproj.CRS(4978).to_wkt()], ids=["none", "false ECEF"])
def test_without_a_crs_the_coordinates_stay_and_are_not_taken_for_degrees(
    claimed, suffix, tmp_path
):
    result = site(None)
    result = result.on(wb.PointCloud(result.cloud.xyz, source=Source(crs=claimed)).with_setup())
    result.table.save(path := tmp_path / f"site{suffix}")
    crs, found = layers(path)
    assert crs is None or pyproj.CRS(crs).is_engineering
    assert sorted(shapely.get_x(found["tops"][0])) == sorted(result.table["top_x"])


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kind", ["", "Building"])
def test_points_and_lines_get_valid_polygons_and_text_stays_text(kind, suffix, tmp_path):
    xyz = np.array([(0, 0, 0), (5, 5, 1), (6, 6, 2), (7, 7, 0), (9, 0, 0), (9, 0, 3)]) + 5e5
    names = ['"; 100%\n{x}', "Eiche ü 树", ""]
    clusters = wb.Segmentation.of_labels(np.array([0, 4, 4, 4, 9, 9], np.int32))
    clusters = clusters.with_column("name", names).with_column("class", [kind] * 3)
    folder = tmp_path / "a!b ü.zip"
    folder.mkdir()
    cloud = wb.PointCloud(xyz, source=site().cloud.source)
    wb.Result(cloud, clusters).table.save(path := folder / f"odd{suffix}")
    outlines, columns = layers(path.rename(tmp_path / path.name))[1][
        "buildings" if kind else "outlines"
    ]
    assert shapely.is_valid(outlines).all()
    assert shapely.area(outlines).all()
    assert (columns["name"].tolist(), columns["cluster"].tolist()) == (names, [0, 4, 9])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_parts_in_other_systems_are_appended_and_no_clusters_give_an_empty_layer(suffix, tmp_path):
    parts = [pickle.loads(pickle.dumps(site(crs).table)).shapes(Work()) for crs in (2992, 32610)]
    write_shapes(path := tmp_path / f"all{suffix}", parts, Work())
    crs, found = layers(path)
    assert iou(*in_local_metres(found["buildings"][0], crs)) > 0.95
    with pytest.raises(wb.WorkbenchError, match="only some of the scans have a CRS"):
        write_shapes(path, [*parts, site(None).table.shapes(Work())], Work())
    assert len(layers(path)[1]["tops"][0]) == 8
    wb.cluster(np.eye(3), wb.DBSCAN(eps=0.1)).table.save(path)
    assert pyogrio.read_info(path)["features"] == 0
    assert [*tmp_path.iterdir()] == [path]


def test_a_geopackage_that_is_open_elsewhere_is_not_replaced(tmp_path):
    (tmp_path / "site.gpkg-wal").touch()
    with pytest.raises(wb.WorkbenchError, match="another program has it open"):
        site().table.save(tmp_path / "site.gpkg")


def test_a_scan_with_y_up_is_seen_from_above():
    xyz, _, _ = local_site()
    cloud = wb.PointCloud(xyz[:, [0, 2, 1]] * (1, 1, -1)).with_setup(up="+y")
    result = wb.Result(cloud, site().segmentation)
    assert iou(result.table.shapes(Work()).outlines[0], HOUSE) > 0.94
    assert result.terrain(1).values[20, 30] == pytest.approx(100 + 6.1 - 1.95, abs=0.005)
