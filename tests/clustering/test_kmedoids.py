import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import workbench as wb
from tests.clouds import UTM, blobs, lattice_clouds, same_partition, scan
from workbench.clustering.kmedoids.fasterpam import weighted_sample
from workbench.clustering.kmedoids.minkowski import distances_between, nearest_medoids
from workbench.clustering.kmedoids.refinement import UNCHANGED, best_member
from workbench.core.work import Work
from workbench.spatial.points import Points

ORDERS = [1.0, 1.3, 1.5, 2.0, 3.0, 7.0]


def minkowski(first, second, p):
    return cdist(first, second, "minkowski", p=p)


@pytest.mark.parametrize("p", ORDERS)
def test_distances_equal_scipys(p):
    values = np.round(blobs(61, dimensions=5)[0])
    assert np.allclose(distances_between(values, p, Work()), minkowski(values, values, p), 1e-13, 0)


@pytest.mark.parametrize("scale", [1e-90, 1e90])
def test_high_orders_neither_overflow_nor_vanish(scale):
    distances = distances_between(np.array([[0, 0, 0], [1, 1, 0]]) * scale, 100.0, Work())
    assert distances[0, 1] / scale == pytest.approx(2**0.01)


@given(lattice_clouds(dimensions=(3, 5), most=2000), st.integers(1, 40), st.sampled_from(ORDERS))
def test_each_point_gets_its_nearest_medoid(values, k, p):
    medoids = values[np.random.default_rng(k).integers(len(values), size=k)]
    ids, distances = (
        nearest_medoids(Points(values), medoids, p, Work()),
        minkowski(values, medoids, p),
    )
    assert np.allclose(distances[np.arange(len(values)), ids], distances.min(axis=1), 1e-13, 0)
    if p in (1, 2):
        assert np.array_equal(ids, distances.argmin(axis=1))


@given(lattice_clouds(dimensions=(3, 5), most=400), st.sampled_from(ORDERS))
def test_the_best_member_equals_brute_force(values, p):
    member, is_proven = best_member(values.T.copy(), 0, len(values), values[0], p, Work())
    sums = minkowski(values, values, p).sum(axis=1)
    assert is_proven
    assert sums[0 if member == UNCHANGED else member] == pytest.approx(sums.min(), rel=1e-11)


@settings(max_examples=40)
@given(lattice_clouds(most=90), st.integers(1, 8), st.sampled_from(ORDERS))
def test_on_a_small_cloud_no_swap_helps(values, k, p):
    result = wb.cluster(values, wb.KMedoids(k=k, p=p))
    assert result.cluster_count == min(k, len(np.unique(values, axis=0)))
    assert not result.approximation
    to_medoids = minkowski(values, result.centers[:, : values.shape[1]], p)
    loss, distances = to_medoids.min(axis=1).sum(), minkowski(values, values, p)
    assert not to_medoids.min(axis=0).any()
    assert result.metrics["total distance"] == pytest.approx(loss)
    for medoid in range(result.cluster_count):
        others = np.delete(to_medoids, medoid, axis=1).min(axis=1, initial=np.inf)
        assert np.minimum(distances, others).sum(axis=1).min() >= loss * (1 - 1e-10)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_on_a_large_cloud_each_medoid_is_the_best_of_its_cluster(p):
    values, new = scan(6000) + UTM, scan(300, seed=1) + UTM
    result = wb.cluster(values, wb.KMedoids(k=12, p=p))
    assert "sample" in result.approximation
    to_medoids = minkowski(values, result.centers, p)
    assert not to_medoids.min(axis=0).any()
    assert result.metrics["total distance"] == pytest.approx(to_medoids.min(axis=1).sum())
    for label in range(12):
        members = values[result.labels == label]
        best = minkowski(members, members, p).sum(axis=1).min()
        assert to_medoids[result.labels == label, label].sum() == pytest.approx(best, rel=1e-11)
    distances = minkowski(new, result.centers, p)
    assert np.allclose(distances[np.arange(300), result.predict(new)], distances.min(axis=1))


def test_a_search_that_was_cut_short_says_so():
    values = np.random.default_rng(0).normal(size=(20_000, 24))
    assert "most promising" in wb.cluster(values, wb.KMedoids(k=1)).approximation


def test_the_sample_stands_for_the_cloud_and_keeps_a_small_far_group():
    values, truth = blobs(40_000)
    values[:4] += 1e4
    sample = weighted_sample(Points(values), 2000, 2.0, Work())
    assert np.allclose(np.bincount(truth[sample.rows], sample.weights), np.bincount(truth), 0.02)
    assert sample.weights[sample.rows < 4].sum() == pytest.approx(4, rel=0.05)
    truth[:4] = 4
    assert same_partition(wb.cluster(values, wb.KMedoids(k=5)).labels, truth)


def test_swaps_only_lower_the_loss_and_restarts_keep_the_least():
    values = scan(800)
    steps = wb.steps(values, wb.KMedoids(k=60, restarts=1))
    losses = [step.metrics["total distance"] for step in steps if step.step.line != "try"]
    assert len(losses) > 5
    assert (np.diff(losses[:-1]) < 0).all()
    assert wb.cluster(values, wb.KMedoids(k=60, restarts=12)).metrics["total distance"] < losses[-1]
