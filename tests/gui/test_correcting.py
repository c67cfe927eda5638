import shutil

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QSettings, Qt, QTimer
from PySide6.QtGui import QTextDocumentFragment

import workbench as wb
from tests.clouds import blobs, same_partition, table_colors
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.document.reading import Request
from workbench.gui.commands.classes import ClassesDialog
from workbench.gui.dialogs.split import SplitDialog
from workbench.gui.window import MainWindow

CONTROL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier


@pytest.fixture
def scan(tmp_path):
    wb.write(tmp_path / "scan.ply", blobs(2000)[0] * [1, 1, 0])
    return tmp_path / "scan.ply"


@pytest.fixture
def first(user, scan):
    user.drop(scan)
    return user.result


def select(user, result, *labels):
    for order, label in enumerate(labels):
        modifier = CONTROL if order else Qt.KeyboardModifier.NoModifier
        user.click(user.view, user.place_of(result.centers[label]), modifier=modifier)


def merge_two(user, result):
    select(user, result, 1, 2)
    user.press(Qt.Key.Key_M)
    return user.current.labels


def box_the_right_half_of(user, center):
    """Returns which rows that is, but for those within a pixel of its edge."""
    user.press(Qt.Key.Key_W)
    corners = user.place_of(np.add(center, [0, 2, 0])), user.place_of(np.add(center, [2, -2, 0]))
    user.drag(user.view, corners[0], corners[0] + QPoint(9, 9), corners[1])
    user.press(Qt.Key.Key_W)
    user.wait()
    x, y, _ = (user.controller.document.cloud.xyz - center).T
    inside = (x > 0) & (x < 2) & (abs(y) < 2)
    assert (user.controller.display.region == inside)[abs(x) > 0.1].all()
    return user.controller.display.region


def test_merge_undo_redo(user, first):
    merged = merge_two(user, first)
    assert same_partition(merged, np.where(first.labels == 2, 1, first.labels))
    assert np.array_equal(user.colors_at(first.centers[1:3]), table_colors(first)[[1, 1]])
    assert user.window.isWindowModified()
    user.press(Qt.Key.Key_Z, CONTROL)
    assert np.array_equal(user.current.labels, first.labels)
    assert not user.window.isWindowModified()
    user.press(Qt.Key.Key_Z, CONTROL | SHIFT)
    assert np.array_equal(user.current.labels, merged)


@pytest.mark.parametrize("target", ["new", "other", "noise"])
def test_boxed_points_go_to_a_new_cluster_another_or_noise(user, first, target):
    rows = box_the_right_half_of(user, first.centers[0])
    if target == "other":
        select(user, first, 3)
    user.press({"new": Qt.Key.Key_N, "other": Qt.Key.Key_M, "noise": Qt.Key.Key_Delete}[target])
    expected = np.where(rows, {"new": 9, "other": 3, "noise": -1}[target], first.labels)
    assert same_partition(user.current.labels, expected)


@pytest.mark.parametrize("is_kept", [True, False])
def test_split_runs_an_algorithm_inside_a_cluster(user, first, is_kept):
    select(user, first, 1)
    user.press(Qt.Key.Key_S)
    dialog = user.window.findChild(SplitDialog)
    user.wait(dialog.keep.isEnabled)
    dialog.panel.form.change(k=3)
    user.wait(dialog.keep.isEnabled)
    expected, inside = first.labels.copy(), first.labels == 1
    expected[inside] = 10 + wb.cluster(first.cloud.xyz[inside], wb.KMeans(k=3)).labels
    assert same_partition(user.current.labels, expected)
    dialog.done(int(is_kept))
    if is_kept:
        user.space.correction_actions.undo.trigger()
    assert np.array_equal(user.current.labels, first.labels)
    assert user.space.correction_actions.redo.isEnabled() == is_kept


