import numpy as np
import pye57
import pytest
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
    with pytest.raises(WorkbenchError, match="cut off"):
        opened("a.e57", content[:-1024])
    with pytest.raises(WorkbenchError, match=r"damaged.*checksum"):
        opened("a.e57", content[:500] + b"oops" + content[504:])
