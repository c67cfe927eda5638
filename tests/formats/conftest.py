import numpy as np
import pytest

from workbench import formats
from workbench.core.cloud import PointCloud
from workbench.formats.common import kernels
from workbench.segmentation.model import Segmentation


@pytest.fixture(params=["plain", "compiled"])
def either_way(request, monkeypatch):
    """Run a test without the kernels, as small files are read, and with them."""
    monkeypatch.setattr(kernels, "should_use_kernels", lambda size: request.param == "compiled")


@pytest.fixture
def opened(tmp_path):
    """Save some content under a name, and read it."""

    def save_and_read(name, content, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return formats.read(path, **options)

    return save_and_read


@pytest.fixture
def cloud():
    """Forty coloured points in UTM coordinates, to the millimetre."""
    random = np.random.default_rng(0)
    return PointCloud(
        np.round(random.normal([596_648, 5_243_620, 73], 20, (40, 3)), 3),
        random.integers(0, 256, (40, 3), np.uint8),
        {"intensity": random.random(40, np.float32), "label": np.arange(40, dtype=np.int32)},
    )


@pytest.fixture
def clusters():
    labels = np.arange(40, dtype=np.int32) % 7 - 3
    palette = np.random.default_rng(1).integers(0, 256, (7, 3), np.uint8)
    return Segmentation.of_labels(
        labels, palette[labels + 3], {"probability": np.linspace(0, 1, 40)}
    )
