"""Tiles give the labels that memory gives."""

import os
import tracemalloc
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.clouds import UTM, awkward_clouds, blobs, lattice_clouds, scan
from tests.formats.las_files import geo_keys, saved, survey
from tests.sweeps import sweep
from workbench.formats.common import builder
from workbench.scale import tiled

pytestmark = pytest.mark.usefixtures("inline")


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch, tmp_path):
    monkeypatch.setattr(tiled, "_CHUNK_STEP", 130)
    monkeypatch.chdir(tmp_path)


def check(recipe, files, tile_points, output="out.ply"):
    """The labels, the counts and all else in the output are as from memory, but for colours."""
    report = wb.run_tiled(recipe, files, output, tile_points=tile_points, force=True)
    cloud = wb.read(files)
    result = wb.run(cloud, recipe)
    wb.write(f"whole_{output}", cloud, result)
    found, expected = wb.read(output), wb.read(f"whole_{output}")
    assert np.array_equal(found.attributes["cluster"], result.labels)
    assert (str(report), report.recipe.algorithm) == (str(result), result.algorithm)
    assert np.array_equal(report.sizes, result.sizes)
    assert np.array_equal(found.xyz, expected.xyz, equal_nan=True)
    assert np.array_equal(found.colors, expected.colors)
    assert replace(found.source, path=None) == replace(expected.source, path=None)
    assert list(found.attributes) == list(expected.attributes)
    for name in found.attributes.keys() - {"cluster_red", "cluster_green", "cluster_blue"}:
        np.testing.assert_array_equal(found.field(name), expected.field(name), strict=True)
    assert not [*Path().glob(".*")]
    return report


def write_las(path, xyz, crs=None, point_format=1, offsets=(0, 0, 0), scale=0.01, **fields):
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    header.scales, header.offsets = np.broadcast_to(scale, 3), np.array(offsets, float)
    if crs:
        header.add_crs(pyproj.CRS(crs), keep_compatibility=False)
    data = laspy.LasData(header)
    data.x, data.y, data.z = xyz.T
    for name, values in fields.items():
        data[name] = values
    data.write(path)


