import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score

import workbench as wb
from tests.clouds import UTM, awkward_clouds, blobs, lattice_clouds, scan, squared_distances
from workbench.clustering.dbscan import choosing_eps
from workbench.clustering.dbscan.stability import stability_by_radius
from workbench.clustering.hdbscan.hierarchy import dendrogram
from workbench.core.work import Work
from workbench.spatial.points import Points, useful_lengths


def guides(values, algorithm):
    return {guide.title: guide for guide in algorithm.guides(Points(values), Work())}


def assert_equals_real_runs(values, algorithm, every):
    guide = guides(values, algorithm)["Radius sweep"]
    for place in range(0, len(guide.values), every):
        result = wb.cluster(values, algorithm.replace(**{guide.parameter: guide.values[place]}))
        assert guide.curves["clusters"][place] == result.cluster_count
        assert guide.curves["noise %"][place] == pytest.approx(
            100 * result.noise_count / len(values), abs=1e-9
        )


@settings(max_examples=40)
@given(lattice_clouds(dimensions=(2, 3, 5)), st.integers(1, 12))
def test_equals_dbscan_among_ties_and_duplicates(values, min_samples):
    assert_equals_real_runs(values, wb.DBSCAN(min_samples=min(min_samples, len(values))), 23)


@pytest.mark.parametrize("algorithm", [wb.DBSCAN(), wb.DBSCAN(min_samples=70), wb.Euclidean()])
def test_equals_real_runs_on_a_scan(algorithm):
    assert_equals_real_runs(scan() + UTM, algorithm, 11)


def test_covers_the_slider():
    guide = guides(scan(3000), wb.DBSCAN())["Radius sweep"]
    assert guide.along_slider
    assert len(guide.values) > 200
    assert np.allclose(guide.values[[0, -1]], useful_lengths(Points(scan(3000)), Work()), rtol=0.01)


def test_the_k_distance_curve_gives_the_share_of_core_points():
    values = scan(1500)
    guide = guides(values, wb.DBSCAN(min_samples=6))["k-distance"]
    assert guide.upright
    assert np.array_equal(
        guide.values, np.sort(np.sort(squared_distances(values, values))[:, 5] ** 0.5)
    )
    assert guide.curves["points %"][[749, -1]].tolist() == [50, 100]


@pytest.mark.parametrize("name", awkward_clouds())
@pytest.mark.parametrize("algorithm", [wb.DBSCAN(), wb.Euclidean()])
def test_every_value_of_a_guide_can_be_chosen(name, algorithm):
    for guide in guides(awkward_clouds()[name], algorithm).values():
        assert (np.diff(guide.values) >= 0).all()
        assert all(np.isfinite(curve).sum() == len(guide.values) for curve in guide.curves.values())
        algorithm.replace(**{guide.parameter: guide.values[0]})


def test_what_would_take_too_long_is_left_out(monkeypatch):
    assert list(guides(scan(3000), wb.DBSCAN(min_samples=2000))) == []
    monkeypatch.setattr(choosing_eps, "_MAX_POINTS", 2999)
    assert list(guides(scan(3000), wb.DBSCAN())) == ["Stability", "k-distance"]


def test_stability_follows_its_definition():
    values = blobs(200, spread=2.5)[0]
    distances = squared_distances(values, values) ** 0.5
    cores = np.sort(distances)[:, 4]
    reach = np.maximum(distances, np.maximum.outer(cores, cores))
    found = stability_by_radius(dendrogram(Points(values), 5, Work()), 2.0, 3)

    def cluster_sizes(radius):
        labels = connected_components(reach <= radius)[1]
        return np.bincount(labels)[labels]

    assert found.scores.max() > 0.2
    for step in range(10, 50):
        now, later = cluster_sizes(found.radii[step]), cluster_sizes(found.radii[step + 4])
        now, later = now[now >= 3], later[now >= 3]
        expected = ((now / later) ** 2 * np.log(len(now) / now)).sum() / 200
        assert found.scores[step] == pytest.approx(expected, abs=1e-9)
        assert found.clustered[step] == len(now) / 200


@pytest.mark.parametrize("count", [3000, 15_000])
def test_the_automatic_radius_parts_groups_that_the_knee_would_join(count):
    values, _ = blobs(count, groups=6, dimensions=2, spread=2.5)
    knee = choosing_eps.knee_radius(Points(values), 10, Work())
    assert wb.cluster(values, wb.DBSCAN(eps=knee)).sizes[0] > count / 4
    assert wb.cluster(values, wb.DBSCAN()).sizes[5] > count / 12


def test_a_large_scan_keeps_the_knee_and_so_its_sparse_parts():
    result = wb.cluster(scan(), wb.DBSCAN())
    assert result.algorithm.eps == choosing_eps.knee_radius(Points(scan()), 10, Work())
    assert result.noise_count < 2000


@pytest.mark.parametrize("algorithm", [wb.DBSCAN(), wb.Euclidean()])
def test_a_scan_with_no_knee_is_not_cut_into_dust(algorithm):
    """Most walls are far, so the k-distance graph is furthest below its chord near its start."""
    turns, rises = np.argwhere(np.ones((600, 20))).T * 2 * np.pi / 600
    ranges = np.interp(turns // 0.8, [0, 1, 7], [10, 45, 60])
    result = wb.cluster(np.c_[np.cos(turns), np.sin(turns), rises] * ranges[:, None], algorithm)
    assert result.cluster_count == 8
    assert result.noise_count < 100


@pytest.mark.parametrize("copies", [2, 6, 30])
def test_copies_of_every_point_change_no_automatic_result(copies):
    values, truth = blobs(600, groups=3, spread=0.3)
    repeated = values.repeat(copies, axis=0)
    for algorithm in wb.DBSCAN(), wb.Euclidean():
        once, again = (wb.cluster(each, algorithm) for each in (values, repeated))
        assert again.algorithm.as_dbscan()[0] == pytest.approx(once.algorithm.as_dbscan()[0], 0.2)
    assert adjusted_rand_score(wb.run(repeated, "auto").labels[::copies], truth) > 0.99


def test_a_few_piles_of_equal_points_are_clusters():
    assert wb.cluster(np.eye(3).repeat(12, axis=0), wb.DBSCAN()).cluster_count == 3


@pytest.mark.parametrize("count", [4000, 6000, 20_000])
def test_an_evenly_spaced_line_is_one_cluster(count):
    result = wb.cluster(np.outer(np.arange(count), [1.0, 1, 0]), wb.DBSCAN())
    assert (result.cluster_count, result.noise_count) == (1, 0)
