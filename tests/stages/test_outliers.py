import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.clouds import awkward_clouds, lattice_clouds, scan, squared_distances
from workbench.core.work import Work
from workbench.stages.selection import select_valid


def kept(stage, xyz, threads=2):
    selection, work = select_valid(wb.PointCloud(xyz), Work()), Work(threads)
    return stage.resolved(selection, work).apply(selection, work).kept


@given(lattice_clouds(), st.sampled_from([0.25, 0.6, 2]), st.integers(1, 12))
def test_radius_equals_brute_force(xyz, radius, count):
    others = (squared_distances(xyz, xyz) <= radius**2).sum(axis=1) - 1
    stage = wb.RadiusOutliers(radius=radius, min_neighbors=count)
    assert np.array_equal(kept(stage, xyz), others >= count)


@pytest.mark.parametrize("name", sorted(set(awkward_clouds()) - {"one point", "stray point"}))
@pytest.mark.parametrize("count", [1, 7, 1000])
def test_statistical_equals_brute_force(name, count):
    xyz = awkward_clouds()[name]
    means = np.sort(np.sqrt(squared_distances(xyz, xyz)))[:, 1 : count + 1].mean(axis=1)
    wanted = means <= (means.mean() + 1.5 * means.std(ddof=1)) * (1 + 1e-9)
    stage = wb.StatisticalOutliers(neighbors=count, deviations=1.5)
    assert np.array_equal(kept(stage, xyz), wanted)


def test_both_equal_open3d():
    import open3d as o3d

    xyz = scan(8000)
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(xyz))
    for stage, (_, theirs) in (
        # Open3D counts a point among its own nearest neighbours.
        (wb.StatisticalOutliers(neighbors=20), cloud.remove_statistical_outlier(21, 2.0)),
        (wb.RadiusOutliers(radius=0.505, min_neighbors=4), cloud.remove_radius_outlier(4, 0.505)),
    ):
        assert 0 < len(theirs) < len(xyz)
        assert np.flatnonzero(kept(stage, xyz)).tolist() == theirs


@pytest.mark.parametrize("stage", [wb.StatisticalOutliers(), wb.RadiusOutliers(radius=1)])
def test_a_wild_point_goes_and_hides_no_other(stage):
    xyz = scan(40_000)
    alone = kept(stage, xyz, threads=1)
    assert 0.9 < alone.mean() < 1
    assert np.array_equal(kept(stage, np.vstack([xyz, [[1e8] * 3]])), [*alone, False])


@pytest.mark.parametrize("name", sorted(set(awkward_clouds()) - {"one point", "two points"}))
def test_the_automatic_radius_keeps_most_points(name):
    assert kept(wb.RadiusOutliers(), awkward_clouds()[name]).mean() >= 0.9


def test_a_lone_point_is_not_unusual():
    assert kept(wb.StatisticalOutliers(), [[1, 2, 3]]).all()
