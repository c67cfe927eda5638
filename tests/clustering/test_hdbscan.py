from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform
from sklearn.cluster import HDBSCAN

import workbench as wb
from tests.clouds import (
    UTM,
    awkward_clouds,
    lattice_clouds,
    ranked,
    same_partition,
    scan,
    squared_distances,
)
from workbench.clustering.hdbscan import hierarchy, shortest_edges, spanning_tree
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline
from workbench.spatial.ordering import stable_order
from workbench.spatial.points import Points


def reachability(values, min_samples):
    """Squared, with 0 on the diagonal."""
    squares = squared_distances(values, values)
    core = np.sort(squares)[:, min(min_samples, len(values)) - 1]
    return np.maximum(squares, np.maximum.outer(core, core)) * (1 - np.eye(len(values)))


def tree_lengths(lengths):
    return linkage(squareform(lengths), "single")[:, 2] if len(lengths) > 1 else np.empty(0)


def by_definition(values, min_cluster_size, min_samples):
    """Cuts the complete graph at every level. Also says if a choice hangs on rounding."""
    lengths = np.sqrt(reachability(values, min_samples))
    levels, close_calls = np.unique(tree_lengths(lengths))[::-1], []

    def best(members, born):
        """The mass and the clusters of the best choice at or under this cluster."""
        mass, left, large = 0.0, members, []
        for level in levels[levels < born]:
            _, part = connected_components(lengths[np.ix_(left, left)] < level)
            sizes = np.bincount(part)
            large = [left[part == each] for each in np.flatnonzero(sizes >= min_cluster_size)]
            if leaving := len(left) - (len(large[0]) if len(large) == 1 else 0):
                mass += leaving * ((1 / level if level else np.inf) - 1 / born)
            if len(large) != 1:
                break
            (left,) = large
        below = [best(each, level) for each in large if len(large) > 1]
        within = sum(each for each, _ in below)
        close_calls.append(np.isclose(mass, within, rtol=1e-12, atol=0) and born < np.inf)
        if mass >= within and born < np.inf:
            return mass, [members]
        return within, [cluster for _, clusters in below for cluster in clusters]

    ids = np.full(len(values), -1)
    for number, members in enumerate(best(np.arange(len(values)), np.inf)[1]):
        ids[members] = number
    return ranked(ids), any(close_calls)


@settings(max_examples=150)
@given(lattice_clouds(dimensions=(2, 3, 5), most=160), st.integers(2, 12), st.integers(1, 9))
def test_equals_the_definition(values, min_cluster_size, min_samples):
    result = wb.cluster(
        values, wb.HDBSCAN(min_cluster_size=min_cluster_size, min_samples=min_samples)
    )
    expected, is_close_call = by_definition(values, min_cluster_size, min_samples)
    assert is_close_call or np.array_equal(result.labels, expected)


@pytest.mark.parametrize("name", awkward_clouds())
def test_awkward_clouds_equal_the_definition(name):
    values = awkward_clouds()[name]
    result = wb.cluster(values, wb.HDBSCAN(min_cluster_size=20, min_samples=4))
    assert np.array_equal(result.labels, by_definition(values, 20, 4)[0])


@pytest.mark.parametrize("min_samples", [1, 2, 10, 150])
@pytest.mark.parametrize("decimals", [0, 2])
def test_the_spanning_tree_is_minimal(min_samples, decimals):
    values = np.vstack([scan(2500).round(decimals), [[1e9, 0, 0]]])
    points, lengths = Points(values), reachability(values, min_samples)
    tree = spanning_tree.spanning_tree(points, min_samples, Work())
    starts, ends = points.tree(Work()).rows[tree.ends].T
    assert np.array_equal(tree.squared_lengths, lengths[starts, ends])
    assert np.array_equal(np.sort(tree.squared_lengths), tree_lengths(lengths))


@given(st.lists(st.tuples(st.sampled_from([0.0, 0.1, 1, 7e30]), st.integers(0, 70)), min_size=1))
def test_edges_that_differ_in_their_last_bits_are_sorted(edges):
    lengths = np.array([length + steps * np.spacing(length) for length, steps in edges])
    order = hierarchy._sort_lengths(lengths, ascending := np.empty(len(lengths)), Work())
    assert np.array_equal(order, lengths.argsort(kind="stable"))
    assert np.array_equal(ascending, np.sort(lengths))


@pytest.mark.parametrize("decimals", [1, 9])
def test_the_chunks_between_which_it_can_be_cancelled_change_nothing(decimals, monkeypatch):
    values, algorithm = scan(3000).round(decimals), wb.HDBSCAN(min_cluster_size=15)
    whole = wb.cluster(values, algorithm)
    monkeypatch.setattr(hierarchy, "POINTS_PER_PASS", 7)
    monkeypatch.setattr(spanning_tree, "POINTS_PER_PASS", 13)
    monkeypatch.setattr(shortest_edges, "_EDGES_PER_CALL", 1)
    assert whole.cluster_count > 5
    assert np.array_equal(wb.cluster(values.copy(), algorithm).labels, whole.labels)


