"""Open3D reads the exports, and so do CloudCompare, MeshLab, PCL and PDAL where installed."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import plyfile
import pytest

from tests.formats.las_files import geo_keys, saved
from workbench import formats


def run(program, *arguments, platform="offscreen"):
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not installed")
    environment = os.environ | {"QT_QPA_PLATFORM": platform}
    done = subprocess.run([program, *arguments], check=True, capture_output=True, env=environment)
    return done.stdout


def through_pdal(path):
    """Each dimension that PDAL finds without any option."""
    table = path.with_suffix(".csv")
    run("pdal", "translate", path, table, "--writers.text.precision=9")
    return np.genfromtxt(table, delimiter=",", names=True)


@pytest.fixture
def cloud(cloud):
    """With fields that need notes, and near the origin, because PCL has only float32."""
    odd = {"time stamp": np.arange(40) + 2**60, "code": np.array(["oak"] * 40)}
    odd |= {"2nd": np.ones((40, 2)), "_hidden": np.ones(40), "flags": np.arange(40, dtype=np.int32)}
    odd |= {"alpha": np.zeros(40, np.uint8)}
    xyz = (cloud.xyz - cloud.xyz[0]).astype(np.float32)
    return replace(cloud, xyz=xyz, attributes={**cloud.attributes, **odd})


@pytest.mark.parametrize("ascii", [False, True])
@pytest.mark.parametrize(("name", "field"), [("a.ply", "scalar_cluster"), ("a.pcd", "cluster")])
def test_open3d(tmp_path, cloud, clusters, name, field, ascii):
    import open3d

    formats.write(tmp_path / name, cloud, clusters, ascii=ascii)
    found = open3d.t.io.read_point_cloud(str(tmp_path / name)).point
    np.testing.assert_array_equal(found.positions.numpy(), cloud.xyz)
    np.testing.assert_array_equal(found.colors.numpy(), clusters.colors)
    np.testing.assert_array_equal(found[field].numpy()[:, 0], clusters.labels)
    legacy = open3d.io.read_point_cloud(str(tmp_path / name))
    np.testing.assert_array_equal(legacy.points, cloud.xyz)
    np.testing.assert_allclose(np.asarray(legacy.colors) * 255, clusters.colors)


@pytest.mark.parametrize("ascii", [False, True])
@pytest.mark.parametrize("offset", [0, 5_243_620.123])
def test_cloudcompare(tmp_path, cloud, clusters, offset, ascii):
    cloud = replace(cloud, xyz=cloud.xyz + offset)
    formats.write(tmp_path / "a.ply", cloud, clusters, ascii=ascii)
    run(
        *["CloudCompare", "-SILENT", "-NO_TIMESTAMP", "-C_EXPORT_FMT", "ASC", "-ADD_HEADER"],
        *["-O", "-GLOBAL_SHIFT", "AUTO", tmp_path / "a.ply", "-SAVE_CLOUDS"],
    )
    names = (tmp_path / "a.asc").read_text().partition("\n")[0].split()
    table = np.loadtxt(tmp_path / "a.asc", skiprows=1)
    np.testing.assert_allclose(table[:, :3], cloud.xyz, rtol=0, atol=1e-4)
    np.testing.assert_array_equal(table[:, 3:6], clusters.colors)
    np.testing.assert_array_equal(table[:, names.index("cluster")], clusters.labels)


@pytest.mark.parametrize("ascii", [False, True])
@pytest.mark.parametrize("name", ["a.ply", "a.pcd"])
def test_pcl(tmp_path, cloud, clusters, name, ascii):
    formats.write(tmp_path / name, cloud, clusters, ascii=ascii, label_fields=True)
    if name == "a.ply":
        run("pcl_ply2pcd", tmp_path / name, tmp_path / "b.pcd")
    else:
        run("pcl_convert_pcd_ascii_binary", tmp_path / name, tmp_path / "b.pcd", "2")
    found = formats.read(tmp_path / "b.pcd")
    np.testing.assert_array_equal(found.xyz, cloud.xyz)
    np.testing.assert_array_equal(found.colors, clusters.colors)
    label = np.maximum(clusters.labels + 1, 0).astype(np.uint32)
    np.testing.assert_array_equal(found.attributes["label"], label, strict=True)


@pytest.mark.parametrize("name", ["a.ply", "a.pcd"])
def test_pcl_uses_decimal_coordinates(tmp_path, cloud, clusters, name):
    cloud = replace(cloud, xyz=np.round(cloud.xyz, 3))
    formats.write(tmp_path / name, cloud, clusters)
    if name == "a.ply":
        run("pcl_ply2pcd", tmp_path / name, tmp_path / "a.pcd")
    # This tool loads one of PCL's point types, which leave out a field of another type.
    run("pcl_demean_cloud", tmp_path / "a.pcd", tmp_path / "b.pcd")
    found = formats.read(tmp_path / "b.pcd").xyz
    np.testing.assert_allclose(found, cloud.xyz - cloud.xyz.mean(axis=0), atol=1e-4)


@pytest.mark.parametrize("ascii", [False, True])
def test_meshlab(tmp_path, cloud, clusters, ascii):
    if not os.environ.get("DISPLAY"):
        pytest.skip("MeshLab needs a display")
    formats.write(tmp_path / "a.ply", cloud, clusters, ascii=ascii, label_fields=True)
    files = "-i", tmp_path / "a.ply", "-o", tmp_path / "b.ply"
    run("meshlabserver", *files, "-m", "vc", "vq", platform="xcb")
    found = plyfile.PlyData.read(tmp_path / "b.ply")["vertex"]
    colors = np.column_stack([found[each] for each in ("red", "green", "blue")])
    np.testing.assert_array_equal(colors, clusters.colors)
    np.testing.assert_array_equal(found["quality"], clusters.labels)
    assert (found["alpha"] == 255).all()


def test_a_ply_has_no_property_that_meshlab_or_pdal_stumbles_over(tmp_path, cloud, clusters):
    formats.write(tmp_path / "a.ply", cloud, clusters)
    types = plyfile.PlyData.read(tmp_path / "a.ply")["vertex"].data.dtype
    assert types["intensity"] == np.float64
    assert not {"flags", "alpha"} & set(types.names)
    assert all(re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) for name in types.names)


@pytest.mark.parametrize(
    ("name", "ascii"),
    [
        ("a.las", False),
        ("a.laz", False),
        *((n, a) for n in ("a.ply", "a.pcd") for a in (False, True)),
    ],
)
def test_pdal(tmp_path, cloud, clusters, name, ascii):
    if name == "a.pcd":  # PDAL knows no field with a count.
        cloud = cloud.with_attributes({"2nd": np.ones(40)})
    formats.write(tmp_path / name, cloud, clusters, ascii=ascii)
    found = through_pdal(tmp_path / name)
    np.testing.assert_allclose(found["X"], cloud.xyz[:, 0], atol=1e-6)
    field = {"a.ply": "scalar_cluster", "a.pcd": "CLUSTER"}.get(name, "cluster")
    np.testing.assert_array_equal(found[field], clusters.labels)


@pytest.mark.parametrize("name", ["b.las", "b.laz"])
def test_pdal_finds_the_crs_and_the_clusters_of_an_old_las(tmp_path, clusters, name):
    path = saved(tmp_path / "a.las", records=geo_keys({1024: 1, 3072: 26915}, padding=1))
    formats.write(tmp_path / name, formats.read(path), clusters)
    summary = json.loads(run("pdal", "info", "--summary", tmp_path / name))["summary"]
    assert "UTM zone 15N" in summary["srs"]["wkt"]
    np.testing.assert_array_equal(through_pdal(tmp_path / name)["cluster"], clusters.labels)
