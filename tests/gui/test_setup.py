"""The set-up is on show, and changing it changes the run, the view and the project."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

import workbench as wb
from tests.sweeps import finds, sweep, turn


def test_it_is_shown_and_the_up_axis_menu_changes_the_run_and_the_project(user, tmp_path):
    xyz, truth = sweep()
    wb.write(scan := tmp_path / "sweep.ply", 1000 * xyz @ turn("x", -90))
    user.drop(scan)
    assert user.space.status.setup.text() == "mm, +y up"
    assert "left out (missing returns)" in user.space.status.summary.text()
    assert finds(before := user.result.labels, truth, 5)
    low, high = user.view.camera.project(np.array([[0, 0, 0], [0, 2000, 0.0]]))
    assert high[1] < low[1] - 10

    next(
        each for each in user.space.setup_actions.up_axes.actions() if each.text() == "+x"
    ).trigger()
    assert not np.array_equal(user.result.labels, before)
    assert np.array_equal(user.result.labels, wb.run(wb.read(scan, up="+x"), "auto").labels)
    assert user.view.camera.up_axis == "+x"
    user.space.project_actions.save_to(project := tmp_path / "work.pcw")
    user.wait(project.exists)
    user.drop(scan)
    user.drop(project)
    assert user.space.status.setup.text().endswith(", +x up")


def test_the_dialog_refuses_nonsense_and_the_command_repeats_what_it_takes(user, tmp_path):
    wb.write(scan := tmp_path / "sweep.ply", sweep()[0])
    user.drop(scan)
    user.click(user.space.status.setup)
    dialog = QApplication.activeModalWidget()
    box = dialog.form.controls["sensor"].box
    for text, is_refused in ("here", True), ("-1 0 0.5", False):
        box.selectAll()
        user.qtbot.keyClicks(box, text)
        user.qtbot.keyClick(box, Qt.Key.Key_Return)
        assert dialog.isVisible() == is_refused
        assert "should be one position" in dialog.problem.text()
    assert user.result.cloud.setup.sensor == (-1, 0, 0.5)
    user.space.batch_actions.copy_command.trigger()
    assert "sweep.ply --sensor=-1,0,0.5 --eps" in QApplication.clipboard().text()


def test_an_empty_road_is_shown_as_ground(user, tmp_path):
    xyz, truth = sweep()
    wb.write(scan := tmp_path / "road.ply", xyz[truth == wb.GROUND] * [1, 1, 0.1] - [0, 0, 1.6])
    user.drop(scan)
    assert (user.result.labels == wb.GROUND).all()
    user.window.docks.clusters.show()
    user.wait_for_plots()
    assert len(user.wait_for_report().table.boxes.centers) == 0
    assert "0 clusters" in user.space.status.summary.text()


def test_corrections_and_their_project_outlast_a_change_of_set_up(user, tmp_path):
    wb.write(scan := tmp_path / "sweep.ply", sweep()[0])
    user.drop(scan)
    user.export(tmp_path / "work", user.space.project_actions.save)
    first = user.current
    user.space.selection_actions.select(first.ranking.ids[:2].tolist())
    user.space.correction_actions.merge.trigger()
    user.wait()
    user.space.open_actions.reopen(user.controller.document.options.replace(up="-z"))
    assert np.array_equal(user.current.labels == 0, np.isin(first.labels, [0, 1]))
    assert user.window.isWindowModified()
    user.space.project_actions.save.trigger()
    user.wait()
    saved = wb.read(tmp_path / "work.pcw")
    assert saved.setup.up == (0, 0, -1)
    assert np.array_equal(saved.field("cluster"), user.current.labels)


def test_a_files_own_clusters_outlast_a_change_of_set_up_once_corrected(user, tmp_path):
    xyz = sweep()[0]
    wb.write(scan := tmp_path / "mine.ply", xyz, labels := np.arange(len(xyz)) % 5)
    user.drop(scan)
    user.space.selection_actions.select([int(user.current.ids[1])])
    user.space.correction_actions.to_noise.trigger()
    user.wait()
    user.space.open_actions.reopen(user.controller.document.options.replace(up="+x"))
    assert np.array_equal(user.current.labels, np.where(labels == 1, -1, labels))
    assert user.current.table["up_x"].tolist() == [1] * 4
    assert user.window.isWindowModified()
