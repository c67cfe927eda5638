import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

import workbench as wb
from tests.clouds import ranked, scan
from workbench.core.work import Work
from workbench.segmentation.colors import CLUSTER_COLORS, COLORS, Coloring
from workbench.segmentation.ranking import labels_from, rank_clusters


def swatches_shown(xyz, ids, earlier=None):
    swatches = Coloring(xyz, earlier).of_result(ids, rank_clusters(ids), Work())
    return swatches[ids], (ids, swatches)


@given(st.lists(st.integers(-3, 9), min_size=1))
def test_labels_run_largest_first_with_ties_to_the_lowest_row(ids):
    ids = np.array(ids, np.int32)
    assert np.array_equal(labels_from(ids, rank_clusters(ids), Work()), ranked(ids))


def test_no_cluster_is_grey_and_noise_is():
    assert np.ptp(CLUSTER_COLORS, axis=1).min() > 60
    assert np.ptp(COLORS[wb.NOISE]) == 0


def test_a_few_clusters_all_differ():
    result = wb.cluster(scan(), wb.KMeans(k=len(CLUSTER_COLORS)))
    assert len(np.unique(result.colors, axis=0)) == len(CLUSTER_COLORS)


@pytest.mark.parametrize("algorithm", [wb.KMeans(k=200), wb.DBSCAN(eps=0.3, min_samples=4)])
def test_neighbouring_clusters_differ(algorithm):
    result = wb.cluster(scan(), algorithm)
    assert result.cluster_count > 5 * len(CLUSTER_COLORS)
    rows = np.flatnonzero(result.labels >= 0)
    first, second = rows[KDTree(result.cloud.xyz[rows]).query_pairs(0.45, output_type="ndarray").T]
    touching = result.labels[first] != result.labels[second]
    assert touching.sum() > 500
    assert (result.colors[first] != result.colors[second]).any(axis=1)[touching].all()


def test_colours_follow_clusters_through_renumbering_a_split_and_a_merge():
    xyz = np.arange(1000.0)[:, None] * [1, 0, 0]
    before, earlier = swatches_shown(xyz, np.repeat(np.int32([0, 1, 2, 3]), [400, 300, 200, 100]))
    after, _ = swatches_shown(xyz, np.repeat(np.int32([7, 5, 0, 2]), [100, 300, 300, 300]), earlier)
    assert np.array_equal(after[100:900], before[100:900])
    assert after[999] == before[800]
    assert after[0] not in after[100:]


def test_inherited_colours_give_way_where_two_alike_become_neighbours():
    xyz, ids = np.arange(100.0)[:, None] * [1, 0, 0], np.repeat(np.int32([0, 1]), [70, 30])
    after, _ = swatches_shown(xyz, ids, (ids, np.int32([4, 4])))
    assert after[0] == 4 != after[99]
