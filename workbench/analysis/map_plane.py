"""The coordinates in which shapes and rasters are written: x east, y north and z up."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.cloud import PointCloud, Source
from workbench.core.setup.model import Vector, Z, levelled
from workbench.core.units import METRES_IN, conversion
from workbench.formats.common.units import symbol_of

SPACING_SAMPLE = 20_000
_SPACINGS_PER_SQUARE = 3


@dataclass(frozen=True, eq=False)
class MapPlane:
    """These are the file's own coordinates, with three exceptions.

    Longitude comes before latitude, ECEF becomes degrees, and a scan whose up direction is nearer
    to another axis than to +z is levelled.
    """

    source: Source
    unit: str
    """The cloud's unit, or empty if it is unknown."""
    up: Vector = Z

    @classmethod
    def of(cls, cloud: PointCloud, up: Vector) -> "MapPlane":
        is_upright = cloud.source.crs or cloud.frame.origin or up[2] >= max(map(abs, up))
        unit = cloud.source.unit or cloud.setup.unit
        return cls(replace(cloud.source, header=None), unit, Z if is_upright else up)

    def points(self, cloud: PointCloud) -> Floats:
        """The (N, 3) map coordinates of a cloud from this source."""
        if self.up != Z or cloud.frame.is_geocentric or cloud.frame.latitude_first:
            return self._from_positions(cloud.positions)
        return cloud.xyz

    @cached_property
    def scale(self) -> Floats:
        """The length of the cloud's unit along x, y and z, in the units of those axes."""
        if self.up != Z:
            return np.ones(3)
        origin, east, north, up = self._from_positions(np.eye(4, 3, -1))
        return np.array([*(np.hypot(*(to - origin)[:2]) for to in (east, north)), (up - origin)[2]])

    @property
    def metre(self) -> float:
        """One metre in the cloud's unit."""
        return conversion("m", self.unit)

    @property
    def z_unit(self) -> str:
        """The symbol of the unit of z, or empty if it is unknown."""
        return self.unit and symbol_of(METRES_IN[self.unit] / self.scale[2])

    @cached_property
    def crs(self) -> str:
        """The WKT of these coordinates, or empty if nothing is known about them."""
        from workbench.formats.common.crs import map_crs

        crs = map_crs(self.source)
        return crs.to_wkt() if crs else ""

    def _from_positions(self, positions: Floats) -> Floats:
        frame = replace(self.source.frame, latitude_first=False)
        if frame.is_geocentric:
            frame = replace(frame, is_geocentric=False, horizontal=1.0, vertical=1.0)
        return frame.to_source(positions) if self.up == Z else levelled(positions, self.up)


def plan_spacing(plan: Floats, count: int) -> float:
    """The side of the square that each of `count` points covers, from an (N, 2) sample of them.

    Only the area that has points counts, so the shape of the outline does not matter.
    """
    if len(plan) > SPACING_SAMPLE:
        plan = plan[np.random.default_rng(0).integers(len(plan), size=SPACING_SAMPLE)]
    plan = plan - plan.min(axis=0)
    spacing = float(plan.max() / np.sqrt(len(plan)))
    while spacing > 1e-9:
        side = _SPACINGS_PER_SQUARE * spacing
        squares = len(np.unique(np.floor(plan / side) @ (1 << 26, 1)))
        before, spacing = spacing, min(spacing, side * np.sqrt(squares / len(plan)))
        if spacing > 0.8 * before:
            break
    return float(spacing * np.sqrt(len(plan) / count))
