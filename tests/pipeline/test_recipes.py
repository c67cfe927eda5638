from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.clouds import blobs, same_partition, scan
from workbench.core.cloud import Source
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.core.work import Work
from workbench.pipeline.hints import hint
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.recipe_file import PRESETS


def test_every_row_is_labelled_whatever_the_stages_did():
    xyz = np.insert(scan(), 7, np.nan, axis=0)
    stages = [
        wb.SizeLimits(min_points=50),
        wb.VoxelThin(size=0.2),
        wb.PlaneGround(distance=0.1),
        wb.Crop(max_x=10),
    ]
    result = wb.run(xyz, wb.Recipe(wb.DBSCAN(eps=0.6, min_samples=4), stages))
    assert np.array_equal(result.labels == wb.LEFT_OUT, ~(xyz[:, 0] <= 10))
    inside = xyz[:, 0] <= 10
    assert (result.labels[inside & (abs(xyz[:, 2]) < 0.07)] == wb.GROUND).all()
    assert (result.labels[inside & (xyz[:, 2] > 0.2)] >= 0).mean() > 0.95
    assert result.sizes.min() >= 50
    assert result.sizes.sum() + sum(result.group_sizes.values()) == len(xyz)


def test_a_change_repeats_only_the_stages_after_it(monkeypatch):
    calls, pipeline = [], Pipeline(wb.PointCloud(scan(3000)))
    for kind in wb.Crop, wb.VoxelThin:
        monkeypatch.setattr(
            kind, "apply", lambda s, *rest, real=kind.apply: calls.append(s.slot) or real(s, *rest)
        )
    for eps, size, max_x in (0.5, 0.2, 9), (0.6, 0.2, 9), (0.6, 0.3, 9), (0.6, 0.3, 8):
        recipe = wb.Recipe(wb.DBSCAN(eps=eps), [wb.Crop(max_x=max_x), wb.VoxelThin(size=size)])
        labels = pipeline.result(recipe, Work()).labels
    assert calls == ["crop", "thin", "thin", "crop", "thin"]
    assert np.array_equal(labels, wb.run(pipeline.cloud, recipe).labels)


def test_height_above_ground_is_a_feature():
    recipe = wb.Recipe(wb.KMeans(k=2), [wb.PlaneGround(distance=0.1)], "height_above_ground")
    result = wb.run(xyz := scan(), recipe)
    lower, upper = sorted((xyz[result.labels == label, 2] for label in (0, 1)), key=np.mean)
    assert lower.max() < upper.min() + 0.02


@pytest.mark.parametrize(
    ("limits", "kept"),
    [
        ({"min_z": 1, "max_z": 2}, [1, 2]),
        ({"min_range": 2, "max_x": 3}, [2, 3]),
        ({"where": "CLASS = 2, 6"}, [0, 2, 4]),
        ({"where": "class!=2 and gain>=0.3"}, [3, 4]),
        ({"where": "gain=0.1"}, [1]),
        ({"where": "Z>1 and x!=3"}, [2, 4]),
    ],
)
def test_crop(limits, kept):
    fields = {"class": np.uint8([2, 1, 2, 5, 6]), "gain": np.float32([0, 0.1, 0.2, 0.3, 0.4])}
    cloud = wb.PointCloud(np.arange(5.0)[:, None] * [1, 0, 1], attributes=fields)
    assert (
        np.flatnonzero(
            wb.run(cloud, wb.Recipe(stages=[wb.Crop(**limits)])).labels != wb.LEFT_OUT
        ).tolist()
        == kept
    )


def test_a_stage_that_leaves_nothing_gives_no_clusters_and_a_hint():
    result = wb.run(scan(99), wb.Recipe(stages=[wb.Crop(min_z=99)]))
    assert (result.labels == wb.LEFT_OUT).all()
    assert "widen the crop" in hint(result)


@pytest.mark.parametrize(
    ("preset", "sample"),
    [("driving", "street.ply"), ("tabletop", "tabletop.ply"), ("airborne", "terrain.laz")],
)
def test_a_preset_finds_its_sample_s_objects_in_metres_and_in_feet(preset, sample):
    cloud = wb.read(SAMPLE_CLOUDS / sample)
    result = wb.run(cloud, preset)
    assert result.score("label").adjusted_rand_index > 0.8
    in_feet = wb.run(replace(cloud, xyz=cloud.xyz / 0.3048, source=Source(unit="ft")), preset)
    assert in_feet.score(result.labels).adjusted_rand_index > 0.97


def test_defaults_are_in_metres_and_given_lengths_in_the_cloud_s_unit():
    recipe = wb.Recipe(wb.DBSCAN(eps=2), [wb.SweepGround(cell=3)]).in_unit("ft")
    assert (recipe.algorithm.eps, recipe.stages[0].cell) == (2, 3)
    assert recipe.stages[0].thickness == pytest.approx(wb.SweepGround().thickness / 0.3048, 1e-3)


@pytest.mark.parametrize(
    "recipe",
    [
        *map(wb.load_recipe, PRESETS),
        *(wb.Recipe(kind(), features="xy,z=0.25") for kind in wb.ALGORITHMS),
        *(wb.Recipe(stages=[kind()], unit="ft") for kind in wb.STAGES),
        wb.Recipe(wb.KMeans(centers=[[1.5, 2, 3]]), [wb.Crop(where='a "b" > 1', min_z=0)]),
    ],
)
def test_a_recipe_comes_back_from_its_file(recipe, tmp_path):
    wb.save_recipe(tmp_path / "r.toml", recipe)
    assert wb.load_recipe(tmp_path / "r.toml") == recipe.in_unit(recipe.unit)