def test_a_whole_drag_is_one_step_and_corrections_last_through_it_until_released(user, first):
    merged, slider = merge_two(user, first), user.control("eps").slider
    places = [QPoint(round(share * slider.width()), 10) for share in (0.2, 0.25, 0.3, 0.35)]
    user.drag(slider, *places, on_the_way=user.wait)
    user.space.picking.put_away()
    plain = wb.cluster(first.cloud, user.current.algorithm).labels
    assert np.array_equal(user.current.labels == 1, merged == 1)
    assert same_partition(user.current.labels[merged != 1], plain[merged != 1])
    assert not same_partition(plain[merged != 1], merged[merged != 1])
    assert np.array_equal(user.colors_at(first.centers[1:3]), table_colors(first)[[1, 1]])
    assert user.banner.startswith("The clusters that you corrected stay as they are")
    user.press(Qt.Key.Key_R)
    assert np.array_equal(user.current.labels, plain)
    assert "corrected" not in user.space.status.summary.text()
    assert "corrections" not in user.space.timeline.caption.text()
    user.controller.move(-2)
    assert np.array_equal(user.current.labels, merged)
    assert user.control("eps").auto.isChecked()


def test_deleting_a_cluster_renumbers_no_other_until_that_is_asked_for(user, first, tmp_path):
    select(user, first, 1)
    user.press(Qt.Key.Key_Delete)
    expected = np.where(first.labels == 1, -1, first.labels)
    user.export(tmp_path / "out.ply")
    assert np.array_equal(wb.read(tmp_path / "out.ply").field("cluster"), expected)
    assert user.current.table["cluster"].tolist() == [0, 2, 3]
    user.space.correction_actions.renumber.trigger()
    assert np.array_equal(user.current.labels, expected - (expected > 1))


def test_one_key_sets_a_class_which_colours_filters_and_is_saved(new_user, user, first, tmp_path):
    user.window.docks.clusters.show()
    select(user, first, 0, 2)
    user.press(Qt.Key.Key_2)
    user.type("eps", "0.5")
    user.space.selection_actions.select_none()
    user.space.picking.put_away()
    assert sorted(user.current.table["class"]) == ["", "", "person", "person"]
    panel = user.space.clusters
    panel.color_by.activated.emit(panel.color_by.findText("Class"))
    person, none = [0xE8, 0x50, 0x6A], [0xC8, 0xCC, 0xD4]
    assert user.colors_at(first.centers).tolist() == [person, none, person, none]
    panel.only_class.activated.emit(panel.only_class.findText("person"))
    background = user.look()[0, 0].tolist()
    assert user.colors_at(first.centers).tolist() == [person, background, person, background]
    assert np.sum(panel.model.ids >= 0) == 2
    user.space.selection_actions.show_all.trigger()
    assert np.sum(panel.model.ids >= 0) == 4

    user.space.class_actions.edit.trigger()
    dialog = user.window.findChild(ClassesDialog)
    dialog.list.item(1).setText("pedestrian & pram")
    dialog.remove()
    dialog.accept()
    assert set(user.current.table["class"]) == {"", "pedestrian & pram"}
    user.export(tmp_path / "work", user.space.project_actions.save)
    later = new_user()
    assert list(later.controller.display.classes)[:2] == ["pedestrian & pram", "cyclist"]
    later.drop(tmp_path / "work.pcw")
    assert later.current.table["class"].tolist() == user.current.table["class"].tolist()


def test_a_class_comes_back_when_its_export_is_dropped(new_user, user, first, tmp_path):
    select(user, first, 0, 2)
    user.press(Qt.Key.Key_2)
    user.export(tmp_path / "out.ply")
    later = new_user()
    later.drop(tmp_path / "out.ply")
    assert later.current.table["class"].tolist() == ["person", "", "person", ""]
    later.click(later.view, later.place_of(first.centers[1]))
    later.space.selection_actions.select_none()
    later.space.picking.put_away()
    later.window.docks.clusters.show()
    later.wait_for_report()
    panel = later.space.clusters
    panel.color_by.activated.emit(panel.color_by.findText("Class"))
    person, none = [0xE8, 0x50, 0x6A], [0xC8, 0xCC, 0xD4]
    assert later.colors_at(first.centers).tolist() == [person, none, person, none]


