import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import Qt

import workbench as wb
from tests.lessons import sweep_steps
from workbench.core.resources import SAMPLE_CLOUDS

MOONS = SAMPLE_CLOUDS / "moons.csv"


@pytest.fixture
def asked(monkeypatch):
    asked = []
    monkeypatch.setattr(wb.DBSCAN, "steps", lambda _, points, __: sweep_steps(points, asked))
    return asked


def is_grey(colors):
    return np.ptp(colors.astype(int), axis=1) < 12


def test_finer_steps_are_worked_out_once_and_only_to_be_seen_or_recorded(user, asked, tmp_path):
    user.drop(MOONS)
    user.type("eps", "0.3")
    user.wait()
    timeline, positions = user.space.timeline, user.controller.document.cloud.positions
    assert (timeline.counter.text(), asked) == ("Last step", [])
    for _ in range(2):
        user.press(Qt.Key.Key_Comma)
        user.wait()
    assert (timeline.counter.text(), timeline.caption.text()) == ("Step 9 of 11", "Tenth 8.")
    assert is_grey(user.colors_at(positions)).mean() == pytest.approx(0.2, abs=0.02)
    assert len(asked) == 1

    user.type("eps", "0.2")
    user.wait()
    assert user.controller.run.lacks_detail
    user.controller.seek(2)
    user.wait()
    assert timeline.caption.text() == "Tenth 1.", "A step gives way to the first of its finer ones."

    user.type("eps", "0.1")
    user.wait()
    assert user.controller.run.lacks_detail
    user.export(tmp_path / "steps.gif", user.space.export_actions.animation)
    with Image.open(tmp_path / "steps.gif") as animation:
        assert animation.n_frames == 11


def test_a_small_cluster_grows_in_close_up_until_the_user_moves_the_camera(user, tmp_path):
    blob = np.random.default_rng(0).random((40, 2))
    np.save(tmp_path / "far.npy", np.vstack([blob, blob[:20] + 300, np.add(blob[:10], (300, 0))]))
    user.drop(tmp_path / "far.npy")
    user.space.recipe_actions.set_recipe(wb.Recipe(wb.DBSCAN(eps=0.5, min_samples=3)))
    user.wait()
    user.space.detailer.request()
    user.wait()
    whole = user.view.camera
    seed = [step.step.line for _, step in user.controller.steps].index("start")
    user.controller.seek(seed)
    user.wait()
    assert np.ptp(user.view.camera.project(user.view.overlay.segments)[..., 0]) > 15
    assert [text for _, text in user.view.overlay.notes] == ["seed"]
    assert np.median(user.colors_at(np.pad(blob, ((0, 0), (0, 1))))) == 128
    user.controller.seek_end()
    user.wait()
    assert user.view.camera == whole
    user.view.move_camera(own := whole.orbited(5, 0))
    user.controller.seek(seed)
    user.wait()
    assert user.view.camera == own


def test_a_click_draws_the_points_trace(user, asked):
    user.drop(MOONS)
    positions = user.controller.document.cloud.positions
    point = positions[positions[:, 1].argmax()]
    between = ((point + positions.mean(axis=0)) / 2)[None]
    before = user.colors_at(between).sum()
    user.click(user.view, user.place_of(point))
    x, y = user.view.camera.project(between)[0].astype(int)
    assert user.look()[y - 3 : y + 4, x - 3 : x + 4].sum(axis=2).max() > before + 150
