"""Simulated clouds of any size, each hard in a way of its own."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from workbench.core.arrays import AnyArray, Floats
from workbench.core.cloud import PointCloud


class Shape(NamedTuple):
    name: str
    make: Callable[[int, Generator], Floats]
    features: str | None = None
    file: str = "cloud.ply"
    """What the command line and the window start from."""

    def cloud(self, count: int) -> PointCloud:
        """With colours that go with the position, an intensity, and the lowest fifth as class 2."""
        random = np.random.default_rng(0)
        xyz = self.make(count, random)
        waves = np.sin(np.nan_to_num(xyz)[:, ::-1] * 0.7) * 100 + 120
        colors = waves.astype(np.uint8) + random.integers(0, 16, xyz.shape, np.uint8)
        is_low = xyz[:, 2] < np.nanquantile(xyz[:, 2], 0.2)
        attributes: dict[str, AnyArray] = {
            "intensity": random.random(count, np.float32),
            "classification": is_low.astype(np.uint8) + 1,
        }
        return PointCloud(xyz, colors, attributes)


def raster(count: int) -> tuple[int, int]:
    """The rows and columns, as equal as can be, of exactly so many pixels."""
    rows = next(each for each in range(math.isqrt(count), 0, -1) if count % each == 0)
    return rows, count // rows


def pixels(count: int) -> tuple[Floats, Floats]:
    rows, columns = raster(count)
    down, across = np.divmod(np.arange(count), columns)
    return down / rows, across / columns


def _terrestrial(count: int, random: Generator) -> Floats:
    """A tripod in a square. Equal steps in angle put half of the points within 2 m of it."""
    down, across = pixels(count)
    azimuth, elevation = across * 2 * np.pi, np.radians(25 - 110 * down)
    to_wall = random.uniform(4, 60, 40)[(across * 40).astype(int)] / np.cos(elevation)
    to_floor = 1.6 / np.maximum(-np.sin(elevation), 1e-9)
    ranges = np.minimum(to_wall, to_floor) + random.normal(0, 0.002, count)
    level = ranges * np.cos(elevation)
    return np.column_stack(
        [level * np.cos(azimuth), level * np.sin(azimuth), ranges * np.sin(elevation)]
    )


def _depth_image(count: int, random: Generator) -> Floats:
    """Blocks on a tilted table, in whole millimetres, with a tenth of the pixels missing."""
    down, across = pixels(count)
    blocks = random.uniform(0.03, 0.2, (8, 8)) * (random.random((8, 8)) < 0.3)
    depth = 1.6 - 0.7 * down - blocks[(down * 8).astype(int), (across * 8).astype(int)]
    depth = np.round(depth + random.normal(0, 0.001, count), 3)
    depth[random.random(count) < 0.1] = np.nan
    return np.column_stack([(across - 0.5) * depth, (down - 0.5) * depth, depth])


def _volume(count: int, random: Generator) -> Floats:
    return random.uniform(0, 50, (count, 3))


def _line(count: int, random: Generator) -> Floats:
    return np.outer(random.uniform(0, 100, count), [3, 2, 1])


def _blobs(count: int, random: Generator) -> Floats:
    centers, spreads = random.uniform(0, 100, (12, 3)), random.uniform(1, 4, (12, 1))
    owners = random.integers(0, 12, count)
    return centers[owners] + spreads[owners] * random.normal(size=(count, 3))


def _duplicates(count: int, random: Generator) -> Floats:
    """A third at the origin, as missing returns are often stored, and 30 of each other point."""
    xyz = _blobs(count // 45, random)[random.integers(0, count // 45, count)]
    xyz[::3] = 0
    return xyz


def _stray(count: int, random: Generator) -> Floats:
    xyz = _blobs(count, random)
    xyz[count // 2] = 1e8
    return xyz


def _many_clusters(count: int, random: Generator) -> Floats:
    """Of at least ten points each, on a plain, and from a million points on 100,000 of them."""
    clusters = min(100_000, count // 10)
    places = np.divmod(random.permutation(count) % clusters, math.isqrt(clusters))
    return np.asarray(random.normal(np.column_stack([*places, np.zeros(count)]) * 2, 0.05))


TERRESTRIAL, MANY_CLUSTERS = Shape("terrestrial", _terrestrial), Shape("clusters", _many_clusters)
DEPTH = Shape("depth", _depth_image)

SHAPES = (
    TERRESTRIAL,
    DEPTH,
    Shape("volume", _volume),
    Shape("line", _line),
    Shape("duplicates", _duplicates),
    Shape("stray", _stray),
    Shape("six-features", _blobs, "xyz,rgb"),
    MANY_CLUSTERS,
)