def test_a_script_shows_its_labels_and_gets_them_back_corrected(
    application, qtbot, monkeypatch, tmp_path
):
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(tmp_path))
    monkeypatch.setattr(MainWindow, "warm_up", lambda _: None)
    xyz, truth = blobs()
    timer = QTimer(interval=20)

    def correct_and_close():
        window = next(e for e in application.topLevelWidgets() if isinstance(e, MainWindow))
        if window.space.is_settled and (result := window.space.controller.current_result):
            timer.stop()
            window.space.selection_actions.select([int(result.ids[truth == 1][0])])
            window.space.class_actions.set_class("pole")
            window.close()

    timer.timeout.connect(correct_and_close)
    timer.start()
    result = wb.show(xyz, 1000 * truth)
    assert np.array_equal(result.labels, 1000 * truth)
    assert result.table["class"].tolist() == ["", "pole", "", ""]


def test_a_project_brings_everything_back_from_another_place(new_user, user, first, scan, tmp_path):
    merged = merge_two(user, first)
    user.space.correction_actions.rename(user.current.ranking.ids[1].item(), "Pair")
    user.view.zoom_to(first.centers[:2])
    user.space.selection_actions.select_none()
    user.space.picking.card.closed.emit()
    shown = user.look()
    user.export(tmp_path / "work", user.space.project_actions.save)
    assert not user.window.isWindowModified()
    (moved := tmp_path / "elsewhere").mkdir()
    for name in "work.pcw", "scan.ply":
        shutil.move(tmp_path / name, moved)

    later = new_user()
    later.drop(moved / "work.pcw")
    assert np.array_equal(later.current.labels, merged)
    assert later.current.segmentation.title_of(later.current.ranking.ids[1].item()) == "Pair"
    assert not later.space.timeline.isVisible()
    later.view.setFixedSize(user.view.size())
    assert np.array_equal(later.look(), shown)
    later.controller.move(-2)
    assert np.array_equal(later.current.labels, first.labels)


def test_a_moved_or_changed_scan_is_noticed_and_can_be_relocated(user, first, scan, tmp_path):
    merged = merge_two(user, first)
    user.export(tmp_path / "work", user.space.project_actions.save)
    renamed = scan.rename(tmp_path / "renamed.ply")
    user.drop(tmp_path / "work.pcw")
    assert user.banner == f"Cannot open work.pcw: its scan is no longer at {scan}"
    user.export(renamed, user.space.banner.remedies[0])
    assert np.array_equal(user.current.labels, merged)
    assert user.controller.document.files[0].path == renamed

    wb.write(scan, first.cloud.xyz + 1)
    user.drop(tmp_path / "work.pcw")
    assert user.banner.endswith("scan.ply is not the same as when the project was saved")
    user.click(user.space.banner.buttons[1])
    assert np.array_equal(user.current.cloud.xyz, first.cloud.xyz + 1)


def test_unsaved_corrections_are_asked_about(user, first, scan, tmp_path):
    merged = merge_two(user, first)
    asked = user.answer("Cancel")
    user.drop(scan)
    assert asked == ["Save your corrections in a project?"]
    user.answer("Cancel")
    assert not user.window.close()
    assert np.array_equal(user.current.labels, merged)

    user.export(tmp_path / "work", user.space.project_actions.save)
    select(user, first, 3)
    user.press(Qt.Key.Key_Delete)
    user.type("eps", "0.1")
    corrected = user.current.labels
    assert (corrected[first.labels == 3] == -1).all()
    user.answer("Save")
    user.drop(scan)
    assert np.array_equal(user.current.labels, first.labels)
    user.drop(tmp_path / "work.pcw")
    assert np.array_equal(user.current.labels, corrected)


