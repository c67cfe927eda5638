import copy
import pickle
from dataclasses import replace

import numpy as np
import open3d
import pytest

import workbench as wb
from tests.clouds import UTM, blobs, same_partition
from workbench.core.cloud import Source
from workbench.core.frame import Frame
from workbench.core.resources import SAMPLE_CLOUDS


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
        (np.ones((3, 600)), r"a row each, not the shape \(3, 600\)"),
        ([[1, 2, 3, 4], [1, 2]], "array of numbers"),
        (np.zeros(4, "f8,f8"), "need the fields x and y, but have f0, f1"),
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


@pytest.mark.parametrize(("dtype", "scale"), [("u1", 1), ("u2", 257), ("f4", 1), ("f4", 1 / 255)])
def test_a_tensor_cloud_keeps_its_fields_and_colours(dtype, scale):
    (xyz, truth), colors = blobs(), np.random.default_rng(0).integers(256, size=(600, 3))
    tensor = open3d.t.geometry.PointCloud(xyz)
    tensor.point.colors = (colors * scale).astype(dtype)
    tensor.point.label = truth[:, None]
    result = wb.cluster(tensor, wb.KMeans())
    assert np.array_equal(result.cloud.colors, colors)
    assert result.score("label").adjusted_rand_index == 1


def test_other_open3d_objects_are_refused():
    with pytest.raises(wb.WorkbenchError, match="not a TriangleMesh"):
        wb.cluster(open3d.geometry.TriangleMesh.create_sphere(), wb.KMeans())


def test_a_cloud_goes_to_open3d_and_back():
    xyz, random = blobs()[0] + UTM, np.random.default_rng(0)
    normals = dict(zip(("nx", "ny", "nz"), random.random((3, 600), np.float32), strict=True))
    cloud = wb.PointCloud(xyz, random.integers(256, size=(600, 3), dtype=np.uint8), normals)
    back = wb.cluster(cloud.to_open3d(), wb.KMeans()).cloud
    assert np.array_equal(back.xyz, xyz)
    assert np.array_equal(back.colors, cloud.colors)
    assert np.array_equal(back.attributes["ny"], normals["ny"])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_of_a_cloud_and_a_result_write_the_same_file(duplicate, tmp_path):
    cloud = wb.read(SAMPLE_CLOUDS / "terrain.laz").take(np.arange(2000))
    result = wb.run(cloud, wb.Recipe(wb.KMeans(k=3), [wb.ClassGround()]))
    twin, twin_result = duplicate((cloud, result))
    wb.write(tmp_path / "a.las", cloud, result)
    wb.write(tmp_path / "b.las", twin, twin_result)
    assert (tmp_path / "a.las").read_bytes() == (tmp_path / "b.las").read_bytes()
    assert not twin.xyz.flags.writeable


def test_records_and_wide_lists_are_clouds():
    values, truth = blobs(dimensions=5)
    records = np.rec.fromarrays([truth, *values[:, :3].T], names="label,x,y,z")
    assert wb.cluster(records, wb.KMeans(k=4)).score("label").adjusted_rand_index == 1
    assert same_partition(wb.cluster(values[:, ::-1].tolist(), wb.KMeans(k=4)).labels, truth)


@pytest.mark.parametrize("dimensions", [3, 5])
def test_a_masked_value_leaves_its_row_out(dimensions):
    values = np.ma.array(blobs(dimensions=dimensions)[0])
    values[7, 0] = values[9, -1] = np.ma.masked
    labels = wb.cluster(values, wb.KMeans(k=4)).labels
    assert np.flatnonzero(labels == wb.LEFT_OUT).tolist() == [7, 9]


def test_prediction_names_what_is_missing():
    values, _ = blobs(dimensions=5)
    with pytest.raises(wb.WorkbenchError, match=r"have 4 columns of features, but .* have 5"):
        wb.cluster(values, wb.KMeans(k=4)).predict(values[:, :4])
    with pytest.raises(wb.WorkbenchError, match="after the peaks stage no model is left"):
        wb.run(values, wb.Recipe(wb.KMeans(k=4), [wb.SplitAtPeaks()])).predict(values)


@pytest.mark.parametrize(
    ("truth", "cause"), [(np.full(600, np.nan), "none of the points"), (3, "one whole number")]
)
def test_there_is_no_score_without_true_labels(truth, cause):
    with pytest.raises(wb.WorkbenchError, match=cause):
        wb.cluster(blobs()[0], wb.KMeans(k=4)).score(truth)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: wb.Recipe(stages=wb.Crop()), "stages: should be a list"),
        (lambda: wb.Recipe(features=[0, 1]), r"features: should be names, .* not \[0, 1\]"),
        (lambda: wb.Recipe(features=3), "features: should be names"),
        (lambda: wb.KMeans(centers=[]), "centers: should not be empty"),
        (lambda: wb.RangeDBSCAN(sensor=np.eye(3)), "sensor: 3 are given, but the most is 1"),
        (lambda: wb.save_recipe("r.toml", wb.DBSCAN()), "recipe: should be a wb.Recipe"),
    ],
)
def test_a_mistaken_argument_is_named(mistake, message):
    with pytest.raises(ValueError, match=f"^{message}"):
        mistake()
