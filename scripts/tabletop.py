"""A simulated depth camera's view of things on a table.

Lengths are in metres. The scene is built with z up from the table top and y away from the camera.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation
from street.lidar import cast_rays
from street.solids import Material, Model, box, place, rod, sheet

from workbench.core.arrays import Floats
from workbench.core.cloud import PointCloud
from workbench.core.labels import GROUND

SEED = 1
MATT = Material(0.8)
WALL = 0.003
"""The thickness of cups and bowls."""

# A structured-light camera measures disparity, so its errors grow with the square of the depth.
DEPTH_STEP = 0.0029
DEPTH_NOISE = 0.0014
"""Both at a depth of 1 m."""
PROJECTOR = np.array([0.075, 0.0, 0.0])
"""In the camera's frame. What it does not light has no depth."""
LEAST_SQUARENESS = 0.17
"""The cosine of the angle at which half of the pixels fail."""


class Camera(NamedTuple):
    """It looks at the middle of the table."""

    width: int = 300
    height: int = 210
    focal_length: float = 380.0
    """In pixels."""
    distance: float = 0.85
    pitch: float = 42.0
    """Degrees below the horizon."""
    heading: float = 0.0
    """Degrees by which it is moved anticlockwise around the table."""
    noise: float = DEPTH_NOISE
    step: float = DEPTH_STEP
    blur: float = 1.3
    """In pixels: how far neighbouring pixels share their noise."""

    @property
    def axes(self) -> Floats:
        """Rows: the directions of its x, y and z in the scene."""
        turn = Rotation.from_euler("xz", [-90 - self.pitch, self.heading], degrees=True)
        return np.asarray(turn.as_matrix().T)

    def to_scene(self, xyz: Floats) -> Floats:
        return (xyz - [0, 0, self.distance]) @ self.axes


def carton(width: float, depth: float, height: float) -> Model:
    return [box((-width / 2, width / 2), (-depth / 2, depth / 2), (0, height), MATT)]


def turned(*profile: tuple[float, float]) -> Model:
    """The surface that a line of (radius, z) points sweeps out around the z axis."""
    radii, heights = np.array(profile).T[:, :, None]
    angles = np.linspace(0, 2 * np.pi, 49)
    grid = np.broadcast_arrays(radii * np.cos(angles), radii * np.sin(angles), heights)
    return [sheet(np.stack(grid, axis=-1), MATT)]


def can(radius: float, height: float) -> Model:
    return turned((0, 0), (radius, 0), (radius, height), (0, height))


def cup(radius: float, height: float) -> Model:
    inner = radius - WALL
    return turned((radius, 0), (radius, height), (inner, height), (inner, 0.008), (0, 0.008))


def mug(radius: float, height: float) -> Model:
    """A cup with a handle on its +x side."""
    angles = np.linspace(-np.pi / 2, np.pi / 2, 9)
    bends = np.c_[
        radius + 0.03 * np.cos(angles), 0 * angles, height * (0.53 + 0.3 * np.sin(angles))
    ]
    bends[[0, -1], 0] += WALL
    return [*cup(radius, height), *(rod(*ends, 0.006, MATT) for ends in pairwise(bends))]


def bowl(radius: float, height: float) -> Model:
    angles = np.linspace(0.4, np.pi / 2, 10)
    outside = [(radius * np.sin(angle), height * (1 - np.cos(angle))) for angle in angles]
    inside = [(across - WALL, min(z + WALL, height)) for across, z in reversed(outside)]
    return turned((outside[0][0], 0), *outside, *inside, (0, inside[-1][1]))


def make() -> PointCloud:
    objects = [
        place(carton(0.22, 0.16, 0.04), -0.15, -0.03, 0, 20),
        place(carton(0.12, 0.08, 0.05), -0.15, -0.02, 0.04, -25),
        place(carton(0.17, 0.055, 0.13), -0.1, 0.15, 0, 15),
        place(can(0.075, 0.05), 0.1, 0.12, 0),
        place(can(0.033, 0.11), 0.11, 0.13, 0.05),
        place(can(0.032, 0.1), 0.03, -0.05, 0),
        place(carton(0.06, 0.06, 0.07), 0.092, -0.05, 0),
        place(bowl(0.07, 0.06), 0.19, -0.13, 0),
        place(cup(0.042, 0.09), 0.26, 0.06, 0),
    ]
    return photograph(objects, Camera(), np.random.default_rng(SEED))


def photograph(objects: list[Model], camera: Camera, rng: Generator) -> PointCloud:
    """The pixels that have a depth, with z along the view and y down. Objects are numbered."""
    table = [box((-0.55, 0.55), (-0.45, 0.45), (-0.03, 0), MATT)]
    labelled = [(GROUND, table), *enumerate(objects)]
    parts = [part for _, model in labelled for part in model]
    part_labels = np.array([label for label, model in labelled for _ in model], dtype=np.int32)

    axes = camera.axes
    lens = -camera.distance * axes[2]
    rows, columns = np.indices((camera.height, camera.width)).reshape(2, -1)
    pixels = np.column_stack([columns - camera.width / 2, rows - camera.height / 2])
    rays = np.column_stack([pixels / camera.focal_length, np.ones(len(pixels))])

    # Depth comes from matching patches of a pattern, which makes outlines ragged.
    wobble = np.column_stack([_ripples(camera, rng), _ripples(camera, rng), np.zeros(len(rays))])
    seen = rays + 0.6 * wobble / camera.focal_length
    depths, normals, struck = cast_rays(parts, lens, seen @ axes)
    is_hit = np.isfinite(depths)
    depths = np.where(is_hit, depths, 1.0)
    lit, _, _ = cast_rays(
        parts, lens + PROJECTOR @ axes, (seen * depths[:, None] - PROJECTOR) @ axes
    )
    squareness = abs(np.vecdot(normals, seen @ axes)) / np.linalg.norm(seen, axis=1)
    kept = is_hit & (lit > 0.995) & (squareness > LEAST_SQUARENESS + 0.05 * _ripples(camera, rng))

    disparities = 1 / depths + camera.noise * _ripples(camera, rng)
    depths = np.round(1 / (np.round(disparities / camera.step) * camera.step), 3)
    xyz = rays * depths[:, None]
    return PointCloud(xyz[kept], attributes={"label": part_labels[struck][kept]})


def _ripples(camera: Camera, rng: Generator) -> Floats:
    """Noise of unit variance for each pixel, which neighbouring pixels partly share."""
    noise = gaussian_filter(rng.normal(size=(camera.height, camera.width)), camera.blur).ravel()
    return np.asarray(noise / noise.std())
