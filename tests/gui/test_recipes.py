import shutil

import numpy as np
import pytest
from PySide6.QtCore import Qt

import workbench as wb
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.segmentation.colors import COLORS

STREET, BLOBS = SAMPLE_CLOUDS / "street.ply", SAMPLE_CLOUDS / "blobs.csv"


def test_a_dropped_sweep_gets_its_preset_and_one_click_leaves_it(user):
    user.drop(STREET)
    assert np.array_equal(user.result.labels, wb.run(wb.read(STREET), "driving").labels)
    assert "driving preset" in user.banner
    assert user.panel.preset.currentText() == "Driving preset"
    left = len(user.result.labels) - user.controller.steps[0].step.result.ground_count
    assert user.panel.stages[wb.SweepGround].effect.text() == f"{left:,} remain"

    user.click(next(b for b in user.space.banner.buttons if b.text() == "Plain clustering"))
    assert user.result.recipe.stages == ()
    assert not user.panel.stages
    assert user.space.timeline.hint.text().endswith("remove the ground or lower eps.")


def test_auto_is_the_same_as_in_python_and_gives_way_to_the_users_algorithm(user):
    user.drop(STREET)
    user.drop(BLOBS)
    expected = wb.run(wb.read(BLOBS), "auto")
    assert np.array_equal(user.result.labels, expected.labels)
    assert user.banner == str(expected.choice)
    assert user.panel.form.model == expected.choice.recipe.algorithm

    user.click(user.space.banner.buttons[1])
    chosen = type(expected.choice.alternatives[1].recipe.algorithm)
    assert type(user.result.algorithm) is chosen
    user.drop(SAMPLE_CLOUDS / "moons.csv")
    assert type(user.result.algorithm) is chosen
    user.panel.choose_preset("auto")
    assert user.result.cluster_count == 2
    assert user.panel.algorithm.isVisible()
    user.controller.move(-1)
    assert type(user.result.algorithm) is chosen


def test_a_crop_by_height_moves_below_the_ground_stage(user):
    user.drop(STREET)
    user.panel.add_stage(wb.Crop)
    crop, ground = user.panel.stages[wb.Crop], user.panel.stages[wb.SweepGround]
    user.wait(lambda: crop.y() < ground.y())
    crop.form.change(where="height_above_ground<1")
    assert user.result.table["top_height"].max() < 1
    assert crop.y() > ground.y()


def test_a_stage_is_added_tuned_and_removed(user):
    user.drop(BLOBS)
    xyz = user.result.cloud.xyz
    user.panel.add_stage(wb.Crop)
    user.panel.stages[wb.Crop].form.controls["max_x"].box.setValue(middle := np.median(xyz[:, 0]))
    assert np.array_equal(user.result.labels == wb.LEFT_OUT, xyz[:, 0] > middle)
    far = xyz[xyz[:, 0] > middle + 1]
    assert (user.colors_at(far) == COLORS[wb.LEFT_OUT]).all(axis=1).mean() > 0.95
    user.panel.stages[wb.Crop].remove.trigger()
    assert user.result.left_out_count == 0


@pytest.mark.parametrize("kind", wb.STAGES, ids=lambda kind: kind.__name__)
def test_every_stage_has_a_panel_that_fits_and_gives_python_s_labels(user, kind):
    user.drop(SAMPLE_CLOUDS / "terrain.laz")
    user.panel.add_stage(kind)
    expected = wb.run(user.controller.document.cloud, user.controller.state.recipe)
    assert np.array_equal(user.result.labels, expected.labels)
    assert user.panel.stages[kind].effect.text()
    assert user.panel.minimumSizeHint().width() <= user.window.docks.recipe.width()


