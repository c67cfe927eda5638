"""The blank canvas."""

import shutil

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QTimer

import workbench as wb
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.document.sketch import MOST_POINTS, Sketch
from workbench.gui.view.widget import pixels_of

LEFT, RIGHT = ([QPoint(x, y) for y in range(150, 330, 30)] for x in (120, 380))
SHORT = LEFT[:2]


@pytest.fixture
def painter(user):
    user.space.sketch_actions.new.trigger()
    user.wait(lambda: user.view.isVisible() and user.space.is_settled)
    yield user
    user.space.sketch_actions.clear.trigger()


def points(user):
    user.wait()
    return user.controller.document.cloud.xyz


def test_strokes_are_clustered_under_a_still_camera_and_can_be_undone(painter):
    user, actions = painter, painter.space.sketch_actions
    assert not user.space.banner.shows_failure
    user.drag(user.view, *LEFT)
    first, camera, color = (
        points(user),
        user.view.camera,
        user.result.colors[user.result.labels == 0][0],
    )
    assert np.median(camera.project(first), axis=0) == pytest.approx([120, 210], abs=25)
    user.drag(user.view, *RIGHT)
    x, y = camera.project(first).astype(int).T
    assert np.median(pixels_of(user.view.grabFramebuffer())[y, x]) > 50, "The canvas never blinks."
    user.drag(user.view, *RIGHT)
    both, result = points(user), user.result
    assert result.cluster_count == 2
    assert user.view.camera.project(first) == pytest.approx(camera.project(first), abs=20)
    assert (user.view.camera.pivot, user.view.camera.distance) == (camera.pivot, camera.distance)
    assert np.array_equal(np.median(user.colors_at(first), axis=0), color)

    user.choose(wb.KMeans)
    actions.brush.erase.click()
    user.drag(user.view, *RIGHT)
    assert np.array_equal(points(user)[: len(first)], first)
    assert len(points(user)) < len(first) + 10
    assert user.result.algorithm.title == "k-means"
    actions.clear.trigger()
    assert len(points(user)) == 0
    assert not user.space.banner.shows_failure
    for _ in range(3):
        user.space.correction_actions.undo.trigger()
    assert np.array_equal(points(user), both)
    assert np.array_equal(user.result.labels, result.labels)
    assert not any(each.isActive() for each in actions.brush.findChildren(QTimer))


def test_a_drawing_is_never_left_without_a_question(painter, tmp_path):
    user, actions = painter, painter.space.sketch_actions
    user.drag(user.view, *SHORT)
    painted = points(user)
    assert user.window.isWindowModified()
    for leave in (
        user.window.close,
        actions.new.trigger,
        lambda: user.drop(SAMPLE_CLOUDS / "moons.csv"),
    ):
        asked = user.answer("Cancel")
        leave()
        assert "painted" in asked[0]
        assert np.array_equal(points(user), painted)
    user.export(tmp_path / "mine.csv", actions.save)
    assert np.array_equal(wb.read(tmp_path / "mine.csv").xyz, painted)
    assert not user.window.isWindowModified()
    user.drag(user.view, *SHORT)
    user.answer("Discard")
    user.drop(SAMPLE_CLOUDS / "moons.csv")
    user.drag(user.view, *SHORT)
    assert len(points(user)) == 1500
    assert not actions.brush.isVisible()


def test_a_saved_drawing_is_painted_on_again_and_outlasts_a_crash(new_user, user, tmp_path):
    actions, saved = user.space.sketch_actions, np.random.default_rng(0).random((50, 2)) + 5e5
    np.save(tmp_path / "mine.npy", saved)
    user.drop(tmp_path / "mine.npy")
    actions.resume.trigger()
    assert not user.window.isWindowModified()
    user.drag(user.view, *SHORT)
    painted = points(user)
    assert np.array_equal(painted[:50, :2], saved)
    assert len(np.unique(painted, axis=0)) == len(painted) > 50
    user.wait(lambda: not actions.copier.is_busy)
    shutil.copy(actions.copier.path, actions.copier.path.with_stem("killed"))
    actions.clear.trigger()

    later = new_user()
    assert later.banner.startswith("Some painted points were not saved")
    later.click(later.space.banner.buttons[0])
    assert np.array_equal(points(later), painted)
    assert later.window.isWindowModified()
    later.wait(lambda: np.abs(later.view.camera.pivot[0] - 5e5) < 5)
    later.answer("Discard")
    np.save(tmp_path / "solid.npy", np.eye(3))
    later.drop(tmp_path / "solid.npy")
    assert not later.space.sketch_actions.resume.isEnabled()
    later.wait(lambda: not list((tmp_path / "recovery").glob("*.csv")))


def test_the_eraser_takes_just_what_lies_near_its_path_and_the_canvas_has_a_limit():
    path = np.array([[-1.0, 0.0], [1.0, 1.0]])
    full = Sketch().sprayed(path, 3, MOST_POINTS + 5, np.random.default_rng(0))
    assert len(full) == MOST_POINTS
    gaps = np.linalg.norm(full.points[:, None] - np.linspace(*path, 100), axis=2).min(axis=1)
    rows = full.erased(path, 0.5).rows_in(full)
    assert set(np.flatnonzero(gaps > 0.501)) <= set(rows) <= set(np.flatnonzero(gaps > 0.5))
    assert (full.rows_in(full.cleared()) == -1).all()
