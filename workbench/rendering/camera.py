"""The orbit camera: projection, panning, zooming and fitting, in the file's coordinates.

It has a perspective projection and an orthographic one.
"""

from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property, lru_cache
from math import cos, radians, sin, tan
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, TypeAdapter

from workbench.core.arrays import Floats, read_only
from workbench.core.setup.model import level_axes, parse_up

Pixel = tuple[float, float]
"""A position right and down from the top left of the view, in device-independent pixels."""

_HALF_HEIGHT = tan(radians(35 / 2))
"""Half of the view's height, one unit in front of the eye."""

_Finite = Annotated[float, Field(strict=True, allow_inf_nan=False)]
_Size = Annotated[int, Field(strict=True, gt=0)]


@lru_cache(maxsize=64)
def _enu_axes(up_axis: str) -> Floats:
    return read_only(level_axes(parse_up(up_axis)))


@dataclass(frozen=True)
class Camera:
    """Looks at `pivot` from `distance` away. Angles are in degrees."""

    pivot: tuple[_Finite, _Finite, _Finite] = (0.0, 0.0, 0.0)
    distance: Annotated[_Finite, Field(gt=1e-200, lt=1e200)] = 1.0
    azimuth: _Finite = -90.0
    """The direction to the eye, anticlockwise from the east. At -90, east is to the right."""
    elevation: Annotated[_Finite, Field(ge=-90, le=90)] = 90.0
    width: _Size = 1
    height: _Size = 1
    orthographic: Annotated[bool, Field(strict=True)] = False
    """If so, sizes do not change with depth, and nothing is behind the eye."""
    up_axis: str = "+z"
    """An axis or a direction, written as for the option `up`."""

    def __post_init__(self) -> None:
        _enu_axes(self.up_axis)

    def to_dict(self) -> dict[str, Any]:
        """The fields, in types that JSON can store."""
        return asdict(self) | {"pivot": [float(each) for each in self.pivot]}

    @classmethod
    def from_dict(cls, values: object) -> Self:
        """The inverse of `to_dict`. Anything else raises a ValueError."""
        if not isinstance(values, dict) or any(each.name not in values for each in fields(cls)):
            raise ValueError("the camera is incomplete")
        return TypeAdapter(cls).validate_python(values)

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def enu_axes(self) -> Floats:
        """Three rows: east, north and up. The front view looks north."""
        return _enu_axes(self.up_axis)

    @cached_property
    def axes(self) -> Floats:
        """Three rows: the view's right, its up, and the direction from the pivot to the eye."""
        turn, tilt = radians(self.azimuth), radians(self.elevation)
        right = np.array([-sin(turn), cos(turn), 0.0])
        back = np.array([cos(turn) * cos(tilt), sin(turn) * cos(tilt), sin(tilt)])
        up = np.array([-cos(turn) * sin(tilt), -sin(turn) * sin(tilt), cos(tilt)])
        return np.asarray([right, up, back] @ self.enu_axes)

    @property
    def focal_length(self) -> float:
        """How many pixels a length of one covers at a depth of one."""
        return self.height / (2 * _HALF_HEIGHT)

    def depth_of(self, position: Floats) -> float:
        return float(self.distance - (position - self.pivot) @ self.axes[2])

    def apparent_depth(self, depth: float) -> float:
        """The depth that decides how large something at `depth` looks."""
        return self.distance if self.orthographic else depth

    def project(self, positions: Floats) -> Floats:
        """The pixel of each position, or NaN if it is behind the eye."""
        seen = (positions - self.pivot) @ self.axes.T
        depths = self.distance - seen[..., 2:] * (not self.orthographic)
        offsets = seen[..., :2] * self.focal_length / np.where(depths > 0, depths, np.nan)
        return np.asarray(offsets * (1, -1) + (self.width / 2, self.height / 2))

    def unproject(self, pixel: Pixel, depth: float) -> Floats:
        """The position that shows at `pixel` and lies at `depth`."""
        scale = self.apparent_depth(depth) / self.focal_length
        right, up = (pixel[0] - self.width / 2) * scale, (self.height / 2 - pixel[1]) * scale
        return np.asarray(np.array([right, up, self.distance - depth]) @ self.axes + self.pivot)

    def matrix(self, origin: Floats, unit: float) -> Floats:
        """The view-projection matrix, which takes `(position - origin) / unit` to clip space.

        There, z is the depth and w is the apparent depth, both divided by `distance`.
        """
        seen = np.column_stack([self.axes * unit, self.axes @ (origin - self.pivot)])
        right, up, back = seen / self.distance
        depth = np.array([0, 0, 0, 1]) - back
        zoom = 2 * self.focal_length
        apparent = np.array([0, 0, 0, 1]) if self.orthographic else depth
        return np.array([right * zoom / self.width, up * zoom / self.height, depth, apparent])

    def looking_at(self, pivot: Floats, distance: float) -> Self:
        x, y, z = pivot.tolist()
        return replace(self, pivot=(x, y, z), distance=float(distance))

    def orbited(self, turn: float, tilt: float) -> Self:
        elevation = min(max(self.elevation + tilt, -90.0), 90.0)
        return replace(self, azimuth=self.azimuth + turn, elevation=elevation)

    def panned(self, start: Pixel, end: Pixel, depth: float) -> Self:
        """Move sideways, so that what was under `start` at `depth` is under `end`."""
        shift = self.unproject(start, depth) - self.unproject(end, depth)
        return self.looking_at(shift + self.pivot, self.distance)

    def zoomed(self, pixel: Pixel, depth: float, new_depth: float) -> Self:
        """Keep what is at `depth` under `pixel`, and bring it and the pivot to `new_depth`."""
        moved = replace(self, distance=new_depth)
        shift = self.unproject(pixel, depth) - moved.unproject(pixel, new_depth)
        return self.looking_at(shift + self.pivot, new_depth)

    def fitted(self, positions: Floats, fill: tuple[float, float], nearest: float) -> Self:
        """Keep the direction, and let `positions` span at most `fill` of the width and height."""
        middle = positions.mean(axis=0)
        seen = (positions - middle) @ self.axes.T
        if self.orthographic:
            seen[:, 2] = 0
        slopes = np.array(self.size) * fill / (2 * self.focal_length)
        # Slide each side of the view frustum inwards until it touches a position.
        widening = seen[:, 2:] * slopes
        high = (seen[:, :2] + widening).max(axis=0)
        low = (seen[:, :2] - widening).min(axis=0)
        distance = max(((high - low) / (2 * slopes)).max(), seen[:, 2].max() + nearest)
        # One pair of sides now has spare room, so centre the positions between them.
        room = distance * slopes - widening
        center = ((seen[:, :2] - room).max(axis=0) + (seen[:, :2] + room).min(axis=0)) / 2
        return self.looking_at(middle + center @ self.axes[:2], distance)
