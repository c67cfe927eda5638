"""Simulated scans of any size for the presets. No preset was tuned on them.

Land and forest plots grow in area, as surveys do. A room, a picture and a sweep grow in detail.
"""

import math

import numpy as np
from numpy.random import Generator

from benchmarks.growth.shapes import Shape, pixels
from workbench.core.arrays import Floats

_MAP_ORIGIN = 500_000, 5_400_000, 300
_LAND_DENSITY, _PLOT_DENSITY = 10, 1000
"""In points per square metre."""


def _hills(x: Floats, y: Floats) -> Floats:
    return np.asarray(4 * np.sin(x / 47) + 3 * np.cos(y / 31))


def _land(count: int, random: Generator) -> Floats:
    """Hills from the air. Each square of 14 m has a tree, a house with a gable roof, or nothing."""
    places = random.uniform(0, math.sqrt(count / _LAND_DENSITY), (2, count))
    squares = (places // 14).astype(int)
    own = random.random((5, squares.max() + 1, squares.max() + 1))[:, squares[0], squares[1]]
    kind, size, tall = own[:3]
    middles = squares * 14 + 5 + 4 * own[3:]
    (across, along), heights = abs(places - middles), _hills(*places)
    crown = (8 + 14 * tall) * (1 - 0.5 * (np.hypot(across, along) / (2.5 + 2.5 * size)) ** 2)
    is_tree = (kind < 0.6) & (crown > 4 + 7 * tall) & (random.random(count) < 0.8)
    is_house = (kind > 0.85) & (across < 3 + size) & (along < 5)
    heights += np.where(is_tree, crown - random.exponential(0.7, count), 0)
    heights = np.where(is_house, _hills(*middles) + 6 + 4 * tall - 0.6 * across, heights)
    return np.column_stack([*places, random.normal(heights, 0.03)]) + _MAP_ORIGIN


def _plot(count: int, random: Generator) -> Floats:
    """A forest from below, with a tree on each 25 square metres: ground, stems and foliage."""
    rows = max(round(math.sqrt(count / _PLOT_DENSITY) / 5), 1)
    feet = (np.argwhere(np.ones((rows, rows))) + random.uniform(0.2, 0.8, (rows**2, 2))) * 5
    radii, tops = random.uniform((0.08, 12), (0.3, 20), (rows**2, 2)).T
    tree, part = random.integers(rows**2, size=count), random.integers(3, size=count)
    rise, turn = random.random(count), random.uniform(0, 2 * np.pi, count)
    heights = tops[tree] * np.choose(part, [0, 0.8 * rise**2, 0.5 + 0.5 * rise])
    foliage = 2.5 * (1 - rise) * np.sqrt(random.random(count))
    reach = np.where(part == 1, radii[tree] * (1 - heights / 30), foliage)
    xy = feet[tree] + reach[:, None] * np.column_stack([np.cos(turn), np.sin(turn)])
    xy[part == 0] = random.uniform(0, 5 * rows, (np.count_nonzero(part == 0), 2))
    return random.normal(np.column_stack([xy, heights + _hills(*xy.T)]), 0.004)


def _ranges(rays: Floats, lows: Floats, highs: Floats) -> Floats:
    """The distance from the origin along each of the (3, N) rays to the first box that it meets."""
    nearest = np.full(rays.shape[1], np.inf)
    for low, high in zip(lows, highs, strict=True):
        ends = low[:, None] / rays, high[:, None] / rays
        near, far = np.minimum(*ends).max(axis=0), np.maximum(*ends).min(axis=0)
        hit = np.where(near > 0, near, far)  # A box around the origin is seen from inside.
        np.minimum(nearest, hit, out=nearest, where=(near < far) & (far > 0))
    return nearest


def _scanned(azimuths: Floats, elevations: Floats, boxes: Floats, random: Generator) -> Floats:
    """Each of the `boxes` is a lower and an upper corner."""
    level = np.cos(elevations)
    rays = np.array([level * np.cos(azimuths), level * np.sin(azimuths), np.sin(elevations)]) + 1e-9
    ranges = random.normal(_ranges(rays, boxes[:, 0], boxes[:, 1]), 0.004)
    return np.ascontiguousarray((rays * ranges).T)


def _room(count: int, random: Generator) -> Floats:
    """A laser scan of a room with a ring of cupboards and chests."""
    turns = np.arange(9) * 0.7
    corners = np.column_stack([3 * np.cos(turns) - 0.4, 2 * np.sin(turns) - 0.4, np.full(9, -1.5)])
    things = np.stack([corners, corners + random.uniform(0.4, (0.9, 0.9, 1.6), (9, 3))], axis=1)
    down, across = pixels(count)
    boxes = np.concatenate([things, [[(-4.3, -3.1, -1.5), (3.9, 3.3, 1.2)]]])
    return _scanned(across * 2 * np.pi, np.radians(80 - 140 * down), boxes, random)


def sweep(count: int, random: Generator, second: float = 0.0) -> Floats:
    """From a car that drives at 8 m/s past parked cars and poles, and meets oncoming ones."""
    slots = np.arange(-5, 6) + round(8 * second / 9)
    boxes = [[(-90.0, -11.0, -1.8), (90.0, 12.0, 9.0)]]
    for slot in slots.tolist():
        x = 9 * slot + 2 * math.sin(slot**2) - 8 * second
        boxes.append([(x, -5.5, -1.6), (x + 4.2, -3.8, -0.3)])
        boxes.append([(x, 8, -1.8), (x + 0.25, 8.25, 3)])
    for x in (np.arange(3) * 40 - 15 * second) % 120 - 60:
        boxes.append([(x, 2.5, -1.6), (x + 4.4, 4.3, -0.2)])
    beams = 32 if count < 50_000 else 64
    along, beam = np.divmod(np.arange(count), beams)
    elevations = np.radians(2 - 26 * beam / beams)
    return _scanned(along * beams / count * 2 * np.pi, elevations, np.array(boxes), random)


def _picture(count: int, random: Generator) -> Floats:
    """Its colours follow these positions, which makes curved bands."""
    down, across = pixels(count)
    return np.column_stack([12 * across, 12 * down, 12 * np.sin(5 * across) * np.cos(7 * down)])


LAND, PLOT, ROOM = Shape("land", _land), Shape("plot", _plot), Shape("room", _room)
STREET, PHOTO = Shape("street", sweep), Shape("photo", _picture, file="cloud.png")
SCENES = LAND, PLOT, ROOM, STREET, PHOTO
