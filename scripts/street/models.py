"""The things in a street. Each stands on z = 0 at the origin; those that move face along x."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from street.solids import (
    Material,
    Model,
    Part,
    Span,
    box,
    ellipsoid,
    hull,
    random_directions,
    rod,
    tiers,
)
from workbench.core.arrays import Floats

BARK = Material(0.30, roughness=0.015)
CLOTH = Material(0.30, roughness=0.01)
GLASS = Material(0.08, loss=0.8)
LEAF = Material(0.50, loss=0.1, roughness=0.03)
METAL = Material(0.35)
REFLECTOR = Material(1.0, loss=0.0)
RUBBER = Material(0.08, loss=0.1)
SKIN = Material(0.40)


def car(shade: float, *, estate: bool = False) -> Model:
    """A saloon or an estate. `shade` is its paint's reflectivity: dark cars lose more echoes."""
    paint = Material(shade, loss=0.02 / shade)
    body = [
        (0.24, (-2.05, 2.10), (-0.82, 0.82), 0.35),
        (0.52, (-2.20, 2.22), (-0.90, 0.90), 0.45),
        (0.76, (-2.16, 2.08), (-0.89, 0.89), 0.50),
        (0.98, (-2.05, 1.05), (-0.82, 0.82), 0.30),
    ]
    sill, eaves = ((-2.02, 1.05), (-1.75, 0.25)) if estate else ((-1.55, 1.05), (-0.90, 0.25))
    roof = [
        (1.38, eaves, (-0.63, 0.63), 0.15),
        (1.46, (eaves[0] + 0.2, 0.0), (-0.48, 0.48), 0.20),
    ]
    pillars = [
        rod((foot, side * 0.77, 0.97), (head, side * 0.60, 1.37), 0.05, paint)
        for foot, head in [(sill[0] + 0.08, eaves[0] + 0.04), (-0.3, -0.35), (0.97, 0.21)]
        for side in (-1, 1)
    ]
    return [
        tiers(body, paint),
        tiers([(0.98, sill, (-0.79, 0.79), 0.25), roof[0]], GLASS),
        tiers(roof, paint),
        *pillars,
        *[ellipsoid((0.8, y, 1.03), (0.06, 0.11, 0.07), paint) for y in (-0.95, 0.95)],
        *_wheels(axles=(-1.3, 1.35), half_track=0.91, radius=0.32),
        box((-2.21, 2.23), (-0.26, 0.26), (0.45, 0.57), REFLECTOR),  # Both number plates.
    ]


def van() -> Model:
    paint = Material(0.6, loss=0.02)
    lower = [
        (0.32, (-2.65, 2.65), (-0.97, 0.97), 0.20),
        (0.90, (-2.68, 2.68), (-1.00, 1.00), 0.25),
        (1.32, (-2.68, 1.95), (-0.99, 0.99), 0.15),
    ]
    hold = [(1.32, (-2.68, 0.70), (-0.99, 0.99), 0.1), (2.0, (-2.64, 0.70), (-0.92, 0.92), 0.1)]
    cab = [(1.32, (0.50, 1.95), (-0.96, 0.96), 0.2), (2.0, (0.50, 1.30), (-0.89, 0.89), 0.2)]
    roof = [(2.0, (-2.64, 1.32), (-0.92, 0.92), 0.1), (2.35, (-2.55, 0.70), (-0.78, 0.78), 0.2)]
    return [
        *[tiers(levels, paint) for levels in (lower, hold, roof)],
        tiers(cab, GLASS),
        *_wheels(axles=(-1.6, 1.75), half_track=1.01, radius=0.36),
        box((-2.69, 2.69), (-0.26, 0.26), (0.58, 0.70), REFLECTOR),
    ]


def pedestrian(height: float, stride: float) -> Model:
    """`stride` is how far each foot is from under the hips."""
    parts = [
        ellipsoid((0.02, 0, 1.63), (0.10, 0.085, 0.12), SKIN),
        ellipsoid((0, 0, 1.30), (0.13, 0.21, 0.22), CLOTH),
        ellipsoid((0, 0, 1.03), (0.13, 0.18, 0.22), CLOTH),
    ]
    for side in (-1, 1):
        swing, leg, arm = side * stride, side * 0.1, side * 0.25
        parts += _tube([(0, leg, 0.9), (swing / 2 + 0.05, leg, 0.5), (swing, leg, 0.07)], 0.075)
        parts += _tube([(0, arm, 1.4), (-swing / 3, arm, 1.12), (0.1 - swing, arm, 0.88)], 0.05)
    return [Part(part.triangles * height / 1.75, part.material) for part in parts]


