"""Simulated terrestrial scans of forest plots, with the position and diameter of each stem."""

from typing import NamedTuple

import numpy as np


class Plot(NamedTuple):
    xyz: np.ndarray
    tree: np.ndarray
    """For each point: its tree, -1 in undergrowth, or -2 on the ground."""
    stems: np.ndarray
    """For each tree: x, y and the diameter at 1.3 m, and its height."""
    heights: np.ndarray


def plot(seed, side=20, trees=25, shrubs=40, scanners=3, spacing=0.03, noise=0.005):
    """Leaning, bent and oval stems with branches and crowns, on a rough slope with undergrowth.

    Surfaces are sampled at `spacing`. A point is kept if it is the nearest along a scanner's ray.
    """
    random = np.random.default_rng(seed)
    gradient = random.uniform(0, 0.5) * _direction(random.uniform(0, 2 * np.pi))[:2]

    def level(xy):
        return xy @ gradient + 0.25 * np.sin(xy[..., 0] / 2.3 + seed) * np.sin(xy[..., 1] / 1.7)

    places = _apart(random, trees + scanners, side)
    places[1] = places[0] + 0.7 * _direction(seed)[:2]  # These two may touch.
    places = np.column_stack([places, level(places)])
    floor = random.uniform(0, side, (int((side / spacing / 2) ** 2), 2))
    parts = [(np.column_stack([floor, level(floor) + random.exponential(0.015, len(floor))]), -2)]
    thickets = random.uniform(0, side, (shrubs, 2))
    thickets[: trees // 4] = random.normal(places[: trees // 4, :2], 0.3)[:shrubs]
    for x, y in thickets:
        size = random.uniform([0.3, 0.3, 0.3], [0.9, 0.9, 1.1])
        center = x, y, level(np.array([x, y])) + 0.8 * size[2]
        parts.append((center + size * _ball(random, 2.5 * size.prod() / spacing**2), -1))
    stems = []
    for number, base in enumerate(places[:trees]):
        xyz, stem = _tree(random, base, spacing)
        parts.append((xyz[xyz[:, 2] > level(xyz[:, :2])], number))
        stems.append(stem)
    xyz = np.vstack([part for part, _ in parts])
    tree = np.concatenate([np.full(len(part), number) for part, number in parts])
    places[trees:, 2] += 1.6
    scans = [_scan(random, xyz, place, spacing, noise) for place in places[trees:]]
    rows, first = np.unique(np.concatenate([rows for rows, _ in scans]), return_index=True)
    xyz = np.vstack([seen for _, seen in scans])[first]
    return Plot(xyz, tree[rows], np.array(stems), xyz[:, 2] - level(xyz[:, :2]))


def _direction(azimuth, rise=0.0):
    return np.stack(np.broadcast_arrays(np.cos(azimuth), np.sin(azimuth), rise), axis=-1)


def _ball(random, count):
    xyz = random.normal(size=(int(count), 3))
    return xyz * (random.random(len(xyz)) ** (1 / 3) / np.linalg.norm(xyz, axis=1))[:, None]


def _apart(random, count, side):
    places = np.empty((0, 2))
    while len(places) < count:
        place = random.uniform(1, side - 1, 2)
        if np.linalg.norm(places - place, axis=1).min(initial=9) > 1.2:
            places = np.vstack([places, place])
    return places


def _tree(random, base, spacing):
    dbh = np.exp(random.uniform(np.log(0.08), np.log(0.7)))
    height = 4 + 22 * dbh**0.6
    lean = min(abs(random.normal(0, 0.1)), 0.3) * _direction(random.uniform(0, 2 * np.pi))
    bend, phase = random.normal(0, 0.03, 3) * (1, 1, 0), random.uniform(0, 2 * np.pi)

    def axis(z):
        z = np.asarray(z)[..., None]
        return base + lean * z / (1 + z / 25) + bend * np.sin(z / 1.5) + z * (0, 0, 1)

    def girth(z):
        return (1 - z / height) ** 0.7 * (1 + 0.3 * np.exp(-z.clip(0) / 0.35))

    z = random.uniform(-0.3, height, int(2 * np.pi * dbh * height / spacing**2))
    radii = dbh / 2 * girth(z) / girth(np.array(1.3))
    z, radii = np.compress(random.random(len(z)) < radii / dbh, [z, radii], axis=1)
    angles = random.uniform(0, 2 * np.pi, len(z))
    radii *= 1 + random.uniform(0, 0.05) * np.cos(2 * angles + phase)
    radii += 0.008 * dbh * np.sin(17 * angles + 3 * z)
    outward = _direction(angles)
    outward[:, 2] = -outward @ lean
    parts = [axis(z) + outward * (radii / np.linalg.norm(outward, axis=1))[:, None]]
    for start in random.uniform(0.8, height - 0.5, int(3 * height)):
        is_alive = start > 0.45 * height
        length = random.uniform(0.5, 1) * ((0.6 + 0.25 * (height - start)) if is_alive else 0.9)
        reach = length * _direction(random.uniform(0, 2 * np.pi), random.uniform(-0.3, 0.5))
        along = random.random((int(0.05 * length / spacing**2), 1))
        parts.append(axis(start) + along * reach + random.normal(0, 0.008, (len(along), 3)))
        if is_alive:
            foliage = _ball(random, 0.1 * length**2 / spacing**2) * (1, 1, 0.5)
            parts.append(axis(start) + 0.7 * reach + 0.4 * length * foliage)
    return np.vstack(parts), (*axis(1.3)[:2], dbh, height)


def _scan(random, xyz, scanner, spacing, noise):
    """The rows that the scanner sees, and their positions with errors of range and registration."""
    offsets = xyz - scanner
    ranges = np.linalg.norm(offsets, axis=1)
    azimuths, rises = np.arctan2(offsets[:, 1], offsets[:, 0]), np.arcsin(offsets[:, 2] / ranges)
    # A near point hides several rays, so each octave of range has a depth buffer of its own.
    is_seen = np.ones(len(xyz), bool)
    for octave in 2.0 ** np.arange(6):
        step = max(1.2 * spacing / octave, 0.002)
        columns, lines = ((azimuths + np.pi) / step).astype(int), ((rises + 2) / step).astype(int)
        rays = lines * int(2 * np.pi / step + 1) + columns
        nearest = np.full(rays.max() + 1, np.inf, np.float32)
        is_near = (ranges < 1.4 * octave) & (ranges >= 0.7 * octave * (octave > 1))
        np.minimum.at(nearest, rays[is_near], ranges[is_near].astype(np.float32))
        is_seen &= ranges < nearest[rays] + 2 * spacing
    (rows,) = np.nonzero(is_seen)
    errors = random.normal(0, noise, len(rows)) / ranges[rows]
    return rows, xyz[rows] + offsets[rows] * errors[:, None] + random.normal(0, 0.004, 3)


def matched(stems, table):
    """For each true stem, the row of the table whose stem is within its radius and 10 cm, or -1."""
    found = np.column_stack([table["stem_x"], table["stem_y"]])
    distances = np.linalg.norm(stems[:, None, :2] - np.vstack([found, [np.nan] * 2]), axis=2)
    distances = np.nan_to_num(distances, nan=np.inf)
    return np.where(distances.min(axis=1) < stems[:, 2] / 2 + 0.1, distances.argmin(axis=1), -1)
