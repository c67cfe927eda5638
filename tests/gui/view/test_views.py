"""The directions, projections and up axes of the camera, as they show on screen."""

import numpy as np
import pytest
from PySide6.QtCore import QPointF

from workbench.core.setup.model import UP_AXES
from workbench.gui.view import Camera, ViewOverlay

RED, GREEN, BLUE, GREY = (255, 0, 0), (0, 255, 0), (0, 0, 255), (99, 99, 99)
CORNER = np.vstack([np.eye(3), np.zeros(3)]) + np.array([5e5, 5.4e6, 300])


@pytest.mark.parametrize(
    ("side", "right", "up"), [("top", RED, GREEN), ("front", RED, BLUE), ("side", GREEN, BLUE)]
)
def test_each_side_shows_two_axes_at_one_scale(stage, side, right, up):
    stage.show(CORNER, [RED, GREEN, BLUE, GREY])
    stage.view.set_orthographic(True)
    stage.view.look_from(side)
    assert stage.find(right) - stage.find(up) == pytest.approx((255, 255), abs=1)


@pytest.mark.parametrize("name", UP_AXES)
def test_the_up_axis_points_up_and_nothing_is_mirrored(stage, name):
    tip = np.eye(3)["xyz".index(name[1])] * int(f"{name[0]}1")
    stage.show([tip, (0, 0, 0), np.roll(tip, 1) + np.roll(tip, 2)], [RED, GREY, BLUE], up=name)
    stage.view.set_orthographic(True)
    right, down = stage.find(RED) - stage.find(GREY)
    assert abs(right) < 1
    assert down < -100
    assert np.linalg.det(stage.view.camera.axes) == pytest.approx(1)


def test_an_orthographic_zoom_keeps_its_target_and_cuts_nothing_off(stage):
    stage.show([[0, 0, 0], [0.01, 0, 50], [0.01, 0, 49], [0, 0.01, -50]], [RED, GREEN, GREY, BLUE])
    stage.view.set_camera(Camera(distance=0.1, orthographic=True))
    gap, place = stage.find(GREEN) - stage.find(BLUE), stage.find(GREEN)
    assert not (stage.look() == GREY).all(axis=2).any()
    stage.wheel(place, 120)
    assert stage.find(GREEN) == pytest.approx(place, abs=1)
    assert stage.find(GREEN) - stage.find(BLUE) == pytest.approx(1.25 * gap, abs=1.5)
    stage.drag(stage.find(BLUE), (100, 60), button="Right")
    assert stage.find(BLUE) == pytest.approx((100, 60), abs=1)
    assert stage.view.row_at(QPointF(100, 60)) == 3
    stage.view.set_overlay(ViewOverlay(np.array([[0, 0.01, 500]]), np.uint8([[*GREY, 255]])))
    assert stage.find(GREY) == pytest.approx((100, 60), abs=1)


def test_lighting_is_as_strong_in_both_projections(stage, hill):
    stage.view.set_lighting(True)
    spreads = []
    for orthographic in (False, True):
        stage.view.set_orthographic(orthographic)
        frame = stage.show(hill, RED)
        spreads.append(frame[frame[..., 1] == 0, 0].std())
    assert spreads[0] > 5
    assert spreads[1] == pytest.approx(spreads[0], rel=0.3)


@pytest.mark.parametrize("copies", [1, 200])
def test_zooming_to_positions_frames_them_from_the_same_direction(stage, hill, copies):
    is_chosen = (hill[:, 0] > 0) & (hill[:, 1] > 0)
    stage.show(hill, np.outer(is_chosen, RED))
    before = stage.view.camera
    stage.view.zoom_to(np.vstack([[np.nan] * 3, *[hill[is_chosen]] * copies]))
    is_red = (stage.look() == RED).all(axis=2)
    assert np.ptp(np.nonzero(is_red)[1]) == pytest.approx(0.7 * 400, abs=10)
    assert stage.view.camera.axes == pytest.approx(before.axes)


def test_two_views_follow_each_other_without_an_echo(stage, new_stage, hill):
    first, second, changes = stage.view, new_stage(), []
    stage.show(hill)
    second.view.set_scene(first.scene)
    first.camera_changed.connect(lambda: second.view.set_camera(first.camera))
    second.view.camera_changed.connect(lambda: changes.append(None))
    for act in (
        lambda: stage.drag((200, 150), (240, 160)),
        lambda: stage.wheel((200, 150), 120),
        lambda: first.look_from("side"),
        lambda: first.set_orthographic(True),
        lambda: first.zoom_to(hill[:500]),
        first.fit,
    ):
        before = first.camera
        act()
        assert second.view.camera == first.camera != before
    assert (second.look() == stage.look()).all()
    assert not changes


def test_a_depth_image_opens_as_its_camera_saw_it(stage, depth_image):
    x, y, _ = depth_image.T
    stage.show(depth_image, np.select([y[:, None] > 0, x[:, None] > 0], [BLUE, GREEN], RED))
    assert stage.find(RED)[0] < stage.find(GREEN)[0] - 50
    assert stage.find(RED)[1] < stage.find(BLUE)[1] - 50
    assert stage.view.camera.axes[2] @ (0, 0, -1) > 0.9
    stage.show(CORNER)
    assert stage.view.camera.up_axis == "+z"