@settings(max_examples=60)
@given(
    lattice_clouds(),
    st.sampled_from([0.1, 0.25, 0.5, 0.75, 2**0.5 / 4, 3.0]),
    st.integers(1, 8),
    st.integers(2, 14),
    st.sets(st.integers(1, 249), max_size=4),
)
def test_any_tile_size_gives_the_labels_from_memory(xyz, eps, min_samples, tiles, missing):
    xyz[[row for row in missing if row < len(xyz)], 0] = np.nan
    wb.write("in.ply", xyz)
    algorithm = wb.DBSCAN(eps=eps, min_samples=min_samples)
    check(algorithm, "in.ply", tile_points=max(1, len(xyz) // tiles))


@pytest.mark.parametrize("name", awkward_clouds())
def test_awkward_clouds(name):
    wb.write("in.ply", awkward_clouds()[name])
    check(wb.DBSCAN(eps=1.0, min_samples=6), "in.ply", 60)
    check(wb.Euclidean(distance=0.3), "in.ply", 60)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
@pytest.mark.parametrize("tile_points", [1, 2, 4, 6])
def test_a_border_point_midway_between_two_tiles_joins_the_lower_row(order, tile_points):
    sides = np.array([[-1, -1.3, -1.4, -1.5], [1, 1.3, 1.4, 1.5]])[order]
    wb.write("in.ply", np.append(sides, 0)[:, None] * [1, 0, 0])
    check(wb.DBSCAN(eps=1, min_samples=4), "in.ply", tile_points)
    assert wb.read("out.ply").field("cluster").tolist() == [0] * 4 + [1] * 4 + [0]


@pytest.mark.parametrize(
    "algorithm", [wb.DBSCAN(), wb.DBSCAN(min_samples=2), wb.DBSCAN(min_samples=300), wb.Euclidean()]
)
def test_an_automatic_radius_is_the_one_from_memory(algorithm):
    wb.write("in.ply", scan(6000) + UTM)
    report = check(wb.Recipe(algorithm, [wb.Crop(max_z=312)]), "in.ply", 2500)
    assert report.tile_count == 3


def test_an_automatic_radius_of_repeated_points_is_the_one_from_memory():
    wb.write("in.ply", np.tile(scan(1500), (6, 1)) + UTM)
    assert check(wb.DBSCAN(), "in.ply", 4000).tile_count > 1


@pytest.mark.parametrize("output", ["out.ply", "out.las", "out.laz"])
@pytest.mark.parametrize("crs", ["EPSG:32610", "EPSG:2992", "EPSG:2992+5703"])
def test_adjoining_files_with_every_local_stage_in_any_unit(crs, output):
    xyz = scan(3000) + UTM
    for name, rows in {"a.laz": xyz[:, 0] < UTM[0], "b.las": xyz[:, 0] >= UTM[0]}.items():
        classes, shade = np.where(xyz[rows, 2] < 310.03, 2, 1), np.arange(rows.sum())
        fields = {"classification": classes, "intensity": shade % 9, "red": shade}
        write_las(name, xyz[rows], crs, 7, xyz[rows][0].round(), **fields)
    stages = [
        wb.Crop(min_y=UTM[1] - 20, where="intensity>0 and source<=1"),
        wb.ClassGround(),
        wb.SizeLimits(min_points=5, max_points=32),
    ]
    recipe = wb.Recipe(wb.DBSCAN(eps=0.4, min_samples=4), stages, unit="m")
    report = check(recipe, ["a.laz", "b.las"], 700, output)
    assert report.cluster_count > 5
    assert min(report.group_sizes.values()) > 0


class Stripes(wb.Preparation):
    """A stage that the tiles know nothing about."""

    slot, title, advice = "stripes", "Stripes", "Keeps every other stripe."
    width: wb.Length = wb.parameter(4.0, "Width of a stripe")

    @property
    def halo(self):
        return 0

    def apply(self, selection, work):
        return wb.StageResult(selection.points.values[:, 0] // self.width % 2 == 0)


def test_any_stage_without_a_halo_is_tiled_in_the_inferred_unit():
    wb.write("in.ply", 1000 * sweep()[0][::3])
    report = check(wb.Recipe(wb.DBSCAN(eps=500), [wb.Crop(min_y=0), Stripes()]), "in.ply", 2000)
    assert report.recipe.stages[1].width == 4000
    assert report.tile_count > 1


def test_chunks_with_no_finite_row_no_point_left_or_no_ground_are_no_error():
    xyz, classes = scan(1500), np.where(np.arange(1500) > 1400, 2, 1)
    xyz[:300], xyz[300:600, 2] = np.nan, 99
    wb.write("in.ply", wb.PointCloud(xyz, attributes={"classification": classes}))
    stages = [wb.Crop(max_z=50), wb.ClassGround()]
    report = check(wb.Recipe(wb.DBSCAN(eps=1), stages, "xy"), "in.ply", 200)
    assert (report.group_sizes[wb.LEFT_OUT], report.group_sizes[wb.GROUND]) == (600, 99)


def test_degrees_have_the_origin_that_they_have_in_memory():
    xyz = scan(3000) * [1e-5, 1e-5, 1] + [-123, 47, 0]
    write_las("in.las", xyz, "EPSG:4326", 6, (-123, 47, 0), (1e-7, 1e-7, 0.01))
    assert check(wb.DBSCAN(eps=0.8, min_samples=4), "in.las", 900).cluster_count > 5
    Path("out.ply").rename("export.ply")
    check(wb.Recipe(wb.Euclidean(distance=0.8), features="xy"), "export.ply", 900)


@pytest.mark.parametrize("output", ["out.ply", "out.laz"])
def test_a_lone_row_that_needs_wider_types_gets_them(output):
    xyz = blobs(900)[0].round(2)
    if output == "out.ply":
        xyz = xyz.astype(np.float32).astype(float)
    xyz[777, 0] += 1e-9
    time, level = np.arange(900), np.zeros(900)
    time[333], level[555] = 2**60 + 1, 0.5
    wb.write("in.ply", wb.PointCloud(xyz, attributes={"time": time, "intensity": level}))
    check(wb.DBSCAN(eps=0.5), "in.ply", 300, output)
    assert np.array_equal(wb.read(output).xyz, xyz)
    assert np.array_equal(wb.read(output).field("intensity"), level)


def test_a_folder_gets_a_file_for_each_input_with_labels_that_are_global(tmp_path):
    xyz = scan(2000) + UTM
    for name, rows, point_format in (
        ("east", xyz[:, 0] > UTM[0], 1),
        ("west", xyz[:, 0] <= UTM[0], 3),
    ):
        (tmp_path / name).mkdir()
        write_las(f"{name}/tile.laz", xyz[rows], point_format=point_format)
    algorithm = wb.Euclidean(distance=1)
    with pytest.raises(wb.WorkbenchError, match=r"different fields .* give a folder"):
        wb.run_tiled(algorithm, ["east", "west"], "one.laz")
    report = wb.run_tiled(algorithm, ["east", "west"], "out", tile_points=500, suffix="las")
    assert sorted(path.name for path in Path("out").iterdir()) == ["east_tile.las", "west_tile.las"]
    expected = wb.cluster(wb.read(["east/tile.laz", "west/tile.laz"]), algorithm).labels
    written = [laspy.read(path) for path in report.outputs]
    assert np.array_equal(np.concatenate([each.cluster for each in written]), expected)
    assert [each.header.point_format.id for each in written] == [1, 3]
    assert np.array_equal(written[0].header.maxs, written[0].xyz.max(axis=0))


def test_a_cluster_has_one_colour_in_every_chunk_and_format():
    wb.write("in.ply", scan(2000))
    colors = []
    for output in ("out.ply", "out.las"):
        wb.run_tiled(wb.DBSCAN(eps=0.7, min_samples=3), "in.ply", output, tile_points=300)
        cloud = wb.read(output)
        names = "cluster", "cluster_red", "cluster_green", "cluster_blue"
        colors.append(np.unique(np.column_stack([cloud.field(n) for n in names]), axis=0))
    assert np.array_equal(*colors)
    assert len(colors[0]) == cloud.field("cluster").max() + 2 > 21
    assert len(np.unique(colors[0][:, 1:], axis=0)) == 21


@pytest.mark.parametrize("spread", [0, 0.2])
def test_memory_stays_that_of_a_tile_where_points_crowd_within_the_radius(spread, monkeypatch):
    # pathlib interns each scratch file's name, so Python may rebuild its table of several MB here.
    monkeypatch.setattr("sys.intern", str)

    def peak(count):
        xyz = np.random.default_rng(0).normal(0, spread, (count, 3))
        xyz[::20] = scan(len(xyz[::20]))
        xyz += UTM
        wb.write("in.ply", xyz)
        tracemalloc.start()
        report = wb.run_tiled(wb.DBSCAN(eps=1), "in.ply", tile_points=20_000)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert np.array_equal(report.sizes, wb.cluster(xyz, wb.DBSCAN(eps=1)).sizes)
        return most

    peak(80_000)  # This loads the kernels.
    # From four tiles on, a slice of the halo is full.
    assert peak(270_000) < 1.5 * peak(80_000)


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        (wb.KMeans(), f"tiled: {wb.KMeans.title} needs the whole cloud"),
        (type("Changed", (wb.DBSCAN,), {"__module__": __name__})(), "tiled: DBSCAN needs"),
        (wb.Recipe(stages=[wb.PlaneGround()]), 'tiled: the ground stage "RANSAC plane" needs'),
        (wb.Recipe(features="classification"), "clustering on classification without xyz"),
        (wb.Recipe(stages=[wb.ClassGround()]), "no point has classification 2"),
        (wb.Recipe(stages=[wb.Crop(where="heat>1")]), "no field 'heat'"),
    ],
)
def test_a_recipe_that_cannot_be_run_is_refused_by_name(recipe, cause, tmp_path):
    write_las("in.las", blobs()[0])
    with pytest.raises(wb.WorkbenchError, match=cause):
        wb.run_tiled(recipe, "in.las", "out.las")
    assert [*tmp_path.iterdir()] == [tmp_path / "in.las"]


@pytest.mark.parametrize(
    ("inputs", "output", "cause"),
    [
        ("text.ply", "out.ply", "only binary PLY"),
        ("in.csv", "out.ply", "only LAS, LAZ and binary PLY"),
        ("in.ply", "out.csv", "Cannot write out.csv: only LAS"),
        ("cut.ply", "out.ply", "truncated"),
        ("cut.laz", "out.ply", "truncated"),
        ("gone.las", "out.ply", "gone.las: no such file"),
        ("in.ply", "in.ply", "is the input"),
        ("metres.las", ".", "holds inputs"),
        ("in.ply", "cut.ply", "exists; add --force"),
        (["metres.las", "feet.las"], "out.ply", "different coordinates"),
        ("copies.ply", "out.ply", "give the radius yourself"),
    ],
)
def test_files_that_cannot_be_tiled_get_one_line(inputs, output, cause, tmp_path):
    xyz = blobs()[0]
    for name in ("in.ply", "in.csv", "cut.ply", "cut.laz"):
        wb.write(name, xyz)
    wb.write("text.ply", xyz, ascii=True)
    wb.write("copies.ply", np.tile(xyz[:3], (50, 1)))
    for name in ("cut.ply", "cut.laz"):
        os.truncate(name, (tmp_path / name).stat().st_size - 500)
    write_las("metres.las", xyz, "EPSG:32610", 6)
    write_las("feet.las", xyz, "EPSG:2992", 6)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(wb.WorkbenchError, match=cause):
        wb.run_tiled(wb.DBSCAN(), inputs, output)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_cloud_that_is_too_large_for_memory_is_pointed_here(monkeypatch):
    monkeypatch.setattr(builder, "free_memory", lambda: 1 << 30)
    with pytest.raises(wb.WorkbenchError, match="--tiled"):
        builder.require_memory(10**8, 1 << 32)


def test_files_whose_extra_values_differ_in_scale_share_no_output():
    for name, scale in {"a.las": 0.1, "b.las": 0.5}.items():
        data = laspy.create(point_format=1)
        data.add_extra_dim(laspy.ExtraBytesParams("heat", "i2", "", [0.0], [scale]))
        data.x, data.y, data.z = blobs()[0].T
        data.heat = np.arange(600) // 500  # The first rows do not show it.
        data.write(name)
    with pytest.raises(wb.WorkbenchError, match=r"b\.las has different fields from a\.las"):
        wb.run_tiled(wb.DBSCAN(eps=1), ["a.las", "b.las"], "out.las")
    assert len([*Path().iterdir()]) == 2


def test_too_many_tiles_are_refused_at_once():
    wb.write("in.ply", np.zeros((100_000, 3)))
    with pytest.raises(ValueError, match="tile_points: should be at least 2 "):
        wb.run_tiled(wb.DBSCAN(eps=1), "in.ply", tile_points=1)


@pytest.mark.parametrize("output", ["out.las", "out.laz"])
def test_an_old_las_keeps_its_records_and_gets_both_counts(tmp_path, output):
    records = geo_keys({1024: 1, 3072: 26915}, padding=1)
    saved(Path("in.las"), 1, records, xyz=blobs()[0])
    check(wb.Recipe(wb.DBSCAN(eps=0.4)), "in.las", 200, output)
    content = Path(output).read_bytes()
    assert records[0].record_data in content
    assert (content[25], content[107:111]) == (4, content[247:251])


def test_a_lone_point_of_another_scanner_channel_keeps_the_wave_packets_whole():
    data = survey(9, "1.4")
    data.points = data.points[np.arange(400) % 40]
    data.withheld[:], data.classification[:], data.scanner_channel[201] = 0, 1, 1
    data.x, data.y, data.z = (blobs()[0][:400] + data.header.offsets).T
    data.write("in.las")
    check(wb.Recipe(wb.DBSCAN(eps=0.4)), "in.las", 200, "out.laz")
    np.testing.assert_array_equal(laspy.read("out.laz").wavepacket_offset, data.wavepacket_offset)


def test_a_lone_row_with_more_decimals_decides_how_floats_are_rounded():
    xyz = np.round(blobs()[0], 2)
    xyz[301] += 0.0007
    wb.write("in.ply", np.round(xyz, 4))
    check(wb.Recipe(wb.DBSCAN(eps=0.4)), "in.ply", 200)
    assert b"property float x" in Path("out.ply").read_bytes()


def test_two_time_bases_share_no_output():
    files = [saved(Path("a.las"), gps_time=9.0), saved(Path("b.las"), encoding=1, gps_time=3e8)]
    with pytest.raises(wb.WorkbenchError, match="week time and others standard time"):
        wb.run_tiled(wb.Recipe(wb.DBSCAN(eps=9)), files, "out.las")


@pytest.mark.parametrize("sensor", [(0, 0, 0), (1.5, 0, 1.75), (900, 700, 40), UTM])
def test_missing_returns_are_left_out(sensor):
    xyz, truth = (each[::3] for each in sweep())
    wb.write("in.ply", xyz + sensor)
    report = check(wb.DBSCAN(), "in.ply", 3000)
    assert report.invalid == {"missing returns": np.sum(truth == wb.LEFT_OUT)}


def test_a_crop_by_range_on_a_map_goes_by_the_sensor():
    wb.write("in.ply", sweep()[0][::3] + UTM)
    recipe = wb.Recipe(wb.DBSCAN(eps=0.5), [wb.Crop(max_range=20)])
    with pytest.raises(wb.WorkbenchError, match="needs --sensor"):
        wb.run_tiled(recipe, "in.ply")
    assert wb.run_tiled(recipe, "in.ply", sensor=UTM).cluster_count


def test_real_points_at_the_origin_stay_though_one_chunk_holds_nothing_else():
    wb.write("in.ply", np.repeat(np.argwhere(np.ones((3, 3, 3))), 140, axis=0))
    assert not check(wb.DBSCAN(eps=1), "in.ply", 300).invalid


def test_flagged_points_are_left_out_and_bare_ground_gives_no_clusters():
    classes = np.resize([2, 2, 7, 2, 18], 600)
    write_las("in.las", blobs()[0], classification=classes, withheld=np.arange(600) < 10)
    assert check(wb.DBSCAN(), "in.las", 150).invalid == {"withheld": 10, "classed as noise": 236}
    assert check(wb.Recipe(wb.DBSCAN(), [wb.ClassGround()]), "in.las", 150).cluster_count == 0


def test_the_unit_is_inferred_or_stated_as_in_memory():
    wb.write("in.ply", 1000 * sweep()[0][::3])
    recipe = wb.Recipe(wb.DBSCAN(eps=0.5), unit="m")
    assert check(recipe, "in.ply", 3000).recipe.algorithm.eps == 500
    assert wb.run_tiled(recipe, "in.ply", unit="cm").recipe.algorithm.eps == 50
