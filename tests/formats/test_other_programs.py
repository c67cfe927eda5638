"""Open3D, and CloudCompare and PCL where they are installed, read the exports."""

import os
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from workbench import formats


def run(program, *arguments):
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not installed")
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen"}
    subprocess.run([program, *arguments], check=True, capture_output=True, env=environment)


@pytest.fixture
def cloud(cloud):
    """With fields that need notes, and near the origin, because PCL has only float32."""
    odd = {"time stamp": np.arange(40) + 2**60, "code": np.array(["oak"] * 40)}
    xyz = (cloud.xyz - cloud.xyz[0]).astype(np.float32)
    return replace(cloud, xyz=xyz, attributes={**cloud.attributes, **odd})


@pytest.mark.parametrize("ascii", [False, True])
@pytest.mark.parametrize(("name", "field"), [("a.ply", "scalar_cluster"), ("a.pcd", "cluster")])
def test_open3d(tmp_path, cloud, painted, name, field, ascii):
    import open3d

    formats.write(tmp_path / name, cloud, painted, ascii=ascii)
    found = open3d.t.io.read_point_cloud(str(tmp_path / name)).point
    np.testing.assert_array_equal(found.positions.numpy(), cloud.xyz)
    np.testing.assert_array_equal(found.colors.numpy(), painted.colors)
    np.testing.assert_array_equal(found[field].numpy()[:, 0], painted.labels)
    legacy = open3d.io.read_point_cloud(str(tmp_path / name))
    np.testing.assert_array_equal(legacy.points, cloud.xyz)
    np.testing.assert_allclose(np.asarray(legacy.colors) * 255, painted.colors)


@pytest.mark.parametrize("ascii", [False, True])
@pytest.mark.parametrize("offset", [0, 5_243_620.123])
def test_cloudcompare(tmp_path, cloud, painted, offset, ascii):
    cloud = replace(cloud, xyz=cloud.xyz + offset)
    formats.write(tmp_path / "a.ply", cloud, painted, ascii=ascii)
    run(
        *["CloudCompare", "-SILENT", "-NO_TIMESTAMP", "-C_EXPORT_FMT", "ASC", "-ADD_HEADER"],
        *["-O", "-GLOBAL_SHIFT", "AUTO", tmp_path / "a.ply", "-SAVE_CLOUDS"],
    )
    names = (tmp_path / "a.asc").read_text().partition("\n")[0].split()
    table = np.loadtxt(tmp_path / "a.asc", skiprows=1)
    np.testing.assert_allclose(table[:, :3], cloud.xyz, rtol=0, atol=1e-4)
    np.testing.assert_array_equal(table[:, 3:6], painted.colors)
    np.testing.assert_array_equal(table[:, names.index("cluster")], painted.labels)


@pytest.mark.parametrize("ascii", [False, True])
@pytest.mark.parametrize("name", ["a.ply", "a.pcd"])
def test_pcl(tmp_path, cloud, painted, name, ascii):
    formats.write(tmp_path / name, cloud, painted, ascii=ascii, label_fields=True)
    if name == "a.ply":
        run("pcl_ply2pcd", tmp_path / name, tmp_path / "b.pcd")
    else:
        run("pcl_convert_pcd_ascii_binary", tmp_path / name, tmp_path / "b.pcd", "2")
    found = formats.read(tmp_path / "b.pcd")
    np.testing.assert_array_equal(found.xyz, cloud.xyz)
    np.testing.assert_array_equal(found.colors, painted.colors)
    label = np.maximum(painted.labels + 1, 0).astype(np.uint32)
    np.testing.assert_array_equal(found.attributes["label"], label, strict=True)
