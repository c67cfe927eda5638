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
