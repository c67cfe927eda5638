import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans

import workbench as wb
from tests.clouds import UTM, blobs, lattice_clouds, same_partition, scan, squared_distances
from workbench.clustering.kmeans.assignment import cluster_sums, nearest_centroids
from workbench.clustering.kmeans.initialization import CentroidDistances
from workbench.core.work import Work
from workbench.spatial.points import Points


@given(lattice_clouds(dimensions=(3, 5), most=3000), st.integers(1, 40))
def test_assignment_equals_brute_force_with_ties_to_the_lowest_centre(values, k):
    centers = values[np.random.default_rng(k).integers(len(values), size=k)]
    tree, squares = Points(values).tree(Work()), squared_distances(values, centers)
    labels = squares.argmin(axis=1)
    assert np.array_equal(nearest_centroids(tree, centers - tree.origin, Work()), labels)
    totals = cluster_sums(tree, centers - tree.origin, Work())
    assert np.array_equal(totals.counts, np.bincount(labels, minlength=k))
    assert np.allclose(totals.inertias, np.bincount(labels, squares.min(axis=1), k))
    assert np.allclose(
        totals.offset_sums[:, 1], np.bincount(labels, (values - centers[labels])[:, 1], k)
    )


@pytest.mark.parametrize("k", [3, 40])
@pytest.mark.parametrize("max_iter", [1, 12, 1000])
def test_follows_scikit_learn_from_the_same_start(k, max_iter):
    values = scan(60_000) + np.random.default_rng(0).normal(0, 1e-3, (60_000, 3)) + UTM
    theirs = KMeans(k, init=values[:k], n_init=1, max_iter=max_iter, tol=0).fit(values)
    ours = wb.cluster(values, wb.KMeans(centers=values[:k], max_iter=max_iter, tol=0))
    assert same_partition(ours.labels, theirs.labels_)
    assert abs(ours.centers[ours.labels] - theirs.cluster_centers_[theirs.labels_]).max() < 1e-7
    assert ours.metrics["squared error"] == pytest.approx(theirs.inertia_, rel=1e-9)


def test_every_step_reports_its_true_error_which_never_rises():
    values, inertias = scan(3000), []
    for step in wb.steps(values, wb.KMeans(k=7)):
        if step.metrics:
            inertias.append(((values - step.centers[step.labels]) ** 2).sum())
            assert step.metrics["squared error"] == pytest.approx(inertias[-1])
    assert len(inertias) > 6
    assert inertias == sorted(inertias, reverse=True)


def test_steps_are_the_draws_and_then_half_iterations():
    steps = list(wb.steps(scan(3000), wb.KMeans(k=3, max_iter=2)))
    halves = "assignment (E step)", "update (M step)"
    assert [step.caption.split(":")[0].split(" is ")[0] for step in steps[:-1]] == [
        *(f"Centroid {number} of 3" for number in (1, 2, 3)),
        *(f"Iteration {n}, {half}" for n in (1, 2) for half in halves),
    ]
    assert "limit of 2 iterations" in steps[-1].caption
    assigned, moved = steps[3:5]
    assert np.array_equal(assigned.labels, moved.labels)
    assert np.array_equal(moved.step.lines().segments[:, 0], assigned.step.centers)
    assert np.array_equal(moved.step.lines().segments[:, 1], moved.step.centers)


def test_draws_are_weighted_by_squared_distance():
    values = np.arange(200.0)[:, None] * [1, 0, 0]
    distances = CentroidDistances(Points(values).tree(Work()), Work())
    random = np.random.default_rng(0)
    for center in values[[0, 150]]:
        distances.add(center)
    weights = squared_distances(values, values[[0, 150]]).min(axis=1)
    assert distances.inertia == weights.sum()
    drawn = [distances.best_of_draws(1, random)[0] for _ in range(4000)]
    fractions = np.histogram(drawn, 10, (0, 200))[0] / len(drawn)
    assert np.allclose(fractions, weights.reshape(10, -1).sum(axis=1) / weights.sum(), atol=0.02)


@pytest.mark.parametrize("groups", [2, 3, 5, 9])
def test_defaults_find_well_separated_groups_and_their_number(groups):
    values, truth = blobs(2000, groups)
    result = wb.cluster(values, wb.KMeans())
    assert result.algorithm.k == groups
    assert same_partition(result.labels, truth)


def test_a_centre_without_points_is_reseeded():
    values, truth = blobs(groups=3)
    result = wb.cluster(values, wb.KMeans(centers=[values[0], [900, 0, 0], [990, 0, 0]]))
    assert same_partition(result.labels, truth)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_k_above_the_distinct_points_gives_one_cluster_each(init):
    values = np.tile(blobs(3)[0], (50, 1))
    result = wb.cluster(values, wb.KMeans(k=8, init=init))
    assert np.array_equal(result.labels, np.tile([0, 1, 2], 50))
    assert np.array_equal(result.centers, values[:3])


def test_a_stray_point_does_not_end_the_run_early():
    values = scan(5000)
    with_stray = np.vstack([values, [[1e8, 0, 0]]])
    plain = wb.cluster(values, wb.KMeans(centers=values[:6]))
    strayed = wb.cluster(with_stray, wb.KMeans(centers=with_stray[[*range(6), -1]]))
    assert strayed.metrics["squared error"] == pytest.approx(plain.metrics["squared error"], 1e-3)


def test_given_centres_must_fit():
    with pytest.raises(ValueError, match=r"^centers: 2 are given, but k is 3$"):
        wb.KMeans(k=3, centers=np.eye(2))
    with pytest.raises(ValueError, match=r"^centers: each needs 3 coordinates$"):
        wb.cluster(scan(50), wb.KMeans(centers=np.eye(2)))
    assert wb.cluster(np.eye(2), wb.KMeans(centers=np.eye(2))).labels.tolist() == [0, 1]


@pytest.mark.parametrize("k", [2, 8, 9, 300])
def test_assignment_in_many_chunks_equals_brute_force(k, monkeypatch):
    monkeypatch.setattr("workbench.clustering.kmeans.assignment._WORK_PER_CHUNK", 1000)
    values = np.random.default_rng(k).integers(0, 40, (6000, 3)) * [1.0, 1.0, 0.125]
    tree, squares = Points(values).tree(Work()), squared_distances(values, values[:k])
    centers, labels = values[:k] - tree.origin, squares.argmin(axis=1)
    assert np.array_equal(nearest_centroids(tree, centers, Work()), labels)
    totals = cluster_sums(tree, centers, Work())
    assert np.array_equal(totals.counts, np.bincount(labels, minlength=k))
    assert np.allclose(totals.inertias, np.bincount(labels, squares.min(axis=1), k))
