"""Clipping, hiding points, and the ceiling that starts hidden."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt

import workbench as wb
from tests.clouds import UTM
from workbench.document.reading import Request
from workbench.pipeline.result import Result
from workbench.segmentation.model import CLASS, Segmentation

Key = Qt.Key
STOREYS = np.mgrid[0:6, 0:5, 0:3].reshape(3, -1).T * (0.25, 0.25, 1.0) + UTM
STOREY = np.tile(np.arange(3), 30)


@pytest.fixture
def storeys(user, tmp_path):
    """Three level sheets of points, a metre apart, which are a cluster each."""
    np.save(tmp_path / "0.npy", STOREYS)
    user.drop(tmp_path / "0.npy")
    user.space.recipe_actions.set_recipe(wb.Recipe(wb.DBSCAN(eps=0.3, min_samples=2)))
    assert user.result.cluster_count == 3


def drawn(user):
    user.wait()
    return np.isin(np.arange(len(STOREYS)), user.view.visible_rows())


def box_everything(user):
    user.press(Key.Key_W)
    user.drag(user.view, user.view.rect().bottomRight() - QPoint(3, 3), QPoint(3, 3))
    user.wait()
    user.press(Key.Key_Escape)


def slice_at(user, height):
    user.press(Key.Key_X)
    bar = user.space.clip_actions.bar
    bar.thickness.setValue(1)
    bar.middle.setValue(UTM[2] + height)


def test_a_slice_steps_through_the_scan_without_a_new_run(user, storeys):
    run, state = user.controller.run, user.controller.state
    slice_at(user, 0)
    for key, storey in (
        (Key.Key_BracketRight, 1),
        (Key.Key_BracketRight, 2),
        (Key.Key_BracketLeft, 1),
    ):
        user.press(key)
        assert np.array_equal(drawn(user), storey == STOREY)
    assert user.space.clip_actions.bar.middle.value() == UTM[2] + 1
    user.click(user.space.clip_actions.bar.axes.button(0))
    assert len(set(STOREYS[drawn(user), 0])) == 1
    user.press(Key.Key_Escape)
    assert drawn(user).all()
    assert (user.controller.run, user.controller.state) == (run, state)


@pytest.mark.parametrize(("key", "left"), [(Key.Key_H, STOREY != 1), (Key.Key_I, STOREY == 1)])
def test_points_boxed_in_a_slice_are_hidden_or_isolated_until_shown(user, storeys, key, left):
    slice_at(user, 1)
    box_everything(user)
    assert np.array_equal(user.controller.display.region, STOREY == 1)
    user.press(key)
    user.press(Key.Key_X)
    user.type("eps", "0.4")
    assert np.array_equal(drawn(user), left)
    box_everything(user)
    assert np.array_equal(user.controller.display.region, left)
    note = user.space.selection_actions.hidden_note
    assert note.text.text() == f"Hidden: {np.sum(~left)} points"
    user.click(note.button)
    assert drawn(user).all()


def test_the_next_file_of_a_folder_keeps_the_slice_and_another_scan_does_not(user, tmp_path):
    for name in "01":
        np.save(tmp_path / f"{name}.npy", STOREYS)
    user.drop(tmp_path)
    slice_at(user, 2)
    user.press(Key.Key_PageDown)
    assert np.array_equal(drawn(user), STOREY == 2)
    assert user.controller.document.name == "1.npy"
    user.drop(tmp_path / "0.npy")
    assert drawn(user).all()
    assert not user.space.clip_actions.slice.isChecked()


def test_the_ceiling_starts_hidden_stays_so_and_is_exported(user, tmp_path):
    walls = np.random.default_rng(0).random((24_000, 3))
    walls[np.arange(len(walls)), np.arange(len(walls)) % 3] = np.arange(len(walls)) % 2
    np.save(tmp_path / "room.npy", walls * (5, 4, 2.6))
    user.drop(tmp_path / "room.npy")
    user.panel.choose_preset("indoor")
    result, note = user.result, user.space.selection_actions.class_note

    def ceiling_drawn():
        labels = np.flatnonzero(user.result.table["class"] == "ceiling")
        assert len(labels)
        return np.isin(user.result.labels[user.view.visible_rows()], labels).any()

    assert not ceiling_drawn()
    assert (note.isVisible(), note.text.text()) == (True, "Hidden: ceiling")
    user.export(tmp_path / "room.ply")
    assert np.array_equal(wb.read(tmp_path / "room.ply").field("cluster"), result.labels)
    user.controller.run_again()
    assert not ceiling_drawn()
    user.click(note.button)
    user.controller.run_again()
    assert ceiling_drawn()
    assert not note.isVisible()


def test_one_of_two_ceilings_is_shown_by_its_eye(user):
    cloud = wb.PointCloud(STOREYS)
    clusters = Segmentation(STOREY.astype(np.int32)).with_column(CLASS, ["", "ceiling", "ceiling"])
    user.space.open_actions.read(Request([], given=Result(cloud, clusters)))
    assert np.array_equal(drawn(user), STOREY == 0)
    user.window.docks.clusters.show()
    model = user.space.clusters.model
    eye = model.index(model.ids.tolist().index(2), 0)
    assert eye.data(Qt.ItemDataRole.CheckStateRole) == Qt.CheckState.Unchecked
    model.setData(eye, Qt.CheckState.Checked, Qt.ItemDataRole.CheckStateRole)
    assert np.array_equal(drawn(user), STOREY != 1)


def test_a_cluster_that_the_user_calls_the_ceiling_does_not_vanish(user, storeys):
    user.space.selection_actions.select([int(user.result.ids[2])])
    user.space.class_actions.set_class("ceiling")
    assert drawn(user).all()


def test_the_next_file_of_a_folder_has_no_hidden_points(user, tmp_path):
    np.save(tmp_path / "0.npy", STOREYS[1:])
    np.save(tmp_path / "1.npy", STOREYS)
    user.drop(tmp_path)
    box_everything(user)
    user.press(Key.Key_H)
    user.press(Key.Key_PageDown)
    assert drawn(user).all()
    assert not user.space.selection_actions.hidden_note.isVisible()


@pytest.mark.parametrize(
    ("shift", "scale", "is_kept"), [(0.1, 1, True), (1.5, 1, False), (0, 30, False)]
)
def test_the_next_file_keeps_the_camera_only_for_the_same_place(
    user, tmp_path, shift, scale, is_kept
):
    middle = np.median(STOREYS, axis=0)
    np.save(tmp_path / "0.npy", STOREYS)
    np.save(tmp_path / "1.npy", (STOREYS - middle) * scale + middle + (shift, 0, 0))
    user.drop(tmp_path)
    camera = user.view.camera
    user.press(Key.Key_PageDown)
    assert drawn(user).mean() > 0.9
    assert (user.view.camera.pivot == camera.pivot) == is_kept


def test_the_note_names_only_what_there_is_to_hide(user, storeys):
    user.space.selection_actions.select([int(user.result.ids[0])])
    user.press(Key.Key_I)
    assert user.space.selection_actions.hidden_note.text.text() == "Hidden: 2 clusters"
