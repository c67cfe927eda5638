"""No field of a LAS file is lost: extra bytes, merged formats, and other programs' edits."""

import struct

import laspy
import numpy as np
import pytest

from tests.formats.las_files import PLACES, geo_keys, reread, saved, survey
from workbench import formats
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.formats.streaming import open_stream

AMPLITUDE, GROUP, UNTYPED = (b"Amplitude", 3, 0), (b"Group", 5, 0), (b"blob", 0, 24)


def with_extra_bytes(path, records, width):
    """Each record is a list of name, type and options. Returns the extra bytes of each point."""
    plain = saved(path, 6).read_bytes()
    bodies = [b"".join(struct.pack("<2xBB32s156x", t, o, n) for n, t, o in r) for r in records]
    joined = b"".join(struct.pack("<2x16sHH32x", b"LASF_Spec", 4, len(b)) + b for b in bodies)
    header = bytearray(plain[:375])
    struct.pack_into("<IIBH", header, 96, 375 + len(joined), len(records), 6, 30 + width)
    extra = np.random.default_rng(0).integers(0, 256, (len(PLACES), width), np.uint8)
    rows = np.c_[np.frombuffer(plain[375:], np.uint8).reshape(-1, 30), extra]
    path.write_bytes(header + joined + rows.tobytes())
    return extra


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize(
    ("records", "widths"),
    [
        ([[AMPLITUDE], [GROUP]], {"Amplitude": 2, "Group": 4}),
        ([[AMPLITUDE], [AMPLITUDE, GROUP]], {"Amplitude": 2, "Group": 4}),
        ([[AMPLITUDE], [AMPLITUDE]], {"Amplitude": 2, "ExtraBytes": 1}),
        ([[AMPLITUDE], [AMPLITUDE]], {"Amplitude": 2, "Amplitude_2": 2}),
        ([[GROUP], [AMPLITUDE]], {"Amplitude": 2}),
        ([[(b"intensity", 3, 0), (b"H\xf6he", 1, 0)]], {"intensity_2": 2, "Hhe": 1}),
        ([[AMPLITUDE, UNTYPED, GROUP]], {"Amplitude": 2, "blob": 24, "Group": 4}),
        *(([[AMPLITUDE]], {"Amplitude": 2, "ExtraBytes": n}) for n in (2, 7, 8, 16, 27)),
        ([], {"ExtraBytes": 300}),
    ],
)
def test_extra_bytes_are_read_and_handed_on(tmp_path, clusters, records, widths, suffix):
    extra = with_extra_bytes(tmp_path / "a.las", records, sum(widths.values()))
    cloud = formats.read(tmp_path / "a.las")
    for name in "bc":
        stored = [cloud.attributes[each].reshape(40, -1).view(np.uint8) for each in widths]
        np.testing.assert_array_equal(np.hstack(stored), extra)
        formats.write(path := tmp_path / (name + suffix), cloud, clusters)
        np.testing.assert_array_equal(laspy.read(path)["cluster"], clusters.labels)
        cloud = formats.read(path)


def test_more_described_bytes_than_there_are(tmp_path):
    with_extra_bytes(tmp_path / "a.las", [[AMPLITUDE, GROUP]], 3)
    with pytest.raises(WorkbenchError, match="describes more bytes"):
        formats.read(tmp_path / "a.las")


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_added_fields_make_it_las_1_4_with_the_old_counts_too(tmp_path, clusters, suffix):
    cloud = formats.read(saved(tmp_path / "a.las", 3, return_number=2))
    for result, minor in ((None, 2), (clusters, 4)):
        formats.write(tmp_path / f"b{suffix}", cloud, result)
        content = (tmp_path / f"b{suffix}").read_bytes()
        assert (content[25], content[104] & 63) == (minor, 3)
        assert struct.unpack_from("<6I", content, 107) == (40, 0, 40, 0, 0, 0)


@pytest.mark.parametrize(("point_format", "written"), [(9, 6), (10, 8)])
def test_wave_packets_of_several_channels_survive_compression(tmp_path, point_format, written):
    data = survey(point_format, "1.4")
    data.scanner_channel = np.arange(40) % 3
    cloud = reread(data, tmp_path / "a.las")
    for name, expected in (("b.laz", written), ("b.las", point_format)):
        formats.write(tmp_path / name, cloud)
        export = laspy.read(tmp_path / name)
        assert export.point_format.id == expected
        for each in data.points.array.dtype.names:
            assert export.points.array[each].tobytes() == data.points.array[each].tobytes()


@pytest.mark.parametrize("point_format", [1, 6])
@pytest.mark.parametrize(
    ("name", "count", "claimed"),
    [
        *[("a.las", 300, claimed) for claimed in (0, 100, 299)],
        ("a.laz", 300, 100),
        *[("a.laz", 60_000, claimed) for claimed in (30_000, 50_000, 55_000)],
    ],
)
def test_a_count_that_is_too_low_is_refused(tmp_path, name, count, claimed, point_format):
    xyz = np.random.default_rng(0).normal(0, 30, (count, 3))
    path = saved(tmp_path / name, point_format, xyz=xyz, return_number=1)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, 107 if point_format < 6 else 247, claimed)
    path.write_bytes(content)
    with pytest.raises(WorkbenchError, match=f"header counts {claimed:,} points, but"):
        formats.read(path)
    with pytest.raises(WorkbenchError, match="header counts"):
        open_stream(path).columns(range(claimed))


