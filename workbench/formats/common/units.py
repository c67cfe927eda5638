"""Units and coordinate reference systems, and the local frame in which distances are true."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from workbench.core.arrays import Floats
from workbench.core.cloud import Source
from workbench.core.frame import Frame, middle, sample_step
from workbench.core.units import METRES_IN

if TYPE_CHECKING:
    from pyproj import CRS


class Unit(NamedTuple):
    size: float
    """In metres, or for an angle in degrees."""
    is_angle: bool = False


METRE = Unit(1.0)
DEGREE = Unit(1.0, is_angle=True)

_LONG_NAMES = {
    **dict.fromkeys(("metre", "metres", "meter", "meters"), "m"),
    **dict.fromkeys(("foot", "feet"), "ft"),
    **dict.fromkeys(("us ft", "usft", "ftus", "us survey feet", "us survey foot"), "US ft"),
    **dict.fromkeys(("inch", "inches"), "in"),
}


def length_named(name: str) -> Unit | None:
    size = METRES_IN.get(_LONG_NAMES.get(name, name))
    return Unit(size) if size else None


def symbol_of(metres: float) -> str:
    """The symbol of the unit of that length, or empty if it is not a known unit."""
    return next(
        (s for s, size in METRES_IN.items() if math.isclose(size, metres, rel_tol=1e-7)), ""
    )


def units_of(crs: "CRS") -> tuple[Unit | None, Unit | None]:
    """The units of x and y, and of z."""
    sizes = [axis.unit_conversion_factor for axis in crs.axis_info]
    height = Unit(sizes[-1]) if len(sizes) in (1, 3) else None
    if len(sizes) < 2:
        return None, height
    if crs.is_geographic:
        return Unit(round(math.degrees(sizes[0]), 12), is_angle=True), height
    return Unit(sizes[0]), height


def coordinate_units(source: Source) -> tuple[Unit | None, Unit | None]:
    """The units of the file's own x and y, and of its z: the inverse of `with_units`."""
    if not source.unit:
        return None, None
    size, frame = METRES_IN[source.unit], source.frame
    is_angle = frame.origin is not None and not (frame.projection or frame.is_geocentric)
    return Unit(size * frame.horizontal, is_angle), Unit(size * frame.vertical)


def with_units(source: Source, xyz: Floats, xy_unit: Unit | None, height: Unit | None) -> Source:
    """Give a source its unit and frame. Heights without a unit have that of x and y, or metres."""
    if xy_unit is None or not xy_unit.size > 0:
        return source
    if xy_unit.is_angle:
        origin = middle(xyz[:: sample_step(len(xyz))], xy_unit.size)
        frame = Frame(xy_unit.size, (height or METRE).size, origin)
        return replace(source, unit="m", frame=frame) if origin else source
    # The two kinds of foot differ by two parts in a million, which does not affect clustering.
    is_even = height is None or math.isclose(height.size, xy_unit.size, rel_tol=1e-5)
    if is_even and (symbol := symbol_of(xy_unit.size)):
        return replace(source, unit=symbol)
    return replace(source, unit="m", frame=Frame(xy_unit.size, (height or xy_unit).size))
