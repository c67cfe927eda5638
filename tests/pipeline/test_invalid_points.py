"""Rows that are no measurement take no part in a run, and strays decide no automatic value."""

import laspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.clouds import UTM, blobs, same_partition
from tests.sweeps import sweep, table
from workbench.clustering import ALGORITHMS


@pytest.mark.parametrize("recipe", ["driving", wb.Recipe(wb.DBSCAN()), wb.Recipe(wb.KMeans())])
def test_missing_returns_change_nothing(recipe):
    xyz, truth = sweep()
    missing = truth == wb.LEFT_OUT
    result, clean = wb.run(xyz, recipe), wb.run(xyz[~missing], recipe)
    assert (result.labels[missing] == wb.LEFT_OUT).all()
    assert np.array_equal(result.labels[~missing], clean.labels)
    assert result.algorithm == clean.algorithm
    assert str(result).endswith(f"{missing.sum():,} left out (missing returns)")


@given(st.integers(2, 3000), st.sampled_from([1, 1000]))
def test_any_number_of_missing_returns_in_a_depth_view(count, scale):
    xyz = scale * table()[0][::7]
    xyz[:count] = 0
    assert wb.PointCloud(xyz).invalid.counts == {"missing returns": count}


@pytest.mark.parametrize("copies", [1, 2, 200])
@pytest.mark.parametrize("shift", [0, -2])
def test_real_points_at_the_origin_stay(copies, shift):
    lattice = np.tile(np.argwhere(np.ones((5, 5, 5))) + shift, (copies, 1))
    assert (wb.cluster(lattice, wb.DBSCAN(eps=1, min_samples=2)).labels == 0).all()


def test_a_heap_of_copies_is_no_sensor():
    xyz = np.vstack([blobs(5000)[0], np.full((500, 3), 50.0)])
    assert wb.run(xyz, "auto").left_out_count == 0


@pytest.mark.parametrize("sweeps", [1, 2, 5])
def test_missing_returns_of_sweeps_that_were_moved_and_joined(sweeps, tmp_path):
    xyz, truth = sweep()
    moved = [np.add(xyz, [1.2 * n, 0.3, 1.75]) for n in range(sweeps)]
    missing = np.tile(truth == wb.LEFT_OUT, sweeps)
    for number, each in enumerate([np.vstack(moved), *moved]):
        np.save(tmp_path / f"{number}.npy", each)
    whole, *parts = sorted(tmp_path.iterdir())
    for cloud in np.vstack(moved), wb.read(whole), wb.read(parts):
        assert np.array_equal(wb.cluster(cloud, wb.KMeans(k=2)).labels == wb.LEFT_OUT, missing)


def test_a_crowd_of_missing_returns_among_echoes_that_repeat():
    near = np.random.default_rng(0).normal(0, 0.01, (300, 3))
    xyz = np.vstack([sweep()[0], near, near[:100]])
    assert wb.PointCloud(xyz).invalid.counts == {"missing returns": np.sum(~xyz.any(axis=1))}


def test_zero_is_a_value_in_colours_and_in_sparse_tables():
    random = np.random.default_rng(0)
    colors = np.vstack([np.zeros((900, 3)), random.normal([200, 60, 60], 9, (900, 3)).round()])
    sparse = np.eye(8)[random.integers(8, size=900)] * random.normal(5, 0.3, (900, 8))
    for values in colors, np.float32(colors / 255), sparse:
        assert wb.cluster(values, wb.KMeans(k=2)).left_out_count == 0


@pytest.fixture
def flagged(tmp_path):
    data = laspy.create(point_format=6)
    data.x, data.y, data.z = blobs()[0].T
    data.classification = np.repeat([7, 18, 7, 2, 1], [10, 20, 5, 65, 500])
    data.withheld = np.isin(np.arange(600), range(30, 45))
    data.write(path := tmp_path / "flagged.las")
    return path


@pytest.mark.parametrize("suffix", [".laz", ".ply", ".pcd", ".csv"])
def test_withheld_points_and_noise_classes_are_left_out_after_a_conversion_too(flagged, suffix):
    wb.write(flagged.with_suffix(suffix), wb.read(flagged))
    result = wb.cluster(wb.read(flagged.with_suffix(suffix)), wb.KMeans(k=2))
    assert np.array_equal(result.labels == wb.LEFT_OUT, np.arange(600) < 45)
    assert str(result).endswith("45 left out (15 withheld, 30 classed as noise)")


def test_they_are_kept_if_asked_for_or_if_the_classes_are_not_those_of_las(flagged):
    assert wb.read(flagged, keep_invalid=True).invalid.rows is None
    own = wb.PointCloud(blobs()[0], attributes={"classification": np.full(600, 7)})
    assert own.invalid.rows is None


@pytest.mark.parametrize("preset", ["driving", "tabletop", "airborne"])
def test_bare_ground_is_a_result_with_no_clusters(preset, tmp_path):
    xyz, truth = sweep()
    road = xyz[truth == wb.GROUND] * [1, 1, 0] - [0, 0, 1.75]
    result = wb.run(road, preset)
    assert (result.labels == wb.GROUND).all()
    assert (result.cluster_count, len(result.centers), result.silhouette) == (0, 0, None)
    result.table.save(tmp_path / "table.csv")
    wb.write(tmp_path / "road.ply", road, result)
    assert list(wb.steps(road, preset))[-1].caption.endswith("there are no clusters.")


@pytest.mark.parametrize("kind", ALGORITHMS)
@pytest.mark.parametrize("count", [190, 3000])
@pytest.mark.parametrize("distance", [300, 1e7])
def test_a_stray_point_does_not_change_an_automatic_result(kind, count, distance):
    xyz = blobs(count)[0] + UTM
    algorithm = kind(min_cluster_size=20) if kind is wb.HDBSCAN else kind()
    clean = wb.cluster(xyz, algorithm).labels
    labels = wb.cluster(np.vstack([xyz[0] + distance, xyz]), algorithm).labels[1:]
    both = (clean >= 0) & (labels >= 0)
    assert np.mean((clean >= 0) == (labels >= 0)) > 0.97
    assert np.sum((clean[both] < 4) != (labels[both] < 4)) <= 0.03 * both.sum()
    main = both & (clean < 4) & (labels < 4)
    assert same_partition(clean[main], labels[main])


def test_each_group_of_strays_gets_one_centre():
    xyz, truth = blobs(2000)
    strays = np.repeat([[9e3, 0, 0], [0, -9e3, 0]], [1, 6], axis=0) + np.eye(7, 3)
    result = wb.cluster(np.vstack([xyz, strays]), wb.KMeans())
    assert same_partition(result.labels, np.append(truth, [4] + [5] * 6))
