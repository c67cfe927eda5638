"""Compares coordinate reference systems, and restates them in other units.

This module loads pyproj, so it is imported only where a file has a CRS.
"""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any

from pyproj import CRS
from pyproj.database import get_units_map

from workbench.core.cloud import Source
from workbench.formats.common.units import METRE, Unit, coordinate_units, symbol_of, units_of

UNKNOWN = "unknown"
"""PROJ's name for an unspecified datum."""


def parts_of(crs: CRS) -> tuple[CRS, CRS | None]:
    """The horizontal and the vertical system, without hints such as TOWGS84."""
    if crs.is_bound and crs.source_crs:
        return parts_of(crs.source_crs)
    if crs.is_compound:
        horizontal, vertical, *_ = (parts_of(each)[0] for each in crs.sub_crs_list)
        return horizontal, vertical
    if len(crs.axis_info) == 3 and (crs.is_geographic or crs.is_projected):
        return crs.to_2d(), heights("ellipsoid", Unit(crs.axis_info[2].unit_conversion_factor))
    return crs, None


def same_horizontal(first: CRS, second: CRS) -> bool:
    """Whether datum and projection agree. Names, units and the order of the axes do not count."""
    first, second = parts_of(first)[0], parts_of(second)[0]
    if first.is_projected and second.is_projected:
        ours, theirs = first.to_json_dict(), second.to_json_dict()
        second = CRS.from_json_dict(theirs | {"coordinate_system": ours["coordinate_system"]})
    return bool(first.equals(second, ignore_axis_order=True))


def vertical_datum(crs: CRS) -> str:
    """The datum's name in a form that can be compared, or empty if it is unknown."""
    vertical = parts_of(crs)[1]
    name = vertical.datum.name.lower() if vertical and vertical.datum else ""
    if "unknown" in name:
        return ""
    return "ellipsoid" if "ellipsoid" in name else "".join(filter(str.isalnum, name))


def same_vertical(first: CRS, second: CRS) -> bool:
    """Compares two systems that both have a vertical datum."""
    ours, theirs = (parts_of(each)[1] for each in (first, second))
    is_equal = ours and theirs and _with_unit(ours, METRE).equals(_with_unit(theirs, METRE))
    return is_equal or vertical_datum(first) == vertical_datum(second)


def in_units(crs: CRS, xy_unit: Unit | None, height: Unit | None) -> CRS:
    """The same system with axes in these units; `crs` itself if it has them."""
    own_xy_unit, own_height = units_of(crs)
    if own_xy_unit is None:
        return crs
    if xy_unit is None or xy_unit.is_angle or own_xy_unit.is_angle:
        xy_unit = own_xy_unit
    usual_height = own_height or (METRE if xy_unit.is_angle else xy_unit)
    # The two kinds of foot make no difference to a height.
    keeps_height = height is None or math.isclose(height.size, usual_height.size, rel_tol=1e-5)
    if keeps_height and _is_same(xy_unit, own_xy_unit):
        return crs
    horizontal, vertical = parts_of(crs)
    horizontal = horizontal if xy_unit.is_angle else _with_unit(horizontal, xy_unit)
    if height and not keeps_height and not crs.is_geocentric:
        vertical = _with_unit(vertical, height) if vertical else heights(UNKNOWN, height)
    return compound(horizontal, vertical)


def stated_crs(source: Source) -> CRS:
    """The source's CRS, or else a local one, in the units that the coordinates really have."""
    xy_unit, height = coordinate_units(source)
    crs = CRS(source.crs) if source.crs else local("Local", UNKNOWN, xy_unit or METRE)
    return in_units(crs, xy_unit, height)


def map_crs(source: Source) -> CRS | None:
    """The CRS of shapes and rasters. Degrees and ECEF that name no datum are taken as WGS 84."""
    if source.frame.origin and not source.crs:
        return CRS("EPSG:4326")
    if source.frame.is_geocentric:
        own, degrees = parts_of(CRS(source.crs))[0].to_json_dict(), CRS("EPSG:4326").to_json_dict()
        own |= {key: degrees[key] for key in ("type", "coordinate_system")}
        return CRS.from_json_dict({k: v for k, v in own.items() if k not in ("id", "ids")})
    # Some files claim ECEF for coordinates that are nowhere near the earth's surface.
    if source.crs and CRS(source.crs).is_geocentric:
        source = replace(source, crs="")
    return stated_crs(source) if source.crs or source.unit else None


def compound(horizontal: CRS, vertical: CRS | None) -> CRS:
    if vertical is None:
        return horizontal
    name = f"{horizontal.name} + {vertical.name}"
    components = [horizontal.to_json_dict(), vertical.to_json_dict()]
    return CRS.from_json_dict({"type": "CompoundCRS", "name": name, "components": components})


def heights(datum: str, unit: Unit) -> CRS:
    """A vertical system that has no code."""
    return _custom("Vertical", f"{datum} height", datum, unit)


def local(name: str, datum: str, unit: Unit) -> CRS:
    """A horizontal system that says nothing about its place on the earth."""
    return _custom("Engineering", name, datum, unit)


def length_of_code(code: object) -> Unit | None:
    """The unit of length that has this EPSG code."""
    sizes = (size for _, size, each in _lengths() if each == code)
    return next(map(Unit, sizes), None)


def _custom(kind: str, name: str, datum: str, unit: Unit) -> CRS:
    is_vertical = kind == "Vertical"
    directions = {"H": "up"} if is_vertical else {"E": "east", "N": "north"}
    axes = [
        {"name": "", "abbreviation": letter, "direction": direction, "unit": _unit_json(unit)}
        for letter, direction in directions.items()
    ]
    system = {"subtype": "vertical" if is_vertical else "Cartesian", "axis": axes}
    frame = {"type": "VerticalReferenceFrame" if is_vertical else "EngineeringDatum", "name": datum}
    return CRS.from_json_dict(
        {"type": f"{kind}CRS", "name": name, "datum": frame, "coordinate_system": system}
    )


def _with_unit(crs: CRS, unit: Unit) -> CRS:
    if _is_same(Unit(crs.axis_info[0].unit_conversion_factor), unit):
        return crs
    described, stated = crs.to_json_dict(), _unit_json(unit)
    for axis in described["coordinate_system"]["axis"]:
        axis["unit"] = stated
    described["name"] += f" in {symbol_of(unit.size) or stated['name']}"
    # With its code, other programs would look up the old unit.
    return CRS.from_json_dict({k: v for k, v in described.items() if k not in ("id", "ids")})


def _unit_json(unit: Unit) -> dict[str, Any]:
    for name, size, code in _lengths():
        if _is_same(Unit(size), unit):
            known = {"name": name, "id": {"authority": "EPSG", "code": code}}
            return {"type": "LinearUnit", "conversion_factor": size} | known
    return {"type": "LinearUnit", "conversion_factor": unit.size, "name": UNKNOWN}


def _is_same(first: Unit, second: Unit) -> bool:
    return math.isclose(first.size, second.size, rel_tol=1e-7)


@lru_cache(maxsize=1)
def _lengths() -> list[tuple[str, float, int]]:
    """The name, the size in metres and the code of each of EPSG's lengths."""
    units = get_units_map("EPSG", "linear").values()
    named = (each for each in units if not each.name.startswith("Bin width"))
    return [(each.name, each.conv_factor, int(each.code)) for each in named]
