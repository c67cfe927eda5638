"""What the tests for each kind of scan share: their samples, their answer, and units and axes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.setup.model import UP_AXES, ScanKind, Setup, Vector, as_vector
from workbench.core.units import METRES_IN

FEWEST_POINTS = 5000
SAMPLE, LARGE_SAMPLE = 3000, 30_000

Draw = Callable[[int], Floats]
"""Gives a random sample of about so many valid points."""


class Guess(NamedTuple):
    kind: ScanKind
    unit: str
    up: Vector | None
    sensor: Vector | None = None
    is_enclosed: bool = False
    """Whether walls or a ceiling enclose it, so that it cannot be a forest plot."""


def unit_for(length: float, stated: Setup, **ranges: tuple[float, float]) -> str:
    """Return the first named unit in which `length` lies in that unit's range, given in metres."""
    if stated.unit:
        ranges = {stated.unit: ranges["m"]}
    return next((u for u, (low, high) in ranges.items() if low < length * METRES_IN[u] < high), "")


def snapped(normal: Floats, degrees: float) -> Vector:
    """Return the axis within `degrees` of the normal, or else the normal itself."""
    near = (axis for axis in UP_AXES.values() if normal @ axis > np.cos(np.radians(degrees)))
    return next(near, as_vector(normal))


def ranked(values: Floats, *shares: float) -> Floats:
    """Return quantiles along the last axis. This is much faster than `np.quantile`."""
    ordered = np.sort(values)
    return ordered[..., [int(share * (ordered.shape[-1] - 1)) for share in shares]].T
