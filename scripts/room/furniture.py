"""Furniture of random sizes, alone and in groups that touch.

A piece is centred on the origin and faces -y, so its back is towards a wall at +y.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from street.models import pedestrian
from street.solids import Material, Model, Part, Span, box, ellipsoid, hull, place, rod

MATT = Material(0.6)


def block(width: float, depth: float, z: Span, x: float = 0.0, y: float = 0.0) -> Part:
    return box((x - width / 2, x + width / 2), (y - depth / 2, y + depth / 2), z, MATT)


def _drum(radius: float, z: Span) -> Part:
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    return hull(
        [(radius * np.cos(a), radius * np.sin(a), each) for a in angles for each in z], MATT
    )


def _legs(width: float, depth: float, height: float, side: float) -> Model:
    x, y = (width - side) / 2, (depth - side) / 2
    return [block(side, side, (0, height), i * x, j * y) for i in (-1, 1) for j in (-1, 1)]


def _table(width: float, depth: float, height: float, rng: Generator) -> Model:
    under, inset = height - rng.uniform(0.025, 0.05), rng.uniform(0, 0.15)
    top = block(width, depth, (under, height))
    if rng.random() < 0.25:
        return [top, *(block(0.03, depth, (0, under), x * (width / 2 - 0.02)) for x in (-1, 1))]
    apron = [block(width - inset, depth - inset, (under - 0.07, under))] * (rng.random() < 0.4)
    return [top, *apron, *_legs(width - inset, depth - inset, under, rng.uniform(0.04, 0.07))]


def _chair(rng: Generator) -> Model:
    """The front of its back is at y = 0.2."""
    width, seat, top = rng.uniform((0.4, 0.42, 0.82), (0.48, 0.5, 1.05))
    lean, low = rng.uniform(0, 0.08), seat + rng.choice([0, 0.15])
    rails = [(0.2, low), (0.24, low), (0.2 + lean, top), (0.24 + lean, top)]
    parts = [
        block(width, 0.46, (seat - 0.04, seat), y=0.01),
        hull([(x * width / 2, y, z) for x in (-1, 1) for y, z in rails], MATT),
        *(block(0.035, 0.035, (seat, low + 0.01), x * (width / 2 - 0.02), 0.22) for x in (-1, 1)),
    ]
    if rng.random() < 0.7:
        return parts + _legs(width, 0.46, seat - 0.04, 0.035)
    angles = np.arange(5) * 2 * np.pi / 5
    feet = [
        rod((0, 0, 0.1), (0.28 * np.cos(a), 0.28 * np.sin(a), 0.04), 0.02, MATT) for a in angles
    ]
    return [*parts, *feet, _drum(0.03, (0.1, seat - 0.04))]


def _person(rng: Generator) -> Model:
    return place(pedestrian(rng.uniform(1.55, 1.9), rng.uniform(0, 0.15)), 0, 0, 0, -90)


def _clutter(x: float, y: float, z: float, rng: Generator) -> Model:
    """A carton, a vase or a monitor."""
    width, depth, height = rng.uniform((0.15, 0.12, 0.1), (0.35, 0.25, 0.3))
    monitor = [
        block(0.2, 0.16, (0, 0.015)),
        block(0.05, 0.03, (0, 0.2), y=0.03),
        block(0.5, 0.03, (0.12, 0.44)),
    ]
    kinds = [block(width, depth, (0, height))], [_drum(depth / 2, (0, height + 0.08))], monitor
    return place(kinds[rng.integers(3)], x, y, z, rng.uniform(-25, 25))


def dining_set(rng: Generator) -> list[Model]:
    """Some of the chairs are pushed in until their backs touch the table."""
    width, depth, height = rng.uniform((1.2, 0.8, 0.72), (2.1, 1.05, 0.78))
    chair, pieces = _chair(rng), [_table(width, depth, height, rng)]
    for x in np.linspace(-1, 1, int(width / 0.6)) * (width / 2 - 0.36):
        for side in (-1, 1):
            out = rng.choice([0, rng.uniform(0.05, 0.4)])
            heading = 90 - 90 * side + out * rng.uniform(-50, 50)
            if rng.random() < 0.8:
                pieces.append(place(chair, x, side * (depth / 2 - 0.2 + out), 0, heading))
    return pieces + [_clutter(rng.uniform(-0.3, 0.3), 0, height, rng)] * int(rng.integers(2))


def round_table(rng: Generator) -> list[Model]:
    radius, height = rng.uniform((0.45, 0.72), (0.6, 0.76))
    table = [
        _drum(radius, (height - 0.03, height)),
        _drum(0.05, (0, height)),
        _drum(0.2, (0, 0.03)),
    ]
    chairs = [place(_chair(rng), 0, radius - rng.uniform(-0.15, 0.15), 0) for _ in range(3)]
    return [table, *(place(each, 0, 0, 0, 120 * turn) for turn, each in enumerate(chairs))]


def desk(rng: Generator) -> list[Model]:
    """It has a chair, things on it, and often a person or a cabinet against one end."""
    width, depth, height = rng.uniform((1.2, 0.6, 0.72), (1.8, 0.8, 0.78))
    out = rng.uniform(0, 0.5)
    pieces = [
        _table(width, depth, height, rng),
        place(_chair(rng), 0, 0.2 - depth / 2 - out, 0, 180 + out * rng.uniform(-60, 60)),
        *(_clutter(x * width / 4, 0.05, height, rng) for x in (-1, 1) if rng.random() < 0.7),
    ]
    if rng.random() < 0.5:
        pieces.append(place(_person(rng), width / 2 + 0.13, -0.05, 0, -90))
    if rng.random() < 0.5:
        pieces.append(
            [block(0.45, 0.5, (0, rng.uniform(0.9, 1.4)), -width / 2 - 0.225, depth / 2 - 0.25)]
        )
    return pieces


def cabinets(rng: Generator) -> list[Model]:
    """Up to three, side by side."""
    pieces, left = [], 0.0
    for height in rng.permutation([0.6, 0.9, 1.3, 1.9])[: rng.integers(1, 4)]:
        width, depth, top = rng.uniform((0.5, 0.35, height), (1.2, 0.6, height + 0.2))
        pieces.append([block(width, depth, (0, top), left + width / 2, -depth / 2)])
        if top < 1.2 and rng.random() < 0.4:
            pieces.append(_clutter(left + width / 2, -depth / 2, top, rng))
        left += width + rng.choice([0, 0.1])
    return pieces


def bookcase(rng: Generator) -> list[Model]:
    width, depth, height = rng.uniform((0.7, 0.28, 1.2), (1.3, 0.4, 2.1))
    levels = np.linspace(0.05, height - 0.025, round(height / 0.38) + 1)
    parts = [
        block(width, 0.02, (0, height), y=depth / 2 - 0.01),
        *(block(0.025, depth, (0, height), x * width / 2) for x in (-1, 1)),
        *(block(width, depth, (z, z + 0.025)) for z in levels),
    ]
    for z in levels[:-1]:
        row = rng.uniform(0.2, 0.8) * width
        parts.append(block(row, 0.2, (z, z + rng.uniform(0.2, 0.3)), (row - width) / 2))
    return [parts]


def sofa(rng: Generator) -> list[Model]:
    width, seat, arm, back = rng.uniform((0.9, 0.4, 0.55, 0.78), (2.3, 0.48, 0.66, 0.95))
    parts = [
        block(width, 0.9, (0.04, seat)),
        block(width, 0.22, (seat, back), y=0.34),
        *(block(0.16, 0.9, (0.04, arm), x * width / 2) for x in (-1, 1)),
    ]
    low_table = _table(0.9, 0.5, rng.uniform(0.35, 0.5), rng)
    return [parts, place(low_table, 0, -rng.uniform(0.9, 1.2), 0)]


def bed(rng: Generator) -> list[Model]:
    width, height, board = rng.uniform((0.9, 0.42, 0.85), (1.8, 0.58, 1.15))
    frame = [block(width, 2, (0.1, height)), block(width, 0.06, (0, board), y=1.03)]
    stand = block(0.42, 0.4, (0, rng.uniform(0.45, 0.7)), width / 2 + rng.uniform(0.21, 0.35), 0.85)
    return [frame + _legs(width, 2, 0.1, 0.06), [stand]]


def person(rng: Generator) -> list[Model]:
    return [_person(rng)]


def plant(rng: Generator) -> list[Model]:
    height = rng.uniform(0.8, 1.5)
    tips = rng.normal((0, 0, height), 0.13, (14, 3))
    stems = [rod((0, 0, 0.3), tip, 0.008, MATT) for tip in tips]
    leaves = [ellipsoid(tip, rng.uniform(0.02, 0.12, 3), MATT) for tip in tips]
    return [[_drum(0.16, (0, 0.35)), *stems, *leaves]]


def floor_lamp(rng: Generator) -> list[Model]:
    height = rng.uniform(1.4, 1.8)
    return [
        [_drum(0.14, (0, 0.03)), _drum(0.015, (0, height)), _drum(0.18, (height - 0.25, height))]
    ]


def carton(rng: Generator) -> list[Model]:
    width, depth, height = rng.uniform(0.25, 0.6, 3)
    return [[block(width, depth, (0, height))]]


Group = Callable[[Generator], list[Model]]
AGAINST_WALLS: tuple[Group, ...] = desk, desk, cabinets, cabinets, bookcase, sofa, bed
FREE_STANDING: tuple[Group, ...] = (
    dining_set,
    round_table,
    person,
    person,
    plant,
    floor_lamp,
    carton,
)
