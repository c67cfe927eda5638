import csv

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import Qt

import workbench as wb
from tests.clouds import UTM, blobs, table_colors
from workbench.document.pace import positions_to_record
from workbench.gui.background import painter
from workbench.segmentation.colors import COLORS

BACKGROUND = (0x14, 0x17, 0x1C)


@pytest.fixture
def xyz(user, tmp_path):
    """Four flat, georeferenced groups and some noise, open with the table beside them."""
    xyz = blobs(2000)[0] * [1, 1, 0] + UTM
    wb.write(tmp_path / "scan.ply", wb.PointCloud(xyz, attributes={"depth": xyz[:, 0] - UTM[0]}))
    user.drop(tmp_path / "scan.ply")
    user.type("eps", "0.4")
    assert (user.result.cluster_count, user.result.noise_count > 0) == (4, True)
    user.window.docks.clusters.show()
    user.wait_for_report()
    return xyz


def cell(user, row, column):
    return user.space.clusters.model.index(row, column).data()


def click_row(user, row):
    table = user.space.clusters.table
    user.click(table.viewport(), table.visualRect(table.model().index(row, 2)).center())


def test_the_table_shows_python_s_figures_and_sorts(user, xyz):
    table, expected = user.space.clusters.table, user.result.table
    assert [cell(user, row, 2) for row in range(5)] == [
        str(user.result.noise_count),
        *map(str, expected["points"]),
    ]
    assert float(cell(user, 1, 7)) == pytest.approx(expected["y"][0], abs=0.01)
    table.sortByColumn(6, Qt.SortOrder.DescendingOrder)
    assert cell(user, 0, 0) == "Noise"
    assert [int(cell(user, row, 0)) for row in range(1, 5)] == np.argsort(-expected["x"]).tolist()


def test_the_table_and_the_view_select_each_other(user, xyz):
    result, table = user.result, user.space.clusters.table
    user.click(user.view, user.place_of(result.centers[2]))
    assert [index.row() for index in table.selectionModel().selectedRows()] == [3]
    user.space.picking.card.closed.emit()
    click_row(user, 1)
    user.wait_for_report()
    is_own_colour = (user.colors_at(result.centers) == table_colors(result)).all(axis=1)
    assert is_own_colour.tolist() == [True, False, False, False]
    assert len(user.view.overlay.segments) == 12


def test_hide_isolate_zoom_and_export_the_selection(user, xyz, tmp_path):
    result = user.result

    def shown():
        return (user.colors_at(result.centers) != BACKGROUND).any(axis=1).tolist()

    click_row(user, 2)
    user.press(Qt.Key.Key_H)
    assert shown() == [True, False, True, True]
    click_row(user, 3)
    user.press(Qt.Key.Key_I)
    assert shown() == [False, False, True, False]
    distance = user.view.camera.distance
    user.press(Qt.Key.Key_Z)
    assert user.view.camera.distance < distance / 3
    assert np.allclose(user.view.camera.pivot, result.centers[2], atol=0.5)
    user.export(tmp_path / "one", user.space.export_actions.selection)
    assert np.array_equal(wb.read(tmp_path / "one.ply").xyz, xyz[result.labels == 2])


def test_a_picked_point_shows_its_true_values_and_two_their_distance(user, xyz):
    left, right, card = xyz[:, 0].argmin(), xyz[:, 0].argmax(), user.space.picking.card
    user.click(user.view, user.place_of(xyz[right]))
    facts = dict(zip(card.names.text().splitlines(), card.values.text().splitlines(), strict=True))
    assert [float(facts[axis]) for axis in "xyz"] == pytest.approx(xyz[right], abs=1e-6)
    assert float(facts["depth"]) == pytest.approx(xyz[right, 0] - UTM[0], 1e-5)
    user.click(user.view, user.place_of(xyz[left]), modifier=Qt.KeyboardModifier.ShiftModifier)
    assert card.values.text().splitlines()[0] == f"{np.linalg.norm(xyz[left] - xyz[right]):.4g}"