@pytest.mark.parametrize(
    "tail", [bytes(280), b"\xff" * 45, struct.pack("<2x16sHQ32x24x", b"LASF_Spec", 65_535, 24)]
)
def test_what_follows_the_points_need_not_be_points(tmp_path, opened, tail):
    assert len(opened("b.las", saved(tmp_path / "a.las").read_bytes() + tail)) == 40


def test_las_1_4_with_only_the_old_count(tmp_path, opened):
    content = bytearray(saved(tmp_path / "a.las", 6).read_bytes())
    content[107], content[247] = 40, 0
    assert len(opened("b.las", bytes(content))) == 40


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("old", "new", "both"), [(0, 6, 6), (3, 6, 7), (1, 8, 8), (4, 7, 10), (1, 2, 3)]
)
def test_merged_point_formats_keep_their_dimensions(tmp_path, old, new, both, order):
    records, highest = geo_keys({1024: 1, 3072: 26915}), 64 if new > 5 else 6
    own = {"scan_angle": 1000, "overlap": 1} if new > 5 else {"scan_angle_rank": 6}
    colors = {"red": 50_000} if old == 3 else {}
    own |= {"red": 9000} if new in (2, 7) else {}
    paths = [
        saved(tmp_path / "old.las", old, records, classification=2, scan_angle_rank=-12, **colors),
        saved(tmp_path / "new.las", new, records, classification=highest, **own),
    ]
    cloud = formats.read(paths[::order])
    formats.write(tmp_path / "both.las", cloud)
    export = laspy.read(tmp_path / "both.las")

    def ends(name):
        return np.asarray(export[name])[[0, -1]].tolist()[::order]

    assert export.point_format.id == (both if (old, order) != (4, -1) else 7)
    assert export.header.parse_crs().to_epsg() == 26915
    assert ends("classification") == [2, highest]
    if new > 5:
        assert (ends("scan_angle"), ends("overlap")) == ([-2000, 1000], [0, 1])
        assert export.header.global_encoding.wkt
    if colors:
        assert ends("red") == [50_000, 160 * 257]
    again = formats.read(tmp_path / "both.las").attributes
    np.testing.assert_equal(dict(again), dict(cloud.attributes))


def test_a_file_without_classes_does_not_cost_the_others_theirs(tmp_path):
    formats.write(tmp_path / "a.ply", PointCloud(PLACES))
    cloud = formats.read([tmp_path / "a.ply", saved(tmp_path / "b.las", classification=2)])
    formats.write(tmp_path / "c.las", cloud)
    data = laspy.read(tmp_path / "c.las")
    assert list(data.classification) == [0] * 40 + [2] * 40
    data.classification[0] = 9
    classes = reread(data, tmp_path / "d.las").attributes["classification"]
    np.testing.assert_array_equal(classes, [9] + [np.nan] * 39 + [2] * 40)


def test_a_class_that_the_old_format_cannot_hold(tmp_path):
    cloud = formats.read(saved(tmp_path / "a.las"))
    formats.write(tmp_path / "b.las", cloud.with_attributes({"classification": np.arange(40)}))
    assert list(laspy.read(tmp_path / "b.las").classification) == list(range(40))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("flag", [0, 1])
def test_merged_files_get_one_time_base(tmp_path, order, flag):
    standard = 2100 * 604_800 + 345_600.5 - 1e9
    paths = [
        saved(tmp_path / "week.las", gps_time=345_000.25),
        saved(tmp_path / "standard.las", encoding=flag, gps_time=standard),
    ]
    formats.write(tmp_path / "both.las", formats.read(paths[::order]))
    export = laspy.read(tmp_path / "both.las")
    assert export.header.global_encoding.gps_time_type == laspy.header.GpsTimeType.WEEK_TIME
    assert export.gps_time[::order][[0, -1]].tolist() == [345_000.25, 345_600.5]
    np.testing.assert_array_equal(export["gps_standard_time"][::order][[0, -1]], [np.nan, standard])


@pytest.mark.parametrize(("time", "flag"), [(345_000.25, 0), (2.7e8, 1), (-5e7, 1)])
def test_the_time_base_survives_another_format(tmp_path, time, flag):
    cloud = formats.read(saved(tmp_path / "a.las", encoding=flag, gps_time=time))
    formats.write(tmp_path / "b.ply", cloud)
    formats.write(tmp_path / "c.las", formats.read(tmp_path / "b.ply"))
    assert laspy.read(tmp_path / "c.las").header.global_encoding.gps_time_type == flag


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize(
    ("name", "value"),
    [("withheld", 1), ("synthetic", 1), ("return_number", 0), ("user_data", 9), ("green", 1000)],
)
def test_another_programs_edit_is_kept(tmp_path, cloud, clusters, name, value, wide):
    if wide:
        fractions = dict(zip(("red", "green", "blue"), cloud.colors.T / 255, strict=True))
        cloud = cloud.with_attributes(fractions)
    formats.write(tmp_path / "a.las", cloud, clusters)
    edited = laspy.read(tmp_path / "a.las")
    edited[name][:7] = value
    formats.write(tmp_path / "c.las", reread(edited, tmp_path / "b.las"))
    export = laspy.read(tmp_path / "c.las")
    for each in edited.point_format.standard_dimension_names:
        np.testing.assert_array_equal(export[each], edited[each], each)


def test_a_shift_by_less_than_a_step_is_kept(tmp_path, opened):
    formats.write(tmp_path / "a.las", PointCloud(PLACES))
    content = bytearray((tmp_path / "a.las").read_bytes())
    struct.pack_into("<d", content, 171, struct.unpack_from("<d", content, 171)[0] + 0.004)
    np.testing.assert_allclose(opened("b.las", bytes(content)).xyz[:, 2], PLACES[:, 2] + 0.004)
