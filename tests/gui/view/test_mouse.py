import numpy as np
import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QKeyEvent

from workbench.gui.view import ViewOverlay

RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)
SOLID = np.array([[0, 0, 0], [3, 0, 1], [1, 2, 0.5]]) + np.array([5e5, 5.4e6, 300])
FLAT = SOLID * (1, 1, 0)


def heard(signal):
    calls = []
    signal.connect(lambda *arguments: calls.append(arguments))
    return calls


def with_marker(stage, positions):
    stage.show(positions, [RED, GREEN, BLUE])
    stage.view.set_overlay(ViewOverlay(positions.mean(0, keepdims=True), np.uint8([[9, 9, 9, 9]])))
    stage.view.set_markers_editable(True)
    return stage.find(WHITE)


@pytest.mark.parametrize(
    ("positions", "how"),
    [
        (SOLID, {"button": "Right"}),
        (SOLID, {"button": "Middle"}),
        (SOLID, {"key": "Shift"}),
        (FLAT, {}),
    ],
)
def test_a_panned_point_follows_the_cursor(stage, positions, how):
    stage.show(positions, [RED, GREEN, BLUE])
    start = stage.find(GREEN)
    stage.drag(start, (100, 100), (180, 160), **how)
    assert stage.find(GREEN) == pytest.approx((180, 160), abs=1)


def test_the_wheel_zooms_to_the_point_under_the_cursor(stage):
    stage.show(SOLID, [RED, GREEN, BLUE])
    place, depth = stage.find(GREEN), stage.view.camera.depth_of(SOLID[1])
    for angle in [120, *[10] * 12]:
        stage.wheel(place, angle)
    assert stage.find(GREEN) == pytest.approx(place, abs=1)
    assert stage.view.camera.depth_of(SOLID[1]) == pytest.approx(depth / 1.25**2)


def test_the_view_orbits_around_a_double_clicked_point(stage):
    stage.show(SOLID, [RED, GREEN, BLUE])
    left = Qt.MouseButton.LeftButton
    stage.send(QEvent.Type.MouseButtonDblClick, stage.find(BLUE), left, left)
    before = stage.view.camera
    stage.drag((10, 10), (110, 30))
    assert stage.find(BLUE) == pytest.approx((200, 150), abs=1)
    assert stage.view.camera.azimuth == pytest.approx(before.azimuth - 35)
    assert stage.view.camera.elevation == pytest.approx(before.elevation + 7)


def test_a_click_names_its_point_and_a_drag_is_no_click(stage):
    stage.show(SOLID, [RED, GREEN, BLUE])
    clicks, place = heard(stage.view.point_clicked), stage.find(BLUE)
    stage.click(place, place + 1)
    stage.click((2, 2))
    stage.drag(place, place + 30, place)
    assert clicks == [(2,), (-1,)]


def test_a_dragged_marker_lands_on_points_and_else_keeps_its_depth(stage):
    marker = with_marker(stage, SOLID)
    camera, moves = stage.view.camera, heard(stage.view.marker_moved)
    stage.drag(marker, (5, 5), stage.find(GREEN))
    (_, in_the_air), (index, on_point) = moves
    assert (index, *on_point) == (0, *SOLID[1])
    assert camera.project(in_the_air) == pytest.approx((5, 5), abs=1e-3)
    assert camera.depth_of(in_the_air) == pytest.approx(camera.depth_of(SOLID.mean(axis=0)))
    assert stage.view.camera == camera


def test_markers_are_added_in_the_plane_of_flat_data_and_removed(stage):
    marker = with_marker(stage, FLAT)
    added, removed = heard(stage.view.marker_added), heard(stage.view.marker_removed)
    stage.click((30, 40), key="Control")
    stage.click((30, 40), button="Right")
    stage.click(marker, button="Right")
    [(position,)] = added
    assert position[2] == 0
    assert stage.view.camera.project(position) == pytest.approx((30, 40), abs=1e-3)
    assert removed == [(0,)]


def test_the_cursor_shows_whether_a_marker_can_be_grabbed(stage):
    marker, none = with_marker(stage, FLAT), Qt.MouseButton.NoButton
    stage.send(QEvent.Type.MouseMove, marker, none, none)
    assert stage.view.cursor().shape() == Qt.CursorShape.OpenHandCursor
    stage.view.set_markers_editable(False)
    moves = heard(stage.view.marker_moved)
    stage.drag(marker, marker + 20)
    assert stage.view.cursor().shape() == Qt.CursorShape.ArrowCursor
    assert not moves


@pytest.mark.parametrize("key", [Qt.Key.Key_Space, Qt.Key.Key_Left])
def test_keys_and_drops_are_left_to_the_window(stage, qapp, key):
    event = QKeyEvent(QEvent.Type.KeyPress, key, Qt.KeyboardModifier.NoModifier)
    qapp.sendEvent(stage.view, event)
    assert not event.isAccepted()
    assert not stage.view.acceptDrops()
