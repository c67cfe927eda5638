"""Turns a file's coordinates into ones in which distances mean the same in every direction."""

from dataclasses import dataclass

import numpy as np

from workbench.core.arrays import Floats

# WGS 84. The ellipsoids of other datums change lengths by a few parts in 100,000 at most.
_RADIUS = 6_378_137.0
_FLATTENING = 1 / 298.257223563
_ECCENTRICITY_SQUARED = _FLATTENING * (2 - _FLATTENING)
_CHUNK = 1 << 15


@dataclass(frozen=True)
class Frame:
    """How to get from source coordinates to local ones. The default leaves them as they are."""

    horizontal: float = 1.0
    """Metres in one unit of x and y, or degrees if there is an `origin`."""
    vertical: float = 1.0
    """Metres in one unit of z."""
    origin: tuple[float, float] | None = None
    """If x and y are longitude and latitude: where the east, north and up axes meet, in degrees."""

    def to_local(self, points: Floats) -> Floats:
        """Convert (..., 3) source coordinates. The default frame returns `points` itself."""
        if self == Frame():
            return points
        local = np.multiply(points, self._scale, order="C")
        if self.origin is not None:
            center, axes = _tangent_plane(*self.origin)
            with np.errstate(invalid="ignore"):
                for part in _parts(local):
                    part[:] = np.einsum("ij,kj->ik", _to_earth_centered(part) - center, axes)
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
                    part[:] = _to_geographic(np.einsum("ik,kj->ij", part, axes) + center)
                    # Longitudes stay beside the origin's, also in a file that counts up to 360.
                    part[:, 0] += 360 * np.round((self.origin[0] - part[:, 0]) / 360)
        return source / self._scale

    @property
    def _scale(self) -> Floats:
        return np.array([self.horizontal, self.horizontal, self.vertical])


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
