import numpy as np
import pytest

from workbench.core.wording import round_length
from workbench.gui.view import Camera, Legend, ViewOverlay

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)
INKS = {"#14171c": (0xDF, 0xE3, 0xEA), "#f4f5f7": (0x23, 0x28, 0x31)}


@pytest.fixture
def bare(stage):
    """Its only point is out of sight, and a unit is two pixels long."""
    stage.show([[9e3, 0, 0]])
    stage.view.set_camera(Camera(distance=stage.view.camera.focal_length / 2))
    return stage


def extent(stage):
    lines, columns = np.nonzero(stage.covered())
    return columns.min(), lines.min(), columns.max() + 1, lines.max() + 1


@pytest.mark.parametrize(("most", "length"), [(1, 1), (1.9, 1), (0.049, 0.02), (999.9, 500)])
def test_round_lengths(most, length):
    assert round_length(most) == pytest.approx(length)


@pytest.mark.parametrize("background", INKS)
def test_the_scale_bar_is_as_long_as_a_round_length(bare, background):
    bare.view.set_background(background)
    bare.view.set_decorations(True, "m")
    is_ink = (bare.look()[250:, 200:] == INKS[background]).all(axis=2)
    assert is_ink.sum(axis=1).max() == 2 * 50


def test_the_axes_turn_with_the_camera(bare):
    x_color, y_color = (0xE0, 0x52, 0x4D), (0x3D, 0x9E, 0x55)
    bare.view.set_decorations(True)
    assert np.sign(bare.find(x_color) - bare.find(y_color)).tolist() == [1, 1]
    bare.view.set_camera(bare.view.camera.orbited(180, 0))
    assert np.sign(bare.find(x_color) - bare.find(y_color)).tolist() == [-1, -1]
    bare.view.set_decorations(False)
    assert not bare.covered().any()


def test_swatches_run_downwards_and_a_bar_upwards(bare):
    colors = np.uint8([RED, GREEN, BLUE])
    bare.view.set_legend(Legend("Class", colors, ["a", "b", "c"], continuous=False))
    assert bare.find(RED)[1] < bare.find(GREEN)[1] < bare.find(BLUE)[1]
    assert extent(bare)[1:3] == pytest.approx((10, 390), abs=1)
    bare.view.set_legend(Legend("Height", colors.repeat(3, 0), ["0", "9"], continuous=True))
    assert bare.find(RED)[1] > bare.find(GREEN)[1] > bare.find(BLUE)[1]


def test_long_texts_and_lists_are_cut_to_fit(bare):
    bare.view.set_legend(Legend("t" * 500, np.uint8([RED] * 99), ["w\n" * 99] * 99, False))
    bare.view.set_caption("caption " * 99)
    assert extent(bare)[:3] == pytest.approx((10, 10, 390), abs=1)
    assert extent(bare)[3] < 280
    assert not bare.covered()[20, 10:390].all()


def test_a_caption_takes_a_second_line_rather_than_lose_words(bare):
    bare.view.set_caption("word")
    one_line = extent(bare)[3]
    bare.view.set_caption("word " * 16)
    assert extent(bare)[3] == pytest.approx(one_line + 17, abs=1)


def test_markup_stays_text(bare):
    bare.view.set_caption("x")
    plain = extent(bare)[2]
    bare.view.set_caption("<b>x</b>")
    assert extent(bare)[2] > plain + 30


def test_a_note_stands_above_its_place_and_yields_to_an_earlier_one(bare):
    bare.view.set_overlay(ViewOverlay(notes=[((25, 0, 0), "3.2 m"), ((0, 0, 9e3), "behind")]))
    alone, (left, _, right, bottom) = bare.look(), extent(bare)
    assert ((left + right) / 2, bottom) == pytest.approx((250, 138), abs=1.5)
    bare.view.set_overlay(ViewOverlay(notes=[((25, 0, 0), "3.2 m"), ((28, 2, 0), "other")]))
    assert (bare.look() == alone).all()


def test_a_white_line_turns_dark_on_a_light_background(bare):
    bare.view.set_background("#f4f5f7")
    line = np.array([[[-50.0, 0, 0], [50, 0, 0]]])
    bare.view.set_overlay(ViewOverlay(segments=line, segment_colors=np.uint8([[255] * 4])))
    assert bare.look()[149:151, 110:290].max() < 60


def test_a_snapshot_is_what_the_screen_shows(stage, hill, qtbot):
    stage.show(hill, RED)
    stage.view.set_decorations(True, "m")
    stage.view.set_overlay(ViewOverlay(hill[:1], np.uint8([[*GREEN, 255]])))
    snapshot = stage.view.snapshot()
    with qtbot.waitSignal(stage.view.frame_shown):
        stage.view.update()
    screen = stage.view.screen().grabWindow(stage.view.winId()).toImage()
    assert snapshot.dtype == np.uint8
    assert (snapshot == np.array(screen.bits()).reshape(300, 400, 4)[..., 2::-1]).all()
