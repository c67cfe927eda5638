import numpy as np
import pytest
from OpenGL import GL
from PySide6.QtCore import QPointF
from PySide6.QtWidgets import QWidget

from workbench.core.cloud import PointCloud
from workbench.gui.view import Camera, CloudView, Scene, opengl_problem, points

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)


def rainbow(count):
    return np.random.default_rng(0).integers(60, 256, (count, 3))


def changed_share(first, second):
    return (np.abs(first - second).max(axis=2) > 8).mean()


def test_opengl_is_there(qapp):
    assert opengl_problem() is None


def test_an_empty_view_shows_its_background(stage, hill):
    stage.show(hill)
    stage.view.set_scene(None)
    assert not stage.covered().any()
    stage.view.set_background("#ffffff")
    assert (stage.look() == 255).all()


@pytest.mark.parametrize(("elevation", "seen"), [(90, RED), (-90, BLUE)])
def test_the_nearer_sheet_hides_the_further(stage, elevation, seen):
    sheet = np.mgrid[-1:1:100j, -1:1:100j, 0:1].reshape(3, -1).T
    stage.show(
        np.vstack([sheet + np.array([0, 0, 1e-3]), sheet]), np.repeat([RED, BLUE], 10_000, 0)
    )
    stage.view.set_point_size(2)
    stage.view.set_camera(Camera(distance=4, elevation=elevation))
    assert (stage.look()[100:200, 150:250] == seen).all()


def test_lighting_shades_without_changing_the_hue(stage, hill):
    solid = (stage.show(hill, (240, 120, 0)) == (240, 120, 0)).all(axis=2)
    stage.view.set_lighting(True)
    red, green, blue = stage.look()[solid].T
    assert np.ptp(red) > 50
    assert red.mean() > 170
    assert np.abs(red - 2 * green).max() <= 2
    assert not blue.any()


def test_points_are_grey_until_coloured_and_again_in_the_next_scene(stage, hill):
    grey = stage.show(hill)
    assert np.ptp(grey[150, 200]) < 20 < grey[150, 200].min() - 100
    stage.paint(RED)
    assert tuple(stage.look()[150, 200]) == RED
    stage.view.set_scene(stage.view.scene)
    assert (stage.look() == grey).all()


def test_new_colours_show_in_full_in_the_very_next_frame(stage):
    positions = np.random.default_rng(0).normal(size=(200_000, 3))
    before = stage.show(positions, RED)
    stage.paint(GREEN)
    after = stage.current_frame()
    assert stage.view.is_settled
    assert ((before == RED).all(axis=2) == (after == GREEN).all(axis=2)).all()


def test_colours_of_the_wrong_length_are_refused(stage, hill):
    stage.show(hill)
    with pytest.raises(ValueError, match="3721, 4"):
        stage.view.set_colors(np.zeros((5, 4), np.uint8))


@pytest.mark.parametrize(("scale", "offset"), [(1, (5e5, 5.4e6, 300)), (1e-20, 0), (1e50, 0)])
def test_offset_and_unit_do_not_change_the_picture(stage, hill, scale, offset):
    plain = stage.show(hill, rainbow(len(hill)))
    assert changed_share(plain, stage.show(hill * scale + offset, rainbow(len(hill)))) < 0.002


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e7])
def test_a_broken_or_stray_row_changes_neither_the_view_nor_the_colours(stage, hill, value):
    colors = rainbow(len(hill) + 1)
    plain = stage.show(hill, colors[1:])
    assert changed_share(plain, stage.show(np.vstack([[value, 0, 0], hill]), colors)) < 0.02


@pytest.mark.parametrize("count", [1, 500])
def test_a_single_place_shows_as_a_round_dot_in_the_middle(stage, count):
    stage.show(np.tile([5e5, 5.4e6, 300], (count, 1)), RED)
    assert stage.find(RED) == pytest.approx((200, 150), abs=1)
    small = stage.covered().sum()
    stage.view.set_point_size(4)
    covered = stage.covered()
    assert covered.sum() > 9 * small
    assert covered.sum() / covered.any(axis=0).sum() ** 2 == pytest.approx(np.pi / 4, abs=0.08)


@pytest.mark.parametrize("count", [0, 3])
def test_a_cloud_with_nothing_finite_shows_nothing(stage, count):
    stage.show(np.full((count, 3), np.nan), RED)
    assert not stage.covered().any()
    assert stage.view.row_at(QPointF(200, 150)) is None


def test_flat_data_opens_face_on_and_unshaded(stage):
    stage.view.set_lighting(True)
    stage.show([[0, 0, 0], [1, 0, 0], [0, 1, 0]], [RED, GREEN, BLUE])
    corner = stage.find(RED)
    assert stage.find(GREEN) - corner == pytest.approx((255, 0), abs=1)
    assert stage.find(BLUE) - corner == pytest.approx((0, -255), abs=1)


