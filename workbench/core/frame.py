"""Turns a file's coordinates into ones in which distances mean the same in every direction."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError
from workbench.core.units import METRES_IN

# WGS 84. The ellipsoids of other datums change lengths by a few parts in 100,000 at most.
_RADIUS = 6_378_137.0
_FLATTENING = 1 / 298.257223563
_ECCENTRICITY_SQUARED = _FLATTENING * (2 - _FLATTENING)
_CHUNK = 1 << 15
_SAMPLE = 1000
_MOST_DISTORTION = 0.02
"""Survey grids are true to a few parts in a thousand, and so are used as they are."""
_SURVEY_GRIDS = re.compile("Transverse.Mercator|Lambert.Con|Oblique")
_THINNEST_POLE = 0.01
"""Its radius in metres. In degrees, that is about a kilometre."""
_LOWEST, _HIGHEST = -12_000, 30_000


@dataclass(frozen=True)
class Frame:
    """How to get from source coordinates to local ones. The default leaves them as they are."""

    horizontal: float = 1.0
    """Metres in one unit of x and y, or degrees if there is an `origin`."""
    vertical: float = 1.0
    """Metres in one unit of z."""
    origin: tuple[float, float] | None = None
    """If the coordinates are converted to east, north and up: the longitude and latitude where
    those axes meet. x and y are then longitude and latitude too, unless one of the next three
    says otherwise."""
    latitude_first: bool = False
    projection: str = ""
    """The WKT of a map projection that distorts lengths, such as Web Mercator."""
    is_geocentric: bool = False
    """Whether the coordinates are earth-centred (ECEF)."""
    is_inferred: bool = False
    """Whether only the values of the coordinates say what they are."""

    @property
    def description(self) -> str:
        """Of the source's coordinates, if they are converted."""
        if self.origin is None:
            return "" if self == Frame() else "mixed units"
        return "ECEF" if self.is_geocentric else "map projection" if self.projection else "degrees"

    def to_local(self, points: Floats) -> Floats:
        """Convert (..., 3) source coordinates. The default frame returns `points` itself."""
        if self == Frame():
            return points
        local = np.multiply(points, self._scale, order="C")
        if self.origin is not None:
            center, axes = _tangent_plane(*self.origin)
            with np.errstate(invalid="ignore"):
                for part in _parts(local):
                    earth = part if self.is_geocentric else _to_earth_centered(self._angles(part))
                    part[:] = np.einsum("ij,kj->ik", earth - center, axes)
        return local

    def to_source(self, points: Floats) -> Floats:
        """The inverse of `to_local`."""
        if self == Frame():
            return points
        source = np.array(points, np.float64, order="C")
        if self.origin is not None:
            center, axes = _tangent_plane(*self.origin)
            with np.errstate(invalid="ignore"):
                for part in _parts(source):
                    part[:] = np.einsum("ik,kj->ij", part, axes) + center
                    if not self.is_geocentric:
                        part[:] = self._coordinates(_to_geographic(part))
        return source / self._scale

    def centered(self, sample: Floats) -> "Frame":
        """With its origin amid these source coordinates, if it has one."""
        if self.origin is None:
            return self
        scaled = _real(sample) * self._scale
        angles = _to_geographic(scaled) if self.is_geocentric else self._angles(scaled)
        return replace(self, origin=middle(angles, 1.0) or self.origin)

    def _angles(self, points: Floats) -> Floats:
        """Longitude, latitude and height."""
        if self.projection:
            angles = _projection(self.projection)(points[:, 0], points[:, 1], inverse=True)
            return np.column_stack([*angles, points[:, 2]])
        return points[:, [1, 0, 2]] if self.latitude_first else points

    def _coordinates(self, angles: Floats) -> Floats:
        assert self.origin is not None
        if self.projection:
            places = _projection(self.projection)(angles[:, 0], angles[:, 1])
            return np.column_stack([*places, angles[:, 2]])
        # Longitudes stay beside the origin's, also in a file that counts up to 360.
        angles[:, 0] += 360 * np.round((self.origin[0] - angles[:, 0]) / 360)
        return angles[:, [1, 0, 2]] if self.latitude_first else angles

    @property
    def _scale(self) -> Floats:
        return np.array([self.horizontal, self.horizontal, self.vertical])


def sample_step(count: int) -> int:
    """Every so many rows decide a cloud's frame."""
    return count // _SAMPLE + 1


