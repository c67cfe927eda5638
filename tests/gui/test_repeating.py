import csv
import shlex
import shutil

import numpy as np
import pytest
from PySide6.QtGui import QGuiApplication

import workbench as wb
from tests.scale.test_surveys import save_strips, woodland
from workbench.cli.main import run
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.document import reading
from workbench.gui.dialogs.batch import BatchDialog


def tune_the_preset(user):
    user.type("min_samples", "4")
    user.panel.add_stage(wb.Crop)
    user.panel.stages[wb.Crop].form.change(min_x=-12.5, where="intensity > 0.01")


def place_centres_with_features(user):
    user.choose(wb.KMeans)
    user.panel.features.choose(["xy", "intensity"])
    user.panel.form.change(centers=[[-9, 1, 0], [8, 3, 0], [0, 12, 1]])


@pytest.mark.parametrize("tune", [tune_the_preset, place_centres_with_features])
def test_the_copied_command_and_python_give_the_labels_on_show(user, tmp_path, monkeypatch, tune):
    monkeypatch.chdir(tmp_path)
    user.drop(shutil.copy(SAMPLE_CLOUDS / "street.ply", tmp_path / "it's a street.ply"))
    tune(user)
    shown, output = user.result.labels, tmp_path / "it's a street_clusters.ply"
    user.space.batch_actions.copy_command.trigger()
    assert run(shlex.split(QGuiApplication.clipboard().text())[1:], "", pytest.fail) == 0
    assert np.array_equal(wb.read(output).attributes["cluster"], shown)
    output.unlink()
    user.space.batch_actions.copy_python.trigger()
    exec(QGuiApplication.clipboard().text(), {})
    assert np.array_equal(wb.read(output).attributes["cluster"], shown)


def test_the_recipe_is_applied_to_a_folder_and_a_bad_file_is_reported(user, tmp_path):
    (folder := tmp_path / "scans").mkdir()
    for name in "moons.csv", "circles.csv":
        shutil.copy(SAMPLE_CLOUDS / name, folder)
    (folder / "broken.ply").write_text("ply")
    user.drop(folder / "moons.csv")
    user.type("eps", "0.05")
    user.space.batch_actions.apply.trigger()
    dialog = user.window.findChild(BatchDialog)
    dialog.results.clear()
    assert not dialog.ahead.isEnabled()
    dialog.results.setText(f"{folder / 'clusters'} ")
    dialog.ahead.click()
    user.wait(lambda: "summary.csv" in user.banner)
    assert user.space.banner.property("failure")
    assert "Cannot read broken.ply" in user.banner
    with (folder / "clusters" / "clusters.csv").open() as table:
        sizes = [int(row["points"]) for row in csv.DictReader(table) if "moons" in row["file"]]
    assert sizes == user.result.ranking.sizes.tolist()
    written = wb.read(folder / "clusters" / "moons.ply")
    assert np.array_equal(written.attributes["cluster"], user.result.labels)
    assert (folder / "clusters" / "circles.ply").exists()


def ask_for_tiles(user):
    user.space.batch_actions.apply.trigger()
    dialog = next(each for each in user.window.findChildren(BatchDialog) if each.isVisible())
    dialog.mode.setCurrentIndex(1)
    return dialog


def test_the_format_follows_a_las_scan_and_a_chosen_one_survives_a_change_of_mode(user, tmp_path):
    user.drop(save_strips(tmp_path / "scans", *woodland(24, 24)[:2], [])[0])
    dialog = ask_for_tiles(user)
    dialog.mode.setCurrentIndex(0)
    assert dialog.order().options["suffix"] == ".laz"
    dialog.kind.setCurrentIndex(index := dialog.kind.findData(".ply"))
    dialog.kind.activated.emit(index)
    dialog.mode.setCurrentIndex(1)
    assert dialog.order().options["suffix"] == ".ply"
    dialog.reject()


def test_a_folder_is_clustered_as_one_survey_and_no_result_is_replaced_unasked(user, tmp_path):
    files = save_strips(tmp_path / "scans", *woodland(120, 60)[:2], [54])
    user.drop(tmp_path / "scans")
    user.choose(wb.KMeans)
    dialog = ask_for_tiles(user)
    assert not dialog.ahead.isEnabled()
    assert "k-means needs the whole cloud" in dialog.note.text()
    dialog.reject()

    user.panel.choose_preset("forest")
    dialog = ask_for_tiles(user)
    dialog.classify.click()
    dialog.rasters.click()
    dialog.ahead.click()
    user.wait(lambda: "Finished scans in 1 tile" in user.banner)
    results = tmp_path / "scans" / "clusters"
    names = ["0.laz", "1.laz", "canopy.tif", "clusters.csv", "terrain.tif"]
    assert sorted(path.name for path in results.iterdir()) == names
    written = wb.read([results / "0.laz", results / "1.laz"])
    labels = np.concatenate([wb.read(results / name).field("cluster") for name in names[:2]])
    assert np.array_equal(labels, wb.run(wb.read(files), "forest").labels)
    assert 5 in written.field("classification")

    ask_for_tiles(user).ahead.click()
    user.wait(lambda: "0.laz exists" in user.banner)
    user.space.banner.buttons[0].click()
    user.wait(lambda: "Finished scans in 1 tile" in user.banner)
    assert 5 not in wb.read(results / "0.laz").field("classification")


def test_a_file_too_large_to_open_shows_a_sample_and_runs_whole(user, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "SAMPLE_POINTS", 9000)
    monkeypatch.setattr(reading, "free_memory", lambda: 1 << 20)
    (file,) = save_strips(tmp_path / "scans", *woodland(180, 120)[:2], [])
    user.drop(file)
    assert "sample: 9,000 of 43,200 points" in user.banner
    assert "(sample)" in user.window.windowTitle()
    user.panel.choose_preset("forest")
    results = tmp_path / "scans" / "0_clusters"
    user.wait()
    ask_for_tiles(user).ahead.click()
    user.wait(lambda: any(results.glob(".*")))
    user.space.status.cancel.trigger()
    user.wait(lambda: not user.space.batch_actions.batch.is_busy)
    assert not [*results.iterdir()]
    ask_for_tiles(user).ahead.click()
    user.wait(lambda: "tile: 43,200 points" in user.banner)
    assert len(wb.read(results / "0.laz")) == 43_200
