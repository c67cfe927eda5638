"""Runs that take a while: what is shown meanwhile, cancelling, failing, and closing."""

import threading

import numpy as np
import pytest
from PySide6.QtCore import Qt

import workbench as wb
from workbench.core.resources import SAMPLE_CLOUDS

MOONS, BLOBS = SAMPLE_CLOUDS / "moons.csv", SAMPLE_CLOUDS / "blobs.csv"


@pytest.fixture
def gate(user, monkeypatch):
    """With the moons open, DBSCAN lingers after its fifth step until the gate is opened."""
    user.drop(MOONS)
    opened, real_steps = threading.Event(), wb.DBSCAN.steps

    def lingering(self, points, work):
        for number, step in enumerate(real_steps(self, points, work), start=1):
            yield step
            while number == 5 and not opened.wait(0.005):
                work.check()

    monkeypatch.setattr(wb.DBSCAN, "steps", lingering)
    monkeypatch.setattr("workbench.clustering.dbscan.expansion._POINTS_PER_BATCH", 1)
    user.type("eps", "0.1")
    user.wait(lambda: user.space.timeline.counter.text() == "Step 5 of 5")
    return opened


def test_steps_are_shown_live_with_progress(user, gate):
    user.wait(lambda: user.space.status.progress.isVisible() and not user.space.painter.is_drawing)
    assert 0 < user.space.status.progress.value() < 1000
    live, ids = user.space.canvas.drawing.colors, user.controller.steps[-1].step.labels
    assert 0.2 < (ids >= 0).mean() < 0.7
    gate.set()
    assert user.result.algorithm.eps == 0.1
    final = user.space.canvas.drawing.colors
    assert np.array_equal(live[ids == 0], final[ids == 0])
    assert not np.array_equal(live, final)


def test_a_cancelled_run_says_so_and_is_never_exported(user, gate, tmp_path):
    user.press(Qt.Key.Key_Escape)
    user.wait()
    assert user.space.status.summary.text().endswith("cancelled")
    user.export(tmp_path / "out.ply")
    assert user.banner == "out.ply was not written: the clustering did not finish"
    assert not (tmp_path / "out.ply").exists()
    gate.set()
    user.space.recipe_actions.run_again.trigger()
    assert user.result.algorithm.eps == 0.1


def test_an_export_in_the_middle_of_a_run_waits_for_the_latest_result(user, gate, tmp_path):
    user.space.export_actions.export(tmp_path / "out.csv")
    user.type("eps", "0,05")
    user.wait(lambda: user.controller.run.recipe.algorithm.eps == 0.05)
    assert not (tmp_path / "out.csv").exists()
    gate.set()
    user.wait()
    expected = wb.cluster(wb.read(MOONS), wb.DBSCAN(eps=0.05)).labels
    assert np.array_equal(
        np.genfromtxt(tmp_path / "out.csv", delimiter=",", names=True)["cluster"], expected
    )


def test_another_cloud_in_the_middle_of_a_run(user, gate):
    user.drop(BLOBS, wait=False)
    user.wait(lambda: user.window.windowTitle() == "blobs.csv[*]")
    gate.set()
    assert np.array_equal(user.result.labels, wb.cluster(wb.read(BLOBS), wb.DBSCAN()).labels)


def test_closing_in_the_middle_of_a_run_cancels_it(user, gate):
    job = user.controller._latest_run.job
    user.window.close()
    assert job.status.name == "CANCELLED"


def test_a_failed_run_gives_its_one_line(user, tmp_path):
    np.save(tmp_path / "void.npy", np.full((5, 3), np.nan))
    user.drop(tmp_path / "void.npy")
    assert "no points to cluster" in user.banner
    assert user.space.status.summary.text().endswith("failed")


def test_cluster_again_runs_again_and_keeps_the_colours(user):
    user.drop(SAMPLE_CLOUDS / "moons.csv")
    first, before = user.result, user.look()
    user.space.recipe_actions.run_again.trigger()
    assert user.result is not first
    assert (user.look() == before).all()
