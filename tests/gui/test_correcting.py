import shutil

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QTextDocumentFragment

import workbench as wb
from tests.clouds import blobs, same_partition
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.gui.dialogs.split import SplitDialog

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
    return user.outcome.labels


def box_the_right_half_of(user, center):
    """Returns which rows that is, but for those within a pixel of its edge."""
    user.press(Qt.Key.Key_W)
    corners = user.place_of(np.add(center, [0, 2, 0])), user.place_of(np.add(center, [2, -2, 0]))
    user.drag(user.view, corners[0], corners[0] + QPoint(9, 9), corners[1])
    user.press(Qt.Key.Key_W)
    user.wait()
    x, y, _ = (user.bench.document.cloud.xyz - center).T
    inside = (x > 0) & (x < 2) & (abs(y) < 2)
    assert (user.bench.look.region == inside)[abs(x) > 0.1].all()
    return user.bench.look.region


def test_merge_undo_redo(user, first):
    merged = merge_two(user, first)
    assert same_partition(merged, np.where(first.labels == 2, 1, first.labels))
    assert np.array_equal(user.colors_at(first.centers[1:3]), first.table.colors[[1, 1]])
    assert user.window.isWindowModified()
    user.press(Qt.Key.Key_Z, CONTROL)
    assert np.array_equal(user.outcome.labels, first.labels)
    assert not user.window.isWindowModified()
    user.press(Qt.Key.Key_Z, CONTROL | SHIFT)
    assert np.array_equal(user.outcome.labels, merged)


@pytest.mark.parametrize("target", ["new", "other", "noise"])
def test_boxed_points_go_to_a_new_cluster_another_or_noise(user, first, target):
    rows = box_the_right_half_of(user, first.centers[0])
    if target == "other":
        select(user, first, 3)
    user.press({"new": Qt.Key.Key_N, "other": Qt.Key.Key_M, "noise": Qt.Key.Key_Delete}[target])
    expected = np.where(rows, {"new": 9, "other": 3, "noise": -1}[target], first.labels)
    assert same_partition(user.outcome.labels, expected)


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
    assert same_partition(user.outcome.labels, expected)
    dialog.done(int(is_kept))
    if is_kept:
        user.space.correcting.undo.trigger()
    assert np.array_equal(user.outcome.labels, first.labels)
    assert user.space.correcting.redo.isEnabled() == is_kept


def test_a_whole_drag_is_one_step_and_undoing_it_brings_the_corrections_back(user, first):
    merged, slider = merge_two(user, first), user.control("eps").slider
    places = [QPoint(round(share * slider.width()), 10) for share in (0.2, 0.25, 0.3, 0.35)]
    user.drag(slider, *places, on_the_way=user.wait)
    assert not np.array_equal(user.outcome.labels, merged)
    assert user.banner == "This run has none of your corrections."
    assert user.window.isWindowModified()
    user.press(Qt.Key.Key_Z, CONTROL)
    assert np.array_equal(user.outcome.labels, merged)
    assert user.control("eps").auto.isChecked()


def test_a_project_brings_everything_back_from_another_place(new_user, user, first, scan, tmp_path):
    merged = merge_two(user, first)
    user.space.correcting.rename(user.outcome.ranking.ids[0].item(), "Pair")
    user.view.zoom_to(first.centers[:2])
    user.space.selecting.select_none()
    user.space.picking.card.closed.emit()
    shown = user.look()
    user.export(tmp_path / "work", user.space.keeping.save)
    assert not user.window.isWindowModified()
    (moved := tmp_path / "elsewhere").mkdir()
    for name in "work.pcw", "scan.ply":
        shutil.move(tmp_path / name, moved)

    later = new_user()
    later.drop(moved / "work.pcw")
    assert np.array_equal(later.outcome.labels, merged)
    assert later.outcome.title_of(later.outcome.ranking.ids[0].item()) == "Pair"
    assert np.array_equal(later.look(), shown)
    assert "kept without their steps" in later.space.timeline.caption.text()
    later.bench.move(-2)
    assert np.array_equal(later.outcome.labels, first.labels)


def test_a_moved_or_changed_scan_is_noticed_and_can_be_relocated(user, first, scan, tmp_path):
    merged = merge_two(user, first)
    user.export(tmp_path / "work", user.space.keeping.save)
    renamed = scan.rename(tmp_path / "renamed.ply")
    user.drop(tmp_path / "work.pcw")
    assert user.banner == f"Cannot open work.pcw: its scan is no longer at {scan}"
    user.export(renamed, user.space.banner.cures[0])
    assert np.array_equal(user.outcome.labels, merged)
    assert user.bench.document.files[0].path == renamed

    wb.write(scan, first.cloud.xyz + 1)
    user.drop(tmp_path / "work.pcw")
    assert user.banner.endswith("scan.ply is not the same as when the project was saved")
    user.click(user.space.banner.buttons[1])
    assert np.array_equal(user.outcome.base.cloud.xyz, first.cloud.xyz + 1)


