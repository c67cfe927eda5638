"""A spinning 64-beam sensor, with the faults of a real one."""

from dataclasses import astuple

import numpy as np
import open3d as o3d
from numpy.random import Generator
from numpy.typing import ArrayLike

from street.solids import Model, Part
from workbench.core.arrays import Floats, Indices
from workbench.core.cloud import PointCloud
from workbench.core.labels import GROUND, NOISE

# In degrees. The beams are closer together near the horizon, where things are far away.
ELEVATIONS = np.interp(np.arange(64), [0, 12, 42, 63], [11.0, 2.0, -9.0, -23.0])
FIRINGS_PER_TURN = 1650
MAX_RANGE = 80.0
RANGE_NOISE = 0.012
FAINTEST_ECHO = 2e-5
"""The strength, as intensity over range squared, at which half of the echoes go unnoticed."""
DUST = 4e-4
"""The share of beams that echo from thin air."""


def sweep(
    ground: Model,
    objects: list[Model],
    sensor: ArrayLike,
    rng: Generator,
    elevations: Floats = ELEVATIONS,
    firings: int = FIRINGS_PER_TURN,
    rotation: Floats | None = None,
) -> PointCloud:
    """One turn, beam by beam, in the sensor's own frame. Objects are numbered as listed."""
    labelled = [(GROUND, ground), *enumerate(objects)]
    parts = [part for _, model in labelled for part in model]
    part_labels = np.array([label for label, model in labelled for _ in model], dtype=np.int32)

    directions = _beam_directions(elevations, firings, rng)
    rays = directions if rotation is None else directions @ rotation.T
    ranges, normals, struck = cast_rays(parts, sensor, rays)
    materials = np.array([astuple(part.material) for part in parts])
    reflectivity, loss, roughness = materials[struck].T

    # Every ray draws the same random numbers whatever it hits, so a ray that rounding sends
    # past an edge on another processor changes one point and no more.
    count = len(directions)
    squareness = np.abs(np.sum(normals * rays, axis=1))
    gain = np.repeat(rng.normal(1, 0.07, len(elevations)), firings)
    intensity = reflectivity * squareness**0.3 * gain * rng.normal(1, 0.08, count)
    echo = intensity / ranges**2 * np.sqrt(squareness)
    noticed = rng.random(count) < (1 - loss) * echo**2 / (echo**2 + FAINTEST_ECHO**2)
    kept = noticed & (ranges < MAX_RANGE)

    ranges = ranges + rng.normal(0, np.hypot(RANGE_NOISE, roughness))
    dust = rng.random(count) < DUST
    ranges = np.where(dust, ranges * rng.uniform(0.3, 0.7, count), ranges)
    intensity = np.where(dust, 0.02, intensity)
    labels = np.where(dust, NOISE, part_labels[struck])

    attributes = {
        "intensity": np.round(255 * intensity[kept].clip(0, 1)).astype(np.uint8),
        "label": labels[kept],
    }
    return PointCloud(directions[kept] * ranges[kept, None], attributes=attributes)


def _beam_directions(elevations: Floats, firings: int, rng: Generator) -> Floats:
    """Each beam is slightly out of true, and fires out of step with its neighbours."""
    beams = len(elevations)
    elevation = np.radians(rng.normal(elevations, 0.04))[:, None]
    azimuth = (np.arange(firings) + rng.random((beams, 1))) * 2 * np.pi / firings
    elevation = elevation + np.radians(rng.normal(0, 0.006, azimuth.shape))
    level = np.cos(elevation)
    axes = [level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)]
    return np.stack(axes, axis=-1).reshape(-1, 3)


def cast_rays(
    parts: list[Part], sensor: ArrayLike, directions: Floats
) -> tuple[Floats, Floats, Indices]:
    """Each ray's range, and the normal and part that it meets. A miss has infinite range."""
    corners = np.concatenate([part.triangles for part in parts]).reshape(-1, 3) - np.asarray(sensor)
    scene = o3d.t.geometry.RaycastingScene()
    scene.add_triangles(
        corners.astype(np.float32), np.arange(len(corners), dtype=np.uint32).reshape(-1, 3)
    )
    rays = np.hstack([np.zeros_like(directions), directions]).astype(np.float32)
    hits = {name: values.numpy() for name, values in scene.cast_rays(rays).items()}
    owners = np.repeat(np.arange(len(parts), dtype=np.int32), [len(p.triangles) for p in parts])
    triangles = np.where(np.isfinite(hits["t_hit"]), hits["primitive_ids"], 0)
    return hits["t_hit"].astype(np.float64), hits["primitive_normals"], owners[triangles]