def cyclist() -> Model:
    rear, crank, front = (-0.53, 0, 0.34), (-0.08, 0, 0.28), (0.53, 0, 0.34)
    saddle, stem = (-0.24, 0, 0.92), (0.35, 0, 0.98)
    parts = [
        *_tube([front, stem, saddle, rear, crank, stem], 0.025, METAL),
        rod((0.35, -0.28, 1.02), (0.35, 0.28, 1.02), 0.02, METAL),
        rod((-0.22, 0, 1.06), (0.04, 0, 1.40), 0.17, CLOTH),
        ellipsoid((0.17, 0, 1.66), (0.12, 0.09, 0.12), SKIN),
    ]
    for x, _, z in (rear, front):
        rim = [(x + z * np.cos(a), 0, z + z * np.sin(a)) for a in np.linspace(0, 2 * np.pi, 17)]
        parts += _tube(rim, 0.028, RUBBER)
    for side in (-1, 1):
        y, lift = side * 0.13, side * 0.13
        parts += _tube([(-0.22, y, 0.98), (0.1, y, 0.72 + lift), (-0.08, y, 0.32 + lift)], 0.07)
        parts += _tube([(0.06, side * 0.2, 1.44), (0.35, side * 0.26, 1.04)], 0.045)
    return parts


def street_lamp() -> Model:
    return [
        rod((0, 0, 0), (0, 0, 1.0), 0.10, METAL),
        *_tube([(0, 0, 1.0), (0, 0, 4.2), (0.9, 0, 4.6)], 0.06, METAL),
        ellipsoid((1.1, 0, 4.55), (0.35, 0.15, 0.09), METAL),
    ]


def sign() -> Model:
    return [
        rod((0, 0, 0), (0, 0, 2.3), 0.04, METAL),
        ellipsoid((0.05, 0, 2.05), (0.02, 0.36, 0.36), REFLECTOR),
    ]


def litter_bin() -> Model:
    levels = [(z, (-r, r), (-r, r), r - 0.02) for z, r in [(0, 0.24), (0.9, 0.3), (1.0, 0.2)]]
    return [tiers(levels, METAL)]


def tree(height: float, rng: Generator) -> Model:
    """A trunk that forks into boughs, each with a clump of leaves that beams can pass through."""
    fork = np.array([0.05, 0.03, 0.3 * height])
    crown = np.array([0.28, 0.28, 0.28]) * height
    tips = (0, 0, 0.6 * height) + random_directions(26, rng) * crown * rng.uniform(0.6, 1, (26, 1))
    centers = np.repeat(tips, 130, axis=0)
    return [
        rod((0, 0, 0), fork, 0.028 * height, BARK),
        *[rod(fork, tip, 0.035, BARK) for tip in tips[:9]],
        _leaves(centers + rng.normal(0, 0.045 * height, centers.shape), rng),
    ]


def shrub(length: float, height: float, rng: Generator) -> Model:
    count = int(900 * length * height)
    shell = random_directions(count, rng) * rng.uniform(0.7, 1.05, (count, 1))
    return [_leaves(shell * (length / 2, 0.7, 0.55 * height) + (0, 0, 0.5 * height), rng)]


def building(bays: int, shade: float) -> Model:
    """A facade that runs along x from the origin and faces -y, with recessed doors and windows."""
    wall, wood = Material(shade, roughness=0.008), Material(0.2)
    bay, storey, recess, depth = 3.0, 3.0, 0.3, 11.0
    length, height = bays * bay, 2 * storey

    def masonry(x: Span, z: Span) -> Part:
        return box(x, (0, recess + 0.05), z, wall)

    parts = [box((0, length), (recess + 0.05, depth), (0, height), wall)]
    for index in range(bays):
        start = index * bay
        opening = (start + 0.8, start + bay - 0.8)
        parts += [
            masonry((start, opening[0]), (0, height)),
            masonry((opening[1], start + bay), (0, height)),
        ]
        for floor in (0, storey):
            is_door = floor == 0 and index % 3 == 1
            sill, lintel = floor + (0.15 if is_door else 0.85), floor + 2.1
            filling = wood if is_door else GLASS
            parts += [
                masonry(opening, (floor, sill)),
                masonry(opening, (lintel, floor + storey)),
                box(opening, (recess, recess + 0.02), (sill, lintel), filling),
                box(opening, (-0.3 if is_door else -0.08, 0), (sill - 0.1, sill), wall),
            ]
    return parts


def _wheels(axles: Span, half_track: float, radius: float) -> Model:
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    rim = radius * np.column_stack([np.cos(angles), np.zeros_like(angles), np.sin(angles)])
    return [
        hull([np.add(rim, (x, side * y, radius)) for y in (half_track - 0.22, half_track)], RUBBER)
        for x in axles
        for side in (-1, 1)
    ]


def _tube(
    joints: Sequence[tuple[float, float, float]], radius: float, material: Material = CLOTH
) -> Model:
    return [rod(start, end, radius, material) for start, end in pairwise(joints)]


def _leaves(centers: Floats, rng: Generator) -> Part:
    return Part(centers[:, None] + rng.normal(0, 0.07, (len(centers), 3, 3)), LEAF)
