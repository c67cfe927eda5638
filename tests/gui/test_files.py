import shutil

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractButton, QLabel

import workbench as wb
from tests.clouds import UTM, blobs
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.gui.dialogs.reading import ReadDialog

MOONS = SAMPLE_CLOUDS / "moons.csv"


def test_the_empty_window_offers_the_samples(user):
    welcome = user.window.welcome
    assert welcome.isVisible()
    assert not user.space.export_actions.cloud.isEnabled()
    (moons,) = (card for card in welcome.cards if card.accessibleName() == "Moons")
    blank = moons.grab().toImage()
    welcome.draw_samples()
    user.wait(lambda: moons.grab().toImage() != blank)
    user.click(moons)
    assert (user.result.cluster_count, user.window.windowTitle()) == (2, "moons.csv[*]")
    assert not welcome.isVisible()


def test_a_broken_file_gives_one_line_and_changes_nothing(user, tmp_path):
    user.drop(MOONS)
    before, result = user.look(), user.result
    broken = tmp_path / "<b>cut.ply"
    broken.write_bytes((SAMPLE_CLOUDS / "rings.ply").read_bytes()[:5000])
    user.drop(broken)
    assert user.banner.startswith("Cannot read <b>cut.ply: the file is truncated")
    assert user.space.banner.message.textFormat() == Qt.TextFormat.PlainText
    assert user.result is result
    assert np.array_equal(user.look(), before)


def test_recent_files_and_the_layout_are_remembered(new_user, tmp_path):
    first, copy = new_user(), shutil.copy(MOONS, tmp_path / "R&D.csv")
    first.window.resize(1200, 700)
    first.drop(copy)
    first.window.docks.table.trigger()
    first.space.recipe_actions.guides.heading.click()
    first.space.view_actions.point_size.setValue(3)
    first.window.close()
    second = new_user()
    entry = second.space.open_actions.recent.actions()[0]
    assert entry.text().startswith("R&&D.csv")
    entry.trigger()
    assert second.result.cluster_count == 2
    assert second.window.size().toTuple() == (1200, 700)
    docks = second.window.docks
    assert (docks.recipe.isVisible(), docks.clusters.isVisible()) == (False, True)
    assert not second.space.recipe_actions.guides.heading.isChecked()
    assert second.space.view_actions.point_size.value() == 3


def test_an_export_reopens_with_its_clusters_and_is_not_overwritten(user, tmp_path):
    user.drop(MOONS)
    user.type("eps", "0.04")
    shown, counts = user.look(), user.controller.run.output.result.summary()
    user.export(tmp_path / "out.ply")
    user.drop(tmp_path / "out.ply")
    user.view.setFixedSize(*shown.shape[1::-1])  # The timeline has folded away.
    assert np.array_equal(user.look(), shown)
    assert user.space.status.summary.text().split("   ·   ") == [*counts, "as saved"]
    saved = (tmp_path / "out.ply").read_bytes()
    user.click(user.space.banner.buttons[0])
    assert user.result.cluster_count == 2
    user.space.export_actions.export(tmp_path / "out.ply")
    user.wait()
    assert user.banner == "out.ply is the open file; choose another name"
    assert (tmp_path / "out.ply").read_bytes() == saved


def test_files_dropped_together_are_one_cloud(user):
    user.drop(MOONS, SAMPLE_CLOUDS / "blobs.csv")
    assert np.bincount(user.result.cloud.attributes["source"]).tolist() == [1500, 1500]


def test_a_folder_is_stepped_through_with_the_settings_kept(user, tmp_path):
    (folder := tmp_path / "drive").mkdir()
    for number, groups in (1, 2), (10, 3):
        wb.write(folder / f"{number}.ply", blobs(groups=groups)[0])
    (folder / "2.ply").write_text("ply")
    user.drop(folder)
    user.type("eps", "0.9")
    assert user.result.cluster_count == 2
    user.press(Qt.Key.Key_PageDown)
    user.wait()
    assert user.banner.startswith("Cannot read 2.ply")
    user.press(Qt.Key.Key_PageDown)
    assert (user.result.cluster_count, user.result.algorithm.eps, user.banner) == (3, 0.9, "")


def test_ambiguous_columns_are_assigned_in_a_preview(user, tmp_path):
    xyz = np.round(blobs()[0] + UTM, 3)
    np.savetxt(tmp_path / "pnez.txt", np.column_stack([np.arange(600), xyz[:, [1, 0, 2]]]), "%.12g")
    user.drop(tmp_path / "pnez.txt")
    dialog = user.window.findChild(ReadDialog)
    for chooser, name in zip(dialog.choosers, ["id", "y", "x", "z"], strict=True):
        chooser.setCurrentText(name)
    dialog.accept()
    assert np.array_equal(user.result.cloud.xyz, xyz)


def test_the_reading_options_repeat_the_question_and_settle_it(user, tmp_path):
    rows = "".join(f"p{n},{x},{y},{z}\n" for n, (x, y, z) in enumerate(blobs()[0]))
    (tmp_path / "a.csv").write_text(f"name,x,y,z\n{rows}Anzahl,600,,\n")
    user.drop(tmp_path / "a.csv")
    user.wait()
    buttons = user.window.findChildren(QAbstractButton)
    next(each for each in buttons if each.text() == "Reading options…" and each.isVisible()).click()
    dialog = user.window.findChild(ReadDialog)
    assert any("line 602 may be a summary" in each.text() for each in dialog.findChildren(QLabel))
    dialog.form.change(totals="drop")
    dialog.accept()
    assert len(user.result.labels) == 600


def test_the_floats_per_point_of_a_sweep_are_shown_and_can_be_changed(user, tmp_path):
    np.column_stack([blobs()[0], np.full(600, 0.5)]).astype("<f4").tofile(tmp_path / "sweep.bin")
    user.drop(tmp_path / "sweep.bin")
    facts = user.window.toolbar.source.facts
    assert "4 floats per point" in facts.text()
    assert user.control("eps").box.suffix() == " m"
    user.space.open_actions.reopen(user.controller.document.options.replace(floats_per_point=5))
    assert len(user.result.labels) == 480
    assert "5 floats per point" in facts.text()


def test_a_picture_is_clustered_by_colour_and_exported_as_one(user, tmp_path):
    is_red = np.indices((40, 60)).sum(axis=0) // 10 % 2 == 0
    pixels = np.where(is_red[..., None], [200, 30, 30], [30, 60, 200])
    noise = np.random.default_rng(0).integers(-9, 9, pixels.shape)
    Image.fromarray((pixels + noise).astype(np.uint8)).save(tmp_path / "stripes.png")
    user.drop(tmp_path / "stripes.png")
    user.type("k", "2")
    user.export(tmp_path / "segments")
    segments = np.array(Image.open(tmp_path / "segments.png").convert("RGB"))
    assert np.array_equal((segments == segments[0, 0]).all(axis=2), is_red)


@pytest.mark.parametrize("suffix", [".ply", ".pcw", ".toml", ""])
def test_a_name_that_is_too_long_gets_a_banner(user, tmp_path, suffix):
    path = tmp_path / ("n" * 300 + suffix)
    wb.write(scan := tmp_path / "scan.ply", np.eye(3))
    user.drop(scan)
    user.drop(path)
    assert user.banner.endswith("file name too long") or "neither a file nor" in user.banner
    user.space.project_actions.save_to(path)
    user.wait()
    assert user.banner.endswith("file name too long")