def test_unsaved_corrections_are_asked_about(user, first, scan, tmp_path):
    merged = merge_two(user, first)
    asked = user.answer("Cancel")
    user.drop(scan)
    assert asked == ["Save your corrections in a project?"]
    user.answer("Cancel")
    assert not user.window.close()
    assert np.array_equal(user.outcome.labels, merged)

    user.export(tmp_path / "work", user.space.keeping.save)
    select(user, first, 3)
    user.press(Qt.Key.Key_Delete)
    corrected = user.outcome.labels
    user.type("eps", "0.1")
    asked = user.answer("Save")
    user.drop(scan)
    assert asked[0].startswith("A later run has taken the place")
    assert np.array_equal(user.outcome.labels, first.labels)
    user.drop(tmp_path / "work.pcw")
    assert np.array_equal(user.outcome.labels, corrected)


def test_corrections_are_recovered_after_a_kill_but_not_from_a_live_window(
    new_user, user, first, tmp_path
):
    merged = merge_two(user, first)
    user.wait(lambda: not user.space.keeping.copier.is_busy)
    assert new_user().banner == ""
    (copy,) = (tmp_path / "recovery").glob("*.pcw")
    # What a kill leaves: the copy, and the lock of a process that is gone.
    _, *rest = copy.with_suffix(".lock").read_text().splitlines()
    shutil.copy(copy, copy.with_stem("killed"))
    copy.with_name("killed.lock").write_text("\n".join([str(2**22 + 1), *rest, ""]))

    later = new_user()
    later.drop(SAMPLE_CLOUDS / "moons.csv")  # The offer outlasts a file given at launch.
    assert later.banner.startswith("Some corrections were not saved")
    later.click(later.space.banner.buttons[0])
    assert np.array_equal(later.outcome.labels, merged)
    assert later.window.isWindowModified()
    later.answer("Discard")
    later.window.close()
    later.wait(lambda: not later.window.isVisible())
    assert list(copy.parent.glob("*.pcw")) == [copy]


def test_corrections_are_unsaved_again_once_their_project_is_written_over(user, first, tmp_path):
    merge_two(user, first)
    user.export(tmp_path / "work", user.space.keeping.save)
    for eps in "0.2", "0.1":
        user.type("eps", eps)
        assert user.banner == "This run has none of your corrections."
    assert not user.window.isWindowModified()
    user.space.keeping.save.trigger()
    user.wait()
    asked = user.answer("Cancel")
    assert not user.window.close()
    assert asked[0].startswith("A later run has taken the place")


def test_what_is_corrected_while_the_project_is_written_is_asked_about(user, first, tmp_path):
    user.export(tmp_path / "work", user.space.keeping.save)
    merge_two(user, first)
    cluster, left = user.outcome.ranking.ids[0].item(), []
    user.answer("Save")
    user.space.keeping.before_leaving(lambda: left.append(True))
    user.space.correcting.rename(cluster, "Late")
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
        user.space.opening.next.trigger()
        user.wait()
    assert user.bench.document.name == "tile2.ply"


def test_a_file_that_is_read_behind_a_dialog_waits_for_it(user, first):
    select(user, first, 1)
    user.drop(SAMPLE_CLOUDS / "moons.csv", wait=False)
    user.space.correcting.split.trigger()
    dialog = user.window.findChild(SplitDialog)
    user.wait(lambda: dialog.keep.isEnabled() and not user.space.opening.reader.is_busy)
    assert user.bench.document.name == "scan.ply"
    dialog.reject()
    assert len(user.outcome.labels) == len(wb.read(SAMPLE_CLOUDS / "moons.csv"))


def test_a_new_cluster_is_not_hidden_because_an_undone_one_was(user, first):
    for _ in range(2):
        box_the_right_half_of(user, first.centers[0])
        user.press(Qt.Key.Key_N)
        user.wait()
        assert not user.bench.look.hidden
        user.press(Qt.Key.Key_H)
        assert user.bench.look.hidden
        user.bench.move(-1)
        user.wait()


def test_a_name_is_whole_and_plain_in_its_tooltip(user, first):
    user.window.docks[2].show()
    user.space.correcting.rename(first_id := user.outcome.ranking.ids[0].item(), "<b>a</b> &lt;")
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
    assert crop.effect.text() == "1,000 go on"
    assert user.control("eps").box.value() != first.algorithm.eps
    user.bench.move(-1)
    user.wait()
    assert crop.effect.text() == ""
    user.wait(lambda: user.control("eps").box.value() == first.algorithm.eps)


@pytest.mark.parametrize("is_light", [False, True])
def test_a_region_stands_out_from_either_background_more_than_the_rest(user, scan, is_light):
    user.space.display.light_background.setChecked(is_light)
    user.drop(scan)
    result = user.result
    rows = box_the_right_half_of(user, result.centers[0])
    places = np.array([result.cloud.xyz[rows].mean(axis=0), result.centers[1]])
    inside, outside = abs(user.colors_at(places).astype(int) - user.look()[0, 0]).sum(axis=1)
    assert inside > 2 * outside > 0
