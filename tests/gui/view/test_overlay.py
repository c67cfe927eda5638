import numpy as np
import pytest

from workbench.gui.view import Camera, ViewOverlay

RED, YELLOW = (255, 0, 0), (255, 255, 0)
UTM = np.array([5e5, 5.4e6, 300])


@pytest.fixture
def sheet(stage):
    """A red sheet fills the view, seen from above at one pixel to the metre."""
    stage.show(np.mgrid[-210:210:2, -160:160:2, 0:1].reshape(3, -1).T + UTM, RED)
    stage.view.set_point_size(2)
    stage.view.set_camera(Camera(tuple(UTM), stage.view.camera.focal_length))
    assert (stage.look() == RED).all()
    return stage


def lines(segments, alpha=255, **options):
    colors = np.tile(np.uint8([*YELLOW, alpha]), (len(segments), 1))
    return ViewOverlay(segments=np.add(segments, UTM), segment_colors=colors, **options)


def test_a_marker_under_points_of_its_own_colour_stands_out(sheet):
    sheet.view.set_overlay(ViewOverlay(np.add([[50, 20, -1]], UTM), np.uint8([[*RED, 255]])))
    assert sheet.find((255, 255, 255)) == pytest.approx((250, 130), abs=0.6)
    across = sheet.look()[130, 250:262]
    assert tuple(across[0]) == RED
    assert across.max(axis=1).min() < 60
    sheet.view.set_overlay(None)
    assert (sheet.look() == RED).all()


@pytest.mark.parametrize("hidden", [0, 3000])
def test_a_line_is_two_pixels_wide_in_a_dark_casing(sheet, hidden):
    out_of_view = [[[900, 0, 0], [901, 0, 0]]] * hidden
    sheet.view.set_overlay(lines([[[-50, 0, 0], [50, 0, 0]], *out_of_view]))
    frame = sheet.look()
    assert (frame[149:151, 151:249] == YELLOW).all()
    assert frame[[148, 151], 151:249].max() < 100
    assert (frame[[147, 152]] == RED).all()


def test_a_hairline_has_no_casing_and_honours_alpha(sheet):
    sheet.view.set_overlay(lines([[[-50, 0.5, 0], [50, 0.5, 0]]], alpha=128, line_width=1))
    assert sheet.look()[148:151, 200] == pytest.approx(np.array([RED, (255, 128, 0), RED]), abs=2)


def test_a_slanted_line_is_smooth(sheet):
    sheet.view.set_overlay(lines([[[-50, 0, 0], [50, 13, 0]]], line_width=1))
    assert len(np.unique(sheet.look()[..., 1])) > 20


def test_a_line_that_passes_the_eye_is_cut_there(sheet):
    sheet.view.set_overlay(lines([[[20, 0, 0], [20, 0, 5000]]]))
    assert np.flatnonzero(sheet.look()[150, :, 1] > 200).tolist() == list(range(220, 400))


def test_every_edge_of_a_large_graph_is_drawn(sheet):
    starts = np.mgrid[-200:200:2, -149.5:150, 0:1].reshape(3, -1).T
    sheet.view.set_overlay(lines(np.stack([starts, np.add(starts, (2, 0, 0))], 1), line_width=1))
    assert np.abs(sheet.look() - YELLOW).max() <= 3
