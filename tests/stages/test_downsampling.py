import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.clouds import awkward_clouds, lattice_clouds, scan
from workbench.core.work import Work
from workbench.stages.selection import select_valid


def thin(xyz, size=None, threads=2):
    selection, work = select_valid(wb.PointCloud(xyz), Work()), Work(threads)
    stage = wb.VoxelThin(size=size).resolved(selection, work)
    return stage.size, stage.apply(selection, work)


def check_by_brute_force(xyz, size):
    size, result = thin(xyz, size)
    _, voxels = np.unique(np.floor(xyz / size) + 0.0, axis=0, return_inverse=True)
    assert result.kept.sum() == voxels.max() + 1
    for voxel in range(voxels.max() + 1):
        (rows,) = np.nonzero(voxels == voxel)
        (chosen,) = rows[result.kept[rows]]
        assert (result.representatives[rows] == chosen).all()
        offsets = xyz[rows] - xyz[rows[0]]
        distances = np.linalg.norm(offsets - offsets.mean(axis=0), axis=1)
        assert distances[rows == chosen] <= distances.min() + 1e-9 * size


@given(lattice_clouds(), st.sampled_from([1e-30, 0.25, 0.6, 3, 1e30]))
def test_each_voxel_keeps_its_most_central_point(xyz, size):
    check_by_brute_force(xyz, size)


@pytest.mark.parametrize("name", awkward_clouds())
@pytest.mark.parametrize("size", [None, 0.7])
def test_awkward_clouds(name, size):
    check_by_brute_force(awkward_clouds()[name], size)


def test_as_many_points_as_open3d_keeps():
    import open3d as o3d

    # Open3D's grid starts half a voxel below the lowest point; this puts that on our grid.
    xyz = np.vstack([scan() + 0.001, [[-199.75] * 3]])
    theirs = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(xyz)).voxel_down_sample(0.5)
    assert thin(xyz, 0.5)[1].kept.sum() == len(theirs.points)


def test_neither_threads_nor_a_stray_point_change_the_choice():
    xyz = scan(150_000)
    alone = thin(xyz, 0.4, threads=1)[1].representatives
    assert np.array_equal(thin(xyz, 0.4, threads=4)[1].representatives, alone)
    assert np.array_equal(thin(np.vstack([xyz, [[1e9] * 3]]), 0.4)[1].representatives[:-1], alone)


def test_every_row_gets_the_label_of_its_voxel():
    xyz = scan(5000)
    labels = wb.run(xyz, wb.Recipe(wb.Euclidean(distance=1), [wb.VoxelThin(size=0.5)])).labels
    assert labels.min() == 0 < labels.max()
    assert np.array_equal(labels, labels[thin(xyz, 0.5)[1].representatives])
