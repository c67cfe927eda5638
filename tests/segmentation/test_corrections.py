import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.clouds import blobs, ranked, same_partition
from workbench.core.work import Work
from workbench.segmentation.corrections import (
    Annotation,
    Reassignment,
    Release,
    carried_over,
    corrected,
)

ROWS = 24
some_ids = st.lists(st.integers(-2, 5), min_size=ROWS, max_size=ROWS).map(np.int32)
moves = st.builds(
    Reassignment,
    st.lists(st.integers(0, ROWS - 1), min_size=1, unique=True).map(np.int32),
    st.integers(-2, 8).map(lambda target: np.int32([target])),
)


def named(*ids, name="kerb"):
    return Annotation(np.int32(ids), "name", name)


def names_by_row(clusters):
    return np.append(clusters.column("name"), ["", "", ""])[clusters.ids].tolist()


@given(some_ids, st.lists(moves, max_size=4))
def test_points_that_no_correction_moves_keep_their_labels(ids, corrections):
    expected, is_moved = ids.copy(), np.zeros(ROWS, bool)
    for rows, target in corrections:
        expected[rows], is_moved[rows] = target, True
    labels = corrected(wb.Segmentation(ids), corrections, Work()).labels
    assert same_partition(labels, expected)
    assert np.array_equal(labels[~is_moved], ranked(ids)[~is_moved])


@given(some_ids, st.lists(moves, min_size=1, max_size=3), some_ids)
def test_what_was_corrected_stays_and_the_rest_is_the_new_runs(ids, corrections, new_ids):
    earlier = corrected(wb.Segmentation(ids), corrections, Work())
    is_locked = np.isin(earlier.ids, [target for _, (target,) in corrections if target >= 0])
    for rows, _ in corrections:
        is_locked[rows] = True
    labels = carried_over(earlier, wb.Segmentation(new_ids)).labels
    assert np.array_equal(labels[is_locked], earlier.labels[is_locked])
    assert same_partition(
        labels, np.where(is_locked, earlier.ids + 99 * (earlier.ids >= 0), new_ids)
    )
    released = corrected(earlier, [Release(np.arange(-3, earlier.id_count))], Work())
    assert np.array_equal(carried_over(released, wb.Segmentation(new_ids)).labels, ranked(new_ids))


@given(some_ids, some_ids)
def test_no_new_run_loses_a_name_or_gives_it_to_mostly_other_points(ids, new_ids):
    ids[:2] = 0, 1
    earlier = corrected(wb.Segmentation(ids), [named(0, name="a"), named(1, name="b")], Work())
    names = np.array(names_by_row(carried_over(earlier, wb.Segmentation(new_ids))))
    for cluster, name in enumerate("ab"):
        assert (
            np.sum((names == name) & (ids == cluster))
            > np.sum((names == name) | (ids == cluster)) / 2
        )


def test_a_name_follows_a_cluster_that_grows_but_not_into_one_that_swallows_it():
    earlier = corrected(wb.Segmentation(np.int32([0, 0, 0, -1, 1, 1, 1, 1])), [named(0)], Work())
    grown = carried_over(earlier, wb.Segmentation(np.int32([5, 5, 5, 5, 2, 2, 2, 2])))
    assert names_by_row(grown) == ["kerb"] * 4 + [""] * 4
    swallowed = carried_over(earlier, wb.Segmentation(np.zeros(8, np.int32)))
    assert swallowed.labels.tolist() == [1, 1, 1, 0, 0, 0, 0, 0]
    assert names_by_row(swallowed) == ["kerb"] * 3 + [""] * 5


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".laz", ".csv", ".npy"])
@pytest.mark.parametrize("scale", [1, 7, 10**8])
def test_anyones_labels_are_written_as_they_are(tmp_path, suffix, scale):
    xyz, truth = blobs()
    labels = np.where(np.arange(600) < 5, -1, scale * truth.astype(np.int64))
    wb.write(path := tmp_path / f"mine{suffix}", xyz, labels)
    cloud = wb.read(path)
    assert np.array_equal(cloud.field("cluster"), labels)
    colors = np.column_stack([cloud.field(f"cluster_{each}") for each in ("red", "green", "blue")])
    assert same_partition(np.unique(colors, axis=0, return_inverse=True)[1], labels + 1)


@pytest.mark.parametrize("labels", [np.zeros(599), np.full(600, 0.5), np.full(600, -4), "labels"])
def test_what_are_no_labels_is_refused(tmp_path, labels):
    with pytest.raises(ValueError, match=r"^result"):
        wb.write(tmp_path / "mine.ply", blobs()[0], labels)