def test_the_opening_view_fills_the_widget_and_follows_its_size(stage, hill):
    stage.show(hill)
    for size in ((400, 300), (250, 500)):
        stage.view.resize(*size)
        covered = stage.covered()
        assert covered.shape == size[::-1]
        assert not covered[[0, -1]].any()
        assert not covered[:, [0, -1]].any()
        assert covered.any(axis=0).mean() > 0.85


def test_fit_returns_to_the_opening_view_and_a_kept_camera_does_not(stage, hill):
    opening = stage.show(hill)
    stage.drag((200, 150), (260, 170))
    turned = stage.look()
    assert changed_share(opening, turned) > 0.03
    stage.view.set_scene(Scene.of(PointCloud(hill)), keep_camera=True)
    assert (stage.look() == turned).all()
    stage.view.fit()
    assert (stage.look() == opening).all()


def test_refinement_reaches_every_point(new_stage):
    """Each point has a pixel of its own, and its row as its colour."""
    stage = new_stage(size=(900, 700))
    grid = np.mgrid[-450:450, -350:350, 0:1].reshape(3, -1).T + np.array([0.5, 0.5, 0])
    rows = np.arange(len(grid))
    stage.view.set_point_size(0.01)
    stage.show(grid, np.column_stack([rows >> 16, rows >> 8 & 255, rows & 255]))
    stage.view.set_camera(Camera(distance=stage.view.camera.focal_length))
    assert not stage.view.is_settled
    assert (stage.look() @ [1 << 16, 1 << 8, 1] == rows.reshape(900, 700).T[::-1]).all()


def test_a_signal_follows_the_frames(stage, hill, qtbot):
    with qtbot.waitSignal(
        stage.view.frame_shown, timeout=20_000, check_params_cb=lambda: stage.view.is_settled
    ):
        stage.view.set_scene(Scene.of(PointCloud(hill)))
    assert (stage.current_frame()[150, 200] > 100).all()


def test_picking_finds_the_nearest_point_within_reach(stage):
    stage.show([[np.nan, 0, 0], [0, 0, 0], [1, 0, 1], [0, 1, 0]], [RED, RED, GREEN, BLUE])
    for row, color in enumerate((RED, GREEN, BLUE), start=1):
        x, y = stage.find(color)
        assert [stage.view.row_at(QPointF(x + dx, y)) for dx in (0, 6, 15)] == [row, row, None]
    assert stage.view.row_at(QPointF(-50, 900)) is None


def test_a_second_view_draws_its_own_cloud(stage, new_stage, hill):
    other = new_stage()
    stage.show(hill, RED)
    assert tuple(other.show(hill, BLUE)[150, 200]) == BLUE
    assert tuple(stage.look()[150, 200]) == RED


def test_a_view_keeps_its_colours_in_another_window(stage, hill, qtbot):
    before = stage.show(hill, RED)
    window = QWidget()
    window.resize(500, 400)
    stage.view.setParent(window)
    with qtbot.waitExposed(window):
        window.show()
    after = stage.look()
    stage.view.setParent(None)
    assert (after == before).all()


def test_old_scenes_and_closed_views_leave_no_objects_behind(stage, hill, qtbot):
    def objects():
        stage.view.makeCurrent()
        return sum(bool(GL.glIsTexture(name)) + bool(GL.glIsBuffer(name)) for name in range(3000))

    stage.show(hill, RED)
    before = objects()
    for _ in range(3):
        stage.show(hill, RED)
    view = CloudView()
    view.set_scene(Scene.of(PointCloud(hill)))
    view.show()
    qtbot.waitUntil(lambda: view.is_settled)
    assert objects() > before
    view.deleteLater()
    qtbot.waitUntil(lambda: objects() <= before)


def test_a_failure_in_a_paint_is_not_swallowed(stage, hill, qtbot, monkeypatch):
    stage.show(hill)
    monkeypatch.setattr("workbench.gui.view.points.GBuffer.paint", lambda *_: 1 / 0)
    with qtbot.captureExceptions() as raised:
        stage.view.update()
        qtbot.waitUntil(lambda: bool(raised))
    monkeypatch.undo()
    assert raised[0][0] is ZeroDivisionError


@pytest.mark.parametrize("distance", [2, 4, 8])
def test_a_surface_has_no_gaps_from_near_or_far(stage, distance):
    stage.show(np.mgrid[-1:1:200j, -1:1:200j, 0:1].reshape(3, -1).T, RED)
    stage.view.set_camera(Camera(distance=distance))
    assert (stage.look()[110:190, 160:240] == RED).all()


def test_blocks_that_are_made_again_give_the_same_picture(stage, hill, monkeypatch):
    monkeypatch.setattr(points, "_BLOCK", len(hill) // 9)
    expected = stage.show(hill, colors := rainbow(len(hill)))
    monkeypatch.setattr(points, "_MOST_BLOCKS_IN_SOFTWARE", 2)
    monkeypatch.setattr(points.gl, "is_software", lambda: True)
    assert np.array_equal(stage.show(hill, colors), expected)
    camera = stage.view.camera
    stage.view.set_camera(Camera(distance=4))
    stage.look()
    stage.view.set_camera(camera)
    assert np.array_equal(stage.look(), expected)
