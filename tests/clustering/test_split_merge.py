from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

import workbench as wb
from tests.clouds import UTM, blobs, lattice_clouds, same_partition, scan
from workbench.core.work import Work

MERGES = ["distance", "error"]


def spread(values):
    return np.sqrt(values.var(axis=0).sum())


@pytest.mark.parametrize("merge", MERGES)
@pytest.mark.parametrize("k", [None, 1, 3, 60])
@pytest.mark.parametrize("dimensions", [2, 3, 5])
def test_finds_the_groups_from_too_few_or_too_many(dimensions, k, merge):
    values, truth = blobs(2000, groups=7, dimensions=dimensions)
    result = wb.cluster(values, wb.SplitMerge(k=k, merge=merge))
    assert same_partition(result.labels, truth)
    assert result.caption.startswith("Converged with 7 clusters")


@pytest.mark.parametrize("merge", MERGES)
def test_every_step_reports_its_true_clusters(merge):
    values, kinds = scan(4000), set()
    for step in wb.steps(values, wb.SplitMerge(k=60, max_spread=4, min_size=15, merge=merge)):
        ids, centers = step.ids(Work()), step.step.centers
        assert np.array_equal(np.unique(ids), np.flatnonzero(np.isfinite(centers[:, 0])))
        for each in np.unique(ids):
            assert np.allclose(centers[each], values[ids == each].mean(axis=0))
        assert step.metrics["clusters"] == len(set(ids))
        assert step.metrics["squared error"] == pytest.approx(((values - centers[ids]) ** 2).sum())
        kinds |= {"merged", "absorbed", "split"} & set(step.caption.split())
    assert kinds == {"merged", "absorbed", "split"}


def test_a_stable_result_keeps_to_the_limits():
    values = np.random.default_rng(0).uniform(0, [40, 40, 1], (5000, 3))
    result = wb.cluster(
        values, wb.SplitMerge(k=2, max_spread=4, merge="distance", distance=3, min_size=20)
    )
    assert result.caption.startswith("Converged")
    assert max(spread(values[result.labels == each]) for each in set(result.labels)) <= 4
    assert pdist(result.centers).min() >= 3
    assert result.sizes.min() >= 20


def test_merging_by_error_includes_the_cheapest_union_that_fits():
    values, merges = scan(2000), 0
    steps = wb.steps(values, wb.SplitMerge(k=25, merge="error", max_spread=7))
    for before, after in pairwise(steps):
        if "merged" in after.caption:
            ids, costs = before.ids(Work()), {}
            for pair in combinations(set(ids), 2):
                parts = [values[ids == each] for each in pair]
                if spread(union := np.vstack(parts)) <= 7:
                    apart = sum(len(part) * spread(part) ** 2 for part in parts)
                    costs[pair] = len(union) * spread(union) ** 2 - apart
            cheapest = min(costs, key=costs.get)
            (survivor,) = set(after.ids(Work())[np.isin(ids, cheapest)])
            assert survivor in cheapest
            merges += 1
    assert merges > 1


def test_a_small_group_is_folded_into_its_neighbour():
    values, truth = blobs(1200)
    values = np.vstack([values, values[truth == 2][:5] * 1.6])
    algorithm = wb.SplitMerge(max_spread=1.5, merge="distance")
    kept, folded = (wb.cluster(values, algorithm.replace(min_size=size)).labels for size in (5, 6))
    assert same_partition(kept, np.append(truth, [4] * 5))
    assert same_partition(folded, np.append(truth, [2] * 5))


def test_a_stray_point_is_left_alone_rather_than_spoil_a_cluster():
    values, truth = blobs(1200)
    values = np.vstack([values, [[1e7, 0, 0]]])
    result = wb.cluster(values, wb.SplitMerge(max_spread=1.5, min_size=50))
    assert same_partition(result.labels, np.append(truth, 4))


@settings(max_examples=60)
@given(lattice_clouds(), st.integers(1, 30), st.sampled_from(MERGES), st.sampled_from([None, 0.3]))
def test_ends_by_itself_among_ties_and_duplicates(values, k, merge, max_spread):
    result = wb.cluster(values, wb.SplitMerge(k=k, merge=merge, max_spread=max_spread))
    assert "limit" not in result.caption
    assert result.metrics["clusters"] == result.cluster_count
    assert np.array_equal(result.predict(values), result.labels)


def test_new_points_join_their_group():
    values, truth = blobs(2000)
    result = wb.cluster(values[:1000] + UTM, wb.SplitMerge())
    assert same_partition(np.append(result.labels, result.predict(values[1000:] + UTM)), truth)