def middle(xyz: Floats, degrees: float) -> tuple[float, float] | None:
    """A longitude and latitude amid the points; None if they cannot be angles, as is claimed."""
    sample = _real(xyz)[:, :2] * degrees
    angles = sample[(np.abs(sample) <= (360, 90)).all(axis=1)]
    if len(angles) <= 0.9 * len(sample):
        return None
    # A value that occurs, because the mean of a cloud across the date line is on the far side.
    longitude, latitude = np.sort(angles, axis=0)[len(angles) // 2]
    return float(longitude), float(latitude)


def frame_on_the_earth(frame: Frame, unit: str, crs: str, sample: Floats) -> Frame:
    """East, north and up where the coordinates are no true lengths; otherwise `frame` itself."""
    if frame == Frame(origin=(0, 0)) and len(_real(sample)) and not middle(sample, 1.0):
        if not middle(sample[:, [1, 0, 2]], 1.0):
            raise WorkbenchError("the unit cannot be deg: x and y are not longitude and latitude")
        frame = replace(frame, latitude_first=True)
    if frame.origin is not None:
        return frame.centered(sample)
    is_local = unit == "m" and not crs and not (np.abs(sample) > 1e6).any()
    if is_local or len(points := _real(sample)) == 0:
        return frame
    size = METRES_IN.get(unit, 1.0)
    metric = frame if frame != Frame() else Frame(size, size)
    center = np.sort(points, axis=0)[len(points) // 2]
    if crs:
        found = _by_the_crs(metric, crs, center)
    else:
        found = _by_the_values(points, center) if unit in ("", "m") and frame == Frame() else None
        # A file that says metres is not in degrees, whatever its values.
        found = found if found and (found.is_geocentric or not unit) else None
    return replace(found, origin=(0, 0)).centered(points) if found else frame


def _by_the_crs(metric: Frame, crs: str, center: Floats) -> Frame | None:
    if re.search(r"^GEOCCS|^GEODCRS.*CS\[Cartesian", crs, re.DOTALL):
        is_so = _is_on_the_ellipsoid(center * metric.horizontal)
        return replace(metric, is_geocentric=True) if is_so else None
    if _SURVEY_GRIDS.search(crs):  # This also spares most files the 60 ms that PROJ takes.
        return None
    import pyproj

    try:
        project = _projection(crs)
        corners = center[:2] * metric.horizontal + [[0, 0], [100, 0], [0, 100]]
        angles = np.column_stack([*project(*corners.T, inverse=True), np.zeros(3)])
    except pyproj.exceptions.ProjError:
        return None
    with np.errstate(invalid="ignore"):
        first, *others = _to_earth_centered(angles)
        distortion = abs(np.linalg.norm(others - first, axis=1) / 100 - 1).max()
    if not (project.crs.is_projected and _MOST_DISTORTION < distortion < 1):
        return None
    # Coordinates that do not belong to their CRS land anywhere, and are best left alone.
    west, south, east, north = _area_of_use(crs)
    is_inside = south <= angles[0, 1] <= north and (west > east or west <= angles[0, 0] <= east)
    return replace(metric, projection=crs) if is_inside else None


def _area_of_use(wkt: str) -> tuple[float, float, float, float]:
    """By its EPSG code, since WKT 1 and the parts of a compound system state no area."""
    import pyproj

    crs = pyproj.CRS(wkt)
    code = (crs.sub_crs_list or [crs])[0].to_epsg(min_confidence=90)
    area = (pyproj.CRS.from_epsg(code) if code else crs).area_of_use
    return area.bounds if area else (-180, -90, 180, 90)


def _by_the_values(points: Floats, center: Floats) -> Frame | None:
    """Recognise ECEF, which lies on the ellipsoid, and degrees, in which a scan is very narrow."""
    offsets = np.sort(abs(points - center), axis=0)[len(points) * 9 // 10]
    if _is_on_the_ellipsoid(center):
        # A northing can be as long as the earth's radius, but then one coordinate is a height.
        radial = np.sort(abs((points - center) @ center))[len(points) * 9 // 10] / _RADIUS
        is_map = ((abs(center) < _HIGHEST) & (offsets <= radial)).any()
        # Read as ECEF, an easting with such a northing and a height would lie in the open sea.
        is_map |= 1e5 < center[:2].min() < 1e6 and abs(center[2]) < _HIGHEST
        return None if is_map else Frame(is_geocentric=True, is_inferred=True)
    width, (x, y, height) = offsets[:2].max(), abs(center)
    if not (len(points) >= 10 and offsets[:2].all() and width < 0.5 and height < _HIGHEST):
        return None
    if abs(points[:, :2] - points[:, :2].round(2)).max() < 1e-5:
        return None  # Two decimals of a degree would be a kilometre, so this is other data.
    away, slender = max(x, y) / width, offsets[2] / width
    is_tiny = away > 1000 and ((width < _THINNEST_POLE and slender > 5) or not points[:, 2].any())
    if is_tiny or (away > 20 and (slender > 300 or (slender > 10 and _is_land(points, offsets)))):
        if y <= 90 and x <= 360:
            return Frame(is_inferred=True)
        if x <= 90 and y <= 360:
            return Frame(latitude_first=True, is_inferred=True)
    return None


def _is_land(points: Floats, offsets: Floats) -> bool:
    """Whether neighbours on the map are about equally high, unlike those of a pole or a stem."""
    plan, probes = points[:, :2] - points[0, :2], slice(None, None, len(points) // 100 + 1)
    gaps = np.linalg.norm(plan[probes, None] - plan, axis=2)
    nearest = np.where(gaps > 0, gaps, np.inf).argmin(axis=1)
    is_smooth = np.median(abs(points[probes, 2] - points[nearest, 2])) < offsets[2] / 10
    # A leaning pole passes that test too, but its heights are those of one steep plane.
    heights = points[:, 2] - points[:, 2].mean()
    misfit = np.linalg.lstsq(plan - plan.mean(axis=0), heights)[1]
    return bool(is_smooth and misfit.sum() > 0.1 * heights @ heights)


def _is_on_the_ellipsoid(place: Floats) -> bool:
    is_near = abs(np.hypot.reduce(place) - _RADIUS) < 2 * _HIGHEST
    return bool(is_near and _LOWEST < _to_geographic(place[None])[0, 2] < _HIGHEST)


def _real(xyz: Floats) -> Floats:
    """Without the rows that are not finite, or all zeros."""
    return xyz[(abs(xyz) < 1e15).all(axis=1) & xyz.any(axis=1)]


@lru_cache(maxsize=8)
def _projection(crs: str) -> Any:
    """It takes and gives metres, whatever the unit of the CRS."""
    import pyproj

    return pyproj.Proj(crs, preserve_units=False)


def _parts(points: Floats) -> list[Floats]:
    """Views small enough that the temporaries of a conversion cost no memory to speak of."""
    rows = points.reshape(-1, 3)
    return [rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK)]


def _tangent_plane(longitude: float, latitude: float) -> tuple[Floats, Floats]:
    """The earth-centred position of a place, and its east, north and up directions as rows."""
    angles = np.radians([longitude, latitude])
    (sin_lon, sin_lat), (cos_lon, cos_lat) = np.sin(angles), np.cos(angles)
    east, up = [-sin_lon, cos_lon, 0.0], [cos_lat * cos_lon, cos_lat * sin_lon, sin_lat]
    center = _to_earth_centered(np.array([[longitude, latitude, 0.0]]))
    return center, np.array([east, np.cross(up, east), up])


def _normal_radius(sine_of_latitude: Floats) -> Floats:
    return _RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * sine_of_latitude**2)


def _to_earth_centered(points: Floats) -> Floats:
    longitude, latitude, height = np.radians(points[:, 0]), np.radians(points[:, 1]), points[:, 2]
    sine = np.sin(latitude)
    radius = _normal_radius(sine)
    from_axis = (radius + height) * np.cos(latitude)
    along_axis = (radius * (1 - _ECCENTRICITY_SQUARED) + height) * sine
    return np.column_stack(
        [from_axis * np.cos(longitude), from_axis * np.sin(longitude), along_axis]
    )


def _to_geographic(points: Floats) -> Floats:
    x, y, z = points.T
    from_axis = np.hypot(x, y)
    latitude = np.arctan2(z, from_axis * (1 - _ECCENTRICITY_SQUARED))
    for _ in range(6):  # Each round gains more than two digits.
        sine = np.sin(latitude)
        latitude = np.arctan2(z + _ECCENTRICITY_SQUARED * _normal_radius(sine) * sine, from_axis)
    sine = np.sin(latitude)
    height = from_axis * np.cos(latitude) + z * sine - _RADIUS**2 / _normal_radius(sine)
    return np.column_stack([np.degrees(np.arctan2(y, x)), np.degrees(latitude), height])
