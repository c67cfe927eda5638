"""The coordinate reference system and the units of a LAS header.

pyproj is slow to load, so it is imported only where there is a CRS.
"""

import zlib
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import laspy

from workbench.core.arrays import Floats
from workbench.core.cloud import Source
from workbench.formats.common.metadata import Metadata
from workbench.formats.common.units import METRE, Unit, coordinate_units, units_of, with_units
from workbench.formats.las.header import FIRST_NEW_FORMAT, all_records

if TYPE_CHECKING:
    from pyproj import CRS

_PROJECTION = "LASF_Projection"
_WKT, _GEO_KEYS = 2112, 34735


class _StatedCrs(NamedTuple):
    crs: str = ""
    xy_unit: Unit | None = None
    height: Unit | None = None


def georeferenced(source: Source, xyz: Floats, header: Any) -> Source:
    """Add what the header says. A system that cannot be parsed does not stop the reading."""
    stated = _stated(header)
    return with_units(replace(source, crs=stated.crs), xyz, stated.xy_unit, stated.height)


def checksum(header: Any) -> int:
    return zlib.crc32(b"".join(data.rstrip(b"\0") for _, data in sorted(_records(header).items())))


def is_crs_unchanged(metadata: Metadata, source: Source, header: Any) -> bool:
    """Whether no other program has given the file another CRS since it was exported."""
    if metadata.crs_checksum is not None:
        return metadata.crs_checksum == checksum(header)
    if not (source.crs and metadata.crs):
        return not source.unit
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    from workbench.formats.common.crs import same_horizontal

    # Exports without a checksum have the CRS of their metadata, but perhaps not its unit.
    with suppress(CRSError):
        found, noted = CRS(source.crs), CRS(metadata.crs)
        return same_horizontal(found, noted) and units_of(found) == units_of(noted)
    return False


def state_crs(header: Any, source: Source) -> None:
    """Give a new header the source's CRS, in the units that the coordinates really have."""
    header.global_encoding.wkt = True  # LAS 1.4 demands it of these point formats.
    xy_unit, height = coordinate_units(source)
    if not source.crs and (xy_unit is None or xy_unit.is_angle or xy_unit == height == METRE):
        return
    from workbench.formats.common.crs import stated_crs

    _add_wkt(header, stated_crs(source))


def keep_crs(header: Any, original: Any) -> None:
    """Make other programs find in a copied header the CRS that was read from the original."""
    records = _records(header)
    has_wkt = bool(records.get(_WKT, b"").strip(b"\0"))
    if header.version.minor < 4 or not records:
        return
    if header.point_format.id < FIRST_NEW_FORMAT:
        if has_wkt != (_GEO_KEYS in records):
            header.global_encoding.wkt = has_wkt
        return
    # The new point formats know only WKT.
    if not (has_wkt and _prefers_wkt(original)) and (crs := _stated(original).crs):
        from pyproj import CRS

        for each in (header.vlrs, header.evlrs or []):
            each[:] = [vlr for vlr in each if (vlr.user_id, vlr.record_id) != (_PROJECTION, _WKT)]
        _add_wkt(header, CRS(crs))
    header.global_encoding.wkt = True


def _add_wkt(header: Any, crs: "CRS") -> None:
    """LAS asks for the first version of WKT, which cannot describe every system."""
    from pyproj.exceptions import CRSError

    text = crs.to_wkt()
    with suppress(CRSError):
        if crs.is_compound or crs.is_geocentric or len(crs.axis_info) == 2:
            text = crs.to_wkt("WKT1_GDAL") or text
    header.vlrs.append(laspy.VLR(_PROJECTION, _WKT, "OGC WKT", text.encode() + b"\0"))


def _records(header: Any) -> dict[int, bytes]:
    """By their IDs. Of two with the same, the later one counts."""
    return {each.record_id: each.record_data for each in all_records(header, _PROJECTION)}


def _prefers_wkt(header: Any) -> bool:
    return bool(header.global_encoding.wkt or header.point_format.id >= FIRST_NEW_FORMAT)


def _stated(header: Any) -> _StatedCrs:
    records = _records(header)
    return _parse(tuple(records.items()), _prefers_wkt(header)) if records else _StatedCrs()


@lru_cache(maxsize=16)
def _parse(items: tuple[tuple[int, bytes], ...], prefers_wkt: bool) -> _StatedCrs:
    """A file may have both WKT and GeoTIFF keys, and then one of them may be stale."""
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    from workbench.formats.common import crs as systems
    from workbench.formats.las.geokeys import GeoKeys

    records, crs = dict(items), None
    with suppress(CRSError):
        if text := records.get(_WKT, b"").partition(b"\0")[0].decode(errors="replace"):
            crs = CRS.from_wkt(text)
    if crs and prefers_wkt:
        return _StatedCrs(crs.to_wkt(), *units_of(crs))
    keys = GeoKeys(records)
    if (coded := keys.coded()) and not (crs and systems.same_horizontal(crs, coded)):
        crs = coded
    if not (crs := crs or keys.user_defined()):
        return _StatedCrs("", keys.xy_unit, keys.height)
    # The keys override the code: a system defined in metres is often used in feet.
    xy_unit, height = units_of(crs)
    if xy_unit and keys.xy_unit and not (xy_unit.is_angle or keys.xy_unit.is_angle):
        xy_unit = keys.xy_unit
    with suppress(CRSError):
        if xy_unit and not height:
            vertical = keys.vertical(METRE if xy_unit.is_angle else xy_unit)
            crs = systems.compound(systems.parts_of(crs)[0], vertical) if vertical else crs
            height = keys.height or units_of(crs)[1]
        crs = systems.in_units(crs, xy_unit, height)
    return _StatedCrs(crs.to_wkt(), xy_unit, height or keys.height)
