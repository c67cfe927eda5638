import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QPolygonF

from workbench.core.setup.model import UP_AXES
from workbench.core.work import Work
from workbench.gui.view import Camera, Region

RED = (255, 0, 0)
UTM = (5e5, 5.4e6, 300.0)
pixels = st.tuples(st.floats(-50, 450), st.floats(-50, 350))


@settings(max_examples=30)
@given(
    st.lists(pixels, min_size=1, max_size=12),
    st.booleans(),
    st.sampled_from([*UP_AXES, "0.3,-0.5,0.8"]),
)
def test_a_region_holds_what_qt_finds_inside_its_outline(outline, orthographic, up_axis):
    camera = Camera(UTM, 10, 20, 30, 400, 300, orthographic, up_axis)
    positions = np.random.default_rng(0).normal(UTM, 5, (600, 3))
    positions[0, 0], positions[1, 2] = np.nan, np.inf
    polygon = QPolygonF([QPointF(*pixel) for pixel in outline])
    expected = [
        not np.isnan(x) and polygon.containsPoint(QPointF(x, y), Qt.FillRule.WindingFill)
        for x, y in camera.project(positions[2:])
    ]
    inside = Region(camera, tuple(outline)).contains(positions, Work())
    assert inside.tolist() == [False, False, *expected]


@pytest.mark.parametrize("orthographic", [False, True])
@pytest.mark.parametrize(
    ("tool", "path"),
    [("box", [(300, 220), (0, 0), (100, 80)]), ("lasso", [(100, 80), (300, 80), (200, 280)])],
)
def test_a_drag_selects_the_points_under_its_outline(stage, hill, qtbot, tool, path, orthographic):
    stage.view.set_orthographic(orthographic)
    stage.show(hill)
    stage.view.set_tool(tool)
    camera = stage.view.camera
    with qtbot.waitSignal(stage.view.region_selected) as heard:
        stage.drag(*path, key="Shift")
    region, modifiers = heard.args
    stage.paint(np.outer(region.contains(hill, Work()), RED))
    lines, columns = np.nonzero((stage.look() == RED).all(axis=2))
    assert modifiers == Qt.KeyboardModifier.ShiftModifier
    assert stage.view.camera == camera
    assert 94 < columns.min() < 125
    assert 275 < columns.max() < 306
    assert 74 < lines.min() < 95
    assert (stage.look()[215, 120] == RED).all() == (tool == "box")


def test_the_outline_shows_during_the_drag_and_draws_no_point_again(stage, hill):
    before = stage.show(hill, RED)
    rows, left, none = stage.view.visible_rows(), Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
    stage.view.set_tool("box")
    stage.send(QEvent.Type.MouseButtonPress, (100, 80), left, left)
    stage.send(QEvent.Type.MouseMove, (300, 220), none, left)
    lines, columns = np.nonzero((stage.current_frame() != before).any(axis=2))
    extent = columns.min(), lines.min(), columns.max(), lines.max()
    assert extent == pytest.approx((100, 80, 300, 220), abs=2)
    assert stage.view.visible_rows() is rows
    stage.view.set_tool("orbit")
    assert (stage.current_frame() == before).all()


def test_a_selecting_tool_leaves_clicks_and_the_other_buttons_alone(stage, hill, qtbot):
    stage.show(hill)
    stage.view.set_tool("lasso")
    with qtbot.assertNotEmitted(stage.view.region_selected):
        with qtbot.waitSignal(stage.view.point_clicked) as heard:
            stage.click((200, 150), key="Control")
        with qtbot.waitSignal(stage.view.camera_changed):
            stage.drag((200, 150), (250, 150), button="Right")
    assert heard.args[0] >= 0
    assert stage.view.click_modifiers == Qt.KeyboardModifier.ControlModifier
    assert stage.view.cursor().shape() == Qt.CursorShape.CrossCursor
