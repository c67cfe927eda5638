import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from sklearn.cluster import MeanShift

import workbench as wb
from tests.clouds import UTM, blobs, lattice_clouds, same_partition, scan, squared_distances
from workbench.clustering.meanshift import shifting
from workbench.clustering.meanshift.modes import binned_seeds
from workbench.clustering.meanshift.shifting import ModeSeeker, Seeds
from workbench.core.work import Work
from workbench.spatial.points import Points

RADII = st.sampled_from([0.1, 0.25, 0.5, 1.25, 4])


def median(values):
    return np.quantile(values, 0.5, axis=0, method="higher")


@pytest.mark.parametrize(("count", "radius"), [(400, 2.0), (3000, 5.0), (3000, 12.0)])
def test_equals_scikit_learn_with_the_same_bins(count, radius):
    values = scan(count) + np.random.default_rng(0).normal(0, 1e-3, (count, 3)) + UTM
    theirs = MeanShift(bandwidth=radius, bin_seeding=True).fit(values - median(values))
    ours = wb.cluster(values, wb.MeanShift(radius=radius))
    assert same_partition(ours.labels, theirs.labels_)
    their_centers = theirs.cluster_centers_[theirs.labels_] + median(values)
    assert np.allclose(ours.centers[ours.labels], their_centers, rtol=0, atol=1e-6)


@given(lattice_clouds(dimensions=(3, 5), most=600), RADII)
def test_seeds_and_their_first_move_equal_the_definition(values, radius):
    tree = Points(values).tree(Work())
    values = values - tree.origin
    seeds = binned_seeds(tree, radius, Work())
    bins = np.unique(np.rint((values - median(values)) / radius), axis=0)
    expected = values if len(bins) == len(values) else bins * radius + median(values)
    starts = seeds.positions.T.copy()
    assert sorted(starts.tolist()) == sorted(expected.tolist())

    seeker = ModeSeeker(tree, seeds, radius, 1)
    seeker.advance(1.0, Work())
    near = squared_distances(starts, values) <= radius * radius
    assert np.array_equal(seeker.populations, near.sum(axis=1))
    for position, member, in_reach in zip(seeker.positions.T, seeds.members.T, near, strict=True):
        mean = values[in_reach].mean(axis=0) if in_reach.any() else member
        assert np.allclose(position, mean, rtol=1e-13, atol=1e-9)


@given(lattice_clouds(dimensions=(2, 3, 5)), RADII)
def test_modes_keep_apart_and_points_take_the_nearest(values, radius):
    *_, last = wb.steps(values, wb.MeanShift(radius=radius))
    modes = last.step.centers[:, : values.shape[1]]
    assert (pdist(modes) > radius - 1e-6).all()
    squares = squared_distances(values, modes)
    assert np.allclose(squares[np.arange(len(values)), last.ids(Work())], squares.min(axis=1))


def test_groups_are_found_where_no_bin_has_a_point_near_its_middle():
    corners = np.array([[0.0] * 5, [5.49] * 5, [-5.49] * 5]).repeat([40, 30, 30], axis=0)
    assert wb.cluster(corners, wb.MeanShift(radius=1)).sizes.tolist() == [40, 30, 30]


@pytest.mark.parametrize("radius", [1e-100, 1e-9])
def test_a_tiny_radius_gives_each_place_its_own_cluster(radius):
    values = np.repeat(scan() + UTM, 2, axis=0)
    result = wb.cluster(values, wb.MeanShift(radius=radius))
    assert same_partition(result.labels, np.unique(values, axis=0, return_inverse=True)[1])


def test_a_stray_point_changes_nothing_for_the_others():
    values, truth = blobs(1201)
    result = wb.cluster(np.vstack([values, [[-3e38] * 3]]), wb.MeanShift(radius=2))
    assert same_partition(result.labels, [*truth, 4])


@pytest.mark.parametrize("groups", [2, 15])
def test_the_automatic_radius_suits_few_groups_and_many(groups):
    values, truth = blobs(3000, groups)
    labels = wb.cluster(values, wb.MeanShift()).labels
    found = labels < groups
    assert found.mean() > 0.99
    assert same_partition(labels[found], truth[found])


def test_predicts_new_points():
    values, _ = blobs(1200)
    result = wb.cluster(values + UTM, wb.MeanShift(radius=2))
    assert np.array_equal(result.predict(values + UTM), result.labels)
    assert result.predict(result.centers + 0.5).tolist() == [0, 1, 2, 3]


def test_paths_lead_from_the_seeds_and_are_not_too_many():
    first, *steps, last = wb.steps(scan(100_000), wb.MeanShift(radius=1))
    second = next(step for step in steps if step.caption.startswith("Iteration 1:"))
    segments, seeds = second.step.lines()
    assert np.array_equal(segments[:, 0], first.step.centers[seeds])
    assert np.array_equal(segments[:, 1], second.step.centers[seeds])
    segments, ids = last.step.lines()
    assert 5000 < len(segments) < 55_000
    assert 0 <= ids.min() < ids.max() < len(last.step.centers)


def test_says_when_it_stops_early():
    result = wb.cluster(scan(3000), wb.MeanShift(radius=3, max_iter=2))
    assert result.metrics["iterations"] == 2
    assert result.metrics["moving seeds"] > 0
    assert "limit" in result.caption


def test_large_windows_are_summed_by_subtree_with_the_same_result(monkeypatch):
    values = np.random.default_rng(0).normal(size=(20_000, 6))
    values[::2, 0] += 6
    usual, calls = wb.cluster(values, wb.MeanShift(radius=3)), []
    original = shifting.sums_by_subtree

    def checked(tree, radius, places, *rest):
        sums = original(tree, radius, places, *rest)
        offsets = values - tree.origin - places[:, 0]
        inside = offsets[np.linalg.norm(offsets, axis=1) <= radius]
        assert sums[0, :7] == pytest.approx([*inside.sum(axis=0), len(inside)], abs=1e-6)
        calls.append(len(sums))
        return sums

    monkeypatch.setattr(shifting, "sums_by_subtree", checked)
    monkeypatch.setattr(shifting, "_VALUES_IN_CACHE", 2000)
    monkeypatch.setattr(shifting, "_MOST_AHEAD", 1)
    result = wb.cluster(values, wb.MeanShift(radius=3))
    assert len(calls) > 3
    assert np.array_equal(result.labels, usual.labels)
    assert result.centers == pytest.approx(usual.centers, abs=1e-9)


def test_moving_ahead_gives_the_states_of_single_moves():
    tree = Points(scan(3000)).tree(Work())
    ahead = ModeSeeker(tree, binned_seeds(tree, 3.0, Work()), 3.0, 300)
    single, moves = binned_seeds(tree, 3.0, Work()), 0
    while not ahead.is_done:
        moving = ahead.moving
        seeds = Seeds(*(each.take(moving, axis=1) for each in single))
        (seeker := ModeSeeker(tree, seeds, 3.0, 1)).advance(1.0, Work())
        single.positions[:, moving], moves = seeker.positions, moves + 1
        ahead.advance(1.0, Work())
        assert np.array_equal(ahead.positions, single.positions)
        assert np.array_equal(ahead.populations[moving], seeker.populations)
        assert np.array_equal(ahead.moving, moving[seeker.moving])
    assert moves > 10
