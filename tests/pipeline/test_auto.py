"""What `auto` makes of scans of no known kind, and what it says."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import workbench as wb
from tests.clouds import UTM, awkward_clouds, blobs
from tests.sweeps import finds, sweep


def boulders(relief=0.0, seed=0):
    """Four balls that stand on a round patch of ground, 12 wide."""
    random = np.random.default_rng(seed)
    plan = random.uniform(-6, 6, (14_000, 2))
    plan = plan[np.hypot(*plan.T) < 6]
    balls = random.normal(size=(4, 1500, 3))
    balls /= np.linalg.norm(balls, axis=2, keepdims=True)
    balls += np.array([[-3, 0, 1], [0, 3, 1], [3, 0, 1], [0, -3, 1]])[:, None]
    xyz = np.vstack([np.c_[plan, random.normal(0, 0.01, len(plan))], *balls])
    xyz[:, 2] += relief * np.sin(xyz[:, 0] / 2) * np.cos(xyz[:, 1] / 3)
    return xyz, np.r_[np.full(len(plan), wb.GROUND), np.arange(4).repeat(1500)]


@pytest.mark.parametrize("scale", [0.01, 1, 700])
@pytest.mark.parametrize("seed", [1, 2])
def test_a_supporting_plane_is_set_aside_in_any_unit_and_orientation(scale, seed):
    xyz, truth = boulders()
    result = wb.run(Rotation.random(rng=seed).apply(scale * xyz), "auto")
    assert str(result.choice).startswith("Set aside the plane")
    assert np.mean(result.labels[truth == wb.GROUND] == wb.GROUND) > 0.98
    assert finds(result.labels, truth, 4)


def test_uneven_ground_is_set_aside_outdoors():
    xyz, truth = boulders(relief=0.5)
    result = wb.run(wb.PointCloud(3 * xyz + UTM).with_setup(unit="m", up="z"), "auto")
    assert np.mean(result.labels[truth == wb.GROUND] == wb.GROUND) > 0.95
    assert finds(result.labels, truth, 4)


@pytest.mark.parametrize("heading", [0, 40])
def test_the_road_of_a_long_street_is_set_aside(heading):
    random, (xyz, truth) = np.random.default_rng(0), boulders()
    road = np.c_[random.uniform([-10, -8], [240, 8], (60_000, 2)), random.normal(0, 0.02, 60_000)]
    street = np.vstack([road, *(xyz[truth >= 0] + [x, 0, 0] for x in range(0, 240, 30))])
    result = wb.run(Rotation.from_euler("z", heading, degrees=True).apply(street), "auto")
    assert np.mean(result.labels[: len(road)] == wb.GROUND) > 0.98
    assert result.cluster_count == 32


def test_the_flat_side_of_an_object_is_no_ground():
    random = np.random.default_rng(0)
    box = random.random((9000, 3))
    box[np.arange(9000), random.integers(3, size=9000)] = random.integers(2, size=9000)
    for xyz in box * [0.3, 0.2, 0.1], blobs(9000)[0], blobs(9000, dimensions=2)[0]:
        assert wb.run(xyz, "auto").ground_count == 0


def test_it_says_what_it_assumed_but_not_what_was_stated():
    cloud = wb.PointCloud(1000 * sweep()[0])
    assert str(wb.run(cloud, "auto").choice) == (
        "Chose the driving preset, as this looks like a LiDAR sweep (assuming mm and +z up)."
    )
    assert "assuming" not in str(wb.run(cloud.with_setup(unit="mm", up="z"), "auto").choice)
    assert wb.run(cloud, "driving").choice is None


def test_the_choice_and_its_alternatives_are_recipes(tmp_path):
    xyz = boulders()[0]
    result = wb.run(xyz, "auto")
    wb.save_recipe(tmp_path / "chosen.toml", result.choice.recipe)
    assert np.array_equal(wb.run(xyz, tmp_path / "chosen.toml").labels, result.labels)
    assert wb.run(xyz, dict(result.choice.alternatives)["Keep the ground"]).ground_count == 0


@pytest.mark.parametrize("name", awkward_clouds())
def test_awkward_clouds_get_a_label_for_each_point(name):
    xyz = awkward_clouds()[name]
    for each in xyz, np.tile(xyz, (10, 1)):
        assert len(wb.run(each, "auto").labels) == len(each)
