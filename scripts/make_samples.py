"""Makes the simulated clouds in sample_clouds/. Each point's true object is its `label`."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import fruit
import numpy as np
import tabletop
import terrain
from numpy.random import Generator
from PIL import Image
from room.scene import furnished, laser_scan
from scipy.spatial import KDTree
from street import drive, lidar, scene
from street.solids import random_directions

from workbench import formats
from workbench.core.arrays import Floats
from workbench.core.cloud import PointCloud, Source
from workbench.core.labels import NOISE
from workbench.core.resources import SAMPLE_CLOUDS

SEED = 1


def street(rng: Generator) -> PointCloud:
    return lidar.sweep(scene.ground(rng), scene.objects(rng), scene.SENSOR, rng)


def room(rng: Generator) -> PointCloud:
    scan = laser_scan(furnished(rng), rng, step=1.1)
    return replace(scan, xyz=scan.xyz.round(3), source=Source(unit="m"))


def shapes(rng: Generator) -> PointCloud:
    """Five surfaces of about the same density, well apart, in a thin haze of noise."""
    surfaces = [
        random_directions(5000, rng) + np.array([-3.2, -1.8, 1.0]),
        _cube(6000, rng) * 0.8 + np.array([0.0, 2.0, 0.8]),
        _cone(3500, rng) + np.array([3.2, -1.8, 0.0]),
        _helix(4000, rng) + np.array([-3.6, 2.2, 0.1]),
        _torus(4500, 0.3, rng) * 0.9 + np.array([0.0, -2.0, 0.3]),
    ]
    objects = [rng.normal(points, 0.01) for points in surfaces]
    haze = rng.uniform((-5, -3.6, 0), (5, 3.6, 3), (300, 3))
    # A stray point that lies on an object could not be told from the object's own.
    clearance, _ = KDTree(np.concatenate(objects)).query(haze)
    return _shuffled(objects, rng, noise=haze[clearance > 0.3])


def rings(rng: Generator) -> PointCloud:
    """Two links of a chain: no plane separates them, so k-means cannot."""
    flat = _torus(5000, 0.18, rng) - (0.5, 0, 0)
    upright = _torus(5000, 0.18, rng)[:, [0, 2, 1]] + (0.5, 0, 0)
    return _shuffled([rng.normal(ring, 0.01) for ring in (flat, upright)], rng)


def moons(rng: Generator) -> PointCloud:
    arc = _circle(np.linspace(0, np.pi, 750))
    return _shuffled([rng.normal(arc, 0.05), rng.normal(np.array([1, 0.5]) - arc, 0.05)], rng)


def circles(rng: Generator) -> PointCloud:
    circle = _circle(np.linspace(0, 2 * np.pi, 750, endpoint=False))
    return _shuffled([rng.normal(circle * radius, 0.045) for radius in (1, 0.5)], rng)


def blobs(rng: Generator) -> PointCloud:
    return _shuffled([rng.normal(at, 1, (500, 2)) for at in [(-6, -3), (0, 5), (6, -2)]], rng)


def varied(rng: Generator) -> PointCloud:
    spreads = {(-8, -4): 1.0, (-1, 1): 2.2, (6, 2): 0.5}
    return _shuffled([rng.normal(at, spread, (500, 2)) for at, spread in spreads.items()], rng)


def aniso(rng: Generator) -> PointCloud:
    """Parallel streaks, longer than they are apart."""
    along, across = np.array([0.8, -0.6]), np.array([0.6, 0.8])
    streaks = [rng.normal(at, (1.4, 0.17), (500, 2)) for at in [(-1, -1.6), (0.8, 0), (0, 1.6)]]
    return _shuffled([streak @ np.array([along, across]) for streak in streaks], rng)


SAMPLES: dict[str, Callable[[Generator], PointCloud]] = {
    "street.ply": street,
    "tabletop.ply": lambda _: tabletop.make(),
    "room.laz": room,
    "terrain.laz": lambda _: terrain.make(),
    "shapes.ply": shapes,
    "rings.ply": rings,
    "moons.csv": moons,
    "circles.csv": circles,
    "blobs.csv": blobs,
    "varied.csv": varied,
    "aniso.csv": aniso,
}


def _circle(angles: Floats) -> Floats:
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _cube(count: int, rng: Generator) -> Floats:
    points = rng.uniform(-1, 1, (count, 3))
    points[np.arange(count), rng.integers(3, size=count)] = rng.choice([-1, 1], count)
    return points


def _cone(count: int, rng: Generator) -> Floats:
    radii = np.sqrt(rng.random(count))  # The root spreads them evenly over the area.
    around = _circle(rng.uniform(0, 2 * np.pi, count))
    return np.column_stack([around * radii[:, None], 2.6 * (1 - radii)])


def _helix(count: int, rng: Generator) -> Floats:
    turns = rng.uniform(0, 3.5, count)
    wire = np.column_stack([0.7 * _circle(2 * np.pi * turns), 0.75 * turns])
    return wire + 0.1 * random_directions(count, rng)


def _torus(count: int, tube_radius: float, rng: Generator) -> Floats:
    around, section = (_circle(rng.uniform(0, 2 * np.pi, count)) for _ in range(2))
    outward, up = tube_radius * section.T
    return np.column_stack([around * (1 + outward[:, None]), up])


def _shuffled(objects: list[Floats], rng: Generator, noise: Floats | None = None) -> PointCloud:
    """One cloud whose row order gives nothing away."""
    groups = dict(enumerate(objects)) | ({} if noise is None else {NOISE: noise})
    points = np.concatenate(list(groups.values()))
    labels = np.repeat(list(groups), [len(each) for each in groups.values()]).astype(np.int32)
    order = rng.permutation(len(points))
    return PointCloud(points[order], attributes={"label": labels[order]})


def _save(path: Path, cloud: PointCloud) -> None:
    """Write with no more digits than matter, to keep the files small."""
    if path.suffix == ".laz":
        formats.write(path, cloud)
        return
    if path.suffix == ".ply":
        formats.write(path, replace(cloud, xyz=cloud.xyz.astype(np.float32).astype(np.float64)))
        return
    # The program's own writer adds a z column, and these stand for 2D files from elsewhere.
    table = np.column_stack([cloud.xyz[:, :2], cloud.attributes["label"]])
    with formats.saving(path) as file:
        np.savetxt(file, table, fmt="%.4f,%.4f,%d", header="x,y,label", comments="")


def _save_drive(folder: Path, frames: range) -> None:
    """To the centimetre, which is within the sensor's noise and keeps the files small."""
    folder.mkdir(exist_ok=True)
    for frame, sweep in zip(frames, drive.sweeps(frames, np.random.default_rng(SEED)), strict=True):
        cloud = replace(sweep, xyz=sweep.xyz.round(2), source=Source(unit="m"))
        _save(folder / f"{frame:06d}.laz", cloud)
    times = np.arange(drive.FRAMES) / drive.RATE
    poses = np.array([drive.pose(time)[:3].ravel() for time in times])
    for name, table, digits in [("times.txt", times, "%.1f"), ("poses.txt", poses, "%.6f")]:
        with formats.saving(folder / name) as file:
            np.savetxt(file, table, fmt=digits)
    print(f"{folder.name}: {len(frames)} frames")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=SAMPLE_CLOUDS)
    parser.add_argument("--every", type=int, default=1, help="Make every Nth frame of the drive")
    arguments = parser.parse_args()
    folder = arguments.folder
    _save_drive(folder / "drive", range(0, drive.FRAMES, arguments.every))
    for name, make in SAMPLES.items():
        cloud = make(np.random.default_rng(SEED))
        _save(folder / name, cloud)
        print(f"{name}: {len(cloud):,} points")
    Image.fromarray(fruit.picture(np.random.default_rng(SEED))).save(folder / "fruit.png")


if __name__ == "__main__":
    main()