def test_releasing_everything_leaves_the_names_of_unlocked_clusters_safe():
    base = wb.Segmentation(np.int32([0, 0, 0, 1, 1, 2, 2, 3, 3]))
    merge, release = Reassignment(np.int32([7, 8]), np.int32([2])), Release(np.arange(-3, 4))
    earlier = corrected(base, [named(0, name="a"), named(1, name="b"), merge, release], Work())
    swallowed = carried_over(earlier, wb.Segmentation(np.zeros(9, np.int32)))
    assert names_by_row(swallowed) == [*"aaabb", *[""] * 4]


def test_a_new_cluster_gets_a_label_where_the_highest_is_taken():
    highest = 2**31 - 1
    base = wb.Segmentation.of_labels(np.int32([0, 0, highest, highest, 2]))
    split = corrected(base, [Reassignment(np.int32([1]), np.int32([3]))], Work())
    assert split.labels.tolist() == [0, 1, highest, highest, 2]
    assert wb.Result(wb.PointCloud(np.eye(5, 3)), split).score([0, 1, 2, 2, 3]).iou.min() == 1


def test_a_stages_measurements_hold_only_for_clusters_that_kept_their_points():
    def sizes_by_row(clusters):
        return clusters.columns["size"][clusters.ids]

    base = wb.Segmentation(np.int32([0, 0, 0, 1, 1, 2])).with_column("size", [3.0, 2.0, 1.0])
    moved = corrected(base, [Reassignment(np.int32([2]), np.int32([1])), named(2)], Work())
    np.testing.assert_array_equal(sizes_by_row(moved), [*[np.nan] * 5, 1])
    new = wb.Segmentation(np.int32([0, 0, 1, 1, 1, 1])).with_column("size", [2.0, 4.0])
    carried = carried_over(moved, new)
    np.testing.assert_array_equal(sizes_by_row(carried), [2, 2, *[np.nan] * 4])
    trimmed = carried_over(moved, wb.Segmentation(np.zeros(6, np.int32)).with_column("size", [6.0]))
    np.testing.assert_array_equal(sizes_by_row(trimmed), [*[np.nan] * 5, 1])


class Classify(wb.Refinement):
    slot, title = "classify", "Classify"
    text: str = "tree"

    def refine(self, selection, clusters, work):
        return wb.Refined(clusters.with_column("class", [self.text] * clusters.id_count), "Done.")


def test_a_stages_classes_neither_lock_clusters_nor_outlast_the_next_run_but_a_users_do():
    xyz = np.float64([[x, 0, 0] for x in (1, 2, 3, 11, 12, 21, 22, 25, 26)])

    def run(eps, text):
        recipe = wb.Recipe(wb.DBSCAN(eps=eps, min_samples=1), [Classify(text=text)])
        return wb.run(xyz, recipe).segmentation

    clusters = run(1.5, "tree")
    assert not clusters.is_by_hand
    pole, none = (Annotation(clusters.ids[[row]], "class", t) for row, t in [(0, "pole"), (3, "")])
    clusters = corrected(clusters, [pole, none], Work())
    for text in "bush", "pole", "hedge":
        clusters = carried_over(clusters, run(4, text))
        assert same_partition(clusters.labels, np.repeat([0, 1, 2], [3, 2, 4]))
        assert clusters.columns["class"][clusters.ids[[0, 3, 5]]].tolist() == ["pole", "", text]


@given(some_ids, st.lists(moves, min_size=1, max_size=4))
def test_corrections_one_by_one_give_what_all_at_once_do(ids, corrections):
    clusters = base = wb.Segmentation(ids)
    for each in corrections:
        clusters = corrected(clusters, [each], Work())
    assert np.array_equal(clusters.labels, corrected(base, corrections, Work()).labels)


def test_a_results_segmentation_can_be_written(tmp_path):
    result = wb.cluster(xyz := blobs()[0], wb.KMeans(k=4))
    wb.write(path := tmp_path / "mine.ply", xyz, result.segmentation)
    assert np.array_equal(wb.read(path).field("cluster"), result.labels)


def test_a_result_of_an_array_moves_onto_the_scan_that_it_is_shown_with():
    xyz, truth = blobs()
    result, scan = wb.cluster(xyz, wb.KMeans(k=4)), wb.PointCloud(xyz, attributes={"true": truth})
    assert result.on(wb.PointCloud(xyz)) is result
    assert result.on(scan).recipe == result.recipe
    for cloud in scan, wb.PointCloud(xyz + 1):
        assert result.on(cloud).cloud is cloud
        assert np.array_equal(result.on(cloud).labels, result.labels)
