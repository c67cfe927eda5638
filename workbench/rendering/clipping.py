"""The clipping box, outside which the view shows nothing. A slice is a box that is thin one way."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import cos, radians, sin
from typing import NamedTuple, Self

import numpy as np

from workbench.core.arrays import Floats, Mask
from workbench.core.setup.model import Vector, level_axes
from workbench.rendering.camera import Camera, Pixel

Span = tuple[float, float]
"""A low and a high coordinate along one of the box's axes."""

_TOLERANCE = 1e-6
"""In sizes of the scan. Points that lie on a face are inside, in float32 as in float64."""
_THINNEST = 1e-5
"""In sizes of the scan."""
_MOST_HEAD_ON = 0.985
"""An axis that points at the eye gives the mouse no direction to drag in. This is the cosine."""
_MARGINS = 0.02, 0.1, 0.19
"""The fractions of the view at the sides, the top and the bottom where bars may cover a handle."""
_FACE_GRID = np.mgrid[0:1:17j, 0:1:17j].reshape(2, -1).T
_EDGES = np.array(
    [ends for ends in product(product((0, 1), repeat=3), repeat=2) if ends[0] < ends[1]]
)
_EDGES = _EDGES[np.ptp(_EDGES, axis=1).sum(axis=1) == 1]
"""(12, 2, 3): for each end of each edge, whether it is at the low or the high face of each axis."""


class Handle(NamedTuple):
    axis: int
    side: int | None
    """It moves the low face (0), the high face (1), or both (None)."""
    position: Floats


