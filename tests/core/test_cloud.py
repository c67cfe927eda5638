from dataclasses import replace

import numpy as np
import pyproj
import pytest

from workbench.core.arrays import read_only
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.frame import Frame


def test_a_cloud_is_read_only_and_leaves_its_input_writable():
    xyz = np.zeros((2, 3))
    cloud = PointCloud(xyz)
    assert (xyz.flags.writeable, cloud.xyz.flags.writeable) == (True, False)
    assert cloud.positions is cloud.xyz


@pytest.mark.parametrize("view", [np.asarray, read_only, memoryview])
def test_a_cloud_does_not_change_with_the_arrays_that_it_was_made_from(view):
    xyz, colors, field = np.zeros((2, 3)), np.zeros((2, 3), np.uint8), np.zeros(2)
    cloud = PointCloud(view(xyz), view(colors), {"a": view(field)})
    others = cloud.with_attributes({"a": view(field)}), replace(cloud, xyz=view(xyz))
    xyz += 1
    colors += 1
    field += 1
    for each in (cloud, *others):
        assert (each.xyz.any(), each.colors.any(), each.attributes["a"].any()) == (False,) * 3


def test_adopted_arrays_and_those_of_another_cloud_are_not_copied():
    xyz, field = np.zeros((4, 3)), np.zeros(4)
    cloud = replace(PointCloud.adopt(xyz, None, {"a": field}, Source()), source=Source(unit="m"))
    assert np.shares_memory(PointCloud(cloud.xyz[:2]).xyz, xyz)
    assert np.shares_memory(cloud.attributes["a"], field)


@pytest.mark.parametrize(
    "arguments",
    [([1, 2, 3],), ([["a", "b"]],), ([[1, 2]], np.zeros((1, 3))), ([[1, 2]], None, {"a": [1, 2]})],
)
def test_parts_that_do_not_fit_are_refused(arguments):
    with pytest.raises(WorkbenchError):
        PointCloud(*arguments)


def test_taking_rows():
    cloud = PointCloud([[1, 2], [3, 4]], None, {"a": [5, 6]}, Source(unit="m", grid=(1, 2)))
    part = cloud.take(np.array([1]))
    assert (part.xyz.tolist(), part.attributes["a"].tolist()) == ([[3, 4, 0]], [6])
    assert part.source == Source(unit="m")


@pytest.mark.parametrize("origin", [(-94.67, 31.04), (180.0, -70.0), (359.0, 0.0)])
def test_degrees_become_east_north_and_up(origin):
    points = np.random.default_rng(0).normal([*origin, 300], [0.05, 0.05, 100], (100, 3))
    frame = Frame(vertical=0.3048, origin=origin)
    steps = "+proj=pipeline +step +proj=cart +ellps=WGS84 +step +proj=topocentric +ellps=WGS84"
    proj = pyproj.Transformer.from_pipeline(f"{steps} +lon_0={origin[0]} +lat_0={origin[1]}")
    expected = np.transpose(proj.transform(*(points * [1, 1, 0.3048]).T))
    np.testing.assert_allclose(frame.to_local(points), expected, rtol=0, atol=1e-7)
    np.testing.assert_allclose(frame.to_source(expected), points, rtol=1e-10, atol=1e-7)
    assert frame.to_source(expected[0]).shape == (3,)
