"""Tiles run the ordinary pipeline with a halo, and give what a run in memory gives."""

import csv
import json
from contextlib import nullcontext
from pathlib import Path

import laspy
import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import workbench as wb
from tests.clouds import UTM, lattice_clouds, scan
from tests.scale.test_tiles import write_las
from tests.sweeps import sweep
from workbench.cli.main import run
from workbench.core.errors import CancelledError
from workbench.core.work import Work
from workbench.scale import tiled
from workbench.scale.tiles import buffered, planning

pytestmark = pytest.mark.usefixtures("inline")

CRS = "EPSG:32610"


@pytest.fixture(autouse=True)
def in_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def woodland(width=600, depth=60, density=2.0):
    """Simulated cones on a slope, with the true class of the ground. Also gives the trees' tops."""
    random = np.random.default_rng(0)
    xy = random.uniform(0, (width, depth), (int(width * depth * density), 2))
    middles = np.mgrid[6:width:12, 6:depth:12].reshape(2, -1).T
    tops = middles + random.uniform(-1.5, 1.5, middles.shape)
    tree = (xy // 12 @ (depth // 12, 1)).astype(int)
    distance = np.linalg.norm(xy - tops[tree], axis=1)
    is_crown = (distance < 4.2) & (random.random(len(xy)) < 0.85)
    height = np.where(is_crown, 14 + tree % 7 - 2 * distance, 0)
    z = 0.05 * xy[:, 0] + np.sin(xy[:, 1] / 20) + height
    return np.column_stack([xy, z]) + UTM, np.where(is_crown, 1, 2), tops + UTM[:2]


def save_strips(folder, xyz, classes, cuts, buffer=0):
    """Each file has its own offsets, so the copies of a point differ in their last bits."""
    Path(folder).mkdir()
    x = xyz[:, 0].round(2) - UTM[0]
    for number, (low, high) in enumerate(zip([-1e9, *cuts], [*cuts, 1e9], strict=True)):
        rows = (x >= low - buffer) & (x < high + buffer)
        path, offsets = f"{folder}/{number}.laz", np.round(UTM) + 7.01 * number
        write_las(path, xyz[rows].round(2), CRS, 6, offsets, classification=classes[rows])
    return sorted(Path(folder).iterdir())


def labels_in(paths):
    return np.concatenate([wb.read(path).field("cluster") for path in paths])


def table_in(path):
    with Path(path).open() as file:
        rows = list(csv.DictReader(file))
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def raster_in(path):
    with rasterio.open(path) as file:
        return file.read(1, masked=True).filled(np.nan), tuple(file.bounds)


@pytest.mark.parametrize("suffix", ["laz", "ply"])
def test_adjacent_files_give_the_trees_classes_table_and_rasters_of_one_run(suffix):
    xyz, classes, tops = woodland(depth=36)
    files = save_strips("in", xyz, classes, [198, 402])
    wanted = {"classify": True, "height_above_ground": True}
    rasters = {"terrain": "dtm.tif", "canopy": "chm.tif"}
    report = wb.run_tiled(
        "forest", "in", "out", suffix=suffix, tile_points=12_000, table="t.csv", **rasters, **wanted
    )
    cloud = wb.read(files)
    result = wb.run(cloud, "forest")
    assert report.tile_count > 3
    assert (str(report), report.recipe, report.notes) == (str(result), result.recipe, ())
    assert report.cluster_count == pytest.approx(len(tops), rel=0.1)

    wb.write(f"whole.{suffix}", cloud, result, **wanted)
    whole, parts = wb.read(f"whole.{suffix}"), [wb.read(path) for path in report.outputs[:3]]
    for name in "cluster", "cluster_class", "classification", "height_above_ground":
        found = np.concatenate([part.field(name) for part in parts])
        np.testing.assert_array_equal(found, whole.field(name), strict=True)
    result.table.save("whole.csv")
    table, expected = table_in("t.csv"), table_in("whole.csv")
    assert list(table) == list(expected)
    for name in table.keys() - {"red", "green", "blue"}:
        assert np.array_equal(table[name], expected[name]), name
    for surface, path in rasters.items():
        (values, bounds), model = raster_in(path), getattr(result, surface)()
        assert bounds == model.bounds
        np.testing.assert_allclose(values, model.values, atol=1e-3)


def test_files_with_buffers_give_each_tree_and_each_point_once():
    xyz, classes, tops = woodland(depth=36)
    save_strips("plain", xyz, classes, [198, 402])
    Path("plain/readme.txt").write_text("Flown in May")
    laspy.create().write("plain/00.laz")
    plain = wb.run_tiled("forest", "plain")
    assert plain.notes == (
        "Skipped 1 file that tiles cannot read: readme.txt.",
        "Skipped 1 file with no points: 00.laz.",
    )
    with pytest.raises(wb.WorkbenchError, match=r"^Cannot read 00\.laz: it holds no points"):
        wb.run_tiled("forest", "plain/00.laz")
    files = save_strips("in", xyz, classes, [198, 402], buffer=15)
    report = wb.run_tiled("forest", "in", "out", suffix="las", tile_points=12_000, table="t.gpkg")
    assert report.tile_count > 3
    assert report.copies == report.points - len(xyz) > 0
    assert np.array_equal(report.sizes, plain.sizes)
    assert report.group_sizes == plain.group_sizes
    assert f"{report.copies:,} repeated points" in report.notes[0]
    places, labels = (wb.read(files).xyz * 100).round(), labels_in(report.outputs[:3])
    labelled = np.column_stack([places, labels])
    assert len(np.unique(labelled, axis=0)) == len(np.unique(places, axis=0))
    meta, _, crowns, columns = pyogrio.raw.read("t.gpkg", layer="crowns")
    assert (meta["crs"], sorted(columns[0])) == (CRS, [*range(plain.cluster_count)])
    holds_top = shapely.contains_xy(shapely.from_wkb(crowns)[:, None], *tops.T)
    assert np.mean(holds_top.sum(axis=0) == 1) > 0.98


@settings(max_examples=15)
@given(lattice_clouds(), st.sampled_from([0.1, 0.25, 2**0.5 / 4]), st.integers(1, 6))
def test_dbscan_with_a_table_is_exact_for_any_cloud(xyz, eps, min_samples):
    step = np.ptp(xyz[:, 0]) * np.eye(xyz.shape[1])[0]
    xyz = np.concatenate([xyz + copy * step for copy in range(5)])
    wb.write("in.ply", xyz)
    algorithm = wb.DBSCAN(eps=eps, min_samples=min_samples)
    options = {"tile_points": len(xyz) // 4, "table": "t.json", "force": True}
    wb.run_tiled(algorithm, "in.ply", "out.ply", **options)
    result = wb.cluster(wb.read("in.ply"), algorithm)
    assert np.array_equal(labels_in(["out.ply"]), result.labels)
    rows = json.loads(Path("t.json").read_text())
    assert [row["length"] for row in rows] == result.table["length"].tolist()


@pytest.mark.parametrize(
    ("stages", "features"),
    [
        ([wb.VoxelThin(size=0.6), wb.SizeLimits(min_points=20, max_points=150)], None),
        ([wb.RadiusOutliers(), wb.ClassGround()], "xy"),
        ([wb.StatisticalOutliers(neighbors=4, deviations=1)], "xyz=2,classification=9"),
        ([wb.ClassGround(), wb.Crop(min_x=UTM[0] + 20, where="height_above_ground>9")], None),
        ([wb.ClassGround(), wb.Normals(neighbors=8)], "xyz,normal=0.5"),
        ([wb.TerrainGround(), wb.SplitAtPeaks()], None),
    ],
    ids=["thin", "radius", "statistical", "crop", "normals", "peaks"],
)
@pytest.mark.parametrize("up", ["+z", "+y"])
def test_every_local_stage_gives_the_labels_from_memory(stages, features, up, monkeypatch):
    monkeypatch.setattr(tiled, "_CHUNK_STEP", 3000)
    xyz, classes, _ = woodland(width=360, depth=24)
    if up == "+y":
        xyz, features = xyz[:, [0, 2, 1]] * (1, 1, -1), None if features == "xy" else features
    wb.write("in.ply", wb.PointCloud(xyz, attributes={"classification": classes}))
    recipe = wb.Recipe(wb.DBSCAN(eps=2, min_samples=4), stages, features)
    report = wb.run_tiled(recipe, "in.ply", "out.ply", tile_points=2000, up=up)
    result = wb.run(wb.read("in.ply", up=up), recipe)
    assert report.tile_count > 1
    assert result.cluster_count > 10
    assert (str(report), report.recipe) == (str(result), result.recipe)
    assert np.array_equal(labels_in(["out.ply"]), result.labels)


def test_automatic_values_come_from_patches_at_full_density(monkeypatch):
    monkeypatch.setattr(planning, "TILE_POINTS", 20_000)
    wb.write("in.ply", woodland(300, 120)[0])
    recipe = wb.Recipe(wb.Euclidean(), [wb.VoxelThin()])
    report, whole = wb.run_tiled(recipe, "in.ply"), wb.run(wb.read("in.ply"), recipe).recipe
    assert report.recipe.stages[0].size == pytest.approx(whole.stages[0].size, rel=0.1)
    assert report.recipe.algorithm.distance == pytest.approx(whole.algorithm.distance, rel=0.2)


class Measured(wb.Refinement):
    slot, title = "measured", "Measured"

    @property
    def halo(self):
        return 1.0

    def refine(self, selection, clusters, work):
        counts = np.bincount(clusters.ids[clusters.ids >= 0]).astype(float)
        return wb.Refined(clusters.with_column("counted", counts), "Counted.")


def test_an_object_larger_than_the_halo_is_one_object_and_is_reported():
    x, y = np.mgrid[0:200:0.5, 0:60:0.5].reshape(2, -1)
    is_horseshoe, is_post = (abs(y - 30) > 26) | (x < 4), (x % 20 > 18) & (abs(y - 30) < 1)
    wb.write("in.ply", np.column_stack([x, y, x % 3 / 9])[is_horseshoe | is_post] + UTM)
    recipe = wb.Recipe(wb.Euclidean(distance=0.8), [Measured()])
    report = wb.run_tiled(recipe, "in.ply", tile_points=400, table="t.csv")
    assert report.tile_count > 4
    assert report.sizes.tolist() == [is_horseshoe.sum(), *[9] * 10]
    assert report.oversized.tolist() == [0]
    assert "1 cluster reached beyond the halo of 3.4 m" in report.notes[0]
    table = table_in("t.csv")
    assert float(table["length"][0]) == pytest.approx(199.5)
    assert np.array_equal(table["counted"].astype(float), [np.nan, *[9] * 10], equal_nan=True)


class Wavering(wb.Algorithm):
    """Squares of 10 m, in which each tile gives a few other points to the wrong neighbour."""

    command, title = "wavering", "Wavering"

    @property
    def halo(self):
        return 30.0

    def steps(self, points, work):
        x = points.values[:, 0] + np.random.default_rng(len(points)).normal(0, 0.05, len(points))
        yield wb.Step("Done.", (x // 10 - (x // 10).min()).astype(int))


def test_tiles_that_disagree_on_a_few_points_do_not_merge_neighbours():
    xyz = np.random.default_rng(0).uniform(0, (400, 10, 1), (40_000, 3))
    wb.write("in.ply", xyz)
    report = wb.run_tiled(Wavering(), "in.ply", "out.ply", tile_points=10_000)
    assert report.tile_count > 4
    assert np.sum(report.sizes > 100) == 40
    assert adjusted_rand_score(xyz[:, 0] // 10, labels_in(["out.ply"])) > 0.98


def test_auto_chooses_from_a_sample_and_says_so(monkeypatch, capsys):
    monkeypatch.setattr(planning, "SAMPLE_POINTS", 30_000)
    files = save_strips("in", *woodland(360, 96)[:2], [240])
    words = "run auto in --tiled --tile-points 40000 -o out.laz --table t.geojson --json"
    assert (
        run([*words.split(), "--terrain", "t.tif", "--save-recipe", "r.toml"], "", pytest.fail) == 0
    )
    facts = json.loads(capsys.readouterr().out)
    assert "looks like an airborne scan" in facts["notes"][0]
    assert facts["tiles"] > 1
    whole = wb.run(wb.read(files), "r.toml")
    assert adjusted_rand_score(whole.labels, labels_in(["out.laz"])) > 0.999
    assert len(json.loads(Path("t.geojson").read_text())["features"]) == 2 * facts["clusters"]


def test_auto_names_the_stage_of_its_preset_that_is_not_local():
    wb.write("in.ply", sweep()[0])
    with pytest.raises(
        wb.WorkbenchError, match=r"driving preset.*cannot be tiled: the ground stage"
    ):
        wb.run_tiled("auto", "in.ply")


@pytest.mark.parametrize(
    ("recipe", "options", "cause"),
    [
        (wb.DBSCAN(), {"classify": True}, "classify: needs the ground"),
        (wb.DBSCAN(), {"canopy": "c.tif"}, "canopy: needs the ground"),
        ("forest", {"table": "t.txt"}, "a table needs the suffix"),
        ("forest", {"terrain": "t.tif", "canopy": "t.tif"}, "two outputs"),
        ("forest", {"table": "t.csv", "canopy": "c.tif", "raster_cell": 1e-5}, "larger cells"),
        ("forest", {"table": "old.csv"}, "old.csv exists"),
        (wb.Recipe(stages=[wb.Crop(max_z=-99)]), {"table": "t.csv"}, "no point is left"),
    ],
)
def test_outputs_that_cannot_be_made_get_one_line(recipe, options, cause, tmp_path):
    wb.write("in.ply", scan(600))
    Path("old.csv").touch()
    with pytest.raises((wb.WorkbenchError, ValueError), match=cause):
        wb.run_tiled(recipe, "in.ply", "out.ply", **options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.ply", "old.csv"]


class Watched(Work):
    """Cancels itself once the progress has passed a limit."""

    def __init__(self, limit):
        super().__init__()
        self.limit, self.seen = limit, []

    def report(self, progress):
        self.seen.append(progress)
        if progress > self.limit:
            self.cancel()
        super().report(progress)


@pytest.mark.parametrize("limit", [0.1, 0.4, 0.65, 1])
def test_progress_only_rises_and_cancelling_leaves_no_file_behind(limit, tmp_path):
    wb.write("in.ply", woodland(300, 24)[0])
    work, options = Watched(limit), {"tile_points": 5000, "table": "t.csv"}
    with pytest.raises(CancelledError) if limit < 1 else nullcontext():
        tiled.run_tiled(wb.load_recipe("forest"), "in.ply", "out.ply", work, **options)
    assert np.diff(work.seen).min() > -1e-9
    assert len([*tmp_path.iterdir()]) == (1 if limit < 1 else 3)


def test_a_tile_whose_halo_does_not_fit_in_memory_is_refused(monkeypatch):
    monkeypatch.setattr(buffered, "free_memory", lambda: 1 << 20)
    wb.write("in.ply", woodland(60, 60, 5)[0])
    with pytest.raises(wb.WorkbenchError, match=r"its halo of [\d.]+ m has 18,000 points"):
        wb.run_tiled("forest", "in.ply", tile_points=1000)


@pytest.mark.parametrize("table", ["t.csv", "t.gpkg"])
def test_bare_ground_gives_an_empty_table_and_its_terrain(table):
    xyz, classes, _ = woodland(width=120, depth=60)
    write_las("in.las", xyz[classes == 2], CRS, 6, np.round(UTM))
    report = wb.run_tiled(
        "forest", "in.las", "out.las", table=table, terrain="t.tif", classify=True
    )
    assert (report.cluster_count, Path(table).exists()) == (0, True)
    assert np.mean(laspy.read("out.las").classification == 2) > 0.99
    assert np.isfinite(raster_in("t.tif")[0]).mean() > 0.95


@pytest.mark.parametrize("name", ["in.laz", "in.ply"])
def test_a_sample_is_a_square_with_every_point_in_it(name, monkeypatch):
    monkeypatch.setattr("workbench.formats.streaming._CHUNK_ROWS", 7000)
    xyz, classes, _ = woodland(300, 120)
    xyz = xyz.round(2)
    wb.write(name, wb.PointCloud(xyz, attributes={"classification": classes}))
    sample = wb.read(name, central_points=5000)
    low, high = sample.xyz[:, :2].min(axis=0), sample.xyz[:, :2].max(axis=0)
    assert (len(sample), sample.source.sampled_from) == (5000, len(xyz))
    assert high - low == pytest.approx([50, 50], abs=1)
    assert (low + high) / 2 - UTM[:2] == pytest.approx([150, 60], abs=5)
    inside, kept = (
        ((low + 0.1 < a[:, :2]) & (a[:, :2] < high - 0.1)).all(1) for a in (xyz, sample.xyz)
    )
    assert np.array_equal(sample.xyz[kept], xyz[inside])
    assert np.array_equal(sample.field("classification")[kept], classes[inside])
    assert not wb.read(name, central_points=len(xyz)).source.sampled_from
