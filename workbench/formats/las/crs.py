"""The coordinate reference system and the units of a LAS header."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from workbench.core.arrays import Floats
from workbench.core.cloud import Source
from workbench.formats.common.units import DEGREE, Unit, units_of, with_units

# GeoTIFF's keys, and two of their values.
_MODEL, _LINEAR_UNIT, _VERTICAL_CRS, _VERTICAL_UNIT = 1024, 3076, 4096, 4099
_PROJECTED, _GEOGRAPHIC = 1, 2


def georeferenced(source: Source, xyz: Floats, header: Any) -> Source:
    """Add what the header says. A system that cannot be parsed does not stop the reading."""
    if not any(vlr.user_id == "LASF_Projection" for vlr in (*header.vlrs, *(header.evlrs or ()))):
        return source
    import pyproj

    keys = {
        key.id: key.value_offset
        for vlr in header.vlrs.get("GeoKeyDirectoryVlr")
        for key in vlr.geo_keys
        if key.tiff_tag_location == 0
    }
    across = height = None
    with suppress(pyproj.exceptions.CRSError):
        crs = header.parse_crs()
        # For a projection that has no code, laspy gives the geographic system beneath it.
        if crs is not None and not (crs.is_geographic and keys.get(_MODEL) == _PROJECTED):
            source = replace(source, crs=crs.to_wkt())
            across, height = units_of(crs)
    if keys.get(_MODEL) == _GEOGRAPHIC:
        across = across or DEGREE
    elif not (across and across.is_angle):
        # The key overrides the code: a system defined in metres is often used in feet.
        across = _length(keys.get(_LINEAR_UNIT)) or across
    height = height or _length(keys.get(_VERTICAL_UNIT))
    if height is None and _VERTICAL_CRS in keys:
        with suppress(pyproj.exceptions.CRSError):
            height = units_of(pyproj.CRS.from_epsg(keys[_VERTICAL_CRS]))[1]
    return with_units(source, xyz, across, height)


@cache
def _length(code: int | None) -> Unit | None:
    from pyproj.database import get_units_map

    units = get_units_map("EPSG", "linear").values() if code else ()
    return next((Unit(unit.conv_factor) for unit in units if unit.code == str(code)), None)
