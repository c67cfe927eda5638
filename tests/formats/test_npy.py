import numpy as np
import pytest

from workbench import formats
from workbench.core.errors import WorkbenchError

XYZ = np.random.default_rng(0).normal(size=(20, 3))
COLORS = np.random.default_rng(1).integers(0, 256, (20, 3), np.uint8)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


@pytest.mark.parametrize(
    "array",
    [
        XYZ,
        XYZ.T,
        np.asfortranarray(XYZ).astype(">f8"),
        XYZ.reshape(4, 5, 3),
        np.column_stack([XYZ, COLORS]),
        np.rec.fromarrays(XYZ.T[::-1], names="Z,Y,X"),
    ],
)
def test_arrays_of_every_layout(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.testing.assert_array_equal(formats.read(tmp_path / "a.npy").xyz, XYZ)


@pytest.mark.parametrize("points", [{"points": XYZ}, dict(zip("xyz", XYZ.T, strict=True))])
def test_archives_give_their_other_arrays_as_fields(tmp_path, points):
    np.savez_compressed(tmp_path / "a.npz", rgb=COLORS, label=np.arange(20), version=3, **points)
    cloud = formats.read(tmp_path / "a.npz")
    np.testing.assert_array_equal(cloud.xyz, XYZ)
    np.testing.assert_array_equal(cloud.colors, COLORS)
    assert list(cloud.attributes) == ["label"]


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([Trap()]))
    np.savez(tmp_path / "a.npz", xyz=np.array([Trap()]))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(WorkbenchError, match="pickl"):
            formats.read(tmp_path / name)


def test_numpy_reads_the_export(tmp_path, cloud, clusters):
    formats.write(tmp_path / "a.npy", cloud, clusters)
    records = np.load(tmp_path / "a.npy")
    np.testing.assert_array_equal(records["y"], cloud.xyz[:, 1])
    np.testing.assert_array_equal(records["cluster"], clusters.labels, strict=True)


@pytest.mark.parametrize("shape", [(6, 200), (3, 20, 30)])
def test_the_coordinates_may_come_first(tmp_path, shape):
    array = np.random.default_rng(0).normal(size=shape)
    np.save(tmp_path / "a.npy", array)
    assert formats.read(tmp_path / "a.npy").xyz.tolist() == array[:3].reshape(3, -1).T.tolist()


def test_a_depth_picture_is_not_taken_for_rows_of_points(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((120, 160)))
    with pytest.raises(WorkbenchError, match="not a row for each point"):
        formats.read(tmp_path / "a.npy")


def test_archives_as_other_libraries_arrange_them(tmp_path):
    path, table = tmp_path / "a.npz", np.random.default_rng(0).normal(size=(20, 3))
    np.savez(path, X=table, y=np.arange(20))
    assert formats.read(path).xyz.tolist() == table.tolist()
    assert formats.read(path).attributes["y_2"].tolist() == list(range(20))
    np.savez(path, **dict(zip("xyz", table.T.reshape(3, 4, 5), strict=True)))
    assert formats.read(path).xyz.tolist() == table.tolist()
    assert formats.read(path).source.grid == (4, 5)
    np.savez(path, points=table.T, colors=np.tile(np.uint8([[9], [8], [7], [255]]), 20))
    assert formats.read(path).colors.tolist() == [[9, 8, 7]] * 20
    np.savez(path, x=np.arange(3), y=np.arange(20), z=table)
    with pytest.raises(WorkbenchError, match="differ in shape"):
        formats.read(path)
