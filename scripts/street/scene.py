"""Where everything stands: a crossroads with houses on three corners and a park on the fourth."""

import numpy as np
from numpy.random import Generator

from street import models
from street.solids import Material, Model, box, hull, place, sheet, tiers

ASPHALT = Material(0.22, roughness=0.003)
GRASS = Material(0.45, loss=0.05, roughness=0.035)
PAVING = Material(0.38, roughness=0.004)
ROAD_PAINT = Material(0.85)

EXTENT = 100.0
HALF_WIDTH = 5.6
KERB = 0.13
CROWN = 0.09
SIDE_STREET = (11.0, 19.0)
"""Its two kerbs, along x."""

SENSOR = (0.0, -1.6, CROWN + 1.73)
"""On the roof of a car in the right-hand lane."""


def ground(rng: Generator) -> Model:
    everywhere = (-EXTENT, EXTENT)
    across = np.linspace(-HALF_WIDTH, HALF_WIDTH, 29)
    corners = [
        tiers([(z, x, y, 3.0) for z in (-0.1, KERB)], PAVING)
        for x in [(-EXTENT, SIDE_STREET[0]), (SIDE_STREET[1], EXTENT)]
        for y in [(-EXTENT, -HALF_WIDTH), (HALF_WIDTH, EXTENT)]
    ]
    dashes = [((x, x + 3.0), (-0.07, 0.07)) for x in [*range(-60, 0, 6), *range(22, 60, 6)]]
    zebra = [((5.0, 8.0), (y, y + 0.5)) for y in np.arange(-4.75, 5)]
    markings = [
        hull([(x, y, _camber(y) + z) for x in xs for y in ys for z in (-0.01, 0.002)], ROAD_PAINT)
        for xs, ys in dashes + zebra
    ]
    return [
        box(everywhere, everywhere, (-0.1, 0), ASPHALT),
        hull([(x, y, _camber(y)) for x in everywhere for y in across], ASPHALT),
        *corners,
        *markings,
        *_lawn(rng),
    ]


def on_road(model: Model, x: float, y: float, heading: float) -> Model:
    return place(model, x, y, _camber(y), heading)


def on_pavement(model: Model, x: float, y: float, heading: float = 0) -> Model:
    return place(model, x, y, KERB, heading)


def objects(rng: Generator) -> list[Model]:
    return [
        on_road(models.car(0.45), 12.5, -1.9, 0),
        on_road(models.car(0.30, estate=True), -1.5, 4.5, 181),
        on_road(models.car(0.15), -8.0, 4.6, 179),
        on_road(models.car(0.50), -21.0, 4.5, 180),
        on_road(models.car(0.40), -7.5, -4.6, 1),
        on_road(models.car(0.25, estate=True), -14.0, -1.5, 0),
        on_road(models.car(0.35, estate=True), 24.0, 1.8, 180),
        on_road(models.car(0.55), 29.0, -4.6, 0),
        on_road(models.car(0.40), 17.0, -11.5, 90),
        on_road(models.van(), 13.2, 10.5, -90),
        on_road(models.cyclist(), 2.0, 2.0, 180),
        on_road(models.pedestrian(1.80, 0.30), 6.6, 0.6, 90),
        on_road(models.pedestrian(1.66, 0.22), 6.2, -4.2, 95),
        on_pavement(models.pedestrian(1.72, 0.28), 0.8, -7.2),
        on_pavement(models.pedestrian(1.25, 0.20), -0.6, -7.0),
        on_pavement(models.pedestrian(1.84, 0.05), 7.4, 7.0, -90),
        on_pavement(models.pedestrian(1.70, 0.26), 20.8, -8.0, 160),
        *fixtures(rng),
    ]


def fixtures(rng: Generator) -> list[Model]:
    """Street furniture, plants and houses."""
    trees = [(-3, 7.0, 5), (-17, 7.0, 5.5), (24, -6.9, 5), (36, -6.9, 5.5), (31, 7.0, 5)]
    park_trees = [(3, -14, 5), (-6, -19, 6), (-15, -13, 5.5), (6, -27, 7), (-24, -23, 7)]
    return [
        on_pavement(models.sign(), 4.2, -6.1, 180),
        on_pavement(models.sign(), 8.8, 6.4),
        on_pavement(models.sign(), 20.2, 7.2, 180),
        on_pavement(models.litter_bin(), -2.8, -6.4),
        *[on_pavement(models.street_lamp(), x, 6.1, -90) for x in (-12, 3, 26)],
        *[on_pavement(models.street_lamp(), x, -6.1, 90) for x in (-20, 8.5)],
        *[on_pavement(models.tree(height, rng), x, y) for x, y, height in trees + park_trees],
        on_pavement(models.shrub(4.5, 1.2, rng), -5.5, -9.8),
        on_pavement(models.shrub(2.0, 1.5, rng), 7.5, -11.5, 40),
        on_pavement(models.building(5, 0.40), -7.5, 10.5),
        on_pavement(models.building(6, 0.30), -29.0, 11.2),
        on_pavement(models.building(5, 0.45), -48.0, 10.0),
        on_pavement(models.building(8, 0.35), 22.5, 10.2),
        on_pavement(models.building(7, 0.42), 22.5, -10.5, -90),
        on_pavement(models.building(5, 0.33), 52.0, -10.5, 180),
        on_pavement(models.building(9, 0.40), 2.0, -36.0, 180),
        on_pavement(models.building(6, 0.36), -33.0, -10.5, 180),
    ]


def _camber(y: float) -> float:
    """The height of the road, which falls from its crown to the gutters."""
    return CROWN * max(0.0, 1 - (y / HALF_WIDTH) ** 2)


def _lawn(rng: Generator) -> Model:
    """The park's grass, which rolls gently."""
    x, y = np.meshgrid(np.linspace(-31, 8.5, 80), np.linspace(-34, -8.6, 52))
    waves = rng.normal(0, 0.45, (12, 2))
    swell = sum(np.sin(along * x + across * y) for along, across in waves)
    return [sheet(np.stack([x, y, KERB + 0.08 + 0.016 * swell], axis=-1), GRASS)]
