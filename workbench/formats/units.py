"""Units and coordinate reference systems, and the frame in which they let distances be true."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.cloud import Source
from workbench.core.frame import Frame
from workbench.core.units import METRES_IN

if TYPE_CHECKING:
    from pyproj import CRS


class Unit(NamedTuple):
    size: float
    """In metres, or for an angle in degrees."""
    is_angle: bool = False


METRE = Unit(1.0)
DEGREE = Unit(1.0, is_angle=True)

_LONG_NAMES = {"metres": "m", "meters": "m", "feet": "ft", "ftus": "US ft", "usft": "US ft"}
_SAMPLE = 1000


def length_named(name: str) -> Unit | None:
    size = METRES_IN.get(_LONG_NAMES.get(name, name))
    return Unit(size) if size else None


def units_of(crs: "CRS") -> tuple[Unit | None, Unit | None]:
    """The units of x and y, and of z."""
    sizes = [axis.unit_conversion_factor for axis in crs.axis_info]
    height = Unit(sizes[-1]) if len(sizes) in (1, 3) else None
    if len(sizes) < 2:
        return None, height
    if crs.is_geographic:
        return Unit(round(math.degrees(sizes[0]), 12), is_angle=True), height
    return Unit(sizes[0]), height


def with_units(source: Source, xyz: Floats, across: Unit | None, height: Unit | None) -> Source:
    """Give a source its unit and frame. Heights without a unit have that of x and y, or metres."""
    if across is None or not across.size > 0:
        return source
    if across.is_angle:
        origin = _middle(xyz, across.size)
        frame = Frame(across.size, (height or METRE).size, origin)
        return replace(source, unit="m", frame=frame) if origin else source
    # The two kinds of foot differ by two parts in a million, which no clustering feels.
    if height is None or math.isclose(height.size, across.size, rel_tol=1e-5):
        for symbol, size in METRES_IN.items():
            if math.isclose(size, across.size, rel_tol=1e-7):
                return replace(source, unit=symbol)
    return replace(source, unit="m", frame=Frame(across.size, (height or across).size))


def _middle(xyz: Floats, degrees: float) -> tuple[float, float] | None:
    """A longitude and latitude amid the points; None if they cannot be angles, as is claimed."""
    sample = xyz[:: len(xyz) // _SAMPLE + 1, :2] * degrees
    sample = sample[np.isfinite(sample).all(axis=1)]
    if len(sample) == 0 or (np.abs(sample) > (360, 90)).any():
        return None
    # A value that occurs, because the mean of a cloud across the date line is on the far side.
    longitude, latitude = np.sort(sample, axis=0)[len(sample) // 2]
    return float(longitude), float(latitude)
