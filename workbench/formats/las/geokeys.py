"""The CRS that GeoTIFF keys describe. laspy reads only their two horizontal EPSG codes."""

from contextlib import suppress
from enum import IntEnum
from typing import Any

import numpy as np
from pyproj import CRS
from pyproj.crs import (  # type: ignore[attr-defined]
    CoordinateOperation,
    Datum,
    Ellipsoid,
    ProjectedCRS,
)
from pyproj.exceptions import CRSError

from workbench.formats.common import crs as systems
from workbench.formats.common.units import DEGREE, METRE, Unit

DIRECTORY, DOUBLES, TEXTS = 34735, 34736, 34737
"""The IDs of the three records."""


class Key(IntEnum):
    MODEL = 1024
    CITATION = 1026
    GEODETIC_CRS = 2048
    DATUM = 2050
    ELLIPSOID = 2056
    SEMI_MAJOR_AXIS = 2057
    SEMI_MINOR_AXIS = 2058
    INVERSE_FLATTENING = 2059
    PROJECTED_CRS = 3072
    PROJECTED_CITATION = 3073
    PROJECTION = 3074
    METHOD = 3075
    LINEAR_UNIT = 3076
    LINEAR_UNIT_SIZE = 3077
    VERTICAL_CRS = 4096
    VERTICAL_DATUM = 4098
    VERTICAL_UNIT = 4099


_PROJECTED, _GEOGRAPHIC = 1, 2
_USER_DEFINED = 32767
_ELLIPSOIDAL_HEIGHTS = range(5001, 5100)  # GeoTIFF 1.0 has a code for each ellipsoid.
# GeoTIFF's projection methods and their parameters, as PROJ calls them.
_METHODS = {1: "tmerc", 8: "lcc", 9: "lcc", 10: "laea", 11: "aea", 16: "sterea", 18: "cass"}
_PARAMETERS = {
    "lat_0": (3081, 3085, 3089),
    "lon_0": (3080, 3084, 3088),
    "lat_1": (3078, 3081),
    "lat_2": (3079,),
    "k_0": (3092, 3093),
    "x_0": (3082, 3086, 3090),
    "y_0": (3083, 3087, 3091),
}