def test_corrections_are_recovered_after_a_kill_but_not_from_a_live_window(
    new_user, user, first, tmp_path
):
    merged = merge_two(user, first)
    user.wait(lambda: not user.space.project_actions.copier.is_busy)
    assert new_user().banner == ""
    (copy,) = (tmp_path / "recovery").glob("*.pcw")
    # What a kill leaves: the copy, and the lock of a process that is gone.
    _, *rest = copy.with_suffix(".lock").read_text().splitlines()
    shutil.copy(copy, copy.with_stem("killed"))
    copy.with_name("killed.lock").write_text("\n".join([str(2**22 + 1), *rest, ""]))

    later = new_user()
    later.drop(SAMPLE_CLOUDS / "street.ply")  # The offer outlasts a file, and `auto`'s line.
    assert later.banner.startswith("Some corrections were not saved")
    later.click(later.space.banner.buttons[0])
    assert np.array_equal(later.current.labels, merged)
    assert later.window.isWindowModified()
    later.answer("Discard")
    later.window.close()
    later.wait(lambda: not later.window.isVisible())
    assert list(copy.parent.glob("*.pcw")) == [copy]


def test_recovered_corrections_from_before_a_run_are_still_unsaved(user, first, tmp_path):
    merge_two(user, first)
    user.type("eps", "0.2")
    user.export(tmp_path / "work", user.space.project_actions.save)
    user.space.open_actions.read(Request([tmp_path / "work.pcw"], is_recovery=True))
    user.wait()
    assert not user.controller.state.edits.corrections
    assert user.window.isWindowModified()


def test_no_name_can_be_typed_for_clusters_that_are_about_to_be_replaced(user, first):
    user.window.docks.clusters.show()
    table = user.space.clusters.table

    def opens_an_editor():
        index = table.model().index(table.model().rowCount() - 1, 0)
        return table.edit(index, table.EditTrigger.DoubleClicked, None)

    user.type("eps", "0.2")
    assert not opens_an_editor()
    user.wait()
    assert opens_an_editor()


def test_the_arrow_keys_go_on_through_the_table_after_each_correction(user, first):
    user.window.docks.clusters.show()
    table, model = user.space.clusters.table, user.space.clusters.model
    user.window.activateWindow()
    user.wait(user.window.isActiveWindow)
    table.setFocus()
    table.selectRow(model.ids.tolist().index(first.ranking.ids[0]))
    for key in Qt.Key.Key_1, Qt.Key.Key_Down, Qt.Key.Key_Delete, Qt.Key.Key_Down, Qt.Key.Key_2:
        user.qtbot.keyClick(table, key)
        user.wait()
    assert user.current.table["cluster"].tolist() == [0, 2, 3]
    assert user.current.table["class"].tolist() == ["vehicle", "person", ""]
    (row,) = table.selectionModel().selectedRows()
    assert model.ids[row.row()] == first.ranking.ids[2]


