from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import BisectingKMeans, KMeans

import workbench as wb
from tests.clouds import UTM, blobs, lattice_clouds, same_partition, scan
from workbench.core.work import Work


def scatter(values):
    return ((values - values.mean(axis=0)) ** 2).sum()


def splitting_steps(values, k):
    return list(wb.steps(values, wb.BisectingKMeans(k=k)))[::2]


def test_each_step_halves_one_cluster_and_reports_true_means_and_error():
    values = scan(30_000)
    steps = splitting_steps(values, 14)
    assert len(steps) == 14
    for new, (before, after) in enumerate(pairwise(steps), start=1):
        old_ids, ids = before.ids(Work()), after.ids(Work())
        assert set(ids[ids != old_ids]) == {new}
        (parent,) = set(old_ids[ids == new])
        assert (ids == parent).sum() >= (ids == new).sum()
        clusters = [values[ids == each] for each in range(new + 1)]
        assert np.allclose(after.step.centers, [each.mean(axis=0) for each in clusters])
        assert after.metrics["squared error"] == pytest.approx(sum(map(scatter, clusters)))


def test_each_split_is_as_good_as_the_best_that_scikit_learn_finds():
    values = blobs(500, groups=3, spread=1.5)[0] * [1, 3, 1]
    for before, after in pairwise(splitting_steps(values, 7)):
        clusters = [values[before.labels == each] for each in set(before.labels)]
        gains = [scatter(c) - KMeans(2, n_init=5, random_state=0).fit(c).inertia_ for c in clusters]
        assert before.metrics["squared error"] - after.metrics["squared error"] > 0.98 * max(gains)


def test_the_split_that_gains_most_comes_before_that_of_the_widest_cluster():
    random = np.random.default_rng(0)
    round_one = random.normal(size=(400, 3)) + np.array([100, 0, 0])
    dumbbell = np.repeat([[0, 0, 0], [0, 3, 0]], 150, axis=0) + random.normal(0, 0.01, (300, 3))
    assert scatter(round_one) > scatter(dumbbell)
    labels = wb.cluster(np.vstack([round_one, dumbbell]), wb.BisectingKMeans(k=3)).labels
    assert np.array_equal(labels, np.repeat([0, 1, 2], [400, 150, 150]))


def test_the_error_is_no_worse_than_scikit_learns():
    values = scan(20_000)
    theirs = np.median([BisectingKMeans(32, random_state=i).fit(values).inertia_ for i in range(3)])
    assert wb.cluster(values, wb.BisectingKMeans(k=32)).metrics["squared error"] < theirs


def test_a_smaller_k_is_an_earlier_step():
    values = scan(3000)
    fewer = wb.cluster(values, wb.BisectingKMeans(k=5))
    assert np.array_equal(splitting_steps(values, 9)[4].labels, fewer.labels)


@settings(max_examples=60)
@given(lattice_clouds(most=2000), st.integers(1, 40))
def test_makes_k_clusters_or_one_for_each_distinct_point(values, k):
    result = wb.cluster(values, wb.BisectingKMeans(k=k))
    assert result.cluster_count == min(k, len(np.unique(values, axis=0)))
    assert np.array_equal(result.predict(values), result.labels)


def test_one_point_that_the_sample_misses_is_still_split_off():
    for values in (np.zeros((50_000, 3)), scan(50_000)):
        values[777] = 1e8
        assert wb.cluster(values, wb.BisectingKMeans(k=2)).sizes.tolist() == [49_999, 1]


def test_new_points_follow_the_splits():
    values, truth = blobs(2000, groups=6)
    result = wb.cluster(values[:1000] + UTM, wb.BisectingKMeans(k=6))
    assert same_partition(np.append(result.labels, result.predict(values[1000:] + UTM)), truth)
