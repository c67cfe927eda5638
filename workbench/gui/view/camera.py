"""Camera maths, in float64 and in the file's coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import cos, radians, sin, tan
from typing import Self

import numpy as np

from workbench.core.arrays import Floats

Pixel = tuple[float, float]
"""A place in the view: right and down from its top left corner, in device-independent pixels."""

_HALF_HEIGHT = tan(radians(35 / 2))
"""Half of the view's height, one unit in front of the eye."""


@dataclass(frozen=True)
class Camera:
    """Looks at `pivot` from `distance` away, with z up. Angles are in degrees."""

    pivot: tuple[float, float, float] = (0.0, 0.0, 0.0)
    distance: float = 1.0
    azimuth: float = -90.0
    """Where the eye stands, anticlockwise from the x axis. At -90, x points to the right."""
    elevation: float = 90.0
    width: int = 1
    height: int = 1

    @cached_property
    def axes(self) -> Floats:
        """Three rows: the view's right, its up, and the direction from the pivot to the eye."""
        turn, tilt = radians(self.azimuth), radians(self.elevation)
        right = np.array([-sin(turn), cos(turn), 0.0])
        back = np.array([cos(turn) * cos(tilt), sin(turn) * cos(tilt), sin(tilt)])
        return np.array([right, np.cross(back, right), back])

    @property
    def focal_length(self) -> float:
        """How many pixels a length of one covers at a depth of one."""
        return self.height / (2 * _HALF_HEIGHT)

    def depth_of(self, position: Floats) -> float:
        return float(self.distance - (position - self.pivot) @ self.axes[2])

    def project(self, positions: Floats) -> Floats:
        """The pixel of each position; NaN for one that is behind the eye."""
        seen = (positions - self.pivot) @ self.axes.T
        depths = self.distance - seen[..., 2:]
        offsets = seen[..., :2] * self.focal_length / np.where(depths > 0, depths, np.nan)
        return np.asarray(offsets * (1, -1) + (self.width / 2, self.height / 2))

    def unproject(self, pixel: Pixel, depth: float) -> Floats:
        """The position that shows at `pixel` and lies at `depth`."""
        scale = depth / self.focal_length
        right, up = (pixel[0] - self.width / 2) * scale, (self.height / 2 - pixel[1]) * scale
        return np.asarray(np.array([right, up, self.distance - depth]) @ self.axes + self.pivot)

    def matrix(self, origin: Floats, unit: float) -> Floats:
        """Takes `(position - origin) / unit` to clip space, with z and w as depth / distance."""
        seen = np.column_stack([self.axes * unit, self.axes @ (origin - self.pivot)])
        right, up, back = seen / self.distance
        depth = np.array([0, 0, 0, 1]) - back
        zoom = 2 * self.focal_length
        return np.array([right * zoom / self.width, up * zoom / self.height, depth, depth])

    def looking_at(self, pivot: Floats, distance: float) -> Self:
        x, y, z = pivot.tolist()
        return replace(self, pivot=(x, y, z), distance=distance)

    def orbited(self, turn: float, tilt: float) -> Self:
        elevation = min(max(self.elevation + tilt, -90.0), 90.0)
        return replace(self, azimuth=self.azimuth + turn, elevation=elevation)

    def panned(self, start: Pixel, end: Pixel, depth: float) -> Self:
        """What lay under `start` at `depth` now lies under `end`."""
        shift = self.unproject(start, depth) - self.unproject(end, depth)
        return self.looking_at(shift + self.pivot, self.distance)

    def zoomed(self, pixel: Pixel, depth: float, new_depth: float) -> Self:
        """What lay under `pixel` at `depth` stays there, at `new_depth`, and so does the pivot."""
        moved = replace(self, distance=new_depth)
        shift = self.unproject(pixel, depth) - moved.unproject(pixel, new_depth)
        return self.looking_at(shift + self.pivot, new_depth)

    def fitted(self, positions: Floats, fill: float, nearest: float) -> Self:
        """From the same direction, `positions` span the share `fill` of the width or the height."""
        middle = positions.mean(axis=0)
        seen = (positions - middle) @ self.axes.T
        slopes = np.array([self.width, self.height]) * fill / (2 * self.focal_length)
        # Slide each side of the viewing pyramid inwards until it touches a position.
        widening = seen[:, 2:] * slopes
        high, low = (seen[:, :2] + widening).max(axis=0), (seen[:, :2] - widening).min(axis=0)
        distance = max(((high - low) / (2 * slopes)).max(), seen[:, 2].max() + nearest)
        # The looser pair of sides has room to spare, which is shared out at the final distance.
        room = distance * slopes - widening
        center = ((seen[:, :2] - room).max(axis=0) + (seen[:, :2] + room).min(axis=0)) / 2
        return self.looking_at(middle + center @ self.axes[:2], float(distance))
