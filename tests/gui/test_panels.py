import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt

import workbench as wb
from tests.clouds import UTM, blobs
from workbench.core.resources import SAMPLE_CLOUDS

MOONS, BLOBS = SAMPLE_CLOUDS / "moons.csv", SAMPLE_CLOUDS / "blobs.csv"


@pytest.mark.parametrize("kind", wb.ALGORITHMS, ids=lambda kind: kind.command)
def test_every_algorithm_runs_fits_a_small_screen_and_can_be_scrubbed(user, kind):
    user.window.resize(1280, 690)
    user.drop(BLOBS)
    user.choose(kind)
    assert np.array_equal(user.result.labels, wb.cluster(wb.read(BLOBS), kind()).labels)
    assert list(user.panel.form.controls) == list(kind.model_fields)
    user.space.detailer.request()
    finished, count = user.look(), len(user.controller.steps)
    pictures = set()
    for position in np.unique(np.linspace(0, count - 1, 6, dtype=int)):
        user.controller.seek(position)
        pictures.add(user.look().tobytes())
    assert len(pictures) > 1 or kind.command == "stems"  # Flat data has no stems to show.
    user.space.side_actions.close.trigger()
    assert np.array_equal(user.look(), finished)
    user.wait_for_plots()
    assert (user.banner, user.space.recipe_actions.advisor.problem) == ("", "")
    assert user.window.size().toTuple() == (1280, 690)
    assert user.panel.minimumSizeHint().width() <= user.window.docks.recipe.width()


def test_the_slider_of_a_length_follows_the_cloud_s_scale(user, tmp_path):
    stops = []
    for scale in 1, 1000:
        np.save(tmp_path / f"{scale}.npy", blobs()[0] * scale + UTM)
        user.drop(tmp_path / f"{scale}.npy")
        stops.append(user.control("eps").slider.stops)
        assert stops[-1][0] < user.result.algorithm.eps < stops[-1][-1]
    assert np.allclose(stops[1][[0, -1]] / stops[0][[0, -1]], 1000)
    assert np.diff(np.log(stops[0])).max() < 0.1


def test_auto_can_be_left_and_taken_up_again(user):
    user.drop(MOONS)
    automatic, control = user.result.algorithm.eps, user.control("eps")
    user.click(control.auto)
    assert user.panel.form.model.eps == automatic
    for text, expected in ("2e-2", 0.02), ("0", 0.02), ("nan", 0.02), ("wide", 0.02), ("0,5", 0.5):
        user.type("eps", text)
        assert (user.result.algorithm.eps, control.box.text()) == (expected, str(expected))
    user.click(control.auto)
    assert user.result.algorithm.eps == control.box.value() == automatic


def test_a_click_on_a_guide_sets_its_parameter(user):
    user.drop(BLOBS)
    user.choose(wb.KMeans)
    user.wait_for_plots()
    plot = user.space.recipe_actions.guides.plot
    assert plot.cursor_line.value() == 3
    user.click(plot.viewport(), plot.mapFromScene(plot.getViewBox().mapViewToScene(QPointF(7, 1))))
    assert user.result.cluster_count == plot.cursor_line.value() == 7


def test_the_landscape_lies_along_the_slider_where_the_counts_are_true(user):
    user.drop(BLOBS)
    user.wait_for_plots()
    control = user.control("eps")
    image = control.plot.grab().toImage()

    def hill_height(eps):
        x = round(7 + (image.width() - 14) * control.slider.shares([eps])[0])
        return sum(image.pixelColor(x, y) != image.pixelColor(0, 0) for y in range(image.height()))

    counts = {
        eps: wb.cluster(wb.read(BLOBS), wb.DBSCAN(eps=eps)).cluster_count for eps in (0.22, 1)
    }
    assert counts[0.22] > 3 * counts[1]
    assert hill_height(0.22) > 1.4 * hill_height(1) > 10


def test_centres_are_placed_dragged_and_removed_by_hand(user):
    user.drop(BLOBS)
    user.choose(wb.KMeans)
    view, found = user.view, user.result.centers
    user.click(user.control("centers").button)
    starts = np.array(user.result.algorithm.centers)
    assert sorted(starts.tolist()) == sorted(found.tolist())

    middle = found.mean(axis=0)
    user.drag(view, *map(user.place_of, (starts[0], (starts[0] + middle) / 2, middle)))
    assert np.allclose(user.result.algorithm.centers, [middle, *starts[1:]], atol=0.1)
    assert np.allclose(user.controller.steps[0].step.step.centers[0], middle, atol=0.1)
    user.click(view, user.place_of(starts[0]), modifier=Qt.KeyboardModifier.ControlModifier)
    assert user.result.cluster_count == 4
    user.click(view, user.place_of(starts[1]), button=Qt.MouseButton.RightButton)
    assert np.allclose(user.result.algorithm.centers, [middle, starts[2], starts[0]], atol=0.1)

    user.type("k", "6")
    assert (user.result.cluster_count, user.result.algorithm.centers) == (6, None)
    assert not view.markers_editable


def test_the_sensor_is_placed_from_where_it_was_taken_to_be(user):
    user.drop(BLOBS)
    user.choose(wb.RangeDBSCAN)
    before = user.result.labels
    user.control("sensor").button.click()
    assert user.result.algorithm.sensor == ((0, 0, 0),)
    assert np.array_equal(user.result.labels, before)


def test_kept_clusters_come_with_the_slider_and_value_that_their_run_had(user, new_user, tmp_path):
    user.drop(MOONS)
    user.export(tmp_path / "work", user.space.project_actions.save)
    later = new_user()
    later.drop(tmp_path / "work.pcw")
    later.wait(lambda: later.control("eps").slider.maximum() > 0)
    assert np.array_equal(later.control("eps").slider.stops, user.control("eps").slider.stops)
    later.wait(lambda: later.control("eps").box.text() != "–")
    assert later.control("eps").box.value() == user.result.algorithm.eps
    assert later.control("eps").auto.isChecked()


def test_a_picked_point_shows_its_cluster_and_its_eps_circle(user):
    user.drop(MOONS)
    user.type("eps", "0.3")
    xyz = user.result.cloud.xyz
    top = xyz[xyz[:, 1].argmax()]
    user.click(user.view, user.place_of(top))
    assert user.space.picking.card.title.text() == "Cluster 0"
    assert user.colors_at(top[None] + [0.3, 0, 0]).min() > 150


def test_border_points_can_be_shown_paler(user):
    user.drop(BLOBS)
    user.wait()
    plain = user.space.canvas.drawing.colors
    user.panel.highlight.click()
    user.wait()
    changed = (user.space.canvas.drawing.colors != plain).any(axis=1)
    assert changed.sum() == user.result.metrics["border points"] > 0


def test_features_are_added_and_weighted(user):
    user.drop(MOONS)
    user.choose(wb.KMeans)
    features = user.panel.features
    next(each for each in features.add_menu.actions() if each.text() == "label").trigger()
    assert user.result.features == {"xyz": 1, "label": features.weight_boxes["label"].value()}
    features.weight_boxes["label"].setValue(50)
    expected = wb.cluster(wb.read(MOONS), wb.KMeans(), "xyz,label=50")
    assert np.array_equal(user.result.labels, expected.labels)
