import numpy as np
import pytest

from workbench.core.cloud import PointCloud
from workbench.gui.view import Scene
from workbench.rendering.scene import SPACING_LEVELS


def scene_of(positions):
    return Scene.of(PointCloud(positions))


def ground(count, side=100.0):
    return np.random.default_rng(0).uniform(size=(count, 3)) * (side, side, 1e-3)


def test_each_finite_row_is_drawn_once_and_keeps_millimetres_at_a_utm_offset():
    positions = ground(70_000) + np.array([500_000, 5_400_000, 300])
    positions[5, 0], positions[9, 2], positions[11] = np.nan, np.inf, 1e300
    scene = scene_of(positions)
    vertices = scene.vertices(0, 70_000)
    rows = vertices["row_and_level"] // SPACING_LEVELS
    assert sorted(rows) == sorted(set(range(70_000)) - {5, 9})
    restored = vertices["position"].astype(float) * scene.radius + scene.origin
    assert np.abs(restored - positions[rows])[rows != 11].max() < 1e-4


@pytest.mark.parametrize("count", [50_000, 800_003])
def test_a_prefix_is_a_fair_sample_of_a_sorted_cloud(count):
    order = scene_of(np.sort(ground(count), axis=0)).order
    assert (np.sort(order) == np.arange(count)).all()
    assert order[:2000].mean() == pytest.approx(count / 2, rel=0.05)
    assert np.bincount(order[:2000] % 4) == pytest.approx([500] * 4, rel=0.2)


@pytest.mark.parametrize("count", [2_500, 250_000])
def test_spacing_is_that_of_the_whole_cloud(count):
    assert scene_of(ground(count)).spacing == pytest.approx(100 / count**0.5, rel=0.2)


def test_points_are_smaller_where_they_are_denser():
    scene = scene_of(np.vstack([ground(30_000), ground(30_000, side=25)]))
    is_dense = scene.order >= 30_000
    spacings = (1.15 / 0.2) ** (
        scene.vertices(0, 60_000)["row_and_level"] % SPACING_LEVELS / (SPACING_LEVELS - 1)
    )
    ratio = np.median(spacings[~is_dense]) / np.median(spacings[is_dense])
    assert ratio == pytest.approx(4, rel=0.25)


def test_one_raised_point_makes_a_cloud_solid_whatever_its_broken_rows_hold():
    positions = ground(30_000) * (1, 1, 0)
    positions[:3, 0] = np.nan
    assert scene_of(positions).is_flat
    positions[7, 2] = 1
    assert not scene_of(positions).is_flat


def test_a_sweep_and_a_tile_open_whole():
    random = np.random.default_rng(0)
    ranges, angles = 3 * (1 + random.pareto(1.3, 40_000)), random.uniform(0, 2 * np.pi, 40_000)
    sweep = np.column_stack([ranges * np.cos(angles), ranges * np.sin(angles), angles / 6])
    mast = ground(40_000)
    mast[:3] = [(90, 90, height) for height in (3, 6, 9)]
    for positions, least in ((sweep, 0.997), (sweep[ranges < 60], 1), (mast, 1)):
        seen = scene_of(positions).opening_camera(800, 600).project(positions) / (800, 600)
        assert least <= (np.abs(seen - 0.5) < 0.5).all(axis=1).mean()


def test_only_a_depth_image_is_taken_to_have_y_down(depth_image):
    assert scene_of(depth_image).up_axis == "-y"
    assert scene_of(np.vstack([1000 * depth_image, np.zeros((500, 3))])).up_axis == "-y"
    hillside = ground(9_000) - (50, 50, -120)
    hillside[:, 2] += 0.4 * hillside[:, 1]
    blob = np.random.default_rng(0).normal((0, 0, 8), size=(9_000, 3))
    for positions in (hillside, blob, ground(9_000), depth_image - (0, 0, 1)):
        assert scene_of(positions).up_axis == "+z"
