"""The CRS of a LAS file: how it is read, handed on, and compared when files are merged."""

import laspy
import numpy as np
import pyproj
import pytest

from tests.formats.las_files import PLACES, TRANSVERSE_MERCATOR, geo_keys, saved, wkt
from workbench import formats
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError

WKT_BIT = 16
UTM = {1024: 1, 3072: 26915}
FEET, US_FEET = 0.3048, 1200 / 3937
WITH_TOWGS84 = (
    pyproj.CRS(26915)
    .to_wkt("WKT1_GDAL")
    .replace('AUTHORITY["EPSG","6269"]', 'TOWGS84[0,0,0,0,0,0,0],AUTHORITY["EPSG","6269"]')
)
OREGON = {1024: 1, 2050: 6269, 3072: 32767, 3075: 8, 3076: 9002, 3078: 43.0, 3079: 45.5}
OREGON |= {3084: -120.5, 3085: 41.75, 3086: 1_312_335.958, 3087: 0.0}
UNKNOWN_METHOD = TRANSVERSE_MERCATOR | {3075: 22}


def crs_of(path):
    return laspy.read(path).header.parse_crs()


def sizes(crs):
    return [axis.unit_conversion_factor for axis in crs.axis_info]


def degrees(crs):
    return pyproj.Transformer.from_crs(crs, 4269, always_xy=True).transform(*PLACES[0, :2])


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_records_are_copied_byte_for_byte(tmp_path, clusters, suffix):
    lookup = laspy.VLR("LASF_Spec", 0, "", b"\x02low-lying (wet)")
    records = [*geo_keys(UTM, padding=2), lookup, laspy.VLR("fifteen letters", 7, "", b"\xff")]
    content = saved(tmp_path / "a.las", records=records).read_bytes()
    (tmp_path / "a.las").write_bytes(content := content.replace(b"letters\0", b"letters!"))
    formats.write(tmp_path / f"b{suffix}", formats.read(tmp_path / "a.las"), clusters)
    stored = content[227 : -28 * len(PLACES)]
    assert records[0].record_data in stored
    assert stored in (tmp_path / f"b{suffix}").read_bytes()


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (UTM | {3076: 9002}, [FEET, FEET]),
        (UTM | {3076: 9003, 4096: 5703, 4099: 9003}, [US_FEET] * 3),
        (UTM | {4096: 5103, 4099: 9002}, [1, 1, FEET]),
        (UTM | {4099: 9002}, [1, 1, FEET]),
        ({1024: 1, 3072: 2992, 4096: 5703}, [FEET, FEET, 1]),
        ({1024: 1, 3072: 2992, 3076: 9001}, [1, 1]),
        ({1024: 1, 3076: 9002}, [FEET, FEET]),
        (OREGON, [FEET, FEET]),
        (UNKNOWN_METHOD | {3076: 9002}, [FEET, FEET]),
    ],
)
@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
def test_units_survive_another_format(tmp_path, keys, expected, suffix):
    cloud = formats.read(saved(tmp_path / "a.las", records=geo_keys(keys)))
    formats.write(tmp_path / f"b{suffix}", cloud)
    formats.write(tmp_path / "c.las", formats.read(tmp_path / f"b{suffix}"))
    assert sizes(crs_of(tmp_path / "c.las")) == pytest.approx(expected, rel=1e-9)
    again = formats.read(tmp_path / "c.las")
    assert (again.source.unit, again.source.crs) == (cloud.source.unit, cloud.source.crs)
    np.testing.assert_array_equal(again.positions, cloud.positions)


def test_a_unit_key_changes_the_unit_and_not_the_place(tmp_path):
    path = saved(tmp_path / "a.las", records=geo_keys(UTM | {3076: 9002}), xyz=PLACES / FEET)
    cloud = formats.read(path)
    to_degrees = pyproj.Transformer.from_crs(cloud.source.crs, 4269, always_xy=True)
    assert to_degrees.transform(*cloud.xyz[0, :2]) == pytest.approx(degrees(26915), abs=1e-7)


def test_a_crs_is_written_in_the_unit_of_the_coordinates(tmp_path):
    source = Source(unit="m", crs=pyproj.CRS(2992).to_wkt())  # As an E57 file may have it.
    formats.write(tmp_path / "a.las", PointCloud(PLACES, source=source))
    assert sizes(crs_of(tmp_path / "a.las")) == [1, 1]


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        (TRANSVERSE_MERCATOR, 26915),
        ({1024: 1, 2048: 4269, 3072: 32767, 3074: 16015}, 26915),
        (OREGON, 2992),
    ],
)
def test_a_user_defined_projection_is_understood(tmp_path, keys, code):
    cloud = formats.read(saved(tmp_path / "a.las", records=geo_keys(keys)))
    assert degrees(cloud.source.crs) == pytest.approx(degrees(code), abs=1e-9)


