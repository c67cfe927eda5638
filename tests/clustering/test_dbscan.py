import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import DBSCAN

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
from workbench.clustering.dbscan import expansion
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline


def by_definition(values, eps, min_samples):
    squares = squared_distances(values, values)
    near = squares <= eps * eps
    core = near.sum(axis=1) >= min_samples
    _, component = connected_components(near & core & core[:, None])
    to_core = np.where(near & core, squares, np.inf)
    return ranked(np.where(np.isfinite(to_core.min(axis=1)), component[to_core.argmin(axis=1)], -1))


@settings(max_examples=400)
@given(lattice_clouds(), st.sampled_from([0.1, 0.25, 0.36, 0.5, 1.25, 4]), st.integers(1, 14))
def test_equals_the_definition(values, eps, min_samples):
    result = wb.cluster(values, wb.DBSCAN(eps=eps, min_samples=min_samples))
    assert np.array_equal(result.labels, by_definition(values, eps, min_samples))


@given(lattice_clouds(dimensions=(5,)), st.sampled_from([0.25, 0.5, 1.25, 4]), st.integers(1, 9))
def test_equals_the_definition_with_more_than_three_axes(values, eps, min_samples):
    result = wb.cluster(values, wb.DBSCAN(eps=eps, min_samples=min_samples))
    assert np.array_equal(result.labels, by_definition(values, eps, min_samples))


@pytest.mark.parametrize("name", awkward_clouds())
@pytest.mark.parametrize("eps", [1e-30, 1e-9, 0.4, 1.0, 1e30])
def test_awkward_clouds_equal_the_definition(name, eps):
    values = awkward_clouds()[name]
    result = wb.cluster(values, wb.DBSCAN(eps=eps, min_samples=4))
    assert np.array_equal(result.labels, by_definition(values, eps, 4))


@pytest.mark.parametrize(("eps", "min_samples"), [(0.1, 3), (0.5, 10), (1.0, 60), (2.5, 500)])
@pytest.mark.parametrize("stray", [[], [[1e9, 1e9, 1e9]]])
def test_noise_and_core_partition_equal_scikit_learn(eps, min_samples, stray):
    values = np.vstack([scan() + UTM, *stray])
    theirs = DBSCAN(eps, min_samples=min_samples, algorithm="kd_tree").fit(values)
    ours = wb.cluster(values, wb.DBSCAN(eps=eps, min_samples=min_samples))
    core = theirs.core_sample_indices_
    assert ours.metrics["core points"] == len(core) > 0
    assert np.array_equal(ours.labels == wb.NOISE, theirs.labels_ == -1)
    assert same_partition(ours.labels[core], theirs.labels_[core])


def test_dense_sheets_join_through_a_single_pair_and_not_otherwise():
    """Tilted, so that their boxes overlap; comparing all pairs would take many seconds."""
    normal, across, along = np.linalg.qr([[1.0, 0, 0], [1, 1, 0], [1, 0, 1]]).Q.T
    sheet = np.random.default_rng(0).random((150_000, 2)) @ [across, along]
    values = np.vstack([sheet, sheet + 1.001 * normal])
    assert wb.cluster(values, wb.DBSCAN(eps=1)).cluster_count == 2
    values[-7] -= 0.0011 * normal
    assert wb.cluster(values, wb.DBSCAN(eps=1)).cluster_count == 1


@pytest.mark.parametrize("dimensions", [2, 3, 5])
def test_a_clump_joins_the_shell_around_it_at_exactly_their_closest_pair(dimensions):
    random = np.random.default_rng(0)
    directions = random.normal(size=(2, 4000, dimensions))
    clump, shell = directions / np.linalg.norm(directions, axis=2, keepdims=True)
    clump, shell = clump * random.uniform(0, 0.01, (4000, 1)), shell * 1.01
    closest, values = np.sqrt(squared_distances(clump, shell).min()), np.vstack([clump, shell])
    apart = wb.cluster(values, wb.DBSCAN(eps=closest * (1 - 1e-15)))
    assert np.array_equal(apart.labels, np.arange(8000) // 4000)
    assert not wb.cluster(values, wb.DBSCAN(eps=closest * (1 + 1e-15))).labels.any()


def test_linking_only_ever_merges_and_the_largest_piece_keeps_its_id(monkeypatch):
    monkeypatch.setattr(expansion, "_POINTS_PER_BATCH", 100)
    steps = list(Pipeline(wb.PointCloud(scan())).steps(wb.DBSCAN(eps=0.5), Work()))
    assert len(steps) == 11
    assert (steps[0].labels == wb.NOISE).all()
    for before, after in pairwise(step.ids(Work()) for step in steps[1:-1]):
        for cluster in np.unique(after[before >= 0]):
            pieces = before[(after == cluster) & (before >= 0)]
            assert (after[np.isin(before, pieces)] == cluster).all()
            assert (pieces == cluster).sum() == np.bincount(pieces).max()
    assert [step.metrics["clusters"] for step in steps] == [
        step.result.cluster_count for step in steps
    ]


def test_core_and_border_points_are_told_apart():
    values, algorithm = scan(3000), wb.DBSCAN(eps=0.7, min_samples=8)
    near = squared_distances(values, values) <= 0.7 * 0.7
    core = near.sum(axis=1) >= 8
    border = ~core & (near & core).any(axis=1)
    first, *_, linked, attached, last = wb.steps(values, algorithm)
    assert np.array_equal(first.highlight(Work()), core)
    assert np.array_equal(linked.labels >= 0, core)
    for step in (attached, last):
        assert np.array_equal(step.highlight(Work()), border)
    assert last.metrics["border points"] == border.sum() > 0
    assert last.step.highlight_meaning == "border points"
    assert algorithm.reach == 0.7


@pytest.mark.parametrize(("eps", "min_samples"), [(1e-3, 1), (0.3, 10), (50, 10), (2, 2000)])
def test_memory_stays_under_100_bytes_a_point(eps, min_samples):
    values, algorithm = scan(400_000), wb.DBSCAN(eps=eps, min_samples=min_samples)
    wb.cluster(values[:5000], algorithm)
    tracemalloc.start()
    wb.cluster(values, algorithm)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 28 < peak / len(values) < 100
