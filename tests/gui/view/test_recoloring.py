"""Hiding points, and colouring only those that show."""

import numpy as np
import pytest
from PySide6.QtCore import QPointF

from workbench.gui.view import Camera

RED, BLUE = (255, 0, 0), (0, 0, 255)


@pytest.fixture(autouse=True, params=["by row", "by pixel"])
def _either_way_of_coloring(request, monkeypatch):
    if request.param == "by pixel":
        monkeypatch.setattr("workbench.gui.view.points._MOST_UPLOADED", 0)


def random_colors(count):
    return np.random.default_rng(0).integers(60, 256, (count, 4), np.uint8)


@pytest.fixture
def sheets(stage):
    """A red sheet, in the even rows, covers a blue one."""
    positions = np.mgrid[-1:1:71j, -1:1:71j, 0:-0.1:2j].reshape(3, -1).T
    stage.show(positions, np.resize([RED, BLUE], positions.shape))
    stage.view.set_point_size(2)
    stage.view.set_camera(Camera(distance=4))
    stage.look()
    return positions


def test_hidden_points_give_way_to_those_behind_them(stage, sheets):
    before = stage.look()
    stage.view.set_hidden((sheets[:, 2] == 0) & (sheets[:, 0] > 0))
    assert (stage.look()[100:200, 120:190] == RED).all()
    assert (stage.look()[100:200, 210:280] == BLUE).all()
    assert [stage.view.row_at(QPointF(x, 150)) % 2 for x in (150, 250)] == [0, 1]
    stage.view.set_hidden(np.ones(len(sheets), bool))
    assert not stage.covered().any()
    assert len(stage.view.visible_rows()) == 0
    stage.view.set_hidden(None)
    assert (stage.look() == before).all()


def test_points_show_before_they_have_colours(stage, hill):
    assert stage.show(hill)[150, 200].min() > 150


def test_a_mask_of_the_wrong_length_is_refused(stage, sheets):
    with pytest.raises(ValueError, match="10082"):
        stage.view.set_hidden(np.ones(5, bool))


def test_a_preview_looks_exactly_like_the_full_colours_until_those_come(stage, sheets):
    before, colors, rows = stage.look(), random_colors(len(sheets)), stage.view.visible_rows()
    assert len(np.unique(rows)) == len(rows) < 0.55 * len(sheets)
    assert stage.view.preview_colors(rows, colors[rows])
    preview = stage.current_frame()
    stage.paint(np.resize([RED, BLUE], sheets.shape))
    assert (stage.current_frame() == before).all()
    stage.view.set_colors(colors)
    assert (stage.current_frame() == preview).all()
    assert stage.view.visible_rows() is rows


def test_a_preview_outranks_colours_that_were_set_just_before_it(stage, sheets):
    rows = stage.view.visible_rows()
    stage.paint(RED)
    stage.view.preview_colors(rows, np.tile(np.uint8([*BLUE, 0]), (len(rows), 1)))
    assert tuple(stage.current_frame()[150, 200]) == BLUE


def test_a_preview_of_an_earlier_picture_is_ignored(stage, sheets):
    rows = stage.view.visible_rows()
    stage.wheel((200, 150), 120)
    before = stage.look()
    assert not stage.view.preview_colors(rows, random_colors(len(rows)))
    assert (stage.look() == before).all()
    rows = stage.view.visible_rows()
    stage.view.set_scene(stage.view.scene)
    assert not stage.view.preview_colors(rows, random_colors(len(rows)))