@pytest.mark.parametrize(
    ("point_format", "encoding", "code", "unit"),
    [(6, WKT_BIT, 32633, "m"), (6, 0, 32633, "m"), (1, WKT_BIT, 32633, "m"), (1, 0, 2992, "ft")],
)
def test_the_header_says_whether_wkt_or_keys_count(tmp_path, point_format, encoding, code, unit):
    records = geo_keys({1024: 1, 3072: 2992, 3076: 9002, 4099: 9002}) + wkt(32633)
    cloud = formats.read(saved(tmp_path / "a.las", point_format, records, encoding))
    assert (pyproj.CRS(cloud.source.crs).to_epsg(), cloud.source.unit) == (code, unit)
    np.testing.assert_array_equal(cloud.positions, cloud.xyz)


@pytest.mark.parametrize(
    ("point_format", "records", "bit"),
    [(1, geo_keys(UTM), False), (1, wkt(26915), True), (6, geo_keys(UTM), True)],
)
def test_the_wkt_bit_points_to_a_record_that_is_there(
    tmp_path, clusters, point_format, records, bit
):
    path = saved(tmp_path / "a.las", point_format, records, 0 if bit else WKT_BIT)
    formats.write(tmp_path / "b.las", formats.read(path), clusters)
    header = laspy.read(tmp_path / "b.las").header
    assert (header.global_encoding.wkt, bool(header.vlrs.get("WktCoordinateSystemVlr"))) == (
        bit,
        bit,
    )
    assert header.parse_crs().to_epsg() == 26915


@pytest.mark.parametrize("code", [32633, None])
def test_a_crs_that_another_program_has_changed_stays_changed(tmp_path, code):
    source = Source(unit="ft", crs=pyproj.CRS(2992).to_wkt())
    formats.write(tmp_path / "a.las", PointCloud(PLACES, source=source))
    data = laspy.read(tmp_path / "a.las")
    data.vlrs.extract("WktCoordinateSystemVlr")
    data.vlrs.extend(wkt(code) if code else [])
    data.write(tmp_path / "b.las")
    source = formats.read(tmp_path / "b.las").source
    assert (source.unit, source.crs_name) == (("m", "WGS 84 / UTM zone 33N") if code else ("", ""))


def merged(tmp_path, *all_records):
    paths = [saved(tmp_path / f"{n}.las", records=each) for n, each in enumerate(all_records)]
    return formats.read(paths)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (geo_keys(UTM), wkt(WITH_TOWGS84)),
        (
            wkt(f'COMPD_CS["both",{WITH_TOWGS84},{pyproj.CRS(5703).to_wkt("WKT1_GDAL")}]'),
            wkt(26915),
        ),
        (geo_keys(UTM), wkt(pyproj.CRS(26915).to_wkt("WKT1_ESRI"))),
        (geo_keys({3072: 2193}), wkt(pyproj.CRS(2193).to_wkt("WKT1_ESRI"))),
        (geo_keys(UTM), geo_keys(TRANSVERSE_MERCATOR)),
        (geo_keys(OREGON), wkt(2992)),
        (geo_keys(UNKNOWN_METHOD), geo_keys(UNKNOWN_METHOD | {4096: 5703})),
        (geo_keys(UTM | {4096: 5103}), wkt("EPSG:26915+5703")),
        (geo_keys({3072: 2264, 4096: 5703, 4099: 9003}), wkt("EPSG:2264+6360")),
    ],
)
def test_one_system_in_two_spellings_merges(tmp_path, first, second):
    assert len(merged(tmp_path, first, second)) == len(merged(tmp_path, second, first)) == 80


@pytest.mark.parametrize(
    "all_records",
    [
        (geo_keys(UTM), wkt(32615)),
        (geo_keys(UTM | {4096: 5703}), geo_keys(UTM | {4096: 5713})),
        (geo_keys(UTM | {4096: 5703}), geo_keys(UTM | {4096: 5030})),
        (wkt("EPSG:26915+5703"), wkt(pyproj.CRS(26915).to_3d().to_wkt())),
        (wkt(26915), wkt("EPSG:26915+5703"), wkt("EPSG:26915+3855")),
        (geo_keys(TRANSVERSE_MERCATOR), geo_keys(TRANSVERSE_MERCATOR | {3080: -87.0})),
        (geo_keys(UTM), geo_keys(TRANSVERSE_MERCATOR | {3082: 200_000.0})),
        (geo_keys(UNKNOWN_METHOD), geo_keys(UNKNOWN_METHOD | {3080: 93.0})),
        (geo_keys(UNKNOWN_METHOD), geo_keys(UTM)),
        (geo_keys(UTM), geo_keys(UTM | {3076: 9002})),
        (geo_keys(UTM), geo_keys(UTM | {4099: 9002})),
    ],
)
def test_different_systems_are_refused(tmp_path, all_records):
    with pytest.raises(WorkbenchError, match=rf"different coordinates.*{len(all_records) - 1}.las"):
        merged(tmp_path, *all_records)
