import struct

import laspy
import numpy as np
import pyproj
import pytest

from tests.formats.las_files import geo_keys, reread, survey
from workbench import formats
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.formats.las import laz


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("point_format", range(11))
def test_an_export_keeps_the_records_and_adds_the_cluster(tmp_path, clusters, point_format, suffix):
    data = survey(point_format, "1.4", "EPSG:26910")
    cloud = reread(data, tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(cloud.xyz, data.xyz)
    np.testing.assert_array_equal(cloud.attributes["return_number"], data.return_number)
    formats.write(tmp_path / f"b{suffix}", cloud, clusters)
    export = laspy.read(tmp_path / f"b{suffix}")
    for name in data.points.array.dtype.names:
        assert export.points.array[name].tobytes() == data.points.array[name].tobytes()
    np.testing.assert_array_equal(export["cluster"], clusters.labels, strict=True)
    np.testing.assert_array_equal(export.xyz, data.xyz)
    data.update_header()
    for total in ("mins", "maxs", "number_of_points_by_return"):
        np.testing.assert_array_equal(getattr(export.header, total), getattr(data.header, total))
    assert export.header.parse_crs().to_epsg() == 26910
    assert export.header.are_points_compressed == (suffix == ".laz")
    assert export.header.point_format.id == point_format


@pytest.mark.parametrize("in_parallel", [False, True])
def test_chunks_join_without_a_seam(tmp_path, monkeypatch, in_parallel):
    monkeypatch.setattr(laz, "CHUNK", 7)
    monkeypatch.setattr(laz, "batching", lambda size: laz.Batching(in_parallel, 15))
    data = survey()
    formats.write(tmp_path / "b.laz", reread(data, tmp_path / "a.laz"))
    assert laspy.read(tmp_path / "b.laz").points.array.tobytes() == data.points.array.tobytes()


def test_las_1_0_and_a_wrong_count_of_records(tmp_path):
    data = survey(1, "1.1", "EPSG:26910")
    data.write(tmp_path / "a.las")
    content = bytearray((tmp_path / "a.las").read_bytes())
    content[25], content[100:104] = 0, b"\xff\xff\xff\x7f"
    (tmp_path / "a.las").write_bytes(content)
    cloud = formats.read(tmp_path / "a.las")
    assert (cloud.source.format, cloud.source.unit) == ("LAS 1.0, point format 1", "m")
    formats.write(tmp_path / "b.las", cloud)
    np.testing.assert_array_equal(laspy.read(tmp_path / "b.las").xyz, data.xyz)


def test_extra_bytes_are_scaled_and_no_data_is_nan(tmp_path):
    width = laspy.ExtraBytesParams("pulse width", "u2", scales=[0.5], offsets=[1], no_data=[9])
    data = survey(extras=[width, laspy.ExtraBytesParams("triple", "3i2")])
    data.points.array["pulse width"] = np.arange(40)
    cloud = reread(data, tmp_path / "a.las")
    np.testing.assert_array_equal(cloud.attributes["pulse width"][8:11], [5, np.nan, 6])
    np.testing.assert_array_equal(cloud.attributes["triple"], data["triple"], strict=True)
    formats.write(tmp_path / "b.las", cloud)
    assert laspy.read(tmp_path / "b.las").points.array.tobytes() == data.points.array.tobytes()


@pytest.mark.parametrize(("red", "shown"), [(200, 200), (200 * 256, 200), (0, None)])
def test_colours_may_have_8_bits_or_16_or_be_unset(tmp_path, red, shown):
    data = survey()
    data.red[:], data.green[:], data.blue[:] = red, 0, 0
    colors = reread(data, tmp_path / "a.las").colors
    assert (colors if colors is None else colors[0, 0]) == shown


@pytest.mark.parametrize(
    ("keys", "unit", "scale"),
    [
        ({1024: 1, 3072: 26910}, "m", [1, 1, 1]),
        ({1024: 1, 3072: 2264}, "US ft", [1, 1, 1]),
        ({1024: 1, 3072: 26910, 3076: 9002}, "ft", [1, 1, 1]),
        ({1024: 1, 2048: 4269, 3072: 32767, 3076: 9002}, "ft", [1, 1, 1]),
        ({1024: 1, 3072: 26910, 4099: 9002}, "m", [1, 1, 0.3048]),
        ({1024: 1, 3072: 2992, 4096: 5703}, "m", [0.3048, 0.3048, 1]),
        ({1024: 2, 2048: 4326}, "", [1, 1, 1]),  # These coordinates cannot be degrees.
        ({3072: 1234}, "", [1, 1, 1]),
    ],
)
def test_units(tmp_path, keys, unit, scale):
    data = survey()
    data.vlrs.extend(geo_keys(keys))
    cloud = reread(data, tmp_path / "a.las")
    assert cloud.source.unit == unit
    np.testing.assert_allclose(cloud.positions, data.xyz * scale)


@pytest.mark.parametrize("suffix", [".las", ".ply", ".pcd"])
def test_degrees_are_clustered_in_metres_and_exported_as_they_were(tmp_path, suffix):
    data = survey(6, "1.4", "EPSG:4326")
    data.header.scales, data.header.offsets = np.full(3, 1e-11), np.array([-94.7, 31.0, 0])
    data = laspy.LasData(data.header, laspy.PackedPointRecord(data.points.array, data.point_format))
    original = reread(data, tmp_path / "a.las")
    formats.write(tmp_path / f"b{suffix}", original)
    cloud = formats.read(tmp_path / f"b{suffix}")
    np.testing.assert_array_equal(cloud.xyz, data.xyz)
    distance = pyproj.Geod(ellps="WGS84").inv(*data.xyz[0, :2], *data.xyz[1, :2])[2]
    assert np.linalg.norm(cloud.positions[0] - cloud.positions[1]) == pytest.approx(distance, 1e-6)
    assert (cloud.source.unit, cloud.source.crs_name) == ("m", "WGS 84")
    formats.write(tmp_path / "c.las", cloud)
    assert laspy.read(tmp_path / "c.las").header.parse_crs().to_epsg() == 4326


def test_other_clouds_get_the_coarsest_grid_that_holds_them(tmp_path, cloud):
    formats.write(tmp_path / "a.las", cloud)
    export = laspy.read(tmp_path / "a.las")
    assert export.header.scales.tolist() == [0.001] * 3
    np.testing.assert_allclose(export.xyz, cloud.xyz, rtol=1e-15)
    assert export.red.tolist() == [257 * int(red) for red in cloud.colors[:, 0]]
    assert not any(name.startswith("exact") for name in export.point_format.dimension_names)


def test_fields_in_another_spelling_find_their_dimension(tmp_path):
    formats.write(tmp_path / "a.las", PointCloud([[1, 2]], None, {"ReturnNumber": [3.0]}))
    assert list(laspy.read(tmp_path / "a.las").return_number) == [3]
    assert dict(formats.read(tmp_path / "a.las").attributes) == {"ReturnNumber": [3.0]}


def test_points_that_are_not_finite_are_withheld(tmp_path):
    formats.write(tmp_path / "a.las", PointCloud([[1, 2, np.pi], [np.nan, 0, 0]]))
    export = laspy.read(tmp_path / "a.las")
    assert list(export.withheld) == [0, 1]
    np.testing.assert_allclose(export.xyz[0], [1, 2, np.pi], rtol=0, atol=1e-9)


def test_points_that_another_program_moved_stay_moved(tmp_path):
    formats.write(tmp_path / "a.las", PointCloud([[np.pi, 0, 0], [-np.pi, 0, 0]]))
    export = laspy.read(tmp_path / "a.las")
    export.x, export.classification = -np.asarray(export.x), [2, 6]
    cloud = reread(export, tmp_path / "b.las")
    np.testing.assert_allclose(cloud.xyz[:, 0], [-np.pi, np.pi], atol=1e-7)
    assert cloud.attributes["classification"].tolist() == [2, 6]


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_a_claim_of_more_points_is_refused(tmp_path, opened, suffix):
    survey().write(tmp_path / f"a{suffix}")
    content = bytearray((tmp_path / f"a{suffix}").read_bytes())
    content[107:111] = struct.pack("<I", 4_000_000_000)
    with pytest.raises(WorkbenchError, match="declares 4,000,000,000 points"):
        opened(f"b{suffix}", bytes(content))


def test_a_huge_layer_is_refused_before_lazrs_allocates_it(tmp_path, opened):
    survey(6, "1.4").write(tmp_path / "a.laz")
    content = bytearray((tmp_path / "a.laz").read_bytes())
    first_size = struct.unpack_from("<I", content, 96)[0] + 8 + 30 + 4
    content[first_size : first_size + 4] = b"\xff" * 4
    with pytest.raises(WorkbenchError, match=r"compressed points are damaged$"):
        opened("b.laz", bytes(content))