def test_colour_by_a_field(user, xyz):
    chooser = user.space.clusters.color_by
    chooser.activated.emit(chooser.findText("depth"))
    ends = xyz[[xyz[:, 0].argmin(), xyz[:, 0].argmax()]]
    assert user.colors_at(ends).tolist() == [[0x46, 0x32, 0x7E], [0xFD, 0xE7, 0x25]]
    assert [round(float(each)) for each in user.space.canvas.drawing.key.labels] == [-9, 0, 9]


def test_a_name_reaches_the_exported_table_as_text(user, xyz, tmp_path):
    model = user.space.clusters.model
    model.setData(model.index(2, 0), "=SUM(A1), west")
    user.export(tmp_path / "table", user.space.export_actions.table)
    with (tmp_path / "table.csv").open() as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["", "'=SUM(A1), west", "", ""]


def test_a_pinned_run_stays_beside_the_next_with_linked_cameras(user, xyz):
    first, other = user.result, user.space.views.other
    user.press(Qt.Key.Key_P)
    user.choose(wb.KMeans)
    user.type("k", "2")
    user.wait_for_report()
    agreement = user.result.score(first.labels).adjusted_rand_index
    assert user.space.views.note.text().endswith(f"adjusted Rand index {agreement:.3f}")
    user.view.zoom_to(xyz[first.labels == 0])
    user.wait()
    x, y = other.camera.project(first.centers[0]).astype(int)
    assert other.camera.pivot == user.view.camera.pivot
    assert np.array_equal(other.snapshot()[y, x], table_colors(first)[0])
    user.press(Qt.Key.Key_D)
    user.wait()
    differ = (user.space.canvas.drawing.colors[:, :3] != COLORS[wb.NOISE]).any(axis=1)
    assert 0.3 < differ.mean() < 0.7
    user.space.comparison_actions.end.trigger()
    assert not other.isVisible()
    assert user.controller.display.is_plain_for(user.current.segmentation)


@pytest.mark.parametrize("suffix", ["gif", "webp"])
def test_the_view_is_saved_as_a_picture_and_the_run_as_an_animation(
    user, xyz, tmp_path, monkeypatch, suffix
):
    monkeypatch.setattr("workbench.gui.commands.exports._MOST_FRAMES", 10)
    user.export(tmp_path / "view", user.space.export_actions.picture)
    assert np.array_equal(np.array(Image.open(tmp_path / "view.png")), user.look())
    user.export(tmp_path / f"run.{suffix}", user.space.export_actions.animation)
    with Image.open(tmp_path / f"run.{suffix}") as animation:
        assert animation.n_frames == len(positions_to_record(user.controller.steps, 10)) > 5
        animation.seek(animation.n_frames - 1)
        x, y = user.view.camera.project(user.result.centers).astype(int).T
        assert np.allclose(
            np.array(animation.convert("RGB"))[y, x], table_colors(user.result), atol=20
        )


@pytest.mark.parametrize("position", [2, 6, 7])
def test_a_preview_of_a_step_of_a_large_cloud_shows_what_the_full_drawing_does(
    user, xyz, monkeypatch, position
):
    monkeypatch.setattr(painter, "_PREVIEW_FROM", 0)
    user.choose(wb.KMeans)
    user.type("k", "5")
    user.wait()
    user.controller.seek(position)
    user.wait(lambda: user.space.canvas.drawing.rows is not None)
    preview = user.space.canvas.drawing
    user.wait()
    assert np.array_equal(preview.colors, user.space.canvas.drawing.colors[preview.rows])


def test_an_animation_leaves_the_caption_of_a_comparison_as_it_was(user, xyz, tmp_path):
    user.space.comparison_actions.pin.trigger()
    user.wait_for_report()
    caption = user.view.caption
    user.export(tmp_path / "run.gif", user.space.export_actions.animation)
    assert caption.startswith("DBSCAN")
    assert user.view.caption == caption


def test_an_export_offers_the_format_that_was_chosen_last(user, xyz, tmp_path):
    user.export(tmp_path / "first.laz")
    user.export(tmp_path / "second")
    assert (tmp_path / "second.laz").exists()
