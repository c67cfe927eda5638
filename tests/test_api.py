from dataclasses import replace

import numpy as np
import open3d
import pytest

import workbench as wb
from tests.clouds import UTM, blobs, same_partition
from workbench.core.cloud import Source
from workbench.core.frame import Frame


def test_open3d_clouds_go_in_and_read_the_export_back(tmp_path):
    xyz, truth = blobs()
    legacy = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(xyz + UTM))
    tensor = open3d.t.geometry.PointCloud.from_legacy(legacy, open3d.core.float64)
    for cloud in legacy, tensor:
        result = wb.cluster(cloud, wb.KMeans())
        assert same_partition(result.labels, truth)
    wb.write(tmp_path / "out.ply", legacy, result)
    read = open3d.t.io.read_point_cloud(str(tmp_path / "out.ply")).point
    assert np.array_equal(read.positions.numpy(), xyz + UTM)
    assert np.array_equal(read.colors.numpy(), result.colors)
    assert np.array_equal(read["scalar_cluster"].numpy().ravel(), result.labels)


@pytest.mark.parametrize("convert", [np.float32, np.asfortranarray, np.ndarray.tolist, np.int64])
def test_any_kind_of_array_will_do_and_stays_as_it_was(convert):
    xyz, truth = blobs()
    given = convert(np.round(100 * xyz))
    assert same_partition(wb.cluster(given, wb.DBSCAN(eps=150)).labels, truth)
    assert np.array_equal(given, np.round(100 * xyz))
    given[0][0] = 1


def test_every_column_of_a_wide_array_counts():
    values, truth = blobs(dimensions=5)
    result = wb.cluster(values[:, ::-1], wb.KMeans(k=4))
    assert same_partition(result.labels, truth)
    assert np.allclose(result.centers[0], values[result.labels == 0, ::-1].mean(axis=0))
    assert np.array_equal(result.predict(values[:9, ::-1]), result.labels[:9])


def test_a_cloud_in_degrees_is_clustered_in_metres_and_reported_in_degrees():
    frame, (metres, truth) = Frame(origin=(11.0, 60.0)), blobs()
    cloud = replace(wb.PointCloud(frame.to_source(metres)), source=Source(frame=frame, unit="m"))
    assert same_partition(wb.cluster(cloud, wb.DBSCAN(eps=1.5)).labels, truth)
    result = wb.cluster(cloud, wb.KMeans(centers=cloud.xyz[np.unique(truth, True)[1]]))
    assert np.allclose(result.centers[0], cloud.xyz[result.labels == 0].mean(axis=0), 0, 1e-6)
    assert np.array_equal(result.predict(cloud.xyz[:50]), result.labels[:50])


def test_prediction_leaves_out_missing_rows_and_needs_a_model():
    xyz, _ = blobs()
    result = wb.cluster(xyz, wb.KMeans())
    assert result.predict([*result.centers, [np.nan] * 3]).tolist() == [0, 1, 2, 3, wb.LEFT_OUT]
    with pytest.raises(wb.WorkbenchError, match="DBSCAN has no model"):
        wb.cluster(xyz, wb.DBSCAN()).predict(xyz)


@pytest.mark.parametrize(
    ("cloud", "cause"),
    [
        (np.empty((0, 3)), "no points to cluster"),
        (np.full((4, 3), np.nan), "no points to cluster"),
        (np.arange(6), "must have the shape"),
        ("scan.ply", "array of numbers"),
        (np.ones((5, 40)), "40 columns; the most is 24"),
    ],
)
def test_what_cannot_be_clustered_is_named(cloud, cause):
    with pytest.raises(wb.WorkbenchError, match=cause):
        wb.cluster(cloud, wb.DBSCAN())


def test_a_result_of_another_cloud_is_refused(tmp_path):
    xyz, _ = blobs()
    with pytest.raises(wb.WorkbenchError, match="600 labels for 9 points"):
        wb.write(tmp_path / "out.ply", xyz[:9], wb.cluster(xyz, wb.KMeans()))
    assert not list(tmp_path.iterdir())
