from time import monotonic, sleep

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, Qt

import workbench as wb
from tests.drives import drive, save_drive
from workbench.core.color_spaces import hsv_channel
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.document.display import By, ColorBy
from workbench.gui.theme import COLORS
from workbench.gui.view import widget

VARIED = SAMPLE_CLOUDS / "varied.csv"


@pytest.fixture(autouse=True)
def quick_motion(monkeypatch):
    monkeypatch.setattr(widget, "_MOTION_MS", 20)


def pixels(part):
    return widget.pixels_of(part.grab().toImage())


def share_of(part, color):
    return (np.abs(pixels(part).astype(int) - color).max(axis=2) < 8).mean()


def colors_in(view, positions):
    x, y = view.camera.project(positions).astype(int).T
    return view.snapshot()[y, x]


def watch(user, algorithm, line):
    """Goes to the last step that carries out this line."""
    user.space.recipe_actions.set_recipe(wb.Recipe(algorithm))
    user.wait(lambda: bool(user.controller.run) and not user.controller.is_busy)
    user.space.detailer.request()
    user.wait(lambda: not user.space.detailer.is_busy)
    lines = [step.step.line for _, step in user.controller.steps]
    user.controller.seek(len(lines) - 1 - lines[::-1].index(line))
    user.wait()
    return user.space.views.side


def test_the_points_move_into_the_embedding_and_back_to_make_way_for_the_matrix(user, tmp_path):
    user.drop(VARIED)
    assert user.space.views.side.isHidden()
    side, frames = watch(user, wb.Spectral(k=3), "graph"), []
    assert (side.figure.isVisible(), side.view.isVisible()) == (True, False)
    side.view._animation.setDuration(10_000)
    user.controller.seek([step.step.line for _, step in user.controller.steps].index("embed"))
    user.wait(lambda: side.view.is_moving)
    for time in 0, 5000, 10_000:
        side.view._animation.setCurrentTime(time)
        frames.append(np.ptp(side.view.snapshot().astype(int), axis=2) > 60)
    start, middle, end = frames
    assert start.sum() > 1.5 * middle.sum() > 1000, "The clusters shrink on their way."
    assert (middle & end).sum() < middle.sum() / 2
    side.view._animation.setDuration(20)

    watch(user, wb.Spectral(k=3), "assign")
    assert "0" in [text for _, text in side.view.overlay.ticks]
    _, axes, values, centers = wb.coordinates(user.controller.intermediate_step)
    assert [text for _, text in side.view.overlay.notes] == list(axes)
    assert np.array_equal(side.view.scene.positions[:, :2], values)
    shown = colors_in(side.view, np.pad(centers, ((0, 0), (0, 1))))
    assert np.array_equal(
        shown, user.result.colors[[(user.result.labels == n).argmax() for n in range(3)]]
    )

    user.controller.seek_end()
    user.wait(lambda: side.figure.isVisible() and user.space.is_settled)
    assert side.view.isHidden()
    user.export(tmp_path / "view.png", user.space.export_actions.picture)
    with Image.open(tmp_path / "view.png") as picture:
        assert picture.width == user.view.width() + side.width()
    check_that_the_matrix_has_a_block_for_each_cluster_and_a_drag_selects_points(user, side)


