import colorsys
from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.clouds import blobs, same_partition
from workbench.core.cloud import Source
from workbench.core.color_spaces import hsv, lab


@pytest.fixture
def cloud():
    """Four groups in space, each split in two by its intensity and in three by its colour."""
    random, (xyz, _) = np.random.default_rng(1), blobs(900)
    colors = (200 * np.eye(3)[np.arange(900) % 3] + random.integers(20, size=(900, 3))).astype("u1")
    intensity = (np.arange(900) % 2 * 30_000 + random.integers(500, size=900)).astype("u2")
    return wb.PointCloud(xyz, colors, {"Intensity": intensity, "name": np.full(900, "a")})


def test_weighted_features_equal_clustering_those_columns(cloud):
    columns = np.column_stack([2 * cloud.xyz[:, :2], cloud.attributes["Intensity"] * 0.001])
    expected = wb.cluster(columns, wb.KMeans(k=8))
    for features in (
        "intensity=0.001, xy=2",
        ["xy=2", "Intensity=1e-3"],
        {"xy": 2, "Intensity": 0.001},
    ):
        result = wb.cluster(cloud, wb.KMeans(k=8), features)
        assert np.array_equal(result.labels, expected.labels)
    assert np.allclose(result.feature_centers * [2, 2, 0.001], expected.centers)
    assert np.allclose(result.centers[0], cloud.xyz[result.labels == 0].mean(axis=0), atol=0.01)


def test_without_a_weight_a_feature_counts_about_as_much_as_the_first(cloud):
    result = wb.cluster(cloud, wb.KMeans(k=8), "xyz,intensity")
    assert same_partition(result.labels, 2 * blobs(900)[1] + np.arange(900) % 2)
    assert np.array_equal(
        wb.cluster(cloud, result.algorithm, result.features).labels, result.labels
    )


@pytest.mark.parametrize("space", ["rgb", "hsv", "lab"])
def test_clustering_on_colour_alone(cloud, space):
    assert same_partition(wb.cluster(cloud, wb.KMeans(), space).labels, np.arange(900) % 3)


def test_hsv_is_the_cone_of_the_standard_library_s_values():
    colors = np.random.default_rng(0).choice(np.uint8([0, 1, 77, 200, 255]), (300, 3))
    hue, saturation, value = np.array([colorsys.rgb_to_hsv(*each / 255) for each in colors]).T
    around = saturation * value * np.exp(2j * np.pi * hue)
    assert np.allclose(hsv(colors), 100 * np.column_stack([around.real, around.imag, value]))


def test_lab_of_the_primaries_white_and_a_dark_grey():
    colors = np.uint8([[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 255], [10, 10, 10]])
    known = [
        [53.24, 80.09, 67.2],
        [87.73, -86.18, 83.18],
        [32.3, 79.19, -107.86],
        [100, 0, 0],
        [2.74, 0, 0],
    ]
    assert np.allclose(lab(colors), known, atol=0.03)


def test_a_missing_feature_or_position_leaves_the_row_out(cloud):
    xyz, height = cloud.xyz.copy(), np.arange(900.0)
    xyz[3, 0] = height[7] = np.nan
    labels = wb.cluster(wb.PointCloud(xyz, None, {"h": height}), wb.KMeans(k=2), "h").labels
    assert np.flatnonzero(labels == wb.LEFT_OUT).tolist() == [3, 7]


def test_a_centre_placed_in_space_takes_its_other_features_from_the_nearest_point(cloud):
    result = wb.cluster(cloud, wb.KMeans(centers=cloud.xyz[:3] + 1e-4, max_iter=1), "rgb")
    assert same_partition(result.labels, np.arange(900) % 3)
    assert np.array_equal(result.algorithm.centers, cloud.xyz[:3] + 1e-4)


def test_text_is_no_feature(cloud):
    with pytest.raises(wb.WorkbenchError, match=r"no feature 'name'; it has xyz, .*, Intensity$"):
        wb.cluster(cloud, wb.KMeans(), "name")


def test_a_feature_that_a_stage_derives_names_the_stage(cloud):
    with pytest.raises(wb.WorkbenchError, match="'normal' without a normals stage"):
        wb.cluster(cloud, wb.KMeans(), "normal")


def test_lengths_are_not_stretched_against_each_other(cloud):
    expected = wb.cluster(cloud, wb.KMeans(k=6)).labels
    for features in "x,y,z", "z,xy":
        assert np.array_equal(wb.cluster(cloud, wb.KMeans(k=6), features).labels, expected)
    weights = wb.cluster(cloud, wb.KMeans(k=6), "intensity,x,z").features
    assert weights["x"] == weights["z"] > 1000


@pytest.mark.parametrize(
    ("features", "eps", "clusters"),
    [
        ("rgb", 100, 3),
        ("xy,intensity=0.0001", 1.5, 8),
        ("intensity=0.0001,x=1,y=1", 1.5, 8),
        ("xy,intensity", 1.5, 8),
    ],
)
def test_a_recipe_in_metres_gives_the_same_labels_in_feet(cloud, features, eps, clusters):
    recipe = wb.Recipe(wb.DBSCAN(eps=eps), features=features, unit="m")
    in_metres = wb.run(replace(cloud, source=Source(unit="m")), recipe)
    in_feet = wb.run(replace(cloud, xyz=cloud.xyz / 0.3048, source=Source(unit="ft")), recipe)
    assert in_metres.cluster_count == clusters
    assert np.array_equal(in_feet.labels, in_metres.labels)


def test_thinning_leaves_out_exactly_the_rows_that_lack_a_feature():
    xyz, truth = blobs()
    gain = np.where(np.arange(600) % 3 == 0, np.nan, 10.0 * truth)
    recipe = wb.Recipe(wb.Euclidean(distance=3), [wb.VoxelThin(size=1)], "gain")
    result = wb.run(wb.PointCloud(xyz, None, {"gain": gain}), recipe)
    assert np.array_equal(result.labels == wb.LEFT_OUT, np.isnan(gain))
    assert same_partition(result.labels, np.where(np.isnan(gain), wb.LEFT_OUT, truth))
    assert sorted(result.feature_centers.ravel()) == [0, 10, 20, 30]
    with pytest.raises(wb.WorkbenchError, match="every row lacks a feature"):
        wb.run(wb.PointCloud(xyz, None, {"gain": gain * np.nan}), recipe)


def test_centres_may_be_values_of_the_one_feature(cloud):
    result = wb.cluster(cloud, wb.KMeans(centers=[[0], [30_000]], max_iter=1), "intensity=2")
    assert same_partition(result.labels, np.arange(900) % 2)


def test_an_algorithm_reads_the_stages_fields_and_adds_columns():
    class ByHeight(wb.Algorithm):
        command, title = "by-height", "By height"

        def steps(self, points, work):
            assert points.field("no such field") is None
            ids = (points.field("height_above_ground") > 1.5).astype(np.int32)
            yield wb.Step("Split.", lambda _: ids, columns=lambda _: {"class": ["low", "high"]})

    floor = np.c_[np.random.default_rng(0).uniform(0, 9, (900, 2)), np.zeros(900)]
    xyz = np.r_[floor, [[4, 4, 1], [4, 4, 2], [5, 5, 2]]]
    result = wb.run(xyz, wb.Recipe(ByHeight(), [wb.PlaneGround(distance=0.1)]))
    assert result.labels[-3:].tolist() == [1, 0, 0]
    assert result.table["class"].tolist() == ["high", "low"]
    assert not result.segmentation.is_by_hand