def test_a_saved_recipe_gives_the_same_labels_everywhere(user, tmp_path):
    user.drop(STREET)
    user.type("min_samples", "7")
    tuned = user.result.labels
    user.export(tmp_path / "mine", user.space.export_actions.recipe)
    assert np.array_equal(wb.run(wb.read(STREET), tmp_path / "mine.toml").labels, tuned)
    user.press(Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert not np.array_equal(user.result.labels, tuned)
    user.drop(tmp_path / "mine.toml")
    assert np.array_equal(user.result.labels, tuned)
    assert user.control("min_samples").box.value() == 7


def test_scores_and_the_view_of_the_disagreements(user):
    user.drop(BLOBS)
    user.type("eps", "0.4")  # This leaves some noise, which disagrees with the labels.
    user.window.docks.clusters.show()
    result, panel = user.result, user.space.clusters
    user.wait_for_report()
    assert panel.quality.text() == f"{result.score('label')}."
    panel.color_by.activated.emit(panel.color_by.findText("Disagreement with label"))
    red, green, _ = user.colors_at(result.cloud.xyz).T.astype(int)
    assert ((red > 2 * green) == (result.labels == wb.NOISE)).mean() > 0.98
    assert (red > 2 * green).sum() > 20
    panel.truth.activated.emit(0)
    user.wait_for_report()
    assert panel.quality.text().startswith(f"Silhouette {result.silhouette:.2f}")


def settings(user):
    user.wait()
    return user.controller.state.recipe


def test_a_typed_k_outlasts_other_features_and_algorithms(user):
    user.drop(BLOBS)
    user.type("eps", "0.3")
    user.choose(wb.KMeans)
    user.type("k", "7")
    user.panel.features.choose(["x"])
    assert settings(user).algorithm.k == 7
    user.choose(wb.DBSCAN)
    assert settings(user).algorithm.eps is None
    for kind in wb.GaussianMixture, wb.KMedoids, wb.KMeans:
        user.choose(kind)
        assert settings(user).algorithm.k == 7


@pytest.mark.parametrize("without_stages", [False, True])
def test_nothing_of_a_preset_reaches_the_next_file(user, without_stages):
    user.drop(STREET)
    if without_stages:
        for panel in list(user.panel.stages.values()):
            panel.removed.emit()
    user.drop(BLOBS)
    assert settings(user) == wb.run(wb.read(BLOBS), "auto").choice.recipe
    user.choose(wb.RangeDBSCAN)
    assert settings(user).algorithm == wb.RangeDBSCAN()


def test_in_a_folder_each_file_gets_its_own_preset_until_the_user_chooses(user, tmp_path):
    (folder := tmp_path / "mixed").mkdir()
    shutil.copy(STREET, folder / "1.ply")
    shutil.copy(BLOBS, folder / "2.csv")
    user.drop(folder)
    user.space.open_actions.next.trigger()
    assert settings(user) == wb.run(wb.read(BLOBS), "auto").choice.recipe
    user.type("eps", "0.4")
    user.space.open_actions.previous.trigger()
    assert (settings(user).stages, user.result.algorithm.eps) == ((), 0.4)


@pytest.mark.parametrize("first", ["export", "project", "back to auto"])
def test_a_preset_that_the_user_did_not_choose_stays_with_its_file(user, tmp_path, first):
    (folder := tmp_path / "mixed").mkdir()
    for name, scan in ("1.ply", STREET), ("2.csv", BLOBS):
        shutil.copy(scan, folder / name)
    if first == "export":
        wb.write(folder / "0.ply", street := wb.read(STREET), street.field("label"))
        (folder / "1.ply").unlink()
    user.drop(folder)
    if first == "project":
        user.space.project_actions.save_to(folder / "1.pcw")
        user.wait()
        user.drop(folder)
        assert user.controller.loaded.project
    elif first == "back to auto":
        user.panel.choose_preset("")
        for step in user.space.open_actions.next, user.space.open_actions.previous:
            step.trigger()
            user.wait()
        user.panel.choose_preset("auto")
    assert settings(user).stages
    user.space.open_actions.next.trigger()
    assert settings(user) == wb.run(wb.read(BLOBS), "auto").choice.recipe


def test_undoing_auto_takes_its_line_away(user):
    user.drop(BLOBS)
    user.panel.choose_preset("auto")
    user.wait()
    assert user.banner.startswith("Chose")
    user.controller.move(-1)
    assert user.banner == ""
