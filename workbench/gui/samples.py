"""The sample clouds that the window offers, and a small picture of each."""

import tomllib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench import formats
from workbench.core.arrays import Bytes
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.core.work import Work
from workbench.gui.view import Scene
from workbench.segmentation.colors import CLUSTER_COLORS, rgba


class Sample(NamedTuple):
    title: str
    about: str
    path: Path


_LISTED = tomllib.loads((SAMPLE_CLOUDS / "samples.toml").read_text("utf-8"))["sample"]
SAMPLES = [Sample(each["title"], each["about"], SAMPLE_CLOUDS / each["file"]) for each in _LISTED]


def thumbnail(path: Path, width: int, height: int, work: Work) -> Bytes:
    """The sample in the colours of its true labels, from where the view would first show it."""
    cloud = formats.read(path, work)
    scene = Scene.of(cloud)
    labels = cloud.attributes["label"].astype(np.int32)
    camera = scene.opening_camera(width, height)
    x, y = camera.project(cloud.positions).T
    seen = np.flatnonzero((x >= 0) & (x < width - 3) & (y >= 0) & (y < height - 3))
    # The nearest are drawn last.
    seen = seen[np.argsort((cloud.positions[seen] * camera.axes[2]).sum(axis=1))]
    colors = rgba(np.arange(labels.max() + 1) % len(CLUSTER_COLORS), labels[seen])
    pixels = np.zeros((height, width, 4), np.uint8)
    for down, right in np.ndindex((3, 3) if scene.is_flat else (2, 2)):
        pixels[y[seen].astype(int) + down, x[seen].astype(int) + right] = colors
    return pixels