@dataclass(frozen=True)
class Clip:
    """Its axes are east, north and up, turned about up. Coordinates along them are the levelled
    ones of the file, so with z up and no turn they are x, y and z.

    A face that is at the scan's bounds is open: it cuts nothing off, not even a stray point.
    """

    origin: Vector
    """The position about which the box is turned."""
    up: Vector
    turn: float = 0.0
    """In degrees, anticlockwise."""
    bounds: tuple[Span, ...] = ()
    spans: tuple[Span, ...] = ()
    slice_axis: int | None = None

    @classmethod
    def around(cls, outline: Floats, origin: Floats, up: Vector, turn: float = 0.0) -> Self:
        """The box that just holds these positions, with all its faces open."""
        x, y, z = origin.tolist()
        clip = cls((x, y, z), up, turn)
        places = clip.coordinates(outline)
        bounds = tuple(zip(places.min(axis=0).tolist(), places.max(axis=0).tolist(), strict=True))
        return replace(clip, bounds=bounds, spans=bounds)

    @cached_property
    def axes(self) -> Floats:
        """A row for each axis."""
        c, s = cos(radians(self.turn)), sin(radians(self.turn))
        rotation = np.array([[c, s, 0], [-s, c, 0], [0, 0, 1]])
        return np.asarray(rotation @ level_axes(self.up))

    @property
    def size(self) -> float:
        return max(high - low for low, high in self.bounds) or 1.0

    @cached_property
    def limits(self) -> Floats:
        """(2, 3): the least and the greatest coordinates that are inside. They can be infinite."""
        spans, bounds = np.transpose(self.spans), np.transpose(self.bounds)
        outwards = np.array([[-1.0], [1.0]])
        is_open = (spans - bounds) * outwards >= 0
        return np.asarray(spans + outwards * np.where(is_open, np.inf, _TOLERANCE * self.size))

    def coordinates(self, positions: Floats) -> Floats:
        return np.asarray((positions - self.origin) @ self.axes.T + self._shift)

    def positions(self, coordinates: Floats) -> Floats:
        return np.asarray((coordinates - self._shift) @ self.axes + self.origin)

    def contains(self, positions: Floats) -> Mask:
        places = self.coordinates(positions)
        return np.asarray(((self.limits[0] <= places) & (places <= self.limits[1])).all(axis=-1))

    def edges(self) -> Floats:
        """(12, 2, 3) positions."""
        return self.positions(np.array(self.spans)[np.arange(3), _EDGES])

    def middle(self, axis: int) -> float:
        return sum(self.spans[axis]) / 2

    def thickness(self, axis: int) -> float:
        return self.spans[axis][1] - self.spans[axis][0]

    def with_slab(self, axis: int, middle: float, thickness: float) -> Self:
        """Place both faces of an axis. Some of the space between them stays within the bounds."""
        half, (low, high) = max(thickness, _THINNEST * self.size) / 2, self.bounds[axis]
        middle = min(max(middle, low - half), high + half)
        return self._with_span(axis, (middle - half, middle + half))

    def with_face(self, axis: int, side: int, coordinate: float) -> Self:
        """Move one face, no further than the bounds or the opposite face."""
        (low, high), gap = self.spans[axis], _THINNEST * self.size
        if side == 0:
            return self._with_span(
                axis, (min(max(coordinate, self.bounds[axis][0]), high - gap), high)
            )
        return self._with_span(axis, (low, max(min(coordinate, self.bounds[axis][1]), low + gap)))

    def stepped(self, axis: int, steps: int) -> Self:
        """Move by its own thickness, so that steps leave no gap. It does not step off the scan."""
        thickness, (low, high) = self.thickness(axis), self.bounds[axis]
        middle = self.middle(axis) + steps * thickness
        is_on_scan = low - thickness / 2 < middle < high + thickness / 2
        return self.with_slab(axis, middle, thickness) if is_on_scan else self

    def turned(self, turn: float, outline: Floats) -> Self:
        """Open faces stay open, and the others keep their distance from the origin."""
        clip = self.around(outline, np.array(self.origin), self.up, turn)
        for axis, side in np.argwhere(np.isfinite(self.limits.T)).tolist():
            clip = clip.with_face(axis, side, self.spans[axis][side])
        if (thin := self.slice_axis) is not None:
            clip = clip.with_slab(thin, self.middle(thin), self.thickness(thin))
        return replace(clip, slice_axis=self.slice_axis)

    def handles(self, camera: Camera) -> list[Handle]:
        """The handles that can be dragged from this camera, the nearest last."""
        spans, found = np.array(self.spans), []
        facing, rightwards = np.abs(camera.axes[[2, 0]] @ self.axes.T)
        for axis in range(3) if self.slice_axis is None else [self.slice_axis]:
            if self.bounds[axis][0] == self.bounds[axis][1] or facing[axis] > _MOST_HEAD_ON:
                continue
            across = max({0, 1, 2} - {axis}, key=lambda each: rightwards[each])
            for side in (0, 1) if self.slice_axis is None else (0, 1, None):
                place = spans.mean(axis=1)
                if side is not None:
                    # A slice's faces are close together, so their handles go to opposite edges.
                    moved = [axis] if self.slice_axis is None else [axis, across]
                    place[moved] = spans[moved, side]
                if (position := self._in_reach(place, axis, camera)) is not None:
                    found.append(Handle(axis, side, position))
        return sorted(found, key=lambda each: -camera.depth_of(each.position))

    def under(self, handle: Handle, camera: Camera, pixel: Pixel) -> float:
        """The coordinate at which the handle's axis comes nearest to the ray through `pixel`."""
        start, end = (camera.unproject(pixel, depth) for depth in (0.0, camera.distance))
        ray = (end - start) / camera.distance
        lines = np.column_stack([self.axes[handle.axis], ray])
        along = np.linalg.lstsq(lines, start - handle.position)[0][0]
        return float(self.coordinates(handle.position)[handle.axis] + along)

    @cached_property
    def _shift(self) -> Floats:
        return np.asarray(level_axes(self.up) @ self.origin)

    def _with_span(self, axis: int, span: Span) -> Self:
        return replace(self, spans=(*self.spans[:axis], span, *self.spans[axis + 1 :]))

    def _in_reach(self, place: Floats, axis: int, camera: Camera) -> Floats | None:
        """The position nearest to `place`, on the same face, that the mouse can reach."""
        low, high = np.transpose(self.spans)
        places = np.tile(place, (len(_FACE_GRID) + 2, 1))
        others = np.arange(3) != axis
        places[1, others] = self.coordinates(np.array(camera.pivot)).clip(low, high)[others]
        places[2:, others] = low[others] + _FACE_GRID * (high - low)[others]
        positions = self.positions(places[np.square(places - place).sum(axis=1).argsort()])
        x, y = camera.project(positions).T
        left, top, bottom = np.multiply(_MARGINS, (camera.width, camera.height, camera.height))
        is_free = (left < x) & (x < camera.width - left) & (top < y) & (y < camera.height - bottom)
        return positions[is_free.argmax()] if is_free.any() else None
