import numpy as np
import pytest

import workbench as wb
from tests.clouds import UTM, awkward_clouds, same_partition


def labels_of(xyz, *stages, distance=1.5, **parameters):
    recipe = wb.Recipe(wb.Euclidean(distance=distance), [wb.SplitAtPeaks(**parameters), *stages])
    return wb.run(xyz, recipe).labels


def cones(*tips):
    """The surface of cones with these x, y and heights, and which is on top at each point."""
    xy = np.random.default_rng(0).uniform(0, 20, (6000, 2))
    levels = np.array([z - np.hypot(*(xy - (x, y)).T) for x, y, z in tips])
    return np.column_stack([xy, levels.max(axis=0)]) + UTM, levels.argmax(axis=0)


@pytest.mark.parametrize("stages", [(), (wb.VoxelThin(size=0.5),)])
def test_crowns_that_touch_are_parted_along_the_dip(stages):
    xyz, truth = cones((5, 5, 20), (15, 6, 19), (9, 15, 21))
    labels = labels_of(xyz, *stages)
    assert labels.max() == 2
    assert sum(np.bincount(labels[truth == cone]).max() for cone in range(3)) > 0.93 * len(xyz)


@pytest.mark.parametrize(("prominence", "count"), [(1.5, 2), (3.5, 1)])
def test_a_peak_needs_a_dip_as_deep_as_the_prominence(prominence, count):
    xyz, _ = cones((5, 10, 20), (15, 10, 16))  # The saddle is at 13, give or take a cell.
    assert labels_of(xyz, prominence=prominence).max() + 1 == count


def test_a_cluster_under_another_stays_apart():
    upper, _ = cones((10, 10, 40))
    xyz = np.vstack([upper, upper - (0, 0, 20)])
    assert same_partition(labels_of(xyz), np.arange(2).repeat(len(upper)))


@pytest.mark.parametrize("name", awkward_clouds())
def test_clusters_are_only_ever_split(name):
    xyz = awkward_clouds()[name]
    before, after = wb.cluster(xyz, wb.Euclidean(distance=1.5)).labels, labels_of(xyz)
    assert len(np.unique([before, after], axis=1).T) == after.max() + 1


def test_noise_alone():
    recipe = wb.Recipe(wb.DBSCAN(eps=0.1), [wb.SplitAtPeaks()])
    assert (wb.run(np.eye(3), recipe).labels == wb.NOISE).all()