def test_equals_scikit_learn_where_no_links_tie():
    values = scan(3000) + np.random.default_rng(0).normal(0, 1e-3, (3000, 3))
    ours = wb.cluster(values, wb.HDBSCAN(min_cluster_size=15, min_samples=1))
    assert ours.cluster_count > 10
    assert same_partition(ours.labels, HDBSCAN(15, 1, copy=True).fit_predict(values))


def test_differs_from_scikit_learn_only_in_what_hangs_on_tied_links():
    """It takes equally long links one at a time, so a cluster gains what hangs on its longest."""
    values = scan(6000) + UTM
    ours, theirs = wb.cluster(values, wb.HDBSCAN()), HDBSCAN(50, 10, copy=True).fit_predict(values)
    clustered = ours.labels >= 0
    assert clustered.mean() > 0.5
    assert same_partition(ours.labels[clustered], theirs[clustered])
    core = np.sort(squared_distances(values, values))[:, 9]
    for label in set(theirs[~clustered]) - {-1}:
        members = np.flatnonzero(theirs == label)
        lengths = squared_distances(values[members], values[members])
        lengths = np.maximum(lengths, np.maximum.outer(core[members], core[members]))
        np.fill_diagonal(lengths, 0)
        _, part = connected_components(lengths < tree_lengths(lengths).max())
        assert np.array_equal(clustered[members], np.bincount(part)[part] >= 50)


def test_mirroring_and_shuffling_change_nothing():
    values, order = scan().round(1), np.random.default_rng(0).permutation(20_000)
    first, second = (wb.cluster(each, wb.HDBSCAN()) for each in (values, -values[order]))
    assert first.cluster_count > 10
    assert same_partition(first.labels[order], second.labels)


def test_the_rounds_do_not_depend_on_the_threads():
    values = scan(60_000).round(1)
    one, many = (spanning_tree.spanning_tree(Points(values), 10, Work(n)) for n in (1, 4))
    assert np.array_equal(one.ends, many.ends)


def test_another_cluster_size_reuses_the_tree(monkeypatch):
    pipeline, algorithm = Pipeline(wb.PointCloud(scan(3000))), wb.HDBSCAN(min_cluster_size=12)
    expected = wb.cluster(pipeline.cloud, algorithm).labels
    assert not np.array_equal(pipeline.result(wb.HDBSCAN(), Work()).labels, expected)
    monkeypatch.delattr(spanning_tree, "_grow")
    assert np.array_equal(pipeline.result(algorithm, Work()).labels, expected)


def test_steps_only_ever_merge_and_the_largest_piece_keeps_its_id():
    steps = list(wb.steps(scan(5000), wb.HDBSCAN(min_cluster_size=20)))
    rounds = [step for step in steps if "pieces" in step.metrics]
    for step in rounds:
        assert step.result.cluster_count == step.metrics["pieces"]
        assert len(step.step.lines().ids) == 5000 - step.metrics["pieces"]
    assert len(rounds) > 3
    assert rounds[-1].metrics["pieces"] == 1
    for before, after in pairwise(step.ids(Work()) for step in rounds):
        for piece in np.unique(after):
            sizes = np.bincount(before[after == piece])
            assert sizes[piece] == sizes.max()
    assert all(len(step.caption) < 160 for step in steps)


def test_each_level_shows_the_large_groups_of_core_points():
    values = scan(1500)
    lengths, levels_seen, earlier = np.sqrt(reachability(values, 10)), 0, np.full(1500, -1)
    for step in wb.steps(values, wb.HDBSCAN(min_cluster_size=20)):
        if "link length" in step.metrics:
            _, part = connected_components(lengths <= step.metrics["link length"])
            expected = ranked(np.where(np.bincount(part)[part] >= 20, part, -1))
            assert np.array_equal(step.labels, expected)
            assert step.metrics["clusters"] == expected.max() + 1
            ids, levels_seen = step.ids(Work()), levels_seen + 1
            assert all((ids[earlier == each] == each).all() for each in set(ids) - {-1})
            earlier = ids
    assert levels_seen > 8


def test_a_large_tree_is_drawn_in_part():
    rounds = [step for step in wb.steps(scan(), wb.HDBSCAN()) if step.step.lines]
    assert len(rounds[-1].step.lines().ids) == 10_000


@given(
    st.lists(st.tuples(st.floats(allow_nan=False), st.sampled_from([-1, -0.0, 0, 2])), min_size=1)
)
def test_the_stable_order_equals_lexsort(rows):
    keys = list(np.array(rows).T)
    assert np.array_equal(stable_order(keys, Work()), np.lexsort(keys))
