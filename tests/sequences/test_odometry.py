from functools import cache

import numpy as np
import pytest

import workbench as wb
from tests.drives import CAR, Mover, drive
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.sequences.tracking.free_space import are_free, free_space
from workbench.sequences.tracking.odometry import Odometry
from workbench.sequences.tracking.voxel_map import TALLNESS, nearest_ids, voxel_map


@cache
def sample_frame(index):
    sequence = wb.read_sequence(SAMPLE_CLOUDS / "drive")
    result = wb.run(sequence[index], "driving")
    return voxel_map(result.cloud.xyz, result.labels, 0.6), sequence.pose(index)


@pytest.mark.parametrize(
    ("indices", "times"),
    [
        ([0, 1, 2, 3], [0, 0.1, 0.2, 0.3]),
        ([30, 20, 10, 0], [0, 0.2, 0.4, 0.6]),  # Backwards at 27 m/s from the start.
        ([0, 1, 2, 20], [0, 0.1, 0.2, 1.7]),  # It gains speed while frames are dropped.
    ],
)
def test_the_poses_of_the_simulated_drive_are_found(indices, times):
    odometry, start = Odometry(40), np.linalg.inv(sample_frame(indices[0])[1])
    for index, time in zip(indices, times, strict=True):
        voxels, pose = sample_frame(index)
        errors = abs(odometry.follow(voxels, time, None) - start @ pose)
        assert errors[:3, 3].max() < 0.03
        assert errors[:3, :3].max() < np.radians(0.15)


def test_a_lone_object_moves_and_not_the_sensor():
    clouds, _ = drive(8, (Mover(9, -2, CAR, (0, 5), 90),), speed=0, turning=0)
    speeds = [result.table["speed"][0] for result in wb.track(clouds, "driving")]
    assert speeds == pytest.approx([5] * 8, abs=0.5)


def test_voxels_and_their_search_agree_with_brute_force():
    random = np.random.default_rng(0)
    points, ids = random.normal(size=(3000, 3)), random.integers(-1, 3, 3000).astype(np.int32)
    voxels, scale = voxel_map(points, ids, 0.5), [1, 1, TALLNESS]
    keys = np.column_stack([np.floor(points / 0.5 / scale), ids])
    _, first, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    for voxel, group in enumerate(first.argsort()[:50]):
        own = points[groups == group]
        assert voxels.means[voxel] == pytest.approx(own.mean(axis=0))
        covariance = np.cov(own.T, bias=True)[np.triu_indices(3)]
        assert voxels.covariances[voxel] == pytest.approx(covariance, abs=1e-9)
    assert len(voxels.ids) == len(first)

    places = random.normal(size=(300, 3)) * 1.5
    distances = np.linalg.norm((places[:, None] - voxels.means) / scale, axis=2)
    nearest = voxels.ids[distances.argmin(axis=1)]
    expected = np.where(distances.min(axis=1) < 0.25, nearest, wb.LEFT_OUT)
    np.testing.assert_equal(nearest_ids(voxels, places, 0.25), expected)


def test_free_space_ends_at_objects_and_at_the_field_of_view():
    (cloud,), _ = drive(1, (Mover(10, 0, CAR),))
    space = free_space(cloud.xyz, wb.run(cloud, "driving").labels)
    places = [[5, 0, -0.6], [20, 9, -1], [7.8, 0, -1], [14, 0, -1], [1, 0, -1.5], [5, 0, 5]]
    assert are_free(space, np.array(places), 0.3).tolist() == [True] * 2 + [False] * 4