def test_boxes_go_to_the_largest_clusters_whatever_their_labels(user, tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.gui.commands.view._MOST_BOXES", 1)
    xyz, drawn = np.random.default_rng(0).random((100, 3)), {}
    xyz[10:] += 50
    wb.write(tmp_path / "mine.ply", xyz, np.arange(100) >= 10)
    monkeypatch.setattr(user.space.canvas, "show_layer", drawn.__setitem__)
    user.drop(tmp_path / "mine.ply")
    user.space.view_actions.boxes.trigger()
    user.wait_for_report()
    assert drawn["boxes"].segments.min() > 40


def test_saving_after_a_new_run_keeps_the_corrections_locked(user, first, tmp_path):
    merged = merge_two(user, first)
    user.export(tmp_path / "work", user.space.project_actions.save)
    user.type("eps", "0.2")
    user.space.project_actions.save.trigger()
    user.wait()
    user.drop(tmp_path / "work.pcw")
    user.type("eps", "0.1")
    assert np.array_equal(user.current.labels == 1, merged == 1)


def test_what_is_corrected_while_the_project_is_written_is_asked_about(user, first, tmp_path):
    user.export(tmp_path / "work", user.space.project_actions.save)
    merge_two(user, first)
    cluster, left = user.current.ranking.ids[0].item(), []
    user.answer("Save")
    user.space.project_actions.before_leaving(lambda: left.append(True))
    user.space.correction_actions.rename(cluster, "Late")
    asked = user.answer("Cancel")
    user.wait()
    assert asked
    assert not left


def test_staying_with_corrections_does_not_skip_the_next_file(user, scan):
    for name in "tile2.ply", "tile3.ply":
        shutil.copy(scan, scan.with_name(name))
    user.drop(scan.parent)
    merge_two(user, user.result)
    for answer in "Cancel", "Discard":
        user.answer(answer)
        user.space.open_actions.next.trigger()
        user.wait()
    assert user.controller.document.name == "tile2.ply"


def test_a_file_that_is_read_behind_a_dialog_waits_for_it(user, first):
    select(user, first, 1)
    user.drop(SAMPLE_CLOUDS / "moons.csv", wait=False)
    user.space.correction_actions.split.trigger()
    dialog = user.window.findChild(SplitDialog)
    user.wait(lambda: dialog.keep.isEnabled() and not user.space.open_actions.reader.is_busy)
    assert user.controller.document.name == "scan.ply"
    dialog.reject()
    assert len(user.current.labels) == len(wb.read(SAMPLE_CLOUDS / "moons.csv"))


def test_a_new_cluster_is_not_hidden_because_an_undone_one_was(user, first):
    for _ in range(2):
        box_the_right_half_of(user, first.centers[0])
        user.press(Qt.Key.Key_N)
        user.wait()
        assert not user.controller.display.hidden
        user.press(Qt.Key.Key_H)
        assert user.controller.display.hidden
        user.controller.move(-1)
        user.wait()


def test_a_name_is_whole_and_plain_in_its_tooltip(user, first):
    user.window.docks.clusters.show()
    user.space.correction_actions.rename(
        first_id := user.current.ranking.ids[0].item(), "<b>a</b> &lt;"
    )
    user.wait()
    model = user.space.clusters.model
    tip = model.index(model.ids.tolist().index(first_id), 0).data(Qt.ItemDataRole.ToolTipRole)
    assert QTextDocumentFragment.fromHtml(tip).toPlainText() == "<b>a</b> &lt;"


def test_undoing_a_later_run_takes_its_figures_off_the_panel(user, first):
    user.panel.add_stage(wb.Crop)
    merge_two(user, user.result)
    crop = user.panel.stages[wb.Crop]
    crop.form.change(min_x=float(np.median(first.cloud.xyz[:, 0])))
    user.wait()
    assert crop.effect.text() == "1,000 remain"
    assert user.control("eps").box.value() != first.algorithm.eps
    user.controller.move(-1)
    user.wait()
    assert crop.effect.text() == ""
    user.wait(lambda: user.control("eps").box.value() == first.algorithm.eps)


@pytest.mark.parametrize("is_light", [False, True])
def test_a_region_stands_out_from_either_background_more_than_the_rest(user, scan, is_light):
    user.space.view_actions.light_background.setChecked(is_light)
    user.drop(scan)
    result = user.result
    rows = box_the_right_half_of(user, result.centers[0])
    places = np.array([result.cloud.xyz[rows].mean(axis=0), result.centers[1]])
    inside, outside = abs(user.colors_at(places).astype(int) - user.look()[0, 0]).sum(axis=1)
    assert inside > 2 * outside > 0
