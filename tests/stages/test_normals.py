import numpy as np
import pytest

import workbench as wb
from tests.clouds import UTM, blobs
from tests.views import box, view
from workbench.core.work import Work
from workbench.stages.selection import select_valid


def normals_of(xyz, threads=2, **values):
    work = Work(threads)
    selection = select_valid(wb.PointCloud(xyz), work)
    return wb.Normals(**values).resolved(selection, work).apply(selection, work).derived["normal"]


def test_they_are_open3ds_and_face_the_sensor():
    o3d = pytest.importorskip("open3d")
    xyz, _ = view(box((-0.1, 0.1), (0.6, 0.7), (0, 0.1)))
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(xyz))
    cloud.estimate_normals(o3d.geometry.KDTreeSearchParamKNN(30))
    cloud.orient_normals_towards_camera_location()
    assert np.allclose(normals_of(xyz), np.asarray(cloud.normals), atol=1e-6)
    assert np.array_equal(normals_of(xyz, 1), normals_of(xyz, 5))


def test_on_a_map_they_face_up_and_lose_no_precision():
    xy = np.random.default_rng(0).uniform(0, 5, (3000, 2))
    slope = np.column_stack([xy, xy @ [-0.3, -0.4]]) + UTM
    upward = np.array([0.3, 0.4, 1]) / np.sqrt(1.25)
    assert np.allclose(normals_of(slope), upward, atol=1e-7)
    assert np.allclose(normals_of(slope, facing="origin"), -upward, atol=1e-7)


def test_flat_data_faces_up():
    assert np.allclose(normals_of(blobs(dimensions=2)[0]), [0, 0, 1])


def test_clustering_on_them_finds_the_directions_of_the_faces():
    xyz, _ = view(box((-0.1, 0.1), (0.6, 0.7), (0, 0.1)))
    labels = wb.run(xyz, wb.Recipe(wb.KMeans(k=2), [wb.Normals()], features="normal")).labels
    is_front = (xyz[:, 2] > -0.497) & (xyz[:, 2] < -0.403)
    assert labels[is_front].mean() > 0.98
    assert labels[~is_front].mean() < 0.02
