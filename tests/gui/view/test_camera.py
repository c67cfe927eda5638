import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.core.setup.model import UP_AXES
from workbench.gui.view import Camera

cameras = st.builds(
    Camera,
    pivot=st.sampled_from([(0.0, 0.0, 0.0), (500_000.0, 5_400_000.0, 300.0)]),
    distance=st.floats(1, 1000),
    azimuth=st.floats(-360, 360),
    elevation=st.floats(-90, 90),
    width=st.integers(200, 2000),
    height=st.integers(200, 2000),
    orthographic=st.booleans(),
    up_axis=st.sampled_from([*UP_AXES, "0.3,-0.5,0.8"]),
)
pixels = st.tuples(st.floats(0, 200), st.floats(0, 200))
depths = st.floats(1, 1000)
quick = settings(max_examples=40, derandomize=True, deadline=None)


@quick
@given(cameras, pixels, pixels, depths)
def test_a_pan_carries_the_grabbed_position_along(camera, start, end, depth):
    grabbed = camera.unproject(start, depth)
    assert camera.panned(start, end, depth).project(grabbed) == pytest.approx(end, abs=1e-3)


@quick
@given(cameras, pixels, depths, depths)
def test_a_zoom_keeps_its_target_under_the_cursor(camera, pixel, depth, new_depth):
    target = camera.unproject(pixel, depth)
    zoomed = camera.zoomed(pixel, depth, new_depth)
    assert zoomed.project(target) == pytest.approx(pixel, abs=1e-3)
    assert zoomed.depth_of(target) == pytest.approx(new_depth)


@quick
@given(cameras, pixels, depths)
def test_the_matrix_agrees_with_the_projection(camera, pixel, depth):
    origin = np.add(camera.pivot, 3)
    x, y, _, w = camera.matrix(origin, 7) @ [*(camera.unproject(pixel, depth) - origin) / 7, 1]
    seen = (1 + x / w) * camera.width / 2, (1 - y / w) * camera.height / 2
    assert seen == pytest.approx(pixel, abs=1e-3)


@quick
@given(cameras, st.integers(0, 1000))
def test_a_fit_shows_everything_and_wastes_no_room(camera, seed):
    positions = np.random.default_rng(seed).uniform(size=(50, 3)) * (9, 4, 2) + camera.pivot
    seen = camera.fitted(positions, (0.9, 0.9), 0.01).project(positions) / (
        camera.width,
        camera.height,
    )
    assert np.abs(seen - 0.5).max() <= 0.45 + 1e-6
    assert np.ptp(seen, axis=0).max() == pytest.approx(0.9)


@quick
@given(cameras)
def test_a_camera_survives_json(camera):
    camera = camera.zoomed((3, 4), 5, 6)
    assert Camera.from_dict(json.loads(json.dumps(camera.to_dict()))) == camera


@pytest.mark.parametrize(
    "fault",
    [
        {"pivot": [1, 2]},
        {"pivot": [1, 2, np.nan]},
        {"distance": 0},
        {"azimuth": "north"},
        {"elevation": 91},
        {"orthographic": "no"},
        {"up_axis": "w"},
    ],
)
def test_nonsense_is_no_camera(fault):
    with pytest.raises(ValueError, match=next(iter(fault)).replace("_", ".")):
        Camera.from_dict(Camera().to_dict() | fault)


@pytest.mark.parametrize("values", [{}, None, [1]])
def test_neither_is_anything_else(values):
    with pytest.raises(ValueError, match="camera"):
        Camera.from_dict(values)