class GeoKeys:
    def __init__(self, records: dict[int, bytes]) -> None:
        directory, doubles = (
            np.frombuffer(data := records.get(each, b""), dtype, len(data) // 8)
            for each, dtype in ((DIRECTORY, "(4,)<u2"), (DOUBLES, "<f8"))
        )
        self._numbers: dict[int, float] = {}
        self._texts: dict[int, str] = {}
        # What follows the counted keys is padding, unless the writer counted none.
        counted = int(directory[:1, 3].sum()) or len(directory)
        for key, place, count, value in directory[1 : 1 + counted].tolist():
            if place == TEXTS:
                text = records.get(TEXTS, b"")[value : value + count]
                self._texts[key] = text.decode("latin-1").strip("|\0 ")
            elif place == DOUBLES and value < len(doubles):
                self._numbers[key] = float(doubles[value])
            elif place == 0 and value:
                self._numbers[key] = value

    @property
    def xy_unit(self) -> Unit | None:
        """The unit of x and y, if a key names one."""
        if self._numbers.get(Key.MODEL) == _GEOGRAPHIC:
            return DEGREE
        code, size = map(self._numbers.get, (Key.LINEAR_UNIT, Key.LINEAR_UNIT_SIZE))
        if code == _USER_DEFINED:
            return Unit(size) if size and 0 < size < np.inf else None
        return systems.length_of_code(code) if code else None

    @property
    def height(self) -> Unit | None:
        code = self._numbers.get(Key.VERTICAL_UNIT)
        return systems.length_of_code(code) if code else None

    def coded(self) -> CRS | None:
        """The horizontal system, if it has an EPSG code."""
        with suppress(CRSError):
            key = Key.PROJECTED_CRS if self._is_projected else Key.GEODETIC_CRS
            return CRS.from_epsg(code) if (code := self._code(key)) else None
        return None

    def user_defined(self) -> CRS | None:
        """The horizontal system, if the keys give its parameters."""
        if not self._is_projected:
            return self._geographic() if self.xy_unit == DEGREE else None
        name = self._texts.get(Key.PROJECTED_CITATION) or self._texts.get(Key.CITATION, "")
        with suppress(CRSError):
            if wkt := name.partition("ESRI PE String = ")[2]:
                return CRS.from_wkt(wkt)
        title = name.split("|")[0].removeprefix("PCS Name = ").replace('"', "")
        title = title or "User-defined projection"
        with suppress(CRSError):
            if (projection := self._projection()) and (base := self._geographic()):
                return CRS(ProjectedCRS(projection, title, geodetic_crs=base).to_wkt())
        # Its position on the earth is unknown, but the keys still distinguish it from others.
        if not (self._code(Key.PROJECTION) or self._code(Key.METHOD)):
            is_named = name and self._numbers.get(Key.PROJECTED_CRS) == _USER_DEFINED
            return systems.local(title, title, METRE) if is_named else None
        stated = sorted(each for each in self._numbers.items() if 2048 <= each[0] < 4096)
        words = (f"{key}={value:.10g}".replace("-", "m") for key, value in stated)
        return systems.local(title, "GeoTIFF keys " + ",".join(words), METRE)

    def vertical(self, usual: Unit) -> CRS | None:
        """`usual` is the unit of heights if only their datum is known."""
        code = self._code(Key.VERTICAL_CRS)
        if code in _ELLIPSOIDAL_HEIGHTS:
            return systems.heights("ellipsoid", self.height or usual)
        with suppress(CRSError):
            if code and (crs := CRS.from_epsg(code)).is_vertical:
                return systems.parts_of(crs)[1] or crs
        # GeoTIFF 1.0 put the codes of datums where those of systems belong.
        for datum in filter(None, (self._code(Key.VERTICAL_DATUM), code)):
            with suppress(CRSError):
                if (found := Datum.from_epsg(datum)).type_name.startswith("Vertical"):
                    return systems.heights(found.name, self.height or usual)
        return None

    @property
    def _is_projected(self) -> bool:
        model = self._numbers.get(Key.MODEL)
        return model == _PROJECTED or bool(self._code(Key.PROJECTED_CRS))

    def _code(self, key: Key) -> int | None:
        value = self._numbers.get(key, 0)
        return int(value) if 0 < value < _USER_DEFINED else None

    def _geographic(self) -> CRS | None:
        # A datum from 6001 to 6999 has the system whose code is 2000 less.
        datum = self._code(Key.DATUM) or 0
        with suppress(CRSError):
            if code := self._code(Key.GEODETIC_CRS) or (6000 < datum < 7000 and datum - 2000):
                return CRS.from_epsg(code)
        sizes = (Key.SEMI_MAJOR_AXIS, Key.SEMI_MINOR_AXIS, Key.INVERSE_FLATTENING)
        a, b, rf = map(self._numbers.get, sizes)
        with suppress(CRSError):
            if number := self._code(Key.ELLIPSOID):
                ellipsoid = Ellipsoid.from_epsg(number)
                a, rf = ellipsoid.semi_major_metre, ellipsoid.inverse_flattening
            if a:
                return CRS.from_dict(
                    {"proj": "longlat", "a": a} | ({"rf": rf} if rf else {"b": b or a})
                )
        return None

    def _projection(self) -> CoordinateOperation | None:
        if code := self._code(Key.PROJECTION):
            return CoordinateOperation.from_epsg(code)
        if not (method := _METHODS.get(self._code(Key.METHOD) or 0)):
            return None
        stated: dict[str, Any] = {"proj": method}
        for name, keys in _PARAMETERS.items():
            if values := [self._numbers[key] for key in keys if key in self._numbers]:
                scale = (self.xy_unit or METRE).size if name in ("x_0", "y_0") else 1
                stated[name] = values[0] * scale
        return CRS.from_dict(stated).coordinate_operation
