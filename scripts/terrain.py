"""A simulated airborne survey: hills, a terrace, a village and trees, in UTM coordinates."""

import numpy as np
import pyproj
from numpy.random import Generator

from workbench.core.arrays import Floats
from workbench.core.cloud import PointCloud, Source
from workbench.core.labels import GROUND

_SEED = 1
_EXTENT = (240.0, 180.0)
_SPACING = 0.6
_CORNER = (512_000.0, 5_403_000.0, 300.0)
_UTM_32N = 25832
_GROUND_CLASS, _TREE_CLASS, _BUILDING_CLASS = 2, 5, 6

_HILLS = ((45, 140, 38, 17), (120, 165, 30, 8), (15, 30, 35, 5))
"""x, y, width and height."""
_BUILDINGS = (
    (70, 28, 14, 9, 10, 5, 0.7),
    (94, 33, 12, 9, 10, 5, 0.7),
    (118, 38, 16, 10, 10, 6, 0.6),
    (142, 43, 12, 8, 100, 5, 0.8),
    (66, 56, 13, 9, 10, 5, 0.7),
    (92, 62, 20, 11, 10, 8, 0.5),
    (120, 68, 12, 9, 100, 5, 0.7),
    (140, 98, 30, 12, 40, 11, 0.0),
    (212, 48, 42, 24, 80, 8, 0.1),
    (214, 104, 16, 11, 80, 6, 0.6),
)
"""x, y, length, width, heading in degrees, height of the eaves, and pitch of the roof."""
_TREES = 70
_CLEARANCE = 3.5
_CANOPY_COVER = 0.75


def make() -> PointCloud:
    """One return for each pulse, in the order of the scan lines."""
    rng = np.random.default_rng(_SEED)
    lines = np.mgrid[0 : _EXTENT[1] : _SPACING, 0 : _EXTENT[0] : _SPACING]
    y, x = rng.normal(lines.reshape(2, -1), _SPACING / 5)
    z = _ground_level(x, y)
    labels, classes = np.full(len(z), GROUND, np.int32), np.full(len(z), _GROUND_CLASS, np.uint8)

    for label, (east, north, length, width, heading, eaves, pitch) in enumerate(_BUILDINGS):
        turned = ((x - east) + 1j * (y - north)) * np.exp(-1j * np.radians(heading))
        hit = (abs(turned.real) < length / 2) & (abs(turned.imag) < width / 2)
        z[hit] = z[hit].max() + eaves + pitch * (width / 2 - abs(turned.imag[hit]))
        labels[hit], classes[hit] = label, _BUILDING_CLASS

    for label, (east, north, radius) in enumerate(_plant_trees(rng), start=len(_BUILDINGS)):
        outward = np.hypot(x - east, y - north) / radius
        hit = (outward < 1) & (rng.random(len(z)) < _CANOPY_COVER)
        crown = 1.2 * radius * np.sqrt(1 - outward[hit] ** 2) - rng.exponential(0.35, hit.sum())
        z[hit] = z[hit].mean() + rng.uniform(1.5, 2.5) * radius + crown
        labels[hit], classes[hit] = label, _TREE_CLASS

    return PointCloud(
        np.round(np.column_stack([x, y, rng.normal(z, 0.03)]) + _CORNER, 2),
        attributes={"label": labels, "classification": classes},
        source=Source(unit="m", crs=pyproj.CRS.from_epsg(_UTM_32N).to_wkt()),
    )


def _ground_level(x: Floats, y: Floats) -> Floats:
    level = 0.02 * y + 0.4 * np.sin(x / 13) * np.cos(y / 17)
    for east, north, width, height in _HILLS:
        level += height * np.exp(-((x - east) ** 2 + (y - north) ** 2) / width**2)
    past_the_scarp = x - 178 - 9 * np.sin(y / 28)
    return np.asarray(level + 6 * np.clip(past_the_scarp / 4, 0, 1))


def _plant_trees(rng: Generator) -> list[Floats]:
    """x, y and radius of crowns that touch neither each other nor a building."""
    taken = [
        np.array([x, y, np.hypot(length, width) / 2]) for x, y, length, width, *_ in _BUILDINGS
    ]
    while len(taken) < len(_BUILDINGS) + _TREES:
        tree = rng.uniform((6, 6, 2.5), (_EXTENT[0] - 6, _EXTENT[1] - 6, 5))
        x, y, radii = np.transpose(taken)
        if (np.hypot(x - tree[0], y - tree[1]) > radii + tree[2] + _CLEARANCE).all():
            taken.append(tree)
    return taken[len(_BUILDINGS) :]
