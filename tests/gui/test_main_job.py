"""Drop a scan, tune it, scrub through the run, and export it."""

from itertools import pairwise

import numpy as np
import pytest
from plyfile import PlyData
from PySide6.QtCore import QPoint, Qt

import workbench as wb
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.gui.widgets.inputs import Slider
from workbench.segmentation.colors import COLORS

STREET, MOONS, BLOBS = (SAMPLE_CLOUDS / name for name in ("street.ply", "moons.csv", "blobs.csv"))
GREY = COLORS[wb.NOISE]


def along(slider, *shares):
    return [QPoint(round(share * slider.width()), slider.height() // 2) for share in shares]


def exported(path):
    rows = PlyData.read(path)["vertex"]
    xyz, colors = (
        np.column_stack([rows[n] for n in names]) for names in ("xyz", ("red", "green", "blue"))
    )
    return xyz, rows["scalar_cluster"], colors


def test_drop_drag_scrub_export(user, tmp_path):
    user.drop(STREET)
    user.click(user.space.banner.buttons[1])
    cloud = wb.read(STREET)
    assert np.array_equal(user.result.labels, wb.cluster(cloud, wb.DBSCAN()).labels)
    assert user.control("eps").auto.isChecked()
    assert user.control("eps").box.value() == user.result.algorithm.eps
    assert user.space.status.summary.text().startswith(f"{len(cloud):,} points")

    slider, seen = user.control("eps").slider, []

    def look_without_letting_go():
        assert slider.isSliderDown()
        seen.append((user.result.algorithm.eps, user.look().tobytes()))

    user.drag(slider, *along(slider, 0.3, 0.35, 0.4, 0.45), on_the_way=look_without_letting_go)
    assert [len(set(each)) for each in zip(*seen, strict=True)] == [3, 3]
    assert not user.control("eps").auto.isChecked()

    finished, timeline = user.look(), user.space.timeline
    user.drag(timeline.slider, *along(timeline.slider, 0.9, 0.4))
    assert not np.array_equal(user.look(), finished)
    assert timeline.caption.text().startswith("Cluster ")

    user.export(tmp_path / "objects")
    xyz, labels, colors = exported(tmp_path / "objects.ply")
    assert np.array_equal(xyz, cloud.xyz)
    assert np.array_equal(labels, wb.cluster(cloud, wb.DBSCAN(eps=seen[-1][0])).labels)
    user.press(Qt.Key.Key_End)
    assert np.array_equal(user.look(), finished)
    assert np.array_equal(colors, user.space.canvas.drawing.colors[:, :3])


def test_the_export_has_the_colours_on_the_screen_and_python_s(user, tmp_path):
    user.drop(MOONS)
    user.type("eps", "0.07")  # This leaves some noise.
    user.export(tmp_path / "moons.ply")
    xyz, labels, colors = exported(tmp_path / "moons.ply")
    assert (user.colors_at(xyz) == colors).all(axis=1).mean() > 0.98
    assert (colors[labels == wb.NOISE] == GREY).all()
    assert len(np.unique(colors, axis=0)) == 3
    assert np.array_equal(colors, wb.cluster(wb.read(MOONS), wb.DBSCAN(eps=0.07)).colors)


def test_the_last_of_many_quick_changes_wins(user):
    user.drop(STREET)
    user.click(user.space.banner.buttons[1])
    slider = user.control("eps").slider
    for index in [*range(20, 60), 33]:
        slider.setValue(index)
        user.qtbot.wait(1)
    expected = wb.cluster(wb.read(STREET), wb.DBSCAN(eps=slider.stops[33]))
    assert np.array_equal(user.result.labels, expected.labels)
    assert user.space.canvas.drawing.colors is user.current.segmentation.rgba


@pytest.mark.parametrize(
    ("kind", "name", "values"), [(wb.DBSCAN, "eps", "0.4 0.42 0.38"), (wb.KMeans, "k", "12 13 14")]
)
def test_a_nudge_keeps_the_colours(user, kind, name, values):
    user.drop(STREET)
    user.click(user.space.banner.buttons[1])
    user.choose(kind)
    shown = []
    for value in values.split():
        user.type(name, value)
        user.wait()
        shown.append(user.space.canvas.drawing.colors)
    assert getattr(user.result.algorithm, name) == float(value)
    for before, after in pairwise(shown):
        assert 0.75 < (before == after).all(axis=1).mean() < 1


def test_stepping_through_k_means(user):
    user.drop(BLOBS)
    user.choose(wb.KMeans)
    user.type("k", "5")
    user.wait()
    timeline, view, steps = (
        user.space.timeline,
        user.view,
        list(wb.steps(wb.read(BLOBS), wb.KMeans(k=5))),
    )
    final_colors = view.overlay.marker_colors
    user.press(Qt.Key.Key_Home)
    for number, step in enumerate(steps[:10], start=1):
        user.wait(lambda number=number: timeline.plot.cursor_line.value() == number)
        assert timeline.counter.text() == f"Step {number} of {len(steps)}"
        assert timeline.caption.text() == step.caption
        centers = step.step.centers
        assert np.array_equal(user.colors_at(centers), final_colors[: len(centers), :3])
        trails = step.step.lines().ids >= 0 if step.step.lines else []
        assert (len(view.overlay.segments), sum(trails)) == (
            len(trails),
            5 * max(0, (number - 5) // 2),
        )
        user.press(Qt.Key.Key_Period)


def test_play_runs_to_the_end_and_pause_holds(user):
    user.drop(MOONS)
    timeline = user.space.timeline
    user.press(Qt.Key.Key_Space)
    user.wait(lambda: user.controller.position == 1)
    last = len(user.controller.steps) - 1
    user.press(Qt.Key.Key_Space)
    user.qtbot.wait(2000)
    assert (user.controller.position, timeline.is_playing) == (1, False)
    timeline.slider.setValue(last - 1)
    user.press(Qt.Key.Key_Space)
    user.wait(lambda: not timeline.is_playing)
    assert user.controller.position == last


def test_a_slider_with_few_values_is_dragged_from_between_them(user):
    slider = Slider()
    slider.setParent(user.window)
    slider.setGeometry(400, 300, 300, 20)
    slider.setRange(0, 2)
    slider.show()
    user.drag(slider, *along(slider, 0.8, 0.2))
    assert slider.value() == 0


def test_a_click_on_the_convergence_plot_goes_to_that_step(user):
    user.drop(MOONS)
    user.space.detailer.request()
    user.wait()
    plot, last = user.space.timeline.plot, user.controller.position
    user.wait(lambda: plot.cursor_line.value() == last + 1)
    user.click(plot.viewport(), plot.mapFromScene(plot.getViewBox().mapViewToScene(QPoint(200, 1))))
    assert abs(user.controller.position - 199) <= 2
