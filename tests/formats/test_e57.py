import numpy as np
import pye57
import pytest
from pye57 import libe57
from scipy.spatial.transform import Rotation

from workbench import formats
from workbench.core.errors import WorkbenchError
from workbench.formats import e57

LOCAL = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32).astype(float)
CARTESIAN = dict(zip(("cartesianX", "cartesianY", "cartesianZ"), LOCAL.T.copy(), strict=True))
TURN = Rotation.from_rotvec([0.3, -0.5, 1.1])
SHIFT = np.array([596_648.125, 5_243_620.5, 73.0])


@pytest.fixture
def path(tmp_path):
    colors = {f"color{name}": np.full(50, 70, np.uint8) for name in ("Red", "Green", "Blue")}
    invalid = {"cartesianInvalidState": (np.arange(50) % 2).astype(np.int8)}
    with pye57.E57(str(tmp_path / "scans ä.e57"), "w") as file:
        rotation = TURN.as_quat(scalar_first=True)
        file.write_scan_raw(CARTESIAN | colors, rotation=rotation, translation=SHIFT)
        file.write_scan_raw(CARTESIAN | invalid | {"intensity": np.linspace(0, 1, 50)})
    return tmp_path / "scans ä.e57"


def test_each_scan_is_posed_once_and_invalid_points_are_left_out(path, monkeypatch):
    monkeypatch.setattr(e57, "_VALUES_PER_CALL", 100)
    cloud = formats.read(path)
    np.testing.assert_allclose(cloud.xyz[:50], TURN.apply(LOCAL) + SHIFT, rtol=0, atol=1e-8)
    np.testing.assert_array_equal(cloud.xyz[50:], LOCAL[::2])
    assert cloud.attributes["scan"].tolist() == [0] * 50 + [1] * 25
    assert cloud.colors[0].tolist() == [70, 70, 70]
    assert np.isnan(cloud.attributes["intensity"][:50]).all()
    np.testing.assert_allclose(cloud.attributes["intensity"][50:], np.linspace(0, 1, 50)[::2])


def test_damage_is_reported(path, opened):
    content = path.read_bytes()
    with pytest.raises(WorkbenchError, match="truncated"):
        opened("a.e57", content[:-1024])
    with pytest.raises(WorkbenchError, match=r"damaged.*checksum"):
        opened("a.e57", content[:500] + b"oops" + content[504:])


def with_color_limits(path, values, low, high):
    """One scan whose three channels hold these values."""
    is_float = values.dtype.kind == "f"
    number = libe57.FloatNode if is_float else libe57.IntegerNode
    with pye57.E57(str(path), "w") as file:
        image = file.image_file
        scan, limits, prototype = (libe57.StructureNode(image) for _ in range(3))
        columns = {name: each[: len(values)].copy() for name, each in CARTESIAN.items()}
        for name in columns:
            prototype.set(name, libe57.FloatNode(image, 0.0))
        for name in ("colorRed", "colorGreen", "colorBlue"):
            limits.set(f"{name}Minimum", number(image, low))
            limits.set(f"{name}Maximum", number(image, high))
            bounds = () if is_float else (0, max(high, int(values.max())))
            prototype.set(name, number(image, 0, *bounds))
            columns[name] = values.astype(float)
        points = libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True))
        scan.set("colorLimits", limits)
        scan.set("points", points)
        file.data3d.append(scan)
        buffers = libe57.VectorSourceDestBuffer()
        for name, each in columns.items():
            buffers.append(libe57.SourceDestBuffer(image, name, each, len(each), True, True))
        writer = points.writer(buffers)
        writer.write(len(values))
        writer.close()
    return path


@pytest.mark.parametrize(
    ("values", "low", "high", "shown"),
    [
        ([0, 1365, 4095], 0, 4095, [0, 85, 255]),
        ([0, 20, 100], 0, 100, [0, 51, 255]),
        ([100, 120, 200], 100, 200, [0, 51, 255]),
        ([0, 100, 255], 0, 65_535, [0, 0, 1]),
        ([0, 51 * 257, 65_535], 0, 65_535, [0, 51, 255]),
        ([0, 1 << 19, 1 << 20], 0, 1 << 20, [0, 128, 255]),
        ([0.0, 0.2, 1.0], 0, 1, [0, 51, 255]),
        ([0.0, 0.2, 1.0], 0, 255, [0, 0, 1]),
        ([0, 51 * 257, 65_535], 0, 255, [0, 51, 255]),  # These limits are wrong.
    ],
)
def test_colour_limits_give_the_range(tmp_path, values, low, high, shown):
    cloud = formats.read(with_color_limits(tmp_path / "a.e57", np.array(values), low, high))
    formats.write(tmp_path / "b.ply", cloud)
    for each in (cloud, formats.read(tmp_path / "b.ply")):
        assert each.colors[:, 1].tolist() == shown
        assert each.attributes.get("green", each.attributes.get("colorGreen")).tolist() == values


@pytest.mark.parametrize("scans", [1, 2])
def test_missing_returns_do_not_become_points_at_the_scanner(tmp_path, scans):
    is_missing = np.arange(50) % 5 == 0
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        for number in range(scans):
            columns = {name: np.where(is_missing, 0, each) for name, each in CARTESIAN.items()}
            rotation = TURN.as_quat(scalar_first=True)
            file.write_scan_raw(columns, rotation=rotation, translation=SHIFT + number)
    cloud = formats.read(tmp_path / "a.e57")
    np.testing.assert_array_equal(cloud.invalid.rows, np.tile(is_missing, scans))
    assert cloud.source.sensor == (tuple(SHIFT) if scans == 1 else None)
    kept = formats.read(tmp_path / "a.e57", keep_invalid=True)
    assert (kept.invalid.rows, kept.xyz[0].tolist()) == (None, SHIFT.tolist())
