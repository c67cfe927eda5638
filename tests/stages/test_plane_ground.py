import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import workbench as wb
from tests.clouds import UTM, awkward_clouds
from tests.sweeps import cast
from tests.views import TABLE, box, view
from workbench.core.cloud import HEIGHT
from workbench.core.work import Work
from workbench.stages.selection import select_valid

XYZ, TRUTH = view(box((-0.1, 0.1), (0.6, 0.7), (0, 0.1)))
HEIGHTS = XYZ[:, 2] - TABLE


def apply(xyz, threads=2, **values):
    work = Work(threads)
    selection = select_valid(wb.PointCloud(xyz), work)
    return wb.PlaneGround(**values).resolved(selection, work).apply(selection, work)


@pytest.mark.parametrize("seed", range(6))
def test_heights_are_right_whichever_way_the_plane_faces_and_wherever_it_is(seed):
    moved = Rotation.random(random_state=seed).apply(XYZ) + UTM * (seed % 2)
    result = apply(np.vstack([moved, moved[0] + 1e6]), distance=0.004, seed=seed)
    assert result.are_ground
    assert np.allclose(result.derived[HEIGHT][:-1], HEIGHTS, atol=2e-4)
    assert np.array_equal(result.kept, abs(result.derived[HEIGHT]) > 0.004)


def test_the_automatic_distance_takes_the_table_and_leaves_the_box():
    kept = apply(XYZ).kept
    assert not kept[TRUTH == wb.GROUND].any()
    assert kept[HEIGHTS > 0.015].all()


def test_a_floor_beyond_the_table_is_beneath_it_though_it_outnumbers_the_objects():
    floor = np.random.default_rng(0).uniform((-1, 2, -1.2), (1, 3, -1.2), (20_000, 3))
    assert len(floor) > (TRUTH == 0).sum()
    for beneath in (False, True):
        result = apply(np.vstack([floor, XYZ]), distance=0.004, beneath=beneath)
        assert np.allclose(result.derived[HEIGHT][: len(floor)], -0.7, atol=0.002)
        assert (result.kept[: len(floor)] != beneath).all()


@pytest.mark.parametrize(("turn", "offset"), [(0, 0), (180, 0), (0, UTM), (0, [0, 0, -TABLE])])
def test_with_nothing_over_its_middle_the_plane_faces_the_sensor_or_else_up(turn, offset):
    xyz, _ = view(box((-0.3, -0.25), (1.1, 1.15), (0, 0.04)))
    moved = Rotation.from_euler("x", turn, degrees=True).apply(xyz) + offset
    assert np.allclose(apply(moved, distance=0.004).derived[HEIGHT], xyz[:, 2] - TABLE, atol=5e-4)


def test_a_plane_with_a_fifth_of_the_points_is_found():
    xyz = np.random.default_rng(0).random((20_000, 3))
    xyz[:4000, 0] = 0.3
    assert not apply(xyz, distance=0.003).kept[:4000].any()


@pytest.mark.parametrize("seed", range(6))
def test_a_slice_through_the_walls_of_a_street_is_not_its_ground(seed):
    random = np.random.default_rng(seed)
    tilt, azimuth = np.radians(np.mgrid[-22:2:48j, 0:360:0.45]).reshape(2, -1)
    rays = np.column_stack([np.cos(azimuth), np.sin(azimuth), np.tan(tilt)])
    places = random.uniform([-25, 4, 0], [25, 20, 180], (40, 3))
    places[::2, 1] *= -1
    xyz, truth = cast(rays, [(*each, 3, 1.5, -1.75, 2) for each in places], -1.75, 70, 0.01)
    labels = wb.run(xyz, wb.Recipe(wb.Euclidean(distance=0.5), [wb.PlaneGround()])).labels
    assert np.mean(labels[truth == wb.GROUND] == wb.GROUND) > 0.99


def test_any_number_of_threads_gives_the_same_bits():
    assert np.array_equal(apply(XYZ, 1).derived[HEIGHT], apply(XYZ, 5).derived[HEIGHT])


@pytest.mark.parametrize("name", awkward_clouds())
def test_awkward_clouds_get_heights(name):
    result = apply(awkward_clouds()[name])
    assert np.isfinite(result.derived[HEIGHT]).all()
    assert not result.kept.all()


@pytest.mark.parametrize("name", ["one point", "all equal", "flat", "two columns", "a line"])
def test_a_cloud_that_is_all_plane_is_all_ground(name):
    result = wb.run(awkward_clouds()[name], wb.Recipe(stages=[wb.PlaneGround()]))
    assert (result.labels == wb.GROUND).all()
