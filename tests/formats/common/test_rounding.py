"""PCL's point types take only float, so coordinates are float wherever no digit is lost."""

import numpy as np
import plyfile
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.formats.las_files import saved
from workbench import formats
from workbench.core.cloud import PointCloud

SMALL = np.random.default_rng(0).normal(0, 5, (500, 3))


def printed(pattern):
    return np.vectorize(lambda value: float(pattern(value)))(SMALL)


def is_float(path):
    return any(each in path.read_bytes() for each in (b"float x\n", b"SIZE 4 4 4"))


@pytest.mark.parametrize("ascii", [False, True])
@pytest.mark.parametrize("name", ["a.ply", "a.pcd"])
@pytest.mark.parametrize(
    ("xyz", "expected"),
    [
        (np.round(SMALL, 3), True),
        (np.r_[np.round(SMALL, 3), [[np.nan] * 3]], True),
        (np.round(SMALL * 1000, 1), True),
        (printed("{:.6g}".format), True),
        (printed(lambda value: f"{np.float32(value):.8g}"), True),
        (printed(lambda value: f"{np.float32(value):.6f}"), True),
        (
            np.float64(
                [[f"{np.float32(10.0**n * k):.8g}" for k in (0.99, 1, 1.01)] for n in range(-9, 6)]
            ),
            True,
        ),
        (printed(lambda value: str(np.float32(value))), True),
        (np.round(SMALL, 8), False),
        (np.r_[np.round(SMALL, 3), [[512_345.678, 0, 0]]], False),
    ],
)
def test_float_is_used_where_it_keeps_every_digit(tmp_path, name, ascii, xyz, expected):
    formats.write(tmp_path / name, PointCloud(xyz), ascii=ascii)
    assert is_float(tmp_path / name) == expected
    np.testing.assert_array_equal(formats.read(tmp_path / name).xyz, xyz)


@given(st.integers(0, 9), st.integers(-3, 7), st.integers(0, 99))
def test_a_float_is_within_half_of_the_last_digit(tmp_path, decimals, size, seed):
    xyz = np.round(np.random.default_rng(seed).normal(0, 10.0**size, (50, 3)), decimals)
    formats.write(tmp_path / "a.ply", PointCloud(xyz))
    stored = plyfile.PlyData.read(tmp_path / "a.ply", mmap=False)["vertex"]["x"]
    assert abs(stored - xyz[:, 0]).max() <= 0.501 * 10.0**-decimals
    np.testing.assert_array_equal(formats.read(tmp_path / "a.ply").xyz, xyz)


def test_a_las_grid_is_kept_through_floats(tmp_path):
    cloud = original = formats.read(saved(tmp_path / "a.las", xyz=SMALL))
    for name in ("b.ply", "c.pcd", "d.las"):
        formats.write(tmp_path / name, cloud)
        cloud = formats.read(tmp_path / name)
        np.testing.assert_array_equal(cloud.xyz, original.xyz)
    assert is_float(tmp_path / "b.ply")
    assert is_float(tmp_path / "c.pcd")
    assert b"exact_x" not in (tmp_path / "d.las").read_bytes()


def test_points_that_another_program_moved_are_not_rounded_back(tmp_path):
    formats.write(tmp_path / "a.ply", PointCloud(np.round(SMALL, 2)))
    file = plyfile.PlyData.read(tmp_path / "a.ply", mmap=False)
    file["vertex"]["x"] += np.float32(0.003)
    file.write(tmp_path / "b.ply")
    found = formats.read(tmp_path / "b.ply").xyz[:, 0]
    np.testing.assert_array_equal(found, file["vertex"]["x"])
