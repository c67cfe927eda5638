from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPointF

from workbench.core.setup.model import level_axes, parse_up, up_text
from workbench.core.work import Work
from workbench.gui.view import Clip, Region, ViewOverlay

RED = (255, 0, 0)
UTM = np.array([5e5, 5.4e6, 300.0])
LATTICE = np.mgrid[0:5, 0:4, 0:3].reshape(3, -1).T * 0.1


def open_box(stage, turn=0.0):
    scene = stage.view.scene
    return Clip.around(scene.outline, scene.origin, scene.up, turn)


@pytest.mark.parametrize("up", ["+z", "-y", "0.3,-0.5,0.8"])
def test_only_what_is_in_the_box_is_drawn_picked_and_lassoed(stage, up):
    """The faces go exactly through points, which float32 must not lose."""
    axes = level_axes(parse_up(up_text(parse_up(up))))
    positions, start = LATTICE @ axes + UTM, axes @ UTM
    stage.show(positions, RED, up=up)
    clip = open_box(stage).with_face(0, 0, start[0] + 0.1).with_slab(2, start[2] + 0.15, 0.1)
    expected = (LATTICE[:, 0] > 0.05) & (LATTICE[:, 2] > 0.05)
    stage.view.set_clip(clip)
    stage.look()
    assert stage.view.visible_rows().tolist() == np.flatnonzero(expected).tolist()
    picked = {stage.view.row_at(QPointF(*each)) for each in stage.view.camera.project(positions)}
    assert picked - {None} == set(np.flatnonzero(expected))
    everything = Region(stage.view.camera, ((0, 0), (400, 0), (400, 300), (0, 300)), clip)
    assert np.array_equal(everything.contains(positions, Work()), expected)


def test_a_turned_slice_follows_a_diagonal_wall(stage):
    stage.show(LATTICE + UTM, RED)
    clip = open_box(stage, 45)
    stage.view.set_clip(clip.with_slab(1, clip.coordinates(UTM)[1], 0.02))
    stage.look()
    on_diagonal = np.flatnonzero(LATTICE[:, 0] == LATTICE[:, 1])
    assert stage.view.visible_rows().tolist() == on_diagonal.tolist()


def test_the_steps_of_a_slice_show_every_point_once_and_stop_at_the_ends():
    positions = np.random.default_rng(0).normal(UTM, 3, (500, 3))
    clip = Clip.around(positions[:100], UTM, (0, 0, 1)).with_slab(1, UTM[1], 0.7)
    for _ in range(50):
        clip = clip.stepped(1, -1)
    seen = clip.contains(positions).astype(int)
    while (following := clip.stepped(1, 1)) != clip:
        clip = following
        seen += clip.contains(positions)
    assert (seen == 1).all()


@pytest.mark.parametrize("orthographic", [False, True])
@pytest.mark.parametrize("key", ["No", "Shift"])
def test_a_handle_follows_the_mouse_and_the_camera_stays(stage, hill, orthographic, key):
    stage.view.set_orthographic(orthographic)
    stage.show(hill + UTM)
    stage.view.clip_dragged.connect(stage.view.set_clip)
    stage.view.set_clip(clip := open_box(stage))
    camera = stage.view.camera
    handle = next(each for each in clip.handles(camera) if (each.axis, each.side) == (0, 1))
    x, y = camera.project(handle.position).astype(int)
    assert (stage.look()[y - 8 : y + 8, x - 8 : x + 8] == (0xE0, 0x52, 0x4D)).all(axis=2).any()
    stage.drag(*camera.project(handle.position - np.outer([0, 9, 4], [1, 0, 0])), key=key)
    low, high = np.array(stage.view.clip.spans[0]) - UTM[0]
    assert (low, high) == pytest.approx((-10 if key == "Shift" else -6, 2), abs=1e-6)
    assert stage.view.clip.spans[1:] == clip.spans[1:]
    assert stage.view.camera == camera


def test_lines_are_cut_at_the_box_and_markers_outside_it_are_not_drawn(stage, hill):
    stage.show(hill)
    stage.view.set_orthographic(True)
    stage.view.look_from("top")
    stage.view.set_tool("lasso")  # It has no handles, which would cover the line.
    red, ends = np.uint8([[*RED, 255]]), np.array([[-5.0, 1, 1], [5, 1, 1]])
    stage.view.set_overlay(ViewOverlay(ends[:1], red, ends[None], red, 3, [(ends[0], "note")]))
    stage.view.set_clip(replace(open_box(stage), slice_axis=0).with_slab(0, 1, 4))
    frame = stage.look()
    left, right = stage.view.camera.project(np.array([[-1, 1, 1], [3, 1, 1]]))[:, 0]
    columns = np.nonzero((frame == RED).all(axis=2))[1]
    assert (columns.min(), columns.max()) == pytest.approx((left, right), abs=4)
    assert not stage.covered()[:, : int(left) - 6].any()