def check_that_the_matrix_has_a_block_for_each_cluster_and_a_drag_selects_points(user, side):
    area, seen = side.figure.area.toRect(), pixels(side.figure).astype(int)
    matrix = seen[area.top() : area.bottom(), area.left() : area.right()]
    thirds = [np.array_split(row, 3, axis=1) for row in np.array_split(matrix, 3)]
    colorful = np.array([[np.ptp(block, axis=2).mean() for block in row] for row in thirds])
    assert np.array_equal(colorful > 40, np.eye(3, dtype=bool))
    user.drag(side.figure, area.topLeft(), area.topLeft() + QPoint(0, area.height() // 4))
    user.wait()
    region = user.controller.display.region
    assert region.mean() == pytest.approx(0.25, abs=0.02)
    assert len(set(user.result.labels[region])) == 1


def test_the_tree_and_the_scan_select_each_other(user):
    user.drop(VARIED)
    side = watch(user, wb.HDBSCAN(min_cluster_size=20), "cut")
    user.controller.seek_end()
    result = user.result
    rows = [np.linalg.norm(result.cloud.xyz - each, axis=1).argmin() for each in result.centers]
    colors = result.colors[rows]
    assert min(share_of(side.figure, color) for color in colors) > 0.002

    y, x = np.nonzero((pixels(side.figure) == colors[1]).all(axis=2))
    user.click(side.figure, QPoint(int(np.median(x)), int(np.median(y))))
    user.wait()
    assert user.controller.display.selected == {result.ids[rows[1]]}
    user.click(user.view, user.place_of(result.cloud.positions[rows[0]]))
    user.wait()
    assert [share_of(side.figure, color) > 0.002 for color in colors] == [True, False, False]

    user.space.view_actions.light_background.setChecked(True)
    user.wait()
    assert share_of(side.figure, list(bytes.fromhex(COLORS["paper"][1:]))) > 0.5
    user.space.side_actions.close.trigger()
    user.controller.seek(3)
    user.wait()
    assert side.isHidden(), "It does not open by itself again."


def test_a_run_that_ends_while_its_steps_show_leaves_the_pane_shut(user):
    user.drop(VARIED)
    user.space.recipe_actions.set_recipe(wb.Recipe(wb.HDBSCAN()))
    # A step is drawn after the worker has finished, but before its signal is delivered.
    deadline = monotonic() + 60
    while not user.controller._latest_run.output and monotonic() < deadline:
        sleep(0.01)
    user.controller._show_steps(user.controller._latest_run)
    assert user.controller.intermediate_step.is_illustrated
    user.wait()
    assert user.space.views.side.isHidden()


def test_the_figure_follows_the_frames_of_a_recording(user, tmp_path):
    user.drop(save_drive(tmp_path / "drive", *drive(2, firings=100)))
    user.space.recipe_actions.set_recipe(wb.Recipe(wb.HDBSCAN(min_cluster_size=20)))
    user.wait(lambda: user.controller.has_tracks and user.space.is_settled)
    side = watch(user, wb.HDBSCAN(min_cluster_size=20), "cut")
    first, other = side.figure.figure.layout, 1 - user.controller.frame.number
    user.space.player.seek(other)
    user.wait(lambda: user.controller.frame.number == other)
    assert side.isVisible()
    user.wait(lambda: user.space.is_settled and side.figure.figure is not None)
    assert not np.array_equal(side.figure.figure.layout.nodes, first.nodes)
    assert len(side.figure.figure.layout.nodes) == len(user.controller.frame.cloud)


def test_a_pictures_colour_space_shares_its_colours_picks_and_selections(user):
    user.drop(SAMPLE_CLOUDS / "fruit.png")
    user.space.recipe_actions.set_recipe(wb.Recipe(wb.KMeans(k=5), features="hsv"))
    user.space.view_actions.lighting.setChecked(False)
    user.press(Qt.Key.Key_E)
    result, view = user.result, user.space.views.side.view
    _, _, values, centers = wb.coordinates(result)
    assert np.array_equal(view.scene.positions, values)
    assert np.array_equal(view.overlay.markers[result.ranking.ids], centers)
    apple = 240 * 96 + 58
    place = QPoint(*view.camera.project(centers[result.labels[apple]]).astype(int).tolist())
    assert share_of(view, result.colors[apple]) > 0.001
    user.click(view, place)
    user.wait()
    assert user.controller.display.selected == {result.ids[apple]}
    assert user.space.picking.card.isVisible()

    user.space.selection_actions.box.setChecked(True)
    user.drag(view, place - QPoint(9, 9), place + QPoint(9, 9))
    user.wait()
    inside = np.abs(view.camera.project(values) - place.toTuple()).max(axis=1) < 9
    assert np.array_equal(user.controller.display.region, inside)

    user.space.picking.put_away()
    user.controller.change_display(color_by=ColorBy(By.CHANNEL, "value"), region=None)
    value = hsv_channel(result.cloud.colors, "value")[apple] * 2.55
    assert user.colors_at(result.cloud.positions[[apple]])[0] == pytest.approx([value] * 3, abs=12)


def test_the_textbook_marks_the_line_of_the_step_and_gives_the_fitted_values(user):
    user.drop(VARIED)
    book, marked = user.space.textbook, []
    assert not book.body.isVisible()
    user.window.resize(1280, 720)
    user.choose(wb.DBSCAN)
    user.wait_for_plots()
    book.heading.click()
    user.wait(lambda: book.pseudocode.visibleRegion().boundingRect() == book.pseudocode.rect())
    for line in "graph", "assign":
        watch(user, wb.Spectral(k=3), line)
        is_marked = pixels(book.pseudocode) == list(bytes.fromhex(COLORS["accent_dark"][1:]))
        marked.append(np.nonzero(is_marked.all(axis=2))[0].mean() / book.pseudocode.height())
    keys = list(wb.Spectral.textbook.pseudocode)
    assert [keys[int(each * len(keys))] for each in marked] == ["graph", "assign"]
    assert f"{user.result.fitted['eigenvalues'][2]:.4g}" in book.fitted.text()

    user.drop(SAMPLE_CLOUDS / "shapes.ply")
    user.space.recipe_actions.set_recipe(wb.Recipe(wb.KMeans(k=2), [wb.PlaneGround()]))
    user.wait()
    user.controller.seek(0)
    user.wait()
    assert book.heading.text() == "How it works: RANSAC plane"
    assert COLORS["accent_dark"] in book.pseudocode.text()