def test_a_saved_recipe_without_a_unit_keeps_its_defaults_in_metres(tmp_path):
    recipe = wb.Recipe(wb.DBSCAN(eps=2), [wb.SweepGround(cell=3)])
    wb.save_recipe(tmp_path / "r.toml", recipe)
    assert wb.load_recipe(tmp_path / "r.toml").in_unit("ft") == recipe.in_unit("ft")


def test_weights_are_saved_with_all_their_digits(tmp_path):
    wb.save_recipe(tmp_path / "r.toml", wb.Recipe(features={"xy": 100, "gain": 1 / 3}))
    assert wb.load_recipe(tmp_path / "r.toml").features == (("xy", 100), ("gain", 1 / 3))


def test_a_recipe_as_people_type_it(tmp_path):
    text = '# Mine\nversion = 1\n\n[cluster]\nalgorithm = "KMeans"\nk = "auto"\ninit = "Random"\n'
    (tmp_path / "r.toml").write_text(text, "utf-8-sig", newline="\r\n")
    assert wb.load_recipe(tmp_path / "r.toml") == wb.Recipe(wb.KMeans(init="random"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[cluster]", "version: the file should begin with version = 1"),
        ("version = 2\nnovelty = 1", "version: 2 needs a newer release"),
        ("version = 1\n[grond]", "grond: no such key"),
        ("version = 1\nground = true", "ground: should be a table"),
        ("version = 1\nunit = 'yards'", "unit: should be one of m, "),
        ("version = 1\n[ground]\nmethod = 'cloth'", "ground.method: should be one of plane, "),
        ("version = 1\n[cluster]\neps = -1", "cluster.eps: should be greater than 0"),
        ("version = 1\n[cluster]\nalgorithm = 'dbscan'\nk = 3", "cluster.k: no such parameter"),
        ("version = 1\n[ground]\nthickness = 0.2", "ground.method: is missing"),
        ("version = 1\n[crop]\nmin_z = 2\nmax_z = 1", "crop.min_z: 2 is above max_z"),
        ("version = 1\n[cluster]\neps = 0,5", r"line 3"),
    ],
)
def test_a_mistake_names_the_key(tmp_path, text, cause):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(
        wb.WorkbenchError, match=rf"^Cannot read the recipe r\.toml: .*{cause}[^\n]*$"
    ):
        wb.load_recipe(tmp_path / "r.toml")


def test_hints_name_the_control():
    xyz, truth = blobs()
    assert (
        hint(wb.cluster(xyz, wb.DBSCAN(eps=30)))
        == "One cluster holds 100% of the points: remove the ground or lower eps."
    )
    assert hint(wb.cluster(xyz[:, :2], wb.Euclidean(distance=30))).endswith(
        "points: lower distance."
    )
    assert hint(wb.cluster(xyz, wb.DBSCAN(eps=0.01))).endswith(
        "noise: raise eps or lower min_samples."
    )
    assert hint(wb.cluster(xyz, wb.Euclidean(distance=0.01))).endswith("each: raise distance.")
    assert same_partition((good := wb.cluster(xyz, wb.DBSCAN(eps=2))).labels, truth)
    assert hint(good) == ""


def test_a_heap_at_the_sensor_gets_the_hint_to_crop_it():
    street = wb.read(SAMPLE_CLOUDS / "street.ply").xyz
    roof = np.random.default_rng(0).normal(size=(40_000, 3)) * [0.3, 0.3, 0.02]
    recipe = wb.Recipe(wb.RangeDBSCAN(eps=0.15, growth=0.018), [wb.SweepGround()])
    assert "Crop stage with min_range" in hint(wb.run(np.vstack([street, roof]), recipe))


@pytest.mark.parametrize("order", [1, -1])
def test_a_crop_by_height_waits_for_the_ground_but_its_other_limits_do_not(order, tmp_path):
    random = np.random.default_rng(0)
    x, y = random.uniform(0, 10, (2, 4000))
    heights = np.where(np.hypot(x - 3, y - 5) < 1, random.uniform(0.2, 3, 4000), 0)
    xyz = np.c_[x, y, 0.3 * x + heights * np.hypot(1, 0.3)]
    stages = [
        wb.Crop(max_x=8, where="y>1 and Height_Above_Ground<2"),
        wb.PlaneGround(distance=0.05),
    ]
    result = wb.run(xyz, wb.Recipe(wb.Euclidean(distance=2), stages[::order]))
    expected = np.select([(x > 8) | (y <= 1) | (heights >= 2), heights == 0], [-3, -2], 0)
    assert np.array_equal(result.labels, expected)
    assert [stage.slot for stage in result.recipe.stages] == ["ground", "crop"]
    wb.save_recipe(tmp_path / "recipe.toml", result.recipe)
    assert np.array_equal(wb.run(xyz, tmp_path / "recipe.toml").labels, expected)
    with pytest.raises(wb.WorkbenchError, match="needs a ground stage"):
        wb.run(xyz, wb.Recipe(stages=stages[:1]))


def test_a_condition_that_nothing_can_meet_is_refused():
    with pytest.raises(ValueError, match=r"^where"):
        wb.Crop(where="z<nan")
