"""Random streets that are hard to segment: things stand close together on ground that is uneven."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from street import lidar, models
from street.scene import ASPHALT, GRASS, KERB, PAVING
from street.solids import Model, box, place, sheet
from workbench.core.arrays import Floats
from workbench.core.cloud import PointCloud
from workbench.core.labels import GROUND, NOISE

BEAMS = {
    64: np.interp(np.arange(64), [0, 31, 63], [2.0, -8.3, -24.3]),
    32: np.linspace(10.7, -30.7, 32),
    16: np.linspace(15.0, -15.0, 16),
}
"""The elevations, in degrees, of three common kinds of sensor."""

_LENGTH = 60.0
_PAVEMENT = 2.6


class _Thing(NamedTuple):
    model: Model
    x: float
    y: float
    """From the middle of the road, on whichever side it stands."""
    heading: float = 0.0
    is_road_user: bool = False


class _Land(NamedTuple):
    half_width: float
    grade: float
    banks: Floats
    """The slope beyond the pavement on the right and on the left."""

    def level(self, x: ArrayLike, y: ArrayLike) -> Floats:
        out = np.abs(y) - self.half_width
        bank = self.banks[np.greater(y, 0).astype(int)] * np.clip(out - _PAVEMENT - 1, 0, 6)
        hill = self.grade * 25 * np.sin(np.divide(x, 25))
        return np.asarray(hill + bank + np.where(out > 0, KERB, -0.02 * out))

    def surfaces(self) -> Model:
        along = np.linspace(-80, 80, 81)
        verge = self.half_width + np.array([0, 0.02, _PAVEMENT])
        beyond = verge[-1] + np.array([0, 1, 7, 70])
        strips = [(np.array([-1, 0, 1]) * self.half_width, ASPHALT)]
        strips += [(side * verge, PAVING) for side in (-1, 1)]
        strips += [(side * beyond, GRASS) for side in (-1, 1)]
        grids = [(np.meshgrid(along, across), material) for across, material in strips]
        return [sheet(np.stack([*at, self.level(*at)], -1), material) for at, material in grids]


def crowded_street(seed: int, beams: int = 64) -> PointCloud:
    """A sweep whose field `label` is as in `lidar.sweep`, and `road_user` marks cars and people."""
    rng = np.random.default_rng(seed)
    land = _Land(rng.uniform(4.5, 7), rng.normal(0, 0.05), rng.choice([0, 0, 0.3, -0.3], 2))
    objects, are_road_users = [], []
    for side in (-1, 1):
        kerb = land.half_width
        for thing in (*_parked(kerb, rng), *_walking(kerb, rng), *_roadside(kerb, rng)):
            x, y = side * thing.x, side * thing.y
            heading = thing.heading + 90 * (1 - side)
            objects.append(place(thing.model, x, y, float(land.level(x, y)), heading))
            are_road_users.append(thing.is_road_user)
    sensor = (0, 0, float(land.level(0, 0)) + rng.uniform(1.7, 1.9))
    cloud = lidar.sweep(land.surfaces(), objects, sensor, rng, BEAMS[beams])

    # Some beams glance off a car or a puddle, and seem to end far under the road.
    labels = cloud.attributes["label"]
    glanced = (labels == GROUND) & (rng.random(len(cloud)) < 5e-4)
    xyz = cloud.xyz * np.where(glanced, rng.uniform(1.3, 3, len(cloud)), 1)[:, None]
    labels = np.where(glanced, NOISE, labels)
    road_user = (labels >= 0) & np.array(are_road_users)[labels]
    return PointCloud(xyz, attributes={"label": labels, "road_user": road_user})


def _parked(kerb: float, rng: Generator) -> Iterator[_Thing]:
    """Nose to tail along the kerb, with gaps for a cyclist here and there."""
    x = -_LENGTH + rng.uniform(0, 5)
    while x < _LENGTH:
        kind = rng.choice(4, p=[0.55, 0.08, 0.12, 0.25])
        car = models.car(rng.uniform(0.06, 0.55), estate=rng.random() < 0.5)
        model, length = [(car, 4.45), (models.van(), 5.4), (models.cyclist(), 1.8), ([], 6)][kind]
        if model:
            yield _Thing(
                model, x + length / 2, kerb - rng.uniform(0.9, 1.3), rng.normal(0, 2), True
            )
        x += length + rng.uniform(0.35, 1.6)


def _walking(kerb: float, rng: Generator) -> Iterator[_Thing]:
    """Alone or side by side, some of them close to the wall or the hedge."""
    for x in np.arange(-30, 30, 7.5) + rng.uniform(0, 5, 8):
        y, heading = kerb + _PAVEMENT - rng.uniform(0.45, 0.9), rng.choice([0, 180])
        for _ in range(rng.choice([0, 1, 1, 2, 3])):
            model = models.pedestrian(rng.uniform(1.5, 1.9), rng.uniform(0, 0.3))
            yield _Thing(model, x + rng.normal(0, 0.2), y, heading, True)
            y -= rng.uniform(0.62, 0.9)


def _roadside(kerb: float, rng: Generator) -> Iterator[_Thing]:
    """Posts and trees at the kerb; beyond the pavement houses, walls, hedges and car parks."""
    for x in np.arange(-_LENGTH, _LENGTH, 12) + rng.uniform(0, 8, 10):
        choices = [models.sign(), models.street_lamp(), models.litter_bin(), models.tree(6, rng)]
        yield _Thing(choices[rng.integers(4)], x, kerb + 0.4, -90)
    edge = kerb + _PAVEMENT
    for x in np.arange(-_LENGTH, _LENGTH, 12):
        kind = rng.integers(5)
        if kind == 0:
            yield _Thing(models.building(4, 0.4), x, edge + 0.2)
        elif kind == 1:
            yield _Thing([box((0, 12), (0, 0.3), (-1, rng.uniform(0.8, 2)), PAVING)], x, edge)
        elif kind == 2:
            height = rng.uniform(1, 2)
            shrubs = [
                place(models.shrub(4, height, rng), along, 0, 0) for along in (2, 4.7, 7.3, 10)
            ]
            yield _Thing([part for shrub in shrubs for part in shrub], x, edge + 0.8)
        elif kind == 3:
            for bay in np.arange(1.5, 11, 2.5):
                car = models.car(rng.uniform(0.06, 0.55), estate=rng.random() < 0.5)
                yield _Thing(car, x + bay + rng.normal(0, 0.08), edge + 2.4, 90, True)
