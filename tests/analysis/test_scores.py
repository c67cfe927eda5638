import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, silhouette_score

import workbench as wb
from tests.clouds import blobs
from workbench.analysis.scores import disagreements, score, true_labels

pairs = st.lists(st.tuples(st.integers(-2, 4), st.integers(-2, 5)), min_size=1).map(np.array)


@given(pairs)
def test_objects_are_found_by_an_iou_above_a_half(table):
    truth, labels = table[:, 0], table[:, 1].astype(np.int32)
    objects, clusters = ([side == n for n in set(side[side >= 0])] for side in (truth, labels))
    hits = sum(2 * (a & b).sum() > (a | b).sum() for a in objects for b in clusters)
    assert score(truth, labels).detection == (len(objects), len(clusters), hits)


@given(pairs)
def test_scores_equal_scikit_learn_and_the_definition(table):
    truth, labels = table[:, 0] * 1000, table[:, 1].astype(np.int32)
    found = score(truth, labels)
    assert found.adjusted_rand_index == pytest.approx(adjusted_rand_score(truth, labels))
    assert found.objects.tolist() == sorted(set(truth[truth >= 0]))
    for place, number in enumerate(found.objects):
        inside = truth == number
        fits = [
            (hit / (inside | (labels == n)).sum(), hit / (labels == n).sum(), hit / inside.sum())
            for n in set(labels[labels >= 0])
            for hit in [(inside & (labels == n)).sum()]
        ] or [(0, 0, 0)]
        assert found.iou[place] == pytest.approx(max(fits)[0])
        assert (found.iou[place], found.precision[place], found.recall[place]) in fits


def test_disagreements_ignore_numbering_and_mark_what_was_moved():
    truth = np.array([5, 5, 5, 5, 7, 7, 7, -1, -1, -2, -2, 5])
    labels = np.int32([1, 1, 1, 2, 0, 0, 1, -1, 0, -2, -1, -3])
    assert np.flatnonzero(disagreements(truth, labels)).tolist() == [3, 6, 8, 10]


def test_instance_zero_is_no_object():
    truth, labels = (
        true_labels(np.uint16([0, 0, 0, 9, 9, 0]), "instance"),
        np.int32([0, 0, -2, 1, 1, 1]),
    )
    assert score(truth, labels).objects.tolist() == [9]
    assert np.flatnonzero(disagreements(truth, labels)).tolist() == [5]


def test_the_silhouette_of_the_clustered_points_equals_scikit_learn():
    result = wb.cluster(blobs(spread=1.2)[0], wb.DBSCAN(eps=1.2))
    kept = result.labels >= 0
    assert result.silhouette == pytest.approx(
        silhouette_score(result.cloud.xyz[kept], result.labels[kept])
    )


def test_a_field_that_holds_no_labels_is_refused():
    xyz, _ = blobs()
    result = wb.cluster(wb.PointCloud(xyz, attributes={"depth": xyz[:, 0]}), wb.KMeans())
    with pytest.raises(wb.WorkbenchError, match="depth does not hold one whole number"):
        result.score("depth")
    with pytest.raises(wb.WorkbenchError, match="no field 'label'; it has depth"):
        result.score("label")


def test_no_silhouette_is_given_where_the_sample_meets_most_clusters_only_once():
    pairs = np.arange(20_000.0).repeat(2)[:, None] * [10, 0, 0]
    assert wb.cluster(pairs, wb.Euclidean(distance=1)).silhouette is None
