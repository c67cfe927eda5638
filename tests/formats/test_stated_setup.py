"""What a file or the user states about a scan survives exports and merging."""

from dataclasses import replace

import numpy as np
import pytest

from tests.formats.las_files import PLACES, geo_keys, saved, wkt
from workbench import formats
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError

NEAR = np.round(np.random.default_rng(0).normal(0, 3, (40, 3)), 2)
MERCATOR = NEAR * 30 + [1_000_000, 8_399_738, 0]
GEOCENTRIC = NEAR + np.array([4_278_000, 643_000, 4_671_500])
DEGREES = NEAR * [1e-4, 1e-4, 1] + [8.5, 47.3, 400]
SUFFIXES = [".ply", ".pcd", ".las"]


def stated(cloud):
    return replace(cloud.source, path=None, format="")


def viewed(path, viewpoint, xyz=NEAR):
    header = f"FIELDS x y z\nWIDTH {len(xyz)}\nVIEWPOINT {viewpoint} 1 0 0 0\nDATA ascii"
    np.savetxt(path, xyz, "%g", header=header, comments="")
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("xyz", "records", "options"),
    [
        (NEAR, [], {"unit": "mm", "up": "+y", "sensor": (0, 0.1, 1.2), "keep_invalid": True}),
        (NEAR, [], {"up": "0,-0.5,0.9"}),
        (NEAR + 20, [], {"unit": "deg"}),
        (PLACES, geo_keys({1024: 1, 3072: 26915}), {"unit": "US ft"}),
        (MERCATOR, wkt(3857), {}),
        (MERCATOR, wkt(3857), {"unit": "m"}),
        (MERCATOR, geo_keys({1024: 1, 3072: 3857, 4099: 9002}), {}),
        (GEOCENTRIC, wkt(4978), {}),
        (GEOCENTRIC, [], {}),
    ],
)
def test_an_export_reopens_with_the_same_set_up(tmp_path, suffix, xyz, records, options):
    cloud = again = formats.read(saved(tmp_path / "a.las", records=records, xyz=xyz), **options)
    for name in (f"b{suffix}", "c.las"):
        formats.write(tmp_path / name, again)
        again = formats.read(tmp_path / name)
        assert (stated(again), again.setup) == (stated(cloud), cloud.setup)
        np.testing.assert_array_equal(again.positions, cloud.positions)


def test_an_option_overrules_the_comments(tmp_path):
    formats.write(tmp_path / "a.ply", PointCloud(NEAR).with_setup(unit="mm", up="+y"))
    setup = formats.read(tmp_path / "a.ply", unit="cm").setup
    assert (setup.unit, setup.up) == ("cm", (0, 1, 0))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("viewpoint", "sensor"), [("1 2 3.5", (1, 2, 3.5)), ("0 0 0", None)])
def test_a_viewpoint_is_the_sensor(tmp_path, suffix, viewpoint, sensor):
    cloud = formats.read(viewed(tmp_path / "a.pcd", viewpoint))
    formats.write(tmp_path / f"b{suffix}", cloud)
    assert cloud.source.sensor == formats.read(tmp_path / f"b{suffix}").source.sensor == sensor


@pytest.mark.parametrize(("second", "sensor"), [(1, (1, 2, 3)), (7, None)])
def test_merged_files_have_a_sensor_only_if_it_is_the_same(tmp_path, second, sensor):
    paths = [
        viewed(tmp_path / f"{n}.pcd", f"{x} 2 3", np.r_[NEAR, [[x, 2, 3]] * 5])
        for n, x in enumerate((1, second))
    ]
    formats.write(tmp_path / "both.pcd", cloud := formats.read(paths))
    for each in (cloud, formats.read(tmp_path / "both.pcd")):
        assert each.source.sensor == sensor
        assert each.invalid.rows.tolist() == ([False] * 40 + [True] * 5) * 2


@pytest.mark.parametrize(("ups", "up"), [((None, "+y"), (0, 1, 0)), (("+z", "+y"), None)])
def test_merged_files_keep_an_up_that_none_contradicts(tmp_path, ups, up):
    for number, each in enumerate(ups):
        formats.write(tmp_path / f"{number}.ply", PointCloud(NEAR).with_setup(up=each))
    assert formats.read(sorted(tmp_path.iterdir())).source.up == up


@pytest.mark.parametrize(
    ("xyz", "first", "second"),
    [(MERCATOR, wkt(3857), geo_keys({3072: 3857})), (GEOCENTRIC, [], wkt(4978))],
)
def test_merged_files_share_one_frame(tmp_path, xyz, first, second):
    paths = [
        saved(tmp_path / "a.las", 1, first, xyz=xyz),
        saved(tmp_path / "b.las", 1, second, xyz=xyz + 9),
    ]
    alone, both = formats.read(paths[0]), formats.read(paths)
    assert both.frame.description == alone.frame.description != ""
    np.testing.assert_allclose(
        np.ptp(both.positions[:40], axis=0), np.ptp(alone.positions, axis=0), atol=0.01
    )


def test_latitude_first_does_not_merge_with_longitude_first(tmp_path):
    degrees = DEGREES + np.array([130, 0, 0])
    np.save(tmp_path / "a.npy", degrees)
    np.save(tmp_path / "b.npy", degrees[:, [1, 0, 2]])
    assert formats.read([tmp_path / "a.npy"] * 2).frame.description == "degrees"
    with pytest.raises(WorkbenchError, match="different coordinates: degrees"):
        formats.read([tmp_path / "a.npy", tmp_path / "b.npy"])
