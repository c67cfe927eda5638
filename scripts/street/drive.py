"""Four seconds of driving towards the crossroads, among traffic and pedestrians."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.random import Generator

from street import lidar, models, scene
from street.scene import on_pavement, on_road
from street.solids import Model, rotation
from workbench.core.arrays import Floats
from workbench.core.cloud import PointCloud

FRAMES = 40
RATE = 10.0

_ELEVATIONS = lidar.ELEVATIONS[1::2]
_FIRINGS = 900
_SPEED = 5.5
_STEPS_PER_SECOND = 1.8


def pose(time: float) -> Floats:
    """The sensor's pose in the street. The car drifts to the left within its lane, and back."""
    sway, phase = 0.3, 2 * np.pi * time / 5
    matrix = np.eye(4)
    matrix[:3, :3] = rotation(_heading(sway * np.sin(phase) * 2 * np.pi / 5))
    matrix[:3, 3] = np.add(scene.SENSOR, (_SPEED * time - 20, -sway * np.cos(phase), 0))
    return matrix


def sweeps(frames: Iterable[int], rng: Generator) -> Iterator[PointCloud]:
    """Each sweep is taken in an instant. An object has the same `label` in all of them."""
    ground, standing = scene.ground(rng), [*_parked(), *scene.fixtures(rng)]
    seed = int(rng.integers(2**32))
    for frame in frames:
        time, noise = frame / RATE, np.random.default_rng([seed, frame])
        objects, matrix = [*_moving(time), *standing], pose(time)
        yield lidar.sweep(
            ground, objects, matrix[:3, 3], noise, _ELEVATIONS, _FIRINGS, matrix[:3, :3]
        )


def _moving(time: float) -> list[Model]:
    def walker(height: float, phase: float) -> Model:
        return models.pedestrian(height, 0.3 * np.sin(np.pi * _STEPS_PER_SECOND * time + phase))

    return [
        on_road(models.car(0.45), -9 + 6.5 * time, -1.5, 0),
        on_road(models.van(), 3 - 6 * time, 1.8, 180),
        on_road(models.car(0.40), 17.0, -24 + 4 * time, 90),
        on_road(models.cyclist(), -13 + 4.5 * time, -3.2, 0),
        on_road(walker(1.80, 0), 6.6, 0.8 + 1.15 * time, 90),
        # The van hides the first of these for a moment. The others pass behind parked cars.
        on_pavement(walker(1.74, 1), -9 + 1.4 * time, 8.0),
        on_pavement(walker(1.72, 2), -6 + 1.3 * time, -7.3),
        on_pavement(walker(1.62, 3), -12 + 1.2 * time, -7.6),
    ]


def _parked() -> list[Model]:
    return [
        on_road(models.car(0.35), -13.5, 4.5, 180),
        on_road(models.car(0.30, estate=True), -1.5, 4.5, 181),
        on_road(models.car(0.50), -21.0, 4.5, 180),
        on_road(models.car(0.40), -9.5, -4.6, 1),
        on_road(models.car(0.25, estate=True), -16.0, -4.6, 0),
        on_road(models.car(0.55), 29.0, -4.6, 0),
    ]


def _heading(sideways_speed: float) -> float:
    return float(np.degrees(np.arctan2(sideways_speed, _SPEED)))
