import numpy as np
import pytest

from tests.sweeps import cast, turn
from workbench.core.work import Work
from workbench.spatial.points import Points
from workbench.spatial.sweep_image import COLUMN_ANGLE, roughness, sweep_image

WALLS = [(x, 0, 0, 0.2, 20, -2, 9) for x in (-12, 15)]


def walls(spacing, step=0.3):
    tilt, azimuth = np.radians(np.mgrid[-8:12:spacing, 0:360:step]).reshape(2, -1)
    rays = np.column_stack([np.cos(azimuth), np.sin(azimuth), np.tan(tilt)])
    xyz, truth = cast(rays, WALLS, -1.8, 60, 0.01)
    return np.random.default_rng(0).permutation(xyz[truth >= 0])


def image_of(xyz, sensor=(0, 0, 0)):
    return sweep_image(Points(xyz), np.array(sensor, float), Work())


def test_holds_every_point_once_in_the_column_of_its_azimuth():
    offsets = np.random.default_rng(0).normal(size=(3000, 3))
    image = image_of(offsets + np.array([5, 6, 7]), (5, 6, 7))
    x, y, z = offsets[image.rows].T
    assert sorted(image.rows) == [*range(3000)]
    assert np.allclose(image.azimuths, np.arctan2(y, x) % (2 * np.pi), atol=np.radians(0.04))
    assert np.allclose([image.ranges, image.slopes], [np.hypot(x, y), z / np.hypot(x, y)])
    columns = np.repeat(np.arange(len(image.first) - 1), np.diff(image.first))
    assert np.array_equal(columns, image.azimuths // COLUMN_ANGLE)


@pytest.mark.parametrize("tilt", [0, 3])
@pytest.mark.parametrize("spacing", [0.35, 0.7, 1.33, 2])
def test_measures_the_angle_between_the_beams(spacing, tilt):
    image = image_of(walls(spacing) @ turn("x", tilt))
    assert np.degrees(image.spacing) == pytest.approx(spacing, rel=0.1)


@pytest.mark.parametrize("step", [0.1, 0.35, 0.9])
def test_returns_that_scatter_in_depth_are_rough(step):
    xyz = walls(1, step)
    xyz[xyz[:, 0] < 0] *= np.random.default_rng(1).uniform(1, 1.05, ((xyz[:, 0] < 0).sum(), 1))
    image = image_of(xyz)
    places, errors = roughness(image, 20.0, Work())
    is_wall = xyz[image.rows[places], 0] > 0
    assert np.mean(errors[is_wall] < 0.04) > 0.95
    assert np.mean(errors[~is_wall] < 0.04) < 0.35
